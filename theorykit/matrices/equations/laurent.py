"""The first terms of an expression in a small variable w.

SymPy's `series` takes seconds on a nested fraction, and cannot look inside an average.
"""

from __future__ import annotations

import functools
import random
from typing import NamedTuple

import sympy

from theorykit.gaussian.node import Expectation
from theorykit.quantity.slopes import close_nodes

W = sympy.Dummy("w", positive=True)


class NoExpansionError(ValueError):
    """The expression is no power series, or more terms are needed to find its first."""


class Laurent(NamedTuple):
    """w**order times the sum of coefficients[k] w**k; what comes after the last is unknown."""

    order: int
    coefficients: list[sympy.Expr]

    def coefficient(self, power: int) -> sympy.Expr:
        if power - self.order >= len(self.coefficients):
            raise NoExpansionError
        return self.coefficients[power - self.order] if power >= self.order else sympy.S.Zero

    def without_leading_zeros(self) -> Laurent:
        for skipped, coefficient in enumerate(self.coefficients):
            if not vanishes(coefficient):
                return Laurent(self.order + skipped, self.coefficients[skipped:])
        raise NoExpansionError


def vanishes(expr: sympy.Expr) -> bool:
    """Whether a rational function is 0, judged exactly at one point that is special for none."""
    draw = random.Random(0).randrange
    point = {s: sympy.Integer(draw(2**40, 2**41)) for s in sympy.ordered(expr.free_symbols)}
    if all(part.exp.is_Integer for part in expr.atoms(sympy.Pow)) and not expr.has(sympy.Function):
        return expr.xreplace(point) == 0
    return sympy.expand(expr) == 0


def laurent(expr: sympy.Expr, terms: int) -> Laurent:
    """The expansion in W, from this many terms of each part."""
    padding = [sympy.S.Zero] * (terms - 1)
    if expr == W or not expr.has(W):
        return Laurent(1, [sympy.S.One, *padding]) if expr == W else Laurent(0, [expr, *padding])
    if expr.is_Add:
        parts = [laurent(term, terms) for term in expr.args]
        first = min(part.order for part in parts)
        last = min(part.order + len(part.coefficients) for part in parts)
        sums = [sympy.Add(*(part.coefficient(k) for part in parts)) for k in range(first, last)]
        return Laurent(first, sums)
    if expr.is_Mul:
        return functools.reduce(_product, (laurent(factor, terms) for factor in expr.args))
    if expr.is_Pow and expr.exp.is_Rational:
        return _power(laurent(expr.base, terms).without_leading_zeros(), expr.exp)
    if isinstance(expr, Expectation) and not expr.covariance.has(W):
        order, inside = laurent(expr.integrand, terms)
        return Laurent(order, [close_nodes(Expectation(c, *expr.args[1:])) for c in inside])
    if isinstance(expr, sympy.Function) and len(expr.args) == 1:
        return _composed(expr.func, laurent(expr.args[0], terms + 1), terms)
    # Of a function with kinks only the limit is taken, which is enough to start a branch.
    if isinstance(expr, sympy.Max | sympy.Min):
        parts = [laurent(argument, terms + 1) for argument in expr.args]
        if all(part.order >= 0 for part in parts):
            return Laurent(0, [expr.func(*(part.coefficient(0) for part in parts))])
    raise NoExpansionError


def _product(left: Laurent, right: Laurent) -> Laurent:
    a, b = left.coefficients, right.coefficients
    sums = [sympy.Add(*(a[j] * b[k - j] for j in range(k + 1))) for k in range(min(len(a), len(b)))]
    return Laurent(left.order + right.order, sums)


def _power(base: Laurent, exponent: sympy.Rational) -> Laurent:
    """By the recurrence that f g' = exponent f' g gives for g = f**exponent."""
    if not (base.order * exponent).is_Integer:
        raise NoExpansionError
    f, g = base.coefficients, [base.coefficients[0] ** exponent]
    for k in range(1, len(f)):
        total = sympy.Add(*((exponent * j - (k - j)) * f[j] * g[k - j] for j in range(1, k + 1)))
        g.append(sympy.expand_mul(total / (k * f[0])))
    return Laurent(int(base.order * exponent), g)


def _composed(function: type[sympy.Function], inner: Laurent, terms: int) -> Laurent:
    if any(not vanishes(inner.coefficient(power)) for power in range(inner.order, 0)):
        raise NoExpansionError
    known = min(terms + 1, inner.order + len(inner.coefficients))
    derivative = function(sum(inner.coefficient(power) * W**power for power in range(known)))
    coefficients = []
    for power in range(known):
        coefficients.append(derivative.xreplace({W: 0}) / sympy.factorial(power))
        derivative = derivative.diff(W)
    if not coefficients or any(c.has(sympy.nan, sympy.zoo, sympy.DiracDelta) for c in coefficients):
        raise NoExpansionError
    return Laurent(0, coefficients)
