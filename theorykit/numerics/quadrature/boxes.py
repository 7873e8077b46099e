"""Cutting the plane into rectangles on which a product rule misses nothing, as `survey` does."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import sympy
from sympy import Expr

from theorykit.errors import ConvergenceError
from theorykit.formulas.functions import record_of
from theorykit.formulas.number_types import Context, Number
from theorykit.formulas.structure import singular_arguments, varying_parts
from theorykit.numerics.quadrature.patches import Patch
from theorykit.numerics.quadrature.ranges import Range, Ranges
from theorykit.numerics.quadrature.resolution import LARGEST_RATIO, is_resolved
from theorykit.numerics.quadrature.vectors import log_size, log_sum

_MOST_BOXES = 6_000
# An integrable singularity is taken to hold at most 2^this times the mass around it.
_SINGULAR_BITS = 16


@dataclass(frozen=True)
class Box:
    """A rectangle in a patch. `mass` is log2 of an estimate from above of ∫|formula| on it."""

    patch: Patch
    sides: tuple[Range, Range]
    mass: float

    @classmethod
    def of(cls, patch: Patch, across: Range, up: Range, ctx: Context) -> Box:
        vanishing = cls(patch, (across, up), 0).vanishing
        size = rough_size(patch.formula, Ranges.over(across, up, ctx), vanishing.__contains__)
        return cls(patch, (across, up), log_size(size * across.width * up.width))

    def is_singular(self, axis: int) -> bool:
        return not self.sides[axis].low and bool(self.patch.vanishing[axis])

    @property
    def vanishing(self) -> frozenset[Expr]:
        found = (self.patch.vanishing[axis] for axis in (0, 1) if self.is_singular(axis))
        return frozenset().union(*found)

    def halves(self, axis: int, ctx: Context) -> list[Box]:
        (low, high), other = self.sides[axis], self.sides[1 - axis]
        if not low < (cut := (low + high) / 2) < high:
            raise too_fine()
        return [
            Box.of(self.patch, *((other, half) if axis else (half, other)), ctx)
            for half in (Range(low, cut), Range(cut, high))
        ]


@dataclass(frozen=True)
class Layout:
    """The boxes that matter, with log2 of the mass left out and of the rough size of the rest."""

    boxes: list[Box]
    omitted: float
    scale: float


def too_fine() -> ConvergenceError:
    """The error for an integrand that no affordable set of boxes resolves."""
    return ConvergenceError(
        "The formula oscillates too fast, or has features too fine to be resolved in two "
        f"dimensions within the limit of {_MOST_BOXES:,} boxes, so no digit can be vouched for. "
        "Estimate the value by simulation."
    )


def rough_size(expr: Expr, ranges: Ranges, is_integrable: Callable[[Expr], bool]) -> Number:
    """An estimate of the largest |expr|. A pole at a zero that `is_integrable` is capped."""
    ctx = ranges.ctx
    if expr.is_Add or expr.is_Mul:
        sizes = [rough_size(part, ranges, is_integrable) for part in expr.args]
        return ctx.fsum(sizes) if expr.is_Add else ctx.fprod(sizes) if all(sizes) else ctx.zero
    size = ranges(expr).largest
    if ctx.isfinite(size) or not (expr.is_Pow or isinstance(expr, sympy.log)):
        return size
    base = expr.args[0]
    if expr.is_Pow and ranges(expr.exp).low > 0:
        return max(rough_size(base, ranges, is_integrable), 1) ** ranges(expr.exp).high
    if not is_integrable(base):
        return size
    largest = ranges(base).largest
    if expr.is_Pow:
        return ctx.ldexp(min(largest, 1), -_SINGULAR_BITS) ** ranges(expr.exp).low
    return (abs(ctx.ln(largest)) + 1) * 2**_SINGULAR_BITS


def lay_out(patches: Iterable[Patch], ctx: Context, bits: int) -> Layout:
    """Boxes that hold all but 2^-bits of the integral of |formula| over the patches."""
    order, unit = itertools.count(), Range(ctx.zero, ctx.one)
    heap = [(-box.mass, next(order), box) for box in (Box.of(p, unit, unit, ctx) for p in patches)]
    heapq.heapify(heap)
    kept, scale = [], -math.inf
    while heap and -heap[0][0] > scale - bits:
        box = heapq.heappop(heap)[2]
        parts, axes = [box], _unresolved_axes(box, ctx)
        for axis in axes:
            parts = [half for part in parts for half in part.halves(axis, ctx)]
        if axes:
            for part in parts:
                heapq.heappush(heap, (-part.mass, next(order), part))
        else:
            kept.append(box)
            scale = max(scale, _typical_mass(box, ctx)) if box.mass > scale + 4 else scale
        if len(kept) + len(heap) > _MOST_BOXES:
            raise too_fine()
    return Layout(kept, log_sum([box.mass for _, _, box in heap]), scale)


def _typical_mass(box: Box, ctx: Context) -> float:
    across, up = box.sides
    size = Ranges.over(across.typical, up.typical, ctx)(box.patch.formula).largest
    return log_size(size * across.width * up.width) - 2 if ctx.isfinite(size) else -math.inf


def _unresolved_axes(box: Box, ctx: Context) -> list[int]:
    """The axes along which to halve the box: none if it is ready for quadrature."""

    def is_fine(across: Range, up: Range) -> bool:
        return is_resolved(box.patch.formula, Ranges.over(across, up, ctx), box.vanishing)

    across, up = box.sides
    if is_fine(across, up):
        return []
    # Halving along an axis helps if a very thin slice across that axis is resolved.
    helps = [is_fine(across.typical, up), is_fine(across, up.typical)]
    if all(helps):
        return [int(_spread(box, across.typical, up, ctx) > _spread(box, across, up.typical, ctx))]
    return [helps.index(True)] if any(helps) else [0, 1]


def _spread(box: Box, across: Range, up: Range, ctx: Context) -> Number:
    """The largest variation of an argument on the box, as a fraction of what is allowed."""
    ranges, shares = Ranges.over(across, up, ctx), [ctx.zero]
    for part in varying_parts(box.patch.formula):
        for argument in set(singular_arguments(part)) - box.vanishing:
            x = ranges(argument)
            shares.append(x.width / (LARGEST_RATIO * x.smallest) if x.sign else ctx.inf)
        if part.is_Function and not singular_arguments(part):
            (move, share), x = record_of(part).panel_move, ranges(part.args[0])
            shares.append(x.width / (move + share * x.smallest))
    return max(shares)
