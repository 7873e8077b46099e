"""Laurent series of formulas, by the arithmetic of their coefficients.

SymPy's `series` expands every coefficient, and takes minutes once there are a dozen constants.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import sympy

# Extra terms to try, since division by a pole and cancellation both shorten a series.
_SPARE_TERMS = 3


class NoExpansionError(ValueError):
    """The expression is no power series, or more terms are needed to find its first."""


class Laurent(NamedTuple):
    """w**order times the sum of coefficients[k] w**k; what comes after the last is unknown."""

    order: int
    coefficients: list[sympy.Expr]

    @property
    def end(self) -> int:
        return self.order + len(self.coefficients)

    def coefficient(self, power: int) -> sympy.Expr:
        if power >= self.end:
            raise NoExpansionError
        return self.coefficients[power - self.order] if power >= self.order else sympy.S.Zero

    def without_leading_zeros(self, vanishes: Callable[[sympy.Expr], bool]) -> Laurent:
        for skipped, coefficient in enumerate(self.coefficients):
            if not vanishes(coefficient):
                return Laurent(self.order + skipped, self.coefficients[skipped:])
        raise NoExpansionError


class LaurentExpander:
    """Expands sums, products and powers in `variable`. Subclasses add other functions."""

    def __init__(self, variable: sympy.Symbol) -> None:
        self.variable = variable
        self._known: dict[tuple[sympy.Expr, int], Laurent] = {}

    def __call__(self, expr: sympy.Expr, terms: int) -> Laurent:
        """The expansion, from this many terms of each part."""
        if (expr, terms) not in self._known:
            self._known[expr, terms] = self._expanded(expr, terms)
        return self._known[expr, terms]

    def vanishes(self, coefficient: sympy.Expr) -> bool:
        return bool(coefficient.is_zero)

    def tidy(self, coefficient: sympy.Expr) -> sympy.Expr:
        return coefficient

    def of_function(self, expr: sympy.Expr, terms: int) -> Laurent:
        raise NoExpansionError

    def _expanded(self, expr: sympy.Expr, terms: int) -> Laurent:
        padding = [sympy.S.Zero] * (terms - 1)
        if expr == self.variable:
            return Laurent(1, [sympy.S.One, *padding])
        if not expr.has(self.variable):
            return Laurent(0, [expr, *padding])
        if expr.is_Add:
            return _sum([self(term, terms) for term in expr.args])
        if expr.is_Mul:
            return functools.reduce(_product, (self(factor, terms) for factor in expr.args))
        if expr.is_Pow and expr.exp.is_Rational:
            return self._power(
                self(expr.base, terms).without_leading_zeros(self.vanishes), expr.exp
            )
        return self.of_function(expr, terms)

    def _power(self, base: Laurent, exponent: sympy.Rational) -> Laurent:
        """By the recurrence that f g′ = exponent f′ g gives for g = f**exponent."""
        f, order = base.coefficients, base.order * exponent
        if not order.is_Integer:
            raise NoExpansionError
        # Plain multiplication avoids dividing by f[0].
        if exponent.is_Integer and 0 < exponent <= len(f):
            return functools.reduce(_product, [base] * int(exponent))
        g = [f[0] ** exponent]
        for k in range(1, len(f)):
            parts = ((exponent * j - (k - j)) / k * f[j] * g[k - j] for j in range(1, k + 1))
            g.append(self.tidy(sympy.Add(*parts) / f[0]))
        return Laurent(int(order), g)


def _sum(terms: list[Laurent]) -> Laurent:
    first, end = min(term.order for term in terms), min(term.end for term in terms)
    sums = [sympy.Add(*(term.coefficient(k) for term in terms)) for k in range(first, end)]
    while sums and sums[0] == 0:
        sums.pop(0)
    return Laurent(end - len(sums), sums)


def _product(left: Laurent, right: Laurent) -> Laurent:
    a, b = left.coefficients, right.coefficients
    sums = [sympy.Add(*(a[j] * b[k - j] for j in range(k + 1))) for k in range(min(len(a), len(b)))]
    return Laurent(left.order + right.order, sums)


def power_series(expr: sympy.Expr, offset: sympy.Symbol, terms: int) -> sympy.Expr | None:
    """The powers of a positive `offset` below `terms`, or None if this method cannot find them."""
    for spare in range(_SPARE_TERMS + 1):
        try:
            series = LaurentExpander(offset)(expr, terms + spare)
            return sympy.Add(
                *(series.coefficient(k) * offset**k for k in range(series.order, terms))
            )
        except NoExpansionError:
            continue
    return None
