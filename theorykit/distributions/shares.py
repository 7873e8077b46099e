"""Values with their shares, and what is required of the shares."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import sympy

from theorykit.errors import InputError
from theorykit.reading.numbers import exact

# Float shares may miss a total of 1 by this many roundings each, and by this much in all.
_ULPS, _MOST_ROUNDING = 2, 1e-5


class Requirement(NamedTuple):
    """An expression that must not be negative (or, if `strict`, must be positive)."""

    expr: sympy.Expr
    what: str
    strict: bool = False

    @property
    def rule(self) -> str:
        return f"{self.what} must {'be positive' if self.strict else 'not be negative'}"

    def check(self, value: sympy.Expr) -> None:
        if value.is_extended_negative or (self.strict and value.is_zero):
            raise InputError(f"{self.rule}, but is {value}.")


def weighted(pairs: Iterable[tuple[object, object]], name: str) -> sympy.Tuple:
    """The distribution with these (value, share) pairs, in which a value may repeat."""
    return with_shares(((exact_point(value, name), share) for value, share in pairs), name)


def exact_point(value: object, name: str) -> sympy.Basic:
    """One value of a distribution: a number, or a Tuple of numbers that are drawn together."""
    if isinstance(value, tuple | list | sympy.Tuple) or getattr(value, "ndim", 0) > 0:
        point = [exact(x, f"A value in {name}") for x in value]  # type: ignore[attr-defined]
    else:
        point = [exact(value, f"A value in {name}")]
    if any(x.is_infinite for x in point):
        raise InputError(f"The values in {name} must be finite.")
    if not point:
        raise InputError(f"A value in {name} is empty.")
    return point[0] if len(point) == 1 else sympy.Tuple(*point)


def with_shares(pairs: Iterable[tuple[sympy.Basic, object]], name: str) -> sympy.Tuple:
    """The pairs with exact shares, which must add up to 1. Those with the share 0 are left out."""
    read, rounding = [], 0.0
    for value, given_share in pairs:
        if isinstance(given_share, float | np.floating):
            rounding += _ULPS * float(np.finfo(type(given_share)).eps)
        share = exact(given_share, f"A share in {name}")
        Requirement(share, f"A share in {name}").check(share)
        read.append((value, share))
    total = sympy.Add(*(share for _, share in read))
    if total.is_Rational and 0 < abs(total - 1) <= min(rounding, _MOST_ROUNDING):
        read = [(value, share / total) for value, share in read]
    elif sympy.cancel(total - 1) != 0:
        raise InputError(
            f"The shares in {name} add up to {total}, not to 1. Give them as fractions."
        )
    return sympy.Tuple(*(pair for pair in read if pair[1] != 0))


def share_requirements(pairs: sympy.Tuple) -> Iterator[Requirement]:
    """What can be asked of symbolic shares only when they get values."""
    return (Requirement(share, f"The share {share}") for _, share in pairs if share.free_symbols)


def merged(pairs: Iterable[tuple[tuple[sympy.Expr, ...], sympy.Expr]]) -> sympy.Tuple:
    """The (values, share) pairs of a DiscreteMean, with each point listed once."""
    shares: dict[tuple[sympy.Expr, ...], sympy.Expr] = {}
    for values, share in pairs:
        shares[values] = shares.get(values, 0) + share
    return sympy.Tuple(*shares.items())
