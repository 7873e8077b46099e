"""Which block traces of G = (F − E[Y G Y])⁻¹ are 0, and which are equal.

At large ridges G is the limit of iterating that map from 0. So a pattern of zeros and equalities
that the map preserves holds there, and by continuation everywhere.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import sympy
from sympy import S

from theorykit.matrices.pencils import modular
from theorykit.matrices.pencils.blocks import SparseInverse, reach
from theorykit.matrices.pencils.linearisation import Oriented, Pencil, Position
from theorykit.matrices.terms import Term


class Cumulant(NamedTuple):
    """What takes the place of the trace of G[row, column] between a Haar matrix and its transpose.

    For Y = A ⊗ O + B ⊗ Oᵀ, the free cumulants of O, which are signed Catalan numbers, sum to the
    self-energy A α B + B β A with α = G − α B β A G and β = G − β A α B G. This is an entry of α or
    of β, by the orientation of the factor `before` it.

    If O is not square, both products in α and β are multiplied by its shorter side over its longer
    one. So is the term of the self-energy whose trace runs over the shorter side.
    """

    row: int
    column: int
    before: Oriented


Trace = Position | Cumulant


class Coupling(NamedTuple):
    """The self-energy has at `position` the product of `factors` and `trace`."""

    position: Position
    trace: Trace
    factors: tuple[sympy.Expr, sympy.Expr, sympy.Expr]


class Correction(NamedTuple):
    """One term of α B β A G."""

    weight: sympy.Expr
    own: Cumulant
    other: Cumulant
    trace: Position


class _ModularInverse(SparseInverse):
    def total(self, terms: Iterable[int]) -> int:
        return sum(terms) % modular.PRIME

    def reciprocal(self, determinant: int, group: tuple[int, ...]) -> int:
        return modular.reciprocal(determinant)


class Pattern:
    """`kinds` numbers the traces that are not 0, equal ones alike."""

    def __init__(self, pencil: Pencil) -> None:
        leads_to = _reach_of(pencil)
        self.pencil, self.couplings = pencil, _couplings(pencil, leads_to)
        cumulants = [c.trace for c in self.couplings if isinstance(c.trace, Cumulant)]
        self.corrections = {at: _corrections(pencil, leads_to, at) for at in cumulants}
        probes = [inverse.probe for inverse in pencil.inverses]
        positions = [*probes, *(c.trace[:2] for c in self.couplings), pencil.target]
        traces = dict.fromkeys([*positions, *cumulants])
        point = modular.ModularPoint()
        ridges = {inverse.term: point.draw() for inverse in pencil.inverses}
        self.kinds: dict[Trace, int] = {}
        while True:
            drawn = {kind: point.draw() for kind in set(self.kinds.values())}
            values = {trace: drawn[kind] for trace, kind in self.kinds.items()}
            self._inverse = _ModularInverse(self.mean_pencil(point, ridges, values))
            outcomes = {at: (self.kinds.get(at), self._value(at, point, values)) for at in traces}
            distinct = dict.fromkeys(x for x in outcomes.values() if x != (None, 0))
            numbers = {outcome: number for number, outcome in enumerate(distinct)}
            kinds = {at: numbers[outcome] for at, outcome in outcomes.items() if outcome in numbers}
            if kinds == self.kinds:
                break
            self.kinds = kinds
        blocks = [at for at in reversed(self.kinds) if not isinstance(at, Cumulant)]
        self._with_value = {self._inverse.entry(*at): at for at in blocks}

    def _value(self, at: Trace, point: modular.ModularPoint, traces: Mapping[Trace, int]) -> int:
        """The right side of the equation of one trace."""
        entry = self._inverse.entry
        terms = (
            point(c.weight) * traces.get(c.own, 0) * traces.get(c.other, 0) * entry(*c.trace)
            for c in (self.corrections[at] if isinstance(at, Cumulant) else ())
        )
        return (entry(*at[:2]) - sum(terms)) % modular.PRIME

    def mean_pencil(
        self,
        number: Callable[[sympy.Expr], Any],
        ridges: Mapping[Term, Any],
        traces: Mapping[Trace, Any],
    ) -> list[dict[int, Any]]:
        """The rows of F − E[Y G Y]. Ridges and traces that are not given are 0."""
        rows: list[dict[int, Any]] = [{} for _ in self.pencil.sizes]
        for (row, column), value in self.pencil.fixed.items():
            rows[row][column] = number(S(value))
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


def _reach_of(pencil: Pencil) -> list[int]:
    edges: list[list[int]] = [[] for _ in pencil.sizes]
    for entries in (pencil.fixed, pencil.ridges, *pencil.random.values()):
        for row, column in entries:
            edges[row].append(column)
    return reach(edges)


def _couplings(pencil: Pencil, leads_to: list[int]) -> list[Coupling]:
    """For a p × q matrix X, E[X A Xᵀ] = (Tr A/d) I, while E[X A X] vanishes in the limit."""
    couplings = []
    for before, after in itertools.product(pencil.random, repeat=2):
        is_haar = before[0].kind == "haar" and after == (before[0], not before[1])
        if not (is_haar or (before, after) in pencil.covariances):
            continue
        entries = itertools.product(pencil.random[before].items(), pencil.random[after].items())
        for ((i, j), left), ((k, m), right) in entries:
            if leads_to[j] >> k & 1 and is_haar:
                size = pencil.sizes[j] / pencil.longer_sides[before[0]]
                couplings.append(Coupling((i, m), Cumulant(j, k, before), (left, size, right)))
            elif leads_to[j] >> k & 1:
                size = pencil.sizes[j] * pencil.covariances[before, after]
                couplings.append(Coupling((i, m), (j, k), (left, size, right)))
    return couplings


def _corrections(pencil: Pencil, leads_to: list[int], at: Cumulant) -> list[Correction]:
    row, column, before = at
    after = before[0], not before[1]
    ratio = sympy.Mul(*before[0].shape) / pencil.longer_sides[before[0]] ** 2
    return [
        Correction(ratio * a * b, Cumulant(row, k, before), Cumulant(m, i, after), (j, column))
        for (k, m), b in pencil.random[after].items()
        if leads_to[row] >> k & 1
        for (i, j), a in pencil.random[before].items()
        if leads_to[m] >> i & 1 and leads_to[j] >> column & 1
    ]
