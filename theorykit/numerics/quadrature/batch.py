"""Many Gaussian means at once, in float64, each on panels of its own and with its error."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from theorykit.caching import cached
from theorykit.formulas.number_types import Array

# The density is about to underflow here.
REACH = 37.0
_EDGES = np.array([-REACH, -14, -9, -6, -3, 0, 3, 6, 9, 14, REACH])
_COARSE, _FINE = 14, 18
_TOLERANCE = 2e-13
_ROUNDING = 8 * np.finfo(float).eps
_UNDERFLOW = 1e-280
# After so many halvings, the rules may differ only by the rounding noise of the integrand.
_ROUNDS_WITHOUT_NOISE = 2
# Around a bend, each panel is this many times as far from it as the one before.
_GRADING, _MOST_GRADES = 3.0, 40
_MOST_PANELS = 2_000
_MEANS_AT_ONCE = 512
_PANELS_AT_ONCE = 512


class Landmarks(NamedTuple):
    """The places of kinks and jumps, and the centre and width of each place where f bends."""

    cuts: Sequence[Array]
    centres: Sequence[Array]
    widths: Sequence[Array]


@dataclass(frozen=True)
class Batch:
    """E f(x, *parameters) for a standard normal x. Each function takes arrays that broadcast.

    `integrand` returns the values, their errors (or None), and for each row of points whether it is
    resolved, that is, no narrow feature can lie between them. `landmarks` depends on the parameters
    alone.
    """

    integrand: Callable[..., tuple[Array, Array | None, Array | bool]]
    landmarks: Callable[..., Landmarks]

    def __call__(self, *parameters: Array) -> tuple[Array, Array]:
        """The means and their errors, which are infinite where float64 was not enough."""
        shape = np.broadcast_shapes(*map(np.shape, parameters))
        with np.errstate(all="ignore"):
            if (count := math.prod(shape)) == 1:
                found = self._means([np.float64(np.ravel(x)[0]) for x in parameters], 1)
                return found[0].reshape(shape), found[1].reshape(shape)
            views = [np.broadcast_to(x, shape) if np.ndim(x) else x for x in parameters]
            results = np.empty((2, count))
            for start in range(0, count, _MEANS_AT_ONCE):
                block = slice(start, start + _MEANS_AT_ONCE)
                rows = [view.flat[block] if np.ndim(view) else view for view in views]
                results[:, block] = self._means(rows, len(results[0, block]))
        return results[0].reshape(shape), results[1].reshape(shape)

    def _means(self, parameters: list[Any], count: int) -> tuple[Array, Array]:
        low, high, owner = self._first_panels(parameters, count)
        value, error, mass, used = np.zeros((4, count))
        for rounds in itertools.count():
            sums, gaps, sizes, inherited, is_resolved = self._summed(
                low, high, owner, parameters, with_noise=rounds >= _ROUNDS_WITHOUT_NOISE
            )
            is_thin = high - low < _ROUNDING * np.maximum(np.abs(low), 1e-6)
            scale = mass + np.bincount(owner, sizes * is_resolved, count)
            gaps = np.where(is_thin, sizes, gaps)
            is_close = gaps <= _TOLERANCE * scale[owner] + 2 * inherited
            # A panel with a NaN is not refined, and makes the error of its mean infinite.
            is_done = is_thin | (is_resolved > 0) & is_close | ~np.isfinite(gaps)
            kept = slice(None) if (is_last := is_done.all()) else is_done
            for total, parts in ((value, sums), (mass, sizes), (error, gaps + inherited)):
                total += np.bincount(owner[kept], parts[kept], count)
            if is_last:
                break
            used += np.bincount(owner, None, count)
            error[used > _MOST_PANELS] = np.inf
            if not (is_left := ~is_done & np.isfinite(error[owner])).any():
                break
            low, high, owner = low[is_left], high[is_left], np.tile(owner[is_left], 2)
            middle = (low + high) / 2
            low, high = np.concatenate([low, middle]), np.concatenate([middle, high])
        # A tiny or huge value is exp(u) for a large |u|, and has |u| times the rounding error.
        error += _ROUNDING * mass * (1 + abs(np.log(mass + _UNDERFLOW)) / 2) + _UNDERFLOW
        return value, np.where(np.isfinite(error + value), error, np.inf)

    def _first_panels(self, parameters: list[Any], count: int) -> tuple[Array, Array, Array]:
        cuts, centres, widths = self.landmarks(*parameters)
        columns = [_EDGES, *(np.reshape(cut, (-1, 1)) for cut in cuts)]
        for centre, width in zip(centres, widths, strict=True):
            if (least := np.fmin.reduce(width, axis=None)) < 1:
                grades = min(math.log(2 / max(least, 1e-300), _GRADING), _MOST_GRADES)
                offsets = np.reshape(width, (-1, 1)) * _graded(math.ceil(grades))
                is_used = (abs(offsets) < 2.5) & (np.reshape(width, (-1, 1)) < 1)
                columns.append(np.where(is_used, np.reshape(centre, (-1, 1)) + offsets, 0))
        edges = np.empty((count, sum(column.shape[-1] for column in columns)))
        start = 0
        for column in columns:
            edges[:, start : (start := start + column.shape[-1])] = column
        edges = np.fmin(np.fmax(edges, -REACH), REACH)
        edges.sort(axis=1)
        owner, index = np.nonzero(edges[:, 1:] > edges[:, :-1])
        return edges[owner, index], edges[owner, index + 1], owner

    def _summed(
        self, low: Array, high: Array, owner: Array, parameters: list[Any], *, with_noise: bool
    ) -> Array:
        """Five rows of results, with a column for each panel.

        They are the sum, its difference from a coarser rule, Σ|terms|, the error from the integrand
        and the tails, and whether the panel is resolved. Panels are taken in blocks that fit the
        CPU cache.
        """
        nodes, fine, difference = _rules()
        results = np.zeros((5, len(owner)))
        for start in range(0, len(owner), _PANELS_AT_ONCE):
            rows = slice(start, start + _PANELS_AT_ONCE)
            left, right = low[rows, None], high[rows, None]
            radius = (right - left) / 2
            x = (left + radius) + radius * nodes
            own = [p[owner[rows], None] if p.ndim else p for p in parameters]
            values, errors, results[4, rows] = self.integrand(x, *own)
            # A second difference over so short a step measures only rounding noise.
            if with_noise and errors is None:
                beside = (self.integrand(x + side * radius, *own)[0] for side in (-5e-10, 5e-10))
                errors = abs(sum(beside) - 2 * values) / 2
            weights = np.exp(-0.5 * x * x) * radius
            terms = values * weights
            sizes = np.abs(terms)
            results[:3, rows] = terms @ fine, np.abs(terms @ difference), sizes @ fine
            # Estimate the tails beyond ±REACH from the outermost values.
            beyond = sizes[:, 0] * (left[:, 0] == -REACH) + sizes[:, -1] * (right[:, 0] == REACH)
            results[3, rows] = beyond * REACH / radius[:, 0]
            if errors is not None:
                results[3, rows] += (errors * weights) @ fine
        return results


@cached(64)
def _graded(count: int) -> Array:
    distances = 1.3 * _GRADING ** np.arange(count)
    return np.concatenate([-distances, [0], distances])


@cached(1)
def _rules() -> tuple[Array, Array, Array]:
    """The nodes of two Gauss-Legendre rules, the finer one's weights, and their difference.

    The first and last nodes have no weight. They lie just inside the ends, where a jump may sit.
    """
    (few, coarse), (many, fine) = map(np.polynomial.legendre.leggauss, (_COARSE, _FINE))
    nodes = np.concatenate([[1e-9 - 1], few, many, [1 - 1e-9]])
    weights = np.pad(np.append(0 * coarse, fine), 1), np.pad(np.append(-coarse, fine), 1)
    return nodes, *(w / math.sqrt(2 * math.pi) for w in weights)  # type: ignore[return-value]
