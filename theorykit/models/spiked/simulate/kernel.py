"""Kernel ridge regression on spiked inputs, with coefficients (K + ridge I)⁻¹ y."""

from __future__ import annotations

import numpy as np

from theorykit.errors import InputError
from theorykit.models.spiked.simulate.data import (
    TEST_POINTS,
    Array,
    Function,
    SpikedData,
    spike_grid,
)
from theorykit.simulators.nonlinearity import hermite_values

_FIT_POINTS = 8_000


def kernel_memory(n: int, d: int) -> float:
    """About the bytes that one trial needs."""
    return 8.0 * (n + TEST_POINTS) * (5 * n + 2 * d)


def inner_product_trial(
    rng: np.random.Generator,
    data: SpikedData,
    *,
    n: int,
    kernel: Function,
    ridge: float,
    noise_std: float,
) -> float:
    """The risk with the kernel g(⟨x, x′⟩/d), for one training set."""
    x = data.inputs(rng, n)
    y = data.labels(x) + (noise_std * rng.standard_normal(n) if noise_std else 0)

    def against_training(points: Array) -> Array:
        values = kernel(points @ x.T / data.d)
        if not np.isfinite(values).all():
            raise InputError(
                f"The kernel is not finite at every ⟨x, x′⟩/d that occurs at d = {data.d}. "
                "Gaussian inputs reach beyond t = 1: give a g(t) that is defined for all t."
            )
        return values

    coefficients = _solve_ridge(against_training(x), ridge, y)
    return data.risk(rng, lambda points: against_training(points) @ coefficients)


def polynomial_fit_trial(rng: np.random.Generator, *, link: Function, degree: int) -> float:
    """The risk of the best polynomial of this degree, fitted on one z from each of many slices."""
    z, weights = spike_grid(link, _FIT_POINTS, shift=rng.random(_FIT_POINTS))
    basis = np.column_stack(list(hermite_values(z, degree, times=np.sqrt(weights))))
    target = np.sqrt(weights) * link(z)
    return float(np.sum((basis @ np.linalg.lstsq(basis, target, rcond=None)[0] - target) ** 2))


def rbf_trial(
    rng: np.random.Generator, data: SpikedData, *, n: int, gamma: float, ridge: float
) -> float:
    """The risk with the kernel exp(−γ|x − x′|²), for one training set."""
    x = data.inputs(rng, n)
    return rbf_test_risk(data, x, fit_rbf(x, data.labels(x), gamma=gamma, ridge=ridge), gamma)


def fit_rbf(x: Array, y: Array, *, gamma: float, ridge: float) -> Array:
    """The coefficients of the kernel's sections at the rows of x."""
    return _solve_ridge(np.exp(-gamma * _squared_distances(x, x)), ridge, y)


def rbf_test_risk(data: SpikedData, x: Array, coefficients: Array, gamma: float) -> float:
    """E(f̂ − y)² for f̂ = Σ c_i exp(−γ|· − x_i|²), with no test sample.

    Products of bumps are Gaussian integrals. Only the link needs quadrature, along the spike.
    """
    variances = np.r_[1 + data.theta, np.ones(data.d - 1)]
    z, weights = spike_grid(data.link, TEST_POINTS)
    y = data.link(z)

    along_spike = np.exp(-gamma * (x[:, :1] - data.spike_std * z) ** 2) @ (weights * y)
    bulk_norms = np.sum(x[:, 1:] ** 2, axis=1)
    over_bulk = np.exp(
        -gamma * bulk_norms / (1 + 2 * gamma) - (data.d - 1) * np.log1p(2 * gamma) / 2
    )

    # Two bumps multiply to one of twice the sharpness at their midpoint.
    damped = x / np.sqrt(1 + 4 * gamma * variances)
    separation = _squared_distances(x, x) + _squared_distances(damped, -damped)
    products = np.exp(-gamma * separation / 2 - np.log1p(4 * gamma * variances).sum() / 2)

    cross = coefficients @ (along_spike * over_bulk)
    return float(coefficients @ products @ coefficients - 2 * cross + weights @ y**2)


def _squared_distances(left: Array, right: Array) -> Array:
    return np.sum(left**2, axis=1)[:, None] + np.sum(right**2, axis=1) - 2 * (left @ right.T)


def _solve_ridge(gram: Array, ridge: float, target: Array) -> Array:
    """(gram + ridge I)⁻¹ target, or the solution of least norm if there is no ridge."""
    import scipy.linalg

    if not ridge:
        return scipy.linalg.pinvh(gram) @ target
    shifted = gram + ridge * np.eye(len(gram))
    try:
        return scipy.linalg.cho_solve(scipy.linalg.cho_factor(shifted), target)
    except np.linalg.LinAlgError:  # The ridge is below the rounding of the Gram matrix.
        return scipy.linalg.pinvh(shifted) @ target
