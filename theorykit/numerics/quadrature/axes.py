"""The rule along one axis of a grid: dense where the integrand bends, and sparse elsewhere.

The nodes are the x at which t(x) = g x + Σ f asinh((x − centre)/width) is a whole number, so the
rule is the trapezoid rule in t. A bend of width w then needs only about log(1/w) extra nodes. An
axis with kinks takes Gauss-Legendre panels of equal length in t instead.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from theorykit.caching import cached
from theorykit.formulas.number_types import Array, Number
from theorykit.numerics.precision import context
from theorykit.numerics.quadrature.rules import legendre_rule
from theorykit.numerics.quadrature.vectors import Vector

# A bend wider than this needs no extra nodes: those for the density resolve it.
_WIDEST = 8


class Spacing(NamedTuple):
    """The map t(x) on the interval from `low` to `high`. Each term is (f, centre, width)."""

    g: float
    terms: tuple[tuple[float, float, float], ...]
    low: float
    high: float

    def t(self, x: Array) -> Array:
        return self.g * x + sum(f * np.arcsinh((x - c) / w) for f, c, w in self.terms)

    def density(self, x: Array) -> Array:
        return self.g + 0 * x + sum(f / np.hypot(x - c, w) for f, c, w in self.terms)

    def length(self) -> float:
        """How many nodes it has."""
        rises = (
            f * (math.asinh((self.high - c) / w) - math.asinh((self.low - c) / w))
            for f, c, w in self.terms
        )
        return self.g * (self.high - self.low) + sum(rises)

    def denser(self, factor: float) -> Spacing:
        terms = tuple((f * factor, centre, width) for f, centre, width in self.terms)
        return self._replace(g=self.g * factor, terms=terms)


class Axis(NamedTuple):
    """What is known of an integrand along one axis, over the stretch from `low` to `high`.

    `cuts` are the kinks, and each bend is (centre, width). `spread` is the standard deviation of
    the variable when the others are fixed. Complex poles whose position is unknown lie at least
    1/`sharpness` from the real axis. If `is_tapered`, fewer nodes are spent on them far from 0,
    where the terms are small.
    """

    cuts: tuple[Number, ...]
    bends: tuple[tuple[float, float], ...]
    spread: float
    sharpness: float
    is_tapered: bool = False
    low: float = 0
    high: float = 0

    def spacing(self, nats: float, effort: float) -> Spacing:
        """The map that should give an error of exp(−nats), made denser by the factor `effort`."""
        g, even = math.sqrt(2 * nats) / self.spread, nats * self.sharpness
        terms = [(nats / math.pi**2, centre, width) for centre, width in self.bends]
        if self.is_tapered and even:
            width = _rounded(math.sqrt(nats / 3))
            terms.append((_rounded((even + g / 3) / (2 * math.pi)) * width, 0, width))
            g, even = g / 3, 0
        # Rounded, so that nearby values of the parameters share their rules.
        ends = math.floor(2 * self.low) / 2, math.ceil(2 * self.high) / 2
        spacing = Spacing(_rounded((g + even) / (2 * math.pi)), tuple(terms), *ends)
        return spacing if self.cuts else spacing.denser(effort)

    def size(self, nats: float, effort: float) -> float:
        """About how many nodes its rule has."""
        length = self.spacing(nats, effort).length()
        return (
            (4 * length / nats + len(self.cuts) + 1) * _order(nats, effort) if self.cuts else length
        )

    def rule(self, nats: float, effort: float) -> tuple[Array, Array]:
        """The nodes, rising, and their weights for dx."""
        if not self.cuts:
            return _trapezoid(self.spacing(nats, effort))
        edges = np.array(self._edges(nats), dtype=float)[:, None]
        nodes, weights = _float_legendre(_order(nats, effort))
        radius = np.diff(edges, axis=0) / 2
        return (edges[:-1] + radius * (1 + nodes)).ravel(), (radius * weights).ravel()

    def precise_rule(self, nats: float, effort: float, bits: int) -> tuple[Vector, Vector]:
        """The same rule, with this many bits."""
        if not self.cuts:
            return _precise_trapezoid(self.spacing(nats, effort), bits)
        edges = Vector.of(list(map(context(bits).convert, self._edges(nats))), bits)[:, None]
        nodes, weights = legendre_rule(_order(nats, effort), bits)
        radius = (edges[1:] + -edges[:-1]).doubled(-1)
        return (edges[:-1] + radius * (nodes + 1)).reshaped(-1), (radius * weights).reshaped(-1)

    def _edges(self, nats: float) -> list[Number]:
        spacing = self.spacing(nats, 1)
        panels = spacing.denser(4 / nats)
        inner = [x for x in _trapezoid(panels)[0].tolist() if spacing.low < x < spacing.high]
        cuts = (cut for cut in self.cuts if spacing.low < cut < spacing.high)
        return sorted({spacing.low, *inner, *cuts, spacing.high})


def merged_bends(
    centres: Sequence[float], widths: Sequence[float]
) -> tuple[tuple[float, float], ...]:
    """The bends, rounded, and without those that a narrower one nearby already covers."""
    kept: list[tuple[float, float]] = []
    for width, centre in sorted(
        (w, c) for c, w in zip(centres, widths, strict=True) if 0 < w < _WIDEST
    ):
        if abs(centre) < 40 and all(abs(centre - other) > width for other, _ in kept):
            unit = 2.0 ** math.floor(math.log2(width) - 2)
            kept.append((round(centre / unit) * unit, 1 / _rounded(1 / width)))
    return tuple(kept)


def _rounded(x: float) -> float:
    """Up to the next power of 2^(1/8)."""
    return float(2 ** (math.ceil(8 * math.log2(x)) / 8))


def _order(nats: float, effort: float) -> int:
    return 2 * math.ceil(effort * (nats / 4 + 1))


@cached(64)
def _float_legendre(count: int) -> tuple[Array, Array]:
    return np.polynomial.legendre.leggauss(count)


def _levels(spacing: Spacing) -> tuple[range, float]:
    """The integers k and the shift of the nodes t = k + shift.

    The shift depends on the spacing, so that different rules do not share nodes.
    """
    first, last = spacing.t(np.array([spacing.low, spacing.high]))
    shift = round((0.2 + 0.6 * (97 * spacing.g % 1)) * 1024) / 1024
    return range(math.floor(first - shift), math.ceil(last - shift) + 1), shift


@cached(512)
def _trapezoid(spacing: Spacing) -> tuple[Array, Array]:
    whole, shift = _levels(spacing)
    t = np.array(whole) + shift
    near = [
        c + w * np.sinh(np.linspace(-1, 1, 400) * math.asinh(80 / w)) for _, c, w in spacing.terms
    ]
    table = np.sort(np.concatenate([np.linspace(-80, 80, 161), *near]))
    x = np.interp(t, spacing.t(table), table)
    for _ in range(5):
        x -= (spacing.t(x) - t) / spacing.density(x)
    return x, 1 / spacing.density(x)


@cached(64)
def _precise_trapezoid(spacing: Spacing, bits: int) -> tuple[Vector, Vector]:
    """By Newton's method from the nodes in float64."""
    whole, shift = _levels(spacing)
    fine = bits + 32 - min([0, *(math.floor(math.log2(w)) for *_, w in spacing.terms)])
    g = Vector.from_floats([spacing.g], fine)
    t, x = (Vector.from_floats(v, fine) for v in (np.array(whole) + shift, _trapezoid(spacing)[0]))
    for _ in range(20):
        rises, rates = [g * x + -t], [g + x * x.times_sign(0)]
        for term in spacing.terms:
            f, centre, size = (Vector.from_floats([number], fine) for number in term)
            gap = x + -centre
            signs = np.where(gap.mantissas < 0, -1, 1)
            root = (gap * gap + size * size).log().doubled(-1).exp()
            rises.append(f * ((gap.times_sign(signs) + root) * size**-1).log().times_sign(signs))
            rates.append(f * root**-1)
        miss, weights = (
            functools.reduce(operator.add, rises),
            functools.reduce(operator.add, rates) ** -1,
        )
        if miss.sizes.max() < -bits - 4:
            break
        x = (x + -(miss * weights)).exact(fine)
    x = Vector.rounded(x.mantissas, x.exponents, weights.sizes + miss.sizes, bits)
    return x, Vector.rounded(weights.mantissas, weights.exponents, weights.errors, bits)
