"""A Gaussian expectation as a float64 function of its parameters."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import sympy
from numpy.typing import ArrayLike
from sympy import Expr, ImmutableMatrix

from theorykit.errors import ConvergenceError, DivergenceError, InputError, UnresolvedZeroError
from theorykit.formulas.number_types import Array
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.structure import Variables
from theorykit.means.integration import grid, panels
from theorykit.means.integration.template import Inner, Template, template_of
from theorykit.numerics.checked_form import redo
from theorykit.numerics.quadrature.batch import Batch

# The error estimate is that of the coarser of two rules, so the true error is far smaller.
_ACCEPTED_ERROR = 2e-11
# Past this many points of a grid in two variables, adaptive panels are cheaper.
_POINTS_IN_A_PLANE = 4_000_000


@dataclass(frozen=True)
class ArrayForm:
    """E[expr] on arrays of the named parameters, to at least 10 digits; NaN where there is no mean.

    `pointwise` recomputes each point at which the error of float64 quadrature is too large.
    """

    expr: Expr
    variables: Variables
    covariance: ImmutableMatrix
    names: tuple[str, ...]
    pointwise: Callable[..., float] = field(compare=False)

    def __reduce__(self) -> tuple[object, ...]:
        return ArrayForm, (self.expr, self.variables, self.covariance, self.names, self.pointwise)

    def __call__(self, *arguments: ArrayLike) -> Array:
        return self._values(arguments, are_checked=True)[0][()]

    def with_errors(self, *arguments: ArrayLike) -> tuple[Array, Array]:
        """The values and their absolute errors, however large. Both are NaN where float64 fails.

        `pointwise` is used only where float64 quadrature cannot be attempted at all.
        """
        return self._values(arguments, are_checked=False)

    @functools.cached_property
    def _own(self) -> list[bool]:
        free = self.expr.free_symbols - set(self.variables) | self.covariance.free_symbols
        return [name in {symbol.name for symbol in free} for name in self.names]

    @functools.cached_property
    def _routes(self) -> list[_Route]:
        """The methods to try: inner means as extra grid axes, then as separate functions."""
        law, found = (self.expr, self.variables, self.covariance), []
        with contextlib.suppress(ConvergenceError):
            found = [template_of(*law)]
            if found[0] is None or found[0][0].count > found[0][0].outer:
                found.append(template_of(*law, inline=False))
        routes = [_Route(*each, self.names) for each in found if each]
        return [route for route in routes if route.batch or route.has_grid]

    def _values(self, arguments: Sequence[ArrayLike], *, are_checked: bool) -> tuple[Array, Array]:
        # Ignore parameters that the mean does not depend on, so that no integral is repeated.
        arrays = [
            np.asarray(x if own else 1, float) for x, own in zip(arguments, self._own, strict=True)
        ]
        shape = np.broadcast_shapes(*(x.shape for x in arrays))
        values, errors = np.full((2, *shape), np.nan)[:, None]
        is_open = np.isfinite(sum(arrays, np.zeros(values.shape)) * 0)
        is_tried = np.full(values.shape, False)
        with np.errstate(all="ignore"):
            for route in self._routes:
                is_tried |= route.fill(arrays, is_open & ~(errors < np.inf), values, errors)
            is_good = errors < (_ACCEPTED_ERROR * abs(values) if are_checked else np.inf)
        is_good |= errors == 0
        if not is_good.all():
            values[~is_good] = errors[~is_good] = np.nan
            is_redone = is_open & ~is_good & (are_checked | ~is_tried)
            redo(values, is_redone, arrays, self._precise)
            errors[is_redone] = abs(values[is_redone]) * 2.0**-52
        whole = np.broadcast_shapes(*map(np.shape, arguments))
        if whole == shape:
            return values[0, ...], errors[0, ...]
        return np.broadcast_to(values[0], whole).copy(), np.broadcast_to(errors[0], whole).copy()

    def _precise(self, *point: float) -> float:
        try:
            return float(self.pointwise(*point))
        except UnresolvedZeroError:
            return 0.0
        except (DivergenceError, InputError):
            return np.nan


class _Route:
    """Float64 quadrature of one template: on a grid if it has several axes, else on panels."""

    def __init__(
        self, template: Template, coefficients: tuple[Expr, ...], names: tuple[str, ...]
    ) -> None:
        self.template = template
        self.form = NumpyForm(sympy.Tuple(*coefficients), names)
        is_gridded = template.count > 1 and not template.formula.has(Inner)
        self.has_grid = is_gridded and bool(grid.grids_for(template))

    @functools.cached_property
    def batch(self) -> Batch | None:
        return panels.batch_for(self.template)

    def _coefficients(self, arrays: list[Array]) -> list[Array]:
        """The template's coefficients. NaN where one is not real, or is a negative V of a prox."""
        found = [np.asarray(c) for c in self.form.without_overflow(*arrays)]
        found = [np.where(c.imag, np.nan, c.real) if c.dtype == complex else c for c in found]
        for k in self.template.steps:
            found[k] = np.where(found[k] < 0, np.nan, found[k])
        return found

    def fill(self, arrays: list[Array], where: Array, values: Array, errors: Array) -> Array:
        """Write the means at the points `where`. Returns the points that float64 has dealt with."""
        coefficients = self._coefficients(arrays)
        total = sum(coefficients, np.zeros(where.shape))
        is_quick = where & np.isfinite(total) & self.template.is_tame(coefficients)
        if self.template.is_odd:
            values[is_quick] = errors[is_quick] = 0
        elif self.has_grid:
            columns = [np.broadcast_to(c, where.shape) for c in coefficients]
            points = _POINTS_IN_A_PLANE if self.template.count == 2 else grid.MOST_POINTS
            for index in zip(*np.nonzero(is_quick), strict=True):
                with contextlib.suppress(ConvergenceError):
                    mean = grid.cheapest(self.template, [c[index] for c in columns], points)
                    values[index], errors[index] = mean.in_floats()
        if (is_left := is_quick & ~(errors < np.inf)).any() and self.batch:
            values[is_left], errors[is_left] = self.batch(*(_at(c, is_left) for c in coefficients))
        # A NaN coefficient means that there is no mean. But if a parameter is 0, it may be a
        # removable 0/0, so that point is left to `pointwise`.
        return is_quick | functools.reduce(
            np.logical_and, (x != 0 for x in arrays), np.isnan(total)
        )


def _at(array: Array, where: Array) -> Array:
    return array.reshape(()) if array.size == 1 else np.broadcast_to(array, where.shape)[where]
