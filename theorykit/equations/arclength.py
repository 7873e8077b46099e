"""Following a curve of solutions by its arclength, round folds and through bifurcations.

Each step goes along the tangent, and Newton's method brings it back to the curve within the plane
at right angles to the tangent (Keller 1977). Lengths are measured on a local scale, which shrinks
towards 0 and the ends of the domain, where a curve can turn sharply.
"""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import sympy

from theorykit import limits
from theorykit.caching import cached
from theorykit.equations import transitions
from theorykit.equations.bounded import BoundedSystem, Interval
from theorykit.equations.branches import named
from theorykit.equations.newton import NOISE, Equations, Linearised, Roots, settle
from theorykit.equations.subspaces import Subspace
from theorykit.equations.transitions import FloatRoot
from theorykit.errors import ConvergenceError
from theorykit.formulas.symbols import symbol
from theorykit.numerics.arithmetic import Array, Floats

# Lengths of steps, on the local scale. A step shorter than `_CORNER` may turn by any angle.
_LONGEST, _CORNER, _SHORTEST = 0.1, 1e-6, 1e-9
_MOST_TURN, _CORRECTIONS, _CONVERGED = 0.3, 6, 1e-7
# While the parameter makes up this much of the tangent no fold is near, so steps may be twice as
# long, and rougher.
_FAR_FROM_A_FOLD, _ROUGHLY = 0.3, 1e-3
# The local scale is this many times the distance to an end, plus a share of the whole interval.
_REACH, _LEAST_SHARE = 8, 0.05
# A curve ends at a trivial solution when it is within `_TOUCHING` of it, and the parameter has less
# than `_PARAMETER_LEFT` of its range still to move.
_TOUCHING, _PARAMETER_LEFT = 1e-4, 1e-8
_MOST_OF_THE_GAP = 0.8
_AT_AN_END, _FAR = 1e-3, 1e9
_FINE = np.linspace(0, 1, 16, endpoint=False)


class Knot(NamedTuple):
    """A solution on a curve, as a flat point whose unknowns end with the parameter.

    The `orientation` changes its sign where another curve crosses. At a fold or a bifurcation,
    `kind` says which, and `exact` holds its own equations.
    """

    point: Array
    tangent: Array
    noise: Array
    orientation: float = 0
    kind: str = ""
    exact: FloatRoot | None = None


@dataclass
class SolutionCurve:
    """Knots in order, and the places at which it ends for no known reason."""

    tracer: Tracer
    knots: list[Knot]
    lost: list[str] = field(default_factory=list)

    def arcs(self) -> list[Arc]:
        """Its parts between folds and bifurcations."""
        knots = self.knots
        if len(knots) > 1 and knots[0] is knots[-1]:  # A closed curve may as well begin at a fold.
            first = next((k for k, knot in enumerate(knots) if knot.kind), 0)
            knots = knots[first:] + knots[1 : first + 1]
        cuts = [0, *(k for k, knot in enumerate(knots) if knot.kind), len(knots) - 1]
        parts = (knots[first : last + 1] for first, last in itertools.pairwise(cuts))
        return [Arc(self.tracer, part) for part in parts if len(part) > 1]


