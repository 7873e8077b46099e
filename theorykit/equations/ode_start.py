"""A start at which the equations have no value, as R′ = 1/R has none at R = 0.

The solution is the limit of those that start beside the point. So the steps begin a negligible
distance from it, and that distance counts as their first error.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import sympy

from theorykit.definitions.puiseux import constant_bits
from theorykit.equations.ode_field import Field, ObstacleError
from theorykit.errors import InputError
from theorykit.formulas.number_types import Array, Context

_EARLIEST_TIME, _MOST_SIDES = 1e-260, 64
# A solution like t^p moves by t·rate/p up to the time t, and p is at least 1/this.
_SLOWEST_POWER = 32


class Start(NamedTuple):
    """Where the steps begin."""

    time: float
    state: Array
    errors: Array


def start_of(field: Field, ctx: Context | None, tolerance: float) -> Start:
    """The start itself if the rates have values there, and else a point just beside it."""
    state, errors = field.first_state(ctx)
    sizes = abs(state.astype(float))
    if not _is_singular(field, state, tolerance * sizes, ctx):
        return Start(0, state, errors)
    # No feature of the equations is taken to be finer than this.
    finest = 2.0 ** -(constant_bits(sympy.Tuple(*field.rates, *field.start)) + 8)
    distance = min(tolerance, finest) / 2**12
    # A move off a pole only shifts the time, by about the move's square, so it can be longer.
    long, short = (
        np.where(sizes, math.sqrt(tolerance) * sizes / 16, x)
        for x in (min(math.sqrt(distance), finest), distance)
    )
    for moves in (long, short):
        for sides in _sides(field, state, moves, ctx):
            if (abs(sides) * moves > finest * sizes)[sizes > 0].any():
                raise ObstacleError(
                    "The start is too close to a singular point for this precision. Ask for more "
                    "digits, or take the distance from that point as the unknown."
                )
            moved, slack = state + moves * sides, np.maximum(abs(sides) * moves, distance)
            time, rates = _time_to_move(field, moved, slack, ctx)
            # Only beside a pole does the solution cover a long move in so short a time.
            if time and (moves is short or (time * abs(rates) > slack / 2**12)[sides != 0].any()):
                return Start(time, moved, errors + slack + _SLOWEST_POWER * time * abs(rates))
    raise InputError(
        f"The equations have no finite real value at the start, {field.described(state)}, and no "
        "solution was found that leaves it. Start at another point."
    )


def _is_singular(field: Field, state: Array, blur: Array, ctx: Context | None) -> bool:
    """Whether the rates have no value, or are large and lose all digits within the `blur`."""
    if not np.isfinite(rates := abs(_rates(field, state, 0, ctx))).all():
        return True
    if not field.edges or not _met(field, state, 2**16 * blur):
        return False
    changes = abs(field.gradients(field.rates, _point(state, 0, ctx), ctx)[0]) @ blur
    return bool(((2**16 * changes > rates) & (rates > 1e-3 * abs(state.astype(float)))).any())


def _met(field: Field, state: Array, blur: Array) -> sympy.Tuple:
    """The edges that pass within the `blur` of the start."""
    gaps, errors = field.observed(
        field.edges, _point(state.astype(float), 0, None), blur[:, None], None
    )
    return sympy.Tuple(*itertools.compress(field.edges, ~(abs(gaps) > errors)[:, 0]))


def _sides(field: Field, state: Array, moves: Array, ctx: Context | None) -> Iterator[Array]:
    """The signs of the moves off the edges through the start, to a side that the flow leads to.

    Plus comes first, so an overlap that could leave 0 to either side becomes positive.
    """
    met = _met(field, state, moves)
    if not met.has(*field.unknowns):
        yield 0 * moves
        return
    choices = ((1, -1) if met.has(x) else (0,) for x in field.unknowns)
    for sides in map(np.array, itertools.islice(itertools.product(*choices), _MOST_SIDES)):
        moved, time = state + moves * sides, moves.min()
        point, rates = _point(moved, time, ctx), _rates(field, moved, time, ctx)
        gaps = field.values(met, point, ctx)[0][:, 0].astype(float)
        if (np.sign(gaps) * (field.gradients(met, point, ctx)[0] @ rates) >= 0).all():
            yield sides


def _time_to_move(
    field: Field, state: Array, moves: Array, ctx: Context | None
) -> tuple[float, Array]:
    """A time in which the rates carry no unknown much further than this, or 0; and the rates."""
    time = moves.min()
    while np.isfinite(rates := _rates(field, state, time, ctx)).all() and time > _EARLIEST_TIME:
        if (excess := (time * abs(rates) / moves).max()) <= 16:
            return time, rates
        time /= excess
    return 0, rates


def require_one_solution(field: Field, point: Array, ctx: Context | None) -> None:
    """Refuse if, at this point soon after the start, solutions drift apart like a power of t."""
    (jacobian,) = field.gradients(field.rates, point, ctx)
    if (power := np.linalg.eigvals(float(point[-1, 0]) * jacobian).real.max()) > 1e-3:
        raise InputError(
            f"The equations are singular at the start, and many solutions leave it: they differ "
            f"by multiples of t^{power:.2g}. Start at a point beside it, to choose one."
        )


def _point(state: Array, time: float, ctx: Context | None) -> Array:
    return np.append(state, ctx.mpf(time) if ctx else time)[:, None]


def _rates(field: Field, state: Array, time: float, ctx: Context | None) -> Array:
    return field.values(field.rates, _point(state, time, ctx), ctx)[0][:, 0].astype(float)
