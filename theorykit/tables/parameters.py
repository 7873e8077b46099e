"""How the values that a sweep ran over are printed for a reader."""

from __future__ import annotations

from decimal import Decimal

import numpy as np

from theorykit.display.numbers import Numeral, decimal_context, numeral, rounded
from theorykit.montecarlo.estimate import Floats

# Past these digits, a value from np.linspace or np.arange holds only rounding error.
_CLEAN_DIGITS = 12
# A column with a wider ratio of sizes shares its significant digits, not its decimal places.
_WIDEST_RATIO = 1000


def without_false_zero(values: Floats) -> Floats:
    """The values, with 0 where an evenly spaced grid missed it by rounding, as in -5.6e-17."""
    levels = np.unique(values[np.isfinite(values)])
    if len(levels) < 3 or not np.allclose(steps := np.diff(levels), steps[0], rtol=1e-6, atol=0):
        return values
    nearest = levels[np.abs(levels).argmin()]
    # A difference of two grid values is a multiple of their last bit. A typed 1e-12 is not.
    is_residue = abs(nearest) < 1e-9 * steps[0] and nearest % np.spacing(steps[0] / 2) == 0
    return np.where(values == nearest, 0.0, values) if is_residue else values


def uniform_numerals(values: Floats, digits: int) -> list[Numeral]:
    """The values with one number of digits: at most `digits`, unless more tell them apart."""
    typed = {x: Decimal(repr(x)) for x in values[np.isfinite(values)].tolist()}
    for count in range(min(digits, _CLEAN_DIGITS), 18):
        short = {x: rounded(number, count) for x, number in typed.items()}
        if len(set(short.values())) == len(typed):
            break
    padded = dict(zip(short, _padded(list(short.values())), strict=True))
    return [padded.get(x) or Numeral(str(x)) for x in values.tolist()]


def _digits_of(number: Decimal) -> int:
    return len(number.normalize(decimal_context(40)).as_tuple().digits)


def _padded(numbers: list[Decimal]) -> list[Numeral]:
    sizes = [x.adjusted() for x in numbers if x]
    digits = max(map(_digits_of, numbers), default=1)
    places = max((_digits_of(x) - 1 - x.adjusted() for x in numbers if x), default=0)
    magnitudes = [x.copy_abs() for x in numbers if x] or [Decimal(1)]
    is_narrow = float(max(magnitudes)) < _WIDEST_RATIO * float(min(magnitudes))
    is_positional = all(-4 <= size <= 6 for size in sizes)
    if is_positional and (places <= 0 or (is_narrow and places <= 4)):
        return [Numeral(f"{x or Decimal(0):.{max(places, 0)}f}") for x in numbers]
    if is_positional:
        return [
            Numeral(f"{x:.{max(digits - 1 - x.adjusted(), 0)}f}" if x else "0") for x in numbers
        ]
    written = (f"{x:.{digits - 1}e}".split("e") for x in numbers)
    return [
        Numeral(mantissa, int(exponent)) if x else numeral(x)
        for x, (mantissa, exponent) in zip(numbers, written, strict=True)
    ]
