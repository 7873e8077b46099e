"""Where a polynomial with rational coefficients changes sign.

The points are isolated in exact arithmetic, so that none is missed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import sympy

from theorykit.formulas.number_types import Context, Number
from theorykit.numerics.roots import find_root


def sign_changes(polynomial: sympy.Poly, ctx: Context) -> list[Number]:
    """Its real roots of odd multiplicity, rising, to the precision of `ctx`."""
    odd = (factor for factor, power in polynomial.sqf_list()[1] if power % 2)
    simple = sympy.prod(odd, start=polynomial.one)
    brackets = simple.intervals(sqf=True, fast=True)
    # A rational root has a bracket of no width, and may also be an end of its neighbour's.
    for root in (low for low, high in brackets if low == high):
        simple = simple.quo(sympy.Poly(simple.gen - root, simple.gen, domain=sympy.QQ))
    form = exact_form(simple.all_coeffs(), ctx)
    ends = ([ctx.mpf(end.p) / end.q for end in bracket] for bracket in brackets)
    return [a if a == b else find_root(form, a, b, ctx, scale=0).value for a, b in ends]


def exact_form(coefficients: Sequence[sympy.Rational], ctx: Context) -> Callable[[Number], Number]:
    """The polynomial with these coefficients, the highest first, rounded only at the end."""
    scale = math.lcm(*(int(c.denominator) for c in coefficients))
    whole = [ctx.convert(int(c.numerator) * (scale // int(c.denominator))) for c in coefficients]

    def at(x: Number) -> Number:
        total = ctx.zero
        for coefficient in whole:
            total = ctx.fadd(ctx.fmul(total, x, exact=True), coefficient, exact=True)
        return total / scale

    return at
