"""The edges and atoms of a law, found from its Stieltjes transform.

On the real axis the transform is analytic except at edges and atoms. Cells in which it is not
smooth are cut finer, and each point that they close in on is then found from the power law there.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import sympy

from theorykit.errors import ConvergenceError
from theorykit.matrices.equations.root import Root
from theorykit.matrices.spectrum import Spectrum
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.evaluate import evalf
from theorykit.numerics.precision import FLOAT_DIGITS

DIGITS = 10

# The search covers this many decades on each side of the law's own scale.
_DECADES_BELOW, _DECADES_ABOVE, _CELLS_A_DECADE = 10, 7, 7
_PARTS = 8
_ROUGHNESS = 1e-7
_NARROWEST, _MOST_CELLS = 1e-7, 4_000
_APPROACHES = 4
_NEAREST = 1e-11
_POWER_TOLERANCE = 0.05


@dataclass(frozen=True)
class Transform:
    """`root`, as a function of its parameter `z`, is the mean of 1/(x_sign x + z_sign z)."""

    root: Root
    z: sympy.Symbol
    x_sign: int = 1
    z_sign: int = 1

    def __call__(self, w: Array, order: int = 0) -> tuple[Array, Array]:
        """A derivative of the mean of 1/(x − w), for Im w ≥ 0, and its error; NaN if it fails."""
        problem, rate = self.root.problem, -self.x_sign * self.z_sign
        position = problem.parameters.index(self.z)
        mirrored = np.conj if rate < 0 else np.asarray  # The branch is followed from above.
        columns = [
            mirrored(rate * w) + 0j if k == position else float(evalf(value, FLOAT_DIGITS))
            for k, value in enumerate(self.root.values)
        ]
        point, error, found = problem.in_floats(columns, len(w), (position,) * order)
        row = problem.row(self.root.index, (position,) * order)
        return np.where(found, self.x_sign * rate**order * mirrored(point[row]), np.nan), error[row]

    def density(self, x: Array) -> Array:
        values = self(x)[0].imag / np.pi
        if np.isnan(values).any():
            at = float(x[np.isnan(values)][0])
            raise ConvergenceError(f"x = {at!r} is too near an edge for the density in float64.")
        return np.maximum(values, 0)


class _Singularity(NamedTuple):
    """Near `location` the transform's singular part is a `power` of the distance; −1 at an atom."""

    location: Array
    power: Array
    mass: Array


def spectrum_of(transform: Transform, eigenvalues: Callable[..., Any] | None = None) -> Spectrum:
    """The Spectrum, with edges and atoms to `DIGITS` digits."""
    with np.errstate(all="ignore"):
        scale = _scale(transform)
        points, powers, masses = _approach(transform, *_rough_places(transform, scale))
        between = np.concatenate(
            [points[:1] - scale, (points[:-1] + points[1:]) / 2, points[-1:] + scale]
        )
        values, errors = transform(between)
    inside = values.imag > 100 * errors
    is_edge, is_atom = inside[:-1] != inside[1:], abs(powers + 1) < _POWER_TOLERANCE
    if not len(points) or np.isnan(values).any() or inside[0] or inside[-1]:
        raise _unresolved("its support")
    if (values.imag < -100 * errors).any() or (masses[is_atom] <= 0).any():
        raise ConvergenceError("The solution is not the Stieltjes transform of a positive law.")
    atoms = zip(map(_rounded, points[is_atom]), map(_rounded, masses[is_atom]), strict=True)
    edges = tuple(map(_rounded, points[is_edge]))
    return Spectrum(
        edges, dict(atoms), functools.partial(Transform.density, transform), eigenvalues
    )


def _scale(transform: Transform) -> float:
    """About the size of the eigenvalues that are not 0, from where w·m(w) changes most."""
    heights = 10.0 ** np.arange(-30, 31)
    change = np.nan_to_num(abs(np.diff(heights * transform(1j * heights)[0])))
    return float(heights[np.argmax(change)]) if change.max() > _NEAREST else 1.0


