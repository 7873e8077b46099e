"""The function that `Quantity.to_numpy` returns."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from theorykit.definitions.definition import Definition, require_real_arrays
from theorykit.display.console import printable
from theorykit.errors import InputError, TheoryError, UnresolvedZeroError
from theorykit.formulas.number_types import Array
from theorykit.numerics.checked_form import redo
from theorykit.reading.numbers import exact, real_array

# With more distinct points than this without a value, they are taken to lie outside the domain.
_MOST_SPECIAL_CASES = 1_000


@dataclass(frozen=True)
class ArrayFunction:
    """A float64 function of `parameters`, given in that order or by keyword."""

    _definition: Definition
    _function: Callable[..., Any]
    parameters: tuple[str, ...]

    def __call__(self, /, *arrays: Any, **named: Any) -> Any:
        values = dict(zip(self.parameters, arrays, strict=False)) | named
        if len(arrays) + len(named) != len(self.parameters) or set(values) != set(self.parameters):
            raise InputError(f"This function takes ({', '.join(self.parameters)}), each once.")
        given = [values[name] for name in self.parameters]
        if not self._definition.takes_complex:
            given = list(map(real_array, given, self.parameters))
        require_real_arrays(self._definition.real_names(), values)
        try:
            np.broadcast_shapes(*map(np.shape, given))
        except ValueError:
            shapes = ", ".join(str(np.shape(array)) for array in given)
            raise InputError(f"The shapes {shapes} do not broadcast together.") from None
        return with_special_cases(self._definition, self._function, *given)

    @printable
    def __repr__(self) -> str:
        return f"<float64 function of ({', '.join(self.parameters)})>"


def with_special_cases(definition: Definition, function: Callable[..., Any], *arrays: Any) -> Any:
    """`function(*arrays)`, with each point where that fails or is 0/0 derived on its own.

    A point without a value is NaN. Only if no point has a value is the function's error raised.
    """
    failure = None
    try:
        values = np.asarray(function(*arrays))
    except TheoryError as error:
        if isinstance(error, InputError) or not arrays:
            raise
        failure, columns = error, np.broadcast_arrays(*arrays)
        values = _in_halves(function, [x.ravel() for x in columns]).reshape(columns[0].shape)
    undefined = ~np.isfinite(values)
    if arrays and undefined.any():
        points = np.stack(np.broadcast_arrays(*arrays), axis=-1)[undefined]
        if len(np.unique(points, axis=0)) <= _MOST_SPECIAL_CASES:
            again = values.copy()
            redo(again, undefined, arrays, functools.partial(_value_at, definition))
            values = np.where(np.isnan(again), values, again)
    if failure and np.isnan(values).all():
        raise failure
    return values[()]


def _in_halves(function: Callable[..., Any], columns: list[Array]) -> Array:
    """The values of a function that has failed on these points as a whole."""
    if len(columns[0]) <= 1:
        return np.full(len(columns[0]), np.nan)
    parts = []
    for half in zip(*(np.array_split(column, 2) for column in columns), strict=True):
        try:
            parts.append(np.broadcast_to(function(*half), half[0].shape))
        except TheoryError:
            parts.append(_in_halves(function, list(half)))
    return np.concatenate(parts)


def _value_at(definition: Definition, *point: complex) -> complex:
    pairs = zip(definition.parameters(), point, strict=True)
    try:
        values = {name: exact(x, name, allow_complex=True) for name, x in pairs}
        return definition.with_values(values).in_float64()
    except UnresolvedZeroError:
        return 0.0
    except TheoryError:
        return np.nan
