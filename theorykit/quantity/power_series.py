"""Series of sums, products and powers, by the arithmetic of their coefficients.

SymPy expands every coefficient, and takes minutes once there are a dozen unknown constants.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import sympy

# Coefficients beyond those asked for, which poles and cancellation use up.
_SPARE_TERMS = 3


class _Series(NamedTuple):
    """Σ coefficients[k] offset^(lowest + k), with nothing known from the power `end` on."""

    lowest: int
    coefficients: tuple[sympy.Expr, ...]

    @property
    def end(self) -> int:
        return self.lowest + len(self.coefficients)

    def at(self, power: int) -> sympy.Expr:
        return self.coefficients[power - self.lowest] if power >= self.lowest else sympy.S.Zero


class _NotAPowerSeriesError(Exception):
    pass


def power_series(expr: sympy.Expr, offset: sympy.Symbol, terms: int) -> sympy.Expr | None:
    """The powers of a positive `offset` below `terms`, or None if this method cannot find them."""
    for spare in range(_SPARE_TERMS + 1):
        try:
            series = _expanded(expr, offset, terms + spare)
        except _NotAPowerSeriesError:
            continue
        if series.end >= terms:
            return sympy.Add(*(series.at(k) * offset**k for k in range(series.lowest, terms)))
    return None


def _expanded(expr: sympy.Expr, offset: sympy.Symbol, length: int) -> _Series:
    zeros = (sympy.S.Zero,) * (length - 1)

    @functools.cache
    def expand(part: sympy.Expr) -> _Series:
        if part == offset:
            return _Series(1, (sympy.S.One, *zeros))
        if not part.has(offset):
            return _Series(0, (part, *zeros))
        if part.is_Add:
            return _sum([expand(term) for term in part.args])
        if part.is_Mul:
            return functools.reduce(_product, map(expand, part.args))
        if part.is_Pow and part.exp.is_Rational:
            return _power(expand(part.base), part.exp)
        raise _NotAPowerSeriesError

    return expand(expr)


def _sum(terms: list[_Series]) -> _Series:
    lowest, end = min(term.lowest for term in terms), min(term.end for term in terms)
    coefficients = [sympy.Add(*(term.at(k) for term in terms)) for k in range(lowest, end)]
    while coefficients and coefficients[0] == 0:
        coefficients.pop(0)
    return _Series(end - len(coefficients), tuple(coefficients))


def _product(left: _Series, right: _Series) -> _Series:
    a, b = left.coefficients, right.coefficients
    coefficients = (
        sympy.Add(*(a[j] * b[k - j] for j in range(k + 1))) for k in range(min(len(a), len(b)))
    )
    return _Series(left.lowest + right.lowest, tuple(coefficients))


def _power(base: _Series, exponent: sympy.Rational) -> _Series:
    """From the recurrence that a b′ = exponent × a′ b gives for b = a^exponent."""
    a, lowest = base.coefficients, base.lowest * exponent
    if not (a and lowest.is_Integer) or a[0].is_zero:
        raise _NotAPowerSeriesError
    if exponent.is_Integer and 0 < exponent <= len(a):  # This divides by nothing.
        return functools.reduce(_product, [base] * int(exponent))
    b = [a[0] ** exponent]
    for k in range(1, len(a)):
        parts = ((exponent * j - (k - j)) / k * a[j] * b[k - j] for j in range(1, k + 1))
        b.append(sympy.Add(*parts) / a[0])
    return _Series(int(lowest), tuple(b))
