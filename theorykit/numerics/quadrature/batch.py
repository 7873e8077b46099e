"""Many Gaussian means at once, in float64, each on panels of its own and with its error."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from theorykit.caching import cached

Array = np.ndarray[Any, np.dtype[Any]]

# The density is about to underflow here.
REACH = 37.0
_EDGES = np.array([-REACH, -14, -9, -6, -3, 0, 3, 6, 9, 14, REACH])
_COARSE, _FINE = 14, 18
_PROBES = np.linspace(-1, 1, 9)
_TOLERANCE = 2e-13
_ROUNDING = 8 * np.finfo(float).eps
_UNDERFLOW = 1e-280
_MOST_PANELS = 2_000
_MEANS_AT_ONCE = 512
_PANELS_AT_ONCE = 1_024


@dataclass(frozen=True)
class Batch:
    """E f(x, *parameters) for a standard normal x. Each function takes arrays that broadcast.

    `integrand` gives values and their errors; `cuts` gives, from the parameters alone, the x of
    kinks and jumps; `is_resolved` tells from a row of points that nothing narrow is between them.
    """

    integrand: Callable[..., tuple[Array, ...]]
    cuts: Sequence[Callable[..., Array]]
    is_resolved: Callable[..., Array]

    def __call__(self, *parameters: Array) -> tuple[Array, ...]:
        """The means, their errors (infinite where float64 did not do), and the means of |f|."""
        shape = np.broadcast_shapes(*(np.shape(array) for array in parameters))
        views = [np.broadcast_to(array, shape) for array in parameters]
        results = np.empty((3, int(np.prod(shape))))
        with np.errstate(all="ignore"):
            for start in range(0, results.shape[1], _MEANS_AT_ONCE):
                block = results[:, start : start + _MEANS_AT_ONCE]
                rows = [view.flat[start : start + _MEANS_AT_ONCE] for view in views]
                block[:] = self._means(rows, block.shape[1])
        return tuple(row.reshape(shape) for row in results)

    def _means(self, parameters: list[Array], count: int) -> tuple[Array, Array, Array]:
        def by_owner(owners: Array, weights: Array | None = None) -> Array:
            return np.bincount(owners, weights, count)

        low, high, owner = self._first_panels(parameters, count)
        value, mass, used = np.zeros((3, count))
        error = self._beyond_reach(parameters, count)
        while len(owner):
            is_thin = high - low < _ROUNDING * np.maximum(np.abs(low), 1e-6)
            is_ready = is_thin | _in_slices(self._probed, low, high, owner, parameters)
            ready = np.flatnonzero(is_ready)
            sums, gaps, sizes, inherited = _in_slices(
                self._summed, low[ready], high[ready], owner[ready], parameters
            )
            scale = mass + by_owner(owner[ready], sizes)
            gaps = np.where(is_thin[ready], sizes, gaps)
            # A NaN passes this test, and then spoils its mean at once.
            is_done = is_thin[ready] | ~(gaps > _TOLERANCE * scale[owner[ready]] + 2 * inherited)
            for total, parts in ((value, sums), (mass, sizes), (error, gaps + inherited)):
                total += by_owner(owner[ready[is_done]], parts[is_done])
            used += by_owner(owner)
            error[(used > _MOST_PANELS) | ~np.isfinite(error + value)] = np.inf
            is_left = np.isfinite(error[owner])
            is_left[ready[is_done]] = False
            low, high, owner = low[is_left], high[is_left], np.tile(owner[is_left], 2)
            middle = (low + high) / 2
            low, high = np.concatenate([low, middle]), np.concatenate([middle, high])
        return value, error + _ROUNDING * mass + _UNDERFLOW, mass

    def _first_panels(self, parameters: list[Array], count: int) -> tuple[Array, Array, Array]:
        cuts = [np.broadcast_to(cut(*parameters), count) for cut in self.cuts]
        edges = np.column_stack([np.broadcast_to(_EDGES, (count, len(_EDGES))), *cuts])
        edges = np.sort(np.clip(np.nan_to_num(edges), -REACH, REACH), axis=1)
        owner, index = np.nonzero(np.diff(edges, axis=1))
        return edges[owner, index], edges[owner, index + 1], owner

    def _beyond_reach(self, parameters: list[Array], count: int) -> Array:
        ends = np.broadcast_to([-REACH, REACH], (count, 2))
        values, _ = self.integrand(ends, *(array[:, None] for array in parameters))
        return REACH * (np.abs(values) * _density(ends)).sum(axis=1)

    def _probed(self, centre: Array, radius: Array, *parameters: Array) -> Array:
        # Just inside the ends, where a jump may sit.
        x = centre + radius * (1 - 1e-9) * _PROBES
        return np.broadcast_to(self.is_resolved(x, *parameters), len(x))

    def _summed(self, centre: Array, radius: Array, *parameters: Array) -> Array:
        nodes, coarse, fine = _rules()
        x = centre + radius * nodes
        values, errors = self.integrand(x, *parameters)
        weights = radius * _density(x)
        terms = values * weights
        inherited = (errors * weights) @ fine
        return np.array(
            [terms @ fine, np.abs(terms @ (fine - coarse)), np.abs(terms) @ fine, inherited]
        )


def _in_slices(
    function: Callable[..., Array], low: Array, high: Array, owner: Array, parameters: list[Array]
) -> Array:
    """`function(centre, radius, *parameters)` on columns short enough to stay in the cache."""
    results = []
    for start in range(0, max(len(owner), 1), _PANELS_AT_ONCE):
        left, right, index = (a[start : start + _PANELS_AT_ONCE, None] for a in (low, high, owner))
        own = (array[index] for array in parameters)
        results.append(function((left + right) / 2, (right - left) / 2, *own))
    return np.concatenate(results, axis=-1)


def _density(x: Array) -> Array:
    return np.exp(-0.5 * x * x) / np.sqrt(2 * np.pi)


@cached(64)
def _rules() -> tuple[Array, Array, Array]:
    """The nodes of two Gauss-Legendre rules, and the weights of each on all those nodes."""
    (few, coarse), (many, fine) = map(np.polynomial.legendre.leggauss, (_COARSE, _FINE))
    return np.append(few, many), np.append(coarse, 0 * fine), np.append(0 * coarse, fine)
