"""Gaussian tails in limits and series, where SymPy fails on them or takes minutes.

Everything here is for a positive `offset` that tends to 0.
"""

from __future__ import annotations

import sympy
from sympy import Expr, S

from theorykit.formulas.complex_erf import erf_im, erf_re
from theorykit.formulas.functions import record_of, sympy_functions
from theorykit.formulas.special import RealFunction, bvn_cdf, owens_t

_REWRITTEN_LENGTH = 200
_TAILS = (*sympy_functions(lambda record: record.gaussian_tails), owens_t, bvn_cdf)
# Functions that grow or fall like a power at most, apart from the tails above.
_SLOW = (
    sympy.log, sympy.sin, sympy.cos, sympy.asin, sympy.acos, sympy.atan, sympy.asinh, sympy.Abs,
    sympy.sign, *_TAILS,
)  # fmt: skip


def without_flat_terms(expr: Expr, offset: sympy.Symbol) -> Expr:
    """`expr` without what vanishes faster than any power, as erfc(1/offset) does."""
    if not expr.has(sympy.exp, RealFunction, *_TAILS) or (growth := _growth(expr, offset)) is None:
        return expr

    def settled(part: Expr) -> Expr:
        if part.is_Add or part.is_Mul or (part.is_Pow and part.exp.is_Integer and part.exp > 0):
            return part.func(*map(settled, part.args))
        if isinstance(part, sympy.exp):
            order, sign = _escape(part.exp, offset)
            return S.Zero if sign < 0 and order > growth else part
        has_fixed_wave = isinstance(part, erf_re | erf_im) and not part.args[1].has(offset)
        for index in (0,) if has_fixed_wave else record_of(part).gaussian_tails:
            order, sign = _escape(part.args[index], offset)
            if sign and 2 * order > growth:
                return settled(
                    part.func(*part.args[:index], sign * S.Infinity, *part.args[index + 1 :])
                )
        return part

    return settled(expr)


def _escape(x: Expr, offset: sympy.Symbol) -> tuple[Expr, int]:
    """(p, sign) such that |x| = O(offset**−p) and x → sign·∞. The sign is 0 if that is unknown."""
    if not x.has(offset):
        return S.Zero, 0
    coefficient, power = x.leadterm(offset)
    if coefficient.has(offset) or not power.is_Rational:
        return S.Infinity, 0
    sign = 1 if coefficient.is_positive else -1 if coefficient.is_negative else 0
    return (-power, sign) if power < 0 else (S.Zero, 0)


def _growth(expr: Expr, offset: sympy.Symbol, *, is_inverted: bool = False) -> Expr | None:
    """A p such that |expr| ≤ exp(c offset**−p) for some c, or None if none is known.

    The value 0 means that it grows at most like a power of 1/offset.
    """
    if not expr.has(offset) or expr == offset:
        return S.Zero
    if isinstance(expr, sympy.exp):
        order, sign = _escape(expr.exp, offset)
        return S.Zero if sign < 0 and not is_inverted else order
    if expr.is_Pow and not expr.exp.has(offset):
        return _growth(expr.base, offset, is_inverted=is_inverted or not expr.exp.is_positive)
    if isinstance(expr, erf_re | erf_im):
        return 2 * _escape(expr.args[1], offset)[0]
    # A sum with a tail or an exponential may be smaller than any power, so no bound is known for
    # its reciprocal or its logarithm.
    if not (expr.is_Add or expr.is_Mul or isinstance(expr, _SLOW)):
        return None
    if is_inverted and any(f.has(offset) for f in expr.atoms(sympy.exp, RealFunction, *_TAILS)):
        return None
    is_inverted = is_inverted or isinstance(expr, sympy.log)
    orders = [_growth(part, offset, is_inverted=is_inverted) for part in expr.args]
    return None if None in orders else sympy.Max(*orders)


def series_at_zero(expr: Expr, offset: sympy.Symbol, terms: int) -> Expr:
    """The expansion, without the powers from `terms` on."""
    series = without_flat_terms(expr, offset).series(offset, 0, terms).removeO()
    if not series.has(sympy.erfc):
        return series
    powers = sympy.collect(series, offset, evaluate=False)
    return sympy.Add(*(power * _in_one_error_function(c) for power, c in powers.items()))


def _in_one_error_function(expr: Expr) -> Expr:
    """`expr` through erf alone if that is shorter, as erf + erfc is."""
    if not expr.has(sympy.erfc) or sympy.count_ops(expr) > _REWRITTEN_LENGTH:
        return expr
    rewritten = sympy.expand_mul(sympy.expand_multinomial(expr.rewrite(sympy.erfc, sympy.erf)))
    return min(expr, rewritten, key=sympy.count_ops)


def limit_at_zero(expr: Expr, offset: sympy.Symbol) -> Expr:
    """The limit, which may be left unevaluated."""
    return _in_one_error_function(_limit(without_flat_terms(expr, offset), offset))


def _limit(expr: Expr, offset: sympy.Symbol) -> Expr:
    """The limit. Φ₂ and T are continuous even where they have no series, so values are put in."""
    marks = {f: sympy.Dummy() for f in expr.atoms(owens_t, bvn_cdf) if f.has(offset)}
    plain = expr.xreplace(marks)
    if marks and plain.is_polynomial(*marks.values()):
        ends = [f.func(*(sympy.limit(x, offset, 0) for x in f.args)) for f in marks]
        terms = [
            (sympy.limit(coefficient, offset, 0), powers)
            for powers, coefficient in sympy.Poly(plain, *marks.values(), domain="EX").terms()
        ]
        parts = sympy.Tuple(*ends, *(c for c, powers in terms if any(powers)))
        if not parts.has(
            S.Infinity, S.NegativeInfinity, S.ComplexInfinity, S.NaN, sympy.AccumBounds
        ):
            return sympy.Add(*(c * sympy.Mul(*map(sympy.Pow, ends, powers)) for c, powers in terms))
    if marks:
        # SymPy's own limit does not see T(0, a) cancel an arctangent, and answers ∞.
        expr = expr.series(offset, 0, 1).removeO()
        if expr.has(S.NaN, S.ComplexInfinity):
            raise NotImplementedError
    return sympy.limit(expr, offset, 0)
