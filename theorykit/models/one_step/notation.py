"""The setting and the named parts of the formulas, as the displays show them."""

from __future__ import annotations

import types
from typing import Any

import sympy

from theorykit.caching import cached
from theorykit.display.steps import Step

DATA = (
    "x ~ N(0, I_d), y = teacher(<x, beta*>) + noise, |beta*| = 1; activations are centred",
    r"x \sim \mathcal{N}(0, I_d),\ y = \sigma^*(\langle x, \beta^* \rangle) + \varepsilon,\ "
    r"\|\beta^*\| = 1;\ \text{activations are centred}",
)
STEP = (
    "n/d -> psi1, N/d -> psi2; one step W1 = W0 + eta sqrt(N) G, with eta fixed as d grows",
    r"n/d \to \psi_1,\ N/d \to \psi_2;\ W_1 = W_0 + \eta \sqrt{N} G,\ \eta = \Theta(1)",
)
FIT = (
    "a = (Phi' Phi + ridge n/N I)^-1 Phi' y, Phi = student(X W)/sqrt(N), on fresh data",
    r"\hat a = (\Phi^\top \Phi + \tfrac{\lambda n}{N} I)^{-1} \Phi^\top y,\ "
    r"\Phi = \sigma(XW)/\sqrt{N},\ \text{on fresh data}",
)


class SpelledSymbol(sympy.Symbol):
    """A symbol with one spelling for plain text and another for LaTeX."""

    @classmethod
    def of(cls, text: str, latex: str, **assumptions: bool) -> SpelledSymbol:
        return cls(f"{text}|{latex}", **assumptions)

    def _sympystr(self, printer: Any) -> str:
        return self.name.partition("|")[0]

    def _latex(self, printer: Any) -> str:
        return self.name.partition("|")[2]


# The inputs of the formulas that are moments of the activations.
MOMENTS = {
    "mu1": SpelledSymbol.of("mu1", r"\mu_1", real=True),
    "mu2_squared": SpelledSymbol.of("mu2", r"\mu_2", positive=True) ** 2,
    "b1_squared": SpelledSymbol.of("b1", "b_1", positive=True) ** 2,
    "teacher_mu1": SpelledSymbol.of("mu1_star", r"\mu_1^*", real=True),
    "teacher_mu2_squared": SpelledSymbol.of("mu2_star", r"\mu_2^*", positive=True) ** 2,
}


@cached(64)
def resolvent_equations() -> tuple[Step, ...]:
    """(C.16)."""
    m1, m2, mu1, mu2, psi1, psi2, ridge, z = sympy.symbols("m1 m2 mu1 mu2 psi1 psi2 lambda z")
    common = mu1**2 * m1 * m2 * (z * m1 - 1)
    first = (m1 - m2) * (mu2**2 * m1 + mu1**2 * m2) / psi1 + common
    second = psi2 / psi1 * (mu1**2 * m1 * m2 + (m2 - m1) / psi1) + common
    return (
        Step("the penalty", z, ridge * psi1 / psi2),
        Step("(C.16)", first, sympy.S.Zero),
        Step("(C.16), with 0 < m2 < m1", second, sympy.S.Zero),
    )


# The paper's letters for the results and their parts.
_LETTERS = {
    "risk_before": "R_0", "risk_after": "R_1", "delta": r"\delta", "variance": "V",
    "bias_before": "B_0", "bias_after": "B_1", "B1": "B^{(1)}", "theta1": r"\theta_1",
    "theta2": r"\theta_2", "D": "D", "P": "P",
    **{f"tau{k}": rf"\tau_{{{k}}}" for k in range(1, 13)},
}  # fmt: skip
LETTERS = {name: SpelledSymbol.of(name, letter) for name, letter in _LETTERS.items()}
SLOPES = SpelledSymbol.of("m1'", "m_1'"), SpelledSymbol.of("m2'", "m_2'")


