"""Expressions as one straight-line program, with derivatives and rounding errors.

Each distinct subexpression is computed once. SymPy would walk it once for each place where it
occurs, and the equations of a large pencil repeat theirs thousands of times.
"""

from __future__ import annotations

import functools
import math
import operator
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.distributions.components import Atoms, Component, Density, Measured, Normal, U
from theorykit.distributions.density_panels import density_panels, in_numbers
from theorykit.distributions.measured_panels import measured_panels
from theorykit.distributions.node import LawMean
from theorykit.distributions.panels import Panel, panel_means
from theorykit.distributions.shares import merged
from theorykit.formulas.calculus import pointwise_derivative
from theorykit.formulas.floats import exact_value, rational_from
from theorykit.formulas.functions import SWITCHES
from theorykit.formulas.normal_tails import divides_by_a_tail, with_tails
from theorykit.numerics.arithmetic import Arithmetic, Array
from theorykit.numerics.means import DiscreteMean, Mean

# A batch is run in parts that hold about this many numbers at a time.
_MOST_NUMBERS = 4_000_000
# In the second column of measured pairs. Past it, a mean visits every row.
_HIGHEST_DEGREE = 4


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
    adds along that axis. A "mean" over any other law has an _Inner and a register of its tape.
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
        self._inner: dict[tuple[Component, sympy.Tuple], _Inner] = {}
        self._law_means: list[LawMean] = []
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
        own = [size for register, size in sizes.items() if not self._steps[register][1]]
        inside = (inner.constants(arithmetic) for inner in self._inner.values())
        return np.concatenate([np.ravel(own), *inside])

    def numbers(self) -> list[sympy.Expr]:
        """The constants in the expressions."""
        return [s.detail for s in self._steps if s.kind == "function" and not s.operands]

    def functions(self) -> list[sympy.Expr]:
        """The parts that are no rational functions of the inputs."""
        own = [s.detail for s in self._steps if s.kind == "function" and s.operands]
        return own + self._law_means

    def degree(self, register: int, symbols: Iterable[sympy.Symbol]) -> float:
        """The degree in these inputs; infinite unless the register is a polynomial in them."""
        degrees = dict.fromkeys(map(self.record, symbols), 1.0)
        for step in self._needed_for([register])[0]:
            kind, operands, _ = self._steps[step]
            if own := [degrees[operand] for operand in operands if operand in degrees]:
                is_linear = kind in ("sum", "list", "total")
                degrees[step] = (
                    max(own) if is_linear else sum(own) if kind == "product" else math.inf
                )
        return degrees.get(register, 0)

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
        if expr.is_Mul and not (divides_by_a_tail(expr) and not expr.has(Mean)):
            return functools.reduce(self._product, map(self.record, expr.args))
        if expr.is_Pow and expr.exp.is_Integer:
            return self._power(self.record(expr.base), int(expr.exp))
        if isinstance(expr, DiscreteMean):
            self._means |= dict.fromkeys(expr.variables, expr)
            terms = self._product(self._list(expr.shares()), self.record(expr.integrand))
            return self._total(terms)
        if averaged := expr.free_symbols & self._means.keys():
            return self._list(self._means[averaged.pop()].at_each_point(expr))
        if isinstance(expr, LawMean) and _is_rational(expr.integrand, set(expr.variables)):
            self._law_means.append(expr)
            return self._sum(
                self._product(self.record(s), self._mean(c, expr)) for c, s in expr.parts
            )
        operands = sorted(self._recorded[symbol] for symbol in expr.free_symbols)
        return self._add(_Step("function", tuple(operands), expr))

    def _mean(self, component: Component, mean: LawMean) -> int:
        if isinstance(component, Measured):
            component = component.as_atoms() or component
        if isinstance(component, Atoms):
            # The same variables take other values in other components.
            variables = sympy.Tuple(*(sympy.Dummy(x.name, real=True) for x in mean.variables))
            own = _renamed(mean.integrand, dict(zip(mean.variables, variables, strict=True)), {})
            return self.record(DiscreteMean(own, variables, merged(component.pairs)))
        if (key := (component, mean.variables)) not in self._inner:
            self._inner[key] = _Inner(list(self._symbols.values()), *key)
        return self._mean_step(self._inner[key], self._inner[key].tape.record(mean.integrand))

    def _mean_step(self, inner: _Inner, register: int) -> int:
        if register in (inner.tape.zero, inner.tape.one):
            return self.zero if register == inner.tape.zero else self.one
        return self._add(_Step("mean", tuple(self._symbols), (inner, register)))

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
        if kind == "mean":
            inner, integrand = detail
            slope, score = (self._mean_step(inner, x) for x in inner.slope(integrand, position))
            return self._sum(
                [slope, self._product(self._minus_one, self._product(score, register))]
            )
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
            for inner in self._inner.values():
                self._average(inner, steps, checked, state, point[:, part], arithmetic)
            self._compute(steps, state, point[:, part], arithmetic)
            self._estimate(self._needed_for(checked)[0], state, arithmetic)
            for row, register in enumerate(every):
                values[row, part] = state.values[register]
            for row, register in enumerate(checked):
                errors[row, part] = state.errors[register]
        return values, errors

    def _average(
        self,
        inner: _Inner,
        steps: list[int],
        checked: Sequence[int],
        state: _State,
        point: Array,
        arithmetic: Arithmetic,
    ) -> None:
        """All the means over one law together, since they share their poles."""
        means = [
            x for x in steps if self._steps[x].kind == "mean" and self._steps[x].detail[0] is inner
        ]
        with_errors = set(self._needed_for(checked)[0] if checked else steps)
        groups = [[x for x in means if (x in with_errors) == wanted] for wanted in (True, False)]
        if means:
            first, second = ([self._steps[x].detail[1] for x in group] for group in groups)
            values, errors = inner.run(first, second, point[: len(self._symbols)], arithmetic)
            state.values.update(zip(groups[0] + groups[1], values, strict=True))
            state.errors.update(zip(groups[0], errors, strict=True))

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
            elif kind != "mean":
                values[register] = _along_points(kind, [values[x] for x in operands])

    def _estimate(self, steps: list[int], state: _State, arithmetic: Arithmetic) -> None:
        """Each step's own rounding, and to first order the errors of its operands."""
        values, sizes, errors = state
        for register in steps:
            kind, operands, _ = self._steps[register]
            size = sizes[register] = abs(values[register])
            if kind in ("function", "mean"):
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


