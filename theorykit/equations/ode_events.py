"""The first time at which a formula in the unknowns changes sign."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import sympy

from theorykit.definitions.slopes import close_nodes, is_clearly_nonzero, length
from theorykit.equations.averages import written_out
from theorykit.equations.ode_collocation import CLEAR
from theorykit.equations.ode_field import LATEST_TIME, TIME, Field, ObstacleError
from theorykit.equations.ode_grid import TimeStep, curve_through, low_turns
from theorykit.equations.ode_limits import attracting_point
from theorykit.equations.ode_steps import StepLimitError, Stepper
from theorykit.errors import ConvergenceError, DivergenceError
from theorykit.formulas.number_types import Array, Context, Number
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.roots import find_root

# An event that has no value at the start, as one in R/√Q at R = Q = 0, is watched from this time.
JUST_AFTER_THE_START = 1e-20
_STEPS_IN_DOUBT, _LONGEST_EDGE = 3, 40


class UndecidedError(ConvergenceError):
    """At this precision the errors hide whether the event comes."""


class NeverError(DivergenceError):
    """The hitting time is infinite."""


class _Approach(NamedTuple):
    """At a `time` on the way to an edge: the gap and its error, each divided by its speed."""

    time: Number
    reach: float
    error: float

    def power_since(self, earlier: _Approach) -> Number:
        """The p for which a gap (T − t)^p has both these reaches; 0 if there is none."""
        fall = earlier.reach - self.reach
        return (self.time - earlier.time) / fall if fall > 0 else 0


def _level(gap: sympy.Expr) -> dict[sympy.Symbol, sympy.Expr]:
    """The event solved for an unknown or the time, if it is linear in one; else nothing."""
    for x in sympy.ordered(gap.free_symbols):
        rest, term = gap.as_independent(x, as_Add=True)
        if not (factor := term / x).free_symbols and is_clearly_nonzero(factor):
            return {x: -rest / factor}
    return {}


def is_among(gap: sympy.Expr, edges: Iterable[sympy.Expr]) -> bool:
    """Whether the event is exactly where one of these formulas is 0."""
    level = _level(gap)
    edges = [x for x in edges if length(x) <= _LONGEST_EDGE]
    return any(x.xreplace(level).expand() == 0 or (x / gap).cancel().is_number for x in edges)


def _is_a_fixed_point(field: Field, gap: sympy.Expr) -> bool:
    """Whether the event is that an unknown with a smooth rate of its own is where that rate is 0.

    Solutions are unique there, so none arrives from elsewhere.
    """
    level = _level(gap)
    if len(gap.free_symbols) > 1 or not level or TIME in level:
        return False
    (x,) = level
    rate, edges = field.rates[field.unknowns.index(x)], (e for e in field.edges if e.has(x))
    is_smooth = all(e.free_symbols == {x} and is_clearly_nonzero(e.xreplace(level)) for e in edges)
    if rate.free_symbols != {x} or field.has_integrals or not is_smooth:
        return False
    return bool(close_nodes(written_out(rate).xreplace(level)) == 0)


class Watch:
    """The search for the first zero of a `gap` that is positive at the start."""

    def __init__(self, field: Field, gap: sympy.Expr, words: str, ctx: Context | None) -> None:
        self.field, self.gap, self.words, self.ctx = field, sympy.Tuple(gap), words, ctx
        self.stepper = Stepper(field, ctx)
        self.is_timeless = field.is_autonomous and TIME not in gap.free_symbols
        self.time_error = 0.0
        self.approach: list[_Approach] = []

    def first_zero(self) -> Approximation:
        if _is_a_fixed_point(self.field, self.gap[0]):
            raise NeverError(
                f"The solution can reach a fixed point only in the limit, so {self.words} never "
                "comes. Move the event a little."
            )
        try:
            time, error = self._search()
        except NeverError:
            raise
        except (StepLimitError, ObstacleError, DivergenceError) as failure:
            raise type(failure)(f"So far {self.words} has not come. {failure}") from None
        ctx = self.ctx or context(64)
        return Approximation(ctx.mpf(time), ctx.mpf(error + self.time_error + time * ctx.eps))

    def _search(self) -> Approximation:
        stepper, is_on_an_edge = self.stepper, is_among(self.gap[0], self.field.edges)
        first = self.field.values(self.gap, stepper.point, self.ctx)[0].item()
        if not math.isfinite(first) and stepper.time < JUST_AFTER_THE_START:
            for _ in stepper.steps(stepper.clock.mpf(JUST_AFTER_THE_START)):
                pass
        stepper.watch(*self.gap)
        # Whether the gap has been clearly positive, and has since come within its error of 0.
        has_left, is_close, doubtful_steps = False, False, 0
        for step in stepper.steps(stepper.clock.mpf(LATEST_TIME)):
            (gaps,), (errors,) = self.field.observed(self.gap, step.points, step.errors, self.ctx)
            if is_on_an_edge and (arrival := self._arrival(step, gaps, errors[-1])):
                return arrival
            positions, gaps, errors = self._with_dips(step, gaps, errors)
            for index, (gap, error) in enumerate(zip(gaps.astype(float), errors, strict=True)):
                if gap < -error:
                    above = [k for k in range(index) if gaps[k] > 0]
                    return self._zero(step, positions[above[-1] if above else 0], positions[index])
                if gap > error and is_close:
                    raise self._undecided("comes within its rounding error of it, and turns back")
                has_left |= gap > error
                is_close = has_left and gap <= error
            doubtful_steps += bool(gaps[-1] < 0)
            if doubtful_steps > _STEPS_IN_DOUBT:
                raise self._undecided("stays within its rounding error of it")
            if self.is_timeless:
                self._require_motion(step, float(gaps[-1]), errors[-1])
                self.time_error += stepper.shift_errors_into_time()
        raise ConvergenceError(
            f"By t = {LATEST_TIME:g} {self.words} has not come, and "
            f"{self.field.described(stepper.state)}. It may never come."
        )

    def _gaps(self, step: TimeStep, positions: Array) -> tuple[Array, Array]:
        (values,), (errors,) = self.field.observed(self.gap, *step.at(positions), self.ctx)
        return values, errors

    def _with_dips(self, step: TimeStep, gaps: Array, errors: Array) -> tuple[Array, Array, Array]:
        """Positions, gaps and errors: at the step's points, and where the gap may dip below 0."""
        curve, points = curve_through(gaps), step.grid.points
        if not len(turns := low_turns(curve, 1e-6) + points[0]):
            return points, gaps, errors
        dips, blur = self._gaps(step, turns)
        blur += 1e-22 * np.abs(curve.coef).sum()  # Turns are found in floats only.
        order = np.argsort(positions := np.append(points, turns))
        return positions[order], np.append(gaps, dips)[order], np.append(errors, blur)[order]

    def _arrival(self, step: TimeStep, gaps: Array, error: float) -> Approximation | None:
        """The time T at which the solution reaches an edge, once it is as close as it can get.

        Steps only approach an edge. There the gap is a power of T − t, so gap/|gap′| is a straight
        line in t, whose zero is T.
        """
        gap, slope = float(gaps[-1]), -curve_through(gaps).deriv()(1.0) / float(step.length)
        if is_clear := gap > CLEAR * error:
            if slope <= 0:
                self.approach = []
                return None
            self.approach.append(_Approach(step.time + step.length, gap / slope, error / slope))
        if len(self.approach) < 3:
            return None
        first, second, last = self.approach[-3:]
        power, time = last.power_since(second), last.time
        left, change = power * last.reach, abs(power - second.power_since(first))
        if not (change < power / 16 and left < 1e-5 * time):
            return None
        # The slopes are floats, so the line is never trusted to more than 11 digits.
        misfit, noise = change * last.reach + 1e-11 * left, (1 + power) * last.error
        # A switch could change the law without warning, so then the steps go all the way.
        is_done = (left if self.field.switches else misfit) < noise + self.stepper.tolerance * time
        return Approximation(time + left, 4 * (misfit + noise)) if is_done or not is_clear else None

    def _zero(self, step: TimeStep, low: Number, high: Number) -> Approximation:
        ctx = self.ctx or context(48)

        def gap(position: Number) -> tuple[Number, float]:
            values, errors = self._gaps(step, np.array([position], dtype=step.values.dtype))
            return ctx.convert(values[0]), errors[0]

        position, width = ctx.convert(low), ctx.zero
        if gap(low)[0] > 0:
            position, width = find_root(lambda x: gap(x)[0], low, high, ctx, scale=high - low)
        value, error = gap(position)
        if abs(value) > 2 * max(abs(gap(end)[0]) for end in (low, high)):
            raise ConvergenceError(
                f"The formula of {self.words} has a pole near t = {float(step.time):.6g}. Multiply "
                "the event by its denominator."
            )
        curve = curve_through(self.field.values(self.gap, step.points, self.ctx)[0][0])
        slope = abs(curve.deriv()(float(position)))
        # Where the gap is flat or jumps, the slope says nothing, but the signs on both sides do.
        reach = 2 * (error + abs(value)) / slope + width if slope else ctx.one
        if reach > 1e-6 or self._is_flat(gap, position, reach):
            raise self._undecided("crosses it by a jump, or too slowly for the time to be found")
        return Approximation(step.time + step.length * position, step.length * reach)

    @staticmethod
    def _is_flat(
        gap: Callable[[Number], tuple[Number, float]], position: Number, reach: Number
    ) -> bool:
        (before, error), (after, _) = (gap(position + side * 2 * reach) for side in (-1, 1))
        return bool(before < error or after > -error)

    def _require_motion(self, step: TimeStep, gap: float, gap_error: float) -> None:
        """Raise if the solution has come to rest."""
        field, point, errors = self.field, self.stepper.point, step.errors[:, -1:]
        size, moved = self.stepper.peaks.max(), np.ptp(step.values.astype(float), axis=1)
        if (errors[:, 0] + moved > 1e-6 * size).any():
            return
        never = f"The solution settles at {{}}, so {self.words} never comes."
        limit = attracting_point(self.stepper, step)
        if limit is not None and self._is_far(limit, gap):
            raise NeverError(never.format(field.described(limit)))
        rates, blur = field.observed(field.rates, point, errors, self.ctx)
        if (abs(rates.astype(float)) > blur).any():
            return
        (jacobian,) = field.gradients(field.rates, point)
        growth = np.linalg.eigvals(jacobian).real.max() / (abs(jacobian).max() or 1)
        rest = field.described(point[:-1, 0])
        if gap <= gap_error:
            doubt = self._undecided(f"settles at {rest}, and may reach it only in the limit")
            # Errors are kept in floats, so more bits cannot help a gap this small.
            raise ConvergenceError(str(doubt)) if gap_error < 1e-200 else doubt
        if growth <= 1e-9 or not errors.any():
            raise NeverError(never.format(rest))
        raise self._undecided(f"rests at {rest}, which is unstable, and may never leave")

    def _is_far(self, limit: Array, gap: float) -> bool:
        """Whether the gap hardly changes in a wide region round the rest of the way."""
        point = self.stepper.point.astype(float)
        ends = np.hstack([point, np.append(limit, 0)[:, None]])
        reach = np.full((len(limit), 2), 1e4 * abs(limit - point[:-1, 0]).max())
        gaps, blur = self.field.observed(self.gap, ends, reach, None)
        return bool((blur + abs(gaps - gap) < gap / 2).all())

    def _undecided(self, what: str) -> UndecidedError:
        return UndecidedError(
            f"Whether {self.words} comes could not be decided: near t = "
            f"{float(self.stepper.time):.6g} the solution {what}. Move the event a little."
        )
