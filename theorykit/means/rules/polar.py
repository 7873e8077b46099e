"""Polar coordinates, for a polynomial times a function of |x| under an isotropic law."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence

import sympy
from sympy import Expr

from theorykit.formulas.symbols import symbol
from theorykit.means.rules.derivation_state import DerivationState, NoRuleError, OverBudgetError
from theorykit.means.rules.problem import MeanProblem
from theorykit.means.rules.radicals import collected, written
from theorykit.means.rules.scalars import Scalars
from theorykit.means.rules.space import Space
from theorykit.means.rules.symmetry import require_finite

_RADIUS = sympy.Dummy("r", positive=True)


def by_radius(problem: MeanProblem) -> Expr:
    """E[p(x) g(|x|)] = E[p] E[|z|ᵐ g(|z|)]/E|z|ᵐ, if p has one degree, which is m + 1 − n."""
    space = problem.space
    monomials, radial = _apart(problem.expr, space, problem.work)
    weight = sympy.S.Zero
    for powers, coefficient in monomials.items():
        if any(power % 2 for power in powers):
            require_finite(problem)
        else:
            moment, degree = sympy.Mul(*map(_absolute_moment, powers)), sum(powers)
            weight += (
                coefficient * moment * _RADIUS**degree / _absolute_moment(degree + len(space) - 1)
            )
    integrand, line = _on_a_line(weight * radial, space)
    value = problem.becomes("polar coordinates", integrand, line).solved()
    return collected(sympy.piecewise_fold(value), problem.work)


def equally_finite(
    expr: Expr, variables: Sequence[sympy.Symbol], covariance: sympy.ImmutableMatrix
) -> tuple[Expr, Sequence[sympy.Symbol], sympy.ImmutableMatrix]:
    """An expectation that is finite exactly if this one is, in one variable if |x| will do."""
    space = Space.of(variables, covariance)
    with contextlib.suppress(NoRuleError, OverBudgetError):
        if len(space) > 2 and len(indices := space.indices_in(expr)) > 2:
            monomials, radial = _apart(expr, space.part(indices), DerivationState())
            if not any(coefficient.free_symbols for coefficient in monomials.values()):
                size = sympy.Add(*(_RADIUS**degree for degree in set(map(sum, monomials))))
                integrand, line = _on_a_line(size * radial, space.part(indices))
                radius = symbol("radius")
                return integrand.xreplace({line.variables[0]: radius}), (radius,), line.matrix
    return expr, variables, covariance


def _apart(
    expr: Expr, space: Space, work: DerivationState
) -> tuple[dict[tuple[int, ...], Expr], Expr]:
    """The coefficients of p, and g of the radius."""
    if len(space) == 1 or space.matrix != space.covariance[0][0] * sympy.eye(len(space)):
        raise NoRuleError
    factors = sympy.Mul.make_args(expr)
    polynomial = sympy.Mul(*(f for f in factors if space.degree(f) < math.inf))
    radial = _in_radius(sympy.Mul(*(f for f in factors if space.degree(f) == math.inf)), space)
    scalars = Scalars([polynomial], space, work)
    return {n: written(scalars, c) for n, c in scalars.polynomial(polynomial).items()}, radial


def _on_a_line(radial: Expr, space: Space) -> tuple[Expr, Space]:
    """The function times the area of the sphere, with |z| for the radius."""
    line = space.part([0])
    area = (_RADIUS / sympy.sqrt(space.covariance[0][0])) ** (len(space) - 1)
    return (area * radial).xreplace({_RADIUS: abs(line.variables[0])}), line


def _absolute_moment(degree: int) -> Expr:
    """E|z|^degree for z ~ N(0, 1)."""
    return sympy.factorial2(degree - 1) * sympy.sqrt(2 / sympy.pi) ** (degree % 2)


def _in_radius(expr: Expr, space: Space) -> Expr:
    """`expr` in terms of the radius, if it sees the variables only through x₁² + … + xₙ²."""
    if not space.degree(expr):
        return expr
    if expr.is_Symbol:
        raise NoRuleError
    if expr.is_Add:
        quadratic, rest = space.separate(expr, sympy.Add, degree=2)
        first, *others = space.variables
        on_axis = quadratic.xreplace({first: _RADIUS} | dict.fromkeys(others, sympy.S.Zero))
        length = sympy.sqrt(sum(x**2 for x in space.variables))
        if sympy.expand(on_axis.xreplace({_RADIUS: length}) - quadratic) != 0:
            raise NoRuleError
        return on_axis + sympy.Add(*(_in_radius(t, space) for t in sympy.Add.make_args(rest)))
    return expr.func(*(_in_radius(part, space) for part in expr.args))
