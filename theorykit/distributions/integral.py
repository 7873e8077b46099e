"""An integral over an interval, as a part of a SymPy expression."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import sympy
from sympy import Expr, S

from theorykit.caching import cached
from theorykit.distributions.closed_forms import closed_integral
from theorykit.distributions.float_rule import DensityWeight, float_rule
from theorykit.errors import (
    ConvergenceError,
    DivergenceError,
    InputError,
    TheoryError,
    UnresolvedZeroError,
)
from theorykit.formulas import structure
from theorykit.formulas.calculus import pointwise_derivative
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.special import normal_pdf
from theorykit.formulas.structure import X
from theorykit.formulas.symbols import names_in, substitute
from theorykit.means.integration.single import without_spikes
from theorykit.means.weak_derivative import weak_derivative
from theorykit.numerics.checked_form import redo
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.growth import is_tame
from theorykit.numerics.nodes import (
    NeedsValuesError,
    Node,
    depends_through_a_node,
    packed,
    unpacked,
)
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.quadrature.endpoint_convergence import converges_at
from theorykit.numerics.quadrature.line import integrate_line
from theorykit.numerics.quadrature.pieces import (
    Piece,
    all_critical_arguments,
    analysis_context,
    is_singular_at,
    pieces,
)
from theorykit.numerics.quadrature.ranges import Ranges

# Callers add guard bits, so the result may be this many bits short.
_SPARED_BITS = 10
# The estimate is that of the coarser of two rules, so the true error is far smaller.
_ACCEPTED_ERROR = 2e-11
_FIRST_INDEX = 1_000
_ORDERS_EXAMINED, _LONGEST_EXAMINED = 6, 600


def bound_variables(variables: Sequence[sympy.Symbol], expr: Expr) -> tuple[sympy.Dummy, ...]:
    """Dummies to bind in `expr`: the same for equal formulas, and unlike any bound inside."""
    inner = expr.atoms(sympy.Dummy) - expr.free_symbols
    first = 1 + max((x.dummy_index for x in inner if x.dummy_index < 10**6), default=0)
    taken, bound = {free.name for free in expr.free_symbols - set(variables)}, []
    for variable in variables:
        name = variable.name
        while name in taken:
            name += "'"
        taken.add(name)
        bound.append(sympy.Dummy(name, dummy_index=max(first, _FIRST_INDEX), real=True))
    return tuple(bound)


class LineIntegral(Node):
    """The integral of `integrand` × `weight` over `variable`, from a number `low` to `high`."""

    is_real = True

    @staticmethod
    def of(integrand: Expr, weight: Expr, variable: sympy.Symbol, low: Expr, high: Expr) -> Expr:
        (bound,) = bound_variables([variable], sympy.Tuple(integrand, weight))
        return LineIntegral(
            *sympy.Tuple(integrand, weight).xreplace({variable: bound}), bound, *packed(low, high)
        )

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        return (self.args[0].free_symbols | self.args[1].free_symbols) - {self.args[2]}

    def _parts(self) -> tuple[Expr, ...]:
        return (*self.args[:3], *unpacked(*self.args[3:]))

    def in_x(self) -> tuple[Expr, Expr, Expr, Expr]:
        integrand, weight, variable, low, high = self._parts()
        return integrand.xreplace({variable: X}), weight.xreplace({variable: X}), low, high

    def doit(self, **hints: Any) -> Expr:
        integrand, weight, variable, low, high = self._parts()
        integrand, spikes = _without_plain_spikes(integrand.doit(), weight, variable, low, high)
        rest = LineIntegral(integrand, *self.args[1:])
        closed = _closed(*rest.in_x())
        return spikes + (rest if closed is None else closed)

    def require_finite(self) -> None:
        """Raise DivergenceError unless the integral converges absolutely. No symbol is left."""
        if not depends_through_a_node(self.args[0], self.args[2:3]):
            _prepared(*self.in_x())

    def approximate(self, ctx: Context) -> Approximation:
        expr, spikes = _prepared(*self.in_x())
        value, error = map(ctx.make_mpf, _integral(expr, ctx.prec - _SPARED_BITS))
        added = approximate(spikes, ctx)
        rounding = (abs(value) + abs(added.value)) * ctx.eps
        return Approximation(value + added.value, error + added.error + rounding)

    def array_form(self, names: tuple[str, ...]) -> Callable[..., Any]:
        return functools.partial(_values_at_arrays, self, names)

    def estimate_form(self, names: tuple[str, ...]) -> Callable[..., tuple[Any, Any]]:
        return functools.partial(_at_arrays, self, names, np.inf)

    def smooth_beside(self, name: str, point: Expr, side: int) -> Expr:
        if names_in(sympy.Tuple(self, point)) != (name,):
            raise NeedsValuesError(f"Whether {self} is smooth depends on its other parameters.")
        integrand, weight, low, high = self.in_x()
        try:
            is_smooth = _is_smooth(integrand * weight, low, high, name, point, side)
        except TheoryError:
            is_smooth = False
        return self if is_smooth else super().smooth_beside(name, point, side)

    def _eval_derivative(self, parameter: sympy.Symbol) -> Expr:
        integrand, weight, variable, _, _ = self._parts()
        if parameter in weight.free_symbols:
            integrand, weight = integrand * weight, S.One
        slope = weak_derivative(integrand, parameter, [variable])
        return LineIntegral(slope, weight, *self.args[2:])

    def _as_integral(self) -> sympy.Integral:
        integrand, weight, variable, low, high = self._parts()
        plain = sympy.Symbol(variable.name, real=True)
        return sympy.Integral((integrand * weight).xreplace({variable: plain}), (plain, low, high))

    def _sympystr(self, printer: Any) -> str:
        return printer._print(self._as_integral())

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return rf"\left({printer._print(self._as_integral())}\right)" + (
            f"^{{{exp}}}" if exp else ""
        )


@cached(1024)
def _closed(integrand: Expr, weight: Expr, low: Expr, high: Expr) -> Expr | None:
    product = integrand * weight
    if (high - low).is_finite and is_tame(integrand, (X,)):
        moved = product.xreplace({X: X + (low + high) / 2})
        if structure.parity(moved, (X,)) < 0:
            return S.Zero
    return closed_integral(product, low, high)


def _without_plain_spikes(
    integrand: Expr, weight: Expr, variable: sympy.Symbol, low: Expr, high: Expr
) -> tuple[Expr, Expr]:
    """`integrand` without the Dirac deltas that stand at one known point, and their integral."""
    total, mark = S.Zero, sympy.Dummy(real=True)
    for delta in sympy.ordered(integrand.atoms(sympy.DiracDelta)):
        slope, marked = delta.args[0].diff(variable), integrand.xreplace({delta: mark})
        if len(delta.args) > 1 or slope.has(variable) or not slope.is_nonzero:
            continue
        factor = marked.diff(mark)
        if not factor.has(mark, Node, sympy.DiracDelta):
            point = -delta.args[0].xreplace({variable: S.Zero}) / slope
            mass = (factor * weight).xreplace({variable: point}) / abs(slope)
            total += on_interval(mass, point, low, high)
            integrand = marked.xreplace({mark: S.Zero})
    return integrand, total


def on_interval(expr: Expr, x: Expr, low: Expr, high: Expr) -> Expr:
    """`expr` where `x` is between `low` and `high`, and 0 elsewhere."""
    inside = sympy.And(low.is_infinite or x > low, high.is_infinite or x < high)
    return sympy.Piecewise((expr, inside), (0, True))


def pieces_between(expr: Expr, low: Expr, high: Expr) -> list[Piece]:
    """The pieces of an expression in X on an interval, whose ends may be infinite."""
    far = S(2) ** structure.far_bits(sympy.Tuple(expr, low, high))
    ends = (end if end.is_finite else sympy.sign(end) * far for end in (low, high))
    found = list(pieces(structure.normal_form(expr), *ends))
    found[0] = found[0]._replace(low=low)
    found[-1] = found[-1]._replace(high=high)
    return found


def _may_be_zero_at(expr: Expr, point: Expr) -> bool:
    return bool(point.is_finite) and not Ranges.near(point, analysis_context(expr))(expr).sign


def _has_no_zero(expr: Expr, low: Expr, high: Expr) -> bool:
    """Whether that is so from `low` to `high`. Outside, `expr` need not even be real."""
    try:
        found = pieces_between(sympy.Abs(expr), low, high)
    except ConvergenceError:  # A periodic one may have too many zeros to list.
        return False
    return not any(_may_be_zero_at(x.formula, end) for x in found for end in (x.low, x.high))


@cached(1024)
def _prepared(integrand: Expr, weight: Expr, low: Expr, high: Expr) -> tuple[Expr, Expr]:
    """The formula to integrate over the whole line, and what its Dirac deltas add."""
    product, spikes = structure.merge_exponentials(integrand * weight), S.Zero
    shown = structure.shown(integrand.xreplace({X: sympy.Symbol("t")}))
    try:
        deltas = product.atoms(sympy.DiracDelta)
        product = product.xreplace(
            {x: S.Zero for x in deltas if _has_no_zero(x.args[0], low, high)}
        )
        if product.has(sympy.DiracDelta):
            spikes = without_spikes(on_interval(product / normal_pdf(X), X, low, high))[1]
            product = product.replace(sympy.DiracDelta, lambda *_: S.Zero)
        for formula, point, side in _doubtful_ends(product, low, high):
            place = point if point.is_Rational or point.is_infinite else point.evalf(6)
            verdict = converges_at(structure.merge_exponentials(formula), point, side)
            if verdict is None:
                raise ConvergenceError(f"Its behaviour near {place} is unclear. Simplify it.")
            if not verdict:
                raise DivergenceError(f"the integral diverges at {place}")
    except DivergenceError as error:
        raise DivergenceError(
            f"{shown} has no finite mean under this distribution: {error}. "
            "Truncate or regularise it."
        ) from None
    except InputError as error:
        reason = re.sub(r"\bz\b", "t", str(error).rstrip("."))
        raise InputError(
            f"{shown} cannot be averaged over this distribution: {reason}. It "
            "must be a real number on the whole support."
        ) from None
    return structure.normal_form(on_interval(product, X, low, high)), spikes


def _is_smooth(expr: Expr, low: Expr, high: Expr, name: str, point: Expr, side: int) -> bool:
    """Whether the integral is known to be smooth in the parameter `name` at `point`.

    Its poles must stay off the interval, its moving kinks must be simple and apart from all other
    special points, and its derivatives must converge at each end a little way off too.
    """
    if any(name in names_in(node) for node in expr.atoms(Node)):
        return False
    arguments = all_critical_arguments(expr)
    parts = sympy.preorder_traversal(structure.normal_form(expr))
    singular = {
        g for part in parts if part.free_symbols for g in structure.singular_arguments(part)
    }
    there = {g: structure.normal_form(substitute(g, {name: point})) for g in arguments}
    for argument in (g for g in arguments if name in names_in(g)):
        inverse = 1 / there[argument]
        if inverse.has(S.ComplexInfinity) or any(
            _may_be_zero_at(there[argument], end) for end in (low, high)
        ):
            return False
        for formula, _, zero in pieces_between(inverse, low, high)[:-1]:
            if not is_singular_at(formula, zero):
                continue
            others = [
                structure.derivative(1 / formula),
                *(there[g] for g in arguments if g != argument),
            ]
            if argument in singular or any(g == 0 or is_singular_at(1 / g, zero) for g in others):
                return False
    (parameter,) = expr.free_symbols - {X}
    nearby = {
        parameter: point + side * sympy.Rational(1, 2 ** (8 + 2 * structure.detail_bits(point)))
    }
    for _ in range(_ORDERS_EXAMINED if high.is_infinite or low.is_infinite or singular else 0):
        expr = pointwise_derivative(expr, parameter)
        ends = _doubtful_ends(structure.merge_exponentials(expr.xreplace(nearby)), low, high)
        if not all(converges_at(structure.merge_exponentials(f), at, way) for f, at, way in ends):
            return False
        if sympy.count_ops(expr) > _LONGEST_EXAMINED:
            break
    return True


def _doubtful_ends(expr: Expr, low: Expr, high: Expr) -> Iterator[tuple[Expr, Expr, int]]:
    """Each side of each singular point, and each infinite end, with its formula."""
    for formula, start, end in pieces_between(expr, low, high):
        for point, side in ((start, 1), (end, -1)):
            if point.is_infinite or is_singular_at(formula, point):
                yield formula, point, side


@cached(1024)
def _integral(expr: Expr, bits: int) -> tuple[Any, Any]:
    """Cached by precision, so that digits do not depend on what was asked before."""
    if expr == 0:
        return (context(bits).zero._mpf_,) * 2
    value, error = integrate_line(expr, bits)
    return value._mpf_, error._mpf_


@cached(256)
def _float_rule(node: LineIntegral, names: tuple[str, ...]) -> Callable[..., Any] | None:
    integrand, weight, low, high = node.in_x()
    if (
        weight.free_symbols <= {X}
        and weight != 1
        and (own := _weight(weight, low, high)).is_resolved
    ):
        return float_rule(integrand, own, names)
    has_plain_ends = (high - low).is_finite and weight == 1 and structure.is_smooth(integrand)
    return float_rule(
        integrand * weight, DensityWeight(S.One, low, high, has_plain_ends=has_plain_ends), names
    )


@cached(64)
def _weight(formula: Expr, low: Expr, high: Expr) -> DensityWeight:
    mass = approximate(LineIntegral.of(S.One, formula, X, low, high).doit(), context(64)).value
    kinks = tuple(float(piece.high) for piece in pieces_between(formula, low, high)[:-1])
    is_plain = all(end.is_finite and not is_singular_at(formula, end) for end in (low, high))
    return DensityWeight(formula, low, high, float(mass), kinks, is_plain)


def _at_arrays(
    node: LineIntegral, names: tuple[str, ...], accepted: float, *arguments: Any
) -> tuple[Any, Any]:
    """The integral and its error. Points with a relative error above `accepted` are redone."""

    def precisely(*point: float) -> float:
        try:
            return float(Node.array_form(node, names)(*point))
        except UnresolvedZeroError:
            return 0.0
        except (DivergenceError, InputError):
            return np.nan

    own = {free.name for free in node.free_symbols}
    given = [x if name in own else 1 for name, x in zip(names, arguments, strict=True)]
    arrays = np.broadcast_arrays(*(np.asarray(x, dtype=float) for x in given))
    values, errors = (np.full(arrays[0].shape if arrays else (), np.nan) for _ in range(2))
    is_open = np.asarray(np.isfinite(arrays).all(axis=0))
    if (rule := _float_rule(node, names)) and is_open.any():
        values[is_open], errors[is_open] = rule(*(array[is_open] for array in arrays))
    is_lost = ~(errors < (accepted * abs(values) if accepted < np.inf else np.inf))
    values[is_lost] = np.nan
    if accepted < np.inf or rule is None:
        redo(values, is_open & is_lost, arrays, precisely)
    errors = np.where(is_lost, abs(values) * 2.0**-52, errors)
    shape = np.broadcast_shapes(*map(np.shape, arguments))
    return np.broadcast_to(values, shape).copy()[()], np.broadcast_to(errors, shape).copy()[()]


def _values_at_arrays(node: LineIntegral, names: tuple[str, ...], *arguments: Any) -> Any:
    return _at_arrays(node, names, _ACCEPTED_ERROR, *arguments)[0]
