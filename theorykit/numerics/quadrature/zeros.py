"""The real zeros of an analytic expression, as constants that can be had to any precision."""

from __future__ import annotations

import itertools

import sympy
from sympy import Expr
from sympy.printing.printer import Printer

from theorykit.caching import cached
from theorykit.errors import ConvergenceError
from theorykit.formulas.floats import exact_value
from theorykit.formulas.functions import WAVES, record_of
from theorykit.formulas.number_types import Context
from theorykit.formulas.scaled_erf import scaled_erf_window
from theorykit.formulas.structure import X, derivative, line_of, shown, varies
from theorykit.numerics.nodes import Node
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.quadrature.ranges import Range, Ranges, around, constant, middle

MOST_ZEROS = 4_000
_MOST_STRETCHES = 3_000
_HIGHEST_MULTIPLICITY = 6
# The bound variable differs from X, so that substituting for X leaves an IsolatedZero intact.
_BOUND = sympy.Dummy("t", real=True)


class IsolatedZero(Node):
    """The one point where f changes sign. The arguments are Lambda(x, f) and two rational ends."""

    is_real = True
    is_number = True

    def approximate(self, ctx: Context) -> Approximation:
        function, low, high = self.args
        fine = context(ctx.prec + 32)
        stretch = Range(around(low, fine).low, around(high, fine).high)
        low, high = _narrowed(function.expr.xreplace({function.variables[0]: X}), stretch, fine)
        return Approximation(ctx.mpf(low), ctx.mpf(high - low))

    def _eval_derivative(self, symbol: sympy.Symbol) -> Expr:
        return sympy.S.Zero

    def _sympystr(self, printer: Printer) -> str:
        return str(self.evalf(15))

    _latex = _sympystr


def _as_function(expr: Expr) -> sympy.Lambda:
    return sympy.Lambda(_BOUND, expr.xreplace({X: _BOUND}))


def _narrowed(expr: Expr, stretch: Range, ctx: Context) -> Range:
    """Newton's method on intervals, with bisection while the slope is not known well enough."""
    sign_at_low = Ranges.at(stretch.low, ctx)(expr).sign
    while stretch.width > stretch.largest * ctx.eps * 2**16:
        x = middle(stretch, ctx)
        value = Ranges.at(x, ctx)(expr)
        slope = Ranges(stretch, ctx, depth=0)(derivative(expr))
        low, high = stretch
        if value.sign:
            low, high = (x, high) if value.sign == sign_at_low else (low, x)
        if slope.sign and ctx.isfinite(value.width):
            steps = [x - v / s for v in value for s in slope]
            slack = 4 * ctx.eps * max(abs(x), *map(abs, steps))
            low, high = max(low, min(steps) - slack), min(high, max(steps) + slack)
        if high - low > 0.99 * stretch.width and not value.sign:
            break
        stretch = Range(low, high)
    return stretch


def zeros(expr: Expr, stretch: Range, ctx: Context) -> list[Expr]:
    """Points, in no order, among which are all zeros of `expr` strictly inside `stretch`.

    `expr` must be analytic there. A value that cannot be told from 0 in `ctx` counts as a zero.
    """
    if not varies(expr) or record_of(expr).zeros == "nowhere":
        return []
    if line := line_of(expr):
        return [-line[1] / line[0]] if line[0] else []
    if expr.is_Mul:
        return [point for factor in expr.args for point in zeros(factor, stretch, ctx)]
    if expr.is_Pow or record_of(expr).zeros == "at 0":
        return zeros(expr.args[0], stretch, ctx)
    if isinstance(expr, scaled_erf_window):
        return zeros(expr.args[1], stretch, ctx)
    if isinstance(expr, sympy.log):
        return zeros(expr.args[0] - 1, stretch, ctx)
    if Ranges(stretch, ctx, depth=0)(expr).sign:
        return []
    if isinstance(expr, WAVES):
        turns = expr.args[0] / sympy.pi + (sympy.S.Half if expr.func is sympy.cos else 0)
        return whole_values(turns, stretch, ctx)
    if (norm := _without_square_root(expr)) is not None:
        return [x for x in _polynomial_zeros(norm) or () if _may_be_a_zero(expr, x, stretch, ctx)]
    exact = _polynomial_zeros(expr)
    return _isolated_zeros(expr, stretch, ctx) if exact is None else list(exact)


def whole_values(expr: Expr, stretch: Range, ctx: Context) -> list[Expr]:
    """The points at which `expr` is a whole number."""
    values = Ranges(stretch, ctx)(expr)
    if not values.width <= MOST_ZEROS:
        raise too_many_breakpoints(expr)
    levels = range(int(ctx.ceil(values.low)), int(ctx.floor(values.high)) + 1)
    return [point for level in levels for point in zeros(expr - level, stretch, ctx)]


