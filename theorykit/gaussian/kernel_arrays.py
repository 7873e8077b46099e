"""The float64 form of a dual kernel, for whole Gram matrices.

Inside, it is the closed form, or Mehler's series Σ a_k b_k ρ^k. Near ρ = ±1 the one cancels and
the other may converge slowly, so there the kernel is interpolated in t = √(1 − |ρ|), in which it
is smooth even for activations with kinks. An entry that is small beside the error of its route
is computed again with more care.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy

from theorykit.definitions.slopes import close_nodes
from theorykit.errors import ConvergenceError, DivergenceError, InputError
from theorykit.formulas.calculus import choose_branches, switching_gaps
from theorykit.formulas.number_types import Array
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.symbols import Z, substitute
from theorykit.gaussian.hermite import coefficient_approximations
from theorykit.means.definition import GaussianMean
from theorykit.means.integration import breakpoints
from theorykit.means.mean import mean
from theorykit.numerics.checked_form import RELATIVE_ERROR, CheckedForm
from theorykit.numerics.evaluate import evalf, has_nodes, sign_of
from theorykit.numerics.interpolation import interpolate
from theorykit.numerics.precision import FLOAT_DIGITS, context

# A cosine of float32 vectors can pass 1 by this much.
_ROUNDING = 1e-6
_CLOSED_FORM_REACH = 0.99
# So many terms give float64 accuracy up to this ρ, for any square-integrable function.
_SERIES_TERMS, _SERIES_REACH = 400, 0.91
_NEGLIGIBLE, _ROUNDING_OF_A_SUM = 1e-17, 2.0**-49
_MOST_PIECES = 8
_HIGHEST_VANISHING_ORDER = 12


def cosines(rho: Any) -> Any:
    """The cosines as floats, with those that rounding has pushed past ±1 put back."""
    rho = np.asarray(rho, dtype=float)
    if (outside := np.abs(rho) > 1 + _ROUNDING).any():
        raise InputError(f"rho must lie between -1 and 1, but holds {rho[outside].flat[0]}.")
    return np.clip(rho, -1, 1)


def _call_with_cosine(function: Callable[..., Any], index: int, *arrays: Any) -> Any:
    return function(*arrays[:index], cosines(arrays[index]), *arrays[index + 1 :])


def with_rounded_cosine(function: Callable[..., Any], index: int) -> Callable[..., Any]:
    """`function` with argument number `index` checked and clipped to [-1, 1]."""
    return functools.partial(_call_with_cosine, function, index)


def in_pieces(function: sympy.Expr) -> sympy.Expr:
    """A function of z with its kinks at stated points, as z > 0 for tanh z > 0.

    Only then can quadrature in two variables work in floats, which is a hundred times faster.
    """
    is_plain = all(gap.diff(Z).is_number for gap in switching_gaps(function))
    if is_plain or function.free_symbols != {Z} or function.has(sympy.DiracDelta):
        return function
    points = breakpoints(function, Z)
    if not 0 < len(points) < _MOST_PIECES:
        return function
    ends = [float(points[0]) - 1, *map(float, points), float(points[-1]) + 1]
    # An odd share of each interval, so that the probe is no zero at which a gap only touches 0.
    probes = [sympy.Rational(0.618 * a + 0.382 * b) for a, b in itertools.pairwise(ends)]

    def branch(probe: sympy.Expr) -> sympy.Expr:
        return choose_branches(function, lambda x: sympy.S(sign_of(close_nodes(x.subs(Z, probe)))))

    return sympy.Piecewise(*zip(map(branch, probes), [*(x > Z for x in points), True], strict=True))


class KernelArray:
    """E f(u) g(v) as a function of an array of correlations."""

    def __init__(self, kernel: GaussianMean) -> None:
        self.kernel, self.ends = kernel, dict[int, _End]()
        u, v = kernel.variables
        g, f = kernel.integrand.as_independent(u, as_Add=False)
        self.pair, expr = (f.xreplace({u: Z}), g.xreplace({v: Z})), kernel.expr
        if has_nodes(expr):
            f, g = map(in_pieces, self.pair)
            expr = mean(f.xreplace({Z: u}) * g.xreplace({Z: v}), (u, v), kernel.covariance)
        self.formula = NumpyForm(expr, ["rho"])
        self.inside: Callable[[Any], Any] = self.formula
        self.reach, self.noise = _CLOSED_FORM_REACH, math.inf
        if not has_nodes(expr):
            errors = self.formula.with_errors(np.linspace(-self.reach, self.reach, 65))[1]
            self.noise = float(np.max(errors))
        elif self._series is not None:
            terms, errors = self._series
            last = max(np.flatnonzero(abs(terms) > _NEGLIGIBLE * abs(terms).max()), default=0)
            self.inside = functools.partial(_horner, terms[: last + 1])
            self.reach = 1 if errors[-1] < 1e-14 * abs(terms).sum() else _SERIES_REACH
            self.noise = float(_horner(errors, self.reach))

    @functools.cached_property
    def _series(self) -> tuple[Array, Array] | None:
        """The terms of Mehler's series and their errors. A last error stands for all the rest."""
        if self.kernel.integrand.has(sympy.DiracDelta):
            return None
        try:
            norms = [float(evalf(mean(function**2), FLOAT_DIGITS)) for function in self.pair]
        except DivergenceError:
            return None
        (a, a_error), (b, b_error) = (
            np.array(coefficient_approximations(f, _SERIES_TERMS, context(64)), float).T
            for f in self.pair
        )
        errors = (abs(a) + a_error) * b_error + abs(b) * a_error + _ROUNDING_OF_A_SUM * abs(a * b)
        return a * b, np.append(errors, math.sqrt(abs((norms[0] - a @ a) * (norms[1] - b @ b))))

    def __call__(self, rho: Any) -> Any:
        rho = cosines(rho)
        values = np.array(self.inside(np.clip(rho, -self.reach, self.reach)), dtype=float)
        is_lost = np.array(abs(values) < self.noise / RELATIVE_ERROR)
        for side in (1, -1):
            if (near := side * rho > self.reach).any():
                if side not in self.ends:
                    self.ends[side] = _End(self, side)
                values[near], is_lost[near] = self.ends[side](np.sqrt(1 - side * rho[near]))
        if is_lost.any():
            values[is_lost] = self._with_care(rho[is_lost])
        return values[()]

    def _with_care(self, rho: Array) -> Array:
        """The series keeps the digits at a zero of high order, where a closed form cancels."""
        values, errors = np.zeros(len(rho)), np.full(len(rho), np.inf)
        if not has_nodes(self.formula.expr):
            values, errors = self.formula.with_errors(rho)
        is_lost = ~(errors <= RELATIVE_ERROR * abs(values))
        if (is_lost & (abs(rho) < _SERIES_REACH) & (rho != 0)).any() and self._series is not None:
            values[is_lost] = _horner(self._series[0], rho[is_lost])
            errors[is_lost] = _horner(self._series[1], abs(rho[is_lost]))
            is_lost = ~(errors <= RELATIVE_ERROR * abs(values))
        if is_lost.any():
            values[is_lost] = CheckedForm(self.formula.expr, ["rho"])(rho[is_lost])
        return values


