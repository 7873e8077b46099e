"""Which block traces of G = (F − E[Y G Y])⁻¹ are 0, and which are equal.

At large ridges G is the limit of iterating that map from 0. So a pattern of zeros and equalities
that the map preserves holds there, and by continuation everywhere.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import sympy

from theorykit.matrices.pencils import modular
from theorykit.matrices.pencils.blocks import SparseInverse, reach
from theorykit.matrices.pencils.linearisation import Pencil, Position
from theorykit.matrices.terms import Term


class Coupling(NamedTuple):
    """E[Y G Y] has at `position` the product of `factors` and the normalised trace of G[trace]."""

    position: Position
    trace: Position
    factors: tuple[sympy.Expr, sympy.Expr, sympy.Expr]


class _ModularInverse(SparseInverse):
    def total(self, terms: Iterable[int]) -> int:
        return sum(terms) % modular.PRIME

    def reciprocal(self, determinant: int, group: tuple[int, ...]) -> int:
        return modular.reciprocal(determinant)


class Pattern:
    """`kinds` numbers the traces that are not 0, equal ones alike."""

    def __init__(self, pencil: Pencil) -> None:
        self.pencil, self.couplings = pencil, _couplings(pencil)
        probes = [inverse.probe for inverse in pencil.inverses]
        traces = dict.fromkeys([*probes, *(c.trace for c in self.couplings), pencil.target])
        point = modular.ModularPoint()
        ridges = {inverse.term: point.draw() for inverse in pencil.inverses}
        self.kinds: dict[Position, int] = {}
        while True:
            drawn = {kind: point.draw() for kind in set(self.kinds.values())}
            values = {trace: drawn[kind] for trace, kind in self.kinds.items()}
            self._inverse = _ModularInverse(self.mean_pencil(point, ridges, values))
            outcomes = {at: (self.kinds.get(at), self._inverse.entry(*at)) for at in traces}
            distinct = dict.fromkeys(x for x in outcomes.values() if x != (None, 0))
            numbers = {outcome: number for number, outcome in enumerate(distinct)}
            kinds = {at: numbers[outcome] for at, outcome in outcomes.items() if outcome in numbers}
            if kinds == self.kinds:
                break
            self.kinds = kinds
        self._with_value = {self._inverse.entry(*at): at for at in reversed(self.kinds)}

    def mean_pencil(
        self,
        number: Callable[[sympy.Expr], Any],
        ridges: Mapping[Term, Any],
        traces: Mapping[Position, Any],
    ) -> list[dict[int, Any]]:
        """The rows of F − E[Y G Y]. Ridges and traces that are not given are 0."""
        rows: list[dict[int, Any]] = [{} for _ in self.pencil.sizes]
        for (row, column), value in self.pencil.fixed.items():
            rows[row][column] = number(sympy.S(value))
        for (row, column), term in self.pencil.ridges.items():
            rows[row][column] = rows[row].get(column, 0) + ridges.get(term, 0)
        for (row, column), trace, (left, size, right) in self.couplings:
            if trace in traces:
                energy = number(left) * number(size) * number(right) * traces[trace]
                rows[row][column] = rows[row].get(column, 0) - energy
        return rows

    def vanishes(self, position: Position) -> bool:
        return not self._inverse.entry(*position)

    def trace_like(self, position: Position) -> Position | None:
        """One of the traces whose block of G is the same as the one at `position`."""
        return self._with_value.get(self._inverse.entry(*position))


def _couplings(pencil: Pencil) -> list[Coupling]:
    """For a p × q matrix X, E[X A Xᵀ] = (Tr A/d) I, while E[X A X] vanishes in the limit."""
    edges: list[list[int]] = [[] for _ in pencil.sizes]
    for entries in (pencil.fixed, pencil.ridges, *pencil.gaussian.values()):
        for row, column in entries:
            edges[row].append(column)
    leads_to = reach(edges)
    return [
        Coupling((i, m), (j, k), (left, pencil.sizes[j], right))
        for (matrix, transposed), entries in pencil.gaussian.items()
        for (i, j), left in entries.items()
        for (k, m), right in pencil.gaussian.get((matrix, not transposed), {}).items()
        if leads_to[j] >> k & 1
    ]
