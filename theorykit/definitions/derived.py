"""Definitions made from other definitions: arithmetic, derivatives, series and limits."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from theorykit.definitions import expansion, slopes
from theorykit.definitions.approach import LocalSeries
from theorykit.definitions.composition import written_if_short
from theorykit.definitions.definition import (
    Definition,
    Formula,
    Label,
    Values,
    compose,
    is_complex,
    put_values,
    require_real,
)
from theorykit.definitions.derivative_at import by_differences, derivative_at
from theorykit.definitions.extrapolation import Extrapolated
from theorykit.display import series
from theorykit.display.latex import latex
from theorykit.display.steps import Step
from theorykit.errors import ConvergenceError, InputError, TheoryError
from theorykit.formulas import guards
from theorykit.formulas.calculus import switching_gaps
from theorykit.formulas.floats import rational_from
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.symbols import names_in, substitute, symbol
from theorykit.montecarlo.simulator import Combined, Simulation, Slope, Unreachable
from theorykit.numerics.checked_form import CheckedForm, redo
from theorykit.numerics.evaluate import evalf, has_nodes
from theorykit.numerics.nodes import outermost_nodes
from theorykit.numerics.precision import FLOAT_DIGITS
from theorykit.reading.numbers import exact

# A limit that has no value at its point, as a ridgeless one, is simulated this far from it.
_NEAR_THE_POINT, _CLOSE_ENOUGH = sympy.Rational(1, 10**5), 1e-3
WITHOUT_TRIAL = Unreachable(
    "this formula was given without a trial; pass trial= to tk.Quantity or tk.result"
)


def slot(index: int) -> sympy.Symbol:
    """The place of part `index` in a Combination's formula. No formula can spell its name."""
    return sympy.Symbol(f"#{index}")


def given(definition: Definition, values: Values) -> Definition:
    """`definition` with those of `values` that are its parameters."""
    own = {name: values[name] for name in definition.parameters() if name in values}
    return definition.with_values(own) if own else definition


def with_real_names(definition: Definition, names: frozenset[str]) -> Definition:
    """`definition`, made to refuse complex values for names that were typed under a modulus."""
    if not (names and definition.takes_complex):
        return definition
    return Combination(slot(0), (definition,), definition.label(), names)


@dataclass(frozen=True)
class Combination(Definition):
    """A `formula` in slot(0), slot(1), …, which stand for `parts`."""

    formula: sympy.Expr
    parts: tuple[Definition, ...]
    known_as: Label = Label()
    in_abs: frozenset[str] = frozenset()

    def _slots(self) -> list[str]:
        return [slot(index).name for index in range(len(self.parts))]

    def derive(self) -> sympy.Expr:
        return self._filled(self.formula)

    def slope(self, name: str) -> sympy.Expr:
        """By the chain rule, since a part may know its derivative better than its formula shows."""
        terms = [
            slopes.derivative(self.formula, place) * part.slope(name)
            for place, part in zip(self._slots(), self.parts, strict=True)
            if name in part.parameters()
        ]
        return self._filled(sympy.Add(slopes.derivative(self.formula, name), *terms))

    def _filled(self, formula: sympy.Expr) -> sympy.Expr:
        parts = zip(self._slots(), self.parts, strict=True)
        expr = guards.substituted(formula, {name: part.expr for name, part in parts})
        # One name may be positive in one part and only real in another.
        return substitute(expr, {s.name: s for s in expr.free_symbols if s.is_positive})

    def parameters(self) -> tuple[str, ...]:
        own = set(names_in(self.formula)) - set(self._slots())
        return tuple(sorted(own.union(*(part.parameters() for part in self.parts))))

    def idle_names(self) -> tuple[str, ...]:
        idle = {name for part in self.parts for name in part.idle_names()}
        return tuple(sorted(idle.difference(self.parameters())))

    def with_values(self, values: Values) -> Definition:
        parts = tuple(given(part, values) for part in self.parts)
        require_real(self.in_abs, values)
        return Combination(put_values(self.formula, values), parts, self.known_as, self.in_abs)

    def real_names(self) -> frozenset[str]:
        return self.in_abs | super().real_names()

    def most_digits(self) -> int:
        return min(part.most_digits() for part in self.parts)

    @property
    def takes_complex(self) -> bool:
        return all(part.takes_complex for part in self.parts if part.parameters())

    def simulation(self) -> Simulation:
        """A plain formula, as "l" is in Quantity("l") * trace, enters as the number that it is."""
        simulations = dict(zip(self._slots(), (p.simulation() for p in self.parts), strict=True))
        numbers = {
            place: part.expr
            for place, part in zip(simulations, self.parts, strict=True)
            if simulations[place] == WITHOUT_TRIAL
        }
        if not (simulated := [place for place in simulations if place not in numbers]):
            return WITHOUT_TRIAL
        function = NumpyForm(substitute(self.formula, numbers), simulated)
        return Combined(function, tuple(simulations[place] for place in simulated))

    def label(self) -> Label:
        sources = dict.fromkeys(part.label().rests_on for part in self.parts)
        return (
            self.known_as
            if self.known_as.name
            else Label(rests_on="; ".join(filter(None, sources)))
        )

    def steps(self) -> tuple[Step, ...]:
        earlier = dict.fromkeys(step for part in self.parts for step in part.steps())
        name = sympy.Symbol(self.known_as.name) if self.known_as.name else None
        return (*earlier, Step("combined", name, self.expr))


