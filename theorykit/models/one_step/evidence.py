"""For each erratum, one case as printed, as corrected, and by a route that uses neither."""

from __future__ import annotations

import math

import numpy as np

from theorykit.gaussian.activation import activation
from theorykit.gaussian.tau.infimum import tau_star
from theorykit.models.erratum import Evidence
from theorykit.models.evidence import weighed
from theorykit.models.one_step.paper import OneStep
from theorykit.simulators.nonlinearity import Array

_MODEL = {"student": "tanh", "teacher": "tanh", "psi1": 2, "psi2": 1, "eta": 4, "ridge": 0.1}
_CASE = "tanh/tanh, psi1 = 2, psi2 = 1, eta = 4, ridge 0.1, noise 1"
_SIZE, _TRIALS = 256, 40


def theta1_label_noise() -> Evidence:
    model = OneStep(**_MODEL, noise_std=1)
    table = model.sweep("theta1", noise_std=1, simulate=_TRIALS, size=_SIZE, rng=0)
    return weighed(
        f"theta1^2 for {_CASE}",
        float(model.subs(noise_std=0).theta1 ** 2),
        float(model.theta1**2),
        table["theta1_simulated"][0].mean ** 2,
        f"the rank-one part of {_TRIALS} real gradient steps at d = {_SIZE}",
    )


def tau_star_normalisation() -> Evidence:
    from scipy.optimize import minimize_scalar

    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    weights = weights / weights.sum()
    softplus = activation("softplus")
    mean = weights @ softplus(nodes)

    def tau(kappa: float) -> float:
        smoothed = softplus(kappa * nodes[:, None] + nodes) @ weights - mean
        return weights @ (softplus(nodes) - mean - smoothed) ** 2

    return weighed(
        "tau* for centred SoftPlus/SoftPlus",
        0.03,
        float(tau_star("softplus", "softplus").tau),
        minimize_scalar(tau, bounds=(0, 3)).fun,
        "(D.16) by Gauss-Hermite quadrature, minimised over kappa",
    )


def _resolvent(z: float) -> tuple[Array, Array]:
    """(ΦΦᵀ + z)⁻¹ for one network in the case above, and its inputs."""
    rng = np.random.default_rng(0)
    inputs, first = rng.standard_normal((2 * _SIZE, _SIZE)), rng.standard_normal((_SIZE, _SIZE))
    features = np.tanh(inputs @ first / math.sqrt(_SIZE)) / math.sqrt(_SIZE)
    return np.linalg.inv(features @ features.T + z * np.eye(2 * _SIZE)), inputs


def resolvent_slope_sign() -> Evidence:
    model = OneStep(**_MODEL, noise_std=1)
    r, z = float(model.psi1 / model.psi2), float(model.ridge * model.psi1 / model.psi2)
    slope = float(model.subs(ridge="ridge").m1.diff("ridge").subs(ridge=model.ridge)) / r
    return weighed(
        f"m1' for {_CASE}",
        abs(slope),
        slope,
        -np.mean(np.sum(_resolvent(z)[0] ** 2, axis=0)),
        f"the derivative in z of the trace of one kernel's resolvent at d = {_SIZE}",
    )


def tau6_identity() -> Evidence:
    model = OneStep(**_MODEL, noise_std=1)
    z = model.ridge * model.psi1 / model.psi2
    factor = model.taus[1] * model.student.mu1**2 * z * model.psi1
    resolvent, inputs = _resolvent(float(z))
    return weighed(
        f"1 - m2/m1 for {_CASE}",
        float(factor * model.m1),
        float(factor * model.m2),
        1 - np.mean(inputs * (resolvent @ inputs)) / np.mean(np.diagonal(resolvent)),
        f"the traces behind m1 and m2, in one network at d = {_SIZE}",
    )
