"""Balls, which are midpoints with radii. This is the one module that imports python-flint."""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from theorykit.errors import MissingExtraError

try:
    import flint
except ImportError as error:
    raise MissingExtraError(
        "Proved bounds need python-flint. Install it with: pip install 'theorykit[proofs]'"
    ) from error

Ball = Any  # A real `arb` or a complex `acb`. python-flint is untyped.
arb: Any = flint.arb
acb: Any = flint.acb
matrix: Any = flint.arb_mat
NAN = arb("nan")
# flint has one precision for all threads.
_lock = threading.RLock()
# A ball's ends become fractions only if these have at most this many bits.
_LARGEST_EXPONENT = 4_000_000


@contextlib.contextmanager
def precision(bits: int) -> Iterator[None]:
    with _lock:
        before, flint.ctx.prec = flint.ctx.prec, bits
        try:
            yield
        finally:
            flint.ctx.prec = before


def bits() -> int:
    """The present precision."""
    return int(flint.ctx.prec)


def ball(low: Fraction | int, high: Fraction | int | None = None) -> Ball:
    """A ball that holds one fraction, or everything between two."""
    point = arb(flint.fmpq(low.numerator, low.denominator))
    return point if high is None or high == low else point.union(ball(high))


def power_of_two(exponent: int) -> Ball:
    return arb((1, exponent))


def ends(x: Ball) -> tuple[Any, Any]:
    """The exact ends as Fractions, or −inf and inf if nothing is known."""
    if not x.is_finite():
        return -math.inf, math.inf
    return _fraction(x.lower(), -1), _fraction(x.upper(), 1)


def _fraction(point: Ball, side: int) -> Any:
    """An exact ball as a fraction. If its exponent is huge, it is rounded towards `side`."""
    mantissa, exponent = map(int, point.man_exp())
    if abs(exponent) <= _LARGEST_EXPONENT:
        return mantissa * Fraction(2) ** exponent
    sign, is_outward = (1 if mantissa > 0 else -1), mantissa * side > 0
    if exponent > 0:
        return sign * (math.inf if is_outward else Fraction(2) ** 64)
    return sign * Fraction(int(is_outward), 2 ** (_LARGEST_EXPONENT - mantissa.bit_length()))


def midpoint(x: Ball) -> Fraction:
    return _fraction(x.mid(), 1)


def power(x: Ball, degree: int) -> Ball:
    """By squaring, since flint's own power of a real ball round 0 is NaN."""
    if degree <= 0:
        return power(1 / x, -degree) if degree else x * 0 + 1
    if degree == 1:
        return x
    half = power(x * x, degree // 2)
    return half * x if degree % 2 else half
