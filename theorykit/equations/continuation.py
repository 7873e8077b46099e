"""Following a solution while one parameter comes in from far away, along a straight line.

At a distance s from its target, the solution is close to a power of s except near a few scales
of the problem. So steps are taken in log s, and predicted by the local power law.
Beside a pole at 0, such as an atom of a spectrum, a power of the parameter itself does better.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from theorykit.equations.newton import NOISE, Equations, Linearised, is_finite
from theorykit.numerics.arithmetic import Arithmetic, Array

_MOST_STEPS, _POLISHING_STEPS = 400, 8
_SHORTEST_STEP, _SHORT_STEP, _USUAL_STEP = 1e-7, 0.05, 2.25
# The most that Newton's method may correct a prediction by: after a usual step; after a longer
# one, which could pass a scale unseen; and at the start.
_CORRECTION, _LONG_CORRECTION, _FIRST_CORRECTION = 0.1, 1e-9, 1e-3
# The second correction over the first is about the error over the distance to another branch.
_CONTRACTION = 0.15
# An unknown whose power of s is below _FLAT has all but reached its limit.
_FLAT, _STEADIER = 0.03, 0.5
# Rounding errors, as shares of an unknown, that are harmless and that spoil a path.
_CLEAR, _BLURRED = 1e-8, 1e-4
_WELL_CONDITIONED, _TANGENT_ERROR = 1e3, 1e-3


@dataclass(frozen=True)
class Line:
    """The input of this `row` is target + direction × s, and log s falls from `far` to −∞.

    The solution must have reached its limit when log s is `near`. Arrays hold one entry a problem.
    """

    row: int
    target: Array
    direction: Array
    far: Array
    near: Array

    def at(self, log_distance: Array, arithmetic: Arithmetic) -> Array:
        return self.target + arithmetic.exp(log_distance) * self.direction


class Path(NamedTuple):
    """Where each problem got to, whether that is the target, and if rounding got in the way."""

    point: Array
    arrived: Array
    blurred: Array


def follow(equations: Equations, point: Array, line: Line, arithmetic: Arithmetic) -> Path:
    """Follow solutions along `line`, from `point`, which nearly solves the equations at its start.

    A path ends early at a fold, a pole or a point where branches cross.
    """
    walk = _Walk(equations, point.copy(), line, arithmetic)
    for _ in range(_MOST_STEPS):
        if not len(active := np.flatnonzero(walk.is_going())):
            break
        walk.advance(active)
    # A path that ran out of steps in floats is worth a retry with more bits, but only then.
    is_crawling = walk.is_going()
    blurred = np.where(is_crawling, arithmetic.ctx is None, walk.blurred)
    return Path(walk.point, walk.arrived, blurred)


class _Walk:
    def __init__(
        self, equations: Equations, point: Array, line: Line, arithmetic: Arithmetic
    ) -> None:
        self.equations, self.point, self.line = equations, point, line
        self.arithmetic, self.rows = arithmetic, equations.unknown
        count, shape = point.shape[1], (len(self.rows), point.shape[1])
        self.is_real = not (np.iscomplexobj(point) or np.iscomplexobj(line.direction))
        self.log_distance, self.step = _on_grid(line.far), np.full(count, _USUAL_STEP)
        self.next_jump = line.far - _USUAL_STEP
        self.arrived, self.blurred = np.zeros((2, count), dtype=bool)
        self.is_power = np.ones(shape, dtype=bool)
        # The velocity is the rate of an unknown in log s, and the power that of its logarithm.
        self.velocity, self.power = np.zeros((2, *shape), point.dtype)
        self.power_at_zero = self.power.copy()
        self.is_led_by_zero = np.zeros(shape, dtype=bool)
        self.noise_when_clear = np.full(shape, np.inf, dtype=abs(point).dtype)
        # An unknown that is 0 by a symmetry is judged by the size of the terms that cancel in it.
        self.cancelled = np.zeros_like(self.noise_when_clear)
        self.orientation = np.zeros(count)

        point[line.row] = line.at(self.log_distance, arithmetic)
        local, first, _ = self._correct(point, abs(point[self.rows]))
        started = first < _FIRST_CORRECTION
        self._accept(np.arange(count), started, point, local)
        self.is_power[:] = True
        self.step[~started], self.blurred[~started] = 0, True

    def is_going(self) -> Array:
        """A path stops if float64 is too ill-conditioned; the caller retries with more bits."""
        is_spoilt = self.blurred & (self.point.dtype != object)
        return ~self.arrived & ~is_spoilt & (self.step > _SHORTEST_STEP)

    def advance(self, active: Array) -> None:
        """Try one step in each of these problems, and choose the length of the next."""
        here, near = self.log_distance[active], self.line.near[active]
        at_end = here <= near
        speed = abs(self.power[:, active]).astype(float).max(axis=0)
        jump = at_end | ((speed < _FLAT) & (here <= self.next_jump[active]))
        step = _on_grid(np.minimum(self.step[active], here - near + _USUAL_STEP))
        trial, scale = self._predict(active, np.where(jump, np.inf, step))
        predicted = trial[self.rows]
        local, first, second = self._correct(trial, scale)

        allowed = np.where(step > _USUAL_STEP, _LONG_CORRECTION, _CORRECTION)
        # A jump to the target counts only if the rest of the way was a straight line.
        allowed = np.where(jump, _CORRECTION * np.minimum(speed, _FLAT), allowed)
        good = (first <= allowed) & (second <= _CONTRACTION * first)
        local, condition, is_rough = self._polish(trial, local, good & ~jump)
        good &= ~is_rough & (local.relative(trial[self.rows] - predicted, scale) <= 2 * _CORRECTION)
        if self.is_real:  # The determinant changes sign where branches meet.
            good &= local.orientation == self.orientation[active]
        is_noisy = condition * float(self.arithmetic.eps) > _CLEAR
        self.blurred[active] |= ~jump & ~good & (step < _SHORT_STEP) & (is_noisy | is_rough)
        self.blurred[active] |= ~jump & ~is_finite(local.step) & (step <= 100 * _SHORTEST_STEP)
        self.log_distance[active] -= np.where(good & ~jump, step, 0)
        self._accept(active, good, trial, local)
        self.arrived[active] = good & jump
        self.next_jump[active[jump]] = here[jump] - _USUAL_STEP

        easy = (first <= _CORRECTION / 4) & (second <= _CONTRACTION / 4 * first)
        longest = np.where(first <= _LONG_CORRECTION / 100, np.inf, _USUAL_STEP)
        longer = np.minimum(np.where(easy, 2 * step, step), longest)
        shorter = np.where(step > _USUAL_STEP, np.maximum(step / 3, _USUAL_STEP), step / 3)
        self.step[active] = np.select([at_end, jump, good], [0, step, longer], shorter)

    def _predict(self, active: Array, step: Array) -> tuple[Array, Array]:
        """The expected point after `step`, and the scale on which to judge its corrections."""
        line, arithmetic = self.line, self.arithmetic
        trial, power = self.point[:, active], self.power[:, active]
        x, jump = trial[self.rows], np.isinf(step)
        straight = x + self.velocity[:, active] * (arithmetic.exp(-step) - 1)
        by_power = self.is_power[:, active] & ~jump
        curved = x * arithmetic.exp(np.where(by_power, power, 0) * np.where(jump, 0, -step))
        distance = arithmetic.exp(self.log_distance[active] - step)
        last = trial[line.row].copy()
        trial[line.row] = line.target[active] + distance * line.direction[active]
        if (by_zero := self.is_led_by_zero[:, active] & by_power).any():
            ratio = trial[line.row] * arithmetic.reciprocal(last)
            by_zero &= ratio.astype(complex).real > 0
            logs = arithmetic.log(np.where(by_zero, ratio, 1))
            curved = np.where(
                by_zero, x * arithmetic.exp(self.power_at_zero[:, active] * logs), curved
            )
        cancelled = self.cancelled[:, active]
        vanishes = jump & ((power.astype(complex).real > 1 - _FLAT) | (cancelled > 0))
        trial[self.rows] = np.select([by_power, vanishes], [curved, x * 0], straight)
        scale = abs(trial[self.rows]) + np.where(by_power, 0, abs(x))
        return trial, scale + cancelled

    def _newton(self, trial: Array, *, with_tangent: bool = True) -> Linearised:
        moving = self.line.row if with_tangent else None
        local = Linearised(self.equations, trial, self.arithmetic, moving)
        trial[self.rows] = local.improved()
        return local

    def _correct(self, trial: Array, scale: Array) -> tuple[Linearised, Array, Array]:
        """Two Newton steps on `trial`, with their relative sizes."""
        first, second = self._newton(trial, with_tangent=False), self._newton(trial)
        return second, first.relative(first.step, scale), second.relative(second.step, scale)

    def _polish(
        self, trial: Array, local: Linearised, wanted: Array
    ) -> tuple[Linearised, Array, Array]:
        """Further steps where the equations are nearly singular, as towards a hard edge.

        There the tangent magnifies the error of the point, and the next step that of the tangent.
        Also gives the condition number, and where the steps did not suffice.
        """
        arithmetic = self.arithmetic
        for left in reversed(range(_POLISHING_STEPS)):
            sizes = abs(local.x) + arithmetic.tiny
            shares = np.where(self._is_lost(local.x, local), 0, local.noise / sizes)
            condition = (shares / arithmetic.eps).astype(float).max(axis=0)
            is_rough = local.relative(local.step, sizes) * condition > _TANGENT_ERROR / condition
            is_rough &= wanted & (condition > _WELL_CONDITIONED)
            if not (left and is_rough.any()):
                break
            local = self._newton(trial)
        return local, condition, is_rough

    def _is_lost(self, x: Array, local: Linearised) -> Array:
        """Where `x` cannot be told from 0, given rounding and the last correction."""
        return abs(x) <= local.noise * NOISE + abs(local.step) + self.arithmetic.tiny

    def _accept(self, active: Array, good: Array, trial: Array, local: Linearised) -> None:
        moved = active[good]
        x, noise = trial[self.rows][:, good], local.noise[:, good]
        is_lost = self._is_lost(trial[self.rows], local)[:, good]
        self.cancelled[:, moved] = np.where(is_lost, noise / self.arithmetic.eps, 0)
        rate = self.arithmetic.exp(self.log_distance[moved]) * self.line.direction[moved]
        velocity = local.tangent[:, good] * rate
        power = np.where(is_lost, 0, velocity / np.where(is_lost, 1, x))
        # Near a zero of an unknown its power changes quickly, and a straight line does better.
        self.is_power[:, moved] = (abs(power) < 2) | (abs(power - self.power[:, moved]) < 0.25)
        at_zero = power * (trial[self.line.row, good] / rate)
        drift = abs(at_zero - self.power_at_zero[:, moved])
        is_steadier = drift < abs(power - self.power[:, moved]) * _STEADIER
        # Beside an edge that power drifts, and its prediction could lead to the mirror branch.
        self.is_led_by_zero[:, moved] = is_steadier & (drift < _FLAT) & (abs(at_zero) < 2)
        self.power_at_zero[:, moved] = at_zero
        self.point[:, moved], self.orientation[moved] = trial[:, good], local.orientation[good]
        self.velocity[:, moved], self.power[:, moved] = velocity, power
        # An unknown may fall below a constant rounding error. If that error itself grows, the
        # Jacobian is turning singular.
        is_clear = (noise < abs(x) * _CLEAR) & ~is_lost
        earlier = np.where(is_clear, noise, self.noise_when_clear[:, moved])
        self.noise_when_clear[:, moved] = earlier
        self.blurred[moved] |= ((noise > abs(x) * _BLURRED) & (noise > earlier * 10)).any(axis=0)


def _on_grid(logs: Array) -> Array:
    """Rounded down so that floats subtract them exactly, which a precise prediction needs."""
    return np.floor(logs * 2.0**30) / 2.0**30
