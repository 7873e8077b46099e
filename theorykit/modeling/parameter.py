"""A model's parameter: its symbol, its meaning and its domain, declared once."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import sympy

from theorykit import limits
from theorykit.caching import cached
from theorykit.distributions.law import Distribution
from theorykit.distributions.reading import as_distribution, is_law, listed
from theorykit.errors import InputError
from theorykit.formulas.symbols import names_in, substitute, symbol
from theorykit.gaussian.activation import Activation, activation
from theorykit.numerics.evaluate import sign_of
from theorykit.quantity.core import value_for

_CLOSED_ENDS = {None: (), "left": (0,), "right": (1,), "both": (0, 1)}
_KINDS = ("activation", "distribution")


class Parameter:
    r"""A parameter of a `tk.Model`. Declare it in the class, and read it from a model.

    Parameters
    ----------
    symbol : str
        Its symbol, in LaTeX.
    meaning : str
        What it is, in words.
    domain : pair, "activation" or "distribution", optional
        The interval of its values, whose ends may be "oo" and "-oo". A distribution is whatever
        `tk.distribution` takes or gives. Without a domain it may be any real number, or whichever
        of the two others it is given.
    closed : {"left", "right", "both"}, optional
        The ends that belong to the interval. At such an end, a result is its limit there.
    default : optional
        Its value if none is given.

    Examples
    --------
    >>> class Noise(tk.Model):
    ...     std = tk.Parameter(r"\sigma", "label noise", domain=(0, "oo"), closed="left", default=1)
    >>> Noise().std, Noise(std=0.25).std
    (1, 1/4)
    """

    def __init__(
        self,
        symbol: str,
        meaning: str,
        *,
        domain: object = None,
        closed: str | None = None,
        default: object = None,
    ) -> None:
        if not (isinstance(symbol, str) and isinstance(meaning, str)):
            raise InputError("A Parameter takes its LaTeX symbol and its meaning, both as text.")
        if closed not in tuple(_CLOSED_ENDS):
            raise InputError(f"closed must be 'left', 'right' or 'both', not {closed!r}.")
        self.symbol, self.meaning, self.default = symbol, meaning, default
        self._name = ""
        self._kind = domain if isinstance(domain, str) and domain in _KINDS else None
        self._is_any = domain is None
        self._ends = _interval(("-oo", "oo") if self._is_any or self._kind else domain)
        self._closed = tuple(self._ends[side] for side in _CLOSED_ENDS[closed])

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        return self if model is None else model._values[self._name]

    def _read(self, value: Any) -> Any:
        """The exact value, checked against the domain."""
        name = self._name
        if (kind := self._kind or (self._is_any and _kind_of(value))) == "activation":
            return read_activation(value, name)
        if kind == "distribution":
            return _read_distribution(value, name)
        if isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0:
            raise InputError(f"{name} must be one number. For several, use sweep({name}=…).")
        is_own_name = isinstance(value, str) and value.strip() == name
        number = symbol(name) if is_own_name else value_for(name, value)
        if number.is_Symbol:
            return symbol(number.name, positive=bool(self._ends[0] >= 0))
        return number if number.free_symbols else self._inside(number)

    def _inside(self, number: sympy.Expr) -> sympy.Expr:
        """`number`, or the end of the domain that it is in disguise."""
        for end, side in zip(self._ends, (1, -1), strict=True):
            if (position := side * _compared(number, end)) == 0 and end in self._closed:
                return end
            if position <= 0:
                raise InputError(f"{self._name} must {self._rule(side)}, but is {number}.")
        return number

    def _rule(self, side: int) -> str:
        end = self._ends[side < 0]
        if end.is_infinite:
            return "be finite"
        if end == 0 and side > 0:
            return "not be negative" if end in self._closed else "be positive"
        words = ("at least", "at most") if end in self._closed else ("above", "below")
        return f"be {words[side < 0]} {end}"

    def _require(self, column: Any) -> None:
        """Refuse an array of floats that holds a value outside the domain."""
        for extreme in (np.min, np.max) if np.size(column) else ():
            self._read(float(extreme(column)))


class CustomParameter(Parameter):
    """A parameter of one of theorykit's own models, with its own `read(value, name)`."""

    def __init__(
        self, symbol: str, meaning: str, read: Callable[[Any, str], Any], default: object = None
    ) -> None:
        super().__init__(symbol, meaning, default=default)
        self._reader = read

    def _read(self, value: Any) -> Any:
        return self._reader(value, self._name)


