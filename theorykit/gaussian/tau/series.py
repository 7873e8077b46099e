"""τ = Σ (b_k − g_k)², from the Hermite coefficients b_k of σ* and g_k of G(κz).

With r² = κ² + s², g_k is (κ/r)^k times the coefficient of σ(rz). That takes a quadrature, so it
is done at a round κ, from which the coefficients at nearby κ follow by algebra.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import sympy

from theorykit.formulas.mpmath_form import Context, Number
from theorykit.formulas.symbols import Z
from theorykit.gaussian.expectation import mean
from theorykit.gaussian.hermite import coefficient_balls
from theorykit.numerics.evaluate import approximate, evalf
from theorykit.numerics.precision import FLOAT_DIGITS, Ball, context

_MOST_TERMS = 1_500
_ROUND_BITS = 6


@dataclass(frozen=True)
class Series:
    """The series for values of |κ| a little below `anchor`."""

    student: sympy.Expr
    teacher: sympy.Expr
    kept: sympy.Expr
    anchor: sympy.Rational

    def length(self, bits: int) -> int | None:
        """The terms that give so many bits; None if they are too many."""
        decay = math.log1p(float(evalf(self.kept**2 / self.anchor**2, 5))) / 2
        terms = 8 + math.ceil(bits * math.log(2) / decay) if decay else math.inf
        return int(terms) if terms <= _MOST_TERMS else None

    def value_and_slope(self, kappa: sympy.Expr, ctx: Context) -> tuple[Ball, Ball]:
        """τ and dτ/dκ, by κ dg_k/dκ = k g_k + √((k+1)(k+2)) g_{k+2}."""
        anchored, b, energy, error = _at_anchor(self, ctx)
        scale, terms = approximate(kappa, ctx).value, range(len(b))
        roots = _pair_roots(len(anchored), ctx)
        g = _dilated(anchored, scale * self.anchor.q / self.anchor.p, ctx)
        value = energy + ctx.fsum(g[k] * (g[k] - 2 * b[k]) for k in terms)
        slope = 2 * ctx.fsum((g[k] - b[k]) * (k * g[k] + roots[k + 2] * g[k + 2]) for k in terms)
        return Ball(value, error), Ball(slope / scale, error * 4 * len(b) / abs(scale))


def anchor_for(kappa: sympy.Expr) -> sympy.Rational:
    """|κ|, rounded up to a few bits."""
    mantissa, exponent = math.frexp(abs(float(evalf(kappa, FLOAT_DIGITS))))
    return math.ceil(mantissa * 2**_ROUND_BITS) * sympy.Integer(2) ** (exponent - _ROUND_BITS)


@functools.lru_cache(maxsize=32)
def _at_anchor(series: Series, ctx: Context) -> tuple[list[Number], list[Number], Number, Number]:
    """g_k, b_k, E σ*², and the error of τ."""
    terms = series.length(ctx.prec) or _MOST_TERMS
    radius = sympy.sqrt(series.anchor**2 + series.kept**2)
    stretched = series.student.xreplace({Z: radius * Z})
    student = coefficient_balls(stretched, terms + 2, ctx)
    # Rounded up, so that nearby anchors share one pass.
    teacher = _teacher_coefficients(series.teacher, -(-terms // 64) * 64, ctx)[:terms]
    ratio = approximate(series.anchor / radius, ctx).value
    energy = approximate(mean(series.teacher**2), ctx)
    # By Cauchy and Schwarz, errors and omitted terms count against the norms.
    size = ctx.sqrt(energy.value) + ctx.sqrt(approximate(mean(stretched**2), context(64)).value)
    inexact = max(c.error for c in (*student, *teacher)) * terms
    error = energy.error + 4 * size * (inexact + size * (ratio**terms + terms * ctx.eps))
    g = [c.value * ratio**k for k, c in enumerate(student)]
    return g, [c.value for c in teacher], energy.value, error


_teacher_coefficients = functools.lru_cache(maxsize=16)(coefficient_balls)


@functools.lru_cache(maxsize=8)
def _pair_roots(count: int, ctx: Context) -> list[Number]:
    return [ctx.sqrt(k * (k - 1)) for k in range(count)]


def _dilated(coefficients: list[Number], factor: Number, ctx: Context) -> list[Number]:
    """The coefficients of f(λz), for |λ| near 1, from those of f(z).

    h_m(λz) = Σ_j λ^m ((1 − 1/λ²)/2)^j √(m!/(m − 2j)!)/j! h_{m−2j}(z).
    """
    roots, step = _pair_roots(len(coefficients), ctx), (1 - factor**-2) / 2
    negligible = max(map(abs, coefficients)) * ctx.eps / len(coefficients)
    result = [ctx.zero] * len(coefficients)
    for degree, coefficient in enumerate(coefficients):
        term, past_the_peak = coefficient * factor**degree, 2 * degree * float(abs(step))
        for j, lower in enumerate(range(degree, -1, -2), start=1):
            result[lower] += term
            term *= step * roots[lower] / j
            if j > past_the_peak and abs(term) <= negligible:
                break
    return result
