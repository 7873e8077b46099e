"""Discrete distributions, and averages over them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import sympy

from theorykit import limits
from theorykit.errors import InputError
from theorykit.formulas.numbers import exact
from theorykit.numerics.means import DiscreteMean
from theorykit.numerics.nodes import Node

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


def distribution(source: object, name: str) -> sympy.Tuple:
    """(value, share) pairs in order, from a mapping of values to shares or a list of values."""
    if isinstance(source, str | set | frozenset) or not isinstance(source, Collection):
        raise InputError(f"{name} must map each value to its share, as in {{1: '1/2', 2: '1/2'}}.")
    if getattr(source, "ndim", 1) != 1:
        raise InputError(f"{name} must be a flat list of values, or map each value to its share.")
    count = limits.whole_number(
        len(source), f"The number of values in {name}", least=1, most=limits.DISTRIBUTION_VALUES
    )
    if isinstance(source, Mapping):
        return weighted(source.items(), name)
    return weighted(((value, sympy.Rational(1, count)) for value in source), name)


def weighted(pairs: Iterable[tuple[object, object]], name: str) -> sympy.Tuple:
    """The distribution with these (value, share) pairs, in which a value may repeat."""
    read, rounding = [], 0.0
    for given_value, given_share in pairs:
        if isinstance(given_share, float | np.floating):
            rounding += _ULPS * float(np.finfo(type(given_share)).eps)
        value, share = (
            exact(given_value, f"A value in {name}"),
            exact(given_share, f"A share in {name}"),
        )
        if value.is_infinite:
            raise InputError(f"The values in {name} must be finite.")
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


def mean_over(integrand: sympy.Expr, variable: sympy.Symbol, pairs: sympy.Tuple) -> DiscreteMean:
    """The mean over one variable with these (value, share) pairs."""
    points = merged(((value,), share) for value, share in pairs)
    return DiscreteMean(integrand, sympy.Tuple(variable), points)


def for_tape(expr: sympy.Expr) -> sympy.Expr:
    """`expr` with the means that a Tape takes as arrays, each in a variable of its own."""

    def prepared(mean: DiscreteMean) -> sympy.Expr:
        if mean.integrand.has(DiscreteMean, Node):
            return written_out(mean)
        own = {v: sympy.Dummy(v.name, dummy_index=hash(mean.args[1:])) for v in mean.variables}
        return DiscreteMean(mean.integrand.xreplace(own), mean.variables.xreplace(own), mean.pairs)

    return expr.xreplace({mean: prepared(mean) for mean in outermost_means(expr)})


def written_out(expr: sympy.Expr) -> sympy.Expr:
    """`expr` with each DiscreteMean as a sum."""

    def as_sum(mean: DiscreteMean) -> sympy.Expr:
        terms = zip(mean.shares(), mean.at_each_point(written_out(mean.integrand)), strict=True)
        return sympy.Add(*(share * term for share, term in terms))

    if (terms := _terms(expr)) > limits.DISTRIBUTION_VALUES:
        raise InputError(
            f"An average has {terms:,} terms, past the limit of {limits.DISTRIBUTION_VALUES:,}. "
            "Group nearby values."
        )
    return expr.xreplace({mean: as_sum(mean) for mean in outermost_means(expr)})


def outermost_means(expr: sympy.Basic) -> set[DiscreteMean]:
    return (
        {expr} if isinstance(expr, DiscreteMean) else set().union(*map(outermost_means, expr.args))
    )


def _terms(expr: sympy.Expr) -> int:
    return max(
        (len(mean.pairs) * _terms(mean.integrand) for mean in outermost_means(expr)), default=1
    )
