"""The risk of ridge regression on given first-layer weights, by leave-one-out and with no fit.

With S and C the moments of `_ConditionalFeatures`, and z = λ n/N:

    Q = (n E[S/(1 + D)] + z I)⁻¹,    D(κ) = Tr S(κ) Q
    ā = n Q E[C/(1 + D)],            e(κ) = E[y² | κ] − 2 āᵀC + āᵀS ā
    ρ(κ) = e(κ) + Tr(S(κ) Q · n E[ρ S/(1 + D)²] · Q),    risk = E ρ − noise²
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import mpmath
import numpy as np

from theorykit.errors import ConvergenceError
from theorykit.models.effective_ridge import effective_ridge
from theorykit.models.gaussian_grid import Array
from theorykit.models.one_step.conditioning import Centred, FiniteSetting, Moments, centred

# Relative. Both are far below the error of the approximation itself.
_QUADRATURE_TOLERANCE = 1e-3
_SOLVER_TOLERANCE = 3e-4

_WIDEST_SPACING, _FINEST_SPACING = 1 / 3, 1 / 256
_NEGLECTED = 1e-9  # The share of a Gaussian weight that lies beyond a grid.
_LEAST_ORDER, _MOST_ORDER, _MOMENT_ACCURACY = 20, 160, 1e-6
# Degrees 0 and 1 are all that survive as d grows. Degree 2 is worth several percent at d = 100.
_LINEAR_TERMS, _TERMS = 2, 3
_MOST_ITERATIONS = 100
_MEMORY = 6
_LEAST_PENALTY = 1e-11  # Of Tr n E S. It stands in for 0, where Q need not exist.


class _Split(NamedTuple):
    """Weight vectors α v + s u, where v is the spike and each unit vector u is orthogonal to it."""

    alpha: Array
    s: Array
    directions: Array

    @classmethod
    def of(cls, weights: Array, spike: Array) -> _Split:
        across = weights - np.outer(spike, spike @ weights)
        norms = np.linalg.norm(across, axis=0)
        return cls(spike @ weights, norms, across / np.where(norms > 0, norms, 1))

    @property
    def sharpness(self) -> float:
        """The largest α/s. The moments can change over distances in κ as short as its inverse."""
        return float(np.max(np.abs(self.alpha) / self.s.clip(1e-9)))

    def moments(self, f: Centred, kappa: Array, terms: int) -> Moments:
        """With as many nodes as the neuron with the largest s needs."""
        order, widest = _LEAST_ORDER, [self.s.argmax()]

        def squares(order: int) -> Array:
            neuron = self.alpha[widest], self.s[widest]
            found = f.moments(kappa, *neuron, terms=1, order=order, share=_NEGLECTED)
            return found.coefficients[0] ** 2 + found.rest

        fine = squares(2 * _MOST_ORDER)
        while order < _MOST_ORDER and not np.allclose(squares(order), fine, _MOMENT_ACCURACY):
            order += order // 2
        return f.moments(kappa, self.alpha, self.s, terms=terms, order=order, share=_NEGLECTED)


class _ConditionalFeatures:
    """S(κ) = E[φφᵀ | κ], C(κ) = E[φ f* | κ] and E[y² | κ], at the given values of κ.

    With c_k and y_k the Hermite coefficients given κ, and K and b the cosines of the u with each
    other and with the teacher's, S = (Σ_k K^k ⊙ c_k c_kᵀ + diag V)/N and C = Σ_k y_k b^k ⊙ c_k/√N.
    Powers are entrywise, and V is the variance that the sum leaves out.
    """

    def __init__(
        self, setting: FiniteSetting, student: _Split, teacher: _Split, kappa: Array, terms: int
    ) -> None:
        coefficients, rest = student.moments(centred(setting.student), kappa, terms)
        targets, unfitted = teacher.moments(centred(setting.teacher), kappa, terms)
        cosines, with_teacher = (x.directions.T @ student.directions for x in (student, teacher))
        scaled = coefficients / math.sqrt(setting.width)
        self._terms = [(c, cosines**k if k else 1) for k, c in enumerate(scaled)]
        self._rest = rest / setting.width
        self.overlaps = sum(targets[k] * with_teacher**k * c for k, c in enumerate(scaled))
        self.label_energy = (np.sum(targets**2, axis=0) + unfitted)[:, 0] + setting.noise_std**2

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


def predicted_risk(setting: FiniteSetting, first: Array, spike: Array) -> float:
    """The risk for the weights `first`, whose features are taken to be Gaussian given <spike, x>.

    The teacher's direction is the first axis. `spike` is a unit vector, or 0 for plain Gaussian
    equivalence, in which each feature is linear in x but for independent noise. The mean over κ
    is a trapezoid rule, refined until its even and its odd nodes agree.
    """
    student, teacher = _Split.of(first, spike), _Split.of(np.eye(setting.d, 1), spike)
    if not spike.any():
        features = _ConditionalFeatures(setting, student, teacher, np.zeros(1), _LINEAR_TERMS)
        return _excess(setting, float(_errors(setting, features, np.ones(1))[0]))
    sigma, sigma_star = centred(setting.student), centred(setting.teacher)
    longest = float(np.hypot(student.alpha, student.s).max())
    reach = max(sigma.reach(longest, _NEGLECTED), sigma_star.reach(1, _NEGLECTED))
    sharpness = max(student.sharpness, teacher.sharpness, 1)
    spacing = np.clip(1 / sharpness, 4 * _FINEST_SPACING, _WIDEST_SPACING)
    while spacing >= _FINEST_SPACING:
        steps = np.arange(-math.floor(reach / spacing), math.floor(reach / spacing) + 1)
        kappa = spacing * steps
        weights = np.exp(-(kappa**2) / 2)
        weights /= weights.sum()
        features = _ConditionalFeatures(setting, student, teacher, kappa, _TERMS)
        errors = _errors(setting, features, weights)
        risk = _excess(setting, weights @ errors)
        # This is the error of the rule with half the nodes, so it overstates ours.
        coarse_error = abs(weights @ ((-1.0) ** steps * errors))
        if coarse_error <= _QUADRATURE_TOLERANCE * max(risk, 1e-6 * sigma_star.variance):
            return risk
        spacing /= 2
    raise ConvergenceError(
        "The prediction's quadrature did not settle: the neurons are almost parallel. "
        "Use simulate(), or a smaller step or weight decay."
    )


def _excess(setting: FiniteSetting, test_error: float) -> float:
    return max(test_error - setting.noise_std**2, 0.0)


def _errors(setting: FiniteSetting, features: _ConditionalFeatures, weights: Array) -> Array:
    """ρ(κ), the test error on noisy labels at each node."""
    n = setting.n
    spectrum = np.linalg.eigvalsh(features.mixture(n * weights)).clip(0)
    z = max(setting.penalty, _LEAST_PENALTY * spectrum.sum())
    start, stiffness = _constant_solution(spectrum, n, z)
    resolvent = shares = np.empty(0)

    def corrected(change: Array) -> Array:
        """Plain iteration changes the mean over κ too slowly, by the factor `stiffness`."""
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
