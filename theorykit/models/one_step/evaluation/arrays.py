"""Formulas over many points at once, in float64, with ten right digits or more at each."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np
import sympy

from theorykit.formulas.floats import rational_from
from theorykit.formulas.number_types import Array
from theorykit.models.one_step.evaluation.leading import LeadingTerm
from theorykit.models.one_step.evaluation.point import Point, as_number
from theorykit.models.one_step.evaluation.theory import Difference, Pair, Regime, Undecided
from theorykit.numerics.precision import context

_BLOCK = 16384  # Points at a time, so that the temporaries stay in the processor's cache.
_FEW = 4
_FLOAT_BITS = 64
# A relative difference below this has lost too many digits, and is worked out exactly.
_CLOSE = 1e-3


def evaluate_arrays(point: Point, names: Sequence[str], varied: Mapping[str, Array]) -> Array:
    """The formulas `names`, along the first axis, with some inputs replaced by float64 arrays.

    The arrays broadcast, and may hold 0 and inf. A formula that diverges gives inf.
    """
    shape = np.broadcast_shapes(*(np.shape(array) for array in varied.values()))
    columns = {name: np.broadcast_to(array, shape).ravel() for name, array in varied.items()}
    values = np.empty((len(names), int(np.prod(shape))))
    batch = _Batch(point, names, columns, values)
    for start in range(0, values.shape[1], _BLOCK):
        batch.fill(np.arange(start, min(start + _BLOCK, values.shape[1])))
    return values.reshape(len(names), *shape)


@dataclasses.dataclass
class _Batch:
    """Fills `values`, splitting the points until one branch of the formulas serves each part."""

    point: Point
    names: Sequence[str]
    columns: Mapping[str, Array]
    values: Array

    def fill(self, rows: Array) -> None:
        kinds = np.zeros(len(rows), np.int16)
        for column in self.columns.values():
            block = column[rows[0] : rows[-1] + 1]
            kinds = 3 * kinds + (block == 0) + 2 * np.isinf(block)
        for kind in np.flatnonzero(np.bincount(kinds)):
            alike = rows[kinds == kind]
            self._fill_alike(self._exact(alike[0], self.columns).regime, alike, {})

    def _fill_alike(self, regime: Regime, rows: Array, known: Mapping[Pair, Difference]) -> None:
        try:
            with np.errstate(all="raise"):
                inputs = self._constants | {name: x[rows] for name, x in self.columns.items()}
                floats = [*inputs.values(), *(size for _, size in known.values())]
                if any(np.isnan(array).any() for array in floats):
                    raise FloatingPointError
                results = regime.evaluate(self.names, inputs, np.float64(1), known)
        except Undecided as open_:
            signs, sizes = self._difference(open_, rows)
            for sign in (-1, 0, 1):
                if (part := signs == sign).any():
                    decided = {**known, open_.pair: Difference(sign, sizes)}
                    self._fill_alike(regime, rows[part], _select(decided, part))
        except FloatingPointError:
            self._fill_out_of_range(regime, rows, known)
        else:
            for values, result in zip(self.values, results, strict=True):
                diverges = isinstance(result, LeadingTerm)
                values[rows] = np.copysign(np.inf, result.coefficient) if diverges else result

    def _fill_out_of_range(
        self, regime: Regime, rows: Array, known: Mapping[Pair, Difference]
    ) -> None:
        """Something overflowed or underflowed: close in on those points, and use Decimals."""
        if len(rows) > _FEW:
            for half in (slice(len(rows) // 2), slice(len(rows) // 2, None)):
                self._fill_alike(regime, rows[half], _select(known, half))
            return
        for row in rows:
            point, ctx = self._exact(row, self.columns), context(_FLOAT_BITS)
            self.values[:, row] = [float(point.approximate(n, ctx).value) for n in self.names]

    def _difference(self, open_: Undecided, rows: Array) -> tuple[Array, Array]:
        left, right = (np.broadcast_to(side, rows.shape) for side in (open_.left, open_.right))
        signs, sizes = np.sign(left - right), np.abs(left - right)
        close = np.flatnonzero(sizes < _CLOSE * left)
        if set(open_.pair) <= self.columns.keys():
            close = close[sizes[close] > 0]  # Equal floats stand for equal inputs.
        are_inputs = set(open_.pair) <= {"one", *self.point.inputs}
        keys = left[close] + 1j * right[close] if are_inputs else close
        _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
        needed = open_.pair if are_inputs else self.columns
        exact = [self._exact(row, needed).difference(open_.pair) for row in rows[close[firsts]]]
        signs[close] = np.array([sign for sign, _ in exact])[copies]
        sizes[close] = np.array([_as_float(size) for _, size in exact])[copies]
        return signs, sizes

    @functools.cached_property
    def _constants(self) -> dict[str, np.float64]:
        inputs = self.point.inputs
        return {name: _as_float(x) for name, x in inputs.items() if name not in self.columns}

    def _exact(self, row: int, needed: Container[str]) -> Point:
        """The point of one row, with the exact values of the inputs that are `needed`."""
        own = {k: rational_from(float(x[row])) for k, x in self.columns.items() if k in needed}
        return dataclasses.replace(self.point, inputs={**self.point.inputs, **own})


def _select(known: Mapping[Pair, Difference], part: Any) -> dict[Pair, Difference]:
    return {pair: Difference(sign, size[part]) for pair, (sign, size) in known.items()}


def _as_float(constant: sympy.Expr) -> np.float64:
    """NaN if float64 cannot hold the constant."""
    number = as_number(constant, context(_FLOAT_BITS))
    fits = not number or constant is sympy.oo or 1e-300 < abs(number) < 1e300
    return np.float64(number if fits else np.nan)
