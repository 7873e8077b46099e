"""Steps of an initial value problem at any precision, each with an estimate of the global error.

On a step the solution is the polynomial that meets the equations at the Chebyshev points after the
first (collocation). This is stable for stiff equations, and the last Chebyshev coefficients show
the error. Newton's method runs in floats, and its matrix then serves to refine the step in mpmath
and to carry the earlier errors forward. SciPy's integrators work in float64 only.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import sympy
from numpy.polynomial import Chebyshev

from theorykit.caching import cached
from theorykit.equations.ode_field import Field
from theorykit.errors import ConvergenceError, DivergenceError, InputError
from theorykit.formulas.mpmath_form import Context, Number
from theorykit.numerics.arithmetic import Arithmetic, Array, Floats, Precise
from theorykit.numerics.precision import context

MOST_STEPS = 2_000
_FLOAT_DEGREE, _FLOAT_BITS, _SPARED_BITS = 20, 45, 16
_CLOCK_BITS = 128
_LARGEST, _SMALLEST = 1e150, 1e-290
_NEWTON_STEPS = 10
# A matrix of floats shrinks a correction by about 1e-13. Before that is seen, this is assumed.
_FIRST_FACTOR = 2.0**-24
# Events and switches are resolved this well, so that no crossing hides between two points.
_WATCH_TOLERANCE = 1e-9


class Grid(NamedTuple):
    """Chebyshev points on [0, 1], with the matrices that give slopes and coefficients."""

    points: Array
    weights: Array
    slopes: Array
    coefficients: Array

    def curve(self, values: Array) -> Chebyshev:
        """The polynomial through values at the points, in floats."""
        return Chebyshev((self.coefficients @ values).astype(float), [0, 1])


def low_turns(curve: Chebyshev, share: float) -> Array:
    """The turning points inside [0, 1] at which a curve is below this share of its size."""
    height, slope = share * np.abs(curve.coef).sum(), curve.deriv()
    if curve.coef[0] - np.abs(curve.coef[1:]).sum() >= height:
        return np.empty(0)
    roots = slope.trim(1e-13 * np.abs(slope.coef).max()).roots()
    turns = roots.real[(abs(roots.imag) < 1e-6) & (abs(roots.real - 0.5) < 0.5)]
    return turns[curve(turns) < height]


@cached(32)
def _grid(degree: int, ctx: Context | None) -> Grid:
    if ctx is None:
        return Grid(*(part.astype(float) for part in _grid(degree, context(80))))
    cosines = [ctx.cospi(ctx.mpf(k) / degree) for k in range(2 * degree)]
    every = np.arange(degree + 1)
    points = np.array([(1 - x) / 2 for x in cosines[: degree + 1]], dtype=object)
    halves = np.where(every % degree, ctx.one, ctx.one / 2)
    weights, identity = halves * (-1) ** every, np.eye(degree + 1, dtype=int)
    slopes = weights / weights[:, None] / (points[:, None] - points + identity) * (1 - identity)
    slopes -= np.diag(slopes.sum(axis=1))
    waves = np.array(cosines, dtype=object)[np.outer(every, degree - every) % (2 * degree)]
    return Grid(points, weights, slopes, waves * halves * halves[:, None] * 2 / degree)


class TimeStep(NamedTuple):
    """The solution from `time` on for `length`: a row of values and errors for each unknown."""

    time: Number
    length: Number
    values: Array
    errors: Array
    grid: Grid

    def at(self, positions: Array) -> tuple[Array, Array]:
        """The points at these shares of the step, with the time as the last row; and errors."""
        points, weights = self.grid[:2]
        gaps = positions[:, None] - points
        is_on = (gaps == 0).astype(bool)
        shares = np.where(is_on.any(axis=1)[:, None], is_on * 1, weights / np.where(is_on, 1, gaps))
        values = self.values @ shares.T / shares.sum(axis=1)
        errors = [np.interp(positions.astype(float), points.astype(float), x) for x in self.errors]
        return _with_times(values, self.time, self.length, positions), np.array(errors)


def _with_times(values: Array, time: Number, length: Number, positions: Array) -> Array:
    if values.dtype != object:
        time, length = float(time), float(length)
    return np.vstack([values, positions * length + time])


class _Solved(NamedTuple):
    """The values at all points of a step, their rates and their rounding errors."""

    values: Array
    rates: Array
    noise: Array
    jacobians: Array
    inverse: Array


class _RejectedError(Exception):
    """The step is to be tried again, with its length times `args[0]`."""


class Stepper:
    """It works in floats if there is no `ctx`. The `watched` formulas are resolved too."""

    def __init__(
        self, field: Field, ctx: Context | None, watched: Iterable[sympy.Expr] = ()
    ) -> None:
        self.field, self.ctx = field, ctx
        self.watched = sympy.Tuple(*watched, *field.switches)
        self.arithmetic: Arithmetic = Precise(ctx) if ctx else Floats()
        self.bits = ctx.prec - _SPARED_BITS if ctx else _FLOAT_BITS
        self.degree, self.tolerance = max(_FLOAT_DEGREE, self.bits // 3), 2.0**-self.bits
        self.clock = ctx or context(_CLOCK_BITS)
        self.time, (self.state, errors) = self.clock.zero, field.first_state(ctx)
        # The error is an ellipsoid, since a box that is turned at each step grows without cause.
        self._axes = np.diag(errors)
        self.peaks = abs(self.state).astype(float)
        # What an unknown that is still exactly 0 has come to in the steps that were tried.
        self._reach = np.zeros(len(self.state))
        start = np.append(self.state, self.state[0] * 0)[:, None]
        if not np.isfinite(
            field.values(field.rates, start, self.arithmetic)[0].astype(float)
        ).all():
            raise InputError(
                f"The equations have no real value at the start, {field.described(self.state)}."
            )

    def steps(self, end: Number) -> Iterator[TimeStep]:
        """Up to the time `end`."""
        length = self.clock.one / 4
        for _ in range(MOST_STEPS):
            growth = 4.0
            while True:
                if is_last := length >= end - self.time:
                    length = end - self.time
                try:
                    step, factor = self._step(length)
                    break
                except _RejectedError as rejection:
                    length, growth = length * rejection.args[0], 1.5
                    if length < self._shortest():
                        raise self._obstacle() from None
            yield step
            if is_last:
                return
            if self.peaks.max() > _LARGEST:
                raise DivergenceError(
                    f"The solution grows past {_LARGEST:g} by t = {float(self.time):.6g}, and is "
                    "not followed further."
                )
            length *= min(factor, growth)
        raise StepLimitError(
            f"The limit of {MOST_STEPS:,} steps was reached at t = {float(self.time):.6g}, where "
            f"{self.field.described(self.state)}. It may oscillate, or slide along a jump."
        )

    def _shortest(self) -> Number:
        bits = 48 if self.ctx is None and not self.field.is_autonomous else self.clock.prec - 12
        return self.clock.ldexp(self.time, -bits) or self.clock.mpf(1e-200)

    def _obstacle(self) -> ConvergenceError | DivergenceError:
        point, time = np.append(self.state, self.time).astype(float)[:, None], float(self.time)
        rates = self.field.values(self.field.rates, point, Floats())[0][:, 0]
        is_at_peak = abs(self.state.astype(float)) >= self.peaks
        if (is_at_peak & ~(abs(rates) * time <= 1e9 * self.peaks)).any() and time:
            return DivergenceError(
                f"The solution or its slope blows up at t ≈ {time:.6g}, so it does not exist from "
                "then on. Ask for an earlier time."
            )
        return ConvergenceError(
            f"The solution cannot be continued past t ≈ {time:.6g}, where "
            f"{self.field.described(self.state)}. The equations are singular there, or not real."
        )

    def _step(self, length: Number) -> tuple[TimeStep, float]:
        """Take a step, and say by what factor the next may be longer."""
        state, h = self.state.astype(float), float(length)
        guess = np.repeat(state[:, None], self.degree + 1, axis=1)
        if self.ctx and length < 1e-12 * self.time:  # Floats cannot tell its points apart.
            solved = self._linearised(guess, length, guess * 0, guess * 0)
        else:
            solved = self._newton(guess, length)
            if h * np.linalg.eigvals(solved.jacobians[-1]).real.max() > self.degree / 2:
                raise _RejectedError(0.4)  # A longer step would damp errors that really grow.
            if self.ctx:  # Spare the precise work if the coefficients do not fall fast enough.
                self._judged(solved, length, self.degree * 36 // self.bits, 2.0**-30)
        if self.ctx:
            solved = self._refined(solved, length)
        if self.watched:
            self._require_resolved(solved.values, length)
        local, factor = self._judged(solved, length, self.degree, self.tolerance)
        step = TimeStep(
            self.time,
            length,
            solved.values,
            self._carried(solved, local),
            self._grid(solved.values),
        )
        self.time, self.state = self.time + length, solved.values[:, -1]
        self.peaks = np.maximum(self.peaks, abs(solved.values).max(axis=1).astype(float))
        return step, factor

    def _grid(self, values: Array) -> Grid:
        return _grid(self.degree, self.ctx if values.dtype == object else None)

    def _evaluated(self, exprs: sympy.Tuple, values: Array, length: Number) -> tuple[Array, Array]:
        points = _with_times(values, self.time, length, self._grid(values).points)
        found, errors = self.field.values(
            exprs, points, self.arithmetic if values.dtype == object else Floats()
        )
        if not np.isfinite(found.astype(float)).all():
            raise _RejectedError(0.25)
        return found, np.where(np.isfinite(errors), errors, abs(found).astype(float))

    def _linearised(self, values: Array, length: Number, rates: Array, noise: Array) -> _Solved:
        """With the inverse of Newton's matrix, whose rows go by unknown and then by point."""
        grid, count, size = _grid(self.degree, None), len(values), self.degree
        points = _with_times(values, self.time, length, grid.points)
        jacobians = self.field.gradients(self.field.rates, points)
        coupling = np.einsum("pij,pq->ipjq", jacobians[1:], np.eye(size)).reshape(count * size, -1)
        try:
            inverse = np.linalg.inv(
                np.kron(np.eye(count), grid.slopes[1:, 1:]) - float(length) * coupling
            )
        except np.linalg.LinAlgError:
            raise _RejectedError(0.5) from None
        return _Solved(values, rates, noise, jacobians, inverse)

    def _corrected(self, solved: _Solved, length: Number) -> tuple[_Solved, float]:
        """One step of Newton's method, and its size in units of what is negligible."""
        values, is_precise = solved.values, solved.values.dtype == object
        eps, h = float(self.arithmetic.eps) if is_precise else Floats.eps, float(length)
        rates, errors = self._evaluated(self.field.rates, values, length)
        rise, sizes = values - values[:, :1], abs(values).astype(float)
        residual = rise @ self._grid(values).slopes[1:].T - rates[:, 1:] * (
            length if is_precise else h
        )
        errors = h * (errors + eps * np.einsum("pij,jp->ip", abs(solved.jacobians), sizes))[:, 1:]
        errors += eps * abs(rise).astype(float) @ abs(_grid(self.degree, None).slopes[1:]).T
        noise = (abs(solved.inverse) @ errors.ravel()).reshape(errors.shape).max(axis=1)
        noise += eps * sizes.max(axis=1)
        change = (solved.inverse @ residual.astype(float).ravel()).reshape(residual.shape)
        values = np.hstack([values[:, :1], values[:, 1:] - change])
        negligible = (
            (self.tolerance if is_precise else 2.0**-_FLOAT_BITS) * self._scales(values) / 4
        )
        size = float((abs(change).max(axis=1) / (negligible + 2 * noise + _SMALLEST)).max())
        if not math.isfinite(size):
            raise _RejectedError(0.25)
        return solved._replace(values=values, rates=rates, noise=noise), size

    def _newton(self, guess: Array, length: Number) -> _Solved:
        with np.errstate(all="ignore"):
            for _ in range(_NEWTON_STEPS):
                solved, size = self._corrected(
                    self._linearised(guess, length, guess, guess), length
                )
                if size <= 1:
                    return solved
                guess = solved.values
                if not abs(guess).max() < 1e6 * max(self.peaks.max(), 1):
                    break
        raise _RejectedError(0.4)

    def _refined(self, solved: _Solved, length: Number) -> _Solved:
        rise = solved.values - solved.values[:, :1]
        solved, earlier = solved._replace(values=self.state[:, None] + rise), 0.0
        for _ in range(_NEWTON_STEPS + self.bits // 16):
            solved, size = self._corrected(solved, length)
            # The corrections shrink by a steady factor, so the next one need not be computed.
            if size <= 1 or size * (size / earlier if earlier else _FIRST_FACTOR) <= 1 / 16:
                return solved
            earlier = size
        raise _RejectedError(0.4)

    def _scales(self, values: Array) -> Array:
        """The size against which each unknown's error counts."""
        sizes = abs(values).max(axis=1).astype(float)
        floors = np.maximum(self._reach * (values[:, 0] == 0), _SMALLEST / self.tolerance)
        return np.maximum(sizes, floors)

    def _judged(
        self, solved: _Solved, length: Number, degree: int, tolerance: float
    ) -> tuple[Array, float]:
        """The step's own errors, and the factor for the next. It is rejected if they are large."""
        values, grid, h = solved.values, self._grid(solved.values), float(length)
        self._reach = np.maximum(self._reach, abs(values).max(axis=1).astype(float))
        allowed = tolerance * self._scales(values)
        if (share := self._before_a_switch(values, length)) is not None:
            spread = h * (solved.rates.max(axis=1) - solved.rates.min(axis=1)).astype(float)
            is_small = (spread <= allowed + tolerance * self.peaks).all()
            # The rates may be equal on both sides of a short pulse, so the step must be short too.
            is_short = length <= math.sqrt(self.tolerance) * self.time
            if not ((is_small and is_short) or length < 256 * self._shortest()):
                raise _RejectedError(share)
            return spread + solved.noise, 4
        tails = abs(values @ grid.coefficients[degree - 2 : degree + 1].T).sum(axis=1).astype(float)
        ratio = float((np.maximum(tails - 4 * solved.noise, 0) / allowed).max())
        factor = 0.85 * ratio ** (-1 / degree) if ratio else 4
        if ratio > 1:
            raise _RejectedError(max(factor * 0.8, 0.1))
        return tails + solved.noise + allowed / 4 * (tails > 0), factor

    def _before_a_switch(self, values: Array, length: Number) -> float | None:
        """The share of the step that lies before its first kink or jump, if it has one."""
        if not self.field.switches:
            return None
        gaps = self._evaluated(self.field.switches, values, length)[0]
        signs = (gaps > 0).astype(int) - (gaps < 0).astype(int)
        has_both = np.maximum.accumulate(signs, axis=1) - np.minimum.accumulate(signs, axis=1) == 2
        # The first point does not enter the step, but the last one does, even on a jump.
        has_both[:, -1] |= (signs[:, -1] == 0) & (signs[:, -2] != 0)
        points = _grid(self.degree, None).points
        if has_both.any():
            return float(max(points[np.argmax(has_both.any(axis=0)) - 1], points[1]))
        for row, sign in zip(gaps, signs[:, -1], strict=True):
            curve = self._grid(values).curve(row * int(sign))
            if len(dips := low_turns(curve, -1e-12)):
                raise _RejectedError(dips.min())
        return None

    def _require_resolved(self, values: Array, length: Number) -> None:
        found, errors = self._evaluated(self.watched, values, length)
        tails = abs(found @ self._grid(values).coefficients[-3:].T).sum(axis=1).astype(float)
        points = _with_times(values, self.time, length, self._grid(values).points)
        blur = abs(self.field.gradients(self.watched, points)).max(axis=0) @ self._scales(values)
        sizes = abs(found).max(axis=1).astype(float)
        allowed = _WATCH_TOLERANCE * sizes + 8 * errors.max(axis=1) + 8 * self.tolerance * blur
        if (tails > allowed).any() and length > 2**20 * self._shortest():
            raise _RejectedError(0.5)

    def _carried(self, solved: _Solved, local: Array) -> Array:
        """The errors at the step's points: its own, and the earlier ones as the flow moves them."""
        count, pull = len(local), -_grid(self.degree, None).slopes[1:, 0]
        with np.errstate(all="ignore"):
            moved = (solved.inverse @ np.kron(self._axes, pull[:, None])).reshape(
                count, self.degree, -1
            )
        moved = np.concatenate([self._axes[:, None], np.clip(moved, -1e200, 1e200)], axis=1)
        self._axes = np.linalg.qr(np.hstack([moved[:, -1], np.diag(local)]).T)[1].T
        # Independent errors add in squares. The factor allows for those that share a sign.
        return 4 * (np.hypot.reduce(abs(moved), axis=2) + local[:, None])


class StepLimitError(ConvergenceError):
    """The integration was stopped for its length."""


def states_at(field: Field, times: Any, ctx: Context | None) -> tuple[Array, Array]:
    """The points at these rising positive times, and the errors of their unknowns."""
    found, done = [], 0
    stepper = Stepper(field, ctx)
    end = stepper.clock.convert(times[-1])
    for step in stepper.steps(end):
        reached = step.time + step.length
        count = len(times) if step.length == end - step.time else bisect.bisect(times, reached)
        if count > done:
            shares = [min((x - step.time) / step.length, 1) for x in times[done:count]]
            found.append(step.at(np.array(shares, dtype=step.values.dtype)))
        done = count
    points, errors = zip(*found, strict=True)
    return np.hstack(points), np.hstack(errors)
