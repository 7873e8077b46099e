"""The limits after a step of size η = Θ(1): Lemma 16, Proposition 20 and Theorem 21.

Each is the formula of Ba et al. (2022), rearranged into sums of positive terms.
derivations/risk_gain.ipynb proves that the two are equal.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from theorykit.models.one_step.evaluation.leading import Value, root
from theorykit.models.one_step.evaluation.theory import Pair
from theorykit.models.one_step.resolvent import FeatureResolvent

_ORDER_MATTERS = "the result depends on which limit is taken first"


@dataclass
class SmallStep(FeatureResolvent):
    """W1 ≈ W0 + u aᵀ, and what follows for the ridge fit."""

    teacher_mu1: Value
    teacher_mu2_squared: Value
    eta: Value
    noise_std: Value

    clashes: ClassVar[Mapping[Pair, str]] = {
        ("eta", "psi2"): _ORDER_MATTERS,
        ("eta", "ridge"): _ORDER_MATTERS,
        ("psi2", "ridge"): _ORDER_MATTERS,
        ("psi1", "psi2"): "the risk depends on their ratio",
    }

    @cached_property
    def scatter(self) -> Value:
        """The squared norm of the part of Xᵀy/n that is orthogonal to β*."""
        return (self.teacher_mu1**2 + self.teacher_mu2_squared + self.noise_std**2) / self.psi1

    @cached_property
    def theta1_squared(self) -> Value:
        """(B.17), with the label noise."""
        return (self.eta * self.mu1) ** 2 * (self.teacher_mu1**2 + self.scatter)

    @cached_property
    def theta1(self) -> Value:
        return root(self.theta1_squared)

    @cached_property
    def theta2(self) -> Value:
        return self.eta * self.mu1 * self.teacher_mu1

    @cached_property
    def g(self) -> Value:
        return self.q / self.psi2

    @cached_property
    def E(self) -> Value:
        """−D of Theorem 21."""
        return 1 + self.theta1_squared * self.g

    @cached_property
    def delta(self) -> Value:
        """(C.19)."""
        gain = (self.teacher_mu1 * self.theta2) ** 2 * self.g
        return gain * ((self.p1 + self.p2) / self.E + self.p1 / self.E**2)

    def _bias(self, missed: Value) -> Value:
        return self.teacher_mu1**2 * missed + self.teacher_mu2_squared * (1 + self.v)

    @cached_property
    def bias_before(self) -> Value:
        return self._bias(self.p1 + self.p2)

    @cached_property
    def bias_after(self) -> Value:
        stray = (self.eta * self.mu1) ** 2 * self.scatter * self.g / self.E
        kept = 1 / self.E + stray
        return self._bias(self.p1 * (kept / self.E + stray) + self.p2 * kept)

    @cached_property
    def teacher_energy(self) -> Value:
        return self.teacher_mu1**2 + self.teacher_mu2_squared

    @cached_property
    def twice_overlap(self) -> Value:
        """2 E f̂ f*, for the fit f̂ after the step."""
        return 2 * self.teacher_mu1**2 * (self.q + self.theta2**2 * self.g * self.s / self.E)

    @cached_property
    def bias_and_overlap(self) -> Value:
        return self.bias_after + self.twice_overlap

    @cached_property
    def B1(self) -> Value:
        side, size = self.compare("teacher_energy", "twice_overlap")
        return side * size if side else size

    @cached_property
    def B2(self) -> Value:
        return self.compare("bias_and_overlap", "teacher_energy").size

    @cached_property
    def variance(self) -> Value:
        return self.noise_std**2 * self.v

    @cached_property
    def risk_before(self) -> Value:
        return self.bias_before + self.variance

    @cached_property
    def risk_after(self) -> Value:
        return self.bias_after + self.variance

    @cached_property
    def lower_bound(self) -> Value:
        return self.teacher_mu2_squared

    def _training_error(self, risk: Value) -> Value:
        """(z m1)² times the error on a fresh noisy label, as for any ridge fit."""
        return (self.a / self.psi1) ** 2 * (risk + self.noise_std**2)

    @cached_property
    def training_error_before(self) -> Value:
        return self._training_error(self.risk_before)

    @cached_property
    def training_error_after(self) -> Value:
        return self._training_error(self.risk_after)

    @cached_property
    def theta1_fourth(self) -> Value:
        return self.theta1_squared**2

    @cached_property
    def spike(self) -> Value:
        t = self.theta1_squared
        if self.compare("theta1_fourth", "psi2").sign <= 0:
            return 1 + root(self.psi2)
        return root((1 + t) * (self.psi2 + t) / t)

    @cached_property
    def overlap(self) -> Value:
        side, excess = self.compare("theta1_fourth", "psi2")
        t = self.theta1_squared
        return self.theta2**2 / t * excess / (t * (t + 1)) if side > 0 else self.zero

    @cached_property
    def critical_eta(self) -> Value:
        return root(root(self.psi2) / (self.mu1**2 * (self.teacher_mu1**2 + self.scatter)))

    @cached_property
    def r(self) -> Value:
        return self.psi1 / self.psi2

    @cached_property
    def fitted(self) -> Value:
        """1 − z m2."""
        return self.q + self.s * self.F / self.psi1

    @cached_property
    def k(self) -> Value:
        """1 − 2s − m2′/m1²."""
        inner = self.s * self.b * self.q**2 + self.H * self.psi1 * self.fitted
        return self.q**2 + self.s * inner / self.Delta

    tau1 = property(lambda self: self.x / self.a)
    tau2 = property(lambda self: self.tau3 * self.fitted)
    tau3 = property(lambda self: self.mu1**2 * self.tau10 * self.r)
    tau4 = property(lambda self: self.teacher_mu1 * self.theta2)
    tau5 = property(lambda self: self.mu1**2 * self.tau4 * self.r)
    tau6 = property(lambda self: self.tau4 * self.q)
    tau7 = property(lambda self: self.tau5 * self.fitted)
    tau8 = property(lambda self: self.psi2 * self.x * self.p2 / (self.s * (self.mu1 * self.a) ** 2))
    tau9 = property(lambda self: self.tau10 * self.q)
    tau10 = property(lambda self: self.theta1_squared)
    tau11 = property(lambda self: self.tau10 * self.k)
    tau12 = property(lambda self: self.tau4 * self.k)