class Shares(Mapping[sympy.Expr, sympy.Expr]):
    """A distribution's exact values with their shares, which cannot be changed."""

    def __init__(self, pairs: Any) -> None:
        self._shares: dict[sympy.Expr, sympy.Expr] = {}
        for value, share in pairs:
            self._shares[value] = self._shares.get(value, 0) + share

    def __getitem__(self, value: sympy.Expr) -> sympy.Expr:
        return self._shares[value]

    def __iter__(self) -> Iterator[sympy.Expr]:
        return iter(self._shares)

    def __len__(self) -> int:
        return len(self._shares)

    def __hash__(self) -> int:
        return hash(frozenset(self.items()))

    def __repr__(self) -> str:
        return repr(self._shares)


def _read_distribution(source: Any, name: str) -> Distribution | Shares | tuple[sympy.Expr, ...]:
    """A plain mapping or a short list keeps its form, with exact numbers in it."""
    law, is_mapping = as_distribution(source, name), isinstance(source, Mapping)
    if is_law(source) or law.dimension > 1 or len(source) > limits.DISTRIBUTION_VALUES:
        return law
    if is_mapping:
        return law if any(map(is_law, source)) else Shares(listed(source, name))
    return tuple(x for x, _ in listed(source, name))


def read_activation(source: object, role: str) -> Activation:
    """The activation in this role, with errors that name it."""
    if source is None:
        raise InputError(f"{role} is missing. Give an activation, such as 'tanh'.")
    try:
        is_name = isinstance(source, str) and source.isidentifier()
        return _named(source) if is_name else activation(source)
    except InputError as error:
        raise InputError(f"{role}: {error}") from None


# An activation keeps its moments, so models that name the same one share them.
_named = cached(256)(activation)


def _kind_of(value: object) -> str | None:
    if is_law(value) and not isinstance(value, str):
        return "distribution"
    if isinstance(value, str) and value.isidentifier() and value != "z":
        try:
            return "activation" if names_in(value_for("", value)) == ("z",) else None
        except InputError:
            return None
    if isinstance(value, Mapping | list | tuple) or getattr(value, "ndim", 0) > 0:
        return "distribution"
    return "activation" if isinstance(value, Activation) else None


def _interval(domain: Any) -> tuple[sympy.Expr, sympy.Expr]:
    if isinstance(domain, tuple | list) and len(domain) == 2:
        low, high = (value_for("An end of a domain", end) for end in domain)
        if not (low.free_symbols or high.free_symbols) and _compared(high, low) > 0:
            return low, high
    raise InputError(
        f"domain must be a pair of numbers (low, high), 'activation' or 'distribution', not "
        f"{domain!r}."
    )


def _compared(first: sympy.Expr, second: sympy.Expr) -> int:
    if first == second:
        return 0
    if first.is_infinite or second.is_infinite:
        return 1 if first is sympy.oo or second is sympy.S.NegativeInfinity else -1
    return sign_of(first - second)


def names_of(value: Any) -> tuple[str, ...]:
    """The symbolic names in a parameter's value."""
    if isinstance(value, Activation | Distribution):
        return value.parameters
    if isinstance(value, Shares | tuple):
        parts = (*value, *value.values()) if isinstance(value, Shares) else value
        return names_in(sympy.Tuple(*parts))
    return names_in(value) if isinstance(value, sympy.Basic) else ()


def with_names(value: Any, values: Mapping[str, sympy.Expr]) -> Any:
    """A parameter's value, with some of its symbolic names replaced."""
    if isinstance(value, Activation):
        return value.subs({name: values[name] for name in value.parameters if name in values})
    if isinstance(value, Distribution):
        return value.with_values(values)
    if isinstance(value, Shares):
        return Shares(substitute(sympy.Tuple(*value.items()), values))
    if isinstance(value, tuple):
        return tuple(substitute(x, values) for x in value)
    return substitute(value, values) if isinstance(value, sympy.Basic) else value
