"""Ba et al. (2023) as a model: at which β kernels and networks learn from spiked inputs.

`Theorem3` is the kernel's risk, and `Spiked` has the thresholds of Corollary 4 and Theorem 5. The
appendix is in `expansion.py` (Lemmas 6 to 8), `gradient.py` ((B.3) to (B.5), Proposition 19) and
`relu.py` (Lemmas 15 and 20).
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.definitions.definition import Label
from theorykit.display.latex import latex
from theorykit.display.steps import Step
from theorykit.errors import InputError
from theorykit.formulas.symbols import symbol
from theorykit.gaussian.activation import Activation
from theorykit.modeling.model import Model
from theorykit.modeling.parameter import CustomParameter, Parameter
from theorykit.modeling.results import result
from theorykit.models.effective_ridge import isotropic_effective_ridge
from theorykit.models.spiked import checks, phase_diagram
from theorykit.models.spiked.critical_psi import CriticalPsi
from theorykit.models.spiked.exact import Simulate, exact_result
from theorykit.models.spiked.expansion import KernelExpansion
from theorykit.models.spiked.finite_size import KERNEL, RIDGE, KernelsAtFiniteSize
from theorykit.models.spiked.kernel_limit import KernelLimit
from theorykit.models.spiked.kernels import Kernel
from theorykit.models.spiked.link import Link
from theorykit.models.spiked.network_results import NetworkResults
from theorykit.models.spiked.setting import D, SpikedSetting, read_beta
from theorykit.numerics.evaluate import sign_of
from theorykit.quantity.core import Quantity

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CORRECTED = "Theorem 3 of Ba et al. (2023), with a correction that is derived but not proved"
_link = cached(64)(Link.read)


class Theorem3(KernelLimit):
    """The limit of the risk with the kernel g(⟨x, x′⟩/d), where g_j = g⁽ʲ⁾(0).

    The paper prints R = Σ_{j>l} α_j². But what is not learned acts as label noise, which the d − 1
    linear features off the spike overfit by the factor E.
    """

    def R(self, psi: sympy.Expr, t: sympy.Expr) -> sympy.Expr:
        noise = self.noise_std**2
        return self.E(psi, t) * (self.B(psi, t) + noise) - noise

    def B(self, psi: sympy.Expr, t: sympy.Expr) -> sympy.Expr:
        """The energy left by the degrees up to l = ⌊1/(1 − β)⌋."""
        if not self.setting.beta.is_number:
            return self.B_by_cases(psi, t)
        if self.has_gap:
            return self.B_with_gaps(psi, t)
        f, g, ell = self.setting.link, self.kernel.derivative, self.setting.highest_degree
        alpha, c = f.coefficient, self.setting.spike_scale
        if not self.setting.is_on_boundary or alpha(ell) == 0:
            return f.energy_above(ell)
        # At β = 1 − 1/l, n times the eigenvalue of degree l stays finite, and competes with t.
        eigenvalue = psi * g(ell) * (1 + c if ell == 1 else c) ** ell
        return f.energy_above(ell) + (alpha(ell) * t / (t + eigenvalue)) ** 2

    def E(self, psi: sympy.Expr, t: sympy.Expr) -> sympy.Expr:
        g1 = self.kernel.derivative(1)
        return sympy.S.One if psi is sympy.oo else 1 / (1 - psi * g1**2 / (psi * g1 + t) ** 2)

    def t(self, psi: sympy.Expr) -> sympy.Expr:
        """The positive root of λ_eff/t + g₁/(ψ g₁ + t) = 1."""
        g1, ridge = self.kernel.derivative(1), self.effective_ridge
        return ridge if g1 == 0 or psi is sympy.oo else isotropic_effective_ridge(g1, ridge, psi)

    @property
    def effective_ridge(self) -> sympy.Expr:
        """λ_eff: the kernel's nonlinear part adds to the diagonal, as the ridge does."""
        g = self.kernel
        return self.ridge + g.at_one - g.derivative(0) - g.derivative(1)

    def label(self) -> Label:
        beyond = "" if self.setting.link.degree.is_finite else ", and taken beyond polynomial links"
        return Label("kernel_risk", r"\mathcal{R}_{\mathrm{KRR}}", _CORRECTED + beyond)

    def steps(self) -> tuple[Step, ...]:
        (psi, t), E, B, noise = self.point, symbol("E"), symbol("B"), self.noise_std**2
        return (
            Step("ridge + g(1) - g(0) - g'(0)", symbol("lambda_eff"), self.effective_ridge),
            Step("the ridge as the bulk's linear features raise it", symbol("t"), t),
            Step("how much those features overfit", E, self.E(psi, t)),
            Step("the energy that the degrees up to 1/(1 - beta) leave", B, self.B(psi, t)),
            Step("what is left acts as label noise", symbol("R"), E * (B + noise) - noise),
        )


