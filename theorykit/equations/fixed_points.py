"""All the solutions of a system at given parameters, and the equilibrium among them."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.definitions.definition import Values
from theorykit.equations.bounded import BoundedSystem
from theorykit.equations.branches import Branch, Located, Task, named, shown
from theorykit.equations.crossings import potential_bounds
from theorykit.equations.extremes import extreme_roots
from theorykit.equations.newton import NOISE
from theorykit.equations.search import solutions
from theorykit.equations.solution import Origin, Solution
from theorykit.equations.subspaces import Pairs, subspaces
from theorykit.errors import ConvergenceError, InputError, TheoryError
from theorykit.numerics.arithmetic import Array, Precise
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.precision import context
from theorykit.reading.numbers import exact

_END_BITS = 160


def fixed_points(origin: Origin) -> list[tuple[Solution, Array]]:
    """Each solution in the domain, with its whole point in floats, in order."""
    system, values = origin.system, origin.values
    if any(x.has(sympy.I, sympy.oo, -sympy.oo) for x in values.values()):
        raise InputError("A domain is searched only at finite real parameters. Give start=.")
    spaces, point, found = subspaces(system, values), system.point(values), []
    roots, limit = solutions(spaces, point)
    for space in spaces:
        own, pinned = [(x, error) for each, x, error in roots if each is space], dict(space.pinned)
        for root in (x for x, error in own if _is_inside(space.system, x, error, values)):
            found.append((origin.at(space.system, root, pinned), space.embedded(root[:, None])))
        for branch in extreme_roots(space.system, values, own):
            root = point[space.free_rows]
            root[: len(branch.start), 0] = branch.start
            solution = origin.at(space.system, root[:, 0], pinned, branch=branch)
            found.append((solution, space.embedded(root)))
    note = (
        f"The equations hold in the limit {limit}, but have no value there, so it is not listed as "
        "a solution. Move a parameter off its extreme value."
    )
    if not found:
        at = " at " + ", ".join(f"{name} = {shown(x, 10)}" for name, x in values.items())
        lacking = f"No solution was found in the domain{at * bool(values)}."
        raise ConvergenceError(note if limit else lacking)
    if limit:
        warnings.warn(note, stacklevel=3)
    pairs = ((solution, whole[:, 0]) for solution, whole in found)
    return sorted(pairs, key=lambda pair: [float(f"{x:.12g}") for x in pair[1]])


def _is_inside(system: BoundedSystem, root: Array, error: Array, values: Values) -> bool:
    """Whether a root is in the domain. Floats cannot tell if it is very close to an end."""
    if not system.margins:
        return True
    margins, rounding = system.values_of(system.margins, root[:, None])
    moved = system.values_of(system.margins, (root + error)[:, None])[0]
    if (margins > NOISE * (abs(moved - margins) + rounding)).all():
        return True
    given = tuple(values[p.name] for p in system.parameters)
    point, error, _ = system.near(root).solution(given, (), _END_BITS)
    return bool(system.equations.is_inside(point, Precise(context(_END_BITS)), error.max())[0])


def equilibrium(origin: Origin) -> tuple[Solution, Array]:
    """The only solution in the domain, or the one with the largest potential."""
    found = fixed_points(origin)
    if origin.potential is not None:
        least, most = potential_bounds(origin, np.array([whole for _, whole in found]).T)
        found = [pair for pair, top in zip(found, most, strict=True) if top >= least.max()]
        if len(found) > 1:
            # Just beside a transition, floats cannot tell which is larger.
            precise = [approximate(s.potential.expr, context(_END_BITS)) for s, _ in found]
            floor = max(value - NOISE * error for value, error in precise)
            found = [
                x
                for x, (top, error) in zip(found, precise, strict=True)
                if top + NOISE * error >= floor
            ]
    if len(found) > 1:
        listed = "; ".join(named(origin.system.unknowns, whole) for _, whole in found[:5])
        tied = "" if origin.potential is None else " with the largest potential"
        raise InputError(
            f"There are {len(found)} solutions{tied} in the domain: {listed}. Choose one with "
            "start=, or get them all from fixed_points()."
        )
    return found[0]


@dataclass(frozen=True)
class Equilibrium(Branch):
    """The `equilibrium`, sought anew at each value of the parameters."""

    system: BoundedSystem
    potential: sympy.Expr | None

    def locate(self, task: Task) -> Located:
        parameters, count = self.system.parameters, len(self.system.unknowns)
        point, failures = task.point.copy(), []
        found, blurred = np.zeros((2, point.shape[1]), dtype=bool)
        ctx, known = task.arithmetic.ctx, getattr(task.arithmetic, "exact", {})
        for column, numbers in enumerate(task.point[count:].T.tolist()):
            given = (
                (p.name, known[p] if p in known else exact(x, p.name, allow_complex=True))
                for p, x in zip(parameters, numbers, strict=True)
            )
            try:
                solution, whole = _equilibrium_at(self, tuple(given))
            except TheoryError as failure:
                failures.append(failure)
                continue
            found[column], extra_bits = True, solution._extra_bits
            blurred[column] = extra_bits > 0 and ctx is None
            point[:count, column] = whole[:count]
            if ctx is not None:
                finer = context(ctx.prec + extra_bits)
                point[:count, 0] = [approximate(q.expr, finer).value for q in solution.values()]
        return Located(point, found, blurred, lambda: failures[0], extra_bits if found[0] else 0)


@cached(256)
def _equilibrium_at(branch: Equilibrium, values: Pairs) -> tuple[Solution, Array]:
    return equilibrium(Origin(branch.system, dict(values), {}, branch.potential))
