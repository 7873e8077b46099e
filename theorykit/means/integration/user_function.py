"""Calling a user's function on floats, or on mpmath's numbers if it keeps their digits."""

from __future__ import annotations

import collections
import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import mpmath
import numpy as np

from theorykit.errors import InputError
from theorykit.formulas.number_types import Array, Context, Number
from theorykit.means.integration.black_box import UndefinedPointError

_FLOAT_BITS = 53
# A mantissa this short, as that of 0.5 or 1e6, is taken as meant exactly.
_EXACT_BITS = 24
_FLOAT_LENGTHS = range(41, _FLOAT_BITS + 1)
_GLOBAL_PRECISION = threading.RLock()


class FloatOnlyError(Exception):
    """The function cannot give more than float64 does; the message says why."""


@contextlib.contextmanager
def _mpmath_at(bits: int) -> Iterator[None]:
    """Set mpmath's global precision, which a user's calls of `mpmath.exp` and the like follow."""
    with _GLOBAL_PRECISION, mpmath.workprec(bits):
        yield


def float_values(function: Callable[..., Any], x: Array) -> Array:
    """The values at an array of points: inf where they overflow, NaN where there is none."""
    with _mpmath_at(_FLOAT_BITS), np.errstate(all="ignore"):
        with contextlib.suppress(Exception):  # It may take only one number at a time.
            values = np.asarray(function(x.copy()))
            if values.shape == x.shape and values.dtype.kind in "biuf":
                return values.astype(float)
        return np.array([_float_value(function, point) for point in x])


def _float_value(function: Callable[..., Any], x: np.float64) -> float:
    try:
        value = function(x)
    except (OverflowError, ZeroDivisionError):
        return np.inf
    except (ArithmeticError, ValueError):
        return np.nan
    except Exception as error:
        raise InputError(
            f"The function failed at z = {x:.6g} with {type(error).__name__}: {error}. It must "
            "take one real number and return one."
        ) from error
    if isinstance(value, complex | mpmath.mpc):
        return float(value.real) if not value.imag else np.nan
    with contextlib.suppress(TypeError, ValueError):
        if not isinstance(value, str | bytes) and np.size(value) == 1:
            return float(np.ravel(value)[0])
    raise InputError(f"The function must return one real number, not a {type(value).__name__}.")


def finite_values(function: Callable[..., Any], x: Array) -> Array:
    """`float_values`, or UndefinedPointError for the non-finite value nearest to z = 0."""
    values = float_values(function, x)
    if np.isfinite(values).all():
        return values
    index = min(np.flatnonzero(~np.isfinite(values)), key=lambda k: abs(x[k]))
    if np.isinf(values[index]) or _overflows(function, x[index]):
        raise UndefinedPointError(
            f"The function is not finite at z = {x[index]:.6g}.", x[index], True
        )
    raise UndefinedPointError(
        f"The function has no real value at z = {x[index]:.6g}. It must have one almost "
        "everywhere; use abs() or a condition to keep it so."
    )


def _overflows(function: Callable[..., Any], x: np.float64) -> bool:
    with contextlib.suppress(Exception), np.errstate(all="ignore", over="raise"):
        try:
            function(x)
        except FloatingPointError:
            return True
    return False


def precise_values(function: Callable[..., Any], ctx: Context, x: Array) -> Array:
    """The values at an array of numbers of `ctx`, or FloatOnlyError."""
    values, floats = [], collections.Counter[float]()
    with _mpmath_at(ctx.prec):
        for point in x:
            value, seen = _watched(function, mpmath.mp.make_mpf(point._mpf_))
            values.append(ctx.convert(value))
            floats.update(seen)
    # A number with only a float's bits may arise by cancellation. If it recurs at most points, it
    # is a rounded constant in the function.
    for number, count in floats.most_common(1):
        if 2 * count > len(x):
            raise FloatOnlyError(f"it holds the float {number!r}")
    return np.array(values, dtype=object)


def _watched(function: Callable[..., Any], x: Number) -> tuple[Number, set[float]]:
    """The value, and the numbers of about 53 bits that the function passed to mpmath.

    These may be rounded constants. Such a constant changes the function smoothly, so the error
    estimate of quadrature would not reveal it.
    """
    calls: list[str] = []
    given: list[Number] = []

    def watch(frame: FrameType, event: str, argument: object) -> None:
        if _is_in_mpmath(frame) and frame.f_back and not _is_in_mpmath(frame.f_back):
            calls.append(frame.f_code.co_name)
            given.extend([*frame.f_locals.values(), *frame.f_locals.get("args", ())])

    previous = sys.gettrace()
    sys.settrace(watch)
    try:
        value = function(x)
    except (ZeroDivisionError, OverflowError):
        value = mpmath.inf
    except Exception as error:
        raise FloatOnlyError("it does not take mpmath's numbers") from error
    finally:
        sys.settrace(previous)
    if "__float__" in calls or "__complex__" in calls:
        raise FloatOnlyError("it turns its argument into a float")
    if _is_rounded_float(value) or not isinstance(value, int | float | mpmath.mpf):
        raise FloatOnlyError("it returns floats")
    if rounded := [number for number in given if _is_rounded_float(number)]:
        raise FloatOnlyError(f"it holds the float {float(rounded[0])!r}")
    if not mpmath.isfinite(value):
        raise UndefinedPointError(f"The function is not finite at z = {float(x):.6g}.")
    numbers = (number for number in (*given, value) if isinstance(number, mpmath.mpf))
    return value, {float(number) for number in numbers if number._mpf_[3] in _FLOAT_LENGTHS}


def _is_in_mpmath(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("mpmath")


def _is_rounded_float(value: object) -> bool:
    return isinstance(value, float) and mpmath.libmp.from_float(value)[3] > _EXACT_BITS
