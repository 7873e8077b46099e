"""Parameter values at which a jump falls on all of the space, as in sign(s z)² at s = 0."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import sympy
from sympy import Expr, S
from sympy.core.relational import Relational

from theorykit.gaussian.rules.space import Space

_MOST_POINTS = 8


def degenerate_points(expr: Expr, space: Space) -> list[dict[Expr, Expr]]:
    """Values of parameters that make the argument of a sign, a step or a condition vanish."""
    points: list[dict[Expr, Expr]] = []
    for jump in sympy.ordered(expr.atoms(sympy.sign, sympy.Heaviside, Relational)):
        argument = jump.lhs - jump.rhs if jump.is_Relational else jump.args[0]
        if not space.degree(argument) or argument.free_symbols <= set(space.variables):
            continue
        coefficients = [
            space.separate(term, sympy.Mul)[0] for term in sympy.Add.make_args(argument)
        ]
        if space.degree(argument) == 1:
            slopes, offset = space.linear(argument)
            coefficients = [c for c in (*slopes, offset) if c != 0]
        choices = itertools.product(*(list(_roots(c)) for c in coefficients))
        for point in map(dict, itertools.islice(choices, _MOST_POINTS)):
            if point not in points and all(c.xreplace(point) == 0 for c in coefficients):
                points.append(point)
    return points[:_MOST_POINTS]


def _roots(coefficient: Expr) -> Iterator[tuple[Expr, Expr]]:
    for factor in sympy.Mul.make_args(coefficient):
        base = factor.base if factor.is_Pow and factor.exp.is_positive else factor
        for symbol in sympy.ordered(base.free_symbols):
            slope = base.diff(symbol)
            if slope.is_number and slope != 0:
                root = -base.xreplace({symbol: S.Zero}) / slope
                if sympy.Eq(symbol, root) != sympy.false:
                    yield symbol, root
                    break
