"""Means of functions with poles, over a density or many values, for a batch of problems at once.

A law is cut into panels, each with a rule of its own. A problem halves the panels that lie near
its poles, which may be complex. All numbers are of one `Arithmetic`, floats or precise.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from theorykit.numerics.arithmetic import Arithmetic, Array
from theorykit.numerics.quadrature.halving import Trial, integrate_by_halving

# Called with the problem of each point, and a row of the points for each input of the law. It
# gives a row of values for each mean, and of errors for the first few.
Integrand = Callable[[Array, Array], tuple[Array, Array]]

_POINTS_AT_ONCE, _PAIRS_AT_ONCE, _MOST_HALVINGS = 50_000, 20_000, 300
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
    rule, blocks = _LawRule(panels, integrand, arithmetic, accepted), []
    step = max(_PAIRS_AT_ONCE // len(panels), 1)
    for rule.first in range(0, count, step):
        own = min(step, count - rule.first)
        owners, numbers = np.divmod(np.arange(own * len(panels)), len(panels))
        blocks.append(integrate_by_halving(rule, numbers, owners, own))
    means, errors, _, is_lost = (np.concatenate(x, axis=-1) for x in zip(*blocks, strict=True))
    means[:, is_lost] = errors[:, is_lost] = arithmetic.ctx.nan if arithmetic.ctx else np.nan
    return means, errors


class _LawRule:
    """The rules that the panels of a law carry. A panel is known by its position in `panels`."""

    most_halvings = _MOST_HALVINGS

    def __init__(
        self,
        panels: Sequence[Panel],
        integrand: Integrand,
        arithmetic: Arithmetic,
        accepted: list[Panel] | None,
    ) -> None:
        self.panels, self.integrand, self.accepted = list(panels), integrand, accepted
        self.eps = arithmetic.eps
        self.panels_at_once = max(_POINTS_AT_ONCE // panels[0].points.shape[1], 1)
        self.first = 0  # The problem from which the owners are counted.
        self.children: dict[int, range] = {}

    def _gathered(self, numbers: Array, *names: str) -> list[Array]:
        distinct, which = np.unique(numbers, return_inverse=True)
        return [np.array([getattr(self.panels[k], x) for k in distinct])[which] for x in names]

    def trial(self, panels: Array, owners: Array, is_early: bool) -> Trial:
        points, rough, probes = self._gathered(panels, "points", "rough_weights", "probes")
        flat = points.swapaxes(0, 1).reshape(points.shape[1], -1)
        values, errors = (
            part.reshape(len(part), *rough.shape)
            for part in self.integrand(np.repeat(owners + self.first, rough.shape[1]), flat)
        )
        checked, magnitudes = len(errors), _size(values)
        sizes = (magnitudes * abs(rough)).sum(axis=2)
        gaps = _size((values[:, :, None] * probes).sum(axis=3)).sum(axis=2)
        noise, tolerance = np.zeros_like(sizes), np.full((len(sizes), 1), _ROUGH, sizes.dtype)
        noise[:checked] = (errors * abs(rough)).sum(axis=2) * 2
        tolerance[:checked] = self.eps * _TOLERANCE
        # One node may hit a pole, but halving cannot help a panel that has no value anywhere.
        has_values = np.asarray((magnitudes < np.inf).any(axis=(0, 2)))

        def sums(kept: Array | slice) -> tuple[Array, Array]:
            (weights,) = self._gathered(panels[kept], "weights")
            weights = weights.reshape(-1, rough.shape[1])
            if self.accepted is not None:
                self.accepted += [self.panels[k] for k in panels[kept]]
            terms = errors[:, kept] + magnitudes[:checked, kept] * (2 * self.eps)
            error = gaps[:checked, kept] + (terms * abs(weights)).sum(axis=2)
            return (values[:, kept] * weights).sum(axis=2), error

        return Trial(gaps, sizes, noise, tolerance, has_values, sums)

    def halves(self, panels: Array, trial: Trial, failed: Array) -> tuple[Array, Array]:
        parents = failed[trial.is_resolved[failed]]
        for number in set(panels[parents].tolist()) - self.children.keys():
            halves = self.panels[number].halves
            self.children[number] = range(len(self.panels), len(self.panels) + len(halves))
            self.panels += halves
        pairs = [(half, k) for k in parents for half in self.children[panels[k]]]
        numbers, parents = np.array(pairs, dtype=int).reshape(-1, 2).T
        return numbers, parents


def _size(values: Array) -> Array:
    """About the modulus. mpmath would take a square root for each complex number."""
    return _precise_size(values) if values.dtype == object else abs(values)


_precise_size = np.frompyfunc(lambda x: abs(x.real) + abs(x.imag) if x.imag else abs(x.real), 1, 1)
