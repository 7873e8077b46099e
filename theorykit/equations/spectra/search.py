"""The edges and atoms of a law, found by a numerical search of its Stieltjes transform.

On the real axis the transform is analytic except at edges and atoms. Cells in which it is not
smooth are cut finer, and each point that they close in on is then found from the power law there.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import sympy

from theorykit.distributions.law import Distribution
from theorykit.distributions.node import LawMean
from theorykit.equations.spectra.transform import SHORT_BITS, Support, Transform, unresolved
from theorykit.errors import ConvergenceError, InputError
from theorykit.formulas.floats import exact_value
from theorykit.numerics.arithmetic import Array, Entries
from theorykit.numerics.precision import context

# The search covers this many decades around the law's own scales. It goes deeper if something
# lies beside 0.
_DECADES_BELOW, _DECADES_ABOVE, _CELLS_A_DECADE = (10, 20), 7, 3
# A cell is rough if the highest difference of the transform over its parts exceeds this share.
_PARTS, _ROUGHNESS = 8, 1e-7
_NARROWEST, _MOST_CELLS = 1e-7, 4_000
# Floats may fail in this many wide cells, or anywhere this close to 0 beside the scale.
_MOST_FAILED, _FAILING_NEAR_ZERO = 4, 1e-2
# A singular point is approached from above so many times, each time closer by a factor.
_APPROACHES, _PRECISE_APPROACHES = 5, 10
_FIRST_CLOSER, _CLOSER, _CLOSER_TO_AN_ATOM = 3, 300, 10**12
# Floats give a place or a mass to the share _NEAREST, unless it is _SMALL beside the scale.
_NEAREST, _SMALL, _BITS = 1e-11, 1e-4, 256
# A point counts as 0 if it lies within the share _AT_ZERO of the height that it is seen from.
# The last such height is 2^-_ZERO_BITS of the scale, or less if the constants are long.
_AT_ZERO, _ZERO_BITS = 1e-3, 100
_POWER_TOLERANCE = 0.05
# A rough place stays this wide, beside its distance from 0, only where floats have failed.
_WIDE, _MOST_HEIGHTS = 1e-5, 40


class _Singularity(NamedTuple):
    """Near `location` the transform's singular part is a `power` of the distance; −1 at an atom."""

    # Each is a float for one point, or an array for several.
    location: Any
    power: Any
    mass: Any


def searched_support(transform: Transform) -> Support:
    """The edges and atoms, to more than 10 digits."""
    _require_bounded(transform)
    with np.errstate(all="ignore"):
        scales = _scales(transform)
        for decades in _DECADES_BELOW:
            found = _approach(transform, *_rough_places(transform, scales, decades), scales[-1])
            if found and (support := _sorted_out(transform, found, scales[-1])):
                return support
    raise unresolved("the eigenvalues near 0")


def _sorted_out(transform: Transform, found: _Singularity, scale: float) -> Support | None:
    """Which points are edges and which are atoms; None if a gap hides beside an atom at 0."""
    if not len(found.location):
        raise unresolved("its support")
    # Where floats fail now and then beside an edge, several rough places lead to that one.
    is_new = np.diff(found.location, prepend=-np.inf) > _NEAREST * abs(found.location)
    points, powers, masses = (part[is_new] for part in found)
    ends = np.concatenate([points[:1] - scale, points, points[-1:] + scale])
    # In the very middle a symmetric transform is 0.
    values, errors = transform(ends[:-1] + np.diff(ends) / math.e)
    inside = values.imag > 100 * errors
    is_edge, is_atom = inside[:-1] != inside[1:], _is_atom(powers)
    if np.isnan(values).any() or inside[0] or inside[-1]:
        raise unresolved("its support")
    # A band of eigenvalues too narrow for its edges to be told apart is neither edge nor atom.
    if (is_lost := ~(inside[:-1] | inside[1:] | is_atom)).any():
        raise unresolved(f"the eigenvalues near {points[is_lost][0]:.6g}")
    if (values.imag < -100 * errors).any() or (masses[is_atom] <= 0).any():
        raise ConvergenceError("The solution is not the Stieltjes transform of a positive law.")
    for at in np.flatnonzero(is_atom & (points == 0)):
        sides = (side for side, is_inside in ((-1, inside[at]), (1, inside[at + 1])) if is_inside)
        if not all(_has_density_at(transform, x * _deepest(transform, scale)) for x in sides):
            return None
    atoms = zip(points[is_atom], masses[is_atom], strict=True)
    return Support(points[is_edge].tolist(), list(atoms))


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