@cached(64)
def paper_formulas() -> dict[str, sympy.Expr]:
    """The formulas of `OneStep` for its displays, each in terms of those below it."""
    m1, m2, psi1, psi2, ridge, z, eta, noise_std = sympy.symbols(
        "m1 m2 psi1 psi2 ridge z eta noise_std"
    )
    mu1, mu1_star, mu2_star_squared = (
        MOMENTS[key] for key in ("mu1", "teacher_mu1", "teacher_mu2_squared")
    )
    (dm1, dm2), x, noise = SLOPES, types.SimpleNamespace(**LETTERS), noise_std**2
    labels, unexplained = mu1_star**2 + mu2_star_squared, 1 - 2 * m2 / m1 - dm2 / m1**2
    gain = x.tau1 * (x.tau7 - x.tau5) * (x.tau4 - x.tau6) / x.D
    return {
        "training_error_before": (z * m1) ** 2 * (x.risk_before + noise),
        "training_error_after": (z * m1) ** 2 * (x.risk_after + noise),
        "B2": x.bias_after - x.B1,
        "bias_after": x.bias_before - x.delta,
        "bias_before": x.risk_before - x.variance,
        "B1": labels - 2 * mu1_star**2 * (1 - m2 / m1) - 2 * gain,
        "risk_after": x.risk_before - x.delta,
        "risk_before": -(mu1_star**2 * dm2 + (mu2_star_squared + noise) * dm1) / m1**2 - noise,
        "variance": -noise * (dm1 / m1**2 + 1),
        "delta": x.P / x.D - (x.P + (x.tau7 - x.tau5) ** 2 * x.tau8) / x.D**2,
        "P": x.tau1 * (x.tau7 - x.tau5) * (x.tau4 + x.tau12 - 2 * x.tau6),
        "D": x.tau1 * (x.tau2 - x.tau3) - 1,
        "tau1": psi1 / psi2 * m1 + (psi2 / psi1 - 1) / ridge,
        "tau2": mu1**2 * x.theta1**2 * psi1 / psi2 * (1 - z * m2),
        "tau3": mu1**2 * x.theta1**2 * psi1 / psi2,
        "tau4": mu1_star * x.theta2,
        "tau5": mu1**2 * mu1_star * x.theta2 * psi1 / psi2,
        "tau6": mu1_star * x.theta2 * (1 - m2 / m1),
        "tau7": mu1**2 * mu1_star * x.theta2 * psi1 / psi2 * (1 - z * m2),
        "tau8": (m1 + z * dm1) / (mu1 * z * m1) ** 2,
        "tau9": x.theta1**2 * (1 - m2 / m1),
        "tau10": x.theta1**2,
        "tau11": x.theta1**2 * unexplained,
        "tau12": mu1_star * x.theta2 * unexplained,
        "theta1": eta * abs(mu1) * sympy.sqrt(mu1_star**2 + (labels + noise) / psi1),
        "theta2": eta * mu1 * mu1_star,
        "m1": m1,
        "m2": m2,
    }


@cached(64)
def trace_definitions() -> dict[str, Step]:
    """The named parts of `Resolvent`, in terms of m1, m2 and their derivatives in z."""
    m1, m2, mu1, psi1, psi2, z = sympy.symbols("m1 m2 mu1 psi1 psi2 z")
    slope1, slope2 = SLOPES
    p2 = (mu1 * psi1 * m2) ** 2 * (m1 + z * slope1) / (psi2 * m1 * (m1 - m2))
    definitions = {
        "s": ("a ratio of traces", m2 / m1),
        "q": ("its complement", 1 - m2 / m1),
        "x": ("the unknown that is solved for", (m1 - m2) / (mu1**2 * m2)),
        "a": ("samples left over", psi1 * z * m1),
        "b": ("neurons left over", psi1 * z * m1 + psi2 - psi1),
        "v": ("variance per unit of noise; a prime is d/dz", -slope1 / m1**2 - 1),
        "p1": ("bias from the samples; a prime is d/dz", -slope2 / m1**2 - sympy.Symbol("p2")),
        "p2": ("bias from the finite width", p2),
    }
    return {name: Step(why, sympy.Symbol(name), x) for name, (why, x) in definitions.items()}
