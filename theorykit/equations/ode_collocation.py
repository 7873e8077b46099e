"""One step of an initial value problem, by collocation.

On the step the solution is the polynomial that meets the equations at the Chebyshev points after
the first. This is stable for stiff equations. Newton's method runs in floats, and its matrix then
serves to refine the step in mpmath.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import sympy

from theorykit.equations.ode_field import Field
from theorykit.equations.ode_grid import (
    Grid,
    grid_of,
    with_times,
)
from theorykit.errors import ConvergenceError
from theorykit.formulas.mpmath_form import Context, Number
from theorykit.numerics.arithmetic import Array, Floats

_FLOAT_DEGREE, FLOAT_BITS, SPARED_BITS = 20, 45, 16
UNDERFLOW = 1e-290
_NEWTON_STEPS = 10
# A number is clearly not 0 if it is this many times its error.
CLEAR = 2**10
# A matrix of floats shrinks a correction by about 1e-13. Before that is seen, this is assumed.
_FIRST_FACTOR = 2.0**-24
# Newton's matrix has a row for each unknown at each point of a step.
MOST_ROWS = 2_400


class Solved(NamedTuple):
    """The values at all points of a step, their rates and their rounding errors."""

    values: Array
    rates: Array
    noise: Array
    jacobians: Array
    inverse: Array


class RejectedError(Exception):
    """The step is to be tried again, with its length times `args[0]`."""


class Collocation:
    """It solves a step from `state` at `time`. A subclass keeps those, and the `peaks` so far."""

    time: Number
    state: Array
    peaks: Array

    def __init__(self, field: Field, ctx: Context | None) -> None:
        self.field, self.ctx = field, ctx
        self.bits = ctx.prec - SPARED_BITS if ctx else FLOAT_BITS
        self.degree, self.tolerance = max(_FLOAT_DEGREE, self.bits // 3), 2.0**-self.bits
        if len(field.unknowns) * self.degree > MOST_ROWS:
            raise ConvergenceError(
                f"{len(field.unknowns)} unknowns cannot be followed with {self.bits} bits. Ask for "
                "fewer digits, or for an earlier time."
            )
        # What an unknown that is still exactly 0 has come to in the steps that were tried.
        self._reach = np.zeros(len(field.unknowns))

    def _context(self, values: Array) -> Context | None:
        return self.ctx if values.dtype == object else None

    def _grid(self, values: Array) -> Grid:
        return grid_of(self.degree, self._context(values))

    def _points(self, values: Array, length: Number) -> Array:
        return with_times(values, self.time, length, self._grid(values).points)

    def _evaluated(self, exprs: sympy.Tuple, values: Array, length: Number) -> tuple[Array, Array]:
        points = self._points(values, length)
        found, errors = self.field.values(exprs, points, self._context(values))
        if (ctx := self._context(values)) and self.field.switches and (found != found).any():
            # Within rounding of a jump, mpmath's form picks no side. Either will do, so move off.
            points = (
                points + points * (np.arange(1, len(points) + 1) * 64.0 * float(ctx.eps))[:, None]
            )
            found, errors = self.field.values(exprs, points, ctx)
        if not np.isfinite(sizes := abs(found.astype(float))).all():
            raise RejectedError(0.25)
        return found, np.where(np.isfinite(errors), errors, sizes)

    def _linearised(self, values: Array, length: Number) -> Solved:
        """With the inverse of Newton's matrix, whose rows go by unknown and then by point."""
        count, size, points = len(values), self.degree, self._points(values, length)
        jacobians = self.field.gradients(self.field.rates, points, self._context(values))
        matrix, own, at = np.zeros((count, size, count, size)), np.arange(count), np.arange(size)
        matrix[own, :, own, :] = self._grid(values).slopes[1:, 1:]
        matrix[:, at, :, at] -= float(length) * jacobians[1:]
        try:
            inverse = np.linalg.inv(matrix.reshape(count * size, -1))
        except np.linalg.LinAlgError:
            raise RejectedError(0.5) from None
        return Solved(values, values, values, jacobians, inverse)

    def _corrected(self, solved: Solved, length: Number) -> tuple[Solved, float]:
        """One step of Newton's method, and its size in units of what is negligible."""
        values, ctx, grid = solved.values, self._context(solved.values), self._grid(solved.values)
        eps, h = float(ctx.eps) if ctx else Floats.eps, float(length)
        rates, errors = self._evaluated(self.field.rates, values, length)
        rise, sizes = values - values[:, :1], abs(values.astype(float))
        residual = grid.derivative(rise) - rates[:, 1:] * (length if ctx else h)
        errors = h * (errors + eps * np.einsum("pij,jp->ip", abs(solved.jacobians), sizes))[:, 1:]
        errors += eps * abs(rise.astype(float)) @ abs(grid.slopes[1:]).T
        noise = (abs(solved.inverse) @ errors.ravel()).reshape(errors.shape).max(axis=1)
        noise += eps * sizes.max(axis=1)
        change = (solved.inverse @ residual.astype(float).ravel()).reshape(residual.shape)
        values = np.hstack([values[:, :1], values[:, 1:] - change])
        negligible = (self.tolerance if ctx else 2.0**-FLOAT_BITS) * self._scales(values) / 4
        size = float((abs(change).max(axis=1) / (negligible + 2 * noise + UNDERFLOW)).max())
        if not math.isfinite(size):
            raise RejectedError(0.25)
        return solved._replace(values=values, rates=rates, noise=noise), size

    def _newton(self, guess: Array, length: Number) -> Solved:
        sizes = [math.inf] * 2
        with np.errstate(all="ignore"):
            for _ in range(_NEWTON_STEPS):
                if sizes[-1] > CLEAR:  # After a smaller correction the matrix is still right.
                    solved = self._linearised(guess, length)
                solved, size = self._corrected(solved, length)
                if size <= 1:
                    return solved
                guess, sizes = solved.values, [*sizes, size]
                has_escaped = not abs(guess.astype(float)).max() < 1e6 * max(self.peaks.max(), 1)
                if has_escaped or size > sizes[-3] * 0.9:
                    break
        raise RejectedError(0.4)

    def _refined(self, solved: Solved, length: Number) -> Solved:
        rise = solved.values - solved.values[:, :1]
        solved, earlier = solved._replace(values=self.state[:, None] + rise), 0.0
        if length * self.field.slope_error(self._points(solved.values, length)[:, -1:]) > 1e-7:
            solved = self._linearised(solved.values, length)  # The slopes cancel in floats.
        for _ in range(_NEWTON_STEPS + self.bits // 16):
            solved, size = self._corrected(solved, length)
            # The corrections shrink by a steady factor, so the next one need not be computed.
            if size <= 1 or size * (size / earlier if earlier else _FIRST_FACTOR) <= 1 / 16:
                return solved
            earlier = size
        raise RejectedError(0.4)

    def _scales(self, values: Array) -> Array:
        """The size against which each unknown's error counts."""
        floors = np.maximum(self._reach * (values[:, 0] == 0), UNDERFLOW / self.tolerance)
        return np.maximum(abs(values.astype(float)).max(axis=1), floors)
