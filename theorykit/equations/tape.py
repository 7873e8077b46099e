"""Expressions as one straight-line program, with derivatives and rounding errors.

Each distinct subexpression is computed once. SymPy would walk it once for each place where it
occurs, and the equations of a large pencil repeat theirs thousands of times.
"""

from __future__ import annotations

import functools
import operator
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.formulas.calculus import pointwise_derivative
from theorykit.formulas.normal_tails import divides_by_a_tail, with_tails
from theorykit.numerics.arithmetic import Arithmetic, Array
from theorykit.numerics.means import DiscreteMean

# A batch is run in parts that hold about this many numbers at a time.
_MOST_NUMBERS = 4_000_000


class Sealed(sympy.AtomicExpr):
    """A long `content` that SymPy sees as an atom, so that it never walks or compares it."""

    __slots__ = ("content", "token")
    is_commutative, is_number = True, False

    def __new__(cls, content: sympy.Expr, token: str | None = None) -> Sealed:
        sealed = super().__new__(cls)
        sealed.content, sealed.token = content, token or uuid.uuid4().hex
        return sealed

    def __getnewargs__(self) -> tuple[sympy.Expr, str]:
        return self.content, self.token

    def _hashable_content(self) -> tuple[str]:
        return (self.token,)


class _Step(NamedTuple):
    """An "input" (`detail` is its row), "sum", "product", "reciprocal" or "function" (an Expr).

    A "list" puts its operands along a further axis, one for each point of a mean, and a "total"
    adds along that axis.
    """

    kind: str
    operands: tuple[int, ...] = ()
    detail: Any = None


class _State(NamedTuple):
    """For each register computed so far, its value, its modulus and its rounding error."""

    values: dict[int, Array]
    sizes: dict[int, Array]
    errors: dict[int, Array]


