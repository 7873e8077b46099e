"""The two-layer network f(x) = aᵀσ(Wᵀx)/√N itself: its data, its gradient and its ridge fit."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from theorykit.models.one_step.simulate.population import ACCURACY, Neurons, second_moments
from theorykit.simulators.nonlinearity import Array, Nonlinearity


class Dataset(NamedTuple):
    """Inputs X (n × d), the teacher's outputs, and the noisy labels y."""

    inputs: Array
    targets: Array
    labels: Array


class Population(NamedTuple):
    """E φφᵀ, E φ f* and E f*² for the features φ = σ(Wᵀx)/√N of a test input."""

    covariance: Array
    overlap: Array
    teacher_energy: float

    def energy(self, readouts: Array) -> Array:
        """E (âᵀφ)² for a second layer â, or for each column of several."""
        return np.sum(readouts * (self.covariance @ readouts), axis=0)

    def risk(self, readout: Array) -> float:
        """E (âᵀφ − f*)²."""
        return float(self.energy(readout) - 2 * self.overlap @ readout + self.teacher_energy)

    def uncertainty(self, readout: Array) -> float:
        """About the error of `risk`. It matters only if huge entries of â cancel."""
        return float(ACCURACY * readout**2 @ np.diagonal(self.covariance))


@dataclass(frozen=True)
class Network:
    """The student and its task at one size. The teacher's direction β* is the first axis."""

    student: Nonlinearity
    teacher: Nonlinearity
    d: int
    n: int
    width: int
    ridge: float
    noise_std: float

    @property
    def penalty(self) -> float:
        """What the ridge adds to the Gram matrix: λ n/N."""
        return self.ridge * self.n / self.width

    @property
    def direction(self) -> Array:
        return np.eye(1, self.d)[0]

    @functools.cached_property
    def _teacher_neuron(self) -> Neurons:
        return Neurons(self.teacher, self.direction[:, None])

    def initial_layers(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """W0 with entries N(0, 1/d), and a with entries N(0, 1/N)."""
        first = rng.standard_normal((self.d, self.width)) / math.sqrt(self.d)
        return first, rng.standard_normal(self.width) / math.sqrt(self.width)

    def sample(self, rng: np.random.Generator) -> Dataset:
        inputs = rng.standard_normal((self.n, self.d))
        targets = self.teacher(inputs[:, 0])
        return Dataset(inputs, targets, targets + self.noise_std * rng.standard_normal(self.n))

    def features(self, first: Array, inputs: Array) -> Array:
        """Φ = σ(XW)/√N."""
        return self.activate(inputs @ first)

    def activate(self, preactivations: Array) -> Array:
        features = self.student(preactivations)
        features /= math.sqrt(self.width)
        return features

    def gradient(self, first: Array, second: Array, sample: Dataset) -> Array:
        """G of (B.1): minus the gradient in W of half the mean squared error."""
        outputs, back_propagate = self._forward(first, second, sample.inputs)
        return back_propagate(sample.labels - outputs)

    def gradient_terms(self, first: Array, second: Array, sample: Dataset) -> tuple[Array, Array]:
        """The terms of G from the labels and from the network's output."""
        outputs, back_propagate = self._forward(first, second, sample.inputs)
        return back_propagate(sample.labels), back_propagate(-outputs)

    def _forward(
        self, first: Array, second: Array, inputs: Array
    ) -> tuple[Array, Callable[[Array], Array]]:
        """The network's outputs, and the map from residuals to the gradient."""
        preactivations, readout = inputs @ first, second / math.sqrt(self.width)
        outputs = self.student(preactivations) @ readout
        slopes = self.student.slopes(preactivations)
        return outputs, lambda residuals: (inputs.T * residuals) @ slopes * (readout / self.n)

    def linear_overlap(self, first: Array) -> Array:
        """E φ <β*, x>, to which only each neuron's first Hermite coefficient contributes."""
        neurons = Neurons(self.student, first)
        slopes = neurons.expansion(1)[0][:, 1]
        return slopes * (self.direction @ neurons.directions) / math.sqrt(self.width)

    def population(self, first: Array) -> Population:
        neurons = Neurons(self.student, first)
        overlap = second_moments(neurons, self._teacher_neuron)[:, 0]
        return Population(
            second_moments(neurons) / self.width,
            overlap / math.sqrt(self.width),
            self.teacher.variance,
        )


def threshold_gap(student: Nonlinearity, d: float, n: float, width: float, ridge: float) -> float:
    """About how many samples lie between n and the peak of the risk; a ridge widens the gap.

    Finite-size effects grow like its inverse. The ridge counts against the variance of the
    features' weakest directions.
    """
    rank = width if student.nonlinear_norm else min(width, d)
    weakest = student.nonlinear_norm**2 or student.variance
    return math.hypot(n - rank, 2 * math.sqrt(n * rank * ridge / weakest))


def trial_bytes(d: float, n: float, width: float) -> float:
    """About the most memory that training, fitting and testing one network holds at once."""
    return 8 * (4 * n * d + 6 * n * width + 6 * width**2 + 6 * d * width)
