"""Decimal numbers as text and LaTeX. No digit is ever added to those given."""

from __future__ import annotations

import decimal
import math
from dataclasses import dataclass
from decimal import Decimal

import sympy
from mpmath import libmp

from theorykit.display.console import printable
from theorykit.errors import InputError

_SMALLEST_POSITIONAL = -4


@dataclass(frozen=True)
class Numeral:
    """A number as it is printed: `mantissa` × 10^`exponent`, or the mantissa alone."""

    mantissa: str
    exponent: int | None = None

    @printable
    def __str__(self) -> str:
        return self.mantissa if self.exponent is None else f"{self.mantissa}e{self.exponent}"

    def latex(self) -> str:
        """The number in math mode."""
        mantissa = self.mantissa
        for text, command in (("inf", r"\infty"), ("nan", r"\mathrm{NaN}"), ("±", r"\pm")):
            mantissa = mantissa.replace(text, command)
        return mantissa if self.exponent is None else rf"{mantissa} \times 10^{{{self.exponent}}}"


def decimal_context(digits: int) -> decimal.Context:
    """Decimal arithmetic at `digits` digits, whatever the global context is."""
    return decimal.Context(digits, decimal.ROUND_HALF_EVEN, decimal.MIN_EMIN, decimal.MAX_EMAX)


def rounded(value: Decimal, digits: int) -> Decimal:
    """`value` with at most `digits` significant digits."""
    return decimal_context(digits).create_decimal(value)


def numeral(value: Decimal) -> Numeral:
    """All the digits of `value`, with a power of ten in place of padding zeros."""
    if not value.is_finite():
        return Numeral(str(float(value)))
    if not value:
        return Numeral("0")
    sign, digits, last_place = value.as_tuple()
    size = value.adjusted()
    is_mostly_zeros = size < _SMALLEST_POSITIONAL or (size <= -3 and len(digits) == 2)
    if is_mostly_zeros or int(last_place) > 0:
        return Numeral(f"{Decimal((sign, digits, 1 - len(digits))):f}", size)
    return Numeral(f"{value:f}")


def float_numeral(value: float, digits: int) -> Numeral:
    """A float to at most `digits` digits, and no more than it was typed with or can hold."""
    typed = Decimal(repr(float(value)).removesuffix(".0"))
    return numeral(rounded(typed, min(digits, 15)))


def to_error(mean: float, stderr: float) -> tuple[Decimal, Decimal]:
    """Both rounded to the first digit of `stderr`, or to its second if the first is 1 or 2."""
    if not (math.isfinite(mean) and math.isfinite(stderr) and stderr > 0):
        return rounded(Decimal(repr(float(mean))), 6), Decimal(repr(float(stderr)))
    # A float has about 15 digits, so a smaller standard error would show digits that are noise.
    error = Decimal(max(stderr, abs(mean) * 1e-15))
    error = rounded(error, 2 if error.as_tuple().digits[0] < 3 else 1)
    return Decimal(mean).quantize(error, context=decimal_context(40)), error


def estimate_numeral(mean: float, stderr: float) -> Numeral:
    """An estimate with its standard error in units of the last digit: 0.0470(8)."""
    value, error = to_error(mean, stderr)
    if not (value.is_finite() and error.is_finite() and error):
        return numeral(value)
    in_last_place = "".join(map(str, error.as_tuple().digits))
    value, _, exponent = _on_one_scale(value, error)
    return Numeral(f"{value:f}({in_last_place})", exponent)


def plus_minus(mean: float, stderr: float) -> Numeral:
    """An estimate with its standard error written out: 0.0470 ± 0.0008."""
    value, error = to_error(mean, stderr)
    if not (value.is_finite() and error.is_finite() and error):
        return Numeral(f"{mean:.6g} ± {stderr:g}")
    value, error, exponent = _on_one_scale(value, error)
    both = f"{value:f} ± {error:f}"
    return Numeral(both if exponent is None else f"({both})", exponent)


def _on_one_scale(value: Decimal, error: Decimal) -> tuple[Decimal, Decimal, int | None]:
    """Both divided by one power of ten, and its exponent; None if no padding zeros call for it."""
    value = value or value.copy_abs()
    size = max(value.copy_abs(), error).adjusted()
    if size >= _SMALLEST_POSITIONAL and int(error.as_tuple().exponent) <= 0:
        return value, error, None
    context = decimal_context(40)
    return value.scaleb(-size, context), error.scaleb(-size, context), size


def counted(count: int, noun: str) -> str:
    """So many of a thing, in words: "1 trial", "1,200 trials"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def decimal_of(value: sympy.Expr) -> Decimal:
    """The digits of a real SymPy Float, as many as its precision holds."""
    if value.is_infinite:
        return Decimal("inf" if value.is_extended_positive else "-inf")
    if value.is_zero:
        return Decimal(0)
    digits = libmp.prec_to_dps(value._prec)
    text = libmp.to_str(value._mpf_, digits, strip_zeros=False, min_fixed=0, max_fixed=0)
    try:
        return Decimal(text)
    except decimal.InvalidOperation:
        raise InputError(f"{text} has too large an exponent to be written as a decimal.") from None
