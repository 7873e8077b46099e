"""The mean of a function of standard normal variables, by stratified importance sampling.

Plain draws miss mass that lies far out or in a narrow place, and then report a small error for a
wrong mean. So the peaks of |f|·density are located first, and draws are sent there too.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from theorykit.montecarlo.estimate import Floats
from theorykit.simulators.gaussian_peaks import Integrand, Peak, peaks_of, squared_norm

POINTS = 512
_DRAWS_A_CALL = 10
# A peak with less than this share of the mass cannot move a verdict.
_NEGLIGIBLE = 1e-7
# A mixture grows through these numbers of peaks and of points around them, until a new search
# finds less than _HIDDEN of the mass out of its reach.
_STAGES = (3, 128), (32, 128), (32, 512), (32, 2048)
_SCOUTED_PEAKS, _HIDDEN, _SCOUT_CALLS = 32, 1e-3, 2


@dataclass(frozen=True)
class ProposalComponent:
    """So many `points` of a draw come from N(centre, width² I)."""

    centre: tuple[float, ...]
    width: float
    points: int


@dataclass(frozen=True)
class GaussianTrial:
    """Each draw is a weighted average of the integrand over a Latin hypercube in each component."""

    integrand: Integrand
    mixture: tuple[ProposalComponent, ...]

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
                - squared_norm(x - np.reshape(c.centre, (-1, 1))) / (2 * c.width**2)
                for c in self.mixture
            ]
        )
        top = logs.max(axis=0)
        return -squared_norm(x) / 2 - top - np.log(np.exp(np.maximum(logs - top, -40)).sum(axis=0))

    def weighted_values(self, x: Floats) -> Floats:
        with np.errstate(all="ignore"):
            mantissa, exponent = self.integrand(x)
            return np.where(mantissa == 0, 0, mantissa * np.exp(exponent + self.log_weights(x)))


def mixture_for(terms: Sequence[Integrand], hints: Floats) -> tuple[ProposalComponent, ...] | None:
    """The normal law itself, a wider one, and components on the peaks of the terms of a sum.

    `hints` are points (one a column) that a random search might miss. None means that each new
    search found mass that the earlier ones had missed.
    """
    # The search has a seed of its own: it shapes the draws, and cannot bias their mean.
    rng = np.random.default_rng(0)
    origin = (0.0,) * len(hints)
    central = (
        ProposalComponent(origin, 1, 3 * POINTS // 4),
        ProposalComponent(origin, 2, POINTS // 4),
    )

    def search() -> list[Peak]:
        return [peak for term in terms for peak in peaks_of(term, hints, rng)]

    with np.errstate(all="ignore"):
        peaks = search()
        for most, breadth in _STAGES:
            if not (located := _located(peaks, most, breadth)):
                return central
            fresh = search()
            scouts = *central, *_located(fresh, _SCOUTED_PEAKS, 4 * breadth)
            if _hidden_share(terms, (*central, *located), scouts, rng) < _HIDDEN:
                return *central, *located
            peaks += fresh
    return None


def _located(peaks: Sequence[Peak], most: int, breadth: int) -> list[ProposalComponent]:
    """Components on up to `most` peaks, and about twice `breadth` points around them."""
    if not peaks:
        return []
    top, origin = max(peaks).log_mass, (0.0,) * len(peaks[0].centre)
    kept = [(0.0, origin, 3.0)]  # The two central components serve any broad peak this near.
    for log_mass, centre, width in sorted(peaks, reverse=True):
        mass = math.exp(log_mass - top)
        if (
            mass > _NEGLIGIBLE
            and len(kept) <= most
            and not any(
                math.dist(centre, other) <= reach and reach / 8 <= width <= 2 * reach
                for _, other, reach in kept
            )
        ):
            kept.append((mass, centre, width))
    total = max(sum(mass for mass, _, _ in kept), 1)
    components = [
        ProposalComponent(centre, spread, 8 + round(POINTS / 2 * mass / total))
        for mass, centre, width in kept[1:]
        for spread in (width, 3 * width)
    ]
    # A far peak may be one tooth of a comb, or one place on a shell around the origin.
    far = [origin]
    for _, centre, _ in kept:
        if all(math.dist(centre, other) > 3 for other in far):
            far.append(centre)
    components += [
        ProposalComponent(centre, 1.5, 4 + breadth // (len(far) - 1)) for centre in far[1:]
    ]
    if far[1:]:
        components.append(
            ProposalComponent(origin, math.hypot(*far[1]) / len(origin) ** 0.5, breadth)
        )
    return components


def _hidden_share(
    terms: Sequence[Integrand],
    mixture: tuple[ProposalComponent, ...],
    scouts: tuple[ProposalComponent, ...],
    rng: np.random.Generator,
) -> float:
    """The share of the mass, as `scouts` see it, where one point would sway a draw of `mixture`."""
    x = np.hstack([GaussianTrial(terms[0], scouts).points(rng) for _ in range(_SCOUT_CALLS)])
    sizes = [np.log(np.abs(mantissa)) + exponent for mantissa, exponent in (t(x) for t in terms)]
    size = np.nan_to_num(np.fmax.reduce(sizes), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
    seen, drawn = (size + GaussianTrial(terms[0], c).log_weights(x) for c in (scouts, mixture))
    masses = np.exp(seen - seen.max())
    draw = seen.max() + np.log(masses.sum() / (_SCOUT_CALLS * _DRAWS_A_CALL))
    return float(np.nan_to_num(masses[drawn > draw - 1].sum() / masses.sum()))
