"""A cell as integrals over the unit square, which are singular at most along X = 0 and Y = 0."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import sympy
from sympy import Expr, S

from theorykit.caching import cached
from theorykit.errors import ConvergenceError
from theorykit.formulas import structure
from theorykit.formulas.structure import X, Y
from theorykit.numerics.precision import context
from theorykit.numerics.quadrature.cells import Cell
from theorykit.numerics.quadrature.ranges import Range, Ranges
from theorykit.numerics.quadrature.vectors import log_size

# The new coordinates are positive during a substitution, so that SymPy simplifies √(s²) to s.
_S, _T = sympy.Dummy("s", positive=True), sympy.Dummy("t", positive=True)
_MOST_SPLIT_CORNERS = 5
_HIGHEST_EXPANDED_DEGREE = 8
_CLEAR_BITS = 8


class Patch(NamedTuple):
    """`formula` on the unit square, with its singular arguments that vanish on X = 0 and Y = 0."""

    formula: Expr
    vanishing: tuple[frozenset[Expr], frozenset[Expr]] = (frozenset(), frozenset())


def patches(cell: Cell, weight: Expr, may_vanish: Callable[[Expr], bool]) -> Iterator[Patch]:
    """Patches whose integrals add up to that of the cell's formula times `weight`."""
    formula = structure.merge_exponentials(cell.formula * weight)
    parts = sympy.Tuple(cell.formula, cell.bottom, cell.top)
    if not any(map(may_vanish, _singular_arguments(parts))):
        yield Patch(_on_square(formula, cell, S.One, False, False))
        return
    for is_right, is_upper in itertools.product((False, True), repeat=2):
        yield from _untangled(_on_square(formula, cell, S.Half, is_right, is_upper))


def _on_square(formula: Expr, cell: Cell, share: Expr, is_right: bool, is_upper: bool) -> Expr:
    """The `share` of the cell's width and height that lies next to one of its corners."""
    width = share * (cell.high - cell.low)
    x = cell.high - width * _S if is_right else cell.low + width * _S
    bottom, top = (_substituted(curve, {X: x}) for curve in (cell.bottom, cell.top))
    height = share * _tidy(top - bottom)
    y = top - height * _T if is_upper else bottom + height * _T
    return _renamed(width * height * _substituted(formula, {X: x, Y: y}))


def _untangled(formula: Expr, depth: int = 0) -> Iterator[Patch]:
    """Split a singular corner along the diagonal, and turn it into an edge by Duffy's map."""
    orders = {g: _orders(g, structure.detail_bits(formula)) for g in _singular_arguments(formula)}
    if not any(corner for _, _, corner in orders.values()):
        left, lower = (frozenset(g for g, order in orders.items() if order[k]) for k in (0, 1))
        yield Patch(formula, (left, lower))
        return
    if depth == _MOST_SPLIT_CORNERS:
        raise ConvergenceError(
            "The formula has a singular point too intricate to resolve, so no digit can be "
            "vouched for. Estimate the value by simulation."
        )
    for images in ({X: _S, Y: _S * _T}, {X: _S * _T, Y: _S}):
        yield from _untangled(_renamed(_S * _substituted(formula, images)), depth + 1)


def _singular_arguments(expr: sympy.Basic) -> list[Expr]:
    found = (
        g for part in structure.varying_parts(expr) for g in structure.singular_arguments(part)
    )
    return list(dict.fromkeys(filter(structure.varies, found)))


@cached(1024)
def _orders(argument: Expr, detail: int) -> tuple[bool, bool, bool]:
    """Whether it nears 0 or oo at X = 0, at Y = 0, and at the corner by more than these explain."""
    depth = 64 + 2 * detail
    ctx = context(16 * depth)

    def size(across: int, up: int) -> float:
        x, y = ctx.ldexp(0.7213, -across), ctx.ldexp(0.5772, -up)
        return log_size(Ranges.over(Range(x, x), Range(y, y), ctx)(argument).largest)

    left, lower, corner = (
        size(2 * i, 2 * j) - size(i, j) for i, j in ((depth, 0), (0, depth), (depth, depth))
    )
    return (
        abs(left) > _CLEAR_BITS,
        abs(lower) > _CLEAR_BITS,
        abs(corner - left - lower) > _CLEAR_BITS,
    )


def _substituted(expr: Expr, images: dict[Expr, Expr]) -> Expr:
    """Substitute, and expand arguments that vanish at the corner so that nothing cancels there."""
    tidied = {part: _tidy(part.xreplace(images)) for part in structure.linear_parts(expr, (X, Y))}
    for argument in filter(_is_short, _singular_arguments(expr)):
        expanded = _tidy(argument.xreplace(images))
        # Other arguments keep their form, which gives tighter intervals.
        if expanded.xreplace({_S: S.Zero, _T: S.Zero}) == 0:
            tidied[argument] = expanded
    return expr.xreplace(tidied | images)


def _is_short(expr: Expr) -> bool:
    return bool(expr.is_polynomial(X, Y)) and all(
        power.exp <= _HIGHEST_EXPANDED_DEGREE
        for power in structure.varying_parts(expr)
        if power.is_Pow
    )


def _tidy(expr: Expr) -> Expr:
    """`expr` by powers of the second coordinate, with common powers of both taken out."""
    kept = {
        part: sympy.Dummy()
        for part in expr.atoms(sympy.Function, sympy.Pow)
        if part.free_symbols and not part.is_polynomial(_S, _T)
    }
    terms = sympy.Add.make_args(sympy.expand(expr.xreplace(kept)))
    common = sympy.Mul(*(v ** min(t.as_coeff_exponent(v)[1] for t in terms) for v in (_S, _T)))
    rest = sympy.collect(sympy.Add(*(term / common for term in terms)), [_T, _S])
    return common * rest.xreplace({mark: part for part, mark in kept.items()})


def _renamed(expr: Expr) -> Expr:
    return expr.xreplace({_S: X, _T: Y})
