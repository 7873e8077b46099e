"""Gaussian integrals of one function in float64, from its values alone.

The simulators find their own means and Hermite coefficients here, so that a check shares no
code with the formula that it tests.
"""

from __future__ import annotations

import functools
import math
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, legendre

from theorykit.caching import cached
from theorykit.errors import ConvergenceError

Array = np.ndarray[Any, np.dtype[Any]]

_PANEL_NODES = 12
# A panel is smooth if its last Legendre terms are this small. Its rule errs by about the square.
_SMOOTH = 1e-7
_SHORTEST_PANEL = 1e-11
_MOST_LANDMARKS = 2_000
_NEGLIGIBLE = 1e-22  # Of f² φ beside its peak.
_TABLE_ACCURACY = 1e-10
# A table is not used if E f² varies by more than this factor, since its small values lose digits.
_WIDEST_RANGE = 1e-5
_ROUNDING = 1e-13
_ORDINARY_POINT = 0.1234567
BLOCK = 1 << 13  # Entries worked on together, so that they stay in the processor's cache.


@dataclass(frozen=True)
class Nonlinearity:
    """A student or teacher. Calling it gives `function` less its Gaussian mean.

    `kinks` are the points where it is not smooth. Any left out are found, at some cost in speed.
    """

    function: Callable[[Array], Array] = field(compare=False)
    derivative: Callable[[Array], Array] | None = field(default=None, compare=False)
    kinks: tuple[float, ...] = field(default=(), compare=False)
    # Functions are not equal to their pickled copies, so a worker's caches use this as the key.
    identity: uuid.UUID = field(default_factory=uuid.uuid4, repr=False)

    def __call__(self, points: Array) -> Array:
        return _in_blocks(self._centred, points)

    def slopes(self, points: Array) -> Array:
        """The derivative between any jumps."""
        assert self.derivative is not None
        return _in_blocks(self.derivative, points)

    def _centred(self, points: Array) -> Array:
        values = self.function(points)
        return values - self._offset if self._offset else values

    @functools.cached_property
    def _offset(self) -> float:
        return self._unless_rounding(self.mean_of(self.function))

    @functools.cached_property
    def parity(self) -> int:
        """1 if it is even, −1 if it is odd, else 0."""
        for sign in (1, -1):
            gap = self.mean_of(lambda points, sign=sign: (self(points) - sign * self(-points)) ** 2)
            if not self._unless_rounding(math.sqrt(gap)):
                return sign
        return 0

    @functools.cached_property
    def variance(self) -> float:
        return self.mean_of(lambda points: self(points) ** 2)

    @functools.cached_property
    def slope(self) -> float:
        """E[ξ f(ξ)], the slope of the best linear fit."""
        return self._unless_rounding(self.mean_of(lambda points: points * self(points)))

    @functools.cached_property
    def nonlinear_norm(self) -> float:
        """The norm of what that fit leaves."""
        squared = self.mean_of(lambda points: (self(points) - self.slope * points) ** 2)
        return self._unless_rounding(math.sqrt(squared))

    @functools.cached_property
    def mean_derivative(self) -> float:
        return 0.0 if self.derivative is None else self.mean_of(self.derivative)

    @property
    def has_jump(self) -> bool:
        """Whether the pointwise derivative misses part of the slope: else E f′ = E ξf (Stein)."""
        return abs(self.slope - self.mean_derivative) > 1e-6 * math.sqrt(self.variance)

    def _unless_rounding(self, number: float) -> float:
        size = math.sqrt(self.mean_of(lambda points: self.function(points) ** 2))
        return number if abs(number) > _ROUNDING * size else 0.0

    def mean_of(self, integrand: Callable[..., Array]) -> float:
        """E integrand(ξ), for an integrand that is smooth wherever this function is."""
        nodes, weights = self.rule(np.zeros(1), np.ones(1))
        mean = float(weights[0] @ integrand(nodes[0]))
        if not math.isfinite(mean):
            raise ConvergenceError(
                "An activation or its derivative is undefined or infinite at some point that a "
                "simulation needs. Take one that is finite everywhere."
            )
        return mean

    def rule(self, centres: Array, spreads: Array, *, width: float = 2.5) -> tuple[Array, Array]:
        """Nodes ξ and weights for E f(centre + spread ξ), one row for each pair."""
        reach = self.reach(float(spreads.max()))
        return gaussian_rule(self.cuts(centres, spreads, reach), reach, width)

    def reach(self, spread: float) -> float:
        """The |ξ| beyond which f(spread ξ)² carries no Gaussian weight."""
        return _reach(self, math.ceil(2 * spread) / 2)

    def cuts(self, centres: Array, spreads: Array, reach: float) -> Array:
        """For each row, the ξ between which f(centre + spread ξ) is close to a polynomial."""
        spreads = np.maximum(spreads, _SHORTEST_PANEL)
        lows, highs = centres - reach * spreads, centres + reach * spreads
        landmarks = _landmarks(self, math.ceil(math.log2(max(-lows.min(), highs.max(), 1))))
        first, last = np.searchsorted(landmarks, lows), np.searchsorted(landmarks, highs)
        inside = landmarks.take(first[:, None] + np.arange((last - first).max()), mode="clip")
        return (inside - centres[:, None]) / spreads[:, None]


