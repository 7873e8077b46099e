"""Steps of an initial value problem at any precision, each with an estimate of the global error.

This chooses each step's length, stops at kinks and jumps, and carries the errors forward. The last
Chebyshev coefficients of a step show its own error. SciPy's integrators work in float64 only.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterator

import numpy as np
import sympy

from theorykit.equations.ode_collocation import (
    CLEAR,
    FLOAT_BITS,
    SPARED_BITS,
    UNDERFLOW,
    Collocation,
    RejectedError,
    Solved,
)
from theorykit.equations.ode_field import LARGEST, Field, ObstacleError
from theorykit.equations.ode_grid import (
    TimeStep,
    curve_through,
    grid_of,
    low_turns,
)
from theorykit.equations.ode_start import require_one_solution, start_of
from theorykit.errors import ConvergenceError, DivergenceError
from theorykit.formulas.mpmath_form import Context, Number
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.precision import context

MOST_STEPS = 2_000
# A step of 2^-116 must still count after a time of 1e100.
_SHORTEST_STEP_BITS, _LONGEST_TIME_BITS = 116, 352
_MOST_IDLE_STEPS = 40
# Beside a singular start, the first point is forgotten once its time has grown by this factor.
_SETTLING_IN = 2**24
# Events and switches are resolved this well, so that no crossing hides between two points.
_WATCH_TOLERANCE, _BUMP_TOLERANCE = 1e-9, 1e-4
# If Newton's matrix has more rows than this, fewer steps are allowed.
_FEW_ROWS = 500
_TIMES_AT_ONCE = 20_000


class StepLimitError(ConvergenceError):
    """The integration was stopped for its length."""


class Stepper(Collocation):
    """The solution, step by step. It works in floats if there is no `ctx`."""

    def __init__(self, field: Field, ctx: Context | None) -> None:
        super().__init__(field, ctx)
        self.watch()
        self.clock = context(max(self.bits, _SHORTEST_STEP_BITS) + _LONGEST_TIME_BITS)
        time, self.state, errors = start_of(field, ctx, self.tolerance)
        self.time = self._first_time = self.clock.mpf(time)
        self.peaks = abs(self.state).astype(float)
        # The error is an ellipsoid, since a box that is turned at each step grows without cause.
        self._axes = np.diag(errors)
        # The last step, unless it crossed a switch.
        self._smooth_step: TimeStep | None = None
        self._rates = field.values(field.rates, self.point, ctx)[0][:, 0].astype(float)

    def watch(self, *exprs: sympy.Expr) -> None:
        """From now on, keep the steps short enough to follow these formulas too."""
        self._watched = sympy.Tuple(*exprs, *self.field.switches)
        self._bumps = self.field.bumps(*exprs)

    @property
    def point(self) -> Array:
        """The state and the time, as a column."""
        time = self.ctx.mpf(self.time) if self.ctx else float(self.time)
        return np.append(self.state, time)[:, None]

    @property
    def is_leaving_the_start(self) -> bool:
        """Whether it is still so near a singular start that its errors rival its motion."""
        return bool(self.time < _SETTLING_IN * self._first_time)

    def steps(self, end: Number) -> Iterator[TimeStep]:
        """Up to the time `end`."""
        length = longest = self.time or self.clock.one / 4
        idle_steps, rows = 0, len(self.state) * self.degree
        most_steps = round(MOST_STEPS * min(1, _FEW_ROWS / rows) ** 2)
        for _ in range(most_steps):
            step, factor = self._longest_step(min(length, end - self.time))
            is_last = step.length == end - step.time
            if step.time < _SETTLING_IN * self._first_time <= self.time:
                require_one_solution(self.field, self.point, self.ctx)
            yield step
            if is_last:
                return
            if self.peaks.max() > LARGEST:
                raise DivergenceError(
                    f"The solution grows past {LARGEST:g} by t = {float(self.time):.6g}, and is "
                    "not followed further."
                )
            if rest := self._rest_on_an_edge(step, end):
                yield rest
                return
            idle_steps = idle_steps + 1 if self._is_idle(step) else 0
            if idle_steps > _MOST_IDLE_STEPS:
                raise self._obstacle()
            longest = max(longest, step.length)
            if factor is None:  # The steps were short only to find the switch that is now passed.
                length = longest
            else:
                factor = min(factor, 4 if step.length == length else 1.5)
                length = min(step.length * factor, self._time_to_a_switch(step))
        raise StepLimitError(
            f"The limit of {most_steps:,} steps was reached at t = {float(self.time):.6g}, where "
            f"{self.field.described(self.state)}. It may oscillate, or slide along a jump."
        )

    def _is_idle(self, step: TimeStep) -> bool:
        """Whether the step changed neither the time nor any unknown by much more than rounding."""
        if step.length > CLEAR * self.tolerance * self.time:
            return False
        moves = abs(step.values[:, -1] - step.values[:, 0])
        return bool((moves <= CLEAR * self.tolerance * abs(self.state)).all())

    def _longest_step(self, length: Number) -> tuple[TimeStep, float | None]:
        needs_bits = None
        while True:
            try:
                return self._step(length, bool(needs_bits))
            except RejectedError as rejection:
                if needs_bits is None and (
                    needs_bits := self.ctx is not None and self._is_blurred_in_floats(length)
                ):
                    continue
                if (length := length * rejection.args[0]) < self._shortest():
                    raise self._obstacle() from None

    def _time_to_a_switch(self, step: TimeStep) -> Number:
        """A little less than that, if one is close ahead. Rejected steps would find it slowly."""
        if not self.field.switches:
            return math.inf
        gaps = self.field.values(self.field.switches, step.points, self.ctx)[0].astype(float)
        slopes = gaps @ step.grid.slopes[-1]
        is_close = (gaps[:, -1] * slopes < 0) & (4 * abs(gaps[:, -1]) < abs(slopes))
        share = float(min(-gaps[is_close, -1] / slopes[is_close], default=math.inf))
        return max(0.999 * share * step.length, self.tolerance * self.time / 4)

    def _is_blurred_in_floats(self, length: Number) -> bool:
        is_brief = not self.field.is_autonomous and length < 1e-9 * self.time
        return is_brief or self.field.is_near_an_edge(self.point)

    def _shortest(self) -> Number:
        if self.field.is_autonomous:
            bits = max(self.bits + SPARED_BITS, _SHORTEST_STEP_BITS)
            return self.clock.ldexp(min(self.time, 1), -bits) or self.clock.mpf(1e-200)
        return self.clock.ldexp(self.time, -self.bits - 3) or self.clock.mpf(1e-200)

    def _obstacle(self) -> ObstacleError | DivergenceError:
        time, is_at_peak = float(self.time), abs(self.state.astype(float)) >= self.peaks
        scale = min(time, 1) if self.field.is_autonomous else time
        if (is_at_peak & (abs(self._rates) * scale > 1e9 * self.peaks)).any():
            return DivergenceError(
                f"The solution or its slope blows up at t ≈ {time:.6g}, so it does not exist from "
                "then on. Ask for an earlier time."
            )
        return ObstacleError(
            f"The solution cannot be continued past t ≈ {time:.6g}, where "
            f"{self.field.described(self.state)}. A formula is singular or not real there, "
            "or the solution slides along a jump."
        )

    def _rest_on_an_edge(self, step: TimeStep, end: Number) -> TimeStep | None:
        """One step to the end, if the solution has settled where its equations stop being real.

        An overlap that tends to 1 does so. Any further step could round it across the edge.
        """
        field, errors = self.field, step.errors[:, -1:]
        if not field.is_autonomous or not field.edges or self.is_leaving_the_start:
            return None
        small = 16 * math.sqrt(self.tolerance) * self.peaks.max()
        if np.ptp(step.values.astype(float), axis=1).max() > small:
            return None
        gaps, blur = field.observed(field.edges, self.point.astype(float), errors, None)
        if (abs(gaps) > CLEAR * blur).all():
            return None
        rates, blur = field.observed(field.rates, self.point, errors, self.ctx)
        rates = abs(rates.astype(float))
        # The step may have ended right on the edge, where the rates have no slope.
        (jacobian,) = field.gradients(field.rates, step.points[:, :1], self.ctx)
        if not (rates <= CLEAR * blur).all() or np.linalg.eigvals(jacobian).real.max() >= 0:
            return None
        # Newton's step shows how far off the fixed point can be.
        if (errors := errors + 4 * abs(np.linalg.pinv(jacobian, 0)) @ (rates + blur)).max() > small:
            return None
        values, errors = (np.repeat(x, self.degree + 1, axis=1) for x in (self.point[:-1], errors))
        return TimeStep(self.time, end - self.time, values, errors, step.grid)

    def shift_errors_into_time(self) -> float:
        """Take out the part of the error that lies along the flow, and return it as a time.

        If no rate depends on t, that part only makes the solution early or late. Left in, it grows
        with the speed, and after a long plateau it would hide the solution.
        """
        sizes = abs(self.state).astype(float) + UNDERFLOW
        with np.errstate(all="ignore"):
            speeds = self._rates / sizes
            shifts = speeds @ (self._axes / sizes[:, None]) / (speeds @ speeds)
        if not (shift := np.hypot.reduce(abs(shifts))) <= 2**7 * self.tolerance * self.time:
            return 0
        self._axes = self._axes - np.outer(self._rates, shifts)
        return 4 * float(shift)

    def _step(self, length: Number, needs_bits: bool) -> tuple[TimeStep, float | None]:
        """Take a step, and say by what factor the next may be longer; None after a switch."""
        state = self.state if needs_bits else self.state.astype(float)
        guess = np.repeat(state[:, None], self.degree + 1, axis=1)
        if self._smooth_step:
            # From a constant, Newton's method follows the tangent. That crosses a curved edge
            # which the solution runs along, as it does along Q = R² when a student has learned.
            guess = guess + self._smooth_step.rise_after(length)
        solved = self._newton(guess, length)
        if (growth := _growth(solved, length)) > self.degree / 4:
            raise RejectedError(0.4)  # A longer step would damp errors that really grow.
        self._require_resolved(self._bumps, solved.values, length, _BUMP_TOLERANCE)
        if self.ctx and not needs_bits:
            # Spare the precise work if the coefficients do not fall fast enough.
            self._judged(solved, length, self.degree * 36 // self.bits, 2.0**-30)
            solved = self._refined(solved, length)
        self._require_resolved(self._watched, solved.values, length, _WATCH_TOLERANCE)
        local, factor = self._judged(solved, length, self.degree, self.tolerance)
        errors = self._carried(solved, local)
        step = TimeStep(self.time, length, solved.values, errors, self._grid(solved.values))
        self.time, self.state = self.time + length, solved.values[:, -1]
        self.peaks = np.maximum(self.peaks, abs(solved.values.astype(float)).max(axis=1))
        self._rates = solved.rates[:, -1].astype(float)
        self._smooth_step = step if factor else None
        return step, factor and min(factor, 0.9 * self.degree / 4 / max(growth, 0.1))

    def _judged(
        self, solved: Solved, length: Number, degree: int, tolerance: float
    ) -> tuple[Array, float | None]:
        """The step's own errors, and the factor for the next. It is rejected if they are large."""
        values, h = solved.values, float(length)
        self._reach = np.maximum(self._reach, abs(values.astype(float)).max(axis=1))
        allowed = tolerance * self._scales(values)
        gaps = self._evaluated(self.field.switches, values, length)[0]
        signs = (gaps > 0).astype(int) - (gaps < 0).astype(int)
        noise, rates = solved.noise, solved.rates
        if (is_met := np.ptp(signs, axis=1) > 0).any():
            # Newton's last correction, however small, may have carried a point over the jump.
            rates = self._evaluated(self.field.rates, values, length)[0]
            # If the step meets a jump too early or too late, it has the wrong rates for that long.
            delay = self._delay(is_met)
            noise = noise + delay * abs(rates.astype(float) - self._rates[:, None]).max(axis=1)
        if (share := _before_a_switch(gaps, signs)) is not None:
            spread = np.ptp(rates, axis=1).astype(float)
            is_small = (h * spread <= allowed + tolerance * self.peaks).all()
            # The rates may be equal on both sides of a short pulse, so the step must be short too.
            is_short = length <= math.sqrt(self.tolerance) * self.time
            if not ((is_small and is_short) or length < max(delay, 256 * self._shortest())):
                raise RejectedError(share)
            return h * spread + noise, None
        tails = self._grid(values).tails(values, degree)
        # An error that is made early in the step has grown by its end.
        grown = np.maximum(tails - 4 * solved.noise, 0) * math.exp(_growth(solved, length))
        ratio = float((grown / allowed).max())
        factor = 0.85 * ratio ** (-1 / degree) if ratio else 4
        if ratio > 1:
            raise RejectedError(max(factor * 0.8, 0.1))
        return tails + grown + noise + allowed / 4 * (tails > 0), factor

    def _delay(self, is_met: Array) -> float:
        """How much earlier or later the errors so far could make the step meet these switches."""
        normals = self.field.gradients(self.field.switches, self.point)[0][is_met]
        errors, speeds = np.hypot.reduce(abs(normals @ self._axes), axis=1), normals @ self._rates
        return float(max(errors[speeds != 0] / abs(speeds[speeds != 0]), default=0))

    def _require_resolved(
        self, exprs: sympy.Tuple, values: Array, length: Number, tolerance: float
    ) -> None:
        """Reject the step unless a polynomial of its degree follows each of these formulas."""
        if not exprs:
            return
        found, errors = self._evaluated(exprs, values, length)
        found, points = found.astype(float), self._points(values, length)
        tails, sizes = self._grid(found).tails(found, self.degree), abs(found).max(axis=1)
        blur = abs(self.field.gradients(exprs, points)).max(axis=0) @ self._scales(values)
        rounding = self.tolerance if self._context(values) else 2.0**-FLOAT_BITS
        allowed = tolerance * sizes + 8 * (errors.max(axis=1) + rounding * blur) + UNDERFLOW
        if (tails > allowed).any() and length > 2**20 * self._shortest():
            raise RejectedError(0.5)

    def _carried(self, solved: Solved, local: Array) -> Array:
        """The errors at the step's points: its own, and the earlier ones as the flow moves them."""
        count, pull = len(local), -grid_of(self.degree, None).slopes[1:, 0]
        with np.errstate(all="ignore"):
            moved = (solved.inverse @ np.kron(self._axes, pull[:, None])).reshape(
                count, self.degree, -1
            )
        moved = np.concatenate([self._axes[:, None], np.clip(moved, -1e200, 1e200)], axis=1)
        self._axes = np.linalg.qr(np.hstack([moved[:, -1], np.diag(local)]).T)[1].T
        # Independent errors add in squares. The factor allows for those that share a sign.
        return 4 * (np.hypot.reduce(abs(moved), axis=2) + local[:, None])


