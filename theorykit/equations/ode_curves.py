"""A solution at many times in float64, with 10 right digits."""

from __future__ import annotations

import contextlib
import functools
import math

import numpy as np
import sympy

from theorykit.definitions.slopes import close_nodes
from theorykit.equations.ode_field import LONG, SMALLEST, TIME, Field, ObstacleError
from theorykit.equations.ode_limits import limit_of
from theorykit.equations.ode_steps import states_at
from theorykit.errors import ConvergenceError, InputError, UnresolvedZeroError
from theorykit.numerics.arithmetic import Array, Floats
from theorykit.numerics.checked_form import RELATIVE_ERROR, CheckedForm
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.precision import context, to_digits
from theorykit.reading.numbers import exact

_TOLERANCES = (3e-14, 5e-13)
# An explicit method that needs more steps has most likely met a stiff problem.
_MOST_EXPLICIT_STEPS = 600
_FEW_UNKNOWNS = 12
_BITS = (80, 160, 320)
_DIGITS_OF_A_LIMIT = 11


def curves(field: Field, exprs: sympy.Tuple, times: Array) -> Array:
    """A row for each formula in the unknowns, and a column for each time."""
    if np.isnan(times).any():
        raise InputError("t must be a number, and not NaN.")
    distinct, owners = np.unique(times, return_inverse=True)
    values = np.empty((len(exprs), len(distinct)))
    for side in (0, 1, -1):
        if len(where := np.flatnonzero(np.sign(distinct) == side)[:: side or 1]):
            problem = field.reversed() if side < 0 else field
            values[:, where] = _forward(
                problem, exprs.xreplace({TIME: side * TIME}), abs(distinct[where])
            )
    return values[:, owners.ravel()]


def _forward(field: Field, exprs: sympy.Tuple, times: Array) -> Array:
    """In floats, and where they leave too few digits, at rising precisions."""
    if not times[0]:
        first = exprs.xreplace(dict(zip(field.unknowns, field.start, strict=True)))
        return np.array([[CheckedForm(close_nodes(x), ())()] for x in first])
    if times[-1] == np.inf:
        limits = [[_final_float(field, expr)] for expr in exprs]
        return np.hstack(
            [_forward(field, exprs, times[:-1]), limits] if len(times) > 1 else [limits]
        )
    values, left = np.empty((len(exprs), len(times))), np.arange(len(times))
    is_far_off, most = False, _BITS[1 if field.has_integrals else 2]
    for bits in (None, 0, *(x for x in _BITS if x <= most)):
        if bits == _BITS[0] and is_far_off:  # A few more bits would not be enough.
            continue
        ctx = context(bits) if bits else None
        chosen = times[left]
        if ctx:
            chosen = np.array([approximate(exact(x, "t"), ctx).value for x in chosen.tolist()])
        try:
            found = _by_scipy(field, times) if bits is None else states_at(field, chosen, ctx)
        except ObstacleError:
            if ctx:
                raise
            continue
        if found is None:
            continue
        precise, errors = field.observed(exprs, *found, ctx)
        values[:, left] = precise.astype(float)
        is_lost = errors > RELATIVE_ERROR * abs(values[:, left])
        underflows = is_lost & (abs(values[:, left]) + errors < SMALLEST)
        values[:, left], is_lost = np.where(underflows, 0, values[:, left]), is_lost & ~underflows
        if bits and bits >= _BITS[1]:  # What cannot be told from 0 so far below its curve is 0.
            sizes = np.fmax(np.fmax.reduce(abs(values), axis=1), float(abs(found[0]).max()))
            is_zero = (
                is_lost
                & (errors < (1e-36 if bits < most else 1e-18) * sizes[:, None])
                & (abs(values[:, left]) <= errors)
            )
            values[:, left], is_lost = np.where(is_zero, 0, values[:, left]), is_lost & ~is_zero
        is_far_off = bool((is_lost & (errors > 1e-4 * abs(values[:, left]))).any())
        if not len(left := left[is_lost.any(axis=0)]):
            return values
    raise ConvergenceError(
        f"Errors outgrow the solution by t = {times[left[0]]:.6g}, even with {bits} bits. "
        "It may be chaotic, or a value may have decayed too far. Ask for earlier times."
    )


def _final_float(field: Field, formula: sympy.Expr) -> float:
    try:
        limit = functools.partial(limit_of, field, formula)
        return float(to_digits(limit, _DIGITS_OF_A_LIMIT, extra_bits=_BITS[1]))
    except UnresolvedZeroError:
        return 0


def _by_scipy(field: Field, times: Array) -> tuple[Array, Array] | None:
    """The points and their errors, from runs with two tolerances. None if either fails."""
    if field.switches or field.bumps():  # A step could pass over a short pulse.
        return None
    # Collocation is faster, since it takes twenty points at once, unless its matrix is large.
    if len(field.unknowns) <= _FEW_UNKNOWNS or field.length > LONG or field.has_integrals:
        return None
    start = field.first_state(None)[0]
    size = 1e-3 * min(abs(start[start != 0]), default=1)
    runs: list[Array] = []
    for tolerance in _TOLERANCES:
        # The second run starts a little apart, which shows how rounding errors grow.
        shift = len(runs) * 4 * Floats.eps * np.cos(np.arange(len(start)))
        if (run := _integrated(field, start * (1 + shift), times, tolerance, size)) is None:
            return None
        runs.append(run)
    errors = abs(runs[0] - runs[1]) + _TOLERANCES[1] * (abs(runs[0]) + size)
    # The two runs cross now and then, and their gap is then no measure of the error.
    errors[:, 1:] = np.maximum(errors[:, 1:], np.minimum(errors[:, :-1], abs(runs[0][:, 1:])) / 4)
    return np.vstack([runs[0], times]), errors


def _integrated(
    field: Field, start: Array, times: Array, tolerance: float, size: float
) -> Array | None:
    from scipy.integrate import DOP853  # It is slow to import.

    def rates(time: float, state: Array) -> Array:
        values = field.values(field.rates, np.append(state, time)[:, None], None)[0][:, 0]
        if not np.isfinite(values).all():
            raise FloatingPointError
        return values

    longest = math.inf if field.is_autonomous else times[-1] / 32
    values, done = np.empty((len(start), len(times))), 0
    with np.errstate(all="ignore"), contextlib.suppress(FloatingPointError):
        solver = DOP853(rates, 0, start, times[-1], longest, tolerance, tolerance * size)
        for _ in range(_MOST_EXPLICIT_STEPS):
            if solver.step() is not None:  # It gives a message only if it fails.
                break
            if (count := int(np.searchsorted(times, solver.t, side="right"))) > done:
                values[:, done:count], done = solver.dense_output()(times[done:count]), count
            if solver.status == "finished":
                return values
    return None
