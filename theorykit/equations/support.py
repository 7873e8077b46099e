"""The edges and atoms of a law, found from its Stieltjes transform.

On the real axis the transform is analytic except at edges and atoms. Cells in which it is not
smooth are cut finer, and each point that they close in on is then found from the power law there.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sympy

from theorykit.distributions.law import Distribution
from theorykit.distributions.node import LawMean
from theorykit.equations.spectra.solved import SolvedSpectrum
from theorykit.equations.spectra.subordination import Subordination, subordination_of
from theorykit.equations.spectra.transform import Transform, unresolved
from theorykit.equations.spectrum import Spectrum
from theorykit.errors import ConvergenceError, InputError
from theorykit.numerics.arithmetic import Array, Entries
from theorykit.numerics.precision import context

DIGITS = 10

# The search covers this many decades on each side of the law's own scale.
_DECADES_BELOW, _DECADES_ABOVE, _CELLS_A_DECADE = 10, 7, 3
_PARTS = 8
_ROUGHNESS = 1e-7
_NARROWEST, _MOST_CELLS, _MOST_DARK = 1e-7, 4_000, 4
_WIDEST_DARK, _OFF_ZERO = 1e-2, 1e-2
_APPROACHES, _PRECISE_APPROACHES = 5, 10
_FIRST_CLOSER, _CLOSER, _CLOSER_TO_AN_ATOM = 3, 300, 10**12
_BITS = 256
_NEAREST, _AT_ZERO = 1e-11, 1e-3
_POWER_TOLERANCE = 0.05
# A rough place stays this wide, beside its distance from 0, only where floats have failed.
_WIDE, _MOST_HEIGHTS = 1e-5, 40


class _Singularity(NamedTuple):
    """Near `location` the transform's singular part is a `power` of the distance; −1 at an atom."""

    # Each is a float for one point, or an array for several.
    location: Any
    power: Any
    mass: Any


def spectrum_of(
    transform: Transform,
    eigenvalues: Callable[..., Any] | None = None,
    moment: Callable[[int], sympy.Expr | None] | None = None,
) -> Spectrum:
    """The Spectrum, with edges and atoms to `DIGITS` digits.

    `eigenvalues` is the method of the ensemble that checks sample. `moment` gives exact moments.
    """
    solver: Transform | Subordination
    if (scalar := subordination_of(transform)) and (found := scalar.support()):
        solver = scalar
    else:
        solver, found = transform, _searched(transform)
    edges = tuple(map(_rounded, found[0]))
    atoms = {_rounded(location): _rounded(mass) for location, mass in found[1]}
    ensemble = getattr(eigenvalues, "__self__", None)
    source = SolvedSpectrum(
        transform, edges, tuple(atoms.items()), ensemble, moment or transform.moment, solver
    )
    return Spectrum(edges, atoms, solver.density, eigenvalues, _source=source)


def _searched(transform: Transform) -> tuple[list[float], list[tuple[float, float]]]:
    """The edges, and the atoms with their masses."""
    _require_bounded(transform)
    with np.errstate(all="ignore"):
        scale = _scale(transform)
        points, powers, masses = _approach(transform, *_rough_places(transform, scale))
        # Where floats fail now and then beside an edge, several rough places lead to that one.
        is_new = np.diff(points, prepend=-np.inf) > _NEAREST * abs(points)
        points, powers, masses = points[is_new], powers[is_new], masses[is_new]
        ends = np.concatenate([points[:1] - scale, points, points[-1:] + scale])
        between = ends[:-1] + np.diff(ends) / math.e  # In the middle a symmetric transform is 0.
        values, errors = transform(between)
    inside = values.imag > 100 * errors
    is_edge, is_atom = inside[:-1] != inside[1:], abs(powers + 1) < _POWER_TOLERANCE
    if not len(points) or np.isnan(values).any() or inside[0] or inside[-1]:
        raise unresolved("its support")
    # A band of eigenvalues too narrow for its edges to be told apart is neither edge nor atom.
    if (is_lost := ~(inside[:-1] | inside[1:] | is_atom)).any():
        raise unresolved(f"the eigenvalues near {points[is_lost][0]:.6g}")
    if (values.imag < -100 * errors).any() or (masses[is_atom] <= 0).any():
        raise ConvergenceError("The solution is not the Stieltjes transform of a positive law.")
    return points[is_edge].tolist(), list(zip(points[is_atom], masses[is_atom], strict=True))