@dataclass(frozen=True)
class Derivative(Definition):
    """The derivative of `base` in `name`; `values` are put in after differentiating."""

    base: Definition
    name: str
    values: tuple[tuple[str, sympy.Expr], ...] = ()

    def _base_in_one_name(self) -> tuple[Definition, Values]:
        """Numbers for the other parameters go in first, since they may pick a special case."""
        values = dict(self.values)
        early = {k: v for k, v in values.items() if k != self.name and not v.free_symbols}
        return given(self.base, early), values

    def derive(self) -> sympy.Expr:
        base, values = self._base_in_one_name()
        point = values.get(self.name)
        if point is None or any(value.free_symbols for value in values.values()):
            return put_values(base.slope(self.name), values)
        moduli = (x.args[0] for x in base.expr.atoms(sympy.Abs) if self.name in names_in(x))
        if any(is_complex(put_values(x, values)) for x in moduli):
            raise InputError("The modulus of a complex value cannot be differentiated.")
        if base.is_stationary(self.name, point):
            return sympy.S.Zero
        order, first = 1, base
        while isinstance(first, Derivative) and first.name == self.name:
            order, first = order + 1, first._base_in_one_name()[0]
        if (numerical := by_differences(first.expr, self.name, point, order)) is not None:
            return numerical
        if isinstance(base, Derivative) and self.name in base.parameters():
            base.with_values({self.name: point}).derive()  # The lower derivative must exist.
        expr, slope = base.expr, base.slope(self.name)
        try:
            return derivative_at(expr, slope, self.name, point)
        except ConvergenceError:
            if (written := written_if_short(expr)) == expr:
                raise
            # One step of a composition may be singular where the whole is not.
            return derivative_at(written, slopes.derivative(written, self.name), self.name, point)

    def parameters(self) -> tuple[str, ...]:
        symbols = sympy.Tuple(*map(sympy.Symbol, self.base.parameters()))
        return names_in(substitute(symbols, dict(self.values)))

    def idle_names(self) -> tuple[str, ...]:
        return self.base.idle_names()

    def with_values(self, values: Values) -> Definition:
        updated = Derivative(self.base, self.name, compose(self.values, values))
        given(self.base, dict(updated.values))  # It refuses values outside its domain.
        return updated

    @property
    def takes_complex(self) -> bool:
        return self.base.takes_complex

    def derivatives(self) -> Iterator[tuple[sympy.Expr, str, Values]]:
        base, values = self._base_in_one_name()
        yield base.expr, self.name, values
        for formula, name, earlier in base.derivatives():
            yield formula, name, dict(compose(tuple(earlier.items()), values))

    def array_function(self) -> Callable[..., Any]:
        """The formula holds away from kinks, so a point on one is taken by itself."""
        names, smooth = self.parameters(), super().array_function()
        base = put_values(self._base_in_one_name()[0].expr, dict(self.values))
        gaps = {*switching_gaps(base), *switching_gaps(self.expr)}
        gaps |= {x - x.args[0] for x in base.atoms(sympy.floor, sympy.ceiling)}
        forms = [CheckedForm(gap, names) for gap in gaps if set(names_in(gap)) <= set(names)]
        # A limit has a kink where it is approached in fractional powers, as at n = d.
        limits = [
            x.regular_form(names) for x in outermost_nodes(base) if isinstance(x, expansion.Limit)
        ]

        def precise(*point: float) -> complex:
            try:
                values = {name: exact(x, name) for name, x in zip(names, point, strict=True)}
                return complex(self.with_values(values).evalf(FLOAT_DIGITS))
            except TheoryError:
                return np.nan

        def function(*arrays: Any) -> Any:
            values = np.array(smooth(*arrays))
            doubts = [(gap == 0) | np.iscomplex(gap) for gap in (f(*arrays) for f in forms)]
            doubts += [np.isnan(f(*arrays)) for f in limits]
            redo(values, np.any(doubts, axis=0), arrays, precise)
            return values[()]

        return function

    def simulation(self) -> Simulation:
        if self.name in self.idle_names():
            return Unreachable(f"the simulation does not depend on {self.name}")
        point = dict(self.values)[self.name]
        scale = abs(float(evalf(point, 3))) or 1.0
        return Slope(functools.partial(_shifted, self.base, dict(self.values), self.name), scale)

    def label(self) -> Label:
        base = self.base.label()
        if not base.name:
            return Label(rests_on=base.rests_on)
        shown = rf"\partial_{{{latex(sympy.Symbol(self.name))}}} {base.symbol}"
        return Label(f"d({base.name})/d{self.name}", shown if base.symbol else "", base.rests_on)

    def steps(self) -> tuple[Step, ...]:
        return (*self.base.steps(), Step(f"derivative in {self.name}", None, self.expr))


