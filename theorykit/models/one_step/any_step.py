"""The risk after one gradient step of any size, from equations whose cost does not depend on d.

They come from leaving out one sample and one neuron, and are an approximation, not a theorem.

Let κ be the coordinate of x along Xᵀy, γ = θ2/θ1, Y² = E y² and b1² = Var σ′. A neuron has the
weight α along Xᵀy and the norm s off it. With ζ = √N a ~ N(0, 1) and the weight decay w,

    c = (1 − w)² + η² ζ² Y² b1²/(N ψ1),    α = θ1 ζ/√N + ω √(c/d),    s² = c (1 + χ √(2/d)).

χ = ±1 and ω = 0, ±√3 have the first moments of a standard normal. For ξ ~ N(0, 1), let M, L and V
be E F, E ξF and the variance that these leave, for F = σ(α κ + s ξ). Let y0, y1 and r be the same
for the label at κ. On nodes κ with weights w, the unknowns are D(κ) and g(neuron):

    p = n w/(1 + D) + ε w,     B0 = ⟨g M Mᵀ⟩,     B1 = ⟨g L Lᵀ⟩/d,     Ti = (P⁻¹ + Bi)⁻¹
    D = ⟨g V⟩ + diag B0 (I + P B0)⁻¹ + d diag B1 (I + P B1)⁻¹
    1/g = λ n/N + (pᵀV + MᵀT0 M + LᵀT1 L)/N

Here P = diag p, and ⟨·⟩ is the mean over neurons. The least training loss, with ε times the test
error added, is y0ᵀT0 y0 + y1ᵀT1 y1 + pᵀr. So its derivative at ε = 0 is the test error.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from theorykit.caching import cached
from theorykit.errors import ConvergenceError, DivergenceError
from theorykit.models.gaussian_grid import Array, newton_from_above, normal_density, panel_rule
from theorykit.models.one_step.conditioning import Centred, FiniteSetting, Moments, centred

_ORDERS = (22, 26, 32, 38, 48, 60, 76, 96)  # Nodes for κ and for ζ, tried in turn.
QUICK, FULL = 1e-8, 1e-13  # Relative errors to aim at.
_LARGEST_ERROR = 1e-5
_NEGLECTED = 1e-15  # The share of a Gaussian weight that lies beyond a grid.
# Penalties that stand in for 0, where g can be infinite: as a share of μ2², and for a linear
# student of μ1². They fall as the grids are refined, so the error estimate includes their effect.
_LEAST_PENALTY, _LEAST_LINEAR_PENALTY = 1e-20, 1e-12
# Rows of ω, χ and their joint probability.
_OMEGA, _CHI, _SHARES = np.transpose(
    [
        (omega, chi, share / 2)
        for omega, share in ((-math.sqrt(3), 1 / 6), (0, 2 / 3), (math.sqrt(3), 1 / 6))
        for chi in (-1, 1)
    ]
)


class Risk(NamedTuple):
    """A value, and an estimate of how far the grids leave it from the equations' solution."""

    value: float
    error: float


@cached(1024)
def any_step_risk(setting: FiniteSetting, aim: float) -> Risk:
    """The risk, on grids that are refined until two of them agree to `aim`, if any do."""
    step = _GradientStep.of(setting)
    best, earlier, solution = Risk(math.nan, math.inf), math.nan, None
    aim = max(aim, 1e-15 * math.sqrt(setting.n))  # Rounding errors grow like √n.
    for order in _ORDERS:
        equations = _Equations.of(step, order)
        solution = equations.solve(solution)
        value = equations.risk(solution)
        error = abs(value - earlier) + equations.missed * value + 8 * math.ulp(value)
        if error < best.error:
            best = Risk(value, error)
        if error <= aim * value:
            break
        earlier = value
    if not best.error <= _LARGEST_ERROR * best.value:
        raise ConvergenceError(
            "The formula for the risk did not settle in float64: the risk is almost 0, or an "
            "activation is unbounded at a point or varies too quickly. Use simulate()."
        )
    return best


@dataclass(frozen=True)
class _GradientStep:
    """What the step does to a neuron: α gains `along` ζ, and c gains (`across` ζ)²."""

    setting: FiniteSetting
    student: Centred
    teacher: Centred
    along: float
    across: float
    gamma: float
    off_gamma: float  # √(1 − γ²), without the cancellation.

    @classmethod
    def of(cls, setting: FiniteSetting) -> _GradientStep:
        student, teacher = centred(setting.student), centred(setting.teacher)
        scatter = math.sqrt((teacher.variance + setting.noise_std**2) * setting.d / setting.n)
        length = math.hypot(teacher.slope, scatter)  # Of Xᵀy/n.
        mu1, b1 = _slope_moments(student) if setting.eta else (0, 0)
        rate = setting.eta / math.sqrt(setting.width)
        along, across = rate * abs(mu1) * length, rate * b1 * scatter
        return cls(
            setting, student, teacher, along, across, teacher.slope / length, scatter / length
        )

    def neurons(self, zeta: Array) -> tuple[Array, Array]:
        """α and s, for each ζ with each ω and χ."""
        d, zeta = self.setting.d, zeta[:, None]
        c = (1 - self.setting.weight_decay) ** 2 + (self.across * zeta) ** 2
        alpha = self.along * zeta + _OMEGA * np.sqrt(c / d)
        return alpha.ravel(), np.sqrt(c * (1 + _CHI * math.sqrt(2 / d))).ravel()


