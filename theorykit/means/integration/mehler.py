"""E f(X) g(Y) = Σ a_k b_k ρ^k, from the Hermite coefficients of f and g (Mehler's formula).

By the Cauchy-Schwarz inequality, the terms from k = n on add up to at most |ρ|^n times the product
of the norms of the remainders of f and g. Parseval's identity gives those norms.
"""

from __future__ import annotations

import math

import sympy
from sympy import Expr

from theorykit.caching import cached
from theorykit.errors import ConvergenceError
from theorykit.formulas.number_types import Context, Number
from theorykit.formulas.structure import X, Y, is_smooth
from theorykit.formulas.symbols import Z
from theorykit.means.integration.hermite_transform import transform
from theorykit.means.integration.single import looks_like_zero, single_mean
from theorykit.numerics.growth import is_tame
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.quadrature.ranges import constant

_COUNTS = (32, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048)
_PILOT_COUNT = 96
_MOST_PRODUCTS = 12
_GUARD_BITS = 12
# A value that cannot be told from 0 with this many bits is probably 0, so no more are tried.
_BITS_FOR_A_ZERO = 416


def mehler_mean(expr: Expr, rho: Expr, bits: int) -> Approximation | None:
    """E[expr], if it is a short sum of products f(X) g(Y) whose series converge soon enough."""
    products = _products(expr)
    if products is None or not all(is_tame(f, (X,)) for pair in products for f in pair):
        return None
    if bits > _BITS_FOR_A_ZERO:
        rough = mehler_mean(expr, rho, _BITS_FOR_A_ZERO)
        if rough is None or looks_like_zero(rough):
            return rough
    ctx = context(bits + 2 * _GUARD_BITS)
    value, error = ctx.zero, ctx.zero
    for f, g in products:
        try:
            approx = _series(f, g, rho, bits + _GUARD_BITS, ctx)
        except ConvergenceError:
            return None
        if approx is None:
            return None
        value, error = value + approx.value, error + approx.error
    # With kinks, the product may be nonzero only where the density is tiny. The series cannot tell
    # such a value from 0, but cubature can.
    total = Approximation(value, error)
    return total if is_smooth(expr) or not looks_like_zero(total) else None


def _products(expr: Expr) -> list[tuple[Expr, Expr]] | None:
    """Pairs (f, g), both written in X, with expr = Σ f(X) g(Y)."""
    if X not in expr.free_symbols:
        return [(sympy.S.One, expr.xreplace({Y: X}))]
    if Y not in expr.free_symbols:
        return [(expr, sympy.S.One)]
    if isinstance(expr, sympy.exp) and expr.args[0].is_Add:
        parts = [sympy.exp(term) for term in expr.args[0].args]
    elif expr.is_Pow and expr.exp.is_Integer and 0 < expr.exp < _MOST_PRODUCTS:
        parts = [expr.base] * int(expr.exp)
    elif expr.is_Add or expr.is_Mul:
        parts = list(expr.args)
    else:
        return None
    found = [] if expr.is_Add else [(sympy.S.One, sympy.S.One)]
    for more in map(_products, parts):
        if more is None:
            return None
        pairs = found + more if expr.is_Add else [(f * p, g * q) for f, g in found for p, q in more]
        by_second: dict[Expr, Expr] = {}
        for f, g in pairs:
            by_second[g] = by_second.get(g, 0) + f
        found = [(f, g) for g, f in by_second.items()]
        if len(found) > _MOST_PRODUCTS:
            return None
    return found


def _series(f: Expr, g: Expr, rho: Expr, bits: int, ctx: Context) -> Approximation | None:
    ratio, ratio_error = constant(rho, ctx)
    rate = float(-ctx.log(abs(ratio), 2)) if ratio else math.inf
    norms = [_squared_norm(function, bits, ctx) for function in (f, g)]
    scale = ctx.sqrt(norms[0] * norms[1])
    count = _count_for(min(bits / max(rate, 1e-9), _PILOT_COUNT))
    affordable = bits * (7 if is_smooth(f) and is_smooth(g) else 3.5)  # Beyond, cubature is faster.
    while count:
        a, b = (_coefficients(function, count, bits, ctx) for function in (f, g))
        left = ctx.sqrt(_left_over(f, a, bits, ctx) * _left_over(g, b, bits, ctx))
        if (tail := abs(ratio) ** count * left) <= ctx.ldexp(scale, 8 - bits):
            powers = [ratio**k for k in range(count)]
            value = ctx.fsum(p * x.value * y.value for p, x, y in zip(powers, a, b, strict=True))
            error = ctx.fsum(
                abs(p) * (x.error * (abs(y.value) + y.error) + y.error * abs(x.value))
                for p, x, y in zip(powers, a, b, strict=True)
            )
            return Approximation(value, error + tail + count * scale * (ratio_error + ctx.eps))
        # The remainder of a function that is analytic in a strip falls like exp(−c√k).
        gained = max(float(ctx.log(scale / left, 2)), 0)
        hopeful = (n for n in _COUNTS if n * rate + gained * math.sqrt(n / count) >= bits - 8)
        count = next((n for n in hopeful if count < n <= affordable), 0)
    return None


def _count_for(needed: float) -> int:
    return next(count for count in _COUNTS if count >= needed)


def _left_over(
    function: Expr, coefficients: list[Approximation], bits: int, ctx: Context
) -> Number:
    """The squared norm of the function without these first terms, estimated from above."""
    taken = ctx.fsum(max(abs(c.value) - c.error, 0) ** 2 for c in coefficients)
    whole = _squared_norm(function, bits, ctx)
    return max(whole - taken, 0) + whole * ctx.eps


@cached(64)
def _squared_norm(function: Expr, bits: int, ctx: Context) -> Number:
    """An estimate from above of E function²."""
    return ctx.fsum(single_mean(function**2, bits))


@cached(32)
def _coefficients(function: Expr, count: int, bits: int, ctx: Context) -> list[Approximation]:
    approximations = transform(function.xreplace({X: Z}), range(count), bits + _GUARD_BITS)
    return [Approximation(*map(ctx.convert, approx)) for approx in approximations]
