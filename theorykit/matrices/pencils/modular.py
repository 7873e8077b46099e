"""Identities of rational functions, tested exactly at a random point modulo a large prime.

An identity always passes. Anything else passes with a probability of about its degree over the
prime, below 1e-25.
"""

from __future__ import annotations

import functools
import math
import random

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.matrices.terms import Term
from theorykit.numerics.arithmetic import Array

PRIME = 10**30 + 57
# Matrices of side n satisfy no identity of degree below 2n, and those of least degree have (2n)!
# terms.
_SIDE = 4
_IDENTITY = np.eye(_SIDE, dtype=int).astype(object)


class ModularPoint:
    """A random value for every name, drawn when it is first needed and the same in each run."""

    def __init__(self) -> None:
        self._rng = random.Random(0)
        self._known: dict[sympy.Expr, int] = {}

    def draw(self) -> int:
        return self._rng.randrange(1, PRIME)

    def __call__(self, expr: sympy.Expr) -> int:
        """The value of `expr`. A part that is no rational function counts as a further name."""
        if expr not in self._known:
            self._known[expr] = self._value(expr) % PRIME
        return self._known[expr]

    def _value(self, expr: sympy.Expr) -> int:
        if expr.is_Rational and expr.p % PRIME and expr.q % PRIME:
            return expr.p * reciprocal(expr.q)
        if expr.is_Add or expr.is_Mul:
            return (sum if expr.is_Add else math.prod)(map(self, expr.args))
        if expr.is_Pow and expr.exp.is_Integer and self(expr.base):
            return pow(self(expr.base), int(expr.exp), PRIME)
        return 0 if expr == 0 else self.draw()


def reciprocal(number: int) -> int:
    return pow(number, -1, PRIME)


@cached(256)
def is_symmetric(term: Term) -> bool:
    """Whether a square `term` is its own transpose, whatever the matrices and names in it."""
    value = _SmallMatrices().value(term)
    return bool((value == value.T).all())


def commute(left: Term, right: Term) -> bool:
    """Whether two square terms commute, whatever the matrices and names in them."""
    a, b = map(_SmallMatrices().value, (left, right))
    return bool((_product(a, b) == _product(b, a)).all())


class _SmallMatrices:
    """A small random matrix for each one in a term.

    Square matrices stand for all shapes, which they hold as blocks. That needs a ridge in each
    inverse, or a projection X (XᵀX)⁻¹ Xᵀ would pass for the identity.
    """

    def __init__(self) -> None:
        self._point = ModularPoint()
        self._ridge = _IDENTITY * self._point.draw()
        self.value = functools.cache(self._value)

    def _value(self, term: Term) -> Array:
        operands = [self.value(operand) for operand in term.operands]
        match term.kind:
            case "scalar":
                return _IDENTITY * self._point(term.detail)
            case "transpose":
                return operands[0].T
            case "sum":
                return sum(operands[1:], operands[0]) % PRIME
            case "product":
                return functools.reduce(_product, operands)
            case "power" if term.detail.is_Integer:
                base = _inverse(operands[0] + self._ridge) if term.detail < 0 else operands[0]
                return functools.reduce(_product, [base] * abs(int(term.detail)), _IDENTITY)
            case "power" | "function":  # A resolvent stands for a function without a rule.
                shift = self._point(sympy.Symbol(f"#{term.detail}"))
                return _inverse(operands[0] + _IDENTITY * shift)
            case "pinv":
                (base,) = operands
                return _product(_inverse(base.T @ base + self._ridge), base.T)
        draw = self._point.draw
        entries = np.array([[draw() for _ in range(_SIDE)] for _ in range(_SIDE)], dtype=object)
        if term.kind == "wigner":
            return (entries + entries.T) % PRIME
        if term.kind == "haar" and term.shape[0] == term.shape[1]:
            # Cayley's transform of a skew matrix is orthogonal.
            skew = entries - entries.T
            return _product(_IDENTITY - skew, _inverse(_IDENTITY + skew))
        return entries if term.is_random else entries * _IDENTITY


def _product(left: Array, right: Array) -> Array:
    return left @ right % PRIME


def _inverse(matrix: Array) -> Array:
    """Gauss–Jordan elimination. The ridge keeps every pivot from 0."""
    work = np.concatenate([matrix, np.eye(_SIDE, dtype=int)], axis=1)
    for column in range(_SIDE):
        row = work[column] * reciprocal(work[column, column]) % PRIME
        work = (work - np.outer(work[:, column], row)) % PRIME
        work[column] = row
    return work[:, _SIDE:]
