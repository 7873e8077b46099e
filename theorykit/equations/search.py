"""All the solutions in a domain, in floats, without a start.

Unknowns that an equation gives directly are computed from the others. If one unknown is left, its
interval is scanned. If more are, Newton's method runs from starts spread over the domain.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Sequence

import numpy as np

from theorykit import limits
from theorykit.equations.bounded import BoundedSystem
from theorykit.equations.branches import named
from theorykit.equations.newton import NOISE, Linearised, is_finite, search, solve
from theorykit.equations.subspaces import Subspace
from theorykit.errors import ConvergenceError
from theorykit.numerics.arithmetic import Arithmetic, Array, Floats

# The decades that a grid covers beside an end, its points in each, and those spread evenly.
# Integrals get the first of each pair, and formulas, which cost far less, the second.
_DECADES, _PER_DECADE, _EVEN = (8, 14), (2, 12), (24, 400)
# An irrational offset keeps a grid off round numbers, where solutions often are.
_OFFSET = np.sqrt(2) - 1
# The least relative width of an interval, and how far a straight one's slopes may be off.
_NARROWEST, _STRAIGHT = 1e-14, 0.3
_GRADING = 4
_STARTS, _ROUNDS, _STEPS = (24, 100), 8, 24
# A value this many times above the rounding error shows that floats work on that side.
_WELL_CLEAR = 1e6
_ORDINARY = (1e-3, 1e2)


class _Start(enum.IntEnum):
    """What is known to lie at a start."""

    GUESS, ROOT, SIMPLE_ROOT = range(3)


def solutions(
    spaces: Sequence[Subspace], point: Array, *, must_be_simple: bool = True
) -> tuple[list[tuple[Subspace, Array, Array]], str]:
    """Each solution at the parameters of `point`, in the smallest subspace with it, and its error.

    The text names a limit in which the equations hold but have no value, if there is one.
    """
    found, limit = [], ""
    for space in spaces:
        smaller = [other for other in spaces if other.lies_in(space)]
        roots, errors, is_simple = roots_of(space.system, point[space.free_rows])
        for root, error, simple in zip(roots.T, errors.T, is_simple, strict=True):
            whole = space.embedded(root[:, None])
            slack = np.zeros_like(whole)
            slack[space.free_rows, 0] = error
            if any((other.offset(whole) <= slack).all() for other in smaller):
                continue
            if _is_singular_end(space.system, root, error):
                limit = named(space.whole.unknowns, np.where(abs(whole) > slack, whole, 0)[:, 0])
            elif simple:
                found.append((space, root, error))
            elif must_be_simple:
                raise ConvergenceError(
                    f"Solutions merge at {named(space.whole.unknowns, whole[:, 0])}, or are not "
                    "isolated there, so they cannot be counted. At a fold, move a parameter off it."
                )
    return found, limit


def _is_singular_end(system: BoundedSystem, root: Array, error: Array) -> bool:
    """Whether a root is within its error of 0 or an end, where the equations have no value."""
    count, there = len(system.unknowns), root.copy()
    for ends in (*system.ends(root), np.zeros(count)):
        is_close = abs(root[:count] - ends) <= error[:count]
        there[:count] = np.where(is_close, ends, there[:count])
    if (there == root).all():
        return False
    return not np.isfinite(system.values_of(system.residuals, there[:, None])[0]).all()


def roots_of(system: BoundedSystem, point: Array) -> tuple[Array, Array, Array]:
    """The distinct solutions as columns, their errors, and whether each is a simple root."""
    if not system.unknowns:
        return point, np.zeros_like(point), np.ones(1, dtype=bool)
    known, (low, high) = system.fewest_known(), system.ends(point)
    is_cheap = not system.equations.has_integrals
    grids = [_grids(low[row], high[row], is_cheap) for row in known]
    with np.errstate(all="ignore"):
        if len(known) > 1:
            return _from_many_starts(system, point, known, grids, is_cheap)
        if not known:
            solved = system.completed(point, ())
            return _polished(system, solved, np.full(1, _Start.GUESS))
        scans = [_Scan(system, point, known[0], grid) for grid in grids[0]]
        if not any(np.isfinite(scan.value).any() for scan in scans):
            raise ConvergenceError("The equations have no real value anywhere in the domain.")
        return _polished(
            system, *map(np.hstack, zip(*(scan.starts() for scan in scans), strict=True))
        )


def _grids(low: float, high: float, is_cheap: bool) -> list[Array]:
    """Points of the interval on each side of 0, which crowd towards 0 and the ends."""
    if low < 0 < high:
        return [*_grids(low, 0, is_cheap), *_grids(0, high, is_cheap)]
    if high <= 0:
        return [-_grids(-high, -low, is_cheap)[0][::-1]]
    decades, each, even = _DECADES[is_cheap], _PER_DECADE[is_cheap], _EVEN[is_cheap]
    spread = (np.arange(even) + _OFFSET) / even
    if np.isinf(high):
        far = 10 ** ((np.arange(-decades * each, decades * each) + _OFFSET) / each)
        return [np.unique(low + max(low, 1) * np.append(far, 4 * spread))]
    # A wide interval gets more decades, so that it is still resolved on the scale of 1.
    extra = int(np.clip(np.log10(high - low), 0, 20))
    near = 10 ** (-(np.arange(each, (decades + extra) * each) + _OFFSET) / each)
    return [
        np.unique(
            low + (high - low) * np.concatenate([near, spread, 1 - near[: -extra * each or None]])
        )
    ]


def reduced_equation(
    system: BoundedSystem, point: Array, row: int, arithmetic: Arithmetic
) -> tuple[Array, Array]:
    """The one equation that is left when the other unknowns are computed from that in `row`.

    Returns the completed points, and rows for the equation's value, its slope and its noise.
    """
    spent = {number for number, _ in system.derived([row]).values()}
    (number,) = set(range(len(system.residuals))) - spent
    point = system.completed(point, [row], arithmetic)
    with np.errstate(all="ignore"):
        local = Linearised(system.equations, point, arithmetic)
        # The other equations hold, so this entry of the inverse is 1 over the total derivative.
        slope = arithmetic.reciprocal(local.inverse[row, number])
        own, carried = local.rounding[number], local.noise[row] * abs(slope)
        noise, value = (
            np.where((carried > own) & (carried < np.inf), carried, own),
            local.residual[number],
        )
        value = np.where(is_finite(np.array([value, noise])), value, np.nan)
    return point, np.array([value, slope, noise * NOISE])


class _Scan:
    """The one equation that is left, as a function of the one unknown, on a grid.

    An interval is split until the values and slopes at its ends leave no room for a hidden root.
    """

    def __init__(self, system: BoundedSystem, point: Array, row: int, grid: Array) -> None:
        self.system, self.point, self.row = system, point, row
        table = self._measured(grid)
        while True:
            self.x, self.value, self.slope, self.noise = table
            left = np.flatnonzero(self._is_unresolved())
            if not len(left):
                break
            if len(self.x) + 2 * len(left) > limits.SCAN_POINTS:
                raise ConvergenceError(
                    f"The equations oscillate too much in {system.unknowns[row]} to be searched "
                    f"with {limits.SCAN_POINTS:,} points. Narrow the domain."
                )
            new = self.x[left] + np.diff(self.x)[left] * np.array([[0.34], [0.67]])
            table = np.hstack([table, self._measured(new.ravel())])
            table = table[:, np.argsort(table[0])]

    def _points(self, x: Array) -> Array:
        points = np.repeat(self.point, len(x), axis=1)
        points[self.row] = x
        return points

    def _measured(self, x: Array) -> Array:
        return np.vstack([x, reduced_equation(self.system, self._points(x), self.row, Floats())[1]])

    def _is_unresolved(self) -> Array:
        width, size = np.diff(self.x), np.maximum(abs(self.x[:-1]), abs(self.x[1:]))
        values, slopes = (np.array([y[:-1], y[1:]]) for y in (self.value, self.slope))
        is_clear = (abs(values) > np.array([self.noise[:-1], self.noise[1:]])).all(axis=0)
        rise, moves = values[1] - values[0], slopes * width
        shares = moves / rise
        log_shares = moves / values / np.log(values[1] / values[0])
        # A cubic is monotone if these shares lie between 0 and 3 (Fritsch and Carlson 1980).
        is_monotone = ((shares >= 0) & (shares < 3)).all(axis=0)
        is_monotone |= (abs(log_shares - 1) < _STRAIGHT).all(axis=0)
        is_far = abs(moves - rise).sum(axis=0) < 2 * abs(values).min(axis=0)
        is_straight = (abs(shares - 1) < _STRAIGHT).all(axis=0)
        has_root = np.sign(values[0]) != np.sign(values[1])
        is_settled = np.where(has_root, is_straight, is_monotone | is_far | np.isnan(moves).any(0))
        if not self.system.equations.has_integrals:
            # Roots come in clusters, so no interval may be far wider than its neighbour.
            beside = np.minimum(np.append(width[1:], np.inf), np.append(np.inf, width[:-1]))
            is_settled &= width < _GRADING * beside
        # A root may lie just before the place where the equations cease to have a value.
        inner = np.where(np.isnan(values[0]), values[1] / moves[1], -values[0] / moves[0])
        at_a_gap = (np.isnan(values).sum(axis=0) == 1) & (inner > 0) & (inner < 4)
        return ((is_clear & ~is_settled) | at_a_gap) & (width > _NARROWEST * size)

    def starts(self) -> tuple[Array, Array]:
        """Points close to each root, each with what is known of it."""
        x, value = self.x, self.value
        is_clear, is_lost = abs(value) > self.noise, abs(value) <= self.noise
        left = np.flatnonzero(is_clear[:-1] & is_clear[1:] & (np.diff(np.sign(value)) != 0))
        move = -value[left] * np.diff(x)[left] / np.diff(value)[left]
        # Across a jump or a pole, the slopes do not account for the change of sign.
        shares = self.slope[[left, left + 1]] * move / -value[left]
        is_straight = (abs(shares - 1) < _STRAIGHT).all(axis=0)
        found = list(
            zip(
                x[left] + move, np.where(is_straight, _Start.SIMPLE_ROOT, _Start.GUESS), strict=True
            )
        )
        for lost, group in itertools.groupby(range(len(x)), is_lost.__getitem__):
            if lost:
                run = list(group)
                middle = run[len(run) // 2]
                sides = (np.nanmax(abs(part), initial=0) for part in np.split(value, [middle]))
                is_alone = min(sides) > _WELL_CLEAR * self.noise[middle]
                # Near an end, and far out, values are lost to rounding without being 0.
                reach = np.minimum(x[run] - x[0], x[-1] - x[run]) / min(x[-1] - x[0], 1)
                ordinary = np.array(run)[(reach > _ORDINARY[0]) & (reach < _ORDINARY[1])]
                if len(ordinary) > 3 and np.ptp(x[ordinary]) > _ORDINARY[0] * min(np.ptp(x), 1):
                    middle = ordinary[len(ordinary) // 2]
                    is_sure = is_alone or self.noise[middle] < 1 / _WELL_CLEAR
                    found.append((x[middle], _Start.ROOT if is_sure else _Start.GUESS))
                elif is_alone:
                    found.append((x[middle], _Start.ROOT))
        # Newton's method reaches the roots that lie beyond the grid.
        for end, side in zip(
            np.flatnonzero(is_clear)[[0, -1]] if is_clear.any() else (), (1, -1), strict=False
        ):
            if side * value[end] / self.slope[end] > 0:
                found.append((x[end], _Start.GUESS))
        places, kinds = np.array(found).reshape(-1, 2).T
        return self.system.completed(self._points(places), [self.row]), kinds


def _from_many_starts(
    system: BoundedSystem,
    point: Array,
    known: Sequence[int],
    grids: list[list[Array]],
    is_cheap: bool,
) -> tuple[Array, Array, Array]:
    """Rounds of Newton's method from new starts, until one of them finds nothing new."""
    count, found = _STARTS[is_cheap] * len(known), np.empty((len(point), 0))
    # Multiples of square roots of primes fill a cube evenly, modulo 1.
    strides = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41])
    choices = [_ordinary(np.concatenate(grid)) for grid in grids]
    for number in range(_ROUNDS):
        starts, index = np.repeat(point, count, axis=1), np.arange(count) + number * count + 1
        for row, values, stride in zip(known, choices, strides, strict=False):
            starts[row] = np.quantile(values, index * stride % 1)
        starts = system.completed(starts, known)
        ended, _, arrived = search(system.equations, starts, Floats(), steps=_STEPS)
        starts = np.hstack([found, ended[:, arrived]])
        low, high = (ends[:, None] for ends in system.ends(point))
        x = starts[: len(low)]
        is_ordinary = (np.minimum(x - low, high - x) > _ORDINARY[0]) & (abs(x) < _ORDINARY[1])
        roots = _polished(
            system, starts, np.where(is_ordinary.all(axis=0), _Start.ROOT, _Start.GUESS)
        )
        if (number and roots[0].shape[1] == found.shape[1]) or not roots[2].all():
            break
        found = roots[0]
    else:
        raise ConvergenceError(
            f"The search keeps finding solutions, {found.shape[1]} so far. Narrow the domain."
        )
    return roots


