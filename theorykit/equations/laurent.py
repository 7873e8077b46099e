"""The first terms of an equation in a small variable w, also inside functions and averages."""

from __future__ import annotations

import random

import sympy

from theorykit.definitions.slopes import close_nodes
from theorykit.distributions.node import LawMean
from theorykit.formulas.power_series import Laurent, LaurentExpander, NoExpansionError
from theorykit.means.mean import Expectation

W = sympy.Dummy("w", positive=True)


def vanishes(expr: sympy.Expr) -> bool:
    """Whether a rational function is 0, judged exactly at one point that is special for none."""
    draw = random.Random(0).randrange
    point = {s: sympy.Integer(draw(2**40, 2**41)) for s in sympy.ordered(expr.free_symbols)}
    if all(part.exp.is_Integer for part in expr.atoms(sympy.Pow)) and not expr.has(sympy.Function):
        return expr.xreplace(point) == 0
    return sympy.expand(expr) == 0


def laurent(expr: sympy.Expr, terms: int) -> Laurent:
    """The expansion in W, from this many terms of each part."""
    return _InEquations(W)(expr, terms)


class _InEquations(LaurentExpander):
    def vanishes(self, coefficient: sympy.Expr) -> bool:
        return vanishes(coefficient)

    def tidy(self, coefficient: sympy.Expr) -> sympy.Expr:
        return sympy.expand_mul(coefficient)

    def of_function(self, expr: sympy.Expr, terms: int) -> Laurent:
        if isinstance(expr, Expectation) and not expr.covariance.has(W):
            order, inside = self(expr.integrand, terms)
            return Laurent(order, [close_nodes(Expectation(c, *expr.args[1:])) for c in inside])
        if isinstance(expr, LawMean) and not expr.parts.has(W):
            order, inside = self(expr.integrand, terms)
            return Laurent(order, [_linear_mean(expr, c) for c in inside])
        if isinstance(expr, sympy.Function) and len(expr.args) == 1:
            return _composed(expr.func, self(expr.args[0], terms + 1), terms)
        # Of a function with kinks only the limit is taken, which is enough to start a branch.
        if isinstance(expr, sympy.Max | sympy.Min):
            parts = [self(argument, terms + 1) for argument in expr.args]
            if all(part.order >= 0 for part in parts):
                return Laurent(0, [expr.func(*(part.coefficient(0) for part in parts))])
        raise NoExpansionError


def _linear_mean(mean: LawMean, integrand: sympy.Expr) -> sympy.Expr:
    """The mean of `integrand`, with the factors that are not random taken out of each term."""
    terms = sympy.Add.make_args(sympy.expand_mul(integrand))
    split = (term.as_independent(*mean.variables, as_Add=False) for term in terms)
    return sympy.Add(*(factor * mean.of(rest).doit() for factor, rest in split if factor != 0))


def _composed(function: type[sympy.Function], inner: Laurent, terms: int) -> Laurent:
    if any(not vanishes(inner.coefficient(power)) for power in range(inner.order, 0)):
        raise NoExpansionError
    known = min(terms + 1, inner.end)
    derivative = function(sum(inner.coefficient(power) * W**power for power in range(known)))
    coefficients = []
    for power in range(known):
        coefficients.append(derivative.xreplace({W: 0}) / sympy.factorial(power))
        derivative = derivative.diff(W)
    if not coefficients or any(c.has(sympy.nan, sympy.zoo, sympy.DiracDelta) for c in coefficients):
        raise NoExpansionError
    return Laurent(0, coefficients)
