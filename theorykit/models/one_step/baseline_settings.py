"""The formulas of the two baselines (Ba et al. 2022, Appendix A.3), and their simulations.

Both are ridge regression with the kernel μ1² ⟨x, x′⟩/d and a penalty t. The variables are those
of `resolvent` at infinite width, where F = t x + q = ψ1.
derivations/linear_and_tangent_kernel.ipynb shows that this is (A.2).
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import sympy

from theorykit.errors import InputError
from theorykit.models.one_step.evaluation.leading import LeadingTerm, Value
from theorykit.models.one_step.evaluation.node import settled
from theorykit.models.one_step.evaluation.theory import Pair, Theory
from theorykit.models.one_step.resolvent import quadratic_root
from theorykit.models.one_step.setting import Setting, moments
from theorykit.montecarlo.simulator import Simulation


@dataclass
class _KernelFit(Theory):
    mu1: Value
    teacher_mu1: Value
    teacher_mu2_squared: Value
    psi1: Value
    ridge: Value
    noise_std: Value

    @property
    def penalty(self) -> Value:
        raise NotImplementedError

    @cached_property
    def _shares(self) -> tuple[Value, Value]:
        """The share of the teacher's linear part that is missed, and the variance per noise."""
        top, bottom = quadratic_root(self, self.penalty, "psi1")
        total = bottom + self.mu1**2 * top
        s, q = bottom / total, self.mu1**2 * top / total
        H = self.penalty / bottom * top + q * s
        return self.psi1 * s**2 / H, q**2 / H

    @cached_property
    def bias(self) -> Value:
        missed, v = self._shares
        return self.teacher_mu1**2 * missed + self.teacher_mu2_squared * (1 + v)

    @cached_property
    def variance(self) -> Value:
        return self.noise_std**2 * self._shares[1]

    @cached_property
    def risk(self) -> Value:
        return self.bias + self.variance

    @cached_property
    def lower_bound(self) -> Value:
        return self.teacher_mu2_squared

    @cached_property
    def best_penalty(self) -> Value:
        """(A.3)."""
        return self.mu1**2 * (self.noise_std**2 + self.teacher_mu2_squared) / self.teacher_mu1**2


class LinearFormulas(_KernelFit):
    @cached_property
    def penalty(self) -> Value:
        return self.ridge * self.psi1

    @cached_property
    def optimal_ridge(self) -> Value:
        return self.best_penalty / self.psi1


@dataclass
class Tangent(_KernelFit):
    b1_squared: Value

    clashes: ClassVar[Mapping[Pair, str]] = {("psi1", "ridge"): "the risk depends on their ratio"}

    @cached_property
    def penalty(self) -> Value:
        """The kernel's nonlinear part acts as a further ridge."""
        return self.ridge + self.b1_squared

    @cached_property
    def optimal_ridge(self) -> Value:
        if isinstance(self.mu1, LeadingTerm):
            return 1 / self.zero  # Nothing can be learned, so the best fit is none.
        side, excess = self.compare("best_penalty", "b1_squared")
        return excess if side > 0 else self.zero


class LinearSetting(Setting):
    theory = LinearFormulas

    def student_moments(self) -> dict[str, sympy.Expr]:
        return {"mu1": sympy.S.One}

    def experiment(self, name: str) -> Simulation:
        from theorykit.models.one_step.simulate.baselines import LinearFit

        return LinearFit(**self.as_floats()).simulator(name)


class TangentSetting(Setting):
    theory = Tangent

    def student_moments(self) -> dict[str, sympy.Expr]:
        student = self.functions["student"]
        slope = student.derivative()
        linear, nonlinear = moments(slope)
        mu1, b1_squared = settled(slope.mu0.expr), linear**2 + nonlinear
        if mu1 == b1_squared == 0:
            raise InputError(f"student: {student.name} has slope 0, so its tangent kernel is 0.")
        return {"mu1": mu1, "b1_squared": b1_squared}

    def experiment(self, name: str) -> Simulation:
        from theorykit.models.one_step.simulate.baselines import TangentFit

        return TangentFit(**self.as_floats()).simulator(name)