def _in_blocks(function: Callable[[Array], Array], points: Array) -> Array:
    if np.size(points) <= 2 * BLOCK:
        return function(points)
    flat, values = points.ravel(), np.empty(points.size)
    for start in range(0, len(flat), 2 * BLOCK):
        values[start : start + 2 * BLOCK] = function(flat[start : start + 2 * BLOCK])
    return values.reshape(points.shape)


@cached(64)
def _panel_rule() -> tuple[Array, Array, Array]:
    """Gauss–Legendre on [0, 1], and the map from values to the last two Legendre coefficients."""
    nodes, weights = legendre.leggauss(_PANEL_NODES)
    last_terms = np.linalg.inv(legendre.legvander(nodes, _PANEL_NODES - 1))[-2:]
    return (nodes + 1) / 2, weights / 2, last_terms


def gaussian_rule(cuts: Array, reach: float, width: float) -> tuple[Array, Array]:
    """Nodes and N(0, 1) weights on panels at most `width` long that end at each row's `cuts`."""
    grid = np.linspace(-reach, reach, math.ceil(2 * reach / width) + 1)
    edges = np.sort(np.hstack([np.tile(grid, (len(cuts), 1)), cuts.clip(-reach, reach)]))
    lengths = np.diff(edges)[..., None]
    unit_nodes, unit_weights, _ = _panel_rule()
    # An empty panel has no weight, but its nodes would lie on a cut, where f may be infinite.
    nodes = np.where(lengths > 0, edges[:, :-1, None], _ORDINARY_POINT) + lengths * unit_nodes
    weights = lengths * unit_weights * np.exp(-(nodes**2) / 2) / math.sqrt(2 * math.pi)
    return nodes.reshape(len(cuts), -1), weights.reshape(len(cuts), -1)


@cached(1024)
def _reach(f: Nonlinearity, spread: float) -> float:
    distances = np.arange(0.25, 38, 0.5)  # The Gaussian density underflows beyond.
    with np.errstate(over="ignore"):
        sizes = f.function(spread * distances) ** 2 + f.function(-spread * distances) ** 2
        mass = sizes * np.exp(-(distances**2) / 2)
    if not np.isfinite(mass).all() or mass[-1] > _NEGLIGIBLE * mass.max():
        raise ConvergenceError(
            f"An activation is undefined, or grows too fast for float64, at weights of norm "
            f"{spread:.3g}. Take a smaller step, or an activation that grows more slowly."
        )
    return float(distances[mass > _NEGLIGIBLE * mass.max()].max(initial=9.5)) + 0.25


