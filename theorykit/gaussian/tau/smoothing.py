"""G(t) = E σ(t + sξ) to many digits, as a Taylor polynomial on each cell of a grid.

G is entire whatever kinks σ has: G(c + sd) = Σ c_k d^k/√k!, where the c_k are the Hermite
coefficients of σ(c + sz).
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import sympy

from theorykit.caching import cached
from theorykit.formulas.number_types import Context, Number
from theorykit.formulas.symbols import Z
from theorykit.means.integration.hermite_transform import transform

# Cell number i is centred on c = 2·RADIUS·s·i, and serves |d| ≤ RADIUS.
RADIUS = 4
# The terms grow to exp(RADIUS²/2) before they fall.
_GUARD_BITS = 32


@dataclass(frozen=True)
class SmoothingCell:
    """G as a polynomial in d/RADIUS; the `coefficients`, highest first, are multiples of 2^unit."""

    coefficients: tuple[int, ...]
    unit: int
    error: Number

    def value_and_slope(self, d: Number, ctx: Context) -> tuple[Number, Number]:
        """G and dG/dd. The `error` holds for both."""
        bits = ctx.prec + _GUARD_BITS
        x, value, slope = int(ctx.ldexp(d, bits)) // RADIUS, 0, 0
        for coefficient in self.coefficients:
            value, slope = (value * x >> bits) + coefficient, (slope * x >> bits) + value
        return ctx.mpf((value, self.unit)), ctx.mpf((slope // RADIUS, self.unit))


@cached(4096)
def cell(student: sympy.Expr, spread: sympy.Expr, index: int, ctx: Context) -> SmoothingCell:
    """Cell number `index` of the student smoothed with s = `spread`."""
    bits = ctx.prec + _GUARD_BITS
    factors = _factors(bits)
    local = student.xreplace({Z: spread * (2 * RADIUS * index + Z)})
    approximations = transform(local, range(len(factors)), bits)
    size, inexact = (max(abs(approx[part]) for approx in approximations) for part in (0, 1))
    unit = int(ctx.mag(size + inexact)) - bits if size else 0
    scaled = (
        int(ctx.ldexp(approx.value, -unit)) * factor >> bits
        for approx, factor in zip(approximations, factors, strict=True)
    )
    coefficients = tuple(itertools.dropwhile(lambda c: abs(c) < 2, reversed(list(scaled))))
    growth = sum(factor * max(1, k) for k, factor in enumerate(factors)) >> bits
    return SmoothingCell(
        coefficients, unit, ctx.convert(inexact + size * ctx.ldexp(4, -bits)) * growth
    )


@cached(16)
def _factors(bits: int) -> list[int]:
    """RADIUS^k/√k! as multiples of 2^-bits, until they vanish."""
    squares = ((RADIUS**k << bits) ** 2 // math.factorial(k) for k in itertools.count())
    return list(itertools.takewhile(bool, map(math.isqrt, squares)))
