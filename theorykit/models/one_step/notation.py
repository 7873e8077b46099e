"""The setting and the named parts of the formulas, as the displays show them."""

from __future__ import annotations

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


class Notation(sympy.Symbol):
    """A symbol with one spelling for plain text and another for LaTeX."""

    @classmethod
    def of(cls, text: str, latex: str, **assumptions: bool) -> Notation:
        return cls(f"{text}|{latex}", **assumptions)

    def _sympystr(self, printer: Any) -> str:
        return self.name.partition("|")[0]

    def _latex(self, printer: Any) -> str:
        return self.name.partition("|")[2]


# The inputs of the formulas that are moments of the activations.
MOMENTS = {
    "mu1": Notation.of("mu1", r"\mu_1", real=True),
    "mu2_squared": Notation.of("mu2", r"\mu_2", positive=True) ** 2,
    "b1_squared": Notation.of("b1", "b_1", positive=True) ** 2,
    "teacher_mu1": Notation.of("mu1_star", r"\mu_1^*", real=True),
    "teacher_mu2_squared": Notation.of("mu2_star", r"\mu_2^*", positive=True) ** 2,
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


@cached(64)
def trace_definitions() -> dict[str, Step]:
    """The named parts of `Resolvent`, in terms of m1, m2 and their derivatives in z."""
    m1, m2, mu1, psi1, psi2, z = sympy.symbols("m1 m2 mu1 psi1 psi2 z")
    slope1, slope2 = Notation.of("m1'", "m_1'"), Notation.of("m2'", "m_2'")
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
