"""Integrals that a short table gives: powers times exponentials, and Euler's beta integrals."""

from __future__ import annotations

import itertools

import sympy
from sympy import Expr, S, gamma

from theorykit.errors import TheoryError
from theorykit.formulas import structure
from theorykit.formulas.functions import SWITCHES
from theorykit.formulas.structure import X
from theorykit.numerics.budget import within_budget
from theorykit.numerics.quadrature.pieces import pieces

_T = sympy.Dummy("t", positive=True)
_CALLS, _MOST_PIECES = 1_000_000, 12
# Above this, SymPy would take minutes over an exact factorial.
_HIGHEST_POWER = 20_000


class _NoRuleError(Exception):
    """The table has no entry, or its conditions are not known to hold."""


def closed_integral(expr: Expr, low: Expr, high: Expr) -> Expr | None:
    """The integral of `expr` over X from `low` to `high`, if each term has a finite one."""

    def work() -> Expr | None:
        try:
            return sympy.Add(*itertools.starmap(_on_one_side, _stretches(expr, low, high)))
        except (_NoRuleError, TheoryError):
            return None

    value = None if _has_other_functions(expr) else within_budget(work, calls=_CALLS)
    return (
        None
        if value is None or value.has(S.NaN, S.ComplexInfinity, S.Infinity, S.ImaginaryUnit)
        else value
    )


def _has_other_functions(expr: Expr) -> bool:
    return any(
        hasattr(part, "approximate")
        or (part.is_Function and not isinstance(part, (sympy.exp, sympy.Piecewise, *SWITCHES)))
        for part in structure.varying_parts(expr)
    )


def _stretches(expr: Expr, low: Expr, high: Expr) -> list[tuple[Expr, Expr, Expr]]:
    """(formula, low, high) for stretches without a kink, each mirrored to lie above 0."""
    found = [(expr, low, high)]
    if not structure.is_smooth(expr) and expr.free_symbols == {X}:
        far = S(2) ** structure.far_bits(sympy.Tuple(expr, low, high))
        cut = pieces(structure.normal_form(expr), sympy.Max(low, -far), sympy.Min(high, far))
        ends = [low, *(piece.high for piece in cut[:-1]), high]
        if len(cut) > _MOST_PIECES or any(hasattr(end, "approximate") for end in ends):
            raise _NoRuleError
        found = [
            (piece.formula, *pair)
            for piece, pair in zip(cut, itertools.pairwise(ends), strict=True)
        ]
    stretches = []
    for formula, start, end in found:
        if end > 0:
            stretches.append((formula.xreplace({X: _T}), sympy.Max(start, 0), end))
        if start < 0:
            stretches.append((formula.xreplace({X: -_T}), sympy.Max(-end, 0), -start))
    return stretches


def _on_one_side(expr: Expr, low: Expr, high: Expr) -> Expr:
    # Powers of sums are hidden, since expanding would multiply them out in a denominator.
    powers = [p for p in expr.atoms(sympy.Pow) if p.base.is_Add and p.has(_T)]
    hidden = {p: sympy.Dummy() for p in powers if not structure.is_natural_power(p)}
    back = {dummy: power for power, dummy in hidden.items()}
    terms = sympy.Add.make_args(sympy.expand(expr.xreplace(hidden), power_exp=False))
    return sympy.Add(*(_term(term.xreplace(back), low, high) for term in terms))


def _term(term: Expr, low: Expr, high: Expr) -> Expr:
    """The integral of factor × t^(a − 1) × exp(exponent) × base^q."""
    factor, rest = term.as_independent(_T, as_Add=False)
    a, exponent, others = S.One, S.Zero, []
    for part in sympy.Mul.make_args(rest) if rest.has(_T) else ():
        base, power = part.as_base_exp()
        if base == S.Exp1:
            exponent += power
        elif power.has(_T):
            raise _NoRuleError
        elif base == _T:
            a += power
        else:
            others.append((base, power))
    if factor == 0:
        return factor
    powers = (a, *(power for _, power in others))
    _require(not any(power.is_Rational and abs(power) > _HIGHEST_POWER for power in powers))
    if len(others) + (exponent != 0) > 1:
        raise _NoRuleError
    if exponent != 0:
        return factor * _with_exponential(a, *_binomial(exponent), low, high)
    if others:
        return factor * _with_binomial(a, *_binomial(others[0][0]), others[0][1], low, high)
    return factor * _power(a, low, high)


def _binomial(expr: Expr) -> tuple[Expr, Expr, Expr]:
    """(c, b, k) such that `expr` is c + b t^k with k > 0."""
    constant, rest = sympy.expand_mul(expr).as_independent(_T, as_Add=True)
    b, k = rest.as_coeff_exponent(_T)
    _require(not b.has(_T) and k.is_positive)
    return constant, b, k


def _power(a: Expr, low: Expr, high: Expr) -> Expr:
    """∫ t^(a − 1)."""
    _require(a.is_zero is not None)
    _require((low.is_positive or a.is_positive) and (high.is_finite or a.is_negative))
    if a.is_zero:
        return sympy.log(high / low)
    return ((high**a if high.is_finite else 0) - (0 if low == 0 else low**a)) / a


def _with_exponential(a: Expr, c: Expr, b: Expr, k: Expr, low: Expr, high: Expr) -> Expr:
    """∫ t^(a − 1) exp(c + b t^k)."""
    _require(a.is_positive and (b.is_negative or (high.is_finite and b.is_nonzero)))
    if low == 0 and high.is_infinite:
        return sympy.exp(c) * gamma(a / k) / (k * (-b) ** (a / k))
    _require(k == 1 and a.is_Integer)

    def antiderivative(t: Expr) -> Expr:
        terms = (sympy.ff(a - 1, j) * t ** (a - 1 - j) / (-b) ** j for j in range(a))
        return sympy.exp(c + b * t) * sympy.Add(*terms) / b

    return (antiderivative(high) if high.is_finite else 0) - antiderivative(low)


def _with_binomial(a: Expr, c: Expr, b: Expr, k: Expr, q: Expr, low: Expr, high: Expr) -> Expr:
    """∫ t^(a − 1) (c + b t^k)^q."""
    s = a / k
    if low == 0 and c.is_positive and s.is_positive:
        if high.is_infinite and b.is_positive and (q + s).is_negative:
            return c ** (q + s) * gamma(s) * gamma(-q - s) / (k * b**s * gamma(-q))
        if high.is_finite and c + b * high**k == 0 and (q + 1).is_positive:
            return c**q * high**a * gamma(s) * gamma(q + 1) / (k * gamma(s + q + 1))
    _require(s.is_Integer and s > 0 and b.is_nonzero)
    start, end = (c + b * t**k for t in (low, high))
    _require(start.is_extended_nonnegative and end.is_extended_nonnegative)
    ends = (start, end) if b.is_positive else (end, start)
    _require(b.is_positive or b.is_negative)
    terms = (
        sympy.binomial(s - 1, j) * (-c) ** (s - 1 - j) * _power(q + j + 1, *ends) for j in range(s)
    )
    return sympy.Add(*terms) * sympy.sign(b) / (k * b**s)


def _require(condition: object) -> None:
    if not condition:
        raise _NoRuleError
