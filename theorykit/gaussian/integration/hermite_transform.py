"""Many Hermite coefficients from one set of samples of the function.

By Cramér's inequality |h_k(z)| φ(z) < exp(−z²/4) for every k. So the panels that resolve
f(z) exp(−z²/4) serve every coefficient, and one estimate of the absolute error covers them all.
As for a single integral, that estimate is the full difference from a coarser rule.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import sympy

from theorykit.errors import ConvergenceError
from theorykit.formulas import structure
from theorykit.formulas.mpmath_form import Context, Number
from theorykit.formulas.structure import X
from theorykit.formulas.symbols import Z
from theorykit.gaussian.integration.hermite_recurrence import envelope_bits, hermite_sums, scale
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.quadrature.line import is_one_bump, working_context
from theorykit.numerics.quadrature.ranges import Range, Ranges, constant
from theorykit.numerics.quadrature.rules import legendre_rule, tanh_sinh_rule
from theorykit.numerics.quadrature.samples import (
    Work,
    constant_vector,
    power_of_two,
    refined_sample,
)
from theorykit.numerics.quadrature.survey import Panel, Survey, survey
from theorykit.numerics.quadrature.vectors import Vector, log_size, log_sum

_LOG2_E = math.log2(math.e)
_GUARD_BITS = 4
# The sums are whole numbers, in a unit this many bits below the tolerance.
_UNIT_BITS = 24
_GAUSS_COUNTS = (16, 24, 32, 48, 64, 80, 96, 128, 160, 192, 256, 320, 384, 512)
_FINER = 0.95
_BISECTIONS = 4
# From this precision on a trial grid is dear, and the spacing is found with far fewer bits.
_MANY_BITS, _TRIAL_BITS = 1_200, 640
# In units of about one microsecond.
_MOST_RECURRENCE = 30_000_000


class Budget:
    """The work that is left, which all the passes for one request share."""

    def __init__(self) -> None:
        self.sampling = Work()
        self._left = float(_MOST_RECURRENCE)

    def spend(self, nodes: int, degrees: range, ctx: Context) -> None:
        self._left -= nodes * len(degrees) * (0.3 + ctx.prec / 800)
        if self._left < 0:
            raise ConvergenceError(
                f"{degrees.stop} Hermite coefficients, with {ctx.dps} working digits, "
                "take more work than is allowed. Ask for fewer coefficients or fewer digits."
            )


def transform(
    expr: sympy.Expr,
    degrees: range,
    bits: int,
    budget: Budget | None = None,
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
    rules = _Pass(ctx, degrees, math.floor(plan.scale) - bits, budget or Budget())
    plan = rules.trimmed(plan)
    total = rules.trapezoid(plan, is_mirrored) or _total(map(rules.panel, plan.panels))
    error = power_of_two(log_sum([total.error, plan.omitted, rules.unit]) + 1, ctx)
    unit = ctx.ldexp(1 / ctx.sqrt(2 * ctx.pi), rules.unit)
    values = total.values + np.zeros(len(degrees), dtype=object)
    return [
        Approximation(x * unit * scale(k, ctx), error) for k, x in zip(degrees, values, strict=True)
    ]


def _enveloped(formula: sympy.Expr) -> sympy.Expr:
    return structure.merge_exponentials(formula * sympy.exp(-(X**2) / 4))


def _mass(plan: Survey) -> float:
    return log_sum([plan.omitted, *(panel.mass for panel in plan.panels)])


class _Sums(NamedTuple):
    """One quadrature sum for each degree, and log2 of the largest of their errors."""

    values: Any
    error: float


def _total(parts: Iterable[_Sums]) -> _Sums:
    values, errors = zip(_Sums(0, -math.inf), *parts, strict=True)
    return _Sums(sum(values), log_sum(errors))


class _Grid(NamedTuple):
    """Where the trapezoid rule samples `formula`. A mirrored one has the half from 0 up, twice."""

    formula: sympy.Expr
    low: float
    high: float
    is_mirrored: bool

    def indices(self, step: float) -> range:
        first = 0 if self.is_mirrored else math.ceil(self.low / step)
        return range(first, math.floor(self.high / step) + 1)


class _Pass:
    """The quadrature rules, each refined until the error at every degree is below 2^tolerance."""

    def __init__(self, ctx: Context, degrees: range, tolerance: int, budget: Budget) -> None:
        self.ctx, self.degrees, self.tolerance = ctx, degrees, tolerance
        self.unit = tolerance - _UNIT_BITS
        self.frequency = math.sqrt(degrees.stop)  # That of the fastest polynomial, near 0.
        self.budget = budget

    def trimmed(self, plan: Survey) -> Survey:
        """Without the panels so far out that every h_k φ is negligible on them."""
        masses = [panel.mass + self._damping(panel.stretch.smallest) for panel in plan.panels]
        kept = [p for p, mass in zip(plan.panels, masses, strict=True) if mass > self.tolerance - 4]
        left_out = [mass for mass in masses if mass <= self.tolerance - 4]
        return dataclasses.replace(plan, panels=kept, omitted=log_sum([plan.omitted, *left_out]))

    def _damping(self, distance: Number) -> float:
        """log2 of a bound on |h_k| exp(−z²/4) from `distance` on. Past its zeros |He_k| < |z|^k."""
        x, n = float(min(distance, 1e100)), self.degrees.stop
        if x <= 2 * self.frequency:
            return 0
        return min(0, (n * math.log(x) - math.lgamma(n + 1) / 2 - x * x / 4) * _LOG2_E)

    def _sums(
        self,
        formula: sympy.Expr,
        offsets: Vector,
        weights: Vector,
        origin: sympy.Expr | None = None,
    ) -> _Sums:
        """Σ weight × `formula` × exp(−x²/4) h_k(x), at x = origin + offset."""
        self.budget.spend(len(offsets), self.degrees, self.ctx)
        nodes = offsets + constant_vector(origin, offsets.bits) if origin else offsets
        reach = envelope_bits(nodes) + 1
        allowed = self.tolerance - reach - weights.sizes - math.log2(len(nodes)) - 2
        weighted = _enveloped(formula)
        terms = refined_sample(weighted, origin, offsets, allowed, self.budget.sampling) * weights
        # A rounded node moves each polynomial by its slope.
        blur = nodes.errors + math.log2(2 * self.frequency + 64)
        error = log_sum(np.logaddexp2(terms.errors, terms.sizes + blur) + reach)
        values = hermite_sums(nodes, terms, self.degrees, self.unit)
        return _Sums(values, log_sum([error, self.unit + 1]))

    def _gap(self, fine: _Sums, coarse: _Sums) -> float:
        return max(abs(fine.values - coarse.values)).bit_length() + self.unit

    def _settled(self, fine: _Sums, coarse: _Sums) -> _Sums | None:
        gap, noise = self._gap(fine, coarse), log_sum([fine.error, coarse.error]) + 2
        is_settled = gap <= max(noise, self.tolerance)
        return _Sums(fine.values, log_sum([gap, noise])) if is_settled else None

    def panel(self, panel: Panel) -> _Sums:
        mass = panel.mass + self._damping(panel.stretch.smallest)
        if mass <= self.tolerance - 4:
            return _Sums(0, mass)
        result = self._tanh_sinh(panel) if panel.is_singular else self._gauss(panel, mass)
        return result or _total(map(self.panel, panel.halves(self.ctx)))

    def _gauss(self, panel: Panel, mass: float) -> _Sums | None:
        ctx, (low, high) = self.ctx, panel.stretch
        centre, radius = (Vector.of([x / 2], ctx.prec) for x in (low + high, high - low))
        # The ends are rounded, which matters on a panel much shorter than its distance from 0.
        blur = mass + log_size(panel.stretch.largest / (high - low)) + 2 - ctx.prec
        wanted = min(min(mass - self.tolerance, ctx.prec) / 5, _GAUSS_COUNTS[-4])
        counts = [n for n in _GAUSS_COUNTS if n >= wanted + 0.4 * self.frequency * (high - low)]
        coarse = None
        for count in counts[:3]:
            nodes, weights = legendre_rule(count, ctx.prec)
            values, error = self._sums(panel.formula, centre + radius * nodes, radius * weights)
            fine = _Sums(values, log_sum([error, blur]))
            if coarse and (result := self._settled(fine, coarse)):
                return result
            coarse = fine
        return None

    def _tanh_sinh(self, panel: Panel) -> _Sums | None:
        """For a panel with one singular end."""
        ctx, (low, high) = self.ctx, panel.stretch
        if (high - low) * self.frequency > 16:
            return None
        pole, other = (panel.poles[0], high) if panel.poles[1] is None else (panel.poles[1], low)
        span = other - constant(pole, context(2 * ctx.prec)).value
        reach, length = (Vector.of([x], ctx.prec) for x in (span, abs(span)))

        def sums(indices: range, level: int) -> _Sums:
            nodes, slopes = tanh_sinh_rule(Vector.multiples(indices, 2.0**-level, ctx.prec))
            return self._sums(panel.formula, reach * nodes, length.doubled(-level) * slopes, pole)

        # With f² integrable, a stretch of length ε holds at most about √ε of the mass.
        last = math.ceil(math.log(2 * ctx.prec))
        coarse = sums(range(-last, last + 1), 0)
        for level in range(1, math.ceil(math.log2(ctx.prec)) + 1):
            added = sums(range(1 - (last << level), last << level, 2), level)
            fine = _total([_Sums(coarse.values >> 1, coarse.error), added])
            if level > 3 and (result := self._settled(fine, coarse)):
                return result
            coarse = fine
        return None

    def _drawn_in(self, panel: Panel, end: float) -> float:
        """An outer end of a panel, moved in while the rest is negligible at every degree."""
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

    def trapezoid(self, plan: Survey, is_mirrored: bool) -> _Sums | None:
        """For one analytic formula that dies away at both ends, if no panel is very short.

        The two grids that are compared are not nested, so that no wave can hide from both.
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

        grid = _Grid(formula, low, high, is_mirrored)
        affordable = 2 * len(panels) * bits * max(1, bits / 400) + (high - low) * self.frequency
        margin = 48 / shortest
        if bits > _MANY_BITS:
            margin = self._foreseen_margin(grid, plan.scale, margin)
        while (high - low) / (step := self._step(margin)) < affordable:
            # Both grids must be within the budget, or the first would be work in vain.
            count = 2 * len(grid.indices(step))
            Work(self.budget.sampling.left).spend(_enveloped(formula), count, bits)
            fine, coarse = self._on_two_grids(grid, step)
            if result := self._settled(fine, coarse):
                return _Sums(
                    result.values, log_sum([result.error, log_sum(sizes) + 2, self.tolerance - 4])
                )
            gained = max(plan.scale - self._gap(fine, coarse), 1)
            margin *= min(max(1.05 * (plan.scale - self.tolerance) / gained, 1.25), 12)
        return None

    def _step(self, margin: float) -> float:
        """That of a grid whose frequency lies `margin` above that of the polynomials."""
        return _short(2 * math.pi / (self.frequency + margin))

    def _on_two_grids(self, grid: _Grid, step: float) -> tuple[_Sums, _Sums]:
        """The sums with a slightly shorter step, and with this one."""

        def sums(step: float) -> _Sums:
            indices = grid.indices(step)
            counts = [2 if grid.is_mirrored and index else 1 for index in indices]
            nodes, weights = (Vector.multiples(n, step, self.ctx.prec) for n in (indices, counts))
            return self._sums(grid.formula, nodes, weights)

        return sums(_short(step * _FINER)), sums(step)

    def _foreseen_margin(self, grid: _Grid, scale: float, margin: float) -> float:
        """Near a pole the right bits grow in step with the margin. If faster, keep `margin`."""
        tolerance = math.floor(scale) - _TRIAL_BITS
        trial = _Pass(context(_TRIAL_BITS + 64), self.degrees[:2], tolerance, self.budget)

        def right_bits(margin: float) -> float:
            return scale - trial._gap(*trial._on_two_grids(grid, trial._step(margin)))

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
