"""Cutting a square into cells, on each of which an expression is one analytic formula."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import sympy
from sympy import Expr

from theorykit.caching import cached
from theorykit.errors import ConvergenceError
from theorykit.formulas import structure
from theorykit.formulas.functions import SWITCHES, WAVES
from theorykit.formulas.number_types import Context, Number
from theorykit.formulas.structure import X, Y
from theorykit.numerics.quadrature.curves import Locus, joined, locus
from theorykit.numerics.quadrature.pieces import (
    Piece,
    analysis_context,
    critical_arguments,
    cut_at,
    innermost_obstacle,
    is_before,
    on_branch,
    require_value,
    stretch_of,
)
from theorykit.numerics.quadrature.ranges import NotRealError, Range, Ranges, around
from theorykit.numerics.quadrature.zeros import zeros

_MOST_CELLS = 200
# If a function has a linear argument with a slope above this, cells are cut along its zero.
_STEEP = 4
# Arbitrary fractions of a width, unlikely to be special points.
_INSIDE = (0.4721, 0.6187)


class Cell(NamedTuple):
    """`formula` is analytic where `low` < X < `high` and `bottom`(X) < Y < `top`(X)."""

    formula: Expr
    low: Expr
    high: Expr
    bottom: Expr
    top: Expr

    def inside(self, ctx: Context) -> Ranges:
        """The values at a point well inside."""
        at = _inside(Piece(self.formula, self.low, self.high), ctx)
        y = at(self.bottom).low * _INSIDE[1] + at(self.top).low * (1 - _INSIDE[1])
        return Ranges.over(at.stretch, Range(y, y), ctx)


@cached(256)
def cells(expr: Expr, reach: int, may_vanish: Callable[[Expr], bool]) -> tuple[Cell, ...]:
    """The cells of the square with corners ±`reach` on which `expr`, in normal form, is not 0.

    Of an even or odd expression, only those with X > 0 are given.
    """
    ctx, edge = analysis_context(expr), sympy.Integer(reach)
    square = Range(ctx.mpf(-reach), ctx.mpf(reach))
    finished: list[Cell] = []
    pending: list[tuple[Cell, frozenset[sympy.Basic]]]
    pending = [
        (
            Cell(expr, sympy.S.Zero if structure.parity(expr) else -edge, edge, -edge, edge),
            frozenset(),
        )
    ]
    while pending:
        cell, passed = pending.pop()
        if (node := innermost_obstacle(cell.formula, passed)) is not None:
            arguments = filter(may_vanish, _arguments(node, square, ctx))
            is_singular = not isinstance(node, SWITCHES)
            found = joined(locus(g, square, ctx, with_points=is_singular) for g in arguments)
            for part in _cut(cell, found, ctx):
                formula = on_branch(part.formula, node, part.inside(ctx))
                pending.append((part._replace(formula=formula), passed | {node}))
        elif cell.formula != 0:
            require_value(cell.formula, cell.inside(ctx), "a region of the plane")
            finished += _cut(cell, _steep_lines(cell.formula, ctx), ctx)
        if len(finished) + len(pending) > _MOST_CELLS:
            raise _too_many_cells()
    return tuple(finished)


def _too_many_cells() -> ConvergenceError:
    return ConvergenceError(
        f"The kinks, jumps and poles cut the plane into more than {_MOST_CELLS} regions, so no "
        "digit can be vouched for. Estimate the value by simulation."
    )


def _arguments(node: sympy.Basic, square: Range, ctx: Context) -> list[Expr]:
    if not isinstance(node, sympy.floor | sympy.ceiling):
        return critical_arguments(node)
    levels = Ranges.over(square, square, ctx)(node)
    if not levels.width < _MOST_CELLS:
        raise _too_many_cells()
    return [node.args[0] - level for level in range(int(levels.low), int(levels.high) + 1)]


def _steep_lines(formula: Expr, ctx: Context) -> Locus:
    """The centre lines of steep functions. A narrow ridge needs far fewer boxes along an edge."""
    curves = []
    for part in structure.varying_parts(formula):
        has_centre = part.is_Function and not isinstance(part, WAVES) and part is not formula
        form = structure.linear_form(part.args[0], (X, Y)) if has_centre else None
        if form and all(form) and around(form[1], ctx).smallest > _STEEP:
            curves.append(sympy.expand(-part.args[0].xreplace({Y: 0}) / form[1]))
    return Locus(curves=tuple(dict.fromkeys(curves)))


def _inside(strip: Piece, ctx: Context, share: float = _INSIDE[0]) -> Ranges:
    low, high = stretch_of(strip, ctx)
    # Far out, functions saturate and their differences are lost in rounding.
    near = min(max(low, ctx.zero), high)
    low, high = max(low, near - 4), min(high, near + 4)
    return Ranges.at(low + (high - low) * share, ctx)


def _cut(cell: Cell, found: Locus, ctx: Context) -> Iterator[Cell]:
    if len(found.curves) > _MOST_CELLS / 8:
        raise _too_many_cells()
    for strip in _between_zeros(Piece(cell.formula, cell.low, cell.high), found.guards, ctx):
        curves = _distinct([cell.bottom, cell.top, *found.curves], strip, ctx)
        gaps = [_gap(one, other) for one, other in itertools.combinations(curves, 2)][1:]
        rows = [
            (part, _rising(curves, _inside(part, ctx))) for part in _between_zeros(strip, gaps, ctx)
        ]
        yield from _merged(rows)


def _merged(rows: list[tuple[Piece, list[Expr]]]) -> Iterator[Cell]:
    """The cells between successive curves. Cells between the same two curves are joined."""
    begun: dict[tuple[Expr, Expr], Cell] = {}
    for part, curves in rows:
        earlier, begun = begun, {}
        for pair in itertools.pairwise(curves):
            cell = Cell(*part, *pair)
            # Curves may touch without changing places; then two cells meet in a point.
            if pair in earlier and not _touch(pair, part):
                cell = cell._replace(low=earlier.pop(pair).low)
            begun[pair] = cell
        yield from earlier.values()
    yield from begun.values()


def _touch(pair: tuple[Expr, Expr], part: Piece) -> bool:
    ctx = analysis_context(part.formula)
    return not Ranges.near(part.low, ctx)(_gap(*pair)).sign


def _gap(one: Expr, other: Expr) -> Expr:
    return structure.normal_form(sympy.expand_mul(one - other, deep=False))


def _between_zeros(strip: Piece, functions: Iterable[Expr], ctx: Context) -> list[Piece]:
    strips = [strip]
    for function in filter(structure.varies, functions):
        earlier, strips = strips, []
        for part in earlier:
            is_real = _height(function, _inside(part, ctx)) is not None
            points = zeros(function, stretch_of(part, ctx), ctx) if is_real else []
            strips += cut_at(part, points, ctx)
    return strips


def _height(curve: Expr, at: Ranges) -> Number | None:
    try:
        low, high = at(curve)
    except NotRealError:
        return None
    return (low + high) / 2


def _distinct(curves: list[Expr], strip: Piece, ctx: Context) -> list[Expr]:
    """The curves that are real on `strip`, without those that equal an earlier one."""
    points = [_inside(strip, ctx, share) for share in _INSIDE]
    kept: dict[Expr, list[Number]] = {}
    for curve in curves:
        if curve.has(sympy.zoo, sympy.nan, sympy.oo, -sympy.oo):
            continue
        heights = [height for at in points if (height := _height(curve, at)) is not None]
        if len(heights) == len(points) and all(
            any(is_before(min(pair), max(pair), ctx) for pair in zip(heights, other, strict=True))
            for other in kept.values()
        ):
            kept[curve] = heights
    return list(kept)


def _rising(curves: list[Expr], at: Ranges) -> list[Expr]:
    """The curves from the first, which is the bottom, up to the second, which is the top."""
    ordered = sorted(curves, key=lambda curve: at(curve).low)
    return ordered[ordered.index(curves[0]) : ordered.index(curves[1]) + 1]
