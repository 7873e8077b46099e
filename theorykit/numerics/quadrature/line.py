"""The integral of an expression over the real line, with an estimate of its error.

`Rules.heaviest_first` is the one loop that refines panels to many digits. Boxes in the plane,
Hermite coefficients and τ use it too. Batches of integrals have their loop in `halving`.

Each error estimate is the full difference from a coarser rule, never an extrapolation from it. The
two rules have different nodes, so that an oscillation cannot be aliased in the same way on both.
"""

from __future__ import annotations

import functools
import heapq
import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import sympy

from theorykit.errors import ConvergenceError
from theorykit.formulas import structure
from theorykit.formulas.number_types import Array, Context, Number
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.quadrature.ranges import constant
from theorykit.numerics.quadrature.rules import legendre_rule, tanh_sinh_rule
from theorykit.numerics.quadrature.samples import Work, power_of_two, refined_sample
from theorykit.numerics.quadrature.survey import LinePanel, Survey, survey
from theorykit.numerics.quadrature.vectors import Vector, log_size, log_sum

_GUARD_BITS = 20
GAUSS_COUNTS = (6, 8, 12, 16, 20, 24, 32, 40, 48, 64, 80, 96, 128, 160, 192, 256, 320, 384, 512)
_TRUSTED_BITS = 16
_DEEPEST_T = 14
# Steps shrink by at least this ratio, which is far from any simple fraction.
_FINER = 0.9137
_Ends = tuple[float, float]


class Sum(NamedTuple):
    """A quadrature sum, with log2 of its error and of the sum of the sizes of its terms.

    For several integrands at once, `value` is an array, and the two logs are the largest.
    """

    value: Number
    error: float
    size: float


def working_context(expr: sympy.Expr, bits: int) -> Context:
    """The precision at which the nodes can resolve what the constants of `expr` describe."""
    return context(bits + _GUARD_BITS + 2 * max(structure.detail_bits(expr) - 4, 0))


def integrate_line(expr: sympy.Expr, bits: int, work: Work | None = None) -> Approximation:
    """The integral of `expr`, in normal form, to about 2^-bits of ∫|expr|, which must be finite."""
    ctx = working_context(expr, bits)
    if (parity := structure.parity(expr)) < 0:
        return Approximation(ctx.zero, ctx.zero)
    plan = survey(expr, ctx, bits + 4, from_zero=parity > 0)
    rules = Rules(ctx, plan.scale - bits, work or Work(), bits)
    total = rules.trapezoid(plan, is_even=parity > 0 and structure.is_smooth(expr))
    value, error, _ = total or rules.heaviest_first(plan.panels, rules.panel)
    error = power_of_two(log_sum([error, plan.omitted]), ctx)
    return Approximation(ctx.ldexp(value, parity), ctx.ldexp(error, parity))


def is_one_bump(plan: Survey) -> bool:
    """Whether the panels join up, with one formula that is analytic on all of them."""
    return not any(panel.is_singular for panel in plan.panels) and all(
        left.formula == right.formula and left.stretch.high == right.stretch.low
        for left, right in itertools.pairwise(plan.panels)
    )


