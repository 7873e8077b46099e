"""Splitting a function at its kinks and jumps, into regions with one smooth formula each."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import sympy
from sympy import Expr, S, oo

from theorykit.formulas.functions import record_of
from theorykit.means.rules.derivation_state import DerivationState, NoRuleError
from theorykit.means.rules.space import Linear, Space

KINKS = (sympy.Abs, sympy.sign, sympy.Heaviside, sympy.Max, sympy.Min, sympy.Piecewise)
JUMPS = (sympy.sign, sympy.Heaviside, sympy.core.relational.Relational)
_PIECE_COST = 30
_FACTORED_DEGREE = 40


class Slab(NamedTuple):
    """low < slopes · x < high."""

    slopes: tuple[Expr, ...]
    low: Expr
    high: Expr

    @property
    def form(self) -> Linear:
        return Linear(self.slopes, S.Zero)

    @property
    def direction(self) -> tuple[Expr, ...]:
        return self.form.scaled(1 / self.form.lead).slopes


# An intersection of slabs, no two of them parallel.
Region = frozenset[Slab]
EVERYWHERE: Region = frozenset()
Pieces = list[tuple[Region, Any]]


def indicator(region: Region, space: Space) -> Expr:
    """The function that is 1 on `region` and 0 off it."""
    steps = []
    for slab in region:
        position = space.written(slab.form)
        steps += [position - slab.low] if slab.low != -oo else []
        steps += [slab.high - position] if slab.high != oo else []
    return sympy.Mul(*map(sympy.Heaviside, steps))


class Splitter:
    """Splits expressions in the variables of `space`. Boundaries have no mass, and are ignored."""

    def __init__(self, space: Space, work: DerivationState) -> None:
        self.space, self.work = space, work

    def pieces(self, expr: sympy.Basic) -> Pieces:
        """Disjoint regions that cover the space, each with the formula of `expr` on it."""
        if not self.space.degree(expr) or not (
            expr.has(*KINKS) or expr.is_Boolean or expr.is_Relational
        ):
            return [(EVERYWHERE, expr)]
        if isinstance(expr, sympy.Piecewise):
            return self._branches(expr.args)
        if isinstance(expr, sympy.Max | sympy.Min):
            extreme = functools.partial(self._extreme, expr.func)
            return functools.reduce(
                lambda best, other: self._refined(self.joint([best, other]), extreme),
                map(self.pieces, expr.args),
            )
        if expr.is_Relational:
            return self._by_sign(expr.lhs - expr.rhs, lambda gap, sign: expr.func(sign, 0))
        if isinstance(expr, sympy.Abs):
            return self._by_sign(expr.args[0], lambda x, sign: abs(x) if x is sign else x * sign)
        if isinstance(expr, sympy.sign | sympy.Heaviside):
            return self._by_sign(expr.args[0], lambda x, sign: expr.func(sign, *expr.args[1:]))
        if not isinstance(
            expr, sympy.Add | sympy.Mul | sympy.Pow | sympy.core.function.Application
        ):
            raise NoRuleError
        joint = self.joint(map(self.pieces, expr.args))
        return [(region, expr.func(*arguments)) for region, arguments in joint]

    def intersection(self, first: Region, second: Region) -> Region | None:
        """The common part of two regions, or None if it is empty."""
        if not first or not second:
            return first or second
        self.work.spend(_PIECE_COST)
        slabs = {slab.direction: slab for slab in first}
        for slab in second:
            parallel = slabs.get(slab.direction)
            if (overlap := self._overlap(parallel, slab) if parallel else slab) is None:
                return None
            slabs[slab.direction] = overlap
        return frozenset(slabs.values())

    def _overlap(self, first: Slab, second: Slab) -> Slab | None:
        ratio = first.form.lead / second.form.lead
        low, high = (second.low, second.high)[:: self.work.sign(ratio)]
        low = first.low if low.is_infinite else low * ratio
        high = first.high if high.is_infinite else high * ratio
        low = low if self._is_below(first.low, low) else first.low
        high = high if self._is_below(high, first.high) else first.high
        return Slab(first.slopes, low, high) if self._is_below(low, high) else None

    def _is_below(self, left: Expr, right: Expr) -> bool:
        return left != right and (left == -oo or right == oo or self.work.sign(right - left) > 0)

    def _refined(self, pieces: Pieces, split: Callable[[Any], Pieces]) -> Pieces:
        return [
            (common, value)
            for outer, formula in pieces
            for inner, value in split(formula)
            if (common := self.intersection(outer, inner)) is not None
        ]

    def joint(self, splits: Iterable[Pieces]) -> Pieces:
        """The common refinement, with a tuple of formulas on each region."""
        common: Pieces = [(EVERYWHERE, ())]
        for pieces in splits:
            common = self._refined(common, functools.partial(_appended, pieces))
        return common

    def _by_sign(self, expr: Expr, choose: Callable[[Expr, Expr], Any]) -> Pieces:
        """Pieces of choose(formula, its sign). A constant formula stands for its own sign."""

        def split(formula: Expr) -> Pieces:
            if not self.space.degree(formula):
                return [(EVERYWHERE, choose(formula, formula))]
            return [(region, choose(formula, S(sign))) for region, sign in self._signs(formula)]

        return self._refined(self.pieces(expr), split)

    def _extreme(self, kind: type, pair: Sequence[Expr]) -> Pieces:
        first, second = pair
        gap = first - second if kind is sympy.Max else second - first
        if not self.space.degree(gap):
            return [(EVERYWHERE, first if self.work.sign(gap) > 0 else second)]
        return [(region, first if sign > 0 else second) for region, sign in self._signs(gap)]

    def _branches(self, branches: Sequence[Any]) -> Pieces:
        if not branches:
            return [(EVERYWHERE, S.NaN)]
        (formula, condition), later = (
            branches[0],
            functools.cache(lambda: self._branches(branches[1:])),
        )

        def split(holds: sympy.Basic) -> Pieces:
            if holds in (sympy.true, sympy.false):
                return self.pieces(formula) if holds else later()
            chosen = sympy.Piecewise((1, holds), (0, True))
            both = self.joint([self.pieces(formula), later()])
            return [(region, chosen * yes + (1 - chosen) * no) for region, (yes, no) in both]

        return self._refined(self.pieces(condition), split)

    def _signs(self, smooth: Expr) -> Pieces:
        """Where a smooth function is positive and where negative."""
        degree = self.space.degree(smooth)
        if degree <= 1:
            return self._sides(self.space.linear(smooth))
        if smooth.is_positive:
            return [(EVERYWHERE, 1)]
        if smooth.is_Mul:
            return self._product_signs(smooth.args)
        if smooth.is_Pow and smooth.exp.is_Integer:
            return self._signs(smooth.base) if smooth.exp % 2 else [(EVERYWHERE, 1)]
        if degree <= _FACTORED_DEGREE:
            return self._polynomial_signs(smooth)
        offset, rest = self.space.separate(smooth, sympy.Add)
        scale, function = self.space.separate(rest, sympy.Mul)
        return self._product_signs([scale, self._inverted(function, -offset / scale)])

    def _product_signs(self, factors: Iterable[Expr]) -> Pieces:
        joint = self.joint(map(self._signs, factors))
        return [(region, sympy.prod(signs)) for region, signs in joint]

    def _sides(self, form: Linear) -> Pieces:
        if form.lead == 0:
            return [(EVERYWHERE, self.work.sign(form.offset))]
        number = sympy.Mul(*(f for f in sympy.Mul.make_args(form.lead) if f.is_number))
        if (form.lead / number).could_extract_minus_sign():
            number = -number
        (slopes, offset), sign = form.scaled(1 / number), self.work.sign(number)
        above, below = Slab(slopes, -offset, oo), Slab(slopes, -oo, -offset)
        return [(frozenset([above]), sign), (frozenset([below]), -sign)]

    def _polynomial_signs(self, polynomial: Expr) -> Pieces:
        factored = sympy.factor(polynomial)
        if not factored.is_Add:
            return self._signs(factored)
        indices = self.space.indices_in(factored)
        if self.space.degree(factored) <= 1:
            return self._signs(factored)
        if len(indices) > 1:
            raise NoRuleError
        x = self.space.variables[indices[0]]
        poly = sympy.Poly(factored, x)
        if poly.degree() == 2:
            a, b, c = poly.all_coeffs()
            centre, square = -b / (2 * a), sympy.factor((b**2 - 4 * a * c) / (4 * a**2))
            sides = (-1, 1) if self.work.sign(square) > 0 else ()
            roots = [centre + side * sympy.sqrt(square) for side in sides]
        elif poly.domain.is_ZZ or poly.domain.is_QQ:
            roots = _real_radicals(poly)
        else:
            raise NoRuleError
        return self._product_signs([poly.LC(), *(x - root for root in roots)])

    def _inverted(self, function: Expr, level: Expr) -> Expr:
        """Something simpler with the sign of function − level."""
        if function.is_Pow and function.exp.is_Rational and function.base.is_positive:
            if self.work.sign(level) <= 0:
                return S.One
            return function.exp * (function.base - level ** (1 / function.exp))
        if (known := record_of(function).inverse) is None:
            raise NoRuleError
        inverse, low, high = known
        if not self._is_below(low, level):
            return S.One
        return function.args[0] - inverse(level) if self._is_below(level, high) else S.NegativeOne


def _real_radicals(poly: sympy.Poly) -> list[Expr]:
    """The real roots of an irreducible polynomial, if nested square roots or one root give them."""
    if not (count := poly.count_roots()):
        return []
    found = sympy.roots(poly, cubics=False, quartics=False, multiple=True)
    real = [root for root in found if root.is_real and not root.has(sympy.I)]
    if len(real) != count:
        raise NoRuleError
    return real


def _appended(pieces: Pieces, earlier: tuple[Any, ...]) -> Pieces:
    return [(region, (*earlier, value)) for region, value in pieces]
