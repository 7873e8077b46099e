"""The solution of a pencil's equations that belongs to real matrices, found through ridges."""

from __future__ import annotations

import dataclasses
import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.equations.branches import Branch, Located, Task, shown
from theorykit.equations.continuation import Path, follow
from theorykit.equations.newton import Equations, Linearised, is_finite
from theorykit.errors import ConvergenceError, InputError, TheoryError
from theorykit.formulas.mpmath_form import Context
from theorykit.numerics.arithmetic import Array, Floats, Precise

# A path may end within this power of the rounding unit from where it must have reached its limit.
_NEGLIGIBLE = 1.4
# The logarithm of a start's distance is a multiple of this, so that batches share their starts.
_FAR_STEP = 32.0


class Inverted(NamedTuple):
    """A matrix that is inverted, as `text`, and its multiple of the identity, the `shift`."""

    text: str
    shift: sympy.Expr
    has_haar: bool


@dataclass(frozen=True)
class RidgedInverse:
    """The equations x − f(x) = 0 of one `inverted` matrix, with `ridges`, its own the last."""

    residuals: tuple[sympy.Expr, ...]
    unknowns: tuple[sympy.Symbol, ...]
    ridges: tuple[sympy.Symbol, ...]
    inverted: Inverted


@dataclass(frozen=True)
class FromRidges(Branch):
    """For each inverse, the limit as its ridges come down the imaginary axis to 0.

    A symmetric matrix plus an imaginary ridge always has an inverse, so only the end of a path can
    be singular. With a shift below the real axis, the ridge comes up from below. The unknowns
    that belong to no stage solve linear equations, given the others.
    """

    stages: tuple[RidgedInverse, ...]
    may_jump = False

    def fingerprint(self) -> sympy.Basic:
        parts = [(s.residuals, s.unknowns, sympy.Symbol(s.inverted.text)) for s in self.stages]
        return sympy.Tuple(sympy.Tuple(*self.moving()), *parts)

    def locate(self, task: Task) -> Located:
        return self.through_stages(task, task.point.copy())

    def through_stages(
        self, task: Task, point: Array, large: sympy.Symbol | None = None
    ) -> Located:
        """Fill in the unknowns of `point`. An inverse needs no ridge if its shift is `large`.

        That symbol has its value in `point`. In the task it is 0, so that it sets no scale.
        """
        count, arithmetic = len(task.equations.unknown), task.arithmetic
        rows = {symbol: row for row, symbol in enumerate(task.symbols[:count])}
        blamed = np.full(point.shape[1], -1)
        blurred, stalled = np.zeros((2, point.shape[1]), dtype=bool)
        for index, stage in enumerate(self.stages):
            is_shifted = large in sympy.S(stage.inverted.shift).free_symbols
            shift = {large: point[task.symbols.index(large)]} if large and is_shifted else {}
            path, early = _descended(stage, task, shift)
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
            if inverted.has_haar:
                return InputError(
                    f"{inverted.text} has no inverse in the limit, or the equations of its Haar "
                    "matrices are singular at just this shift. Add a ridge, or move the shift."
                )
            if not stalled[0]:
                return no_inverse(inverted.text)
            return ConvergenceError(
                f"{inverted.text} is too nearly singular to be inverted. Add a larger ridge."
            )

        return Located(point, blamed < 0, blurred, failure)


@dataclass(frozen=True)
class Resolvent(FromRidges):
    """One inverse is (A + z)⁻¹ for an A with real eigenvalues, and a real z stands for z + i0.

    The points of a batch may differ only in z. So the other inverses are found once, with z far
    above the axis, and only the shorter equations without ridges are followed down from there.
    """

    z: sympy.Symbol

    def moving(self) -> tuple[sympy.Symbol, ...]:
        return (self.z,)

    def locate(self, task: Task) -> Located:
        arithmetic, line = task.arithmetic, task.line(self.z, np.array(1j))
        far_for_floats = line.far.max() + arithmetic.log_eps - Floats.log_eps
        far = _FAR_STEP * math.ceil(far_for_floats / _FAR_STEP)
        line = dataclasses.replace(line, far=np.full_like(line.far, far))
        point, rows = arithmetic.to_complex(task.point), task.equations.unknown
        values = point[:, 0].copy()
        values[line.row] *= 0
        start_at = functools.partial(_far_above, self, task.equations, task.symbols, far)
        start = start_at(tuple(map(complex, values)), None)
        if arithmetic.ctx is not None and (start.blurred | ~start.found)[0]:
            start = start_at(tuple(values), arithmetic.ctx)
        point[rows] = arithmetic.to_complex(start.point[rows])
        implicit, explicit = _split(task.equations)
        path = follow(implicit, point, line, arithmetic)
        path.point[explicit.unknown] *= 0
        path.point[explicit.unknown] -= explicit.residual(path.point, arithmetic)

        def failure() -> TheoryError:
            if not start.found[0]:
                return start.failure()
            return ConvergenceError(
                "The equations are too ill-conditioned near the eigenvalue "
                f"{shown(-complex(line.target[0]).real)} to resolve the spectrum there. Traces of "
                "the matrix, its powers and its resolvent can still be had."
            )

        return Located(
            path.point, path.arrived & start.found, path.blurred | start.blurred, failure
        )


