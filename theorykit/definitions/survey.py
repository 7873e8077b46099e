"""A formula and the sign of its slope in floats, at points that cover a range of one parameter."""

from __future__ import annotations

import contextlib
from typing import NamedTuple

import mpmath
import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.definitions import slopes
from theorykit.definitions.puiseux import constant_bits
from theorykit.errors import ConvergenceError, InputError, TheoryError
from theorykit.formulas.calculus import switching_gaps
from theorykit.formulas.number_types import Array
from theorykit.formulas.numpy_form import EstimatingForm, NumpyForm
from theorykit.numerics.checked_form import RELATIVE_ERROR, CheckedForm
from theorykit.numerics.evaluate import approximate, evalf, has_nodes
from theorykit.numerics.nodes import with_nodes_hidden
from theorykit.numerics.precision import context
from theorykit.numerics.roots import find_root


class _Density(NamedTuple):
    """Points a decade: at the sizes that the constants suggest, beyond those, and round a feature.

    A finite range also gets `evenly` spaced points.
    """

    usual: int
    extreme: int
    feature: int
    evenly: int


_CLOSED_FORM, _COSTLY = _Density(200, 25, 8, 2_500), _Density(8, 1, 1, 33)
_USUAL_DECADES, _EXTREME_DECADES, _MOST_DECADES = 2, 5, 100
# Points are rounded to this many digits, so that no two differ only by rounding.
_DIGITS = 12
# A part with more zeros than this oscillates, and gets no points of its own.
_MOST_FEATURES = 12
# Slopes that floats cannot settle: how many are redone, and the bits without and with nodes.
_MOST_PRECISE_SIGNS, _SIGN_BITS = 200, (512, 96)


class Survey(NamedTuple):
    """The `points` at which the slope's sign is known, and whether the formula `rises` there.

    Where it is constant it counts as falling, so that the largest of equal minima is found.
    `values` and their `errors` cover the range from end to end, at points of their own.
    """

    points: Array
    rises: Array
    values: Array
    errors: Array
    # Whether the values have stopped changing at the low end, and at the high end.
    has_settled: tuple[bool, bool]


@cached(8)
def survey(formula: sympy.Expr, name: str, low: sympy.Expr, high: sympy.Expr) -> Survey:
    """Raises an InputError unless the formula has values throughout the range."""
    x, form = _points(formula, name, low, high), EstimatingForm(formula, [name])
    is_costly = has_nodes(formula)
    first = _settled_from(form, x[::-1]) if is_costly and low.is_infinite else -np.inf
    last = _settled_from(form, x) if is_costly and high.is_infinite else np.inf
    x, has_settled = x[(first <= x) & (x <= last)], (first > -np.inf, last < np.inf)
    values, errors = form.with_errors(x)
    if is_costly:
        _fill_in(CheckedForm(formula, [name]), x, values, errors)
    is_known = ~np.isnan(values)
    if (~is_known).sum() > 1 or not is_known.any():
        raise InputError(
            f"The quantity has no value at {name} = {x[~is_known][0]:.3g}, which lies between "
            f"{low} and {high}. Narrow the range with within=."
        )
    signs, is_open = np.zeros(len(x)), np.full(len(x), True)
    if is_costly:  # The values show the slope, except where they turn or are level.
        steps = np.nan_to_num(np.sign(np.diff(values)) * _are_apart(values, errors))
        signs[1:-1] = steps[1:] * (steps[1:] == steps[:-1])
        is_open = signs == 0
        if len(changing := np.flatnonzero(steps)):  # A settled tail has almost no slope.
            is_open[: changing[0] + 1] &= not has_settled[0]
            is_open[changing[-1] + 1 :] &= not has_settled[1]
    signs[is_open] = _slope_signs(slopes.derivative(formula, name), name, x[is_open])
    rises = signs[signs != 0] > 0
    return Survey(x[signs != 0], rises, values[is_known], errors[is_known], has_settled)


def _fill_in(precise: CheckedForm, x: Array, values: Array, errors: Array) -> None:
    """Floats can fail where there is a value, as for a mean over a sliver of its support."""
    missing = 0
    for k in np.flatnonzero(np.isnan(values)):
        values[k] = precise(x[k])
        errors[k] = abs(values[k]) * RELATIVE_ERROR
        if (missing := missing + np.isnan(values[k])) > 1:
            return


def slope_sign(slope: sympy.Expr, point: sympy.Expr, bits: int) -> int:
    """1 if a formula with this slope rises there, -1 if it falls or is constant, 0 if unknown."""
    ctx, names = context(bits), slope.free_symbols
    with contextlib.suppress(TheoryError):
        # Substitution shows an exact 0, but SymPy would work out gamma(n) as a whole number.
        if has_nodes(slope) or switching_gaps(slope):
            value, error = approximate(slope.xreplace(dict.fromkeys(names, point)), ctx)
        else:
            value, error = approximate(slope, ctx, dict.fromkeys(names, approximate(point, ctx)))
        if not value.imag and (abs(value) > 4 * error or not error):
            return 1 if value.real > 0 else -1
    return 0


