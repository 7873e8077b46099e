"""Interval arithmetic: the range of an expression over a stretch of the real line."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import sympy
from mpmath.libmp import NoConvergence, fnan, fzero, mpf_lt

from theorykit.caching import cached
from theorykit.errors import InputError
from theorykit.formulas.functions import GAMMAS, JUMPS, RECORDS, WAVES, record_of
from theorykit.formulas.mpmath_form import COMPARISONS, operation
from theorykit.formulas.number_types import Context, Number, RawApproximation
from theorykit.formulas.proximal import SmoothProx, curvature_of, nonnegative
from theorykit.formulas.scaled_erf import erfcx, scaled_erf_window
from theorykit.formulas.special import bvn_cdf, owens_t
from theorykit.formulas.structure import X, Y, derivative, is_smooth, normal_form, shown, varies
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.quadrature import intervals
from theorykit.numerics.quadrature.vectors import log_size

_INF = math.inf
_EXPONENTIALS = (sympy.exp, sympy.sinh, sympy.cosh, sympy.erfc, erfcx)
_HUGE_BITS, _HUGE_ARGUMENT_PRECISION = 64, 512
_SATURATED = 256
_TAYLOR_DEPTH = 3
_NEAR_ONE_BITS = 8
# A range this many bits narrower than its size counts as one point with its rounding error.
_POINT_BITS = 64
_SLOPE_DEPTH, _LARGEST_SERIES_ARGUMENT, _LARGEST_WINDOW_BITS = 4, 10**6, 5_000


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


def constant(expr: sympy.Expr, ctx: Context) -> Approximation:
    """The value of a real constant inside an integrand."""
    value, error = _constant(expr, ctx.prec)
    return Approximation(ctx.make_mpf(value), ctx.make_mpf(error))


@cached(2048)
def _constant(expr: sympy.Expr, bits: int) -> RawApproximation:
    ctx = context(bits)
    value, error = approximate(expr, ctx)
    if value.imag:
        raise NotRealError(expr)
    return value.real._mpf_, ctx.mpf(error)._mpf_


@cached(2048)
def around(point: sympy.Expr, ctx: Context) -> Range:
    """A range that holds the constant `point`."""
    value, error = constant(point, ctx)
    return Range(ctx.fsub(value, error, rounding="f"), ctx.fadd(value, error, rounding="c"))


@cached(64)
def _nearly_one(ctx: Context) -> Range:
    return Range(1 - 4 * ctx.eps, 1 + 4 * ctx.eps)


class Ranges:
    """Called on an expression in X, gives a range that holds its values on `stretch`."""

    def __init__(self, stretch: Range, ctx: Context, depth: int = _TAYLOR_DEPTH) -> None:
        self.ctx, self.stretch, self.depth = ctx, stretch, depth
        self.known: dict[sympy.Basic, Range] = {X: stretch}
        self.everything = Range(ctx.ninf, ctx.inf)
        self.slopes_left = _SLOPE_DEPTH

    @classmethod
    def at(cls, x: Number, ctx: Context) -> Ranges:
        """The values at one point, where the width of a range is its rounding error."""
        return cls(Range(x, x), ctx, depth=0)

    @classmethod
    def near(cls, point: sympy.Expr, ctx: Context) -> Ranges:
        """The values at an exact constant, which numbers give only to within their rounding."""
        return cls(around(point, ctx), ctx, depth=0)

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
        if isinstance(expr, nonnegative):
            if not isinstance(expr, curvature_of) and any(self(x).high < 0 for x in expr.args):
                raise NotRealError(
                    "a prox in it has a negative V, or a function that is not convex"
                )
            return Range(*(max(end, self.ctx.zero) for end in self(expr.args[0])))
        if expr.is_Add:
            return self._tightened(expr, self._fold(intervals.add, expr.args))
        if expr.is_Mul:
            return self._fold(intervals.multiply, expr.args)
        if expr.is_Pow:
            return self._power(expr)
        if isinstance(expr, sympy.Max | sympy.Min):
            choose = max if isinstance(expr, sympy.Max) else min
            return Range(*map(choose, zip(*map(self, expr.args), strict=True)))
        if domain := (-_INF, _INF) if isinstance(expr, sympy.cosh) else record_of(expr).monotone_on:
            return self._monotone(expr, domain)
        if type(expr) in (sympy.Abs, *WAVES, *JUMPS):
            return self._simple(expr, self(expr.args[0]))
        return self._special(expr)

    def _apply(self, function: Callable[..., intervals.Interval], *ranges: Range) -> Range:
        ctx = self.ctx
        low, high = function(*[(low._mpf_, high._mpf_) for low, high in ranges], ctx.prec)
        return self.everything if fnan in (low, high) else Range(*map(ctx.make_mpf, (low, high)))

    def _fold(
        self, function: Callable[..., intervals.Interval], parts: tuple[sympy.Expr, ...]
    ) -> Range:
        return functools.reduce(functools.partial(self._apply, function), map(self, parts))

    def _widened(self, one: Number, other: Number) -> Range:
        ends = Range(other, one) if mpf_lt(other._mpf_, one._mpf_) else Range(one, other)
        return self._apply(intervals.multiply, ends, _nearly_one(self.ctx))

    def _tightened(self, expr: sympy.Add, plain: Range) -> Range:
        """Narrow the range of a sum by the mean value theorem, since its terms may cancel."""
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
            power = self._apply(lambda x, bits: intervals.power(x, abs(expr.exp.p), bits), base)
            if expr.exp.p > 0:
                return power
            return self._apply(intervals.reciprocal, power)
        if base.high < 0 and expr.exp.is_integer:
            size = self((-expr.base) ** expr.exp).largest
            return Range(-size, size)
        logarithm = self._widened(*map(self.ctx.ln, self._inside(expr, base, (0, _INF))))
        exponent = self._apply(intervals.multiply, logarithm, self(expr.exp))
        return self._image(sympy.exp, exponent)

    def _image(self, kind: type, x: Range) -> Range:
        """The range of a function of this `kind`, which is monotone on `x`."""
        ctx, bits = self.ctx, RECORDS[kind.__name__].argument_bits
        size = max(map(log_size, x))
        if size > bits:
            limit = ctx.ldexp(1, int(bits))
            x = Range(
                ctx.ninf if x.low < -limit else min(x.low, limit),
                ctx.inf if x.high > limit else max(x.high, -limit),
            )
        is_huge = kind in _EXPONENTIALS and min(map(log_size, x)) > _HUGE_BITS
        if not is_huge or ctx.prec <= _HUGE_ARGUMENT_PRECISION:
            return self._widened(*map(_function(kind, ctx), x))
        # With more bits mpmath raises e to the power by squaring, which takes seconds.
        coarse = context(_HUGE_ARGUMENT_PRECISION)
        ends = sorted(map(_function(kind, coarse), x))
        return self._apply(intervals.multiply, Range(*ends), _nearly_one(coarse))

    def _monotone(self, expr: sympy.Expr, domain: tuple[float, float]) -> Range:
        """For a monotone function, and for cosh, which is monotone in the size of its argument."""
        ctx, (argument,) = self.ctx, expr.args
        if isinstance(expr, sympy.log) and argument.is_Add and sympy.S.One in argument.args:
            small = self(argument - 1)
            if log_size(small.largest) < -_NEAR_ONE_BITS:
                return self._widened(*map(ctx.log1p, small))
        x = self(argument)
        if isinstance(expr, sympy.cosh):
            x = Range(x.smallest, x.largest)
        if domain != (-_INF, _INF):
            x = self._inside(expr, x, domain)
        if isinstance(expr, sympy.erfinv) and 1 - x.smallest < _SATURATED * ctx.eps:
            # The value is too sensitive for this precision, and mpmath would take minutes.
            return Range(ctx.one, ctx.inf) if x.sign > 0 else Range(ctx.ninf, -ctx.one)
        return self._image(type(expr), x)

    def _simple(self, expr: sympy.Expr, x: Range) -> Range:
        ctx = self.ctx
        if isinstance(expr, sympy.Abs):
            return Range(x.smallest, x.largest)
        if isinstance(expr, WAVES):
            if not x.width < 7 or ctx.mag(x.largest) > ctx.prec:
                return Range(-ctx.one, ctx.one)
            return self._wave(x, is_sine=expr.func is sympy.sin)
        function, (_, *options) = operation(expr, ctx)
        return Range(*(function(end, *(self(option).low for option in options)) for end in x))

    def _wave(self, x: Range, *, is_sine: bool) -> Range:
        ctx, fine = self.ctx, context(2 * self.ctx.prec + 16)
        low, high = self._widened(*map(ctx.sin if is_sine else ctx.cos, x))
        # The extremes lie where this multiple of π is an integer, and the maxima where it is even.
        first, last = (fine.convert(end) / fine.pi - 0.5 * is_sine for end in x)
        for turn in range(int(fine.ceil(first)), int(fine.floor(last)) + 1):
            low, high = (-ctx.one, high) if turn % 2 else (low, ctx.one)
        return Range(max(low, -ctx.one), min(high, ctx.one))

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

    def _special(self, expr: sympy.Expr) -> Range:
        """For the other functions. Where no rule bounds one, its range is the whole line."""
        arguments = operation(expr, self.ctx)[1]
        ranges = [self(argument) for argument in arguments]
        if isinstance(expr, SmoothProx) and not any(map(varies, arguments[1:])):
            return self._of_prox(expr, ranges)
        if not all(self.ctx.isfinite(x.width) for x in ranges):
            return self._size_bound(expr, ranges)
        last = ranges[-1]
        if isinstance(expr, scaled_erf_window):
            if ranges[0].largest * last.largest > 2**_LARGEST_WINDOW_BITS:
                return Range(self.ctx.zero, self.ctx.inf) if last.sign > 0 else self.everything
            sizes = ranges[0].smallest, ranges[0].largest
            corners = {(c, w) for c in sizes for w in last}
            values = [self._value(expr, list(corner), is_precise=True) for corner in corners]
            return self._widened(min(values), max(values))
        if isinstance(expr, GAMMAS) and self.ctx.ceil(last.low) <= min(last.high, 0):
            return self.everything
        is_point = all(x.width <= x.largest * 2**-_POINT_BITS for x in ranges)
        moves_in_last = not any(map(varies, arguments[:-1]))
        try:
            if is_point or (moves_in_last and _is_monotone(expr, ranges, self.ctx)):
                ends = (self._value(expr, [x[side] for x in ranges], is_point) for side in (0, 1))
                return self._widened(*ends) if is_point else self._rough(*ends)
            return self._by_slopes(expr, arguments, ranges)
        except (ArithmeticError, ValueError, NoConvergence) as error:
            if isinstance(error, NotRealError):
                raise
            return self.everything

    def _of_prox(self, expr: SmoothProx, ranges: list[Range]) -> Range:
        """A prox rises with w. Its other arguments are constants, known to within rounding."""
        ctx, (w, *others) = self.ctx, ranges
        ends = [
            self._value(expr, [x, *(other[side] for other in others)], is_precise=True)
            if ctx.isfinite(x)
            else x
            for side, x in enumerate(w)
        ]
        blur = [
            8 * ctx.eps * (abs(x) + abs(y)) * any(o.width for o in others)
            for x, y in zip(w, ends, strict=True)
        ]
        return self._widened(ends[0] - blur[0], ends[1] + blur[1])

    def _value(self, expr: sympy.Expr, point: list[Number], is_precise: bool = False) -> Number:
        ctx = self.ctx if is_precise else context(_POINT_BITS)
        value = operation(expr, ctx)[0](*map(ctx.convert, point))
        if value.imag:
            raise NotRealError(expr)
        return self.ctx.convert(value.real)

    def _rough(self, one: Number, other: Number) -> Range:
        """A range round two values that were computed with few bits."""
        ends = Range(*sorted((one, other)))
        return self._apply(intervals.multiply, ends, _nearly_one(context(_POINT_BITS - 16)))

    def _by_slopes(
        self, expr: sympy.Expr, arguments: list[sympy.Expr], ranges: list[Range]
    ) -> Range:
        """By the mean value theorem, from ranges of the partial derivatives."""
        bound = self._size_bound(expr, ranges)
        moving = [index for index, argument in enumerate(arguments) if varies(argument)]
        if self.slopes_left == 0 or (found := _partials(expr)) is None:
            return bound
        names, partials = found
        inner = Ranges(self.stretch, self.ctx, depth=0)
        inner.slopes_left = self.slopes_left - 1
        inner.known.update(zip(names, (ranges[index] for index in moving), strict=True))
        slopes = dict(zip(moving, map(inner, partials), strict=True))
        ends = []
        for side in (-1, 1):  # Where a slope keeps its sign, the extremes lie at the ends.
            signs = (side * slopes[k].sign if k in slopes else 0 for k in range(len(ranges)))
            point = [
                x[s > 0] if s else (x.low + x.high) / 2 for x, s in zip(ranges, signs, strict=True)
            ]
            ends.append(self._value(expr, point))
        slack = sum(s.largest * ranges[k].width / 2 for k, s in slopes.items() if not s.sign)
        low, high = self._rough(*ends)
        if not self.ctx.isfinite(slack):
            return bound
        return Range(max(low - slack, bound.low), min(high + slack, bound.high))

    def _size_bound(self, expr: sympy.Expr, ranges: list[Range]) -> Range:
        """A range from general bounds on the function, without using its derivatives."""
        ctx = self.ctx
        if isinstance(expr, bvn_cdf):
            return Range(ctx.zero, ctx.one)
        if isinstance(expr, owens_t) or (
            isinstance(expr, sympy.besselj) and expr.order.is_nonnegative
        ):
            return Range(-ctx.one, ctx.one)
        if isinstance(expr, sympy.gamma) and 0 < ranges[0].low <= ranges[0].high < 2**_POINT_BITS:
            # It is convex, and above 0.885.
            return self._rough(ctx.mpf(0.88), max(self._value(expr, [x]) for x in ranges[0]))
        if isinstance(expr, sympy.hyper) and all(b.is_positive for b in expr.bq):
            # The series with the largest |parameters| and |x| bounds this one term by term.
            reach = ranges[-1].largest
            if reach < (_LARGEST_SERIES_ARGUMENT if len(expr.ap) <= len(expr.bq) else 1):
                sizes = [x.largest for x in ranges]
                size = self._value(expr, sizes) if not any(map(varies, expr.bq)) else ctx.inf
                return self._rough(-size, size)
        return self.everything


@cached(1024)
def _function(kind: type, ctx: Context) -> Callable[[Number], Number]:
    return operation(kind(X), ctx)[0]


@cached(256)
def _partials(expr: sympy.Expr) -> tuple[list[sympy.Expr], list[sympy.Expr]] | None:
    """Stand-ins for the varying arguments of a function, and its derivatives in them."""
    arguments = [expr.argument] if isinstance(expr, sympy.hyper) else expr.args
    moving = [argument for argument in arguments if varies(argument)]
    if isinstance(expr, sympy.hyper) and any(map(varies, (*expr.ap, *expr.bq))):
        return None
    names = [_Argument(index, X, Y) for index in range(len(moving))]
    dummies = [sympy.Dummy(real=True) for _ in moving]
    fresh = iter(dummies)
    general = expr.func(*(next(fresh) if varies(x) else x for x in expr.args))
    partials = [normal_form(general.diff(dummy)) for dummy in dummies]
    if sympy.Tuple(*partials).has(sympy.Derivative, sympy.meijerg):
        return None
    return names, [p.xreplace(dict(zip(dummies, names, strict=True))) for p in partials]


# An argument whose range is given. It holds X and Y so that it counts as varying.
_Argument = sympy.Function("argument", real=True)


def _is_monotone(expr: sympy.Expr, ranges: list[Range], ctx: Context) -> bool:
    """Whether a function is monotone in its last argument. No pole of gamma is in its range."""
    x = ranges[-1]
    if isinstance(expr, sympy.gamma | sympy.loggamma):
        # The slope of log|gamma| rises between two poles.
        return bool(ctx.digamma(x.low) * ctx.digamma(x.high) > 0)
    if isinstance(expr, sympy.polygamma | sympy.digamma):
        return x.low > 0 or len(expr.args) == 1 or bool(expr.args[0].is_even)
    if isinstance(expr, sympy.besselk | sympy.expint | sympy.uppergamma | sympy.lowergamma):
        return x.low >= 0
    if isinstance(expr, sympy.besseli):
        return bool(expr.order.is_nonnegative and (x.low >= 0 or x.high <= 0))
    if isinstance(expr, sympy.LambertW):
        return len(expr.args) == 1
    if isinstance(expr, sympy.zeta):
        return x.low > 1
    if isinstance(expr, sympy.hyper) and all(p.is_positive for p in (*expr.ap, *expr.bq)):
        # Every term rises for x > 0. With a ≤ b, Euler's integral shows the same for x < 0.
        has_integral = len(expr.bq) == 1 and any((expr.bq[0] - a).is_nonnegative for a in expr.ap)
        converges = len(expr.ap) <= len(expr.bq) or x.high < 1
        return converges and (x.low >= 0 or (has_integral and len(expr.ap) <= 2))
    return False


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
