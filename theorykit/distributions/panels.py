"""Means of functions with poles, over a density or many values, for a batch of problems at once.

A law is cut into panels, each with a rule of its own. A problem halves the panels that lie near
its poles, which may be complex. All numbers are of one `Arithmetic`, floats or precise.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from theorykit.numerics.arithmetic import Arithmetic, Array

# Called with the problem of each point, and a row of the points for each input of the law. It
# gives a row of values for each mean, and of errors for the first few.
Integrand = Callable[[Array, Array], tuple[Array, Array]]

_POINTS_AT_ONCE, _MOST_SPLITS = 50_000, 300
# In units of the rounding error; and the accuracy of the means whose errors are not asked for.
_TOLERANCE, _ROUGH = 16, 1e-7


class Panel(ABC):
    """A part of a law. The panels of one law all have equally many points."""

    # A row for each input that the law gives the integrand.
    points: Array
    # Weights that give the size of the terms, and rows of weights whose sums estimate the error.
    rough_weights: Array
    probes: Array

    @property
    def weights(self) -> Array:
        return self.rough_weights

    @abstractmethod
    def split(self) -> Sequence[Panel]:
        """Its halves, or nothing if it is too thin."""

    @functools.cached_property
    def halves(self) -> Sequence[Panel]:
        return self.split()


def panel_means(
    panels: Sequence[Panel],
    integrand: Integrand,
    count: int,
    arithmetic: Arithmetic,
    accepted: list[Panel] | None = None,
) -> tuple[Array, Array]:
    """The means for `count` problems, a row for each, and the errors of the first few.

    A mean that the panels cannot resolve is NaN. The panels that served are put in `accepted`.
    """
    pending = [(panel, np.arange(count)) for panel in panels]
    splits, pairs_at_once = np.zeros(count), max(1, _POINTS_AT_ONCE // panels[0].points.shape[1])
    totals: list[Array] = []
    while pending:
        taken, pending = _first(pending, pairs_at_once)
        owners = np.concatenate([own for _, own in taken])
        which = np.repeat(np.arange(len(taken)), [len(own) for _, own in taken])
        points, rough, probes = (
            np.array([getattr(panel, name) for panel, _ in taken])[which]
            for name in ("points", "rough_weights", "probes")
        )
        flat = np.moveaxis(points, 1, 0).reshape(points.shape[1], -1)
        values, errors = (
            part.reshape(len(part), *rough.shape)
            for part in integrand(np.repeat(owners, rough.shape[1]), flat)
        )
        checked = len(errors)
        sizes, noise = ((part * abs(rough)).sum(axis=2) for part in (_size(values), errors))
        gaps = _size((values[:, :, None] * probes).sum(axis=3)).sum(axis=2)
        totals = totals or [np.zeros((len(x), count), x.dtype) for x in (values, noise, sizes)]
        means, total_error, scale = totals
        is_done = np.zeros(len(owners), dtype=bool)
        for _ in range(2):  # The panels that pass first set the scale for the lighter ones.
            allowed = (sizes + scale[:, owners]) * _ROUGH
            allowed[:checked] = (
                allowed[:checked] * (arithmetic.eps * _TOLERANCE / _ROUGH) + noise * 4
            )
            passes = ((gaps <= allowed) & (sizes < np.inf)).all(axis=0) & ~is_done
            np.add.at(scale.T, owners[passes], sizes[:, passes].T)
            is_done |= passes
        np.add.at(splits, owners[~is_done], 1)
        splits[
            owners[~(sizes < np.inf).any(axis=0) & ~(_size(values) < np.inf).any(axis=(0, 2))]
        ] += _MOST_SPLITS / 8
        for index, (panel, own) in enumerate(taken):
            rows = np.flatnonzero(which == index)
            if len(done := rows[is_done[rows]]):
                weights = panel.weights
                means[:, owners[done]] += (values[:, done] * weights).sum(axis=2)
                terms = errors[:, done] + _size(values[:checked, done]) * (2 * arithmetic.eps)
                total_error[:, owners[done]] += gaps[:checked, done] + (terms * abs(weights)).sum(
                    axis=2
                )
                if accepted is not None:
                    accepted.append(panel)
            if len(left := own[~is_done[rows] & (splits[own] <= _MOST_SPLITS)]):
                pending += [(half, left) for half in panel.halves]
                splits[left] += 0 if panel.halves else np.inf
    means, total_error, _ = totals
    lost: Any = np.nan if arithmetic.ctx is None else arithmetic.ctx.nan
    means[:, splits > _MOST_SPLITS] = total_error[:, splits > _MOST_SPLITS] = lost
    return means, total_error


def _size(values: Array) -> Array:
    """About the modulus. mpmath would take a square root for each complex number."""
    return _precise_size(values) if values.dtype == object else abs(values)


_precise_size = np.frompyfunc(lambda x: abs(x.real) + abs(x.imag) if x.imag else abs(x.real), 1, 1)
_Pending = list[tuple[Panel, Array]]


def _first(pending: _Pending, pairs: int) -> tuple[_Pending, _Pending]:
    """So many (panel, problem) pairs from the front, and the rest."""
    for index, (panel, owners) in enumerate(pending):
        if len(owners) > pairs:
            taken = [*pending[:index], (panel, owners[:pairs])] if pairs else pending[:index]
            return taken, [(panel, owners[pairs:]), *pending[index + 1 :]]
        pairs -= len(owners)
    return pending, []
