"""Even and odd parts that are polynomials, as the odd part z/2 of softplus is."""

from __future__ import annotations

import sympy

from theorykit.formulas.symbols import Z
from theorykit.gaussian.hermite.polynomials import is_polynomial, line
from theorykit.gaussian.rules import symmetry
from theorykit.gaussian.rules.regions import Splitter
from theorykit.gaussian.rules.work import NoRuleError, OverBudgetError, Work


def plain_parity(expr: sympy.Expr) -> int | None:
    """0 if `expr` is written as an even function of z, and 1 if as an odd one."""
    mirrored = expr.xreplace({Z: -Z})
    sign = symmetry.parity(expr, line()) or (mirrored == expr) - (mirrored == -expr)
    return {1: 0, -1: 1}.get(sign)


def polynomial_part(expr: sympy.Expr, parity: int) -> sympy.Expr | None:
    """The even (0) or odd (1) part of `expr`, if algebra shows it to be a polynomial."""
    if (own := plain_parity(expr)) is not None:
        return sympy.S.Zero if own != parity or expr == 0 else None
    work = Work()

    def part() -> sympy.Expr:
        even = symmetry.elementary_even_part(Z**parity * expr, line(), work)
        pieces = Splitter(line(), work).pieces(even)
        formulas = {sympy.expand(formula / Z**parity) for _, formula in pieces}
        if len(formulas) > 1:
            raise NoRuleError
        return formulas.pop()

    try:
        found = work.by_cases(part)
    except (NoRuleError, OverBudgetError):
        return None
    return found if is_polynomial(found) else None
