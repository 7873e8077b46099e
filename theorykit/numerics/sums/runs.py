"""A sum as runs of terms numbered from 1, each with a formula that is smooth in that number.

Some formulas are smooth on the whole numbers but oscillate between them, as k!! and 1/Γ(−k/2) do.
"""

from __future__ import annotations

import math

import sympy
from sympy import Expr, S

from theorykit.formulas.structure import linear_form
from theorykit.numerics.nodes import with_nodes_hidden

_LONGEST_PERIOD = 6


def runs(
    term: Expr, k: sympy.Symbol, low: Expr, high: Expr, j: sympy.Symbol
) -> list[tuple[Expr, float]]:
    """The formula in j and the length of each run. The ends are whole numbers or infinite."""
    term, nodes = with_nodes_hidden(term)
    # Where no term sits on a jump, its point mass adds nothing. `smooth_beside` tests that.
    term = term.replace(sympy.DiracDelta, lambda *_: S.Zero).replace(sympy.factorial2, _by_gamma)
    term = term.replace(lambda x: x.is_Pow and x.base == 0, _power_of_zero).xreplace(nodes)
    if low.is_finite and high.is_finite:
        return [(term.xreplace({k: low + j - 1}), max(int(high - low) + 1, 0))]
    if low.is_finite:
        return _reflected(term, k, low, j) or [(term.xreplace({k: low + j - 1}), math.inf)]
    indices = [high + 1 - j] if high.is_finite else [j, 1 - j]
    return [(term.xreplace({k: index}), math.inf) for index in indices]


def with_one_sign(term: Expr, j: sympy.Symbol) -> Expr:
    """The term with its powers of negative numbers as one (−1)^j, or none if their signs cancel."""
    factors, turns = [], S.Zero
    for factor in sympy.Mul.make_args(term):
        base, power = factor.as_base_exp()
        slope, start = linear_form(power, (j,)), power.xreplace({j: S.Zero})
        if base.is_negative and slope and slope[0].is_Integer and start.is_Integer:
            factor, turns = (-base) ** power * (-1) ** int(start % 2), turns + slope[0]
        factors.append(factor)
    return sympy.Mul(*factors) * S.NegativeOne ** (j * (turns % 2))


def _power_of_zero(power: sympy.Pow) -> Expr:
    return sympy.Piecewise((0, power.exp > 0), (1 / sympy.Heaviside(power.exp, 1), True))


def _by_gamma(n: Expr) -> Expr:
    """n!! as a function that is smooth between the even numbers, or between the odd ones."""
    if n.is_even is None:
        return sympy.factorial2(n)
    return 2 ** (n / 2) * sympy.gamma(n / 2 + 1) * (1 if n.is_even else sympy.sqrt(2 / sympy.pi))


def _reflected(term: Expr, k: sympy.Symbol, low: Expr, j: sympy.Symbol) -> list[tuple[Expr, float]]:
    """With 1/Γ(x) = Γ(1 − x) sin(πx)/π once x < 0, in runs on which the sine only changes sign."""
    term = term.replace(
        lambda x: isinstance(x, sympy.binomial) and x.args[0].is_integer is False,
        lambda x: x.rewrite(sympy.gamma),
    )
    factors, falling = sympy.Mul.make_args(term), {}
    for base, power in (factor.as_base_exp() for factor in factors):
        if isinstance(base, sympy.gamma) and power.is_Integer and power < 0:
            slope, start = linear_form(base.args[0], (k,)), base.args[0].xreplace({k: S.Zero})
            if slope and slope[0].is_Rational and slope[0] < 0 and start.is_Rational:
                falling[base] = slope[0], start
    period = math.lcm(*(slope.q for slope, _ in falling.values()))
    # The even and the odd terms of an alternating series need not converge apart.
    alternates = any(x.base == -1 for x in term.atoms(sympy.Pow))
    if not falling or period > _LONGEST_PERIOD or (period > 1 and alternates):
        return []
    first = max(low, *(sympy.ceiling(-start / slope) for slope, start in falling.values()))
    found: list[tuple[Expr, float]] = [(term.xreplace({k: low + j - 1}), int(first - low))]
    for start in range(first, first + period):
        images = {}
        for gamma, (slope, _) in falling.items():
            x = gamma.args[0]
            sine = sympy.sin(sympy.pi * x.xreplace({k: S(start)}))
            images[gamma] = sine * sympy.gamma(1 - x) / sympy.pi, int(slope * period)
        formula, turns = S.One, 0
        for factor in factors:
            base, power = factor.as_base_exp()
            reciprocal, rate = images.get(base, (None, 0))
            formula *= factor if reciprocal is None else reciprocal**-power
            turns += rate * power if rate else 0
        sign = S.NegativeOne ** (j - 1) if turns % 2 else 1
        found.append((sign * formula.xreplace({k: start + period * (j - 1)}), math.inf))
    return found
