"""An initial value problem y′ = f(t, y) whose parameters all have values."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.definitions.slopes import close_nodes, length
from theorykit.equations.averages import for_tape
from theorykit.equations.tape import Tape
from theorykit.errors import ConvergenceError, InputError
from theorykit.formulas.calculus import switching_gaps
from theorykit.formulas.mpmath_form import Context, Number, to_mpmath
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.numerics.arithmetic import Array, Floats, Inputs, Precise
from theorykit.numerics.evaluate import approximate, has_nodes
from theorykit.numerics.means import Mean
from theorykit.numerics.nodes import Node, outermost_nodes
from theorykit.numerics.precision import context
from theorykit.numerics.quadrature.pieces import all_critical_arguments


def bound(name: str) -> sympy.Dummy:
    """The symbol of an unknown or of the time, which no parameter of that name can be taken for."""
    return sympy.Dummy(name, real=True, dummy_index=0)


TIME = bound("t")
# Rates with more parts than this are long.
LONG = 600
# Errors and Newton's matrix are kept in floats, so no digits can be had outside this range.
SMALLEST, LARGEST = 1e-270, 1e150
LATEST_TIME = 1e100
# The highest working precisions, for formulas and for equations with integrals.
MOST_BITS, _MOST_BITS_WITH_INTEGRALS = 448, 224
_GUARD_BITS = 16
# Functions that become constant so quickly that a pulse made of them shows only from close by.
_FLAT_TAILED = (sympy.exp, sympy.erf, sympy.erfc, sympy.tanh, sympy.cosh, sympy.sinh, sympy.sech)


class ObstacleError(ConvergenceError):
    """At this precision no step leads on."""


@cached(64)
def field_of(unknowns: sympy.Tuple, rates: sympy.Tuple, start: sympy.Tuple) -> Field:
    """The problem, which keeps its tape."""
    return Field(unknowns, rates, start)


@dataclass(frozen=True)
class Field:
    """A point is a column of the `unknowns`, followed by the time."""

    unknowns: sympy.Tuple
    rates: sympy.Tuple
    start: sympy.Tuple

    @functools.cached_property
    def _tape(self) -> Tape:
        return Tape([*self.unknowns, TIME])

    @functools.cached_property
    def _formulas(self) -> list[sympy.Expr]:
        return [_prepared(rate) for rate in self.rates]

    @property
    def length(self) -> int:
        """The number of parts in the formulas of the rates."""
        return sum(map(length, self._formulas))

    @functools.cached_property
    def has_integrals(self) -> bool:
        """Whether a rate needs quadrature at each point."""
        return any(node.free_symbols for node in outermost_nodes(sympy.Tuple(*self._formulas)))

    @functools.cached_property
    def is_autonomous(self) -> bool:
        return TIME not in self.rates.free_symbols

    @functools.cached_property
    def switches(self) -> sympy.Tuple:
        """The formulas at whose zeros a rate has a kink or a jump."""
        stairs = self.rates.atoms(sympy.floor, sympy.ceiling)
        gaps = [gap for rate in self._formulas for gap in switching_gaps(rate)]
        gaps += [sympy.sin(sympy.pi * stair.args[0]) for stair in sympy.ordered(stairs)]
        return self._own(gaps)

    @functools.cached_property
    def edges(self) -> sympy.Tuple:
        """The switches, and the formulas at whose zeros a rate has a pole or a branch point."""
        return self._own([*self.switches, *_edges_of(self.rates)])

    def edges_in(self, *exprs: sympy.Expr) -> sympy.Tuple:
        """The same for other formulas in the unknowns."""
        return self._own(_edges_of(sympy.Tuple(*exprs)))

    def bumps(self, *others: sympy.Expr) -> sympy.Tuple:
        """1/(1 + a²) for each argument a that could make a pulse. It can be seen from afar."""
        calls = sympy.Tuple(*self._formulas, *map(_prepared, others)).atoms(*_FLAT_TAILED)
        return self._own(1 / (1 + call.args[0] ** 2) for call in sympy.ordered(calls))

    def _own(self, exprs: Iterable[sympy.Expr]) -> sympy.Tuple:
        """Those that change along the solution, and hold no averaged variable."""
        own = {*self.unknowns, TIME}
        return sympy.Tuple(*dict.fromkeys(x for x in exprs if set() < x.free_symbols <= own))

    def working_context(self, ctx: Context) -> Context:
        """The precision of the steps, for a result at that of `ctx`."""
        most = _MOST_BITS_WITH_INTEGRALS if self.has_integrals else MOST_BITS
        return context(min(ctx.prec + _GUARD_BITS, most))

    def reversed(self) -> Field:
        """The same problem in the time −t."""
        rates = (-rate.xreplace({TIME: -TIME}) for rate in self.rates)
        return field_of(self.unknowns, sympy.Tuple(*rates), self.start)

    def values(self, exprs: sympy.Tuple, points: Array, ctx: Context | None) -> tuple[Array, Array]:
        """A row for each formula, with NaN where it has no real value; and errors, as floats."""
        if ctx and (values := self._by_program(exprs, points, ctx)) is not None:
            errors = self.values(exprs, points.astype(float), None)[1] / Floats.eps
            if np.isfinite(errors).all():
                return values, float(ctx.eps) * (errors + abs(values.astype(float)))
        arithmetic = _precise(ctx) if ctx else Floats()
        with np.errstate(all="ignore"):
            values, errors = self._tape.run(_registers(self._tape, exprs), (), points, arithmetic)
        return values, errors.astype(float)

    def gradients(self, exprs: sympy.Tuple, points: Array, ctx: Context | None = None) -> Array:
        """As floats, by point, formula and unknown. Where one has no value, it is given as 0."""
        slopes = None
        if ctx and (formulas := _plain_slopes(exprs, self.unknowns)):
            slopes = self._by_program(formulas, points, ctx)
        if slopes is None:
            registers = _slope_registers(self._tape, exprs, len(self.unknowns))
            arithmetic, at = (
                (_precise(ctx), points) if ctx else (_Untracked(), points.astype(float))
            )
            with np.errstate(all="ignore"):
                slopes = self._tape.run((), registers, at, arithmetic)[0]
        slopes = np.nan_to_num(slopes.astype(float), posinf=0, neginf=0)
        return slopes.reshape(len(self.unknowns), len(exprs), -1).T

    def _by_program(self, exprs: sympy.Tuple, points: Array, ctx: Context) -> Array | None:
        """None unless the formulas are plain, and are real at every point."""
        if program := _shared_program(self, exprs, ctx):
            with contextlib.suppress(ArithmeticError, TypeError, ValueError):
                return np.array([program(point) for point in points.T], dtype=object).T
        return None

    def slope_error(self, point: Array) -> float:
        """The largest rounding error in the `gradients` of the rates, if floats compute them."""
        registers = _slope_registers(self._tape, self.rates, len(self.unknowns))
        with np.errstate(all="ignore"):
            errors = self._tape.run(registers, (), point.astype(float), Floats())[1]
        return float(errors[np.isfinite(errors)].max(initial=0))

    def is_near_an_edge(self, point: Array) -> bool:
        """Whether the point is so close to one of the `edges` that floats blur the distance."""
        if not self.edges:
            return False
        point = point.astype(float)
        gaps, errors = self.observed(self.edges, point, Floats.eps * abs(point[:-1]), None)
        return not (errors <= 1e-7 * abs(gaps)).all()

    def observed(
        self, exprs: sympy.Tuple, points: Array, errors: Array, ctx: Context | None
    ) -> tuple[Array, Array]:
        """Formulas at points whose unknowns have these errors; and the errors of the formulas."""
        values, own = self.values(exprs, points, ctx)
        # Floats may round a point onto a singularity of the formula, where they find no slope.
        slopes = self.gradients(exprs, points, ctx if _edges_of(exprs) else None)
        own = own + np.einsum("pij,jp->ip", abs(slopes), errors)
        if not (edges := self.edges_in(*exprs)):
            return values, own
        # At a kink or a branch point the slope says nothing, so the point itself is moved.
        gaps, blur = self.values(edges, points, ctx)
        blur = blur + np.einsum("pij,jp->ip", abs(self.gradients(edges, points)), errors)
        near = np.flatnonzero(
            (~(abs(gaps.astype(float)) > 4 * blur)).any(axis=0) & errors.any(axis=0)
        )
        for row, side in itertools.product(range(len(errors) if len(near) else 0), (1, -1)):
            moved = points[:, near]
            moved[row] += 2 * side * errors[row, near]
            there, here = self.values(exprs, moved, ctx)[0], values[:, near]
            values[:, near] = np.where(np.isnan(here.astype(float)), there, here)
            change = np.where(np.isnan(here.astype(float)), 2 * there, there - here).astype(float)
            own[:, near] = np.fmax(own[:, near], abs(change))
        return values, own

    def first_state(self, ctx: Context | None) -> tuple[Array, Array]:
        """The start, in floats if there is no `ctx`, and its errors."""
        values, errors = zip(*(approximate(x, ctx or context(96)) for x in self.start), strict=True)
        is_in_range = all(not x or (not x.imag and SMALLEST < abs(x) < LARGEST) for x in values)
        if not is_in_range or not np.isfinite(np.array(errors, float)).all():
            raise InputError(
                f"start must hold real numbers that are 0, or between {SMALLEST:g} and "
                f"{LARGEST:g} in size. Rescale the unknowns."
            )
        state = np.array(values, dtype=object if ctx else float)
        return state, np.array(errors, dtype=float) + (0 if ctx else Floats.eps * abs(state))

    def described(self, state: Sequence[float] | Array) -> str:
        return ", ".join(
            f"{x.name} = {float(y):.6g}" for x, y in zip(self.unknowns, state, strict=True)
        )


class _Untracked(Floats):
    """Floats without the errors of closed forms, which take longer than the values."""

    def function(self, expr: sympy.Expr, inputs: Inputs) -> tuple[Array, Array]:
        if (form := _closed_form(expr, tuple(inputs))) is None:
            return super().function(expr, inputs)
        values = form(*inputs.values())
        return values, 0 * values


@cached(1024)
def _closed_form(expr: sympy.Expr, symbols: tuple[sympy.Symbol, ...]) -> NumpyForm | None:
    return None if not symbols or has_nodes(expr) else NumpyForm(expr, [x.name for x in symbols])


_precise = cached(16)(Precise)


@cached(256)
def _edges_of(exprs: sympy.Tuple) -> tuple[sympy.Expr, ...]:
    return tuple(x for expr in exprs for x in all_critical_arguments(_prepared(expr)))


@cached(1024)
def _prepared(expr: sympy.Expr) -> sympy.Expr:
    closed = close_nodes(for_tape(expr))
    if closed in (sympy.nan, sympy.zoo) or closed.has(sympy.zoo):
        raise InputError("The equations divide by 0 at these values of the parameters.")
    return closed


def _is_plain(formulas: sympy.Tuple) -> bool:
    """Whether they hold only powers and arcsines, as the means of erf, sign and ReLU do."""
    return not formulas.has(Node, Mean, sympy.Max, sympy.Min) and all(
        isinstance(call, sympy.asin | sympy.acos | sympy.atan)
        for call in formulas.atoms(sympy.Function)
    )


@cached(32)
def _plain_slopes(exprs: sympy.Tuple, unknowns: sympy.Tuple) -> sympy.Tuple | None:
    """The derivatives as formulas, by unknown. SymPy would be slow to find those of long ones."""
    formulas = sympy.Tuple(*map(_prepared, exprs))
    if not _is_plain(formulas) or length(formulas) > LONG:
        return None
    return sympy.Tuple(*(formula.diff(x) for x in unknowns for formula in formulas))


@cached(32)
def _shared_program(
    field: Field, exprs: sympy.Tuple, ctx: Context
) -> Callable[[Array], list[Number]] | None:
    """The function that gives plain formulas at one point.

    A tape computes each function's argument anew, and with its error. Here each part is computed
    once, at twice the precision, so that the errors of floats can be scaled down to serve.
    """
    formulas = sympy.Tuple(*map(_prepared, exprs))
    if not _is_plain(formulas):
        return None
    fine, names = context(2 * ctx.prec), [*field.unknowns, TIME]
    parts, results = sympy.cse(list(formulas), sympy.numbered_symbols("#", real=True), order="none")
    names += [name for name, _ in parts]
    steps = []
    for formula in (*(part for _, part in parts), *results):
        own = list(formula.free_symbols)
        steps.append((to_mpmath(formula, own, fine), [*map(names.index, own)]))

    def program(point: Array) -> list[Number]:
        known = [fine.mpf(x) for x in point]
        for function, operands in steps:
            known.append(function(*(known[index] for index in operands)))
        return [ctx.mpf(x) for x in known[len(names) :]]  # A complex value raises TypeError.

    return program


@cached(256)
def _registers(tape: Tape, exprs: sympy.Tuple) -> list[int]:
    return [tape.record(_prepared(expr)) for expr in exprs]


@cached(256)
def _slope_registers(tape: Tape, exprs: sympy.Tuple, count: int) -> list[int]:
    registers = _registers(tape, exprs)
    return [x for row in tape.inputs[:count] for x in tape.derivatives(registers, {row: tape.one})]
