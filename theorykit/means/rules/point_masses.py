"""Dirac deltas and their derivatives, which differentiating a kink brings in."""

from __future__ import annotations

import itertools
import math

import sympy
from sympy import DiracDelta, Expr, S, oo

from theorykit.formulas.calculus import distributional_derivative
from theorykit.means.node import GaussianIntegral
from theorykit.means.rules.coordinates import along, given, substituted
from theorykit.means.rules.degenerate import argument_of
from theorykit.means.rules.derivation_state import DerivationState, NoRuleError
from theorykit.means.rules.problem import MeanProblem
from theorykit.means.rules.regions import JUMPS, Splitter
from theorykit.means.rules.space import Space

_DERIVATIVE_COST = 100
_MERGED_LENGTH = 200
_MOST_JUMPS = 6


def by_point_masses(problem: MeanProblem) -> Expr:
    """E[f δ(g) + h], one delta at a time."""
    expr, space, work = problem.expr, problem.space, problem.work
    deltas = [delta for delta in expr.atoms(DiracDelta) if space.degree(delta)]
    if not deltas:
        raise NoRuleError
    delta, mark = next(sympy.ordered(deltas)), sympy.Dummy()
    marked = expr.xreplace({delta: mark})
    argument, order = delta.args[0], int(delta.args[1]) if len(delta.args) > 1 else 0
    is_linear = space.degree(argument) == 1
    if _degree_in(marked, mark) > 1 or (len(space) > 1 and not is_linear):
        raise NoRuleError
    factor = marked.diff(mark)
    if is_linear:
        value = _on_a_plane(factor, argument, order, problem)
    else:
        value = work.by_cases(lambda: _at_roots(factor, argument, order, space, work))
    value = _with_merged_exponentials(value) + problem.mean(marked.xreplace({mark: S.Zero}))
    return problem.equals("a delta picks out the density", value)


def _with_merged_exponentials(value: Expr) -> Expr:
    """A density times a conditional density, as one exponential."""
    if value.has(GaussianIntegral) or sympy.count_ops(value) > _MERGED_LENGTH:
        return value
    merged = sympy.powsimp(value, combine="exp")
    merged = merged.replace(sympy.exp, lambda x: sympy.exp(sympy.factor(x)))
    return min(value, merged, key=sympy.count_ops)


def _degree_in(expr: Expr, mark: Expr) -> float:
    """The degree in `mark`, which may stand in the formulas of a Piecewise."""
    if not expr.has(mark):
        return 0
    if isinstance(expr, sympy.Piecewise) and not any(c.has(mark) for _, c in expr.args):
        return max(_degree_in(formula, mark) for formula, _ in expr.args)
    if expr.is_Add or expr.is_Mul:
        return (max if expr.is_Add else sum)(_degree_in(part, mark) for part in expr.args)
    return 1 if expr == mark else math.inf


def _density(x: Expr, variance: Expr) -> Expr:
    return sympy.exp(-(x**2) / (2 * variance)) / sympy.sqrt(2 * sympy.pi * variance)


def _on_a_plane(factor: Expr, argument: Expr, order: int, problem: MeanProblem) -> Expr:
    """E[f δ⁽ᵏ⁾(y + b)] is (−1)ᵏ times derivative k of p(y) E[f | y], at y = −b."""
    space, work = problem.space, problem.work
    form = space.linear(argument)
    factor, space, index = along(factor, space, form, range(len(space)), work)
    y, variance = space.variables[index], space.covariance[index][index]
    images, residuals = given(space, [index], work)
    factor = substituted(factor, space, images, work)
    if not order:
        factor = _at(factor, y, -form.offset)
    weighted = problem.mean(factor, residuals) * _density(y, variance)
    return _at(_by_parts(weighted, y, S.One, order, work), y, -form.offset)


def _by_parts(weighted: Expr, y: Expr, slope: Expr, order: int, work: DerivationState) -> Expr:
    for _ in range(order):
        work.spend(_DERIVATIVE_COST * sympy.count_ops(weighted))
        weighted = -distributional_derivative(weighted / slope, y)
    return weighted


def _at(expr: Expr, y: Expr, point: Expr) -> Expr:
    """The value at a point. If `expr` jumps there, a delta times it has no meaning."""
    here = [
        jump
        for jump in expr.atoms(*JUMPS)
        if jump.has(y) and sympy.expand(argument_of(jump).xreplace({y: point})) == 0
    ]
    if len(here) > _MOST_JUMPS:
        raise NoRuleError
    sides = itertools.product(*([(j, _on_side(j, 1)), (j, _on_side(j, -1))] for j in here))
    value, *others = (expr.xreplace(dict(side)).xreplace({y: point}) for side in sides)
    if value.has(S.NaN, S.ComplexInfinity) or any(d.args[0] == 0 for d in value.atoms(DiracDelta)):
        raise NoRuleError
    if any(sympy.expand(other - value) != 0 for other in others):
        raise NoRuleError
    return value


def _on_side(jump: sympy.Basic, side: int) -> sympy.Basic:
    return jump.func(side, 0) if jump.is_Relational else jump.func(side)


def _at_roots(
    factor: Expr, argument: Expr, order: int, space: Space, work: DerivationState
) -> Expr:
    """δ(g(z)) = Σ δ(z − r)/|g'(r)| over the roots r, which must be simple."""
    (z,), ((variance,),) = space.variables, space.covariance
    if not argument.is_polynomial(z) or sympy.discriminant(argument, z) == 0:
        raise NoRuleError
    slabs = (
        slab for region, _ in Splitter(space, work).pieces(sympy.sign(argument)) for slab in region
    )
    roots = [slab.high / slab.slopes[0] for slab in slabs if slab.high != oo]
    slope = argument.diff(z)
    weighted = _by_parts(factor * _density(z, variance), z, slope, order, work) / abs(slope)
    return sympy.Add(*(_at(weighted, z, root) for root in roots))
