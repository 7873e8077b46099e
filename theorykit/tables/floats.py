"""Columns as float64, for pandas and for plots."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from theorykit.errors import InputError
from theorykit.tables.cells import simulated


def as_floats(values: Sequence[Any]) -> Any:
    """The column as an array, with an estimate as its mean; None if it is not all numbers."""
    if isinstance(values, np.ndarray):
        return values
    if any(isinstance(value, str | bool) for value in values):
        return None
    try:
        return np.array([_as_float(value) for value in values])
    except (InputError, TypeError):
        return None


def _as_float(value: Any) -> float:
    if (estimate := simulated(value)) is not None:
        return estimate.mean
    return math.nan if value is None else value if isinstance(value, int) else float(value)


def standard_errors(values: Sequence[Any]) -> Any:
    """The standard errors of a column of estimates; None if it holds none."""
    if isinstance(values, np.ndarray):
        return None
    estimates = [simulated(value) for value in values]
    return np.array([e.stderr if e else math.nan for e in estimates]) if any(estimates) else None


def float_columns(columns: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
    """Numbers as floats, with a column of standard errors after each one of estimates."""
    result = {}
    for name, values in columns.items():
        numbers = as_floats(values)
        result[name] = list(values) if numbers is None else numbers.copy()
        if (errors := standard_errors(values)) is not None and f"{name}_stderr" not in columns:
            result[f"{name}_stderr"] = errors
    return result
