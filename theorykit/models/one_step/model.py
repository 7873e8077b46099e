"""`OneStep`: the risk of a two-layer network before and after one gradient step."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from theorykit.models.one_step.base import DATA, Model
from theorykit.models.one_step.step_setting import TAUS, StepSetting
from theorykit.quantity.core import Quantity

if TYPE_CHECKING:
    from theorykit.matrices.spectrum import Spectrum


class OneStep(Model):
    """One gradient step of size η on the first layer, then ridge regression on fresh data.

    The network is f(x) = aᵀσ(Wᵀx)/√N, and the labels are y = σ*(⟨x, β*⟩) + ε with x ~ N(0, I_d).
    The step is W1 = W0 + η √N G. The fit is â = (ΦᵀΦ + λ n/N)⁻¹ Φᵀy with Φ = σ(XW)/√N. Results
    are limits as n, d and N grow together (Ba et al. 2022). A risk leaves out the label noise.

    Parameters
    ----------
    student, teacher : str, SymPy expression or Activation
        σ and σ*. Each is centred: its Gaussian mean is subtracted.
    psi1, psi2 : number or name
        n/d and N/d: positive, or "oo".
    eta : number or name
        The step size η, from 0 to "oo".
    ridge : number or name
        λ, from 0 to "oo". The value 0 is the limit from above.
    noise_std : number or name
        The standard deviation of ε.

    Raises
    ------
    InputError
        If a parameter is missing or outside its range, or if two limits do not commute.

    Notes
    -----
    A parameter given as a name, such as ``eta="eta"``, stays symbolic. The results can then be
    differentiated in it, and taken to its limits.

    Examples
    --------
    >>> m = tk.OneStep(student="tanh", teacher="softplus", psi1=4, psi2=2, eta=1, ridge=1e-4,
    ...                noise_std=0.25)
    >>> m.delta.evalf(30)
    0.00131818466084405545458541532720
    >>> m.subs(eta="eta").delta.limit("eta", "oo").evalf(6)
    0.0243760
    """

    __slots__ = ()
    _main_results = ("risk_before", "risk_after", "delta")
    _assumptions = (
        DATA,
        (
            "n/d -> psi1, N/d -> psi2; one step W1 = W0 + eta sqrt(N) G, with eta fixed as d grows",
            r"n/d \to \psi_1,\ N/d \to \psi_2;\ W_1 = W_0 + \eta \sqrt{N} G,\ \eta = \Theta(1)",
        ),
        (
            "a = (Phi' Phi + ridge n/N I)^-1 Phi' y, Phi = student(X W)/sqrt(N), on fresh data",
            r"\hat a = (\Phi^\top \Phi + \tfrac{\lambda n}{N} I)^{-1} \Phi^\top y,\ "
            r"\Phi = \sigma(XW)/\sqrt{N},\ \text{on fresh data}",
        ),
    )

    def __init__(
        self,
        *,
        student: object = None,
        teacher: object = None,
        psi1: object = None,
        psi2: object = None,
        eta: object = None,
        ridge: object = None,
        noise_std: object = None,
    ) -> None:
        numbers = {"psi1": psi1, "psi2": psi2, "eta": eta, "ridge": ridge, "noise_std": noise_std}
        super().__init__(StepSetting.read(student=student, teacher=teacher, **numbers))

    @property
    def risk_before(self) -> Quantity:
        """R0 = −(μ1*² m2′ + (μ2*² + σε²) m1′)/m1² − σε², the risk with random features."""
        return self._result("risk_before")

    @property
    def risk_after(self) -> Quantity:
        """R1 = R0 − δ, the risk with the features after the step."""
        return self._result("risk_after")

    @property
    def delta(self) -> Quantity:
        """δ = R0 − R1 ≥ 0, by (C.19). It is 0 if η, μ1 or μ1* is."""
        return self._result("delta")

    @property
    def bias_before(self) -> Quantity:
        """The risk of the fit to labels without noise, with random features (Lemma 16)."""
        return self._result("bias_before")

    @property
    def bias_after(self) -> Quantity:
        """The same after the step. The noise still enters the step, through θ1."""
        return self._result("bias_after")

    @property
    def variance(self) -> Quantity:
        """V = σε² (−m1′/m1² − 1), the risk from label noise. The step leaves it as it is."""
        return self._result("variance")

    @property
    def training_error_before(self) -> Quantity:
        """(z m1)² (R0 + σε²): the mean squared residual on the noisy labels, with no penalty."""
        return self._result("training_error_before")

    @property
    def training_error_after(self) -> Quantity:
        """(z m1)² (R1 + σε²): the same for the fit that follows the step."""
        return self._result("training_error_after")

    @property
    def lower_bound(self) -> Quantity:
        """μ2*², the teacher's nonlinear part, below which no small step takes the risk (Fact 4)."""
        return self._result("lower_bound")

    @property
    def optimal_ridge_before(self) -> Quantity:
        """The λ ≥ 0 at which R0 is least, whatever `ridge` is. It is often exactly 0."""
        return self._result("optimal_ridge_before")

    @property
    def optimal_ridge_after(self) -> Quantity:
        """The λ ≥ 0 at which R1 is least, whatever `ridge` is."""
        return self._result("optimal_ridge_after")

    @property
    def m1(self) -> Quantity:
        """lim tr (ΦΦᵀ + z)⁻¹/n at W0, for z = λ ψ1/ψ2; with m2 it solves (C.16)."""
        return self._result("m1")

    @property
    def m2(self) -> Quantity:
        """lim tr (XXᵀ/d)(ΦΦᵀ + z)⁻¹/n at W0."""
        return self._result("m2")

    @property
    def theta1(self) -> Quantity:
        """lim |u|, where W1 ≈ W0 + u aᵀ: θ1² = η² μ1² (μ1*² + (μ1*² + μ2*² + σε²)/ψ1).

        The term σε² is missing from (B.17) as printed; see ``theorykit errata``.
        """
        return self._result("theta1")

    @property
    def theta2(self) -> Quantity:
        """lim ⟨u, β*⟩ = η μ1 μ1*."""
        return self._result("theta2")

    @property
    def taus(self) -> Mapping[int, Quantity]:
        """τ1 to τ12 of Proposition 20, by number: the limits of the traces (C.14)."""
        return {index: self._result(name) for index, name in TAUS.items()}

    @property
    def spike(self) -> Quantity:
        """The top singular value of W1: √((1 + θ1²)(ψ2 + θ1²)/θ1²) if θ1⁴ > ψ2, else 1 + √ψ2."""
        return self._result("spike")

    @property
    def overlap(self) -> Quantity:
        """The squared overlap of its left vector with β*, which is 0 up to `critical_eta`."""
        return self._result("overlap")

    @property
    def critical_eta(self) -> Quantity:
        """The step size at which θ1⁴ = ψ2, and the spike leaves the bulk."""
        return self._result("critical_eta")

    @property
    def spectrum(self) -> Spectrum:
        """The eigenvalue law of the n × n conjugate kernel ΦΦᵀ. The step does not change it."""
        from theorykit.models.one_step.spectrum import kernel_spectrum

        return kernel_spectrum(self._setting)
