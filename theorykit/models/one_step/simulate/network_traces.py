"""What one step does inside the real network: its size, its spike, and the traces of (C.14)."""

from __future__ import annotations

import dataclasses
import functools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from theorykit.models.one_step.simulate.network import Network
from theorykit.models.one_step.simulate.network_limits import OneStepExperiment, sizes_for
from theorykit.models.one_step.simulate.ridge_path import RANK_TOLERANCE, RidgePath
from theorykit.montecarlo.simulator import Simulation, Simulator, Unreachable
from theorykit.simulators.nonlinearity import Array
from theorykit.simulators.regression import ridge_fit

EDGE_ORDER = 2 / 3  # An extreme eigenvalue of the bulk is this slow to reach its limit.
_SAFE_PENALTY = 1e-10  # As a share of the trace; above it a Gram matrix is safely inverted.
_NO_OVERLAP = 0.01
_WITHOUT_STEP = ("m1", "m2", "tau1", "tau8")
# At small d a spike is often lost in the bulk, and a risk curve often has no inner minimum.
_SMALLEST_FOR_EXTREMES = 64


class TraceExperiment(OneStepExperiment):
    """Further measurements on the networks of a `OneStepExperiment`.

    The network's own output adds a term of order d^(−1/2) to the step, which no fit in 1/d could
    remove. It cancels between the step and its mirror image, so W1 is measured for both.
    """

    def trace(self, name: str) -> Simulation:
        """m1, m2, or tau1 to tau12."""
        if math.isinf(self.eta) and name not in _WITHOUT_STEP:
            return Unreachable("no network can take an infinite step")
        trial = functools.partial(self._trace, name)
        return self._simulator(trial, f"the finite-size trace behind {name}")

    def step_size(self, name: str) -> Simulation:
        """theta1 or theta2, from the u that makes u aᵀ closest to W1 − W0."""
        trial = functools.partial(self._step_size, name)
        what = "the rank-one part of a real gradient step"
        return self._unreachable_step() or self._simulator(trial, what)

    def top_direction(self, name: str, *, in_bulk: bool) -> Simulation:
        """spike or overlap. `in_bulk` only says how slowly the finite-size bias falls."""
        trial = functools.partial(self._top_direction, name)
        what = f"the {name} of W1 after a real gradient step"
        simulation = self._unreachable_step() or self._simulator(trial, what)
        order = EDGE_ORDER if in_bulk and name == "spike" else 1
        return self._for_extremes(simulation, order=order, atol=_NO_OVERLAP)

    def best_ridge(self, *, after: bool) -> Simulation:
        trial = functools.partial(self._best_ridge, after)
        simulation = self._simulator(trial, "the ridge that gives a network its least risk")
        return self._for_extremes((after and self._unreachable_step()) or simulation)

    def _for_extremes(self, simulation: Simulation, **changes: float) -> Simulation:
        if not isinstance(simulation, Simulator):
            return simulation
        sizes = sizes_for(self.psi1, self.psi2, smallest=_SMALLEST_FOR_EXTREMES)
        return dataclasses.replace(simulation, sizes=sizes, **changes)  # type: ignore[arg-type]

    def _trace(self, name: str, rng: np.random.Generator, d: int) -> float:
        return float(getattr(_Traces(self.network(rng, d), self.eta, rng), name)())

    def _step(self, network: Network, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """W0, a and W1 − W0."""
        first, second = network.initial_layers(rng)
        gradient = network.gradient(first, second, network.sample(rng))
        return first, second, self.eta * math.sqrt(network.width) * gradient

    def _step_size(self, name: str, rng: np.random.Generator, d: int) -> float:
        network = self.network(rng, d)
        _, second, step = self._step(network, rng)
        u = step @ second / (second @ second)
        return float(np.linalg.norm(u) if name == "theta1" else u @ network.direction)

    def _top_direction(self, name: str, rng: np.random.Generator, d: int) -> float:
        network = self.network(rng, d)
        first, _, step = self._step(network, rng)
        measured = []
        for weights in (first + step, first - step):
            values, vectors = np.linalg.eigh(weights @ weights.T)
            overlap = (vectors[:, -1] @ network.direction) ** 2
            measured.append(math.sqrt(values[-1]) if name == "spike" else overlap)
        return float(np.mean(measured))

    def _best_ridge(self, after: bool, rng: np.random.Generator, d: int) -> float:
        network = self.network(rng, d)
        if after:
            first, _, step = self._step(network, rng)
            first = first + rng.choice((-1, 1)) * step
        else:
            first = network.initial_layers(rng)[0]
        inputs, targets, _ = network.sample(rng)
        features, population = network.features(first, inputs), network.population(first)
        path = RidgePath.of_features(features, targets, population, self.noise_std)
        return path.best_penalty() * network.width / network.n


@dataclass
class _Traces:
    """One draw of the terms T_i of (C.14), with the real features Φ and their real covariance.

    Forms in the second layer a are averaged over it, which turns them into the traces of (C.15).
    The methods have the names of their limits.
    """

    network: Network
    eta: float
    rng: np.random.Generator

    @cached_property
    def first(self) -> Array:
        return self.network.initial_layers(self.rng)[0]

    @cached_property
    def inputs(self) -> Array:
        return self.network.sample(self.rng).inputs

    @cached_property
    def features(self) -> Array:
        return self.network.features(self.first, self.inputs)

    @cached_property
    def u(self) -> Array:
        """η μ1 Xᵀy/n, on the sample of the step."""
        inputs, _, labels = self.network.sample(self.rng)
        return self.eta * self.network.student.slope * labels @ inputs / self.network.n

    @cached_property
    def teacher(self) -> Array:
        """μ1* β*."""
        return self.network.teacher.slope * self.network.direction

    def _resolvent(self, gram: Array) -> Array:
        if math.isinf(self.network.penalty):
            return np.zeros_like(gram)
        shifted = gram + self.network.penalty * np.eye(len(gram))
        if self.network.penalty > _SAFE_PENALTY * np.trace(gram):
            return np.linalg.inv(shifted)
        return np.linalg.pinv(shifted, RANK_TOLERANCE, hermitian=True)

    def _fit(self, direction: Array) -> Array:
        """R0 ΦᵀX v μ1/√N: the fit to the linear function of a direction v."""
        return ridge_fit(self.features, self._linear(direction), self.network.penalty)

    def _linear(self, direction: Array) -> Array:
        return self.network.student.slope * self.inputs @ direction / math.sqrt(self.network.width)

    def _fitted_form(self, direction: Array) -> float:
        return self._linear(self.u) @ self.features @ self._fit(direction)

    def _weight_form(self, direction: Array) -> float:
        pairs = (self.u, direction), (direction, self.u)
        return sum(left @ self.first @ self._fit(right) for left, right in pairs) / 2

    def _covariance_form(self, direction: Array) -> float:
        labels = self.inputs @ np.column_stack([self.u, direction])
        left, right = ridge_fit(self.features, labels, self.network.penalty).T
        return left @ self.network.population(self.first).covariance @ right

    def m1(self) -> float:
        return np.trace(self._resolvent(self.features @ self.features.T)) / self.network.n

    def m2(self) -> float:
        solved = self._resolvent(self.features @ self.features.T) @ self.inputs
        return np.mean(self.inputs * solved)

    def tau1(self) -> float:
        return np.trace(self._resolvent(self.features.T @ self.features)) / self.network.width

    def tau2(self) -> float:
        return self._fitted_form(self.u)

    def tau3(self) -> float:
        return float(self._linear(self.u) @ self._linear(self.u))

    def tau4(self) -> float:
        return float(self.teacher @ self.u)

    def tau5(self) -> float:
        return float(self._linear(self.teacher) @ self._linear(self.u))

    def tau6(self) -> float:
        return self._weight_form(self.teacher)

    def tau7(self) -> float:
        return self._fitted_form(self.teacher)

    def tau8(self) -> float:
        resolvent = self._resolvent(self.features.T @ self.features)
        covariance = self.network.population(self.first).covariance
        return np.sum(resolvent @ resolvent * covariance) / self.network.student.slope**2

    def tau9(self) -> float:
        return self._weight_form(self.u)

    def tau10(self) -> float:
        return float(self.u @ self.u)

    def tau11(self) -> float:
        return self._covariance_form(self.u)

    def tau12(self) -> float:
        return self._covariance_form(self.teacher)
