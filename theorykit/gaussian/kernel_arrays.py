"""The float64 form of a dual kernel, for whole Gram matrices.

Inside, it is the closed form, or Mehler's series Σ a_k b_k ρ^k. Near ρ = ±1 the one cancels and
the other may converge slowly, so there the kernel is interpolated in t = √(1 − |ρ|), in which it
is smooth even for activations with kinks.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy

from theorykit.errors import ConvergenceError, DivergenceError, InputError
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.symbols import Z, substitute
from theorykit.gaussian.hermite import coefficient_array
from theorykit.means.definition import GaussianMean
from theorykit.means.mean import mean
from theorykit.numerics.evaluate import evalf, has_nodes
from theorykit.numerics.interpolation import interpolate
from theorykit.numerics.precision import FLOAT_DIGITS

# A cosine of float32 vectors can pass 1 by this much.
_ROUNDING = 1e-6
_CLOSED_FORM_REACH = 0.99
# So many terms give float64 accuracy up to this ρ, for any square-integrable function.
_SERIES_TERMS, _SERIES_REACH = 400, 0.91
_NEGLIGIBLE = 1e-17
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


class KernelArray:
    """E f(u) g(v) as a function of an array of correlations."""

    def __init__(self, kernel: GaussianMean) -> None:
        self.kernel = kernel
        self.formula = NumpyForm(kernel.expr, ["rho"])
        self.inside: Callable[[Any], Any] = self.formula
        self.reach = _CLOSED_FORM_REACH
        self.ends: dict[int, _End] = {}
        if has_nodes(kernel.expr) and not kernel.integrand.has(sympy.DiracDelta):
            self._use_series()

    def _use_series(self) -> None:
        u, v = self.kernel.variables
        g, f = self.kernel.integrand.as_independent(u, as_Add=False)
        pair = f.xreplace({u: Z}), g.xreplace({v: Z})
        try:
            norms = [float(evalf(mean(function**2), FLOAT_DIGITS)) for function in pair]
        except DivergenceError:
            return
        a, b = (coefficient_array(function, _SERIES_TERMS) for function in pair)
        scale = math.sqrt(norms[0] * norms[1])
        last = max(np.flatnonzero(np.abs(a * b) > _NEGLIGIBLE * scale), default=0)
        self.inside = functools.partial(_horner, (a * b)[: last + 1])
        is_complete = abs(norms[0] - a @ a) * abs(norms[1] - b @ b) < (1e-14 * scale) ** 2
        self.reach = 1 if is_complete else _SERIES_REACH

    def __call__(self, rho: Any) -> Any:
        rho = cosines(rho)
        values = np.array(self.inside(np.clip(rho, -self.reach, self.reach)), dtype=float)
        for side in (1, -1):
            if (near := side * rho > self.reach).any():
                if side not in self.ends:
                    self.ends[side] = _End(self, side)
                values[near] = self.ends[side](np.sqrt(1 - side * rho[near]))
        return values[()]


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
        function = functools.partial(_at_distance, array.formula, side)
        if not has_nodes(self.expr):
            tolerance, self.order = 1e-14, self._vanishing_order()
            function = functools.partial(_each, self._reduced)
        self.smooth = interpolate(function, 0, math.sqrt(1 - array.reach), tolerance=tolerance)
        self.at_end = self._end_value(array.kernel)

    def _exact(self, t: float) -> sympy.Expr:
        rho = self.side * (1 - sympy.Rational(t) ** 2)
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

    def __call__(self, t: Any) -> Any:
        with np.errstate(divide="ignore"):
            return np.where(t > 0, self.smooth(t) * t**self.order, self.at_end)


def _at_distance(formula: NumpyForm, side: int, t: Any) -> Any:
    return formula(side * (1 - t * t))


def _each(function: Callable[[float], float], points: Any) -> Any:
    return np.array([function(float(point)) for point in points])
