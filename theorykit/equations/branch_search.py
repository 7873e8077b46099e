"""Finding all branches of a system as one parameter varies, with their folds and bifurcations."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import sympy

from theorykit import limits
from theorykit.equations import transitions
from theorykit.equations.arclength import Arc, Tracer
from theorykit.equations.bounded import Interval
from theorykit.equations.newton import NOISE
from theorykit.equations.search import roots_of, solutions
from theorykit.equations.solution import Origin, Solution
from theorykit.equations.subspaces import Subspace, diagonal_blocks, holding, subspaces
from theorykit.equations.transitions import FloatRoot
from theorykit.errors import ConvergenceError, TheoryError
from theorykit.numerics.arithmetic import Array

# The shares of the range at which all solutions are sought, and of an unknown's domain at which
# all values of the parameter are. They avoid round numbers, where transitions often are.
_SLICES, _CROSS_SLICES = (0.513, 0, 1, 0.247, 0.762), (0.31, 0.72)
_BESIDE, _SAME = 1e-3, 1e-7
_GRID, _NEAR_AN_END, _WITHIN_A_GAP = 81, np.array([1e-6, 1e-4, 1e-2]), (0.01, 0.3, 0.7, 0.99)


class SampledArc(NamedTuple):
    """An arc at the values of the parameter in `places`, as whole points. NaN is off the arc."""

    arc: Arc
    places: Array
    whole: Array
    error: Array


class Transition(NamedTuple):
    """A fold, bifurcation or crossing: the parameter and the whole point in floats, and exactly."""

    kind: str
    place: float
    whole: Array
    solution: Solution


class BranchSearch:
    """The `arcs` of all branches, or of the one through `start`, and the transitions `found`.

    `doubts` says where something may have been missed.
    """

    def __init__(
        self, origin: Origin, parameter: sympy.Symbol, span: Interval, start: Array | None
    ) -> None:
        self.origin, self.parameter = origin, parameter
        self._point = origin.system.point(origin.values)
        self.row = origin.system.symbols.index(parameter)
        self.span = origin.system.values_of(span, self._point)[0][:, 0]
        self.positive = (parameter.name,) if self.span[0] >= 0 else ()
        self.is_logarithmic = bool(0 < 100 * self.span[0] <= self.span[1])
        varying = {parameter.name: float(self._place(_SLICES[0]))}
        self._spaces = subspaces(origin.system, origin.values, varying)
        self._tracers = {
            space: Tracer(space, self._spaces, parameter, span) for space in self._spaces
        }
        self.arcs: list[Arc] = []
        self.found: list[Transition] = []
        self.doubts: list[str] = []
        if start is None:
            self._search()
        else:
            space = holding(self._spaces, start)
            self._follow(space, start[space.free_rows, 0])

    def _place(self, share: Array | float) -> Array:
        low, high = self.span
        inside = low * (high / low) ** share if self.is_logarithmic else low + share * (high - low)
        return np.where(share == 1, high, inside)[()]

    def _search(self) -> None:
        """Follow each solution that is found across the diagram, or beside a bifurcation."""
        places, searched = [float(self._place(share)) for share in _SLICES], 0
        for place in places:
            point = self._point.copy()
            point[self.row] = place
            try:
                found = solutions(self._spaces, point, must_be_simple=False)[0]
            except TheoryError:
                # The equations need have no value at an end of the range, such as alpha = 0.
                if place not in self.span:
                    raise
                found = []
            for space, root, _ in found:
                self._follow(space, root)
            if place == places[len(_SLICES) - 1]:
                for space, root in self._across():
                    self._follow(space, root)
            for kind, at, _, _ in self.found[searched:]:
                step = _BESIDE * (at if self.is_logarithmic else np.ptp(self.span))
                beside = (x for x in (at - step, at + step) if self.span[0] < x < self.span[1])
                places += beside if kind == "bifurcation" else ()
            searched = len(self.found)

    def _across(self) -> Iterator[tuple[Subspace, Array]]:
        """The solutions at a few values of an unknown, for any value of the parameter."""
        for space, tracer in self._tracers.items():
            known, curve = space.system.fewest_known(), tracer.curve
            if len(known) != 1:
                continue
            (row,), point = known, self._point[space.free_rows][tracer.from_system]
            point[tracer.row] = self._place(_SLICES[0])
            low, high = (float(ends[row]) for ends in curve.ends(point))
            first = low if np.isfinite(low) else min(high, 1) - 2
            system = curve.with_parameter(row)
            order = [curve.symbols.index(x) for x in system.symbols]
            if any(end.has(*system.unknowns) for ends in system.domain for end in ends):
                continue
            for share in _CROSS_SLICES:
                point[row] = first + share * (high - first if np.isfinite(high) else 2)
                try:
                    roots, _, is_simple = roots_of(system, point[order])
                except ConvergenceError:
                    continue
                for root in roots.T[is_simple]:
                    yield space, root[np.argsort(order)][tracer.to_system]

    def _follow(self, space: Subspace, root: Array) -> None:
        """Add the curve through a solution, unless it is known."""
        if self._is_known(space, root):
            return
        tracer = self._tracers[space]
        curve = tracer.trace(root)
        arcs = curve.arcs()
        # A solution just past the place where a curve was left gives that curve again.
        middles = (arc.at(np.array([(arc.low + arc.high) / 2])).point[:, 0] for arc in arcs)
        arcs = [arc for arc, x in zip(arcs, middles, strict=True) if not self._is_known(space, x)]
        self.doubts += (f"A branch could not be followed past {place}." for place in curve.lost)
        self.arcs += arcs
        limits.whole_number(len(self.arcs), "The number of branches", most=limits.BRANCHES)
        for knot in curve.knots:
            if knot.exact is not None:
                self._add(knot.kind, tracer, knot.exact)
        if space.pinned:
            self.arcs[len(self.arcs) - len(arcs) :] = itertools.chain(*map(self._split, arcs))

    def _is_known(self, space: Subspace, root: Array) -> bool:
        tracer = self._tracers[space]
        point = root[tracer.from_system]
        scale, place = tracer.scale(point), point[tracer.row]
        for arc in (arc for arc in self.arcs if arc.tracer is tracer):
            if not arc.low - _SAME * scale[-1] <= place <= arc.high + _SAME * scale[-1]:
                continue
            there = np.clip([place], arc.low, arc.high)
            if (abs(arc.guess(there)[:, 0] - root)[: tracer.row] > scale[:-1] / 20).any():
                continue
            near, error, found = (x[..., 0] for x in arc.at(there))
            allowed = _SAME * scale[:-1] + NOISE * error[: tracer.row]
            if not found or (abs(near - root)[: tracer.row] <= allowed).all():
                return True
        return False

    def _add(self, kind: str, tracer: Tracer, exact: FloatRoot) -> None:
        space, count = tracer.space, tracer.row + 1
        point = np.delete(exact.point, range(count, len(exact.system.unknowns)))
        whole = space.embedded(point[tracer.to_system, None])[:, 0]
        near = _SAME * (abs(whole) + _BESIDE * np.ptp(self.span))
        if not any(t.kind == kind and (abs(t.whole - whole) <= near).all() for t in self.found):
            solution = self.origin.at(exact.system, exact.point, dict(space.pinned), kind)
            self.found.append(Transition(kind, whole[self.row], whole, solution))

    def grid(self, arcs: Sequence[Arc]) -> Array:
        """Values of the parameter all over the range, and closer together at the ends of arcs."""
        ends = np.array([end for arc in arcs for end in (arc.low, arc.high)])
        ends = ends[~np.isin(ends, self.span)]
        widths = ends if self.is_logarithmic else np.full(len(ends), np.ptp(self.span))
        steps = np.outer(widths, np.concatenate([_NEAR_AN_END, -_NEAR_AN_END]))
        places = np.append(self._place(np.linspace(0, 1, _GRID)), ends[:, None] + steps)
        turns = np.unique(ends)
        gaps = np.diff(turns) * (np.diff(turns) > _SAME**2 * np.ptp(self.span))
        places = np.append(places, turns[:-1, None] + np.outer(gaps, _WITHIN_A_GAP))
        return np.unique(places[(self.span[0] <= places) & (places <= self.span[1])])

    def _split(self, arc: Arc) -> list[Arc]:
        """An arc of trivial solutions, cut where its Jacobian across the subspace is singular."""
        tracer, space, cuts = arc.tracer, arc.tracer.space, []
        roots = arc.at(self.grid([arc]))
        points = roots.point[:, roots.found]
        for block in diagonal_blocks(space.transverse(self.positive)):
            if block.has(sympy.nan, sympy.oo, -sympy.oo):
                at = ", ".join(f"{name} = {value}" for name, value in space.pinned)
                is_steep = block.rows == 1 and block[0].is_infinite
                self.doubts += [] if is_steep else [f"The slope at {at} is not known."]
                continue
            determinant = block.det(method="berkowitz")
            values, errors = (x[0] for x in space.system.values_of([determinant], points))
            signs = np.sign(values) * (abs(values) > NOISE * errors)
            system = transitions.extended(tracer.curve, [], [*tracer.curve.residuals, determinant])
            is_near = (signs[:-1] * signs[1:] <= 0) & (signs[:-1] != signs[1:])
            for k in np.flatnonzero(is_near & np.isfinite(np.diff(values))):
                share = values[k] / (values[k] - values[k + 1])
                guess = (points[:, k] + share * (points[:, k + 1] - points[:, k]))[
                    tracer.from_system
                ]
                exact, width = (
                    transitions.solved(system, guess),
                    np.ptp(points[:, k : k + 2], axis=1),
                )
                step = width[tracer.from_system][tracer.row]
                if exact and abs(exact.point[tracer.row] - guess[tracer.row]) <= step:
                    self._add("bifurcation", tracer, exact)
                    cuts.append(exact.point[tracer.row])
                elif 0 < k < len(values) - 2:
                    place = f"{self.parameter} = {guess[tracer.row]:.5g}"
                    self.doubts.append(f"The Jacobian is singular near {place}.")
        return arc.cut(cuts)

    @functools.cached_property
    def samples(self) -> list[SampledArc]:
        """Each arc on the common grid and at its own knots, ordered by the first unknown."""
        places, found = self.grid(self.arcs), []
        for arc in self.arcs:
            own = [knot.point[arc.tracer.row] for knot in arc.knots if not knot.kind]
            space, here = arc.tracer.space, np.union1d(places, own)
            roots = arc.at(here)
            whole, error = space.embedded(roots.point), np.zeros((len(self._point), len(here)))
            error[space.free_rows] = roots.error
            found.append(SampledArc(arc, here, np.where(roots.found, whole, np.nan), error))

        def position(samples: SampledArc) -> tuple[float, float]:
            arc = samples.arc
            middle = arc.tracer.space.embedded(arc.guess(np.array([(arc.low + arc.high) / 2])))
            return middle[0, 0], arc.low

        return sorted(found, key=position)
