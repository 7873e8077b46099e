"""One layer in float64, as a map of arrays of correlations.

Everything comes from the slope E f′(s u) f′(s v) as a function of the angle θ = arccos |c|, in
which it is smooth even for an activation with kinks. By Price's theorem the kernel is its integral
in c. Taken from c = 0 and from c = ±1, that integral keeps the digits of both c and 1 − |c|.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.formulas.mpmath_form import Number
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.gaussian.kernel_arrays import in_pieces
from theorykit.models.deep_kernel.layer import COSINE, SCALE, Layer, pair_mean, value_at
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.evaluate import has_nodes
from theorykit.numerics.interpolation import PiecewiseChebyshev, interpolate
from theorykit.numerics.precision import context

_RIGHT_ANGLE = math.pi / 2
# The relative errors of a slope from a formula or a series, and from quadrature.
_ERROR, _QUADRATURE_ERROR = 4e-14, 5e-13
_ROUNDING = 2.0**-50
_BITS = 64
_TERMS = (128, 512, 2_048, 8_192)
# Beyond this z every h_k times the normal density is below 1e-21.
_REACH = 14


class Correlations(NamedTuple):
    """Correlations c, with `gap` = 1 − |c| kept to its own relative precision."""

    c: Array
    gap: Array


class Half:
    """A layer's means for the correlations of one sign, as functions of the angle."""

    def __init__(self, slope: Callable[[Array], Array], error: float, jumps: bool) -> None:
        # A jump makes the slope infinite like 1/θ, so then the slope times sin θ is interpolated.
        self.jumps, self.error = jumps, error
        on_angles = functools.partial(interpolate, low=0, high=_RIGHT_ANGLE, tolerance=error / 2)
        self.slope: PiecewiseChebyshev = on_angles(lambda x: slope(x) * np.sin(x) ** jumps)
        self.size = max(float(np.abs(panel.coef).sum()) for panel in self.slope.panels)
        self.mean_slope = on_angles(
            lambda x: self._integral(x, _RIGHT_ANGLE) / np.sin(_RIGHT_ANGLE - x)
        )
        self._fall = on_angles(lambda x: self._integral(0, x) / x ** (2 - jumps))

    def _integral(self, low: Array | float, high: Array | float) -> Array:
        """That of the slope in |c|, between two angles."""
        nodes, weights = _gauss_legendre()
        total = np.zeros(np.broadcast(low, high).shape)
        for panel in self.slope.panels:
            left, right = (np.clip(end, *panel.domain) + 0 * total for end in (low, high))
            x = (left + right)[:, None] / 2 + (right - left)[:, None] / 2 * nodes
            total += (right - left) / 2 * (panel(x) * np.sin(x) ** (1 - self.jumps) @ weights)
        return total

    def fall(self, angle: Array) -> Array:
        """The integral of the slope from |c| to 1."""
        return self._fall(angle) * angle ** (2 - self.jumps)


@cached(1)
def _gauss_legendre() -> tuple[Array, Array]:
    return np.polynomial.legendre.leggauss(24)


