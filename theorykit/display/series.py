"""A truncated series in rising powers, with its remainder."""

from __future__ import annotations

import sympy

from theorykit.display.printer import OrderedSum, Remainder


def ascending(
    series: sympy.Expr, x: sympy.Symbol, point: sympy.Expr, order: int, *, has_logs: bool
) -> sympy.Expr:
    """The series in rising powers of x − point, or of 1/x, with its remainder; for display."""
    t = sympy.Dummy(positive=True)
    is_from_below = any(p.base == point - x for p in series.atoms(sympy.Pow))
    if point.is_infinite:
        small, inverse = sympy.sign(point) / x, sympy.sign(point) / t
    else:
        small, inverse = (point - x, point - t) if is_from_below else (x - point, point + t)

    def power(k: sympy.Expr) -> sympy.Expr:
        return sympy.Pow(small, k, evaluate=not small.is_Add or k in (0, 1))

    size = x**-order if point.is_infinite else power(sympy.Integer(order))
    rest = Remainder(size, sympy.Integer(has_logs))
    by_power: dict[sympy.Expr, sympy.Expr] = {}
    for term in _terms_in(series.xreplace({x: inverse}), t):
        powers = [f for f in sympy.Mul.make_args(term) if f.as_base_exp()[0] == t]
        k = sympy.Add(*(f.as_base_exp()[1] for f in powers))
        by_power[k] = by_power.get(k, sympy.S.Zero) + term / t**k
    if not all(k.is_Rational for k in by_power):
        return OrderedSum(series, rest)
    terms = []
    for k in sorted(k for k in by_power if by_power[k] != 0):
        factor = by_power[k].xreplace({t: small})
        if k == 0:
            terms += factor.as_ordered_terms()
        elif k > 0 and factor.has(sympy.Add, sympy.exp) and not point.is_infinite:
            # A long coefficient stands before its power.
            terms.append(sympy.Mul(factor, OrderedSum(power(k)), evaluate=False))
        else:
            terms.append(sympy.Mul(factor, power(k), evaluate=False))
    return OrderedSum(*terms, rest)


def _terms_in(expr: sympy.Expr, t: sympy.Symbol) -> list[sympy.Expr]:
    """The terms of `expr`, with only the sums that hold `t` multiplied out."""
    if expr.is_Add and expr.has(t):
        return [x for term in expr.args for x in _terms_in(term, t)]
    terms = [sympy.S.One]
    for factor in expr.args if expr.is_Mul else ():
        terms = [x * y for x in terms for y in _terms_in(factor, t)]
    return terms if expr.is_Mul else [expr]
