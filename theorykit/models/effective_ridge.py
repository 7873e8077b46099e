"""The effective ridge κ of ridge regression on n samples: n = ridge/κ + Σ L/(L + κ).

The sum runs over the eigenvalues L of the features' covariance, and counts the degrees of freedom.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable

import numpy as np
import sympy

from theorykit.errors import ConvergenceError
from theorykit.formulas.mpmath_form import Context, Number
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.roots import find_root

# In log κ: the error of a float, and how far below its upper bound κ is sought.
_NEAR, _DEEPEST, _FLOAT_DEPTH = 1e-11, 16, 300
_ROUNDING, _MOST_STEPS = 1e-14, 60


def effective_ridge(
    freedom: Callable[[Number], Number],
    trace: Number,
    ridge: Number,
    n: Number,
    ctx: Context,
    *,
    near: float | None = None,
) -> Number:
    """κ, which must be positive. `freedom(κ)` is the sum, and `trace` is at least Σ L.

    A value `near` it, from `effective_ridges`, saves most of the work.
    """

    def log_samples_over_n(log_kappa: Number) -> Number:
        kappa = ctx.exp(log_kappa)
        return ctx.log((ridge / kappa + freedom(kappa)) / n)

    def root(low: Number, high: Number) -> Number:
        return ctx.exp(find_root(log_samples_over_n, low, high, ctx, scale=1).value)

    if near is not None:
        with contextlib.suppress(ConvergenceError):
            return root(ctx.log(near) - _NEAR, ctx.log(near) + _NEAR)
    high = ctx.log(2 * (ridge + trace) / n)
    if ridge:
        return root(ctx.log(ridge / 2 / n), high)
    for depth in (2**k for k in range(_DEEPEST)):
        if log_samples_over_n(high - depth) > 0:
            return root(high - depth, high - depth // 2)
    raise ConvergenceError(
        "With no ridge there must be more eigenvalues above 0 than samples. Add a ridge, or give "
        "the eigenvalues as an array."
    )


def effective_ridges(
    freedom: Callable[[Array], Array],
    squares: Callable[[Array], Array],
    trace: Array,
    ridge: Array,
    n: Array,
) -> tuple[Array, Array]:
    """κ in floats for arrays, and its relative error. `squares(κ)` is Σ L²/(L + κ)².

    This is Newton's method on the logarithms, within a bracket that each step narrows.
    """
    with np.errstate(all="ignore"):
        high = np.log((ridge + trace) / n)
        low, here = np.maximum(np.log(ridge / n), high - _FLOAT_DEPTH), high
        for _ in range(_MOST_STEPS):
            kappa = np.exp(here)
            samples = ridge / kappa + freedom(kappa)
            slope = 1 - squares(kappa) / samples
            step, noise = np.log(samples / n) / slope, _ROUNDING / abs(slope)
            if not (abs(step) > noise).any():
                break
            low, high = np.where(samples > n, here, low), np.where(samples > n, high, here)
            is_inside = (abs(step) <= noise) | ((low < here + step) & (here + step < high))
            here = np.where(is_inside, here + step, (low + high) / 2)
        return kappa * np.exp(step), abs(step) + noise


def isotropic_effective_ridge(trace: sympy.Expr, ridge: sympy.Expr, psi: sympy.Expr) -> sympy.Expr:
    """n κ in closed form, for d = n/ψ equal eigenvalues that sum to `trace`."""
    half_sum = (ridge + trace - psi * trace) / 2
    return half_sum + sympy.sqrt(half_sum**2 + ridge * psi * trace)
