"""Expressions as one straight-line program, with derivatives and rounding errors.

Each distinct subexpression is computed once. SymPy would walk it once for each place where it
occurs, and the equations of a large pencil repeat theirs thousands of times.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy

from theorykit.formulas.calculus import pointwise_derivative
from theorykit.numerics.arithmetic import Arithmetic, Array


class _Step(NamedTuple):
    """An "input" (`detail` is its row), "sum", "product", "reciprocal" or "function" (an Expr)."""

    kind: str
    operands: tuple[int, ...] = ()
    detail: Any = None


class Tape:
    """A growing list of steps. A register is the position of a step, and stands for its value."""

    def __init__(self, symbols: Sequence[sympy.Symbol]) -> None:
        self._steps: list[_Step] = []
        self._positions: dict[_Step, int] = {}
        self._recorded: dict[sympy.Expr, int] = {}
        self._needed: dict[tuple[int, ...], list[int]] = {}
        self.inputs: list[int] = []
        self._symbols = {self.new_input(): symbol for symbol in symbols}
        self._recorded = {symbol: register for register, symbol in self._symbols.items()}
        self.zero, self.one, self._minus_one = (self.record(sympy.Integer(n)) for n in (0, 1, -1))

    def new_input(self) -> int:
        """The register of a further input, which takes the next row."""
        self.inputs.append(self._add(_Step("input", (), len(self.inputs))))
        return self.inputs[-1]

    def constants(self) -> list[sympy.Expr]:
        """The parts that depend on no input."""
        return [s.detail for s in self._steps if s.kind == "function" and not s.operands]

    def functions(self) -> list[sympy.Expr]:
        """The parts that are no rational functions of the inputs."""
        return [s.detail for s in self._steps if s.kind == "function" and s.operands]

    def record(self, expr: sympy.Expr) -> int:
        """The register that holds `expr`."""
        if expr not in self._recorded:
            self._recorded[expr] = self._translate(expr)
        return self._recorded[expr]

    def _translate(self, expr: sympy.Expr) -> int:
        if expr.is_Add:
            return self._sum(map(self.record, expr.args))
        if expr.is_Mul:
            return functools.reduce(self._product, map(self.record, expr.args))
        if expr.is_Pow and expr.exp.is_Integer:
            return self._power(self.record(expr.base), int(expr.exp))
        operands = sorted(self._recorded[symbol] for symbol in expr.free_symbols)
        return self._add(_Step("function", tuple(operands), expr))

    def _add(self, step: _Step) -> int:
        if step not in self._positions:
            self._positions[step] = len(self._steps)
            self._steps.append(step)
        return self._positions[step]

    def _sum(self, terms: Iterable[int]) -> int:
        kept = sorted(term for term in terms if term != self.zero) or [self.zero]
        return kept[0] if len(kept) == 1 else self._add(_Step("sum", tuple(kept)))

    def _product(self, left: int, right: int) -> int:
        low, high = sorted((left, right))
        if self.zero in (low, high):
            return self.zero
        if self.one in (low, high):
            return low + high - self.one
        return self._add(_Step("product", (low, high)))

    def _power(self, base: int, degree: int) -> int:
        if degree < 0:
            return self._power(self._add(_Step("reciprocal", (base,))), -degree)
        if degree == 1:
            return base
        half = self._power(self._product(base, base), degree // 2)
        return self._product(half, base) if degree % 2 else half

    def derivatives(self, registers: Sequence[int], rates: Mapping[int, int]) -> list[int]:
        """Their derivatives, when the inputs change at these `rates` (registers too; else 0)."""
        rate = dict(rates)
        for register in self._needed_for(registers):
            if any(operand in rate for operand in self._steps[register].operands):
                rate[register] = self._sum(
                    self._product(self._partial(register, position), rate[operand])
                    for position, operand in enumerate(self._steps[register].operands)
                    if operand in rate
                )
        return [rate.get(register, self.zero) for register in registers]

    def _partial(self, register: int, position: int) -> int:
        kind, operands, detail = self._steps[register]
        if kind == "sum":
            return self.one
        if kind == "product":
            return operands[1 - position]
        if kind == "reciprocal":
            return self._product(self._minus_one, self._product(register, register))
        return self.record(_function_derivative(detail, self._symbols[operands[position]]))

    def _needed_for(self, registers: Sequence[int]) -> list[int]:
        key = tuple(registers)
        if key not in self._needed:
            needed = set(key)
            for register in range(max(key, default=0), -1, -1):
                if register in needed:
                    needed.update(self._steps[register].operands)
            self._needed[key] = sorted(needed)
        return self._needed[key]

    def run(
        self, checked: Sequence[int], plain: Sequence[int], point: Array, arithmetic: Arithmetic
    ) -> tuple[dict[int, Array], dict[int, Array]]:
        """The values of both sets of registers, and the rounding errors of those `checked`."""
        values: dict[int, Array] = {}
        errors: dict[int, Array] = {}
        for register in self._needed_for([*checked, *plain]):
            kind, operands, detail = self._steps[register]
            if kind == "product":
                values[register] = values[operands[0]] * values[operands[1]]
            elif kind == "sum":
                values[register] = functools.reduce(operator.add, map(values.get, operands))
            elif kind == "reciprocal":
                values[register] = arithmetic.reciprocal(values[operands[0]])
            elif kind == "input":
                values[register] = point[detail]
            else:
                inputs = {self._symbols[operand]: values[operand] for operand in operands}
                values[register], errors[register] = arithmetic.function(detail, inputs)
        sizes = {register: abs(values[register]) for register in self._needed_for(checked)}
        for register, size in sizes.items():
            if register not in errors:
                errors[register] = size * arithmetic.eps + self._inherited(register, sizes, errors)
        return values, errors

    def _inherited(
        self, register: int, sizes: Mapping[int, Array], errors: Mapping[int, Array]
    ) -> Array:
        """The error that a step takes over from its operands, to first order."""
        kind, operands, _ = self._steps[register]
        if kind == "product":
            left, right = operands
            return errors[left] * (sizes[right] + errors[right]) + sizes[left] * errors[right]
        if kind == "reciprocal":
            return errors[operands[0]] * sizes[register] * sizes[register]
        return sum(errors[operand] for operand in operands)


def stacked(values: dict[int, Array], registers: Sequence[int], point: Array) -> Array:
    """The values of these registers, a row for each."""
    stack = np.empty((len(registers), point.shape[1]), dtype=point.dtype)
    for row, register in enumerate(registers):
        stack[row] = values[register]
    return stack


@functools.lru_cache(maxsize=1024)
def _function_derivative(expr: sympy.Expr, symbol: sympy.Symbol) -> sympy.Expr:
    return pointwise_derivative(expr, symbol)
