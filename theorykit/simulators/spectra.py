"""Statistics of the eigenvalues of a sampled matrix, with or without a spike."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from theorykit.montecarlo.simulator import Combined, Simulation, Simulator
from theorykit.simulators.matrices import Ensemble

# An extreme eigenvalue approaches an edge at the Tracy–Widom rate.
_EDGE_ORDER = 2 / 3
_SIDE = 64
# An overlap of 0 is confirmed to this size.
_NO_OVERLAP = 0.02
# A sampled eigenvalue this close to an atom, relative to the largest, is part of it.
_ATOM_WIDTH = 1e-11
_BESIDE = 1e-6


def mean(ensemble: Ensemble, function: Callable[[Any], Any], atoms: Sequence[float]) -> Simulator:
    """The mean of `function` over the eigenvalues."""
    statistic = functools.partial(_mean, function, atoms)
    return ensemble.simulator(statistic, "the eigenvalues of sampled matrices")


def edge(ensemble: Ensemble, side: int, limit: float, atoms: Sequence[float]) -> Simulator:
    """The eigenvalue outside the atoms that lies farthest on this side, short of `limit`."""
    statistic = functools.partial(_outermost, side, limit, atoms)
    simulator = ensemble.simulator(
        statistic, "an extreme eigenvalue of sampled matrices", side=_SIDE
    )
    return dataclasses.replace(simulator, order=_EDGE_ORDER)


def threshold(ensemble: Ensemble, side: int, *, is_additive: bool) -> Simulation:
    """One over the mean response of the other eigenvalues at the outermost one."""
    statistic = functools.partial(_response, side, is_additive)
    simulator = ensemble.simulator(
        statistic, "the resolvent at the outermost eigenvalue", side=_SIDE
    )
    simulator = dataclasses.replace(simulator, order=1 / 2, max_trials=10_000)
    return Combined(np.reciprocal, (simulator,))


def _eigenvalues(matrix: Any, atoms: Sequence[float]) -> Any:
    values = np.linalg.eigvalsh(matrix)
    for atom in atoms:
        values[abs(values - atom) <= _ATOM_WIDTH * abs(values).max()] = atom
    return values


def _mean(function: Callable[[Any], Any], atoms: Sequence[float], matrix: Any) -> float:
    values = _eigenvalues(matrix, atoms)
    # A function that is 0/0 at an atom is taken just beside it.
    is_undefined = np.isnan(function(values)) & np.isin(values, atoms)
    return float(np.mean(function(values + _BESIDE * abs(values).max() * is_undefined)))


def _outermost(side: int, limit: float, atoms: Sequence[float], matrix: Any) -> float:
    values = _eigenvalues(matrix, atoms)
    return side * np.max(side * values[~np.isin(values, atoms) & (side * values < side * limit)])


def _response(side: int, is_additive: bool, matrix: Any) -> float:
    values = _eigenvalues(matrix, [] if is_additive else [0.0])
    kept = (values if is_additive else values[values != 0])[::side]
    # At the eigenvalue itself the sum is too noisy, so it is taken at a height h off the axis.
    # Beside a square-root edge that moves its real part like √h, which two heights cancel. With
    # about √d eigenvalues within h, what is left falls like 1/√d.
    rank = len(kept) - math.sqrt(len(kept)) / 2 - 1
    height = kept[-1] - np.interp(rank, np.arange(len(kept)), kept)
    near, far = (
        np.sum((1 if is_additive else kept) / (kept[-1] + 1j * h - kept)).real / len(values)
        for h in (height / 2, 2 * height)
    )
    return 2 * near - far


@dataclass(frozen=True)
class SpikedEnsemble:
    """M + θ vvᵀ, or P M P with P² = I + θ vvᵀ, for a uniformly random unit vector v."""

    ensemble: Ensemble
    strength: float
    is_additive: bool

    def location(self, *, is_edge: bool) -> Simulator:
        return self._simulator(0, "the outermost eigenvalue", _EDGE_ORDER if is_edge else 1)

    def overlap(self) -> Simulator:
        simulator = self._simulator(1, "the outermost eigenvector", 1)
        return dataclasses.replace(simulator, atol=_NO_OVERLAP)

    def _simulator(self, part: int, what: str, order: float) -> Simulator:
        plain = self.ensemble.simulator(np.trace, f"{what} of spiked matrices", side=_SIDE)
        return dataclasses.replace(plain, trial=functools.partial(self._trial, part), order=order)

    def _trial(self, part: int, rng: np.random.Generator, d: int) -> float:
        matrix = self.ensemble.sample(rng, d)
        v = rng.standard_normal(len(matrix))
        v /= np.linalg.norm(v)
        if self.is_additive:
            matrix = matrix + self.strength * np.outer(v, v)
        else:
            stretch = (math.sqrt(1 + self.strength) - 1) * v
            matrix = matrix + np.outer(stretch, v @ matrix)
            matrix = matrix + np.outer(matrix @ v, stretch)
        values, vectors = np.linalg.eigh(matrix) if part else (np.linalg.eigvalsh(matrix), None)
        is_kept = self.is_additive | (abs(values) > _ATOM_WIDTH * abs(values).max())
        index = np.flatnonzero(is_kept)[0 if self.strength < 0 else -1]
        return float(values[index] if vectors is None else (v @ vectors[:, index]) ** 2)
