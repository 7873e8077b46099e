"""The kernels after any number of layers, as formulas and to any number of digits."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import sympy
from sympy import Expr, S

from theorykit.caching import cached
from theorykit.definitions.slopes import length
from theorykit.errors import ConvergenceError, DivergenceError
from theorykit.formulas.mpmath_form import Context, Number
from theorykit.models.deep_kernel.layer import SCALE, Layer, by_series, layer_of, value_at
from theorykit.numerics.evaluate import approximate, has_nodes
from theorykit.numerics.precision import Approximation, context

# No longer formula is put into a further layer. SymPy takes exponential time on nested constants.
_LONGEST_INPUT, _LONGEST_NUMBER_BITS = 60, 4_000
_LARGEST_VARIANCE_BITS = 20_000
_GUARD_BITS = 16
_SLOPE_BITS, _SLOPE_STEP_BITS = 48, 16


class Architecture(NamedTuple):
    """An activation f(z), with the variances of the weights and of the biases."""

    activation: Expr
    weight: Expr
    bias: Expr

    @property
    def layer(self) -> Layer:
        return layer_of(self.activation)

    def first_special(self, rho: Expr) -> Expr | None:
        """The first layer's correlation, if it is plainly 1, −1 or 0."""
        return rho if rho == 1 or (rho in (-1, 0) and self.bias == 0) else None

    def next_special(self, cosine: Expr | None) -> Expr | None:
        """The next layer's correlation, if symmetry shows that it is 1, −1 or 0."""
        parity = self.layer.parity
        if cosine == 1 or (cosine == -1 and parity == 0):
            return S.One
        return cosine if cosine in (-1, 0) and parity == 1 and self.bias == 0 else None


class Recursion(NamedTuple):
    """K, or Θ if `is_tangent`, after `depth` layers."""

    setting: Architecture
    depth: int
    is_tangent: bool

    def formulas(self, rho: Expr, keep: Callable[[Expr], Expr]) -> Iterator[Expr]:
        """The kernel at each depth from 0 on. `keep` is applied to what the next layer takes."""
        layer, w, b = self.setting.layer, *self.setting[1:]
        q, kernel, special = w + b, w * rho + b, self.setting.first_special(rho)
        yield (tangent := kernel)
        for _ in range(self.depth):
            c, s = keep(kernel / q) if special is None else special, {SCALE: sympy.sqrt(q)}
            kernel = keep(w * layer.product(c).xreplace(s) + b)
            if self.is_tangent:
                tangent = keep(kernel + w * layer.slope(c).xreplace(s) * tangent)
            yield tangent if self.is_tangent else kernel
            q = keep(w * layer.product(S.One).xreplace(s) + b)
            special = self.setting.next_special(c)

    def closed_form(self, rho: Expr) -> Expr | None:
        """None unless there is a short one."""
        if rho == 0 and self.setting.next_special(rho) == 0:
            return S.Zero
        for layers, formula in enumerate(self.formulas(rho, lambda x: x)):
            is_long = length(formula) > _LONGEST_INPUT or _has_huge_number(formula)
            if has_nodes(formula) or (is_long and layers < self.depth):
                return None
        return formula

    def at(self, rho: Expr, ctx: Context) -> Approximation:
        """The recursion is run twice, the second time with each step moved by its error.

        The gap between the two follows the true sensitivity. Errors that are added up operation by
        operation would grow exponentially with the depth.
        """
        variances = list(itertools.islice(variances_of(self.setting, ctx), self.depth + 1))
        (value, rounding), (moved, _) = (self._run(rho, variances, x, ctx) for x in (0, 1))
        error = 4 * (abs(moved - value) + rounding)
        return Approximation(
            ctx.convert(value), ctx.convert(error if ctx.isfinite(error) else ctx.inf)
        )

    def _run(
        self, rho: Expr, variances: list[Approximation], push: int, ctx: Context
    ) -> Approximation:
        """The value, and the error that does not pass through the correlation."""
        setting, fine = self.setting, context(2 * ctx.prec)
        special = setting.first_special(rho)
        w, b, first = (approximate(x, fine).value for x in (*setting[1:], rho))
        kernel, error = w * first + b, (abs(w * first) + b) * ctx.eps
        tangent, tangent_error = kernel, error
        for q, q_error in variances[:-1]:
            # The variance is a little off, and the means respond by a moderate factor.
            blur = 2**8 * (q_error / q + ctx.eps)
            if not error + q_error < q / 256:
                return Approximation(fine.one, fine.inf)
            c = kernel / q
            c -= push * (fine.sign(c) or 1) * (error / q + abs(c) * blur)
            c = max(min(c, 1 - ctx.eps), ctx.eps - 1)
            product, slope = _means(setting.layer, fine.sqrt(q), c, special, self.is_tangent, ctx)
            kernel, error = w * product.value + b, w * (product.error + abs(product.value) * blur)
            gain, gain_error = w * slope.value, w * (slope.error + abs(slope.value) * blur)
            tangent_error = error + abs(gain) * tangent_error + gain_error * abs(tangent)
            tangent, special = kernel + gain * tangent, setting.next_special(special)
        if self.is_tangent:
            kernel, error = tangent, tangent_error
        return Approximation(kernel, error + abs(kernel) * ctx.eps)


