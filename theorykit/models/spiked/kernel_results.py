"""The part of `Spiked` on kernel ridge regression, with coefficients (K + ridge·I)⁻¹ y."""

from __future__ import annotations

import functools

from theorykit.modeling.results import result
from theorykit.models.spiked.exact import exact_result
from theorykit.models.spiked.expansion import KernelExpansion
from theorykit.models.spiked.kernel_limit import KernelRisk, OverfittingFactor
from theorykit.models.spiked.kernels import Kernel
from theorykit.models.spiked.rbf import RbfRisk
from theorykit.models.spiked.setting import SpikedSetting, simulated_dimension
from theorykit.montecarlo.estimate import Estimate, estimate_of
from theorykit.montecarlo.running import run_trials
from theorykit.quantity.core import Quantity
from theorykit.quantity.definition import Label

# The limit of the RBF kernel with γ = 1/(2d), and the ridge of the paper's figures.
KERNEL, RIDGE = "exp(t - 1)", 0.01


class KernelResults:
    _setting: SpikedSetting

    @result(r"\|P_{>\ell} f\|^2")
    def unlearned_energy(self) -> Quantity:
        """Σ α_j² over j > ⌊1/(1 − β)⌋: the limit printed in Theorem 3, and the risk at ψ = ∞."""
        link = self._setting.link
        energy = self._setting.for_each_beta(
            lambda setting: link.energy_above(setting.highest_degree), link.degree
        )
        reason = "it is the risk only at psi = oo; check kernel_risk instead"
        label = Label("unlearned_energy", r"\|P_{>\ell} f\|^2", "Theorem 3 of Ba et al. (2023)")
        return exact_result(energy, label, reason)

    @result(r"\mathcal{R}_{\mathrm{KRR}}")
    def kernel_risk(self, kernel: object = KERNEL, *, ridge: object = RIDGE) -> Quantity:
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

        Examples
        --------
        >>> tk.Spiked(link="h2", beta=0.1, psi=2).kernel_risk("1 + t", ridge=0.01).evalf(6)
        1.96172
        """
        return Quantity(KernelRisk(self._setting, Kernel.read(kernel), ridge))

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
        return Quantity(OverfittingFactor.of(self._setting, Kernel.read(kernel), ridge))

    def kernel_expansion(self, kernel: object = KERNEL) -> KernelExpansion:
        """The kernel's polynomial expansion, eigenvalues and multiplicities (Lemmas 6 to 8).

        Examples
        --------
        >>> tk.Spiked(link="h2", beta=0).kernel_expansion("exp(t)").polynomial.expr
        t**2/2 + t + 1
        """
        return KernelExpansion(self._setting, Kernel.read(kernel))

    def rbf_risk(
        self, d: object, *, ridge: object = RIDGE, gamma: object = None, method: str = "spectral"
    ) -> Quantity:
        """An approximation of the risk with the kernel exp(−γ|x − x′|²), at dimension d and n = ψd.

        It starts from the kernel's exact spectrum, and its cost does not grow with d. The digits
        are those of the approximation, and a check allows for its own error.

        Parameters
        ----------
        d : int or str
            The dimension, or a name.
        ridge : number or str
            λ, which is added to the Gram matrix.
        gamma : number or str, optional
            γ, which may be a formula in d. The default is 1/(2d).
        method : {"spectral", "conditional"}
            "spectral" treats all eigenfunctions as Gaussian. It gives any number of digits, and
            runs up to about 24% below the true risk where that is small. "conditional" does so only
            given the spike coordinate. It is mostly within 5%, and gives up to 6 digits.

        Examples
        --------
        >>> s = tk.Spiked(link="h2", beta="1/2", psi=5)
        >>> s.rbf_risk(d=500, ridge=0.01).evalf(4), s.rbf_risk(d=1e12, ridge=0.01).evalf(4)
        (0.04300, 0.02706)
        >>> s.rbf_risk(d=500, ridge=0.01, method="conditional").evalf(4)
        0.04914
        """
        return Quantity(RbfRisk(self._setting, d, ridge, gamma, method))

    def simulate_kernel(
        self,
        d: int,
        *,
        kernel: object = KERNEL,
        ridge: object = RIDGE,
        trials: int = 20,
        rng: object = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Estimate:
        """The risk with the kernel g(⟨x, x′⟩/d) at dimension d, over random training sets.

        `rng`, `n_jobs` and `progress` are as in `tk.check`.

        Examples
        --------
        >>> s = tk.Spiked(link="h2", beta=0.1, psi=2)
        >>> 1.5 < s.simulate_kernel(d=50, kernel="1 + t", rng=0).mean < 2.5
        True
        """
        risk = KernelRisk(self._setting, Kernel.read(kernel), ridge)
        size = simulated_dimension(d, risk)
        return run_trials(
            functools.partial(risk.trial, d=size),
            trials,
            rng=rng,
            n_jobs=n_jobs,
            progress=progress,
            memory=risk.memory(size),
            summarize=estimate_of,
        )

    def simulate_rbf(
        self,
        d: int,
        *,
        ridge: object = RIDGE,
        gamma: object = None,
        trials: int = 20,
        rng: object = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Estimate:
        """The risk that `rbf_risk` approximates, over random training sets.

        Each set's risk is an integral, with no test sample. `rng`, `n_jobs` and `progress` are as
        in `tk.check`.

        Examples
        --------
        >>> tk.Spiked(link="h2", beta=0.8, psi=5).simulate_rbf(d=32, rng=0).mean < 0.2
        True
        """
        risk = RbfRisk(self._setting, d, ridge, gamma)
        simulated_dimension(d, risk)
        return run_trials(
            risk.trial,
            trials,
            rng=rng,
            n_jobs=n_jobs,
            progress=progress,
            memory=risk.memory(),
            summarize=estimate_of,
        )
