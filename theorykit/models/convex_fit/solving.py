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

# The rounds of x ← f(x), the change at which they stop, and the V at which they are given up:
# at first, and as a last resort.
_ROUNDS, _SETTLING, _LARGEST_V = (16, 1_000), (0.25, 1e-3), (100, np.inf)
_ROUNDS_WITH_INTEGRALS, _MOST_SHRINKING, _NEWTON_STEPS = 200, 100, 10
# Where the solution is lost, a v below this share of m² means that the fit is all but exact.
_VANISHED = 1e-6
# Each stage lowers the added ridge to its first number, times the strength if that is small.
# Without a penalty, there is no fit if the ridge times V is then still above its second number.
_STAGES = ((1e-5, 1e-2), (1e-11, 1e-5), (1e-30, 1e-15))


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
        point, is_going = self._first_solution(task, row, psi)
        found, has_no_fit = is_going & (point[row] == 0), np.zeros_like(is_going)
        was_started = is_going.copy()
        for least, share in _STAGES:
            near = least * np.where(strength > 0, np.minimum(strength, 1), 1)
            if (rest := is_going & ~found & ~has_no_fit & (point[row] > near)).any():
                far = np.log(point[row, rest].astype(float))
                line = Line(row, task.point[row, rest], np.ones(len(far)), far, np.log(near[rest]))
                point[:, rest], found[rest], _ = follow(
                    task.equations, point[:, rest], line, arithmetic
                )
                is_going &= point[row] < 100 * near
                # If the samples can be fitted exactly, V grows like 1 over the ridge.
                has_no_fit |= rest & is_going & (strength == 0) & (point[2] * point[row] > share)
        if (rest := ~found & ~has_no_fit & (arithmetic.ctx is None)).any():
            patient, found[rest], has_settled = self._directly(
                task, task.point[:, rest], is_patient=True
            )
            point[:, rest] = np.where(
                has_settled | _is_exact(patient) | ~was_started[rest], patient, point[:, rest]
            )
        # Precise integrals along a whole path would take minutes, so floats have the last word.
        blurred = (
            ~found & ~has_no_fit & (arithmetic.ctx is None and not task.equations.has_integrals)
        )
        blurred &= ~_is_exact(point, _VANISHED**4)
        return Located(point, found, blurred, lambda: self._failure(task, point, has_no_fit[0]))

    def _first_solution(self, task: Task, row: int, psi: Array) -> tuple[Array, Array]:
        """A solution, with an added ridge in this `row` if need be, and whether there is one."""
        if task.in_floats is not None:  # More precision goes on from where floats have stopped.
            point, own = task.point.copy(), [*range(6), row]
            point[own] = task.in_floats()[own].astype(object) * task.arithmetic.eps**0
            point, _, found = solve(task.equations, point, task.arithmetic, steps=_NEWTON_STEPS)
            if found[0] and (point[1:3] >= 0).all():
                return point, found
            if _is_exact(point)[0]:
                return self._directly(task, task.point, is_patient=True)[:2]
        point, found, _ = self._directly(task, task.point)
        if (rest := ~found).any():
            point[:, rest] = task.point[:, rest]
            point[row, rest] = task.arithmetic.exp(np.ceil(np.log1p(psi[rest]) / 2))
            point[:, rest], found[rest], _ = self._directly(task, point[:, rest])
        return point, found

    def _failure(self, task: Task, point: Array, has_no_fit: bool) -> TheoryError:
        if has_no_fit:
            return InputError(
                "With no penalty there is no single finite fit: the samples can be separated "
                "or fitted exactly. Give strength a positive value, or raise psi."
            )
        if not is_finite(self._started(task, task.point))[0]:
            return InputError(
                "The slope of the loss has no finite variance for these labels, so the fit has "
                "no limit. Take a loss that grows more slowly, or noise with lighter tails."
            )
        if _is_exact(point)[0]:
            return ConvergenceError(
                "The fit recovers the teacher's direction exactly, or too nearly so for its "
                "equations to be solved. Add noise to the labels, or raise the strength."
            )
        return ConvergenceError(
            "The equations of this fit could not be solved: the solution was lost at "
            f"{named(task.symbols[:3], point[:, 0])}. The fit may be unbounded or not unique. "
            "Add a multiple of w^2 to the penalty."
        )

    def _started(self, task: Task, point: Array) -> Array:
        point = point.copy()
        point[:3] = task.values_of(list(self.start), point)
        return _with_hats(task, point)

    def _directly(
        self, task: Task, point: Array, *, is_patient: bool = False
    ) -> tuple[Array, Array, Array]:
        """The point reached, whether it is a solution, and whether it is at least near one."""
        equations, arithmetic, point = task.equations, task.arithmetic, self._started(task, point)
        weights, is_near = equations.part(range(3), range(3)), is_finite(point)
        moving, has_settled = np.flatnonzero(is_near), np.zeros_like(is_near)
        rounds = _ROUNDS[is_patient]
        for _ in range(min(rounds, _ROUNDS_WITH_INTEGRALS) if equations.has_integrals else rounds):
            if not len(moving):
                break
            old = point[:3, moving]
            new = old - weights.residual(point[:, moving], arithmetic)
            # A strong penalty leaves v and V so small that rounding can make them negative.
            new[1:] = np.maximum(new[1:], old[1:] / _MOST_SHRINKING)
            change = (abs(new - old) / abs(old))[1:].astype(float).max(axis=0)
            has_settled[moving] = change <= _SETTLING[0]
            # Half steps damp the oscillation that a weak penalty brings.
            halfway = np.sign(new) * abs(old * new) ** 0.5
            halfway[0] = np.where(old[0] * new[0] > 0, halfway[0], new[0])
            is_near[moving] = ~(halfway[2] > _LARGEST_V[is_patient])
            goes_on = is_finite(new) & (change > _SETTLING[is_patient]) & is_near[moving]
            goes_on &= ~_is_exact(old, _VANISHED**6)
            if len(moving := moving[goes_on]):
                point[:3, moving] = halfway[:, goes_on]
                point[:, moving] = _with_hats(task, point[:, moving])
        found = is_near.copy()
        if is_near.any():
            roots = solve(equations, point[:, is_near], arithmetic, steps=_NEWTON_STEPS)
            point[:, is_near] = roots.point
            found[is_near] = roots.found & (roots.point[1:3] >= -roots.error[1:3]).all(axis=0)
        return point, found, has_settled | found


def _is_exact(point: Array, share: float = _VANISHED) -> Array:
    """Whether the fit has all but the teacher's direction."""
    return abs(point[1]) < share * point[0] ** 2


def _with_hats(task: Task, point: Array) -> Array:
    """`point` with the three unknowns of the samples computed from those of the weights."""
    samples, point = task.equations.part(range(3, 6), range(3, 6)), point.copy()
    point[3:6] = task.point[3:6, :1]
    point[3:6] -= samples.residual(point, task.arithmetic)
    return point
