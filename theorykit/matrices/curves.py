"""The trace of f(H) A in floats, for many values of the parameters of f, as in a training curve.

The trace is a sum of weights times values of f, at the atoms and at Chebyshev points of each band.
The weights do not depend on f. They come from the resolvent on an ellipse around the band.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import cast

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.definitions import expansion
from theorykit.equations.root import SWEEP_DIGITS
from theorykit.equations.spectra.source import Source
from theorykit.equations.spectra.transform import Transform
from theorykit.equations.spectrum import Spectrum
from theorykit.errors import TheoryError
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.structure import degree, is_natural_power
from theorykit.formulas.symbols import symbol
from theorykit.matrices.on_spectrum import support_of
from theorykit.matrices.terms import VARIABLE
from theorykit.numerics.arithmetic import Array

_X, _EPS = symbol("#x"), 2.0**-52
_COUNTS = (32, 128, 512)
# On the ellipse the last Chebyshev polynomial is about exp(_GROWTH), and the trapezoid rule with
# _POINTS times as many points as polynomials errs by less than rounding does.
_GROWTH, _POINTS = 1.5, 26
# An exponential can hide between an edge and the first Chebyshev point, so f is also tried there.
_PROBES = np.outer([-1, 1], 1 - np.append(0, np.geomspace(1e-14, 1e-3, 12))).ravel()


def traces_in_floats(
    formula: sympy.Expr, columns: dict[str, Array], law: Spectrum, transform: Transform
) -> Array:
    """One for each entry of the `columns` of parameters; NaN unless it has a sweep's digits.

    `law` is the spectrum of H, and `transform` the trace with the resolvent in the place of f.
    """
    total, error = np.zeros((2, len(next(iter(columns.values())))))
    if not _has_no_narrow_part(formula):
        return total * np.nan
    formula, support = formula.xreplace({VARIABLE: _X}), support_of(law)
    form, points = NumpyForm(formula, [_X.name, *columns]), list(columns.values())
    source = cast(Source, law._formulas())
    atoms = dict(zip(law.atoms, source.atoms(), strict=True))
    for low, high in support:
        gap = min((max(a - high, low - b) for a, b in support if a != low), default=np.inf)
        if any(low <= x <= high for x in law.edges):
            part, blur = _on_band(form, points, transform, (low, high), gap)
        else:
            x = float(next(atoms[x] for x in atoms if low <= x <= high))
            room = min(gap, abs(x) or 1) / 8
            (weight, _), (noise, _) = _moments(transform, (x - room, x + room), 2)
            values, errors = _at_atom(form, points, x)
            part, blur = weight * values, abs(weight) * errors + noise * abs(values)
        total, error = total + part, error + blur
    return np.where(error < abs(total) / 10**SWEEP_DIGITS, total, np.nan)


def _has_no_narrow_part(formula: sympy.Expr) -> bool:
    """A narrow bump could lie between the points. Powers, exp and log of lines make none."""
    for part in formula.atoms(sympy.Function, sympy.Pow):
        for argument in () if is_natural_power(part) else part.args:
            if not isinstance(argument, sympy.Expr):
                return False
            order = degree(argument, (VARIABLE,))
            is_monotonic = isinstance(part, sympy.Pow | sympy.exp | sympy.log)
            if 1 < order < np.inf or (order == 1 and not is_monotonic):
                return False
    return True


def _at_atom(form: NumpyForm, points: Sequence[Array], x: float) -> tuple[Array, Array]:
    if x == 0 and form.expr.xreplace({_X: sympy.S.Zero}).has(sympy.nan, sympy.zoo):
        with contextlib.suppress(TheoryError):
            form = NumpyForm(expansion.limit(form.expr, _X.name, sympy.S.Zero, "+"), form.names)
    return form.with_errors(x, *points)


def _on_band(
    form: NumpyForm,
    points: Sequence[Array],
    transform: Transform,
    band: tuple[float, float],
    gap: float,
) -> tuple[Array, Array]:
    """The band's part of each trace and its error, with as many points as each function needs."""
    from scipy.fft import dct

    centre, radius = np.mean(band), np.ptp(band) / 2
    total, error = np.full((2, len(points[0])), np.nan)
    for count in (n for n in _COUNTS if gap > 4 * radius * (_GROWTH / n) ** 2):
        left = np.flatnonzero(np.isnan(total))
        nodes = np.cos(np.pi * (np.arange(count) + 0.5) / count)
        (values, noise), (probed, blur) = (
            form.with_errors(centre + radius * x, *(column[left, None] for column in points))
            for x in (nodes, _PROBES)
        )
        series = dct(values) / count / np.append(2, np.ones(count - 1))
        size, tail = abs(values).max(axis=1), abs(series[:, -count // 4 :]).max(axis=1)
        miss = abs(np.polynomial.chebyshev.chebval(_PROBES, series.T) - probed) - blur
        is_done = tail <= 8 * _EPS * size + 2 * noise.mean(axis=1)
        is_done &= ~(1e-11 * size + 8 * noise.max(axis=1) < miss.T).any(axis=0)
        if is_done.any():
            moments, moment_errors = _moments(transform, band, count)
            weights = dct(moments, type=3) / count
            errors = (noise + 4 * tail[:, None]) @ abs(weights) + abs(series) @ moment_errors
            total[left[is_done]], error[left[is_done]] = values[is_done] @ weights, errors[is_done]
        if is_done.all():
            break
    return total, error


@cached(32)
def _moments(transform: Transform, band: tuple[float, float], count: int) -> tuple[Array, Array]:
    """The traces with the first Chebyshev polynomials of this band for f, and their errors."""
    centre, radius, half = np.mean(band), np.ptp(band) / 2, _POINTS * count // 2
    turns = _GROWTH / count + 1j * np.pi * (np.arange(half) + 0.5) / half
    values, errors = transform(centre + radius * np.cosh(turns))
    factors = -radius * np.sinh(turns) * np.cosh(np.outer(np.arange(count), turns)) / half
    return (factors @ values).real, abs(factors) @ (errors + 4 * _EPS * abs(values))
