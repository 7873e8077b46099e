"""The one solution of a convex fit's equations, without a start from the user."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import sympy

from theorykit.equations.branches import Branch, Located, Task, named
from theorykit.equations.continuation import Line, follow
from theorykit.equations.newton import is_finite, search, settle
from theorykit.errors import ConvergenceError, InputError, TheoryError
from theorykit.numerics.arithmetic import Array

_ROUNDS, _NEWTON_STEPS = 4, 12
# The added ridge ends at this share of the strength, or of 1 if the strength is 0.
_LEAST_RIDGE = 1e-8


@dataclass(frozen=True)
class OnlySolution(Branch):
    """A few rounds of x ← f(x) from `start`, and then Newton's method.

    Where that fails, the solution is found with an added `ridge`, which makes the problem well
    conditioned, and is followed as the ridge decreases to 0. The first three unknowns belong to the
    weights, and the others to the samples. The unknowns in `positive` stay so.
    """

    start: tuple[sympy.Expr, ...]
    positive: tuple[sympy.Symbol, ...]
    ridge: sympy.Symbol
    strength: sympy.Symbol

    may_jump = False

    def moving(self) -> tuple[sympy.Symbol, ...]:
        return (self.ridge,)

    def margins(self) -> tuple[sympy.Expr, ...]:
        return self.positive

    def locate(self, task: Task) -> Located:
        arithmetic, row = task.arithmetic, task.symbols.index(self.ridge)
        strength = task.point[task.symbols.index(self.strength)].astype(float)
        point, found = self._directly(task, task.point)
        blurred, is_started = np.zeros_like(found), found.copy()
        if (rest := ~found).any():
            near = np.log(_LEAST_RIDGE * np.where(strength > 0, np.minimum(strength, 1), 1))[rest]
            first = task.point[:, rest]
            line = Line(row, first[row].copy(), np.ones(len(near)), np.zeros(len(near)), near)
            first[row] = line.at(line.far, arithmetic)
            first, is_started[rest] = self._directly(task, first)
            point[:, rest], arrived, blurred[rest] = follow(task.equations, first, line, arithmetic)
            found[rest] = arrived & is_started[rest]

        def failure() -> TheoryError:
            if is_started[0] and strength[0] == 0:
                return InputError(
                    "With no penalty there is no single finite fit: the samples can be separated "
                    "or fitted exactly. Give strength a positive value, or raise psi."
                )
            return ConvergenceError(
                "The equations of this fit could not be solved: the solution was lost at "
                f"{named(task.symbols[:3], point[:, 0])}. The fit may be unbounded or not unique. "
                "Add a multiple of w^2 to the penalty."
            )

        # Precise integrals along a whole path would take minutes, so floats have the last word.
        blurred &= ~found & (strength > 0) & (not task.equations.has_integrals)
        return Located(point, found, blurred, failure)

    def _directly(self, task: Task, point: Array) -> tuple[Array, Array]:
        equations, arithmetic, point = task.equations, task.arithmetic, point.copy()
        point[:3] = task.values_of(list(self.start), point)
        weights, samples = equations.part(range(3), range(3)), equations.part(*[range(3, 6)] * 2)
        for half in [samples, weights] * _ROUNDS + [samples]:
            moved = point[half.unknown] - half.residual(point, arithmetic)
            # Half steps for the weights damp the oscillation that a weak penalty brings.
            moved = moved if half is samples else (moved + point[:3]) / 2
            point[half.unknown] = np.where(is_finite(moved), moved, point[half.unknown])
        point, _, found = search(equations, point, arithmetic, flow=False, steps=_NEWTON_STEPS)
        if found.any():
            point[:, found], _, found[found] = settle(equations, point[:, found], arithmetic)
        return point, found
