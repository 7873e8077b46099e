"""The quantiles of a density, in floats, for drawing samples from it."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
import sympy
from sympy import Expr

from theorykit.caching import cached
from theorykit.distributions.integral import on_interval
from theorykit.formulas import structure
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.structure import X
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.quadrature.line import working_context
from theorykit.numerics.quadrature.survey import Panel, survey

_CELLS, _CELLS_AN_OCTAVE, _OCTAVES = 512, 64, 300
_SAMPLED_BITS = 50


@cached(64)
def panels_of(weight: Expr, low: Expr, high: Expr, bits: int) -> list[Panel]:
    """Panels, on each of which `weight` is plain, that hold all but 2^-bits of its integral."""
    expr = structure.normal_form(on_interval(weight, X, low, high))
    return [p for p in survey(expr, working_context(expr, bits), bits).panels if p.formula != 0]


@cached(16)
def quantile_function(weight: Expr, low: Expr, high: Expr) -> Callable[[Array], Array]:
    """The inverse of the distribution function, interpolated between many narrow cells."""
    cells = [_cells(panel) for panel in panels_of(weight, low, high, _SAMPLED_BITS)]
    points, masses = (np.concatenate(part) for part in zip(*cells, strict=True))
    levels = np.cumsum(masses)
    return functools.partial(np.interp, xp=levels / levels[-1], fp=points)


def _cells(panel: Panel) -> tuple[Array, Array]:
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
