"""g(z)/zᵏ where g vanishes to order k at 0, as in sinc z, (1 − cos z)/z² and erf(z)/z."""

from __future__ import annotations

import sympy
from sympy import Expr, I, S, pi, sqrt

from theorykit.means.rules.derivation_state import NoRuleError
from theorykit.means.rules.powers import centred_precision
from theorykit.means.rules.problem import MeanProblem
from theorykit.means.rules.regions import KINKS
from theorykit.means.rules.space import Space
from theorykit.means.rules.stein import elementary_mean
from theorykit.means.rules.terms import Expander, Shape, hard_parts

_DERIVATIVE_COST = 300


def by_removable_pole(problem: MeanProblem) -> Expr:
    """Stein's lemma lowers the pole to 1/z. Its terms then have principal values that add up."""
    space, work = problem.space, problem.work
    if len(space) > 1:
        raise NoRuleError
    (z,), ((variance,),) = space.variables, space.covariance
    expr = problem.expr.replace(sympy.sinc, lambda x: sympy.sin(x) / x)
    power = S(expr.as_powers_dict()[z]) if expr.is_Mul else S.Zero
    if not (power.is_Integer and power < 0):
        raise NoRuleError
    g = expr / z**power
    if g.has(*KINKS) or hard_parts(g, space) or not problem.is_tame(g):
        raise NoRuleError
    for order in range(-int(power), 0, -1):
        work.spend(_DERIVATIVE_COST * sympy.count_ops(g))
        if sympy.expand(g.xreplace({z: S.Zero})) != 0:
            raise NoRuleError
        if order > 1:
            g = (g.diff(z) - z * g / variance) / (order - 1)
    lowered = problem.becomes("Stein's lemma", g / z)
    regular, poles = {}, []
    for shape, polynomial in Expander(space, work).terms(g).items():
        quotient, residue = sympy.Poly(polynomial, z).div(sympy.Poly(z, z))
        regular[shape] = quotient.as_expr()
        if not residue.is_zero:
            poles.append(sympy.re(residue.as_expr() * _principal_value(shape, space)))
    value = elementary_mean(regular, space, work) + sympy.Add(*poles)
    if value.has(sympy.re, sympy.im, sympy.arg, I):
        raise NoRuleError
    return lowered.equals("principal values", value)


def _principal_value(shape: Shape, space: Space) -> Expr:
    """Of E[shape/z], for an exponential or for a centred bump times one centred Φ."""
    precision, slope, constant = centred_precision(shape.exponent, space)
    if precision.has(I) or not (slope.is_real or (slope / I).is_real):
        raise NoRuleError
    scale = sympy.exp(constant) / sqrt(2 * pi * space.covariance[0][0])
    if not shape.gates:
        x = slope / sqrt(2 * precision)
        return scale * pi * (sympy.erfi(x) if slope.is_real else I * sympy.erf(x / I))
    (form, noise), *others = shape.gates
    if others or slope != 0 or form.offset != 0:
        raise NoRuleError
    return scale * sympy.asinh(form.lead / sqrt(noise * precision))
