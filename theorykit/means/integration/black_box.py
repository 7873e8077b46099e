"""The Gaussian mean of a Python function whose formula is unknown.

Panels are halved until the last Chebyshev coefficients on each are negligible. The nodes include
the ends of a panel, so every kink and jump is seen. A spike between two nodes can be missed.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from theorykit.caching import cached
from theorykit.errors import ConvergenceError, InputError
from theorykit.formulas.number_types import Array, Context, Number
from theorykit.numerics.precision import Approximation

# Limits of |z| to try. The density underflows just past 37; the smaller limits are for functions
# that overflow sooner.
REACHES = (37, 24, 16, 12, 10)
_FINE_REACH, _FINE_PANELS_A_UNIT = 6, 4
_LAST_COEFFICIENTS = 6
_MOST_CALLS = 250_000
# To detect poles, panels are halved until f itself (without the density) has this relative
# accuracy.
_WATCHED = 1e-4
_TOWERING = 100


class UndefinedPointError(InputError):
    """The function has no finite value at `point`, maybe only because float64 `overflows`."""

    def __init__(self, message: str, point: float = 0, overflows: bool = False) -> None:
        super().__init__(message)
        self.point, self.overflows = point, overflows


class _ChebyshevPanel(NamedTuple):
    low: Number
    high: Number
    value: Number
    error: Number
    mass: Number
    # Of f without the density: the largest |f|, the distance from a polynomial, and the median |f|
    # on the original panel.
    peak: Number
    roughness: Number
    usual: Number


def opaque_mean(
    function: Callable[[Array], Array], cuts: Sequence[Number], ctx: Context
) -> Approximation:
    """E function(z), from arrays of the numbers of `ctx`, which may be mpmath's float context."""
    farthest: float = np.inf
    for reach in REACHES:
        if reach < farthest:
            try:
                return _Quadrature(function, ctx).mean(reach, cuts)
            except UndefinedPointError as error:
                if not error.overflows:
                    raise
                farthest, reason = abs(error.point), error
    raise ConvergenceError(
        f"{reason} There is a pole, or float64 overflows on the way. Give the function as a "
        "formula, which has no such limit."
    )


