"""All the solutions of a system at given parameters, and the equilibrium among them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from theorykit.definitions.definition import Values
from theorykit.equations.bounded import BoundedSystem
from theorykit.equations.branches import named, shown
from theorykit.equations.crossings import potential_bounds
from theorykit.equations.search import solutions
from theorykit.equations.solution import Origin, Solution
from theorykit.equations.subspaces import subspaces
from theorykit.errors import ConvergenceError, InputError
from theorykit.numerics.arithmetic import Array, Precise
from theorykit.numerics.precision import context

if TYPE_CHECKING:
    pass

_NEAR_AN_END, _END_BITS = 1e-11, 160


def fixed_points(origin: Origin) -> list[tuple[Solution, Array]]:
    """Each solution in the domain, with its whole point in floats, in order."""
    system = origin.system
    found = []
    for space, root in solutions(subspaces(system, origin.values), system.point(origin.values)):
        if _is_inside(space.system, root, origin.values):
            whole = space.embedded(root[:, None])[:, 0]
            found.append((origin.at(space.system, root, dict(space.pinned)), whole))
    if not found:
        at = " at " + ", ".join(f"{name} = {shown(x, 10)}" for name, x in origin.values.items())
        raise ConvergenceError(f"No solution was found in the domain{at * bool(origin.values)}.")
    return sorted(found, key=lambda pair: [float(f"{x:.12g}") for x in pair[1]])


def _is_inside(system: BoundedSystem, root: Array, values: Values) -> bool:
    """Whether a root is in the domain. Floats cannot tell if it is very close to an end."""
    if not system.margins():
        return True
    margins = system.values_of(system.margins(), root[:, None])[0]
    if (margins > _NEAR_AN_END * abs(root[: len(system.unknowns)]).max()).all():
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
        listed = "; ".join(named(origin.system.unknowns, whole) for _, whole in found[:5])
        tied = "" if origin.potential is None else " with the largest potential"
        raise InputError(
            f"There are {len(found)} solutions{tied} in the domain: {listed}. Choose one with "
            "start=, or get them all from fixed_points()."
        )
    return found[0]
