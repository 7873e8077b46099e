"""Σ_j u_j h_k(x_j) for many degrees k at once."""

from __future__ import annotations

import math
import operator

import numpy as np

from theorykit.caching import cached
from theorykit.formulas.number_types import Array, Context, Number
from theorykit.numerics.quadrature.vectors import Vector

_GUARD_BITS = 40
# The integers in `_by_power_sums` grow with the degree. Past this one the recurrence is faster.
_MOST_POWERS = 400


def hermite_sums(nodes: Vector, terms: Vector, degrees: range, unit: int) -> Array:
    """The sums at `degrees`, as whole multiples of 2^unit × `scale(k)`.

    The arithmetic is on Python integers, which is several times faster than on mpmath's numbers.
    """
    # Rounding errors grow like h_k itself, which Cramér's inequality keeps below exp(x²/4).
    spare = _GUARD_BITS + math.ceil(envelope_bits(nodes).max())
    points, places = _shortest(nodes)
    weights = terms.fixed(unit - spare)
    # h_k is even or odd, so x and −x share one recurrence.
    sizes, owner = np.unique(abs(points), return_inverse=True)
    is_short = places < nodes.bits // 2
    dropped = 0 if is_short else places
    squares = sizes * sizes >> dropped
    method = _by_power_sums if is_short and degrees.stop <= _MOST_POWERS else _by_recurrence
    sums = np.zeros(degrees.stop, dtype=object)
    for parity in {k % 2 for k in degrees[:2]}:
        start = np.zeros(len(sizes), dtype=object)
        np.add.at(start, owner, weights * points >> places if parity else weights)
        steps = range(parity, degrees.stop, 2)
        sums[parity::2] = method(squares, 2 * places - dropped, start, steps)
    return sums[degrees.start :: degrees.step] >> spare


def envelope_bits(nodes: Vector) -> Array:
    """log2 of exp(x²/4) at each node."""
    return (nodes.fixed(-16).astype(float) / 2**16) ** 2 / (4 * math.log(2))


def _shortest(nodes: Vector) -> tuple[Array, int]:
    """The nodes as whole multiples of 2^-places. Those of a uniform grid are short integers."""
    places = nodes.bits + 16
    points = nodes.fixed(-places)
    used = np.bitwise_or.reduce(abs(points)) | 1 << places - 16
    unused = (used & -used).bit_length() - 1
    return points >> unused, places - unused


def _by_recurrence(squares: Array, places: int, current: Array, degrees: range) -> list[int]:
    """He_{k+2} = (x² − 2k − 1) He_k − k(k − 1) He_{k−2}, divided by a power of 2 near √k!."""
    sums, previous, drop = [], current * 0, 0
    for k in degrees:
        sums.append(current.sum())
        behind = k * (k - 1) << places - drop
        drop = _half_log_factorial(k + 2) - _half_log_factorial(k)
        ahead = (squares - (2 * k + 1 << places)) * current - behind * previous
        previous, current = current, ahead >> places + drop
    return sums


def _by_power_sums(squares: Array, places: int, weights: Array, degrees: range) -> list[int]:
    """The same for a uniform grid, exactly, and with two operations a node in place of six.

    The recurrence runs on the sums Σ u x^2m He_k, for which x² is a shift in m.
    """
    common = int(np.gcd.reduce(squares)) or 1
    factors, terms = (squares // common).tolist(), weights.tolist()
    powers = []
    for m in range(len(degrees)):
        powers.append(sum(terms) * common**m << places * (len(degrees) - m))
        terms = list(map(operator.mul, terms, factors))
    current = np.array(powers, dtype=object)
    sums, previous = [], current * 0
    for k in degrees:
        sums.append(current[0] >> places * len(degrees) + _half_log_factorial(k))
        ahead = (
            current[1:] - (2 * k + 1) * current[:-1] - k * (k - 1) * previous[: len(current) - 1]
        )
        previous, current = current, ahead
    return sums


@cached(1 << 16)
def _half_log_factorial(k: int) -> int:
    return math.factorial(k).bit_length() // 2


def scale(k: int, ctx: Context) -> Number:
    """The factor, near 1, that completes the normalisation of h_k in `hermite_sums`."""
    return ctx.ldexp(1 / ctx.sqrt(math.factorial(k)), _half_log_factorial(k))
