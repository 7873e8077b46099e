"""Digits of a constant expression, with the error followed through every operation.

Two precisions can agree on a wrong value: at both, 1 - erf(40) is 0. So each subexpression
carries an error estimate, and the precision is raised until that of the result is small.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

import sympy
from mpmath.libmp import NoConvergence

from theorykit.errors import ConvergenceError, DivergenceError, InputError, UnresolvedZeroError
from theorykit.formulas.guards import has_huge_power
from theorykit.formulas.mpmath_form import COMPARISONS, CONSTANTS, operation
from theorykit.formulas.normal_tails import with_tails
from theorykit.formulas.number_types import Context, Number
from theorykit.formulas.symbols import names_in
from theorykit.numerics.budget import outside_budget, within_budget
from theorykit.numerics.precision import Approximation, bits_for, context, to_digits

_CHEAP_EXTRA_BITS = 1_000
_CLOSED_FORM_EXTRA_BITS = 24_000
# Other functions, such as gamma, take mpmath minutes at that precision.
_CHEAP_MODULES = ("sympy.functions.elementary", "sympy.functions.special.error_functions")
_FAR, _HUGE = 8, 1e5


def has_nodes(expr: sympy.Basic) -> bool:
    """Whether a part of `expr` has no closed form."""
    return any(hasattr(part, "approximate") for part in sympy.preorder_traversal(expr))


def evalf(expr: sympy.Expr, digits: int) -> sympy.Expr:
    """`expr` to `digits` significant digits, each of them right, or an exception."""
    if expr.free_symbols:
        raise missing_values(names_in(expr))
    if expr in (sympy.oo, -sympy.oo):
        return expr
    if expr.has(sympy.nan, sympy.zoo, sympy.AccumBounds):
        raise DivergenceError("The formula has no value here: it holds a pole or 0/0. Try limit().")

    def attempt(extra_bits: int) -> sympy.Expr:
        return to_digits(lambda ctx: approximate(expr, ctx), digits, extra_bits=extra_bits)

    try:
        return attempt(_CHEAP_EXTRA_BITS + bits_for(digits))
    except ConvergenceError as error:
        if (exposed := _with_tails_exposed(expr)) != expr:
            return evalf(exposed, digits)
        if isinstance(error, UnresolvedZeroError) and is_proved_zero(expr):
            return sympy.Float(0, digits)
        if has_nodes(expr):
            raise
    is_cheap = all(
        type(f).__module__.startswith(_CHEAP_MODULES) for f in expr.atoms(sympy.Function)
    )
    return attempt(
        _CLOSED_FORM_EXTRA_BITS if is_cheap else 2 * _CHEAP_EXTRA_BITS + bits_for(digits)
    )


def missing_values(names: tuple[str, ...]) -> InputError:
    """The error for a number asked of something that still has parameters."""
    return InputError(
        f"No value is given for {', '.join(names)}. Give one with subs({names[0]}=…)."
    )


def _is_far(x: sympy.Expr) -> bool:
    return bool(x.is_number and x.is_real and abs(approximate(x, context(64)).value) > _FAR)


def _is_astronomical(part: sympy.Basic) -> bool:
    if isinstance(part, sympy.exp | sympy.cosh | sympy.sinh) and part.is_number:
        value, error = approximate(part.args[0], context(64))
        return bool(abs(value) + error > _HUGE)
    return isinstance(part, sympy.erfc) and _is_far(part.args[0])


def _with_tails_exposed(expr: sympy.Expr) -> sympy.Expr:
    """Write erf x as 1 − erfc x for large x, so that the 1 cancels exactly by algebra."""
    tails = {}
    for part in expr.atoms(sympy.erf, sympy.erfc):
        if _is_far(x := part.args[0]):
            side = sign_of(x)
            erf = side * (1 - sympy.erfc(side * x, evaluate=False))
            tails[part] = erf if isinstance(part, sympy.erf) else 1 - erf
    if all(part == tail for part, tail in tails.items()):
        return expr
    exposed = within_budget(lambda: sympy.expand_mul(expr.xreplace(tails)))
    return expr if exposed is None else exposed


def is_proved_zero(expr: sympy.Expr) -> bool:
    """Whether algebra shows, within a budget, that `expr` is 0."""
    if has_huge_power(expr):
        return False
    expr = _with_tails_exposed(expr)
    # Hide these, since SymPy would evaluate them with huge integers. The budget counts only calls,
    # and so could not stop that.
    hidden = {
        part: sympy.Dummy()
        for part in sympy.preorder_traversal(expr)
        if hasattr(part, "approximate") or _is_astronomical(part)
    }
    plain = expr.xreplace(hidden).replace(sympy.erfc, lambda x: 1 - sympy.erf(x))
    return bool(within_budget(lambda: sympy.expand(plain) == 0 or sympy.simplify(plain) == 0))


def sign_of(expr: sympy.Expr) -> int:
    """-1, 0 or 1 for a real constant; UnresolvedZeroError if that cannot be decided."""
    value = expr.p if expr.is_Rational else evalf(expr, 2)
    if isinstance(value, sympy.Expr) and not value.is_extended_real:
        raise InputError(f"The value {value} is not real, so it has no sign or order.")
    return int(bool(value > 0)) - int(bool(value < 0))


def approximate(
    expr: sympy.Expr, ctx: Context, known: Mapping[sympy.Expr, Approximation] | None = None
) -> Approximation:
    """`expr` at the precision of `ctx`; `known` gives its symbols, or any other parts."""
    evaluation = _Evaluation(ctx)
    evaluation.known.update(known or {})
    return evaluation.approx(expr)


class _CloseConditionError(Exception):
    """A condition is too close to call at this precision."""


class _Evaluation:
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.known: dict[sympy.Expr, Approximation] = {}
        self.unknown = Approximation(ctx.one, ctx.inf)

    def approx(self, expr: sympy.Expr) -> Approximation:
        if expr not in self.known:
            self.known[expr] = self._compute(expr)
        return self.known[expr]

    def _rounded(self, value: Number, error: Number = 0, roundings: int = 1) -> Approximation:
        return Approximation(value, error + abs(value) * self.ctx.eps * roundings)

    def _compute(self, expr: sympy.Expr) -> Approximation:
        ctx = self.ctx
        if expr.is_Rational:
            value = ctx.mpf(expr.p) / expr.q
            is_exact = expr.q & (expr.q - 1) == 0 and expr.p.bit_length() <= ctx.prec
            return Approximation(value, ctx.zero) if is_exact else self._rounded(value)
        if expr.is_Float:
            return self._rounded(+ctx.make_mpf(expr._mpf_))
        if expr in CONSTANTS:
            value = +getattr(ctx, CONSTANTS[expr])
            return Approximation(value, ctx.zero) if expr.is_infinite else self._rounded(value)
        if hasattr(expr, "approximate"):
            with outside_budget():
                value, error = expr.approximate(ctx)
            return self._rounded(ctx.convert(value), ctx.convert(error))
        if isinstance(expr, sympy.Piecewise):
            return self._piece(expr)
        if expr in (sympy.nan, sympy.zoo):
            return self.unknown
        if expr.is_Add and (stable := with_tails(expr)) != expr:
            return self.approx(stable)
        if expr.is_Add or expr.is_Mul:
            approximations = [self.approx(argument) for argument in expr.args]
            if any(ctx.isinf(approx.error) for approx in approximations):
                return self.unknown
            return self._sum(approximations) if expr.is_Add else self._product(approximations)
        function, arguments = operation(expr, ctx)
        try:
            return self._apply(function, [self.approx(argument) for argument in arguments])
        except (ArithmeticError, ValueError, TypeError, NoConvergence) as error:
            if isinstance(error, InputError):
                raise
            return self.unknown

    def _sum(self, terms: list[Approximation]) -> Approximation:
        value = self.ctx.fsum(term.value for term in terms)
        # Rounding is relative to the largest term, since fsum drops terms far below it. Two terms
        # that cancel are of one size, so that a − 1 is exactly 0 at a = 1.
        largest = abs(value) if len(terms) == 2 else max(abs(term.value) for term in terms)
        error = sum(term.error for term in terms) + largest * self.ctx.eps * len(terms)
        return Approximation(value, error)

    def _product(self, factors: list[Approximation]) -> Approximation:
        value, error = factors[0]
        for factor in factors[1:]:
            error = error * (abs(factor.value) + factor.error) + abs(value) * factor.error
            value *= factor.value
        return self._rounded(value, error, len(factors))

    def _apply(
        self, function: Callable[..., Number], arguments: list[Approximation]
    ) -> Approximation:
        """Apply `function`, and estimate its error by moving each argument by twice its error."""
        ctx = self.ctx
        point = [argument.value for argument in arguments]
        if any(error > max(abs(x), 1) / 256 for x, error in arguments):
            return self.unknown
        value, error = function(*point), ctx.zero
        for index, (x, spread) in enumerate(arguments):
            if not spread:
                continue
            # Poles and jumps sit at 0 more often than anywhere else.
            probes = [x - 2 * spread, x + 2 * spread, *([ctx.zero] if abs(x) <= 2 * spread else [])]
            moved = [function(*point[:index], probe, *point[index + 1 :]) for probe in probes]
            error += max(abs(other - value) for other in moved)
        if not (ctx.isfinite(value) and ctx.isfinite(error)):
            return self.unknown
        return self._rounded(value, error, 4)

    def _piece(self, expr: sympy.Piecewise) -> Approximation:
        try:
            chosen = next((piece for piece, test in expr.args if self._holds(test)), None)
        except _CloseConditionError:
            return self.unknown
        if chosen is None:
            raise InputError("No case of the formula applies to these values.")
        return self.approx(chosen)

    def _holds(self, condition: sympy.Basic) -> bool:
        if type(condition) in COMPARISONS:
            gap = self.approx(condition.lhs - condition.rhs)
            if gap.error and abs(gap.value) <= 2 * gap.error:
                raise _CloseConditionError
            return COMPARISONS[type(condition)](gap.value)
        if condition in (sympy.true, sympy.false):
            return bool(condition)
        return bool(condition.func(*(self._holds(part) for part in condition.args)))
