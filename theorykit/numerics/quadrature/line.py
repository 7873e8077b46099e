"""The integral of an expression over the real line, with an estimate of its error.

Every estimate is the full difference from a coarser rule, never an extrapolation from it.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import sympy

from theorykit.errors import ConvergenceError
from theorykit.formulas.mpmath_form import Context, Number
from theorykit.numerics.precision import Ball, context
from theorykit.numerics.quadrature import forms
from theorykit.numerics.quadrature.ranges import Range, constant
from theorykit.numerics.quadrature.rules import gauss_legendre, tanh_sinh
from theorykit.numerics.quadrature.samples import Samples, log_size, log_sizes, log_sum, sample
from theorykit.numerics.quadrature.survey import Panel, Survey, survey

_GUARD_BITS = 24
_MOST_BITS = 60_000
# In units of one elementary function at a few hundred bits; about 20 seconds.
_MOST_WORK = 4_000_000
_GAUSS_COUNTS = (8, 12, 16, 24, 32, 40, 48, 64, 80, 96, 128, 160, 192, 256, 320, 384, 512)
_TRUSTED_BITS = 16
_DEEPEST_T = 12


class Sum(NamedTuple):
    """A quadrature sum, with log2 of its error and of the sum of the sizes of its terms."""

    value: Number
    error: float
    size: float


class Work:
    """A count of evaluations, weighted by their cost, so that no integral runs for minutes."""

    def __init__(self, allowed: float = _MOST_WORK) -> None:
        self.left = allowed

    def spend(self, formula: sympy.Expr, count: int, bits: int) -> None:
        cost = sum(_cost(part) for part in forms.varying_parts(formula))
        self.left -= count * cost * (1 + (bits / 450) ** 1.8)
        if self.left < 0:
            raise ConvergenceError(
                f"Integrating {forms.shown(formula)} with {bits * 3 // 10} digits takes more work "
                "than is allowed. Ask for fewer digits, or estimate the value by simulation."
            )


def _cost(part: sympy.Basic) -> float:
    if not part.is_Function:
        return len(part.args) / 5
    if isinstance(part, sympy.erf | sympy.erfc):
        return 8
    is_elementary = type(part).__module__.startswith("sympy.functions.elementary")
    return 1 if is_elementary else 100


def integrate_line(
    expr: sympy.Expr, bits: int, *, stretch: Range | None = None, work: Work | None = None
) -> Ball:
    """The integral of `expr`, in normal form, to about 2^-bits of the integral of |expr|."""
    ctx = context(bits + _GUARD_BITS + 2 * max(forms.detail_bits(expr) - 4, 0))
    plan = survey(expr, ctx, bits + 4, stretch and Range(*map(ctx.convert, stretch)))
    rules = _Rules(ctx, plan.scale - bits, work or Work())
    total = rules.trapezoid(plan) or rules.total(map(rules.panel, plan.panels))
    return Ball(total.value, power_of_two(log_sum([total.error, plan.omitted]), ctx))


def power_of_two(exponent: float, ctx: Context) -> Number:
    """The number whose log2 is at least `exponent`."""
    if math.isinf(exponent):
        return ctx.inf if exponent > 0 else ctx.zero
    return ctx.ldexp(1, math.ceil(exponent))


class _Rules:
    """The three rules, each refined until its error is below 2^tolerance."""

    def __init__(self, ctx: Context, tolerance: float, work: Work) -> None:
        self.ctx, self.tolerance, self.work = ctx, tolerance, work

    def total(self, parts: Iterable[Sum]) -> Sum:
        values, errors, sizes = zip(Sum(self.ctx.zero, -math.inf, -math.inf), *parts, strict=True)
        size = log_sum(sizes)
        return Sum(self.ctx.fsum(values), log_sum([*errors, size - self.ctx.prec]), size)

    def panel(self, panel: Panel) -> Sum:
        if panel.mass <= self.tolerance - 4:
            return Sum(self.ctx.zero, panel.mass, -math.inf)
        result = self._tanh_sinh(panel) if panel.is_singular else self._gauss(panel)
        return result or self.total(map(self.panel, panel.halves(self.ctx)))

    def _settled(self, fine: Sum, coarse: Sum, beyond: float = -math.inf) -> Sum | None:
        """`fine` with its error, if `coarse` agrees with it, and not only because both are tiny."""
        gap = log_size(fine.value - coarse.value)
        noise = log_sum([fine.error, coarse.error, beyond]) + 2
        enough = max(self.tolerance, fine.size - self.ctx.prec + 8)
        if gap <= noise or gap <= min(enough, fine.size - _TRUSTED_BITS):
            return fine._replace(error=log_sum([gap, noise]))
        return None

    def _values(
        self, formula: sympy.Expr, origin: sympy.Expr | None, offsets: list[Number], needed: object
    ) -> Samples:
        """Samples at origin + offset, redone with more bits where their error is above `needed`."""
        ctx = self.ctx
        result = self._sample(formula, origin, offsets, ctx)
        while len(bad := np.flatnonzero(result.errors > np.maximum(needed, self._noise(result)))):
            if 2 * ctx.prec > _MOST_BITS:
                break
            ctx = context(2 * ctx.prec)
            again = self._sample(formula, origin, [ctx.convert(offsets[i]) for i in bad], ctx)
            result.sizes[bad], result.errors[bad] = again.sizes, again.errors
            for index, value in zip(bad, again.values, strict=True):
                result.values[index] = value
        return result

    def _noise(self, samples: Samples) -> object:
        return samples.sizes - self.ctx.prec + _GUARD_BITS

    def _sample(
        self, formula: sympy.Expr, origin: sympy.Expr | None, offsets: list[Number], ctx: Context
    ) -> Samples:
        self.work.spend(formula, len(offsets), ctx.prec)
        if not origin:
            return sample(formula, offsets, ctx)
        start, error = constant(origin, ctx)
        points = [start + offset for offset in offsets]
        errors = np.logaddexp2(log_sizes(points) - ctx.prec, log_size(error))
        return sample(formula, points, ctx, errors)

    def _sum(
        self,
        formula: sympy.Expr,
        offsets: list[Number],
        weights: Sequence[Number],
        origin: sympy.Expr | None = None,
    ) -> Sum:
        logs = log_sizes(weights)
        needed = self.tolerance - logs - math.log2(len(weights)) - 2
        values, sizes, errors = self._values(formula, origin, offsets, needed)
        size = log_sum(sizes + logs) - 1
        error = log_sum([log_sum(errors + logs), size + 3 - self.ctx.prec])
        return Sum(self.ctx.fdot(weights, values), error, size)

    def _gauss(self, panel: Panel) -> Sum | None:
        ctx, (low, high) = self.ctx, panel.stretch
        centre, radius = (low + high) / 2, (high - low) / 2
        wanted = min(panel.mass - self.tolerance, ctx.prec)
        counts = [n for n in _GAUSS_COUNTS if n >= min(wanted / 6, _GAUSS_COUNTS[-3])]
        coarse = None
        for count, following in itertools.pairwise([*counts[:5], 0]):
            nodes, weights = gauss_legendre(count, ctx)
            points = [ctx.fadd(centre, radius * x, exact=True) for x in nodes]
            fine = self._sum(panel.formula, points, [radius * w for w in weights])
            if coarse:
                if result := self._settled(fine, coarse):
                    # The ends are rounded, which matters on a panel much shorter than its distance.
                    moved = fine.size + log_size(panel.stretch.largest / radius) + 2 - ctx.prec
                    return result._replace(error=log_sum([result.error, moved]))
                gained = fine.size - log_size(fine.value - coarse.value)
                if not following or 2.2 * gained < fine.size - self.tolerance:
                    break
            coarse = fine
        return None

    def _tanh_sinh(self, panel: Panel) -> Sum | None:
        """For a panel with one singular end, which may be at infinity."""
        ctx = self.ctx
        is_infinite = ctx.isinf(panel.stretch.width)
        first = -math.ceil(math.log(ctx.prec))
        terms = [self._end_sum(panel, [t], 0) for t in range(first, 1)]
        for last in range(1, _DEEPEST_T + 1):
            terms.append(self._end_sum(panel, [last], 0))
            if last > 2 and max(terms[-1].size, terms[-1].error) < self.tolerance - 4:
                break
        else:
            raise ConvergenceError(
                f"{forms.shown(panel.formula)} is so nearly divergent that its integral converges "
                "too slowly to give digits."
            )
        coarse, beyond = self.total(terms), log_sum([terms[0].size, terms[-1].size])
        for level in range(1, math.ceil(math.log2(ctx.prec)) + (3 if is_infinite else 0)):
            indices = range((first << level) + 1, last << level, 2)
            fine = self.total([_halved(coarse), self._end_sum(panel, indices, level)])
            if level > 3 and (result := self._settled(fine, coarse, beyond)):
                return result
            coarse = fine
        return Sum(coarse.value, math.inf, coarse.size) if is_infinite else None

    def _end_sum(self, panel: Panel, indices: Iterable[int], level: int) -> Sum:
        ctx, (low, high) = self.ctx, panel.stretch
        nodes = [tanh_sinh(index, level, ctx) for index in indices]
        if ctx.isinf(high - low):
            start = high if ctx.isinf(low) else low
            weights = [ctx.ldexp(abs(start) * w / x**2, -level) for x, w in nodes]
            return self._sum(panel.formula, [start / x for x, _ in nodes], weights)
        pole, other = (panel.poles[0], high) if panel.poles[1] is None else (panel.poles[1], low)
        reach = other - constant(pole, context(2 * ctx.prec)).value
        weights = [ctx.ldexp(abs(reach) * w, -level) for _, w in nodes]
        return self._sum(panel.formula, [reach * x for x, _ in nodes], weights, pole)

    def trapezoid(self, plan: Survey) -> Sum | None:
        """For one analytic formula that dies away at both ends, if no panel is very short."""
        panels, ctx = plan.panels, self.ctx
        if not panels or not _is_one_bump(plan):
            return None
        low, high = panels[0].stretch.low, panels[-1].stretch.high
        step = min(panel.stretch.width for panel in panels) / ctx.sqrt(30)
        affordable = len(panels) * ctx.prec * max(1, ctx.prec / 400)
        formula, ends = panels[0].formula, [low, high]
        beyond = log_sum(self._values(formula, None, ends, math.inf).sizes) + log_size(high - low)
        if beyond > self.tolerance + 8:
            return None
        while (high - low) / step < affordable:
            step = ctx.mpf(float(step))
            indices = range(int(low / step), int(high / step) + 1)
            even, odd = (
                self._sum(formula, [step * k for k in half], [step] * len(half))
                for half in (indices[::2], indices[1::2])
            )
            fine = self.total([even, odd])
            if result := self._settled(fine, self.total([even, even]), beyond):
                return result
            gained = max(fine.size - log_size(even.value - odd.value), 1)
            step *= min(max(0.93 * gained / (fine.size - self.tolerance), 1 / 12), 0.8)
        return None


def _halved(total: Sum) -> Sum:
    return Sum(total.value / 2, total.error - 1, total.size - 1)


def _is_one_bump(plan: Survey) -> bool:
    return not any(panel.is_singular for panel in plan.panels) and all(
        left.formula == right.formula and left.stretch.high == right.stretch.low
        for left, right in itertools.pairwise(plan.panels)
    )
