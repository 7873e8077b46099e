"""Inner-product kernels g(⟨x, x′⟩/d), seen through their derivatives at 0."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import sympy

from theorykit.errors import ConvergenceError, InputError, TheoryError
from theorykit.formulas.symbols import Z, symbol
from theorykit.gaussian.activation import Activation
from theorykit.models.spiked.link import concrete_function
from theorykit.numerics.budget import within_budget
from theorykit.numerics.evaluate import sign_of

T = symbol("t")
_DERIVATIVES_EXAMINED = 8


@dataclass(frozen=True)
class Kernel:
    """g, with every derivative g_j = g⁽ʲ⁾(0) at least 0, as positive definiteness demands."""

    function: Activation

    @classmethod
    def read(cls, source: object) -> Kernel:
        if isinstance(source, str) and source.strip().lower() in ("rbf", "gaussian"):
            raise InputError(
                "kernel is g(t), for the kernel g(⟨x, x′⟩/d). The RBF kernel tends to "
                "'exp(t - 1)'; at a finite d, use rbf_risk or simulate_rbf."
            )
        kernel = cls(concrete_function(source, "kernel"))
        if kernel.degree < 1:
            raise kernel._refusal("is constant")
        if kernel.function.expr.has(sympy.Piecewise):
            raise kernel._refusal("is given by cases")
        for order in range(
            1 + (kernel.degree if kernel.degree.is_finite else _DERIVATIVES_EXAMINED)
        ):
            kernel.derivative(order)
        kernel._require_nonnegative(kernel.nonlinear_part, "g(1) - g(0) - g'(0)")
        return kernel

    @property
    def expr(self) -> sympy.Expr:
        """g(t)."""
        return self.function(T)

    @functools.cached_property
    def degree(self) -> sympy.Expr:
        """The degree of g, which is oo unless it is a polynomial."""
        return sympy.degree(self.expr, T) if self.expr.is_polynomial(T) else sympy.oo

    @property
    def at_one(self) -> sympy.Expr:
        """g(1), the limit of the Gram matrix's diagonal."""
        return self.function(sympy.S.One)

    @property
    def nonlinear_part(self) -> sympy.Expr:
        """g(1) − g₀ − g₁, which acts as a ridge."""
        return self.at_one - self.derivative(0) - self.derivative(1)

    def derivative(self, order: int) -> sympy.Expr:
        """g_order."""
        for lower in range(order + 1):  # Filling the cache in order keeps the recursion shallow.
            formula = _derivative(self.function.expr, lower)
        value = formula.xreplace({Z: sympy.S.Zero})
        self._require_nonnegative(value, f"derivative {order} at 0")
        return value

    def _require_nonnegative(self, value: sympy.Expr, what: str) -> None:
        try:
            sign = sign_of(value) if value.is_real else None
        except TheoryError:
            sign = None
        if sign is None:
            raise self._refusal(f"has no finite value for {what}")
        if sign < 0:
            raise self._refusal(f"has {what} equal to {value}, so it is not positive definite")

    def _refusal(self, cause: str) -> InputError:
        return InputError(
            f"The kernel {self.function.name} {cause}. Give a power series in t without negative "
            "coefficients, such as 'exp(t - 1)' or '(1 + t)^3'."
        )


@functools.lru_cache(maxsize=4096)
def _derivative(expr: sympy.Expr, order: int) -> sympy.Expr:
    if order == 0:
        return expr
    lower = _derivative(expr, order - 1)
    if (result := within_budget(lambda: lower.diff(Z))) is None:
        raise ConvergenceError(f"Derivative {order} of the kernel is too long to find. Lower beta.")
    return result
