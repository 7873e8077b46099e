"""The risk of ridge regression on given first-layer weights, by leave-one-out and with no fit.

With S and C the moments of `ConditionalFeatures`, and z = λ n/N:

    Q = (n E[S/(1 + D)] + z I)⁻¹,    D(κ) = Tr S(κ) Q
    ā = n Q E[C/(1 + D)],            e(κ) = E[y² | κ] − 2 āᵀC + āᵀS ā
    ρ(κ) = e(κ) + Tr(S(κ) Q · n E[ρ S/(1 + D)²] · Q),    risk = E ρ − noise²
"""

from __future__ import annotations

import math
from collections.abc import Callable

import mpmath
import numpy as np

from theorykit.errors import ConvergenceError
from theorykit.models.effective_ridge import effective_ridge
from theorykit.models.one_step.prediction_features import LINEAR_TERMS, ConditionalFeatures, Split
from theorykit.models.one_step.simulate.network import Network
from theorykit.simulators.nonlinearity import Array

# Relative. Both are far below the error of the approximation itself.
_QUADRATURE_TOLERANCE = 1e-3
_SOLVER_TOLERANCE = 3e-4

_WIDEST_SPACING, _FINEST_SPACING = 1 / 3, 1 / 256
_MOST_ITERATIONS = 100
_MEMORY = 6
_LEAST_PENALTY = 1e-11  # Of Tr n E S. It stands in for 0, where Q need not exist.


def predicted_risk(network: Network, first: Array, spike: Array) -> float:
    """The risk for the weights `first`, whose features are taken to be Gaussian given <spike, x>.

    `spike` is a unit vector, or 0 for plain Gaussian equivalence, in which each feature is linear
    in x but for independent noise. The mean over κ is a trapezoid rule, refined until its even
    and its odd nodes agree.
    """
    student = Split.of(network.student, first, spike)
    teacher = Split.of(network.teacher, network.direction[:, None], spike)
    if not spike.any():
        features = ConditionalFeatures(network, student, teacher, np.zeros(1), LINEAR_TERMS)
        return _excess(network, float(_errors(network, features, np.ones(1))[0]))
    # The rule for f reaches out to where f² φ is 1e-22 of its peak, and 1e-8 will do here.
    reach = max(network.student.reach(student.whole.norms.max()), network.teacher.reach(1)) - 4
    sharpness = max(student.sharpness, teacher.sharpness, 1)
    spacing = np.clip(1 / sharpness, 4 * _FINEST_SPACING, _WIDEST_SPACING)
    while spacing >= _FINEST_SPACING:
        steps = np.arange(-math.ceil(reach / spacing), math.ceil(reach / spacing) + 1)
        kappa = spacing * steps
        weights = np.exp(-(kappa**2) / 2)
        weights /= weights.sum()
        errors = _errors(network, ConditionalFeatures(network, student, teacher, kappa), weights)
        risk = _excess(network, weights @ errors)
        # This is the error of the rule with half the nodes, so it overstates ours.
        coarse_error = abs(weights @ ((-1.0) ** steps * errors))
        if coarse_error <= _QUADRATURE_TOLERANCE * max(risk, 1e-6 * network.teacher.variance):
            return risk
        spacing /= 2
    raise ConvergenceError(
        "The prediction's quadrature did not settle: the neurons are almost parallel. "
        "Use simulate(), or a smaller step or weight decay."
    )


def _excess(network: Network, test_error: float) -> float:
    return max(test_error - network.noise_std**2, 0.0)


def _errors(network: Network, features: ConditionalFeatures, weights: Array) -> Array:
    """ρ(κ), the test error on noisy labels at each node."""
    n = network.n
    spectrum = np.linalg.eigvalsh(features.mixture(n * weights)).clip(0)
    z = max(network.penalty, _LEAST_PENALTY * spectrum.sum())
    start, stiffness = _constant_solution(spectrum, n, z)
    resolvent = shares = np.empty(0)

    def corrected(change: Array) -> Array:
        """Both iterations are slow only along the constants, and at a known rate."""
        return change + (stiffness - 1) * (weights @ change)

    def resolvent_step(log_gain: Array) -> Array:
        nonlocal resolvent, shares
        shares = n * weights * np.exp(-log_gain)
        resolvent = _inverse(features.mixture(shares), z)
        return corrected(np.log1p(features.traces(resolvent)) - log_gain)

    gain = np.exp(_fixed_point(resolvent_step, np.full_like(weights, start), weights))  # 1 + D

    readout = resolvent @ (shares @ features.overlaps)
    of_mean_fit = features.traces(np.outer(readout, readout)) - 2 * features.overlaps @ readout
    source = (features.label_energy + of_mean_fit) / gain
    scale = stiffness * (weights @ source)
    if scale <= 0:
        return np.zeros_like(weights)

    def error_step(scaled: Array) -> Array:
        """For ρ/(1 + D), in units of `scale`."""
        spread = resolvent @ features.mixture(shares * scaled) @ resolvent
        return corrected(source / scale + features.traces(spread) / gain - scaled)

    return scale * gain * _fixed_point(error_step, corrected(source) / scale, weights)


def _constant_solution(spectrum: Array, n: int, z: float) -> tuple[float, float]:
    """log(1 + D) if D were constant, and the factor 1/(1 − df₂/n) of that solution."""

    def fitted(kappa: float) -> Array:
        return spectrum / (spectrum + kappa)

    kappa = effective_ridge(
        lambda k: float(fitted(k).sum()), float(spectrum.sum()), n * z, n, mpmath.fp
    )
    return math.log(kappa / z), 1 / (1 - np.sum(fitted(kappa) ** 2) / n)


def _inverse(matrix: Array, shift: float) -> Array:
    """(matrix + shift I)⁻¹ by Cholesky, which is three times faster than the general inverse."""
    from scipy.linalg import lapack

    matrix.flat[:: len(matrix) + 1] += shift
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        raise ConvergenceError("The features' covariance is singular. Take a larger ridge.")
    lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    inverse = lower + lower.T
    inverse.flat[:: len(matrix) + 1] /= 2
    return inverse


def _fixed_point(step: Callable[[Array], Array], point: Array, weights: Array) -> Array:
    """Iterate x ← x + step(x), with Anderson's acceleration in the norm that `weights` give."""
    images: list[Array] = []
    changes: list[Array] = []
    for _ in range(_MOST_ITERATIONS):
        change = step(point)
        if weights @ np.abs(change) <= _SOLVER_TOLERANCE:
            return point + change
        images = [*images[-_MEMORY:], point + change]
        changes = [*changes[-_MEMORY:], np.sqrt(weights) * change]
        mix = np.linalg.lstsq(np.diff(changes, axis=0).T, changes[-1], rcond=1e-8)[0]
        point = images[-1] - mix @ np.diff(images, axis=0)
    raise ConvergenceError(
        "The prediction's fixed point did not settle. Use simulate(), or take a larger ridge."
    )
