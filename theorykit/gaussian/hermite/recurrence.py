"""Σ_j u_j h_k(x_j) for many degrees k at once."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from theorykit.formulas.mpmath_form import Context, Number

_GUARD_BITS = 48


def hermite_sums(
    nodes: Sequence[Number], terms: Sequence[Number], degrees: range, unit: int, bits: int
) -> Any:
    """The sums at `degrees`, as whole multiples of 2^unit × `scale(k)`; nodes count to `bits` bits.

    The arithmetic is on Python integers, which is several times faster than on mpmath's numbers.
    """
    places = min(max(16, *(-x._mpf_[2] for x in nodes)), bits + _GUARD_BITS)
    # Rounding errors grow like h_k itself, which Cramér's inequality keeps below exp(x²/4).
    spare = _GUARD_BITS + math.ceil(max(float(x) ** 2 for x in nodes) / (4 * math.log(2)))
    points = [_whole(x, places) for x in nodes]
    weights = [_whole(term, spare - unit) for term in terms]
    sums = np.zeros(degrees.stop, dtype=object)
    for parity in {k % 2 for k in degrees[:2]}:
        # h_k is even or odd, so x and −x share one recurrence.
        folded: dict[int, int] = {}
        for x, weight in zip(points, weights, strict=True):
            folded[abs(x)] = folded.get(abs(x), 0) + (weight * x >> places if parity else weight)
        squares = np.array(
            [x * x >> places if places > 64 else x * x for x in folded], dtype=object
        )
        start = np.array(list(folded.values()), dtype=object)
        shift = places if places > 64 else 2 * places
        sums[parity::2] = _two_steps(squares, shift, start, range(parity, degrees.stop, 2))
    return sums[degrees.start :: degrees.step] >> spare


def _two_steps(squares: Any, places: int, current: Any, degrees: range) -> list[int]:
    """He_{k+2} = (x² − 2k − 1) He_k − k(k − 1) He_{k−2}, divided by a power of 2 near √k!."""
    sums, previous, drop = [], current * 0, 0
    for k in degrees:
        sums.append(current.sum())
        behind = k * (k - 1) << places - drop
        drop = _half_log_factorial(k + 2) - _half_log_factorial(k)
        ahead = (squares - (2 * k + 1 << places)) * current - behind * previous
        previous, current = current, ahead >> places + drop
    return sums


def _whole(x: Number, places: int) -> int:
    return int(x.context.ldexp(x, places))


@functools.cache
def _half_log_factorial(k: int) -> int:
    return math.factorial(k).bit_length() // 2


def scale(k: int, ctx: Context) -> Number:
    """What is left of the normalisation of h_k by `hermite_sums`: a number near 1."""
    return ctx.ldexp(1 / ctx.sqrt(math.factorial(k)), _half_log_factorial(k))
