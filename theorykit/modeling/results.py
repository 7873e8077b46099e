"""A model's result: an ordinary method, which becomes a Quantity with its label and simulation."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from theorykit.definitions import derived, expansion, trials
from theorykit.definitions.definition import Definition, Formula, Label, Values
from theorykit.display.steps import Step
from theorykit.errors import ConvergenceError, InputError, TheoryError
from theorykit.formulas.symbols import names_in
from theorykit.gaussian.activation import Activation
from theorykit.montecarlo.simulator import Simulation, Simulator
from theorykit.quantity.core import Quantity, definition_of, with_averages
from theorykit.reading.reader import read_text

_ROUNDED_DIGITS = 15


def result(
    symbol: str = "",
    *,
    rests_on: str = "",
    trial: Callable[..., Any] | None = None,
    sizes: Sequence[int] | None = None,
    order: float = 1,
) -> Callable[[Callable[..., Any]], Result]:
    """Declare a method of a `tk.Model` to be one of its results, which is read as an attribute.

    Inside the method a parameter is a SymPy number or symbol, and another result is a Quantity.
    It may return a Quantity, a SymPy expression, or a typed formula in the parameters' names.

    Parameters
    ----------
    symbol : str
        Its symbol, in LaTeX.
    rests_on : str
        The theorem, derivation or approximation behind it.
    trial : callable, optional
        ``trial(rng)`` draws a number whose mean the result claims to be. It also receives the
        parameters that it names. Without one, the result keeps the simulation of what it returns.
    sizes : sequence of int, optional
        For a limit in d: the trial is then called as ``trial(rng, d)``.
    order : float
        The finite-size bias falls like ``d**-order``.

    Examples
    --------
    >>> class Folded(tk.Model):
    ...     s = tk.Parameter("s", "standard deviation", domain=(0, "oo"))
    ...     @tk.result("m", trial=lambda rng, s: abs(s * rng.standard_normal(1000)))
    ...     def mean(self):
    ...         return "s*sqrt(2/pi)"
    >>> Folded(s=3).mean.check(rng=0).status
    'agrees'
    """
    if not isinstance(symbol, str):
        raise InputError('Give a result its symbol, as in @tk.result("R").')
    simulator = (
        None if trial is None else trials.simulator_of(trial, sizes, order, "the model's trial")
    )
    return lambda method: Result(method, symbol, rests_on, simulator)


class Result(property):
    """The declaration of a result. One with further arguments stays a method."""

    def __init__(
        self, method: Callable[..., Any], symbol: str, rests_on: str, simulator: Simulator | None
    ) -> None:
        super().__init__(method)
        self.method, self.simulator, self.__doc__ = method, simulator, method.__doc__
        self.__module__ = method.__module__  # Without it, doctest skips the method's examples.
        self.label = Label(method.__name__, symbol, rests_on)
        self.takes_options = len(inspect.signature(method).parameters) > 1

    def __set_name__(self, owner: type, name: str) -> None:
        self.label = Label(name, self.label.symbol, self.label.rests_on)

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if self.takes_options:
            return self.method if model is None else types.MethodType(self.method, model)
        return self if model is None else model._result(self.label.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Result, (self.method, self.label.symbol, self.label.rests_on, self.simulator)


@dataclass(frozen=True)
class ModelResult(Definition):
    """The result `name` of `model`. New values make a new model, so they are checked."""

    model: Any
    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelResult, (self.model, self.name)

    @functools.cached_property
    def returned(self) -> Definition:
        """What the method gives; at a closed end of a domain, its limit there."""
        model = self.model
        ends = {k: x for k, x in model._values.items() if _is_end(x, model._limit_ends(k))}
        if not (ends := {key: x for key, x in ends.items() if key not in model._names}):
            return self._called(model)
        try:
            general = self._called(model._with({key: key for key in ends}))
        except NeedsNumberError:  # The method branches on the value, so it sees to the end itself.
            return self._called(model)
        return self._at_ends(general, ends)

    def _called(self, model: Any) -> Definition:
        try:
            returned = model._results[self.name].method(model)
        except TypeError as error:
            if isinstance(error, TheoryError) or not model._names:
                raise
            raise NeedsNumberError(
                f"The method {self.name} fails when {', '.join(model._names)} is a name: {error}. "
                "Give it a number, or write the method with SymPy's functions."
            ) from error
        if returned is None:
            raise InputError(f"The result {self.name} returns nothing. Return its formula.")
        if isinstance(returned, str):
            returned = with_averages(read_text(returned, model._parameters))
        definition = definition_of(Quantity(returned))
        if _holds_rounding(returned):
            definition = _Rounded(definition.expr, derived.WITHOUT_TRIAL)
        # A typed formula names the parameters, which have their values in the model.
        named = {k: x for k, x in model._values.items() if isinstance(x, sympy.Expr)}
        return derived.given(definition, {k: x for k, x in named.items() if k not in model._names})

    def _at_ends(self, general: Definition, ends: Values) -> Definition:
        # A polynomial, such as the risk is in the noise, simply takes its value.
        expr = general.expr
        plain = {s.name: ends[s.name] for s in expr.free_symbols if _is_plain(expr, s, ends)}
        general = derived.given(general, plain)
        keys = [key for key in ends if key in names_in(general.expr)]
        first, *others = (
            functools.reduce(functools.partial(self._limit, ends), order, general)
            for order in dict.fromkeys([tuple(keys), tuple(reversed(keys))])
        )
        if others and not expansion.are_equal(first.expr, others[0].expr):
            at = " and ".join(f"{key} = {ends[key]}" for key in keys)
            raise InputError(
                f"{self.name} has no value at {at}, since the limits do not commute. Leave them "
                "as names, and take them in your order with limit()."
            )
        return derived.given(first, {key: x for key, x in ends.items() if x.is_finite})

    def _limit(self, ends: Values, definition: Definition, key: str) -> Definition:
        is_lower = ends[key] == self.model._parameters[key]._ends[0]
        return derived.limit_of(definition, key, ends[key], "+" if is_lower else "-")

    def derive(self) -> sympy.Expr:
        return self.returned.expr

    def parameters(self) -> tuple[str, ...]:
        return self.returned.parameters()

    def idle_names(self) -> tuple[str, ...]:
        return tuple(name for name in self.model._names if name not in self.parameters())

    def with_values(self, values: Values) -> Definition:
        own = {name: x for name, x in values.items() if name in self.model._names}
        updated = ModelResult(self.model._substituted(own), self.name)
        # A result may have names that are not the model's, such as an unknown constant.
        others = {name: x for name, x in values.items() if name not in own}
        return derived.given(updated.returned, others) if others else updated

    def freed(self, name: str) -> tuple[Definition, Values] | None:
        value = self.model._values.get(name)
        if not isinstance(value, sympy.Expr) or value.free_symbols or name in self.model._names:
            return None
        return ModelResult(self.model._with({name: name}), self.name), {name: value}

    def label(self) -> Label:
        declared = self.model._results[self.name].label
        return Label(
            self.name, declared.symbol, declared.rests_on or self.returned.label().rests_on
        )

    def steps(self) -> tuple[Step, ...]:
        last = Step(
            self.label().rests_on or "the model's formula", sympy.Symbol(self.name), self.expr
        )
        return (*(step for step in self.returned.steps() if step.right != self.expr), last)

    def where(self) -> tuple[Step, ...]:
        return self.returned.where()

    def ascending(self) -> sympy.Expr:
        """For a display: a series keeps its order and its remainder."""
        return getattr(self.returned, "ascending", lambda: self.expr)()

    def evalf(self, digits: int) -> sympy.Expr:
        return self.returned.evalf(digits)

    def evalf_up_to(self, digits: int) -> sympy.Expr:
        return self.returned.evalf_up_to(digits)

    def sources(self) -> Iterator[Definition]:
        yield self.returned

    def most_digits(self) -> int:
        return self.returned.most_digits()

    def slope(self, name: str) -> sympy.Expr:
        return self.returned.slope(name)

    def domain(self, name: str) -> tuple[sympy.Expr, sympy.Expr] | None:
        keys = (key for key, x in self.model._values.items() if str(x) == name)
        return next((self.model._parameters[key]._ends for key in keys), None)

    def array_function(self) -> Callable[..., Any]:
        return functools.partial(_inside_domains, self, self.returned.array_function())

    def simulation(self) -> Simulation:
        simulator = self.model._results[self.name].simulator
        if simulator is None:
            return self.model._simulation(self.name) or self.returned.simulation()
        return trials.at_values(simulator, self.model._values, _plain)


class NeedsNumberError(InputError, TypeError):
    """A result's method has failed on a symbol, as `float(x)` and `if x > 0` do."""


