"""The terms of a sum in float64, and to any number of digits."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.errors import ConvergenceError, DivergenceError, InputError
from theorykit.formulas import scaled, structure
from theorykit.formulas.floats import exact_value
from theorykit.formulas.mpmath_form import to_mpmath
from theorykit.formulas.number_types import Array, Context, Number
from theorykit.formulas.numpy_form import EstimatingForm, NumpyForm
from theorykit.formulas.structure import X
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.nodes import outermost_nodes
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.quadrature.endpoint_convergence import converges_at
from theorykit.numerics.quadrature.ranges import NotRealError
from theorykit.numerics.quadrature.samples import Work, power_of_two, refined_sample
from theorykit.numerics.quadrature.vectors import Vector, log_size, log_sum
from theorykit.numerics.sums.rules import Adder, Total
from theorykit.numerics.sums.terms import Terms, columns_of

_ROUNDING, _FLOAT_BITS = 2.0**-53, 48
# Floats trust a sum only if its terms fall faster than 1/k by this power.
_CLEAR_POWER = 0.06
_NOT_REAL = "its terms are not all real"
_ELEMENTARY = (sympy.exp, sympy.log, sympy.tanh, sympy.cosh, sympy.sinh, sympy.sin, sympy.cos)


class FloatAdder(Adder):
    """Wherever floats are in doubt it raises ConvergenceError, and `PreciseAdder` decides."""

    def __init__(self, points: Array) -> None:
        super().__init__(_FLOAT_BITS, points, 2.0**-_FLOAT_BITS)

    def exp(self, logs: Array) -> Array:
        return np.exp(logs)

    def converges(self, terms: Terms, formula: sympy.Expr) -> bool | None:
        powers = shared(terms.with_formula(formula)).survey(self.points).final_powers
        return True if (powers < -1 - _CLEAR_POWER).all() else None

    def weighted(self, terms: Terms, indices: Vector | Array, weights: Vector | None) -> Total:
        self.require_room(len(indices))
        k = (indices.floats() if isinstance(indices, Vector) else indices)[None]
        plain, with_nodes = _forms(terms)
        values, errors = _without_overflow(plain, k, columns_of(self.points))
        if with_nodes is not None:
            means, spreads = with_nodes.with_errors(k, *columns_of(self.points), are_rounded=False)
            values, errors = values * means, abs(values) * spreads + errors * abs(means)
        factors = np.ones(len(indices)) if weights is None else weights.floats()
        size = abs(values) @ factors
        total = Total((values * factors).sum(axis=1), errors @ factors + 8 * _ROUNDING * size, size)
        if not np.isfinite(total).all():
            raise ConvergenceError("floats cannot hold its terms")
        return total


def _without_overflow(form: NumpyForm, k: Array, columns: Array) -> tuple[Array, Array]:
    """A factor such as k! may overflow in a term that is of moderate size."""
    values, errors = form.with_errors(k, *columns, are_rounded=False, repair=False)
    if (is_lost := ~np.isfinite(values + errors)).any() and not form.expr.is_Add:
        far, *at = (x[is_lost] for x in np.broadcast_arrays(k, *columns))
        values[is_lost] = np.real(scaled.plain(form.scaled(far, *at)))
        # The logarithm of a factorial is about k log k, and its rounding error is in proportion.
        logs = far * np.log(far + 2)
        errors[is_lost] = abs(values[is_lost]) * 8 * _ROUNDING * logs
    return values, errors


@cached(256)
def shared(terms: Terms) -> Terms:
    """One object for equal terms, so that their formula is analysed once."""
    return terms


@cached(256)
def _forms(terms: Terms) -> tuple[NumpyForm, NumpyForm | None]:
    """The factors of a term that have closed forms, and the rest if there is any."""
    factors = sympy.Mul.make_args(terms.formula)
    rest = [factor for factor in factors if outermost_nodes(factor)]
    plain = sympy.Mul(*(factor for factor in factors if factor not in rest))
    names = [terms.index.name, *terms.names]
    return NumpyForm(plain, names), EstimatingForm(sympy.Mul(*rest), names) if rest else None


class PreciseAdder(Adder):
    """For terms without parameters."""

    def __init__(self, bits: int) -> None:
        super().__init__(bits, np.empty((1, 0)), context(bits).ldexp(1, -bits))
        self.work = Work()
        self.scale = -math.inf  # log2 of the largest weighted term so far.

    def exp(self, logs: Array) -> Number:
        return self.ctx.exp(logs.item())

    def converges(self, terms: Terms, formula: sympy.Expr) -> bool | None:
        return _converges(formula.xreplace({terms.index: X}))

    def weighted(self, terms: Terms, indices: Vector | Array, weights: Vector | None) -> Total:
        ctx = self.ctx
        points = indices if isinstance(indices, Vector) else Vector.from_floats(indices, ctx.prec)
        if _is_elementary(terms):
            try:
                values = self._sampled(terms, points, 0 if weights is None else weights.sizes)
            except NotRealError:
                raise InputError(_NOT_REAL) from None
        else:
            self.work.spend(terms.formula.xreplace({terms.index: X}), len(points), ctx.prec)
            found = [self._term(terms, k) for k in points.numbers(ctx)]
            errors = np.array([log_size(x.error) for x in found], dtype=float)
            values = Vector.of([x.value for x in found], ctx.prec, errors)
        values = values if weights is None else values * weights
        value, error = values.total(ctx)
        return Total(value, power_of_two(error, ctx), power_of_two(log_sum(values.sizes) - 1, ctx))

    def far_terms(self, terms: Terms, rule: list[tuple[Number, Number]]) -> list[Total]:
        """What cancels does so most in the last term, so only its error is followed."""
        last, weight = rule[-1]
        ctx, function = last.context, _function(terms, last.context)
        self.work.spend(sympy.exp(X), len(rule), ctx.prec)
        error = (
            approximate(terms.formula, ctx, {terms.index: Approximation(last, 0)}).error * weight
        )
        if not ctx.isfinite(error):
            raise ConvergenceError("it converges too slowly to give digits")
        values = (self.ctx.mpf(function(k) * w) for k, w in rule)
        return [Total(x, self.ctx.mpf(error), abs(x)) for x in values]

    def _sampled(self, terms: Terms, points: Vector, log_weights: Array | float) -> Vector:
        formula, bits = terms.formula.xreplace({terms.index: X}), points.bits
        values = refined_sample(formula, None, points, math.inf, self.work)
        is_clear = values.errors < values.sizes - 4
        self.scale = max([self.scale, *(values.sizes + log_weights)[is_clear]])
        allowed = np.broadcast_to(self.scale - log_weights - self.bits - 16, len(points))
        if len(rough := np.flatnonzero(values.errors > allowed)):
            again = refined_sample(formula, None, points[rough], allowed[rough], self.work)
            values = values.updated(rough, again)
        for at in np.flatnonzero(values.errors == math.inf):
            value, error = self._term(terms, points[at : at + 1].numbers(self.ctx)[0])
            values = values.updated(np.array([at]), Vector.of([value], bits, log_size(error)))
        return values

    def _term(self, terms: Terms, k: Number) -> Approximation:
        """Far out, k + 1 needs more bits than the result does."""
        ctx = context(self.ctx.prec + (0 if terms.nodes else 64 * (int(log_size(k)) // 24)))
        at = {terms.index: exact_value(k)} if terms.nodes or k == int(k) else {}
        known = {terms.index: Approximation(ctx.convert(k), ctx.zero)}
        if terms.nodes:
            ctx = context(self.bits)
            known |= {node: node.approximate_at(at, ctx) for node in terms.nodes}
        value, error = approximate(terms.formula, ctx, known)
        if at and not ctx.isfinite(error):  # Only exact numbers decide a case at its very edge.
            there = terms.formula.xreplace(at).doit()
            if there.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo):
                raise DivergenceError(f"its term number {int(k)} is infinite or has no value")
            value, error = approximate(there, ctx)
        if value.imag:
            raise InputError(_NOT_REAL)
        return Approximation(value.real, error)


@cached(16)
def _function(terms: Terms, ctx: Context) -> Callable[[Number], Number]:
    return to_mpmath(terms.formula, [terms.index], ctx)


@cached(256)
def _converges(formula: sympy.Expr) -> bool | None:
    """Term by term if that decides it, and without constant factors, which only slow the test."""
    parts = (x.as_independent(X, as_Add=False)[1] for x in sympy.Add.make_args(formula))
    verdicts = [converges_at(structure.normal_form(part), sympy.oo, -1) for part in parts]
    if len(verdicts) == 1 or verdicts.count(True) >= len(verdicts) - 1:
        return None if None in verdicts else all(verdicts)
    return converges_at(structure.normal_form(formula), sympy.oo, -1)


@cached(256)
def _is_elementary(terms: Terms) -> bool:
    """Whether all terms can be computed at once, as the samples of a quadrature are."""
    parts = filter(terms.varies, sympy.preorder_traversal(terms.formula))
    return all(
        x.is_Symbol or x.is_Add or x.is_Mul or isinstance(x, _ELEMENTARY)
        or (x.is_Pow and (not terms.varies(x.exp) or x.base.is_positive))
        for x in parts
    )  # fmt: skip
