"""Means over finitely many points, as a Tape takes them or written out as sums."""

from __future__ import annotations

import sympy

from theorykit import limits
from theorykit.errors import InputError
from theorykit.numerics.means import DiscreteMean, Mean
from theorykit.numerics.nodes import Node


def for_tape(expr: sympy.Expr) -> sympy.Expr:
    """`expr` with the means that a Tape takes as arrays, each in a variable of its own."""

    def prepared(mean: Mean) -> sympy.Expr:
        if not isinstance(mean, DiscreteMean) or mean.integrand.has(Mean, Node):
            return written_out(mean)
        own = {v: sympy.Dummy(v.name, dummy_index=hash(mean.args[1:])) for v in mean.variables}
        return DiscreteMean(mean.integrand.xreplace(own), mean.variables.xreplace(own), mean.pairs)

    return expr.xreplace({mean: prepared(mean) for mean in outermost_means(expr)})


def written_out(expr: sympy.Expr) -> sympy.Expr:
    """`expr` with each DiscreteMean as a sum."""

    def as_sum(mean: Mean) -> sympy.Expr:
        mean = mean.of(written_out(mean.integrand))
        return mean.as_sum() if isinstance(mean, DiscreteMean) else mean

    if (terms := _terms(expr)) > limits.DISTRIBUTION_VALUES:
        raise InputError(
            f"An average has {terms:,} terms, past the limit of {limits.DISTRIBUTION_VALUES:,}. "
            "Group nearby values."
        )
    return expr.xreplace({mean: as_sum(mean) for mean in outermost_means(expr)})


def outermost_means(expr: sympy.Basic) -> set[Mean]:
    return {expr} if isinstance(expr, Mean) else set().union(*map(outermost_means, expr.args))


def _terms(expr: sympy.Expr) -> int:
    counts = (
        (len(mean.pairs) if isinstance(mean, DiscreteMean) else 1) * _terms(mean.integrand)
        for mean in outermost_means(expr)
    )
    return max(counts, default=1)
