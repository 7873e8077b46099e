"""The derivative at one point, which exists only if the formula is smooth enough there."""

from __future__ import annotations

import contextlib
import math

import sympy
from sympy.printing.printer import Printer

from theorykit.definitions import puiseux
from theorykit.definitions.expansion import (
    Limit,
    are_equal,
    limit,
    on_each_side,
    one_sided_limit,
    sides_of,
)
from theorykit.definitions.slopes import (
    close_nodes,
    derivative,
    length,
    moving_nodes,
    stay_clear_of_zero,
)
from theorykit.definitions.special_values import NOT_FINITE
from theorykit.errors import (
    ConvergenceError,
    DivergenceError,
    InputError,
    TheoryError,
)
from theorykit.formulas.calculus import switching_gaps
from theorykit.formulas.number_types import Context
from theorykit.formulas.symbols import names_in, substitute
from theorykit.numerics.evaluate import approximate, evalf, has_nodes
from theorykit.numerics.nodes import Node
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.quadrature.pieces import all_critical_arguments, jump_arguments

_HIGH_ORDER, _LONG = 4, 2_500


def derivative_at(expr: sympy.Expr, slope: sympy.Expr, name: str, point: sympy.Expr) -> sympy.Expr:
    """The derivative `slope` of `expr` at one point, which may be singular."""
    is_general = names_in(expr) != (name,) and has_nodes(expr)
    if point.is_infinite or is_general:
        return close_nodes(substitute(slope, {name: point}))
    if has_nodes(expr) and (local := _in_its_case(expr, name, point)) != expr:
        expr, slope = local, derivative(local, name)
    if _takes_its_slope(expr, slope, name, point):
        there = close_nodes(substitute(slope, {name: point}))
        # The formula of a slope may divide by 0 where the function is smooth, as that of sinc does.
        if not (there.has(sympy.nan) or (has_nodes(expr) and there.has(sympy.zoo))):
            return there
    with contextlib.suppress(DivergenceError):
        value = limit(expr, name, point, "+-")
        slopes = on_each_side(
            lambda side: _one_sided_slope(expr, name, point, side),
            sides_of(expr, name, point, "+-"),
        )
        is_finite = not sympy.Tuple(value, *slopes).has(*NOT_FINITE)
        if (
            is_finite
            and are_equal(slopes[0], slopes[-1])
            and _is_value_at(expr, name, point, value)
        ):
            return slopes[0]
    raise DivergenceError(
        f"There is no derivative at {name} = {point}: the formula has a kink, a jump or an "
        "infinite slope there."
    )


def _in_its_case(expr: sympy.Expr, name: str, point: sympy.Expr) -> sympy.Expr:
    """The formula without the cases that apply nowhere near the point, and may have no value."""
    if isinstance(expr, sympy.Piecewise):
        number = sympy.Piecewise(*((k, case.cond) for k, case in enumerate(expr.args)))
        if not moving_nodes(number, name) and stay_clear_of_zero(
            all_critical_arguments, number, name, point
        ):
            chosen = evalf(substitute(number, {name: point}), 5)
            return _in_its_case(expr.args[round(chosen)].expr, name, point)
    if isinstance(expr, sympy.Add | sympy.Mul | sympy.Pow) and expr.has(sympy.Piecewise):
        return expr.func(*(_in_its_case(part, name, point) for part in expr.args))
    return expr


def _one_sided_slope(expr: sympy.Expr, name: str, point: sympy.Expr, side: int) -> sympy.Expr:
    nodes = [node for node in moving_nodes(expr, name) if not node.has_puiseux_series]
    branch = expr.xreplace({node: node.smooth_beside(name, point, side) for node in nodes})
    return one_sided_limit(derivative(branch, name), name, point, side).expr


