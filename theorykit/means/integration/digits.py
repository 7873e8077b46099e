"""The value of a finite Gaussian expectation, at a given precision."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping

import numpy as np
import sympy
from sympy import Expr, ImmutableMatrix

from theorykit.caching import cached
from theorykit.errors import ConvergenceError
from theorykit.formulas import structure
from theorykit.formulas.number_types import Context, Number, RawApproximation
from theorykit.formulas.proximal import SmoothProx
from theorykit.formulas.structure import Variables
from theorykit.means.integration import grid, panels
from theorykit.means.integration.far_mass import has_far_mass
from theorykit.means.integration.finiteness import require_finite
from theorykit.means.integration.reduction import Reduced, reduced
from theorykit.means.integration.single import single_mean
from theorykit.means.integration.template import Inner, Template, template_of
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.nodes import depends_through_a_node, outermost_nodes
from theorykit.numerics.precision import Approximation, context

# Callers add guard bits, so the result may be this many bits short.
_SPARED_BITS = 10
_GUARD_BITS = 16
# Constants longer than this make interval arithmetic slow.
_LONG_BITS = 40
_LARGEST_COEFFICIENT = 1e60
# This allows for the rounding of a template's coefficients to floats.
_FLOAT_ERROR = 1e-12
_Values = tuple[tuple[sympy.Symbol, Expr], ...]


def integrate(
    expr: Expr, variables: Variables, covariance: ImmutableMatrix, ctx: Context
) -> Approximation:
    """E[expr] with an estimate of its error, which is about ctx.eps·E|expr|.

    ConvergenceError is raised where no estimate can be trusted.
    """
    require_finite(expr, variables, covariance)
    return _converted(_mean(expr, variables, covariance, ctx.prec - _SPARED_BITS), ctx)


def integrate_at(
    expr: Expr,
    variables: Variables,
    covariance: ImmutableMatrix,
    values: Mapping[sympy.Symbol, Expr],
    ctx: Context,
) -> Approximation | None:
    """As `integrate`, at values of the parameters and with no symbolic work. None if it fails."""
    with contextlib.suppress(ConvergenceError):
        law = expr, variables, covariance
        if found := _on_a_grid(*law, tuple(values.items()), ctx.prec - _SPARED_BITS):
            return _converted(found, ctx)
    return None


def _converted(raw: RawApproximation, ctx: Context) -> Approximation:
    value, error = map(ctx.make_mpf, raw)
    return Approximation(+value, error + abs(value) * ctx.eps)


@cached(512)
def _mean(
    expr: Expr, variables: Variables, covariance: ImmutableMatrix, bits: int
) -> RawApproximation:
    """The mean and its error as raw mpmath numbers, by the quickest method that applies.

    It is cached by precision, so that digits do not depend on what was asked before.
    """
    law = expr, variables, covariance
    if depends_through_a_node(expr, variables):
        if found := _on_a_grid(*law, (), bits):
            return found
        raise ConvergenceError(
            f"{structure.shown(expr)} holds an inner mean, and also a pole, a Dirac delta or a "
            "curved kink. No digit of its mean can be vouched for. Estimate it by simulation."
        )
    try:
        function = reduced(*law)
    except ConvergenceError:  # It has more than two directions.
        if found := _on_a_grid(*law, (), bits):
            return found
        raise
    is_slow_in_intervals = expr.has(SmoothProx) or structure.detail_bits(expr) > _LONG_BITS
    if function.rho is not None and not (is_slow_in_intervals or expr.has(sympy.DiracDelta)):
        from theorykit.means.integration import mehler

        if structure.parity(function.expr) >= 0 and (approx := mehler.mehler_mean(*function, bits)):
            return approx.value._mpf_, approx.error._mpf_
    if function.rho is not None or is_slow_in_intervals:
        with contextlib.suppress(ConvergenceError):
            if found := _on_a_grid(*law, (), bits):
                return found
    return _on_pieces(function, bits)


@cached(512)
def _on_pieces(function: Reduced, bits: int) -> RawApproximation:
    """By interval arithmetic, which copes with poles, curved kinks and mass at any distance."""
    if function.rho is None:
        approx = single_mean(function.expr, bits)
    else:
        from theorykit.means.integration.pair import pair_mean

        approx = pair_mean(function.expr, function.rho, bits)
    return approx.value._mpf_, approx.error._mpf_


@cached(512)
def _on_a_grid(
    expr: Expr, variables: Variables, covariance: ImmutableMatrix, values: _Values, bits: int
) -> RawApproximation | None:
    """The mean and its error by a product rule, or None if no grid suits the formula."""
    ctx, failure = context(bits + _GUARD_BITS), None
    known = {symbol: approximate(value, ctx) for symbol, value in values}
    for inline in (True, False):
        if (found := template_of(expr, variables, covariance, inline=inline)) is None:
            continue
        template, coefficients = found[0], [_at(c, values, known, ctx) for c in found[1]]
        if all(_is_moderate(*c) for c in coefficients) and grid.grids_for(template):
            floats = [float(c.value) for c in coefficients]
            if (order := template.growth_order(floats)) < math.inf:
                if template.is_odd:
                    return ctx.zero._mpf_, ctx.zero._mpf_
                if order > 0 and has_far_mass(template, floats, 1):
                    raise grid.TooFineError("has its mass too far from 0")
                if bits <= grid.BITS_FROM_FLOATS and (quick := _on_panels(template, floats)):
                    return ctx.convert(quick[0])._mpf_, ctx.convert(quick[1])._mpf_
                try:
                    value, error = grid.mean_of(template, coefficients, ctx, bits)
                    return ctx.convert(value)._mpf_, ctx.convert(error)._mpf_
                except grid.TooFineError as error:
                    failure = error
        if template.count == template.outer or failure:
            break
    if failure:
        raise failure
    return None


def _on_panels(template: Template, coefficients: list[float]) -> tuple[float, float] | None:
    """In float64, if a grid would compute an inner mean precisely at each of its nodes."""
    if not (template.formula.has(Inner) and (batch := panels.batch_for(template))):
        return None
    with np.errstate(all="ignore"):
        value, error = (float(np.ravel(x)[0]) for x in batch(*map(np.atleast_1d, coefficients)))
    return (value, error + abs(value) * _FLOAT_ERROR) if error < math.inf else None


def _at(
    expr: Expr, values: _Values, known: dict[Expr, Approximation], ctx: Context
) -> Approximation:
    nodes = {node: node.approximate_at(dict(values), ctx) for node in outermost_nodes(expr)}
    return approximate(expr, ctx, known | nodes)


def _is_moderate(value: Number, error: Number) -> bool:
    """Whether a coefficient is real, has a known sign, and is well within the range of floats."""
    if value.imag or not math.isfinite(error):
        return False
    is_in_range = 1 / _LARGEST_COEFFICIENT < abs(value) < _LARGEST_COEFFICIENT
    return is_in_range and error < abs(value) * 2**-52 if value or error else True
