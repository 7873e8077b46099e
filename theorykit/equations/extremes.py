"""Roots that a scan in floats misses: very close to 0 or to an end of the domain, or very large.

The one equation that is left is probed at a few distances from each end, precisely where floats
cannot tell its sign. A change of sign is then narrowed down in the logarithm of the distance.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import sympy
from numpy.typing import ArrayLike

from theorykit.definitions.definition import Values
from theorykit.equations.bounded import BoundedSystem
from theorykit.equations.branches import CloseTo
from theorykit.equations.search import reduced_equation
from theorykit.formulas.floats import exact_value
from theorykit.formulas.symbols import substitute
from theorykit.numerics.arithmetic import Array, Floats, Precise
from theorykit.numerics.evaluate import sign_of
from theorykit.numerics.precision import bits_for, context

# The distances that floats probe, in decades, for equations with integrals and for formulas.
_DEPTHS = (np.array([3, 8, 14, 40]), np.arange(3, 100.5, 0.5))
# For formulas, these are probed precisely if floats fail.
_PRECISE_DEPTHS = (8, 14, 30, 100)
# Newton's method takes over when the depth is known to within this.
_NARROW = 0.01
_FLOAT_DEPTH, _SPARE_BITS = 14, 96


def extreme_roots(
    system: BoundedSystem, values: Values, known: Sequence[tuple[Array, Array]]
) -> Iterator[CloseTo]:
    """The roots towards the ends, other than the `known` flat points, which come with errors."""
    if len(rows := system.fewest_known()) != 1:
        return
    (row,) = rows
    low, high = (substitute(end, values) for end in system.domain[row])
    holds_zero = (low.is_infinite or sign_of(low) < 0) and (high.is_infinite or sign_of(high) > 0)
    spans = [(x[row] - error[row], x[row] + error[row]) for x, error in known]
    for ends in itertools.pairwise([low, *[sympy.S.Zero] * holds_zero, high]):
        for end, other in (ends, ends[::-1]):
            yield from _Approach(system, values, row, end, other).roots(spans)


@dataclass(frozen=True)
class _Approach:
    """The way of one unknown from the `other` end of an interval towards this `end`."""

    system: BoundedSystem
    values: Values
    row: int
    end: sympy.Expr
    other: sympy.Expr

    def roots(self, known: Sequence[tuple[float, float]]) -> Iterator[CloseTo]:
        is_cheap = not self.system.equations.has_integrals

        def is_known(*depths: ArrayLike) -> Array:
            places = np.array([self._in_floats(depth) for depth in depths])
            first, last = places.min(axis=0), places.max(axis=0)
            return np.any(
                [first > last, *((low <= last) & (first <= high) for low, high in known)], axis=0
            )

        depths = _DEPTHS[is_cheap][~is_known(_DEPTHS[is_cheap])]
        signs = self._signs(depths, np.isin(depths, _PRECISE_DEPTHS) & is_cheap)
        depths, signs = depths[signs != 0], signs[signs != 0]
        for k in np.flatnonzero(np.diff(signs)):
            if not is_known(*depths[k : k + 2]):
                yield from self._narrowed(depths[k].item(), depths[k + 1].item(), signs[k])

    def _narrowed(self, near: float, far: float, sign: int) -> Iterator[CloseTo]:
        while far - near > _NARROW:
            middle = near + (far - near) * 0.49
            if not (there := self._signs(np.array([middle]), True)[0]):
                return
            near, far = (middle, far) if there == sign else (near, middle)
        point, (value, slope, _), arithmetic = self._precisely(near)
        width = float(self._place(far) - self._place(near))
        # From beside a pole or a jump, Newton's step does not lead to the change of sign.
        if 0 < -value * arithmetic.reciprocal(slope) / width < 2:
            start = tuple(map(exact_value, point[: len(self.system.unknowns), 0]))
            yield CloseTo(start, bits_for(int(far) + 1))

    @functools.cached_property
    def _ray(self) -> tuple[sympy.Expr, sympy.Expr, int]:
        """(a, b, c) such that the place at a depth is a + b × 10^(c × depth)."""
        if self.end.is_infinite:
            return self.other, sympy.sign(self.end) * max(abs(self.other), 1), 1
        side, width = sympy.sign(self.other - self.end), abs(self.other - self.end)
        return self.end, side * min(width, max(abs(self.end), 1)), -1

    def _place(self, depth: float) -> sympy.Expr:
        anchor, scale, sign = self._ray
        return anchor + scale * sympy.Rational(10.0 ** (sign * depth))

    def _in_floats(self, depths: ArrayLike) -> Array:
        anchor, scale, sign = map(float, self._ray)
        return anchor + scale * 10.0 ** np.multiply(sign, depths)

    def _signs(self, depths: Array, may_be_precise: ArrayLike) -> Array:
        """The sign of the equation at each depth, or 0 where it is not known."""
        if not len(depths):
            return depths
        point = np.repeat(self.system.point(self.values), len(depths), axis=1)
        point[self.row] = self._in_floats(depths)
        value, _, noise = reduced_equation(self.system, point, self.row, Floats())[1]
        signs = np.where(abs(value) > noise, np.sign(value), 0)
        # Overflow is no reason for more precision, which a tower of exponentials would exhaust.
        is_lost = (noise > 0) & (abs(value) <= noise)
        if self.end != 0 and not self.end.is_infinite:
            is_rounded = depths > _FLOAT_DEPTH  # Floats round these onto the end itself.
            if not self.system.equations.has_integrals:
                is_lost, signs[is_rounded] = is_lost | is_rounded, 0
            elif len(depths) == 1:
                is_lost |= is_rounded
            else:  # Precise integrals are slow, so they are kept for the end alone.
                may_be_precise = is_rounded & signs[~is_rounded].all()
        for k in np.flatnonzero(is_lost & may_be_precise):
            value, _, noise = self._precisely(depths[k])[1]
            signs[k] = int(value > noise) - int(value < -noise)
        return signs

    def _precisely(self, depth: float) -> tuple[Array, Array, Precise]:
        """The point, and the equation's value, slope and noise. Its first terms may cancel."""
        orders = 1 if self.system.equations.has_integrals else 3
        ctx = context(_SPARE_BITS + orders * bits_for(int(depth)))
        arithmetic = self.system.precise(self.values, ctx)
        unknown = {self.system.unknowns[self.row].name: self._place(depth)}
        point = self.system.point({**self.values, **unknown}, ctx)
        point, table = reduced_equation(self.system, point, self.row, arithmetic)
        return point, table[:, 0], arithmetic
