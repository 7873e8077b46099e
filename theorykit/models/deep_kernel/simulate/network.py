"""Fully connected networks at initialisation, run on two inputs."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# A network that is to settle has one layer for this many neurons in a layer.
_NEURONS_PER_LAYER = 16


class Weights:
    """A matrix W of independent standard normal entries, which multiplies two columns `inputs`.

    W is drawn only along the vectors that it meets. The results have exactly the law that the
    whole matrix would give, at a cost linear in the width.
    """

    def __init__(self, rng: np.random.Generator, rows: int, inputs: Floats) -> None:
        self.rng = rng
        self.basis, coordinates = np.linalg.qr(inputs)
        self.on_basis = rng.standard_normal((rows, 2))
        self.product = self.on_basis @ coordinates

    def transposed_times(self, columns: Floats) -> Floats:
        """Wᵀ columns. It may be called once."""
        unseen = self.rng.standard_normal(self.basis.shape) @ np.linalg.qr(columns, mode="r")
        return unseen + self.basis @ (self.on_basis.T @ columns - self.basis.T @ unseen)


@dataclass(frozen=True)
class WideNetwork:
    """Each layer computes σw W x/√n + σb b from its n inputs x, with standard normal W and b."""

    activation: Callable[[Floats], Floats]
    derivative: Callable[[Floats], Floats]
    weight_variance: float
    bias_variance: float

    def _layer(self, rng: np.random.Generator, width: int, x: Floats) -> tuple[Floats, Weights]:
        weights = Weights(rng, width, x * math.sqrt(self.weight_variance / len(x)))
        biases = math.sqrt(self.bias_variance) * rng.standard_normal((width, 1))
        return weights.product + biases, weights

    def _covariance(self, x: Floats) -> float:
        """That of the next layer's outputs at the two inputs, over its weights and biases."""
        return self.weight_variance * float(x[:, 0] @ x[:, 1]) / len(x) + self.bias_variance

    def nngp(self, depth: int, rho: float, rng: np.random.Generator, width: int) -> float:
        """The covariance of the two outputs, over the parameters of the readout."""
        x = _inputs(rho)
        for _ in range(depth):
            x = self.activation(self._layer(rng, width, x)[0])
        return self._covariance(x)

    def ntk(self, depth: int, rho: float, rng: np.random.Generator, width: int) -> float:
        """The inner product of the two outputs' gradients in all weights and biases."""
        x, layers = _inputs(rho), []
        for _ in range(depth):
            h, weights = self._layer(rng, width, x)
            layers.append((self._covariance(x), h, weights))
            x = self.activation(h)
        total, gradient = self._covariance(x), np.repeat(rng.standard_normal((width, 1)), 2, axis=1)
        for count, (covariance, h, weights) in reversed(list(enumerate(layers))):
            gradient = gradient * math.sqrt(self.weight_variance / width) * self.derivative(h)
            total += float(gradient[:, 0] @ gradient[:, 1]) * covariance
            gradient = weights.transposed_times(gradient) if count else gradient
        return total

    def _settled(self, rho: float, rng: np.random.Generator, width: int) -> Floats:
        """The pre-activations of the last layers of a network whose depth grows with its width."""
        layers = [self._layer(rng, width, _inputs(rho))[0]]
        for _ in range(width // _NEURONS_PER_LAYER):
            layers.append(self._layer(rng, width, self.activation(layers[-1]))[0])
        return np.concatenate(layers[len(layers) // 2 :])

    def variance(self, rng: np.random.Generator, width: int) -> float:
        """The mean square of the pre-activations, far from the input."""
        return float(np.mean(self._settled(0, rng, width) ** 2))

    def gain(self, rng: np.random.Generator, width: int) -> float:
        """The factor by which a layer far from the input stretches a small squared distance."""
        return self.weight_variance * float(
            np.mean(self.derivative(self._settled(0, rng, width)) ** 2)
        )

    def joint_gain(self, rng: np.random.Generator, width: int) -> float:
        """The factor by which such a layer passes on a small change in the inputs' covariance."""
        slopes = self.derivative(self._settled(0.5, rng, width))
        return self.weight_variance * float(np.mean(slopes[:, 0] * slopes[:, 1]))

    def tuned_weight_variance(self, rng: np.random.Generator, width: int) -> float:
        """The weight variance of the last layers, if each layer is given the gain 1."""
        # From a small input it settles soon, even where its variance tends to 0.
        h, tuned = 1e-3 * rng.standard_normal(width), []
        for _ in range(width // _NEURONS_PER_LAYER):
            tuned.append(1 / np.mean(self.derivative(h) ** 2))
            variance = tuned[-1] * np.mean(self.activation(h) ** 2) + self.bias_variance
            h = math.sqrt(variance) * rng.standard_normal(width)
        return float(np.mean(tuned[len(tuned) // 2 :]))


def _inputs(rho: float) -> Floats:
    """Two columns in the plane with |x|² = 2 and the cosine rho."""
    return math.sqrt(2) * np.array([[1, rho], [0, math.sqrt(1 - rho**2)]])