def _horner(coefficients: Any, x: Any) -> Any:
    total = np.full(np.shape(x), coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total *= x
        if coefficient:
            total += coefficient
    return total


class _End:
    """The kernel at ρ = side (1 − t²), as t**order times an interpolant, to keep small values."""

    def __init__(self, array: KernelArray, side: int) -> None:
        self.expr, self.side, self.order = array.kernel.expr, side, 0
        tolerance = 1e-12
        function: Callable[[Array], Array] = functools.partial(_at_distance, array.formula, side)
        if not has_nodes(self.expr):
            tolerance, self.order = 1e-14, self._vanishing_order()
            function = np.vectorize(self._reduced, otypes=[float])
        self.smooth = interpolate(function, 0, math.sqrt(1 - array.reach), tolerance=tolerance)
        self.noise = tolerance * max(np.abs(panel.coef).max() for panel in self.smooth.panels)
        self.at_end = self._end_value(array.kernel)

    def _exact(self, t: float) -> sympy.Expr:
        rho = self.side * (1 - sympy.Rational(float(t)) ** 2)
        return evalf(substitute(self.expr, {"rho": rho}), FLOAT_DIGITS)

    def _reduced(self, t: float) -> float:
        return float(self._exact(t)) / t**self.order

    def _vanishing_order(self) -> int:
        try:
            near, nearer = (abs(float(self._exact(t))) for t in (2.0**-12, 2.0**-13))
        except ConvergenceError:
            return 0
        order = round(math.log2(near / nearer)) if near and nearer else 0
        return order if abs(order) <= _HIGHEST_VANISHING_ORDER else 0

    def _end_value(self, kernel: GaussianMean) -> float:
        try:
            end = kernel.with_values({"rho": sympy.Integer(self.side)})
            return float(end.evalf(FLOAT_DIGITS))
        except DivergenceError:
            return math.copysign(math.inf, self.smooth(np.zeros(1))[0])

    def __call__(self, t: Array) -> tuple[Array, Array]:
        """The values, and whether each is too small to have its digits."""
        smooth = self.smooth(t)
        with np.errstate(divide="ignore"):
            values = np.where(t > 0, smooth * t**self.order, self.at_end)
        return values, (t > 0) & (abs(smooth) < self.noise / RELATIVE_ERROR)


def _at_distance(formula: NumpyForm, side: int, t: Any) -> Any:
    return formula(side * (1 - t * t))
