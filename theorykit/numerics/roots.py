"""Roots inside a bracket, for one number of an mpmath context or for whole arrays.

Both use regula falsi with the scaling of Anderson and Björck (1973), and bisect when that stalls.
A root is returned only once a sign change encloses it: a small value is never taken for a zero.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from theorykit.errors import ConvergenceError
from theorykit.formulas.mpmath_form import Context, Number
from theorykit.numerics.precision import Ball

_ULPS = 4
_STEPS_PER_HALVING = 5
_FLOAT_BITS = 53


def find_root(
    function: Callable[[Number], Number],
    low: Number,
    high: Number,
    ctx: Context,
    *,
    scale: Number = None,
) -> Ball:
    """The point between `low` and `high` where `function` changes sign.

    It is enclosed to a few units of `ctx.eps * (|root| + scale)`. Give a `scale` if the root may
    lie near 0. The error covers that enclosure, not the errors of `function` itself.
    """
    low, high = ctx.convert(low), ctx.convert(high)
    scale = abs(high - low) * ctx.eps if scale is None else scale
    return Ball(*_enclose(function, low, high, scale, ctx.eps, ctx.prec, _choose, bool))


def find_roots(function: Callable[[Any], Any], low: Any, high: Any, *, scale: Any = None) -> Any:
    """`find_root` in float64 for each element of arrays; `function` always gets them whole."""
    low, high, eps = np.asarray(low, float), np.asarray(high, float), np.finfo(float).eps
    scale = abs(high - low) * eps if scale is None else scale
    return _enclose(function, low, high, scale, eps, _FLOAT_BITS, np.where, np.all)[0]


def _choose(condition: bool, if_true: Number, if_false: Number) -> Number:
    return if_true if condition else if_false


def _enclose(
    function: Callable[[Any], Any],
    old: Any,
    new: Any,
    scale: Any,
    eps: Any,
    bits: int,
    where: Callable[[Any, Any, Any], Any],
    every: Callable[[Any], Any],
) -> tuple[Any, Any]:
    """Shrink the bracket between `old` and `new`, the latest point; return it and the width."""
    at_old, at_new = function(old), function(new)
    new, at_new = where(at_old == 0, old, new), where(at_old == 0, at_old, at_new)
    if not every((at_new == 0) | ((at_old < 0) & (at_new > 0)) | ((at_old > 0) & (at_new < 0))):
        raise ConvergenceError("The function does not change sign between the ends of the bracket.")
    earlier_width = abs(old - new)
    for step in range(1, 2 * _STEPS_PER_HALVING * bits):
        span, least = old - new, (abs(new) + scale) * (_ULPS * eps)
        width = abs(span)
        done = (width <= 2 * least) | (at_new == 0)
        if every(done):
            return new, where(at_new == 0, least, width)
        move = span * (at_new / where(done, 1, at_new - at_old))
        if step % _STEPS_PER_HALVING == 0:
            stalled = (2 * width > earlier_width) & (abs(move) > least)
            move, earlier_width = where(stalled | (step > bits), span / 2, move), width
        # Near the root, a step of the least length crosses it and so closes the bracket.
        move = where(abs(move) < least, where(span > 0, least, -least), move)
        point = where(done, new, new + move)
        at_point = function(point)
        if not every(at_point == at_point):
            raise ConvergenceError("The function has no value at a point inside the bracket.")
        crossed = (at_point > 0) != (at_new > 0)
        shrink = 1 - at_point / where(done, 1, at_new)
        at_old = where(crossed, at_new, at_old * where(done | (shrink <= 0), 0.5, shrink))
        old, new, at_new = where(crossed, new, old), point, at_point
    raise ConvergenceError("The root could not be enclosed. The function may jump or be noisy.")