def _scales(transform: Transform) -> Array:
    """The rising sizes of the groups of eigenvalues other than 0. There w·m(w) changes most."""
    heights = 10.0 ** np.arange(-30, 31)
    change = abs(np.diff(heights * transform(1j * heights)[0]))
    is_peak = (change[1:-1] >= np.maximum(change[:-2], change[2:])) & (change[1:-1] > _ROUGHNESS)
    change = np.nan_to_num(change)
    largest = heights[np.argmax(change)] if change.max() > _NEAREST else 1.0
    return np.sort([largest, *heights[1:-2][is_peak]])


def _rough_places(transform: Transform, scales: Array, below: int) -> tuple[Array, Array]:
    """The centres and widths of short intervals outside which the transform is smooth."""
    above = _DECADES_ABOVE + round(math.log10(scales[-1] / scales[0]))
    steps = np.arange(-below * _CELLS_A_DECADE, above * _CELLS_A_DECADE + 1)
    ends = scales[0] * 10.0 ** ((steps + 1 / math.pi) / _CELLS_A_DECADE)  # None is a round number.
    ends = ends[_first_in_floats(transform, ends, scales[0]) :]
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
        has_failed = np.isnan(values).sum(axis=1) > 2
        # Near an edge floats may fail. Where they do over whole decades, nothing can be said.
        is_wide = abs(cells).max(axis=1) > 2 * abs(cells).min(axis=1)
        if (has_failed & is_wide).sum() > _MOST_FAILED:
            raise ConvergenceError(
                "The equations are too ill-conditioned in float64 for a spectrum. Traces and "
                "solutions at single points can still be had."
            )
        is_last |= has_failed
        rough += map(tuple, cells[is_rough & is_last])
        nodes = nodes[is_rough & ~is_last]
        cells = np.column_stack([nodes[:, :-1].ravel(), nodes[:, 1:].ravel()])
    low, high = np.array(sorted(rough)).T
    widths = high - low
    starts = np.append(True, low[1:] - high[:-1] > 4 * np.minimum(widths[:-1], widths[1:]))
    low, high = low[starts], high[np.roll(starts, -1)]
    return np.where(low * high < 0, 0, (low + high) / 2), high - low


def _first_in_floats(transform: Transform, ends: Array, scale: float) -> int:
    """The first of the rising `ends` from which on floats work, if they fail only close to 0.

    They do so beside an atom there, whose pole cancels in the equations. High precision must then
    show, decade by decade, that the part left out holds no singular point but 0 itself.
    """
    near = ends[ends < scale * _FAILING_NEAR_ZERO]
    has_failed = np.isnan(transform(near)[0] + transform(-near)[0])
    if has_failed.sum() <= _MOST_FAILED // 2 or has_failed[-1]:
        return 0
    first = int(np.flatnonzero(has_failed)[-1]) + 2
    heights = (sympy.Rational(f"{x:.2g}") for x in ends[first::-_CELLS_A_DECADE])
    is_clear = (abs(_seen_from(transform, 0, x).location) < x * _FAILING_NEAR_ZERO for x in heights)
    return first if all(is_clear) else 0


def _seen_from(transform: Transform, x: float | sympy.Expr, height: sympy.Expr) -> _Singularity:
    """The nearest singular point, by the power law at x + i height, as mpmath numbers."""
    ctx, x = context(_BITS), sympy.Rational(x)
    w = ctx.mpc(*(ctx.mpf(part.p) / part.q for part in (x, height)))
    return _Singularity(*_power_law(transform.precisely(x, height, 3, _BITS), w))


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


