"""Private mpmath contexts, and the loop that raises the precision until the digits are right."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from typing import NamedTuple

import mpmath
import sympy
from mpmath import libmp

from theorykit.errors import ConvergenceError, UnresolvedZeroError
from theorykit.formulas.number_types import Context, Number

FLOAT_DIGITS = 18
_BITS_PER_DIGIT = math.log2(10)
# Right bits beyond those printed, so that the last digit is rounded correctly.
_ROUNDING_BITS = 20
_SPARE_BITS = 16
_BIT_STEP = 16
_KEPT_CONTEXTS = 64
_local = threading.local()


class Approximation(NamedTuple):
    """A number of an mpmath context, with an estimate (not a bound) of its absolute error."""

    value: Number
    error: Number


Approximator = Callable[[Context], Approximation]


def bits_for(digits: int) -> int:
    """The bits that hold this many decimal digits."""
    return math.ceil(digits * _BITS_PER_DIGIT)


def context(bits: int) -> Context:
    """This thread's context of at least `bits` bits. Its precision must be left as it is.

    Its numbers cannot be pickled: keep `x._mpf_` or a sympy.Float in anything that is.
    """
    bits = -(-bits // _BIT_STEP) * _BIT_STEP
    contexts = _local.__dict__.setdefault("contexts", {})
    if bits not in contexts:
        if len(contexts) >= _KEPT_CONTEXTS:
            del contexts[next(iter(contexts))]
        contexts[bits] = mpmath.MPContext()
    # Set on every use, since an interrupt inside mpmath can leave it raised.
    if contexts[bits].prec != bits:
        contexts[bits].prec = bits
    return contexts[bits]


def to_digits(approximate: Approximator, digits: int, *, extra_bits: int) -> sympy.Expr:
    """Raise the precision, by up to `extra_bits`, until `digits` digits are right.

    Returns a Float, or Float + I*Float. A value whose error is 0 is taken as exact.
    """
    needed = bits_for(digits) + _ROUNDING_BITS
    bits = first = needed + _SPARE_BITS
    while True:
        ctx = context(bits)
        value, error = approximate(ctx)
        parts = [value.real, value.imag] if value.imag else [value.real]
        if len(parts) == 2 and _right_bits(ctx, abs(value), error) >= 3 * needed:
            # A part that cannot be told from 0, and is this far below the other, is rounding noise.
            parts = [part if abs(part) > 4 * error else None for part in parts]
        right = min(_right_bits(ctx, part, error) for part in parts if part is not None)
        is_last = bits >= first + extra_bits
        if right >= needed or (
            len(parts) == 1 and _is_decided(value.real, error * (1 if is_last else 32), digits)
        ):
            real, *imaginary = (_rounded(part or ctx.zero, digits) for part in parts)
            return real + sympy.I * imaginary[0] if any(imaginary) else real
        if is_last:
            raise _failure(ctx, Approximation(value, error), digits, right)
        raised = bits + int(needed - right) + 2 * _SPARE_BITS if right > 4 else 2 * bits
        bits = min(max(raised, bits + bits // 4), first + extra_bits)


def by_agreement(compute: Callable[[Context], Number]) -> Approximator:
    """Estimate the error of `compute` by running it again with more bits.

    Use it only where nothing cancels completely, since both runs could then give the same wrong
    value.
    """

    def approximate(ctx: Context) -> Approximation:
        coarse, fine = compute(ctx), ctx.convert(compute(context(ctx.prec + 2 * _BIT_STEP)))
        return Approximation(+fine, abs(fine - coarse) + abs(fine) * ctx.eps if fine else ctx.inf)

    return approximate


def _right_bits(ctx: Context, value: Number, error: Number) -> float:
    if not (ctx.isfinite(value) and ctx.isfinite(error)):
        return 0
    if not error:
        return math.inf
    return max(0, ctx.mag(value) - ctx.mag(error) - 1) if value else 0


def _is_decided(value: Number, error: Number, digits: int) -> bool:
    """Whether value − error and value + error round to the same digits."""
    if not error < abs(value) < math.inf:
        return False
    return bool(_rounded(value - error, digits) == _rounded(value + error, digits))


def _rounded(value: Number, digits: int) -> sympy.Float:
    # Round in decimal, since rounding to the Float's bits first could change the last digit. The
    # mantissa is shortened first, to stay within Python's limit on printing integers.
    shortened = libmp.normalize(*value._mpf_, bits_for(digits) + 4 * _ROUNDING_BITS, "n")
    raw = libmp.from_str(libmp.to_str(shortened, digits), libmp.dps_to_prec(digits), "n")
    return sympy.Float._new(raw, libmp.dps_to_prec(digits), zero=False)


def _failure(
    ctx: Context, approx: Approximation, digits: int, right_bits: float
) -> ConvergenceError:
    size = abs(approx.value) + approx.error
    if right_bits <= 4 and size < ctx.ldexp(1, -ctx.prec // 4):
        return UnresolvedZeroError(
            f"The value cannot be told from 0: its size is below about {_rounded(2 * size, 2)}, "
            "and it was not proved to be exactly 0. No digit of it can be given."
        )
    had = max(0, int((right_bits - _ROUNDING_BITS / 2) / _BITS_PER_DIGIT))
    advice = "Ask for fewer digits." if had else "It may lie at a pole or a jump."
    return ConvergenceError(
        f"Only {had} of {digits} digits could be had, working with {ctx.dps} digits. {advice}"
    )
