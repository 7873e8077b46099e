"""Roots that are enclosed, never guessed: a small value alone is not taken for a zero."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from theorykit.errors import ConvergenceError
from theorykit.formulas.mpmath_form import Context, Number
from theorykit.numerics.precision import Approximation

_ULPS = 4
_STEPS_PER_HALVING = 5

_RATIO_ULPS = 16
_NEAR = 1 / 16
_FREE_STEPS, _MOST_STEPS = 8, 100


def find_root(
    function: Callable[[Number], Number],
    low: Number,
    high: Number,
    ctx: Context,
    *,
    scale: Number = None,
) -> Approximation:
    """The point between `low` and `high` where `function` changes sign.

    The method is regula falsi with the scaling of Anderson and Björck (1973), and bisection when
    that stalls. The root is enclosed to a few units of `ctx.eps * (|root| + scale)`. Give a
    `scale` if it may lie near 0. The error covers that enclosure, not the errors of `function`.
    """
    old, new = ctx.convert(low), ctx.convert(high)
    scale = abs(new - old) * ctx.eps if scale is None else scale
    at_old, at_new = function(old), function(new)
    if at_old == 0:
        new, at_new = old, at_old
    if not (at_new == 0 or at_old < 0 < at_new or at_new < 0 < at_old):
        raise ConvergenceError("The function does not change sign between the ends of the bracket.")
    earlier_width = abs(old - new)
    for step in range(1, 2 * _STEPS_PER_HALVING * ctx.prec):
        span, least = old - new, (abs(new) + scale) * (_ULPS * ctx.eps)
        if at_new == 0 or abs(span) <= 2 * least:
            return Approximation(new, abs(span) if at_new else least)
        move = span * (at_new / (at_new - at_old))
        if step % _STEPS_PER_HALVING == 0:
            if step > ctx.prec or (2 * abs(span) > earlier_width and abs(move) > least):
                move = span / 2
            earlier_width = abs(span)
        if abs(move) < least:  # A step of the least length crosses the root, and so encloses it.
            move = least if span > 0 else -least
        at_point = function(new + move)
        if at_point != at_point:
            raise ConvergenceError("The function has no value at a point inside the bracket.")
        if (at_point > 0) != (at_new > 0):
            old, at_old = new, at_new
        else:
            shrink = 1 - at_point / at_new
            at_old *= shrink if shrink > 0 else 0.5
        new, at_new = new + move, at_point
    raise ConvergenceError("The root could not be enclosed. The function may jump or be noisy.")


def solve_ratio(ratio_and_slope: Callable[[Any], tuple[Any, Any]], start: Any, eps: Any) -> Any:
    """The x > 0 where a ratio is 1, if its slope d log ratio/d log x lies between 1/2 and 2.

    Each value of such a ratio brackets the root, between x/√ratio and x/ratio². Newton's method
    runs until that bracket is a few `eps` wide, from any positive `start`. x may be a float, a
    Decimal, or an array for which the function works entry by entry.
    """
    x, is_array, tolerance = start, isinstance(start, np.ndarray), _RATIO_ULPS * eps
    for step in range(_MOST_STEPS):
        ratio, slope = ratio_and_slope(x)
        excess = ratio - 1
        miss = abs(excess).max() if is_array else abs(excess)
        if miss <= tolerance:
            return x
        if miss < _NEAR:
            x = x * slope / (slope + excess)
            continue
        if step >= _FREE_STEPS:  # Far from the root, Newton's method can cycle.
            safe = 5 * slope**0 / 4  # With it the error shrinks by 3/5, whatever the true slope is.
            slope = np.where(abs(excess) < _NEAR, slope, safe) if is_array else safe
        x = x * ratio ** (-1 / slope)
    raise ConvergenceError("The root could not be enclosed. The ratio may be out of range.")
