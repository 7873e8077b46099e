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
from theorykit.numerics.arithmetic import Arithmetic, Array, Floats, Precise
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.precision import context

# The precisions tried after floats, for formulas and for integrals.
_BITS = ((128, 512, 4096), (96, 256))


def trajectory(
    system: BoundedSystem, values: Mapping[str, sympy.Expr], known: Sequence[int], steps: int
) -> Array:
    """A row for each unknown and a column for each step, with `SWEEP_DIGITS` right digits.

    `values` holds the parameters, and the starts of the `known` rows. The other unknowns are
    computed from those at each step.
    """
    count, right = len(system.unknowns), 0
    for bits in (0, *_BITS[system.equations.has_integrals]):
        arithmetic: Arithmetic = Floats()
        point = system.point(values)
        if bits:
            ctx = context(bits)
            arithmetic = Precise(ctx, {p: values[p.name] for p in system.parameters})
            given = (values.get(x.name, sympy.S.Zero) for x in system.symbols)
            point = np.array([[approximate(x, ctx).value] for x in given], dtype=object)
        with np.errstate(all="ignore"):
            points, roundings = _run(system, point, known, steps, arithmetic)
            errors = _errors(system, points.astype(float), roundings, known)
            path = points[:count].astype(float)
            is_right = errors <= abs(path) * 10.0**-SWEEP_DIGITS / NOISE + Floats.tiny
            is_right &= np.isfinite(path)
        right = max(right, int(np.argmin(np.append(is_right.all(axis=0), False))))
        if right == steps + 1:
            return path
        if bits and right == points.shape[1] - 1 and not np.isfinite(path[:, -1]).all():
            last = named(system.unknowns, path[:, max(right - 1, 0)])
            raise ConvergenceError(
                f"Step {right} is not real, or too large for floats. It follows from {last}."
            )
    raise ConvergenceError(
        f"Rounding errors outgrow the trajectory at step {right}, even with {bits} bits. Ask for "
        f"steps={right - 1} at most."
    )


def _run(
    system: BoundedSystem, point: Array, known: Sequence[int], steps: int, arithmetic: Arithmetic
) -> tuple[Array, Array]:
    """The points, up to the first without a value, and the new rounding error in each unknown."""
    tape, count = system.equations.tape, len(system.unknowns)
    pairs = zip(system.unknowns, system.residuals, strict=True)
    updates = [tape.record(x - residual) for x, residual in pairs]
    points, roundings, rows = [], [], list(known)
    rounding = abs(point[:count]) * arithmetic.eps
    for step in range(steps + 1):
        point, rounding = point.copy(), rounding.copy()
        if step:
            point[rows], rounding[rows] = tape.run(
                [updates[k] for k in rows], (), point, arithmetic
            )
        for row in system.derived(known):
            point[[row]], rounding[[row]] = tape.run([updates[row]], (), point, arithmetic)
        points.append(point)
        roundings.append(rounding)
        if not is_finite(point.astype(float))[0]:
            break
    return np.hstack(points), np.hstack(roundings)


def _errors(system: BoundedSystem, points: Array, roundings: Array, known: Sequence[int]) -> Array:
    """The error at each step: earlier roundings carried by the Jacobians, as independent errors."""
    equations, count = system.equations, len(system.unknowns)
    entries = [entry for row in equations.jacobian for entry in row]
    jacobians = equations.tape.run((), entries, points, Floats())[0].T.reshape(-1, count, count)
    # Errors far below the smallest float can grow to matter, so they are kept as logarithms.
    logs = np.vectorize(_log, otypes=[float])(roundings)
    is_known = np.isin(np.arange(count), known)[:, None]
    shape, log_size, errors = np.zeros((count, count)), -np.inf, np.zeros(logs.shape)
    slopes = np.eye(count) - jacobians
    for step, fresh in enumerate(logs.T):
        if (largest := max(log_size, fresh.max())) == -np.inf:
            continue
        carried = np.zeros((count, count))
        if log_size > -np.inf:
            carried = _times(np.where(is_known, slopes[step - 1], 0), shape) * np.exp(
                log_size - largest
            )
        shape = np.hstack([carried, np.diag(np.exp(fresh - largest))])
        for row in system.derived(known):
            shape[row] += _times(
                np.where(np.arange(count) == row, 0, slopes[step, row])[None], shape
            )[0]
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