class Arc:
    """A part of a curve along which the parameter only rises or only falls."""

    def __init__(self, tracer: Tracer, knots: Sequence[Knot]) -> None:
        self.tracer, self.knots, row = tracer, knots, tracer.row
        steps = [tracer.between(*pair, _FINE) for pair in itertools.pairwise(knots)]
        path = np.hstack([*steps, knots[-1].point[:, None]])
        self._path = path if path[row, 0] < path[row, -1] else path[:, ::-1]
        self.low, self.high = self._path[row, [0, -1]]

    @functools.cached_property
    def _scales(self) -> tuple[Array, Array]:
        """The parameter at each knot, in rising order, and the local scale there."""
        points = sorted((knot.point for knot in self.knots), key=lambda x: x[self.tracer.row])
        return np.array(points)[:, self.tracer.row], np.array([*map(self.tracer.scale, points)])

    def cut(self, places: Sequence[float]) -> list[Arc]:
        """Its parts between these values of the parameter."""
        margin, parts = _PARAMETER_LEFT * (self.high - self.low), []
        ends = [self.low]
        for place in sorted(places):
            ends += [place] if ends[-1] + margin < place < self.high - margin else []
        for low, high in itertools.pairwise([*ends, self.high]):
            parts.append(copy.copy(self))
            parts[-1].low, parts[-1].high = low, high
        return parts

    def guess(self, places: Array) -> Array:
        """Interpolated points of the subspace's system, at these values of the parameter."""
        along = np.maximum.accumulate(self._path[self.tracer.row])
        points = np.array([np.interp(places, along, row) for row in self._path])
        points[self.tracer.row] = places
        return points[self.tracer.to_system]

    def at(self, places: Array) -> Roots:
        """The solutions at these values of the parameter; those off the arc are not `found`."""
        system, guess = self.tracer.space.system, self.guess(places)
        roots = Roots(
            guess.copy(), np.zeros_like(guess), (self.low <= places) & (places <= self.high)
        )
        if system.unknowns and (on := roots.found.copy()).any():
            with np.errstate(all="ignore"):
                polished = settle(system.equations, guess[:, on], Floats())
            roots.point[:, on], roots.error[:, on], roots.found[on] = polished
            # Newton's method must not have left the arc.
            row, (along, scales) = self.tracer.row, self._scales
            scale = np.array([np.interp(places, along, x) for x in scales.T[:row]])
            with np.errstate(all="ignore"):
                moved = np.linalg.norm((roots.point - guess)[:row] / scale, axis=0)
            roots.found[on] &= moved[on] < _LONGEST / 4
        return roots


