"""A function on a spectrum as a sum of resolvents: f(x) ≈ Σ Re(c_k/(x − p_k)).

This is what a contour integral gives, but with far fewer poles, and from real values of f alone.
The interpolant grows in Newton's form, by two nodes and a conjugate pair of poles at a time. Each
node goes where the error is largest. Each pole goes to the point of a contour where the next term
is smallest (Bagby 1969). Several contours are tried in floats, and the best is used.

The sums run in `decimal`, which is ten times faster than mpmath.
"""

from __future__ import annotations

import decimal
import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from theorykit.formulas.mpmath_form import Context, Number
from theorykit.numerics.arithmetic import Array

Intervals = Sequence[tuple[float, float]]

# The grid crowds towards each edge and landmark, down to this share of the width.
_CLOSEST = 1e-12
_TRIAL_ERROR, _MOST_TRIAL_POLES, _TRIAL_COLUMNS = 1e-11, 90, 3
_DISTANCES = 4.0 ** np.arange(2, -15, -1)
_SLANT = np.exp(0.2j)


class Interpolant(NamedTuple):
    """Functions as Σ_m coefficients[m] B_m, with B_m = Π_{j<m} (x − x_j)/Π_{2k≤m} |x − p_k|².

    `errors[k]` is log₂ of the largest error on the grid with the poles up to p_k, as a share of
    each function's largest size.
    """

    poles: list[complex]
    nodes: list[float]
    coefficients: Array
    errors: list[float]

    def residues(self, ctx: Context) -> Array:
        """The rows R with B_m = Σ_k R[m, 2k] Re 1/(x − p_k) + R[m, 2k + 1] Im 1/(x − p_k)."""
        poles = [ctx.mpc(pole) for pole in self.poles]
        rows = np.full((len(self.nodes),) * 2, Decimal(0))
        current: list[Number] = []
        for k, pole in enumerate(poles):
            current = [
                c / ((p - pole) * (p - pole.conjugate()))
                for c, p in zip(current, poles, strict=False)
            ]
            above = ctx.fprod(pole - node for node in self.nodes[: 2 * k])
            below = ctx.fprod((pole - p) * (pole - p.conjugate()) for p in poles[:k])
            current.append(above / (below * ctx.mpc(0, pole.imag)))
            for m in (2 * k, 2 * k + 1):
                rows[m, : 2 * k + 2] = [to_decimal(x) for c in current for x in (c.real, -c.imag)]
                current = [c * (p - self.nodes[m]) for c, p in zip(current, poles, strict=False)]
        return rows


def decimals(bits: int) -> decimal.Context:
    """A context of this precision, for `decimal.localcontext`, in which nothing overflows."""
    digits, rounding = math.ceil(bits * math.log10(2)), decimal.ROUND_HALF_EVEN
    return decimal.Context(digits, rounding, decimal.MIN_EMIN, decimal.MAX_EMAX, clamp=0, traps=[])


def to_decimal(number: Number) -> Decimal:
    """A real mpmath number, rounded in the current decimal context."""
    is_negative, mantissa, exponent, _ = number._mpf_
    return Decimal(-int(mantissa) if is_negative else int(mantissa)) * Decimal(2) ** exponent


