"""Averages over a test input x ~ N(0, I), computed instead of sampled.

For unit vectors with inner product ρ, Mehler's formula gives E f(<u, x>) g(<v, x>) as
Σ f_k g_k ρ^k over Hermite coefficients. Each pair is summed until what is left out is below
`ACCURACY`; pairs too close to parallel for that are integrated in two dimensions.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import numpy as np

from theorykit.simulators.nonlinearity import (
    BLOCK,
    Array,
    Nonlinearity,
    gaussian_rule,
    hermite_spectrum,
)

ACCURACY = 1e-8  # Of E f g, relative to √(E f² E g²).
DEGREES = (47, 255, 1023)
_SHORT_DEGREE = 11  # Enough for most pairs in many dimensions.
_PAIRS_AT_ONCE = 16


@dataclass(frozen=True)
class Neurons:
    """The functions x ↦ f(<w, x>), one for each column w of `weights`."""

    f: Nonlinearity
    weights: Array

    @functools.cached_property
    def norms(self) -> Array:
        return np.sqrt(np.einsum("ij,ij->j", self.weights, self.weights))

    @functools.cached_property
    def directions(self) -> Array:
        return self.weights / np.where(self.norms > 0, self.norms, 1)

    @functools.cached_property
    def _spectra(self) -> dict[int, tuple[Array, Array]]:
        return {}

    @property
    def energies(self) -> Array:
        """E f(<w, x>)² for each neuron."""
        return self._spectrum(DEGREES[0])[1]

    def expansion(self, degree: int) -> tuple[Array, Array]:
        """A row of Hermite coefficients for each neuron, and the share of its norm left out."""
        coefficients, energies = self._spectrum(max(degree, DEGREES[0]))
        coefficients = coefficients[:, : degree + 1]
        left_out = np.abs(energies - np.einsum("jk,jk->j", coefficients, coefficients))
        return coefficients, np.sqrt(left_out / np.where(energies > 0, energies, 1))

    def _spectrum(self, degree: int) -> tuple[Array, Array]:
        if degree not in self._spectra:
            self._spectra[degree] = hermite_spectrum(self.f, self.norms, degree)
        return self._spectra[degree]


def second_moments(left: Neurons, right: Neurons | None = None) -> Array:
    """The matrix of E f(<u_i, x>) g(<v_j, x>). Without `right`, of `left` with itself."""
    cosines = left.directions.T @ (right or left).directions
    if right is not None:
        rows, columns = np.indices(cosines.shape).reshape(2, -1)
        return _pair_moments(left, right, rows, columns, cosines.ravel()).reshape(cosines.shape)
    moments, rows, columns = _short_series(left, cosines)
    close = _pair_moments(left, left, rows, columns, cosines[rows, columns])
    moments[rows, columns] = moments[columns, rows] = close
    np.fill_diagonal(moments, left.energies)
    return moments


def _short_series(neurons: Neurons, cosines: Array) -> tuple[Array, Array, Array]:
    """The first terms for every pair, and the rows and columns of those that need more."""
    coefficients, left_out = neurons.expansion(_SHORT_DEGREE)
    terms = np.ascontiguousarray(coefficients.T)
    sizes = np.abs(terms).max(axis=1)
    present = sizes > ACCURACY * sizes.max()  # An odd or even function lacks half of them.
    moments, height = np.empty_like(cosines), max(BLOCK // len(cosines), 1)
    for top in range(0, len(cosines), height):
        rows = slice(top, top + height)
        block = np.ascontiguousarray(cosines[rows, top:])
        total = np.zeros(block.shape)
        for k in range(_SHORT_DEGREE, -1, -1):
            total *= block
            if present[k]:
                total += terms[k, rows, None] * terms[k, top:]
        moments[rows, top:], moments[top:, rows] = total, total.T
    # What is left out of a pair is at most |ρ|^(degree + 1) times the two shares.
    roots = (left_out / math.sqrt(ACCURACY)) ** (1 / (_SHORT_DEGREE + 1))
    unfinished = np.flatnonzero(np.abs(cosines) * roots > 1 / roots.clip(ACCURACY)[:, None])
    first, second = np.divmod(unfinished, len(cosines))
    return moments, first[first < second], second[first < second]


def _pair_moments(
    left: Neurons, right: Neurons, rows: Array, columns: Array, cosines: Array
) -> Array:
    moments, pending = np.empty(len(rows)), np.arange(len(rows))
    for degree in DEGREES:
        if not len(pending):
            break
        (ours, our_rest), (theirs, their_rest) = left.expansion(degree), right.expansion(degree)
        rest = our_rest[rows[pending]] * their_rest[columns[pending]]
        enough = rest * np.abs(cosines[pending]) ** (degree + 1) <= ACCURACY
        for pairs in _batches(pending[enough], 4 * BLOCK // degree):
            powers = np.vander(cosines[pairs], degree + 1, increasing=True)
            moments[pairs] = np.einsum(
                "pk,pk,pk->p", ours[rows[pairs]], theirs[columns[pairs]], powers
            )
        pending = pending[~enough]
    for pairs in _batches(pending, _PAIRS_AT_ONCE):
        norms = left.norms[rows[pairs]], right.norms[columns[pairs]]
        moments[pairs] = _integrated(left.f, right.f, *norms, cosines[pairs].clip(-1, 1))
    return moments


def _batches(indices: Array, size: int) -> list[Array]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]


def _integrated(
    f: Nonlinearity, g: Nonlinearity, f_norms: Array, g_norms: Array, cosines: Array
) -> Array:
    """E f(s ξ) g(t (ρ ξ + √(1 − ρ²) ζ)), integrated over ζ and then over ξ."""
    along, across = g_norms * cosines, g_norms * np.sqrt(1 - cosines**2)
    reach, origin = max(f.reach(f_norms.max()), g.reach(g_norms.max())), np.zeros_like(along)
    g_cuts = np.sign(along)[:, None] * g.cuts(origin, np.abs(along), reach)
    # The integral over ζ rounds each kink of g off over a short distance.
    rounded = [
        (kink + distance * across) / along for kink in (0, *g.kinks) for distance in (-6, -3, 3, 6)
    ]
    cuts = np.column_stack([f.cuts(origin, f_norms, reach), g_cuts, *rounded])
    outer, outer_weights = gaussian_rule(cuts, reach, 3.5)
    centres, spreads = (along[:, None] * outer).ravel(), np.repeat(across, outer.shape[1])
    inner, inner_weights = g.rule(centres, spreads, width=3.5)
    smoothed = (inner_weights * g(centres[:, None] + spreads[:, None] * inner)).sum(axis=1)
    return (outer_weights * f(f_norms[:, None] * outer) * smoothed.reshape(outer.shape)).sum(axis=1)
