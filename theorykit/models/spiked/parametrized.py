"""Dataclasses whose fields may hold names that get their values later."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import TypeVar

import sympy

from theorykit.definitions.definition import Values
from theorykit.errors import InputError
from theorykit.formulas.symbols import names_in, substitute

Self = TypeVar("Self", bound="Parametrized")


@dataclass(frozen=True)
class Parametrized:
    """New values go into the fields, so they are validated and special cases are derived anew."""

    def parameters(self) -> tuple[str, ...]:
        names: set[str] = set()
        for part in self._parts().values():
            names.update(part.parameters() if isinstance(part, Parametrized) else names_in(part))
        return tuple(sorted(names))

    def with_values(self: Self, values: Values) -> Self:
        changes = {
            name: p.with_values(values) if isinstance(p, Parametrized) else substitute(p, values)
            for name, p in self._parts().items()
        }
        return dataclasses.replace(self, **changes)

    def _store(self, **checked: sympy.Basic) -> None:
        """For `__post_init__`: replace fields, as the user gave them, by their exact values."""
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def _refuse_the_name_z(self) -> None:
        """For `__post_init__`, where parameters end up inside a mean over z."""
        if "z" in self.parameters():
            raise InputError("A parameter cannot be named z, which is the link's variable.")

    def _parts(self) -> dict[str, Parametrized | sympy.Basic]:
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {k: v for k, v in fields.items() if isinstance(v, Parametrized | sympy.Basic)}
