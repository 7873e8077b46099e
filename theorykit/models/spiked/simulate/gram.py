"""Measurements on the sampled entries of a Gram matrix g(⟨x, x′⟩/d), from the values of g alone."""

from __future__ import annotations

import math

import numpy as np
from numpy.polynomial import Chebyshev, hermite_e

from theorykit.models.spiked.simulate.data import Array, Function
from theorykit.simulators.nonlinearity import hermite_values

_PAIRS, _BULK_DRAWS, _SPARE_NODES = 4_000, 32, 3


def fitted_polynomial(rng: np.random.Generator, d: int, kernel: Function, degree: int) -> Chebyshev:
    """The least-squares polynomial in t = ⟨x, x′⟩/d through entries off the diagonal.

    The inputs are uniform on the sphere of radius √d, so the diagonal entries are g(1). Each pair
    also counts with x′ negated.
    """
    along = rng.standard_normal(_PAIRS)
    t = along / np.sqrt(along**2 + rng.chisquare(float(d - 1), _PAIRS))
    both = np.r_[t, -t]
    return Chebyshev.fit(both, kernel(both), degree)


def polynomial_trial(
    rng: np.random.Generator, d: int, *, kernel: Function, degree: int, at: float
) -> float:
    return float(fitted_polynomial(rng, d, kernel, degree)(at))


def slope_trial(rng: np.random.Generator, d: int, *, kernel: Function) -> float:
    return float(fitted_polynomial(rng, d, kernel, 1).deriv()(0))


def diagonal_trial(rng: np.random.Generator, d: int, *, kernel: Function, degree: int) -> float:
    """What the diagonal has beyond the polynomial that fits the other entries."""
    return float(kernel(np.ones(1))[0] - fitted_polynomial(rng, d, kernel, degree)(1))


def eigenvalue_trial(
    rng: np.random.Generator, *, kernel: Function, d: int, theta: float, degrees: tuple[int, int]
) -> Array:
    """Draws of E[φ(x) k(x, x′) φ(x′)], for φ = h_m(z) h_r(x₂) with `degrees` (m, r).

    The result is tiny beside the kernel's values, so the two coordinates that φ sees are
    integrated by Gauss–Hermite rules, and only the other d − 2 are drawn.
    """
    products, weights = np.zeros(1), np.ones(1)
    for degree, variance in zip(degrees, (1 + theta, 1), strict=True):
        z, w = hermite_e.hermegauss(degree + _SPARE_NODES)
        w = w * list(hermite_values(z, degree))[-1] / math.sqrt(2 * math.pi)
        products = np.add.outer(products, variance * np.outer(z, z)).ravel()
        weights = np.outer(weights, np.outer(w, w)).ravel()
    others = np.sqrt(rng.gamma((d - 2) / 2, 2, _BULK_DRAWS)) * rng.standard_normal(_BULK_DRAWS)
    values = kernel((products + others[:, None]) / d) + kernel((products - others[:, None]) / d)
    return values @ weights / 2
