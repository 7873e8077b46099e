"""Grids of parameter values, and the tables that sweeps return."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Iterable, Mapping, Sized
from typing import Any

import numpy as np

from theorykit import limits
from theorykit.display.text import Latex
from theorykit.errors import InputError
from theorykit.numerics.evaluate import evalf
from theorykit.numerics.precision import FLOAT_DIGITS
from theorykit.reading.numbers import exact
from theorykit.tables.cells import SIMULATED
from theorykit.tables.table import Table

RIGHT_DIGITS = 10


def grid(axes: Mapping[str, Any], *, allow_complex: bool = False) -> dict[str, Any]:
    """Every combination of the values, as flat float64 columns; the last name runs fastest."""
    given = {name: _listed(values, name) for name, values in axes.items()}
    points = math.prod(map(len, given.values()))
    if points > limits.SWEEP_POINTS:
        raise InputError(
            f"The sweep has {points:,} points, past the limit of {limits.SWEEP_POINTS:,}. Split it."
        )
    columns = (_floats(values, name, allow_complex) for name, values in given.items())
    mesh = np.meshgrid(*columns, indexing="ij")
    return {name: column.ravel() for name, column in zip(given, mesh, strict=True)}


def _listed(values: Any, name: str) -> Any:
    if (
        isinstance(values, str)
        or not isinstance(values, Iterable)
        or getattr(values, "ndim", 1) == 0
    ):
        return [values]
    if not isinstance(values, Sized):
        values = list(itertools.islice(values, limits.SWEEP_POINTS + 1))
    if getattr(values, "ndim", 1) != 1 or not len(values):
        raise InputError(f"{name} must be a number or a flat list of at least one number.")
    return values


def _floats(values: Any, name: str, allow_complex: bool) -> Any:
    if getattr(values, "dtype", None) in (float, int) or all(map(_is_a_plain_number, values)):
        array = np.array(list(values) if isinstance(values, set) else values, dtype=float)
    elif allow_complex and getattr(values, "dtype", None) in (complex,):
        array = np.array(values)
    else:
        array = np.array([_float(value, name, allow_complex) for value in values])
    if np.isnan(array).any():
        raise InputError(f"{name} holds NaN. Give it real numbers.")
    return array


def _is_a_plain_number(x: object) -> bool:
    return type(x) is float or (type(x) is int and abs(x) <= sys.float_info.max)


def _float(value: object, name: str, allow_complex: bool) -> complex:
    number = exact(value, name, allow_complex=allow_complex)
    if number.free_symbols:
        raise InputError(f"{name} must be swept over numbers, not {number}.")
    rounded = complex(evalf(number, FLOAT_DIGITS))
    return rounded if rounded.imag else rounded.real


def sweep_table(
    points: Mapping[str, Any],
    results: Mapping[str, Any],
    *,
    symbols: Mapping[str, str],
    right_digits: int,
) -> Table:
    """The table of `results` over a `grid`.

    A result is a float array of which `right_digits` digits are right, or a list of Estimates or
    Quantities. `symbols` gives the LaTeX of names.
    """
    columns = {**points, **results}
    headers = {name: Latex(f"${symbols[name]}$") for name in columns if name in symbols}
    for name, header in list(headers.items()):
        if name + SIMULATED in columns:
            headers[name + SIMULATED] = Latex(f"{header}, simulated")
    return Table(
        columns, right_digits, _headers=headers, _axes=tuple(points), _right_digits=right_digits
    )
