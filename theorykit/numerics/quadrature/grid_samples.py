"""Values of a formula on a grid in several variables, in high precision and with their errors."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from theorykit.caching import cached
from theorykit.errors import ConvergenceError
from theorykit.formulas.functions import record_of
from theorykit.formulas.mpmath_form import COMPARISONS, operation
from theorykit.formulas.normal_tails import with_tails
from theorykit.formulas.number_types import Array
from theorykit.formulas.proximal import SmoothProx, T, curvature_of
from theorykit.formulas.special import RealFunction
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.precision import Approximation
from theorykit.numerics.quadrature.samples import Sampler, constant_vector, power_of_two
from theorykit.numerics.quadrature.vectors import Vector, log_size

_NEWTON_STEPS = 7


class AxisSum(RealFunction):
    """Σ f·weights along the one axis of the grid on which the weights lie: an inner mean."""

    def singular_arguments(self) -> tuple[Expr, ...]:
        return ()

    @staticmethod
    def compute_array(values: Array, weights: Array) -> Array:
        return (values * weights).sum(axis=int(np.argmax(weights.shape)), keepdims=True)

    @staticmethod
    def compute_scaled(
        values: tuple[Array, Array], weights: tuple[Array, Array]
    ) -> tuple[Array, Array]:
        axis = int(np.argmax(weights[0].shape))
        logs = values[1] + np.log(weights[0])
        top = logs.max(axis=axis, keepdims=True)
        return (values[0] * np.exp(logs - top)).sum(axis=axis, keepdims=True), top


@cached(2048)
def _symbols(expr: sympy.Basic) -> frozenset[sympy.Symbol]:
    return frozenset(expr.free_symbols)


class GridSampler(Sampler):
    """Each symbol has a Vector that lies along its own axis, or a single value.

    If `whole` is given, this sampler covers only the block `index` of that sampler's grid. Parts
    that vary along one axis only are taken from `whole`, so that they are computed once.
    """

    def __init__(
        self,
        points: Mapping[sympy.Symbol, Vector],
        whole: GridSampler | None = None,
        index: tuple[slice, ...] = (),
    ) -> None:
        super().__init__(points)
        self.whole, self.index = whole, index
        self.shapes = {
            name: x.mantissas.shape for name, x in points.items() if x.mantissas.size > 1
        }

    def block(self, index: tuple[slice, ...]) -> GridSampler:
        return GridSampler({name: self.known[name] for name in self.variables[:1]}, self, index)

    def _axes(self, expr: sympy.Basic) -> list[tuple[int, ...]]:
        shapes = (self.whole or self).shapes
        return sorted({shapes[name] for name in _symbols(expr) if name in shapes})

    def __call__(self, expr: Expr) -> Vector:
        if self.whole and len(self._axes(expr)) < 2:
            x = self.whole(expr)
            pairs = zip(self.index, x.mantissas.shape, strict=False)
            return x[tuple(part if length > 1 else slice(None) for part, length in pairs)]
        return super().__call__(expr)

    def _compute(self, expr: Expr) -> Vector:
        if not _symbols(expr):
            return constant_vector(expr, self.bits)
        if expr.is_Add and (stable := with_tails(expr)) != expr:
            return self(stable)
        if expr.is_Add or expr.is_Mul:
            groups: dict[tuple[tuple[int, ...], ...], list[Vector]] = {}
            for part in sorted(expr.args, key=lambda part: len(self._axes(part))):
                groups.setdefault(tuple(self._axes(part)), []).append(self(part))
            join = operator.add if expr.is_Add else operator.mul
            return functools.reduce(join, (functools.reduce(join, g) for g in groups.values()))
        if isinstance(expr, AxisSum):
            values, weights = map(self, expr.args)
            return (values * weights).summed(int(np.argmax(weights.mantissas.shape)))
        if isinstance(expr, SmoothProx):
            return self._prox(expr)
        if isinstance(expr, curvature_of):
            return self(expr.args[0])
        if isinstance(expr, sympy.Abs):
            return (x := self(expr.args[0])).times_sign(np.where(x.mantissas < 0, -1, 1))
        if isinstance(expr, sympy.Piecewise | sympy.Max | sympy.Min | sympy.sign | sympy.Heaviside):
            *cases, (last, _) = _cases(expr)
            result = self(last)
            for value, condition in reversed(cases):
                result = self(value).where(self._holds(condition), result)
            return result
        if expr.is_Pow or isinstance(expr, _OWN_RULES) or record_of(expr).slope_bits:
            return self._function(expr)
        return self._point_by_point(expr)

    def _holds(self, condition: sympy.Basic) -> Any:
        """No node lies on a kink, so the sign of each gap is that of its value."""
        if type(condition) in COMPARISONS:
            gap = self(condition.lhs - condition.rhs)
            if gap.mantissas.size == 1 and (gap.errors > gap.sizes - 2).any():
                raise ConvergenceError("A condition on the parameters is too close to call.")
            return COMPARISONS[type(condition)](gap.mantissas)
        truths = [self._holds(part) for part in condition.args]
        if isinstance(condition, sympy.And | sympy.Or):
            return functools.reduce(
                operator.and_ if condition.func is sympy.And else operator.or_, truths
            )
        return np.where(*truths) if len(truths) == 3 else ~truths[0] if truths else bool(condition)

    def _prox(self, expr: SmoothProx) -> Vector:
        """Newton's method from the float64 values. The last step is the error estimate."""
        w, V, *values = arguments = [self(x) for x in expr.args]
        start = expr.compute_array(*(x.floats() for x in arguments))
        t = Vector.from_floats(np.nan_to_num(start), self.bits)
        for _ in range(_NEWTON_STEPS + self.bits // 400):
            at_t = GridSampler({T: t, **dict(zip(expr.slots, values, strict=True))})
            slope, curvature = map(at_t, expr.slopes())
            step = (t + V * slope + -w) * (V * curvature + 1) ** -1
            t = (t + -step).exact(self.bits)
            if (step.sizes <= np.maximum(step.errors, t.sizes - self.bits) + 4).all():
                break
        errors = np.where(np.isfinite(start), np.logaddexp2(step.sizes, step.errors) + 1, math.inf)
        return Vector.rounded(t.mantissas, t.exponents, errors, self.bits)

    def _point_by_point(self, expr: Expr) -> Vector:
        ctx = self.ctx
        arguments = expr.args if hasattr(expr, "at_point") else operation(expr, ctx)[1]
        shape = np.broadcast_shapes(*(self(x).mantissas.shape for x in arguments))
        columns = [self(x).broadcast(shape) for x in arguments]
        rows = zip(
            *(zip(x.numbers(ctx), x.errors.ravel(), strict=True) for x in columns), strict=True
        )
        values, errors = [], []
        for row in rows:
            point = [Approximation(x, power_of_two(error, ctx)) for x, error in row]
            if hasattr(expr, "at_point"):
                value, error = expr.at_point(ctx, point)
            else:
                value, error = approximate(expr, ctx, dict(zip(arguments, point, strict=True)))
            is_real = not value.imag and ctx.isfinite(value)
            values.append(value.real if is_real else ctx.zero)
            errors.append(log_size(error) if is_real else math.inf)
        return Vector.of(values, self.bits, np.array(errors, dtype=float)).reshaped(shape)


_OWN_RULES = (sympy.exp, sympy.log, sympy.tanh, sympy.cosh, sympy.sinh)


@cached(1024)
def _cases(expr: Expr) -> list[tuple[Expr, sympy.Basic]]:
    if isinstance(expr, sympy.Piecewise):
        return [tuple(case) for case in expr.args]
    if isinstance(expr, sympy.sign | sympy.Heaviside):
        above, below = (f(expr.args[0], 0, evaluate=False) for f in (sympy.Gt, sympy.Lt))
        values = [expr.func(x, *expr.args[1:]) for x in (1, -1, 0)]
        return list(zip(values, (above, below, sympy.true), strict=True))
    order = sympy.Gt if isinstance(expr, sympy.Max) else sympy.Lt
    return [
        (x, sympy.And(*(order(x, y, evaluate=False) for y in expr.args[k + 1 :])))
        for k, x in enumerate(expr.args)
    ]
