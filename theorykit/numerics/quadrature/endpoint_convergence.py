"""Whether an integral converges at a singular point or at infinity.

An octave is a range of distances from d to 2d, and its mass is the integral of |f| over it. The
masses are estimated by interval arithmetic, at distances far smaller or larger than any constant in
f. There f follows its leading term, so a few octaves show whether the sum of all converges.
"""

from __future__ import annotations

import math

import sympy
from sympy import Expr

from theorykit.formulas import structure
from theorykit.formulas.number_types import Context
from theorykit.numerics.precision import context
from theorykit.numerics.quadrature.ranges import Range, Ranges, around

# Several points in an octave, so that an oscillation is not caught at a zero.
_OFFSETS = (1, 1.13, 1.29, 1.47, 1.61, 1.83)
_FEW_BITS, _MOST_BITS = 192, 40_000
_CLEAR_BITS = 24
# A mass that may be 0, and is below 2 to minus this power, has been lost in rounding.
_SUNK_BITS = 200
_CLOSE_LOOK = 16


def converges_at(formula: Expr, point: Expr, side: int) -> bool | None:
    """Whether |formula| is integrable as X nears `point` (maybe ±oo) from the `side` ±1."""
    depth = structure.far_bits(formula)
    most = max(_MOST_BITS, 8 * depth)
    for scale, bits in ((1, 8 * depth), (1, 64 * depth), (_CLOSE_LOOK, 8 * _CLOSE_LOOK * depth)):
        # Far out, few bits mostly suffice. Beside a finite point, all of them are needed.
        if bits <= most or (scale > 1 and point.is_infinite):
            depths = (k * scale * depth for k in (1, 2, 4))
            masses = [_octave_mass(formula, point, side, x, min(bits, most)) for x in depths]
            verdict = _clear_verdict(masses)
            if verdict is None and scale > 1:
                if point.is_infinite and not any(x.low or x.high > 2**-_SUNK_BITS for x in masses):
                    return _falls_before_it_is_lost(formula, point, side, depth) or None
                return _close_verdict(masses, oscillates=structure.is_periodic(formula))
            if verdict is not None:
                return verdict
    return None


def _falls_before_it_is_lost(formula: Expr, point: Expr, side: int, depth: int) -> bool:
    """Far out, √(1 − 2⁻ˣ) − 1 is below any rounding error. Its fall shows only further in."""
    masses = (
        [_octave_mass(formula, point, side, k * near, 64 * depth) for k in (1, 2, 4)]
        for near in range(1, depth)
    )
    return any(found[1].low and _clear_verdict(found) for found in masses)


def plainly_diverges_at(formula: Expr, point: Expr, side: int) -> bool:
    """Whether the first and cheapest test of `converges_at` shows divergence."""
    depth = structure.far_bits(formula)
    masses = [_octave_mass(formula, point, side, k * depth, 8 * depth) for k in (1, 2, 4)]
    return _clear_verdict(masses) is False


def _octave_mass(formula: Expr, point: Expr, side: int, depth: int, bits: int) -> Range:
    """The distance times the largest |formula| at a few points that are 2^±depth away."""
    few = _FEW_BITS + (depth if point.is_nonzero else 0)
    mass = _octave_mass_in(formula, point, side, depth, context(min(few, bits)))
    if few >= bits or _is_sharp(mass):
        return mass
    return _octave_mass_in(formula, point, side, depth, context(bits))


def _is_sharp(mass: Range) -> bool:
    return bool(mass.width < mass.low / 2**40)


def _octave_mass_in(formula: Expr, point: Expr, side: int, depth: int, ctx: Context) -> Range:
    is_far = point in (sympy.oo, -sympy.oo)
    low, high = (ctx.zero, ctx.zero) if is_far else around(point, ctx)
    least = most = ctx.zero
    for offset in _OFFSETS if structure.is_periodic(formula) else _OFFSETS[:1]:
        step = ctx.ldexp(-side * offset, depth) if is_far else ctx.ldexp(side * offset, -depth)
        x = Range(ctx.fadd(low, step, rounding="f"), ctx.fadd(high, step, rounding="c"))
        values = Ranges(x, ctx, depth=0)(formula)
        least, most = max(least, values.smallest * abs(step)), max(most, values.largest * abs(step))
    return Range(least, most)


def _clear_verdict(masses: list[Range]) -> bool | None:
    """Whether it converges, if the masses of octaves k, 2k and 4k fall or rise steeply."""
    first, second, third = masses
    if not third.high or third.high < max(second.low, min(first.high, 1)) / 2**_CLEAR_BITS:
        return True
    if third.low > 2**_CLEAR_BITS * (second.high if second.high < math.inf else 1):
        return False
    return None


def _close_verdict(masses: list[Range], *, oscillates: bool) -> bool | None:
    """Fit the masses by 2^(rate·k)·k^power, whose sum converges if rate < 0 or power < −1."""
    if not all(map(_is_sharp, masses)):
        return None
    first, second, third = (mass.low.context.log(mass.low, 2) for mass in masses)
    rate, power = third - 2 * second + first, 3 * second - 2 * first - third
    if oscillates and abs(rate) > 1e-3:
        return None if abs(third - first) > 1 else False
    if abs(rate) > 0.1 or (abs(power) < 1e-6 and abs(rate) > 1e-9):
        return bool(rate < 0)
    if power < -1.05:
        return True if rate < 1e-2 else None
    return False if power > -1.005 and rate > -2e-3 else None
