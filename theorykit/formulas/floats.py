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

from theorykit.errors import InputError
from theorykit.formulas.guards import decimal_number
from theorykit.formulas.number_types import Number, RawNumber

_LARGEST_DENOMINATOR = 10_000
_ULPS = 4
_DOUBLE_BITS = 53
_MPMATH_CONSTANTS = {
    "pi": sympy.pi, "e = exp(1)": sympy.E, "Euler's constant": sympy.EulerGamma,
    "Golden ratio phi": sympy.GoldenRatio, "Catalan's constant": sympy.Catalan,
}  # fmt: skip


def rational_from(value: Any) -> sympy.Expr | None:
    """The exact number that `value` stands for (or ±oo or nan), or None if it is no real number.

    A float within a few ulps of a fraction with a denominator up to 10,000 is that fraction.
    Any other is the decimal that was typed. mpmath's `pi` and `e` are the constants.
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
    if isinstance(value, sympy.Float):
        return _from_binary(value._mpf_, value._prec)
    if hasattr(value, "_mpf_"):
        # An mpmath number does not record its precision; its mantissa shows what it holds.
        constant = _MPMATH_CONSTANTS.get(getattr(value, "name", ""))
        return constant or _from_binary(value._mpf_, max(value._mpf_[3], _DOUBLE_BITS))
    return None


def exact_float(value: complex, name: str) -> sympy.Expr:
    """The exact number that a real or complex float for the parameter `name` stands for."""
    if value != value:
        raise InputError(f"{name} is NaN. Give it a real number.")
    return _from_float(float(value.real)) + sympy.I * _from_float(float(value.imag))


def exact_value(number: Number) -> sympy.Rational:
    """The fraction that an mpmath number is, bit for bit."""
    return sympy.Rational(*map(int, libmp.to_rational(number._mpf_)))


def _from_float(value: float | np.floating) -> sympy.Expr:
    if not math.isfinite(value):
        return sympy.Float(float(value))
    typed = Fraction(str(value))
    if typed.denominator > _LARGEST_DENOMINATOR:
        held = Fraction(*value.as_integer_ratio())
        typed = _simple_fraction(held, _bits_of(value)) or typed
    return sympy.Rational(typed.numerator, typed.denominator)


def _bits_of(value: float | np.floating) -> int:
    return _DOUBLE_BITS if isinstance(value, float) else int(np.finfo(type(value)).nmant) + 1


def _from_binary(raw: RawNumber, bits: int) -> sympy.Expr:
    _, mantissa, exponent, _ = raw
    if not mantissa or (bits == _DOUBLE_BITS and abs(exponent) < 900):
        return _from_float(libmp.to_float(raw))
    typed = decimal_number(libmp.to_str(raw, libmp.prec_to_dps(bits)))
    was_typed = libmp.from_rational(typed.p, typed.q, bits, "n") == tuple(raw)
    if was_typed and typed.q <= _LARGEST_DENOMINATOR:
        return typed
    held = decimal_number(libmp.to_str(raw, libmp.prec_to_dps(bits) + 5))
    simple = _simple_fraction(Fraction(held.p, held.q), bits)
    return sympy.Rational(simple) if simple else typed if was_typed else held


def _simple_fraction(held: Fraction, bits: int) -> Fraction | None:
    """The fraction within a few ulps. With few bits, a large denominator would fit by chance."""
    nearby = held.limit_denominator(min(_LARGEST_DENOMINATOR, 2 ** (bits // 4 + 1)))
    ulp = Fraction(2) ** (int(abs(held) * 2**64).bit_length() - 64 - bits)
    return nearby if nearby and abs(nearby - held) <= _ULPS * ulp else None