class _OverfittingFactor(Theorem3):
    """E alone. It is the risk on a target of unit energy of which nothing is learned."""

    def derive(self) -> sympy.Expr:
        return self.E(*self.point)

    def label(self) -> Label:
        return Label("overfitting_factor", "E", _CORRECTED)

    def steps(self) -> tuple[Step, ...]:
        return super().steps()[:3]


def _read_link(value: object, name: str) -> Activation:
    return Link.read(value).given


class _LinkParameter(CustomParameter):
    """The model keeps the link as it was typed, for the simulators, and shows it centred."""

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        return self if model is None else model._setting.link.function


class Spiked(KernelsAtFiniteSize, NetworkResults, Model):
    """When kernels and two-layer networks learn a single-index target from spiked inputs.

    The inputs are x ~ N(0, I + θ μμᵀ) in d dimensions, with θ = c d^β. The n = ψd labels are
    y = f(⟨x, μ⟩/√(1 + θ)), without noise, where f = Σ_{j=k..p} α_j h_j in orthonormal Hermite
    polynomials. A risk is E(f̂(x) − y)².

    Parameters
    ----------
    link : str, SymPy expression or Activation
        f. It is centred, and not normalised. The theorems assume a polynomial; a result that
        holds without that takes any link of finite variance.
    beta : number or str
        β, with 0 ≤ β < 1. It is exact, so 2/3 lies on the boundary 1 − 1/3.
    psi : number or str
        ψ = n/d, which may be "oo". If `beta` or `psi` is left out, it stays a name in the results.
    spike_scale : number or str
        c. With ``beta=0`` it may be 0, which gives isotropic inputs.

    References
    ----------
    Ba, Erdogdu, Suzuki, Wang and Wu (2023), Learning in the presence of low-dimensional
    structure: a spiked random matrix perspective, NeurIPS.

    Examples
    --------
    >>> s = tk.Spiked(link="h2 + h3", beta=0.6, psi=5)
    >>> s.kernel_threshold.expr, s.network_threshold.expr
    (2/3, 1/2)
    >>> s.kernel_outcome, s.network_outcome
    ('partly learned', 'learned')
    >>> s.kernel_risk(kernel="exp(t - 1)", ridge=0.01).evalf(10)
    1.167883588
    """

    link = _LinkParameter("f", "the link function, which is centred", _read_link)
    beta = CustomParameter(r"\beta", "the exponent of the spike", read_beta, "beta")
    psi = Parameter(
        r"\psi", "samples per dimension, n/d", domain=(0, "oo"), closed="right", default="psi"
    )
    spike_scale = Parameter(
        "c", "the factor of the spike", domain=(0, "oo"), closed="left", default=1
    )

    _main_results = ("kernel_risk",)

    def __init__(
        self, link: object, *, beta: object = "beta", psi: object = "psi", spike_scale: object = 1
    ) -> None:
        super().__init__(link=link, beta=beta, psi=psi, spike_scale=spike_scale)

    def _check_values(self) -> None:
        self._setting  # noqa: B018  It refuses a spike of size 0 that grows with d.

    @functools.cached_property
    def _setting(self) -> SpikedSetting:  # type: ignore[override]
        return SpikedSetting(_link(self._values["link"]), self.beta, self.psi, self.spike_scale)

    @result("p")
    def degree(self) -> Quantity:
        """p, the link's degree. It is oo unless the link is a polynomial."""
        return self._exact("degree", self._setting.link.degree, checks.COUNT)

    @result("k")
    def information_exponent(self) -> Quantity:
        """k, the lowest degree from 1 up in the link's Hermite expansion."""
        return self._exact("information_exponent", self._setting.link.exponent, checks.COUNT)

    @result(r"d_{\mathrm{eff}}")
    def effective_dimension(self) -> Quantity:
        """d_eff = d/θ = d^(1 − β)/c, in the name d."""
        size = self._setting.effective_dimension(D)
        return self._exact("effective_dimension", size, checks.DEFINITION)

    @result(r"\beta_{\mathrm{KRR}}")
    def kernel_threshold(self) -> Quantity:
        """1 − 1/p. Above this β, the risk of kernel ridge regression tends to 0 (Corollary 4).

        For a link that is no polynomial it is 1, which no β reaches.
        """
        p = self._setting.link.degree
        rests_on = "Corollary 4 of Ba et al. (2023)"
        if not p.is_finite:
            rests_on = "the link is no polynomial, so at every beta < 1 some degrees stay unlearned"
        return self._exact("kernel_threshold", 1 - 1 / p, checks.kernel_threshold(p), rests_on)

    @result(r"\beta_{\mathrm{NN}}")
    def network_threshold(self) -> Quantity:
        """1 − 1/k. Above this β, the risk of Algorithm 1 tends to 0 (Theorem 5).

        It is sufficient, not necessary: neurons begin to align with the spike below it.
        """
        k = self._setting.link.exponent
        return self._exact(
            "network_threshold", 1 - 1 / k, checks.network_threshold(k), self._theorem_5
        )

    @result(r"n_{\mathrm{KRR}}")
    def kernel_sample_size(self) -> Quantity:
        """d_eff^p, the order of the samples that a kernel needs, in the name d."""
        link = self._setting.link
        if not link.degree.is_finite:
            raise InputError(
                f"The link {link.given.name} is no polynomial, so no power of d is enough samples "
                "for a kernel to learn all of it. kernel_risk gives what is left."
            )
        size = self._setting.effective_dimension(D) ** link.degree
        rests_on = "the order that Theorem 3 of Ba et al. (2023) suggests"
        check = checks.sample_size(self._setting, checks.kernel_threshold(link.degree))
        return self._exact("kernel_sample_size", size, check, rests_on)

    @result(r"n_{\mathrm{NN}}")
    def network_sample_size(self) -> Quantity:
        """d_eff^k, the order of the samples that suffice for the network, in the name d."""
        k = self._setting.link.exponent
        size = self._setting.effective_dimension(D) ** k
        rests_on = f"the order suggested by {self._theorem_5}"
        check = checks.sample_size(self._setting, checks.network_threshold(k))
        return self._exact("network_sample_size", size, check, rests_on)

    @result(r"\|P_{>\ell} f\|^2")
    def unlearned_energy(self) -> Quantity:
        """Σ α_j² over j > ⌊1/(1 − β)⌋: the limit printed in Theorem 3, and the risk at ψ = ∞."""
        f = self._setting.link
        energy = self._setting.for_each_beta(lambda at: f.energy_above(at.highest_degree), f.degree)
        check = functools.partial(checks.unlearned_energy, self._setting)
        return self._exact("unlearned_energy", energy, check, "Theorem 3 of Ba et al. (2023)")

    @result(r"\mathcal{R}_{\mathrm{KRR}}")
    def kernel_risk(
        self, kernel: object = KERNEL, *, ridge: object = RIDGE, noise_std: object = 0
    ) -> Quantity:
        """The risk of ridge regression with the kernel g(⟨x, x′⟩/d), in the limit d → ∞.

        With l = ⌊1/(1 − β)⌋ it is E·Σ_{j>l} α_j², where E is `overfitting_factor`. At
        β = 1 − 1/l, E·α_l² (t/(t + ψ g_l c^l))² is added, with 1 + c for c if l = 1. Theorem 3 of
        Ba et al. (2023) prints the sum alone; the rest is derived, not proved.

        Near a boundary the limit is reached only at huge d, and `check` then says so.

        Parameters
        ----------
        kernel : str or SymPy expression
            g(t), with derivatives g_j ≥ 0 at 0. Some may be 0: it then learns fewer monomials.
        ridge : number or str
            λ, which is added to the Gram matrix. It may be a name.
        noise_std : number or str
            σε, the label noise in the training set. It adds (E − 1) σε². With ``beta=0`` and
            ``spike_scale=0`` this is the setting of Appendix A.3 of Ba et al. (2022).

        Examples
        --------
        >>> tk.Spiked(link="h2", beta=0.1, psi=2).kernel_risk("1 + t", ridge=0.01).evalf(6)
        1.96172
        """
        return Quantity(Theorem3(self._setting, Kernel.read(kernel), ridge, noise_std))

    @result("E")
    def overfitting_factor(self, kernel: object = KERNEL, *, ridge: object = RIDGE) -> Quantity:
        """E ≥ 1, by which the d − 1 linear features off the spike amplify what is not learned.

        E = 1/(1 − ψ g₁²/(ψ g₁ + t)²), where t > 0 solves λ_eff/t + g₁/(ψ g₁ + t) = 1 and
        λ_eff = λ + g(1) − g₀ − g₁. It depends on neither β nor the link.

        Examples
        --------
        >>> tk.Spiked(link="h2", psi=2).overfitting_factor("1 + t", ridge=0).expr
        2
        """
        unlearned = dataclasses.replace(self._setting, link=Link.read("h2"), beta=0, spike_scale=1)
        return Quantity(_OverfittingFactor(unlearned, Kernel.read(kernel), ridge))

    def critical_psi(
        self,
        epsilon: object,
        kernel: object = KERNEL,
        *,
        ridge: object = RIDGE,
        noise_std: object = 0,
    ) -> Quantity:
        """ψ*(ε) of Definition 2: the least ψ* such that `kernel_risk` ≤ ε for every ψ ≥ ψ*.

        The model's own `psi` plays no part. It is 0 if the risk is below ε at every ψ, as that of
        the network is where Theorem 5 applies.

        Raises
        ------
        DivergenceError
            If no ψ is enough, since the kernel leaves an energy of ε or more unlearned.

        Examples
        --------
        >>> tk.Spiked(link="h2", beta="1/2").critical_psi(0.01).evalf(10)
        8.026807764
        """
        setting = dataclasses.replace(self._setting, psi=1)
        return Quantity(
            CriticalPsi(Theorem3(setting, Kernel.read(kernel), ridge, noise_std), epsilon)
        )

    def kernel_expansion(self, kernel: object = KERNEL) -> KernelExpansion:
        """The kernel's polynomial expansion, eigenvalues and multiplicities (Lemmas 6 to 8).

        Examples
        --------
        >>> tk.Spiked(link="h2", beta=0).kernel_expansion("exp(t)").polynomial.expr
        t**2/2 + t + 1
        """
        return KernelExpansion(self._setting, Kernel.read(kernel))

    def _exact(self, name: str, expr: sympy.Expr, check: Simulate, rests_on: str = "") -> Quantity:
        return exact_result(expr, Label(name, self._results[name].label.symbol, rests_on), check)

    @property
    def _theorem_5(self) -> str:
        is_covered = self._setting.link.degree.is_finite
        caveat = "" if is_covered else ", which is proved for polynomial links only"
        return f"Theorem 5 of Ba et al. (2023){caveat}"

    @property
    def learned_degrees(self) -> range:
        """The degrees j < 1/(1 − β), which a kernel learns in full."""
        return range(1, self._setting.highest_degree + (0 if self._setting.is_on_boundary else 1))

    @property
    def boundary_degree(self) -> int | None:
        """1/(1 − β), if a whole number: the degree that is learned in part, the more as ψ grows."""
        return self._setting.boundary_degree

    @property
    def kernel_outcome(self) -> str:
        """What becomes of the link under a kernel with every g_j > 0.

        It is "learned", "learned as psi grows" (on the threshold), "partly learned" or
        "not learned".
        """
        link, highest = self._setting.link, self._setting.highest_degree
        if link.degree <= highest:
            return "learned as psi grows" if link.degree == self.boundary_degree else "learned"
        return "partly learned" if link.exponent <= highest else "not learned"

    @property
    def network_outcome(self) -> str:
        """The link is "learned" where Theorem 5 applies, and "not guaranteed" elsewhere."""
        is_above = sign_of(self._setting.known_beta - self.network_threshold.expr) > 0
        return "learned" if is_above and self._setting.link.degree.is_finite else "not guaranteed"

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the phase diagram, and return the Axes.

        Each method learns where its sample size, a power of d, falls below the n ∝ d at hand.

        Examples
        --------
        >>> len(tk.Spiked(link="h2 + h3", beta=0.6).plot().patches)
        2
        """
        return phase_diagram.draw(self._setting, ax)

    def _columns(self, names: Sequence[str], points: Mapping[str, Any]) -> dict[str, Any]:
        for index in np.flatnonzero(points.get("spike_scale", 1) == 0):  # It needs beta = 0.
            self.subs(spike_scale=0, beta=points["beta"][index] if "beta" in points else self.beta)
        return super()._columns(names, points)

    def _quantity(self, name: str) -> Quantity:
        """Each of its results comes with its own label and simulation."""
        return self._results[name].method(self)

    def _assumptions(self) -> Sequence[tuple[str, str]]:
        theta, n = self._setting.theta(D), self.psi * D
        return [
            (
                f"x ~ N(0, I + θ μμᵀ), θ = {theta}, n = {n}",
                rf"x \sim \mathcal{{N}}(0, I + \theta \mu \mu^\top), "
                rf"\quad \theta = {latex(theta)}, \quad n = {latex(n)}",
            ),
            (
                "y = f(⟨x, μ⟩/√(1 + θ)), with the link f centred",
                r"y = f\left(\langle x, \mu \rangle / \sqrt{1 + \theta}\right) "
                r"\quad \text{(centred)}",
            ),
            (
                "kernel ridge solves (K + λI) α = y; "
                "the network's second layer (HᵀH + nλI) a = Hᵀy",
                r"\alpha = (K + \lambda I)^{-1} y \ \text{for kernels}, "
                r"\quad a = (H^\top H + n \lambda I)^{-1} H^\top y \ \text{for the network}",
            ),
        ]
