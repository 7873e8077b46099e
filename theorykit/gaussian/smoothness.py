"""Whether a mean may be differentiated under the integral at one value of a parameter.

It may not where a kink, a jump or a pole changes its nature: E|tanh(az)| has a kink at a = 0,
although the derivative of its integrand is 0 there.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import sympy

from theorykit.errors import ConvergenceError
from theorykit.formulas.calculus import choose_branches, switching_gaps
from theorykit.gaussian import integration


@dataclass(frozen=True)
class Approach:
    """`parameter` tends to `point`, from above if `side` is 1, in a mean over `variables`."""

    variables: tuple[sympy.Symbol, ...]
    covariance: sympy.ImmutableMatrix
    parameter: sympy.Symbol
    point: sympy.Expr
    side: int

    def smooth_integrand(self, integrand: sympy.Expr) -> sympy.Expr:
        """An integrand that equals this one on the way, and has the mean's Taylor series."""
        integrand = choose_branches(integrand, self._without_vanishing_factor)
        masses = [mass.args[0] for mass in integrand.atoms(sympy.DiracDelta)]
        if any(map(self._collapses, switching_gaps(integrand) + masses)):
            raise self._refusal()
        if not all(map(self._stays_regular, _singular_arguments(integrand))):
            raise self._refusal()
        return integrand

    def _at_point(self, expr: sympy.Basic) -> sympy.Basic:
        return expr.xreplace({self.parameter: self.point})

    def _without_vanishing_factor(self, gap: sympy.Expr) -> sympy.Expr | None:
        if not gap.has(self.parameter) or sympy.expand(self._at_point(gap)) != 0:
            return None
        rest = sympy.cancel(self.side * gap / (self.parameter - self.point))
        if self._at_point(rest).has(sympy.nan, sympy.zoo):
            raise self._refusal()
        return self._without_vanishing_factor(rest) or rest

    def _collapses(self, gap: sympy.Expr) -> bool:
        """Whether, at the point, `gap` may be 0 with a probability above 0."""
        if gap.has(self.parameter) and sympy.expand(self._at_point(gap)) == 0:
            return True
        used = [i for i, variable in enumerate(self.variables) if gap.has(variable)]
        law = self.covariance.extract(used, used)
        return law.has(self.parameter) and sympy.expand(self._at_point(law).det()) == 0

    def _stays_regular(self, argument: sympy.Expr) -> bool:
        """Whether the argument of a log or a root has no zero, or one that merely moves."""
        there = self._at_point(argument)
        if there.is_nonzero:
            return True
        if self._collapses(argument):
            return False
        if not argument.has(self.parameter) or there.free_symbols - set(self.variables):
            return True
        line = (there.args[0] if isinstance(there, sympy.Abs) else there).as_poly(*self.variables)
        if line is not None and line.total_degree() == 1:
            return True
        independent = sympy.ImmutableMatrix(sympy.eye(len(self.variables)))
        return bool(integration.has_finite_mean(there**-2, self.variables, independent))

    def _refusal(self) -> ConvergenceError:
        return ConvergenceError(
            f"The integrand changes its nature at {self.parameter} = {self.point}, so the mean "
            "cannot be expanded there without a closed form. Evaluate it at values close by."
        )


def _singular_arguments(expr: sympy.Expr) -> Iterator[sympy.Expr]:
    yield from (logarithm.args[0] for logarithm in expr.atoms(sympy.log))
    for power in expr.atoms(sympy.Pow):
        if not (power.exp.is_Integer and power.exp > 0):
            yield power.base
