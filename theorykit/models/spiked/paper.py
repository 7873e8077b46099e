"""Ba et al. (2023) as a model: at which β kernels and networks learn from spiked inputs."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import sympy

from theorykit.caching import cached
from theorykit.display import plotting
from theorykit.display.latex import latex
from theorykit.errors import InputError
from theorykit.gaussian.activation import Activation
from theorykit.modeling.model import Model
from theorykit.modeling.parameter import CustomParameter, Parameter
from theorykit.modeling.results import result
from theorykit.models.spiked.exact import exact_result
from theorykit.models.spiked.kernel_results import KernelResults
from theorykit.models.spiked.link import Link
from theorykit.models.spiked.network_results import NetworkResults
from theorykit.models.spiked.setting import D, SpikedSetting, read_beta, to_float
from theorykit.numerics.evaluate import sign_of
from theorykit.quantity.core import Quantity
from theorykit.quantity.definition import Label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NOT_A_MEAN = "it is not the mean of anything; check the risks that it predicts"
_link = cached(64)(Link.read)


def _exact(expr: sympy.Expr, name: str, latex: str, rests_on: str = "") -> Quantity:
    return exact_result(expr, Label(name, latex, rests_on), _NOT_A_MEAN)


def _read_link(value: object, name: str) -> Activation:
    return Link.read(value).given


class _LinkParameter(CustomParameter):
    """The model keeps the link as it was typed, for the simulators, and shows it centred."""

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        return self if model is None else model._setting.link.function


class Spiked(KernelResults, NetworkResults, Model):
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
    def _setting(self) -> SpikedSetting:  # type: ignore[override]
        return SpikedSetting(_link(self._values["link"]), self.beta, self.psi, self.spike_scale)

    @result("p")
    def degree(self) -> Quantity:
        """p, the link's degree. It is oo unless the link is a polynomial."""
        return _exact(self._setting.link.degree, "degree", "p")

    @result("k")
    def information_exponent(self) -> Quantity:
        """k, the lowest degree from 1 up in the link's Hermite expansion."""
        return _exact(self._setting.link.exponent, "information_exponent", "k")

    @result(r"d_{\mathrm{eff}}")
    def effective_dimension(self) -> Quantity:
        """d_eff = d/θ = d^(1 − β)/c, in the name d."""
        return _exact(
            self._setting.effective_dimension(D), "effective_dimension", r"d_{\mathrm{eff}}"
        )

    @result(r"\beta_{\mathrm{KRR}}")
    def kernel_threshold(self) -> Quantity:
        """1 − 1/p. Above this β, the risk of kernel ridge regression tends to 0 (Corollary 4).

        For a link that is no polynomial it is 1, which no β reaches.
        """
        p = self._setting.link.degree
        rests_on = "Corollary 4 of Ba et al. (2023)"
        if not p.is_finite:
            rests_on = "the link is no polynomial, so at every beta < 1 some degrees stay unlearned"
        return _exact(1 - 1 / p, "kernel_threshold", r"\beta_{\mathrm{KRR}}", rests_on)

    @result(r"\beta_{\mathrm{NN}}")
    def network_threshold(self) -> Quantity:
        """1 − 1/k. Above this β, the risk of Algorithm 1 tends to 0 (Theorem 5).

        It is sufficient, not necessary: neurons begin to align with the spike below it.
        """
        threshold = 1 - 1 / self._setting.link.exponent
        return _exact(threshold, "network_threshold", r"\beta_{\mathrm{NN}}", self._theorem_5)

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
        return _exact(size, "kernel_sample_size", r"n_{\mathrm{KRR}}", rests_on)

    @result(r"n_{\mathrm{NN}}")
    def network_sample_size(self) -> Quantity:
        """d_eff^k, the order of the samples that suffice for the network, in the name d."""
        size = self._setting.effective_dimension(D) ** self._setting.link.exponent
        rests_on = f"the order suggested by {self._theorem_5}"
        return _exact(size, "network_sample_size", r"n_{\mathrm{NN}}", rests_on)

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
        ax, link = plotting.axes(ax), self._setting.link
        methods = [("network", "k", link.exponent), ("kernel", "p", link.degree)]
        for index, (name, letter, power) in enumerate(methods):
            if power.is_finite:
                color, height = plotting.color(index), int(power)
                label = rf"{name}: $n = d_\mathrm{{eff}}^{{{letter}}}$, ${letter} = {power}$"
                ax.plot([0, 1], [height, 0], "--" if index else "-", color=color, label=label)
                ax.fill([1 - 1 / height, 1, 1], [1, 1, 0], color=color, alpha=0.2, linewidth=0)
                ax.plot(1 - 1 / height, 1, "o", color=color, clip_on=False)
                ax.annotate(
                    rf"$1 - 1/{letter}$",
                    (1 - 1 / height, 1),
                    xytext=(3, 6 + 12 * index * (power == link.exponent)),
                    textcoords="offset points",
                    color=color,
                )
        ax.axhline(1, color="gray", linewidth=1, label=r"$n \propto d$")
        if (beta := self._setting.beta).is_number:
            ax.axvline(
                to_float(beta),
                color="black",
                linestyle=":",
                label=rf"$\beta = {to_float(beta):.3g}$",
            )
        ax.set(xlim=(0, 1), xlabel=r"spike exponent $\beta$", ylabel=r"$\log n \,/\, \log d$")
        ax.set_ylim(0, max(ax.get_ylim()[1], 1.8))
        ax.legend(frameon=False)
        return ax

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
