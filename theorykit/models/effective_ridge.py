"""The effective ridge κ of ridge regression on n samples: n = ridge/κ + Σ L/(L + κ).

The sum runs over the eigenvalues L of the features' covariance, and counts the degrees of freedom.
"""

from __future__ import annotations

from collections.abc import Callable

import sympy

from theorykit.formulas.mpmath_form import Context, Number
from theorykit.numerics.roots import find_root


def effective_ridge(
    freedom: Callable[[Number], Number], trace: Number, ridge: Number, n: Number, ctx: Context
) -> Number:
    """κ, for a positive `ridge`. `freedom(κ)` is the sum, and `trace` is at least Σ L."""

    def log_samples_over_n(log_kappa: Number) -> Number:
        kappa = ctx.exp(log_kappa)
        return ctx.log((ridge / kappa + freedom(kappa)) / n)

    low, high = (ctx.log(bound / n) for bound in (ridge / 2, 2 * (ridge + trace)))
    return ctx.exp(find_root(log_samples_over_n, low, high, ctx, scale=1).value)


def isotropic_effective_ridge(trace: sympy.Expr, ridge: sympy.Expr, psi: sympy.Expr) -> sympy.Expr:
    """n κ in closed form, for d = n/ψ equal eigenvalues that sum to `trace`."""
    half_sum = (ridge + trace - psi * trace) / 2
    return half_sum + sympy.sqrt(half_sum**2 + ridge * psi * trace)
