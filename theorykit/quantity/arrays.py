"""The function that `Quantity.to_numpy` returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from theorykit.errors import InputError, TheoryError
from theorykit.formulas.numbers import exact, real_array
from theorykit.numerics.precision import FLOAT_DIGITS
from theorykit.quantity.definition import Definition

_MOST_SPECIAL_CASES = 1_000


@dataclass(frozen=True)
class ArrayFunction:
    """A float64 function of `parameters`, given in that order or by keyword."""

    _function: Callable[..., Any]
    parameters: tuple[str, ...]
    _takes_complex: bool

    def __call__(self, /, *arrays: Any, **named: Any) -> Any:
        values = dict(zip(self.parameters, arrays, strict=False)) | named
        if len(arrays) + len(named) != len(self.parameters) or set(values) != set(self.parameters):
            raise InputError(f"This function takes ({', '.join(self.parameters)}), each once.")
        given = [values[name] for name in self.parameters]
        if not self._takes_complex:
            given = list(map(real_array, given, self.parameters))
        try:
            np.broadcast_shapes(*map(np.shape, given))
        except ValueError:
            shapes = ", ".join(str(np.shape(array)) for array in given)
            raise InputError(f"The shapes {shapes} do not broadcast together.") from None
        return self._function(*given)

    def __repr__(self) -> str:
        return f"<float64 function of ({', '.join(self.parameters)})>"


def with_special_cases(definition: Definition, function: Callable[..., Any], *arrays: Any) -> Any:
    """`function(*arrays)`, with each point where its general formula is 0/0 derived on its own."""
    values = np.array(function(*arrays), dtype=float)
    undefined = np.isnan(values)
    if not (arrays and undefined.any()):
        return values[()]
    points = np.stack(np.broadcast_arrays(*arrays), axis=-1).astype(float)[undefined]
    distinct, owner = np.unique(points, axis=0, return_inverse=True)
    if len(distinct) <= _MOST_SPECIAL_CASES:
        values[undefined] = np.array([_value_at(definition, p) for p in distinct])[owner.ravel()]
    return values[()]


def _value_at(definition: Definition, point: Any) -> float:
    try:
        values = {n: exact(x, n) for n, x in zip(definition.parameters(), point, strict=True)}
        return float(definition.with_values(values).evalf_up_to(FLOAT_DIGITS))
    except TheoryError:
        return np.nan
