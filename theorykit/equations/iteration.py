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
from theorykit.numerics.evaluate import has_nodes
from theorykit.numerics.precision import context

# The precisions at which the whole trajectory is tried after floats, for formulas and integrals.
_BITS = ((128, 512, 4096), (96, 256))
# A single step with integrals is redone if cancellation leaves it a larger relative error.
_STEP_ERROR, _STEP_BITS, _MORE_BITS, _MOST_BITS = 1e-13, 80, 16, 320
# In steps with integrals at `_STEP_BITS`. It takes some tens of seconds.
_MOST_WORK = 400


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
            errors, path = (
                _errors(
                    system,
                    points,
                    roundings,
                    known,
                    steps if iteration.has_settled else points.shape[1] - 1,
                ),
                points[:count],
            )
            is_lost = not np.isfinite(path[:, -1]).all()
            if iteration.has_settled:
                path = np.pad(path, [(0, 0), (0, steps + 1 - path.shape[1])], mode="edge")
            allowed = abs(path) * 10.0**-SWEEP_DIGITS / NOISE + Floats.tiny
            is_right = (errors <= allowed) & np.isfinite(path)
        right = max(right, int(np.argmin(np.append(is_right.all(axis=0), False))))
        if right == steps + 1:
            return path
        if ctx and is_lost and right == path.shape[1] - 1:
            last = named(system.unknowns, path[:, max(right - 1, 0)])
            raise ConvergenceError(
                f"Step {right} is not real, or too large for floats. It follows from {last}."
            )
        if iteration.work > _MOST_WORK:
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
    """Runs x ← f(x). `work` counts the steps with precise integrals, weighted by their bits."""

    def __init__(
        self, system: BoundedSystem, values: Mapping[str, sympy.Expr], known: Sequence[int]
    ) -> None:
        self.system, self.values, self.known = system, values, list(known)
        self.updates = [x - f for x, f in zip(system.unknowns, system.residuals, strict=True)]
        self.work, self.has_settled, self._bits = 0.0, False, _STEP_BITS

    def run(self, steps: int, ctx: Context | None) -> tuple[Array, Array]:
        """The points, and the new rounding error in each unknown.

        They end early at a point without a value, one that repeats, or the limit on work.
        """
        system, points, roundings = self.system, [], []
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
            is_spent = self.work > _MOST_WORK
            if self.has_settled or is_spent or not is_finite(point.astype(float))[0]:
                break
        return np.hstack(points), np.hstack(roundings)

    def _updated(
        self, rows: list[int], point: Array, arithmetic: Arithmetic
    ) -> tuple[Array, Array]:
        system, formulas = self.system, [self.updates[k] for k in rows]
        values, errors = system.values_of(formulas, point, arithmetic)
        if not system.equations.has_integrals:
            return values, errors
        if arithmetic.ctx is not None:
            self.work += (arithmetic.ctx.prec / _STEP_BITS) ** 2 * any(map(has_nodes, formulas))
            return values, errors
        while (errors > abs(values) * _STEP_ERROR + Floats.tiny).any() and self._bits <= _MOST_BITS:
            ctx = context(self._bits)
            precise = system.point(self.values, ctx)
            precise[: len(system.unknowns), 0] = [*map(ctx.mpf, point[: len(system.unknowns), 0])]
            found = self._updated(rows, precise, system.precise(self.values, ctx))
            values, errors = (part.astype(float) for part in found)
            if (errors > abs(values) * Floats.eps + Floats.tiny).any():
                self._bits += _MORE_BITS
            errors += abs(values) * Floats.eps
        return values, errors


def _errors(
    system: BoundedSystem, points: Array, roundings: Array, known: Sequence[int], steps: int
) -> Array:
    """The error at each step: earlier roundings carried by the Jacobians, as independent errors.

    Past the last of the `points`, the trajectory is taken to stay there.
    """
    equations, count = system.equations, len(system.unknowns)
    entries = [entry for row in equations.jacobian for entry in row]
    jacobians = equations.tape.run((), entries, points, Floats())[0].T.reshape(-1, count, count)
    # Errors far below the smallest float can grow to matter, so they are kept as logarithms.
    logs = np.vectorize(_log, otypes=[float])(roundings)
    is_known = np.isin(np.arange(count), known)[:, None]
    shape, log_size, errors = np.zeros((count, count)), -np.inf, np.zeros((count, steps + 1))
    slopes = np.eye(count) - jacobians
    last = points.shape[1] - 1
    for step in range(steps + 1):
        fresh, before, now = (
            logs[:, min(step, last)],
            slopes[min(step - 1, last)],
            slopes[min(step, last)],
        )
        if step > last + 1 and (errors[:, step - 1] <= errors[:, step - 2]).all():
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
