"""τ as κ tends to ±∞, where the smoothed student becomes a step between its two limits."""

from __future__ import annotations

import sympy

from theorykit.definitions import expansion
from theorykit.errors import ConvergenceError, DivergenceError
from theorykit.formulas.symbols import Z
from theorykit.gaussian.tau.problem import TauProblem
from theorykit.means.mean import mean


def limit(problem: TauProblem, side: int) -> sympy.Expr:
    """τ(side·∞), which is oo for an unbounded student."""
    above, below = (_end(problem.student, sign * side) for sign in (1, -1))
    if any(end is not None and end.is_infinite for end in (above, below)):
        return sympy.oo
    if above is None or below is None:
        raise ConvergenceError(
            "The student has no limit at infinity, so that of tau was not found. "
            "Evaluate tau at a large kappa instead."
        )
    return mean((problem.teacher - sympy.Piecewise((above, Z > 0), (below, True))) ** 2)


def _end(function: sympy.Expr, side: int) -> sympy.Expr | None:
    try:
        return expansion.limit(function, "z", side * sympy.oo, "+")
    except (ConvergenceError, DivergenceError):
        return None