class _Inner:
    """The tape of the integrands over one component of a law, and the panels that feed it."""

    def __init__(
        self, symbols: list[sympy.Symbol], component: Component, variables: sympy.Tuple
    ) -> None:
        self.symbols, self.component = (
            symbols,
            component.as_density() if isinstance(component, Normal) else component,
        )
        self.bases = [sympy.Dummy(f"{x.name}.{len(symbols)}", real=True) for x in component.bases]
        self._own = dict(zip(component.bases, self.bases, strict=True))
        # A density gives its values itself, with all their digits even beside a singular end.
        self._is_given = not isinstance(component, Measured)
        given = [sympy.Dummy(f"#value{k}.{len(symbols)}", real=True) for k in range(len(variables))]
        self.tape = Tape([*symbols, *self.bases, *given * self._is_given])
        self._values = component.values.xreplace(self._own)
        for variable, value, symbol in zip(variables, self._values, given, strict=True):
            is_moving = value.free_symbols - set(self.bases) and not value.has(*SWITCHES)
            self.tape._recorded[variable] = self.tape.record(
                symbol if self._is_given and not is_moving else value
            )
        self._given = given
        if self._is_given:
            kept = (
                U if self.tape._recorded[v] != self.tape.record(g) else x
                for v, g, x in zip(variables, given, component.values, strict=True)
            )
            self.component = self.component.with_values_only(sympy.Tuple(*kept))

    def constants(self, arithmetic: Arithmetic) -> Array:
        """The moduli of its numbers, and of the least and the greatest typical value."""
        sizes = np.ones(1)
        if isinstance(self.component, Measured | Density) and not self.component.free_symbols:
            sizes = abs(self.component.at_levels(np.linspace(0.001, 0.999, 64)))
        extremes = [sizes[sizes > 0].min(initial=1), sizes.max()]
        return np.append(self.tape.constants(arithmetic), in_numbers(extremes, arithmetic.ctx))

    def slope(self, integrand: int, position: int) -> tuple[int, int]:
        """Integrands s and c such that the mean's derivative in one symbol is E s − mean × E c."""
        tape, symbol = self.tape, self.symbols[position]
        rates, score = {tape.inputs[position]: tape.one}, tape.zero
        if self._is_given and symbol in self.component.free_symbols:
            for given, value in zip(self._given, self.component.values, strict=True):
                rates[tape.record(given)] = tape.record(
                    _function_derivative(value, symbol).xreplace(self._own)
                )
            weight = self.component.weight
            score = tape.record(
                sympy.powsimp(_function_derivative(weight, symbol) / weight).xreplace(self._own)
            )
        (slope,) = tape.derivatives([integrand], rates)
        return tape._sum([slope, tape._product(score, integrand)]), score

    def run(
        self, checked: list[int], plain: list[int], point: Array, arithmetic: Arithmetic
    ) -> tuple[Array, Array]:
        """The means, and the errors of the first set. Problems with one law share its panels."""
        free = self.component.free_symbols if self._is_given else ()
        rows = [row for row, symbol in enumerate(self.symbols) if symbol in free]
        groups: dict[tuple[Any, ...], list[int]] = {}
        for column, key in enumerate(point[rows].T.tolist()):
            groups.setdefault(tuple(x.real for x in key), []).append(column)
        values = np.empty((len(checked) + len(plain), point.shape[1]), point.dtype)
        errors = np.empty((len(checked), point.shape[1]), object if arithmetic.ctx else float)
        for key, columns in groups.items():
            numbers = map(exact_value if arithmetic.ctx else rational_from, key)
            law = self.component.xreplace(
                dict(zip((self.symbols[row] for row in rows), numbers, strict=True))
            )

            def integrand(
                owners: Array, points: Array, known: Array = point[:, columns]
            ) -> tuple[Array, Array]:
                return self.tape.run(
                    checked, plain, np.concatenate([known[:, owners], points]), arithmetic
                )

            panels = self._panels(law, checked + plain, arithmetic)
            values[:, columns], errors[:, columns] = panel_means(
                panels, integrand, len(columns), arithmetic
            )
        return values, errors

    def _panels(
        self, law: Component, integrands: list[int], arithmetic: Arithmetic
    ) -> Sequence[Panel]:
        if isinstance(law, Density):
            return density_panels(law, arithmetic.ctx)
        if not isinstance(law, Measured):
            return law.panels(arithmetic.ctx)
        degree = max(self.tape.degree(x, self.bases[1:]) for x in integrands)
        is_plain = degree <= _HIGHEST_DEGREE and not law.values.has(*SWITCHES)
        return measured_panels(law.table, arithmetic.ctx, degree if is_plain else math.inf)


def _is_rational(expr: sympy.Expr, variables: set[sympy.Symbol]) -> bool:
    """Whether `expr` is made from the variables by sums, products, whole powers and means."""
    if isinstance(expr, Mean):
        return _is_rational(expr.integrand, variables) and variables.isdisjoint(
            expr.args[2].free_symbols
        )
    if expr.is_Add or expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer):
        return all(_is_rational(part, variables) for part in expr.args)
    return expr in variables or variables.isdisjoint(expr.free_symbols)


def _renamed(expr: sympy.Expr, names: Mapping[Any, Any], done: dict[Sealed, Sealed]) -> sympy.Expr:
    """`expr` with other names for some symbols, also inside what is sealed."""
    for part in expr.atoms(Sealed):
        if part not in done:
            done[part] = Sealed(_renamed(part.content, names, done))
    return expr.xreplace({**names, **done})


def _along_points(kind: str, operands: list[Array]) -> Array:
    if kind == "total":
        return operands[0].sum(axis=0)
    return np.stack(np.broadcast_arrays(*map(np.atleast_1d, operands)))


@cached(1024)
def _function_derivative(expr: sympy.Expr, symbol: sympy.Symbol) -> sympy.Expr:
    return pointwise_derivative(expr, symbol)
