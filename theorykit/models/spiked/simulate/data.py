"""Spiked inputs x ~ N(0, I + θ μμᵀ) with labels f(⟨x, μ⟩/√(1 + θ)), and the risk on them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Function = Callable[..., Array]

TEST_POINTS = 2_000
_WIDEST_REACH = 36
_NEGLECTED_SHARE = 1e-15


@dataclass(frozen=True)
class SpikedData:
    """The law of a sample. Every learner here is rotation invariant, so μ is the first axis."""

    link: Function
    d: int
    theta: float

    @property
    def spike_std(self) -> float:
        return float(np.sqrt(1 + self.theta))

    def inputs(self, rng: np.random.Generator, n: int) -> Array:
        """n samples, one a row."""
        x = rng.standard_normal((n, self.d))
        x[:, 0] *= self.spike_std
        return x

    def labels(self, x: Array) -> Array:
        return self.link(x[:, 0] / self.spike_std)

    def risk(self, rng: np.random.Generator, predict: Function) -> float:
        """An unbiased estimate of E(predict(x) − y)².

        Most of a polynomial link's energy lies where random test points are rare. So the spike
        coordinate runs over a randomly shifted grid, and only the others are drawn.
        """
        z, weights = spike_grid(self.link, TEST_POINTS, shift=rng.random())
        x = self.inputs(rng, len(z))
        x[:, 0] = self.spike_std * z
        return float(weights @ (predict(x) - self.link(z)) ** 2)


def _reach(link: Function) -> float:
    """The |z| beyond which neither the Gaussian nor the link has energy to speak of."""
    probe = np.linspace(-_WIDEST_REACH, _WIDEST_REACH, 8 * _WIDEST_REACH)
    density = np.exp(-(probe**2) / 2)
    energy = (link(probe) * np.sqrt(density)) ** 2
    matters = (density > _NEGLECTED_SHARE) | (energy > _NEGLECTED_SHARE * energy.max())
    return float(np.abs(probe[matters]).max())


def spike_grid(link: Function, points: int, shift: float | Array = 0.5) -> tuple[Array, Array]:
    """Equally spaced z with their Gaussian weights, as far out as the link has energy."""
    reach = _reach(link)
    step = 2 * reach / points
    z = step * (np.arange(points) + shift) - reach
    return z, step * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