def grid_on(support: Intervals, landmarks: Sequence[float], bits: int) -> Array:
    """Points of the support, several between any two nodes that this precision will need."""
    points = []
    for low, high in support:
        is_narrow = high - low < 1e-7 * _width(support)
        turns = np.linspace(0, np.pi, bits // 4 if is_narrow else 3 * bits)
        own = [low + (high - low) * (1 - np.cos(turns)) / 2]
        for centre in () if is_narrow else (low, high, *landmarks):
            steps = (high - low) * np.geomspace(_CLOSEST, 0.1, bits)
            own += [centre - steps, centre + steps] if low <= centre <= high else []
        points += [x[(low <= x) & (x <= high)] for x in own]
    return np.unique(np.concatenate(points))


def interpolant(
    grid: Array,
    values: Array,
    support: Intervals,
    singular: Sequence[float],
    landmarks: Sequence[float],
    bits: int,
    most_poles: int,
    farthest: float,
) -> Interpolant:
    """Interpolate columns of Decimal `values` to about 2**-bits of their sizes, if that can be.

    The functions are `singular` at some real points, and may change quickly at `landmarks`.
    The contour passes the spectrum within the share `farthest` of its width. A closer one needs
    more poles, but their terms cancel less.
    """
    sizes = abs(values).max(axis=0)
    scaled = values / np.where(sizes == 0, 1, sizes)
    some = np.unique(np.linspace(0, len(sizes) - 1, _TRIAL_COLUMNS).astype(int))
    trial = scaled[:, some].astype(float)
    best: tuple[float, float] = _MOST_TRIAL_POLES, math.inf
    with np.errstate(all="ignore"):
        for contour in _contours(support, singular, landmarks, bits, farthest):
            errors = _grown(grid, trial, contour, math.log2(_TRIAL_ERROR), int(best[0])).errors
            if (score := (len(errors), errors[-1])) < best:
                best, chosen = score, contour
        found = _grown(np.array([Decimal(x) for x in grid]), scaled, chosen, -bits, most_poles)
    return found._replace(coefficients=found.coefficients * sizes)


def _grown(grid: Array, values: Array, contour: Array, log_error: float, most: int) -> Interpolant:
    """The interpolant with poles on `contour`, in floats or in Decimals as `grid` is."""
    number = type(grid[0])
    is_precise = number is Decimal
    residual, term, log_term = values.copy(), grid * 0 + 1, np.zeros(len(contour))
    poles, nodes, coefficients, errors = list[complex](), list[float](), [], list[float]()
    row_sizes = abs(residual).max(axis=1)
    while len(poles) < most and log_term.min() < np.inf and (not errors or errors[-1] > log_error):
        pole = complex(contour[np.argmin(log_term) if poles else len(contour) // 2])
        poles.append(pole)
        term = term / ((grid - number(pole.real)) ** 2 + number(pole.imag) ** 2)
        log_term -= np.log(abs(contour - pole) * abs(contour - pole.conjugate()))
        for _ in range(2):
            at = np.argmax(np.where(term == 0, -1, row_sizes))
            nodes.append(float(grid[at]))
            coefficients.append(residual[at] / term[at] if term[at] else residual[at] * 0)
            residual -= term[:, None] * coefficients[-1]
            residual[at] *= 0
            term = term * (grid - grid[at])
            log_term += np.log(abs(contour - nodes[-1]))
            row_sizes = abs(residual).max(axis=1)
        worst = row_sizes.max()
        if is_precise:
            errors.append(float(worst.log10()) * math.log2(10))
        else:
            errors.append(float(np.nan_to_num(np.log2(worst), nan=1e9)))
            term /= abs(term).max() or 1  # Only the errors of a trial are used.
    return Interpolant(poles, nodes, np.array(coefficients), errors)


def _contours(
    support: Intervals,
    singular: Sequence[float],
    landmarks: Sequence[float],
    bits: int,
    farthest: float,
) -> Iterator[Array]:
    """Sets of points above the real axis, each of which might suit the function."""
    low, high, width = support[0][0], support[-1][1], _width(support)

    def ray(start: float, nearest: float, direction: complex = 1j) -> Array:
        decades = math.log10(100 * max(width, nearest) / nearest)
        return start + direction * nearest * np.logspace(0, decades, int(decades * bits / 2))

    cuts = []
    for point in singular:
        if gap := min(max(a - point, point - b, 0) for a, b in support):
            direction = -_SLANT.conjugate() if point < low else _SLANT if point > high else 1j
            cuts.append(ray(point, gap / 16, direction))
        elif (point, point) in support:  # The value at an atom has nothing to do with the rest.
            gaps = [a - point if a > point else b - point for a, b in support if a != point]
            cuts += [ray(point + x / 16, abs(x) / 64) for x in sorted(gaps, key=abs)[:2]]
    if cuts:
        yield np.concatenate(cuts)
    for distance in width * _DISTANCES[farthest > _DISTANCES]:
        left, right = ray(low - distance, distance / 8), ray(high + distance, distance / 8)
        shapes = [[left], [right]]
        if distance > width / 500:
            across = np.linspace(low - distance, high + distance, 4 * bits) + 1j * distance
            shapes.append([across, left[left.imag < distance], right[right.imag < distance]])
        if landmarks:
            shapes.append([ray(point, distance) for point in landmarks])
        yield from (np.concatenate([*shape, *cuts]) for shape in shapes)


def _width(support: Intervals) -> float:
    low, high = support[0][0], support[-1][1]
    return max(high - low, 1e-3 * abs(high)) or 1.0
