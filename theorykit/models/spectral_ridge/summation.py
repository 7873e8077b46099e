"""Sums over k of terms that are rational in the effective ridge, in floats or to any precision.

The parts of a term that do not hold the effective ridge are computed once. The rest runs in
`decimal`, which is ten times faster than mpmath.

A sum of f(k) without end is that of f(φ(v)) φ′(v) over v, if φ(v) = v for the first v and f is
smooth on the scale of φ′: both differ from the integral of f by the same terms at 1. Here φ soon
grows exponentially, and in the end doubly so. As its rate falls, the rule tends to the plain sum,
so two rates that agree also test that f is smooth enough.
"""

from __future__ import annotations

import decimal
import functools
import itertools
import math
import operator
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.errors import ConvergenceError, DivergenceError, InputError
from theorykit.formulas.floats import exact_value
from theorykit.formulas.functions import SWITCHES
from theorykit.formulas.mpmath_form import Context, Number, to_mpmath
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.structure import degree
from theorykit.matrices.rational import decimals, to_decimal
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.nodes import outermost_nodes
from theorykit.numerics.precision import Approximation, context

K = sympy.Dummy("#k", dummy_index=0, positive=True)
KAPPA = sympy.Dummy("#kappa", dummy_index=0, real=True)
MOST_PLAIN_TERMS, _HIGHEST_DEGREE = 20_000, 8

_MOST_HALVINGS, _MOST_TURNS, _BIT_STEP = 5, 6, 64
_MORE_PLAIN_TERMS = [0, 500, 3_000, MOST_PLAIN_TERMS]
# In log k: where φ turns doubly exponential at the earliest, and how far a sum always runs. Each
# further block of terms takes it e times as far.
_SPEEDING_UP, _FAR, _MOST_BLOCKS = 40, 200, 10
# Past those blocks the terms must fall at least like 1/(k log^(1 + this) k).
_SLOWEST = 0.2
# A number with more bits than this before or after the point is infinite or 0.
_GONE = 10**9
_FLOAT_ERROR, _FLOAT_FARTHEST, _NUMBERS_AT_ONCE = 1e-12, 650, 2_000_000


class _Block(NamedTuple):
    """The terms v = first, …, last − 1 of a rule; with a `rate` of 0, of the plain sum."""

    first: int
    last: int
    bits: int
    rate: float = 0
    start: int = 0
    speeding_up: int = _SPEEDING_UP


def working_bits(ctx: Context) -> int:
    """With guard bits, and rounded up so that nearby precisions share their columns."""
    return _BIT_STEP * math.ceil(ctx.prec / _BIT_STEP + 0.5)


def finite_sum(
    term: sympy.Expr, length: int, lists: Mapping[sympy.Symbol, Array], kappa: Number, ctx: Context
) -> Approximation:
    """The sum of `term` for K = 1, …, length. `lists` give its other symbols, as Decimals."""
    bits = working_bits(ctx)
    for part in _formulas(term, {KAPPA, *lists}):  # A formula may cancel, most of all at its end.
        for _ in range(_MOST_HALVINGS):
            value, error = approximate(part.xreplace({K: sympy.Integer(length)}), context(bits))
            bits *= 1 if error <= abs(value) * ctx.eps else 2
    with decimal.localcontext(decimals(bits)):
        known = {KAPPA: to_decimal(kappa), **lists}
        terms = np.broadcast_to(_evaluated(term, _Block(1, length + 1, bits), known), length)
        return Approximation(
            ctx.mpf(str(terms.sum())), ctx.mpf(str(abs(terms).sum())) * 4 * ctx.eps
        )


