"""Float64 grids for a standard normal variable, on which the finite-size formulas are solved.

Their unknowns are functions, with hundreds of values on one fixed grid. So they cannot use the
adaptive quadrature of `numerics`, nor the solver of `equations`, which records a few formulas.

The simulators have grids of their own, so that a check shares no numerics with its formula.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from theorykit.caching import cached
from theorykit.errors import ConvergenceError

Array = NDArray[np.float64]

_WIDEST_REACH = 36  # The density underflows soon after.
_NEWTON_STEPS = 60


def normal_density(z: Array) -> Array:
    return np.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)


def reach(f: Callable[[Array], Array], share: float = 1e-15) -> float:
    """The |z| beyond which both the density φ and f² φ are below this share of their peaks."""
    z = np.linspace(-_WIDEST_REACH, _WIDEST_REACH, 8 * _WIDEST_REACH)
    density = np.exp(-(z**2) / 2)
    with np.errstate(over="ignore", invalid="ignore"):
        energy = (f(z) * np.sqrt(density)) ** 2
    if not np.isfinite(energy).all():
        raise ConvergenceError(
            "An activation is undefined, or grows too fast for float64, where the formula needs "
            "it. Take a smaller step, or an activation that grows more slowly."
        )
    return float(np.abs(z[(density > share) | (energy > share * energy.max())]).max())


def panel_rule(edges: Array, order: int) -> tuple[Array, Array]:
    """Gauss–Legendre nodes and weights between the `edges`, which rise along the last axis."""
    nodes, weights = _unit_rule(order)
    lengths, shape = np.diff(edges)[..., None], (*edges.shape[:-1], -1)
    points = edges[..., :-1, None] + lengths * nodes
    return points.reshape(shape), (lengths * weights).reshape(shape)


def newton_from_above(
    step: Callable[[Array], Array], point: Array, is_last: Callable[[Array, Array], bool]
) -> Array | None:
    """The positive solution of x = f(x) for a concave f, from a `point` above it; None on failure.

    `step(x)` is Newton's step. `is_last(x, step)` says whether it is small enough to stop.
    """
    for _ in range(_NEWTON_STEPS):
        change = step(point)
        earlier, point = point, np.maximum(point + change, point / 1000)
        if is_last(earlier, change):
            return point
    return None


@cached(64)
def _unit_rule(order: int) -> tuple[Array, Array]:
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2
