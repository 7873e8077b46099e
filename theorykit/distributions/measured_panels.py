"""Panels for many measured values. On each, a polynomial stands for the integrand.

So the values are visited once, for their moments, and a mean then costs a few points a panel.
"""

from __future__ import annotations

import functools
import math
from fractions import Fraction
from typing import Any

import numpy as np

from theorykit.caching import cached
from theorykit.distributions.components import MeasuredRows, distinct_rows
from theorykit.distributions.density_panels import in_numbers
from theorykit.distributions.measured import exact_columns
from theorykit.distributions.panels import Panel
from theorykit.formulas.mpmath_form import Context
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.precision import context

_FLOAT_DEGREE, _LISTED, _GUARD_BITS = 24, 256, 48
# A panel that spans more than this factor is halved in the logarithm.
_WIDE = 4


@cached(16)
def measured_panels(table: MeasuredRows, ctx: Context | None, degree: float) -> list[Panel]:
    """Panels whose points are the columns of `table`.

    The integrand is analytic in the first column, and has this `degree` in a second. If the degree
    is infinite, nothing is assumed and all rows are listed.
    """
    count = len(distinct_rows(table)[0])
    if degree == math.inf or table.content.shape[1] > 2:
        starts = range(0, count, _LISTED)
        return [_Listed(table, slice(k, min(k + _LISTED, count)), _LISTED, ctx) for k in starts]
    return [_panel(table, slice(0, count), int(degree), ctx)]


def _panel(table: MeasuredRows, rows: slice, degree: int, ctx: Context | None) -> Panel:
    width, x = len(_chebyshev(ctx)[0]) * (degree + 1), distinct_rows(table)[0][rows, 0]
    if len(x) <= width:
        return _Listed(table, rows, width, ctx)
    return _Interpolated(table, rows, degree, ctx)


def _columns(table: MeasuredRows, rows: Any, ctx: Context | None) -> Array:
    if ctx is None:
        return distinct_rows(table)[0][rows].T
    return np.array([in_numbers(p[rows], ctx) / q[rows] for p, q in exact_columns(table)])


class _Listed(Panel):
    """The rows themselves, and copies of the last one with the weight 0."""

    def __init__(self, table: MeasuredRows, rows: slice, width: int, ctx: Context | None) -> None:
        positions = np.arange(rows.start, rows.start + width)
        kept = np.minimum(positions, rows.stop - 1)
        counts = np.where(positions == kept, distinct_rows(table)[1][kept], 0)
        self.points = _columns(table, kept, ctx)
        self.rough_weights = in_numbers(counts.tolist(), ctx) / len(table.content)
        self.probes = np.array([self.rough_weights * 0] * 2)

    def split(self) -> list[Panel]:
        return []


@cached(16)
def _chebyshev(ctx: Context | None) -> tuple[Array, Array]:
    """The extremes of a Chebyshev polynomial, and the matrix from values there to coefficients."""
    own = ctx or context(64)
    n = _FLOAT_DEGREE if ctx is None else ctx.prec // 2
    cosines = np.array([own.cospi(own.mpf(k) / n) for k in range(2 * n)])
    halved, k = np.array([0.5, *[1] * (n - 1), 0.5]), np.arange(n + 1)
    matrix = cosines[np.outer(k, k) % (2 * n)] * np.outer(halved, halved) * 2 / n
    return in_numbers(cosines[: n + 1], ctx), in_numbers(matrix, ctx)