@cached(64)
def _split(equations: Equations) -> tuple[Equations, Equations]:
    """The equations that must be solved, and those that only give an unknown from the others.

    Beside an atom the second kind have a pole, which would force a path to take tiny steps.
    """
    tape, every = equations.tape, range(len(equations.unknown))
    explicit = [
        j
        for j in every
        if all(equations.jacobian[i][j] == (tape.one if i == j else tape.zero) for i in every)
    ]
    if not (implicit := [j for j in every if j not in explicit]):
        return equations, equations.part([], [])
    slopes = {row: [rates[i] for i in implicit] for row, rates in equations.slopes.items()}
    followed = dataclasses.replace(equations.part(implicit, implicit), slopes=slopes)
    return followed, equations.part(explicit, explicit)


@cached(16)
def _far_above(
    branch: Resolvent,
    equations: Equations,
    symbols: tuple[sympy.Symbol, ...],
    far: float,
    values: tuple[complex, ...],
    ctx: Context | None,
) -> Located:
    """The solution at z = i exp(far), for these `values` of the symbols, in which z is 0."""
    arithmetic = Floats() if ctx is None else Precise(ctx)
    task = Task(equations, symbols, np.array(values)[:, None], arithmetic, is_real=False)
    point, row = arithmetic.to_complex(task.point), symbols.index(branch.z)
    point[row] = arithmetic.exp(np.full(1, far)) * 1j
    return branch.through_stages(task, point, branch.z)


def _descended(
    stage: RidgedInverse, outer: Task, large: dict[sympy.Symbol, Array]
) -> tuple[Path, Array]:
    """The path to no ridge, and where it stopped before a ridge was negligible.

    A `large` shift takes the place of the stage's own ridge.
    """
    arithmetic, known = outer.arithmetic, slice(len(outer.equations.unknown), None)
    symbols = (*stage.unknowns, *outer.symbols[known], *stage.ridges)
    equations = _equations(stage, symbols)
    point: Array = arithmetic.to_complex(np.zeros((len(symbols), outer.point.shape[1])))
    point[len(stage.unknowns) : -len(stage.ridges)] = outer.point[known]
    task = Task(equations, symbols, point.copy(), arithmetic, is_real=False)
    heights = np.zeros(point.shape[1])
    if not outer.is_real:
        shifts = task.values_of([stage.inverted.shift], point)[0]
        heights = np.array([int(x.imag > 0) - int(x.imag < 0) for x in shifts])
    lines = [task.line(ridge, np.array(1j)) for ridge in stage.ridges[:-1]]
    lines.append(task.line(stage.ridges[-1], np.where(heights < 0, -1j, 1j)))
    for symbol, value in large.items():
        point[symbols.index(symbol)] = value
        lines.pop()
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
    if not large:
        real, is_simple, is_real = task.real_part(point)
        point = np.where(heights != 0, point, real) if heights.any() else real
        blurred |= arrived & ~is_simple
        arrived &= is_simple & (is_real | (heights != 0))
    return Path(point, arrived, blurred), early


@cached(64)
def _equations(stage: RidgedInverse, symbols: tuple[sympy.Symbol, ...]) -> Equations:
    return Equations.of(stage.residuals, symbols, moving=[symbols.index(x) for x in stage.ridges])


def no_inverse(matrix: str) -> InputError:
    """The error for a matrix that is singular, or becomes so as d grows."""
    return InputError(
        f"{matrix} has no inverse in the limit: it has singular values at or arbitrarily near 0. "
        "Add a ridge, or shift it clear of its spectrum."
    )