def _has_huge_number(formula: Expr) -> bool:
    """A long fraction, or a tower of exponentials, which SymPy would try to evaluate."""
    growing = (sympy.exp, sympy.sinh, sympy.cosh)
    bits = (max(abs(x.p), x.q).bit_length() for x in formula.atoms(sympy.Rational))
    is_tower = any(call.args[0].has(*growing) for call in formula.atoms(*growing))
    return is_tower or max(bits, default=0) > _LONGEST_NUMBER_BITS


def _means(
    layer: Layer, scale: Number, c: Number, special: Expr | None, with_slope: bool, ctx: Context
) -> tuple[Approximation, Approximation]:
    """The product and the slope. The correlation is `special` if that is known, and else c."""
    at = () if special is None else (special,)
    is_by_series = special is None and layer.is_analytic and has_nodes(layer.product())
    found = by_series(layer, scale, c, ctx) if is_by_series else None
    if found is None:
        nothing = Approximation(ctx.zero, ctx.zero)
        slope = value_at(layer.slope(*at), scale, c, ctx) if with_slope else nothing
        found = value_at(layer.product(*at), scale, c, ctx), slope
    product, slope = (Approximation(*map(scale.context.convert, x)) for x in found)
    return product, slope


def variances_of(setting: Architecture, ctx: Context) -> Iterator[Approximation]:
    """The variance q of each layer's inputs, a little more precisely than `ctx` holds it."""
    fine, inner = context(2 * ctx.prec), context(ctx.prec + _GUARD_BITS)
    (w, w_error), (b, b_error) = (approximate(x, fine) for x in (setting.weight, setting.bias))
    square = setting.layer.product(S.One)
    q, error = w + b, w_error + b_error + (w + b) * fine.eps
    while True:
        if not fine.isfinite(q):
            raise DivergenceError(
                f"The variance of a layer is infinite, since {setting.activation} grows too fast. "
                "Lower weight_variance."
            )
        if not q > 0 or abs(fine.mag(q)) > _LARGEST_VARIANCE_BITS:
            raise ConvergenceError(
                f"The variance of a layer leaves the range 2^±{_LARGEST_VARIANCE_BITS:,}. Use "
                "fewer layers, or a weight variance nearer to the critical one."
            )
        yield Approximation(q, error)
        value, spread = map(fine.convert, value_at(square, fine.sqrt(q), 1, inner))
        error += q * (inner.eps if has_nodes(square) else fine.eps)
        error = w * (spread + _steepness(square, context(_SLOPE_STEP_BITS).mpf(q)) * error)
        q = w * value + b
        error += w_error * value + b_error + q * fine.eps


@cached(256)
def _steepness(square: Expr, q: Number) -> Number:
    """About |d E f²/dq|. It comes from a rounded q, so layers that have settled share it."""
    ctx = context(_SLOPE_BITS)
    points = [ctx.mpf(q) * (1 + side * ctx.ldexp(1, -_SLOPE_STEP_BITS)) for side in (-1, 1)]
    low, high = (value_at(square, ctx.sqrt(x), 1, ctx) for x in points)
    return (abs(high.value - low.value) + high.error + low.error) / (points[1] - points[0])
