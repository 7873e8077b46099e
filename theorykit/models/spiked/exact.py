"""Results that are known exactly, but that no simulation can reach."""

from __future__ import annotations

from dataclasses import dataclass

import sympy

from theorykit.montecarlo.simulator import Unreachable
from theorykit.quantity.core import Quantity
from theorykit.quantity.definition import Formula, Label


@dataclass(frozen=True)
class _FormulaIn(Formula):
    names: tuple[str, ...] = ()

    def parameters(self) -> tuple[str, ...]:
        unset = set(self.names) - dict(self.values).keys()
        return tuple(sorted(unset.union(super().parameters())))


def exact_result(
    expr: sympy.Expr, label: Label, why_unchecked: str, *, names: tuple[str, ...] = ()
) -> Quantity:
    """`names` are parameters even where they drop out, so that one subs suits every case."""
    return Quantity(_FormulaIn(expr, Unreachable(why_unchecked), label, names=names))
