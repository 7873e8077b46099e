"""Nodes and weights of the Gauss-Legendre and tanh-sinh rules, at any precision."""

from __future__ import annotations

import numpy as np

from theorykit.caching import cached
from theorykit.formulas.number_types import Array, Context
from theorykit.numerics.quadrature.vectors import Vector

_GUARD_BITS = 32


@cached(256)
def legendre_rule(count: int, bits: int) -> tuple[Vector, Vector]:
    """The nodes in (-1, 1), rising, and the weights of the rule with an even `count` of nodes."""
    point = -(-(bits + _GUARD_BITS) // 64) * 64
    nodes, weights = _legendre(count, point)
    mirrored = np.concatenate([-nodes[::-1], nodes]), np.concatenate([weights[::-1], weights])
    return Vector.rounded(mirrored[0], -point, -bits, bits), Vector.rounded(
        mirrored[1], -point, -point, bits
    )


@cached(32)
def gauss_pair(fine: int, coarse: int, ctx: Context | None) -> list[Array]:
    """The nodes of two Gauss-Legendre rules, the finer one's weights, and these less the coarser's.

    They are floats, or numbers of `ctx`.
    """
    (many, weights), (few, others) = (
        [np.array(x.numbers(ctx)) for x in legendre_rule(count, ctx.prec)]
        if ctx
        else [x.floats() for x in legendre_rule(count, 64)]
        for count in (fine, coarse)
    )
    return [np.append(many, few), np.append(weights, 0 * others), np.append(weights, -others)]


@cached(256)
def _legendre(count: int, bits: int) -> tuple[Array, Array]:
    """The positive nodes and their weights as multiples of 2^-bits, by Newton's method."""
    if bits <= 64:
        start = np.polynomial.legendre.leggauss(count)[0][count // 2 :]
        nodes = np.array([int(x * 2.0**bits) for x in start], dtype=object)
    else:
        coarse = min(bits // 2 + _GUARD_BITS, bits - 16)
        nodes = _legendre(count, coarse)[0] << bits - coarse
    one = 1 << bits
    before, value = nodes * 0 + one, nodes
    for k in range(1, count):
        before, value = value, ((2 * k + 1) * (nodes * value >> bits) - k * before) // (k + 1)
    gap = one - (nodes * nodes >> bits)
    slope = (count * (before - (nodes * value >> bits)) << bits) // gap
    step = (value << bits) // slope
    # Legendre's differential equation gives the slope at the new node without another recurrence.
    slope -= step * (2 * (nodes * slope >> bits) - count * (count + 1) * value) // gap
    nodes = nodes - step
    return nodes, (2 << 5 * bits) // ((one * one - nodes * nodes) * slope * slope)


def tanh_sinh_rule(t: Vector) -> tuple[Vector, Vector]:
    """The nodes in (0, 1) and |d(node)/dt|. They tend to 0 doubly exponentially as `t` grows."""
    rising = t.exp()
    falling = rising**-1
    odds = (rising + -falling).exp()
    nodes = (odds + 1) ** -1
    return nodes, (rising + falling) * odds * nodes * nodes
