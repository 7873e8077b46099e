"""Whether a mean may be differentiated under the integral at one value of a parameter.

It may not where a kink, a jump or a pole changes its nature: E|tanh(az)| has a kink at a = 0,
although the derivative of its integrand is 0 there.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import sympy

from theorykit.definitions.slopes import is_clearly_nonzero
from theorykit.errors import ConvergenceError
from theorykit.formulas.calculus import choose_branches, pointwise_derivative, switching_gaps
from theorykit.formulas.structure import (
    degree,
    is_natural_power,
    normal_form,
    singular_arguments,
)
from theorykit.means import integration
from theorykit.means.weak_derivative import may_be_zero
from theorykit.numerics.evaluate import evalf
from theorykit.numerics.growth import is_tame
from theorykit.numerics.nodes import NeedsValuesError, outermost_nodes, with_nodes_hidden

_NEARBY = sympy.Rational(1, 2**40)
# The relative rate of change of each argument must have a finite moment of this order.
_MOMENT = 8


@dataclass(frozen=True)
class OneSidedMean:
    """`parameter` tends to `point`, from above if `side` is 1, in a mean over `variables`."""

    variables: tuple[sympy.Symbol, ...]
    covariance: sympy.ImmutableMatrix
    parameter: sympy.Symbol
    point: sympy.Expr
    side: int

    def smooth_integrand(self, integrand: sympy.Expr) -> sympy.Expr:
        """An integrand that equals this one just beside the point, and may be differentiated."""
        inner = (node for node in outermost_nodes(integrand) if node.has(self.parameter))
        where = self.parameter.name, self.point, self.side
        integrand = integrand.xreplace({node: node.smooth_beside(*where) for node in inner})
        integrand = choose_branches(integrand, self._without_vanishing_factor)
        steps = [part.args[0] for part in integrand.atoms(sympy.DiracDelta)]
        steps += [
            sympy.sin(sympy.pi * part.args[0])
            for part in integrand.atoms(sympy.floor, sympy.ceiling)
        ]
        gaps = switching_gaps(integrand) + steps
        if any(map(self._collapses, gaps)) or any(map(self._touches_zero, gaps)):
            raise self._refusal()
        if is_tame(integrand, (*self.variables, self.parameter)):
            singular = [g for g in _singular_arguments(integrand) if may_be_zero(g)]
        else:
            singular = list(_singular_arguments(integrand))
        self._require_domination(integrand)
        if not all(map(self._stays_regular, singular)):
            raise self._refusal()
        if any(map(self._depends_on_other_values, gaps + singular)):
            raise NeedsValuesError("Whether the mean is smooth depends on its other parameters.")
        return self._with_edges_in_order(integrand, gaps, [g for g in singular if may_be_zero(g)])

    def _with_edges_in_order(
        self, integrand: sympy.Expr, gaps: list[sympy.Expr], singular: list[sympy.Expr]
    ) -> sympy.Expr:
        """Rewrite the integrand for this side of the point, if two kinks cross there.

        step(z) step(z − a) is step(z − a) for a > 0, and step(z) for a < 0.
        """
        edges: list[sympy.Expr] = []
        for edge in (g for g in (*gaps, *singular) if g.has(*self.variables)):
            if all(self._ratio(edge, other) is None for other in edges):
                edges.append(edge)
        meeting = {
            e for pair in itertools.combinations(edges, 2) if self._meet(*pair) for e in pair
        }
        if not meeting:
            return integrand
        z = self.variables[0]
        if len(self.variables) > 1 or any(degree(g, (z,)) != 1 or g in singular for g in meeting):
            raise self._refusal()
        zeros = [sympy.cancel(z - edge / edge.diff(z)) for edge in meeting]
        nearby = {self.parameter: self.point + self.side * _NEARBY}
        if sympy.Tuple(*zeros).xreplace(nearby).free_symbols:
            raise NeedsValuesError("The order of the kinks depends on the other parameters.")
        zeros.sort(key=lambda zero: evalf(zero.xreplace(nearby) + sympy.pi, 60))

        def past(count: float, expr: sympy.Expr) -> sympy.Expr:
            """`expr` between the first `count` zeros and the rest; for k + 1/2, on zero k."""

            def sign(gap: sympy.Expr) -> sympy.Expr | None:
                for index, zero in enumerate(zeros):
                    if index + 0.5 != count and (ratio := self._ratio(gap, z - zero)) is not None:
                        return sympy.sign(self._at_point(ratio)) * (1 if index < count else -1)
                return None

            return choose_branches(expr, sign)

        marks = {mass: sympy.Dummy(real=True) for mass in integrand.atoms(sympy.DiracDelta)}
        marked, terms = integrand.xreplace(marks), []
        for mass, mark in marks.items():
            if (weight := marked.diff(mark)).has(*marks.values()):
                raise self._refusal()
            on = [k for k, x in enumerate(zeros) if self._ratio(mass.args[0], z - x) is not None]
            terms.append(mass * (past(on[0] + 0.5, weight) if on else weight))
        smooth = marked.xreplace(dict.fromkeys(marks.values(), sympy.S.Zero))
        pieces = [past(count, smooth) for count in range(len(zeros) + 1)]
        jumps = (after - before for before, after in itertools.pairwise(pieces))
        terms += [jump * sympy.Heaviside(z - x) for jump, x in zip(jumps, zeros, strict=True)]
        return sympy.Add(pieces[0], *terms)

    def _ratio(self, first: sympy.Expr, second: sympy.Expr) -> sympy.Expr | None:
        """first/second, if that is not random: the two then have the same zeros."""
        ratio = sympy.cancel(first / second)
        return None if ratio.has(*self.variables) else ratio

    def _meet(self, first: sympy.Expr, second: sympy.Expr) -> bool:
        """Whether two kinks, of which at least one moves, coincide at the point."""
        if not sympy.Tuple(first, second).has(self.parameter):
            return False
        first, second = self._at_point(first), self._at_point(second)
        names = first.free_symbols | second.free_symbols
        if len(names) != 1 or max(degree(g, self.variables) for g in (first, second)) <= 1:
            return self._ratio(first, second) is not None
        (variable,) = names
        return any(
            not any(is_clearly_nonzero(g.xreplace({variable: zero})) for g in (first, second))
            for zero in integration.breakpoints(sympy.sign(first) / first, variable)
        )

    def _is_shift(self, argument: sympy.Expr, rate: sympy.Expr) -> bool:
        """Whether the parameter only moves `argument` along the line, as in 1/(z − a)."""
        slopes = (pointwise_derivative(argument, variable) for variable in self.variables)
        return any(slope != 0 and self._ratio(rate, slope) is not None for slope in slopes)

    def _require_domination(self, integrand: sympy.Expr) -> None:
        """Refuse if the mean is infinite nearby, or if a pole or a tail appears at the point.

        In tanh(a/z) at a = 0 the argument is 0, but for any other a it is huge near z = 0.
        """
        nearby = {self.parameter: self.point + self.side * _NEARBY}
        law = self._at_point(self.covariance)
        if integration.has_finite_mean(integrand.xreplace(nearby), self.variables, law) is False:
            raise self._refusal()
        for argument in _arguments(integrand):
            if not (argument.has(self.parameter) and argument.has(*self.variables)):
                continue
            rate = pointwise_derivative(argument, self.parameter)
            if is_tame(self._at_point(rate), self.variables) or self._is_shift(argument, rate):
                continue
            change = self._at_point(rate**2 / (1 + argument**2)) ** _MOMENT
            if change.free_symbols - set(self.variables):
                raise NeedsValuesError(
                    "Whether the mean is smooth depends on its other parameters."
                )
            if not integration.has_finite_mean(change, self.variables, law):
                raise self._refusal()

    def _touches_zero(self, gap: sympy.Expr) -> bool:
        """Whether `gap` has a double zero at the point, as in |z² − a| at a = 0."""
        there = self._at_point(gap)
        if not gap.has(self.parameter) or len(there.free_symbols) != 1:
            return False
        (variable,) = there.free_symbols
        if variable not in self.variables or degree(there, (variable,)) <= 1:
            return False
        slope = pointwise_derivative(there, variable)
        return not all(
            is_clearly_nonzero(slope.xreplace({variable: zero}))
            or is_clearly_nonzero(there.xreplace({variable: zero}))
            for zero in integration.breakpoints(sympy.sign(there) / there, variable)
        )

    def _depends_on_other_values(self, argument: sympy.Expr) -> bool:
        """Whether `argument` could vanish identically for some values of the other parameters."""
        there = self._at_point(argument)
        if not argument.has(self.parameter) or there.free_symbols <= set(self.variables):
            return False
        slopes = (there.diff(variable) for variable in self.variables)
        return may_be_zero(there) and not any(slope.is_nonzero for slope in slopes)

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
    outer, nodes = with_nodes_hidden(expr)
    for part in normal_form(outer).atoms(sympy.Function, sympy.Pow):
        if part.free_symbols:
            yield from (g.xreplace(nodes) for g in singular_arguments(part))


def _arguments(expr: sympy.Expr) -> Iterator[sympy.Expr]:
    """What the functions and denominators of `expr` are applied to."""
    for call in expr.atoms(sympy.Function):
        if not call.is_Piecewise:
            yield from (x for x in call.args if isinstance(x, sympy.Expr))
    for power in expr.atoms(sympy.Pow):
        if not power.exp.is_number:
            yield power.exp * sympy.log(abs(power.base))
        if not is_natural_power(power):
            yield power.base
