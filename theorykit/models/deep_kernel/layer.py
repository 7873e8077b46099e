"""The Gaussian means of one layer, as formulas and as numbers of any precision.

The layer's two inputs are s·u and s·v, where u and v are standard normal with correlation c.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import sympy
from sympy import Expr

from theorykit.caching import cached
from theorykit.errors import DivergenceError, InputError
from theorykit.formulas.floats import exact_value
from theorykit.formulas.mpmath_form import Context, Number
from theorykit.formulas.structure import X as LINE
from theorykit.formulas.structure import is_smooth
from theorykit.formulas.symbols import Z, symbol
from theorykit.gaussian.hermite import coefficient_approximations
from theorykit.gaussian.hermite.parity import plain_parity
from theorykit.means.integration import has_finite_mean
from theorykit.means.mean import mean
from theorykit.means.weak_derivative import weak_derivative
from theorykit.numerics.evaluate import approximate, has_nodes, is_proved_zero
from theorykit.numerics.precision import Approximation, context

# No formula can spell these names, so no parameter has them.
SCALE, COSINE = symbol("σ′", positive=True), symbol("c′")
_U, _V = symbol("u′"), symbol("v′")
_FIRST_TERMS, _MOST_TERMS = 32, 2_800
_SPARED_BITS = 12


@cached(64)
def layer_of(activation: Expr) -> Layer:
    """The means of an activation, which keep what has been worked out."""
    return Layer(activation)


@dataclass(frozen=True)
class Layer:
    """The formulas are in SCALE and COSINE."""

    activation: Expr

    @functools.cached_property
    def derivative(self) -> Expr:
        """f′, with a point mass at each jump of f."""
        slope = weak_derivative(self.activation, Z)
        deltas = slope.atoms(sympy.DiracDelta)
        empty = [x for x in deltas if is_proved_zero(mean(slope.coeff(x) ** 2 * x))]
        return slope.xreplace(dict.fromkeys(empty, sympy.S.Zero))

    @property
    def jumps(self) -> bool:
        return bool(self.derivative.has(sympy.DiracDelta))

    @functools.cached_property
    def has_finite_slope(self) -> bool:
        """Whether E f′² is finite, but for finitely many jumps. Floats need this slope."""
        try:
            slope = self.derivative.replace(sympy.DiracDelta, lambda *_: sympy.S.Zero)
        except InputError:  # It is a staircase.
            return False
        return has_finite_mean(slope**2, (Z,), sympy.ImmutableMatrix([[1]])) is not False

    def require_gradient(self) -> None:
        if self.jumps:
            raise DivergenceError(
                f"{self.activation} jumps, so E f′² is infinite, and a network's gradient does not "
                "see the jump. Only nngp and fixed_variance are defined; else smooth the jump."
            )

    @functools.cached_property
    def parity(self) -> int | None:
        """0 if f is written as an even function, and 1 if as an odd one."""
        return plain_parity(self.activation)

    @functools.cached_property
    def is_analytic(self) -> bool:
        return is_smooth(self.activation.xreplace({Z: LINE})) and not self.jumps

    @property
    def average(self) -> Expr:
        """E f(s z)."""
        return mean(self.activation.xreplace({Z: SCALE * Z}))

    def product(self, cosine: Expr = COSINE) -> Expr:
        """E f(s u) f(s v)."""
        return pair_mean(self.activation, cosine)

    def slope(self, cosine: Expr = COSINE) -> Expr:
        """E f′(s u) f′(s v)."""
        return pair_mean(self.derivative, cosine)


@cached(256)
def pair_mean(function: Expr, cosine: Expr) -> Expr:
    """At ±1 and 0 it is derived anew, since the general formula may be 0/0 there."""

    def at(z: Expr) -> Expr:
        return function.xreplace({Z: SCALE * z})

    if cosine in (1, -1):
        return mean(at(Z) * at(cosine * Z))
    if cosine == 0:
        return mean(at(Z)) ** 2
    if cosine != COSINE:
        return pair_mean(function, COSINE).xreplace({COSINE: cosine})
    return mean(at(_U) * at(_V), (_U, _V), sympy.ImmutableMatrix([[1, COSINE], [COSINE, 1]]))


def value_at(formula: Expr, scale: Number, cosine: Number, ctx: Context) -> Approximation:
    """One of a layer's formulas at these numbers, which count as exact."""
    if has_nodes(formula):
        rounded = {SCALE: exact_value(ctx.mpf(scale)), COSINE: exact_value(ctx.mpf(cosine))}
        return _integrated(formula.xreplace(rounded), ctx)
    # A closed form is cheap, and near c = ±1 it loses half of its bits.
    fine = context(2 * ctx.prec)
    point = {SCALE: fine.mpf(scale), COSINE: fine.mpf(cosine)}
    known = {name: Approximation(x, fine.zero) for name, x in point.items()}
    return approximate(formula, fine, known)


_integrated = cached(4096)(approximate)


def by_series(
    layer: Layer, scale: Number, cosine: Number, ctx: Context
) -> tuple[Approximation, Approximation] | None:
    """The product and the slope from the Hermite coefficients b_k of f′, by Mehler's formula.

    The slope is Σ b_k² c^k, and the product is (E f)² plus s² times its integral from 0. So one
    set of coefficients serves both. None if they fall too slowly.
    """
    scale, count = ctx.mpf(scale), _FIRST_TERMS
    whole, spread = value_at(layer.slope(sympy.S.One), scale, 1, ctx)
    wanted = ctx.prec - 2 * _SPARED_BITS
    rate = float(-ctx.log(abs(cosine), 2)) if cosine else math.inf
    while count <= _MOST_TERMS:
        squares, error = _squares(
            layer.derivative.xreplace({Z: exact_value(scale) * Z}), count, ctx
        )
        left = abs(whole - ctx.fsum(squares)) + spread + error  # By Parseval's identity.
        gained = max(float(ctx.log(whole / left, 2)), 0)
        if gained + count * rate >= wanted:
            error += left * abs(cosine) ** count + count * whole * ctx.eps
            integrated = [square / (k + 1) for k, square in enumerate(squares)]
            # By Horner's rule, since mpmath's polyval is changing the order of its coefficients.
            slope, rise = (
                functools.reduce(lambda total, term: total * cosine + term, terms[::-1])
                for terms in (squares, integrated)
            )
            base, factor = value_at(layer.product(sympy.S.Zero), scale, 0, ctx), scale**2 * cosine
            product = Approximation(base.value + factor * rise, base.error + abs(factor) * error)
            return product, Approximation(slope, error)
        # What is left of a function that is analytic in a strip falls like exp(−a√k).
        tried = count
        while count * rate + gained * math.sqrt(count / tried) < wanted and count < 4 * tried:
            count += count // 4
    return None


@cached(64)
def _squares(function: Expr, count: int, ctx: Context) -> tuple[list[Number], Number]:
    """The squares of the first coefficients, and the sum of their errors."""
    coefficients = coefficient_approximations(function, count, ctx)
    error = ctx.fsum(e * (2 * abs(b) + e) for b, e in coefficients)
    return [b * b for b, _ in coefficients], error
