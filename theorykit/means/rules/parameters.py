"""Derivatives and limits in a parameter, taken under the mean.

A closed form hides cancellations that its integrand does not: the derivative of the kernel of
relu(z − b) has eight terms, but by Price's theorem it is the kernel of a step.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import sympy
from sympy import Expr, S

from theorykit.formulas.calculus import switching_gaps
from theorykit.formulas.structure import linear_parts
from theorykit.formulas.symbols import names_in, substitute, symbol
from theorykit.means.integration.growth import envelope_of, is_tame
from theorykit.means.node import GaussianIntegral
from theorykit.means.rules.degenerate import argument_of
from theorykit.means.rules.regions import JUMPS
from theorykit.means.rules.space import Space
from theorykit.means.rules.strategy import closed_form

_OTHER_JUMPS = (sympy.DiracDelta, sympy.floor, sympy.ceiling, sympy.atan2, sympy.acot)
_MOST_SLOPES = 4


def derivative(
    expr: Expr, variables: Sequence[sympy.Symbol], covariance: sympy.ImmutableMatrix, name: str
) -> Expr | None:
    """The derivative of E[expr] in closed form, or None if the rules do not give it."""
    parameters = [s for s in expr.free_symbols | covariance.free_symbols if s.name == name]
    if len(parameters) != 1 or expr.has(*_OTHER_JUMPS) or not is_tame(expr, tuple(variables)):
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
    if not point.is_finite or expr.has(GaussianIntegral, *_OTHER_JUMPS):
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


def limit_at_infinity(
    expr: Expr,
    variables: Sequence[sympy.Symbol],
    covariance: sympy.ImmutableMatrix,
    name: str,
    point: Expr,
) -> Expr | None:
    """What `expr` tends to almost surely as name → ±∞, if dominated convergence applies to it.

    Each part that is linear in the parameter runs off to ±∞, by the sign of its slope.
    """
    parameter, space = symbol(name), Space.of(variables, covariance)
    expr = substitute(expr, {name: parameter})
    if name in names_in(covariance) or expr.has(GaussianIntegral, *_OTHER_JUMPS):
        return None
    # Neither a jump nor a power x^y is continuous everywhere.
    delicate = [*map(argument_of, expr.atoms(*JUMPS)), *(p.exp for p in expr.atoms(sympy.Pow))]
    if any(part.has(parameter) for part in delicate):
        return None
    for term in sympy.Add.make_args(expr):
        fixed, moving = term.as_independent(parameter, as_Add=False)
        shape = envelope_of(moving, (*variables, parameter))
        if shape is None or not shape.is_bounded or not is_tame(fixed, tuple(variables)):
            return None
    slopes = {part: slope for part, (slope,) in linear_parts(expr, (parameter,)).items()}
    if len(slopes) > _MOST_SLOPES or not all(
        _is_surely_not_zero(s, space) for s in slopes.values()
    ):
        return None
    total = S.Zero
    for signs in itertools.product((1, -1), repeat=len(slopes)):
        chosen = list(zip(slopes.items(), signs, strict=True))
        region = sympy.Mul(*(sympy.Heaviside(sign * slope) for (_, slope), sign in chosen))
        if region != 0:
            value = expr.xreplace({part: sign * point for (part, _), sign in chosen})
            if value.has(sympy.AccumBounds, S.NaN, S.ComplexInfinity, point, -point):
                return None
            total += value * region
    return total


def _is_surely_not_zero(slope: Expr, space: Space) -> bool:
    if space.degree(slope) != 1:
        return bool(slope.is_nonzero)
    return bool(space.variance(space.linear(slope)).is_positive)


def _is_never_zero(argument: Expr, space: Space) -> bool:
    """Whether a jump's argument is 0 with no probability, whatever the other names are."""
    if space.degree(argument) > 1:
        return False
    form = space.linear(argument)
    return bool(sympy.expand(space.variance(form)).is_nonzero or form.offset.is_nonzero)
