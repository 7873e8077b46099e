"""The rules that multiply an integrand out, and take its terms one by one."""

from __future__ import annotations

import math

import sympy
from sympy import Expr, S

from theorykit.display.steps import Step
from theorykit.means.rules.derivation_state import DerivationState, NoRuleError
from theorykit.means.rules.powers import power_mean
from theorykit.means.rules.problem import MeanProblem
from theorykit.means.rules.rational import rational_mean
from theorykit.means.rules.regions import JUMPS
from theorykit.means.rules.scalars import Scalars
from theorykit.means.rules.space import Space
from theorykit.means.rules.stein import SteinLaw, elementary_mean, stein_decomposition
from theorykit.means.rules.terms import Expander, Terms, hard_parts

EXPANDING, COLLECTING = "written as a sum of standard terms", "collecting terms"
_SINGULAR_RULES = {"moments of powers": power_mean, "partial fractions": rational_mean}


def by_terms(problem: MeanProblem) -> Expr:
    """Each term is shown to be finite by the rule that takes it, so none is split off wrongly."""
    expr, space, work = problem.expr, problem.space, problem.work
    # Of what stands in a jump only the sign counts, which may be simple: tanh z > 1/2.
    hard = hard_parts(expr, space, skip=JUMPS)
    if hard and (len(space) > 1 or not all(map(is_power_or_log, hard))):
        raise NoRuleError

    def derive() -> Expr:
        terms = Expander(space, work).terms(expr)
        problem.note(EXPANDING, lambda: _as_nodes(terms, space))
        singular = {shape: p for shape, p in terms.items() if shape.rest != 1}
        regular = {shape: p for shape, p in terms.items() if shape.rest == 1}
        value = _singular_mean(singular, space, work) if singular else S.Zero
        return value + elementary_mean(regular, space, work)

    value = work.by_cases(derive)
    if value.has(S.ComplexInfinity) or (value.has(sympy.I) and not expr.has(sympy.I)):
        raise NoRuleError
    return problem.equals(COLLECTING, value)


def is_power_or_log(part: Expr) -> bool:
    is_candidate = part.is_Pow or isinstance(part, sympy.log)
    return is_candidate and not part.args[0].has(sympy.exp, sympy.cosh)


def _as_nodes(terms: Terms, space: Space) -> Expr:
    return sympy.Add(*(space.node(p * shape.written(space)) for shape, p in terms.items()))


def _singular_mean(terms: Terms, space: Space, work: DerivationState) -> Expr:
    for reason, rule in _SINGULAR_RULES.items() if len(space) == 1 else ():
        with work.attempt():
            value = rule(terms, space, work)
            work.note(lambda: Step(reason, _as_nodes(terms, space), value))  # noqa: B023
            return value
    raise NoRuleError


def by_derivative(problem: MeanProblem) -> Expr:
    """Stein's lemma for polynomial × g, where g' is rational and g is not: E[z atan z]."""
    expr, space = problem.expr, problem.space
    g, *others = [f for f in sympy.Mul.make_args(expr) if space.degree(f) == math.inf] or [expr]
    if len(space) > 1 or others or not isinstance(g, sympy.atan | sympy.log):
        raise NoRuleError
    if space.degree(g.args[0]) == math.inf or not problem.is_tame(g):
        raise NoRuleError
    (z,), ((variance,),), polynomial = space.variables, space.covariance, expr / g
    scalars = Scalars([polynomial, variance], space, problem.work)
    law = SteinLaw([scalars.zero], [[scalars.of(variance)]])
    constant, (remainder,) = stein_decomposition(scalars, scalars.polynomial(polynomial), law)
    if constant and space.parity(g) != -1:
        raise NoRuleError
    lowered = problem.becomes("Stein's lemma", variance * remainder.as_expr() * g.diff(z))
    return problem.closed_mean(lowered.expr)
