"""Results that are a formula in the model's names, with nothing to derive when those get values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import sympy

from theorykit.definitions.definition import Formula, Label, Values
from theorykit.montecarlo.simulator import Simulation
from theorykit.quantity.core import Quantity

# A simulation, or a function that makes one from the values of the names.
Simulate = Simulation | Callable[[Values], Simulation]


@dataclass(frozen=True)
class _FormulaIn(Formula):
    names: tuple[str, ...] = ()

    def parameters(self) -> tuple[str, ...]:
        unset = set(self.names) - dict(self.values).keys()
        return tuple(sorted(unset.union(super().parameters())))


def exact_result(
    expr: sympy.Expr, label: Label, check: Simulate, *, names: tuple[str, ...] = ()
) -> Quantity:
    """`names` are parameters even where they drop out, so that one subs suits every case."""
    return Quantity(_FormulaIn(expr, check, label, names=names))
