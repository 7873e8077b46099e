"""Entries of the inverse of a sparse matrix, in any exact arithmetic.

Rows that reach each other form a group, which is inverted by Cramer's rule. Elimination would be
shorter, but its pivots can vanish where the inverse exists.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from theorykit import limits
from theorykit.errors import InputError

Rows = Sequence[dict[int, Any]]


def reach(edges: Sequence[Iterable[int]]) -> list[int]:
    """For each row, the bit mask of those that it leads to, itself among them."""
    masks = [sum(1 << end for end in {start, *ends}) for start, ends in enumerate(edges)]
    for middle in range(len(masks)):
        bit, onward = 1 << middle, masks[middle]
        masks = [mask | onward if mask & bit else mask for mask in masks]
    return masks


class TooLargeError(InputError):
    """A pencil or its equations are past a limit."""


def too_entangled() -> TooLargeError:
    return TooLargeError(
        "The equations of this expression are past the limit of "
        f"{limits.PENCIL_UNKNOWNS} unknowns or {limits.PENCIL_PRODUCTS:,} products. Use each "
        "Gaussian matrix fewer times, above all inside an inverse."
    )


class SparseInverse:
    """The inverse of `rows`. A subclass gives the arithmetic, and may shorten what is `reused`."""

    def __init__(self, rows: Rows) -> None:
        self.rows = [{column: x for column, x in row.items() if x} for row in rows]
        self._reach = reach(self.rows)
        self._groups: dict[int, tuple[int, ...]] = {}
        self._known: dict[tuple[Any, ...], Any] = {}
        self._products = 0

    def total(self, terms: Iterable[Any]) -> Any:
        raise NotImplementedError

    def reciprocal(self, determinant: Any, group: tuple[int, ...]) -> Any:
        raise NotImplementedError

    def tidied(self, minor: Any) -> Any:
        return minor

    def stored(self, result: Any) -> Any:
        return result

    def reused(self, row: int, column: int) -> Any:
        """An entry, as it enters the formula of another."""
        return self.entry(row, column)

    def entry(self, row: int, column: int) -> Any:
        if not self._reach[row] >> column & 1:
            return self.total(())
        return self._cached(self._entry, row, column)

    def _cached(self, compute: Callable[..., Any], *arguments: Any) -> Any:
        key = (compute.__name__, *arguments)
        if key not in self._known:
            self._known[key] = self.stored(compute(*arguments))
        return self._known[key]

    def _group(self, row: int) -> tuple[int, ...]:
        if row not in self._groups:
            group = tuple(i for i, mask in enumerate(self._reach) if mask == self._reach[row])
            self._groups |= dict.fromkeys(group, group)
        return self._groups[row]

    def _entry(self, row: int, column: int) -> Any:
        group = self._group(row)
        if column in group:
            others = [tuple(i for i in group if i != left_out) for left_out in (column, row)]
            sign = (-1) ** (group.index(row) + group.index(column))
            cofactor = self.tidied(sign * self._minor(*others))
            return self.total([cofactor * self._cached(self._scale, group)])
        terms = []
        for last in group:
            exits = [
                (x, first)
                for first, x in self.rows[last].items()
                if first not in group and self._reach[first] >> column & 1
            ]
            if exits:
                onward = self.total(-x * self.reused(first, column) for x, first in exits)
                terms.append(self.reused(row, last) * onward)
        return self.total(terms)

    def _scale(self, group: tuple[int, ...]) -> Any:
        return self.reciprocal(self.tidied(self._minor(group, group)), group)

    def _minor(self, rows: tuple[int, ...], columns: tuple[int, ...]) -> Any:
        return self._cached(self._expanded, rows, columns) if rows else 1

    def _expanded(self, rows: tuple[int, ...], columns: tuple[int, ...]) -> Any:
        """Laplace's expansion along the row or the column with the fewest entries."""
        cells = [
            (i, j)
            for i, row in enumerate(rows)
            for j, c in enumerate(columns)
            if c in self.rows[row]
        ]
        lines: list[list[tuple[int, int]]] = [[] for _ in (*rows, *columns)]
        for i, j in cells:
            lines[i].append((i, j))
            lines[len(rows) + j].append((i, j))
        line = min(lines, key=len)
        self._products += len(line)
        if self._products > limits.PENCIL_PRODUCTS:
            raise too_entangled()
        return self.total(
            (-1) ** (i + j)
            * self.rows[rows[i]][columns[j]]
            * self._minor(rows[:i] + rows[i + 1 :], columns[:j] + columns[j + 1 :])
            for i, j in line
        )
