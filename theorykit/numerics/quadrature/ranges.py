"""Interval arithmetic: the range of an expression over a stretch of the real line."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import sympy
from mpmath.libmp import NoConvergence, fnan, fzero, libmpi, mpf_lt

from theorykit.errors import InputError
from theorykit.formulas.mpmath_form import COMPARISONS, Context, Number, operation
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.precision import Ball, context
from theorykit.numerics.quadrature.forms import (
    GAMMAS,
    WAVES,
    X,
    Y,
    derivative,
    is_smooth,
    shown,
    varies,
)
from theorykit.numerics.quadrature.vectors import log_size

_INF = math.inf
# Functions that are monotone on their domain, which is given.
_MONOTONE: dict[type, tuple[float, float]] = {
    **dict.fromkeys(
        (sympy.exp, sympy.sinh, sympy.cosh, sympy.tanh, sympy.atan, sympy.asinh, sympy.erf,
         sympy.erfc, sympy.erfi), (-_INF, _INF)),
    **dict.fromkeys((sympy.asin, sympy.acos, sympy.atanh, sympy.erfinv), (-1, 1)),
    sympy.log: (0, _INF),
    sympy.acosh: (1, _INF),
}  # fmt: skip
_STEPS = (sympy.sign, sympy.Heaviside, sympy.floor, sympy.ceiling)
# mpmath cannot take these functions of numbers with more bits before the point.
_LARGEST_ARGUMENT_BITS = {
    sympy.exp: 20_000, sympy.sinh: 20_000, sympy.cosh: 20_000, sympy.tanh: 40, sympy.erf: 40,
    sympy.erfc: 500, sympy.erfi: 500,
}  # fmt: skip
_EXPONENTIALS = (sympy.exp, sympy.sinh, sympy.cosh)
_HUGE_BITS, _HUGE_ARGUMENT_PRECISION = 64, 512
_SATURATED = 256
_TAYLOR_DEPTH = 3
_NEAR_ONE_BITS = 8
_SAMPLED_BITS = 64


class NotRealError(InputError):
    """A function is applied outside its real domain."""

    def __init__(self, part: sympy.Basic | str) -> None:
        super().__init__(part if isinstance(part, str) else f"{shown(part)} is not real")


class Range(NamedTuple):
    """The real numbers from `low` to `high`, which belong to an mpmath context."""

    low: Number
    high: Number

    @property
    def sign(self) -> int:
        """The sign of every member, or 0 if 0 is one."""
        # On the raw numbers: this is the survey's innermost loop, and comparing with 0 is slow.
        if self.low._mpf_[0]:
            return -self.high._mpf_[0]
        return int(self.low._mpf_ != fzero)

    @property
    def largest(self) -> Number:
        if not self.low._mpf_[0]:
            return self.high
        return -self.low if self.high._mpf_[0] else max(-self.low, self.high)

    @property
    def smallest(self) -> Number:
        sign = self.sign
        return self.low if sign > 0 else -self.high if sign else self.low.context.zero

    @property
    def typical(self) -> Range:
        """One point near the middle, but not on it, where symmetry could put a zero."""
        x = self.low + self.width * 0.4375
        return Range(x, x)

    @property
    def width(self) -> Number:
        return self.high - self.low if self.high._mpf_ != self.low._mpf_ else self.low.context.zero


def constant(expr: sympy.Expr, ctx: Context) -> Ball:
    """The value of a real constant inside an integrand."""
    value, error = _constant(expr, ctx.prec)
    return Ball(ctx.make_mpf(value), ctx.make_mpf(error))


@functools.lru_cache(maxsize=8192)
def _constant(expr: sympy.Expr, bits: int) -> tuple[Any, Any]:
    ctx = context(bits)
    value, error = approximate(expr, ctx)
    if value.imag:
        raise NotRealError(expr)
    return value.real._mpf_, ctx.mpf(error)._mpf_


@functools.lru_cache(maxsize=8192)
def around(point: sympy.Expr, ctx: Context) -> Range:
    """A range that holds the constant `point`."""
    value, error = constant(point, ctx)
    return Range(ctx.fsub(value, error, rounding="f"), ctx.fadd(value, error, rounding="c"))


@functools.lru_cache(maxsize=64)
def _nearly_one(ctx: Context) -> Range:
    return Range(1 - 4 * ctx.eps, 1 + 4 * ctx.eps)


class Ranges:
    """Called on an expression in X, gives a range that holds its values on `stretch`."""

    def __init__(self, stretch: Range, ctx: Context, depth: int = _TAYLOR_DEPTH) -> None:
        self.ctx, self.stretch, self.depth = ctx, stretch, depth
        self.known: dict[sympy.Basic, Range] = {X: stretch}
        self.everything = Range(ctx.ninf, ctx.inf)

    @classmethod
    def at(cls, x: Number, ctx: Context) -> Ranges:
        """The values at one point, where the width of a range is its rounding error."""
        return cls(Range(x, x), ctx, depth=0)

    @classmethod
    def over(cls, across: Range, up: Range, ctx: Context) -> Ranges:
        """The values on a rectangle, of an expression in X and Y."""
        ranges = cls(across, ctx, depth=0)
        ranges.known[Y] = up
        return ranges

    def __call__(self, expr: sympy.Expr) -> Range:
        if (found := self.known.get(expr)) is None:
            found = self.known[expr] = self._compute(expr)
        return found

    def holds(self, condition: sympy.Basic) -> bool | None:
        """The truth of a condition on the whole stretch, or None if it is not the same on all."""
        if condition in (sympy.true, sympy.false):
            return bool(condition)
        if type(condition) in COMPARISONS:
            gap = self(condition.lhs - condition.rhs)
            return COMPARISONS[type(condition)](gap.sign) if gap.sign or not gap.largest else None
        truths = [self.holds(part) for part in condition.args]
        verdict = condition.func(*(sympy.Dummy() if truth is None else truth for truth in truths))
        return bool(verdict) if verdict in (sympy.true, sympy.false) else None

    def _compute(self, expr: sympy.Expr) -> Range:
        if not varies(expr):
            return around(expr, self.ctx)
        if isinstance(expr, sympy.Piecewise):
            return self._cases(expr)
        if expr.is_Add:
            return self._tightened(expr, self._fold(libmpi.mpi_add, expr.args))
        if expr.is_Mul:
            return self._fold(libmpi.mpi_mul, expr.args)
        if expr.is_Pow:
            return self._power(expr)
        if isinstance(expr, sympy.Max | sympy.Min):
            choose = max if isinstance(expr, sympy.Max) else min
            return Range(*map(choose, zip(*map(self, expr.args), strict=True)))
        if type(expr) in _MONOTONE:
            return self._monotone(expr)
        if isinstance(expr, (sympy.Abs, *WAVES, *_STEPS)):
            return self._simple(expr, self(expr.args[0]))
        return self._sampled(expr)

    def _apply(self, function: Callable[..., Any], *ranges: Range) -> Range:
        ctx = self.ctx
        low, high = function(*[(low._mpf_, high._mpf_) for low, high in ranges], ctx.prec)
        return self.everything if fnan in (low, high) else Range(*map(ctx.make_mpf, (low, high)))

    def _fold(self, function: Callable[..., Any], parts: tuple[sympy.Expr, ...]) -> Range:
        return functools.reduce(functools.partial(self._apply, function), map(self, parts))

    def _widened(self, one: Number, other: Number) -> Range:
        ends = Range(other, one) if mpf_lt(other._mpf_, one._mpf_) else Range(one, other)
        return self._apply(libmpi.mpi_mul, ends, _nearly_one(self.ctx))

    def _tightened(self, expr: sympy.Add, plain: Range) -> Range:
        """The terms of a sum move together, which the mean value theorem takes into account."""
        if not self.depth or sum(map(varies, expr.args)) < 2 or 2 * plain.smallest > plain.largest:
            return plain
        ctx, (low, high) = self.ctx, self.stretch
        if not ctx.isfinite(plain.width) or not ctx.isfinite(high - low) or not is_smooth(expr):
            return plain
        slope = Ranges(self.stretch, ctx, self.depth - 1)(derivative(expr))
        first, last = Ranges.at(low, ctx)(expr), Ranges.at(high, ctx)(expr)
        bulge = 0 if slope.sign else slope.largest * (high - low) / 2
        return Range(
            max(plain.low, min(first.low, last.low) - bulge),
            min(plain.high, max(first.high, last.high) + bulge),
        )

    def _inside(self, expr: sympy.Expr, x: Range, domain: tuple[float, float]) -> Range:
        if x.high < domain[0] or x.low > domain[1]:
            raise NotRealError(expr)
        return Range(*(self.ctx.convert(min(max(end, domain[0]), domain[1])) for end in x))

    def _power(self, expr: sympy.Pow) -> Range:
        base = self(expr.base)
        if expr.exp.is_Integer:
            power = self._apply(lambda x, bits: libmpi.mpi_pow_int(x, abs(expr.exp.p), bits), base)
            if expr.exp.p > 0:
                return power
            return self._apply(libmpi.mpi_div, Range(self.ctx.one, self.ctx.one), power)
        if base.high < 0 and expr.exp.is_integer:
            size = self((-expr.base) ** expr.exp).largest
            return Range(-size, size)
        logarithm = self._widened(*map(self.ctx.ln, self._inside(expr, base, (0, _INF))))
        exponent = self._apply(libmpi.mpi_mul, logarithm, self(expr.exp))
        return self._image(sympy.exp, exponent)

    def _image(self, kind: type, x: Range) -> Range:
        """The range of a function of this `kind`, which is monotone on `x`."""
        ctx, bits = self.ctx, _LARGEST_ARGUMENT_BITS.get(kind, _INF)
        size = max(map(log_size, x))
        if size > bits:
            limit = ctx.ldexp(1, bits)
            x = Range(
                ctx.ninf if x.low < -limit else min(x.low, limit),
                ctx.inf if x.high > limit else max(x.high, -limit),
            )
        is_huge = kind in _EXPONENTIALS and min(map(log_size, x)) > _HUGE_BITS
        if not is_huge or ctx.prec <= _HUGE_ARGUMENT_PRECISION:
            return self._widened(*map(getattr(ctx, kind.__name__), x))
        # With more bits mpmath raises e to the power by squaring, which takes seconds.
        coarse = context(_HUGE_ARGUMENT_PRECISION)
        ends = sorted(map(getattr(coarse, kind.__name__), x))
        return self._apply(libmpi.mpi_mul, Range(*ends), _nearly_one(coarse))

    def _monotone(self, expr: sympy.Expr) -> Range:
        ctx, (argument,) = self.ctx, expr.args
        if isinstance(expr, sympy.log) and argument.is_Add and sympy.S.One in argument.args:
            small = self(argument - 1)
            if log_size(small.largest) < -_NEAR_ONE_BITS:
                return self._widened(*map(ctx.log1p, small))
        x = self(argument)
        if isinstance(expr, sympy.cosh):
            x = Range(x.smallest, x.largest)
        if _MONOTONE[type(expr)][0] > -_INF:
            x = self._inside(expr, x, _MONOTONE[type(expr)])
        if isinstance(expr, sympy.erfinv) and 1 - x.smallest < _SATURATED * ctx.eps:
            # mpmath would search for minutes, for a value that the precision does not give.
            return Range(ctx.one, ctx.inf) if x.sign > 0 else Range(ctx.ninf, -ctx.one)
        return self._image(type(expr), x)

    def _simple(self, expr: sympy.Expr, x: Range) -> Range:
        ctx = self.ctx
        if isinstance(expr, sympy.Abs):
            return Range(x.smallest, x.largest)
        if isinstance(expr, WAVES):
            if not x.width < 7 or ctx.mag(x.largest) > ctx.prec:
                return Range(-ctx.one, ctx.one)
            return self._apply(libmpi.mpi_sin if expr.func is sympy.sin else libmpi.mpi_cos, x)
        function, (_, *options) = operation(expr, ctx)
        return Range(*(function(end, *(self(option).low for option in options)) for end in x))

    def _cases(self, expr: sympy.Piecewise) -> Range:
        possible: list[Range] = []
        for value, condition in expr.args:
            truth = self.holds(condition)
            if truth and not possible:
                return self(value)
            if truth is not False:
                try:
                    possible.append(self(value))
                except NotRealError:
                    return self.everything
            if truth:
                return Range(min(x.low for x in possible), max(x.high for x in possible))
        return self.everything

    def _sampled(self, expr: sympy.Expr) -> Range:
        """For a function of unknown shape: what a few values span, and as much again."""
        ranges = [self(argument) for argument in operation(expr, self.ctx)[1]]
        is_point = all(x.width <= x.largest * 2**-_SAMPLED_BITS for x in ranges)
        ctx = self.ctx if is_point else context(_SAMPLED_BITS)
        function, _ = operation(expr, ctx)
        if not all(ctx.isfinite(x.width) for x in ranges):
            return self.everything
        last = ranges[-1]
        if isinstance(expr, GAMMAS) and ctx.ceil(last.low) <= min(last.high, 0):
            return self.everything
        try:
            values = [
                self.ctx.convert(function(*(ctx.mpf(x.low + x.width * share) for x in ranges)))
                for share in ((0, 1) if is_point else (0, 0.25, 0.5, 0.75, 1))
            ]
        except (ArithmeticError, ValueError, NoConvergence):
            return self.everything
        if all(value.imag for value in values):
            raise NotRealError(expr)
        low, high = min(value.real for value in values), max(value.real for value in values)
        return self._widened(
            max(2 * low - high, low / 2) if low > 0 else 2 * low - high,
            min(2 * high - low, high / 2) if high < 0 else 2 * high - low,
        )


def middle(stretch: Range, ctx: Context) -> Number:
    """Where to cut a stretch in two: at 0, by order of magnitude if it spans many, or halfway."""
    low, high = stretch
    if low < 0 < high and min(-low, high) > (high - low) / 16:
        return ctx.zero
    near = max(stretch.smallest, ctx.one)
    if stretch.largest > 16 * near:
        size = ctx.ldexp(1, (ctx.mag(near) + ctx.mag(stretch.largest)) // 2 - 1)
        return size if high > -low else -size
    return (low + high) / 2
