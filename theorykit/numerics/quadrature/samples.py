"""Values of an expression at many points, each with its rounding error."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy

from theorykit.formulas.mpmath_form import Context, Number, operation
from theorykit.numerics.quadrature.forms import X, varies
from theorykit.numerics.quadrature.ranges import Range, Ranges, constant

# log2 of a bound on |f'|, from those of |x| and |f(x)|.
_SLOPES: dict[type, Callable[[Any, Any], Any]] = {
    **dict.fromkeys(
        (sympy.sin, sympy.cos, sympy.tanh, sympy.atan, sympy.asinh, sympy.erf),
        lambda x, y: 0.2,
    ),
    sympy.exp: lambda x, y: y,
    sympy.cosh: lambda x, y: y,
    sympy.sinh: lambda x, y: np.maximum(y, 0) + 1,
    sympy.erfc: lambda x, y: y + np.maximum(x, 0) + 2,
    sympy.log: lambda x, y: 1 - x,
}
# An error is followed to first order only while it is this many bits below its scale.
_LINEAR_BITS = 6
_LARGEST_BITS = 2**50
_LARGEST_ARGUMENT_BITS = 400


class Samples(NamedTuple):
    """Numbers of a context, with log2 of their sizes and of their errors as float arrays."""

    values: list[Number]
    sizes: Any
    errors: Any


def log_size(x: Number) -> float:
    """log2|x|, rounded up."""
    _, mantissa, exponent, bits = x._mpf_
    if not mantissa:
        return math.inf if exponent else -math.inf
    return max(min(exponent + bits, _LARGEST_BITS), -_LARGEST_BITS)


def log_sizes(values: Sequence[Number]) -> Any:
    """`log_size` of each value."""
    return np.fromiter(map(log_size, values), float, len(values))


def log_sum(logs: Any) -> float:
    """log2 of the sum of the numbers with these log2."""
    return float(np.logaddexp2.reduce(logs, initial=-math.inf))


def sample(expr: sympy.Expr, points: Sequence[Number], ctx: Context, errors: Any = None) -> Samples:
    """The analytic `expr` at numbers of `ctx`, which are exact unless `errors` is given.

    Where the precision does not give a value, the value is 0 and its error is infinite.
    """
    exact = np.full(len(points), -math.inf)
    sampler = _Sampler(Samples(list(points), log_sizes(points), exact), ctx)
    if errors is not None:
        sampler.known[X] = sampler.known[X]._replace(errors=errors)
    with np.errstate(invalid="ignore"):
        return sampler(expr)


class _Sampler:
    def __init__(self, points: Samples, ctx: Context) -> None:
        self.ctx, self.count = ctx, len(points.values)
        self.known: dict[sympy.Expr, Samples] = {X: points}

    def __call__(self, expr: sympy.Expr) -> Samples:
        if expr not in self.known:
            self.known[expr] = self._compute(expr)
        return self.known[expr]

    def _compute(self, expr: sympy.Expr) -> Samples:
        if not varies(expr):
            value, error = constant(expr, self.ctx)
            logs = (np.full(self.count, float(log_size(x))) for x in (value, error))
            return Samples([value] * self.count, *logs)
        if expr.is_Add or expr.is_Mul:
            return functools.reduce(self._add if expr.is_Add else self._times, map(self, expr.args))
        if expr.is_Pow and expr.exp.is_Integer:
            return self._whole_power(self(expr.base), expr.exp.p)
        if expr.is_Pow:
            logarithm = self._function(sympy.log, self.ctx.ln, self(expr.base))
            return self._function(sympy.exp, self.ctx.exp, self._times(logarithm, self(expr.exp)))
        function, arguments = operation(expr, self.ctx)
        if type(expr) in _SLOPES:
            return self._function(type(expr), function, self(arguments[0]))
        return self._by_ranges(expr, arguments)

    def _rounded(self, values: list[Number], sizes: Any, errors: Any) -> Samples:
        errors = np.logaddexp2(errors, sizes + 1 - self.ctx.prec)
        return Samples(values, sizes, np.where(np.isnan(errors), math.inf, errors))

    def _add(self, a: Samples, b: Samples) -> Samples:
        values = [x + y for x, y in zip(a.values, b.values, strict=True)]
        return self._rounded(values, log_sizes(values), np.logaddexp2(a.errors, b.errors))

    def _times(self, a: Samples, b: Samples) -> Samples:
        values = [x * y for x, y in zip(a.values, b.values, strict=True)]
        errors = np.logaddexp2(a.errors + np.logaddexp2(b.sizes, b.errors), b.errors + a.sizes)
        return self._rounded(values, log_sizes(values), errors)

    def _whole_power(self, x: Samples, degree: int) -> Samples:
        values = [value**degree if value else value for value in x.values]
        sizes, spread = log_sizes(values), x.errors - x.sizes + math.log2(2 * abs(degree))
        rough = degree * (np.maximum(x.sizes, x.errors) + 1) if degree > 0 else math.inf
        errors = np.where(spread < -_LINEAR_BITS, sizes + spread, rough)
        return self._rounded(values, sizes, errors)

    def _function(self, kind: type, function: Callable[..., Number], x: Samples) -> Samples:
        zero = self.ctx.zero
        if kind is sympy.log:
            usable = (x.errors < x.sizes - _LINEAR_BITS) & [value > 0 for value in x.values]
        else:
            usable = (x.errors < -_LINEAR_BITS) & (x.sizes < _LARGEST_ARGUMENT_BITS)
        values = [function(v) if ok else zero for v, ok in zip(x.values, usable, strict=True)]
        sizes = log_sizes(values)
        result = self._rounded(values, sizes, x.errors + _SLOPES[kind](x.sizes, sizes))
        for index in np.flatnonzero(~usable):
            self._enclose(kind(X), self._range(x, index), result, index)
        return result

    def _range(self, x: Samples, index: int) -> Range:
        ctx, value, error = self.ctx, x.values[index], x.errors[index]
        if error == math.inf:
            return Range(ctx.ninf, ctx.inf)
        radius = ctx.ldexp(1, math.ceil(error)) if error > -math.inf else 0
        return Range(ctx.fsub(value, radius, rounding="f"), ctx.fadd(value, radius, rounding="c"))

    def _by_ranges(self, expr: sympy.Expr, arguments: list[sympy.Expr]) -> Samples:
        result = Samples([self.ctx.zero] * self.count, np.empty(self.count), np.empty(self.count))
        for index in range(self.count):
            inner = {argument: self._range(self(argument), index) for argument in arguments}
            self._enclose(expr, self._range(self(X), index), result, index, inner)
        return result

    def _enclose(
        self,
        expr: sympy.Expr,
        x: Range,
        result: Samples,
        index: int,
        inner: dict[sympy.Expr, Range] | None = None,
    ) -> None:
        """Fill in one sample by interval arithmetic, which is slower but always applies."""
        ranges = Ranges(x, self.ctx, depth=0)
        ranges.known.update(inner or {})
        values = ranges(expr)
        is_finite = self.ctx.isfinite(values.largest)
        result.values[index] = (values.low + values.high) / 2 if is_finite else self.ctx.zero
        result.sizes[index] = log_size(result.values[index])
        result.errors[index] = log_size(values.width) if is_finite else math.inf
