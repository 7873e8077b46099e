"""Whether a mean has mass beyond the reach of float64 quadrature.

exp(s x) times the density peaks at x = s. For a large s, nothing within the reach hints at that
peak. So the integrand is followed outwards, by its logarithm, along the axes and their diagonals.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.formulas import structure
from theorykit.formulas.number_types import Array
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.structure import AXES
from theorykit.means.integration.template import WEIGHTS, Inner, Template
from theorykit.numerics.quadrature.grid_samples import AxisSum

# A peak beyond about 34 makes the integrand rise from one of these distances to the next.
_RADII = 28 * 1.4 ** np.arange(52)
_POINTS_AT_ONCE = 50_000


def has_far_mass(template: Template, coefficients: Sequence[Array | float], count: int) -> Array:
    """For each of `count` means. A coefficient is one number, or has an entry for each mean."""
    found = np.full(count, False)
    for form, points in _rays(template):
        step = _POINTS_AT_ONCE // points[0].size
        for rows in (slice(start, start + step) for start in range(0, count, step)):
            own = [c[rows, None, None] if c.ndim else c for c in map(np.asarray, coefficients)]
            mantissas, exponents = form.scaled(*own, *points)
            with np.errstate(all="ignore"):
                rises = np.diff(np.log(abs(mantissas)) + exponents - _RADII**2 / 2)
                found[rows] |= np.atleast_2d((rises > 0) & (rises < np.inf)).any(axis=(-2, -1))
    return found


@cached(512)
def _rays(template: Template) -> list[tuple[NumpyForm, Array]]:
    """The formula and each inner integrand, with points along the axes that average it."""
    formula, count = template.whitened().formula, template.count
    parts = [(formula, range(template.outer))]
    for part in structure.varying_parts(formula):
        if isinstance(part, AxisSum):
            axis = WEIGHTS.index(part.args[1])
            parts.append((part.args[0], range(axis, axis + 1)))
    rays, names = [], [x.name for x in (*template.slots, *AXES[:count])]
    for part, axes in parts:
        # An `Inner` mean is computed apart, and is examined then.
        plain = part.replace(AxisSum, lambda f, _: f)
        plain = plain.replace(lambda x: isinstance(x, Inner), lambda x: sympy.Rational(1, 3))
        signs = itertools.product(*((-1, 0, 1) if k in axes else (0,) for k in range(count)))
        directions = np.array([np.divide(row, np.linalg.norm(row)) for row in signs if any(row)])
        rays.append((NumpyForm(plain, names), directions.T[:, :, None] * _RADII))
    return rays
