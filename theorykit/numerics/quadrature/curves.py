"""The curves on which an analytic expression in X and Y vanishes, solved for Y."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import sympy
from sympy import Expr

from theorykit.errors import ConvergenceError
from theorykit.formulas.functions import record_of
from theorykit.formulas.number_types import Context
from theorykit.formulas.structure import X, Y, linear_parts, normal_form
from theorykit.numerics.quadrature.ranges import Range, Ranges
from theorykit.numerics.quadrature.zeros import zeros

# The functions that are inverted. The inverses of others have poles or are slow to evaluate.
_SOLVED = (sympy.exp, sympy.log, sympy.sinh, sympy.asinh, sympy.tanh)


class UnsolvedCurveError(ConvergenceError):
    """A kink, jump or pole lies on a curve that cannot be solved for Y."""


class Locus(NamedTuple):
    """The `curves` Y = c(X) on which an expression vanishes.

    Between successive zeros of the `guards`, which are functions of X, each curve is either
    analytic or not real. There may be more curves than needed, but never fewer.
    """

    guards: tuple[Expr, ...] = ()
    curves: tuple[Expr, ...] = ()


def joined(loci: Iterable[Locus]) -> Locus:
    """All the guards and curves of `loci`, each once."""
    guards, curves = (sum(parts, ()) for parts in zip(Locus(), *loci, strict=True))
    return Locus(*(tuple(dict.fromkeys(map(normal_form, part))) for part in (guards, curves)))


def locus(expr: Expr, reach: Range, ctx: Context, *, with_points: bool) -> Locus:
    """Where `expr` is 0, with X and Y in `reach`. `with_points` adds isolated zeros."""

    def of(inner: Expr) -> Locus:
        return locus(inner, reach, ctx, with_points=with_points)

    if Y not in expr.free_symbols:
        return Locus(guards=(expr,))
    if record_of(expr).zeros == "nowhere":
        return Locus()
    if expr.is_Mul:
        return joined(map(of, expr.args))
    if expr.is_Pow or record_of(expr).zeros == "at 0":
        return of(expr.args[0])
    if (lines := _parallel_lines(expr, reach, ctx)) is not None:
        return lines
    if expr.is_polynomial(Y) and sympy.expand(expr.diff(Y, 3)) == 0:
        return _quadratic(expr, with_points=with_points)
    if len(expr.args) == 2 and expr.is_Add and (gap := _inner_gap(expr.args[0], -expr.args[1])):
        return of(gap)
    free, rest = expr.as_independent(Y, as_Add=True)
    factor, function = rest.as_independent(Y, as_Add=False)
    level = -free / factor
    if (known := record_of(function).inverse) and type(function) in _SOLVED:
        inverse, ends = known.function, [end for end in known[1:] if end.is_finite]
        guards = Locus((factor, *(level - end for end in ends)))
        return joined([guards, of(function.args[0] - inverse(level))])
    if function.is_Pow and function.exp.is_Rational:
        roots = _roots(level, function.exp)
        return joined([Locus((factor, free)), *(of(function.base - root) for root in roots)])
    raise UnsolvedCurveError(
        "A kink, jump or pole lies on a curve that cannot be solved for either variable, so no "
        "digit can be vouched for. Estimate the value by simulation."
    )


def single_direction(expr: sympy.Basic) -> tuple[Expr, Expr] | None:
    """(a, b), if `expr` is written as a function of a·X + b·Y alone."""
    (a, b), *others = linear_parts(expr, (X, Y)).values()
    return (a, b) if all(sympy.expand(a * d - b * c) == 0 for c, d in others) else None


def _parallel_lines(expr: Expr, reach: Range, ctx: Context) -> Locus | None:
    if (direction := single_direction(expr)) is None:
        return None
    slope = direction[0] / direction[1]
    upright = normal_form(expr.xreplace({X: sympy.S.Zero, Y: X}))
    heights = zeros(upright, Ranges.over(reach, reach, ctx)(Y + slope * X), ctx)
    return Locus(curves=tuple(height - slope * X for height in heights))


def _quadratic(expr: Expr, *, with_points: bool) -> Locus:
    c, b, a = (sympy.expand(expr.diff(Y, k).xreplace({Y: 0}) / max(k, 1)) for k in range(3))
    if a == 0:
        return Locus((b,), (-c / b,)) if b != 0 else Locus((c,))
    discriminant = sympy.expand(b**2 - 4 * a * c)
    # Both ±root are used, so an absolute value in the root can be dropped.
    root = sympy.sqrt(sympy.factor(discriminant)).replace(sympy.Abs, lambda x: x)
    offsets = [] if root.has(sympy.I) else [root, -root]
    offsets += [0] * with_points
    return Locus((a, discriminant), tuple((offset - b) / (2 * a) for offset in offsets))


def _roots(level: Expr, power: sympy.Rational) -> list[Expr]:
    """Formulas, among which are the real solutions t of t^power = level."""
    if power == -1:
        return [1 / level]
    roots = [sign * (side * level) ** (1 / power) for sign in (1, -1) for side in (1, -1)]
    return [root for root in roots if not root.has(sympy.I)]


def _inner_gap(left: Expr, right: Expr) -> Expr | None:
    """p − q, if the two sides are f(p) and f(q) for some f that is one to one."""
    if left.func is not right.func:
        return None
    ours, theirs = (
        [part for part in one.args if part not in other.args]
        for one, other in ((left, right), (right, left))
    )
    if len(ours) != 1 or len(theirs) != 1:
        return None
    is_odd_power = left.is_Pow and left.exp == right.exp and left.exp.is_odd
    is_scaled = left.is_Mul and not (left / ours[0]).free_symbols
    if record_of(left).monotone_on or left.is_Add or is_odd_power or is_scaled:
        return _inner_gap(ours[0], theirs[0]) or ours[0] - theirs[0]
    return None
