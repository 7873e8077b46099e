"""Piecewise Chebyshev interpolation, to make a slow smooth function fast on arrays."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Chebyshev

from theorykit.errors import ConvergenceError
from theorykit.formulas.number_types import Array

_DEGREE = 23
_MOST_PANELS = 200


@dataclass(frozen=True)
class PiecewiseChebyshev:
    """One polynomial on each panel, from left to right."""

    panels: tuple[Chebyshev, ...]

    def __call__(self, x: Array) -> Array:
        owner = np.searchsorted([panel.domain[1] for panel in self.panels[:-1]], x)
        values = np.empty_like(x)
        for index in np.unique(owner):
            values[owner == index] = self.panels[index](x[owner == index])
        return values


def interpolate(
    function: Callable[[Array], Array], low: float, high: float, *, tolerance: float
) -> PiecewiseChebyshev:
    """Halve panels until the last coefficients are below `tolerance` times the function's size."""
    pending, panels, size = [(low, high)], [], 0.0
    while pending:
        left, right = pending.pop()
        panel = Chebyshev.interpolate(function, _DEGREE, domain=[left, right])
        size = max(size, np.abs(panel.coef).max())
        if np.abs(panel.coef[-3:]).max() <= tolerance * size:
            panels.append(panel)
        else:
            pending += [((left + right) / 2, right), (left, (left + right) / 2)]
        if len(panels) + len(pending) > _MOST_PANELS or not np.isfinite(panel.coef).all():
            raise ConvergenceError("The function is too rough for a float64 form. Use evalf().")
    return PiecewiseChebyshev(tuple(panels))
