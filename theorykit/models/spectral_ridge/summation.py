"""Sums over k of terms that are rational in the effective ridge, in floats or to any precision.

Over a list, the parts of a term that do not hold the effective ridge are computed once. The rest
runs in `decimal`, which is ten times faster than mpmath. A sum without end is a `Summation`.
"""

from __future__ import annotations

import decimal
import functools
import math
import operator
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.errors import InputError
from theorykit.formulas.floats import exact_value
from theorykit.formulas.mpmath_form import Context, Number, to_mpmath
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.matrices.rational import decimals, to_decimal
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.nodes import outermost_nodes
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.sums.node import Summation
from theorykit.numerics.sums.rules import MOST_TERMS
from theorykit.numerics.sums.terms import Terms

K = sympy.Dummy("#k", dummy_index=0, positive=True)
KAPPA = sympy.Dummy("#kappa", dummy_index=0, real=True)
_MOST_DOUBLINGS, _BIT_STEP = 5, 64
# A number with more bits than this before or after the point is infinite or 0.
_GONE = 10**9
_FLOAT_ERROR, _NUMBERS_AT_ONCE = 1e-12, 2_000_000


def working_bits(ctx: Context) -> int:
    """With guard bits, and rounded up so that nearby precisions share their columns."""
    return _BIT_STEP * math.ceil(ctx.prec / _BIT_STEP + 0.5)


def finite_sum(
    term: sympy.Expr, length: int, lists: Mapping[sympy.Symbol, Array], kappa: Number, ctx: Context
) -> Approximation:
    """The sum of `term` for K = 1, …, length. `lists` give its other symbols, as Decimals."""
    bits = working_bits(ctx)
    for part in _formulas(term, {KAPPA, *lists}):  # A formula may cancel, most of all at its end.
        for _ in range(_MOST_DOUBLINGS):
            value, error = approximate(part.xreplace({K: sympy.Integer(length)}), context(bits))
            bits *= 1 if error <= abs(value) * ctx.eps else 2
    with decimal.localcontext(decimals(bits)):
        known = {KAPPA: to_decimal(kappa), **lists}
        terms = np.broadcast_to(_evaluated(term, length, bits, known), length)
        return Approximation(
            ctx.mpf(str(terms.sum())), ctx.mpf(str(abs(terms).sum())) * 4 * ctx.eps
        )


@cached(256)
def endless(term: sympy.Expr) -> Summation:
    """The sum of `term` for K = 1, 2, …. It has KAPPA as a parameter."""
    k = sympy.Symbol("k", positive=True)
    return Summation.of(term.xreplace({K: k}), k, sympy.S.One, sympy.oo)


def last_turn(formula: sympy.Expr) -> int:
    """A k beyond which the formula has no peak, jump or kink."""
    last = Terms(formula, K).survey(np.empty((1, 0))).last_turn
    if last > MOST_TERMS:
        raise InputError(
            f"{shown(formula)} turns or jumps near k = {last:.2g}, past the limit of "
            f"{MOST_TERMS:,}. Give an array."
        )
    return last


@cached(16)
def _function(formula: sympy.Expr, ctx: Context) -> Callable[[Number, Number], Number]:
    constants = {x: exact_value(approximate(x, ctx).value) for x in outermost_nodes(formula)}
    return to_mpmath(formula.xreplace(constants), [K, KAPPA], ctx)


def _formulas(expr: sympy.Expr, symbols: set[sympy.Symbol]) -> set[sympy.Expr]:
    """The largest parts that hold none of the symbols."""
    if expr.free_symbols.isdisjoint(symbols):
        return {expr}
    return set().union(*(_formulas(part, symbols) for part in expr.args))


def _evaluated(expr: sympy.Expr, length: int, bits: int, known: Mapping[sympy.Symbol, Any]) -> Any:
    if expr.free_symbols.isdisjoint(known):
        return _column(expr, length if expr.has(K) else 1, bits)
    if expr.is_Symbol:
        return known[expr]
    if expr.is_Pow:
        base, times = _evaluated(expr.base, length, bits, known), int(expr.exp)
        power = functools.reduce(operator.mul, [base] * abs(times))
        return power if times > 0 else 1 / power
    parts = [_evaluated(part, length, bits, known) for part in expr.args]
    if isinstance(expr, sympy.sign):
        return np.sign(*parts)
    return functools.reduce(operator.add if expr.is_Add else operator.mul, parts)


@cached(128)
def _column(formula: sympy.Expr, length: int, bits: int) -> Array:
    ctx, column = context(bits), np.full(length, Decimal(0))
    function = _function(formula, ctx)
    for index, k in enumerate(map(ctx.mpf, range(1, length + 1))):
        try:
            value = ctx.convert(function(k, ctx.zero))
        except (ArithmeticError, ValueError, TypeError):
            value = ctx.nan
        if value.imag or not ctx.isfinite(value):
            raise InputError(f"{shown(formula)} is not a real number at k = {index + 1}.")
        if value and abs(size := ctx.mag(value)) > _GONE:
            column[index:] = Decimal("inf" if size > 0 else 0)
            break
        column[index] = to_decimal(value.real)
    return column


def finite_sums(
    term: sympy.Expr,
    length: int,
    lists: Mapping[sympy.Symbol, Array],
    names: tuple[str, ...],
    *arrays: Any,
) -> Array:
    """The sums in floats, for arrays of the named parameters; NaN where digits are lost."""
    form = NumpyForm(term, [K.name, *(x.name for x in lists), *names])
    columns, k = np.broadcast_arrays(*arrays), np.arange(1.0, length + 1)
    sums = np.empty(columns[0].size)
    for part in np.array_split(np.arange(len(sums)), 1 + len(sums) * length // _NUMBERS_AT_ONCE):
        points = (x.ravel()[part, None] for x in columns)
        terms, errors = form.with_errors(k, *lists.values(), *points)
        is_right = errors.sum(axis=1) <= _FLOAT_ERROR * abs(terms).sum(axis=1)
        sums[part] = np.where(is_right, terms.sum(axis=1), np.nan)
    return sums.reshape(columns[0].shape)


def shown(term: sympy.Expr) -> sympy.Expr:
    """`term` in the letter k."""
    return term.xreplace({K: sympy.Symbol("k", positive=True), KAPPA: sympy.Symbol("kappa")})
