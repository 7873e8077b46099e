"""The risk of RBF kernel ridge regression, given the spike coordinate z of each sample.

The spike's few eigenfunctions are far from Gaussian: a sample in the tail of z has a large
leverage. So only the bulk's eigenfunctions are taken to be Gaussian, and the leave-one-out
variance D and risk ρ become functions of z. With the spike's kernel k and the bulk's levels
(ℓ_r, M_r, W_r), as operators on functions of z ~ N(0, 1):

    G_r = ((ℓ_r k)⁻¹ + n/(λ + D))⁻¹,    D(z) = Σ M_r G_r(z, z)
    e = Σ W_r (f − G_r n f/(λ + D))²
    J(z, z′) = n Σ M_r G_r(z, z′)²/(λ + D(z′))²,    ρ = e + Jρ,    R = E ρ
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import numpy as np

from theorykit.errors import ConvergenceError
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.symbols import Z
from theorykit.gaussian.hermite.polynomials import orthonormal_values
from theorykit.means.integration import breakpoints
from theorykit.models.gaussian_grid import (
    Array,
    newton_from_above,
    normal_density,
    panel_rule,
    reach,
)
from theorykit.models.spiked.link import Link
from theorykit.models.spiked.rbf_spectral import RbfProblem
from theorykit.models.spiked.setting import to_float

_NODES_PER_PANEL = (8, 12, 16, 24, 32)
_MOST_NODES = 2_000
_AIMED_ACCURACY, _LEAST_ACCURACY = 1e-13, 1e-9
_UNSETTLED = (
    "The conditional RBF risk did not settle in float64: the kernel is too narrow, the link too "
    "rough or the risk too small. Use method='spectral'."
)


def conditional_risk(link: Link, problem: RbfProblem) -> tuple[float, float]:
    """R, and its error as the difference of the last two grids."""
    spectrum, _ = problem.solve()
    kinks = [to_float(point) for point in breakpoints(link.given.expr, Z)]
    f, s = NumpyForm(link.function.expr, ("z",)), float(problem.spike.s)
    factors = itertools.islice(problem.spike.eigenvalues(), spectrum.spike_degrees)
    scales = np.sqrt([float(factor) for factor in factors])
    levels = [(v.eigenvalue, v.eigenvalue * v.multiplicity, v.energy) for v in spectrum.levels]
    eigenvalues, traces, energies = np.array(levels, dtype=float).reshape(-1, 3).T

    risk = error = math.inf
    for further, order in enumerate(_NODES_PER_PANEL):
        z, weights = _grid(reach(f) + further / 2, 1 / math.sqrt(s), kinks, order)
        if len(z) > _MOST_NODES:
            break
        envelope = s**0.25 * np.exp(-(s - 1) * z**2 / 4)
        hermites = np.array([orthonormal_values(m, math.sqrt(s) * z) for m in range(len(scales))]).T
        features = envelope[:, None] * hermites * scales
        samples, ridge = float(problem.n) * weights, float(problem.ridge)
        system = _System(features, samples, ridge, eigenvalues, traces, energies)
        earlier, risk = risk, float(weights @ system.risk_profile(f(z)))
        error = abs(risk - earlier) + math.ulp(risk)
        if error < _AIMED_ACCURACY * risk:
            break
    if not error < _LEAST_ACCURACY * risk:
        raise ConvergenceError(_UNSETTLED)
    return risk, error


def _grid(end: float, width: float, kinks: list[float], order: int) -> tuple[Array, Array]:
    """Gauss–Legendre nodes on panels that end at the kinks, with their Gaussian weights."""
    regular = np.linspace(-end, end, 1 + math.ceil(2 * end / width))
    z, weights = panel_rule(np.unique([*regular, *(k for k in kinks if abs(k) < end)]), order)
    return z, weights * normal_density(z)


@dataclass(frozen=True)
class _System:
    """The equations on the nodes. k = features·featuresᵀ, and `samples` is n times the weights."""

    features: Array
    samples: Array
    ridge: float
    eigenvalues: Array
    traces: Array
    energies: Array

    def risk_profile(self, f: Array) -> Array:
        """ρ at each node."""
        variance = self._variance()
        precision = self.samples / (self.ridge + variance)
        modes, shrinkage = self._posterior(variance)
        fitted = (self.eigenvalues[:, None] * shrinkage * (modes.T @ (precision * f))) @ modes.T
        unfitted_energy = max(1 - math.fsum(self.energies), 0)
        bias = self.energies @ (f - fitted) ** 2 + unfitted_energy * f**2
        return self._amplified(bias, variance, modes, shrinkage)

    def _variance(self) -> Array:
        """D, by Newton's method from above. The Jacobian of its equation is J again."""
        beyond_spike = np.maximum(1 - np.sum(self.features**2, axis=1), 0)
        beyond_bulk = max(1 - math.fsum(self.traces), 0)

        def step(variance: Array) -> Array:
            modes, shrinkage = self._posterior(variance)
            update = modes**2 @ (self.traces @ shrinkage + beyond_bulk) + beyond_spike
            return self._amplified(update - variance, variance, modes, shrinkage)

        start = np.ones(len(self.samples))
        close = newton_from_above(step, start, lambda D, dD: all(abs(dD) < 1e-6 * (self.ridge + D)))
        if close is None:
            raise ConvergenceError(_UNSETTLED)
        return np.maximum(close + step(close), close / 1000)

    def _posterior(self, variance: Array) -> tuple[Array, Array]:
        """(Ψ, s), such that G_r = ℓ_r Ψ diag(s_r) Ψᵀ."""
        weighted = np.sqrt(self.samples / (self.ridge + variance))[:, None] * self.features
        _, singular_values, rotation = np.linalg.svd(weighted, full_matrices=False)
        return self.features @ rotation.T, 1 / (1 + np.outer(self.eigenvalues, singular_values**2))

    def _amplified(self, source: Array, variance: Array, modes: Array, shrinkage: Array) -> Array:
        """(1 − J)⁻¹ source."""
        squares = np.zeros((len(source), len(source)))
        for weight, row in zip(self.traces * self.eigenvalues, shrinkage, strict=True):
            squares += weight * ((modes * row) @ modes.T) ** 2
        coupling = squares * self.samples / (self.ridge + variance) ** 2
        return np.asarray(np.linalg.solve(np.eye(len(source)) - coupling, source), dtype=float)