def _rough_places(transform: Transform, scale: float) -> tuple[Array, Array]:
    """The centres and widths of short intervals outside which the transform is smooth."""
    steps = np.arange(-_DECADES_BELOW * _CELLS_A_DECADE, _DECADES_ABOVE * _CELLS_A_DECADE + 1)
    ends = scale * 10.0 ** ((steps + 1 / math.pi) / _CELLS_A_DECADE)  # No end is a round number.
    cells = np.column_stack([ends[:-1], ends[1:]])
    cells, rough = np.concatenate([-cells[::-1, ::-1], cells]), [(-ends[0], ends[0])]
    weights = np.diff(np.eye(_PARTS + 1), _PARTS)[:, 0]
    while len(cells):
        if len(cells) > _MOST_CELLS:
            raise _unresolved("its support")
        nodes = np.linspace(*cells.T, _PARTS + 1, axis=1)
        values, errors = (part.reshape(nodes.shape) for part in transform(nodes.ravel()))
        allowed = _ROUGHNESS * abs(values).max(axis=1) + errors @ abs(weights)
        is_rough = ~(abs(values @ weights) <= allowed)
        is_last = np.ptp(cells, axis=1) < _NARROWEST * abs(cells[:, 0]) * _PARTS
        is_last |= np.isnan(values).sum(axis=1) > 2
        rough += map(tuple, cells[is_rough & is_last])
        nodes = nodes[is_rough & ~is_last]
        cells = np.column_stack([nodes[:, :-1].ravel(), nodes[:, 1:].ravel()])
    low, high = np.array(sorted(rough)).T
    starts = np.concatenate(
        [[True], low[1:] - high[:-1] > 4 * np.minimum(*_neighbours(high - low))]
    )
    low, high = low[starts], high[np.roll(starts, -1)]
    return np.where(low * high < 0, 0, (low + high) / 2), high - low


def _neighbours(array: Array) -> tuple[Array, Array]:
    return array[:-1], array[1:]


def _power_law(transform: Transform, w: Array) -> _Singularity:
    """Fit m' = c (w − location)**(power − 1) to three derivatives."""
    first, second, third = (transform(w, order)[0] for order in (1, 2, 3))
    distance = 1 / (second / first - third / second)
    power = 1 + distance * second / first
    return _Singularity((w - distance).real, power.real, (first * distance**2).real)


def _approach(transform: Transform, centres: Array, widths: Array) -> _Singularity:
    """The singular points at these places. The error falls faster than the height above them."""
    at_zero = centres == 0
    coarse = fit = _power_law(transform, centres + 1j * widths)
    # Only at 0 is a place looked at without any sign that it is rough.
    is_singular = ~at_zero | (abs(fit.location) < widths) & (fit.power < 1 - _POWER_TOLERANCE)
    is_singular |= at_zero & np.isnan(fit.location)
    centres, heights, at_zero = centres[is_singular], widths[is_singular], at_zero[is_singular]
    coarse = fit = _Singularity(*(part[is_singular] for part in fit))
    nearest = _NEAREST * np.where(at_zero, 1e-10 * heights, abs(centres))
    for _ in range(_APPROACHES):
        coarse, heights = fit, np.maximum(heights / 300, nearest)
        closer = _power_law(transform, np.where(at_zero, 0, fit.location) + 1j * heights)
        is_better = np.isfinite(closer.location)
        fit = _Singularity(*(np.where(is_better, *pair) for pair in zip(closer, fit, strict=True)))
    location = np.where(at_zero, 0.0, fit.location)
    moved = np.where(
        at_zero, abs(fit.location) / heights * _NEAREST, abs(coarse.location / location - 1)
    )
    if not (moved <= _NEAREST).all():
        raise _unresolved(f"the edge or atom near {centres[~(moved <= _NEAREST)][0]:.6g}")
    return fit._replace(location=location)


def _rounded(number: float) -> float:
    return float(f"{number:.{DIGITS}g}")


def _unresolved(what: str) -> ConvergenceError:
    return ConvergenceError(
        f"The spectrum is too fine for float64 to resolve {what}. Use less extreme parameters."
    )
