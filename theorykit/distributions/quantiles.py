"""A density in floats: its quantiles, for drawing samples, and the density of a function of it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from theorykit.caching import cached
from theorykit.distributions.integral import on_interval, pieces_between
from theorykit.errors import InputError
from theorykit.formulas import structure
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.structure import X
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.quadrature.line import working_context
from theorykit.numerics.quadrature.survey import LinePanel, survey

_CELLS, _CELLS_AN_OCTAVE, _OCTAVES = 8_192, 64, 300
_SAMPLED_BITS = 50
_BISECTIONS, _FARTHEST = 200, 200


@cached(64)
def panels_of(weight: Expr, low: Expr, high: Expr, bits: int) -> list[LinePanel]:
    """Panels, on each of which `weight` is plain, that hold all but 2^-bits of its integral."""
    expr = structure.normal_form(on_interval(weight, X, low, high))
    return [p for p in survey(expr, working_context(expr, bits), bits).panels if p.formula != 0]


@cached(16)
def quantile_function(weight: Expr, low: Expr, high: Expr) -> Callable[[Array], Any]:
    """The inverse of the distribution function, interpolated between many narrow cells."""
    cells = [_cells(panel) for panel in panels_of(weight, low, high, _SAMPLED_BITS)]
    points, masses = (np.concatenate(part) for part in zip(*cells, strict=True))
    levels = np.cumsum(masses)
    return functools.partial(np.interp, xp=levels / levels[-1], fp=points)


def pushed_density(value: Expr, density: Expr, low: Expr, high: Expr, x: Array) -> Array:
    """The density of `value` at `x`, as a sum over the stretches on which it is monotonic."""
    total, t = np.zeros(x.shape), sympy.Symbol("#t", real=True)
    for formula, *ends in pieces_between(value, low, high):
        slope = structure.derivative(formula)
        if slope == 0:
            raise InputError(
                f"{structure.shown(value)} is constant on an interval. Give it as an atom."
            )
        function, height = (
            NumpyForm(f.xreplace({X: t}), [t.name]) for f in (formula, density / abs(slope))
        )
        for _, *turns in pieces_between(abs(slope), *ends):
            # Bisection in asinh(t) reaches an infinite end too.
            first, last = np.clip(np.arcsinh([float(end) for end in turns]), -_FARTHEST, _FARTHEST)
            side = np.sign(
                np.diff(function(np.sinh(first + (last - first) * np.array([0.499, 0.501]))))
            )
            below, above = np.full(x.shape, first), np.full(x.shape, last)
            for _ in range(_BISECTIONS):
                middle = (below + above) / 2
                is_past = side * (function(np.sinh(middle)) - x) > 0
                below, above = np.where(is_past, below, middle), np.where(is_past, middle, above)
            is_inside = (below > first) & (above < last)
            total[is_inside] += height(np.sinh(above[is_inside]))
    return total


def _cells(panel: LinePanel) -> tuple[Array, Array]:
    """The rising ends of cells, and the mass of the cell below each."""
    low, high = map(float, panel.stretch)
    shrinking = 2.0 ** -np.linspace(0, _OCTAVES, _OCTAVES * _CELLS_AN_OCTAVE)
    origin = next(
        (pole for pole in panel.poles if pole is not None and pole.is_finite), sympy.S.Zero
    )
    if not panel.is_singular:
        offsets = np.linspace(low, high, _CELLS + 1)
    elif np.isinf(high - low):
        offsets = np.sort((low if np.isinf(high) else high) / shrinking)
    else:  # Offsets from the singular end, which floats could not tell from that end itself.
        offsets = np.sort(((high if panel.poles[1] is None else low) - float(origin)) * shrinking)
    offset = sympy.Symbol("#t", real=True)
    form = NumpyForm(panel.formula.xreplace({X: origin + offset}), [offset.name])
    masses = form((offsets[1:] + offsets[:-1]) / 2) * np.diff(offsets)
    return float(origin) + offsets, np.append(0, np.where(np.isfinite(masses), masses, 0))
