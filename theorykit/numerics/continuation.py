"""Following a solution while one parameter comes in from far away, along a straight line.

At a distance s from its target, the solution is close to a power of s except near a few scales
of the problem. So steps are taken in log s, and predicted by the local power law.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from theorykit.numerics.arithmetic import Arithmetic, Array
from theorykit.numerics.newton import NOISE, Equations, Linearised, is_finite

_MOST_STEPS = 600
_SHORTEST_STEP, _USUAL_STEP = 1e-7, math.log(10)
# The most that Newton's method may correct a prediction by: after a usual step; after a longer
# one, which could pass a scale unseen; and at the start.
_CORRECTION, _LONG_CORRECTION, _FIRST_CORRECTION = 0.1, 1e-9, 1e-3
# The second correction over the first is about the error over the distance to another branch.
_CONTRACTION = 0.15
_FLAT = 0.03
_CLEAR, _BLURRED = 1e-8, 1e-4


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
    """Where each problem got to, whether that is the target, and whether rounding got in the way."""

    point: Array
    arrived: Array
    blurred: Array


def follow(equations: Equations, point: Array, line: Line, arithmetic: Arithmetic) -> Path:
    """Follow solutions along `line`, from `point`, which nearly solves the equations at its start.

    A path ends early at a fold, a pole or a point where branches cross.
    """
    walk = _Walk(equations, point.copy(), line, arithmetic)
    for _ in range(_MOST_STEPS):
        active = np.flatnonzero(~walk.arrived & (walk.step > _SHORTEST_STEP))
        if not len(active):
            break
        walk.advance(active)
    return Path(walk.point, walk.arrived, walk.blurred)


class _Walk:
    def __init__(
        self, equations: Equations, point: Array, line: Line, arithmetic: Arithmetic
    ) -> None:
        self.equations, self.point, self.line, self.arithmetic = equations, point, line, arithmetic
        count, shape = point.shape[1], (len(equations.unknown), point.shape[1])
        self.is_real = not (np.iscomplexobj(point) or np.iscomplexobj(line.direction))
        self.log_distance, self.step = line.far.copy(), np.full(count, _USUAL_STEP)
        self.next_jump = line.far - _USUAL_STEP
        self.arrived, self.blurred = np.zeros((2, count), dtype=bool)
        self.was_clear, self.is_power = np.zeros(shape, dtype=bool), np.ones(shape, dtype=bool)
        self.velocity, self.power = np.zeros(shape, point.dtype), np.zeros(shape, complex)
        self.orientation = np.zeros(count)

        point[line.row] = line.at(line.far, arithmetic)
        local, first, _ = self._correct(point, abs(point[equations.unknown]))
        started = first < _FIRST_CORRECTION
        self._accept(np.arange(count), started, point, local)
        self.is_power[:] = True
        self.step[~started], self.blurred[~started] = 0, True

    def advance(self, active: Array) -> None:
        """Try one step in each of these problems, and choose the length of the next."""
        line, here, power = self.line, self.log_distance[active], self.power[:, active]
        at_end = here <= line.near[active]
        speed = abs(power).max(axis=0)
        jump = at_end | ((speed < _FLAT) & (here <= self.next_jump[active]))
        step = np.minimum(self.step[active], here - line.near[active] + _USUAL_STEP)
        trial, scale = self._predict(active, np.where(jump, np.inf, step))
        local, first, second = self._correct(trial, scale)

        allowed = np.where(step > _USUAL_STEP, _LONG_CORRECTION, _CORRECTION)
        # A jump to the target counts only if the rest of the way was a straight line.
        allowed = np.where(jump, _CORRECTION * np.minimum(speed, _FLAT), allowed)
        good = (first <= allowed) & (second <= _CONTRACTION * first)
        if self.is_real:  # The determinant changes sign where branches meet.
            good &= local.orientation == self.orientation[active]
        self.blurred[active] |= ~jump & ~is_finite(local.step) & (step <= 100 * _SHORTEST_STEP)
        self.log_distance[active] -= np.where(good & ~jump, step, 0)
        self._accept(active, good, trial, local)
        self.arrived[active] = good & jump
        self.next_jump[active[jump]] = here[jump] - _USUAL_STEP

        easy = (first <= _CORRECTION / 4) & (second <= _CONTRACTION / 4 * first)
        longest = np.where(first <= _LONG_CORRECTION / 100, np.inf, _USUAL_STEP)
        longer = np.minimum(np.where(easy, 2 * step, step), longest)
        self.step[active] = np.select([at_end, jump, good], [0, step, longer], step / 3)

    def _predict(self, active: Array, step: Array) -> tuple[Array, Array]:
        """The expected point after `step`, and the scale on which to judge its corrections."""
        line, rows, arithmetic = self.line, self.equations.unknown, self.arithmetic
        trial, power = self.point[:, active], self.power[:, active]
        x, jump = trial[rows], np.isinf(step)
        straight = x + self.velocity[:, active] * np.expm1(-step)
        by_power = self.is_power[:, active] & ~jump
        exponent = np.where(by_power, power.real if self.is_real else power, 0)
        curved = x * arithmetic.exp(exponent * np.where(jump, 0, -step))
        vanishes = jump & (power.real > 1 - _FLAT)
        trial[rows] = np.select([by_power, vanishes], [curved, x * 0], straight)
        distance = arithmetic.exp(self.log_distance[active] - step)
        trial[line.row] = line.target[active] + distance * line.direction[active]
        return trial, abs(trial[rows]) + np.where(by_power, 0, abs(x))

    def _correct(self, trial: Array, scale: Array) -> tuple[Linearised, Array, Array]:
        """Two Newton steps on `trial`, with their relative sizes."""
        sizes = []
        for moving in (None, self.line.row):
            local = Linearised(self.equations, trial, self.arithmetic, moving)
            trial[self.equations.unknown] -= local.step
            sizes.append(local.relative(local.step, scale))
        return local, sizes[0], sizes[1]

    def _accept(self, active: Array, good: Array, trial: Array, local: Linearised) -> None:
        moved, arithmetic = active[good], self.arithmetic
        x, noise = trial[self.equations.unknown][:, good], local.noise[:, good]
        is_lost = abs(x) <= noise * NOISE + arithmetic.tiny
        rate = arithmetic.exp(self.log_distance[moved]) * self.line.direction[moved]
        velocity = local.tangent[:, good] * rate
        power = np.where(is_lost, 0, velocity / np.where(is_lost, 1, x)).astype(complex)
        # Near a zero of an unknown its power changes quickly, and a straight line does better.
        self.is_power[:, moved] = (abs(power) < 2) | (abs(power - self.power[:, moved]) < 0.25)
        self.point[:, moved], self.orientation[moved] = trial[:, good], local.orientation[good]
        self.velocity[:, moved], self.power[:, moved] = velocity, power
        self.was_clear[:, moved] |= noise < abs(x) * _CLEAR
        self.blurred[moved] |= (self.was_clear[:, moved] & (noise > abs(x) * _BLURRED)).any(axis=0)