class Tape:
    """A growing list of steps. A register is the position of a step, and stands for its value.

    All means over one variable must give it the same values.
    """

    def __init__(self, symbols: Sequence[sympy.Symbol]) -> None:
        self._steps: list[_Step] = []
        self._positions: dict[_Step, int] = {}
        self._varying: set[int] = set()
        self._widths: list[int] = []
        self._needed: dict[tuple[int, ...], tuple[list[int], int]] = {}
        self._constant_states: dict[object, _State] = {}
        self._means: dict[sympy.Symbol, DiscreteMean] = {}
        self.inputs: list[int] = []
        self._symbols = {self.new_input(): symbol for symbol in symbols}
        self._recorded = {symbol: register for register, symbol in self._symbols.items()}
        self.zero, self.one, self._minus_one = (self.record(sympy.Integer(n)) for n in (0, 1, -1))

    def new_input(self) -> int:
        """The register of a further input, which takes the next row."""
        self.inputs.append(self._add(_Step("input", (), len(self.inputs))))
        return self.inputs[-1]

    def constants(self, arithmetic: Arithmetic) -> Array:
        """The moduli of the numbers in the expressions."""
        sizes = self._constant_state(arithmetic).sizes
        return np.ravel([size for register, size in sizes.items() if not self._steps[register][1]])

    def numbers(self) -> list[sympy.Expr]:
        """The constants in the expressions."""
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
        if isinstance(expr, Sealed):
            return self.record(expr.content)
        if expr.is_Add and (stable := with_tails(expr)) != expr:
            return self.record(stable)
        if expr.is_Add:
            return self._sum(map(self.record, expr.args))
        if expr.is_Mul and not (divides_by_a_tail(expr) and not expr.has(DiscreteMean)):
            return functools.reduce(self._product, map(self.record, expr.args))
        if expr.is_Pow and expr.exp.is_Integer:
            return self._power(self.record(expr.base), int(expr.exp))
        if isinstance(expr, DiscreteMean):
            self._means |= dict.fromkeys(expr.variables, expr)
            terms = self._product(self._list(expr.shares()), self.record(expr.integrand))
            return self._total(terms)
        if averaged := expr.free_symbols & self._means.keys():
            return self._list(self._means[averaged.pop()].at_each_point(expr))
        operands = sorted(self._recorded[symbol] for symbol in expr.free_symbols)
        return self._add(_Step("function", tuple(operands), expr))

    def _add(self, step: _Step) -> int:
        if step not in self._positions:
            register = self._positions[step] = len(self._steps)
            self._steps.append(step)
            if step.kind == "input" or not self._varying.isdisjoint(step.operands):
                self._varying.add(register)
            else:
                self._constant_states.clear()
            width = max((self._widths[operand] for operand in step.operands), default=1)
            self._widths.append({"list": len(step.operands), "total": 1}.get(step.kind, width))
        return self._positions[step]

    def _list(self, exprs: Iterable[sympy.Expr]) -> int:
        return self._add(_Step("list", tuple(map(self.record, exprs))))

    def _total(self, terms: int) -> int:
        return terms if terms == self.zero else self._add(_Step("total", (terms,)))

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
        for register in self._needed_for(registers)[0]:
            kind, operands, _ = self._steps[register]
            if rate.keys().isdisjoint(operands):
                continue
            if kind == "list":
                each = tuple(rate.get(operand, self.zero) for operand in operands)
                rate[register] = self._add(_Step("list", each))
            elif kind == "total":
                rate[register] = self._total(rate[operands[0]])
            else:
                rate[register] = self._sum(
                    self._product(self._partial(register, position), rate[operand])
                    for position, operand in enumerate(operands)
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

    def _needed_for(self, registers: Sequence[int]) -> tuple[list[int], int]:
        """The steps to run, in order, and how many numbers they hold for one problem."""
        key = tuple(registers)
        if key not in self._needed:
            needed = set(key)
            for register in range(max(key, default=0), -1, -1):
                if register in needed:
                    needed.update(self._steps[register].operands)
            steps = sorted(needed & self._varying)
            self._needed[key] = steps, sum(self._widths[register] for register in steps)
        return self._needed[key]

    def run(
        self, checked: Sequence[int], plain: Sequence[int], point: Array, arithmetic: Arithmetic
    ) -> tuple[Array, Array]:
        """The values of both sets of registers, a row for each, and the errors of the first."""
        every = [*checked, *plain]
        (steps, numbers), count = self._needed_for(every), point.shape[1]
        values = np.empty((len(every), count), dtype=point.dtype)
        errors = np.empty((len(checked), count), dtype=object if point.dtype == object else float)
        length = max(1, _MOST_NUMBERS // (numbers + 1))
        for part in (slice(start, start + length) for start in range(0, count, length)):
            state = _State(*map(dict, self._constant_state(arithmetic)))
            self._compute(steps, state, point[:, part], arithmetic)
            self._estimate(self._needed_for(checked)[0], state, arithmetic)
            for row, register in enumerate(every):
                values[row, part] = state.values[register]
            for row, register in enumerate(checked):
                errors[row, part] = state.errors[register]
        return values, errors

    def _constant_state(self, arithmetic: Arithmetic) -> _State:
        if arithmetic.ctx not in self._constant_states:
            state = _State({}, {}, {})
            steps = sorted(set(range(len(self._steps))) - self._varying)
            with np.errstate(all="ignore"):
                self._compute(steps, state, np.empty((0, 1)), arithmetic)
                self._estimate(steps, state, arithmetic)
            self._constant_states[arithmetic.ctx] = state
        return self._constant_states[arithmetic.ctx]

    def _compute(
        self, steps: list[int], state: _State, point: Array, arithmetic: Arithmetic
    ) -> None:
        values = state.values
        # NumPy's scalars are several times faster than its arrays of one number.
        rows = point[:, 0] if point.shape[1] == 1 and point.dtype != object else point
        for register in steps:
            kind, operands, detail = self._steps[register]
            if kind == "product":
                values[register] = values[operands[0]] * values[operands[1]]
            elif kind == "sum":
                values[register] = functools.reduce(operator.add, map(values.get, operands))
            elif kind == "reciprocal":
                values[register] = arithmetic.reciprocal(values[operands[0]])
            elif kind == "input":
                values[register] = rows[detail]
            elif kind == "function":
                inputs = {self._symbols[x]: point[self._steps[x].detail] for x in operands}
                values[register], state.errors[register] = arithmetic.function(detail, inputs)
            else:
                values[register] = _along_points(kind, [values[x] for x in operands])

    def _estimate(self, steps: list[int], state: _State, arithmetic: Arithmetic) -> None:
        """Each step's own rounding, and to first order the errors of its operands."""
        values, sizes, errors = state
        for register in steps:
            kind, operands, _ = self._steps[register]
            size = sizes[register] = abs(values[register])
            if kind == "function":
                continue
            if kind == "product":
                left, right = operands
                error = errors[left] * (sizes[right] + errors[right]) + sizes[left] * errors[right]
            elif kind == "reciprocal":
                error = errors[operands[0]] * size * size
            elif kind in ("list", "total"):
                error = _along_points(kind, [errors[x] for x in operands])
            else:
                error = sum(errors[x] for x in operands)
            errors[register] = size * arithmetic.eps + error


def _along_points(kind: str, operands: list[Array]) -> Array:
    if kind == "total":
        return operands[0].sum(axis=0)
    return np.stack(np.broadcast_arrays(*map(np.atleast_1d, operands)))


@cached(1024)
def _function_derivative(expr: sympy.Expr, symbol: sympy.Symbol) -> sympy.Expr:
    return pointwise_derivative(expr, symbol)
