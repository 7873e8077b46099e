"""Features and teacher as Gaussians, once the coordinate κ of x along the spike is fixed.

This is the conditioning of Cui et al. (2024) and Dandi et al. (2024). Arrays have a row for each
node of the quadrature in κ, and the matrices S(κ) are never formed one by one.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from theorykit.models.one_step.simulate.network import Network
from theorykit.models.one_step.simulate.population import DEGREES, Neurons
from theorykit.simulators.nonlinearity import (
    Array,
    Nonlinearity,
    hermite_spectrum,
    hermite_values,
)

_SERIES_ACCURACY = 1e-7
# Degrees 0 and 1 are all that survive as d grows. Degree 2 is worth several percent at d = 100.
LINEAR_TERMS, _TERMS = 2, 3


class Moments(NamedTuple):
    """E[F h_k(ξ)] for each k, and E F², where F = f(α κ + s ξ). Each is nodes × neurons."""

    coefficients: list[Array]
    square: Array


@dataclass(frozen=True)
class Split:
    """Neurons with each weight vector w written as α v + w⊥, for a unit vector v or for v = 0."""

    whole: Neurons
    along: Array
    across: Neurons

    @classmethod
    def of(cls, f: Nonlinearity, weights: Array, spike: Array) -> Split:
        along = spike @ weights
        return cls(Neurons(f, weights), along, Neurons(f, weights - np.outer(spike, along)))

    @property
    def sharpness(self) -> float:
        """The largest α/s. The moments can change over distances in κ as short as its inverse."""
        return float(np.max(np.abs(self.along) / self.across.norms.clip(1e-9)))

    def moments(self, kappa: Array) -> Moments:
        """By Mehler's formula in ρ = α/|w|, and by quadrature where that converges too slowly."""
        f, norms = self.whole.f, self.whole.norms
        rho = (self.along / np.where(norms > 0, norms, 1)).clip(-1, 1)
        for degree in DEGREES[:-1]:
            slow = np.abs(rho) ** degree > _SERIES_ACCURACY
            if not slow.any():
                break
        hermite = np.column_stack(list(hermite_values(kappa, degree)))
        powers = np.vander(rho, degree + 1, increasing=True)

        def conditional(spectrum: Array, k: int) -> Array:
            """h_m(ρ κ + √(1 − ρ²) ξ) holds √C(m, k) ρ^(m−k) (1 − ρ²)^(k/2) h_(m−k)(κ) h_k(ξ)."""
            binomials = np.sqrt([math.comb(m, k) for m in range(k, degree + 1)])
            series = spectrum[:, k:] * binomials * powers[:, : len(binomials)]
            return hermite[:, : len(binomials)] @ series.T * (1 - rho**2) ** (k / 2)

        coefficients = [conditional(self.whole.expansion(degree)[0], k) for k in range(_TERMS)]
        square = conditional(hermite_spectrum(f, norms, degree, power=2)[0], 0)
        for j in np.flatnonzero(slow):
            centres, spreads = self.along[j] * kappa, np.full_like(kappa, self.across.norms[j])
            xi, weights = f.rule(centres, spreads, width=4)
            values = f(centres[:, None] + spreads[:, None] * xi)
            for k, term in enumerate(hermite_values(xi, _TERMS - 1, times=weights * values)):
                coefficients[k][:, j] = term.sum(axis=1)
            square[:, j] = np.sum(weights * values**2, axis=1)
        return Moments(coefficients, square)


class ConditionalFeatures:
    """S(κ) = E[φφᵀ | κ], C(κ) = E[φ f* | κ] and E[y² | κ], at the given values of κ.

    With c_k and y_k the Hermite coefficients given κ, and K and b the cosines of the w⊥ with each
    other and with β⊥, S = (Σ_k K^k ⊙ c_k c_kᵀ + diag V)/N and C = Σ_k y_k b^k ⊙ c_k/√N. Powers
    are entrywise, and V is the variance that the sum leaves out.
    """

    def __init__(
        self, network: Network, student: Split, teacher: Split, kappa: Array, terms: int = _TERMS
    ) -> None:
        (coefficients, square), targets = student.moments(kappa), teacher.moments(kappa)
        directions = student.across.directions
        cosines, with_teacher = directions.T @ directions, teacher.across.directions.T @ directions
        scaled = [c / math.sqrt(network.width) for c in coefficients[:terms]]
        self._terms = [(c, cosines**k if k else 1) for k, c in enumerate(scaled)]
        self._rest = np.maximum(square / network.width - sum(c**2 for c in scaled), 0)
        self.overlaps = sum(
            targets.coefficients[k] * with_teacher**k * c for k, c in enumerate(scaled)
        )
        self.label_energy = targets.square[:, 0] + network.noise_std**2

    def mixture(self, shares: Array) -> Array:
        """Σ_κ shares(κ) S(κ)."""
        total = np.diag(shares @ self._rest)
        for c, kernel in self._terms:
            term = (c.T * shares) @ c
            term *= kernel
            total += term
        return total

    def traces(self, matrix: Array) -> Array:
        """Tr S(κ) A for each κ, for a symmetric matrix A."""
        total = self._rest @ np.diagonal(matrix)
        for c, kernel in self._terms:
            total += np.einsum("qj,qj->q", c @ (kernel * matrix), c)
        return total