def _growth(solved: Solved, length: Number) -> float:
    """The logarithm of the factor by which the step can magnify an error."""
    return max(float(length) * np.linalg.eigvals(solved.jacobians[-1]).real.max(), 0)


def _before_a_switch(gaps: Array, signs: Array) -> float | None:
    """The share of a step that lies before its first kink or jump, if it has one."""
    has_both = np.maximum.accumulate(signs, axis=1) - np.minimum.accumulate(signs, axis=1) == 2
    # The first point does not enter the step, but the others do, even on a jump.
    has_both |= (signs == 0) & (signs[:, :1] != 0)
    if has_both.any():
        points = grid_of(gaps.shape[1] - 1, None).points
        return float(max(points[np.argmax(has_both.any(axis=0)) - 1], points[1]))
    for row, sign in zip(gaps, signs[:, -1], strict=True):
        if len(dips := low_turns(curve_through(row * int(sign)), -1e-12)):
            raise RejectedError(dips.min())
    return None


def states_at(field: Field, times: Array, ctx: Context | None) -> tuple[Array, Array]:
    """The points at these rising positive times, and the errors of their unknowns."""
    found, done = [], 0
    stepper = Stepper(field, ctx)
    end = stepper.clock.convert(times[-1])
    if times[0] <= stepper.time:
        raise ObstacleError(f"t = {float(times[0]):.3g} is too close to the singular start.")
    for step in stepper.steps(end):
        reached = step.time + step.length
        count = len(times) if step.length == end - step.time else bisect.bisect(times, reached)
        for first in range(done, count, _TIMES_AT_ONCE):
            part = times[first : min(first + _TIMES_AT_ONCE, count)]
            # The first offset is exact, since a step can be short beside the time before it.
            offset, length = -(step.time - part[0]), step.length
            if not ctx:
                offset, length = float(offset), float(length)
            shares = np.minimum((part - part[0] + offset) / length, 1)
            found.append(step.at(shares.astype(step.values.dtype)))
        done = count
    points, errors = zip(*found, strict=True)
    return np.hstack(points), np.hstack(errors)
