"""The proximal map of a convex function as a formula, with a case for each piece and each kink."""

from __future__ import annotations

import sympy
from sympy import Expr, S, oo

from theorykit.errors import InputError
from theorykit.formulas import structure
from theorykit.formulas.proximal import ConvexPiece, SmoothProx, T, nonnegative
from theorykit.numerics.convex import convex_cases


def prox(f: Expr, t: Expr, V: Expr, w: Expr) -> Expr:
    """The t that minimises f + (t − w)²/(2V), in closed form on each piece that is quadratic."""
    if not t.is_Symbol:
        raise InputError("the second argument of prox names its variable: prox(f(t), t, V, w).")
    if V.is_extended_negative or V.is_infinite:
        raise InputError(f"V in prox(f, t, V, w) must be finite and not negative, but is {V}.")
    own = {free: T for free in f.free_symbols if free.name == t.name}
    values = []
    for case in convex_cases(f.xreplace(own), T):
        # A parameter that must not be negative is wrapped in `nonnegative`, so that later rules
        # know its sign.
        marked = {c: nonnegative(c) for c in case.requirements if c.is_Symbol}
        others = [c for c in case.requirements if c not in marked]
        pieces = [ConvexPiece(*(x.xreplace(marked) for x in piece)) for piece in case.pieces]
        slopes = [[x.xreplace(marked) for x in ends] for ends in case.slopes]
        values.append((_assembled(pieces, slopes, nonnegative(V, *others), w), case.condition))
    return sympy.Piecewise(*values)


def minimiser(objective: Expr, t: sympy.Symbol) -> Expr:
    """The t at which a convex function plus a parabola is least."""
    factor, rest = objective.as_independent(t, as_Add=False)
    terms = [factor * term for term in sympy.Add.make_args(rest)]
    parabola = sympy.Add(*(x for x in terms if structure.degree(x, (t,)) <= 2))
    slope = parabola.diff(t)
    if (curvature := sympy.cancel(slope.diff(t))) == 0:
        raise InputError(
            f"a minimum in a formula needs a term such as ({t} - w)^2 beside a convex function. "
            "For another one, use argmin() on a Quantity."
        )
    centre = sympy.cancel(-slope.xreplace({t: S.Zero}) / curvature)
    return prox(sympy.Add(*terms) - parabola, t, 1 / curvature, centre)


def _assembled(pieces: list[ConvexPiece], slopes: list[list[Expr]], V: Expr, w: Expr) -> Expr:
    branches, reached = [], -oo
    for piece, (first, last) in zip(pieces, slopes, strict=True):
        start, stop = _reaching(piece.low, first, V), _reaching(piece.high, last, V)
        if start.is_finite is not False and sympy.expand(start - reached) != 0:
            branches.append((piece.low, w < start))
        branches.append((_on_piece(piece, V, w), True if stop is oo else w < stop))
        reached = stop
    return sympy.Piecewise(*branches, *[(pieces[-1].high, True)] * (reached is not oo))


def _reaching(t: Expr, slope: Expr, V: Expr) -> Expr:
    """The w that is mapped to t."""
    return t if t.is_infinite else slope if slope.is_infinite else t + V * slope


def _on_piece(piece: ConvexPiece, V: Expr, w: Expr) -> Expr:
    if structure.degree(piece.formula, (T,)) > 2:
        template, values = structure.lifted(sympy.Tuple(*piece), (T,))
        return SmoothProx.of(ConvexPiece(*template), len(values))(w, V, *values)
    slope = piece.formula.diff(T)
    return (w - V * slope.xreplace({T: S.Zero})) / (1 + V * slope.diff(T))