class _Interpolated(Panel):
    """Chebyshev points in the first column, times `degree` + 1 even steps in the second."""

    def __init__(self, table: MeasuredRows, rows: slice, degree: int, ctx: Context | None) -> None:
        self.table, self.rows, self.degree, self.ctx = table, rows, degree, ctx
        values, counts = (part[rows] for part in distinct_rows(table))
        nodes, matrix = _chebyshev(ctx)
        low, high = in_numbers(self._ends(), ctx)
        self.points = np.tile(((nodes + 1) * high + (1 - nodes) * low) / 2, degree + 1)[None]
        if values.shape[1] > 1:
            unit = 2.0 ** math.ceil(math.log2(abs(values[:, 1]).max() or 1))
            self._steps = np.arange(degree + 1) * unit
            second = np.repeat(in_numbers(self._steps, ctx), len(nodes))
            self.points = np.array([self.points[0], second])
        share = counts.sum() / len(table.content)
        self.rough_weights = in_numbers(np.full(self.points.shape[1], share / len(nodes)), ctx)
        # Unequal factors keep the errors at different steps from cancelling.
        self.probes = np.concatenate(
            [matrix[-2:] * (share * 4 / math.e**k) for k in range(degree + 1)], axis=1
        )

    def _ends(self) -> tuple[float, float]:
        """Never too close, since a float and the decimal that it stands for differ a little."""
        low, high = distinct_rows(self.table)[0][[self.rows.start, self.rows.stop - 1], 0]
        return low, max(high, low + abs(low) * 2**-30, low + 1e-200)

    @functools.cached_property
    def weights(self) -> Array:
        matrix = _chebyshev(self.ctx)[1]
        sums = [self._moments(step, len(matrix)) @ matrix for step in range(self.degree + 1)]
        return np.concatenate(sums) / len(self.table.content)

    def _moments(self, step: int, count: int) -> Array:
        """The sums of the Chebyshev polynomials, times Lagrange's for this step.

        Precise ones are taken in fixed point, since Python's integers are far faster than mpmath.
        """
        values, counts = (part[self.rows] for part in distinct_rows(self.table))
        low, high = self._ends()
        others = [k for k in range(self.degree + 1) if k != step]
        if self.ctx is None:
            y, terms = ((values[:, 0] - low) - (high - values[:, 0])) / (high - low), counts * 1.0
            for k in others:
                terms = terms * (values[:, 1] / self._steps[1] - k) / (step - k)
            return _recurrence(terms, lambda x: x * y, count)
        bits, columns = self.ctx.prec + _GUARD_BITS, exact_columns(self.table)

        def fixed(column: int, origin: float, unit: Any) -> Array:
            (a, b), (c, d) = origin.as_integer_ratio(), unit.as_integer_ratio()
            p, q = (part[self.rows] for part in columns[column])
            return ((p * b - q * a) * d << bits) // (q * (b * c))

        length = Fraction(high) - Fraction(low)
        y, terms = 2 * fixed(0, low, length) - (1 << bits), counts.astype(object) << bits
        for k in others:
            terms = (terms * (fixed(1, 0.0, self._steps[1]) - (k << bits)) >> bits) // (step - k)
        sums = _recurrence(terms, lambda x: x * y >> bits, count)
        return np.array([self.ctx.ldexp(total, -bits) for total in sums])

    def split(self) -> list[Panel]:
        x, start = distinct_rows(self.table)[0][self.rows, 0], self.rows.start
        low, high = x[0], x[-1]
        if low <= 0 < high:
            cut = 0.0
        elif min(abs(low), abs(high)) * _WIDE < max(abs(low), abs(high)):
            cut = np.sign(low) * math.sqrt(abs(low)) * math.sqrt(abs(high))
        else:
            cut = (low + high) / 2
        middle = start + int(
            np.clip(np.searchsorted(x, cut, "right" if high else "left"), 1, len(x) - 1)
        )
        halves = slice(start, middle), slice(middle, self.rows.stop)
        return [_panel(self.table, rows, self.degree, self.ctx) for rows in halves]


def _recurrence(first: Array, times_y: Any, count: int) -> Array:
    """The sums of `first` × T_k(y) for k < count."""
    before, current, sums = first, times_y(first), [first.sum()]
    for _ in range(count - 1):
        sums.append(current.sum())
        before, current = current, 2 * times_y(current) - before
    return np.array(sums, dtype=first.dtype)