def _require_bounded(transform: Transform) -> None:
    root = transform.root
    values = dict(zip(map(str, root.problem.parameters), root.values, strict=True))
    for mean in set().union(*(f.atoms(LawMean) for f in root.problem.residuals)):
        law = Distribution(mean.parts).with_values(values)
        for variable in mean.variables:
            ends = law.pushed(sympy.Tuple(variable), mean.variables).ends()
            if ends and any(end.is_infinite for end in ends) and mean.integrand.has(variable):
                raise InputError(
                    f"A spectrum needs bounded eigenvalues, but these are not: {law}. Truncate "
                    "it. Traces and solutions at single points need no bound."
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
    ends = ends[_first_lit(transform, ends, scale) :]
    cells = np.column_stack([ends[:-1], ends[1:]])
    cells, rough = np.concatenate([-cells[::-1, ::-1], cells]), [(-ends[0], ends[0])]
    weights = np.diff(np.eye(_PARTS + 1), _PARTS)[:, 0]
    while len(cells):
        if len(cells) > _MOST_CELLS:
            raise unresolved("its support")
        nodes = np.geomspace(cells[:, 0], cells[:, 1], _PARTS + 1, axis=1)
        values, errors = (part.reshape(nodes.shape) for part in transform(nodes.ravel()))
        allowed = _ROUGHNESS * abs(values).max(axis=1) + errors @ abs(weights)
        is_rough = ~(abs(values @ weights) <= allowed)
        is_last = np.ptp(cells, axis=1) < _NARROWEST * abs(cells[:, 0]) * _PARTS
        is_dark = np.isnan(values).sum(axis=1) > 2
        # Near an edge floats may fail. Where they do over whole decades, nothing can be said.
        if (is_dark & (abs(cells).max(axis=1) > 2 * abs(cells).min(axis=1))).sum() > _MOST_DARK:
            raise ConvergenceError(
                "The equations are too ill-conditioned in float64 for a spectrum. Traces and "
                "solutions at single points can still be had."
            )
        is_last |= is_dark
        rough += map(tuple, cells[is_rough & is_last])
        nodes = nodes[is_rough & ~is_last]
        cells = np.column_stack([nodes[:, :-1].ravel(), nodes[:, 1:].ravel()])
    low, high = np.array(sorted(rough)).T
    starts = np.concatenate(
        [[True], low[1:] - high[:-1] > 4 * np.minimum(*_neighbours(high - low))]
    )
    low, high = low[starts], high[np.roll(starts, -1)]
    return np.where(low * high < 0, 0, (low + high) / 2), high - low


def _first_lit(transform: Transform, ends: Array, scale: float) -> int:
    """The first of the rising `ends` from which on floats work, if they fail only close to 0.

    They do so beside an atom there, whose pole cancels in the equations. High precision must then
    show, decade by decade, that the dark part holds no singular point but 0 itself.
    """
    near = ends[ends < scale * _WIDEST_DARK]
    is_dark = np.isnan(transform(near)[0] + transform(-near)[0])
    if is_dark.sum() <= _MOST_DARK // 2 or is_dark[-1]:
        return 0
    first = int(np.flatnonzero(is_dark)[-1]) + 2
    ctx = context(_BITS)
    for height in ends[first::-_CELLS_A_DECADE]:
        derivatives = transform.precisely(sympy.S.Zero, sympy.Rational(f"{height:.2g}"), 3, _BITS)
        location = _power_law(derivatives, ctx.mpc(0, f"{height:.2g}"))[0]
        if not abs(location) < height * _OFF_ZERO:
            return 0
    return first


def _neighbours(array: Array) -> tuple[Array, Array]:
    return array[:-1], array[1:]


def _power_law(derivatives: Array, w: Array) -> tuple[Array, Array, Array]:
    """Fit m' = c (w − location)**(power − 1) to three derivatives: location, power and mass."""
    _, first, second, third = derivatives
    distance = 1 / (second / first - third / second)
    return w - distance, 1 + distance * second / first, first * distance**2


def _soft_edge(derivatives: Array, w: Array) -> Array:
    """A closer location for a square-root edge, where w is a smooth function of m with slope 0."""
    _, first, second, third = derivatives
    slope, bend, twist = 1 / first, -second / first**3, (3 * second**2 - first * third) / first**5
    u = -slope / bend - twist * slope**2 / (2 * bend**3)
    return w + slope * u + bend * u**2 / 2 + twist * u**3 / 6


def _fitted(transform: Transform, w: Array) -> Array:
    """The parts of a _Singularity, a row for each."""
    derivatives = transform(w, 3)[0]
    location, power, mass = _power_law(derivatives, w)
    is_soft = abs(power - 0.5) < _POWER_TOLERANCE
    return np.real([np.where(is_soft, _soft_edge(derivatives, w), location), power, mass])


def _approach(transform: Transform, centres: Array, widths: Array) -> _Singularity:
    """The singular points at these places. The error falls faster than the height above them."""
    fit = _fitted(transform, centres + 1j * widths * _FIRST_CLOSER)
    # Only at 0 is a place looked at without any sign that it is rough.
    is_regular = (abs(fit[0]) > widths) | (fit[1] > 1 - _POWER_TOLERANCE)
    kept = (centres != 0) | ~is_regular
    centres, widths, fit = centres[kept], widths[kept], fit[:, kept]
    pending, at_zero = np.arange(len(centres)), centres == 0
    for level in range(_APPROACHES):
        if not len(pending):
            break
        coarse = _Singularity(*fit[:, pending])
        heights = np.maximum(widths / _CLOSER**level, _NEAREST * abs(centres))[pending]
        is_guess = at_zero[pending] | ~np.isfinite(coarse.location)
        at = np.where(is_guess, centres[pending], coarse.location)
        fit[:, pending] = fine = _fitted(transform, at + 1j * heights)
        pending = pending[~_agree(coarse, _Singularity(*fine), at_zero[pending], heights)]
    for index in pending:
        place = transform, centres[index], widths[index]
        fit[:, index] = _hard_edge_from_afar(*place) or _approach_precisely(*place)
    return _Singularity(np.where(at_zero, 0.0, fit[0]), *fit[1:])


def _hard_edge_from_afar(transform: Transform, centre: float, width: float) -> _Singularity | None:
    """An edge where the density has no bound, if the equations cannot be followed close to it.

    There w is an analytic function of 1/m, so Thiele's continued fraction extrapolates it to 0.
    """
    if width < _WIDE * abs(centre) or not centre:
        return None
    w = np.array([centre + 1j * width])
    power = _power_law(transform(w, 3)[0], w)[1][0].real
    if not abs(power + 0.5) < 0.25:
        return None
    ctx, estimates = context(_BITS), []
    terms: list[tuple[Any, Any]] = []
    for count in range(_MOST_HEIGHTS):
        height = width * (1 + count / _MOST_HEIGHTS)
        u = 1 / transform.precisely(sympy.Rational(centre), sympy.Rational(height), 0, _BITS)[0]
        value = ctx.mpc(centre, height)
        for node, coefficient in terms:
            value = (u - node) / (value - coefficient or ctx.eps)
        terms.append((u, value))
        for node, coefficient in terms[-2::-1]:
            value = coefficient - node / value
        estimates.append(complex(value))
        location = estimates[-1].real
        if count > 1 and max(abs(x - location) for x in estimates[-3:]) < _NEAREST * abs(location):
            return _Singularity(location, power, np.nan) if abs(location - centre) < width else None
    return None


def _approach_precisely(transform: Transform, centre: float, width: float) -> _Singularity:
    ctx, location, height = context(_BITS), sympy.Rational(centre), sympy.Rational(width)
    fit = _Singularity(np.nan, np.nan, np.nan)
    for _ in range(_PRECISE_APPROACHES):
        derivatives = transform.precisely(location, height, 3, _BITS)
        w = ctx.mpc(*(ctx.mpf(x.p) / x.q for x in (location, height)))
        parts = [part.real for part in _power_law(derivatives, w)]
        coarse, fit = fit, _Singularity(*map(np.float64, parts))
        if _agree(coarse, fit, centre == 0, float(height)):
            return fit
        if centre:
            location = sympy.Rational(ctx.nstr(parts[0], ctx.dps))
        is_atom = abs(fit.power + 1) < _POWER_TOLERANCE
        height /= _CLOSER_TO_AN_ATOM if is_atom and not centre else _CLOSER
    raise unresolved(f"the edge or atom near {centre:.6g}")


def _agree(coarse: _Singularity, fine: _Singularity, at_zero: Entries, height: Entries) -> Array:
    moved = abs(coarse.location - fine.location) / abs(fine.location)
    is_placed = np.where(at_zero, abs(fine.location) < height * _AT_ZERO, moved <= _NEAREST)
    # Beside a density that has no bound, an atom shows itself only slowly.
    is_clear = abs(coarse.power - fine.power) < _POWER_TOLERANCE / 10
    is_atom = abs(fine.power + 1) < _POWER_TOLERANCE
    return is_placed & is_clear & (~is_atom | (abs(coarse.mass / fine.mass - 1) <= _NEAREST))


def _rounded(number: float) -> float:
    return float(f"{number:.{DIGITS}g}") + 0.0
