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

_ROUNDS, _SETTLING, _NEWTON_STEPS = 16, 0.25, 10
# Where the solution is lost, a v below the first or a V above the second tells why.
_VANISHED, _DIVERGED = 1e-6, 30
# The added ridge ends at this share of the strength, or of 1 if the strength is 0.
_LEAST_RIDGE = 1e-6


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
    # The parameters strength and psi.
    scales: tuple[sympy.Symbol, sympy.Symbol]

    may_jump = False

    def moving(self) -> tuple[sympy.Symbol, ...]:
        return (self.ridge,)

    def margins(self) -> tuple[sympy.Expr, ...]:
        return self.positive

    def locate(self, task: Task) -> Located:
        arithmetic, row = task.arithmetic, task.symbols.index(self.ridge)
        strength, psi = (task.point[task.symbols.index(x)].astype(float) for x in self.scales)
        point, found = self._directly(task, task.point)
        blurred, is_started = np.zeros((2, len(found)), dtype=bool)
        far = np.ceil(np.log1p(psi) / 2)
        if (rest := ~found).any():
            point[:, rest] = task.point[:, rest]
            point[row, rest] = arithmetic.exp(far[rest])
            point[:, rest], is_started[rest] = self._directly(task, point[:, rest])
        if (rest := is_started).any():
            near = np.log(_LEAST_RIDGE * np.where(strength > 0, np.minimum(strength, 1), 1))
            line = Line(row, task.point[row, rest], np.ones(rest.sum()), far[rest], near[rest])
            path = follow(task.equations, point[:, rest], line, arithmetic)
            point[:, rest], found[rest], blurred[rest] = path

        def failure() -> TheoryError:
            m, v, V = point[:3, 0]
            if is_started[0] and v < _VANISHED * m**2:
                return ConvergenceError(
                    "The fit recovers the teacher's direction exactly, or too nearly so for its "
                    "equations to be solved. Add noise to the labels, or raise the strength."
                )
            if is_started[0] and strength[0] == 0 and V > _DIVERGED:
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
        for count in range(_ROUNDS):
            point[3:6] = task.point[3:6, :1]
            point[3:6] -= samples.residual(point, arithmetic)
            old = point[:3].copy()
            new = old - weights.residual(point, arithmetic)
            is_usable = is_finite(new) & (new[1:] > 0).all(axis=0)
            if (
                count == _ROUNDS - 1
                or (abs(new - old) <= _SETTLING * abs(old))[1:, is_usable].all()
            ):
                break
            # Half steps damp the oscillation that a weak penalty brings.
            halfway = np.vstack([(old + new)[:1] / 2, abs(old * new)[1:] ** 0.5])
            point[:3] = np.where(is_usable, halfway, old)
        point, _, found = search(equations, point, arithmetic, flow=False, steps=_NEWTON_STEPS)
        if found.any():
            point[:, found], _, found[found] = settle(equations, point[:, found], arithmetic)
        return point, found