def _approach(
    transform: Transform, centres: Array, widths: Array, scale: float
) -> _Singularity | None:
    """The singular points at these places; None if more than one lies in the place around 0.

    The error of a location falls faster than the height that it is seen from.
    """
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
        # Two looks from one height would agree whatever their error, so the floor falls too.
        heights = np.maximum(widths / _CLOSER**level, _NEAREST * abs(centres) / (1 + level))[
            pending
        ]
        is_guess = at_zero[pending] | ~np.isfinite(coarse.location)
        at = np.where(is_guess, centres[pending], coarse.location)
        fit[:, pending] = fine = _fitted(transform, at + 1j * heights)
        pending = pending[~_agree(coarse, _Singularity(*fine), at_zero[pending], heights)]
    # Rounding the constants to floats moves each point, and each mass, by a share of the whole.
    is_light = _is_atom(fit[1]) & (fit[2] < _SMALL)
    is_small = ~at_zero & (abs(centres) < _SMALL * scale)
    for index in np.union1d(pending, np.flatnonzero(is_light | is_small)):
        place = transform, centres[index], widths[index]
        fit[:, index] = _hard_edge_from_afar(*place) or _approach_precisely(*place)
    for index in np.flatnonzero(at_zero):
        if (location := _place_near_zero(transform, fit[1, index], scale)) is None:
            return None
        fit[0, index] = location
    return _Singularity(*fit)


def _place_near_zero(transform: Transform, power: float, scale: float) -> float | None:
    """Where a singular point that floats put at 0 really is; None if it is not one point."""
    deepest, seen = _deepest(transform, scale), None
    if transform.detail_bits() <= SHORT_BITS:  # Floats are far quicker, where they work.
        seen = _Singularity(*_fitted(transform, np.array([1j * float(deepest)]))[:, 0])
    if seen is None or not abs(seen.location) < float(deepest) * _AT_ZERO:
        seen = _seen_from(transform, 0, deepest)
    if abs(seen.location) < float(deepest) * _AT_ZERO:
        return 0.0 if _is_atom(seen.power.real) == _is_atom(power) else None
    if abs(seen.power - power) > _POWER_TOLERANCE:
        return None
    location = float(seen.location.real)
    seen = _approach_precisely(transform, location, abs(location) / _CLOSER)
    return seen.location if abs(seen.power - power) < _POWER_TOLERANCE else None


def _deepest(transform: Transform, scale: float) -> sympy.Expr:
    """Constants of b bits can put a point at about 2^-b from 0, or at a low power of that."""
    return sympy.Rational(scale) / 2 ** (_ZERO_BITS + 3 * transform.detail_bits())


def _has_density_at(transform: Transform, x: sympy.Expr) -> bool:
    ctx = context(_BITS + 2 * x.q.bit_length())
    value, error = transform.at(ctx.mpc(ctx.mpf(x.p) / x.q), 0, ctx)
    return bool(value.imag > 100 * error)


def _is_atom(power: Any) -> Any:
    return abs(power + 1) < _POWER_TOLERANCE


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
    location, height = sympy.Rational(centre), sympy.Rational(width)
    fit = _Singularity(np.nan, np.nan, np.nan)
    for _ in range(_PRECISE_APPROACHES):
        seen = _seen_from(transform, location, height)
        coarse, fit = fit, _Singularity(*(np.float64(part.real) for part in seen))
        # A point that turns out to lie beside 0 is placed by the caller.
        if _agree(coarse, fit, centre == 0, float(height)) or (
            not centre and abs(fit.location) > height
        ):
            return fit
        if centre:
            location = exact_value(seen.location.real)
        height /= _CLOSER_TO_AN_ATOM if _is_atom(fit.power) and not centre else _CLOSER
    raise unresolved(f"the edge or atom near {centre:.6g}")


def _agree(coarse: _Singularity, fine: _Singularity, at_zero: Entries, height: Entries) -> Array:
    moved = abs(coarse.location - fine.location) / abs(fine.location)
    is_placed = np.where(at_zero, abs(fine.location) < height * _AT_ZERO, moved <= _NEAREST)
    # Beside a density that has no bound, an atom shows itself only slowly.
    is_clear = abs(coarse.power - fine.power) < _POWER_TOLERANCE / 10
    is_weighed = ~_is_atom(fine.power) | (abs(coarse.mass / fine.mass - 1) <= _NEAREST)
    return is_placed & is_clear & is_weighed
