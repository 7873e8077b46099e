"""Cutting the line into pieces, on each of which an expression is one analytic formula."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import sympy
from sympy import Expr

from theorykit.caching import cached
from theorykit.errors import ConvergenceError, DivergenceError, InputError
from theorykit.formulas.functions import SWITCHES
from theorykit.formulas.mpmath_form import COMPARISONS
from theorykit.formulas.number_types import Context, Number
from theorykit.formulas.special import bvn_cdf
from theorykit.formulas.structure import (
    detail_bits,
    normal_form,
    shown,
    singular_arguments,
    varies,
    varying_parts,
)
from theorykit.numerics.precision import context
from theorykit.numerics.quadrature.ranges import Range, Ranges, constant, middle
from theorykit.numerics.quadrature.zeros import (
    MOST_ZEROS,
    too_many_breakpoints,
    whole_values,
    zeros,
)

_NOISE_BITS = 48
_CONTINUOUS = (sympy.Abs, sympy.Max, sympy.Min, sympy.asin, sympy.acos, sympy.acosh, bvn_cdf)


class Piece(NamedTuple):
    """`formula` is analytic in X strictly between the exact constants `low` and `high`."""

    formula: Expr
    low: Expr
    high: Expr


def analysis_context(expr: sympy.Basic) -> Context:
    """A precision so high that two points of `expr` which agree to it are taken to be equal."""
    return context(256 + 4 * detail_bits(expr))


@cached(1024)
def pieces(expr: Expr, low: Expr, high: Expr) -> tuple[Piece, ...]:
    """The pieces of an expression in normal form, from the finite `low` to `high`."""
    ctx = analysis_context(expr)
    finished: list[Piece] = []
    pending: list[tuple[Piece, frozenset[sympy.Basic]]] = [(Piece(expr, low, high), frozenset())]
    while pending:
        piece, passed = pending.pop()
        node = innermost_obstacle(piece.formula, passed)
        if node is None:
            x = middle(stretch_of(piece, ctx), ctx)
            require_value(piece.formula, Ranges.at(x, ctx), f"an interval around {ctx.nstr(x, 6)}")
            finished.append(piece)
        else:
            pending += [(part, passed | {node}) for part in reversed(_cut(piece, node, ctx))]
        if len(finished) + len(pending) > MOST_ZEROS:
            raise too_many_breakpoints(expr)
    return tuple(finished)


def is_singular_at(formula: Expr, point: Expr) -> bool:
    """Whether the analytic `formula` may have a pole or a branch point at `point`."""
    arguments = [g for part in varying_parts(formula) for g in singular_arguments(part)]
    if not arguments:
        return False
    ctx = analysis_context(formula)
    ranges = Ranges.near(point, ctx)
    return not all(ranges(argument).sign for argument in arguments)


def stretch_of(piece: Piece, ctx: Context) -> Range:
    """The ends of a piece as numbers."""
    return Range(constant(piece.low, ctx).value, constant(piece.high, ctx).value)


def innermost_obstacle(expr: sympy.Basic, passed: frozenset[sympy.Basic]) -> sympy.Basic | None:
    """The innermost part of `expr` that switches, or may be singular and is not in `passed`."""
    if not varies(expr):
        return None
    # Examine the conditions first, since each formula is valid only under its condition.
    inner = [c for _, c in expr.args] if isinstance(expr, sympy.Piecewise) else expr.args
    for part in inner:
        if (found := innermost_obstacle(part, passed)) is not None:
            return found
    is_new_singularity = expr not in passed and singular_arguments(expr)
    return expr if isinstance(expr, SWITCHES) or is_new_singularity else None


def _cut(piece: Piece, node: sympy.Basic, ctx: Context) -> list[Piece]:
    parts = cut_at(piece, _edges(node, stretch_of(piece, ctx), ctx), ctx)
    insides = (Ranges.at(middle(stretch_of(part, ctx), ctx), ctx) for part in parts)
    return [
        part._replace(formula=on_branch(piece.formula, node, inside))
        for part, inside in zip(parts, insides, strict=True)
    ]


def cut_at(piece: Piece, points: Iterable[Expr], ctx: Context) -> list[Piece]:
    """`piece` in parts, between those of the exact `points` that lie inside it."""
    stretch = stretch_of(piece, ctx)
    found = {constant(point, ctx).value: point for point in points}
    last, ends = stretch.low, [piece.low]
    for x in sorted(found):
        if is_before(last, x, ctx) and is_before(x, stretch.high, ctx):
            last = x
            ends.append(found[x])
    return [Piece(piece.formula, *pair) for pair in itertools.pairwise([*ends, piece.high])]


def is_before(left: Number, right: Number, ctx: Context) -> bool:
    """Whether `left` is the smaller by more than rounding noise."""
    return right - left > ctx.ldexp(max(abs(left), abs(right)), _NOISE_BITS - ctx.prec)


def _edges(node: sympy.Basic, stretch: Range, ctx: Context) -> list[Expr]:
    if isinstance(node, sympy.floor | sympy.ceiling):
        return whole_values(node.args[0], stretch, ctx)
    return [point for g in critical_arguments(node) for point in zeros(g, stretch, ctx)]


def critical_arguments(node: sympy.Basic) -> list[Expr]:
    """The expressions at whose zeros `node` switches or is singular; not for floor or ceiling."""
    if isinstance(node, sympy.Max | sympy.Min) or type(node) in COMPARISONS:
        return [normal_form(a - b) for a, b in itertools.combinations(node.args, 2)]
    return list(singular_arguments(node) or node.args[:1])


def all_critical_arguments(expr: Expr) -> list[Expr]:
    """The expressions at whose zeros some part of `expr` switches or is singular."""
    return _critical_arguments_of(sympy.preorder_traversal(normal_form(expr)))


def jump_arguments(expr: Expr) -> list[Expr]:
    """The critical arguments at whose zeros `expr` may fail to be continuous."""
    parts = sympy.preorder_traversal(normal_form(expr))
    return _critical_arguments_of(
        part
        for part in parts
        if not (isinstance(part, _CONTINUOUS) or (part.is_Pow and part.exp.is_positive))
    )


def _critical_arguments_of(parts: Iterable[sympy.Basic]) -> list[Expr]:
    found: list[Expr] = []
    for part in dict.fromkeys(parts):
        if not part.free_symbols:
            continue
        if isinstance(part, sympy.floor | sympy.ceiling):
            found.append(sympy.sin(sympy.pi * part.args[0]))
        elif isinstance(part, (*SWITCHES, sympy.DiracDelta)) or singular_arguments(part):
            found += critical_arguments(part)
    return list(dict.fromkeys(found))


def on_branch(formula: Expr, node: sympy.Basic, inside: Ranges) -> Expr:
    """`formula` with a switching `node` replaced by what it is at the point `inside`."""
    if not isinstance(node, SWITCHES):
        return formula
    branch = _branch(node, inside)
    if branch is None:
        raise ConvergenceError(
            f"Which case of {shown(node)} applies could not be decided: its sides cannot be "
            "told apart. Simplify the formula."
        )
    return _replaced(formula, node, branch)


@cached(1024)
def _replaced(formula: Expr, node: sympy.Basic, branch: sympy.Basic) -> Expr:
    return normal_form(formula.xreplace({node: branch}))


def _branch(node: sympy.Basic, values: Ranges) -> sympy.Basic | None:
    if type(node) in COMPARISONS:
        sign = values(normal_form(node.lhs - node.rhs)).sign
        return sympy.S(COMPARISONS[type(node)](sign)) if sign else None
    if isinstance(node, sympy.Max | sympy.Min):
        wanted, best = (1 if isinstance(node, sympy.Max) else -1), node.args[0]
        for other in node.args[1:]:
            if not (sign := values(normal_form(other - best)).sign):
                return None
            best = other if sign == wanted else best
        return best
    if isinstance(node, sympy.floor | sympy.ceiling):
        low, high = values(node)
        return sympy.Integer(int(low)) if low == high else None
    if not (sign := values(node.args[0]).sign):
        return None
    return sign * node.args[0] if isinstance(node, sympy.Abs) else node.func(sign)


def require_value(formula: Expr, inside: Ranges, place: str) -> None:
    """Raise unless the analytic `formula` has a finite real value at the point `inside`."""
    if formula.has(sympy.zoo, sympy.oo, -sympy.oo):
        raise DivergenceError(f"it is infinite on {place}")
    if formula.has(sympy.nan):
        raise InputError(f"it has no value on {place}")
    inside(formula)
