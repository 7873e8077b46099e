"""Linearity, for sums that have no closed form as a whole."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence

import sympy
from sympy import Expr, S

from theorykit.formulas.structure import is_natural_power
from theorykit.means.node import GaussianIntegral
from theorykit.means.rules.derivation_state import NoRuleError
from theorykit.means.rules.problem import MeanProblem
from theorykit.means.rules.space import Space

_MOST_PRODUCTS = 200


def by_summands(problem: MeanProblem) -> Expr:
    """Take out summands that have a closed form or other variables. The rest stay together."""
    expr, space = problem.expr, problem.space
    if not expr.is_Add:
        raise NoRuleError
    closed, groups = [], defaultdict(list)
    are_tame = all(map(problem.is_tame, expr.args))
    for term in expr.args:
        if problem.is_tame(term):
            with problem.work.attempt():
                closed.append(problem.closed_mean(term))
                continue
        groups[tuple(space.indices_in(term)) if are_tame else ()].append(term)
    parts = [sympy.Add(*terms) for terms in groups.values()]
    if parts == [expr]:
        if not are_tame or len(space) <= 2:
            raise NoRuleError
        parts = list(expr.args)
    return problem.equals("linearity", sympy.Add(*closed, *map(problem.mean, parts)))


def by_multiplying_out(problem: MeanProblem) -> Expr:
    """Worth it only if each product then needs fewer variables than the whole."""
    space = problem.space
    if len(space) == 1 or (len(space) == 2 and space.covariance[0][1] != 0):
        raise NoRuleError
    products = products_of(problem.expr, space)
    if len(products) == 1 or not all(map(problem.is_tame, products)):
        raise NoRuleError
    value = sympy.Add(*map(problem.mean, products))
    if any(len(node.variables) >= len(space) for node in value.atoms(GaussianIntegral)):
        raise NoRuleError
    return problem.equals("multiplying out", value)


def products_of(expr: Expr, space: Space) -> Sequence[Expr]:
    """The summands of `expr` once sums over several variables are multiplied out."""
    if len(space.indices_in(expr)) <= 1:
        return [expr]
    if expr.is_Add:
        return [product for term in expr.args for product in products_of(term, space)]
    if not (expr.is_Mul or is_natural_power(expr)):
        return [expr]
    products: Sequence[Expr] = [S.One]
    for factor in expr.args if expr.is_Mul else [expr.base] * expr.exp.p:
        pairs = itertools.product(products, products_of(factor, space))
        products = sympy.Add.make_args(sympy.Add(*(p * q for p, q in pairs)))
        if len(products) > _MOST_PRODUCTS:
            raise NoRuleError
    return products
