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
    """Whether a square `term` is its own transpose, whatever the matrices and names in it.

    Square matrices stand for all shapes, which they hold as blocks. That needs a ridge in each
    inverse, or a projection X (XᵀX)⁻¹ Xᵀ would pass for the identity.
    """
    point, identity = ModularPoint(), np.eye(_SIDE, dtype=int).astype(object)
    ridge = identity * point.draw()

    def product(left: Array, right: Array) -> Array:
        return left @ right % PRIME

    @functools.cache
    def value(part: Term) -> Array:
        operands = [value(operand) for operand in part.operands]
        match part.kind:
            case "scalar":
                return identity * point(part.detail)
            case "transpose":
                return operands[0].T
            case "sum":
                return sum(operands[1:], operands[0]) % PRIME
            case "product":
                return functools.reduce(product, operands)
            case "power" if part.is_random:
                base = _inverse(operands[0] + ridge) if part.detail < 0 else operands[0]
                return functools.reduce(product, [base] * abs(int(part.detail)), identity)
        entries = np.array([[point.draw() for _ in range(_SIDE)] for _ in range(_SIDE)])
        return entries if part.is_random else entries * identity

    return bool((value(term) == value(term).T).all())


def _inverse(matrix: Array) -> Array:
    """Gauss–Jordan elimination. The ridge keeps every pivot from 0."""
    work = np.concatenate([matrix, np.eye(_SIDE, dtype=int)], axis=1)
    for column in range(_SIDE):
        row = work[column] * reciprocal(work[column, column]) % PRIME
        work = (work - np.outer(work[:, column], row)) % PRIME
        work[column] = row
    return work[:, _SIDE:]
