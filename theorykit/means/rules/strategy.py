"""The order in which the rules are tried, and what is done when none of them applies."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import sympy
from sympy import Expr, S

from theorykit.display.steps import Step
from theorykit.formulas.symbols import Z, names_in
from theorykit.means.node import GaussianIntegral
from theorykit.means.rules import (
    linearity,
    pairs,
    point_masses,
    polar,
    reduction,
    removable,
    symmetry,
    termwise,
)
from theorykit.means.rules.chain import chain
from theorykit.means.rules.degenerate import degenerate_points
from theorykit.means.rules.derivation_state import DerivationState, NoRuleError, OverBudgetError
from theorykit.means.rules.problem import MeanProblem
from theorykit.means.rules.radicals import collected, with_common_factors
from theorykit.means.rules.space import Space
from theorykit.numerics.growth import is_tame

_CALL_COST = 500
_RULES = (
    reduction.by_dependence,
    point_masses.by_point_masses,
    symmetry.by_parity,
    reduction.by_independence,
    reduction.by_one_combination,
    pairs.by_mehler,
    termwise.by_terms,
    symmetry.by_even_part,
    symmetry.by_recentring,
    termwise.by_derivative,
    removable.by_removable_pole,
    pairs.by_joint_powers,
    polar.by_radius,
    reduction.by_linear_combinations,
    linearity.by_summands,
    reduction.by_conditioning,
    linearity.by_multiplying_out,
)


def closed_form(
    expr: Expr,
    variables: Sequence[sympy.Symbol],
    covariance: sympy.ImmutableMatrix,
    *,
    explain: bool = True,
) -> tuple[Expr, tuple[Step, ...]]:
    """E[expr] for centred Gaussian variables, and with `explain` the steps that led to it.

    What no rule closes is left in GaussianIntegral nodes. The caller has checked that the mean is
    finite, as far as that can be done while there are parameters.
    """
    space = Space.of(variables, covariance)
    value, noted = _solved(expr, space, explain=explain)
    return value, chain(space.node(expr), value, noted, _solved) if explain else ()


def _solved(expr: Expr, space: Space, *, explain: bool = True) -> tuple[Expr, tuple[Step, ...]]:
    """The value, and the steps in the order in which the rules took them."""
    work, constants = DerivationState(), space.constants_in(expr)
    try:
        with work.assuming(*_never_negative(expr, space)):
            value = _at_all_parameters(expr, space, work)
            # Constants such as the mean of a centred function meet their like in the answer.
            if any(c.has(sympy.Function, sympy.pi, GaussianIntegral) for c in constants):
                value = collected(value, work.renewed())
            if value.free_symbols:
                value = with_common_factors(value)
            return value, work.renewed().steps() if explain else ()
    except OverBudgetError:
        pass
    try:
        value = _product_by_product(expr, space)
    except NoRuleError:
        return space.node(expr), ()
    return value, (Step("multiplying out", space.node(expr), value),)


def _product_by_product(expr: Expr, space: Space) -> Expr:
    """With a budget for each product, where the variables are too many for a quick integral."""
    products = linearity.products_of(expr, space) if len(space) > 2 else [expr]
    if len(products) == 1 or not all(is_tame(x, space.variables) for x in products):
        raise NoRuleError
    values = []
    for product in products:
        values.append(_solved(product, space, explain=False)[0])
        if values[-1].has(GaussianIntegral):
            raise NoRuleError
    return sympy.Add(*values)


def _never_negative(expr: Expr, space: Space) -> Iterator[Expr]:
    """What cannot be negative if the integrand is real and the covariance is one."""
    needed = expr.replace(lambda x: x.is_Piecewise, lambda x: _always_needed(x, space))
    constants = space.constants_in(needed)
    for root in sympy.Tuple(*constants, *itertools.chain(*space.covariance)).atoms(sympy.Pow):
        if root.exp.is_Rational and root.exp.q == 2 and root.base.is_Add | root.base.is_Symbol:
            yield root.base.primitive()[1]
    for i, row in enumerate(space.covariance):
        yield row[i]
        for j, entry in enumerate(row[:i]):
            if row[i] == space.covariance[j][j]:
                yield from (row[i] - entry, row[i] + entry)


def _always_needed(cases: sympy.Piecewise, space: Space) -> Expr:
    """The cases without those formulas that parameters can switch off, and need not be real."""
    conditions = [condition for _, condition in cases.args]
    if sympy.Tuple(*conditions).free_symbols <= set(space.variables):
        return cases
    return sympy.Piecewise((sympy.Dummy(real=True), conditions[0]), (sympy.Dummy(real=True), True))


def _at_all_parameters(expr: Expr, space: Space, work: DerivationState) -> Expr:
    """The mean, with a case of its own wherever the general formula would give a wrong number."""
    value, cases = _mean(expr, space, work), []
    for point in degenerate_points(expr, space):
        general = value.xreplace(point)
        if general.has(S.NaN, S.ComplexInfinity, GaussianIntegral):
            continue
        there = Space.of(space.variables, space.matrix.xreplace(point))
        special = _at_all_parameters(expr.xreplace(point), there, work)
        if sympy.expand(special - general) != 0:
            cases.append((special, sympy.And(*itertools.starmap(sympy.Eq, point.items()))))
    return sympy.Piecewise(*cases, (value, True)) if cases else value


def _mean(expr: Expr, space: Space, work: DerivationState) -> Expr:
    """E[expr], by the first rule that applies."""
    if not space.degree(expr):
        return expr
    shift, expr = space.separate(expr, sympy.Add)
    scale, expr = space.separate(expr, sympy.Mul)
    if shift != 0 or scale != 1:
        return shift + scale * _mean(expr, space, work)
    work.spend(_CALL_COST)
    if len(space) > 1:
        space = space.part(space.indices_in(expr))
    for rule in _RULES:
        with work.attempt():
            return rule(MeanProblem(expr, space, work, _mean))
    return _standard_node(expr, space) if len(space) == 1 else space.node(expr)


def _standard_node(expr: Expr, space: Space) -> Expr:
    """The mean over a standard z, so that E[f(u)] and E[f(v)] are seen to be the same."""
    (x,), ((variance,),) = space.variables, space.covariance
    z = x if "z" in names_in(sympy.Tuple(expr, variance)) else Z
    is_standard = z == x and variance == 1
    return GaussianIntegral(
        expr if is_standard else expr.xreplace({x: sympy.sqrt(variance) * z}), (z,)
    )
