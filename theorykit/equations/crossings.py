"""First-order transitions: where the solution with the largest potential jumps to another arc."""

from __future__ import annotations

import dataclasses

import numpy as np
import sympy

from theorykit.equations import transitions
from theorykit.equations.arclength import Arc
from theorykit.equations.branch_search import BranchSearch, Transition
from theorykit.equations.newton import NOISE
from theorykit.equations.solution import Origin
from theorykit.errors import ConvergenceError
from theorykit.formulas.symbols import substitute
from theorykit.means.node import GaussianIntegral
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.evaluate import is_proved_zero

_SAME, _MIRRORED = 1e-9, 1e-5


def potential_bounds(origin: Origin, whole: Array) -> Array:
    """The least and the most that the potential can be at each whole point; −inf for a NaN."""
    bounds, exists = np.full((2, whole.shape[1]), -np.inf), np.isfinite(whole).all(axis=0)
    if exists.any():
        values, errors = origin.system.values_of([origin.potential], whole[:, exists])
        spread = NOISE * errors[0] + 1e-12 * abs(values[0])
        found = np.array([values[0] - spread, values[0] + spread])
        bounds[:, exists] = np.where(np.isnan(found), -np.inf, found)
    return bounds


def crossings(search: BranchSearch) -> list[Transition]:
    """The crossings among the arcs that the search has found."""
    if search.origin.potential is None:
        return []
    places, arcs = search.grid(search.arcs), [samples.arc for samples in search.samples]
    points = [samples.whole[:, np.isin(samples.places, places)] for samples in search.samples]
    least, most = np.stack([potential_bounds(search.origin, x) for x in points], axis=1)
    found: list[Transition] = []
    leader = int(np.argmax(least[:, 0]))
    for k in range(1, len(places)):
        if least[(best := int(np.argmax(least[:, k]))), k] > most[leader, k]:
            # It is no crossing if the leader has ended, or if its rival has never been behind.
            was_behind = np.flatnonzero(
                (least[leader] > most[best])[:k] & (most[best, :k] > -np.inf)
            )
            if most[leader, k] > -np.inf and len(was_behind):
                found += _crossed(search, arcs[leader], arcs[best], places[[was_behind[-1], k]])
            leader = best
    return found


def _crossed(search: BranchSearch, before: Arc, after: Arc, between: Array) -> list[Transition]:
    """Where the potentials of two arcs are equal, `between` two values of the parameter."""
    origin, one, other = search.origin, before.tracer, after.tracer
    copy, names = other.space.system.renamed("_after")
    first, second = (tracer.space.restricted(origin.potential) for tracer in (one, other))
    residuals = [*one.curve.residuals, *copy.residuals, first - substitute(second, names)]
    system = transitions.extended(one.curve, copy.unknowns, residuals)
    guesses = [arc.guess(between.mean(keepdims=True))[:, 0] for arc in (before, after)]
    guess = np.insert(guesses[0][one.from_system], one.row + 1, guesses[1][: other.row])
    exact = transitions.solved(system, guess)
    if exact is None or not between[0] <= (place := exact.point[one.row]) <= between[1]:
        raise ConvergenceError(
            f"The equilibrium changes its branch between {search.parameter} = {between[0]:.6g} and "
            f"{between[1]:.6g}, but the crossing could not be solved for."
        )
    arcs = [before, after, *(arc for arc in search.arcs if arc not in (before, after))]
    there = np.hstack([_whole_point(arc, place) for arc in arcs])
    least, most = potential_bounds(origin, there)
    if least.max() > most[:2].max() + _SAME * abs(least.max()):
        third = arcs[np.argmax(least)]  # It leads for less than a step of the grid.
        return [
            *_crossed(search, before, third, np.array([between[0], place])),
            *_crossed(search, third, after, np.array([place, between[1]])),
        ]
    pinned = dict(one.space.pinned) | {f"{name}_after": x for name, x in other.space.pinned}
    point, zero = exact.point, {search.parameter.name: sympy.S.Zero}
    if abs(place) < _SAME * np.ptp(search.span) and (flipped := _symmetry(origin, zero, there)):
        # No number of digits could show that the parameter is 0, as it is for a magnet.
        origin = dataclasses.replace(origin, values={**origin.values, **zero})
        pinned |= zero | {f"{name}_after": x for name, x in flipped.items()}
        system, place = one.space.system, 0.0
    return [
        Transition("crossing", place, there[:, 0], origin.at(system, point, pinned, "crossing"))
    ]


def _whole_point(arc: Arc, place: float) -> Array:
    roots = arc.at(np.array([place]))
    return np.where(roots.found, arc.tracer.space.embedded(roots.point), np.nan)


def _symmetry(origin: Origin, zero: dict[str, sympy.Expr], there: Array) -> dict[str, sympy.Expr]:
    """The changes of sign that take the first point to the second, if they keep the system."""
    unknowns, values = origin.system.unknowns, {**origin.values, **zero}
    before, after = there[: len(unknowns), :2].T
    if not np.allclose(abs(before), abs(after), rtol=_MIRRORED, atol=0):
        return {}
    flipped = {
        x.name: -x if a * b < 0 else x for x, a, b in zip(unknowns, before, after, strict=True)
    }

    def keeps(formula: sympy.Expr, signs: tuple[int, ...]) -> bool:
        plain = substitute(formula, values)
        changed = substitute(plain, flipped)
        means = changed.atoms(GaussianIntegral) - plain.atoms(GaussianIntegral)
        forms = (changed, changed.xreplace({mean: _mirrored(mean, plain) for mean in means}))
        return any(is_proved_zero(form - sign * plain) for form in forms for sign in signs)

    is_symmetric = all(keeps(residual, (1, -1)) for residual in origin.system.residuals)
    return flipped if is_symmetric and keeps(origin.potential, (1,)) else {}


def _mirrored(mean: GaussianIntegral, original: sympy.Expr) -> sympy.Expr:
    """`mean` as ± a mean of `original`, if changing the signs of its variables makes it one."""
    integrand = mean.integrand.xreplace({x: -x for x in mean.variables})
    for other in original.atoms(GaussianIntegral):
        for sign in (1, -1) if other.args[1:] == mean.args[1:] else ():
            if is_proved_zero(integrand - sign * other.integrand):
                return sign * other
    return mean
