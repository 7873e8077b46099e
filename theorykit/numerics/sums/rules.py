"""Which terms of a sum to compute, and with what weights. The rules serve at any precision.

Plain: if the terms fall fast, those that matter are added one by one.

Stretched: the sum of f(k) over k is that of f(φ(v)) φ′(v) over v, if φ(v) = v for the first v and
f is smooth on the scale of φ′. Both differ from the integral of f by the same terms at 1. Here φ
soon grows exponentially, and in the end doubly so. As its rate falls, the rule tends to the plain
sum, so two rates that agree also test that f is smooth enough.

Faded: a wave times a smooth amplitude is cut off by a smooth window. What the window leaves out
cancels, but for a part that falls like exp(−width²).
"""

from __future__ import annotations

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.errors import ConvergenceError, DivergenceError
from theorykit.formulas.number_types import Array, Context, Number
from theorykit.numerics.precision import context
from theorykit.numerics.quadrature.vectors import Vector
from theorykit.numerics.sums.terms import FIRST_SURVEYED, Survey, Terms

# How far the sizes of the terms are examined one by one, and how many terms may then be computed.
MOST_EXAMINED, MOST_TERMS, MOST_TERMS_WITH_MEANS = 2_000_000, 100_000, 2_000
# With more terms than this, the stretched rule is quicker than the plain one.
_FEW_TERMS = 3_000
_MOST_HALVINGS = 5
# Past the last bend, each block of the stretched rule takes log k up by a factor e. After so many
# blocks the terms must fall at least like 1/(k log^(1 + _SLOWEST) k).
_VECTOR_BLOCKS, _SLOWEST = 12, 0.15
# A majorant holds only up to a factor, so this many more bits of it must be negligible.
_MARGIN_BITS = 16


class Total(NamedTuple):
    """A sum, an estimate of its error, and the sum of the sizes of its terms."""

    value: Number
    error: Number
    size: Number


def added(totals: Iterable[Total]) -> Total:
    return Total(*map(sum, zip(*totals, strict=True)))


