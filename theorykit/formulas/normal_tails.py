"""Sums of error functions, written so that they keep their digits in the tails.

Φ(x) is stored as (1 + erf(x/√2))/2, which cancels for negative x. SymPy would turn the stable
erfc(−x/√2)/2 straight back into a difference, so each evaluator rewrites a sum just before use.
"""

from __future__ import annotations

from collections import defaultdict

import sympy
from sympy import Expr, S

from theorykit.caching import cached


@cached(1024)
def with_tails(expr: sympy.Add) -> Expr:
    """The sum with c (1 ± erf x) written as c erfc(∓x), wherever its terms allow that."""
    if not any(isinstance(f, sympy.erf | sympy.erfc) for t in expr.args for f in (t, *t.args)):
        return expr
    # For each common factor: its own coefficient, and that of its product with each erf.
    constants: dict[Expr, Expr] = defaultdict(lambda: S.Zero)
    weights: dict[Expr, dict[Expr, Expr]] = defaultdict(lambda: defaultdict(lambda: S.Zero))
    terms: dict[Expr, list[Expr]] = defaultdict(list)
    for term in expr.args:
        number, rest = term.as_coeff_Mul()
        factors = sympy.Mul.make_args(rest)
        calls = [f for f in factors if isinstance(f, sympy.erf | sympy.erfc)]
        common = sympy.Mul(*(f for f in factors if f is not calls[0])) if len(calls) == 1 else rest
        terms[common].append(term)
        if len(calls) != 1 or isinstance(calls[0], sympy.erfc):
            constants[common] += number
        if len(calls) == 1:
            weights[common][calls[0].args[0]] += number * (-1) ** isinstance(calls[0], sympy.erfc)
    rewritten, is_changed = [], False
    for common, own in terms.items():
        constant, shares = constants[common], weights[common]
        if len(own) > 1 and constant and abs(constant) == sum(map(abs, shares.values())):
            sign, is_changed = sympy.sign(constant), True
            rewritten += [
                sign
                * abs(share)
                * common
                * sympy.erfc(-sign * sympy.sign(share) * x, evaluate=False)
                for x, share in shares.items()
            ]
        else:
            rewritten += own
    return sympy.Add(*rewritten) if is_changed else expr


def tail_of(expr: sympy.Basic) -> tuple[Expr, Expr] | None:
    """(c, x) if `expr` is c erfc(x) for a number c, however it is written."""
    number, rest = (with_tails(expr) if expr.is_Add else expr).as_coeff_Mul()
    return (number, rest.args[0]) if isinstance(rest, sympy.erfc) else None


def divides_by_a_tail(expr: sympy.Basic) -> bool:
    """Whether `expr` is a ratio like φ(x)/Φ(−x), which stays moderate while its parts underflow."""
    return bool(expr.is_Mul) and any(
        f.is_Pow and f.exp.is_Integer and f.exp < 0 and tail_of(f.base) for f in expr.args
    )
