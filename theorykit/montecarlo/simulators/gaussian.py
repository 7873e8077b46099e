"""The mean of a function of standard normal variables, by stratified importance sampling.

Plain draws miss mass that lies far out or in a narrow place, and then report a small error for a
wrong mean. So the peaks of |f|·density are located first, and draws are sent there too.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from theorykit.montecarlo.sample import Floats

# From points (one a column) to m and e, where the function's value is m·exp(e).
Integrand = Callable[[Floats], tuple[Floats, Floats]]

POINTS = 512
_DRAWS_A_CALL = 10
_START_WIDTHS = 2.0 ** np.arange(8)
_STARTS_A_WIDTH, _CLIMBERS_A_WIDTH, _CLIMBS = 512, 16, 80
_PEAK_WIDTHS = 2.0 ** np.arange(5, -40, -2)
_MOST_PEAKS = 24
# A peak with less than this share of the mass cannot move a verdict.
_NEGLIGIBLE = 1e-7


@dataclass(frozen=True)
class Component:
    """So many `points` of a draw come from N(centre, width² I)."""

    centre: tuple[float, ...]
    width: float
    points: int


@dataclass(frozen=True)
class GaussianTrial:
    """Each draw is a weighted average of the integrand over a Latin hypercube in each component."""

    integrand: Integrand
    mixture: tuple[Component, ...]

    def __call__(self, rng: np.random.Generator) -> Floats:
        return self.weighted_values(self.points(rng)).reshape(_DRAWS_A_CALL, -1).sum(axis=1)

    def points(self, rng: np.random.Generator) -> Floats:
        from scipy.special import ndtri

        groups = []
        for component in self.mixture:
            shape = len(component.centre), _DRAWS_A_CALL, component.points
            strata = np.broadcast_to(np.arange(component.points), shape).copy()
            strata[1:] = rng.permuted(strata[1:], axis=2)
            uniform = np.clip((strata + rng.random(shape)) / component.points, 1e-17, 1 - 1e-16)
            groups.append(
                np.reshape(component.centre, (-1, 1, 1)) + component.width * ndtri(uniform)
            )
        return np.concatenate(groups, axis=2).reshape(len(groups[0]), -1)

    def log_weights(self, x: Floats) -> Floats:
        """The logarithm of the normal density over the density of one draw's points."""
        logs = np.array(
            [
                math.log(c.points / c.width ** len(x))
                - _squared_norm(x - np.reshape(c.centre, (-1, 1))) / (2 * c.width**2)
                for c in self.mixture
            ]
        )
        top = logs.max(axis=0)
        return -_squared_norm(x) / 2 - top - np.log(np.exp(np.maximum(logs - top, -40)).sum(axis=0))

    def weighted_values(self, x: Floats) -> Floats:
        with np.errstate(all="ignore"):
            mantissa, exponent = self.integrand(x)
            return np.where(mantissa == 0, 0, mantissa * np.exp(exponent + self.log_weights(x)))


def mixture_for(terms: Sequence[Integrand], hints: Floats) -> tuple[Component, ...]:
    """The normal law itself, a wider one, and components on the peaks of the terms of a sum.

    `hints` are points (one a column) that a random search might miss.
    """
    # The search has a seed of its own: it shapes the draws, and cannot bias their mean.
    rng = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        peaks = sorted((p for term in terms for p in _peaks(term, hints, rng)), key=lambda p: -p[0])
    origin = (0.0,) * len(hints)
    kept = [(0.0, origin, 3.0)]  # The two central components serve any broad peak this near.
    for log_mass, centre, width in peaks:
        mass = math.exp(log_mass - peaks[0][0])
        is_covered = any(
            math.dist(centre, other) <= reach and reach / 8 <= width <= 2 * reach
            for _, other, reach in kept
        )
        if mass > _NEGLIGIBLE and not is_covered and len(kept) <= _MOST_PEAKS:
            kept.append((mass, centre, width))
    total = max(sum(mass for mass, _, _ in kept), 1)
    located = [
        Component(centre, spread, 8 + round(POINTS / 2 * mass / total))
        for mass, centre, width in kept[1:]
        for spread in (width, 3 * width)
    ]
    return Component(origin, 1, 3 * POINTS // 4), Component(origin, 2, POINTS // 4), *located


def _squared_norm(x: Floats) -> Floats:
    return np.einsum("i...,i...->...", x, x)


def _peaks(
    term: Integrand, hints: Floats, rng: np.random.Generator
) -> list[tuple[float, tuple[float, ...], float]]:
    """The local maxima of |term|·density, as (log of a rough mass, centre, width)."""

    def height(x: Floats) -> Floats:
        mantissa, exponent = term(x.reshape(len(x), -1))
        logs = (np.log(np.abs(mantissa)) + exponent).reshape(x.shape[1:]) - _squared_norm(x) / 2
        return np.where(np.isfinite(logs), logs, -np.inf)

    dimension = len(hints)
    x = _START_WIDTHS[:, None] * rng.standard_normal(
        (dimension, len(_START_WIDTHS), _STARTS_A_WIDTH)
    )
    # Any start on the support will do: preferring high ones would lose the lesser peaks.
    chosen = np.argsort(np.isinf(height(x)), axis=1, kind="stable")[None, :, :_CLIMBERS_A_WIDTH]
    x = np.hstack([np.take_along_axis(x, chosen, axis=2).reshape(dimension, -1), hints])
    x = x[:, np.isfinite(height(x))]
    if not x.size:
        return []
    level, step = height(x), np.ones(x.shape[1])
    for _ in range(_CLIMBS * min(dimension, 4)):
        # Shrinking towards the origin carries a climber along the edge of a rare event.
        moved = x * np.exp(-rng.random() * np.minimum(step, 1) / 32)
        moved += step * rng.standard_normal(x.shape)
        reached = height(moved)
        is_better = reached > level
        x, level = np.where(is_better, moved, x), np.maximum(reached, level)
        step *= np.where(is_better, 2.0, 0.75)
    # A peak's width is the largest at which a fair share of probes stay near its height.
    probes = _PEAK_WIDTHS[:, None, None] * rng.standard_normal((dimension, 1, 1, 16))
    is_near = height(x[:, None, :, None] + probes) > level[:, None] - 1 - dimension / 2
    is_wide = is_near.sum(axis=2) >= 4
    is_wide[-1] = True
    widths = _PEAK_WIDTHS[is_wide.argmax(axis=0)]
    log_masses = level + dimension * np.log(widths)
    return list(zip(log_masses.tolist(), map(tuple, x.T.tolist()), widths.tolist(), strict=True))
