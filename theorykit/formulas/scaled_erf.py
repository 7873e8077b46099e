"""Scaled forms of erfc that stay accurate for large arguments, also in interval arithmetic."""

from __future__ import annotations

import numpy as np
import sympy
from sympy import Expr, S

from theorykit.formulas.functions import erfc
from theorykit.formulas.number_types import Array, Context, Number
from theorykit.formulas.special import RealFunction

_GUARD_BITS = 16


class erfcx(RealFunction):
    """The scaled complementary error function, exp(x²) erfc(x)."""

    nargs = 1
    _latex_name = r"\operatorname{erfcx}"

    @classmethod
    def eval(cls, x: Expr) -> Expr | None:
        return {S.Zero: S.One, S.Infinity: S.Zero, S.NegativeInfinity: S.Infinity}.get(x)

    def _eval_is_positive(self) -> bool | None:
        return self.args[0].is_real or None

    def singular_arguments(self) -> tuple[Expr, ...]:
        return ()

    def fdiff(self, argindex: int = 1) -> Expr:
        return 2 * self.args[0] * self - 2 / sympy.sqrt(sympy.pi)

    @classmethod
    def compute(cls, ctx: Context, x: Number) -> Number:
        if ctx.isinf(x):
            return ctx.zero if x > 0 else ctx.inf
        if x > 0 and 2 * ctx.mag(x) > ctx.prec + _GUARD_BITS:
            return 1 / (x * ctx.sqrt(ctx.pi))
        return ctx.exp(ctx.fmul(x, x, exact=True)) * erfc(ctx, x)

    @classmethod
    def compute_array(cls, x: Array) -> Array:
        import scipy.special

        return scipy.special.erfcx(x)


class scaled_erf_window(RealFunction):
    """exp(c²) (erf(c + w) − erf(c − w)). It rises with w and, for w > 0, with |c|."""

    nargs = 2
    _latex_name = r"\operatorname{window}"

    def singular_arguments(self) -> tuple[Expr, ...]:
        return ()

    def fdiff(self, argindex: int = 1) -> Expr:
        c, w = self.args
        size = 4 * sympy.exp(-(w**2)) / sympy.sqrt(sympy.pi)
        if argindex == 1:
            return 2 * c * self - size * sympy.sinh(2 * c * w)
        return size * sympy.cosh(2 * c * w)

    @classmethod
    def compute(cls, ctx: Context, c: Number, w: Number) -> Number:
        if not w:
            return ctx.zero
        with ctx.extraprec(_GUARD_BITS + abs(ctx.mag(w)) + max(0, ctx.mag(c))):
            near, far = (
                ctx.exp(shift * (2 * abs(c) - shift)) * erfcx.compute(ctx, abs(c) - shift)
                for shift in (w, -w)
            )
            value = near - far
        return +value

    @classmethod
    def compute_array(cls, c: Array, w: Array) -> Array:
        near, far = (
            np.exp(s * (2 * abs(c) - s)) * erfcx.compute_array(abs(c) - s) for s in (w, -w)
        )
        return near - far