class _Quadrature:
    def __init__(self, function: Callable[[Array], Array], ctx: Context) -> None:
        self.function, self.ctx = function, ctx
        self.nodes, self.weights, self.last = _rule(ctx)
        self.exp = np.exp if self.nodes.dtype == float else np.frompyfunc(ctx.exp, 1, 1)

    def mean(self, reach: int, cuts: Sequence[Number]) -> Approximation:
        ctx = self.ctx
        fine = np.arange(-_FINE_REACH, _FINE_REACH, 1 / _FINE_PANELS_A_UNIT).tolist()
        grid = map(ctx.mpf, [*range(-reach, reach + 1), *fine])
        edges = sorted({*grid, *(cut for cut in cuts if abs(cut) < reach)})
        first = [self._panel(low, high) for low, high in itertools.pairwise(edges)]
        panels = self._refined(first)
        mass = ctx.fsum(panel.mass for panel in panels)
        beyond = reach * max(first[0].mass, first[-1].mass)
        if beyond > mass / 1000:
            raise ConvergenceError(
                f"At |z| = {reach} the function still grows about as fast as the density falls, so "
                "its mean may be infinite. Give it as a formula, whose growth can be examined."
            )
        error = ctx.fsum(panel.error for panel in panels) + beyond + 4 * ctx.eps * mass
        root = ctx.sqrt(2 * ctx.pi)
        return Approximation(ctx.fsum(panel.value for panel in panels) / root, error / root)

    def _refined(self, first: list[_ChebyshevPanel]) -> list[_ChebyshevPanel]:
        order, eps = itertools.count(), self.ctx.eps
        mass = sum(panel.mass for panel in first)
        finished: list[_ChebyshevPanel] = []
        heap: list[tuple[bool, Number, int, _ChebyshevPanel]] = []

        def queue(panel: _ChebyshevPanel) -> None:
            usual = max(panel.usual, mass)
            is_watched = (
                min(panel.roughness, panel.peak * (panel.high - panel.low)) > _WATCHED * usual
            )
            heapq.heappush(heap, (not is_watched, -panel.error, next(order), panel))

        for panel in first:
            queue(panel)
        for _ in range(_MOST_CALLS // (2 * len(self.nodes))):
            # The error of panels too short to halve limits the accuracy, so stop well below it.
            enough = max(2 * eps * mass, sum(panel.error for panel in finished) / _TOWERING)
            if not heap or (heap[0][0] and -heap[0][1] <= enough):
                break
            panel = heapq.heappop(heap)[-1]
            halves = self._halves(panel)
            if not halves:
                finished.append(self._unsplittable(panel, max(panel.usual, mass)))
            mass += sum(half.mass for half in halves) - (panel.mass if halves else 0)
            for half in halves:
                queue(half)
        if heap and not heap[0][0]:
            raise _pole_error(heap[0][-1], "has poles, or varies too fast to be followed")
        return [*finished, *(entry[-1] for entry in heap)]

    def _halves(self, panel: _ChebyshevPanel) -> list[_ChebyshevPanel]:
        low, high, eps = panel.low, panel.high, self.ctx.eps
        if high - low < max(abs(low) * eps * 256, eps**12):
            return []
        middle = (low + high) / 2
        try:
            return [self._panel(*ends, panel.usual) for ends in ((low, middle), (middle, high))]
        except UndefinedPointError:
            if high - low > eps**0.5:
                raise
            return []  # A node has met the singular point itself.

    def _unsplittable(self, panel: _ChebyshevPanel, usual: Number) -> _ChebyshevPanel:
        if panel.peak * (panel.high - panel.low) > usual / _TOWERING:
            raise _pole_error(panel, "has a pole, so its mean may be infinite")
        # Most of the mass of a singularity can lie between the nodes.
        is_singular = panel.peak > _TOWERING * usual
        return panel._replace(error=panel.error + _TOWERING * panel.mass) if is_singular else panel

    def _panel(self, low: Number, high: Number, usual: Number = None) -> _ChebyshevPanel:
        radius = (high - low) / 2
        x = self.nodes * radius + (low + high) / 2
        # The ends are moved just inside, because a jump or a singular point may sit on them.
        nudge = min(2 * self.ctx.eps * max(abs(low), abs(high)), radius)
        x[0], x[-1] = low + nudge, high - nudge
        values = self.function(x)
        terms, sizes = values * self.exp(x * x / -2) * radius, np.abs(values)
        error, roughness = (np.abs(self.last @ row).sum() for row in (terms, values))
        usual = sorted(sizes)[len(sizes) // 2] if usual is None else usual
        value, mass = self.weights @ terms, self.weights @ np.abs(terms)
        return _ChebyshevPanel(low, high, value, 2 * error, mass, sizes.max(), roughness, usual)


def _pole_error(panel: _ChebyshevPanel, what: str) -> ConvergenceError:
    return ConvergenceError(
        f"Near z = {round(float(panel.low), 9) + 0:g} the function {what}. Give it as a formula, "
        "whose singular points can be examined."
    )


@cached(16)
def _rule(ctx: Context) -> tuple[Array, Array, Array]:
    """Clenshaw-Curtis nodes and weights, and the rows that give the last Chebyshev coefficients.

    The degree is odd, so the middle of a panel, a likely place for a singularity, is no node.
    """
    degree = max(31, ctx.prec // 3 | 1)
    cosines = np.array([ctx.cos(ctx.pi * k / degree) for k in range(2 * degree)])
    index = np.arange(degree + 1)
    transform = cosines[np.outer(index, index) % (2 * degree)] * 2 / degree
    transform[:, [0, -1]] /= 2
    integrals = np.array([ctx.mpf(2 if k else 1) / (1 - k * k) for k in range(0, degree, 2)])
    return -cosines[: degree + 1], integrals @ transform[::2], transform[-_LAST_COEFFICIENTS:]
