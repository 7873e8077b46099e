"""Expectations over two correlated standard normal variables."""

from __future__ import annotations

import contextlib
import itertools
import math

import sympy
from sympy import Expr, S

from theorykit.caching import cached
from theorykit.errors import ConvergenceError
from theorykit.formulas import structure
from theorykit.formulas.calculus import distributional_derivative
from theorykit.formulas.number_types import Context
from theorykit.formulas.special import normal_pdf
from theorykit.formulas.structure import X, Y
from theorykit.means.integration.mehler import mehler_mean
from theorykit.means.integration.single import looks_like_zero, single_mean
from theorykit.means.integration.tail_mass import mass_between
from theorykit.numerics.growth import may_vanish
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.quadrature.boxes import lay_out
from theorykit.numerics.quadrature.cells import Cell, cells
from theorykit.numerics.quadrature.line import working_context
from theorykit.numerics.quadrature.patches import patches
from theorykit.numerics.quadrature.plane import integrate_boxes
from theorykit.numerics.quadrature.ranges import around
from theorykit.numerics.quadrature.samples import power_of_two

PAIR_WEIGHT = sympy.exp(-(X**2) / 2 - Y**2 / 2)
_LARGEST_REACH = 2**24
# The work grows with the cube of the bits, so more are used only if the value is clearly not 0.
_BITS_FOR_A_ZERO = 208
_MOST_BITS = 560


def pair_mean(expr: Expr, rho: Expr, bits: int) -> Approximation:
    """E[expr] for an expression in normal form in X and Y, which have correlation `rho`."""
    expr, lines = without_line_spikes(expr, rho)
    approximations = [single_mean(line, bits) for line in lines]
    if expr != 0 and structure.parity(expr) >= 0:
        approximations.append(
            mehler_mean(expr, rho, bits) or _cubature_unless_zero(expr, rho, bits)
        )
    ctx = context(bits + 16)
    rounding = ctx.fsum(abs(approx.value) for approx in approximations) * ctx.eps
    values, errors = ([ctx.convert(approx[k]) for approx in approximations] for k in (0, 1))
    return Approximation(ctx.fsum(values), ctx.fsum(errors) + rounding)


def _cubature_unless_zero(expr: Expr, rho: Expr, bits: int) -> Approximation:
    if bits > _BITS_FOR_A_ZERO:
        rough = _rough_cubature(expr, rho, context(_BITS_FOR_A_ZERO))
        if looks_like_zero(rough):
            return rough
    if bits > _MOST_BITS:
        raise ConvergenceError(
            f"A double integral with {bits * 3 // 10} working digits takes more work than is "
            "allowed. Ask for fewer digits."
        )
    return _cubature(expr, rho, bits)


@cached(64)
def _rough_cubature(expr: Expr, rho: Expr, ctx: Context) -> Approximation:
    return Approximation(*map(ctx.convert, _cubature(expr, rho, ctx.prec)))


def _cubature(expr: Expr, rho: Expr, bits: int) -> Approximation:
    """Integrate over a square, which is widened until the mass outside it is negligible."""
    reach = 2 ** math.ceil(math.log2(1.4 * bits + 48) / 2)
    while True:
        whole, parts = independent_cells(expr, rho, reach)
        ctx = working_context(whole, bits + 2 * reach.bit_length())
        if structure.parity(whole) < 0:
            return Approximation(ctx.zero, ctx.zero)
        squares = (patch for cell in parts for patch in patches(cell, PAIR_WEIGHT, may_vanish))
        layout = lay_out(squares, ctx, bits + 6)
        weighted = structure.merge_exponentials(whole * PAIR_WEIGHT)
        far = reach << 8 + structure.detail_bits(expr)
        outside = mass_between(weighted, reach, far, layout.scale - bits)
        if outside <= layout.scale - bits or reach >= _LARGEST_REACH:
            value, error = integrate_boxes(layout, ctx, bits)
            error += power_of_two(outside, ctx) + 4 * abs(value) * ctx.eps
            # Only half of an even integrand has cells.
            factor = (2 if structure.parity(whole) else 1) / (2 * ctx.pi)
            return Approximation(value * factor, error * factor)
        reach *= 2 if layout.boxes else 8


def independent_forms(expr: Expr, rho: Expr) -> list[Expr]:
    """`expr` in independent X and Y in four ways, first those in which no edge is steep."""
    spread = sympy.sqrt(1 - rho**2)
    ways = [(X, rho * X + spread * Y), (Y, rho * Y + spread * X)]
    if around(rho, context(64)).smallest > 0.7:
        ways.reverse()
    return [
        structure.normal_form(expr.xreplace(dict(zip(names, images, strict=True))))
        for images, names in itertools.product(ways, ((X, Y), (Y, X)))
    ]


def independent_cells(expr: Expr, rho: Expr, reach: int) -> tuple[Expr, tuple[Cell, ...]]:
    """The first of the `independent_forms` whose kinks can be traced, with its cells."""
    *earlier, last = dict.fromkeys(independent_forms(expr, rho))
    for whole in earlier:
        with contextlib.suppress(ConvergenceError):
            return whole, cells(whole, reach, may_vanish)
    return last, cells(last, reach, may_vanish)


def without_line_spikes(expr: Expr, rho: Expr) -> tuple[Expr, list[Expr]]:
    """`expr` without its Dirac deltas, and functions of X whose means are what those add."""
    lines: list[Expr] = []
    while deltas := [p for p in structure.varying_parts(expr) if isinstance(p, sympy.DiracDelta)]:
        mark = sympy.Dummy(real=True)
        weight = expr.xreplace({deltas[0]: mark}).diff(mark)
        lines.append(_along_spike(weight, deltas[0], rho))
        expr = structure.normal_form(expr.xreplace({deltas[0]: S.Zero}))
    return expr, lines


def _along_spike(weight: Expr, delta: sympy.DiracDelta, rho: Expr) -> Expr:
    argument, order = delta.args[0], sum(delta.args[1:])
    form = structure.linear_form(argument, (X, Y))
    if form is None or not weight.free_symbols <= {X, Y}:
        raise _unclear_spike()
    # Rotate the axes: X runs along the line, and Y across it. The argument has slope `rate` in Y.
    a, b = form
    rate, spread = sympy.sqrt(a**2 + 2 * rho * a * b + b**2), sympy.sqrt(1 - rho**2)
    images = {
        X: ((a + rho * b) * Y - b * spread * X) / rate,
        Y: ((b + rho * a) * Y + a * spread * X) / rate,
    }
    turned = {
        part: sympy.expand(part.xreplace(images)) for part in structure.linear_parts(weight, (X, Y))
    }
    mass = weight.xreplace(turned) * normal_pdf(Y) / rate
    for _ in range(order):
        mass = -distributional_derivative(mass, Y) / rate
    line = mass.xreplace({Y: -argument.xreplace({X: 0, Y: 0}) / rate})
    if any(not structure.varies(other) for other in line.atoms(sympy.DiracDelta)):
        raise _unclear_spike()
    return structure.normal_form(line)


def _unclear_spike() -> ConvergenceError:
    return ConvergenceError(
        "In two variables a Dirac delta must lie on a straight line, and be the only one there. "
        "Integrate by parts to remove it."
    )