class FloatLayer:
    """The layer whose inputs have the variance `q`, and whose outputs have `next_q`."""

    def __init__(self, layer: Layer, w: float, b: float, q: Number, next_q: Number) -> None:
        scale, ctx = q.context.sqrt(q), context(_BITS)
        self.layer, self.w, self.bias_share = layer, w, float(b / next_q)
        self.scale = float(scale) if layer.slope().has(SCALE) else 1.0
        self.stretch = float(w * q / next_q)
        at_zero = value_at(layer.product(sympy.S.Zero), scale, 0, ctx)
        self.at_zero = float((w * at_zero.value + b) / next_q)

    def __call__(
        self, inputs: Correlations, push: Array | float = 0
    ) -> tuple[Correlations, Array, Array]:
        """The next correlations, σw² E f′f′, and the error of one such step.

        Where `push` is 1, the correlations are moved up by their errors.
        """
        parity, is_negative = self.layer.parity, inputs.c < 0
        angle = 2 * np.arcsin(np.sqrt(inputs.gap / 2))
        slope, mean_slope, fall, size, error = np.empty((5, len(angle)))
        # The two halves of an even or odd activation are mirror images.
        sides = (
            {1: ~is_negative, -1: is_negative} if parity is None else {1: np.full(len(angle), True)}
        )
        for side, where in sides.items():
            if where.any():
                half, x = _half(self.layer, self.scale, side), angle[where]
                slope[where], mean_slope[where] = half.slope(x), half.mean_slope(x)
                fall[where], size[where], error[where] = half.fall(x), half.size, half.error
        start = abs(inputs.c) if parity == 0 else inputs.c
        c = self.at_zero + self.stretch * start * mean_slope
        c_error = _ROUNDING * self.at_zero + error * self.stretch * abs(start) * size
        c += push * c_error
        gap = abs(1 - abs(c))
        is_high, is_low = (start > 0) & (c > 0.5), (parity == 1) & (c < -0.5)
        gap = np.where(is_high, self.stretch * fall * (1 - push * error), gap)
        gap = np.where(
            is_low, (self.stretch * fall + 2 * self.bias_share) * (1 + push * error), gap
        )
        c = np.where(is_high | is_low, np.sign(c) * (1 - gap), c)
        slope *= np.where(is_negative & (parity == 0), -self.w, self.w)
        return Correlations(c, gap), slope, error * size * self.w


@cached(512)
def _half(layer: Layer, scale: float, side: int) -> Half:
    formula = layer.slope()
    if not has_nodes(formula):
        return Half(functools.partial(_by_formula, formula, scale, side), _ERROR, layer.jumps)
    if layer.is_analytic and (squares := _squared_coefficients(layer, scale)) is not None:
        return Half(functools.partial(_by_series, squares, side), _ERROR, jumps=False)
    form = NumpyForm(pair_mean(in_pieces(layer.derivative), COSINE), [SCALE.name, COSINE.name])
    # The slope changes within 1/s² of c = 1, where the rounding of c then shows.
    error = max(_QUADRATURE_ERROR, _ROUNDING * scale**2)
    return Half(lambda x: form(scale, side * np.cos(x)), error, layer.jumps)


def _by_formula(formula: sympy.Expr, scale: float, side: int, angles: Array) -> Array:
    values, errors = _numpy_form(formula, (SCALE.name, COSINE.name)).with_errors(
        scale, side * np.cos(angles)
    )
    ctx = context(2 * _BITS)
    for at in np.flatnonzero(~(errors <= _ERROR / 2 * abs(values).max())):
        values[at] = value_at(formula, scale, side * ctx.cos(angles[at]), context(_BITS)).value.real
    return values


_numpy_form = cached(64)(NumpyForm)


def _by_series(squares: Array, side: int, angles: Array) -> Array:
    """Mehler's series Σ b_k² c^k. The logarithm of c keeps the digits that c^k would lose."""
    k = np.flatnonzero(squares)
    return np.exp(np.log1p(-2 * np.sin(angles[:, None] / 2) ** 2) * k) @ (squares[k] * side**k)


@cached(16)
def _squared_coefficients(layer: Layer, scale: float) -> Array | None:
    """The squared Hermite coefficients of f′(s z), if they fall to 0 and add up to E f′²."""
    whole = float(value_at(layer.slope(sympy.S.One), scale, 1, context(_BITS)).value)
    for count in _TERMS:
        # The trapezoidal rule is exact for the frequencies that h_k and f′ have between them.
        step = 2.0 ** -math.ceil(math.log2(count) / 2 - 0.5)
        z = np.arange(-_REACH, _REACH + step / 2, step)
        terms = _numpy_form(layer.derivative, ("z",))(scale * z) * step / math.sqrt(2 * math.pi)
        coefficients, previous, current = np.empty(count), 0 * z, np.exp(-z * z / 2)
        for k in range(count):
            coefficients[k] = terms @ current
            previous, current = current, (z * current - math.sqrt(k) * previous) / math.sqrt(k + 1)
        squares = coefficients**2
        left = max(abs(whole - math.fsum(squares)), squares[-count // 8 :].sum())
        if left <= _ERROR / 2 * whole:
            return np.where(squares > 1e-25 * whole, squares, 0)
    return None
