"""Derivatives and limits in a parameter, taken under the mean.

A closed form hides cancellations that its integrand does not: the derivative of the kernel of
relu(z − b) has eight terms, but by Price's theorem it is the kernel of a step.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import sympy
from sympy import Expr

from theorykit.formulas.calculus import switching_gaps
from theorykit.formulas.symbols import names_in, substitute, symbol
from theorykit.means.node import GaussianIntegral
from theorykit.means.rules.degenerate import argument_of
from theorykit.means.rules.regions import JUMPS
from theorykit.means.rules.space import Space
from theorykit.means.rules.strategy import closed_form
from theorykit.numerics.growth import envelope_of, is_tame

OTHER_JUMPS = (sympy.DiracDelta, sympy.floor, sympy.ceiling, sympy.atan2, sympy.acot)


def derivative(
    expr: Expr, variables: Sequence[sympy.Symbol], covariance: sympy.ImmutableMatrix, name: str
) -> Expr | None:
    """The derivative of E[expr] in closed form, or None if the rules do not give it."""
    parameters = [s for s in expr.free_symbols | covariance.free_symbols if s.name == name]
    if len(parameters) != 1 or expr.has(*OTHER_JUMPS) or not is_tame(expr, tuple(variables)):
        return None
    if _edges_may_meet(expr, Space.of(variables, covariance)):
        return None
    node = GaussianIntegral(expr, variables, covariance).diff(*parameters)
    if not isinstance(node, GaussianIntegral):
        return None
    plain = {bound: symbol(bound.name) for bound in node.variables}
    value, _ = closed_form(
        node.integrand.xreplace(plain), [*plain.values()], covariance, explain=False
    )
    return None if value.has(GaussianIntegral, sympy.DiracDelta) else value


def _edges_may_meet(expr: Expr, space: Space) -> bool:
    """Whether a delta could fall on another jump, where the product has no meaning."""
    gaps = [gap for gap in dict.fromkeys(switching_gaps(expr)) if space.degree(gap)]
    ratios = (sympy.cancel(f / g) for f, g in itertools.combinations(gaps, 2))
    if any(ratio.free_symbols and not space.degree(ratio) for ratio in ratios):
        return True
    forms = [form for gap in gaps for form in space.forms(gap) if form.lead != 0]
    directions = {form.scaled(1 / form.lead).slopes for form in forms}
    return len(directions) > 1 and sympy.Matrix([*directions]).rank() < len(directions)


def is_continuous_at(
    expr: Expr,
    variables: Sequence[sympy.Symbol],
    covariance: sympy.ImmutableMatrix,
    name: str,
    point: Expr,
) -> bool:
    """Whether dominated convergence shows that E[expr] tends to its value at name = point."""
    parameter = symbol(name)
    expr, covariance = (substitute(part, {name: parameter}) for part in (expr, covariance))
    if not point.is_finite or expr.has(GaussianIntegral, *OTHER_JUMPS):
        return False
    if not all(entry.is_polynomial(parameter) for entry in covariance):
        return False
    # As a further variable, the parameter is seen to bring no pole.
    if envelope_of(expr, (*variables, parameter)) is None or not is_tame(expr, tuple(variables)):
        return False
    space = Space.of(variables, substitute(covariance, {name: point}))
    moving = {name, *(v.name for v in variables)}
    arguments = (argument_of(jump) for jump in expr.atoms(*JUMPS))
    return all(
        _is_never_zero(substitute(argument, {name: point}), space)
        for argument in arguments
        if moving.intersection(names_in(argument))
    )


def _is_never_zero(argument: Expr, space: Space) -> bool:
    """Whether a jump's argument is 0 with no probability, whatever the other names are."""
    if space.degree(argument) > 1:
        return False
    form = space.linear(argument)
    return bool(sympy.expand(space.variance(form)).is_nonzero or form.offset.is_nonzero)
