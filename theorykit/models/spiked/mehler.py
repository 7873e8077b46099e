"""The exact spectrum of the kernel exp(−γ|x − x′|²) on Gaussian inputs, by Mehler's formula.

Kernel and measure factor over coordinates. One of variance v, standardised to z, has eigenvalues
(1 − q) q^m and eigenfunctions e_m(z) = S^¼ exp(−(S − 1) z²/4) h_m(√S z).
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from theorykit.formulas.mpmath_form import Context, Number


class BulkLevel(NamedTuple):
    """The eigenfunctions of one total degree in the coordinates off the spike.

    `energy` is the share of the constant function that lies among them.
    """

    eigenvalue: Number
    multiplicity: Number
    energy: Number


@dataclass(frozen=True)
class Mehler:
    """One coordinate, at the precision of `ctx`; `sharpness` is γ times its variance."""

    ctx: Context
    sharpness: Number

    @property
    def s(self) -> Number:
        return self.ctx.sqrt(1 + 8 * self.sharpness)

    @property
    def q(self) -> Number:
        """(S − 1)/(S + 1), without the cancellation."""
        return 8 * self.sharpness / (self.s + 1) ** 2

    def eigenvalues(self) -> Iterator[Number]:
        q = self.q
        return ((1 - q) * q**m for m in itertools.count())

    def overlaps(self, count: int) -> Iterator[list[Number]]:
        """Row j = 0, 1, … holds T_jm = E[h_j e_m] for m < count.

        The recurrences are the derivatives of the generating function
        Σ T_jm s^j t^m/√(j! m!) = (1 − q²)^¼ exp(−q s²/2 + √(1 − q²) s t + q t²/2).
        """
        ctx, q = self.ctx, self.q
        coupling = ctx.sqrt(1 - q**2)
        raising = [coupling * ctx.sqrt(m) for m in range(count)]
        earlier, row = [ctx.zero] * count, [ctx.zero] * count
        for m in range(0, count, 2):
            row[m] = q * ctx.sqrt(ctx.mpf(m - 1) / m) * row[m - 2] if m else ctx.sqrt(coupling)
        for j in itertools.count(1):
            yield row
            damping, norm, following = q * ctx.sqrt(j - 1), ctx.sqrt(j), [ctx.zero] * count
            for m in range(j % 2, count, 2):
                following[m] = (raising[m] * row[m - 1] - damping * earlier[m]) / norm
            earlier, row = row, following

    def levels(self, coordinates: Number) -> Iterator[BulkLevel]:
        """The product of this many such coordinates, by total degree r = 0, 1, …"""
        ctx, q = self.ctx, self.q
        eigenvalue = ctx.exp(coordinates * ctx.log1p(-q))
        multiplicity = ctx.one
        energy = ctx.exp(coordinates * ctx.log1p(-(q**2)) / 2)
        for r in itertools.count():
            yield BulkLevel(eigenvalue, multiplicity, ctx.zero if r % 2 else energy)
            eigenvalue *= q
            multiplicity *= (coordinates + r) / (r + 1)
            if r % 2:
                energy *= q**2 * (coordinates + r - 1) / (r + 1)
