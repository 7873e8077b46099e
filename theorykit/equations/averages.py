"""Means over finitely many points, as a Tape takes them or written out as sums."""

from __future__ import annotations

import sympy

from theorykit import limits
from theorykit.distributions.reading import listed as distribution  # noqa: F401
from theorykit.distributions.shares import (  # noqa: F401
    Requirement,
    merged,
    share_requirements,
    weighted,
)
from theorykit.errors import InputError
from theorykit.numerics.means import DiscreteMean
from theorykit.numerics.nodes import Node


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
