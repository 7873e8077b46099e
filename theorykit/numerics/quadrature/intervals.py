"""Arithmetic on intervals of raw mpmath numbers, rounded outwards.

mpmath's own versions are private to it, and its public interval type is several times slower.
"""

from __future__ import annotations

from mpmath import libmp
from mpmath.libmp import finf, fnan, fninf, fone, fzero, mpf_lt, mpf_mul, mpf_neg, mpf_sign

from theorykit.formulas.number_types import RawNumber

Interval = tuple[RawNumber, RawNumber]

_EVERYTHING: Interval = (fninf, finf)


def add(x: Interval, y: Interval, bits: int) -> Interval:
    low, high = libmp.mpf_add(x[0], y[0], bits, "f"), libmp.mpf_add(x[1], y[1], bits, "c")
    return fninf if low == fnan else low, finf if high == fnan else high


def multiply(x: Interval, y: Interval, bits: int) -> Interval:
    if (fzero, fzero) in (x, y):
        return _EVERYTHING if {finf, fninf} & {*x, *y} else (fzero, fzero)
    # Negate an interval that lies below 0, so that each upper end is positive.
    if mpf_sign(x[1]) <= 0:
        return _negated(multiply(_negated(x), y, bits))
    if mpf_sign(y[1]) <= 0:
        return _negated(multiply(x, _negated(y), bits))
    high = mpf_mul(x[1], y[1], bits, "c")
    if not x[0][0] and not y[0][0]:
        low = mpf_mul(x[0], y[0], bits, "f")
        return fzero if low == fnan else low, high
    low = fzero
    for one, other in ((x, y), (y, x)):
        if one[0][0] and mpf_lt(product := mpf_mul(one[0], other[1], bits, "f"), low):
            low = product
    if x[0][0] and y[0][0] and mpf_lt(high, product := mpf_mul(x[0], y[0], bits, "c")):
        high = product
    return low, high


def _negated(x: Interval) -> Interval:
    return mpf_neg(x[1]), mpf_neg(x[0])


def reciprocal(x: Interval, bits: int) -> Interval:
    if mpf_sign(x[1]) > 0 and not x[0][0]:
        high = finf if x[0] == fzero else libmp.mpf_div(fone, x[0], bits, "c")
        return libmp.mpf_div(fone, x[1], bits, "f"), high
    if x[0][0] and mpf_sign(x[1]) <= 0:
        return _negated(reciprocal(_negated(x), bits))
    return _EVERYTHING


def power(x: Interval, degree: int, bits: int) -> Interval:
    """For a whole `degree` above 0."""
    low, high = x
    if degree % 2 == 0 and low[0]:
        if mpf_sign(high) <= 0:
            low, high = _negated(x)
        else:
            low, high = fzero, high if mpf_lt(mpf_neg(low), high) else mpf_neg(low)
    return libmp.mpf_pow_int(low, degree, bits, "f"), libmp.mpf_pow_int(high, degree, bits, "c")
