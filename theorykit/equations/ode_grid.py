"""The polynomial that stands for the solution on one step, by its values at Chebyshev points."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev
from numpy.polynomial.chebyshev import chebvander

from theorykit.caching import cached
from theorykit.formulas.number_types import Array, Context, Number
from theorykit.numerics.precision import context

_GUESS_DEGREE = 14


class Grid:
    """Chebyshev points on [0, 1], with the matrices that give slopes and coefficients."""

    def __init__(self, degree: int, ctx: Context | None) -> None:
        self.ctx, fine = ctx, ctx or context(80)
        cosines = [fine.cospi(fine.mpf(k) / degree) for k in range(2 * degree)]
        every, identity = np.arange(degree + 1), np.eye(degree + 1, dtype=int)
        points = np.array([(1 - x) / 2 for x in cosines[: degree + 1]], dtype=object)
        halves = np.where(every % degree, 1, 0.5)
        waves = np.array(cosines, dtype=object if ctx else float)
        self.weights = halves * (-1) ** every
        self.coefficients = waves[np.outer(every, degree - every) % (2 * degree)]
        self.coefficients *= halves * halves[:, None] * 2
        self.coefficients /= degree
        slopes = self.weights / self.weights[:, None] * (1 - identity)
        slopes = slopes / (points[:, None] - points + identity)
        slopes -= np.diag(slopes.sum(axis=1))
        self.points, self.slopes = points.astype(waves.dtype), slopes.astype(float)
        self._whole_slopes = _as_integers(slopes[1:], fine.prec, fine)

    def derivative(self, values: Array) -> Array:
        """The slope of each row's polynomial, at the points after the first."""
        if (ctx := self.ctx) is None:
            return values @ self.slopes[1:].T
        # Python's integers multiply some thirty times faster than mpmath's numbers.
        rows = []
        for row in values:
            bits = ctx.prec - max(map(ctx.mag, row)) if row.any() else 0
            sums = self._whole_slopes @ _as_integers(row, bits, ctx)
            rows.append([ctx.mpf((x, -bits - ctx.prec)) for x in sums])
        return np.array(rows, dtype=object)

    def tails(self, values: Array, degree: int) -> Array:
        """For each row, the size of its three Chebyshev coefficients up to this degree."""
        return abs(values @ self.coefficients[degree - 2 : degree + 1].T).sum(axis=1).astype(float)


grid_of = cached(32)(Grid)


def _as_integers(numbers: Array, bits: int, ctx: Context) -> Array:
    return np.vectorize(lambda x: int(ctx.ldexp(x, bits)), [object])(numbers)


def curve_through(values: Array) -> Chebyshev:
    """The polynomial through values at the points of a grid, in floats."""
    return Chebyshev(grid_of(len(values) - 1, None).coefficients @ values.astype(float), [0, 1])


def low_turns(curve: Chebyshev, share: float) -> Array:
    """The turning points inside [0, 1] at which a curve is below this share of its size."""
    height = share * np.abs(curve.coef).sum()
    if curve.coef[0] - np.abs(curve.coef[1:]).sum() >= height:
        return np.empty(0)
    slope = curve.deriv()
    roots = slope.trim(1e-13 * np.abs(slope.coef).max()).roots()
    turns = roots.real[(abs(roots.imag) < 1e-6) & (abs(roots.real - 0.5) < 0.5)]
    return turns[curve(turns) < height]


class TimeStep(NamedTuple):
    """The solution from `time` on for `length`: a row of values and errors for each unknown."""

    time: Number
    length: Number
    values: Array
    errors: Array
    grid: Grid

    @property
    def points(self) -> Array:
        """Those of the grid, with the time as the last row."""
        return with_times(self.values, self.time, self.length, self.grid.points)

    def at(self, positions: Array) -> tuple[Array, Array]:
        """The points at these shares of the step, and the errors of their unknowns."""
        points, weights = self.grid.points, self.grid.weights
        gaps = positions[:, None] - points
        is_on = (gaps == 0).astype(bool)
        shares = np.where(is_on.any(axis=1)[:, None], is_on * 1, weights / np.where(is_on, 1, gaps))
        values = self.values @ shares.T / shares.sum(axis=1)
        errors = [np.interp(positions.astype(float), points.astype(float), x) for x in self.errors]
        return with_times(values, self.time, self.length, positions), np.array(errors)

    def rise_after(self, length: Number) -> Array:
        """A guess, in floats, of how the unknowns change on a next step of this length.

        Beyond its step a Chebyshev series magnifies its rounding errors, so it is cut where its
        terms are smallest. For a far longer step that leaves the constant.
        """
        degree = len(self.grid.points) - 1
        grid, ratio = grid_of(degree, None), min(float(length / self.length), 100)
        series = (self.values - self.values[:, -1:]).astype(float) @ grid.coefficients.T
        waves = chebvander(1 + 2 * ratio * grid.points, _GUESS_DEGREE)
        sizes = abs(series[:, : _GUESS_DEGREE + 1]) * waves[-1]
        cuts = np.argmin(sizes[:, 1:-1] + sizes[:, 2:], axis=1)
        is_kept = np.arange(_GUESS_DEGREE + 1) <= cuts[:, None]
        return (series[:, : _GUESS_DEGREE + 1] * is_kept) @ (waves - 1).T


def with_times(values: Array, time: Number, length: Number, positions: Array) -> Array:
    if values.dtype != object:
        time, length = float(time), float(length)
    return np.vstack([values, positions * length + time])
