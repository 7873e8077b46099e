"""Averages over a test input x ~ N(0, I), computed instead of sampled.

For unit vectors with inner product ρ, Mehler's formula gives E f(<u, x>) g(<v, x>) as
Σ f_k g_k ρ^k over Hermite coefficients. Each pair is summed until what is left out is below
`ACCURACY`; pairs too close to parallel for that are integrated in two dimensions.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from theorykit.montecarlo.simulators.population_integrals import (
    Array,
    Nonlinearity,
    gaussian_rule,
    hermite_spectrum,
)

ACCURACY = 1e-8  # Of E f g, relative to √(E f² E g²).
DEGREES = (11, 63, 255, 1023)
_BLOCK = 1 << 15  # Entries worked on together, so that they stay in the processor's cache.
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

    def expansion(self, degree: int) -> tuple[Array, Array]:
        """Hermite coefficients, and the share of each neuron's norm that lies beyond them."""
        coefficients, energy = hermite_spectrum(self.f, self.norms, degree)
        captured = np.einsum("kj,kj->j", coefficients, coefficients)
        return coefficients, np.sqrt(np.abs(energy - captured) / np.where(energy > 0, energy, 1))


def second_moments(left: Neurons, right: Neurons | None = None) -> Array:
    """The matrix of E f(<u_i, x>) g(<v_j, x>). Without `right`, of `left` with itself."""
    symmetric, right = right is None, right or left
    cosines = left.directions.T @ right.directions
    moments, rows, columns = _first_terms(left, right, cosines, symmetric)
    moments[rows, columns] = _close_pairs(left, right, rows, columns, cosines[rows, columns])
    if symmetric:
        moments = np.triu(moments, 1)
        moments = moments + moments.T
        np.fill_diagonal(moments, hermite_spectrum(left.f, left.norms, DEGREES[0])[1])
    return moments


def _first_terms(
    left: Neurons, right: Neurons, cosines: Array, symmetric: bool
) -> tuple[Array, Array, Array]:
    """The short series for every pair, and the rows and columns of those that need more."""
    degree = DEGREES[0]
    ours, our_rest = left.expansion(degree)
    theirs, their_rest = (ours, our_rest) if symmetric else right.expansion(degree)
    sizes = np.abs(ours).max(axis=1) * np.abs(theirs).max(axis=1)
    present = sizes > ACCURACY**2 * sizes.max()  # An odd or even function lacks half of them.
    moments, height = np.zeros_like(cosines), max(_BLOCK // cosines.shape[1], 1)
    for top in range(0, len(cosines), height):
        rows, columns = slice(top, top + height), slice(top if symmetric else 0, None)
        block = np.ascontiguousarray(cosines[rows, columns])
        total = np.zeros_like(block)
        for k in range(degree, -1, -1):
            total *= block
            if present[k]:
                total += ours[k, rows, None] * theirs[k, columns]
        moments[rows, columns] = total
    exponent = 1 / (degree + 1)
    close = np.abs(cosines) * np.outer(our_rest**exponent, their_rest**exponent)
    unfinished = close > ACCURACY**exponent
    return moments, *np.nonzero(np.triu(unfinished, 1) if symmetric else unfinished)


def _close_pairs(
    left: Neurons, right: Neurons, rows: Array, columns: Array, cosines: Array
) -> Array:
    moments, pending = np.empty(len(rows)), np.arange(len(rows))
    for degree in DEGREES[1:]:
        if not len(pending):
            break
        ours, our_rest = left.expansion(degree)
        theirs, their_rest = (ours, our_rest) if right is left else right.expansion(degree)
        rest = our_rest[rows[pending]] * their_rest[columns[pending]]
        enough = rest * np.abs(cosines[pending]) ** (degree + 1) <= ACCURACY
        for pairs in _batches(pending[enough], 4 * _BLOCK // degree):
            powers = np.vander(cosines[pairs], degree + 1, increasing=True)
            moments[pairs] = np.einsum(
                "pk,pk,pk->p", ours.T[rows[pairs]], theirs.T[columns[pairs]], powers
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
