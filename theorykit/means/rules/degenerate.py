"""Parameter values at which a jump falls on all of the space, as in sign(s z)² at s = 0."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import sympy
from sympy import Expr, S

from theorykit.errors import InputError
from theorykit.formulas.proximal import nonnegative
from theorykit.means.rules.regions import JUMPS
from theorykit.means.rules.space import Space

_MOST_POINTS = 8


def degenerate_points(expr: Expr, space: Space) -> list[dict[Expr, Expr]]:
    """Values of parameters that make the argument of a sign, a step or a condition vanish."""
    points: list[dict[Expr, Expr]] = []
    for jump in sympy.ordered(expr.atoms(*JUMPS)):
        for zeros in _ways_to_vanish(argument_of(jump), space):
            choices = itertools.product(*(list(_roots(c)) for c in zeros))
            for point in map(dict, itertools.islice(choices, _MOST_POINTS)):
                if point and point not in points and _vanish_at(point, zeros, expr):
                    points.append(point)
    return points[:_MOST_POINTS]


def _vanish_at(point: dict[Expr, Expr], constants: list[Expr], expr: Expr) -> bool:
    """Whether the constants are 0 at a point that `expr` allows. A prox allows no negative V."""
    try:
        for demand in expr.atoms(nonnegative):
            demand.xreplace(point)
        return all(c.xreplace(point) == 0 for c in constants)
    except InputError:
        return False


def argument_of(jump: sympy.Basic) -> Expr:
    """What changes sign at a jump."""
    return jump.lhs - jump.rhs if jump.is_Relational else jump.args[0]


def _ways_to_vanish(argument: Expr, space: Space) -> Iterator[list[Expr]]:
    """Lists of constants such that `argument` is surely 0 if all in one list are."""
    if space.degree(argument) > 1:
        yield [space.separate(term, sympy.Mul)[0] for term in sympy.Add.make_args(argument)]
    elif space.degree(argument):
        form = space.linear(argument)
        yield [c for c in (*form.slopes, form.offset) if c != 0]
        # A variance of 0 for one of several variables would fix its covariances too.
        if len(space) == 1 or len(space.indices_in(argument)) > 1:
            yield [c for c in (space.variance(form), form.offset) if c != 0]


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