class Adder(ABC):
    """Sums to about `bits` bits of their size, for each row of parameter values in `points`.

    A subclass computes the terms: in floats for many points at once, or precisely for one. All
    points share one rule, which must suit the hardest of them.
    """

    def __init__(self, bits: int, points: Array, eps: Number) -> None:
        self.bits, self.points, self.eps, self.ctx = bits, points, eps, context(bits + 32)

    @abstractmethod
    def exp(self, logs: Array) -> Number:
        """From a float for each point to the kind of number that a Total holds."""

    @abstractmethod
    def weighted(self, terms: Terms, indices: Vector | Array, weights: Vector | None) -> Total:
        """The terms at these indices, times the weights, added up. An array has whole indices."""

    @abstractmethod
    def converges(self, terms: Terms, formula: sympy.Expr) -> bool | None:
        """Whether the sum of |formula| is finite, for a regular formula in the index of `terms`."""

    def far_terms(self, terms: Terms, rule: list[tuple[Number, Number]]) -> list[Total]:
        """Each weighted term, at indices whose very exponents are long numbers."""
        raise ConvergenceError("it converges too slowly for floats")

    def finite(self, terms: Terms, count: int) -> Total:
        """The sum of the first `count` terms."""
        if count <= FIRST_SURVEYED:
            return self.weighted(terms, np.arange(1.0, count + 1), None)
        if count <= MOST_EXAMINED:
            kept, logs = self._significant(terms, count)
            if kept.sum() <= _FEW_TERMS or not terms.is_regular(terms.formula):
                return self._plain(terms, kept, logs)
        if terms.is_regular(terms.formula):
            # Each half starts at one end, and fades out between a quarter and three quarters.
            mirrored = terms.formula.xreplace({terms.index: count + 1 - terms.index})
            halves = terms, terms.with_formula(mirrored)
            try:
                surveys = (x.survey(self.points, count - count // 4) for x in halves)
                return added(map(self._stretched, halves, surveys, [count] * 2))
            except ConvergenceError:
                if count <= MOST_EXAMINED:
                    return self._plain(terms, kept, logs)
        raise _too_many(MOST_TERMS)

    def endless(self, terms: Terms) -> Total:
        """The sum of all terms."""
        is_regular = terms.is_regular(terms.formula)
        if terms.majorant is None and not is_regular:
            raise ConvergenceError(
                "no bound on its terms is known, so neither is whether it converges. A part that "
                "oscillates, or is a mean, must be a factor that grows at most like a power"
            )
        survey = terms.survey(self.points)
        count, tail = self.needed(terms, survey)
        is_few = count <= max(_FEW_TERMS, 2 * survey.last_turn) or not is_regular
        if count <= MOST_EXAMINED and is_few and self.converges(terms, terms.majorant):
            total = self._plain(terms, *self._significant(terms, int(count)), tail)
            # In floats a function of nearly 1 may have been rounded to 0, so test a true term too.
            last = self.weighted(terms, np.array([count]), None)
            if np.all(last.size * count <= total.size * self.eps) or not is_regular:
                return total._replace(error=total.error + (last.size + last.error) * count)
        if is_regular:
            self._require_convergence(terms, terms.formula, "its terms do not fall fast enough")
            return self._stretched(terms, survey)
        return self._oscillating(terms)

    def needed(self, terms: Terms, survey: Survey) -> tuple[float, Array]:
        """How many terms leave a negligible tail, and the logarithm of the majorant's sum there."""
        first = terms.log_bounds(np.arange(1.0, FIRST_SURVEYED + 1), self.points)
        is_small = survey.log_tails <= self._negligible(np.hstack([first, survey.log_bounds]))
        is_past = (survey.indices >= survey.last_turn) & is_small.all(axis=0)
        at = is_past.argmax()
        return survey.indices[at] if is_past.any() else math.inf, survey.log_tails[:, at]

    def _negligible(self, logs: Array) -> Array:
        largest = logs.max(axis=1, keepdims=True, where=logs < np.inf, initial=-np.inf)
        return largest - (self.bits + _MARGIN_BITS) * math.log(2)

    def _require_convergence(self, terms: Terms, formula: sympy.Expr, otherwise: str) -> None:
        if (verdict := self.converges(terms, formula)) is None:
            raise ConvergenceError("whether it converges could not be decided")
        if not verdict:
            raise DivergenceError(otherwise)

    def _significant(self, terms: Terms, count: int) -> tuple[Array, Array]:
        """Which of the first terms matter, and the logarithms of their bounds."""
        self.require_room(count)
        logs = terms.log_bounds(np.arange(1.0, count + 1), self.points)
        is_large = np.isinf(logs) | (logs > self._negligible(logs) - math.log(count))
        kept = np.array(is_large.any(axis=0))
        if terms.has_unknown_factor and not kept.all():
            kept[: terms.survey(self.points, max(count, 4 * FIRST_SURVEYED)).last_turn] = True
        return kept, logs

    def require_room(self, count: int) -> None:
        if len(self.points) > 1 and count * len(self.points) > MOST_EXAMINED:
            raise ConvergenceError("there are too many points at once")

    def _plain(
        self, terms: Terms, kept: Array, logs: Array, tail: Array | float = -math.inf
    ) -> Total:
        if kept.sum() > (most := MOST_TERMS_WITH_MEANS if terms.nodes else MOST_TERMS):
            raise _too_many(most)
        total = self.weighted(terms, np.flatnonzero(kept) + 1.0, None)
        bound, omitted = (
            np.logaddexp.reduce(logs[:, x], 1, initial=-np.inf) for x in (kept, ~kept)
        )
        omitted = np.logaddexp(omitted, tail)
        if terms.has_unknown_factor and not kept[-1]:
            last = self.weighted(terms, np.flatnonzero(kept)[-1:] + 1.0, None)
            total = total._replace(error=total.error + last.size * len(kept))
        # If the terms exceed their majorant by a factor, those left out are taken to do so too.
        share = omitted - np.where(bound > -np.inf, bound, 0)
        return total._replace(error=total.error + self.exp(omitted) + total.size * self.exp(share))

    def _oscillating(self, terms: Terms) -> Total:
        parts: tuple[sympy.Expr, ...] = (terms.formula,)
        if (amplitude := terms.as_wave()) is None:
            parts = sympy.Add.make_args(sympy.expand_mul(terms.formula, deep=False))
        if len(parts) > 1:
            regular = sympy.Add(*filter(terms.is_regular, parts))
            groups = [x for x in parts if not terms.is_regular(x)] + [regular] * (regular != 0)
            # Divergent parts may cancel, so only the convergence of all of them shows anything.
            try:
                return added(self.endless(terms.with_formula(x)) for x in groups)
            except DivergenceError:
                raise ConvergenceError(
                    "whether it converges is not known, since parts of it do not"
                ) from None
        if amplitude is None:
            raise ConvergenceError(
                "its terms fall slowly, and are not a smooth formula times (-1)^k, a sine or a "
                "cosine. With a mean inside they must fall about as fast as a geometric series"
            )
        j = terms.index
        slowest = amplitude.formula / ((j + 1) * sympy.log(j + 1))
        self._require_convergence(terms, slowest, "its terms do not tend to 0")
        return self._settled(self._faded(terms, amplitude.survey(self.points).last_turn))

    def _faded(self, terms: Terms, start: int) -> Iterator[Total]:
        length = self.bits
        while start + (length := 2 * length) <= MOST_TERMS:
            indices = np.arange(1.0, start + length + 1)
            places = Vector.from_floats(indices - start, self.ctx.prec)
            yield self.weighted(terms, indices, _window(places, length, self.bits, self.ctx))

    def _stretched(self, terms: Terms, survey: Survey, count: float = math.inf) -> Total:
        if survey.last_turn > MOST_TERMS:
            raise ConvergenceError(
                f"its terms turn or jump near number {survey.last_turn:.3g}, past the limit of "
                f"{MOST_TERMS:,}"
            )
        rates = (9 / self.bits / 2**halvings for halvings in range(_MOST_HALVINGS))
        return self._settled(self._at_rate(terms, survey, rate, count) for rate in rates)

    def _at_rate(self, terms: Terms, survey: Survey, rate: float, count: float) -> Total:
        """The stretched sum. With a finite `count`, it is that of the half at the first end."""
        totals = []
        start = survey.last_turn + math.ceil(math.log(2 * self.bits) / rate)
        speeding_up = math.ceil(math.log(survey.last_bend if count == math.inf else count)) + 2
        stretch = _Stretch(start, rate, speeding_up, self.ctx.prec)
        blocks = _VECTOR_BLOCKS + math.ceil(self.bits / _SLOWEST)
        edges = [start + math.ceil((speeding_up + k) / rate) for k in range(blocks)]
        for number, places in enumerate(itertools.starmap(range, itertools.pairwise([1, *edges]))):
            if count < math.inf:
                return self._half(terms, *stretch.vectors(places), int(count))
            if number < _VECTOR_BLOCKS:
                indices, weights = stretch.vectors(places)
                totals.append(self.weighted(terms, indices, weights))
                before, end = (
                    self.weighted(terms, indices[at], weights[at])
                    for at in (slice(-2, -1), slice(-1, None))
                )
                if not np.all(end.size <= before.size + before.error):
                    continue  # However small they are, terms that still rise may add up to much.
            else:
                found = self.far_terms(terms, stretch.far(places))
                totals.append(added(found))
                if not (end := found[-1]).size < found[0].size * (1 - _SLOWEST):
                    break
            if np.all((rest := end.size / (rate * _SLOWEST)) <= added(totals).size * self.eps):
                return added([*totals, Total(0, rest + end.error / rate, 0)])
        raise ConvergenceError("it converges too slowly to give digits")

    def _half(self, terms: Terms, indices: Vector, weights: Vector, count: int) -> Total:
        inside, margin = indices.floats() <= count - count // 4, count // 4
        window = _window(indices[inside] + -margin, count - 2 * margin, self.bits, self.ctx)
        return self.weighted(terms, indices[inside], weights[inside] * window)

    def _settled(self, totals: Iterable[Total]) -> Total:
        """The first of ever finer sums that agrees with the one before."""
        coarse = None
        for fine in totals:
            if coarse is not None:
                gap, noise = abs(fine.value - coarse.value), fine.error + coarse.error
                if np.all(gap <= 16 * self.eps * fine.size + noise):
                    return fine._replace(error=gap + noise)
            coarse = fine
        raise ConvergenceError("it does not settle, since its terms are not smooth enough")


def _too_many(most: int) -> ConvergenceError:
    return ConvergenceError(f"the terms that it needs one by one are past the limit of {most:,}")


class _Stretch(NamedTuple):
    """φ(v) and φ′(v), which leave v and 1 a little before `start`."""

    start: int
    rate: float
    speeding_up: int
    bits: int

    @cached(128)
    def vectors(self, places: range) -> tuple[Vector, Vector]:
        v, (start, rate, speeding_up, bits) = np.array(places), self
        # Earlier than this, φ(v) − v is far below any precision.
        y = Vector.multiples(np.maximum(v - start, -math.ceil(12 / rate)).tolist(), rate, bits)
        early, late = (-y).exp(), (y + -speeding_up).exp()
        growth = (y + -early + late).exp()
        indices = Vector.from_floats(v, bits) + growth * Vector.from_floats(rate, bits) ** -1
        return indices.exact(bits), growth * (early + late + 1) + 1

    @cached(1024)
    def far(self, places: range) -> list[tuple[Number, Number]]:
        """Where φ is too large for a Vector. Its logarithm has bits before the point, too."""
        ctx, rule = (
            context(self.bits + 64 * math.ceil((places.stop - self.start) * self.rate / 40)),
            [],
        )
        for y in (ctx.mpf(self.rate) * (v - self.start) for v in places):
            early, late = ctx.exp(-y), ctx.exp(y - self.speeding_up)
            growth = ctx.exp(y - early + late)
            rule.append((growth / self.rate, growth * (1 + early + late)))
        return rule


def _window(places: Vector, length: int, bits: int, ctx: Context) -> Vector:
    """Weights that fall from 1 at 0 to 0 at `length`. Those at x and length + 1 − x add up to 1."""
    steepness = 2 * ctx.sqrt(bits + _MARGIN_BITS) / length
    centre = ctx.mpf(length + 1) / 2
    weights = [
        ctx.erfc((x - centre) * steepness) / 2 if x > 0 else ctx.one for x in places.numbers(ctx)
    ]
    return Vector.of(weights, ctx.prec)
