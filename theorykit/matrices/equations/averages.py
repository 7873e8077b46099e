"""Discrete distributions, and averages over them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import sympy

from theorykit import limits
from theorykit.errors import InputError
from theorykit.formulas.numbers import exact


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
    """(value, share) pairs, from a mapping of values to shares or a list of equally likely values."""
    if isinstance(source, str) or not (isinstance(source, Iterable) and hasattr(source, "__len__")):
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
    shares: dict[sympy.Expr, sympy.Expr] = {}
    for given_value, given_share in pairs:
        value, share = exact(given_value, f"A value in {name}"), exact(given_share, f"A share in {name}")
        if value.is_infinite:
            raise InputError(f"The values in {name} must be finite.")
        Requirement(share, f"A share in {name}").check(share)
        shares[value] = shares.get(value, 0) + share
    total = sympy.Add(*shares.values())
    if sympy.cancel(total - 1) != 0:
        raise InputError(f"The shares in {name} add up to {total}, not to 1. Give them as fractions.")
    return sympy.Tuple(*(pair for pair in shares.items() if pair[1] != 0))


def share_requirements(pairs: sympy.Tuple) -> Iterator[Requirement]:
    """What can be asked of symbolic shares only when they get values."""
    return (Requirement(share, f"The share {share}") for _, share in pairs if share.free_symbols)


class DiscreteMean(sympy.Expr):
    """The mean of `integrand` over a `variable` with these (value, share) pairs, kept for display."""

    is_commutative = True

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        integrand, variable, pairs = self.args
        return integrand.free_symbols - {variable} | pairs.free_symbols

    def _sympystr(self, printer: Any) -> str:
        return f"E[{printer._print(self.args[0])}, {printer._print(self.args[1])}]"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        integrand, variable = map(printer._print, self.args[:2])
        power = f"^{{{exp}}}" if exp else ""
        return rf"\mathbb{{E}}_{{{variable}}}\left[{integrand}\right]{power}"


def written_out(expr: sympy.Expr) -> sympy.Expr:
    """`expr` with each DiscreteMean as a sum."""

    def as_sum(mean: DiscreteMean) -> sympy.Expr:
        integrand, variable, pairs = mean.args
        inner = written_out(integrand)
        return sympy.Add(*(share * inner.xreplace({variable: value}) for value, share in pairs))

    if (terms := _terms(expr)) > limits.DISTRIBUTION_VALUES:
        raise InputError(
            f"An average has {terms:,} terms, past the limit of {limits.DISTRIBUTION_VALUES:,}. "
            "Group nearby values."
        )
    return expr.xreplace({mean: as_sum(mean) for mean in _outermost(expr)})


def _outermost(expr: sympy.Basic) -> set[DiscreteMean]:
    return {expr} if isinstance(expr, DiscreteMean) else set().union(*map(_outermost, expr.args))


def _terms(expr: sympy.Expr) -> int:
    return max((len(mean.args[2]) * _terms(mean.args[0]) for mean in _outermost(expr)), default=1)
