"""Algorithm 1 of Ba et al. (2023): a step on the first layer, then ridge regression on the second.

The network is F(x) = Σ a_i σ(⟨x, w_i⟩ + b_i)/√N.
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
from theorykit.simulators.nonlinearity import Nonlinearity, hermite_values
from theorykit.simulators.regression import ridge_fit

MEASURES = ("risk", "alignment")
_DRAWS, _LEAST_DRAWS = 20_000, 100
_DIFFERENCE_STEP = 0.01
_DEPTH, _SLICES = 12, 200


def _relu(z: Array) -> Array:
    return np.maximum(z, 0)


def _relu_slope(z: Array) -> Array:
    return (z > 0).astype(float)


RELU = Nonlinearity(_relu, _relu_slope, (0,))


@dataclass(frozen=True)
class BiasedNetwork:
    """`weights` has a column for each neuron. The activation is not centred."""

    weights: Array
    biases: Array
    readout: Array
    activation: Nonlinearity = RELU

    @classmethod
    def initial(
        cls, rng: np.random.Generator, d: int, width: int, activation: Nonlinearity = RELU
    ) -> BiasedNetwork:
        """The initialisation (4.1)."""
        weights = rng.standard_normal((d, width)) / np.sqrt(d)
        biases, readout = rng.standard_normal(width), rng.standard_normal(width) / np.sqrt(width)
        return cls(weights, biases, readout, activation)

    def features(self, x: Array) -> Array:
        return self.activation.function(x @ self.weights + self.biases) / np.sqrt(len(self.biases))

    def __call__(self, x: Array) -> Array:
        return self.features(x) @ self.readout

    def stepped(self, x: Array, y: Array, eta: float) -> BiasedNetwork:
        """After a step of size η√N on the mean squared error (B.1), and normalisation (B.2)."""
        direction = descent_direction(x, y - self(x), self.weights, self.biases, self.activation)
        weights = self.weights + 2 * eta * self.readout * direction
        if not np.isfinite(np.sum(weights**2)):
            raise InputError(
                "The step overflows. Lower beta, or take an activation that grows more slowly."
            )
        return dataclasses.replace(self, weights=normalized(weights, x))

    def refitted(self, x: Array, y: Array, ridge: float) -> BiasedNetwork:
        """With the second layer (HᵀH + n λ I)⁻¹ Hᵀy, for the features H."""
        return dataclasses.replace(self, readout=ridge_fit(self.features(x), y, len(x) * ridge))


def descent_direction(
    x: Array,
    residuals: Array,
    weights: Array,
    biases: Array | float,
    activation: Nonlinearity = RELU,
) -> Array:
    """The sample mean of residual · σ′(⟨x, w⟩ + b) x, with a column for each neuron."""
    return x.T @ (residuals[:, None] * activation.slopes(x @ weights + biases)) / len(x)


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
    activation: Nonlinearity,
    measure: str,
) -> float:
    """One run of the algorithm: its risk, or the mean alignment of its neurons."""
    x = data.inputs(rng, n)
    with np.errstate(over="ignore", invalid="ignore"):
        network = BiasedNetwork.initial(rng, data.d, width, activation).stepped(
            x, data.labels(x), eta
        )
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


def _spiked_inputs(
    rng: np.random.Generator, mu: tuple[float, ...], theta: float
) -> tuple[Array, Array]:
    """Rows x ~ N(0, I + θ μμᵀ), and the standardised coordinate of each along μ."""
    isotropic = rng.standard_normal((_DRAWS // len(mu) + _LEAST_DRAWS, len(mu)))
    z = isotropic @ mu
    return isotropic + (np.sqrt(1 + theta) - 1) * np.outer(z, mu), z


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
    x, z = _spiked_inputs(rng, mu, theta)
    preactivation, variance = x @ w + bias, np.dot(w, w) + theta * np.dot(w, mu) ** 2
    step = _DIFFERENCE_STEP * np.sqrt(variance / (1 + theta * mu[axis] ** 2))
    shift = step * x[:, axis]
    return (
        link(z)
        * (activation(preactivation + shift) - activation(preactivation - shift))
        / (2 * step)
    )


def gradient_error_trial(
    rng: np.random.Generator,
    *,
    link: Function,
    slope: Function,
    w: tuple[float, ...],
    mu: tuple[float, ...],
    theta: float,
    bias: float,
    n: float,
) -> float:
    """E|g_n − g|², without knowing g: the samples' scatter about their own mean, over n."""
    x, z = _spiked_inputs(rng, mu, theta)
    gradients = (link(z) * slope(x @ w + bias))[:, None] * x
    return float(gradients.var(axis=0, ddof=1).sum() / n)


def blind_bias_trial(rng: np.random.Generator, *, degree: int, bias: float) -> float:
    """E[relu(z + b) h_degree(z)] over its slope in b, which is about the distance to a zero.

    From degree 2 on, relu(−z − b) has the same coefficient. Of the two neurons, the one that is on
    less often is used, since its terms cancel less.
    """
    depth = _DEPTH * (np.arange(_DRAWS) + rng.random()) / _DRAWS  # How far past the kink z is.
    z = -bias + math.copysign(1, -bias) * depth
    weights = list(hermite_values(z, degree, times=np.exp((bias**2 / 2 - z**2) / 2)))[-1]
    return float(depth @ weights / abs(weights.sum()))


def line_trial(
    rng: np.random.Generator, *, f: Function, curvature: Function, c: float, measure: str
) -> Array:
    """The "offset" or "slope" of the line by which the neurons with b < c exceed f on [−c, c].

    They have the weight 2f″(−sb)/φ(b). Both signs s are summed, and b is drawn uniformly from each
    of equal slices, so φ drops out.
    """
    b = _slices(rng, c)

    def excess(z: float) -> Array:
        neurons = sum(curvature(-s * b) * _relu(s * z + b) for s in (1, -1))
        return c * np.mean(neurons, axis=1) - f(z)

    return excess(0) if measure == "offset" else (excess(c) - excess(-c)) / (2 * c)


def rebuilt_trial(
    rng: np.random.Generator, *, weight: Function, z: float, c: float, scale: float
) -> Array:
    """Like `random_relu_trial`, times `scale`, with one b from each of equal slices of [0, 2c]."""
    b = _slices(rng, 2 * c)
    neurons = sum(weight(s, b) * _relu(s * z + b) for s in (1, -1))
    return scale * c * np.mean(neurons * np.exp(-(b**2) / 2), axis=1) / math.sqrt(2 * math.pi)


def _slices(rng: np.random.Generator, end: float) -> Array:
    return end * (np.arange(_SLICES) + rng.random((_LEAST_DRAWS, _SLICES))) / _SLICES


def random_relu_trial(rng: np.random.Generator, *, weight: Function, z: float) -> Array:
    """Draws of weight(s, b) relu(s z + b), for a uniform sign s and b ~ N(0, 1)."""
    signs, biases = rng.choice([-1.0, 1.0], _DRAWS), rng.standard_normal(_DRAWS)
    return weight(signs, biases) * np.maximum(signs * z + biases, 0)
