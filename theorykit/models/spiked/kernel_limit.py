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
from theorykit.formulas.symbols import Z, names_in, symbol
from theorykit.gaussian.hermite import hermite
from theorykit.models.effective_ridge import isotropic_effective_ridge
from theorykit.models.spiked.kernel_check import limit_simulation
from theorykit.models.spiked.kernels import Kernel
from theorykit.models.spiked.link import Link
from theorykit.models.spiked.parametrized import Parametrized
from theorykit.models.spiked.setting import SpikedSetting, to_float
from theorykit.models.spiked.simulate.kernel import inner_product_trial, kernel_memory
from theorykit.montecarlo.simulator import Simulation
from theorykit.quantity.definition import Definition, Label

_RESTS_ON = "Theorem 3 of Ba et al. (2023), with a correction that is derived but not proved"


@dataclass(frozen=True)
class KernelRisk(Parametrized, Definition):
    """R = E·B. The energy B that the spike's features leave acts as label noise, which the d − 1
    linear features of the bulk overfit by the factor E.
    """

    setting: SpikedSetting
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
        if g1 == 0 or psi.is_infinite:
            return ridge
        return isotropic_effective_ridge(g1, ridge, psi)

    @property
    def factor(self) -> sympy.Expr:
        """E."""
        psi, g1 = self.setting.psi, self.kernel.derivative(1)
        if self.effective_ridge == 0 and psi == 1:
            raise DivergenceError(
                "A linear kernel without ridge overfits without bound at psi = 1. "
                "Give a positive ridge."
            )
        if psi.is_infinite:
            return sympy.S.One
        return 1 / (1 - psi * g1**2 / (psi * g1 + self.t) ** 2)

    @functools.cached_property
    def energy_left(self) -> sympy.Expr:
        """B = ‖f − Σ c_j z^j‖², where c minimises that plus Σ penalty_j c_j².

        Under Theorem 3's assumptions it is Σ_{j>l} α_j², plus a share of α_l² on a boundary. A
        kernel that lacks a power learns monomials, which are not orthogonal: hence the system.
        """
        if not self.setting.beta.is_number:
            return self.setting.for_each_beta(
                lambda setting: dataclasses.replace(self, setting=setting).energy_left,
                self._last_relevant_degree(),
            )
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

    def _last_relevant_degree(self) -> sympy.Expr:
        """Higher powers of the kernel help only where it lacks one that the link needs."""
        p = self.setting.link.degree
        is_complete = p <= limits.SPIKED_CASES and self.kernel.first_gap(p) is None
        return p if is_complete else self.kernel.degree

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
        elif degree == setting.boundary_degree:
            spike = setting.spike_scale + (1 if degree == 1 else 0)
            weight = derivative * spike**degree / sympy.factorial(degree)
        else:
            return sympy.S.Zero
        return self.t / (setting.psi * weight) if weight != 0 else sympy.oo

    def derive(self) -> sympy.Expr:
        return self.factor * self.energy_left

    def label(self) -> Label:
        beyond = "" if self.setting.link.degree.is_finite else ", and taken beyond polynomial links"
        return Label("kernel_risk", r"\mathcal{R}_{\mathrm{KRR}}", _RESTS_ON + beyond)

    def limit(self, name: str, point: sympy.Expr, direction: str) -> Definition | None:
        others = sympy.Tuple(self.ridge, self.setting.beta, self.setting.spike_scale)
        is_psi = self.setting.psi == symbol(name, positive=True) and name not in names_in(others)
        return self.with_values({name: point}) if is_psi and point == sympy.oo else None

    def steps(self) -> tuple[Step, ...]:
        e, b = symbol("E"), symbol("B")
        return (
            Step("ridge + g(1) - g(0) - g'(0)", symbol("lambda_eff"), self.effective_ridge),
            Step("the ridge as the bulk's linear features raise it", symbol("t"), self.t),
            Step("how much those features overfit", e, self.factor),
            Step("the energy that the degrees up to 1/(1 - beta) leave", b, self.energy_left),
            Step("what is left acts as label noise", symbol("R"), e * b),
        )

    def typical_range(self) -> tuple[float, float] | None:
        return self.setting.typical_range()

    def simulation(self) -> Simulation:
        return limit_simulation(self)

    def trial(self, rng: np.random.Generator, d: int) -> float:
        setting, kernel = self.setting, self.kernel.to_numpy()
        return inner_product_trial(
            rng,
            setting.data(d),
            n=setting.samples(d, rng),
            kernel=kernel,
            ridge=to_float(self.ridge),
        )

    def memory(self, d: int) -> float:
        return kernel_memory(self.setting.samples(d), d)


@dataclass(frozen=True)
class OverfittingFactor(KernelRisk):
    """E alone. It is the risk on a target of unit energy of which nothing is learned."""

    @classmethod
    def of(cls, setting: SpikedSetting, kernel: Kernel, ridge: object) -> OverfittingFactor:
        unlearned = dataclasses.replace(setting, link=Link.read("h2"), beta=0, spike_scale=1)
        return cls(unlearned, kernel, ridge)

    def derive(self) -> sympy.Expr:
        return self.factor

    def label(self) -> Label:
        return Label("overfitting_factor", "E", _RESTS_ON)

    def steps(self) -> tuple[Step, ...]:
        return super().steps()[:3]