class _Rounded(Formula):
    """A formula with a number in it that the user's method has computed in floats."""

    def most_digits(self) -> int:
        return _ROUNDED_DIGITS

    def why_unprovable(self) -> str:
        return "its method computes with floats"

    def evalf(self, digits: int) -> sympy.Expr:
        if digits > _ROUNDED_DIGITS:
            raise ConvergenceError(
                f"The result's method computes with floats, which give at most {_ROUNDED_DIGITS} "
                "digits. For more, use fractions and SymPy's functions."
            )
        return super().evalf(digits)


def _holds_rounding(returned: Any) -> bool:
    """Whether it holds a float with more digits than anyone types."""
    floats = returned.atoms(sympy.Float) if isinstance(returned, sympy.Expr) else [returned]
    doubles = (x for x in floats if isinstance(x, float) or getattr(x, "_prec", 0) == 53)
    return any(float(f"{float(x):.14g}") != float(x) for x in doubles)


def _is_end(value: object, ends: tuple[sympy.Expr, ...]) -> bool:
    return isinstance(value, sympy.Expr) and value in ends


def _is_plain(expr: sympy.Expr, name: sympy.Symbol, ends: Values) -> bool:
    return name.name in ends and ends[name.name].is_finite and bool(expr.is_polynomial(name))


def _inside_domains(definition: ModelResult, function: Callable[..., Any], *arrays: Any) -> Any:
    """`function`, but NaN at the closed ends, where the caller derives the limit instead."""
    is_at_an_end: Any = False
    for key, value in definition.model._values.items():
        if isinstance(value, sympy.Symbol) and value.name in definition.parameters():
            column = arrays[definition.parameters().index(value.name)]
            definition.model._parameters[key]._require(column)
            ends = [float(x) for x in definition.model._limit_ends(key)]
            is_at_an_end = is_at_an_end | np.isin(column, ends)
    if not np.any(is_at_an_end):
        return function(*arrays)
    columns = np.broadcast_arrays(*arrays)
    inside = ~np.broadcast_to(is_at_an_end, columns[0].shape)
    values = np.full(inside.shape, np.nan)
    if inside.any():
        values[inside] = function(*(column[inside] for column in columns))
    return values


def _plain(value: Any) -> Any:
    """A value as a trial takes it: numbers as floats, and an activation as a function of arrays."""
    if isinstance(value, Activation):
        return value.to_numpy()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(share) for key, share in value.items()}
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return trials.as_trial_number(value) if isinstance(value, sympy.Expr) else value
