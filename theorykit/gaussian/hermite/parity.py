"""Even and odd parts that are polynomials, as the odd part z/2 of softplus is."""

from __future__ import annotations

import sympy

from theorykit.formulas.symbols import Z
from theorykit.gaussian.hermite.polynomials import is_polynomial, line
from theorykit.gaussian.rules.mirror import elementary_mirror_sum
from theorykit.gaussian.rules.regions import Slab, Splitter
from theorykit.gaussian.rules.work import NoRuleError, OverBudgetError, Work


def plain_parity(expr: sympy.Expr) -> int | None:
    """0 if `expr` is written as an even function of z, and 1 if as an odd one."""
    sign = line().parity(expr)
    if not sign:
        mirrored = expr.xreplace({Z: -Z})
        sign = (mirrored == expr) - (mirrored == -expr)
    return {1: 0, -1: 1}.get(sign)


def polynomial_part(expr: sympy.Expr, parity: int) -> sympy.Expr | None:
    """The even (0) or odd (1) part of `expr`, if algebra shows it to be a polynomial."""
    if (own := plain_parity(expr)) is not None:
        return sympy.S.Zero if own != parity or expr == 0 else None
    space, work = line(), Work()

    def part() -> sympy.Expr:
        splitter = Splitter(space, work)
        pieces = splitter.pieces(expr)
        mirrored = [(frozenset(Slab(s.slopes, -s.high, -s.low) for s in r), f) for r, f in pieces]
        formula, *others = {
            sympy.expand(elementary_mirror_sum(here, (-1) ** parity * there, space, work) / 2)
            for _, (here, there) in splitter.joint([pieces, mirrored])
        }
        if others:
            raise NoRuleError
        return formula

    try:
        found = work.by_cases(part)
    except (NoRuleError, OverBudgetError):
        return None
    return found if is_polynomial(found) else None
