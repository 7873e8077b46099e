"""Many Gaussian means at once, in float64, each on panels of its own and with its error."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from theorykit.caching import cached
from theorykit.formulas.number_types import Array
from theorykit.formulas.numpy_form import common_shape, flattened
from theorykit.numerics.quadrature.halving import Trial, integrate_by_halving
from theorykit.numerics.quadrature.rules import gauss_pair

# The density is about to underflow here.
REACH = 37.0
_EDGES = np.array([-REACH, -14, -8, -4.5, -1.75, 0, 1.75, 4.5, 8, 14, REACH])
_COARSE, _FINE = 14, 18
_TOLERANCE = 2e-13
_EPS, _UNDERFLOW = 2.0**-52, 1e-280
# Around a bend, each panel is this many times as far from it as the one before.
_GRADING, _MOST_GRADES = 3.0, 40
_MOST_HALVINGS = 1_000
# Blocks of these sizes fit the CPU cache.
_MEANS_AT_ONCE, _PANELS_AT_ONCE = 512, 512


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
    alone. A row starts and ends with its least and its largest point. If f `is_even`,
    only x ≥ 0 is sampled.
    """

    integrand: Callable[..., tuple[Array, Array | None, Array | bool]]
    landmarks: Callable[..., Landmarks]
    is_even: bool = False
    has_inner_means: bool = False

    def __call__(self, *parameters: Array) -> tuple[Array, Array]:
        """The means and their errors, which are infinite where float64 was not enough."""
        shape = common_shape(parameters)
        flat, count = [flattened(np.asarray(x, float), shape) for x in parameters], math.prod(shape)
        values, errors = np.empty(count), np.empty(count)
        with np.errstate(all="ignore"):
            for start in range(0, count, _MEANS_AT_ONCE):
                block = slice(start, start + _MEANS_AT_ONCE)
                rows = [x[block] if x.ndim else x for x in flat]
                values[block], errors[block] = self._means(rows, min(count - start, _MEANS_AT_ONCE))
        return values.reshape(shape), errors.reshape(shape)

    def _means(self, parameters: list[Array], count: int) -> tuple[Array, Array]:
        panels, owners = _first_panels(self.landmarks(*parameters), count, self.is_even)
        rule = _NormalRule(self, parameters)
        value, error, mass, is_lost = integrate_by_halving(rule, panels, owners, count)
        # A tiny or huge value is exp(u) for a large |u|, and has |u| times the rounding error.
        error += 4 * _EPS * mass * (2 + abs(np.log(mass + _UNDERFLOW))) + _UNDERFLOW
        error[is_lost | ~np.isfinite(error + value)] = np.inf
        return value, error


def _first_panels(landmarks: Landmarks, count: int, is_even: bool) -> tuple[Array, Array]:
    """A row with the two ends of each panel, and the mean that it belongs to."""
    columns = [np.asarray(cut).reshape(-1, 1) for cut in landmarks.cuts]
    for centre, width in zip(landmarks.centres, landmarks.widths, strict=True):
        if (least := np.fmin.reduce(width, axis=None)) < 1:
            grades = min(math.log(2 / max(least, 1e-300), _GRADING), _MOST_GRADES)
            widths = np.asarray(width).reshape(-1, 1)
            offsets = widths * _graded(math.ceil(grades))
            is_used = (abs(offsets) < 2.5) & (widths < 1)
            columns.append(np.where(is_used, np.asarray(centre).reshape(-1, 1) + offsets, 0))
    return _cut_at(columns, count, is_even) if columns else _uncut(count, is_even)


def _cut_at(columns: list[Array], count: int, is_even: bool) -> tuple[Array, Array]:
    edges, start = np.empty((count, len(_EDGES) + sum(x.shape[1] for x in columns))), 0
    for column in (_EDGES, *columns):
        edges[:, start : (start := start + column.shape[-1])] = column
    edges = np.fmin(abs(edges) if is_even else np.fmax(edges, -REACH), REACH)
    edges.sort(axis=1)
    owners, index = np.nonzero(edges[:, 1:] > edges[:, :-1])
    return edges[owners[:, None], index[:, None] + (0, 1)], owners


