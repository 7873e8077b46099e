"""What surrounds Theorem 3 in `paper.py`: its inputs, its cases in β, and kernels with gaps."""

from __future__ import annotations

import dataclasses
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import sympy

from theorykit import limits
from theorykit.definitions.definition import Definition
from theorykit.errors import DivergenceError, InputError
from theorykit.formulas.symbols import Z, names_in, symbol
from theorykit.gaussian.hermite import hermite
from theorykit.models.spiked.kernel_check import limit_simulation
from theorykit.models.spiked.kernels import Kernel
from theorykit.models.spiked.parametrized import Parametrized
from theorykit.models.spiked.setting import SpikedSetting, to_float
from theorykit.models.spiked.simulate.kernel import inner_product_trial, kernel_memory
from theorykit.montecarlo.simulator import Simulation
from theorykit.reading.numbers import nonnegative


@dataclass(frozen=True)
class KernelFit(Parametrized):
    """Ridge regression with an inner-product kernel, on labels with this much noise."""

    setting: SpikedSetting
    kernel: Kernel
    ridge: sympy.Expr
    noise_std: sympy.Expr = sympy.S.Zero

    def __post_init__(self) -> None:
        ridge = nonnegative(self.ridge, "ridge")
        self._store(ridge=ridge, noise_std=nonnegative(self.noise_std, "noise_std"))

    def trial(self, rng: np.random.Generator, d: int) -> float:
        return inner_product_trial(
            rng,
            self.setting.data(d),
            n=self.setting.samples(d, rng),
            kernel=self.kernel.to_numpy(),
            ridge=to_float(self.ridge),
            noise_std=to_float(self.noise_std),
        )

    def memory(self, d: int) -> float:
        return kernel_memory(self.setting.samples(d), d)


@dataclass(frozen=True)
class KernelLimit(KernelFit, Definition):
    """The fit's risk as d → ∞. `paper.Theorem3` gives the formulas."""

    @property
    @abstractmethod
    def effective_ridge(self) -> sympy.Expr: ...

    @abstractmethod
    def t(self, psi: sympy.Expr) -> sympy.Expr: ...

    @abstractmethod
    def E(self, psi: sympy.Expr, t: sympy.Expr) -> sympy.Expr: ...

    @abstractmethod
    def B(self, psi: sympy.Expr, t: sympy.Expr) -> sympy.Expr: ...

    @abstractmethod
    def R(self, psi: sympy.Expr, t: sympy.Expr) -> sympy.Expr: ...

    @property
    def point(self) -> tuple[sympy.Expr, sympy.Expr]:
        """The setting's ψ, and t there."""
        psi = self.setting.psi
        if self.effective_ridge == 0 and psi == 1:
            raise DivergenceError(
                "A linear kernel without ridge overfits without bound at psi = 1. "
                "Give a positive ridge."
            )
        return psi, self.t(psi)

    def derive(self) -> sympy.Expr:
        return self.R(*self.point)

    def B_by_cases(self, psi: sympy.Expr, t: sympy.Expr) -> sympy.Expr:
        """B for a β that is still a name."""
        # Higher powers of the kernel help only where it lacks one that the link needs.
        p = self.setting.link.degree
        is_complete = p <= limits.SPIKED_CASES and self.kernel.first_gap(p) is None
        return self.setting.for_each_beta(
            lambda setting: dataclasses.replace(self, setting=setting).B(psi, t),
            p if is_complete else self.kernel.degree,
        )

    @property
    def has_gap(self) -> bool:
        """Whether the kernel lacks a power that Theorem 3 assumes and the link needs."""
        link, highest = self.setting.link, self.setting.highest_degree
        if min(highest, link.degree) > self.kernel.degree:
            return True
        return self.kernel.first_gap(link.degrees_up_to(highest).stop - 1) is not None

    def B_with_gaps(self, psi: sympy.Expr, t: sympy.Expr) -> sympy.Expr:
        """‖f − Σ c_j z^j‖², where c minimises that plus Σ penalty_j c_j².

        Such a kernel learns monomials, which are not orthogonal, so c solves a linear system.
        """
        link = self.setting.link
        spanned, penalties = self._features(psi, t)
        if not penalties:
            return link.energy_above(max(spanned, 0))
        degrees = range(spanned + 1, max(penalties) + 1)
        features = sympy.Matrix([[hermite(Z**j)[i].expr for j in penalties] for i in degrees])
        target = sympy.Matrix([link.coefficient(i) for i in degrees])
        system = features.T * features + sympy.diag(*penalties.values())
        residual = target - features * system.LUsolve(features.T * target)
        return residual.dot(residual) + link.energy_above(degrees[-1])

    def _features(self, psi: sympy.Expr, t: sympy.Expr) -> tuple[int, dict[int, sympy.Expr]]:
        """The degree up to which every polynomial is free, and the other monomials' penalties."""
        link, spanned, penalties = self.setting.link, -1, {}
        last = min(self.setting.highest_degree, self.kernel.degree)
        link.degrees_up_to(last)  # This refuses a degree past the limit, before any work.
        for degree in range(last + 1):
            if spanned >= link.degree:
                break
            penalty = self._penalty(degree, psi, t)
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

    def _penalty(self, degree: int, psi: sympy.Expr, t: sympy.Expr) -> sympy.Expr:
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
        return t / (psi * weight) if weight != 0 else sympy.oo

    def limit(self, name: str, point: sympy.Expr, direction: str) -> Definition | None:
        others = sympy.Tuple(
            self.ridge, self.noise_std, self.setting.beta, self.setting.spike_scale
        )
        is_psi = self.setting.psi == symbol(name, positive=True) and name not in names_in(others)
        return self.with_values({name: point}) if is_psi and point == sympy.oo else None

    def typical_range(self) -> tuple[float, float] | None:
        return self.setting.typical_range()

    def simulation(self) -> Simulation:
        return limit_simulation(self)
