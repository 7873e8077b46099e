"""Calling a user's function on floats, or on mpmath's numbers if it keeps their digits."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import mpmath
import numpy as np

from theorykit.errors import InputError
from theorykit.formulas.mpmath_form import Context
from theorykit.gaussian.integration.opaque import NoValueError

_FLOAT_BITS = 53
# A mantissa this short, as that of 0.5 or 1e6, is taken as meant exactly.
_EXACT_BITS = 24
_GLOBAL_PRECISION = threading.RLock()


class FloatOnlyError(Exception):
    """The function cannot give more than float64 does; the message says why."""


@contextlib.contextmanager
def _mpmath_at(bits: int) -> Iterator[None]:
    """`mpmath.exp` and its like can be told their precision in no other way."""
    with _GLOBAL_PRECISION, mpmath.workprec(bits):
        yield


def float_values(function: Callable[..., Any], x: Any) -> Any:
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


def finite_values(function: Callable[..., Any], x: Any) -> Any:
    """`float_values`, or NoValueError at the point nearest to 0 at which one is not finite."""
    values = float_values(function, x)
    if np.isfinite(values).all():
        return values
    index = min(np.flatnonzero(~np.isfinite(values)), key=lambda k: abs(x[k]))
    if np.isinf(values[index]) or _overflows(function, x[index]):
        raise NoValueError(f"The function is not finite at z = {x[index]:.6g}.", x[index], True)
    raise NoValueError(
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


def precise_values(function: Callable[..., Any], ctx: Context, x: Any) -> Any:
    """The values at an array of numbers of `ctx`, or FloatOnlyError."""
    reasons: list[str] = []

    def watch(frame: FrameType, event: str, argument: Any) -> None:
        """A float that enters or leaves mpmath spoils the digits, and no quadrature would tell."""
        caller = frame.f_back
        if _is_in_mpmath(frame) and caller and not _is_in_mpmath(caller):
            if frame.f_code.co_name in ("__float__", "__complex__"):
                reasons.append("it turns its argument into a float")
            given = [*frame.f_locals.values(), *frame.f_locals.get("args", ())]
            reasons.extend(f"it holds the float {float(v)!r}" for v in given if _is_rounded(v))

    previous = sys.gettrace()
    with _mpmath_at(ctx.prec):
        points = [mpmath.mp.make_mpf(point._mpf_) for point in x]
        sys.settrace(watch)
        try:
            values = [function(point) for point in points]
        except (ZeroDivisionError, OverflowError) as error:
            raise NoValueError(f"The function is not finite near z = {float(x[0]):.6g}.") from error
        except Exception as error:
            raise FloatOnlyError("it does not take mpmath's numbers") from error
        finally:
            sys.settrace(previous)
    if any(_is_rounded(v) or not isinstance(v, int | float | mpmath.mpf) for v in values):
        reasons.append("it returns floats")
    if reasons:
        raise FloatOnlyError(reasons[0])
    if not all(map(mpmath.isfinite, values)):
        raise NoValueError(f"The function is not finite near z = {float(x[0]):.6g}.")
    return np.array([ctx.convert(value) for value in values], dtype=object)


def _is_in_mpmath(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("mpmath")


def _is_rounded(value: object) -> bool:
    if isinstance(value, float):
        return mpmath.libmp.from_float(value)[3] > _EXACT_BITS
    return type(value) is mpmath.mpf and _FLOAT_BITS - 13 < value._mpf_[3] <= _FLOAT_BITS  # type: ignore[attr-defined]
