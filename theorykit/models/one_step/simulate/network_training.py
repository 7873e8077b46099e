"""Gradient descent on the first layer of a finite network, and what can be measured along it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from theorykit.errors import DivergenceError
from theorykit.models.one_step.simulate.network import Dataset, Network, Population
from theorykit.simulators.nonlinearity import Array
from theorykit.simulators.regression import ridge_fit

DATA_USES = {
    "split": "one sample for the steps, another for the fit",
    "fresh": "a new sample for each step, and for the fit",
    "reused": "one sample for the steps and the fit",
}
_LARGEST_WEIGHT = 1e8
_RISK_ACCURACY = 1e-3
_TEST_POINTS, _TEST_BATCH = 20_000, 1_000


@dataclass(frozen=True)
class Trained:
    """A network after some steps. `spike` is the unit vector along which its neurons have moved."""

    network: Network
    first: Array
    second: Array
    spike: Array
    fit_sample: Callable[[], Dataset]
    test_seed: int

    @functools.cached_property
    def _population(self) -> Population:
        return self.network.population(self.first)

    @functools.cached_property
    def _readout(self) -> Array:
        inputs, _, labels = self.fit_sample()
        return ridge_fit(self.network.features(self.first, inputs), labels, self.network.penalty)

    def risk(self) -> float:
        risk = self._population.risk(self._readout)
        is_reliable = self._population.uncertainty(self._readout) <= _RISK_ACCURACY * risk
        return risk if is_reliable else self.sampled_risk(_TEST_POINTS)

    def sampled_risk(self, points: int) -> float:
        """The risk on at least this many test inputs, for a fit whose large weights cancel."""
        rng, network = np.random.default_rng(self.test_seed), replace(self.network, n=_TEST_BATCH)
        errors = []
        for _batch in range(math.ceil(points / _TEST_BATCH)):
            inputs, targets, _ = network.sample(rng)
            errors.append(network.features(self.first, inputs) @ self._readout - targets)
        return float(np.mean(np.square(errors)))

    def linear_alignment(self) -> float:
        """<f, f*_L>/|f*_L| of (A.1), and 0 if the teacher has no linear part."""
        slope = self.network.teacher.slope
        return math.copysign(1, slope) * self._along_teacher if slope else 0.0

    def nonlinear_alignment(self) -> float:
        """<f, f*_NL>/|f*_NL| of (A.1), and 0 if the teacher is linear."""
        teacher = self.network.teacher
        overlap = self._population.overlap @ self._readout - teacher.slope * self._along_teacher
        return overlap / teacher.nonlinear_norm if teacher.nonlinear_norm else 0.0

    @functools.cached_property
    def _along_teacher(self) -> float:
        """E f(x) <β*, x>."""
        return float(self.network.linear_overlap(self.first) @ self._readout)

    def oracle_risk(self, alpha: float, half_width: float) -> float:
        """The risk of the mean of the neurons whose √N a_i is near α: (D.4) and (D.6)."""
        distances = np.abs(math.sqrt(self.network.width) * self.second - alpha)
        chosen = distances <= max(half_width, distances.min())
        readout = np.full(chosen.sum(), math.sqrt(self.network.width) / chosen.sum())
        return self.network.population(self.first[:, chosen]).risk(readout)


@dataclass(frozen=True)
class Descent:
    """The steps W ← (1 − w) W + η √N G. `data` is a key of `DATA_USES`."""

    network: Network
    eta: float
    weight_decay: float = 0.0
    data: str = "split"

    def trial(
        self,
        measures: Sequence[Callable[[Trained], Any]],
        stops: Sequence[int],
        rng: np.random.Generator,
    ) -> list[list[Any]]:
        """Train one network, and take each measure after each number of steps in `stops`."""
        return [[measure(state) for measure in measures] for state in self.states(stops, rng)]

    def states(self, stops: Sequence[int], rng: np.random.Generator) -> Iterator[Trained]:
        """The network at each of the increasing `stops`. What is measured changes no draw."""
        network, kept = self.network, 1 - self.weight_decay
        fit_seed, test_seed = rng.integers(2**62, size=2).tolist()
        start, second = network.initial_layers(rng)
        first, sample = start, network.sample(rng)
        fit_sample = functools.cache(
            lambda: (
                sample if self.data == "reused" else network.sample(np.random.default_rng(fit_seed))
            )
        )
        spike = sample.inputs.T @ sample.labels
        for step in range(stops[-1] + 1):
            if step > 1 and self.data == "fresh":
                sample = network.sample(rng)
            if step:
                first = self._stepped(first, second, sample, step)
            if step > 1 and self.eta:
                # Each step is close to u aᵀ, but after the first u is no longer along Xᵀy.
                spike = (first - kept**step * start) @ second
            if step in stops:
                unit = spike / (np.linalg.norm(spike) or 1)
                yield Trained(network, first, second, unit, fit_sample, test_seed)

    def _stepped(self, first: Array, second: Array, sample: Dataset, step: int) -> Array:
        moved = (1 - self.weight_decay) * first
        if self.eta:
            with np.errstate(over="ignore", invalid="ignore"):
                gradient = self.network.gradient(first, second, sample)
                moved += self.eta * math.sqrt(self.network.width) * gradient
        if not np.abs(moved).max() <= _LARGEST_WEIGHT:
            raise DivergenceError(
                f"Gradient descent blew up at step {step} with eta = {self.eta:g}. "
                "Take a smaller eta."
            )
        return moved


def gradient_norms(network: Network, norm: str, rng: np.random.Generator) -> list[float]:
    """The norms of G0, of its parts A, B and C in (B.1), and of G0 − A."""
    first, second = network.initial_layers(rng)
    sample = network.sample(rng)
    from_labels, c = network.gradient_terms(first, second, sample)
    scale = network.student.mean_derivative / (network.n * math.sqrt(network.width))
    a = scale * np.outer(sample.inputs.T @ sample.labels, second)
    b = from_labels - a
    return [_norm(part, norm) for part in (a + b + c, a, b, c, b + c)]


def _norm(matrix: Array, norm: str) -> float:
    if norm == "2,inf":
        return float(np.linalg.norm(matrix, axis=0).max())
    return float(np.linalg.norm(matrix, 2 if norm == "operator" else "fro"))
