"""`LinearRidge` and `TangentKernel`: what can be learned without learning features.

As in `paper.py`, the results run as they are written, and the models take a faster equal form.
"""

from __future__ import annotations

from collections.abc import Sequence

from theorykit.equations.statement import self_consistent
from theorykit.gaussian.activation import Activation
from theorykit.modeling.results import result
from theorykit.models.one_step import fast, notation, parameters
from theorykit.models.one_step.baseline_settings import LinearSetting, TangentSetting
from theorykit.quantity.core import Quantity

_LINEAR, _TANGENT = "(A.2) and (A.3) of Ba et al. 2022", "Appendix A.3 of Ba et al. 2022"


def _resolvent(psi1: object, ridge: object) -> tuple[Quantity, Quantity]:
    """m = lim tr (XXᵀ/n + λ)⁻¹/n, and m′/m² with m′ = −dm/dλ."""
    m = self_consistent("m = 1/(z + 1/(psi1*(1 + m)))").solve(psi1=psi1)["m"]
    return m.subs(z=ridge), (-m.diff("z") / m**2).subs(z=ridge)


def _bias(teacher: Activation, psi1: object, ridge: object) -> Quantity:
    """(A.2) without label noise."""
    m, amplification = _resolvent(psi1, ridge)
    return amplification * (teacher.mu1**2 / (1 + m) ** 2 + teacher.mu2**2)


class LinearRidge(fast.FastModel):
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

    teacher, psi1 = parameters.TEACHER(), parameters.PSI1()
    ridge, noise_std = parameters.RIDGE(), parameters.NOISE_STD()

    _setting_type = LinearSetting
    _main_results = ("risk",)

    @result(r"R_{\mathrm{Lin}}", rests_on=_LINEAR)
    def risk(self) -> Quantity:
        """The limit of the mean squared error on the teacher's output, without label noise."""
        return self.bias + self.variance

    @result(r"B_{\mathrm{Lin}}", rests_on=_LINEAR)
    def bias(self) -> Quantity:
        """The risk of the fit to labels without noise."""
        return _bias(self.teacher, self.psi1, self.ridge)

    @result(r"V_{\mathrm{Lin}}", rests_on=_LINEAR)
    def variance(self) -> Quantity:
        """The part of the risk that comes from label noise."""
        return self.noise_std**2 * (_resolvent(self.psi1, self.ridge)[1] - 1)

    @result(r"\mu_2^{*2}", rests_on=_LINEAR)
    def lower_bound(self) -> Quantity:
        """μ2*², the teacher's nonlinear part, which the fit cannot learn."""
        return self.teacher.mu2**2

    @result(r"\lambda^*", rests_on=_LINEAR)
    def optimal_ridge(self) -> Quantity:
        """The λ ≥ 0 at which the risk is least, whatever `ridge` is."""
        return (self.noise_std**2 + self.teacher.mu2**2) / (self.psi1 * self.teacher.mu1**2)

    def _assumptions(self) -> Sequence[tuple[str, str]]:
        return (
            notation.DATA,
            (
                "n/d -> psi1; theta = (X' X + ridge n I)^-1 X' y",
                r"n/d \to \psi_1;\ \hat\theta = (X^\top X + \lambda n I)^{-1} X^\top y",
            ),
        )


class TangentKernel(fast.FastModel):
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

    student, teacher, psi1 = parameters.STUDENT(), parameters.TEACHER(), parameters.PSI1()
    ridge, noise_std = parameters.RIDGE(), parameters.NOISE_STD()

    _setting_type = TangentSetting
    _main_results = ("risk",)

    @property
    def _linear_ridge(self) -> Quantity:
        """The kernel's nonlinear part, b1², acts as a further ridge."""
        slope = self.student.derivative()
        return (self.ridge + slope.mu1**2 + slope.mu2**2) / (slope.mu0**2 * self.psi1)

    @result(r"R_{\mathrm{NTK}}", rests_on=_TANGENT)
    def risk(self) -> Quantity:
        """The limit of the mean squared error on the teacher's output, without label noise."""
        return self.bias + self.variance

    @result(r"B_{\mathrm{NTK}}", rests_on=_TANGENT)
    def bias(self) -> Quantity:
        """The risk of the fit to labels without noise."""
        return _bias(self.teacher, self.psi1, self._linear_ridge)

    @result(r"V_{\mathrm{NTK}}", rests_on=_TANGENT)
    def variance(self) -> Quantity:
        """The part of the risk that comes from label noise."""
        return self.noise_std**2 * (_resolvent(self.psi1, self._linear_ridge)[1] - 1)

    @result(r"\mu_2^{*2}", rests_on=_TANGENT)
    def lower_bound(self) -> Quantity:
        """μ2*², the teacher's nonlinear part, which the fit cannot learn."""
        return self.teacher.mu2**2

    @result(r"\lambda^*", rests_on=_TANGENT)
    def optimal_ridge(self) -> Quantity:
        """The λ ≥ 0 at which the risk is least, whatever `ridge` is."""
        return self.risk.argmin("ridge")

    def _assumptions(self) -> Sequence[tuple[str, str]]:
        return (
            notation.DATA,
            (
                "n/d -> psi1; k(x, y) = <x, y>/d E_w student'(<x, w>) student'(<y, w>)",
                r"n/d \to \psi_1;\ k(x, x') = \tfrac{\langle x, x' \rangle}{d}\,"
                r"\mathbb{E}_w\, \sigma'(\langle x, w \rangle)\, \sigma'(\langle x', w \rangle)",
            ),
            ("f(x) = k(x, X) (K + ridge I)^-1 y", r"\hat f(x) = k(x, X)\,(K + \lambda I)^{-1} y"),
        )
