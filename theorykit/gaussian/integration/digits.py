"""The value of a finite Gaussian expectation, at a given precision."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sympy
from sympy import Expr, ImmutableMatrix

from theorykit.caching import cached
from theorykit.formulas.mpmath_form import Context
from theorykit.gaussian.integration.reduction import Reduced, reduced
from theorykit.gaussian.integration.single import single_mean
from theorykit.numerics.precision import Approximation

# Callers keep a few more bits than they need, so the last ones are not worth earning.
_SPARED_BITS = 10


def integrate(
    expr: Expr, variables: Sequence[sympy.Symbol], covariance: ImmutableMatrix, ctx: Context
) -> Approximation:
    """E[expr] with an estimate of its error, which is about ctx.eps·E|expr|.

    `require_finite` must have passed. ConvergenceError is raised where no estimate can be trusted.
    """
    function = reduced(expr, tuple(variables), covariance)
    value, error = map(ctx.make_mpf, _mean(function, ctx.prec - _SPARED_BITS))
    return Approximation(+value, error + abs(value) * ctx.eps)


@cached(4096)
def _mean(function: Reduced, bits: int) -> tuple[Any, Any]:
    """Cached by precision, so that digits do not depend on what was asked before."""
    if function.rho is None:
        approx = single_mean(function.expr, bits)
    else:
        from theorykit.gaussian.integration.pair import pair_mean

        approx = pair_mean(function.expr, function.rho, bits)
    return approx.value._mpf_, approx.error._mpf_