@cached(8)
def _uncut(count: int, is_even: bool) -> tuple[Array, Array]:
    return _cut_at([], count, is_even)


@cached(64)
def _graded(count: int) -> Array:
    distances = 1.3 * _GRADING ** np.arange(count)
    return np.concatenate([-distances, [0], distances])


@dataclass
class _NormalRule:
    """Two Gauss-Legendre rules against the normal density. A panel is a row with its two ends."""

    batch: Batch
    parameters: list[Array]
    panels_at_once: int = sys.maxsize
    most_halvings: int = _MOST_HALVINGS

    def trial(self, panels: Array, owners: Array, is_early: bool) -> Trial:
        results = np.empty((5, len(owners)))
        for start in range(0, len(owners), _PANELS_AT_ONCE):
            rows = slice(start, start + _PANELS_AT_ONCE)
            self._sum(panels[rows], owners[rows], is_early, results[:, rows])
        sums, gaps, sizes, noise, is_resolved = results
        errors = gaps + noise
        return Trial(
            gaps, sizes, noise, _TOLERANCE, is_resolved > 0, lambda at: (sums[at], errors[at])
        )

    def _sum(self, panels: Array, owners: Array, is_early: bool, out: Array) -> None:
        nodes, fine, difference = _rules(self.batch.is_even)
        integrand = self.batch.integrand
        low, high = panels.T
        radius = (high - low) / 2
        centre, radii = low + radius, radius[:, None]
        x = centre[:, None] + radii * nodes
        own = [p[owners, None] if p.ndim else p for p in self.parameters]
        values, errors, out[4] = integrand(x, *own)
        if not (is_early or self.batch.has_inner_means):
            # A second difference over so short a step measures only rounding noise.
            beside = (integrand(x + side * radii, *own)[0] for side in (-5e-10, 5e-10))
            errors = abs(sum(beside) - 2 * values) / 2 + (0 if errors is None else errors)
        density = np.exp(-0.5 * x * x)
        terms = values * density
        sizes = np.abs(terms)
        heights = sizes @ fine
        out[0], out[1] = terms @ fine * radius, abs(terms @ difference) * radius
        out[2] = heights * radius
        # Rounding moves each node, which matters on a panel far shorter than its distance from 0.
        # The tails beyond ±REACH are estimated from the outermost values.
        tails = sizes[:, 0] * (low == -REACH) + sizes[:, -1] * (high == REACH)
        out[3] = heights * abs(centre) * (_EPS / 2) + tails * REACH
        if errors is not None:
            out[3] += (errors * density) @ fine * radius
        if not is_early:  # All of a panel that is too thin to halve counts as error.
            is_thin = radius < 4 * _EPS * np.maximum(abs(centre), 1e-6)
            out[3:, is_thin] += out[2, is_thin] + _UNDERFLOW

    def halves(self, panels: Array, trial: Trial, failed: Array) -> tuple[Array, Array]:
        parents = failed[np.isfinite(trial.gaps + trial.noise)[failed]].repeat(2)
        halves = panels[parents]
        halves[::2, 1] = halves[1::2, 0] = (halves[::2, 0] + halves[::2, 1]) / 2
        return halves, parents


@cached(2)
def _rules(is_even: bool) -> list[Array]:
    """`gauss_pair`, with two more nodes just inside the ends, where a jump may sit."""
    nodes, *weights = gauss_pair(_FINE, _COARSE, None)
    ends = np.concatenate([[1e-9 - 1], nodes, [1 - 1e-9]])
    return [ends, *(np.pad(w, 1) * (1 + is_even) / math.sqrt(2 * math.pi) for w in weights)]
