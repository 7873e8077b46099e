"""tk.Spiked, which gathers the results of Ba et al. (2023) for one link and one spike."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from theorykit.display.latex import latex
from theorykit.gaussian.activation import Activation
from theorykit.modeling.model import Model
from theorykit.modeling.parameter import CustomParameter, Parameter
from theorykit.models.spiked.kernel_results import KernelResults
from theorykit.models.spiked.link import Link
from theorykit.models.spiked.network_results import NetworkResults
from theorykit.models.spiked.setting import D, Setting, read_beta
from theorykit.models.spiked.thresholds import Thresholds
from theorykit.quantity.core import Quantity

_link = functools.lru_cache(maxsize=64)(Link.read)


def _read_link(value: object, name: str) -> Activation:
    return Link.read(value).given


class _LinkParameter(CustomParameter):
    """The model keeps the link as it was typed, for the simulators, and shows it centred."""

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        return self if model is None else model._setting.link.function


class Spiked(Thresholds, KernelResults, NetworkResults, Model):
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

    link = _LinkParameter("f", "the link function, which is centred", _read_link)
    beta = CustomParameter(r"\beta", "the exponent of the spike", read_beta, "beta")
    psi = Parameter(
        r"\psi", "samples per dimension, n/d", domain=(0, "oo"), closed="right", default="psi"
    )
    spike_scale = Parameter("c", "the factor of the spike", domain=(0, "oo"), default=1)

    _main_results = ("kernel_risk",)

    def __init__(
        self, link: object, *, beta: object = "beta", psi: object = "psi", spike_scale: object = 1
    ) -> None:
        super().__init__(link=link, beta=beta, psi=psi, spike_scale=spike_scale)

    @functools.cached_property
    def _setting(self) -> Setting:  # type: ignore[override]
        return Setting(_link(self._values["link"]), self.beta, self.psi, self.spike_scale)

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
                "kernel ridge solves (K + λI) c = y; "
                "the network's second layer (HᵀH + nλI) a = Hᵀy",
                r"c = (K + \lambda I)^{-1} y \ \text{for kernels}, "
                r"\quad a = (H^\top H + n \lambda I)^{-1} H^\top y \ \text{for the network}",
            ),
        ]
