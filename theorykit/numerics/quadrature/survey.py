"""Panels that hide nothing from a quadrature rule, found before the integrand is sampled.

Two rules can agree because both step over a narrow feature. So the line is halved until, on each
panel, the argument of every function moves little on the scale of that function, or until interval
arithmetic shows that the panel holds too little mass to matter.
"""

from __future__ import annotations

import heapq
import itertools
import math
from dataclasses import dataclass, field, replace

import sympy
from sympy import Expr

from theorykit.errors import ConvergenceError
from theorykit.formulas.mpmath_form import Context, Number
from theorykit.numerics.quadrature import forms
from theorykit.numerics.quadrature.forms import WAVES, varies
from theorykit.numerics.quadrature.pieces import is_singular_at, pieces, stretch_of
from theorykit.numerics.quadrature.ranges import NotRealError, Range, Ranges, middle
from theorykit.numerics.quadrature.vectors import log_size, log_sum
from theorykit.numerics.quadrature.zeros import rational

_CORE = 32
_MOST_PANELS = 12_000
_LARGEST_RATIO = 8
_SLACK_BITS = 32
# How far an argument may move on one panel: this much, and this multiple of its least size.
_ALLOWED_MOVES: dict[type, tuple[float, float]] = {
    **dict.fromkeys((sympy.exp, sympy.sinh, sympy.cosh), (16, 4)),
    **dict.fromkeys((sympy.tanh, sympy.erf, sympy.erfc, sympy.atan, sympy.asinh), (4, 4)),
    **dict.fromkeys(WAVES, (32, 0)),
}
_ALLOWED_MOVE_OF_OTHERS = (2, 0.25)


@dataclass(frozen=True)
class Panel:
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

    def halves(self, ctx: Context) -> list[Panel]:
        """The two panels that this one is cut into, with their masses."""
        low, high = self.stretch
        cut = middle(self.stretch, ctx)
        if not low < cut < high:
            raise _too_fine(self.formula)
        return [
            _weighed(replace(self, stretch=Range(low, cut), poles=(self.poles[0], None)), ctx),
            _weighed(replace(self, stretch=Range(cut, high), poles=(None, self.poles[1])), ctx),
        ]


@dataclass(frozen=True)
class Survey:
    """The panels that matter, with log2 of the mass left out and of the rough size of the rest."""

    panels: list[Panel]
    omitted: float
    scale: float


def survey(expr: Expr, ctx: Context, bits: int, stretch: Range | None = None) -> Survey:
    """Panels that hold all but 2^-bits of the integral of |expr| over `stretch`, or the line."""
    order = itertools.count()
    first = [Panel(expr, stretch, is_analytic=False)] if stretch else _whole_line(expr, ctx)
    heap = [(-panel.mass, next(order), panel) for panel in (_weighed(p, ctx) for p in first)]
    heapq.heapify(heap)
    kept, scale = [], -math.inf
    while heap and -heap[0][0] > scale - bits:
        panel = heapq.heappop(heap)[2]
        parts = _refined(panel, ctx)
        if parts is None:
            kept.append(panel)
            if panel.mass > scale + 4:
                scale = max(scale, _typical_mass(panel, ctx))
        for part in parts or ():
            heapq.heappush(heap, (-part.mass, next(order), part))
        if len(kept) + len(heap) > _MOST_PANELS:
            raise _too_fine(expr)
    kept.sort(key=lambda panel: panel.stretch.low)
    return Survey(kept, log_sum([panel.mass for _, _, panel in heap]), scale)


def _too_fine(expr: Expr) -> ConvergenceError:
    return ConvergenceError(
        f"{forms.shown(expr)} oscillates too fast or has too many fine features to be resolved, "
        "so no digit can be vouched for. Estimate the value by simulation."
    )


def _whole_line(expr: Expr, ctx: Context) -> list[Panel]:
    far, core = ctx.ldexp(1, forms.far_bits(expr)), ctx.mpf(_CORE)
    ends = [ctx.ninf, -far, -core, core, far, ctx.inf]
    return [Panel(expr, Range(*pair), is_analytic=False) for pair in itertools.pairwise(ends)]


def _weighed(panel: Panel, ctx: Context) -> Panel:
    stretch = panel.stretch
    if ctx.isinf(stretch.width):
        x = stretch.high if ctx.isinf(stretch.low) else stretch.low
        points = [x, x * 1.3, x * 1.7] if forms.is_periodic(panel.formula) else [x]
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


def _is_one_of_many_singular(panel: Panel) -> bool:
    """Periodic singularities never end, so far out they are judged by the values between them."""
    stretch = panel.stretch
    is_far = stretch.smallest >= max(_CORE, stretch.width)
    return is_far and not panel.is_analytic and forms.is_periodic(panel.formula)


def _mass_near(points: list[Number], width: Number, formula: Expr, ctx: Context) -> float:
    size = max(Ranges.at(x, ctx)(formula).largest for x in points)
    return log_size(size) + log_size(width) + _SLACK_BITS


def _typical_mass(panel: Panel, ctx: Context) -> float:
    low, high = panel.stretch
    if ctx.isinf(high - low):
        return -math.inf
    x = low + (high - low) * 0.4375
    size = log_size(Ranges.at(x, ctx)(panel.formula).largest)
    return size + log_size(high - low) - 2 if size < math.inf else -math.inf


