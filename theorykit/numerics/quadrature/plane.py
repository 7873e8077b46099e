"""The integral over boxes by product rules, with an estimate of its error.

As on the line, the estimate is the full difference from a coarser rule that shares no node.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from theorykit.errors import ConvergenceError
from theorykit.formulas.number_types import Context
from theorykit.numerics.precision import Approximation
from theorykit.numerics.quadrature.boxes import Box, Layout
from theorykit.numerics.quadrature.line import Rules, Sum
from theorykit.numerics.quadrature.rules import legendre_rule, tanh_sinh_rule
from theorykit.numerics.quadrature.samples import Work, grid_sample, power_of_two
from theorykit.numerics.quadrature.vectors import Vector, log_size, log_sum

# From a number of nodes to the nodes and their weights.
_Rule = Callable[[int], tuple[Vector, Vector]]

_MOST_WORK = 60_000_000
# The number of nodes on the other axis, while trials choose the number for one axis.
_PILOT_NODES = 4
_PILOT_MARGIN_BITS = 3
_DEEPEST_T = 12


def integrate_boxes(layout: Layout, ctx: Context, bits: int) -> Approximation:
    """The integral, to about 2^-bits of that of the absolute value."""
    rules = _ProductRules(ctx, layout.scale - bits, Work(_MOST_WORK), bits)
    total = rules.heaviest_first(layout.boxes, rules.box)
    error = power_of_two(log_sum([total.error, layout.omitted]), ctx)
    return Approximation(ctx.convert(total.value), error)


def _even(count: float) -> int:
    """Round up to a multiple of 2 or 4, so that cached rules are reused."""
    step = 2 if count < 16 else 4
    return step * math.ceil(count / step)


def _finer(count: int) -> int:
    return _even(1.08 * count)


class _ProductRules(Rules):
    def box(self, box: Box) -> Sum | list[Box]:
        rules, counts = [], []
        for axis in (0, 1):
            rule = self._tanh_sinh_along(box, axis) if box.is_singular(axis) else None
            rules.append(rule or self._gauss_along(box, axis))
            if (count := self._needed_count(box, axis, rules[axis])) is None:
                return box.halves(axis, self.ctx)
            counts.append(count)
        coarse = self._sum(box, rules[0](counts[0]), rules[1](counts[1]))
        for _ in range(3):
            counts = list(map(_finer, counts))
            fine = self._sum(box, rules[0](counts[0]), rules[1](counts[1]))
            if result := self.settled(fine, coarse):
                return result
            coarse = fine
        return [part for half in box.halves(0, self.ctx) for part in half.halves(1, self.ctx)]

    def _sum(self, box: Box, across: tuple[Vector, Vector], up: tuple[Vector, Vector]) -> Sum:
        (x, x_weights), (y, y_weights) = across, up
        rows, columns = np.divmod(np.arange(len(x) * len(y)), len(y))
        weights = x_weights[rows] * y_weights[columns]
        allowed = self.tolerance - weights.sizes - math.log2(len(rows)) - 2
        total = self.summed(grid_sample(box.patch.formula, x, y, allowed, self.work) * weights)
        # Nodes are rounded, which matters on a box much smaller than its distance from 0.
        blur = max(log_size(side.high / side.width) for side in box.sides) + 6 - self.ctx.prec
        return total._replace(error=log_sum([total.error, total.size + blur]))

    def _pilot(self, box: Box, axis: int, along: tuple[Vector, Vector]) -> Sum:
        other = self._gauss_along(box, 1 - axis)(_PILOT_NODES)
        return self._sum(box, *((other, along) if axis else (along, other)))

    def _needed_count(self, box: Box, axis: int, rule: _Rule) -> int | None:
        """The nodes that one axis needs, from a few slices. None if halving would be cheaper."""
        wanted = min(box.mass - self.tolerance, self.ctx.prec)
        most = max(self.ctx.prec, 96) * (2.5 if box.is_singular(axis) else 0.6)
        count = _even(max(wanted / (2 if box.is_singular(axis) else 7), 4))
        coarse = self._pilot(box, axis, rule(count))
        while count <= most:
            fine = self._pilot(box, axis, rule(_even(1.3 * count)))
            gap = log_size(fine.value - coarse.value) + _PILOT_MARGIN_BITS
            if self.settled(fine, coarse):
                return count
            # The bits gained grow at least in proportion to the nodes.
            needed = count * (fine.size - self.tolerance) / max(fine.size - gap, 1)
            if needed <= 1.6 * count:
                return _even(max(needed, 1.1 * count))
            if needed > 3 * most:
                return None
            count, coarse = _even(1.3 * count), fine
        return None

    def _gauss_along(self, box: Box, axis: int) -> _Rule:
        (low, high), bits = box.sides[axis], self.ctx.prec
        centre, radius = (Vector.of([x / 2], bits) for x in (low + high, high - low))

        def rule(count: int) -> tuple[Vector, Vector]:
            nodes, weights = legendre_rule(count, bits)
            return centre + radius * nodes, radius * weights

        return rule

    def _tanh_sinh_along(self, box: Box, axis: int) -> _Rule:
        bits = self.ctx.prec
        length = Vector.of([box.sides[axis].high], bits)

        def at(indices: range, step: float) -> tuple[Vector, Vector]:
            nodes, slopes = tanh_sinh_rule(Vector.multiples(indices, step, bits))
            return length * nodes, length * slopes * Vector.multiples([1], step, bits)

        def end(direction: int) -> float:
            for quarters in range(8, 4 * _DEEPEST_T, 2):
                last = self._pilot(
                    box, axis, at(range(direction * quarters, direction * quarters + 1), 1 / 4)
                )
                if max(last.size, last.error) < self.tolerance - 16:
                    return direction * quarters / 4
            raise ConvergenceError(
                "The formula is so nearly divergent that its integral converges too slowly to "
                "give digits."
            )

        first, last = end(-1), end(1)

        def rule(count: int) -> tuple[Vector, Vector]:
            step = (last - first) / count
            return at(range(math.floor(first / step), math.ceil(last / step) + 1), step)

        return rule