@cached(256)
def _landmarks(f: Nonlinearity, octave: int) -> Array:
    """Points of ±2**octave between which f is smooth, by halving the panels where it is not."""
    unit_nodes, _, last_terms = _panel_rule()
    powers = 4.0 ** np.arange(1, octave // 2 + 2)
    edges = np.unique([0.0, *f.kinks, *powers, *-powers])
    typical = np.abs(f.function(np.linspace(-3.1, 3, 32))).max()
    while len(edges) <= _MOST_LANDMARKS:
        starts, lengths = edges[:-1], np.diff(edges)
        with np.errstate(all="ignore"):
            values = f.function(starts[:, None] + lengths[:, None] * unit_nodes)
            error = np.abs(values @ last_terms.T).max(axis=1)
            rough = error > _SMOOTH * np.maximum(np.abs(values).max(axis=1), typical)
        rough &= (lengths > _SHORTEST_PANEL) & (starts < 2**octave) & (edges[1:] > -(2**octave))
        if not rough.any():
            return edges
        edges = np.union1d(edges, (starts + lengths / 2)[rough])
    raise ConvergenceError(
        f"An activation varies too quickly to be integrated over ±{2.0**octave:.3g}. "
        "Take a smaller step, or a smoother activation."
    )


def hermite_values(points: Array, degree: int, *, times: Array | float = 1.0) -> Iterator[Array]:
    """`times` h_k(points) for k = 0 … degree, with h_k orthonormal."""
    before, current = np.zeros_like(points), times * np.ones_like(points)
    for k in range(degree + 1):
        yield current
        before, current = current, (points * current - math.sqrt(k) * before) / math.sqrt(k + 1)


def hermite_spectrum(f: Nonlinearity, norms: Array, degree: int) -> tuple[Array, Array]:
    """Hermite coefficients of f(norm ξ), and E f(norm ξ)², with a row for each norm.

    Both are smooth in the norm even where f has kinks, so they are interpolated in log(norm).
    """
    position = np.log2(np.maximum(norms, _SHORTEST_PANEL))
    centres = np.rint(position / 2) * 2
    spectrum = np.empty((len(norms), degree + 2))
    for centre in set(centres.tolist()):
        table, chosen = _table(f, centre, degree), centres == centre
        if table is None:
            spectrum[chosen] = [_spectrum(f, row, degree)[0] for row in norms[chosen, None]]
        else:
            angles = np.arccos(position[chosen] - centre)
            spectrum[chosen] = np.cos(angles[:, None] * np.arange(len(table))) @ table
    return spectrum[:, :-1], spectrum[:, -1]


def _spectrum(f: Nonlinearity, norms: Array, degree: int) -> Array:
    nodes, weights = f.rule(np.zeros_like(norms), norms, width=8 / math.sqrt(degree + 9))
    values = f(norms[:, None] * nodes)
    terms = hermite_values(nodes, degree, times=weights * values)
    return np.column_stack([*(term.sum(axis=1) for term in terms), (weights * values**2).sum(1)])


@cached(256)
def _table(f: Nonlinearity, centre: float, degree: int) -> Array | None:
    """Chebyshev series of the spectrum for norms within a factor 2 of 2**centre, if one fits."""
    for order in (23, 47, 95, 191):
        try:
            table: Array = chebyshev.chebinterpolate(  # type: ignore[type-var]
                lambda position: _spectrum(f, 2 ** (centre + position), degree), order
            )
        except ConvergenceError:
            return None  # The norms in use may be smaller than those that overflow.
        energies = chebyshev.chebval([-1, 0, 1], table[:, -1])
        if energies.min() < _WIDEST_RANGE * energies.max():
            return None
        sizes = energies.min() ** np.append(np.full(degree + 1, 1 / 2), 1)
        if (np.abs(table[-2:]) <= _TABLE_ACCURACY * sizes).all():
            return table
    return None