def _shifted(base: Definition, values: Values, name: str, shift: float) -> Simulation:
    return given(base, {**values, name: values[name] + rational_from(shift)}).simulation()


@dataclass(frozen=True)
class _Expanded(Formula):
    """A series or limit of `base` in `name`. `expand` derives it again at special values."""

    base: Definition | None = None
    name: str = ""
    found: LocalSeries | None = None
    expand: Callable[[Definition], Definition] | None = None
    point: sympy.Expr = sympy.S.Zero
    order: int | None = None  # For a series, the first power that is left out.

    def ascending(self) -> sympy.Expr:
        """For a display: a series in rising powers, which ends in O(·)."""
        if self.base is None or self.order is None or self.name in dict(self.values):
            return self.expr
        point, order = substitute(self.point, dict(self.values)), self.order
        x = next((x for x in self.expr.free_symbols if x.name == self.name), symbol(self.name))
        # A logarithm may first show in the terms that were left out.
        logs = [f.args[0] for f in self.base.expr.atoms(sympy.log) if self.name in names_in(f)]
        ends = [substitute(inside, {self.name: point}) for inside in logs]
        has_logs = any(f.has(x) for f in self.expr.atoms(sympy.log)) or any(
            end == 0 or end.has(sympy.oo, sympy.zoo, sympy.nan) for end in ends
        )
        return series.ascending(self.expr, x, point, order, has_logs=has_logs)

    def most_digits(self) -> int:
        found = (
            x.most_digits() for x in self.expr.atoms(Extrapolated) | outermost_nodes(self.expr)
        )
        return min([super().most_digits(), *found])

    def why_unprovable(self) -> str:
        assert self.base is not None
        if has_nodes(self.base.expr) and not self._is_the_value_there():
            return "the limits and series of roots and integrals may be found by extrapolation"
        return super().why_unprovable()

    def _is_the_value_there(self) -> bool:
        """Whether it is a limit that was found by putting the point into a smooth formula."""
        assert self.base is not None
        with contextlib.suppress(TheoryError):
            if self.order is None and self.point.is_finite:
                values = dict(compose(((self.name, self.point),), dict(self.values)))
                return bool(given(self.base, values).expr == self.expr)
        return False

    def derivatives(self) -> Iterator[tuple[sympy.Expr, str, Values]]:
        return iter(())

    def idle_names(self) -> tuple[str, ...]:
        assert self.base is not None
        return tuple(sorted(set(self.base.parameters()) - {self.name, *self.parameters()}))

    def with_values(self, values: Values) -> Definition:
        assert self.base is not None and self.found is not None and self.expand is not None
        every = dict(compose(self.values, values))
        others = {k: v for k, v in every.items() if k != self.name and self.name not in names_in(v)}
        conditions = (substitute(factor, others) for factor in self.found.nonzero)
        is_special = self.found.is_generic or not all(map(slopes.is_clearly_nonzero, conditions))
        if not (others and is_special):
            return super().with_values(values)
        again = self.expand(given(self.base, others))
        return given(again, {k: v for k, v in every.items() if k not in others})


