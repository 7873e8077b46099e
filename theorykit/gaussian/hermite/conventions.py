"""The three normalisations of Hermite polynomials."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import sympy

from theorykit.formulas.symbols import Z


@dataclass(frozen=True)
class Convention:
    """A basis p_k(z) = √(base^k k!^factorials) h_k(z √base), orthogonal under N(0, 1/base).

    `divisor` says what turns E[f He_k] into the coefficient of p_k.
    """

    letter: str
    polynomial: str
    polynomial_latex: str
    base: int
    factorials: int
    divisor: str

    def squared_norm(self, k: Any) -> Any:
        """E p_k², for a whole number or a symbol."""
        factorial = math.factorial(k) if isinstance(k, int) else sympy.factorial(k)
        return self.base**k * factorial**self.factorials

    def standardized(self, expr: sympy.Expr) -> sympy.Expr:
        """`expr` as a function of a standard normal z."""
        return expr.xreplace({Z: Z / sympy.sqrt(self.base)})

    def restored(self, expr: sympy.Expr) -> sympy.Expr:
        """The inverse of `standardized`."""
        return expr.xreplace({Z: Z * sympy.sqrt(self.base)})


ORTHONORMAL = Convention("c", "h", "h", base=1, factorials=0, divisor="√k!")
MONIC = Convention("a", "He", r"\mathrm{He}", base=1, factorials=1, divisor="k!")
PHYSICISTS = Convention("b", "H", "H", base=2, factorials=1, divisor="k! √2^k")
