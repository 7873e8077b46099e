"""Many Hermite coefficients from one set of samples of the function.

By Cramér's inequality |h_k(z)| φ(z) < exp(−z²/4) for every k. So the panels that resolve
f(z) exp(−z²/4) serve every coefficient, and one estimate of the absolute error covers them all.
As for a single integral, that estimate is the full difference from a coarser rule.
"""

from __future__ import annotations

import dataclasses
import math
from typing import NamedTuple

import numpy as np
import sympy

from theorykit.errors import ConvergenceError
from theorykit.formulas import structure
from theorykit.formulas.number_types import Array, Context, Number
from theorykit.formulas.structure import X
from theorykit.formulas.symbols import Z
from theorykit.means.integration.hermite_recurrence import envelope_bits, hermite_sums, scale
from theorykit.numerics.budget import Budget
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.quadrature.line import (
    GAUSS_COUNTS,
    Rules,
    Sum,
    is_one_bump,
    working_context,
)
from theorykit.numerics.quadrature.ranges import Range, Ranges
from theorykit.numerics.quadrature.samples import (
    Work,
    constant_vector,
    power_of_two,
    refined_sample,
)
from theorykit.numerics.quadrature.survey import LinePanel, Survey, survey
from theorykit.numerics.quadrature.vectors import Vector, log_size, log_sum

_LOG2_E = math.log2(math.e)
_GUARD_BITS = 4
# The sums are whole numbers, in a unit this many bits below the tolerance.
_UNIT_BITS = 24
_LEAST_NODES = 16
_FINER = 0.95
_BISECTIONS = 4
# Above _MANY_BITS a failed grid is expensive, so the step is first estimated with _TRIAL_BITS.
_MANY_BITS, _TRIAL_BITS = 1_200, 640
# In units of about one microsecond.
_MOST_RECURRENCE = 30_000_000


class TransformBudget:
    """The work that is left, which all the passes for one request share."""

    def __init__(self) -> None:
        self.sampling = Work()
        self._recurrence = Budget(_MOST_RECURRENCE)

    def spend(self, nodes: int, degrees: range, ctx: Context) -> None:
        if not self._recurrence.allows(nodes * len(degrees) * (0.3 + ctx.prec / 800)):
            raise ConvergenceError(
                f"{degrees.stop} Hermite coefficients, with {ctx.dps} working digits, "
                "take more work than is allowed. Ask for fewer coefficients or fewer digits."
            )


def transform(
    expr: sympy.Expr,
    degrees: range,
    bits: int,
    budget: TransformBudget | None = None,
    *,
    parity: int | None = None,
) -> list[Approximation]:
    """E[expr h_k] at `degrees`, to about 2^-bits of the integral of |expr| exp(−z²/4).

    If `parity` says that `expr` is even (0) or odd (1), half the line is enough.
    """
    is_mirrored = degrees.step == 2 and parity == degrees.start % 2
    enveloped = _enveloped(structure.normal_form(expr.xreplace({Z: X})))
    ctx = working_context(enveloped, bits + _GUARD_BITS)
    plan = survey(enveloped, ctx, bits + 4)
    if not plan.panels or math.isinf(plan.scale):
        return [Approximation(ctx.zero, power_of_two(_mass(plan), ctx))] * len(degrees)
    rules = _Pass(ctx, degrees, math.floor(plan.scale) - bits, budget or TransformBudget())
    plan = rules.trimmed(plan)
    total = rules.on_a_grid(plan, is_mirrored) or rules.heaviest_first(plan.panels, rules.panel)
    error = power_of_two(log_sum([total.error, plan.omitted, rules.unit]) + 1, ctx)
    unit = ctx.ldexp(1 / ctx.sqrt(2 * ctx.pi), rules.unit)
    values = total.value + np.zeros(len(degrees), dtype=object)
    return [
        Approximation(x * unit * scale(k, ctx), error) for k, x in zip(degrees, values, strict=True)
    ]


def _enveloped(formula: sympy.Expr) -> sympy.Expr:
    return structure.merge_exponentials(formula * sympy.exp(-(X**2) / 4))


def _mass(plan: Survey) -> float:
    return log_sum([plan.omitted, *(panel.mass for panel in plan.panels)])


