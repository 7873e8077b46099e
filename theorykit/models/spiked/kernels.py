"""Inner-product kernels g(⟨x, x′⟩/d), seen through their derivatives at 0."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sympy

from theorykit.caching import cached
from theorykit.definitions.definition import put_values
from theorykit.errors import ConvergenceError, InputError, TheoryError
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.power_series import Laurent, LaurentExpander, NoExpansionError
from theorykit.formulas.symbols import Z, names_in, symbol
from theorykit.gaussian.activation import Activation
from theorykit.means.integration import breakpoints
from theorykit.models.spiked.link import concrete_function
from theorykit.numerics.budget import within_budget
from theorykit.numerics.evaluate import has_nodes, sign_of
from theorykit.numerics.quadrature.ranges import NotRealError
from theorykit.reading.reader import read_formula

T = symbol("t")
# The signs of a series' coefficients are examined this far, or until its derivatives get long.
_DERIVATIVES_EXAMINED, _LONG_FORMULA = 24, 60
# A kernel that is 0/0 at 0 loses digits near it, and is simulated by its Taylor polynomial there.
_NEAR_ZERO, _TAYLOR_DEGREE = sympy.Rational(1, 32), 8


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
        kernel = cls(concrete_function(source, "kernel", "t" if _holds_t(source) else None))
        if kernel.degree < 1:
            raise kernel._refusal("is constant")
        if kernel.function.expr.has(sympy.Piecewise):
            raise kernel._refusal("is given by cases")
        for point in kernel.singularities or ():
            if sign_of(abs(point) - 1) < 0:
                raise kernel._refusal(f"has a kink, jump or pole at t = {point}")
        last = kernel.degree if kernel.degree.is_finite else _DERIVATIVES_EXAMINED
        for order in range(last + 1):
            kernel.derivative(order)
            formula = _derivative(kernel.function.expr, order)
            if kernel.degree.is_infinite and (
                has_nodes(formula) or sympy.count_ops(formula) > _LONG_FORMULA
            ):
                break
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

    @functools.cached_property
    def singularities(self) -> tuple[sympy.Expr, ...] | None:
        """The t at which g is not smooth; None unless g is a closed form that is real for all t."""
        if has_nodes(self.expr):
            return None
        try:
            points = breakpoints(self.expr, T)
            if _is_quotient_at_zero(self.function.expr):
                # 0 is no singularity if both parts are smooth there. A pole is refused by `read`.
                parts = self.expr.as_numer_denom()
                if not any(0 in breakpoints(part, T) for part in parts):
                    return tuple(point for point in points if point != 0)
        except NotRealError:
            return None
        return points

    def to_numpy(self) -> Callable[..., Any]:
        g = self.function.expr
        if _is_quotient_at_zero(g):
            taylor = sympy.Add(*(_taylor(g, j) * Z**j for j in range(_TAYLOR_DEGREE + 1)))
            g = sympy.Piecewise((taylor, abs(Z) < _NEAR_ZERO), (g, True))
        return NumpyForm(g, ("z",))

    @property
    def at_one(self) -> sympy.Expr:
        """g(1), the limit of the Gram matrix's diagonal."""
        return put_values(self.function.expr, {"z": sympy.S.One})

    @property
    def nonlinear_part(self) -> sympy.Expr:
        """g(1) − g₀ − g₁, which acts as a ridge."""
        return self.at_one - self.derivative(0) - self.derivative(1)

    def derivative(self, order: int) -> sympy.Expr:
        """g_order."""
        for lower in range(order + 1):  # Filling the caches in order keeps the recursion shallow.
            coefficient = _taylor(self.function.expr, lower)
        value = coefficient * sympy.factorial(order)
        self._require_nonnegative(value, f"derivative {order} at 0")
        return value

    def first_gap(self, last: int) -> int | None:
        """The lowest j up to `last` with g_j = 0, against the assumption of Theorem 3."""
        return next((j for j in range(last + 1) if self.derivative(j) == 0), None)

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


def _holds_t(source: object) -> bool:
    try:
        return "t" in names_in(read_formula(source))
    except InputError:  # It may still name a function.
        return False


@cached(256)
def _is_quotient_at_zero(expr: sympy.Expr) -> bool:
    """Whether `expr` divides by 0 at 0, as (exp(z) − 1)/z does."""
    return bool(put_values(expr.as_numer_denom()[1], {"z": sympy.S.Zero}) == 0)


@cached(4096)
def _taylor(expr: sympy.Expr, power: int) -> sympy.Expr:
    """The coefficient of z^power; not finite if `expr` has no power series."""
    if not _is_quotient_at_zero(expr):
        return put_values(_derivative(expr, power), {"z": sympy.S.Zero}) / sympy.factorial(power)
    # Dividing by a power of z uses up as many terms. Nearby powers share one expansion.
    for terms in range(8 * (power // 8 + 1), power + _DERIVATIVES_EXAMINED, 8):
        with contextlib.suppress(NoExpansionError):
            series = _series(expr, terms)
            has_pole = any(series.coefficient(j) != 0 for j in range(series.order, 0))
            return sympy.zoo if has_pole else sympy.expand(series.coefficient(power))
    return sympy.zoo


class _TaylorExpander(LaurentExpander):
    def tidy(self, coefficient: sympy.Expr) -> sympy.Expr:
        return sympy.expand(coefficient)

    def of_function(self, expr: sympy.Expr, terms: int) -> Laurent:
        return Laurent(0, [_taylor(expr, power) for power in range(terms)])


@cached(256)
def _series(expr: sympy.Expr, terms: int) -> Laurent:
    return _TaylorExpander(Z)(expr, terms)


@cached(4096)
def _derivative(expr: sympy.Expr, order: int) -> sympy.Expr:
    if order == 0:
        return expr
    lower = _derivative(expr, order - 1)
    if (result := within_budget(lambda: lower.diff(Z))) is None:
        raise ConvergenceError(f"Derivative {order} of the kernel is too long to find. Lower beta.")
    return result
