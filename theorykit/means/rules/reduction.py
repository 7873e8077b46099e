"""The rules that leave fewer variables to integrate over."""

from __future__ import annotations

import sympy
from sympy import Expr

from theorykit.formulas.special import RealFunction
from theorykit.means.rules import coordinates
from theorykit.means.rules.derivation_state import NoRuleError
from theorykit.means.rules.problem import MeanProblem
from theorykit.means.rules.space import Space, connected
from theorykit.means.rules.terms import hard_parts


def by_dependence(problem: MeanProblem) -> Expr:
    expr, space = coordinates.without_dependence(problem.expr, problem.space, problem.work)
    return problem.becomes("a singular covariance fixes one variable", expr, space).solved()


def by_independence(problem: MeanProblem) -> Expr:
    space, factors = problem.space, sympy.Mul.make_args(problem.expr)
    if len(space) == 1:
        raise NoRuleError
    used = [space.indices_in(factor) for factor in factors]

    def are_linked(a: int, b: int) -> bool:
        return any(i == j or space.covariance[i][j] != 0 for i in used[a] for j in used[b])

    groups = [sympy.Mul(*(factors[i] for i in g)) for g in connected(len(factors), are_linked)]
    if len(groups) == 1:
        raise NoRuleError
    problem.note("independence", lambda: sympy.Mul(*map(space.node, groups)))
    return sympy.Mul(*map(problem.mean, groups))


def by_one_combination(problem: MeanProblem) -> Expr:
    """f(x₁ + … + xₙ), before anything multiplies it out."""
    if len(problem.space) < 3 or len({f.slopes for f in problem.space.forms(problem.expr)}) > 1:
        raise NoRuleError
    return by_linear_combinations(problem)


def by_linear_combinations(problem: MeanProblem) -> Expr:
    """Make variables of the combinations that the integrand uses, or that its hard parts do."""
    expr, space, work = problem.expr, problem.space, problem.work
    if len(space) == 1 or expr.has(sympy.DiracDelta):
        raise NoRuleError
    for parts in ([expr], hard_parts(expr, space)):
        with work.attempt():
            changed, law = coordinates.in_fewer_variables(expr, space, parts, work)
            new = problem.becomes("linear combinations become the variables", changed, law)
            return new.solved() if len(law.indices_in(changed)) < len(law) else by_conditioning(new)
    raise NoRuleError


def by_conditioning(problem: MeanProblem) -> Expr:
    """Integrate out, in closed form, variables that no hard part uses."""
    expr, space, work = problem.expr, problem.space, problem.work
    if len(space) == 1 or expr.has(sympy.DiracDelta):
        raise NoRuleError
    kept, everything = space.indices_in(sympy.Tuple(*hard_parts(expr, space))), range(len(space))
    choices = [kept] if kept else [[index] for index in everything]
    choices += [[i for i in everything if i != j] for j in everything if j not in kept]
    for known in dict.fromkeys(tuple(c) for c in choices if len(c) < len(space)):
        with work.attempt():
            images, residuals = coordinates.given(space, known, work)
            inner = problem.closed_mean(
                coordinates.substituted(expr, space, images, work), residuals
            )
            if len(space) == 2 and (
                inner.has(RealFunction) or _may_divide_by_zero(inner, residuals)
            ):
                raise NoRuleError  # Two variables are within numerical reach, and safer.
            return problem.becomes("conditioning", inner, space.part(known)).solved()
    raise NoRuleError


def _may_divide_by_zero(inner: Expr, residual: Space) -> bool:
    """Whether `inner` divides by a variance that vanishes at some parameters, as at ρ = ±1."""
    ((variance,),) = residual.covariance
    powers = (p for p in inner.atoms(sympy.Pow) if p.exp.is_negative)
    divisors = (p.base for p in powers if p.free_symbols & variance.free_symbols)
    return any(sympy.gcd(divisor, variance).free_symbols for divisor in divisors)
