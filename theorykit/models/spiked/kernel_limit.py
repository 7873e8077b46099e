"""The limiting risk of ridge regression with an inner-product kernel: Theorem 3, corrected."""

from __future__ import annotations

import dataclasses
import functools
from dataclasses import dataclass

import numpy as np
import sympy

from theorykit import limits
from theorykit.display.steps import Step
from theorykit.errors import DivergenceError, InputError
from theorykit.formulas.numbers import nonnegative
from theorykit.formulas.symbols import Z, symbol
from theorykit.gaussian.hermite import hermite
from theorykit.models.spiked.kernels import Kernel
from theorykit.models.spiked.link import Link
from theorykit.models.spiked.parametrized import Parametrized
from theorykit.models.spiked.setting import Setting, to_float
from theorykit.montecarlo.simulator import Simulation, Simulator
from theorykit.montecarlo.simulators.spiked_kernel import inner_product_trial, kernel_memory
from theorykit.quantity.definition import Definition, Label

_RESTS_ON = "Theorem 3 of Ba et al. (2023), with a correction that is derived but not proved"
_SIZES = (32, 64, 128, 256)
_MOST_TRIALS = 3_000
# A vanishing risk is checked to this share of the link's energy.
_ZERO_SHARE = 0.05


@dataclass(frozen=True)
class KernelRisk(Parametrized, Definition):
    """R = E·B. The energy B that the spike's features leave acts as label noise, which the d − 1
    linear features of the bulk overfit by the factor E.
    """

    setting: Setting
    kernel: Kernel
    ridge: sympy.Expr

    def __post_init__(self) -> None:
        self._store(ridge=nonnegative(self.ridge, "ridge"))

    @property
    def effective_ridge(self) -> sympy.Expr:
        return self.ridge + self.kernel.nonlinear_part

    @functools.cached_property
    def t(self) -> sympy.Expr:
        """The positive root of λ_eff/t + g₁/(ψ g₁ + t) = 1."""
        psi, g1, ridge = self.setting.psi, self.kernel.derivative(1), self.effective_ridge
        half_sum = (ridge + g1 - psi * g1) / 2
        return half_sum + sympy.sqrt(half_sum**2 + ridge * psi * g1) if g1 != 0 else ridge

    @property
    def factor(self) -> sympy.Expr:
        """E."""
        psi, g1 = self.setting.psi, self.kernel.derivative(1)
        if self.effective_ridge == 0 and psi == 1:
            raise DivergenceError(
                "A linear kernel without ridge overfits without bound at psi = 1. "
                "Give a positive ridge."
            )
        return 1 / (1 - psi * g1**2 / (psi * g1 + self.t) ** 2)

    @functools.cached_property
    def energy_left(self) -> sympy.Expr:
        """B = ‖f − Σ c_j z^j‖², where c minimises that plus Σ penalty_j c_j².

        Under Theorem 3's assumptions it is Σ_{j>l} α_j², plus a share of α_l² on a boundary. A
        kernel that lacks a power learns monomials, which are not orthogonal: hence the system.
        """
        link = self.setting.link
        spanned, penalties = self._features()
        if not penalties:
            return link.energy_above(max(spanned, 0))
        degrees = range(spanned + 1, max(penalties) + 1)
        features = sympy.Matrix([[hermite(Z**j)[i].expr for j in penalties] for i in degrees])
        target = sympy.Matrix([link.coefficient(i) for i in degrees])
        system = features.T * features + sympy.diag(*penalties.values())
        residual = target - features * system.LUsolve(features.T * target)
        return residual.dot(residual) + link.energy_above(degrees[-1])

    def _features(self) -> tuple[int, dict[int, sympy.Expr]]:
        """The degree up to which every polynomial is free, and the other monomials' penalties."""
        link, spanned, penalties = self.setting.link, -1, {}
        last = min(self.setting.highest_degree, self.kernel.degree)
        link.degrees_up_to(last)
        for degree in range(last + 1):
            if spanned >= link.degree:
                break
            penalty = self._penalty(degree)
            if penalty == 0 and spanned == degree - 1:
                spanned = degree
            elif penalty != sympy.oo:
                penalties[degree] = penalty
            if penalties and degree - spanned > limits.KERNEL_DEGREES_PAST_A_GAP:
                raise InputError(
                    f"The kernel lacks t^{spanned + 1}, and beta = {self.setting.beta} reaches "
                    f"more than {limits.KERNEL_DEGREES_PAST_A_GAP} degrees past it. Lower beta."
                )
        return spanned, penalties

    def _penalty(self, degree: int) -> sympy.Expr:
        """t over the limit of n g_j (1 + θ)^j/(j! d^j), the weight of z^j z′^j in the kernel."""
        setting, derivative = self.setting, self.kernel.derivative(degree)
        if derivative == 0:
            # Without g₀, the mean g₂/(2d) of the quadratic term is the constant feature.
            weight = self.kernel.derivative(2) / 2 if degree == 0 else 0
        elif degree == setting.highest_degree and setting.is_on_boundary:
            spike = setting.spike_scale + (1 if degree == 1 else 0)
            weight = derivative * spike**degree / sympy.factorial(degree)
        else:
            return sympy.S.Zero
        return self.t / (setting.psi * weight) if weight != 0 else sympy.oo

    def derive(self) -> sympy.Expr:
        return self.factor * self.energy_left

    def label(self) -> Label:
        return Label("kernel_risk", r"\mathcal{R}_{\mathrm{KRR}}", _RESTS_ON)

    def steps(self) -> tuple[Step, ...]:
        e, b, highest = symbol("E"), symbol("B"), self.setting.highest_degree
        return (
            Step("ridge + g(1) - g(0) - g'(0)", symbol("lambda_eff"), self.effective_ridge),
            Step("the ridge as the bulk's linear features raise it", symbol("t"), self.t),
            Step("how much those features overfit", e, self.factor),
            Step(f"the energy that the degrees up to {highest} leave", b, self.energy_left),
            Step("what is left acts as label noise", symbol("R"), e * b),
        )

    def simulation(self) -> Simulation:
        return Simulator(
            self.trial,
            f"ridge regression with the kernel {self.kernel.expr} on spiked inputs",
            sizes=_SIZES,
            order=float(self._bias_order()),
            atol=_ZERO_SHARE * to_float(self.setting.link.energy),
            memory=self.memory,
            max_trials=_MOST_TRIALS,
        )

    def trial(self, rng: np.random.Generator, d: int) -> float:
        setting, kernel = self.setting, self.kernel.function.array_form
        return inner_product_trial(
            rng,
            setting.data(d),
            n=setting.samples(d, rng),
            kernel=kernel,
            ridge=to_float(self.ridge),
        )

    def memory(self, d: int) -> float:
        return kernel_memory(self.setting.samples(d), d)

    def _bias_order(self) -> sympy.Expr:
        """The slowest power of 1/d in the distance of the risk from its limit."""
        beta, highest = self.setting.beta, self.setting.highest_degree
        spike_share_of_norm = 1 - beta
        next_degree_begins = (highest + 1) * (1 - beta) - 1
        last_degree_completes = 2 * (1 - min(highest, self.setting.link.degree) * (1 - beta))
        # On a boundary, what matters instead is the 1 in 1 + θ.
        orders = [spike_share_of_norm, last_degree_completes or beta or 1]
        return min(orders if self.setting.link.degree <= highest else [*orders, next_degree_begins])


@dataclass(frozen=True)
class OverfittingFactor(KernelRisk):
    """E alone. It is the risk on a target of unit energy of which nothing is learned."""

    @classmethod
    def of(cls, setting: Setting, kernel: Kernel, ridge: object) -> OverfittingFactor:
        unlearned = dataclasses.replace(setting, link=Link.read("h2"), beta=0, spike_scale=1)
        return cls(unlearned, kernel, ridge)

    def derive(self) -> sympy.Expr:
        return self.factor

    def label(self) -> Label:
        return Label("overfitting_factor", "E", _RESTS_ON)

    def steps(self) -> tuple[Step, ...]:
        return super().steps()[:3]
