"""Means over up to four axes by a product rule, in float64 or to any precision.

A coarse grid first finds where the mass lies. Then rules with more and more nodes, none of them
shared, are compared until two agree. Their difference is the error estimate. For more digits than
float64 has, the same steps run on `Vector`s, but only on the parts of the grid where float64 has
found terms that matter.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import sympy
from sympy import Expr

from theorykit.caching import cached
from theorykit.formulas import structure
from theorykit.formulas.functions import record_of
from theorykit.formulas.number_types import Array, Context, Number
from theorykit.formulas.proximal import SmoothProx
from theorykit.formulas.structure import AXES
from theorykit.means.integration.product_grid import (
    FLOAT_NATS,
    ProductGrid,
    TooFineError,
    grids_for,
)
from theorykit.means.integration.template import WEIGHTS, Inner, Template
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.quadrature.axes import Axis
from theorykit.numerics.quadrature.batch import REACH
from theorykit.numerics.quadrature.grid_samples import AxisSum, GridSampler
from theorykit.numerics.quadrature.samples import constant_vector, power_of_two
from theorykit.numerics.quadrature.vectors import Vector, log_size

# At a higher accuracy, the tails where the density underflows in float64 could matter.
MOST_NATS = 400
# The work allowed for one mean, in points of float64 grids, and in microseconds of Vectors.
MOST_POINTS, MOST_WORK = 2_000_000_000, 60_000_000
# One-dimensional means get less work, since `integrate_line` can take over from the grid.
_WORK_ON_A_LINE = 1_000_000
# For nested means, and in three or four variables, requests up to this many bits use float64.
BITS_FROM_FLOATS = 70
_FEW_NODES, _MOST_NODES = 150, 20_000
_BLOCK, _PRECISE_BLOCK = 2**15, 2**12
# Each rule is at least this much denser than the last. The ratio is far from any simple fraction.
_DENSER = 1.1371
_ROUNDING = 8 * np.finfo(float).eps
# Float64 decides which terms are kept, so it is checked: its sum must match the precise sum to
# _AGREEMENT. Terms within a factor _FRINGE of being dropped must also be small when recomputed.
_AGREEMENT, _FRINGE = 1e-6, 1e4
_COARSE = Axis((), (), 1, 0, False, -3.5, 3.5)
_Rule = tuple[Array, Array]
_Box = tuple[slice, ...]


class _FloatSum(NamedTuple):
    """A quadrature sum in float64.

    `profiles` holds Σ|terms| at each node of each outer axis. `spill` is the largest fraction of an
    inner mean that comes from its two end nodes.
    """

    value: float
    profiles: list[Array]
    spill: float

    @property
    def mass(self) -> float:
        return float(self.profiles[0].sum())


class _PreciseBlock(NamedTuple):
    """A box of the grid. Where `is_fringe`, float64 has found its terms to be far below 2^most."""

    box: _Box
    is_fringe: Array
    most: float


class GridMean:
    """One mean: a grid, with values for its coefficients."""

    def __init__(
        self, grid: ProductGrid, coefficients: Sequence[float], points: float = MOST_POINTS
    ) -> None:
        self.grid, self.points_left = grid, points
        self.coefficients = [np.float64(c) for c in coefficients]
        with np.errstate(all="ignore"):
            self.axes = grid.axes(self.coefficients)
        self.effort, self.mass = 1.0, 0.0

    def size(self, nats: float = FLOAT_NATS, effort: float = 1) -> float:
        """About how many points a rule has."""
        counts = [axis.size(nats, effort) for axis in self.axes]
        return math.prod(counts) if max(counts) < _MOST_NODES else math.inf

    def in_floats(self) -> tuple[float, float]:
        """The mean and its error."""
        with np.errstate(all="ignore"):
            self._find_the_mass(FLOAT_NATS)
            value, error, self.effort = _until_settled(
                self._float_rule, FLOAT_NATS, 1.1 if len(self.axes) < 3 else 0.9
            )
        return value, error

    def _float_rule(self, effort: float) -> tuple[float, float, float] | None:
        """The sum, its error from rounding and truncation, and Σ|terms|; None if too coarse."""
        rules, total = self._wide_enough(FLOAT_NATS, effort)
        if not self._is_resolved(rules):
            return None
        self.mass = total.mass
        ends = sum(p[0] + p[-1] for p in total.profiles) + total.spill * total.mass
        return total.value, _ROUNDING * total.mass + 2 * ends, total.mass

    def _rules(self, nats: float, effort: float) -> list[_Rule]:
        self.points_left -= self.size(nats, effort)
        if self.points_left < 0 or (effort > 16 and any(axis.cuts for axis in self.axes)):
            raise TooFineError
        return [axis.rule(nats, effort) for axis in self.axes]

    def _wide_enough(self, nats: float, effort: float) -> tuple[list[_Rule], _FloatSum]:
        """A rule and its sum, after widening each axis until its end terms are negligible."""
        while True:
            total = self._sum(rules := self._rules(nats, effort))
            if not 1e-250 < total.mass < 1e250:
                raise TooFineError("is beyond the range of float64 where its mass lies")
            little, wider = math.exp(-nats - 1.5), []
            for k, axis in enumerate(self.axes):
                shares = np.full(2, total.spill)
                if k < self.grid.outer:
                    # Divide by the weight, since a tiny last weight could hide a large value.
                    shares = (total.profiles[k] / rules[k][1])[[0, -1]] / (8 * total.mass)
                low, high = (
                    end * (1.15 if share > little else 1)
                    for end, share in zip(axis[-2:], shares, strict=True)
                )
                wider.append(axis._replace(low=low, high=high))
            if wider == self.axes:
                return rules, total
            self._reach(wider)

    def _reach(self, axes: list[Axis]) -> None:
        if any(max(-axis.low, axis.high) > REACH for axis in axes):
            raise TooFineError("has its mass too far from 0")
        self.axes = axes

    def _find_the_mass(self, nats: float) -> None:
        """Set the range of each axis from a coarse grid out to ±37, with its kinks and bends."""
        outer, least = self.grid.outer, math.sqrt(2 * nats) + 0.2
        self.axes = [axis._replace(low=-least, high=least) for axis in self.axes]
        step = (0.5, 1.5, 2.5, 4)[outer - 1]
        rules = [axis.rule(FLOAT_NATS, 0.5) for axis in self.axes[outer:]]
        for axis in reversed(self.axes[:outer]):
            places = [c for c, _ in axis.bends] + [
                float(c) + d for c in axis.cuts for d in (-1e-9, 1e-9)
            ]
            x = np.append(
                np.arange(0.1 - REACH, REACH, step), [c for c in places if least < abs(c) < REACH]
            )
            rules.insert(0, (x, np.ones_like(x)))
        if math.prod(len(x) for x, _ in rules) > self.points_left:
            raise TooFineError
        total, wider = self._sum(rules), self.axes[:]
        if not math.isfinite(total.mass):
            raise TooFineError("has no finite value in float64 at some points")
        for k, profile in enumerate(total.profiles if total.mass else ()):
            # Extend past each significant node until the density has made it negligible.
            left = least - np.sqrt(-2 * np.log(profile / profile.max()))
            x, left = rules[k][0][left > 0], left[left > 0]
            wider[k] = wider[k]._replace(
                low=min((x - left).min(), -least), high=max((x + left).max(), least)
            )
        self._reach(wider)

    def _shaped(self, rules: list[_Rule]) -> tuple[list[Array], list[Array]]:
        """Nodes and weights, shaped to broadcast. Weights of plain axes include the density."""
        nodes, weights = [], []
        for k, (x, dx) in enumerate(rules):
            shape = _along(k, len(rules))
            density = np.exp(-0.5 * x * x) if self.grid.is_plain[k] else 1
            nodes.append(x.reshape(shape))
            weights.append((dx * density / math.sqrt(2 * math.pi)).reshape(shape))
        return nodes, weights

    def _blocks(
        self, rules: list[_Rule], size: int
    ) -> Iterator[tuple[_Box, Array, list[Array], float]]:
        """For each box of about `size` points: the formula on it, the weights, and the spill."""
        (nodes, weights), outer = self._shaped(rules), self.grid.outer
        edges = [
            w * ((x == x.min()) | (x == x.max()))
            for x, w in zip(nodes[outer:], weights[outer:], strict=True)
        ]
        counts, stretches = [len(x) for x, _ in rules], []
        for k, count in enumerate(counts[:outer]):
            step = max(size // math.prod(counts[k + 1 :]), 1) if k < max(outer - 1, 1) else count
            stretches.append([slice(start, start + step) for start in range(0, count, step)])
        for box in itertools.product(*stretches):
            own = [
                x[(slice(None),) * k + (part,)]
                for k, (x, part) in enumerate(zip(nodes, box, strict=False))
            ]
            at = *self.coefficients, *own, *nodes[outer:], *weights[outer:], *edges
            values, *spills = self.grid.form.without_overflow(*at)
            flat = [w.ravel()[part] for w, part in zip(weights, box, strict=False)]
            shape = tuple(map(len, flat))
            values = np.broadcast_to(values, shape + (1,) * (len(rules) - outer)).reshape(shape)
            yield (
                box,
                values,
                flat,
                max((np.fmax.reduce(x, axis=None, initial=0) for x in spills), default=0),
            )

    def _sum(self, rules: list[_Rule]) -> _FloatSum:
        sums, spill = [], 0.0
        profiles = [np.zeros(len(x)) for x, _ in rules[: self.grid.outer]]
        for box, values, weights, own in self._blocks(rules, _BLOCK):
            sizes, spill = np.abs(values), max(spill, own)
            sums.append(functools.reduce(np.matmul, reversed(weights), values))
            for k in reversed(range(len(weights))):
                earlier = functools.reduce(np.multiply.outer, weights[:k], np.ones(1)).ravel()
                before = earlier @ sizes.reshape(len(earlier), -1)
                profiles[k][box[k]] += before * weights[k]
                sizes = sizes @ weights[k]
        return _FloatSum(float(np.sum(sums)), profiles, spill)

    def _is_resolved(self, rules: list[_Rule]) -> bool:
        """Whether each argument keeps to its limit from node to node, on sample grid lines."""
        for k, (x, _) in enumerate(rules if self.grid.limits else ()):
            strides = [1 if j == k else len(rule[0]) // 12 + 1 for j, rule in enumerate(rules)]
            nodes = [
                r[0][::s].reshape(_along(j, len(rules)))
                for j, (r, s) in enumerate(zip(rules, strides, strict=True))
            ]
            is_cut = np.diff(np.searchsorted(sorted(map(float, self.axes[k].cuts)), x)) > 0
            for limit, form in self.grid.limits:
                if AXES[k] in limit.argument.free_symbols:
                    values = np.swapaxes(
                        form.without_overflow(*self.coefficients, *nodes)[0], k, -1
                    )
                    left, right = values[..., :-1], values[..., 1:]
                    if not (
                        limit.is_kept(np.minimum(left, right), np.maximum(left, right)) | is_cut
                    ).all():
                        return False
        return True

    def precisely(
        self, coefficients: Sequence[Approximation], ctx: Context, bits: int
    ) -> Approximation:
        """The mean to about 2^-bits of E|f|. `in_floats` must have run."""
        nats, known = (
            bits * math.log(2),
            dict(zip(self.grid.template.slots, coefficients, strict=True)),
        )
        self.axes = [
            a._replace(cuts=_cuts(cuts, known, ctx))
            for a, cuts in zip(self.axes, self.grid.cuts, strict=True)
        ]
        is_line = len(self.axes) == 1 and not self.grid.formula.has(Inner, SmoothProx)
        work_left = allowed = float(_WORK_ON_A_LINE if is_line else MOST_WORK)

        def rule(effort: float) -> tuple[Number, Number, float]:
            nonlocal work_left
            if nats > MOST_NATS or self.size(nats, effort) > MOST_WORK / 4:
                raise TooFineError
            rules, total = self._wide_enough(nats, effort)
            blocks = self._blocks_that_matter(rules, total.mass, nats)
            inner = math.prod(len(x) for x, _ in rules[self.grid.outer :])
            points = inner * sum(math.prod(s.stop - s.start for s in block.box) for block in blocks)
            cost = 2_000 * len(blocks) + _cost(
                self.grid.formula, points, [len(x) for x, _ in rules]
            ) * (0.7 + (bits / 450) ** 2)
            # A rule is of no use without a second one to compare it with.
            if cost * (2.3 if work_left == allowed else 1) > work_left:
                raise TooFineError("takes more work than is allowed")
            work_left -= cost
            value, error = self._precise_sum(coefficients, blocks, nats, effort, ctx)
            if not error + abs(value - total.value) < total.mass * _AGREEMENT:
                raise TooFineError("loses too many digits to cancellation")
            ends = sum(p[0] + p[-1] for p in total.profiles) + total.spill * total.mass
            left_out = total.mass * math.exp(-nats - 2)
            return value, error + left_out + 2 * ends, total.mass

        with np.errstate(all="ignore"):
            self._find_the_mass(min(nats, MOST_NATS))
            return Approximation(*_until_settled(rule, nats, self.effort)[:2])

    def _blocks_that_matter(
        self, rules: list[_Rule], mass: float, nats: float
    ) -> list[_PreciseBlock]:
        """Boxes of the outer axes that hold all the terms but a share of exp(−nats − 2)."""
        blocks, outer = [], self.grid.outer
        least = mass * math.exp(-nats - 2) / math.prod(len(x) for x, _ in rules[:outer])
        for whole, values, weights, _ in self._blocks(rules, _PRECISE_BLOCK):
            nodes = np.ix_(*(x[part] for (x, _), part in zip(rules, whole, strict=False)))
            # A value may be 0 in float64 only because it has cancelled.
            sizes = np.maximum(
                np.abs(values), mass * self.grid.density.raw(*self.coefficients, *nodes)
            )
            terms = sizes * functools.reduce(np.multiply.outer, weights)
            if len((found := np.nonzero(terms > least))[0]):
                box = tuple(slice(int(x.min()), int(x.max()) + 1) for x in found)
                pairs = zip(whole, box, strict=True)
                moved = tuple(slice(a.start + b.start, a.start + b.stop) for a, b in pairs)
                fringe = least * _FRINGE
                blocks.append(
                    _PreciseBlock(moved, terms[box] < fringe, math.log2(_FRINGE * fringe))
                )
        return blocks

    def cancellation(self) -> float:
        """A quick `rounding_error`, by following errors in float64. `in_floats` must have run."""
        nodes, weights = self._shaped([_COARSE.rule(8, 1)] * len(self.axes))
        inner = weights[self.grid.outer :]
        values, errors = self.grid.values.with_errors(
            *self.coefficients, *nodes, *inner, are_rounded=False, repair=False
        )
        weight = math.prod(weights[: self.grid.outer]) * np.isfinite(values + errors)
        size, error = (np.nansum(x * weight) for x in (abs(values), errors))
        return float(self.mass * error / size if size else error)

    def rounding_error(self) -> float:
        """The rounding error of the formula in float64, from one coarse sum in two precisions."""
        ctx = context(128)
        rounded = [Approximation(x, abs(x) * 2.0**-53) for x in map(ctx.mpf, self.coefficients)]
        self.axes = [_COARSE] * len(self.axes)
        with np.errstate(all="ignore"):
            rules = [axis.rule(8, 1) for axis in self.axes]
            everything = tuple(slice(0, len(x)) for x, _ in rules[: self.grid.outer])
            value, error = self._precise_sum(
                rounded, [_PreciseBlock(everything, np.array(False), 0)], 8, 1, ctx
            )
            return float(2 * abs(self._sum(rules).value - value) + error / 8)

    def _precise_sum(
        self,
        coefficients: Sequence[Approximation],
        blocks: list[_PreciseBlock],
        nats: float,
        effort: float,
        ctx: Context,
    ) -> Approximation:
        points: dict[sympy.Symbol, Vector] = {}
        factor = constant_vector(1 / sympy.sqrt(2 * sympy.pi), ctx.prec)
        for k, axis in enumerate(self.axes):
            x, dx = axis.precise_rule(nats, effort, ctx.prec)
            weights = (
                dx * factor * (-(x * x)).doubled(-1).exp() if self.grid.is_plain[k] else dx * factor
            )
            shape = _along(k, len(self.axes))
            points |= {AXES[k]: x.reshaped(shape), WEIGHTS[k]: weights.reshaped(shape)}
        for slot, (value, error) in zip(self.grid.template.slots, coefficients, strict=True):
            points[slot] = Vector.of([value], ctx.prec, log_size(error))
        whole = GridSampler(points)
        terms = sympy.Mul(self.grid.formula, *WEIGHTS[: self.grid.outer])
        sums = []
        for box, is_fringe, most in blocks:
            found = whole.block(box)(terms)
            if (
                is_fringe & (found.sizes.reshape(found.sizes.shape[: self.grid.outer]) > most)
            ).any():
                raise TooFineError("loses too many digits to cancellation")
            sums.append(found.total(ctx))
        return Approximation(
            ctx.fsum(x for x, _ in sums), ctx.fsum(power_of_two(e, ctx) for _, e in sums)
        )


def _along(axis: int, count: int) -> tuple[int, ...]:
    return tuple(-1 if k == axis else 1 for k in range(count))


def _until_settled(
    rule: Callable[[float], tuple[Number, Number, float] | None], nats: float, effort: float
) -> tuple[Number, Number, float]:
    """Refine a rule until two sums agree. Return the value, its error and the effort needed.

    The effort is a factor on the density of nodes. `rule(effort)` gives a sum, its error from
    rounding and truncation, and Σ|terms|; or None if the nodes are too sparse.
    """
    coarse, last = None, effort
    gains = [(0.0, 0.0)]
    while True:
        fine, following = rule(effort), effort * _DENSER
        if fine is None:
            following = effort * _DENSER**3
        elif coarse is not None:
            gap, noise = abs(fine[0] - coarse[0]), fine[1] + coarse[1]
            (before, earlier), gained = gains[-1], -math.log(max(float(gap / fine[2]), 1e-300))
            # In float64 the formula's own rounding errors show as a gap that no longer shrinks.
            has_stalled = nats == FLOAT_NATS and 20 < earlier > gained - 1 and effort > 3
            if gained >= nats or gap <= 4 * noise or has_stalled:
                return fine[0], gap + fine[1], last
            gains.append((last, gained))
            # The nats gained grow about linearly with the density.
            rate = max(gained - earlier, 1) / (last - before)
            needed = min(last + 1.25 * (nats + 1 - gained) / rate, 2.5 * last)
            if needed > effort * _DENSER:
                fine, following = None, _DENSER ** math.ceil(math.log(needed, _DENSER)) * 1.01
        coarse, last, effort = fine, effort, following


def _cuts(cuts: list[Expr], known: dict[Expr, Approximation], ctx: Context) -> tuple[Number, ...]:
    """The distinct positions of kinks within ±REACH. Float64 must be able to tell them apart."""
    found = (approximate(cut, ctx, known) for cut in cuts)
    kept: list[Number] = []
    for x, error in sorted(
        x for x in found if not x.value.imag and ctx.isfinite(x.error) and abs(x.value) < REACH
    ):
        if kept and 16 * error < x - kept[-1] < 1e-9:
            raise TooFineError
        kept += [x] * (not kept or x - kept[-1] >= 1e-9)
    return tuple(kept)


def _cost(formula: Expr, points: float, counts: list[int]) -> float:
    """In microseconds, for so many points of a grid with these numbers of nodes."""
    total = 2 * points
    for part in structure.varying_parts(formula):
        own = math.prod(n for x, n in zip(AXES, counts, strict=False) if x in part.free_symbols)
        if isinstance(part, Inner | SmoothProx):
            each = 20_000.0 if isinstance(part, Inner) else 80
        elif not part.is_Function or isinstance(part, AxisSum | sympy.Piecewise):
            each = len(part.args) / 2 if not part.is_Pow or part.exp.is_Integer else 12
        elif type(part).__module__.startswith("sympy.functions.elementary"):
            each = 15 if record_of(part).guard == "periodic" else 6
        else:
            each = 100 if record_of(part).slope_bits else 1_000
        total += min(own, points) * each
    return total


def cheapest(
    template: Template, coefficients: Sequence[float], points: float = MOST_POINTS
) -> GridMean:
    """Set up the mean on the first grid if that is small, and else on the cheaper grid."""
    means = []
    for grid in grids_for(template):
        with contextlib.suppress(TooFineError):
            means.append(GridMean(grid, coefficients, points))
            if means[0].size() < _FEW_NODES**template.count:
                break
    if not means:
        raise TooFineError
    # The second grid counts triple: with independent axes, fewer parts of the formula depend on one
    # axis alone.
    return (
        min(means, key=lambda mean: mean.size() * (1 if mean is means[0] else 3))
        if means[1:]
        else means[0]
    )


def mean_of(
    template: Template, coefficients: Sequence[Approximation], ctx: Context, bits: int
) -> tuple[Number, Number]:
    """The mean and its error. If no other method applies, it may have only float64's accuracy."""
    mean = cheapest(template, [float(c.value) for c in coefficients])
    value, error, mean.effort = _in_floats(mean.grid, tuple(mean.coefficients))
    is_plain = template.count == template.outer < 3
    if is_plain or bits > BITS_FROM_FLOATS or template.formula.has(Inner):
        try:
            return mean.precisely(coefficients, ctx, bits)
        except TooFineError:
            if is_plain or template.formula.has(Inner):
                raise
    return value, error + _rounding_error(mean.grid, tuple(mean.coefficients))


@cached(256)
def _in_floats(grid: ProductGrid, coefficients: tuple[float, ...]) -> tuple[float, float, float]:
    mean = GridMean(grid, coefficients)
    return *mean.in_floats(), mean.effort


@cached(256)
def _rounding_error(grid: ProductGrid, coefficients: tuple[float, ...]) -> float:
    return GridMean(grid, coefficients).rounding_error()
