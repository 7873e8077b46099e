"""Proved bounds on a whole box of parameters, by subdivision and the mean value theorem."""

from __future__ import annotations

import contextlib
import functools
import heapq
import itertools
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import sympy

from theorykit.errors import UnprovableError
from theorykit.numerics.precision import bits_for
from theorykit.proofs import balls
from theorykit.proofs.balls import NAN, Ball
from theorykit.proofs.forms import SystemRoot, slope
from theorykit.proofs.prover import Prover

Box = tuple[tuple[Fraction, Fraction], ...]
# An extreme near 0 needs correct digits only down to this fraction of the largest value.
_NEGLIGIBLE = Fraction(1, 10**9)
_SPARE_BITS = 48
# A box is halved this often at most; less often while it has no finite bounds.
_DEEPEST, _DEEPEST_WITHOUT_BOUNDS = 100, 24
# If a root cannot be enclosed on so small a fraction of the range, it is probably near a fold
# (where two solutions merge). Solving is slow there, so it is charged extra.
_NARROW, _COST_NEAR_A_FOLD = 1 / 50, 100_000


class _Examined(NamedTuple):
    """Bounds on a box, the ball at its centre, and balls for the slopes on it."""

    low: Any
    high: Any
    centre: Ball
    slopes: list[Ball]


class RangeSearch:
    """Narrows the bounds of `expr` on a box by branch and bound. They are valid at every step.

    A box counts as unbounded if one of the `guards` has no finite bounds on it.
    """

    def __init__(
        self,
        prover: Prover,
        expr: sympy.Expr,
        ranges: Mapping[sympy.Symbol, tuple[Fraction, Fraction]],
        digits: int,
        guards: Sequence[sympy.Expr],
    ) -> None:
        self.prover, self.expr, self.names = prover, expr, list(ranges)
        self.whole: Box = tuple(ranges.values())
        self.share, self.bits = Fraction(1, 2 * 10**digits), bits_for(digits) + _SPARE_BITS
        self.examine = functools.cache(self._examine)
        self.guards, self.scale = guards, Fraction(0)
        self.hardest = self.whole
        self.may_jump = any(root.system.may_jump for root in expr.atoms(SystemRoot))
        self.slopes: list[sympy.Expr] = []
        with contextlib.suppress(UnprovableError):  # Subdivision alone still gives bounds.
            self.slopes = [slope(expr, name) for name in self.names]

    @property
    def boxes(self) -> int:
        return self.examine.cache_info().currsize

    def _value(self, expr: sympy.Expr, box: Box) -> Ball:
        known = {name: balls.ball(*ends) for name, ends in zip(self.names, box, strict=True)}
        self.prover.is_on_a_range = any(low < high for low, high in box)
        return self.prover.value(expr, known, self.bits)

    def _examine(self, box: Box) -> _Examined:
        middle = tuple(((low + high) / 2,) * 2 for low, high in box)
        with balls.precision(self.bits + 32):
            direct = self._value(self.expr, box)
            if not all(self._value(guard, box).is_finite() for guard in self.guards):
                direct = NAN
            centre = direct if middle == box else self._value(self.expr, middle)
            (low, high), slopes = balls.ends(direct), []
            if direct.is_finite() and self.slopes and middle != box:
                pairs = list(zip(self.slopes, box, strict=True))
                slopes = [self._slope(f, box) if a < b else balls.arb(0) for f, (a, b) in pairs]
                steps = (balls.ball((a - b) / 2, (b - a) / 2) for a, b in box)
                moved = centre + sum(s * step for s, step in zip(slopes, steps, strict=True))
                low, high = max(low, balls.ends(moved)[0]), min(high, balls.ends(moved)[1])
            if centre.is_finite():
                self.scale = max(self.scale, abs(balls.midpoint(centre)))
        return _Examined(low, high, centre, slopes)

    def _slope(self, formula: sympy.Expr, box: Box) -> Ball:
        try:
            return self._value(formula, box)
        except UnprovableError:
            return NAN

    def _lowest_face(self, box: Box, sign: int) -> Box:
        """Where a slope keeps its sign, the least value lies at one end."""
        while (slopes := self.examine(box).slopes) and all(s.is_finite() for s in slopes):
            face = tuple(
                (a, a) if sign * s >= 0 else (b, b) if sign * s <= 0 else (a, b)
                for s, (a, b) in zip(slopes, box, strict=True)
            )
            if face == box:
                break
            box = face
        return box

    def least(self, sign: int, work_to_leave: int) -> tuple[Any, bool]:
        """A lower bound of sign × the formula, and whether it is as tight as was asked."""
        heap: list[tuple[Any, int, Box]] = []
        order, attained = itertools.count(), math.inf

        def push(box: Box, known_bound: Any) -> None:
            nonlocal attained
            found = self.examine(box := self._lowest_face(box, sign))
            with balls.precision(self.bits + 32):
                attained = min(attained, balls.ends(sign * found.centre)[1])
            bound = max(known_bound, found.low if sign > 0 else -found.high)
            # Among unbounded boxes the newest comes first, so that a pole is found quickly.
            heapq.heappush(heap, (bound, -next(order), box))

        push(self.whole, -math.inf)
        for corner in itertools.product(*self.whole):  # An extreme often lies at one.
            with balls.precision(self.bits + 32), contextlib.suppress(UnprovableError):
                value = self.examine(tuple((x, x) for x in corner)).centre
                attained = min(attained, balls.ends(sign * value)[1])
        while True:
            bound, _, box = heapq.heappop(heap)
            is_bounded = bound > -math.inf and attained < math.inf
            size: Any = max(abs(attained), self.scale * _NEGLIGIBLE)
            if is_bounded and attained - bound <= self.share * size:
                return bound, True
            depth = _DEEPEST if bound > -math.inf else _DEEPEST_WITHOUT_BOUNDS
            shares: list[Any] = [
                (b - a) / (last - first) if first < last else 0
                for (a, b), (first, last) in zip(box, self.whole, strict=True)
            ]
            if self.prover.budget.left <= work_to_leave or all(x * 2**depth < 1 for x in shares):
                self.hardest = box
                return bound, False
            if bound == -math.inf and self.may_jump and max(shares) < _NARROW:
                self.prover.budget.left -= _COST_NEAR_A_FOLD
            k = shares.index(max(shares))
            low, high = box[k]
            for half in ((low, (low + high) / 2), ((low + high) / 2, high)):
                push((*box[:k], half, *box[k + 1 :]), bound)
