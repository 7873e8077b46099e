"""What every simulated regression needs: a sample size and a ridge fit."""

from __future__ import annotations

import math

import numpy as np

from theorykit.simulators.nonlinearity import Array

# With an eigenvalue below this share of its trace, a matrix's Cholesky factor is not safe.
_SINGULAR = 1e-11
_ROUNDING = float(np.finfo(float).eps)


def count(ratio: float, d: int, rng: np.random.Generator) -> int:
    """ratio × d, rounded at random: to the nearest, it would add an erratic bias of order 1/d."""
    return max(math.floor(round(ratio * d, 9) + rng.random()), 1)


def ridge_fit(features: Array, labels: Array, penalty: float) -> Array:
    """(ΦᵀΦ + penalty I)⁻¹ Φᵀ y, for one y or columns of them; at penalty 0, the least-norm fit."""
    from scipy.linalg import lapack

    wide = features.shape[0] < features.shape[1]
    gram = features @ features.T if wide else features.T @ features
    trace = np.trace(gram)
    if penalty * _ROUNDING > trace:
        return features.T @ labels / penalty
    gram.flat[:: len(gram) + 1] += penalty
    factor, failed = lapack.dpotrf(gram.T, lower=True, overwrite_a=True, clean=False)
    if failed or (
        penalty < _SINGULAR * trace and lapack.dpocon(factor, trace, uplo="L")[0] < _SINGULAR
    ):
        return _fit_by_svd(features, labels, penalty)
    solved = lapack.dpotrs(factor, labels if wide else features.T @ labels, lower=True)[0]
    return features.T @ solved if wide else solved


def _fit_by_svd(features: Array, labels: Array, penalty: float) -> Array:
    left, values, right = np.linalg.svd(features, full_matrices=False)
    kept = values > values[0] * max(features.shape) * _ROUNDING
    gains = values[kept] / (values[kept] ** 2 + penalty)
    return (right[kept].T * gains) @ (left[:, kept].T @ labels)
