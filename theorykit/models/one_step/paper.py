"""Ba et al. (2022): the formulas for one gradient step, in the paper's own symbols.

Each result below runs as it is written, on theorykit's public tools. `OneStep` gets its digits from
an equal form without cancellation (`fast.py`), which is far quicker and also holds in the limits.
A test keeps the two equal.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import sympy

from theorykit.display.steps import Step
from theorykit.equations.statement import self_consistent
from theorykit.modeling.results import Result, result
from theorykit.models.one_step import fast, notation, parameters
from theorykit.models.one_step.spectrum import kernel_spectrum
from theorykit.models.one_step.step_setting import StepSetting
from theorykit.quantity.core import Quantity

if TYPE_CHECKING:
    from theorykit.equations.spectrum import Spectrum

_PAPER = "Ba et al. 2022"
_TRACES = f"Proposition 20 of {_PAPER}"
_FROM_TRACES = f"derived from Lemma 16 and Proposition 20 of {_PAPER}"
_FROM_GAIN = f"derived from Lemma 16 and Theorem 21 of {_PAPER}"
_RANK_ONE = f"derived from the rank-one form of the step, Lemma 10 of {_PAPER}"

C16 = (
    "(m1 - m2)*(mu2^2*m1 + mu1^2*m2)/psi1 + mu1^2*m1*m2*(z*m1 - 1) = 0",
    "psi2/psi1*(mu1^2*m1*m2 + (m2 - m1)/psi1) + mu1^2*m1*m2*(z*m1 - 1) = 0",
)


def _tau(index: int) -> Result:
    return result(rf"\tau_{{{index}}}", rests_on=_TRACES)(lambda self: self._proposition_20[index])


class OneStep(fast.FastModel):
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

    student, teacher = parameters.STUDENT(), parameters.TEACHER()
    psi1, psi2, eta = parameters.PSI1(), parameters.PSI2(), parameters.ETA()
    ridge, noise_std = parameters.RIDGE(), parameters.NOISE_STD()

    _setting_type = StepSetting
    _main_results = ("risk_before", "risk_after", "delta")

    @cached_property
    def _resolvents(self) -> tuple[Any, Quantity, Quantity, Quantity, Quantity]:
        """z = λ ψ1/ψ2; the solution m1, m2 of (C.16) there; and their derivatives in z."""
        moments = {"mu1": self.student.mu1, "mu2": self.student.mu2}
        system = self_consistent(C16, unknowns=["m1", "m2"])
        m1, m2 = system.solve(moments, psi1=self.psi1, psi2=self.psi2).values()
        z = self.ridge * self.psi1 / self.psi2
        return z, m1.subs(z=z), m2.subs(z=z), m1.diff("z").subs(z=z), m2.diff("z").subs(z=z)

    @cached_property
    def _proposition_20(self) -> dict[int, Quantity]:
        """τ1 to τ12."""
        z, m1, m2, dm1, dm2 = self._resolvents
        mu1, mu1_star, theta1, theta2 = self.student.mu1, self.teacher.mu1, self.theta1, self.theta2
        psi1, psi2, ridge = self.psi1, self.psi2, self.ridge
        return {
            1: psi1 / psi2 * m1 + (psi2 / psi1 - 1) / ridge,
            2: mu1**2 * theta1**2 * psi1 / psi2 * (1 - z * m2),
            3: mu1**2 * theta1**2 * psi1 / psi2,
            4: mu1_star * theta2,
            5: mu1**2 * mu1_star * theta2 * psi1 / psi2,
            6: mu1_star * theta2 * (1 - m2 / m1),
            7: mu1**2 * mu1_star * theta2 * psi1 / psi2 * (1 - z * m2),
            8: (m1 + z * dm1) / (mu1 * z * m1) ** 2,
            9: theta1**2 * (1 - m2 / m1),
            10: theta1**2,
            11: theta1**2 * (1 - 2 * m2 / m1 - dm2 / m1**2),
            12: mu1_star * theta2 * (1 - 2 * m2 / m1 - dm2 / m1**2),
        }

    @result("R_0", rests_on=_FROM_TRACES)
    def risk_before(self) -> Quantity:
        """R0 = −(μ1*² m2′ + (μ2*² + σε²) m1′)/m1² − σε², the risk with random features."""
        _, m1, _, dm1, dm2 = self._resolvents
        mu1_star, mu2_star, noise = self.teacher.mu1, self.teacher.mu2, self.noise_std**2
        return -(mu1_star**2 * dm2 + (mu2_star**2 + noise) * dm1) / m1**2 - noise

    @result("R_1", rests_on=_FROM_GAIN)
    def risk_after(self) -> Quantity:
        """R1 = R0 − δ, the risk with the features after the step."""
        return self.risk_before - self.delta

    @result(r"\delta", rests_on=f"Theorem 21 of {_PAPER}")
    def delta(self) -> Quantity:
        """δ = R0 − R1 ≥ 0, by (C.19). It is 0 if η, μ1 or μ1* is."""
        tau = self.taus
        D = tau[1] * (tau[2] - tau[3]) - 1
        P = tau[1] * (tau[7] - tau[5]) * (tau[4] + tau[12] - 2 * tau[6])
        return P / D - (P + (tau[7] - tau[5]) ** 2 * tau[8]) / D**2

    @result("B_0", rests_on=_FROM_TRACES)
    def bias_before(self) -> Quantity:
        """The risk of the fit to labels without noise, with random features (Lemma 16)."""
        return self.risk_before - self.variance

    @result("B_1", rests_on=_FROM_GAIN)
    def bias_after(self) -> Quantity:
        """The same after the step. The noise still enters the step, through θ1."""
        return self.bias_before - self.delta

    @result(r"B^{(1)}", rests_on=_FROM_GAIN)
    def B1(self) -> Quantity:
        """(C.9): E f*² − 2 E f̂ f*, for the fit f̂ to labels without noise. It can be negative."""
        (_, m1, m2, *_), tau = self._resolvents, self.taus
        mu1_star, mu2_star = self.teacher.mu1, self.teacher.mu2
        gain = tau[1] * (tau[7] - tau[5]) * (tau[4] - tau[6]) / (tau[1] * (tau[2] - tau[3]) - 1)
        return mu1_star**2 + mu2_star**2 - 2 * (mu1_star**2 * (1 - m2 / m1) + gain)

    @result(r"B^{(2)}", rests_on=_FROM_GAIN)
    def B2(self) -> Quantity:
        """(C.10): E f̂², the rest of the bias. Lemma 16 says that R1 = B1 + B2 + V."""
        return self.bias_after - self.B1

    @result("V", rests_on=f"derived from Lemmas 16 and 17 of {_PAPER}")
    def variance(self) -> Quantity:
        """V = σε² (−m1′/m1² − 1), the risk from label noise. The step leaves it as it is."""
        _, m1, _, dm1, _ = self._resolvents
        return self.noise_std**2 * (-dm1 / m1**2 - 1)

    @result(r"\hat{R}_0", rests_on=_FROM_TRACES)
    def training_error_before(self) -> Quantity:
        """(z m1)² (R0 + σε²): the mean squared residual on the noisy labels, with no penalty."""
        z, m1, *_ = self._resolvents
        return (z * m1) ** 2 * (self.risk_before + self.noise_std**2)

    @result(r"\hat{R}_1", rests_on=_FROM_GAIN)
    def training_error_after(self) -> Quantity:
        """(z m1)² (R1 + σε²): the same for the fit that follows the step."""
        z, m1, *_ = self._resolvents
        return (z * m1) ** 2 * (self.risk_after + self.noise_std**2)

    @result(r"\mu_2^{*2}", rests_on=f"Fact 4 of {_PAPER}")
    def lower_bound(self) -> Quantity:
        """μ2*², the teacher's nonlinear part, below which no small step takes the risk (Fact 4)."""
        return self.teacher.mu2**2

    @result(r"\lambda_0^*", rests_on=_FROM_TRACES)
    def optimal_ridge_before(self) -> Quantity:
        """The λ ≥ 0 at which R0 is least, whatever `ridge` is. It is often exactly 0."""
        return self.risk_before.argmin("ridge")

    @result(r"\lambda_1^*", rests_on=_FROM_GAIN)
    def optimal_ridge_after(self) -> Quantity:
        """The λ ≥ 0 at which R1 is least, whatever `ridge` is."""
        return self.risk_after.argmin("ridge")

    @result("m_1", rests_on=_TRACES)
    def m1(self) -> Quantity:
        """lim tr (ΦΦᵀ + z)⁻¹/n at W0, for z = λ ψ1/ψ2; with m2 it solves (C.16)."""
        return self._resolvents[1]

    @result("m_2", rests_on=_TRACES)
    def m2(self) -> Quantity:
        """lim tr (XXᵀ/d)(ΦΦᵀ + z)⁻¹/n at W0."""
        return self._resolvents[2]

    @result(r"\theta_1", rests_on=f"Lemma 12 of {_PAPER}, with the label noise added")
    def theta1(self) -> Quantity:
        """lim |u|, where W1 ≈ W0 + u aᵀ: θ1² = η² μ1² (μ1*² + (μ1*² + μ2*² + σε²)/ψ1).

        The term σε² is missing from (B.17) as printed; see ``theorykit errata``.
        """
        mu1, mu1_star, mu2_star = self.student.mu1, self.teacher.mu1, self.teacher.mu2
        label_variance = mu1_star**2 + mu2_star**2 + self.noise_std**2
        return self.eta * abs(mu1) * (mu1_star**2 + label_variance / self.psi1) ** sympy.S.Half

    @result(r"\theta_2", rests_on=f"Lemma 12 of {_PAPER}")
    def theta2(self) -> Quantity:
        """lim ⟨u, β*⟩ = η μ1 μ1*."""
        return self.eta * self.student.mu1 * self.teacher.mu1

    @result("s_1(W_1)", rests_on=_RANK_ONE)
    def spike(self) -> Quantity:
        """The top singular value of W1: √((1 + θ1²)(ψ2 + θ1²)/θ1²) if θ1⁴ > ψ2, else 1 + √ψ2."""
        strength = sympy.Max(self.theta1.expr**2, sympy.sqrt(self.psi2))
        return Quantity(sympy.sqrt((1 + strength) * (self.psi2 + strength) / strength))

    @result(r"\langle u_1, \beta^* \rangle^2", rests_on=_RANK_ONE)
    def overlap(self) -> Quantity:
        """The squared overlap of its left vector with β*, which is 0 up to `critical_eta`."""
        theta1, theta2 = self.theta1.expr, self.theta2.expr
        kept = 1 - (self.psi2 + theta1**2) / (theta1**2 * (theta1**2 + 1))
        return Quantity(theta2**2 / theta1**2 * sympy.Max(kept, 0))

    @result(r"\eta_c", rests_on=_RANK_ONE)
    def critical_eta(self) -> Quantity:
        """The step size at which θ1⁴ = ψ2, and the spike leaves the bulk."""
        return self.psi2 ** sympy.Rational(1, 4) / self.subs(eta=1).theta1

    @property
    def taus(self) -> Mapping[int, Quantity]:
        """τ1 to τ12 of Proposition 20, by number: the limits of the traces (C.14)."""
        return {index: self._result(f"tau{index}") for index in range(1, 13)}

    @property
    def spectrum(self) -> Spectrum:
        """The eigenvalue law of the n × n conjugate kernel ΦΦᵀ. The step does not change it."""
        return kernel_spectrum(self._setting)

    # A sweep and the command line name each τ by itself.
    _more_results = {f"tau{index}": _tau(index) for index in range(1, 13)}  # noqa: RUF012

    def _numbers(self) -> Iterator[tuple[str, Quantity]]:
        """Baselines that were stored before B1 and B2 existed must still match."""
        return (pair for pair in super()._numbers() if pair[0] not in ("B1", "B2"))

    def _assumptions(self) -> Sequence[tuple[str, str]]:
        return notation.DATA, notation.STEP, notation.FIT

    def _equations(self) -> Sequence[Step]:
        return notation.resolvent_equations()