@cached(64)
def _slope_moments(student: Centred) -> tuple[float, float]:
    """The mean and the standard deviation of σ′ between any jumps, which a real gradient sees."""
    try:
        slope = centred(student.activation.derivative())
        return float(slope.activation.mu0), math.sqrt(slope.variance)
    except DivergenceError:
        raise DivergenceError(
            f"The derivative of the student {student.activation.name} has no finite variance, so "
            "the step has no typical size. Take a student with a bounded slope near its kinks."
        ) from None


def _half_line(end: float, scale: float, cuts: Array, order: int) -> tuple[Array, Array]:
    """Nodes and weights for |z|, which crowd within `scale` of 0. Panels end at the `cuts`."""
    edges = np.unique([0, *cuts[cuts < end], end])
    u, weights = panel_rule(np.arcsinh(edges / scale), math.ceil(order / (len(edges) - 1) ** 0.5))
    z = scale * np.sinh(u)
    return z, 2 * normal_density(z) * scale * np.cosh(u) * weights


class _Channel(NamedTuple):
    """M or L with its part of the label, and the number of directions in which it acts."""

    features: Array
    target: Array
    copies: int


class _Solution(NamedTuple):
    """1 + D at each κ, and g at each ζ with each ω and χ, for the penalty z."""

    kappa: Array
    gain: Array
    zeta: Array
    g: Array
    z: float


class _Linearised(NamedTuple):
    """At one point (1 + D, g), in units of its own entries."""

    image: Array  # The right sides of the equations.
    jacobian: Array
    loss_slopes: Array  # The derivatives of the loss, less its part from the label noise.