class _TrapezoidGrid(NamedTuple):
    """The formula and range of a trapezoid rule.

    If mirrored, only x ≥ 0 is sampled, and doubled.
    """

    formula: sympy.Expr
    low: float
    high: float
    is_mirrored: bool

    def indices(self, step: float) -> range:
        first = 0 if self.is_mirrored else math.ceil(self.low / step)
        return range(first, math.floor(self.high / step) + 1)


class _Pass(Rules):
    """`Rules` for all degrees at once. The sums are whole multiples of 2^unit."""

    def __init__(
        self, ctx: Context, degrees: range, tolerance: int, budget: TransformBudget
    ) -> None:
        super().__init__(ctx, tolerance, budget.sampling)
        self.degrees = degrees
        self.unit: int = tolerance - _UNIT_BITS
        self.frequency = math.sqrt(degrees.stop)  # The frequency of the highest h_k near 0.
        self.budget = budget

    def trimmed(self, plan: Survey) -> Survey:
        """Without the panels so far out that every h_k φ is negligible on them."""
        masses = list(map(self.mass, plan.panels))
        kept = [p for p, mass in zip(plan.panels, masses, strict=True) if mass > self.tolerance - 4]
        left_out = [mass for mass in masses if mass <= self.tolerance - 4]
        return dataclasses.replace(plan, panels=kept, omitted=log_sum([plan.omitted, *left_out]))

    def _damping(self, distance: Number) -> float:
        """log2 of a bound on |h_k| exp(−z²/4) from `distance` on. Past its zeros |He_k| < |z|^k."""
        x, n = float(min(distance, 1e100)), self.degrees.stop
        if x <= 2 * self.frequency:
            return 0
        return min(0, (n * math.log(x) - math.lgamma(n + 1) / 2 - x * x / 4) * _LOG2_E)

    def terms(
        self,
        formula: sympy.Expr,
        offsets: Vector,
        weights: Vector,
        origin: sympy.Expr | None = None,
        *,
        evenly_spaced: bool = False,
    ) -> Vector:
        """weight × `formula` × exp(−x²/4) at x = origin + offset. `summed` then adds the h_k."""
        self.budget.spend(len(offsets), self.degrees, self.ctx)
        self._nodes = offsets + constant_vector(origin, offsets.bits) if origin else offsets
        self._reach = envelope_bits(self._nodes) + 1
        allowed = self.tolerance - self._reach - weights.sizes - math.log2(len(offsets)) - 2
        return refined_sample(_enveloped(formula), origin, offsets, allowed, self.work) * weights

    def term_sizes(self, terms: Vector) -> Array:
        return super().term_sizes(terms) + self._reach

    def summed(self, terms: Vector) -> Sum:
        # The rounding error of a node changes h_k in proportion to its slope.
        blur = self._nodes.errors + math.log2(2 * self.frequency + 64)
        error = log_sum(np.logaddexp2(terms.errors, terms.sizes + blur) + self._reach)
        values = hermite_sums(self._nodes, terms, self.degrees, self.unit)
        return Sum(values, log_sum([error, self.unit + 1]), log_sum(terms.sizes + self._reach))

    def gap(self, fine: Sum, coarse: Sum) -> float:
        return max(abs(fine.value - coarse.value)).bit_length() + self.unit

    def gauss_counts(self, wanted_bits: float, width: Number) -> list[int]:
        least = min(wanted_bits / 5, GAUSS_COUNTS[-4]) + 0.4 * self.frequency * width
        return [n for n in GAUSS_COUNTS if n >= max(least, _LEAST_NODES)]

    def mass(self, part: LinePanel) -> float:
        return part.mass + self._damping(part.stretch.smallest)

    def panel(self, panel: LinePanel) -> Sum | list[LinePanel]:
        is_too_wide = panel.is_singular and panel.stretch.width * self.frequency > 16
        return panel.halves(self.ctx) if is_too_wide else super().panel(panel)

    def _drawn_in(self, panel: LinePanel, end: float) -> float:
        """Move the outer end of a panel towards 0, while the part cut off is negligible."""
        ctx, inner = self.ctx, math.copysign(float(panel.stretch.smallest), end)
        for _ in range(_BISECTIONS if inner else 0):
            cut = (inner + end) / 2
            stretch = Range(*map(ctx.mpf, sorted([cut, end])))
            mass = log_size(Ranges(stretch, ctx)(panel.formula).largest * stretch.width)
            if mass + self._damping(stretch.smallest) < self.tolerance - 8:
                end = cut
            else:
                inner = cut
        return end

    def on_a_grid(self, plan: Survey, is_mirrored: bool) -> Sum | None:
        """The trapezoid rule for one analytic formula that decays at both ends, or None.

        It is not used if a panel is very short. The two grids that are compared are not nested, so
        an oscillation cannot be aliased in the same way on both.
        """
        panels, bits = plan.panels, self.ctx.prec
        if not panels or not is_one_bump(plan):
            return None
        formula, low, high = panels[0].formula, panels[0].stretch.low, panels[-1].stretch.high
        is_mirrored = is_mirrored and low < 0 < high
        high = self._drawn_in(panels[-1], float(high)) if high > 0 else float(high)
        low = self._drawn_in(panels[0], float(low)) if low < 0 and not is_mirrored else float(low)
        ends = self.ctx.mpf(low), self.ctx.mpf(high)
        at_ends = refined_sample(
            formula, None, Vector.of(ends, bits), self.unit, self.budget.sampling
        )
        sizes = np.maximum(at_ends.sizes, at_ends.errors) + [self._damping(abs(x)) for x in ends]
        shortest = float(min(panel.stretch.width for panel in panels))
        if log_sum(sizes) > self.tolerance or shortest < max(-low, high) * 2**-30:
            return None

        grid = _TrapezoidGrid(formula, low, high, is_mirrored)
        affordable = 2 * len(panels) * bits * max(1, bits / 400) + (high - low) * self.frequency
        margin = 48 / shortest
        if bits > _MANY_BITS:
            margin = self._foreseen_margin(grid, plan.scale, margin)
        while (high - low) / (step := self._step(margin)) < affordable:
            # Check first that the budget covers both grids, since one alone is useless.
            count = 2 * len(grid.indices(step))
            Work(self.budget.sampling.left).spend(_enveloped(formula), count, bits)
            fine, coarse = self._on_two_grids(grid, step)
            if result := self.settled(fine, coarse):
                error = log_sum([result.error, log_sum(sizes) + 2, self.tolerance - 4])
                return result._replace(error=error)
            gained = max(plan.scale - self.gap(fine, coarse), 1)
            margin *= min(max(1.05 * (plan.scale - self.tolerance) / gained, 1.25), 12)
        return None

    def _step(self, margin: float) -> float:
        """The step whose sampling frequency lies `margin` above that of the polynomials."""
        return _short(2 * math.pi / (self.frequency + margin))

    def _on_two_grids(self, grid: _TrapezoidGrid, step: float) -> tuple[Sum, Sum]:
        """The sums with a slightly shorter step, and with this one."""

        def sums(step: float) -> Sum:
            indices = grid.indices(step)
            counts = [2 if grid.is_mirrored and index else 1 for index in indices]
            nodes, weights = (Vector.multiples(n, step, self.ctx.prec) for n in (indices, counts))
            return self.summed(self.terms(grid.formula, nodes, weights))

        return sums(_short(step * _FINER)), sums(step)

    def _foreseen_margin(self, grid: _TrapezoidGrid, scale: float, margin: float) -> float:
        """Estimate the margin that reaches the tolerance, from two trials at low precision.

        If poles limit the convergence, the number of correct bits is linear in the margin and can
        be extrapolated. Otherwise `margin` is returned unchanged.
        """
        tolerance = math.floor(scale) - _TRIAL_BITS
        trial = _Pass(context(_TRIAL_BITS + 64), self.degrees[:2], tolerance, self.budget)

        def right_bits(margin: float) -> float:
            return scale - trial.gap(*trial._on_two_grids(grid, trial._step(margin)))

        for small in (3 * margin, margin, margin / 3):
            if (first := right_bits(small)) < _TRIAL_BITS / 4:
                second = right_bits(3 * small)
                if 2 * max(first, 1) < second < 4 * first:
                    return (
                        1.08 * small * (1 + 2 * (scale - self.tolerance - first) / (second - first))
                    )
        return margin


def _short(step: float) -> float:
    """Just below `step`. Its mantissa is a short prime, so two grids share few nodes."""
    mantissa, exponent = math.frexp(step)
    return math.ldexp(sympy.prevprime(int(mantissa * 1024)), exponent - 10)
