"""The trajectory of x ← f(x), such as a state evolution, with its rounding errors followed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import sympy

from theorykit.equations.bounded import BoundedSystem
from theorykit.equations.branches import named
from theorykit.equations.newton import NOISE, is_finite
from theorykit.equations.root import SWEEP_DIGITS
from theorykit.errors import ConvergenceError
from theorykit.formulas.number_types import Context
from theorykit.numerics.arithmetic import Arithmetic, Array, Floats
from theorykit.numerics.precision import context
from theorykit.numerics.quadrature.samples import work_done

# The precisions at which the whole trajectory is tried after floats, for formulas and integrals.
_BITS = ((128, 512, 4096), (96, 256))
# A single step with integrals is redone if cancellation leaves it a larger relative error.
_STEP_ERROR, _STEP_BITS, _MORE_BITS, _MOST_BITS = 1e-13, 80, 16, 640
_SLOPE_ERROR = 0.01
# For all precise integrals together, in the units of `work_done`. It takes about half a minute.
_MOST_WORK = 8_000_000


def trajectory(
    system: BoundedSystem, values: Mapping[str, sympy.Expr], known: Sequence[int], steps: int
) -> Array:
    """A row for each unknown and a column for each step, with `SWEEP_DIGITS` right digits.

    `values` holds the parameters, and the starts of the `known` rows. The other unknowns are
    computed from those at each step.
    """
    count, right, iteration = len(system.unknowns), 0, _Iteration(system, values, known)
    for ctx in (None, *map(context, _BITS[system.equations.has_integrals])):
        with np.errstate(all="ignore"):
            points, roundings = iteration.run(steps, ctx)
            points = points.astype(float)
            last = steps if iteration.has_settled else points.shape[1] - 1
            errors = _errors(system, iteration.slopes(points), roundings, known, last)
            path = points[:count]
            is_lost = not np.isfinite(path[:, -1]).all()
            if iteration.has_settled:
                path = np.pad(path, [(0, 0), (0, steps + 1 - path.shape[1])], mode="edge")
            allowed = abs(path) * 10.0**-SWEEP_DIGITS / NOISE + Floats.tiny
            is_right = (errors <= allowed) & np.isfinite(path)
        right = max(right, int(np.argmin(np.append(is_right.all(axis=0), False))))
        if right == steps + 1:
            return path
        if ctx and is_lost and right == path.shape[1] - 1:
            before = named(system.unknowns, path[:, max(right - 1, 0)])
            raise ConvergenceError(
                f"Step {right} is not real, or too large for floats. It follows from {before}."
            )
        if iteration.is_spent():
            raise ConvergenceError(
                f"From step {right} on, cancellation needs more precise integrals than the limit "
                f"allows. Ask for steps={right - 1} at most, or write the equations so that small "
                "values are not differences of large ones."
            )
    raise ConvergenceError(
        f"Rounding errors outgrow the trajectory at step {right}, even with {ctx and ctx.prec} "
        f"bits. Ask for steps={right - 1} at most."
    )


class _Iteration:
    """Runs x ← f(x), and keeps the precision that its last step has needed."""

    def __init__(
        self, system: BoundedSystem, values: Mapping[str, sympy.Expr], known: Sequence[int]
    ) -> None:
        self.system, self.values, self.known = system, values, list(known)
        self.updates = [x - f for x, f in zip(system.unknowns, system.residuals, strict=True)]
        self._work_before, self.has_settled, self._bits = work_done(), False, _STEP_BITS

    def is_spent(self) -> bool:
        return work_done() - self._work_before > _MOST_WORK

    def run(self, steps: int, ctx: Context | None) -> tuple[Array, Array]:
        """The points, and the new rounding error in each unknown.

        They end early where a point repeats or has no right digit, or at the limit on work.
        """
        points: list[Array] = []
        system, roundings = self.system, []
        arithmetic = Floats() if ctx is None else system.precise(self.values, ctx)
        point, derived = system.point(self.values, ctx), [[k] for k in system.derived(self.known)]
        rounding = abs(point[: len(system.unknowns)]) * arithmetic.eps
        for step in range(steps + 1):
            point, rounding = point.copy(), rounding.copy()
            for rows in [self.known] * bool(step) + derived:
                point[rows], rounding[rows] = self._updated(rows, point, arithmetic)
            self.has_settled = bool(step and (point == points[-1]).all())
            points.append(point)
            roundings.append(rounding)
            is_noise = (rounding > abs(point[: len(rounding)]) + Floats.tiny).any()
            if (
                self.has_settled
                or is_noise
                or self.is_spent()
                or not is_finite(point.astype(float))[0]
            ):
                break
        return np.hstack(points), np.hstack(roundings)

    def slopes(self, points: Array) -> Array:
        """The Jacobian of f at each point. It cancels too where the steps do."""
        equations, count = self.system.equations, len(self.system.unknowns)
        entries = [entry for row in equations.jacobian for entry in row]
        values, errors = equations.tape.run(entries, (), points, Floats())
        arithmetic = self.system.precise(self.values, context(self._bits))
        for k in np.flatnonzero((errors > _SLOPE_ERROR * (1 + abs(values))).any(axis=0)):
            point = self._precise_point(points[:, [k]], arithmetic.ctx)
            values[:, [k]] = (
                np.nan if self.is_spent() else equations.tape.run((), entries, point, arithmetic)[0]
            )
        return np.eye(count) - values.T.reshape(-1, count, count)

    def _precise_point(self, point: Array, ctx: Context) -> Array:
        precise, count = self.system.point(self.values, ctx), len(self.system.unknowns)
        precise[:count, 0] = [ctx.mpf(x) for x in point[:count, 0]]
        return precise

    def _updated(
        self, rows: list[int], point: Array, arithmetic: Arithmetic
    ) -> tuple[Array, Array]:
        system, formulas = self.system, [self.updates[k] for k in rows]
        values, errors = system.values_of(formulas, point, arithmetic)
        if arithmetic.ctx is not None or not system.equations.has_integrals:
            return values, errors
        while (errors > abs(values) * _STEP_ERROR + Floats.tiny).any() and self._bits <= _MOST_BITS:
            ctx = context(self._bits)
            found = system.values_of(
                formulas, self._precise_point(point, ctx), system.precise(self.values, ctx)
            )
            values, errors = (part.astype(float) for part in found)
            if (errors > abs(values) * Floats.eps + Floats.tiny).any():
                self._bits += _MORE_BITS
            errors += abs(values) * Floats.eps
        return values, errors


def _errors(
    system: BoundedSystem, slopes: Array, roundings: Array, known: Sequence[int], steps: int
) -> Array:
    """The error at each step: earlier roundings carried by the Jacobians, as independent errors.

    Past the last of the `slopes`, the trajectory is taken to stay there.
    """
    count = len(system.unknowns)
    # Errors far below the smallest float can grow to matter, so they are kept as logarithms.
    logs = np.vectorize(_log, otypes=[float])(roundings)
    is_known = np.isin(np.arange(count), known)[:, None]
    shape, log_size, errors = np.zeros((count, count)), -np.inf, np.zeros((count, steps + 1))
    last = len(slopes) - 1
    for step in range(steps + 1):
        fresh, before, now = (
            logs[:, min(step, last)],
            slopes[min(step - 1, last)],
            slopes[min(step, last)],
        )
        if step > last + 1 and np.allclose(errors[:, step - 1], errors[:, step - 2], atol=0):
            errors[:, step:] = errors[:, [step - 1]]
            break
        if (largest := max(log_size, fresh.max())) == -np.inf:
            continue
        carried = np.zeros((count, count))
        if log_size > -np.inf:
            carried = _times(np.where(is_known, before, 0), shape) * np.exp(log_size - largest)
        shape = np.hstack([carried, np.diag(np.exp(fresh - largest))])
        for row in system.derived(known):
            shape[row] += _times(np.where(np.arange(count) == row, 0, now[row])[None], shape)[0]
        if not np.isfinite(shape).all():
            errors[:, step:] = np.inf
            break
        errors[:, step] = np.exp(np.log(np.linalg.norm(shape, axis=1)) + largest)
        shape, size = np.linalg.qr(shape.T).R.T, abs(shape).max()
        shape, log_size = (shape / size, largest + np.log(size)) if size else (shape, -np.inf)
    return errors


def _times(slopes: Array, errors: Array) -> Array:
    """Their product, in which a value without any error passes none on, whatever the slope."""
    return np.where(errors.any(axis=1), slopes, 0) @ errors


def _log(size: object) -> float:
    return float(np.log(size) if isinstance(size, float) else context(64).log(size))
