"""A formula without nodes as a function on balls. Its value always holds the true one.

On real balls it bounds the formula wherever that is real. On complex balls it bounds the analytic
continuation from the real line, and is NaN unless the formula is analytic on the whole ball, as
Arb's integrator requires.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any

import sympy

from theorykit.errors import UnprovableError
from theorykit.formulas.functions import Record, record_of
from theorykit.formulas.mpmath_form import COMPARISONS
from theorykit.formulas.structure import shown
from theorykit.proofs import balls, special
from theorykit.proofs.balls import NAN, Ball, acb, arb
from theorykit.proofs.forms import Nonzero

Form = Callable[[Ball], Any]
_CONSTANTS = {
    sympy.pi: arb.pi, sympy.E: arb.const_e, sympy.EulerGamma: arb.const_euler,
    sympy.Catalan: arb.const_catalan, sympy.GoldenRatio: lambda: (1 + arb(5).sqrt()) / 2,
}  # fmt: skip


class Arithmetic:
    """Turns formulas into functions of `variable`, with the balls `known` for the other names.

    The functions never raise, since Arb cannot pass an exception on. Instead, `not_real` lists the
    parts whose argument was outside their domain, and `was_clipped` says that an argument was
    partly outside.
    """

    def __init__(
        self,
        known: Mapping[sympy.Symbol, Ball],
        variable: sympy.Symbol | None = None,
        *,
        is_complex: bool = False,
    ) -> None:
        self.known, self.variable, self.is_complex = known, variable, is_complex
        self.not_real: list[sympy.Basic] = []
        self.was_clipped = False
        self._kind = acb if is_complex else arb
        self._nan = self._kind(NAN)

    def __call__(self, expr: sympy.Basic) -> Form:
        if expr == self.variable:
            return _identity
        if self.variable is None or self.variable in expr.free_symbols:
            return self._compound(expr)
        constants = Arithmetic(self.known)
        value = constants(expr)(None)
        self.not_real += constants.not_real
        value = self._kind(value) if isinstance(value, arb) else value
        return lambda x: value

    def _compound(self, expr: sympy.Basic) -> Form:
        if expr.is_Symbol or expr.is_Rational or expr in _CONSTANTS:
            if expr.is_Rational:
                value = balls.ball(Fraction(expr.p, expr.q))
            else:
                value = self.known[expr] if expr.is_Symbol else _CONSTANTS[expr]()
            return lambda x: value
        if expr in (sympy.true, sympy.false):
            return lambda x: bool(expr)
        if expr.is_Add or expr.is_Mul:
            return self._folded(expr)
        if isinstance(expr, sympy.Piecewise):
            cases = [(self(value), self(condition)) for value, condition in expr.args]
            return functools.partial(self._by_cases, cases)
        if (rewrite := record_of(expr).rewrite) and not record_of(expr).ball:
            return self(rewrite(*expr.args))
        function, arguments = self._head(expr)
        parts = [self(argument) for argument in arguments]
        if len(parts) == 1:
            (inner,) = parts
            return function if inner is _identity else lambda x: function(inner(x))
        return lambda x: function(*[part(x) for part in parts])

    def _folded(self, expr: sympy.Basic) -> Form:
        """A sum or a product, whose constant part is worked out once."""
        moving = [part for part in expr.args if self.variable in part.free_symbols]
        fixed = [self(part)(None) for part in expr.args if part not in moving]
        constant = functools.reduce(operator.add if expr.is_Add else operator.mul, fixed or [None])
        if not moving:
            return lambda x: constant
        form = functools.reduce(_sum if expr.is_Add else _product, map(self, moving))
        if constant is None:
            return form
        if form is _identity:
            return constant.__add__ if expr.is_Add else constant.__mul__
        return (lambda x: constant + form(x)) if expr.is_Add else (lambda x: constant * form(x))

    def _head(self, expr: sympy.Basic) -> tuple[Callable[..., Any], Sequence[sympy.Basic]]:
        record, name = record_of(expr), type(expr).__name__
        if expr.is_Pow:
            if isinstance(expr.base, sympy.cosh) and expr.exp.is_Integer and expr.exp < 0:
                # On a wide ball, Arb's enclosure of cosh contains 0, while that of sech is tight.
                return lambda x: balls.power(x.sech(), -expr.exp.p), expr.base.args
            if expr.exp.is_Integer:
                return _whole_power(int(expr.exp)), [expr.base]
            return functools.partial(self._power, expr), expr.args
        if type(expr) in COMPARISONS:
            return functools.partial(self._compared, COMPARISONS[type(expr)]), [expr.lhs - expr.rhs]
        if isinstance(expr, sympy.And | sympy.Or | sympy.Not):
            return functools.partial(_logic, type(expr)), expr.args
        if isinstance(expr, sympy.ITE):
            return _identity, [expr.to_nnf()]
        if isinstance(expr, Nonzero):
            return lambda x: self._kind(1) if _side(x) else self._nan, expr.args
        if record.switch != "smooth":
            return getattr(self, f"_{name.lower()}"), expr.args
        if isinstance(expr, sympy.hyper):
            function = functools.partial(special.hyper, len(expr.ap), len(expr.bq))
            return function, [*expr.ap, *expr.bq, expr.argument]
        if name in special.FUNCTIONS:
            return special.FUNCTIONS[name], expr.args
        if record.ball and hasattr(self._kind, record.ball):
            return self._recorded(expr, record), expr.args
        if not expr.args:
            raise UnprovableError(f"it holds {expr}, where a finite real number should be")
        raise UnprovableError(
            f"no proved bounds are known for the function {name} in {shown(expr)}"
        )

    def _recorded(self, expr: sympy.Basic, record: Record) -> Callable[..., Ball]:
        method = getattr(self._kind, str(record.ball))
        if len(expr.args) > 1:  # SymPy has the order first, and flint the argument.
            is_inside = functools.partial(_is_analytic, record)
            return lambda order, x: method(x, order) if is_inside(x) else self._nan
        if self.is_complex and record.cuts:
            return lambda x: method(x) if _is_analytic(record, x) else self._nan
        if self.is_complex or not record.monotone_on or record.monotone_on[0] == -math.inf:
            return method
        return functools.partial(self._clipped, expr, method, record.monotone_on)

    def _clipped(
        self, expr: sympy.Basic, function: Form, domain: tuple[float, float], x: Ball
    ) -> Ball:
        """A monotone function, on the part of `x` that lies in its domain."""
        if (value := function(x)).is_finite() or not x.is_finite():
            return value
        low, high = map(arb, domain)
        if x < low or x > high:
            self.not_real.append(expr)
            return NAN
        self.was_clipped = True
        ends = (low if x.lower() < low else x.lower(), high if x.upper() > high else x.upper())
        return function(ends[0]).union(function(ends[1]))

    def _power(self, expr: sympy.Pow, base: Ball, exponent: Ball) -> Ball:
        if base.real > 0:
            return base.sqrt() if expr.exp is sympy.S.Half else base**exponent
        if self.is_complex or not exponent > 0:
            self.not_real += [expr] * (not self.is_complex and base < 0)
            return self._nan
        return self._clipped(expr, lambda x: x if x == 0 else x**exponent, (0, math.inf), base)

    def _compared(self, test: Callable[[int], bool], gap: Ball) -> bool | None:
        """None if it may be either."""
        side = _side(gap)
        return test(side) if side or (gap.is_zero() and not self.is_complex) else None

    def _either(self, *values: Ball) -> Ball:
        """The union of the branches that may apply. On complex balls it is NaN: not analytic."""
        return self._nan if self.is_complex else functools.reduce(arb.union, map(arb, values))

    def _by_cases(self, cases: list[tuple[Form, Form]], x: Ball) -> Ball:
        possible, known_faults = [], len(self.not_real)
        for value, condition in cases:
            if (truth := condition(x)) is not False:
                possible.append(value(x))
            if truth and len(possible) == 1:
                return possible[0]
            if truth:
                break
        del self.not_real[known_faults:]  # A case that may not apply need not be real.
        return self._either(*possible) if truth else self._nan

    def _abs(self, x: Ball) -> Ball:
        side = _side(x)
        return side * x if side else self._either(0, abs(x).upper())

    def _sign(self, x: Ball) -> Ball:
        return 2 * self._heaviside(x, arb(0.5)) - 1

    def _heaviside(self, x: Ball, at_zero: Ball) -> Ball:
        if side := _side(x):
            return self._kind(int(side > 0))
        if not x.is_finite() or self.is_complex:
            return self._nan
        return at_zero if x.is_zero() else self._either(0, 1, at_zero)

    def _max(self, *values: Ball) -> Ball:
        def larger(x: Ball, y: Ball) -> Ball:
            side = _side(x - y)
            return (x if side > 0 else y) if side else self._nan if self.is_complex else x.max(y)

        return functools.reduce(larger, values)

    def _min(self, *values: Ball) -> Ball:
        return -self._max(*map(operator.neg, values))

    def _floor(self, x: Ball) -> Ball:
        is_flat = x.is_finite() and not x.real.contains_integer()
        return self._kind(x.real.floor()) if is_flat or not self.is_complex else self._nan

    def _ceiling(self, x: Ball) -> Ball:
        return -self._floor(-x)


def _identity(x: Ball) -> Ball:
    return x


def _sum(left: Form, right: Form) -> Form:
    return lambda x: left(x) + right(x)


def _product(left: Form, right: Form) -> Form:
    return lambda x: left(x) * right(x)


def _whole_power(degree: int) -> Form:
    if degree == 2:
        return lambda x: x * x
    return (lambda x: 1 / x) if degree == -1 else functools.partial(balls.power, degree=degree)


def _side(x: Ball) -> int:
    """The sign of the real part, or 0 if that is not certain."""
    real = x.real
    return 1 if real > 0 else -1 if real < 0 else 0


def _logic(kind: type, *truths: bool | None) -> bool | None:
    if kind is sympy.Not:
        return None if truths[0] is None else not truths[0]
    deciding = kind is sympy.Or
    return deciding if deciding in truths else None if None in truths else not deciding


def _is_analytic(record: Record, x: Ball) -> bool:
    """Whether the ball keeps clear of the function's branch cuts."""
    if record.cuts == "imaginary axis":
        return bool(_side(x) or abs(x.imag) < 1)
    if record.cuts == "outside ±1":
        return bool(abs(x.real) < 1)
    if record.cuts == "left":
        points = record.singular if isinstance(record.singular, tuple) else (0,)
        return all(x.real > Arithmetic({})(sympy.S(point))(None) for point in points)
    return True
