"""Ranges of parameters, and the points at which a formula is tried in them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import sympy

from theorykit import limits
from theorykit.errors import InputError
from theorykit.formulas.symbols import substitute, symbol
from theorykit.reading.numbers import exact, named_values

Point = dict[str, sympy.Expr]

_ROUND = tuple(map(sympy.Rational, (1, 2, -1, 0.5, -0.5, 0)))
_NEAR_END = 1e-3
# An irrational shift keeps the points away from round values.
_OFF_ROUND = math.sqrt(0.2)
# An infinite range is tried out to about this many times the size of its finite end.
_REACH = 30
_MOST_CELLS, _SLICES, _FEWEST_A_VALUE = 64, 20, 3
# Points are placed in float64.
_LARGEST_CUT = 1e100


@dataclass(frozen=True)
class _Interval:
    low: sympy.Expr
    high: sympy.Expr

    def holds(self, value: sympy.Expr) -> bool:
        return bool(self.low < value < self.high)

    def pieces(self, cuts: Iterable[sympy.Expr]) -> list[_Interval]:
        ends = [self.low, *sorted(set(filter(self.holds, cuts))), self.high]
        return [_Interval(*pair) for pair in itertools.pairwise(ends)]

    def slices(self) -> list[_Interval]:
        """Equal parts of a finite interval, so that any tenth of it holds a whole one."""
        width = self.high - self.low
        cuts = (self.low + width * k / _SLICES for k in range(1, _SLICES))
        return self.pieces(cuts) if width.is_finite else []

    def at(self, share: float, *, by_ratio: bool) -> sympy.Expr:
        """A short decimal, `share` of the way along; `by_ratio` spaces many decades evenly."""
        low, high = float(self.low), float(self.high)
        if math.isinf(low) and math.isinf(high):
            value = math.sinh((2 * share - 1) * math.asinh(_REACH))
        elif math.isinf(low) or math.isinf(high):
            end, direction = (low, 1) if math.isinf(high) else (high, -1)
            value = end + direction * max(abs(end), 1) * math.sinh(share * math.asinh(_REACH))
        elif by_ratio and low * high > 0:
            value = low * (high / low) ** share
        else:
            value = low + share * (high - low)
        spacing = min(value - low, high - value, abs(value) or 1)
        if not spacing > 1e-12 * abs(value):
            return self.low + sympy.Rational(f"{share:.4f}") * (self.high - self.low)
        return sympy.Rational(repr(round(value, 3 - math.floor(math.log10(spacing)))))


@dataclass(frozen=True)
class ParameterRanges:
    """Each parameter has an open interval or a list of values, unless it is `missing`."""

    intervals: Mapping[str, _Interval]
    choices: Mapping[str, tuple[sympy.Expr, ...]]
    missing: tuple[str, ...]

    @staticmethod
    def of(over: object, names: Sequence[str]) -> ParameterRanges:
        """Read the option `over`, for these parameters."""
        if not isinstance(over, Mapping | None):
            raise InputError("over must be a dict of ranges, as in over={'a': (0, 5)}.")
        intervals, choices = {}, {}
        given = named_values(over, {})
        for name, item in given.items():
            if name not in names:
                have = ", ".join(names) or "none"
                raise InputError(f"over has {name}, which neither side has. Their names: {have}.")
            many = item if isinstance(item, Iterable) and not isinstance(item, str) else [item]
            items = itertools.islice(many, limits.VERIFIED_POINTS + 1)
            values = tuple(exact(value, name) for value in items)
            if not values or any(value.free_symbols for value in values):
                raise InputError(f"The range of {name} must hold numbers, as in (0, 5).")
            if not (isinstance(item, tuple | list) and len(values) == 2):
                choices[name] = tuple(sorted(values))
            elif values[0] < values[1]:
                intervals[name] = _Interval(*values)
            else:
                raise InputError(f"The range of {name} is empty. Give it as (low, high).")
        if math.prod(map(len, choices.values())) > limits.VERIFIED_POINTS:
            raise InputError(f"over lists more than {limits.VERIFIED_POINTS:,} points. Give fewer.")
        return ParameterRanges(
            intervals, choices, tuple(name for name in names if name not in given)
        )

    def assumptions(self) -> Point:
        """What a proof may use: fixed values, and the signs that the intervals imply."""
        known = {name: values[0] for name, values in self.choices.items() if len(values) == 1}
        for name, interval in self.intervals.items():
            if interval.low >= 0 or interval.high <= 0:
                known[name] = symbol(name, positive=True) * (1 if interval.low >= 0 else -1)
        return known

    def is_special(self, point: Point) -> bool:
        """Whether the point was picked for a round value in an interval."""
        return any(point[name] in _ROUND for name in self.intervals)

    def points(self, count: int, gaps: Sequence[sympy.Expr] = ()) -> list[Point]:
        """At least `count` points, the simplest first.

        For each listed value they meet each sign of a parameter, each side of a zero of `gaps`,
        and each twentieth of an interval.
        """
        from scipy.stats.qmc import Halton

        listed = list(itertools.product(*self.choices.values()))
        if not self.intervals:
            return [dict(zip(self.choices, values, strict=True)) for values in listed]
        # Each listed value meets every point, so fewer of these are taken when there are many.
        total = min(count, max(_FEWEST_A_VALUE, limits.VERIFIED_POINTS // len(listed)))
        dimension = len(self.intervals)
        spread = (Halton(max(dimension, 1), scramble=False).random(total) + _OFF_ROUND) % 1
        corners = itertools.product((1 - _NEAR_END, _NEAR_END), repeat=dimension)
        shares = [*itertools.islice(corners, total // 3), *spread.clip(_NEAR_END, 1 - _NEAR_END)]
        intervals = self.intervals.values()
        rows = [
            [
                interval.at(float(share), by_ratio=index % 2 == 1)
                for interval, share in zip(intervals, row, strict=False)
            ]
            for index, row in enumerate(shares)
        ]
        rounds = zip(*([x for x in _ROUND if i.holds(x)] for i in intervals), strict=False)
        chosen = [*itertools.islice(rounds, total // 4), *rows][:total]
        names, points = [*self.intervals, *self.choices], []
        for values in listed:
            fixed = dict(zip(self.choices, values, strict=True))
            more = self._in_cells_missed_by(chosen, [substitute(gap, fixed) for gap in gaps])
            for rank, row in enumerate([*chosen, *more]):
                points.append((rank, dict(zip(names, [*row, *values], strict=True))))
        return [point for _, point in sorted(points, key=lambda ranked: ranked[0])]

    def _in_cells_missed_by(
        self, rows: Sequence[Sequence[sympy.Expr]], gaps: Sequence[sympy.Expr]
    ) -> list[list[sympy.Expr]]:
        pieces = [interval.pieces(_cuts(name, gaps)) for name, interval in self.intervals.items()]
        added = [
            [piece.at(_OFF_ROUND, by_ratio=False) for piece in cell]
            for cell in itertools.islice(itertools.product(*pieces), _MOST_CELLS)
            if not any(all(map(_Interval.holds, cell, row)) for row in rows)
        ]
        for axis, interval in enumerate(self.intervals.values() if len(rows) >= _SLICES else ()):
            for index, piece in enumerate(interval.slices()):
                if not any(piece.holds(row[axis]) for row in (*rows, *added)):
                    added.append([*rows[-1 - index]])
                    added[-1][axis] = piece.at(_OFF_ROUND, by_ratio=False)
        return added


def _cuts(name: str, gaps: Sequence[sympy.Expr]) -> list[sympy.Expr]:
    """0, and as fractions the zeros of the gaps that are linear or quadratic in `name` alone."""
    zeros = []
    for gap in gaps:
        if [s.name for s in gap.free_symbols] == [name] and _is_at_most_quadratic(gap):
            zeros += sympy.roots(gap, *gap.free_symbols)
    real = [x if x.is_Rational else sympy.Rational(x.evalf(30)) for x in zeros if x.is_real]
    return [sympy.S.Zero, *(x for x in real if 1 / _LARGEST_CUT < abs(x) < _LARGEST_CUT)]


def _is_at_most_quadratic(gap: sympy.Expr) -> bool:
    # Asking for the degree would expand (a + 1)^9000.
    return bool(gap.is_polynomial()) and gap.diff(*gap.free_symbols, 3, simplify=False) == 0
