"""The solution of a pencil's equations that belongs to real matrices, found through ridges."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np
import sympy

from theorykit.errors import ConvergenceError, InputError, TheoryError
from theorykit.matrices.equations.branches import Branch, Located, Task
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.continuation import Path, follow
from theorykit.numerics.newton import Equations, Linearised, is_finite

# A path may end within this power of the rounding unit from where it must have reached its limit.
_NEGLIGIBLE = 1.4


@dataclass(frozen=True)
class Stage:
    """The equations x − f(x) = 0 of one `inverted` matrix, with `ridges`, its own the last."""

    residuals: tuple[sympy.Expr, ...]
    unknowns: tuple[sympy.Symbol, ...]
    ridges: tuple[sympy.Symbol, ...]
    inverted: str


@dataclass(frozen=True)
class FromRidges(Branch):
    """For each inverse, the limit as its ridges come down the imaginary axis to 0.

    A symmetric matrix plus an imaginary ridge always has an inverse, so only the end of a path can
    be singular. With `from_above`, the last inverse may end inside a spectrum. The unknowns of no
    stage solve linear equations, given the others.
    """

    stages: tuple[Stage, ...]
    from_above: bool = False

    def fingerprint(self) -> sympy.Basic:
        parts = [(s.residuals, s.unknowns, sympy.Symbol(s.inverted)) for s in self.stages]
        return sympy.Tuple(*parts, sympy.Integer(self.from_above))

    def locate(self, task: Task) -> Located:
        count, arithmetic = len(task.equations.unknown), task.arithmetic
        point = arithmetic.to_complex(task.point) if self.from_above else task.point.copy()
        rows = {symbol: row for row, symbol in enumerate(task.symbols[:count])}
        blamed = np.full(point.shape[1], -1)
        blurred, stalled = np.zeros((2, point.shape[1]), dtype=bool)
        for index, stage in enumerate(self.stages):
            path, early = _descended(stage, task, self.from_above and stage is self.stages[-1])
            blurred |= path.blurred & (blamed < 0)
            stalled |= early & (blamed < 0)
            blamed[(blamed < 0) & ~path.arrived] = index
            for symbol, values in zip(stage.unknowns, path.point, strict=False):
                if symbol in rows:
                    point[rows.pop(symbol)] = values
            if (blamed >= 0).all():
                break
        rest = task.equations.part(*[list(rows.values())] * 2)
        for _ in range(len(rows) if (blamed < 0).any() else 0):
            local = Linearised(rest, point, arithmetic)
            point[rest.unknown] -= local.step
            if (local.is_settled() | ~is_finite(local.step)).all():
                break
        blurred |= (blamed < 0) & ~is_finite(point)

        def failure() -> TheoryError:
            inverted = self.stages[blamed[0]].inverted
            if not stalled[0]:
                return no_inverse(inverted)
            return ConvergenceError(
                f"{inverted} is too nearly singular to be inverted. Add a larger ridge."
            )

        return Located(point, blamed < 0, blurred, failure)


def _descended(stage: Stage, outer: Task, may_be_complex: bool) -> tuple[Path, Array]:
    """The path to no ridge, and where it stopped while the ridge was not yet negligible."""
    arithmetic, known = outer.arithmetic, slice(len(outer.equations.unknown), None)
    symbols = (*stage.unknowns, *outer.symbols[known], *stage.ridges)
    equations = _equations(stage, symbols)
    point: Array = arithmetic.to_complex(np.zeros((len(symbols), outer.point.shape[1])))
    point[len(stage.unknowns) : -len(stage.ridges)] = outer.point[known]
    task = Task(equations, symbols, point.copy(), arithmetic, is_real=False)
    lines = [task.line(ridge, np.array(1j)) for ridge in stage.ridges]
    for line in lines:
        point[line.row] = line.at(line.far, arithmetic)
    # The inverses start out all but 0, so each unknown is a function of earlier ones.
    for _ in range(len(stage.unknowns) + 1):
        point[equations.unknown] -= equations.residual(point, arithmetic)
    blurred, early = np.zeros((2, point.shape[1]), dtype=bool)
    arrived = ~early
    for line in lines:
        path = follow(equations, point, line, arithmetic)
        left = np.where(arrived & ~path.arrived, abs(path.point[line.row]), 0)
        blurred |= left > arithmetic.exp(line.near)  # Only rounding can stop a path on the way.
        early |= left > arithmetic.exp(line.near - _NEGLIGIBLE * arithmetic.log_eps)
        point, arrived, blurred = path.point, arrived & path.arrived, blurred | path.blurred
    if not may_be_complex:
        point, is_simple, is_real = task.real_part(point)
        blurred |= arrived & ~is_simple
        arrived &= is_simple & is_real
    return Path(point, arrived, blurred), early


@functools.lru_cache(maxsize=64)
def _equations(stage: Stage, symbols: tuple[sympy.Symbol, ...]) -> Equations:
    return Equations.of(stage.residuals, symbols, moving=[symbols.index(x) for x in stage.ridges])


def no_inverse(matrix: str) -> InputError:
    """The error for a matrix that is singular, or becomes so as d grows."""
    return InputError(
        f"{matrix} has no inverse in the limit: it has singular values at or arbitrarily near 0. "
        "Add a ridge, or shift it clear of its spectrum."
    )
