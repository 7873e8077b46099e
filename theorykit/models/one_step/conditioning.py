"""A neuron f(α κ + s ξ) as a function of ξ ~ N(0, 1), once the coordinate κ of x is fixed.

κ is the coordinate along the spike of W, α the neuron's weight along it, and s the norm of the
rest. This is the conditioning of Cui et al. (2024) and Dandi et al. (2024).
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from theorykit.caching import cached
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.symbols import Z
from theorykit.gaussian.activation import Activation
from theorykit.gaussian.hermite.polynomials import orthonormal_values
from theorykit.means.integration import breakpoints
from theorykit.models.gaussian_grid import Array, normal_density, panel_rule, reach

_BLOCK = 1 << 14  # Values computed together, so that they stay in the processor's cache.
_SMALLEST_SPREAD = 1e-100
_SMALLEST_PANEL = 1e-9


class Moments(NamedTuple):
    """The first Hermite coefficients of F in ξ, and the variance that they leave.

    Each array has a row for each κ and a column for each neuron.
    """

    coefficients: Array
    rest: Array


@dataclass(frozen=True)
class Centred:
    """An activation less its Gaussian mean, in float64. Get one from `centred`."""

    activation: Activation

    def __call__(self, points: Array) -> Array:
        return self._form(points) - self._mean

    @functools.cached_property
    def _form(self) -> NumpyForm:
        return NumpyForm(self.activation.expr, ("z",))

    @functools.cached_property
    def _mean(self) -> float:
        return float(self.activation.mu0)

    @functools.cached_property
    def slope(self) -> float:
        """μ1."""
        return float(self.activation.mu1)

    @functools.cached_property
    def nonlinear(self) -> float:
        """μ2²."""
        return float(self.activation.mu2) ** 2

    @property
    def variance(self) -> float:
        return self.slope**2 + self.nonlinear

    @functools.cached_property
    def cuts(self) -> Array:
        """Where panels end: at the kinks and jumps, and at 0, where most activations bend."""
        return np.unique([0.0, *map(float, breakpoints(self.activation.expr, Z))])

    def reach(self, spread: float, share: float) -> float:
        """The |ξ| beyond which f(spread ξ)² has only this share of its weight."""
        return reach(lambda xi: self(spread * xi), share)

    def moments(
        self, kappa: Array, alpha: Array, spread: Array, *, terms: int, order: int, share: float
    ) -> Moments:
        """Of F = f(α κ + s ξ), with `order` nodes on each panel, out to `reach(s, share)`."""
        end = self.reach(float(spread.max()), share)
        centres = np.outer(kappa, alpha).ravel()
        spreads = np.tile(spread.clip(_SMALLEST_SPREAD), len(kappa))
        found = np.empty((terms + 1, len(centres)))
        height = max(_BLOCK // (order * (len(self.cuts) + 1)), 1)
        # No panel is empty, since its nodes would lie on a cut, where f may be infinite.
        margins = _SMALLEST_PANEL * np.arange(1, len(self.cuts) + 1)
        for start in range(0, len(centres), height):
            rows = slice(start, start + height)
            u, s = centres[rows, None], spreads[rows, None]
            cuts = ((self.cuts - u) / s).clip(margins - end, end - margins[::-1])
            ends = np.full_like(u, end)
            xi, weights = panel_rule(np.hstack([-ends, cuts, ends]), order)
            weights *= normal_density(xi)
            # Each term is taken out in turn, so that a small variance is not a difference.
            left = self(u + s * xi)
            for k in range(terms):
                h = orthonormal_values(k, xi) if k > 1 else xi
                weighted = weights * h if k else weights
                found[k, rows] = coefficient = np.einsum("ij,ij->i", weighted, left)
                left -= coefficient[:, None] * h if k else coefficient[:, None]
            found[terms, rows] = np.einsum("ij,ij,ij->i", weights, left, left)
        tables = found.reshape(terms + 1, len(kappa), len(alpha))
        return Moments(tables[:-1], tables[-1])


@cached(64)
def centred(activation: Activation) -> Centred:
    """The same object for equal activations, so that its means are found once."""
    return Centred(activation)


@dataclass(frozen=True)
class FiniteSetting:
    """What the formulas see of a `TwoLayer`."""

    student: Activation
    teacher: Activation
    d: int
    n: int
    width: int
    eta: float
    ridge: float
    noise_std: float
    weight_decay: float

    @property
    def penalty(self) -> float:
        """z = λ n/N, which the ridge adds to the Gram matrix."""
        return self.ridge * self.n / self.width
