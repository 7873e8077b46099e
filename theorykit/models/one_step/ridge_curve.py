"""The solutions of (C.16) for every ridge at once, as a curve with the parameter x.

Along it each formula is a rational function of x. Its stationary points are the roots of one
polynomial, which are isolated in exact arithmetic, so that none is missed.
"""

from __future__ import annotations

import dataclasses
from typing import Any, cast

import sympy

from theorykit.formulas.floats import exact_value
from theorykit.formulas.mpmath_form import Context, Number
from theorykit.models.one_step.evaluation.leading import plain
from theorykit.models.one_step.evaluation.point import Point, as_number
from theorykit.models.one_step.resolvent import StieltjesPair
from theorykit.models.sign_changes import exact_form, sign_changes
from theorykit.numerics.precision import context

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
        return sympy.QQ.convert(1 if value is sympy.oo else exact_value(as_number(value, ctx)))

    def stationary_points(self, function: Rational) -> list[Number]:
        """The real x where `function` turns, other than those where the ridge is 0 or infinite."""
        top, bottom = function.numer, function.denom
        x = top.ring.gens[0]
        turning = top.diff(x) * bottom - top * bottom.diff(x)
        ends = self.ridge.numer * self.ridge.denom * bottom
        while turning and (common := turning.gcd(ends)).degree() > 0:
            turning = turning.quo(common)
        return sign_changes(sympy.Poly(turning.to_dense(), sympy.Dummy(), domain="QQ"), self.ctx)

    def value(self, function: Rational, x: Number) -> Number:
        """`function` at `x`, rounded only at the end."""
        top, bottom = (exact_form(p.to_dense(), self.ctx) for p in (function.numer, function.denom))
        return top(x) / bottom(x)

    def coefficients(self, polynomial: Any) -> list[Number]:
        """From the highest power down."""
        return [self.ctx.mpf(int(c.numerator)) / int(c.denominator) for c in polynomial.to_dense()]