@dataclass(frozen=True)
class _Equations:
    """The equations on κ > 0 and ζ > 0.

    D and g are even, since −κ and the neuron with −α are as likely as κ and α. So the even and the
    odd parts of M and L do not mix, and each is a channel of its own.
    """

    setting: FiniteSetting
    kappa: Array
    w: Array
    zeta: Array
    q: Array  # The neurons' weights.
    channels: list[_Channel]
    V: Array
    r: Array
    z: float
    missed: float  # The share of an activation's known variance that the grids miss.

    @classmethod
    def of(cls, step: _GradientStep, order: int) -> _Equations:
        setting, student, teacher = step.setting, step.student, step.teacher
        kept = 1 - setting.weight_decay
        fastest = max(step.along, step.across / max(kept, 0.1), 1e-9)
        zeta, q = _half_line(8.5, min(4, 2 / fastest), np.empty(0), order)
        alpha, s = step.neurons(zeta)
        q = np.outer(q, _SHARES).ravel()

        # A neuron turns over a distance s/α in κ, and the label over √(1 − γ²)/γ at its kinks.
        sharpest = max(np.sqrt(q @ (alpha / s.clip(1e-9)) ** 2), abs(step.gamma) / step.off_gamma)
        end = max(teacher.reach(1, _NEGLECTED), student.reach(1, _NEGLECTED))
        cuts = np.abs(teacher.cuts) / max(abs(step.gamma), 1e-9)
        kappa, w = _half_line(end, min(4, 2 / max(sharpest, 1e-9)), cuts, order)

        def moments(f: Centred, kappa: Array, alpha: object, s: object, order: int) -> Moments:
            neuron = np.array(alpha, float, ndmin=1), np.array(s, float, ndmin=1)
            return f.moments(kappa, *neuron, terms=2, order=order, share=_NEGLECTED)

        both = np.r_[kappa, -kappa]
        features = moments(student, both, alpha, s, order + 8)
        label = moments(teacher, both, step.gamma, step.off_gamma, 4 * order)
        channels = [
            _Channel(_part(F, sign), _part(y, sign)[:, 0], copies)
            for F, y, copies in zip(
                features.coefficients, label.coefficients, (1, setting.d), strict=True
            )
            for sign in (1, -1)
        ]
        r = _part(label.rest, 1)[:, 0]
        plain = moments(student, np.zeros(1), 0, 1, order + 8)
        missed = max(
            abs(float(w @ (r + sum(c.target**2 for c in channels))) / teacher.variance - 1),
            abs(float(np.sum(plain.coefficients**2) + plain.rest.item()) / student.variance - 1),
        )
        least = _LEAST_PENALTY * student.nonlinear or _LEAST_LINEAR_PENALTY * student.variance
        z = max(setting.penalty, least * (_ORDERS[0] / order) ** 4)
        return cls(setting, kappa, w, zeta, q, channels, _part(features.rest, 1), r, z, missed)

    def solve(self, coarser: _Solution | None) -> _Solution:
        """By Newton's method. The right sides are concave, so it converges from above."""
        if coarser is None:
            energy = self.V + sum(channel.features**2 for channel in self.channels)
            point = np.r_[1 + energy @ self.q / self.z, np.full_like(self.q, 1 / self.z)]
        else:
            columns = np.log(coarser.g).reshape(len(coarser.zeta), -1).T
            g = np.transpose([np.interp(self.zeta, coarser.zeta, x) for x in columns]).ravel()
            point = np.exp(np.r_[np.interp(self.kappa, coarser.kappa, np.log(coarser.gain)), g])
            point *= coarser.z / self.z  # A smaller penalty raises the solution by at most this.

        def step(x: Array) -> Array:
            image, jacobian, _ = self._linearised(x)
            return x * np.linalg.solve(np.eye(len(x)) - jacobian, image - 1)

        weights = np.r_[self.w, self.q]
        found = newton_from_above(step, point, lambda x, dx: weights @ (dx / x) ** 2 < 1e-15)
        if found is not None:
            gain, g = np.split(found, [len(self.w)])
            return _Solution(self.kappa, gain, self.zeta, g, self.z)
        if coarser is not None:  # That start may have been below the solution.
            return self.solve(None)
        raise ConvergenceError(
            "The equations for the risk did not converge. Take a larger ridge, or use simulate()."
        )

    def risk(self, solution: _Solution) -> float:
        """The derivative of the loss in ε, less the label noise."""
        point, nodes = np.r_[solution.gain, solution.g], len(self.w)
        _, jacobian, loss_slopes = self._linearised(point)
        # Adding ε w to p acts as lowering log(1 + D) by ε (1 + D)/n.
        source = np.r_[-solution.gain / self.setting.n, np.zeros_like(self.q)]
        change = np.linalg.solve(np.eye(len(point)) - jacobian, source)
        p = self.setting.n * self.w / solution.gain
        from_noise = -(self.setting.noise_std**2) * p @ (jacobian[:nodes] @ change)
        return float(loss_slopes @ change + from_noise)

    def _linearised(self, point: Array) -> _Linearised:
        """Through the singular values of A = √p F √(g q/copies), for each channel's features F.

        The leverages of samples and neurons are then sums of positive terms, whereas I + P B
        would lose as many digits as n has.
        """
        nodes, (n, width) = len(self.w), (self.setting.n, self.setting.width)
        p, g = n * self.w / point[:nodes], point[nodes:]
        cross = p[:, None] * self.V * (g * self.q)
        of_samples, of_neurons = cross.sum(axis=1), cross.sum(axis=0)
        among_samples, among_neurons = np.zeros((nodes, nodes)), np.zeros((len(g), len(g)))
        by_sample, by_neuron = p * self.r, np.zeros_like(g)
        for features, target, copies in self.channels:
            scaled = np.sqrt(p)[:, None] * features * np.sqrt(g * self.q / copies)
            U, sigma, Vt = np.linalg.svd(scaled, full_matrices=nodes > len(g))
            unfitted = 1 / (1 + np.r_[sigma, np.zeros(nodes - len(sigma))] ** 2)
            y = np.sqrt(p) * target
            by_sample += (U @ (unfitted * (y @ U))) ** 2
            U, fitted = U[:, : len(sigma)], sigma**2 / (1 + sigma**2)
            samples, neurons = (U * fitted) @ U.T, (Vt.T * fitted) @ Vt
            mixed = (U * (sigma / (1 + sigma**2))) @ Vt
            by_neuron += (y @ mixed) ** 2
            of_samples += copies * np.diagonal(samples)
            of_neurons += copies * np.diagonal(neurons)
            among_samples += copies * samples**2
            among_neurons += copies * neurons**2
            cross += copies * mixed**2
        g_image = 1 / (self.z * g + of_neurons / (width * self.q))
        jacobian = np.block([[among_samples, cross], [cross.T, among_neurons]])
        jacobian *= np.r_[1 / (n * self.w), g_image**2 / (width * self.q)][:, None]
        image = np.r_[(p + of_samples) / (n * self.w), g_image]
        return _Linearised(image, jacobian, -np.r_[by_sample, by_neuron])


def _part(values: Array, sign: int) -> Array:
    """The even (1) or odd (−1) part of a function whose rows are at κ and then at −κ."""
    above, below = np.split(values, 2)
    return (above + sign * below) / 2
