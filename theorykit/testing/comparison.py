"""Values as named decimals, and where two sets of them differ."""

from __future__ import annotations

import decimal
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from itertools import zip_longest
from typing import Any

import numpy as np
import sympy
from mpmath import libmp

from theorykit import limits
from theorykit.display.numbers import decimal_context, decimal_of, numeral, rounded
from theorykit.errors import InputError
from theorykit.modeling.model import Model
from theorykit.quantity.core import Quantity, definition_of
from theorykit.reading.numbers import exact
from theorykit.tables.table import Table, right_digits

# Digits beyond those compared, so that rounding does not count as a difference.
_SPARE_DIGITS = 6
_MOST_LISTED = 20
_FLOAT_DIGITS = 15
_LONG_DECIMAL = re.compile(r"[-+]?[0-9]+\.?[0-9]*[eE][-+]?[0-9]{3,15}")


def _parts(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """The values and tables inside dicts, lists and arrays, named like `taus.3` or `c[0]`."""
    if isinstance(value, Model):
        value = dict(value._numbers())
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _parts(item, f"{name}.{key}" if name else str(key))
    elif isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0:
        for index, item in enumerate(value):
            yield from _parts(item, f"{name}[{index}]")
    else:
        yield name, value


def _leaves(values: object) -> Iterator[tuple[str, Any]]:
    for name, value in _parts(values):
        if isinstance(value, Table):
            cells = _parts({column: value[column] for column in value.columns}, name)
            # Text in a table is a name, not a formula, and an empty cell has no digits.
            yield from ((path, cell) for path, cell in cells if not isinstance(cell, str | None))
        else:
            yield name or "value", value


def decimals(values: object, digits: int) -> dict[str, Decimal]:
    """Each single value by name, to somewhat more than `digits` digits."""
    digits = limits.checked_digits(digits)
    named: dict[str, Decimal] = {}
    for name, value in _leaves(values):
        if name in named:
            raise InputError(f"Two values are named {name}. Rename one.")
        if isinstance(value, str) and _LONG_DECIMAL.fullmatch(value.strip()):
            # A pasted decimal may have an exponent far past what a formula may hold.
            named[name] = Decimal(value.strip())
            continue
        if not isinstance(value, Quantity):
            value = Quantity(exact(value, name, allow_complex=True))
        available = max(digits, min(digits + _SPARE_DIGITS, definition_of(value).most_digits()))
        real, imaginary = definition_of(value).evalf(available).as_real_imag()
        named[name] = decimal_of(real)
        if not imaginary.is_zero:
            named[f"{name}.imag"] = decimal_of(imaginary)
    if not named:
        raise InputError("There is no value to compare. Give at least one.")
    return named


def require_precision(values: object, digits: int) -> None:
    """Refuse to record more digits of a rounded number than it holds."""
    for _, value in _parts(values):
        if isinstance(value, Table) and digits > (right := right_digits(value) or digits):
            raise InputError(
                f"A sweep has {right} right digits, not {digits}. Give digits={right}."
            )
    for name, value in _leaves(values):
        if isinstance(value, sympy.Float):
            held = libmp.prec_to_dps(value._prec)
        elif isinstance(value, float | np.floating):
            held = min(_FLOAT_DIGITS, np.finfo(type(value)).precision)
        else:
            continue
        typed = Decimal(str(value)).normalize(decimal_context(held + _SPARE_DIGITS))
        # A short decimal such as 0.25 was typed, not rounded.
        if digits > held and len(typed.as_tuple().digits) >= held - 2:
            raise InputError(
                f"{name} is a rounded number that holds {held} digits, not {digits}. "
                "Pass the Quantity itself, or lower digits."
            )


def differences(
    old: Mapping[str, Decimal],
    new: Mapping[str, Decimal],
    digits: int,
    titles: tuple[str, str],
    units: str,
) -> str:
    """A report of the values that are `units` of the last digit apart, or more; "" if none is."""
    reports = []
    for name in {**old, **new}:
        if name not in old or name not in new:
            reports.append(f"{name}: only among the {titles[name in new]} values")
        elif not _agree(old[name], new[name], digits, Decimal(units)):
            reports.append(f"{name}: {_side_by_side(old[name], new[name], digits, titles)}")
    unlisted = len(reports) - _MOST_LISTED
    return "\n".join(reports[:_MOST_LISTED] + [f"and {unlisted} more"] * (unlisted > 0))


def _agree(old: Decimal, new: Decimal, digits: int, units: Decimal) -> bool:
    if not (old and new and old.is_finite() and new.is_finite()):
        return old == new
    with decimal.localcontext(decimal_context(digits + 2 * _SPARE_DIGITS)):
        return abs(old - new) < units.scaleb(old.adjusted() - digits + 1)


def _side_by_side(old: Decimal, new: Decimal, digits: int, titles: tuple[str, str]) -> str:
    pair = [_padded(value, digits) for value in (old, new)]
    if pair[0] == pair[1]:
        pair = [_padded(value, digits + _SPARE_DIGITS) for value in (old, new)]
    texts = [str(numeral(value)) for value in pair]
    place, column = 1, 0
    if old and new and old.is_finite() and new.is_finite() and old.adjusted() == new.adjusted():
        column = next(i for i, (a, b) in enumerate(zip_longest(*texts)) if a != b)
        place += len(re.sub(r"\D", "", texts[0][:column]).lstrip("0"))
    width = max(map(len, titles))
    lines = [f"  {title:{width}} {text}" for title, text in zip(titles, texts, strict=True)]
    return "\n".join([f"first differs at digit {place}", *lines, " " * (width + 3 + column) + "^"])


def _padded(value: Decimal, digits: int) -> Decimal:
    value = rounded(value, digits)
    if not (value and value.is_finite()):
        return value
    sign, figures, _ = value.as_tuple()
    return Decimal((sign, (*figures, *[0] * digits)[:digits], value.adjusted() - digits + 1))
