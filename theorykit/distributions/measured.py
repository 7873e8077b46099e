"""Means over a table of measured values, without a SymPy object for each."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from theorykit.caching import cached
from theorykit.distributions.components import Measured, MeasuredRows, distinct_rows
from theorykit.errors import ConvergenceError, DivergenceError, InputError, TheoryError
from theorykit.formulas import structure
from theorykit.formulas.floats import rational_from
from theorykit.formulas.functions import SWITCHES
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.structure import X, Y
from theorykit.formulas.symbols import names_in, substitute
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.checked_form import redo
from theorykit.numerics.evaluate import approximate, has_nodes
from theorykit.numerics.nodes import NeedsValuesError
from theorykit.numerics.precision import Approximation
from theorykit.numerics.quadrature.pieces import all_critical_arguments
from theorykit.numerics.quadrature.samples import power_of_two, sample
from theorykit.numerics.quadrature.vectors import Vector

_ACCEPTED_ERROR = 1e-11
_NUMBERS_AT_ONCE, _EXACT_DEGREE = 1_000_000, 8
_SIMPLE_DENOMINATOR, _CONVERGENTS = 10_000, 22


@cached(8)
def exact_columns(table: MeasuredRows) -> list[tuple[Array, Array]]:
    """The numerators and denominators of the distinct rows, each float read as any other input."""
    columns = []
    for column in distinct_rows(table)[0].T:
        ratios = [Decimal(repr(x)).as_integer_ratio() for x in column.tolist()]
        for at in np.flatnonzero(_may_be_simple(column)):
            number = sympy.Rational(rational_from(column[at]))
            ratios[at] = number.p, number.q
        columns.append(tuple(np.array(ratios, dtype=object).T))
    return columns  # type: ignore[return-value]


def _may_be_simple(x: Array) -> Array:
    """Where a convergent of the continued fraction with a small denominator is very close."""
    rest, before, denominator = x % 1, np.zeros(x.shape), np.ones(x.shape)
    found = np.zeros(x.shape, dtype=bool)
    with np.errstate(all="ignore"):
        for _ in range(_CONVERGENTS):
            multiple = x * denominator
            is_close = abs(multiple - np.round(multiple)) <= 1e-14 * abs(multiple)
            found |= is_close & (denominator <= _SIMPLE_DENOMINATOR)
            whole, rest = np.divmod(1 / rest, 1)
            # Rounding may have left the last quotient just below a whole number.
            found |= (rest > 1 - 1e-6) & (denominator <= _SIMPLE_DENOMINATOR)
            before, denominator = denominator, whole * denominator + before
    return found


@cached(4)
def precise_columns(table: MeasuredRows, ctx: Context) -> list[Array]:
    """The columns of the distinct rows, as numbers of `ctx`."""
    divide = np.frompyfunc(lambda above, below: ctx.mpf(above) / below, 2, 1)
    return [divide(*column) for column in exact_columns(table)]


def precise_mean(
    integrand: Expr, variables: Sequence[sympy.Symbol], measured: Measured, ctx: Context
) -> Approximation:
    """The mean of an integrand that has no parameters."""
    expr, bases = measured.in_base(integrand, variables)
    rows, counts = distinct_rows(measured.table)
    columns = precise_columns(measured.table, ctx)
    floats = NumpyForm(expr, [x.name for x in bases])(*rows.T)
    doubtful = np.flatnonzero(~np.isfinite(floats))
    total = error = ctx.zero
    if not len(doubtful) and len(bases) <= 2 and not (expr.has(*SWITCHES) or has_nodes(expr)):
        # A whole vector at a time is many times faster, but knows no kinks.
        points = {
            x: Vector.of(column.tolist(), ctx.prec, np.log2(abs(rough) + 1e-320) + 1 - ctx.prec)
            for x, column, rough in zip((X, Y), columns, rows.T, strict=False)
        }
        formula = structure.normal_form(expr.xreplace(dict(zip(bases, points, strict=False))))
        terms = sample(formula, points) * Vector.multiples(counts.tolist(), 1.0, ctx.prec)
        total, log_error = terms.total(ctx)
        error = power_of_two(log_error, ctx)
    else:
        for at in dict.fromkeys([*doubtful, *range(len(rows))]):
            point = [column[at] for column in columns]
            term = _at_row(expr, bases, point, rows[at], ctx)
            total += int(counts[at]) * term.value
            error += int(counts[at]) * term.error + abs(total) * ctx.eps
    if abs(total) <= error and exact_mean(integrand, variables, measured) == 0:
        return Approximation(ctx.zero, ctx.zero)
    return Approximation(total / len(measured.rows), error / len(measured.rows))


def exact_mean(
    integrand: Expr, variables: Sequence[sympy.Symbol], measured: Measured
) -> Expr | None:
    """The mean of a polynomial of low degree, and None for any other integrand."""
    expr, bases = measured.in_base(integrand, variables)
    if structure.degree(expr, tuple(bases)) > _EXACT_DEGREE:
        return None
    columns = [np.frompyfunc(Fraction, 2, 1)(*column) for column in exact_columns(measured.table)]
    counts, total = distinct_rows(measured.table)[1].astype(object), sympy.S.Zero
    for powers, coefficient in sympy.Poly(expr, *bases).terms():
        factors = (x**k for x, k in zip(columns, powers, strict=True))
        total += coefficient * sympy.Rational(math.prod(factors, start=counts).sum())
    return total / len(measured.rows)


def _at_row(
    expr: Expr, bases: list[sympy.Dummy], point: list[Any], row: Array, ctx: Context
) -> Approximation:
    if not has_nodes(expr):
        known = {s: Approximation(x, abs(x) * ctx.eps) for s, x in zip(bases, point, strict=True)}
        term = approximate(expr, ctx, known)
        if ctx.isfinite(term.error) and not term.value.imag:
            return term
    there = expr.xreplace(dict(zip(bases, map(rational_from, row), strict=True)))
    place = f"{structure.shown(expr)} at the value {', '.join(map(str, row))}"
    if there.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo):
        raise DivergenceError(f"There is no finite mean: the distribution needs {place}.")
    if (term := approximate(there, ctx)).value.imag:
        raise InputError(f"The formula must be real on the whole distribution, unlike {place}.")
    return term


def require_smooth(
    integrand: Expr, variables: Sequence[sympy.Symbol], measured: Measured, name: str, point: Expr
) -> None:
    """Raise ConvergenceError unless no row is at a kink or a pole when `name` is `point`."""
    expr, bases = measured.in_base(integrand, variables)
    for argument in all_critical_arguments(expr):
        if name not in names_in(argument):
            continue
        if (there := substitute(argument, {name: point})).free_symbols - set(bases):
            raise NeedsValuesError("Whether the mean is smooth depends on its other parameters.")
        values, errors = NumpyForm(there, [x.name for x in bases]).with_errors(*measured.rows.T)
        if not (abs(values) > 16 * errors).all():
            raise ConvergenceError(
                f"At {name} = {point}, a measured value lies on a kink or a pole of the formula."
            )


def mean_at_arrays(
    integrand: Expr,
    variables: Sequence[sympy.Symbol],
    measured: Measured,
    names: tuple[str, ...],
    pointwise: Callable[..., Any],
    *arguments: Any,
) -> Any:
    """The mean in float64, for arrays of the named parameters; NaN where there is none."""

    def precisely(*point: float) -> float:
        try:
            return float(pointwise(*point))
        except TheoryError:
            return np.nan

    means, errors = map(
        np.array, mean_with_errors(integrand, variables, measured, names, *arguments)
    )
    redo(
        means, np.isfinite(means) & ~(errors <= _ACCEPTED_ERROR * abs(means)), arguments, precisely
    )
    return means[()]


def mean_with_errors(
    integrand: Expr,
    variables: Sequence[sympy.Symbol],
    measured: Measured,
    names: tuple[str, ...],
    *arguments: Any,
) -> tuple[Array, Array]:
    """The mean in float64 and its rounding error."""
    expr = integrand.xreplace(dict(zip(variables, measured.values, strict=True)))
    form = NumpyForm(expr, [*(x.name for x in measured.bases), *names])
    rows, counts = distinct_rows(measured.table)
    arrays = np.broadcast_arrays(*(np.asarray(x, dtype=float) for x in arguments))
    means, errors = np.empty((2, arrays[0].size if arrays else 1))
    length = max(1, _NUMBERS_AT_ONCE // len(rows))
    for part in (slice(start, start + length) for start in range(0, len(means), length)):
        terms, noise = form.with_errors(*rows.T, *(array.ravel()[part, None] for array in arrays))
        noise = noise + abs(terms) * 2.0**-51
        means[part], errors[part] = (
            (x * counts).sum(axis=-1) / len(measured.rows) for x in (terms, noise)
        )
    shape = arrays[0].shape if arrays else ()
    return means.reshape(shape), errors.reshape(shape)
