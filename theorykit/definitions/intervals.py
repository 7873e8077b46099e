"""The intervals that users give for a parameter, and the one that it can lie in."""

from __future__ import annotations

import sympy

from theorykit.definitions.definition import Definition
from theorykit.errors import InputError
from theorykit.reading.numbers import exact

Interval = tuple[sympy.Expr, sympy.Expr]


def read_interval(ends: object, name: str) -> Interval:
    """A user's pair (low, high), whose ends may be infinite or formulas."""
    if not isinstance(ends, tuple | list) or len(ends) != 2:
        raise InputError(f"{name} must be a pair (low, high), not {ends!r}.")
    low, high = (exact(end, f"An end of {name[0].lower()}{name[1:]}") for end in ends)
    return low, high


def domain_of(definition: Definition, name: str) -> Interval:
    """The ends of the values that a parameter can have."""
    is_positive = any(x.name == name and x.is_positive for x in definition.expr.free_symbols)
    return definition.domain(name) or (sympy.S.Zero if is_positive else -sympy.oo, sympy.oo)


def finite_range(ends: object, name: str) -> Interval:
    """A user's range of a parameter, between two numbers."""
    interval = read_interval(ends, f"The range of {name}")
    if not all(end.is_number and end.is_finite is not False for end in interval):
        raise InputError(f"The range of {name} must lie between two finite numbers.")
    return interval


def require_in_domain(definition: Definition, name: str, interval: Interval) -> None:
    """Refuse a range that reaches outside the parameter's domain."""
    (low, high), (first, last) = interval, domain_of(definition, name)
    if (low - first).is_extended_negative or (last - high).is_extended_negative:
        raise InputError(f"{name} must stay between {first} and {last}. Narrow its range.")
