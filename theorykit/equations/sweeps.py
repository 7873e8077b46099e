"""A system's solutions over a grid of parameters: from a start at each point, or along a branch."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
import warnings
from collections.abc import Mapping

import numpy as np
import sympy

from theorykit.definitions.definition import require_real_arrays
from theorykit.display.latex import latex
from theorykit.equations.arclength import Tracer
from theorykit.equations.bounded import BoundedSystem
from theorykit.equations.branches import shown
from theorykit.equations.continuation import Line, Path, follow
from theorykit.equations.fixed_points import Equilibrium, equilibrium
from theorykit.equations.newton import NOISE, Equations, Linearised, is_finite, shared_equations
from theorykit.equations.problem import Problem
from theorykit.equations.root import SWEEP_DIGITS, Root, require_at_arrays, values_in_floats
from theorykit.equations.solution import Origin, Solution
from theorykit.equations.subspaces import holding, subspaces
from theorykit.errors import ConvergenceError, InputError, TheoryError
from theorykit.formulas.symbols import symbol
from theorykit.numerics.arithmetic import Array, Floats
from theorykit.reading.numbers import exact
from theorykit.tables.sweep import grid, sweep_table
from theorykit.tables.table import Table

# Neighbours whose difference the slopes predict to within this share are on one branch.
_PREDICTED, _SAME, _MOST_FOLLOWED = 0.5, 1e-6, 200


class Sweep:
    """The `points` of a grid as `whole` points of a system, with NaN until they are solved."""

    def __init__(self, origin: Origin, axes: Mapping[str, object]) -> None:
        self.origin, self.system, self.names = origin, origin.system, list(axes)
        self.points, self.count = grid(axes, allow_complex=True), len(origin.system.unknowns)
        require_at_arrays(origin.requirements, tuple(self.points), list(self.points.values()))
        real = frozenset().union(*map(origin.real_names, ("", *origin.parts)))
        require_real_arrays(real, self.points)
        shape = [len(grid({name: x}, allow_complex=True)[name]) for name, x in axes.items()]
        self.index = np.arange(math.prod(shape)).reshape(shape)
        unsolved = [np.full(self.index.size, np.nan)] * self.count
        self.whole = np.array([*unsolved, *(self.points[p.name] for p in self.system.parameters)])
        self.varying = [axis for axis, size in enumerate(shape) if size > 1]
        # Why some of the points have no solution, by their index.
        self.failures: dict[int, TheoryError] = {}
        # The solutions that floats cannot hold, such as 1 − 1e-20.
        self._extreme: dict[int, Solution] = {}

    def fill(self, problem: Problem, *, follow: bool, must_succeed: bool) -> None:
        """Solve `problem` at each point, or only at the first of each curve to `follow`."""
        if follow and self.varying:
            self._along_branches(problem)
        else:
            self._solve(problem, self.index.ravel())
        failed = np.flatnonzero(np.isnan(self.whole).any(axis=0))
        self.whole[: self.count, failed] = np.nan
        if len(failed) and must_succeed:
            if failed[0] not in self.failures:
                self._solve(problem, failed[:1])
            failure = self.failures.get(failed[0], ConvergenceError("No real solution was found."))
            place = f"At {self.named(failed[0])}: " if self.names else ""
            raise type(failure)(
                f'{place}{failure} To mark such points and go on, give errors="nan".'
            )

    def warn_of_jumps(self, *, follow: bool) -> None:
        if pair := self._change_of_branch(self.varying[: -1 if follow else None]):
            warnings.warn(
                f"The solutions at {self.named(pair[0])} and at {self.named(pair[1])} seem to "
                "lie on different branches. follow=True stays on one, and branches() shows all.",
                stacklevel=3,
            )

    def table(self) -> Table:
        results = {x.name: row for x, row in zip(self.system.unknowns, self.whole, strict=False)}
        results |= {name: self._part(name, formula) for name, formula in self.origin.parts.items()}
        symbols = {name: latex(symbol(name)) for name in (*self.points, *results)}
        return sweep_table(self.points, results, symbols=symbols, right_digits=SWEEP_DIGITS)

    @functools.cached_property
    def _errors(self) -> Array:
        """The error of each unknown. One that is exactly 0 has none."""
        with np.errstate(all="ignore"):
            local = Linearised(self.system.equations, self.whole, Floats())
        return np.fmin(abs(local.step) + local.noise, abs(local.x) * 10.0**-SWEEP_DIGITS)

    def _part(self, name: str, formula: sympy.Expr) -> Array:
        """A named formula at each solution. It is redone precisely where floats lose digits."""
        system, whole = self.system, self.whole
        (values,), (errors,) = system.values_of([formula], whole)
        for row in (k for k, x in enumerate(system.unknowns) if formula.has(x)):
            moved = whole.copy()
            moved[row] -= NOISE * self._errors[row] * np.sign(whole[row].real)
            errors = errors + abs(system.values_of([formula], moved)[0][0] - values)
        is_solved, is_right = is_finite(whole), errors <= abs(values) * 10.0**-SWEEP_DIGITS
        for at in np.flatnonzero(is_solved & ~is_right).tolist():
            origin = dataclasses.replace(self.origin, values=self.values(at))
            try:
                solution = self._extreme.get(at) or _solution_near(origin, whole[:, [at]])
                values[at] = solution[name].to_numpy()()
            except TheoryError:
                values[at] = np.nan
        return np.where(is_solved, values, np.nan)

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

    def _solve(self, problem: Problem, at: Array) -> None:
        """Fill in these points, each by the rule of `problem`."""
        if isinstance(problem.branch, Equilibrium):
            for k in at.tolist():
                try:
                    found = equilibrium(dataclasses.replace(self.origin, values=self.values(k)))[0]
                    self.whole[: self.count, k] = [q.to_numpy()() for q in found.values()]
                    self._extreme |= {k: found} if found._extra_bits else {}
                except TheoryError as failure:
                    self.failures[k] = failure
            return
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

    def _along_branches(self, problem: Problem) -> None:
        """Fill in each curve of the last varying name, from its first point that has a solution."""
        if np.iscomplexobj(self.whole):
            raise InputError("follow=True takes real values only.")
        axis = self.varying[-1]
        for curve in np.moveaxis(self.index, axis, -1).reshape(-1, self.index.shape[axis]):
            for first in curve:
                self._solve(problem, np.array([first]))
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
        traced = tracer.trace(start[space.free_rows, 0], past_folds=False)
        for arc in traced.arcs():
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
        if traced.lost:
            self._point_to_point(curve, row)
            reached += list(places[is_finite(self.whole[:, curve])])
        what = "could not be followed past" if traced.lost else "has ended, at"
        for k in curve[np.isnan(self.whole[:, curve]).any(axis=0)]:
            end = np.clip(self.whole[row, k], min(reached), max(reached))
            self.failures.setdefault(
                k, ConvergenceError(f"The branch {what} {parameter} ≈ {end:.6g}.")
            )

    def _point_to_point(self, curve: Array, row: int) -> None:
        """Go on from point to point, as the tracer cannot where an unknown becomes very small."""
        system, whole = self.system, self.whole
        equations = shared_equations(system.residuals, system.symbols, (row,), (), system.margins)
        ordered = curve[np.argsort(whole[row, curve])]
        for last, k in (*itertools.pairwise(ordered), *itertools.pairwise(ordered[::-1])):
            if list(is_finite(whole[:, [last, k]])) == [True, False]:
                with np.errstate(all="ignore"):
                    path = _followed(equations, row, whole[:, [last]], whole[row, [k]])
                    if path.arrived[0] and equations.is_inside(path.point, Floats())[0]:
                        whole[:, k] = _precisely(system, path.point[:, 0])

    def _change_of_branch(self, axes: list[int]) -> tuple[int, int] | None:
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
            equations = shared_equations(system.residuals, system.symbols, (row,), (), ())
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
        path = _followed(equations, row, first, second[row])
        is_same = abs(path.point - second) <= _SAME * (abs(first) + abs(second))
        return path.arrived & is_same.all(axis=0)


def _followed(equations: Equations, row: int, points: Array, targets: Array) -> Path:
    """The solutions that `points` lead to, as the parameter in this row moves to `targets`."""
    gap = points[row] - targets
    far = np.log(abs(gap))
    return follow(equations, points, Line(row, targets, gap / abs(gap), far, far - 50), Floats())


def _solution_near(origin: Origin, whole: Array) -> Solution:
    if np.iscomplexobj(whole):
        return origin.at(origin.system, whole[:, 0], {})
    space = holding(subspaces(origin.system, origin.values), whole)
    return origin.at(space.system, whole[space.free_rows, 0], dict(space.pinned))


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