class Tracer:
    """Follows the solutions in one subspace as `parameter` varies over `span`.

    A curve ends where it leaves the domain or the span, closes, or runs into a smaller subspace.
    """

    def __init__(
        self, space: Subspace, every: Sequence[Subspace], parameter: sympy.Symbol, span: Interval
    ) -> None:
        self.space, self.smaller = space, [other for other in every if other.lies_in(space)]
        self.curve = space.system.with_unknown(parameter, span)
        self.row = len(self.curve.unknowns) - 1
        self.to_system = [self.curve.symbols.index(x) for x in space.system.symbols]
        self.from_system = np.argsort(self.to_system)
        self._moves = any(end.has(parameter) for ends in self.curve.domain for end in ends)
        self._fixed_ends: tuple[Array, Array] | None = None

    def ends(self, point: Array) -> tuple[Array, Array]:
        if self._moves or self._fixed_ends is None:
            self._fixed_ends = self.curve.ends(point)
        return self._fixed_ends

    def scale(self, point: Array, *, is_local: bool = True) -> Array:
        """For each unknown and the parameter, the change that counts as 1."""
        (low, high), y = self.ends(point), point[: self.row + 1]
        whole = np.minimum(high - low, _REACH / 2 * (abs(y) + 1))
        if not is_local:
            return whole
        to_end = np.maximum(np.minimum(y - low, high - y), 0)
        # The parameter's range is the user's choice, so of its ends only 0 is likely to be special.
        to_end[-1] = abs(y[-1]) if 0 in (low[-1], high[-1]) else np.inf
        scale = np.minimum(whole, _REACH * to_end + _LEAST_SHARE * whole)
        # A range that stays clear of 0 may span many decades.
        scale = np.where((low > 0) | (high < 0), np.minimum(scale, _REACH * abs(y)), scale)
        for offset, is_pinned in self._offsets(point):
            reach = _REACH * (offset / whole)[is_pinned].max() * whole + Floats.tiny
            scale = np.where(is_pinned, np.minimum(scale, reach), scale)
        return scale

    def _offsets(self, point: Array) -> list[tuple[Array, Array]]:
        """For each smaller subspace, the distances from it, and which unknowns it pins."""
        if not self.smaller:
            return []
        whole, found = self.space.embedded(point[self.to_system, None]), []
        for other in self.smaller:
            offset = other.offset(whole)[self.space.free_rows, 0][self.from_system]
            is_pinned = np.array([x.name in dict(other.pinned) for x in self.curve.unknowns])
            found.append((offset[: self.row + 1], is_pinned))
        return found

    def between(self, first: Knot, second: Knot, shares: Array) -> Array:
        """Points on the cubic that joins two knots, as columns."""
        scale, count = self.scale(first.point), self.row + 1
        chord = second.point - first.point
        length, bends = _length(chord[:count] / scale), np.zeros((2, len(chord)))
        for bend, knot in zip(bends, (first, second), strict=True):
            bend[:count] = knot.tangent * (length / _length(knot.tangent / scale)) - chord[:count]
        curved = np.outer(bends[0], 1 - shares) - np.outer(bends[1], shares)
        return first.point[:, None] + np.outer(chord, shares) + curved * shares * (1 - shares)

    def trace(self, point: Array, *, past_folds: bool = True) -> SolutionCurve:
        """The curve through a point of the subspace's system, in both directions."""
        point, along = point[self.from_system], np.eye(self.row + 1)[-1]
        with np.errstate(all="ignore"):
            scale = self.scale(point)
            jacobian = self._linearised(point, along).jacobian[:-1, :, 0] * scale
            start = None
            if np.isfinite(jacobian).all():
                tangent = np.linalg.svd(np.vstack([jacobian, 0 * along]))[2][-1]
                start = self._corrected(point, tangent / scale, scale)
            if start is None:
                return SolutionCurve(self, [], [self._named(point)])
            ahead = self._one_way(start, past_folds)
            if ahead.knots[-1] is start and len(ahead.knots) > 1:
                return ahead
            behind = self._one_way(_reversed(start), past_folds)
        knots = [*map(_reversed, reversed(behind.knots[1:])), *ahead.knots]
        return SolutionCurve(self, knots, ahead.lost + behind.lost)

    def _one_way(self, start: Knot, past_folds: bool) -> SolutionCurve:
        curve, step = SolutionCurve(self, [start]), _LONGEST / 2
        for _ in range(limits.BRANCH_STEPS):
            last = curve.knots[-1]
            if self._has_ended(last, start):
                return curve
            if (taken := self._step(curve.knots, step)) is None:
                if (step := step / 3) > _SHORTEST:
                    continue
                curve.lost += [] if self._is_at_an_end(last) else [self._named(last.point)]
                return curve
            knots, turn = taken
            if len(curve.knots) > 3 and self._passes(last, knots[-1], start):
                closing = self._turning_points(
                    last, start, step, _turn(last, start, self.scale(last.point))
                )
                curve.knots += [*(closing or ()), start]
                return curve
            curve.knots += knots
            if not past_folds and last.tangent[-1] * knots[-1].tangent[-1] < 0 and len(knots) > 1:
                curve.knots.pop()
                return curve
            longest = _LONGEST * (
                1 + _is_far_from_a_fold(knots[-1].tangent, self.scale(last.point))
            )
            step = min(step * np.clip(_MOST_TURN / 2 / max(turn, 1e-9), 0.7, 2), longest)
        raise ConvergenceError(
            f"A branch is still going after {limits.BRANCH_STEPS:,} steps, at "
            f"{self._named(last.point)}. Narrow the domain or the range."
        )

    def _step(self, knots: list[Knot], step: float) -> tuple[list[Knot], float] | None:
        """The next knot, after any fold or bifurcation on the way, and the angle turned."""
        last, count = knots[-1], self.row + 1
        scale = self.scale(last.point)
        unit = last.tangent / _length(last.tangent / scale)
        whole = self.scale(last.point, is_local=False)
        for offset, is_pinned in self._offsets(last.point):
            # A curve ends at a trivial solution, so no step may reach across one.
            gap, speed = ((abs(x) / whole)[is_pinned].max() for x in (offset, unit))
            step = min(step, _MOST_OF_THE_GAP * gap / speed)
        guess = last.point.copy()
        guess[:count] += step * unit
        if len(knots) > 1 and not knots[-2].kind:  # The cubic of the last step may go on.
            length = _length((last.point - knots[-2].point)[:count] / scale)
            if length > max(2 * _CORNER, step / 3):
                guess = self.between(knots[-2], last, np.array([1 + step / length]))[:, 0]
        if (knot := self._landed(last, guess, unit, step)) is None:
            knot = self._corrected(guess, unit / scale**2, scale, step)
            knot = knot and (self._landed(last, knot.point, unit, step) or knot)
        if knot is None or self._outside(knot.point, knot.noise).any():
            return None
        if (turn := _turn(last, knot, scale)) > _MOST_TURN and step > _CORNER:
            return None
        special = self._turning_points(last, knot, step, turn)
        return None if special is None else ([*special, knot], turn)

    def _outside(self, point: Array, noise: Array) -> Array:
        (low, high), y = self.ends(point), point[: self.row + 1]
        return (y < low - NOISE * noise) | (y > high + NOISE * noise)

    def _landed(self, last: Knot, reached: Array, unit: Array, step: float) -> Knot | None:
        """The solution on the end of the domain, if the step to `reached` crosses one."""
        count = self.row + 1
        if not (outside := self._outside(reached, last.noise)).any():
            return None
        guess, move = reached, (reached - last.point)[:count]
        for _ in range(_CORRECTIONS if self._moves else 1):
            target = np.clip(reached[:count], *self.ends(guess))
            shares = np.where(outside, (target - last.point[:count]) / move, np.inf)
            row = int(np.argmin(shares))
            guess = last.point + shares[row] * (reached - last.point)
        guess[row], scale = target[row], self.scale(last.point)
        normal = np.eye(count)[row] * np.sign(unit[row]) / scale
        knot = self._corrected(guess, normal, scale, step)
        if knot is not None:
            knot.point[row] = target[row]
        return knot

    def _turning_points(
        self, last: Knot, knot: Knot, step: float, turn: float
    ) -> list[Knot] | None:
        """The fold or bifurcation between two knots, if any; None if a shorter step must tell."""
        scale, count = self.scale(last.point), self.row + 1
        length = _length((knot.point - last.point)[:count] / scale)
        rates = np.array(
            [k.tangent[-1] * length / _length(k.tangent / scale) for k in (last, knot)]
        )
        rise, noise = (knot.point - last.point)[self.row], last.noise[-1] + knot.noise[-1]
        if last.orientation != knot.orientation:
            guess = self.between(last, knot, np.array([0.5]))[:, 0]
            jacobian = self._linearised(guess, last.tangent / scale**2).jacobian[:-1, :, 0]
            is_finite = np.isfinite(jacobian).all()
            kind = "bifurcation"
            exact = (
                transitions.branch_point(self.curve, guess, jacobian, scale) if is_finite else None
            )
        elif abs(rates).max() < 10 * NOISE * noise:
            return []
        elif rates[0] * rates[1] < 0:
            guess = self.between(last, knot, np.array([rates[0] / (rates[0] - rates[1])]))[:, 0]
            kind, exact = "fold", transitions.fold(self.curve, guess, last.tangent, scale)
        else:
            # Two folds within one step would show as a cubic that is not monotone.
            is_monotone = ((rates * rise >= 0) & (abs(rates) <= 3 * abs(rise))).all()
            return [] if is_monotone or step < 10 * _CORNER else None
        if exact is None:
            return None
        point = np.concatenate([exact.point[:count], last.point[count:]])
        distances = (_length((point - k.point)[:count] / scale) for k in (last, knot))
        if sum(distances) > length * (1.05 + turn) + _length(NOISE * exact.error[:count] / scale):
            return None
        tangent = np.add(*(k.tangent / _length(k.tangent / scale) for k in (last, knot)))
        tangent[-1] *= rates[0] * rates[1] > 0
        return [Knot(point, tangent, exact.error[:count], 0, kind, exact)]

    def _has_ended(self, knot: Knot, start: Knot) -> bool:
        (low, high), y = self.ends(knot.point), knot.point[: self.row + 1]
        scale, whole = self.scale(knot.point), self.scale(knot.point, is_local=False)
        unit = knot.tangent / scale / _length(knot.tangent / scale)
        if (((y <= low) & (unit < -_CORNER)) | ((y >= high) & (unit > _CORNER))).any():
            return True
        if (abs(y) > _FAR * (1 + abs(start.point[: self.row + 1]))).any():
            return True
        is_still = abs(unit[-1]) * scale[-1] < _REACH * _PARAMETER_LEFT * whole[-1]
        nearest = _TOUCHING if is_still else _TOUCHING**4
        return any((offset < nearest * whole).all() for offset, _ in self._offsets(knot.point))

    def _is_at_an_end(self, knot: Knot) -> bool:
        """Equations are often singular at the ends of their domain, so a curve may stop short."""
        (low, high), y = self.ends(knot.point), knot.point[: self.row + 1]
        whole = self.scale(knot.point, is_local=False)
        is_near = np.minimum(y - low, high - y) < _AT_AN_END * whole
        is_trivial = any((gap < _AT_AN_END * whole).all() for gap, _ in self._offsets(knot.point))
        return bool(is_near.any() or is_trivial or (abs(y) > _FAR**0.5).any())

    def _passes(self, last: Knot, knot: Knot, start: Knot) -> bool:
        """Whether a step comes back to the start, so that the curve is closed."""
        scale, count = self.scale(last.point), self.row + 1
        chord, way = ((k.point - last.point)[:count] / scale for k in (knot, start))
        if not 0 < (share := way @ chord / (chord @ chord)) <= 1 or _turn(last, start, scale) > 1:
            return False
        nearest = self.between(last, knot, np.array([share]))[:count, 0]
        return _length((nearest - start.point[:count]) / scale) < _length(chord) / 50

    def _linearised(self, point: Array, normal: Array, level: Array | None = None) -> Linearised:
        level = normal @ point[: self.row + 1] if level is None else level
        column = np.concatenate([point, normal, [level]])[:, None]
        return Linearised(_with_plane(self.curve), column, Floats(), len(column) - 1)

    def _corrected(
        self, guess: Array, normal: Array, scale: Array, step: float = _LONGEST
    ) -> Knot | None:
        """The solution in the plane through `guess`, if Newton's method goes straight to it."""
        point, level, allowed = guess.copy(), normal @ guess[: self.row + 1], step * _MOST_TURN
        allowed = allowed if step > _CORNER else 10 * step
        for _ in range(_CORRECTIONS):
            local = self._linearised(point, normal, level)
            change, noise, tangent = (x[:, 0] for x in (local.step, local.noise, local.tangent))
            length = _length(np.maximum(abs(change) - NOISE * noise, 0) / scale)
            if not (length <= allowed and _length(noise / scale) < _LONGEST * _MOST_TURN / 10):
                return None
            point[: self.row + 1] -= change
            enough = _ROUGHLY if _is_far_from_a_fold(tangent, scale) else _CONVERGED
            if length < enough * min(1, 4 * step / _LONGEST):
                error = noise + abs(change) * length / step
                return Knot(point, tangent, error, local.orientation[0])
            allowed = length / 2
        return None

    def _named(self, point: Array) -> str:
        return named(self.curve.unknowns, point)


@cached(64)
def _with_plane(curve: BoundedSystem) -> Equations:
    """The equations and normal · y = level, with their derivatives in the level."""
    *normal, level = (symbol(f"plane#{k}") for k in range(len(curve.unknowns) + 1))
    plane = sympy.Add(*map(sympy.Mul, normal, curve.unknowns)) - level
    symbols = (*curve.symbols, *normal, level)
    return Equations.of((*curve.residuals, plane), symbols, moving=[len(symbols) - 1])


def _length(vector: Array) -> float:
    return float(np.sqrt(vector @ vector))


def _is_far_from_a_fold(tangent: Array, scale: Array) -> bool:
    return bool(abs(tangent[-1]) / scale[-1] > _FAR_FROM_A_FOLD * _length(tangent / scale))


def _turn(first: Knot, second: Knot, scale: Array) -> float:
    """About the angle between two tangents."""
    one, other = (k.tangent / scale / _length(k.tangent / scale) for k in (first, second))
    return _length(one - other)


def _reversed(knot: Knot) -> Knot:
    return knot._replace(tangent=-knot.tangent, orientation=-knot.orientation)
