"""Proved bounds on a formula for all x ≥ R, and from them on the tail of its integral.

A bound has the form f(x) = c x^k exp(a x² + b x), where for each x the numbers c, k, a and b lie in
known intervals. Sums, products and functions of such bounds are such bounds again. The intervals
have exact ends, so that equal powers cancel exactly.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import sympy

from theorykit.formulas.functions import WAVES, record_of
from theorykit.formulas.mpmath_form import COMPARISONS
from theorykit.formulas.structure import normal_form
from theorykit.proofs import balls
from theorykit.proofs.arithmetic import Arithmetic
from theorykit.proofs.balls import Ball, arb

_INF = math.inf
# exp is bounded crudely past this, where its exact value would be a very long fraction.
_LARGEST_EXPONENT = 20_000
_BITS = 40


class Interval(NamedTuple):
    """Its ends are exact. An infinite one is a float, and does not belong to it."""

    low: Any
    high: Any

    def plus(self, other: Interval) -> Interval:
        pairs = zip(self, other, (-_INF, _INF), strict=True)
        return Interval(*(end if end in (x, y) else x + y for x, y, end in pairs))

    def times(self, other: Interval) -> Interval:
        if ZERO in (self, other):
            return ZERO
        if ONE in (self, other):
            return other if self == ONE else self
        corners = [_times(x, y) for x in self for y in other]
        return Interval(min(corners), max(corners))

    def hull(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), max(self.high, other.high))

    @property
    def is_finite(self) -> bool:
        return bool(self.low > -_INF and self.high < _INF)

    @property
    def sign(self) -> int:
        return 1 if self.low > 0 else -1 if self.high < 0 else 0

    @property
    def size(self) -> Any:
        return max(-self.low, self.high)


def _times(x: Any, y: Any) -> Any:
    if not (x and y):
        return 0
    is_infinite = isinstance(x, float) or isinstance(y, float)
    return (_INF if (x > 0) == (y > 0) else -_INF) if is_infinite else x * y


def _point(x: Any) -> Interval:
    return Interval(x, x)


ZERO, ONE, _MINUS_ONE, _UNIT = _point(0), _point(1), _point(-1), Interval(0, 1)
_ANY = Interval(-_INF, _INF)


def _image(function: Callable[[Ball], Ball], x: Interval) -> Interval:
    """Of a monotone function on a finite interval."""
    first, last = (Interval(*balls.ends(function(balls.ball(end)))) for end in x)
    return first.hull(last)


def _bounded_image(function: sympy.FunctionClass, x: Interval) -> Interval:
    """The image of `x` under a monotone SymPy function that has finite limits at infinity."""

    def at(end: Any) -> Interval:
        if isinstance(end, float):
            return Interval(*balls.ends(Arithmetic({})(function(sympy.S(end)))(None)))
        return Interval(*balls.ends(getattr(balls.ball(end), function.__name__)()))

    return at(x.low).hull(at(x.high))


def _log(x: Interval) -> Interval:
    """Of an interval of positive numbers, which may be unbounded."""
    if x.is_finite:
        return _image(arb.log, x)
    return Interval(_log(_point(x.low)).low, _INF)


def _exp(x: Interval) -> Interval:
    def at(end: Any, side: int) -> Any:
        if abs(end) > _LARGEST_EXPONENT and (end > 0) == bool(side):
            return _INF if side else 0
        clamped = min(max(end, -_LARGEST_EXPONENT), _LARGEST_EXPONENT)
        return balls.ends(balls.ball(clamped).exp())[side] if end else 1

    return Interval(at(x.low, 0), at(x.high, 1))


class GrowthBound(NamedTuple):
    """c x^k exp(a x² + b x). The intervals k, a and b are finite."""

    c: Interval
    k: Interval = ZERO
    a: Interval = ZERO
    b: Interval = ZERO

    def times(self, other: GrowthBound) -> GrowthBound:
        return GrowthBound(self.c.times(other.c), *map(Interval.plus, self[1:], other[1:]))

    def scaled(self, factor: Interval) -> GrowthBound:
        return self._replace(c=self.c.times(factor))

    def scale_to(self, exponent: Interval) -> GrowthBound:
        """The bound with c = 1, raised to the power `exponent`."""
        return GrowthBound(ONE, *(part.times(exponent) for part in self[1:]))


_UNKNOWN = GrowthBound(_ANY)
# log x lies between 0 and 3 x^(1/8), for x ≥ 1.
_LOG_X = GrowthBound(Interval(0, 3), _point(Fraction(1, 8)))


class TailBounder:
    """Bounds in x = side × `variable` ≥ `start` ≥ 3, with the balls `known` for the other names."""

    def __init__(
        self, known: Mapping[sympy.Symbol, Ball], variable: sympy.Symbol, start: int, side: int = 1
    ) -> None:
        self.known, self.variable, self.start = known, variable, start
        self._x = GrowthBound(_point(side), ONE)
        self.bound = functools.cache(self._bound)
        self._inverse = Interval(0, Fraction(1, start))
        # (log x)/x falls from x = e on.
        with balls.precision(_BITS):
            log = _log(_point(start))
        self._log_share, self._log_x = Interval(0, log.high / start), Interval(log.low, _INF)

    def integral(self, expr: sympy.Expr) -> Ball:
        """An upper bound on the integral of |expr| from the start on, which may be NaN."""
        with balls.precision(_BITS):
            f, start = self.bound(expr), balls.ball(self.start)
            if f.c == ZERO or not f.c.is_finite:
                return arb(0) if f.c == ZERO else balls.NAN
            size = balls.ball(f.c.size)
            if (rate := self._per_square(f).high) < 0:
                decay = -balls.ball(rate) * start
                return size * (-decay * start).exp() / (2 * decay)
            if f.a.high <= 0 and f.b.high <= 0 and f.k.high < -1:
                power = balls.ball(f.k.high + 1)
                return size * start**power / -power
            return balls.NAN

    def _per_x(self, f: GrowthBound) -> Interval:
        return f.b.plus(f.k.times(self._log_share))

    def _per_square(self, f: GrowthBound) -> Interval:
        """The exponent k log x + a x² + b x, over x²."""
        return f.a.plus(self._per_x(f).times(self._inverse))

    def values(self, f: GrowthBound) -> Interval:
        if f[1:] == (ZERO, ZERO, ZERO):
            return f.c
        x = Interval(self.start, _INF)
        # Both groupings of the exponent give valid intervals, so take their intersection.
        ways = (
            f.k.times(self._log_x).plus(f.a.times(x).plus(f.b).times(x)),
            f.a.times(x).plus(self._per_x(f)).times(x),
        )
        exponent = Interval(max(way.low for way in ways), min(way.high for way in ways))
        return f.c.times(_exp(exponent))

    def add(self, f: GrowthBound, g: GrowthBound) -> GrowthBound:
        if ZERO in (f.c, g.c):
            return g if f.c == ZERO else f
        is_same = f[1:] == g[1:] and all(part.low == part.high for part in f[1:])
        if is_same:
            return f._replace(c=f.c.plus(g.c))
        found = []
        for leader, other in ((f, g), (g, f)):
            if (rest := self.values(other.times(leader.scale_to(_MINUS_ONE)))).is_finite:
                found.append(leader._replace(c=leader.c.plus(rest)))
        if signed := [bound for bound in found if bound.c.sign]:
            return signed[0]
        if f.c.sign * g.c.sign > 0:  # The exponent of the sum lies between the two.
            return GrowthBound(f.c.plus(g.c), *map(Interval.hull, f[1:], g[1:]))
        highest = (_point(max(p.high, q.high)) for p, q in zip(f[1:], g[1:], strict=True))
        return found[0] if found else GrowthBound(f.c.times(_UNIT).plus(g.c.times(_UNIT)), *highest)

    def either(self, f: GrowthBound, g: GrowthBound) -> GrowthBound:
        return GrowthBound(*map(Interval.hull, f, g))

    def exp(self, f: GrowthBound) -> GrowthBound:
        if (values := self.values(f)).is_finite:
            return GrowthBound(_exp(values))
        if (b := self.values(f.times(GrowthBound(ONE, _MINUS_ONE)))).is_finite:
            return GrowthBound(ONE, b=b)
        if (a := self.values(f.times(GrowthBound(ONE, _point(-2))))).is_finite:
            return GrowthBound(ONE, a=a)
        return GrowthBound(_exp(values))

    def log(self, f: GrowthBound) -> GrowthBound:
        if f.c.sign <= 0 or not f.c.is_finite:
            return _UNKNOWN
        terms = GrowthBound(f.a, _point(2)), GrowthBound(f.b, ONE), _LOG_X.scaled(f.k)
        return functools.reduce(self.add, terms, GrowthBound(_log(f.c)))

    def power(self, f: GrowthBound, exponent: Fraction) -> GrowthBound:
        is_whole, c = exponent.denominator == 1, f.c
        if exponent < 0 and c.sign > 0 and not c.is_finite:
            highest = self.power(f._replace(c=_point(c.low)), exponent)
            return highest._replace(c=highest.c.hull(ZERO))
        if not c.is_finite or (exponent < 0 and not c.sign) or (not is_whole and c.low < 0):
            is_nonnegative = (is_whole and exponent.numerator % 2 == 0) or c.low >= 0
            return GrowthBound(Interval(0, _INF)) if is_nonnegative else _UNKNOWN
        if is_whole:
            c = _image(lambda x: balls.power(x, exponent.numerator), c)
        else:
            c = _image(lambda x: x if x == 0 else x ** balls.ball(exponent), c)
        return f.scale_to(_point(exponent))._replace(c=c if f.c.sign else c.hull(ZERO))

    def absolute(self, f: GrowthBound) -> GrowthBound:
        return f.scaled(_point(f.c.sign)) if f.c.sign else f._replace(c=Interval(0, f.c.size))

    def _constant(self, expr: sympy.Basic) -> Ball:
        return Arithmetic(self.known)(expr)(None)

    def _bound(self, expr: sympy.Expr) -> GrowthBound:
        if expr.is_Rational:
            return GrowthBound(_point(Fraction(expr.p, expr.q)))
        if self.variable not in expr.free_symbols:
            return GrowthBound(Interval(*balls.ends(self._constant(expr))))
        if expr == self.variable:
            return self._x
        if expr.is_Add or expr.is_Mul:
            combine = self.add if expr.is_Add else GrowthBound.times
            return functools.reduce(combine, map(self.bound, expr.args))  # type: ignore[arg-type]
        if expr.is_Pow:
            if expr.exp.is_Rational:
                return self.power(self.bound(expr.base), Fraction(expr.exp.p, expr.exp.q))
            return self._any_power(self.bound(expr.base), self.bound(expr.exp))
        if isinstance(expr, sympy.Piecewise):
            return self._cases(expr)
        if isinstance(expr, sympy.Max | sympy.Min):
            return self._extreme(expr)
        return self._function(expr)

    def _any_power(self, base: GrowthBound, exponent: GrowthBound) -> GrowthBound:
        if base.c.sign > 0 and (values := self.values(exponent)).is_finite:
            return base.scale_to(values).scaled(_exp(_log(base.c).times(values)))
        return self.exp(self.log(base).times(exponent))

    def _truth(self, condition: sympy.Basic) -> bool | None:
        if self.variable not in condition.free_symbols:
            return self._constant(condition)
        if type(condition) in COMPARISONS:
            sign = self.bound(condition.lhs - condition.rhs).c.sign
            return COMPARISONS[type(condition)](sign) if sign else None
        truths = (sympy.Dummy() if t is None else t for t in map(self._truth, condition.args))
        return {sympy.true: True, sympy.false: False}.get(condition.func(*truths))

    def _cases(self, expr: sympy.Piecewise) -> GrowthBound:
        possible = []
        for value, condition in expr.args:
            if (truth := self._truth(condition)) is not False:
                possible.append(self.bound(value))
            if truth:
                return functools.reduce(self.either, possible)
        return _UNKNOWN

    def _extreme(self, expr: sympy.Expr) -> GrowthBound:
        side = 1 if isinstance(expr, sympy.Max) else -1
        possible = [
            self.bound(x)
            for x in expr.args
            if not any(self.bound(other - x).c.sign == side for other in expr.args)
        ]
        f = functools.reduce(self.either, possible)
        is_nonnegative = side > 0 and any(self.bound(x).c.low >= 0 for x in expr.args)
        return f._replace(c=Interval(max(f.c.low, 0), f.c.high)) if is_nonnegative else f

    def _on_interval(self, expr: sympy.Expr, values: list[Interval]) -> Interval:
        """The function at the head of `expr`, on finite intervals of its arguments."""
        names = [sympy.Dummy(real=True) for _ in values]
        known = {name: balls.ball(*x) for name, x in zip(names, values, strict=True)}
        return Interval(*balls.ends(Arithmetic(known)(expr.func(*names))(None)))

    def _function(self, expr: sympy.Expr) -> GrowthBound:
        record, name = record_of(expr), type(expr).__name__
        if record.rewrite:
            return self.bound(record.rewrite(*expr.args))
        if isinstance(expr, sympy.hyper):
            return _UNKNOWN
        u, *others = arguments = list(map(self.bound, expr.args))
        if name in ("exp", "log", "Abs"):
            return {"exp": self.exp, "log": self.log, "Abs": self.absolute}[name](u)
        if name in ("sign", "Heaviside"):
            sign = _point(u.c.sign) if u.c.sign else Interval(-1, 1)
            step = Interval(*(max(end, 0) for end in sign))
            return GrowthBound(
                sign if name == "sign" else step if u.c.sign else step.hull(others[0].c)
            )
        values = list(map(self.values, arguments))
        if all(x.is_finite for x in values):
            return self._near_zero(expr, u) or GrowthBound(self._on_interval(expr, values))
        return self._far_out(expr, u, values[0])

    def _near_zero(self, expr: sympy.Expr, u: GrowthBound) -> GrowthBound | None:
        """f(u) = u f′(ξ) for a function with f(0) = 0, which keeps the rate at which u falls."""
        is_smooth = record_of(expr).switch == "smooth" and len(expr.args) == 1
        if not is_smooth or u[1:] == (ZERO, ZERO, ZERO) or expr.func(0) != 0:
            return None
        t = sympy.Dummy(real=True)
        known = {t: balls.ball(*self.values(u).hull(ZERO))}
        slopes = Interval(*balls.ends(Arithmetic(known)(expr.func(t).diff(t))(None)))
        return u.scaled(slopes) if slopes.is_finite else None

    def _far_out(self, expr: sympy.Expr, u: GrowthBound, values: Interval) -> GrowthBound:
        """The bound of a function whose argument `u` is unbounded."""
        record, name = record_of(expr), type(expr).__name__
        if name in ("sinh", "cosh"):
            up, down = self.exp(u), self.exp(u.scaled(_MINUS_ONE))
            sign = ONE if name == "cosh" else _MINUS_ONE
            return self.add(up, down.scaled(sign)).scaled(_point(Fraction(1, 2)))
        if name in ("erfc", "erfcx"):
            return self._normal_tail(name, u, values)
        if name == "scaled_erf_window":
            centre, width = expr.args
            tails = sympy.erfc(abs(centre) - width) - sympy.erfc(abs(centre) + width)
            return self.bound(normal_form(sympy.exp(centre**2) * tails))
        if name in ("floor", "ceiling"):
            return self.add(u, GrowthBound(Interval(-1, 1)))
        if record.growth == "bounded" and record.monotone_on:
            return GrowthBound(_bounded_image(expr.func, values))
        if isinstance(expr, WAVES) or name in ("owens_t", "bvn_cdf"):
            return GrowthBound(Interval(-1, 1))
        if name == "asinh":
            rising = self.log(self.add(self.absolute(u).scaled(_point(2)), GrowthBound(ONE)))
            return rising.scaled(Interval(-1, 1))
        if name == "erfi":  # It is 2 exp(u²)/√π times Dawson's function, which is below 0.55.
            return self.exp(self.power(u, Fraction(2))).scaled(Interval(-1, 1))
        if name == "LambertW" and len(expr.args) == 1 and values.low >= 0:
            return u.scaled(_UNIT)
        if name in ("loggamma", "digamma", "gamma") and values.low >= 2:
            log = self.log(u)  # From 2 on, 0 ≤ ψ(u) ≤ log u, and so 0 ≤ log Γ(u) ≤ u log u.
            bound = (log if name == "digamma" else u.times(log)).scaled(_UNIT)
            return self.exp(bound) if name == "gamma" else bound
        return _UNKNOWN

    def _normal_tail(self, name: str, u: GrowthBound, values: Interval) -> GrowthBound:
        square = self.power(u, Fraction(2))
        if values.high < _INF:
            erfc, erfcx = GrowthBound(_bounded_image(sympy.erfc, values)), None
        elif values.low >= 0:
            # For u ≥ 0, erfcx(u) lies between 1/2 and 4/3 of 1/(1 + u): by Mills' inequalities.
            falling = self.power(self.add(u, GrowthBound(ONE)), Fraction(-1))
            erfc, erfcx = None, falling.scaled(Interval(Fraction(1, 2), Fraction(4, 3)))
        else:
            # Of either sign, erfc(u) lies between exp(−2u²)/3 and 2.
            decay = self.exp(square.scaled(_point(-2))).scaled(_point(Fraction(1, 3)))
            erfc, erfcx = self.either(decay, GrowthBound(_point(2))), None
        if name == "erfc":
            return erfc or self.exp(square.scaled(_MINUS_ONE)).times(erfcx or _UNKNOWN)
        return erfcx or self.exp(square).times(erfc or _UNKNOWN)
