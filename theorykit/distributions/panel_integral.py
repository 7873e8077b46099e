"""Digits of an integral by Gauss panels, where the analysis of its formula is slow or impossible.

That is so for the long numbers of Newton's method, and for a mean inside the integrand. The float64
rule, which looks for narrow features, must confirm the result.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import sympy
from sympy import Expr

from theorykit.distributions.components import Density, U
from theorykit.distributions.density_panels import density_panels
from theorykit.distributions.integral import LineIntegral
from theorykit.distributions.panels import panel_means
from theorykit.errors import ConvergenceError, TheoryError
from theorykit.formulas import structure
from theorykit.formulas.functions import SWITCHES
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.structure import X
from theorykit.numerics.arithmetic import Array, Precise
from theorykit.numerics.evaluate import approximate, has_nodes
from theorykit.numerics.nodes import depends_through_a_node, with_nodes_hidden
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.quadrature.pieces import critical_arguments
from theorykit.numerics.quadrature.samples import Sampler, power_of_two
from theorykit.numerics.quadrature.vectors import Vector

# An inner mean takes X for its own variable, so the outer one needs another symbol.
_T = sympy.Symbol("#t", real=True)
_CONFIRMED = 1e-9
# Callers add guard bits, so the result may be this many bits short.
_SPARED_BITS = 16


def on_panels(
    node: LineIntegral, values: Mapping[sympy.Symbol, Expr], ctx: Context
) -> Approximation | None:
    """The integral at these values of its symbols, or None to leave it to the usual rule."""
    integrand, weight, low, high = node.in_x()
    is_nested = depends_through_a_node(integrand, (X,))
    outer = with_nodes_hidden(integrand)[0]
    switches = [part for part in structure.varying_parts(outer) if isinstance(part, SWITCHES)]
    if not is_nested and (switches or not values or outer.has(sympy.DiracDelta)):
        return None
    found = None
    try:
        names = tuple(symbol.name for symbol in values)
        rough, blur = node.estimate_form(names)(*(float(x) for x in values.values()))
        if np.isfinite(rough + blur):
            # As values of the law, the kinks become ends of panels.
            kinks = sympy.Tuple(U, *(abs(g) for s in switches for g in critical_arguments(s)))
            parts = sympy.Tuple(kinks, weight).xreplace({**values, X: U})
            density = Density.of(U, parts[1], low, high).with_values_only(parts[0])
            found = _mean(integrand, density, values, ctx)
            if not abs(found.value - float(rough)) <= 16 * blur + _CONFIRMED * abs(rough):
                found = None
    except TheoryError:
        found = None
    if found is None and is_nested:
        raise ConvergenceError(
            f"{node} holds an inner mean, and its quadrature does not settle. It may be infinite."
        )
    return found


def _mean(
    integrand: Expr, density: Density, values: Mapping[sympy.Symbol, Expr], ctx: Context
) -> Approximation:
    own = context(ctx.prec - _SPARED_BITS)
    known = {symbol: approximate(value, ctx) for symbol, value in values.items()}
    is_plain = not has_nodes(integrand) and structure.is_smooth(integrand)
    formula = (
        structure.bounded_form(integrand).xreplace(values)
        if is_plain
        else integrand.xreplace({X: _T})
    )

    def at(owners: Array, points: Array) -> tuple[Array, Array]:
        if is_plain:
            terms = Sampler({X: Vector.of(points[0], ctx.prec + 32)}).values(formula)
            errors = [power_of_two(x, own) for x in terms.errors]
            return np.array([terms.numbers(own)]), np.array([errors])
        inputs = {_T: points[0]} | {s: np.full(len(owners), x.value) for s, x in known.items()}
        found = Precise(own, values).function(formula, inputs)
        return found[0][None], found[1][None]

    mean, error = (x[0, 0] for x in panel_means(density_panels(density, own), at, 1, Precise(own)))
    mass = approximate(density.mass, ctx)
    return Approximation(mean * mass.value, error * mass.value + abs(mean) * mass.error)
