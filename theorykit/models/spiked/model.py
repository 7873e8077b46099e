"""tk.Spiked, which gathers the results of Ba et al. (2023) for one link and one spike."""

from __future__ import annotations

from dataclasses import dataclass

import sympy

from theorykit.display.console import printable
from theorykit.display.latex import latex
from theorykit.gaussian.activation import Activation
from theorykit.models.spiked.kernel_results import KernelResults
from theorykit.models.spiked.link import Link
from theorykit.models.spiked.network_results import NetworkResults
from theorykit.models.spiked.setting import D, Setting
from theorykit.models.spiked.thresholds import Thresholds


@dataclass(frozen=True, init=False, repr=False)
class Spiked(Thresholds, KernelResults, NetworkResults):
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
        c.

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

    _setting: Setting

    def __init__(
        self, link: object, *, beta: object = "beta", psi: object = "psi", spike_scale: object = 1
    ) -> None:
        object.__setattr__(self, "_setting", Setting(Link.read(link), beta, psi, spike_scale))

    @property
    def link(self) -> Activation:
        """f, centred."""
        return self._setting.link.function

    @property
    def beta(self) -> sympy.Expr:
        """β, as the exact value that is used."""
        return self._setting.beta

    @property
    def psi(self) -> sympy.Expr:
        """ψ = n/d, as the exact value that is used."""
        return self._setting.psi

    @property
    def spike_scale(self) -> sympy.Expr:
        """c in θ = c d^β, as the exact value that is used."""
        return self._setting.spike_scale

    @printable
    def __repr__(self) -> str:
        link = self._setting.link.given.name
        scale = "" if self.spike_scale == 1 else f", spike_scale={self.spike_scale}"
        return (
            f"Spiked(link={link!r}, beta={self.beta}, psi={self.psi}{scale})\n"
            f"  x ~ N(0, I + θ μμᵀ), θ = {self._setting.theta(D)}, n = {self.psi * D}\n"
            "  y = f(⟨x, μ⟩/√(1 + θ)), with the link f centred\n"
            "  kernel ridge solves (K + λI) c = y; the network's second layer (HᵀH + nλI) a = Hᵀy"
        )

    def _repr_latex_(self) -> str:
        theta, n, f = map(latex, (self._setting.theta(D), self.psi * D, self.link))
        rows = (
            rf"x &\sim \mathcal{{N}}(0, I + \theta \mu \mu^\top), "
            rf"\quad \theta = {theta}, \quad n = {n}",
            r"y &= f\left(\langle x, \mu \rangle / \sqrt{1 + \theta}\right), "
            rf"\quad f(z) = {f} \quad \text{{(centred)}}",
            r"c &= (K + \lambda I)^{-1} y \ \text{for kernels}, "
            r"\quad a = (H^\top H + n \lambda I)^{-1} H^\top y \ \text{for the network}",
        )
        return r"$\displaystyle \begin{aligned}" + r" \\ ".join(rows) + r"\end{aligned}$"
