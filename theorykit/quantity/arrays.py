"""The function that `Quantity.to_numpy` returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from theorykit.errors import InputError


@dataclass(frozen=True)
class ArrayFunction:
    """A float64 function of `parameters`, given in that order or by keyword."""

    _function: Callable[..., Any]
    parameters: tuple[str, ...]

    def __call__(self, /, *arrays: Any, **named: Any) -> Any:
        values = dict(zip(self.parameters, arrays, strict=False)) | named
        if len(arrays) + len(named) != len(self.parameters) or set(values) != set(self.parameters):
            raise InputError(f"This function takes ({', '.join(self.parameters)}), each once.")
        return self._function(*(values[name] for name in self.parameters))

    def __repr__(self) -> str:
        return f"<float64 function of ({', '.join(self.parameters)})>"