def endless_sum(term: sympy.Expr, kappa: Number, ctx: Context) -> Approximation:
    """The sum of `term` for K = 1, 2, …, at this value of KAPPA."""
    bits = working_bits(ctx)
    # Exponential eigenvalues cross κ within a few k, so the plain terms must reach past that turn.
    is_exponential = any(x.exp.has(K) for x in term.atoms(sympy.exp, sympy.Pow))
    # Under a power law they cross it before k = 1/κ, and φ must not speed up until then.
    turns = 1 if is_exponential or not kappa else math.ceil(-ctx.ln(kappa) / _SPEEDING_UP)
    speeding_up = _SPEEDING_UP * min(max(turns, 1), _MOST_TURNS)
    for more in _MORE_PLAIN_TERMS if is_exponential else [0]:
        previous = None
        for halvings in range(_MOST_HALVINGS - 2 * is_exponential):
            # The precision changes too, so that the comparison also shows cancellation.
            with decimal.localcontext(decimals(finer := bits + _BIT_STEP * halvings)):
                rate = _rate(bits - _BIT_STEP // 2, halvings)
                start = plain_terms(term) + more + math.ceil(math.log(finer) / rate)
                rule = _by_rule(term, kappa, _Block(1, 1, finer, rate, start, speeding_up), bits)
                total, size = (ctx.mpf(str(x)) for x in rule)
            if previous is not None and (error := abs(total - previous)) <= 4 * size * ctx.eps:
                return Approximation(total, error + size * ctx.eps)
            previous = total
    raise ConvergenceError(
        f"The sum of {shown(term)} does not settle: its terms are not smooth in k. Give an array."
    )


def _rate(bits: int, halvings: int) -> float:
    return 9 / bits / 2**halvings


def _by_rule(term: sympy.Expr, kappa: Number, block: _Block, bits: int) -> tuple[Decimal, Decimal]:
    """The sum from this empty block on, and that of the sizes of its terms."""
    total, size, earlier = Decimal(0), Decimal(0), Decimal("inf")
    negligible, known = Decimal(2) ** (_BIT_STEP // 2 - bits), {KAPPA: to_decimal(kappa)}
    last = block.start + math.ceil((block.speeding_up + math.log(_FAR)) / block.rate)
    for count in itertools.count():
        block = block._replace(first=block.last, last=last + math.ceil(count / block.rate))
        if count < _MOST_BLOCKS:
            values = np.broadcast_to(_evaluated(term, block, known), block.last - block.first)
            terms = values * _weights(block)
            reach, fall = abs(values[-1]) * _column(K, block)[-1], 1e-9
        else:  # Only mpmath has exponents this large.
            function = _function(term, context(block.bits))
            terms = np.array([to_decimal(function(k, kappa) * x) for k, x in _nodes(block)])
            earlier = abs(terms[0])
            reach, fall = abs(terms[-1]), _SLOWEST * 0.8
        total, size = total + terms.sum(), size + abs(terms).sum()
        if total.is_finite() and abs(terms[-1]) <= size * negligible:
            return total, size
        if not (total.is_finite() and reach < earlier * Decimal(1 - fall)):
            break
        earlier = reach
    raise DivergenceError(f"The sum of {shown(term)} over k is not finite, or all but so.")


@cached(16)
def _function(formula: sympy.Expr, ctx: Context) -> Callable[[Number, Number], Number]:
    constants = {x: exact_value(approximate(x, ctx).value) for x in outermost_nodes(formula)}
    return to_mpmath(formula.xreplace(constants), [K, KAPPA], ctx)


def _formulas(expr: sympy.Expr, symbols: set[sympy.Symbol]) -> set[sympy.Expr]:
    """The largest parts that hold none of the symbols."""
    if expr.free_symbols.isdisjoint(symbols):
        return {expr}
    return set().union(*(_formulas(part, symbols) for part in expr.args))


def _evaluated(expr: sympy.Expr, block: _Block, known: Mapping[sympy.Symbol, Any]) -> Any:
    if expr.free_symbols.isdisjoint(known):
        return _column(expr, block if expr.has(K) else _Block(1, 2, block.bits))
    if expr.is_Symbol:
        return known[expr]
    if expr.is_Pow:
        base, times = _evaluated(expr.base, block, known), int(expr.exp)
        power = functools.reduce(operator.mul, [base] * abs(times))
        return power if times > 0 else 1 / power
    parts = [_evaluated(part, block, known) for part in expr.args]
    if isinstance(expr, sympy.sign):
        return np.sign(*parts)
    return functools.reduce(operator.add if expr.is_Add else operator.mul, parts)


@cached(128)
def _column(formula: sympy.Expr, block: _Block) -> Array:
    ctx, column = context(block.bits), np.full(block.last - block.first, Decimal(0))
    function = _function(formula, ctx)
    for index, (k, _) in enumerate(_nodes(block)):
        try:
            value = ctx.convert(function(k, ctx.zero))
        except (ArithmeticError, ValueError, TypeError):
            value = ctx.nan
        if value.imag or not ctx.isfinite(value):
            raise InputError(
                f"{shown(formula)} is not a real number at k = {ctx.nstr(k, 6)}. Without an end, a "
                "formula must hold for all k ≥ 1, whole or not."
            )
        if value and abs(size := ctx.mag(value)) > _GONE:
            column[index:] = Decimal("inf" if size > 0 else 0)
            break
        column[index] = to_decimal(value.real)
    return column


@cached(256)
def _nodes(block: _Block) -> list[tuple[Number, Number]]:
    ctx = context(block.bits)
    places = map(ctx.mpf, range(block.first, block.last))
    if not block.rate:
        return [(v, ctx.one) for v in places]
    return [_node(v, block.start, ctx.mpf(block.rate), ctx.exp, block.speeding_up) for v in places]


@cached(32)
def _weights(block: _Block) -> Array:
    return np.array([to_decimal(weight) for _, weight in _nodes(block)])


def _node(
    v: Any, start: int, rate: Any, exp: Callable[[Any], Any], speeding_up: int
) -> tuple[Any, Any]:
    """φ(v) and φ′(v). They leave v and 1 a little before `start`."""
    y = rate * (v - start)
    early, late = exp(-y if np.ndim(y) else -max(y, -20)), exp(y - speeding_up)
    growth = exp(y - early + late)
    return v + growth / rate, 1 + growth * (1 + early + late)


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


def endless_sums(term: sympy.Expr, names: tuple[str, ...], *arrays: Any) -> Array:
    """The sums in floats, for arrays of the named parameters; NaN where floats do not settle."""
    form, head = NumpyForm(term, [K.name, *names]), plain_terms(term)
    columns = np.broadcast_arrays(*arrays)
    shape = columns[0].shape if columns else ()
    sums, previous = np.full((2, math.prod(shape)), np.nan)
    # Where a jump moves with a parameter, only the precise sum can find it.
    is_moving = any(x.free_symbols - {KAPPA} > {K} for x in term.atoms(*SWITCHES))
    for halvings in range(0 if is_moving else _MOST_HALVINGS):
        k, weights = _float_nodes(_rate(64, halvings), head)
        left = np.flatnonzero(np.isnan(sums))
        for part in np.array_split(left, 1 + len(left) * len(k) // _NUMBERS_AT_ONCE):
            with np.errstate(all="ignore"):
                terms = np.atleast_2d(form(k, *(x.ravel()[part, None] for x in columns)) * weights)
            total, allowed = terms.sum(axis=1), abs(terms).sum(axis=1) * _FLOAT_ERROR
            is_settled = abs(total - previous[part]) + abs(terms[:, -1]) <= allowed
            sums[part], previous[part] = np.where(is_settled, total, np.nan), total
        if not np.isnan(sums).any():
            break
    return sums.reshape(shape)


@cached(16)
def _float_nodes(rate: float, head: int) -> tuple[Array, Array]:
    start = head + math.ceil(4 / rate)
    v = np.arange(1.0, start + (_SPEEDING_UP + math.log(_FLOAT_FARTHEST)) / rate)
    with np.errstate(all="ignore"):
        k, weights = _node(v, start, rate, np.exp, _SPEEDING_UP)
    return np.where(np.isnan(weights), v, k), np.nan_to_num(weights, nan=1)


@cached(256)
def plain_terms(term: sympy.Expr) -> int:
    """How many terms are taken one by one, to pass each place where the formula turns or jumps."""
    parts = term.atoms(sympy.Function, sympy.core.relational.Relational)
    inner = {x for part in parts for x in part.args if isinstance(x, sympy.Expr)}
    inner |= {a - b for part in parts if inner >= set(part.args) for a, b in _pairs(part.args)}
    inner |= {power.base for power in term.atoms(sympy.Pow)}
    last = max([0.0, *(x for expr in inner if expr.free_symbols == {K} for x in _zeros(expr))])
    if last > MOST_PLAIN_TERMS:
        raise InputError(
            f"{shown(term)} turns or jumps at k = {last:.6g}, past the limit of "
            f"{MOST_PLAIN_TERMS:,}. Give an array."
        )
    return math.ceil(last) + 1


@cached(256)
def _zeros(expr: sympy.Expr) -> list[float]:
    """Where it is 0, or passes close by a complex zero."""
    if degree(expr, (K,)) <= _HIGHEST_DEGREE:
        roots = np.roots(np.array(sympy.Poly(expr, K).all_coeffs(), dtype=float))
        return roots.real[abs(roots.imag) < roots.real / 4].tolist()
    k = np.append(np.arange(1.0, MOST_PLAIN_TERMS), np.geomspace(MOST_PLAIN_TERMS, 1e100, 2_000))
    signs = np.sign(np.nan_to_num(NumpyForm(expr, [K.name])(k)))
    return k[signs != 0][1:][np.diff(signs[signs != 0]) != 0].tolist()[-1:]


_pairs = functools.partial(itertools.combinations, r=2)


def shown(term: sympy.Expr) -> sympy.Expr:
    """`term` in the letter k."""
    return term.xreplace({K: sympy.Symbol("k", positive=True), KAPPA: sympy.Symbol("kappa")})
