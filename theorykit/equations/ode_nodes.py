"""A value of a solution, and a hitting time, as parts of a SymPy expression."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy
from sympy import Expr, S, Tuple

from theorykit.caching import cached
from theorykit.definitions.slopes import close_nodes, is_clearly_nonzero, moving_nodes
from theorykit.definitions.special_values import NOT_FINITE
from theorykit.equations.averages import written_out
from theorykit.equations.ode_curves import curves
from theorykit.equations.ode_events import (
    JUST_AFTER_THE_START,
    NeverError,
    UndecidedError,
    Watch,
    is_among,
)
from theorykit.equations.ode_field import (
    MOST_BITS,
    SMALLEST,
    TIME,
    Field,
    ObstacleError,
    bound,
    field_of,
)
from theorykit.equations.ode_limits import exact_limit, limit_of, rough_limit, stable_point
from theorykit.equations.ode_steps import states_at
from theorykit.errors import ConvergenceError, DivergenceError, TheoryError, UnresolvedZeroError
from theorykit.formulas.calculus import (
    distributional_derivative,
    pointwise_derivative,
    switching_gaps,
)
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.symbols import names_in, substitute
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.checked_form import RELATIVE_ERROR, CheckedForm
from theorykit.numerics.evaluate import approximate, evalf, has_nodes, is_proved_zero, sign_of
from theorykit.numerics.nodes import NeedsValuesError, Node
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.quadrature.pieces import all_critical_arguments
from theorykit.reading.numbers import exact

_BITS_FOR_A_FLOAT = 64
# A value that does not show with so many bits is most likely 0, and no more are spent on it.
_BITS_FOR_A_ZERO = 208


class _OfFlow(Node):
    """Its `args` are the unknowns, their rates and their start, a formula in them, and one more."""

    is_real = True

    @property
    def field(self) -> Field:
        return field_of(*self.args[:3])

    @property
    def formula(self) -> Expr:
        return self.args[3]

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        inside = Tuple(self.args[1], self.formula).free_symbols - {*self.args[0], TIME}
        return inside | Tuple(self.args[2], self.args[4]).free_symbols

    def at_start(self, expr: Expr) -> Expr:
        values = dict(zip(self.args[0], self.args[2], strict=True))
        return close_nodes(written_out(expr).xreplace(values | {TIME: S.Zero}))

    def _is_at_rest(self) -> bool:
        """Whether the start is proved to be a fixed point."""
        if not self.field.is_autonomous or self.free_symbols - self.args[4].free_symbols:
            return False
        rates = map(self.at_start, self.args[1])
        return all(x == 0 or (not is_clearly_nonzero(x) and is_proved_zero(x)) for x in rates)

    def _rate_of(self, expr: Expr) -> Expr:
        """The derivative in time of a formula in the unknowns."""
        pairs = zip((*self.args[0], TIME), (*self.args[1], S.One), strict=True)
        return sympy.Add(*(_slope(expr, x) * rate for x, rate in pairs))

    def _moved(self, symbol: sympy.Symbol, time: Expr) -> Expr:
        """The derivative of the formula in a parameter at a fixed time.

        The derivatives of the unknowns join them, with their own linear equations.
        """
        unknowns, rates, start = self.args[:3]
        if symbol not in Tuple(rates, start).free_symbols:
            return Value(unknowns, rates, start, _slope(self.formula, symbol), time)
        # The number keeps the names apart when the same derivative is taken again.
        slopes = [bound(f"d{_shown(x)}/d{symbol.name}#{len(unknowns)}") for x in unknowns]

        def total(expr: Expr) -> Expr:
            pairs = zip((*unknowns, symbol), (*slopes, S.One), strict=True)
            return sympy.Add(*(_slope(expr, x) * slope for x, slope in pairs))

        for rate, x in ((rate, x) for rate in rates for x in (*unknowns, symbol)):
            if distributional_derivative(close_nodes(written_out(rate)), x).atoms(sympy.DiracDelta):
                raise ConvergenceError(
                    "A rate jumps, so the solution cannot be differentiated in a parameter. "
                    "Evaluate it at values close by."
                )
        first = (pointwise_derivative(x, symbol) for x in start)
        more = Tuple(*unknowns, *slopes), Tuple(*rates, *map(total, rates)), Tuple(*start, *first)
        return Value(*more, total(self.formula), time)

    def smooth_beside(self, name: str, point: Expr, side: int) -> Expr:
        there = substitute(self, {name: point})
        if there.free_symbols:
            raise NeedsValuesError(f"Whether {self} is smooth depends on its other parameters.")
        # A parameter must not put a formula on one of its own kinks or branch points.
        everything = sympy.Add(
            *map(written_out, Tuple(*self.args[1], *self.args[2], *self.args[3:])), evaluate=False
        )
        for argument in all_critical_arguments(everything):
            is_own = names_in(argument) == (name,) and not argument.has(*self.args[0], TIME)
            if is_own and not is_clearly_nonzero(argument, {name: point}):
                return super().smooth_beside(name, point, side)
        return self if there._is_smooth() else super().smooth_beside(name, point, side)

    def _is_smooth(self) -> bool:
        """In its parameters, which all have values here."""
        return not (self.field.switches or switching_gaps(self.formula)) and self.doit() == self

    def _plain(self, printer: Any, expr: Expr) -> str:
        names = {x: sympy.Symbol(_shown(x), real=True) for x in (*self.args[0], TIME)}
        return str(printer._print(expr.xreplace(names)))


def _shown(unknown: sympy.Symbol) -> str:
    name, mark, _ = unknown.name.partition("#")
    return f"({name})" if mark else name


def _is_enough(rough: Approximation, ctx: Context, scale: float = 0) -> bool:
    """Whether floats may answer. A first try for 10 digits has 80 bits, and a second has more.

    A value far below the `scale` of the unknowns may be all that a search for its zero needs.
    """
    return ctx.prec <= 80 and rough.error < max(1e-6 * abs(rough.value), 1e-10 * scale)


def _slope(expr: Expr, symbol: sympy.Symbol) -> Expr:
    return pointwise_derivative(written_out(expr), symbol)


class Value(_OfFlow):
    """The formula at the time that is the last of `args`."""

    @property
    def time(self) -> Expr:
        return self.args[4]

    def doit(self, **hints: Any) -> Expr:
        if self.time.is_infinite:
            return FinalValue(*self.args[:4], sympy.sign(self.time)).doit()
        formula = self.formula.xreplace({TIME: self.time})
        is_known = self.time == 0 or formula.free_symbols.isdisjoint(self.args[0])
        return self.at_start(formula) if is_known or self._is_at_rest() else self

    def limit_of(self, expr: Expr, name: str, point: Expr) -> Expr | None:
        """The limit of `expr` as one formula along the flow, if `name` is only its time."""
        nodes = moving_nodes(expr, name)
        alike = [x for x in nodes if isinstance(x, Value) and x.args[:3] == self.args[:3]]
        inside = Tuple(*self.args[:3], *(x.formula for x in alike))
        is_the_time = all(x.time.is_Symbol and x.time.name == name for x in alike)
        if not point.is_infinite or alike != nodes or not is_the_time:
            return None
        if any(x.name == name and not x.is_Dummy for x in inside.free_symbols):
            return None
        formula = expr.xreplace({x: x.formula for x in alike} | {self.time: TIME})
        return FinalValue(*self.args[:3], formula, sympy.sign(point)).doit()

    def _backwards(self) -> Value:
        """The same value, from the equations in −t."""
        field, formula = self.field.reversed(), self.formula.xreplace({TIME: -TIME})
        return self.func(field.unknowns, field.rates, field.start, formula, -self.args[4])

    def _is_smooth(self) -> bool:
        if self.time != 0 and not self._is_at_rest():
            return super()._is_smooth()
        # The solution has not left its start, so only an edge through the start could matter.
        edges = [*self.field.edges, *all_critical_arguments(written_out(self.formula))]
        starts = [self.at_start(x) for x in edges]
        is_clear = all(not x.free_symbols and is_clearly_nonzero(x) for x in starts)
        # The edges of an integral are not known, such as m = 0 in E tanh(√m g).
        return is_clear and not self.field.has_integrals and not has_nodes(self.formula.doit())

    def approximate(self, ctx: Context) -> Approximation:
        if self.time.is_infinite:
            return approximate(self.doit(), ctx)
        if sign_of(self.time) < 0:
            return self._backwards().approximate(ctx)
        if not sign_of(self.time):
            return approximate(self.at_start(self.formula), ctx)
        with contextlib.suppress(ObstacleError):  # Floats find a blow-up quickly.
            rough = self._with(None)
            if 0 < abs(rough.value) < SMALLEST:
                raise ConvergenceError(
                    f"{self} is below {SMALLEST:g}, where no digits can be given. Write an "
                    "equation for its logarithm."
                )
            if _is_enough(rough, ctx, abs(_state(self.field, self.time, None)[0][:-1]).max()):
                return rough
        working = self.field.working_context(ctx)
        if working.prec > _BITS_FOR_A_ZERO:
            value, error = self._with(context(_BITS_FOR_A_ZERO))
            if abs(value) <= error < 1e-40 and ctx.prec > MOST_BITS:
                raise UnresolvedZeroError(
                    f"{self} cannot be told from 0: its size is below {float(2 * error):.0e}. "
                    "No digit of it can be given."
                )
            if abs(value) <= error < 1e-40:
                return Approximation(value, error)
        return self._with(working)

    def _with(self, ctx: Context | None) -> Approximation:
        found = _state(self.field, self.time, ctx)
        ((value,),), ((error,),) = self.field.observed(Tuple(self.formula), *found, ctx)
        if ctx and not ctx.isfinite(value):
            raise ConvergenceError(f"{self} has no finite real value.")
        return Approximation(*map((ctx or context(_BITS_FOR_A_FLOAT)).mpf, (value, error)))

    def array_form(self, names: tuple[str, ...]) -> Callable[..., Any]:
        """One integration serves all the times at which the other parameters are the same."""
        own = names_in(Tuple(*(self.free_symbols & Tuple(*self.args[1:4]).free_symbols)))
        time = CheckedForm(self.time, names)

        def at(*arrays: Any) -> Any:
            times, *columns = np.broadcast_arrays(
                time(*arrays), *(arrays[names.index(x)] for x in own)
            )
            rows = np.transpose([np.zeros(times.size), *(column.ravel() for column in columns)])
            points, owners = np.unique(rows, axis=0, return_inverse=True)
            values = np.full(times.size, np.nan)
            for index, point in enumerate(points[:, 1:].tolist()):
                there = substitute(self, dict(zip(own, map(exact, point, own), strict=True)))
                where = (owners.ravel() == index) & ~np.isnan(times.ravel())
                values[where] = curves(there.field, Tuple(there.formula), times.ravel()[where])[0]
            return values.reshape(times.shape)[()]

        return at

    def estimate_form(self, names: tuple[str, ...]) -> Callable[..., tuple[Array, Array]]:
        """In floats alone. Several times share one curve, as in `array_form`."""
        if self.time.free_symbols or not self.time.is_positive or self.time.is_infinite:
            return super().estimate_form(names)

        def at(*point: float) -> tuple[float, float]:
            there = substitute(self, dict(zip(names, map(exact, point, names), strict=True)))
            try:
                value, error = there._with(None)
            except ObstacleError:
                value, error = there.approximate(context(_BITS_FOR_A_FLOAT))
            return float(value), float(error)

        return np.vectorize(at, otypes=[float, float])

    def _eval_derivative(self, symbol: sympy.Symbol) -> Expr:
        in_time = Value(*self.args[:3], self._rate_of(self.formula), self.time)
        return self._moved(symbol, self.time) + in_time * pointwise_derivative(self.time, symbol)

    def _sympystr(self, printer: Any) -> str:
        formula = self._plain(printer, self.formula)
        return (
            f"{formula if self.formula.is_Symbol else f'({formula})'}({printer._print(self.time)})"
        )

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        formula = self._plain(printer, self.formula)
        head = formula if self.formula.is_Symbol else rf"\left({formula}\right)"
        return rf"{head}\left({printer._print(self.time)}\right)" + (f"^{{{exp}}}" if exp else "")


class FinalValue(Value):
    """The limit of the formula as t tends to ±oo. The last of `args` is that sign."""

    # Where a fixed point loses its stability, it moves like a fractional power of the parameter.
    has_puiseux_series = True

    @property
    def time(self) -> Expr:
        return self.args[4] * S.Infinity

    def doit(self, **hints: Any) -> Expr:
        if self.time.is_extended_negative:
            return self._backwards().doit()
        if self.free_symbols:
            return self
        if self._is_at_rest() and TIME not in self.formula.free_symbols:
            return self.at_start(self.formula)
        return self if (exact := exact_limit(self.field, self.formula)) is None else exact

    def approximate(self, ctx: Context) -> Approximation:
        if (known := self.doit()) != self:
            return approximate(known, ctx)
        return limit_of(self.field, self.formula, ctx)

    def _is_smooth(self) -> bool:
        """Only at an isolated stable point: elsewhere a small change can move the limit far."""
        if self.time.is_extended_negative:
            return self._backwards()._is_smooth()
        if TIME in self.formula.free_symbols or (point := stable_point(self.field)) is None:
            return False
        values = dict(zip(self.args[0], point, strict=True))
        edges = (*self.field.edges, *self.field.edges_in(self.formula))
        return all(is_clearly_nonzero(x.xreplace(values)) for x in edges)

    def most_digits(self) -> int:
        """With integrals, an extrapolation has only the digits that floats give."""
        if self.free_symbols or not self.field.has_integrals or self.doit() != self:
            return super().most_digits()
        with contextlib.suppress(TheoryError):
            value, error = rough_limit(self.field, self.formula) or (0, 0)
            if abs(value) > 1000 * error > 0:
                return int(math.log10(abs(value) / error / 64))
        return super().most_digits()

    def taylor_polynomial(self, offset: sympy.Symbol, terms: int) -> Expr | None:
        """Each derivative would double the equations, so the series is left to extrapolation."""
        raise ConvergenceError(f"{self} is expanded only once its other parameters have values.")

    def _eval_derivative(self, symbol: sympy.Symbol) -> Expr:
        return FinalValue(*self._moved(symbol, self.args[4]).args)


@cached(64)
def _state(field: Field, time: Expr, ctx: Context | None) -> tuple[Array, Array]:
    end, spread = approximate(time, ctx or context(64))
    point, errors = states_at(field, np.array([end]), ctx)
    rates = field.values(field.rates, point.astype(float), None)[0]
    return point, errors + np.nan_to_num(abs(rates)) * float(spread)


class HittingTime(_OfFlow):
    """The first time at which the formula is 0; or, if the last of `args` is 1, not negative."""

    def _side(self) -> int:
        """The sign of the formula at the start, or 0 if the event has come then."""
        if not (first := self.at_start(self.formula)).has(*NOT_FINITE):
            side = sign_of(first)
        else:
            times = (sympy.Rational(JUST_AFTER_THE_START) ** k for k in (1, 3))
            side, earlier = (sign_of(Value(*self.args[:4], time)) for time in times)
            if side != earlier:
                raise ConvergenceError(
                    f"The formula of {self._words()} has no value at the start, and changes sign "
                    f"before t = {JUST_AFTER_THE_START:g}. Write the event another way."
                )
        return 0 if side > 0 and self.args[4] else side

    def _words(self) -> str:
        return f"the event {self._event(sympy.printing.StrPrinter(), '>=')}"

    def _event(self, printer: Any, at_least: str) -> str:
        constant, rest = self.formula.as_independent(*self.args[0], TIME, as_Add=True)
        relation = at_least if self.args[4] else "="
        return f"{self._plain(printer, rest)} {relation} {printer._print(-constant)}"

    def doit(self, **hints: Any) -> Expr:
        return S.Zero if not self.free_symbols and self._side() == 0 else self

    def in_floats(self) -> Approximation | None:
        """None if floats cannot decide. An event that never comes is found here, quickly."""
        if self._is_at_rest() and TIME not in self.formula.free_symbols:
            raise NeverError(f"The start is a fixed point, so {self._words()} never comes.")
        with contextlib.suppress(UndecidedError, ObstacleError):
            return _first_zero(self.field, self._side() * self.formula, self._words(), None)
        return None

    def approximate(self, ctx: Context) -> Approximation:
        if not (side := self._side()):
            return Approximation(ctx.zero, ctx.zero)
        if (rough := self.in_floats()) and _is_enough(rough, ctx):
            return rough
        working = self.field.working_context(ctx)
        try:
            return _first_zero(self.field, side * self.formula, self._words(), working)
        except UndecidedError:
            if working.prec >= _BITS_FOR_A_ZERO or self.field.has_integrals:
                raise
            return _first_zero(
                self.field, side * self.formula, self._words(), context(_BITS_FOR_A_ZERO)
            )

    def array_form(self, names: tuple[str, ...]) -> Callable[..., Any]:
        def at(*point: float) -> float:
            there = substitute(self, dict(zip(names, map(exact, point, names), strict=True)))
            try:
                found = there.in_floats() if there._side() else None
            except NeverError:
                return np.inf
            except (ConvergenceError, DivergenceError):
                return np.nan
            is_right = found is not None and found.error <= RELATIVE_ERROR * found.value
            return float(found.value if found and is_right else evalf(there, 12))

        return np.vectorize(at, otypes=[float])

    def _eval_derivative(self, symbol: sympy.Symbol) -> Expr:
        if is_among(self.formula, (x for x in self.field.edges if x not in self.field.switches)):
            raise ConvergenceError(
                f"The equations are singular at {self._words()}, so its time cannot be "
                "differentiated. Evaluate it at values close by."
            )
        return -self._moved(symbol, self) / Value(*self.args[:3], self._rate_of(self.formula), self)

    def _sympystr(self, printer: Any) -> str:
        return f"T[{self._event(printer, '>=')}]"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        event = self._event(printer, r"\geq")
        return f"T_{{{event}}}" + (f"^{{{exp}}}" if exp else "")


@cached(64)
def _first_zero(field: Field, gap: Expr, words: str, ctx: Context | None) -> Approximation:
    return Watch(field, gap, words, ctx).first_zero()
