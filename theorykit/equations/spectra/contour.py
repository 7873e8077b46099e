"""The mean of a function over bands of eigenvalues, from the Stieltjes transform m above them.

For f analytic between a path and the real axis, the mean of f over the eigenvalues under the path
is Im ∫ f(z) m(z) dz / π. So neither the edges nor the density there need to be known precisely.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import sympy
from sympy import Expr

from theorykit.caching import cached
from theorykit.errors import ConvergenceError, DivergenceError, InputError
from theorykit.formulas import structure
from theorykit.formulas.floats import rational_from
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.structure import X
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.quadrature.pieces import Piece, is_singular_at, pieces

Band = tuple[float, float]

_LEVELS, _FLATTENINGS, _SPARED = 10, 6, 2**12
# A function may be this many times larger on the path than on the axis.
_GROWTH = 2**12
# The edges have 10 digits. A point closer to one than this is taken to be on it.
_ON_AN_EDGE = 1e-9


class Banded(Hashable, Protocol):
    """A law with a density on some `bands`, whose ends have 10 digits."""

    @property
    def bands(self) -> list[Band]: ...

    def without_atoms(self, points: Array, ctx: Context) -> tuple[Array, Array]:
        """The transform of the density at precise points above the axis, and its error."""

    def exact_edge(self, rough: float) -> Expr: ...

    def is_hard(self, rough: float) -> bool:
        """Whether the density has no bound at this edge."""


@dataclass(frozen=True)
class _Ellipse:
    """Half an ellipse with its foci at the ends of some bands. The trapezoid rule suits it."""

    low: float
    high: float
    margin: float

    def nodes(self, level: int, ctx: Context) -> tuple[Array, Array]:
        """The points that this level adds, and dz for each."""
        count, radius = 6 * 2**level, ctx.mpf(self.high - self.low) / 2
        across, up = radius + self.margin, ctx.sqrt(self.margin * (self.margin + 2 * radius))
        turns = [
            ctx.expjpi(ctx.mpf(k) / count)
            for k in (range(1, count, 2) if level else range(count + 1))
        ]
        points = [ctx.mpc(self.low + radius - across * w.real, up * w.imag) for w in turns]
        steps = [
            ctx.mpc(across * w.imag, up * w.real) * ctx.pi / (count if w.imag else 2 * count)
            for w in turns
        ]
        return np.array(points), np.array(steps)

    def flatter(self) -> _Ellipse:
        return _Ellipse(self.low, self.high, self.margin / 8)


@dataclass(frozen=True)
class _Arc:
    """A parabola between two points, for the tanh-sinh rule, which nears them by 2^-`depths`."""

    low: Expr
    high: Expr
    depths: tuple[int, int]
    height: float = 1.0

    def nodes(self, level: int, ctx: Context) -> tuple[Array, Array]:
        # An end that is not 0 takes further bits, or the points would round onto it.
        fine = context(ctx.prec + max(self.depths))
        low, high = (approximate(end, fine).value for end in (self.low, self.high))
        step = fine.ldexp(1, -level - 1)
        first, last = (
            int(fine.asinh(depth * fine.ln2 / fine.pi) * 2 + 1) << level for depth in self.depths
        )
        points, steps = [], []
        for k in range(-first + 1, last, 2) if level else range(-first, last + 1):
            odds = fine.exp(fine.pi * fine.sinh(k * step))
            done, left = odds / (1 + odds), 1 / (1 + odds)
            rise = fine.mpc(0, 2 * self.height)
            start = low + (high - low) * done if k < 0 else high - (high - low) * left
            points.append(start + (high - low) * rise * done * left)
            rate = fine.pi * fine.cosh(k * step) * done * left * step
            steps.append((high - low) * (1 + rise * (left - done)) * rate)
        return np.array(points), np.array(steps)

    def flatter(self) -> _Arc:
        return _Arc(self.low, self.high, self.depths, self.height / 4)


_Path = _Ellipse | _Arc


def band_mean(expr: Expr, law: Banded, ctx: Context) -> Approximation:
    """The integral of `expr`, a formula in X, against the density of the law."""
    value = error = ctx.zero
    for formula, path in _paths(structure.normal_form(expr), law.bands, law, ctx):
        part = _on_path(formula, path, law, ctx)
        value, error = value + part.value, error + part.error + abs(part.value) * ctx.eps
    return Approximation(value, error)


def _paths(
    expr: Expr, bands: Sequence[Band], law: Banded, ctx: Context, room: Band = (-np.inf, np.inf)
) -> Iterator[tuple[Expr, _Path]]:
    """Paths that stay inside `room`, and the analytic formula that holds under each."""
    low, high = bands[0][0], bands[-1][1]
    if len(bands) > 1 and not is_plain(expr, low, high):
        at = 1 + int(np.argmax([bands[k + 1][0] - bands[k][1] for k in range(len(bands) - 1)]))
        middle = (bands[at - 1][1] + bands[at][0]) / 2
        yield from _paths(expr, bands[:at], law, ctx, (room[0], middle))
        yield from _paths(expr, bands[at:], law, ctx, (middle, room[1]))
        return
    left = _margin(expr, low, -min(low - room[0], high - low))
    right = _margin(expr, high, min(room[1] - high, high - low))
    ends = [
        rational_from(edge + margin / 2) if margin else law.exact_edge(edge)
        for edge, margin in ((low, left), (high, right))
    ]
    found = pieces(expr, *ends)
    if len(found) == 1 and left and right:
        yield found[0].formula, _Ellipse(low, high, min(-left, right) / 2)
        return
    for piece in found:
        if piece.formula != 0:
            depths = (_depth(piece, side, law, ctx) for side in (1, -1))
            yield piece.formula, _Arc(piece.low, piece.high, tuple(depths))  # type: ignore[arg-type]


def is_plain(expr: Expr, low: float, high: float) -> bool:
    """Whether `expr` is one real, analytic formula on this closed interval."""
    with contextlib.suppress(InputError, DivergenceError):
        (formula, *ends), *others = pieces(expr, rational_from(low), rational_from(high))
        return not others and not any(is_singular_at(formula, end) for end in ends)
    return False


def _margin(expr: Expr, edge: float, most: float) -> float:
    """How far past an edge `expr` stays analytic, up to `most`; 0 if it does not."""
    blur = _ON_AN_EDGE * (abs(edge) or abs(most) * 1e-6)
    if not is_plain(expr, edge - blur, edge + blur):
        return 0.0
    while not is_plain(expr, *sorted([edge, edge + most])):
        most /= 2
    return most


def _depth(piece: Piece, side: int, law: Banded, ctx: Context) -> int:
    """The bits by which a path must near one end of a piece for the rest to be negligible."""
    point = piece.low if side > 0 else piece.high
    # At a hard edge the transform grows like the distance to the power −1/2, or a little faster.
    edges = [x for band in law.bands for x in band if abs(float(point) - x) <= _ON_AN_EDGE * abs(x)]
    growth = 0.7 if edges and law.is_hard(edges[0]) else 0
    if growth and point != 0:
        raise ConvergenceError(
            f"The formula has a kink or a pole at {float(point):.6g}, where the density has no "
            "bound. Shift the matrix so that this edge lies at 0."
        )
    depth = int(ctx.prec / (1 - growth))
    if not is_singular_at(piece.formula, point):
        return depth
    fine = context(20 * ctx.prec)
    centre, length = (approximate(x, fine).value for x in (point, piece.high - piece.low))

    def size(bits: int) -> Any:
        return abs(_values(piece.formula, [centre + side * fine.ldexp(length, -bits)], fine)[0][0])

    # The function grows like the distance to the power −rate.
    rate = float(fine.log(size(4 * ctx.prec) / size(2 * ctx.prec), 2)) / (2 * ctx.prec)
    if not rate < (0.49 if growth else 0.9):
        kind = (
            DivergenceError
            if rate > (0.499 if growth else 1.499 if edges else 0.999)
            else ConvergenceError
        )
        raise kind(
            f"{shown(piece.formula)} has a pole at {float(point):.6g}, which lies on the spectrum, "
            "so no finite mean can be given. Add a ridge, or shift the pole."
        )
    return int(1.1 * ctx.prec / max(1 - max(rate, -1) - growth, 0.08))


def shown(expr: Expr) -> str:
    return structure.shown(expr.xreplace({X: sympy.Symbol("x")}))


def _values(formula: Expr, points: Any, ctx: Context) -> tuple[Array, Array]:
    found = [approximate(formula, ctx, {X: Approximation(z, ctx.zero)}) for z in points]
    return np.array([value for value, _ in found]), np.array([error for _, error in found])


@cached(256)
def _nodes(path: _Path, level: int, ctx: Context) -> tuple[Array, Array]:
    return path.nodes(level, ctx)


@cached(256)
def _transform_on(law: Banded, path: _Path, ctx: Context, level: int) -> tuple[Array, Array]:
    return law.without_atoms(_nodes(path, level, ctx)[0], ctx)


def _on_path(formula: Expr, path: _Path, law: Banded, ctx: Context) -> Approximation:
    """The integral on the first of ever flatter paths under which `formula` is analytic."""
    for _ in range(_FLATTENINGS):
        values = functools.cache(functools.partial(_values_on, formula, path, ctx))
        if _is_analytic_under(formula, path, values, ctx):
            transform = functools.partial(_transform_on, law, path, ctx)
            if (mean := _trapezoid(path, values, transform, ctx, _LEVELS)) is not None:
                return mean
            break
        path = path.flatter()
    raise ConvergenceError(
        f"The mean of {shown(formula)} over the spectrum could not be resolved. It may be "
        "infinite, or the function may change too fast or be singular very near the spectrum."
    )


def _is_analytic_under(
    formula: Expr, path: _Path, values: Callable[[int], tuple[Array, Array]], ctx: Context
) -> bool:
    """With an entire function in the place of m, the integral is 0 unless a pole is in the way."""
    low, high = float(path.low), float(path.high)
    steps = _nodes(path, 0, ctx)[1]
    on_axis = [ctx.mpf(x) for x in np.linspace(low, high, 33)[:-1] + (high - low) / 1000]
    typical = abs(_values(formula, on_axis, ctx)[0]).max() * (high - low)
    if not abs(values(0)[0] * steps).sum() <= _GROWTH * typical:
        return False

    def entire(level: int) -> tuple[Array, Array]:
        factors = [ctx.exp((z - low) / (high - low)) for z in _nodes(path, level, ctx)[0]]
        return np.array(factors), np.zeros(len(factors))

    test = _trapezoid(path, values, entire, ctx, _LEVELS - 1)
    return test is not None and abs(test.value) <= 4 * test.error


def _values_on(formula: Expr, path: _Path, ctx: Context, level: int) -> tuple[Array, Array]:
    # Beside a singular end the formula may cancel, so it takes all the bits of the points.
    fine = context(ctx.prec + max(path.depths)) if isinstance(path, _Arc) else ctx
    values, errors = _values(formula, _nodes(path, level, ctx)[0], fine)
    return np.array([ctx.mpc(x) for x in values]), np.array([ctx.mpf(x) for x in errors])


def _trapezoid(
    path: _Path,
    first: Callable[[int], tuple[Array, Array]],
    second: Callable[[int], tuple[Array, Array]],
    ctx: Context,
    levels: int,
) -> Approximation | None:
    """Im ∫ first × second dz / π, with the step halved until two sums agree."""
    total = size = noise = beyond = ctx.zero
    for level in range(levels):
        steps, (f, f_errors), (m, m_errors) = (
            _nodes(path, level, ctx)[1],
            first(level),
            second(level),
        )
        terms, coarse = f * m * steps, total
        total = total / 2 + ctx.fsum(term.imag for term in terms) / ctx.pi
        size = size / 2 + ctx.fsum(abs(terms))
        noise = noise / 2 + ctx.fsum((abs(f) * m_errors + abs(m) * f_errors) * abs(steps))
        if isinstance(path, _Arc) and not level:
            beyond = abs(terms[0]) + abs(terms[-1])
        if not (noise < ctx.inf and beyond <= size * ctx.sqrt(ctx.eps)):
            return None
        if level > 1 and abs(total - coarse) <= size * ctx.eps * _SPARED + 2 * noise + beyond:
            return Approximation(total, abs(total - coarse) + noise + beyond + size * ctx.eps * 4)
    return None