class Rules:
    """The quadrature rules, each refined until its error is below 2^tolerance.

    The tolerance rises if a sum turns out to be more than `bits` above it. A subclass integrates
    many functions at once by overriding `terms`, `summed` and `gap`.
    """

    def __init__(self, ctx: Context, tolerance: float, work: Work, bits: float = math.inf) -> None:
        self.ctx, self.tolerance, self.work, self.bits = ctx, tolerance, work, bits

    def heaviest_first(
        self, parts: Iterable[Any], attempt: Callable[[Any], Sum | list[Any]]
    ) -> Sum:
        """The total over panels or boxes; `attempt` gives the sum of one, or its smaller parts.

        The parts are taken in order of mass. The survey may underestimate the total, so each large
        sum raises the tolerance for the remaining parts.
        """
        order = itertools.count()
        heap = sorted((-self.mass(part), next(order), part) for part in parts)
        sums = [Sum(0, -math.inf, -math.inf)]
        while heap and -heap[0][0] > self.tolerance - 4:
            result = attempt(heapq.heappop(heap)[2])
            if isinstance(result, Sum):
                sums.append(result)
                if result.error < result.size - _TRUSTED_BITS:
                    self.tolerance = max(self.tolerance, result.size - self.bits - 4)
            else:
                for part in result:
                    heapq.heappush(heap, (-self.mass(part), next(order), part))
        values, errors, sizes = zip(*sums, strict=True)
        size, left_out = log_sum(sizes), (-entry[0] for entry in heap)
        error = log_sum([*errors, *left_out, size + math.log2(len(sums)) - self.ctx.prec])
        return Sum(sum(values), error, size)

    def mass(self, part: Any) -> float:
        """log2 of about the most that a panel or box can add."""
        return part.mass

    def summed(self, terms: Vector) -> Sum:
        return Sum(*terms.total(self.ctx), log_sum(terms.sizes) - 1)

    def term_sizes(self, terms: Vector) -> Array:
        """log2 of the most that each term can add to a sum."""
        return np.maximum(terms.sizes, terms.errors)

    def gap(self, fine: Sum, coarse: Sum) -> float:
        """log2 of the largest difference."""
        return max(map(log_size, np.atleast_1d(fine.value - coarse.value)))

    def gauss_counts(self, wanted_bits: float, width: Number) -> list[int]:
        """The numbers of nodes to try on a panel, rising."""
        return [n for n in GAUSS_COUNTS if n >= min(wanted_bits / 5, GAUSS_COUNTS[-3])]

    def settled(self, fine: Sum, coarse: Sum) -> Sum | None:
        """`fine` with its error, if `coarse` agrees with it, and not only because both are tiny."""
        gap = self.gap(fine, coarse)
        noise = log_sum([fine.error, coarse.error]) + 1
        enough = max(self.tolerance, fine.size - self.ctx.prec + 8)
        if gap <= noise + 1 or gap <= min(enough, fine.size - _TRUSTED_BITS):
            return fine._replace(error=log_sum([gap, noise]))
        return None

    def until_settled(
        self, rule: Callable[[int], Sum], mass: float, width: Number = 0
    ) -> Sum | None:
        """Gauss-Legendre sums of rising order. None if halving the panel would be cheaper."""
        counts = self.gauss_counts(min(mass - self.tolerance, self.ctx.prec), width)
        if len(counts) < 2:
            return None
        coarse = rule(counts[0])
        for count in counts[1:5]:
            fine = rule(count)
            if result := self.settled(fine, coarse):
                return result
            if 2.2 * (fine.size - self.gap(fine, coarse)) < fine.size - self.tolerance:
                break
            coarse = fine
        return None

    def terms(
        self,
        formula: sympy.Expr,
        offsets: Vector,
        weights: Vector,
        origin: sympy.Expr | None = None,
        *,
        evenly_spaced: bool = False,
    ) -> Vector:
        allowed = self.tolerance - weights.sizes - math.log2(len(offsets)) - 2
        values = refined_sample(
            formula, origin, offsets, allowed, self.work, evenly_spaced=evenly_spaced
        )
        return values * weights

    def panel(self, panel: LinePanel) -> Sum | list[LinePanel]:
        result = self._tanh_sinh(panel) if panel.is_singular else self._gauss(panel)
        return result or panel.halves(self.ctx)

    def _gauss(self, panel: LinePanel) -> Sum | None:
        bits, (low, high) = self.ctx.prec, panel.stretch
        centre, radius = (Vector.of([x / 2], bits) for x in (low + high, high - low))
        # Rounding the nodes matters on a panel that is much shorter than its distance from 0.
        blur = log_size(panel.stretch.largest / (high - low)) + 6 - bits

        def rule(count: int) -> Sum:
            nodes, weights = legendre_rule(count, bits)
            total = self.summed(
                self.terms(panel.formula, centre + radius * nodes, radius * weights)
            )
            return total._replace(error=log_sum([total.error, total.size + blur]))

        return self.until_settled(rule, panel.mass, high - low)

    def _tanh_sinh(self, panel: LinePanel) -> Sum | None:
        """For a panel with one singular end, which may be at infinity."""
        ctx, (low, high) = self.ctx, panel.stretch
        pole, other = (panel.poles[0], high) if panel.poles[1] is None else (panel.poles[1], low)
        assert pole is not None
        span = other if pole.is_infinite else other - constant(pole, context(2 * ctx.prec)).value
        reach, length = Vector.of([span], ctx.prec), Vector.of([abs(span)], ctx.prec)

        def terms(t: Vector, step: Vector) -> Vector:
            nodes, slopes = tanh_sinh_rule(t)
            weights = length * step * slopes
            if pole.is_infinite:
                return self.terms(panel.formula, reach * nodes**-1, weights * nodes**-2)
            return self.terms(panel.formula, reach * nodes, weights, pole)

        first = math.log(ctx.prec)
        for last in np.arange(math.ceil(first) - 1, _DEEPEST_T, 0.5):
            end = self.summed(terms(*(Vector.multiples([1], x, ctx.prec) for x in (last, 1.0))))
            if max(end.size, end.error) < self.tolerance - 12:
                return self._uniform(terms, (-first, last), 1 / 6, 40 * ctx.prec)
        raise ConvergenceError(
            f"{structure.shown(panel.formula)} is so nearly divergent that its integral converges "
            "too slowly to give digits."
        )

    def trapezoid(self, plan: Survey, *, is_even: bool) -> Sum | None:
        """The trapezoid rule for one analytic formula that decays at both ends, or None.

        It is not used if a panel is very short. If `is_even`, the panels may cover only x ≥ 0.
        """
        panels, bits = plan.panels, self.ctx.prec
        if not panels or not is_one_bump(plan):
            return None
        ends = float(panels[0].stretch.low), float(panels[-1].stretch.high)
        step = float(min(panel.stretch.width for panel in panels)) / 9.3
        if step < max(-ends[0], ends[1], 1e-90) * 2**-30:
            return None
        affordable = len(panels) * bits * max(1, bits / 400)
        terms_at = functools.partial(self.terms, panels[0].formula, evenly_spaced=True)
        return self._uniform(terms_at, ends, step, affordable, is_half=is_even and not ends[0])

    def _uniform(
        self,
        terms_at: Callable[[Vector, Vector], Vector],
        ends: _Ends,
        step: float,
        most: float,
        *,
        is_half: bool = False,
    ) -> Sum | None:
        """The trapezoid rule on at most `most` nodes, for terms that vanish at both ends.

        If it `is_half` of an even integrand, the node at 0 counts half.
        """
        (low, high), bits = ends, self.ctx.prec
        sums: list[tuple[float, Sum]] = []
        while (high - low) / step < most:
            indices = range(math.floor(low / step), math.ceil(high / step) + 1)
            terms = terms_at(*(Vector.multiples(k, step, bits) for k in (indices, [1])))
            sizes = self.term_sizes(terms) - math.log2(step)
            if (beyond := max(sizes[-1 if is_half else 0], sizes[-1]) + 1) > self.tolerance + 4:
                return None
            if is_half:
                terms = terms.updated(slice(1), terms[:1].doubled(-1))
            fine = self.summed(terms)
            fine = fine._replace(error=log_sum([fine.error, beyond]))
            if sums and (result := self.settled(fine, sums[-1][1])):
                return result
            if len(large := np.flatnonzero(sizes > self.tolerance - 8)):
                low = low if is_half else max(low, (indices[large[0]] - 1.5) * step)
                high = min(high, (indices[large[-1]] + 1.5) * step)
            sums.append((step, fine))
            step = self._next_step(sums)
        return None

    def _next_step(self, sums: list[tuple[float, Sum]]) -> float:
        """The step at which a trapezoid rule should reach the tolerance, from how it has converged.

        For an analytic integrand, the bits gained grow at least in proportion to 1/step.
        """
        step, last = sums[-1]
        gains = [(1 / h, last.size - self.gap(total, last)) for h, total in sums[-3:-1]]
        if len(gains) < 2 or gains[1][1] < max(gains[0][1], 4) + 1:
            return step * _FINER**5
        (before, earlier), (density, gained) = gains
        rate = (gained - earlier) / (density - before)
        needed = density + 1.02 * (last.size - self.tolerance + 2 - gained) / rate
        return min(max(1 / max(needed, density), step / 8), step * _FINER)