def too_many_breakpoints(expr: sympy.Basic) -> ConvergenceError:
    """The error for more kinks or singular points than can be listed."""
    return ConvergenceError(
        f"{shown(expr)} gives more than {MOST_ZEROS:,} kinks, jumps or singular points, so no "
        "digit can be vouched for. Estimate the value by simulation."
    )


@cached(1024)
def _without_square_root(expr: Expr) -> Expr | None:
    """The polynomial a² − b²c, if `expr` is a fraction with the numerator a + b√c.

    Far out the two terms may cancel too closely for intervals to find their sign.
    """
    roots = [x for x in expr.atoms(sympy.Pow) if x.exp.is_Rational and x.exp.q == 2]
    if len({x.base for x in roots}) != 1 or not (square := roots[0].base).is_polynomial(X):
        return None
    form = expr.xreplace({x: _BOUND**x.exp.p for x in roots})
    if not (_is_rational(form) and _is_rational(square) and varies(square)):
        return None
    numerator = sympy.together(form).as_numer_denom()[0]
    return sympy.resultant(numerator, _BOUND**2 - square, _BOUND) or None


def _may_be_a_zero(expr: Expr, point: Expr, stretch: Range, ctx: Context) -> bool:
    near = around(point, ctx)
    is_inside = stretch.low < near.low and near.high < stretch.high
    return bool(is_inside) and not Ranges.near(point, ctx)(expr).sign


def _is_rational(expr: Expr) -> bool:
    """Whether it is a fraction of polynomials with rational coefficients."""
    return all(
        x.is_Add or x.is_Mul or x.is_Rational or x in (X, _BOUND) or (x.is_Pow and x.exp.is_Integer)
        for x in sympy.preorder_traversal(expr)
    )


@cached(1024)
def _polynomial_zeros(expr: Expr) -> tuple[Expr, ...] | None:
    if expr.free_symbols != {X} or not _is_rational(expr):
        return None
    points: list[Expr] = []
    for factor, _ in sympy.Poly(expr.as_numer_denom()[0], X).factor_list()[1]:
        if factor.degree() == 1:
            points.append(-factor.nth(0) / factor.nth(1))
        else:
            function = _as_function(factor.as_expr())
            points += [IsolatedZero(function, *ends) for ends, _ in factor.intervals()]
    return tuple(points)


def _isolated_zeros(expr: Expr, stretch: Range, ctx: Context) -> list[Expr]:
    # The ends may be singular, so the search starts just inside them.
    low, high = stretch
    margin = ctx.ldexp(min(stretch.width, 1), -ctx.prec // 3)
    knots = _knots(expr, Range(low + margin, high - margin), ctx)
    signs = [Ranges.near(knot, ctx)(expr).sign for knot in knots]
    points = [knot for knot, sign in zip(knots[1:-1], signs[1:-1], strict=True) if not sign]
    for (left, before), (right, after) in itertools.pairwise(zip(knots, signs, strict=True)):
        if before * after < 0:
            low, high = (exact_value(constant(knot, ctx).value) for knot in (left, right))
            # An IsolatedZero at 0 would never have a significant digit.
            is_origin = low < 0 < high and not Ranges.at(ctx.zero, ctx)(expr).sign
            points.append(
                sympy.S.Zero if is_origin else IsolatedZero(_as_function(expr), low, high)
            )
    return points


def _knots(expr: Expr, stretch: Range, ctx: Context) -> list[Expr]:
    """Points in rising order, between which `expr` is monotone or keeps its sign."""
    knots, pending = [exact_value(stretch.low)], [stretch]
    for _ in range(_MOST_STRETCHES):
        part = pending.pop()
        order = _order_without_zero(expr, part, ctx)
        if order is None:
            cut = middle(part, ctx)
            if not part.low < cut < part.high:
                break
            pending += [Range(cut, part.high), Range(part.low, cut)]
            continue
        if order > 1:
            turns = {constant(p, ctx).value: p for p in zeros(derivative(expr), part, ctx)}
            knots += [turns[x] for x in sorted(turns) if part.low < x < part.high]
        knots.append(exact_value(part.high))
        if not pending:
            return knots
    raise ConvergenceError(
        f"The zeros of {shown(expr)} could not be located, so the kinks and poles of the "
        "integrand are unknown. Write it in a form in which less cancels."
    )


def _order_without_zero(expr: Expr, stretch: Range, ctx: Context) -> int | None:
    """The order of the lowest derivative without a zero on `stretch`, or None.

    High derivatives are costly, so they are tried only on short intervals.
    """
    ranges = Ranges(stretch, ctx, depth=0)
    narrowness = ctx.mag(max(stretch.largest, 1)) - ctx.mag(stretch.width)
    for order in range(min(2 + max(narrowness, 0) // 2, _HIGHEST_MULTIPLICITY + 1)):
        expr = derivative(expr) if order else expr
        if ranges(expr).sign:
            return order
    return None