def _slope_signs(slope: sympy.Expr, name: str, x: Array) -> Array:
    """From floats. Of the points where they cancel or underflow, a sample is done precisely."""
    rates, errors = np.zeros((2, len(x)))
    with contextlib.suppress(TheoryError):
        rates, errors = EstimatingForm(slope, [name]).with_errors(x)
    signs = np.where(abs(rates) > 100 * errors, np.sign(rates), 0)
    unclear = np.flatnonzero(signs == 0)
    for k in unclear[:: 1 + len(unclear) // _MOST_PRECISE_SIGNS]:
        signs[k] = slope_sign(slope, sympy.Rational(x[k]), _SIGN_BITS[has_nodes(slope)])
    return signs


def _are_apart(values: Array, errors: Array) -> Array:
    """For each two neighbours, whether their values clearly differ."""
    with np.errstate(invalid="ignore"):
        return abs(np.diff(values)) > 4 * (errors[1:] + errors[:-1])


def _settled_from(form: EstimatingForm, x: Array) -> float:
    """Where the values stop changing on the way to the last of `x`; infinite if they do not.

    Far out, points are slow or fail, so two a decade are tried until the first failure.
    """
    outwards = np.sign(x[-1] - x[0])
    half_decades = np.floor(2 * np.log10(np.maximum(outwards * x, 1)))
    probes, found = x[np.unique(half_decades, return_index=True)[1][1:]], []
    with contextlib.suppress(TheoryError):
        for probe in probes:
            if not np.isfinite(here := form.with_errors(probe)).all():
                break
            found.append(here)
    is_changing = _are_apart(*np.reshape(found, (-1, 2)).T)
    if not len(is_changing) or is_changing[-1]:
        return outwards * np.inf
    return probes[max(np.flatnonzero(is_changing), default=-1) + 1]


def _points(formula: sympy.Expr, name: str, low: sympy.Expr, high: sympy.Expr) -> Array:
    """Spaced geometrically towards 0, each finite end, and each point where a part may peak."""
    density = _COSTLY if has_nodes(formula) else _CLOSED_FORM
    first, last = (float(evalf(end, 17)) for end in (low, high))
    if last - first < 10.0 ** (3 - _DIGITS) * max(abs(first), abs(last)):
        raise ConvergenceError(
            f"The range from {low} to {high} is too narrow for its size. Write the formula in the "
            "distance from one end."
        )
    usual = min(_USUAL_DECADES + constant_bits(sympy.Tuple(formula, low, high)) // 3, _MOST_DECADES)

    def around(centre: float, a_decade: int, decades: int) -> Array:
        distances = np.logspace(-decades, decades, 2 * decades * a_decade + 1)
        return np.r_[centre - distances, centre + distances]

    def joined(*parts: Array) -> Array:
        x = np.unique(_rounded(np.concatenate(parts)))
        return x[(first < x) & (x < last)]

    x = joined(
        around(0, density.usual, usual),
        *(around(end, max(density.usual // 4, 1), usual) for end in (first, last)),
        *(around(end, density.extreme, usual + _EXTREME_DECADES) for end in (first, 0, last)),
        np.linspace(first, last, density.evenly) if np.isfinite(last - first) else np.empty(0),
    )
    centres = {0.0, first, last}
    for part in _shaping_parts(formula, name):
        new = set(_sign_changes(part, name, x)) - centres
        near = around(0, density.feature, _DIGITS - 1)
        x = np.union1d(x, joined(np.outer(list(new), 1 + near[abs(near) < 1]).ravel()))
        centres |= new
    return x


def _rounded(x: Array) -> Array:
    x = x[np.isfinite(x)]
    places = _DIGITS - 1 - np.floor(np.log10(np.maximum(abs(x), 1e-280)))
    up, down = 10 ** np.maximum(places, 0), 10 ** np.maximum(-places, 0)
    return np.round(x * up / down) * down / up


def _shaping_parts(formula: sympy.Expr, name: str) -> list[sympy.Expr]:
    """The closed forms in `formula` and their slopes, the innermost first.

    A pole, a jump or a narrow peak arises where one of them passes through 0.
    """
    outer, nodes = with_nodes_hidden(formula)
    inner = (part for part in sympy.postorder_traversal(outer) if part != outer)
    parts = (x for x in inner if isinstance(x, sympy.Add | sympy.Function))
    shaping = [x for x in (*parts, *switching_gaps(outer)) if not x.has(*nodes) and x.free_symbols]
    return list(dict.fromkeys(f for x in shaping for f in (x, slopes.derivative(x, name))))


def _sign_changes(part: sympy.Expr, name: str, x: Array) -> list[float]:
    form, found = NumpyForm(part, [name]), []
    signs = np.sign(form(x))
    x, signs = x[abs(signs) == 1], signs[abs(signs) == 1]
    changes = np.flatnonzero(signs[1:] != signs[:-1])
    for k in changes if len(changes) <= _MOST_FEATURES else ():
        if not x[k] < 0 < x[k + 1]:
            with contextlib.suppress(ConvergenceError):
                root = find_root(lambda t: float(form(t)), x[k], x[k + 1], mpmath.fp)
                found.append(float(f"{root.value:.{_DIGITS}g}"))
    return found
