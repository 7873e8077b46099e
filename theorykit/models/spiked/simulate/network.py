"""Algorithm 1 of Ba et al. (2023): a step on the first layer, then ridge regression on the second.

The network is F(x) = Σ a_i relu(⟨x, w_i⟩ + b_i)/√N.
"""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from theorykit.errors import InputError
from theorykit.models.spiked.simulate.data import (
    TEST_POINTS,
    Array,
    Function,
    SpikedData,
)
from theorykit.simulators.regression import ridge_fit

MEASURES = ("risk", "alignment")
_DRAWS, _LEAST_DRAWS = 20_000, 100
_DIFFERENCE_STEP = 0.01


@dataclass(frozen=True)
class ReluNetwork:
    """`weights` has one column a neuron."""

    weights: Array
    biases: Array
    readout: Array

    @classmethod
    def initial(cls, rng: np.random.Generator, d: int, width: int) -> ReluNetwork:
        """The initialisation (4.1)."""
        weights = rng.standard_normal((d, width)) / np.sqrt(d)
        return cls(weights, rng.standard_normal(width), rng.standard_normal(width) / np.sqrt(width))

    def features(self, x: Array) -> Array:
        return np.maximum(x @ self.weights + self.biases, 0) / np.sqrt(len(self.biases))

    def __call__(self, x: Array) -> Array:
        return self.features(x) @ self.readout

    def stepped(self, x: Array, y: Array, eta: float) -> ReluNetwork:
        """After a step of size η√N on the mean squared error (B.1), and normalisation (B.2)."""
        direction = descent_direction(x, y - self(x), self.weights, self.biases)
        weights = self.weights + 2 * eta * self.readout * direction
        return dataclasses.replace(self, weights=normalized(weights, x))

    def refitted(self, x: Array, y: Array, ridge: float) -> ReluNetwork:
        """With the second layer (HᵀH + n λ I)⁻¹ Hᵀy, for the features H."""
        return dataclasses.replace(self, readout=ridge_fit(self.features(x), y, len(x) * ridge))


def descent_direction(x: Array, residuals: Array, weights: Array, biases: Array | float) -> Array:
    """The sample mean of residual · relu′(⟨x, w⟩ + b) x, one column a neuron."""
    return x.T @ (residuals[:, None] * (x @ weights + biases > 0)) / len(x)


def normalized(weights: Array, x: Array) -> Array:
    """Each neuron scaled to preactivations of mean square 1 on x."""
    return weights / np.sqrt(np.mean((x @ weights) ** 2, axis=0))


def alignments(weights: Array, theta: float) -> Array:
    """The squared correlation of each neuron's preactivation with ⟨x, μ⟩."""
    along_spike = (1 + theta) * weights[0] ** 2
    return along_spike / (along_spike + np.sum(weights[1:] ** 2, axis=0))


def network_memory(n: int, d: int, width: int) -> float:
    """About the bytes that one trial needs."""
    return 8.0 * (n + TEST_POINTS + d + width) * (2 * d + 4 * width)


def network_trial(
    rng: np.random.Generator,
    data: SpikedData,
    *,
    n: int,
    width: int,
    eta: float,
    ridge: float,
    measure: str,
) -> float:
    """One run of the algorithm: its risk, or the mean alignment of its neurons."""
    x = data.inputs(rng, n)
    network = ReluNetwork.initial(rng, data.d, width).stepped(x, data.labels(x), eta)
    if measure == "alignment":
        return float(alignments(network.weights, data.theta).mean())
    fresh = data.inputs(rng, n)
    return data.risk(rng, network.refitted(fresh, data.labels(fresh), ridge))


def neuron_trial(
    rng: np.random.Generator,
    data: SpikedData,
    *,
    n: int,
    overlap: float,
    bulk_norm: float,
    bias: float,
    step: float,
    measure: str,
) -> float:
    """One neuron after the step, in a network so wide that its initial output is 0."""
    x = data.inputs(rng, n)
    before = np.zeros((data.d, 1))
    before[:2, 0] = overlap, bulk_norm
    after = before + step * descent_direction(x, data.labels(x), before, bias)
    measures = {
        "bulk_energy": np.sum(after[1:] ** 2),
        "alignment": alignments(after, data.theta),
        "normalized_overlap": normalized(after, x)[0],
    }
    return measures[measure].item()


def overlap_trial(
    rng: np.random.Generator,
    data: SpikedData,
    *,
    n: int,
    overlap: float,
    bulk_norm: float,
    bias: float,
    step: float,
    measure: str,
) -> Array:
    """Like `neuron_trial`, for ⟨w₁, μ⟩ or its variance, with a draw for each of many training sets.

    Only the inputs' coordinates in the plane of μ and w₀ enter. The overlap is a mean over the
    samples, so their scatter within one set estimates its variance without bias.
    """
    z, across = rng.standard_normal((2, math.ceil(_DRAWS / n), n))
    along = data.spike_std * z
    moves = step * data.link(z) * along * (overlap * along + bulk_norm * across + bias > 0)
    if measure == "overlap":
        return overlap + moves.mean(axis=1)
    if n == 1:
        raise InputError("One sample has no scatter to estimate a variance from. Raise psi or d.")
    return moves.var(axis=1, ddof=1) / n


def gradient_trial(
    rng: np.random.Generator,
    *,
    link: Function,
    activation: Function,
    w: tuple[float, ...],
    mu: tuple[float, ...],
    theta: float,
    bias: float,
    axis: int,
) -> Array:
    """Draws of ∂/∂w_axis of y σ(⟨x, w⟩ + b), as a difference quotient, so that σ may jump."""
    isotropic = rng.standard_normal((_DRAWS // len(w) + _LEAST_DRAWS, len(w)))
    z = isotropic @ mu
    x = isotropic + (np.sqrt(1 + theta) - 1) * np.outer(z, mu)
    preactivation, variance = x @ w + bias, np.dot(w, w) + theta * np.dot(w, mu) ** 2
    step = _DIFFERENCE_STEP * np.sqrt(variance / (1 + theta * mu[axis] ** 2))
    shift = step * x[:, axis]
    return (
        link(z)
        * (activation(preactivation + shift) - activation(preactivation - shift))
        / (2 * step)
    )


def random_relu_trial(rng: np.random.Generator, *, weight: Function, z: float) -> Array:
    """Draws of weight(s, b) relu(s z + b), for a uniform sign s and b ~ N(0, 1)."""
    signs, biases = rng.choice([-1.0, 1.0], _DRAWS), rng.standard_normal(_DRAWS)
    return weight(signs, biases) * np.maximum(signs * z + biases, 0)
