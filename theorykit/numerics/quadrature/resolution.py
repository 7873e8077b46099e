"""Whether an expression can have a feature much narrower than a given stretch or rectangle."""

from __future__ import annotations

import sympy
from sympy import Expr

from theorykit.formulas import structure
from theorykit.formulas.functions import GAMMAS, RECORDS, record_of
from theorykit.formulas.number_types import Number
from theorykit.formulas.scaled_erf import erfcx
from theorykit.formulas.structure import varies
from theorykit.numerics.quadrature.ranges import Range, Ranges

# If an expression must stay away from 0, its size may vary by at most this factor on a panel.
LARGEST_RATIO = 8
# A power above this degree can form a peak as narrow as an exponential does.
HIGH_POWER = 16


def is_resolved(expr: Expr, ranges: Ranges, vanishing: frozenset[Expr] = frozenset()) -> bool:
    """Whether no part of the analytic `expr` has a feature far narrower than the stretch.

    The arguments in `vanishing` may reach 0, because the tanh-sinh rule handles that singularity.
    """
    if not expr.args or not varies(expr):
        return True
    if expr.is_Add:
        return all(
            is_resolved(term, ranges, vanishing) or _is_noise(ranges(term).largest, expr, ranges)
            for term in expr.args
        )
    if _head_is_resolved(expr, ranges, vanishing) and all(
        is_resolved(argument, ranges, vanishing) for argument in _arguments(expr)
    ):
        return True
    # It is also resolved if it is constant to within rounding, as tanh is far from 0.
    return _is_noise(ranges(expr).width, expr, ranges)


def _is_noise(size: Number, expr: Expr, ranges: Ranges) -> bool:
    return bool(size < ranges(expr).smallest * ranges.ctx.eps * 2**6)


def _arguments(expr: Expr) -> tuple[Expr, ...]:
    return (expr.argument,) if isinstance(expr, sympy.hyper) else expr.args


def _head_is_resolved(expr: Expr, ranges: Ranges, vanishing: frozenset[Expr]) -> bool:
    if expr.is_Mul:
        return True
    if isinstance(expr, GAMMAS):
        x = ranges(expr.args[-1])
        if x.low > 0:
            return x.width <= x.low
    arguments = set(structure.singular_arguments(expr)) - vanishing
    if not all(_stays_clear_of_zero(argument, ranges) for argument in arguments):
        return False
    if expr.is_Pow:
        if expr.exp.is_Rational and abs(expr.exp.p) <= HIGH_POWER:
            return True
        exponent, base = ranges(expr.exp), ranges(expr.base)
        if exponent.largest <= HIGH_POWER and exponent.width <= 1:
            return True
        if not base.sign:
            return ranges(expr).largest < ranges.ctx.eps or base.width * exponent.largest <= 16
        logs = sorted(ranges.ctx.ln(abs(end)) for end in ranges(expr))
        return _moves_little(Range(*logs), RECORDS["exp"].panel_move)
    if isinstance(expr, sympy.log):
        return True
    if isinstance(expr, sympy.atan) and ranges(expr.args[0]).smallest >= 1:
        return True  # It is analytic at infinity.
    allowed = record_of(expr).panel_move
    return all(_moves_little(ranges(argument), allowed) for argument in _arguments(expr))


def _moves_little(x: Range, allowed: tuple[float, float]) -> bool:
    return bool(x.width <= allowed[0] + allowed[1] * x.smallest)


def _stays_clear_of_zero(expr: Expr, ranges: Ranges) -> bool:
    """Whether `expr` has no complex zero near the stretch."""
    values = ranges(expr)
    if values.sign and values.largest <= LARGEST_RATIO * values.smallest:
        return True
    if isinstance(expr, sympy.exp | sympy.erfc | erfcx):
        return True
    if isinstance(expr, sympy.cosh):
        return _moves_little(ranges(expr.args[0]), RECORDS["tanh"].panel_move)
    if expr.is_Mul or expr.is_Pow:
        factors = expr.args if expr.is_Mul else [expr.base]
        return all(_stays_clear_of_zero(factor, ranges) for factor in factors)
    if expr.is_Add:
        *rest, leader = sorted(expr.args, key=lambda term: ranges(term).smallest)
        is_led = ranges(leader).smallest > 2 * sum(ranges(term).largest for term in rest)
        return is_led and _stays_clear_of_zero(leader, ranges)
    if isinstance(expr, sympy.log):
        return _stays_clear_of_zero(expr.args[0] - 1, ranges)
    return False
