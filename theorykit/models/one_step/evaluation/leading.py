"""Leading terms c·ε^k as ε → 0. They add exactly as long as nothing cancels."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

import sympy

# A SymPy expression, a Decimal, a NumPy array, or a Leading term of one of these.
Value = Any


@dataclass(frozen=True)
class LeadingTerm:
    """coefficient·ε^order. A positive order tends to 0, a negative one to infinity."""

    coefficient: Value
    order: Fraction | int

    __array_ufunc__ = None

    def _lifted(self, other: Value) -> LeadingTerm:
        if isinstance(other, LeadingTerm):
            return other
        # A bare int would turn into a float at the first division.
        return LeadingTerm(other * self.coefficient**0 if isinstance(other, int) else other, 0)

    def __add__(self, other: Value) -> LeadingTerm:
        term = self._lifted(other)
        if self.order == term.order:
            return LeadingTerm(self.coefficient + term.coefficient, self.order)
        return self if self.order < term.order else term

    def __mul__(self, other: Value) -> LeadingTerm:
        factor = self._lifted(other)
        return LeadingTerm(self.coefficient * factor.coefficient, self.order + factor.order)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Value) -> LeadingTerm:
        return self * self._lifted(other) ** -1

    def __rtruediv__(self, other: Value) -> LeadingTerm:
        return self**-1 * other

    def __pow__(self, degree: int) -> LeadingTerm:
        return LeadingTerm(self.coefficient**degree, self.order * degree)


def order(value: Value) -> Fraction | int:
    """The power of ε in `value`."""
    return value.order if isinstance(value, LeadingTerm) else 0


def plain(value: Value) -> Value:
    """The limit of a `value` that does not diverge."""
    if not isinstance(value, LeadingTerm):
        return value
    return 0 * value.coefficient**0 if value.order > 0 else value.coefficient


def root(value: Value, degree: int = 2) -> Value:
    """The positive root of a positive `value`."""
    if isinstance(value, LeadingTerm):
        return LeadingTerm(root(value.coefficient, degree), Fraction(value.order, degree))
    if isinstance(value, sympy.Basic):
        return sympy.root(value, degree)
    if isinstance(value, Decimal):
        return value.sqrt() if degree == 2 else value ** (Decimal(1) / degree)
    return value ** (1 / degree)
