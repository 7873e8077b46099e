"""Cutting the line into panels on which quadrature misses nothing, before any sampling.

Two rules can agree because both step over a narrow feature. So panels are halved until the argument
of every function varies little on each (the panel is then resolved), or until interval arithmetic
shows that the panel's mass, the integral of |f| over it, is negligible.
"""

from __future__ import annotations

import heapq
import itertools
import math
from dataclasses import dataclass, field, replace

import sympy
from sympy import Expr

from theorykit.errors import ConvergenceError
from theorykit.formulas import structure
from theorykit.formulas.floats import exact_value
from theorykit.formulas.functions import WAVES, record_of
from theorykit.formulas.number_types import Context, Number
from theorykit.numerics.quadrature.pieces import is_singular_at, pieces, stretch_of
from theorykit.numerics.quadrature.ranges import NotRealError, Range, Ranges, middle
from theorykit.numerics.quadrature.resolution import is_resolved
from theorykit.numerics.quadrature.vectors import log_size, log_sum

_CORE = 32
_FIRST_LOOK, _MOST_PANELS = 128, 8_192
_SLACK_BITS = 32


@dataclass(frozen=True)
class LinePanel:
    """A stretch of the line with the formula that holds on it.

    `poles` has, for each end, the exact point if the formula may be singular there (±oo too).
    `mass` is log2 of an estimate from above of the integral of |formula|.
    """

    formula: Expr
    stretch: Range
    poles: tuple[Expr | None, Expr | None] = (None, None)
    is_analytic: bool = True
    mass: float = math.inf
    ranges: Ranges | None = field(default=None, compare=False, repr=False)

    @property
    def is_singular(self) -> bool:
        return self.poles != (None, None)

    def halves(self, ctx: Context) -> list[LinePanel]:
        """The two panels that this one is cut into, with their masses."""
        low, high = self.stretch
        cut = middle(self.stretch, ctx)
        if not low < cut < high:
            raise too_fine(self.formula)
        return [
            _weighed(replace(self, stretch=Range(low, cut), poles=(self.poles[0], None)), ctx),
            _weighed(replace(self, stretch=Range(cut, high), poles=(None, self.poles[1])), ctx),
        ]


@dataclass(frozen=True)
class Survey:
    """The panels that matter, with log2 of the mass left out and of the rough size of the rest."""

    panels: list[LinePanel]
    omitted: float
    scale: float


def survey(expr: Expr, ctx: Context, bits: int, *, from_zero: bool = False) -> Survey:
    """Panels that hold all but 2^-bits of the integral of |expr| over the line or its half."""
    order = itertools.count()
    first = _first_panels(expr, ctx, from_zero)
    heap = [(-panel.mass, next(order), panel) for panel in (_weighed(p, ctx) for p in first)]
    heapq.heapify(heap)
    kept, scale, next_look = [], -math.inf, _FIRST_LOOK
    while heap and -heap[0][0] > scale - bits:
        panel = heapq.heappop(heap)[2]
        parts = _refined(panel, ctx)
        if parts is None:
            kept.append(panel)
            if panel.mass > scale + 4:
                scale = max(scale, _typical_mass(panel, ctx))
        for part in parts or ():
            heapq.heappush(heap, (-part.mass, next(order), part))
        if len(kept) + len(heap) > next_look:
            if next_look >= _MOST_PANELS or any(
                _is_hopeless(p, ctx, scale - bits) for *_, p in heap
            ):
                raise too_fine(expr)
            next_look *= 2
    kept.sort(key=lambda panel: panel.stretch.low)
    return Survey(kept, log_sum([panel.mass for _, _, panel in heap]), scale)


def too_fine(expr: Expr) -> ConvergenceError:
    """The error for an integrand that no affordable set of panels resolves."""
    return ConvergenceError(
        f"The integrand {structure.shown(expr)} oscillates too fast or has too many fine features "
        f"to be resolved within the limit of {_MOST_PANELS:,} intervals, so no digit can be "
        "vouched for. Estimate the value by simulation."
    )


def _is_hopeless(panel: LinePanel, ctx: Context, negligible: float) -> bool:
    """Whether the panel matters and would be unresolved even at the finest subdivision allowed."""
    low, width = panel.stretch.low, panel.stretch.width
    if not panel.is_analytic or ctx.isinf(width) or panel.mass <= negligible:
        return False
    for share in (0.43, 0.11, 0.89):
        start = low + width * share
        sliver = Ranges(Range(start, start + width / _MOST_PANELS), ctx)
        mass = log_size(Ranges.at(start, ctx)(panel.formula).smallest * width)
        if mass <= negligible or is_resolved(panel.formula, sliver):
            return False
    return True


def _first_panels(expr: Expr, ctx: Context, from_zero: bool) -> list[LinePanel]:
    far, core = ctx.ldexp(1, structure.far_bits(expr)), ctx.mpf(_CORE)
    ends = [*([ctx.zero] if from_zero else [ctx.ninf, -far, -core]), core, far, ctx.inf]
    return [LinePanel(expr, Range(*pair), is_analytic=False) for pair in itertools.pairwise(ends)]