def _with_defined_cases(
    found: LocalSeries, base: Definition, expand: Callable[[Definition], Definition]
) -> LocalSeries:
    """Where its general formula is 0/0, `base` may still have a value, and another expansion."""
    cases = []
    for name, value in found.undefined:
        with contextlib.suppress(TheoryError):
            special = expand(given(base, {name.name: value})).expr
            if not special.has(sympy.nan) and special != found.expr.xreplace({name: value}):
                cases.append((special, sympy.Eq(name, value)))
    return found._replace(expr=sympy.Piecewise(*cases, (found.expr, True)))


def series_of(base: Definition, name: str, point: sympy.Expr, terms: int) -> Definition:
    """The truncated series of `base`."""
    again = functools.partial(series_of, name=name, point=point, terms=terms)
    found = _with_defined_cases(
        expansion.series(written_if_short(base.expr), name, point, terms), base, again
    )
    words = f"series in {name} about {point}, below order {terms}"
    if found.is_generic:
        words += f"; for values of the other parameters at which it is smooth at {point}"
    reason = "a truncated series is not the mean of anything; check the quantity it came from"
    steps = (*base.steps(), Step(words, None, found.expr))
    label = Label(rests_on=words)
    source = base, name, found, again, point, terms
    return _Expanded(found.expr, Unreachable(reason), label, steps, (), *source)


def limit_of(base: Definition, name: str, point: sympy.Expr, direction: str) -> Definition:
    """The limit of `base`."""
    if name in base.parameters() and (known := base.limit(name, point, direction)) is not None:
        return known
    again = functools.partial(limit_of, name=name, point=point, direction=direction)
    found = expansion.conditional_limit(written_if_short(base.expr), name, point, direction)
    found = _with_defined_cases(found, base, again)
    steps = (*base.steps(), Step(f"limit as {name} tends to {point}", None, found.expr))
    simulate = functools.partial(_limit_simulation, base, name, point, direction, found.expr)
    label = Label(rests_on=base.label().rests_on)
    return _Expanded(found.expr, simulate, label, steps, (), base, name, found, again, point)


def _limit_simulation(
    base: Definition,
    name: str,
    point: sympy.Expr,
    direction: str,
    limit: sympy.Expr,
    values: Values,
) -> Simulation:
    """At the point itself, or else so close to it that the difference is far below a tolerance."""
    base, point, limit = given(base, values), substitute(point, values), put_values(limit, values)
    if left := [other for other in base.parameters() if other != name]:
        return Unreachable(f"the limit does not depend on {', '.join(left)}, but a simulation does")
    step = _NEAR_THE_POINT * (-1 if direction == "-" else 1)
    for value in (point, point + step) if point.is_finite else ():
        with contextlib.suppress(TheoryError):
            there = given(base, {name: value})
            if there.expr == limit or (
                has_nodes(limit) and abs(evalf(there.expr / limit, 6) - 1) < _CLOSE_ENOUGH
            ):
                return there.simulation()
    return Unreachable(f"a simulation cannot be run at the limit {name} = {point}")
