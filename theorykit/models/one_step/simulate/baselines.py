"""Ridge regression on the inputs, and with the tangent kernel of a real network."""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from theorykit.models.one_step.simulate.network import Population
from theorykit.models.one_step.simulate.network_limits import sizes_for
from theorykit.models.one_step.simulate.ridge_path import RidgePath
from theorykit.montecarlo.simulator import Simulation, Simulator, Unreachable
from theorykit.simulators.nonlinearity import Array, Nonlinearity
from theorykit.simulators.regression import count

_ZERO = 1e-3  # The tolerance for a claim of 0, as a share of the labels' variance.
_NEURONS_PER_DIMENSION = 4
_TESTS_PER_DIMENSION = 8


@dataclass(frozen=True)
class _Fit(ABC):
    teacher: Nonlinearity
    psi1: float
    ridge: float
    noise_std: float

    def simulator(self, measure: str) -> Simulation:
        """`measure` is risk, bias, variance or optimal_ridge."""
        if math.isinf(self.psi1):
            return Unreachable("no finite sample has an infinite psi1")
        return Simulator(
            functools.partial(self._trial, measure),
            f"the {measure.replace('_', ' ')} of {self._description}",
            sizes_for(self.psi1),
            atol=_ZERO * (self.teacher.variance + self.noise_std**2),
            memory=self._bytes,
        )

    def _trial(self, measure: str, rng: np.random.Generator, d: int) -> float:
        inputs = rng.standard_normal((count(self.psi1, d, rng), d))
        path = self._path(inputs, self.teacher(inputs[:, 0]), rng)
        if measure == "optimal_ridge":
            return path.best_penalty()
        return getattr(path, measure)(self.ridge)

    @property
    @abstractmethod
    def _description(self) -> str: ...

    @abstractmethod
    def _path(self, inputs: Array, targets: Array, rng: np.random.Generator) -> RidgePath:
        """The fit, scaled so that its penalty is the ridge."""

    @abstractmethod
    def _bytes(self, d: int) -> float: ...


class LinearFit(_Fit):
    """θ = (XᵀX + λ n I)⁻¹ Xᵀy, which is the fit to the features x/√n with the penalty λ."""

    _description = "ridge regression on the inputs"

    def _path(self, inputs: Array, targets: Array, rng: np.random.Generator) -> RidgePath:
        n, d = inputs.shape
        overlap = self.teacher.slope * np.eye(1, d)[0] / math.sqrt(n)
        population = Population(np.eye(d) / n, overlap, self.teacher.variance)
        return RidgePath.of_features(inputs / math.sqrt(n), targets, population, self.noise_std)

    def _bytes(self, d: int) -> float:
        return 8 * d**2 * (5 * self.psi1 + 6)


@dataclass(frozen=True)
class TangentFit(_Fit):
    """k(x, x′) = (<x, x′>/d) mean_k σ′(<x, w_k>) σ′(<x′, w_k>), tested on fresh inputs."""

    student: Nonlinearity

    _description = "ridge regression with a network's tangent kernel"

    def _path(self, inputs: Array, targets: Array, rng: np.random.Generator) -> RidgePath:
        assert self.student.derivative is not None
        n, d = inputs.shape
        weights = rng.standard_normal((d, _NEURONS_PER_DIMENSION * d)) / math.sqrt(d)
        tests = rng.standard_normal((_TESTS_PER_DIMENSION * d, d))
        points = np.vstack([inputs, tests])
        slopes = self.student.derivative(points @ weights)
        kernel = (points @ inputs.T / d) * (slopes @ slopes[:n].T / weights.shape[1])
        test_targets = self.teacher(tests[:, 0])
        return RidgePath.of_kernel(kernel[:n], targets, kernel[n:], test_targets, self.noise_std)

    def _bytes(self, d: int) -> float:
        points = self.psi1 + _TESTS_PER_DIMENSION
        return 8 * d**2 * points * (6 * self.psi1 + 3 * _NEURONS_PER_DIMENSION)