def _refined(panel: Panel, ctx: Context) -> list[Panel] | None:
    """What to put in the place of a panel, or None if it is ready for quadrature."""
    stretch = panel.stretch
    if ctx.isinf(stretch.width):
        return None if panel.is_analytic else [_tail(panel, ctx)]
    if not panel.is_analytic:
        is_wide = stretch.width > max(2 * _CORE, stretch.smallest)
        return panel.halves(ctx) if is_wide else _opened(panel, ctx)
    if None not in panel.poles or not _is_ready(panel, ctx):
        return panel.halves(ctx)
    return None


def _opened(panel: Panel, ctx: Context) -> list[Panel]:
    parts = []
    for piece in pieces(panel.formula, *map(rational, panel.stretch)):
        low, high = (end if is_singular_at(piece.formula, end) else None for end in piece[1:])
        formula = forms.merge_exponentials(piece.formula)
        parts.append(_weighed(Panel(formula, stretch_of(piece, ctx), (low, high)), ctx))
    return parts


def _tail(panel: Panel, ctx: Context) -> Panel:
    """The panel that reaches infinity, for an integrand that decays only like a power."""
    is_left = ctx.isinf(panel.stretch.low)
    start = rational(panel.stretch.high if is_left else panel.stretch.low)
    beyond = pieces(panel.formula, *sorted([start, start * abs(start)]))
    if len(beyond) > 1:
        raise _too_fine(panel.formula)
    poles = (-sympy.oo, None) if is_left else (None, sympy.oo)
    return Panel(forms.merge_exponentials(beyond[0].formula), panel.stretch, poles, mass=panel.mass)


def _is_ready(panel: Panel, ctx: Context) -> bool:
    if not panel.is_singular:
        return is_resolved(panel.formula, panel.ranges or Ranges(panel.stretch, ctx))
    # The tanh-sinh rule sees every scale at a singular end, but needs each scale to be plain.
    low, high = panel.stretch
    pole, reach = (low, high - low) if panel.poles[0] is not None else (high, low - high)
    if abs(reach) > 2:
        return False
    finest = ctx.ldexp(1, -12 - 2 * forms.detail_bits(panel.formula))
    while abs(reach) > finest:
        shell = Range(*sorted([pole + reach / 2, pole + reach]))
        if not is_resolved(panel.formula, Ranges(shell, ctx)):
            return False
        reach /= 2
    return True


def is_resolved(expr: Expr, ranges: Ranges) -> bool:
    """Whether no part of the analytic `expr` has a feature far narrower than the stretch."""
    if not expr.args or not varies(expr):
        return True
    if expr.is_Add:
        return all(is_resolved(t, ranges) or _is_noise(ranges(t).largest, expr, ranges) for t in expr.args)
    if _head_is_resolved(expr, ranges) and all(is_resolved(a, ranges) for a in _arguments(expr)):
        return True
    return _is_noise(ranges(expr).width, expr, ranges)  # Saturated: nothing inside shows.


def _is_noise(size: Number, expr: Expr, ranges: Ranges) -> bool:
    return bool(size < ranges(expr).smallest * ranges.ctx.eps * 2**6)


def _arguments(expr: Expr) -> tuple[Expr, ...]:
    return (expr.argument,) if isinstance(expr, sympy.hyper) else expr.args


def _head_is_resolved(expr: Expr, ranges: Ranges) -> bool:
    if expr.is_Mul:
        return True
    if isinstance(expr, forms.GAMMAS):
        x = ranges(expr.args[-1])
        if x.low > 0:
            return x.width <= x.low
    if not all(_stays_clear_of_zero(g, ranges) for g in forms.singular_arguments(expr)):
        return False
    if expr.is_Pow:
        # A high power is a bump as narrow as an exponential's.
        exponent, base = ranges(expr.exp), ranges(expr.base)
        if exponent.largest <= 16 and exponent.width <= 1:
            return True
        if not base.sign:
            return ranges(expr).largest < ranges.ctx.eps or base.width * exponent.largest <= 16
        logs = sorted(ranges.ctx.ln(abs(end)) for end in ranges(expr))
        return _moves_little(Range(*logs), _ALLOWED_MOVES[sympy.exp])
    if isinstance(expr, sympy.log):
        return True
    allowed = _ALLOWED_MOVES.get(type(expr), _ALLOWED_MOVE_OF_OTHERS)
    return all(_moves_little(ranges(argument), allowed) for argument in _arguments(expr))


def _moves_little(x: Range, allowed: tuple[float, float]) -> bool:
    return bool(x.width <= allowed[0] + allowed[1] * x.smallest)


def _stays_clear_of_zero(expr: Expr, ranges: Ranges) -> bool:
    """Whether `expr` has no complex zero near the stretch."""
    values = ranges(expr)
    if values.sign and values.largest <= _LARGEST_RATIO * values.smallest:
        return True
    if isinstance(expr, sympy.exp | sympy.erfc):
        return True
    if isinstance(expr, sympy.cosh):
        return _moves_little(ranges(expr.args[0]), _ALLOWED_MOVES[sympy.tanh])
    if expr.is_Mul or expr.is_Pow:
        factors = expr.args if expr.is_Mul else [expr.base]
        return all(_stays_clear_of_zero(factor, ranges) for factor in factors)
    if expr.is_Add:
        *rest, leader = sorted(expr.args, key=lambda term: ranges(term).smallest)
        is_led = ranges(leader).smallest > 2 * sum(ranges(term).largest for term in rest)
        return is_led and _stays_clear_of_zero(leader, ranges)
    if isinstance(expr, sympy.log):
        return _stays_clear_of_zero(expr.args[0] - 1, ranges)
    return False
