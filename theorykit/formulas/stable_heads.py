"""Float64 forms of the patterns that would overflow or cancel if computed as they are written."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
import sympy

from theorykit.formulas.normal_tails import divides_by_a_tail, tail_of
from theorykit.formulas.number_types import Array


def scipy_special() -> ModuleType:
    import scipy.special  # Slow to import, and most formulas do without it.

    return scipy.special


def _softplus(x: Array) -> Array:
    # Several times faster than np.logaddexp, which is not vectorised.
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def stable_head(expr: sympy.Basic) -> tuple[Callable[..., Any], Sequence[sympy.Basic]] | None:
    """A form without overflow or cancellation, for the patterns that activations are made of."""
    if isinstance(expr, sympy.Heaviside) and expr.args[1] == sympy.S.Half:
        return (lambda x: (np.sign(x) + 1) / 2), expr.args[:1]  # Faster than np.heaviside.
    if isinstance(expr, sympy.log):
        (inner,) = expr.args
        if isinstance(inner, sympy.cosh):
            return (
                lambda x: np.where(abs(x) < 20, _small_log_cosh(x), abs(x) - np.log(2))
            ), inner.args
        if (tail := tail_of(inner)) and tail[0] > 0:
            shift = math.log(2 * tail[0])
            return (lambda x: scipy_special().log_ndtr(-math.sqrt(2) * x) + shift), tail[1:]
        if inner.is_Add and sympy.S.One in inner.args:
            rest = inner - 1
            return (_softplus, rest.args) if isinstance(rest, sympy.exp) else (np.log1p, [rest])
    if expr.is_Add and len(expr.args) == 2:
        constant, rest = expr.as_coeff_Add()
        factor, function = rest.as_coeff_Mul()
        scale, sign = float(constant), factor / constant if constant else 0
        if isinstance(function, sympy.exp) and sign == -1:
            return (lambda x: -scale * np.expm1(x)), function.args
    return _over_a_tail(expr) if divides_by_a_tail(expr) else None


def is_computed_stably(expr: sympy.Basic) -> bool:
    """Whether it has a form of its own, as exp(x) − 1 has, in which its terms do not cancel."""
    return stable_head(expr) is not None


def _over_a_tail(expr: sympy.Mul) -> tuple[Callable[..., Any], Sequence[sympy.Basic]] | None:
    """f exp(u)/erfc(x)^k, which for x > 0 is f exp(u + k x²)/erfcx(x)^k."""
    power = next(f for f in expr.args if f.is_Pow and f.exp.is_negative and tail_of(f.base))
    exponentials = [f for f in expr.args if isinstance(f, sympy.exp)]
    if not (exponentials and power.exp.is_Integer and (tail := tail_of(power.base))):
        return None
    (scale, x), k = tail, -int(power.exp)
    u = sympy.Add(*(f.exp for f in exponentials))
    rest = sympy.Mul(*(f for f in expr.args if f is not power and f not in exponentials))

    def ratio(factor: Array, x: Array, u: Array, reduced: Array) -> Array:
        below = np.where(x > 0, scipy_special().erfcx(abs(x)), scipy_special().erfc(x))
        return factor * np.exp(np.where(x > 0, reduced, u)) / below**k

    reduced = u + k * x**2
    is_short = sympy.count_ops(reduced) < 100
    return ratio, [rest / scale**k, x, u, sympy.expand(reduced) if is_short else reduced]


def _small_log_cosh(x: Array) -> Array:
    return np.log1p(2 * np.sinh(x / 2) ** 2)
