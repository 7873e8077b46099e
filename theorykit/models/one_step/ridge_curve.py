"""The solutions of (C.16) for every ridge at once, as a curve with the parameter x.

Along it each formula is a rational function of x. Its stationary points are the roots of one
polynomial, which are isolated in exact arithmetic, so that none is missed.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, cast

import sympy

from theorykit.formulas.floats import exact_value
from theorykit.formulas.mpmath_form import Context, Number
from theorykit.models.one_step.evaluation.leading import plain
from theorykit.models.one_step.evaluation.point import Point, as_number
from theorykit.models.one_step.resolvent import StieltjesPair
from theorykit.numerics.precision import context
from theorykit.numerics.roots import find_root

# An element of the field Q(x).
Rational = Any


class RidgeCurve:
    """The inputs of `point`, but for its ridge, as fractions that are good to `ctx`."""

    def __init__(self, point: Point, ctx: Context) -> None:
        # The polynomials' terms are as far apart in size as powers of the inputs are.
        finite = [x for x in point.inputs.values() if x not in (0, sympy.oo)]
        spread = sum(abs(ctx.mag(as_number(x, ctx))) for x in finite)
        self.ctx = context(ctx.prec + 4 * spread)
        field, x = sympy.field("x", sympy.QQ)
        point = dataclasses.replace(point, inputs={**point.inputs, "ridge": sympy.S.One})
        inputs = {key: field(self._fraction(v, ctx)) for key, v in point.inputs.items()}
        formulas = cast(Any, next(point.regime.approaches(inputs, field.one, {})))
        formulas.x = x
        used = plain(formulas.F)
        formulas.solution = StieltjesPair(x, inputs["psi1"] - used, inputs["psi2"] - used)
        self.formulas = formulas
        self.ridge = formulas.a * formulas.b / (inputs["psi1"] * x)

    @staticmethod
    def _fraction(value: sympy.Expr, ctx: Context) -> Any:
        if value.is_Rational:
            return sympy.QQ(value.p, value.q)
        return sympy.QQ(1) if value is sympy.oo else _exactly(as_number(value, ctx))

    def stationary_points(self, function: Rational) -> list[Number]:
        """The real x where `function` turns, other than those where the ridge is 0 or infinite."""
        top, bottom = function.numer, function.denom
        x = top.ring.gens[0]
        turning = top.ring.one
        for factor, power in (top.diff(x) * bottom - top * bottom.diff(x)).sqf_list()[1]:
            turning *= factor ** (power % 2)
        turning = turning.quo(turning.gcd(self.ridge.numer * self.ridge.denom * bottom))
        polynomial = sympy.Poly(turning.to_dense(), sympy.Dummy(), domain=sympy.QQ)
        brackets = [
            tuple(map(sympy.QQ.convert, b)) for b in polynomial.intervals(sqf=True, fast=True)
        ]
        for low, high in brackets:
            if low == high:
                turning = turning.quo(x - low)
        return [self._refined(turning, low, high) for low, high in brackets]

    def _refined(self, polynomial: Any, low: Any, high: Any) -> Number:
        ends = self._rounded(low), self._rounded(high)
        if low == high:
            return ends[0]
        return find_root(self._exact_form(polynomial), *ends, self.ctx, scale=0).value

    def value(self, function: Rational, x: Number) -> Number:
        """`function` at `x`, rounded only at the end."""
        return self._exact_form(function.numer)(x) / self._exact_form(function.denom)(x)

    def coefficients(self, polynomial: Any) -> list[Number]:
        """From the highest power down."""
        return [self._rounded(c) for c in polynomial.to_dense()]

    def _exact_form(self, polynomial: Any) -> Callable[[Number], Number]:
        scale, whole = polynomial.clear_denoms()
        coefficients = [self.ctx.convert(int(c.numerator)) for c in whole.to_dense()]

        def at(x: Number) -> Number:
            total = self.ctx.zero
            for coefficient in coefficients:
                total = self.ctx.fadd(self.ctx.fmul(total, x, exact=True), coefficient, exact=True)
            return total / int(scale)

        return at

    def _rounded(self, fraction: Any) -> Number:
        return self.ctx.mpf(int(fraction.numerator)) / int(fraction.denominator)


def _exactly(number: Number) -> Any:
    return sympy.QQ.from_sympy(exact_value(number))
