"""Which exact number a floating-point number stands for."""

from __future__ import annotations

import math
import numbers
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from mpmath import libmp

from theorykit.formulas.guards import decimal_number

_LARGEST_DENOMINATOR = 10_000
_ULPS = 4
_DOUBLE_BITS = 53


def rational_from(value: Any) -> sympy.Expr | None:
    """The exact number that `value` stands for (or ±oo or nan), or None if it is no real number.

    A float within a few ulps of a fraction with a denominator up to 10,000 is that fraction.
    Any other is the decimal that was typed.
    """
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, bool | np.bool_):
        return None
    if isinstance(value, numbers.Rational):
        return sympy.Rational(int(value.numerator), int(value.denominator))
    if isinstance(value, Decimal):
        return decimal_number(str(value)) if value.is_finite() else sympy.Float(float(value))
    if isinstance(value, float | np.floating):
        return _from_float(value)
    if hasattr(value, "_mpf_"):
        return _from_binary(value._mpf_)
    return None


def _from_float(value: Any) -> sympy.Expr:
    if not math.isfinite(value):
        return sympy.Float(float(value))
    typed = Fraction(str(value))
    if typed.denominator > _LARGEST_DENOMINATOR and isinstance(value, float):
        nearby = typed.limit_denominator(_LARGEST_DENOMINATOR)
        if nearby and abs(nearby - Fraction(value)) <= _ULPS * math.ulp(value):
            typed = nearby
    return sympy.Rational(typed.numerator, typed.denominator)


def _from_binary(raw: tuple[int, int, int, int]) -> sympy.Expr:
    _, mantissa, exponent, bits = raw
    if not mantissa or (bits <= _DOUBLE_BITS and abs(exponent) < 900):
        return _from_float(libmp.to_float(raw))
    # One digit less than the mantissa holds gives back a decimal that was typed.
    held = decimal_number(libmp.to_str(raw, libmp.prec_to_dps(bits + 8) + 2))
    typed = decimal_number(libmp.to_str(raw, libmp.prec_to_dps(bits)))
    if libmp.from_rational(typed.p, typed.q, bits, "n") == tuple(raw):
        return typed
    return held