def _weighed(panel: LinePanel, ctx: Context) -> LinePanel:
    stretch = panel.stretch
    if ctx.isinf(stretch.width):
        x = stretch.high if ctx.isinf(stretch.low) else stretch.low
        points = [x, x * 1.3, x * 1.7] if structure.is_periodic(panel.formula) else [x]
        return replace(panel, mass=_mass_near(points, abs(x), panel.formula, ctx))
    ranges = Ranges(stretch, ctx)
    try:
        mass = log_size(ranges(panel.formula).largest) + log_size(stretch.width)
    except NotRealError:
        if panel.is_analytic:
            raise
        mass = math.inf
    if mass == math.inf and _is_one_of_many_singular(panel):
        points = [stretch.low + stretch.width * share for share in (0.01, 0.37, 0.99)]
        mass = _mass_near(points, stretch.width, panel.formula, ctx)
    return replace(panel, mass=mass, ranges=ranges)


def _is_one_of_many_singular(panel: LinePanel) -> bool:
    """Whether this is a distant panel of a periodic formula, which may have endless poles.

    Its mass is then estimated from values between them.
    """
    stretch = panel.stretch
    is_far = stretch.smallest >= max(_CORE, stretch.width)
    return is_far and not panel.is_analytic and structure.is_periodic(panel.formula)


def _mass_near(points: list[Number], width: Number, formula: Expr, ctx: Context) -> float:
    size = max(Ranges.at(x, ctx)(formula).largest for x in points)
    return log_size(size) + log_size(width) + _SLACK_BITS


def _typical_mass(panel: LinePanel, ctx: Context) -> float:
    low, high = panel.stretch
    if ctx.isinf(high - low):
        return -math.inf
    size = log_size(Ranges.at(panel.stretch.typical.low, ctx)(panel.formula).largest)
    return size + log_size(high - low) - 2 if size < math.inf else -math.inf


def _refined(panel: LinePanel, ctx: Context) -> list[LinePanel] | None:
    """What to put in the place of a panel, or None if it is ready for quadrature."""
    stretch = panel.stretch
    if ctx.isinf(stretch.width):
        return None if panel.is_analytic else [_tail(panel, ctx)]
    if not panel.is_analytic:
        is_wide = stretch.width > max(2 * _CORE, stretch.smallest)
        return panel.halves(ctx) if is_wide else _opened(panel, ctx)
    if None not in panel.poles or _is_overrated(panel, ctx) or not _is_ready(panel, ctx):
        return panel.halves(ctx)
    return None


def _is_overrated(panel: LinePanel, ctx: Context) -> bool:
    """Whether interval arithmetic has overestimated the mass of a long, distant panel.

    That happens for ratios such as φ/Φ, and halving the panel cures it.
    """
    stretch = panel.stretch
    is_far_and_long = _CORE <= stretch.smallest < 8 * stretch.width
    return is_far_and_long and panel.mass > _typical_mass(panel, ctx) + _SLACK_BITS


def _opened(panel: LinePanel, ctx: Context) -> list[LinePanel]:
    parts = []
    for piece in pieces(panel.formula, *map(exact_value, panel.stretch)):
        low, high = (end if is_singular_at(piece.formula, end) else None for end in piece[1:])
        formula = structure.merge_exponentials(piece.formula)
        parts.append(_weighed(LinePanel(formula, stretch_of(piece, ctx), (low, high)), ctx))
    return parts


def _tail(panel: LinePanel, ctx: Context) -> LinePanel:
    """The panel that reaches infinity, for an integrand that decays only like a power."""
    is_left = ctx.isinf(panel.stretch.low)
    start = exact_value(panel.stretch.high if is_left else panel.stretch.low)
    beyond = pieces(panel.formula, *sorted([start, start * abs(start)]))
    if len(beyond) > 1:
        raise too_fine(panel.formula)
    poles = (-sympy.oo, None) if is_left else (None, sympy.oo)
    return LinePanel(
        structure.merge_exponentials(beyond[0].formula), panel.stretch, poles, mass=panel.mass
    )


def _is_ready(panel: LinePanel, ctx: Context) -> bool:
    if not panel.is_singular:
        return is_resolved(panel.formula, panel.ranges or Ranges(panel.stretch, ctx))
    # The tanh-sinh rule handles the singular end, but each range of distances from d to 2d must be
    # resolved.
    low, high = panel.stretch
    pole, reach = (low, high - low) if panel.poles[0] is not None else (high, low - high)
    if abs(reach) > 2:
        return False
    finest = ctx.ldexp(1, -12 - 2 * structure.detail_bits(panel.formula))
    while abs(reach) > finest:
        shell = Range(*sorted([pole + reach / 2, pole + reach]))
        if not is_resolved(panel.formula, Ranges(shell, ctx)):
            return False
        reach /= 2
    # No constant in the formula creates a finer feature, but cos(1/x) oscillates at every scale.
    nearest = Ranges(Range(*sorted([pole + reach / 2, pole + reach])), ctx)
    waves = (part for part in structure.varying_parts(panel.formula) if isinstance(part, WAVES))
    return all(nearest(wave.args[0]).width <= record_of(wave).panel_move[0] for wave in waves)
