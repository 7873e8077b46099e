"""What the Gram matrix of an inner-product kernel looks like on spiked inputs: Lemmas 6 to 8."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import sympy

from theorykit import limits
from theorykit.definitions.definition import Label
from theorykit.display.console import printable
from theorykit.display.latex import as_in_notebook
from theorykit.display.latex import latex as to_math
from theorykit.models.spiked import checks
from theorykit.models.spiked.exact import Simulate, exact_result
from theorykit.models.spiked.kernels import Kernel, T
from theorykit.models.spiked.setting import D, SpikedSetting
from theorykit.quantity.core import Quantity


def _from_lemma(
    number: int, expr: sympy.Expr, name: str, latex: str, check: Simulate, *names: str
) -> Quantity:
    label = Label(name, latex, f"Lemma {number} of Ba et al. (2023)")
    return exact_result(expr, label, check, names=names)


@dataclass(frozen=True, repr=False)
class KernelExpansion:
    """The Gram matrix K of g(⟨x, x′⟩/d), as d grows. Get one from `Spiked.kernel_expansion`.

    In operator norm K ≈ P(XXᵀ/d) + diagonal·I, with the `polynomial` P applied entrywise. On the
    d − 1 coordinates Z off the spike, K ≈ bulk_constant·11ᵀ + bulk_slope·ZZᵀ/d + bulk_diagonal·I.

    Examples
    --------
    >>> expansion = tk.Spiked(link="h2", beta="1/2").kernel_expansion("exp(t)")
    >>> expansion.polynomial.expr
    t**4/24 + t**3/6 + t**2/2 + t + 1
    >>> expansion.eigenvalue(3, spike_degree=2).expr, expansion.multiplicity(3, spike_degree=2).expr
    ((sqrt(d) + 1)**2/d**3, d - 1)
    """

    _setting: SpikedSetting
    _kernel: Kernel

    @property
    def _degree(self) -> int:
        """2p, for the least p with β ≤ 1 − 1/p."""
        p = self._setting.highest_degree + (0 if self._setting.is_on_boundary else 1)
        last, name = min(2 * p, self._kernel.degree), "The expansion's degree, 2/(1 - beta),"
        return limits.whole_number(last, name, most=limits.HERMITE_DEGREE)

    @property
    def polynomial(self) -> Quantity:
        """P(t) = Σ_{j≤2p} g_j t^j/j!, for the least p with β ≤ 1 − 1/p."""
        g, degrees = self._kernel.derivative, range(self._degree + 1)
        P = sympy.Add(*(g(j) * T**j / sympy.factorial(j) for j in degrees))
        check = partial(checks.polynomial, self._kernel, self._degree)
        return _from_lemma(6, P, "polynomial", "P(t)", check, "t")

    @property
    def diagonal(self) -> Quantity:
        """g(1) − P(1), which the higher terms add to the diagonal."""
        rest = self._kernel.at_one - self.polynomial.expr.xreplace({T: sympy.S.One})
        check = partial(checks.diagonal, self._kernel, self._degree)
        return _from_lemma(6, rest, "diagonal", "g(1) - P(1)", check)

    @property
    def bulk_constant(self) -> Quantity:
        """g₀ + g₂/(2d)."""
        constant = self._kernel.derivative(0) + self._kernel.derivative(2) / (2 * D)
        check = partial(checks.bulk_constant, self._kernel)
        return _from_lemma(8, constant, "bulk_constant", "g_0 + g_2/(2d)", check, "d")

    @property
    def bulk_slope(self) -> Quantity:
        """g₁."""
        check = partial(checks.bulk_slope, self._kernel)
        return _from_lemma(8, self._kernel.derivative(1), "bulk_slope", "g_1", check)

    @property
    def bulk_diagonal(self) -> Quantity:
        """g(1) − g₀ − g₁."""
        rest, check = self._kernel.nonlinear_part, partial(checks.diagonal, self._kernel, 1)
        return _from_lemma(8, rest, "bulk_diagonal", "g(1) - g_0 - g_1", check)

    def eigenvalue(self, degree: int, *, spike_degree: int = 0) -> Quantity:
        """g_j (1 + θ)^m/d^j, to leading order, for total degree j and degree m in the spike."""
        j, m = _degrees(degree, spike_degree)
        value = self._kernel.derivative(j) * (1 + self._setting.theta(D)) ** m / D**j
        check = partial(checks.eigenvalue, self._setting, self._kernel, j, m)
        return _from_lemma(7, value, "eigenvalue", rf"\zeta_{{{j},{m}}}", check, "d")

    def multiplicity(self, degree: int, *, spike_degree: int = 0) -> Quantity:
        """binom(j − m + d − 2, j − m), the number of Hermite products with these degrees."""
        j, m = _degrees(degree, spike_degree)
        count = sympy.Mul(*(D - 1 + i for i in range(j - m))) / sympy.factorial(j - m)
        return _from_lemma(7, count, "multiplicity", f"M_{{{j},{m}}}", checks.COUNT, "d")

    @printable
    def __repr__(self) -> str:
        return f"K ≈ P(XXᵀ/d) + ({self.diagonal.expr}) I,  P(t) = {self.polynomial.expr}"

    def _repr_latex_(self) -> str:
        diagonal, polynomial = to_math(self.diagonal), to_math(self.polynomial)
        return (
            rf"$\displaystyle K \approx P(XX^\top/d) + \left({diagonal}\right) I,"
            rf"\quad P(t) = {polynomial}$"
        )

    _latex = as_in_notebook


def _degrees(degree: object, spike_degree: object) -> tuple[int, int]:
    total = limits.whole_number(degree, "degree", most=limits.HERMITE_DEGREE)
    return total, limits.whole_number(spike_degree, "spike_degree", most=total)
