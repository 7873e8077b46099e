"""A system's solutions over a grid of parameters: from a start at each point, or along a branch."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np
import sympy

from theorykit.definitions.definition import Values
from theorykit.equations.arclength import Tracer
from theorykit.equations.bounded import BoundedSystem
from theorykit.equations.branches import shown
from theorykit.equations.continuation import Line, follow
from theorykit.equations.newton import Equations, Linearised
from theorykit.equations.problem import Problem
from theorykit.equations.root import SWEEP_DIGITS, Root, values_in_floats
from theorykit.equations.subspaces import holding, subspaces
from theorykit.errors import ConvergenceError, InputError, TheoryError
from theorykit.numerics.arithmetic import Array, Floats
from theorykit.reading.numbers import exact

# Neighbours whose difference the slopes predict to within this share are on one branch.
_PREDICTED, _SAME, _MOST_FOLLOWED = 0.5, 1e-6, 200


class SweepGrid:
    """The `points` of a sweep as whole points of `system`, with NaN for the unknowns."""

    def __init__(
        self, system: BoundedSystem, points: Mapping[str, Array], shape: list[int]
    ) -> None:
        self.system, self.names, self.count = system, list(points), len(system.unknowns)
        columns = np.array([points[p.name] for p in system.parameters]).reshape(
            -1, math.prod(shape)
        )
        self.whole = np.vstack([np.full((self.count, columns.shape[1]), np.nan), columns])
        self.index = np.arange(columns.shape[1]).reshape(shape)
        self.varying = [axis for axis, size in enumerate(shape) if size > 1]
        # Why some of the points have no solution, by their index.
        self.failures: dict[int, TheoryError] = {}

    def values(self, at: int) -> dict[str, sympy.Expr]:
        given = zip(self.system.parameters, self.whole[self.count :, at].tolist(), strict=True)
        return {p.name: exact(x, p.name, allow_complex=True) for p, x in given}

    def named(self, at: int) -> str:
        given = dict(
            zip(map(str, self.system.parameters), self.whole[self.count :, at], strict=True)
        )
        return ", ".join(f"{name} = {shown(given[name], 10)}" for name in self.names)

    def row(self, axis: int) -> int:
        return [x.name for x in self.system.symbols].index(self.names[axis])

    def solve(self, problem: Problem, at: Array) -> None:
        """Fill in these points, each from the start or by the rule of `problem`."""
        columns = list(self.whole[self.count :, at])
        try:
            for row in range(self.count):
                root = Root.of(problem, row, problem.parameters)
                solved = values_in_floats(root, columns, len(at))
                self.whole[row, at] = solved
                # A point without a solution is slow to give up on, so it is tried only once.
                at, columns = at[~np.isnan(solved)], [x[~np.isnan(solved)] for x in columns]
        except TheoryError as failure:
            self.failures[at[0]] = failure

    def solve_each(self, find: Callable[[Values], list[float]], at: Array) -> None:
        """Fill in these points with `find(values)`, which gives the unknowns there."""
        for k in at.tolist():
            try:
                self.whole[: self.count, k] = find(self.values(k))
            except TheoryError as failure:
                self.failures[k] = failure

    def along_branches(self, solve: Callable[[Array], None]) -> None:
        """Fill in each curve of the last varying name, from its first point that `solve` can do."""
        if np.iscomplexobj(self.whole):
            raise InputError("follow=True takes real values only.")
        axis = self.varying[-1]
        for curve in np.moveaxis(self.index, axis, -1).reshape(-1, self.index.shape[axis]):
            for first in curve:
                solve(np.array([first]))
                if np.isfinite(self.whole[:, first]).all():
                    self._along(first, curve, self.row(axis))
                    break

    def _along(self, first: int, curve: Array, row: int) -> None:
        system, places = self.system, self.whole[row, curve]
        parameter, values = system.symbols[row], self.values(first)
        del values[parameter.name]
        span = (exact(places.min(), "low"), exact(places.max(), "high"))
        if span[0] == span[1]:
            self.whole[:, curve] = self.whole[:, [first]]
            return
        typical = {parameter.name: float(places.min() + np.ptp(places) * 0.513)}
        spaces, start = subspaces(system, values, typical), self.whole[:, [first]]
        space = holding(spaces, start)
        tracer = Tracer(space, spaces, parameter, span)
        reached = [start[row, 0]]
        for arc in tracer.trace(start[space.free_rows, 0], past_folds=False).arcs():
            reached += [arc.low, arc.high]
            on = (arc.low <= places) & (places <= arc.high)
            roots = arc.at(places[on])
            for k in np.flatnonzero(~roots.found):
                roots.point[:, k] = arc.guess(places[on][[k]])[:, 0]
            is_short = (roots.error > abs(roots.point) * 10.0**-SWEEP_DIGITS).any(axis=0)
            for k in np.flatnonzero(is_short | ~roots.found):
                roots.point[:, k] = _precisely(space.system, roots.point[:, k])
            self.whole[: self.count, curve[on]] = space.embedded(roots.point)[: self.count]
        self.whole[:, first] = start[:, 0]
        for k in curve[np.isnan(self.whole[:, curve]).any(axis=0)]:
            end = np.clip(self.whole[row, k], min(reached), max(reached))
            self.failures.setdefault(
                k, ConvergenceError(f"The branch has ended, at {parameter} ≈ {end:.6g}.")
            )

    def change_of_branch(self, axes: list[int]) -> tuple[int, int] | None:
        """Two neighbours along these axes that no branch of solutions is seen to join."""
        system = self.system
        for number, axis in enumerate(reversed(axes)):
            # The first points of the curves stand for them, once each curve is known to be whole.
            index = self.index
            for later in range(axis + 1, index.ndim) if number else ():
                index = index.take([0], axis=later)
            row, curves = (
                self.row(axis),
                np.moveaxis(index, axis, -1).reshape(-1, index.shape[axis]),
            )
            solved = (x[np.isfinite(self.whole[:, x]).all(axis=0)] for x in curves)
            ordered = [x[np.argsort(self.whole[row, x].real, kind="stable")] for x in solved]
            pairs = np.hstack([[x[:-1], x[1:]] for x in ordered])
            if not pairs.size:
                continue
            equations = Equations.of(system.residuals, system.symbols, moving=[row])
            with np.errstate(all="ignore"):
                pairs = pairs[:, ~self._are_predicted(equations, row, pairs)]
                for part in np.array_split(pairs, 1 + pairs.shape[1] // _MOST_FOLLOWED, axis=1):
                    if part.size and not (joined := self._are_joined(equations, row, part)).all():
                        return tuple(part[:, np.argmin(joined)])
        return None

    def _are_predicted(self, equations: Equations, row: int, pairs: Array) -> Array:
        used, where = np.unique(pairs, return_inverse=True)
        slopes = Linearised(equations, self.whole[:, used], Floats(), row).tangent
        first, second = (self.whole[:, k] for k in pairs)
        change, size = (
            (second - first)[: self.count],
            np.nanmax(abs(self.whole[: self.count]), axis=1),
        )
        size = size[:, None] + Floats.tiny
        length = (abs(change) / size).max(axis=0)
        misses = [
            (abs(slopes[:, k] * (second - first)[row] - change) / size).max(axis=0)
            for k in where.reshape(pairs.shape)
        ]
        return (length < _SAME**2) | (np.maximum(*misses) <= _PREDICTED * length)

    def _are_joined(self, equations: Equations, row: int, pairs: Array) -> Array:
        first, second = (self.whole[:, k] for k in pairs)
        gap = first[row] - second[row]
        far = np.log(abs(gap))
        path = follow(
            equations, first, Line(row, second[row], gap / abs(gap), far, far - 50), Floats()
        )
        is_same = abs(path.point - second) <= _SAME * (abs(first) + abs(second))
        return path.arrived & is_same.all(axis=0)


def _precisely(system: BoundedSystem, guess: Array) -> Array:
    """A flat point near `guess` with all the digits of a sweep, or with NaN for its unknowns."""
    count, point = len(system.unknowns), guess.copy()
    problem, columns = system.near(guess), list(guess[count:, None])
    try:
        roots = (Root.of(problem, row, problem.parameters) for row in range(count))
        point[:count] = [values_in_floats(root, columns, 1)[0] for root in roots]
    except TheoryError:
        point[:count] = np.nan
    return point
