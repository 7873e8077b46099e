"""`LinearRidge` and `TangentKernel`: what can be learned without learning features."""

from __future__ import annotations

from theorykit.models.one_step.base import DATA, Model
from theorykit.models.one_step.baseline_settings import LinearSetting, TangentSetting
from theorykit.quantity.core import Quantity


class _Baseline(Model):
    __slots__ = ()
    _main_results = ("risk",)

    @property
    def risk(self) -> Quantity:
        """The limit of the mean squared error on the teacher's output, without label noise."""
        return self._result("risk")

    @property
    def bias(self) -> Quantity:
        """The risk of the fit to labels without noise."""
        return self._result("bias")

    @property
    def variance(self) -> Quantity:
        """The part of the risk that comes from label noise."""
        return self._result("variance")

    @property
    def lower_bound(self) -> Quantity:
        """μ2*², the teacher's nonlinear part, which the fit cannot learn."""
        return self._result("lower_bound")

    @property
    def optimal_ridge(self) -> Quantity:
        """The λ ≥ 0 at which the risk is least, whatever `ridge` is."""
        return self._result("optimal_ridge")


class LinearRidge(_Baseline):
    """Ridge regression on the inputs, θ = (XᵀX + λ n I)⁻¹ Xᵀy, as n and d grow together.

    With m = lim tr (XXᵀ/n + λ)⁻¹/n and m′ = −dm/dλ, the risk is (Ba et al. 2022, (A.2))

        (m′/m²) μ1*²/(1 + m)² + (σε² + μ2*²)(m′/m² − 1) + μ2*²,

    and it is least at λ = (σε² + μ2*²)/(ψ1 μ1*²).

    Parameters
    ----------
    teacher, psi1, ridge, noise_std
        As for `OneStep`: they may be limits, or names that stay symbolic.

    Examples
    --------
    >>> m = tk.LinearRidge(teacher="z", psi1=2, ridge=0.1, noise_std=1)
    >>> m.risk.evalf(10)
    0.6035674515
    >>> m.optimal_ridge.expr
    1/2
    """

    __slots__ = ()
    _assumptions = (
        DATA,
        (
            "n/d -> psi1; theta = (X' X + ridge n I)^-1 X' y",
            r"n/d \to \psi_1;\ \hat\theta = (X^\top X + \lambda n I)^{-1} X^\top y",
        ),
    )

    def __init__(
        self,
        *,
        teacher: object = None,
        psi1: object = None,
        ridge: object = None,
        noise_std: object = None,
    ) -> None:
        setting = LinearSetting.read(teacher=teacher, psi1=psi1, ridge=ridge, noise_std=noise_std)
        super().__init__(setting)


class TangentKernel(_Baseline):
    """Ridge regression with the first layer's neural tangent kernel, at infinite width.

    The kernel is k(x, x′) = (⟨x, x′⟩/d) E_w σ′(⟨x, w⟩) σ′(⟨x′, w⟩), and the fit is
    k(x, X)(K + λI)⁻¹y. Its risk is that of `LinearRidge` at the ridge (λ + b1²)/(μ1² ψ1), where
    μ1 and b1² are the mean and the variance of σ′(z) (Ba et al. 2022, Appendix A.3).

    Parameters
    ----------
    student, teacher, psi1, ridge, noise_std
        As for `OneStep`. σ′ is the derivative between any jumps, as a real network sees it.

    Examples
    --------
    >>> tk.TangentKernel(student="relu", teacher="z", psi1=2, ridge=0, noise_std=0).risk.evalf(10)
    0.2071067812
    """

    __slots__ = ()
    _assumptions = (
        DATA,
        (
            "n/d -> psi1; k(x, y) = <x, y>/d E_w student'(<x, w>) student'(<y, w>)",
            r"n/d \to \psi_1;\ k(x, x') = \tfrac{\langle x, x' \rangle}{d}\,"
            r"\mathbb{E}_w\, \sigma'(\langle x, w \rangle)\, \sigma'(\langle x', w \rangle)",
        ),
        ("f(x) = k(x, X) (K + ridge I)^-1 y", r"\hat f(x) = k(x, X)\,(K + \lambda I)^{-1} y"),
    )

    def __init__(
        self,
        *,
        student: object = None,
        teacher: object = None,
        psi1: object = None,
        ridge: object = None,
        noise_std: object = None,
    ) -> None:
        numbers = {"psi1": psi1, "ridge": ridge, "noise_std": noise_std}
        super().__init__(TangentSetting.read(student=student, teacher=teacher, **numbers))
