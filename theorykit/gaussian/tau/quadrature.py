"""τ and dτ/dκ at a number, as one integral over x of (σ*(x) − G(κx))² and of its derivative.

G is known only as a polynomial on each cell. `integrate_line` needs a formula to choose its panels,
so here they are laid out along the cells, and then refined by the same `Rules`.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.errors import ConvergenceError
from theorykit.formulas.mpmath_form import to_mpmath
from theorykit.formulas.number_types import Array, Context, Number
from theorykit.formulas.symbols import Z
from theorykit.gaussian.tau.smoothing import RADIUS, cell
from theorykit.means import integration
from theorykit.means.mean import mean
from theorykit.numerics.budget import Budget
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.precision import Approximation
from theorykit.numerics.quadrature.line import Rules, Sum
from theorykit.numerics.quadrature.rules import legendre_rule
from theorykit.numerics.quadrature.samples import Work, power_of_two
from theorykit.numerics.quadrature.vectors import log_size, log_sum

_WIDEST_PANEL = 3
_MOST_PANELS = 4_000
# What is summed on a panel: τ, its slope, σ*², and how far the error of G moves the first two.
_TAU, _SLOPE, _ENERGY, _DRIFT = range(4)


@cached(64)
def value_and_slope(
    student: sympy.Expr, teacher: sympy.Expr, kept: sympy.Expr, kappa: sympy.Expr, ctx: Context
) -> tuple[Approximation, Approximation]:
    """τ and dτ/dκ, for `kept` = s > 0."""
    energy = approximate(mean(teacher**2), ctx)
    integral = _Integral(student, teacher, kept, kappa, ctx)
    sums, error = integral.total(energy.value)
    # If the panels have missed a feature of the teacher, their sum for E σ*² is wrong too.
    missed = abs(sums[_ENERGY] - energy.value) + energy.error
    error += 4 * missed + 2 * sums[_DRIFT]
    return Approximation(sums[_TAU], error), Approximation(sums[_SLOPE], error)


class _Panel(NamedTuple):
    low: Number
    high: Number
    # Nothing is known of the mass beforehand, so no panel is skipped.
    mass: float = math.inf


class _Integral:
    def __init__(
        self,
        student: sympy.Expr,
        teacher: sympy.Expr,
        kept: sympy.Expr,
        kappa: sympy.Expr,
        ctx: Context,
    ) -> None:
        self.ctx, self.teacher = ctx, to_mpmath(teacher, [Z], ctx)
        self.cell = functools.partial(cell, student, kept, ctx=ctx)
        self.kept, self.rate = (approximate(x, ctx).value for x in (kept, kappa / kept))
        self.kinks = [approximate(x, ctx).value for x in integration.breakpoints(teacher, Z)]
        self.panels = Budget(_MOST_PANELS)

    def total(self, scale: Number) -> tuple[Array, Number]:
        """Sum panels outwards from 0 on each side, until they and the density are negligible."""
        ctx, sums, error = self.ctx, np.zeros(4, dtype=object), self.ctx.zero
        reach = ctx.sqrt(2 * ctx.prec * ctx.ln2)
        for side in (1, -1):
            for inner, outer in itertools.pairwise(self._edges(side)):
                tolerance = (scale + sums[_TAU]) * ctx.eps
                rules = Rules(ctx, log_size(tolerance) + 4, Work())
                attempt = functools.partial(self._attempt, rules)
                part, spread, _ = rules.heaviest_first([_Panel(*sorted((inner, outer)))], attempt)
                sums, error = sums + part, error + power_of_two(spread, ctx)
                average = sum(abs(part)) / abs(outer - inner)
                if abs(outer) > reach and average <= tolerance:
                    error += average
                    break
        return sums, error + 64 * ctx.eps * sum(abs(sums))

    def _edges(self, side: int) -> Iterator[Number]:
        """The ends of the panels: G's cell borders, the teacher's kinks, and cuts in wide gaps."""
        edge, borders = self.ctx.zero, (RADIUS * k / abs(self.rate) for k in itertools.count(1, 2))
        border = next(borders)
        while True:
            yield side * edge
            kinks = (side * kink for kink in self.kinks if side * kink > edge)
            edge = min(border, edge + _WIDEST_PANEL, *kinks)
            border = next(borders) if edge == border else border

    def _attempt(self, rules: Rules, panel: _Panel) -> Sum | list[_Panel]:
        if not self.panels.allows(1):
            raise ConvergenceError("tau takes more work than is allowed. Ask for fewer digits.")
        low, high, middle = panel.low, panel.high, (panel.low + panel.high) / 2
        # Where the density is small, a panel needs fewer correct bits.
        bits = max(self.ctx.prec - int(min(abs(low), abs(high)) ** 2 / 2), 32)
        found = rules.until_settled(functools.partial(self._sum, low, high), rules.tolerance + bits)
        return found or [_Panel(low, middle), _Panel(middle, high)]

    def _sum(self, low: Number, high: Number, count: int) -> Sum:
        values = self._panel(low, high, count)
        size = log_size(sum(abs(values)))
        return Sum(values, log_sum([log_size(values[_DRIFT]), size - self.ctx.prec]), size)

    def _panel(self, low: Number, high: Number, count: int) -> Array:
        ctx, centre, radius = self.ctx, (low + high) / 2, (high - low) / 2
        index = int(ctx.nint(self.rate * centre / (2 * RADIUS)))
        piece, sums = self.cell(index), [ctx.zero] * 4
        for node, weight in _rule(count, ctx):
            x = centre + radius * node
            weight *= ctx.exp(x * x / -2)
            target = self.teacher(x)
            fit, rise = piece.value_and_slope(self.rate * x - 2 * RADIUS * index, ctx)
            miss = fit - target
            sums[_TAU] += weight * miss * miss
            sums[_SLOPE] += weight * miss * rise * x
            sums[_ENERGY] += weight * target * target
            sums[_DRIFT] += weight * (abs(miss) + abs(rise))
        sums[_SLOPE] *= 2 / self.kept
        sums[_DRIFT] *= piece.error * (1 + (abs(centre) + radius) / self.kept)
        return np.array(sums) * (radius / ctx.sqrt(2 * ctx.pi))


@cached(256)
def _rule(count: int, ctx: Context) -> list[tuple[Number, Number]]:
    return list(zip(*(part.numbers(ctx) for part in legendre_rule(count, ctx.prec)), strict=True))
