"""The one solution of a convex fit's equations, without a start from the user."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import sympy

from theorykit.equations.branches import Branch, Located, Task, named
from theorykit.equations.continuation import Line, follow
from theorykit.equations.newton import is_finite, solve
from theorykit.errors import ConvergenceError, InputError, TheoryError
from theorykit.numerics.arithmetic import Array

# The rounds of x ← f(x), and the change at which they stop: at first, and as a last resort.
_ROUNDS, _SETTLING = (16, 200), (0.25, 1e-3)
_MOST_SHRINKING, _NEWTON_STEPS = 100, 10
# Where the solution is lost, a v below this share of m² means that the fit is all but exact.
_VANISHED = 1e-6
# The added ridge falls to the first of each pair, times the strength if that is small. There is no
# fit if the ridge times V is then still above the second. Most cases end at the quick first stage.
_STAGES = ((1e-5, 1e-2), (1e-11, 1e-5))


@dataclass(frozen=True)
class OnlySolution(Branch):
    """A few rounds of x ← f(x) from `start`, and then Newton's method.

    Where that fails, the solution is found with an added `ridge`, which makes the problem well
    conditioned, and is followed as the ridge decreases to 0. The first three unknowns belong to the
    weights, and the others to the samples. A search keeps `positive` so.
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
        is_started = np.zeros_like(found)
        far = np.ceil(np.log1p(psi) / 2)
        if (rest := ~found).any():
            point[:, rest] = task.point[:, rest]
            point[row, rest] = arithmetic.exp(far[rest])
            point[:, rest], is_started[rest] = self._directly(task, point[:, rest])
        first, has_no_fit = point.copy(), np.zeros_like(found)
        for least, share in _STAGES:
            if (rest := is_started & ~found & ~has_no_fit).any():
                near = np.log(least * np.where(strength > 0, np.minimum(strength, 1), 1))[rest]
                line = Line(row, task.point[row, rest], np.ones(len(near)), far[rest], near)
                path = follow(task.equations, first[:, rest], line, arithmetic)
                point[:, rest], found[rest] = path.point, path.arrived
                # If the samples can be fitted exactly, V grows like 1 over the ridge.
                is_growing = (point[2] * point[row] > share) & (point[row] < 100 * least)
                has_no_fit |= rest & (strength == 0) & is_growing
        if (rest := ~found & ~has_no_fit & (arithmetic.ctx is None)).any():
            point[:, rest], found[rest] = self._directly(task, task.point[:, rest], is_patient=True)

        def failure() -> TheoryError:
            m, v, _ = point[:3, 0]
            if not is_finite(self._started(task, task.point))[0]:
                return InputError(
                    "The slope of the loss has no finite variance for these labels, so the fit has "
                    "no limit. Take a loss that grows more slowly, or noise with lighter tails."
                )
            if abs(v) < _VANISHED * m**2 and not has_no_fit[0]:
                return ConvergenceError(
                    "The fit recovers the teacher's direction exactly, or too nearly so for its "
                    "equations to be solved. Add noise to the labels, or raise the strength."
                )
            if has_no_fit[0]:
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
        blurred = ~found & ~has_no_fit & (not task.equations.has_integrals)
        blurred &= (arithmetic.ctx is None) & ~(point[1] < _VANISHED**2 * point[0] ** 2)
        return Located(point, found, blurred, failure)

    def _started(self, task: Task, point: Array) -> Array:
        point = point.copy()
        point[:3] = task.values_of(list(self.start), point)
        return _with_hats(task, point)

    def _directly(
        self, task: Task, point: Array, *, is_patient: bool = False
    ) -> tuple[Array, Array]:
        rounds, settling = _ROUNDS[is_patient], _SETTLING[is_patient]
        equations, arithmetic, point = task.equations, task.arithmetic, self._started(task, point)
        weights = equations.part(range(3), range(3))
        for count in range(rounds):
            old = point[:3].copy()
            new = old - weights.residual(point, arithmetic)
            is_usable = is_finite(new)
            # A strong penalty leaves v and V so small that rounding can make them negative.
            new[1:] = np.maximum(new[1:], old[1:] / _MOST_SHRINKING)
            if count == rounds - 1 or (abs(new - old) <= settling * abs(old))[1:, is_usable].all():
                break
            # Half steps damp the oscillation that a weak penalty brings.
            halfway = np.vstack([(old + new)[:1] / 2, abs(old * new)[1:] ** 0.5])
            point[:3] = np.where(is_usable, halfway, old)
            point = _with_hats(task, point)
        point, error, found = solve(equations, point, arithmetic, steps=_NEWTON_STEPS)
        return point, found & (point[1:3] >= -error[1:3]).all(axis=0)


def _with_hats(task: Task, point: Array) -> Array:
    """`point` with the three unknowns of the samples computed from those of the weights."""
    samples, point = task.equations.part(range(3, 6), range(3, 6)), point.copy()
    point[3:6] = task.point[3:6, :1]
    point[3:6] -= samples.residual(point, task.arithmetic)
    return point
