"""How much of an integral over the plane lies far out, by interval arithmetic."""

from __future__ import annotations

import heapq
import itertools
import math

import sympy
from sympy import Expr

from theorykit.formulas import structure
from theorykit.formulas.functions import record_of
from theorykit.numerics.growth import may_vanish
from theorykit.numerics.precision import context
from theorykit.numerics.quadrature.boxes import rough_size
from theorykit.numerics.quadrature.ranges import NotRealError, Range, Ranges, middle
from theorykit.numerics.quadrature.vectors import log_size, log_sum

_MOST_HALVINGS = 2_500
_SUM_BITS = 12
_PLAIN = (sympy.Symbol, sympy.Add, sympy.Mul, sympy.Pow, sympy.Abs, sympy.Max, sympy.Min)


def mass_between(expr: Expr, near: int, far: int, target: float) -> float:
    """log2 of an estimate from above of ∫|expr| between the squares with corners ±near and ±far.

    The estimate is refined until it is below `target`, or clearly cannot be. Poles must be
    integrable.
    """
    ctx, order = context(96 + 2 * structure.detail_bits(expr)), itertools.count()

    def size(across: Range, up: Range) -> float:
        try:
            return log_size(rough_size(expr, Ranges.over(across, up, ctx), has_plain_zeros))
        except NotRealError:
            return math.inf

    def entry(across: Range, up: Range) -> tuple[float, int, Range, Range]:
        return -size(across, up) - log_size(across.width * up.width), next(order), across, up

    sides = [Range(*map(ctx.mpf, ends)) for ends in itertools.pairwise((-far, -near, near, far))]
    heap = [
        entry(*pair) for pair in itertools.product(sides, sides) if pair[0].sign or pair[1].sign
    ]
    heapq.heapify(heap)
    for _ in range(_MOST_HALVINGS if target > -math.inf else 0):
        mass, _, across, up = heap[0]
        if -mass <= target - _SUM_BITS or size(across.typical, up.typical) > target:
            break
        heapq.heappop(heap)
        if across.width > up.width:
            parts = [entry(half, up) for half in _halves(across)]
        else:
            parts = [entry(across, half) for half in _halves(up)]
        for part in parts:
            heapq.heappush(heap, part)
    return log_sum([-mass for mass, *_ in heap])


def _halves(side: Range) -> tuple[Range, Range]:
    cut = middle(side, side.low.context)
    return Range(side.low, cut), Range(cut, side.high)


def has_plain_zeros(expr: Expr) -> bool:
    """Whether `expr` is small only near its zeros, and not also by decaying far away from them."""
    if not may_vanish(expr):
        return False
    if expr.is_Mul:
        return all(has_plain_zeros(part) for part in expr.args if structure.varies(part))
    if expr.is_Pow or record_of(expr).zeros == "at 0":
        return has_plain_zeros(expr.args[0])
    return all(isinstance(part, _PLAIN) for part in structure.varying_parts(expr))