def _ordinary(grid: Array) -> Array:
    """A grid with fewer of its most extreme points, from which Newton's method seldom arrives."""
    gaps = np.gradient(grid)
    is_plain = (gaps > _ORDINARY[0] * min(np.ptp(grid), 1) / 10) & (abs(grid) < _ORDINARY[1])
    return np.concatenate([np.repeat(grid[is_plain], 6), grid])


def _polished(system: BoundedSystem, starts: Array, kinds: Array) -> tuple[Array, Array, Array]:
    """The distinct roots that `starts` lead to. A known root is kept though not simple."""
    equations, count, is_sure = system.equations, len(system.unknowns), kinds != _Start.GUESS
    if not starts.shape[1]:
        return starts, starts, is_sure
    roots, errors, is_simple = solve(equations, starts, Floats(), contract=True)
    is_simple &= is_finite(errors)
    # Beside a singular point, floats may be too coarse to confirm what the scan has shown.
    if (is_enclosed := (kinds == _Start.SIMPLE_ROOT) & ~is_simple).any():
        local = Linearised(equations, starts[:, is_enclosed], Floats())
        roots[:, is_enclosed], errors[:, is_enclosed] = starts[:, is_enclosed], 0
        errors[:count, is_enclosed] = abs(local.step) + local.noise
        is_simple |= is_enclosed
    rough = np.where(np.arange(len(roots))[:, None] < count, 1e-4 * np.fmax(abs(roots), 1), 0)
    errors = np.where(is_simple, errors, rough)
    is_inside = equations.is_inside(roots, Floats(), errors.max(axis=0) * is_simple)
    kept: list[int] = []
    for k in sorted(np.flatnonzero((is_simple | is_sure) & is_inside), key=lambda k: ~is_simple[k]):
        gaps = abs(roots[:, kept] - roots[:, [k]])
        if not (gaps <= NOISE * (errors[:, kept] + errors[:, [k]])).all(axis=0).any():
            kept.append(int(k))
    return roots[:, kept], errors[:, kept] * NOISE + Floats.tiny, is_simple[kept]