def _is_value_at(expr: sympy.Expr, name: str, point: sympy.Expr, value: sympy.Expr) -> bool:
    """Whether `expr` equals its limit `value` at the point. A 0/0 there is filled in."""
    with contextlib.suppress(TheoryError, TypeError, ValueError):
        there = close_nodes(substitute(expr, {name: point}))
        return there.has(*NOT_FINITE) or are_equal(there, value)
    return True


def _takes_its_slope(expr: sympy.Expr, slope: sympy.Expr, name: str, point: sympy.Expr) -> bool:
    """Whether the derivative at the point is known to be the value of `slope` there."""
    for node in moving_nodes(expr, name):
        for side in sides_of(expr, name, point, "+-"):
            try:
                if node.smooth_beside(name, point, side) != node:
                    return False
            except ConvergenceError:
                # A series of a limit would take one extrapolation inside another.
                if not node.has_puiseux_series or isinstance(node, Limit):
                    raise
                return False
    if stay_clear_of_zero(all_critical_arguments, expr, name, point):
        return True
    # At a branch point or a 0/0, it is enough that the formula and its slope are continuous.
    return (
        stay_clear_of_zero(switching_gaps, expr, name, point)
        and stay_clear_of_zero(jump_arguments, slope, name, point)
        and _has_one_real_side(expr, name, point)
    )


def _has_one_real_side(expr: sympy.Expr, name: str, point: sympy.Expr) -> bool:
    """Whether the point is an end of the formula's domain, across which it cannot jump."""
    step = sympy.Rational(1, 2 ** (32 + 2 * puiseux.constant_bits(expr + point)))
    for side in (1, -1):
        try:
            if not evalf(substitute(expr, {name: point + side * step}), 2).is_real:
                return True
        except InputError:
            return names_in(expr) == (name,)
        except TheoryError:
            continue
    return False


class FiniteDifference(Node):
    """The derivative of this `order` at `point`, of a Lambda that is analytic there.

    It stands in where the derivative would be too long to write out.
    """

    def approximate(self, ctx: Context) -> Approximation:
        function, point, order = self.args
        bits = ctx.prec + 16 + 2 * puiseux.constant_bits(function.expr + point)
        fine, step = context((int(order) + 1) * (bits + 8)), sympy.Rational(1, 2**bits)
        forward, backward = (self._quotient(side * step, fine) for side in (1, -1))
        error = abs(forward.value - backward.value) + forward.error + backward.error
        return Approximation(ctx.convert(forward.value), 2 * ctx.convert(error))

    def _quotient(self, step: sympy.Rational, ctx: Context) -> Approximation:
        function, point, order = self.args
        value = error = ctx.zero
        for k in range(order + 1):
            known = {function.variables[0]: approximate(point + k * step, ctx)}
            approx, weight = approximate(function.expr, ctx, known), math.comb(order, k)
            value += (-1) ** int(order - k) * weight * approx.value
            error += weight * approx.error
        volume = approximate(step, ctx).value ** int(order)
        return Approximation(value / volume, error / abs(volume))

    def _sympystr(self, printer: Printer) -> str:
        function, point, order = self.args
        (variable,) = function.variables
        return f"(derivative {order} in {variable} at {point})"

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        function, point, order = self.args
        (variable,) = function.variables
        name, at = printer._print(variable), printer._print(point)
        return (
            rf"\left(\partial_{{{name}}}^{{{order}}} \big|_{{{name} = {at}}}\right)^{{{exp or ''}}}"
        )


def by_differences(expr: sympy.Expr, name: str, point: sympy.Expr, order: int) -> Node | None:
    """A derivative of a closed form, if it is too long to write out and analytic at the point."""
    if order < _HIGH_ORDER or has_nodes(expr) or len(expr.free_symbols) != 1 or point.is_infinite:
        return None
    written = expr
    for _ in range(order - 1):
        if length(written) > _LONG:
            if not stay_clear_of_zero(all_critical_arguments, expr, name, point):
                return None
            return FiniteDifference(sympy.Lambda(*expr.free_symbols, expr), point, sympy.S(order))
        written = derivative(written, name)
    return None
