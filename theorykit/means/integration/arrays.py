"""A Gaussian expectation as a float64 function of its parameters."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import sympy
from numpy.typing import ArrayLike
from sympy import Expr, ImmutableMatrix

from theorykit.errors import ConvergenceError, DivergenceError, InputError, UnresolvedZeroError
from theorykit.formulas.calculus import choose_branches
from theorykit.formulas.number_types import Array
from theorykit.formulas.numpy_form import NumpyForm, common_shape, flattened
from theorykit.formulas.special import normal_cdf, normal_pdf
from theorykit.formulas.structure import Variables
from theorykit.means.integration import grid, panels
from theorykit.means.integration.far_mass import has_far_mass
from theorykit.means.integration.template import Inner, Template, template_of
from theorykit.numerics.checked_form import redo
from theorykit.numerics.growth import is_tame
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
        law, found = (self._integrand(), self.variables, self.covariance), []
        with contextlib.suppress(ConvergenceError):
            found = [template_of(*law)]
            if found[0] is None or found[0][0].count > found[0][0].outer:
                found.append(template_of(*law, inline=False))
        routes = [_Route(*each, self.names) for each in found if each]
        return [route for route in routes if route.batch or route.has_grid]

    def _integrand(self) -> Expr:
        is_standard = self.covariance == sympy.eye(1)
        return over_its_window(self.expr, self.variables[0]) if is_standard else self.expr

    def _values(self, arguments: Sequence[ArrayLike], *, are_checked: bool) -> tuple[Array, Array]:
        # Ignore parameters that the mean does not depend on, so that no integral is repeated.
        arrays = [
            np.asarray(x if own else 1, float) for x, own in zip(arguments, self._own, strict=True)
        ]
        shape = common_shape(arrays)
        columns = [flattened(x, shape) for x in arrays]
        values, errors = np.full((2, math.prod(shape)), np.nan)
        is_open, is_tried = np.full(len(values), True), np.full(len(values), False)
        for column in columns:
            is_open &= np.isfinite(column)
        with np.errstate(all="ignore"):
            is_left = is_open
            for route in self._routes:
                is_tried |= route.fill(columns, is_left, values, errors)
                is_left = is_open & ~(errors < np.inf)
            is_good = errors < (_ACCEPTED_ERROR * abs(values) if are_checked else np.inf)
        if not is_good.all():
            is_bad = ~is_good & (errors != 0)
            values[is_bad] = errors[is_bad] = np.nan
            is_redone = is_open & is_bad & (are_checked | ~is_tried)
            redo(values, is_redone, columns, self._precise)
            errors[is_redone] = abs(values[is_redone]) * 2.0**-52
        values, errors = values.reshape(shape), errors.reshape(shape)
        if all(self._own) or (whole := common_shape(arguments)) == shape:
            return values, errors
        return np.broadcast_to(values, whole).copy(), np.broadcast_to(errors, whole).copy()

    def _precise(self, *point: float) -> float:
        try:
            return float(self.pointwise(*point))
        except UnresolvedZeroError:
            return 0.0
        except (DivergenceError, InputError):
            return np.nan


def over_its_window(expr: Expr, x: sympy.Symbol) -> Expr:
    """`expr`, or a tame integrand with the same mean if `expr` is a typed ∫ f dx from a to b.

    That is read as the mean of f/φ between two steps. It is also (b − a) E f(a + (b − a) Φ(x)).
    """
    for window in sympy.Mul.make_args(expr):
        terms = sorted((t.as_coeff_Mul() for t in sympy.Add.make_args(window)), key=lambda t: t[0])
        if [(c, step.func) for c, step in terms] != [(-1, sympy.Heaviside), (1, sympy.Heaviside)]:
            continue
        high, low = (x - step.args[0] for _, step in terms)
        if sympy.Tuple(low, high).has(x) or is_tame(expr, (x,)):
            continue
        signs = {x - low: 1, low - x: -1, x - high: -1, high - x: 1}
        forwards, backwards = (
            choose_branches(expr / window, {g: sympy.S(way * s) for g, s in signs.items()}.get)
            for way in (1, -1)
        )
        inside = forwards if forwards == backwards else expr / window
        plain = sympy.powsimp(inside * normal_pdf(x), combine="exp")
        return (high - low) * plain.xreplace({x: low + (high - low) * normal_cdf(x)})
    return expr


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

    def _coefficients(self, columns: list[Array]) -> list[Array]:
        """The template's coefficients. NaN where one is not real, or is a negative V of a prox."""
        found = [np.asarray(c) for c in self.form.without_overflow(*columns)]
        found = [np.where(c.imag, np.nan, c.real) if c.dtype == complex else c for c in found]
        for k in self.template.steps:
            found[k] = np.where(found[k] < 0, np.nan, found[k])
        return found

    def fill(self, columns: list[Array], where: Array, values: Array, errors: Array) -> Array:
        """Write the means at the points `where`. Returns the points that float64 has dealt with."""
        template, coefficients = self.template, self._coefficients(columns)
        total, order = sum(coefficients, np.zeros(())), template.growth_order(coefficients)
        is_quick = where & np.isfinite(total + order)
        is_left = is_quick
        if template.is_odd:
            values[is_quick] = errors[is_quick] = 0
            return is_quick | _has_no_mean(total, columns)
        if np.count_nonzero(order):
            is_left = is_quick & ~has_far_mass(template, coefficients, len(where))
        if self.has_grid:
            points = _POINTS_IN_A_PLANE if template.count == 2 else grid.MOST_POINTS
            for index in np.flatnonzero(is_left):
                with contextlib.suppress(ConvergenceError):
                    own = list(map(float, _at(coefficients, index)))
                    mean = grid.cheapest(template, own, points)
                    values[index], errors[index] = mean.in_floats()
                    errors[index] += mean.cancellation()
            is_left = is_left & ~(errors < np.inf)
        if (count := np.count_nonzero(is_left)) and self.batch:
            values[is_left], errors[is_left] = self.batch(*_at(coefficients, is_left))
        return is_quick if count == len(where) else is_quick | _has_no_mean(total, columns)


def _has_no_mean(total: Array, columns: list[Array]) -> Array:
    """Where a coefficient is NaN. If a parameter is 0 that may be a removable 0/0, and is left."""
    return functools.reduce(np.logical_and, (x != 0 for x in columns), np.isnan(total))


def _at(columns: list[Array], where: Array | np.intp) -> list[Array]:
    return [column[where] if column.ndim else column for column in columns]
