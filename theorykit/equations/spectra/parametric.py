"""Spectra that depend on parameters, and their results as parts of a formula.

Bands can split, merge or become atoms as a parameter moves. So nothing is carried over from one
value to another: at each, the spectrum is found afresh.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import sympy
from sympy import Expr, Rational
from sympy.printing.printer import Printer

from theorykit.caching import cached
from theorykit.definitions import expansion
from theorykit.definitions.definition import Values
from theorykit.equations.spectra.source import HeldSource, Source, T
from theorykit.errors import ConvergenceError, InputError, TheoryError
from theorykit.formulas.floats import exact_float
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.symbols import names_in, substitute, symbol
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.nodes import NeedsValuesError, Node
from theorykit.numerics.precision import Approximation, context

_HIGHEST_ORDER = 6
# A derivative in floats is a difference over a step of 2^-_FLOAT_BITS.
_FLOAT_BITS, _GUARD_BITS = 48, 8
# A derivative that cannot be told from 0 with this many bits is not tried with more.
_ZERO_BITS = 192


class Parametric(ABC):
    """What stands in the place of a Source until all parameters have values."""

    name = "the Stieltjes transform"

    @abstractmethod
    def values(self) -> tuple[Expr, ...]:
        """All the numbers in it, some of which hold its parameters."""

    @abstractmethod
    def with_values(self, values: Values) -> Source | Parametric: ...

    @abstractmethod
    def exact_moment(self, order: int) -> Expr | None:
        """The moment as a formula in the parameters, if one can be derived."""

    def parameters(self) -> tuple[str, ...]:
        return names_in(sympy.Tuple(*self.values()))

    def needs_values(self, wanted: str) -> InputError:
        return InputError(
            f"For its {wanted}, this spectrum needs values for its parameters: "
            f"{', '.join(self.parameters())}. Give them in the call that made it. Results such "
            "as edge(-1) and expect() need none."
        )

    def distribution(self) -> NoReturn:
        raise self.needs_values("use as a distribution")


class Deferred(Node):
    """A result of a Parametric spectrum at these `values`, differentiated in `orders`.

    The result is a SpectrumResult, and `orders` are positions among its parameters.
    """

    has_puiseux_series = True

    @staticmethod
    def of(result: Any) -> Deferred:
        return Deferred(HeldSource(result), sympy.Tuple(), *map(symbol, result.parameters()))

    @property
    def result(self) -> Any:
        return self.args[0].content

    @property
    def orders(self) -> tuple[int, ...]:
        return tuple(map(int, self.args[1]))

    @property
    def values(self) -> tuple[Expr, ...]:
        return self.args[2:]

    def _eval_is_real(self) -> bool | None:
        return self.result.what != "stieltjes" or None

    def doit(self, **hints: object) -> Expr:
        named = dict(zip(self.result.parameters(), self.values, strict=True))
        if self.orders or any(named[x].free_symbols for x in self.result.source.parameters()):
            return self
        return _formula(self.result, self.values)

    def approximate(self, ctx: Context) -> Approximation:
        if not self.orders:
            return approximate(self.doit(), ctx)
        if ctx.prec > _ZERO_BITS and abs((rough := _slope(self, _ZERO_BITS)).value) <= rough.error:
            return rough
        # Callers add guard bits, so the result may be a few bits short.
        return _slope(self, max(ctx.prec - 2 * _GUARD_BITS, _FLOAT_BITS))

    def estimate_form(self, names: tuple[str, ...]) -> Callable[..., tuple[Array, Array]]:
        return functools.partial(_estimates, self, names)

    def defining_formulas(self) -> tuple[Expr, ...]:
        return (*self.result.arguments, *self.result.source.values())

    def smooth_beside(self, name: str, point: Expr, side: int) -> Expr:
        """It is taken to be smooth where it has one more derivative."""
        if names_in(sympy.Tuple(self, point)) != (name,):
            raise NeedsValuesError(f"Whether {self} is smooth depends on its other parameters.")
        _require_order(len(self.orders) + 1)
        values = [expansion.smooth_beside(x, name, point, side) for x in self.values]
        there = [substitute(x, {name: point}) for x in values]
        try:
            for k in (k for k, x in enumerate(values) if x.free_symbols):
                _slope(Deferred(self.args[0], self._with_order(k), *there), _FLOAT_BITS)
        except InputError as error:
            raise ConvergenceError(str(error)) from None
        return Deferred(*self.args[:2], *values)

    def _with_order(self, position: int) -> sympy.Tuple:
        return sympy.Tuple(*sorted((*self.orders, position)))

    def _eval_derivative(self, symbol: sympy.Symbol) -> Expr:
        return sympy.Add(
            *(
                Deferred(self.args[0], self._with_order(k), *self.values) * value.diff(symbol)
                for k, value in enumerate(self.values)
                if symbol in value.free_symbols
            )
        )

    def _written(self, printer: Printer, call: str, partial: str) -> str:
        result, names = self.result, list(map(symbol, self.result.parameters()))
        arguments = () if result.what == "threshold" else result.arguments[:1]
        shown = [printer._print(x.xreplace({T: symbol("x")})) for x in arguments]
        for name, value in zip(names, self.values, strict=True):
            if name != value or name.name in result.source.parameters():
                shown.append(printer._print(name) + f"={printer._print(value)}" * (name != value))
        partials = "".join(partial.format(printer._print(names[k])) for k in self.orders)
        return partials + call.format(result.what, ", ".join(shown))

    def _sympystr(self, printer: Printer) -> str:
        return self._written(printer, "{}({})", "d/d{} ")

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        shown = self._written(printer, r"\operatorname{{{}}}\left({}\right)", r"\partial_{{{}}} ")
        return rf"\left({shown}\right)^{{{exp}}}" if exp else shown


@cached(512)
def _formula(result: Any, values: tuple[Expr, ...]) -> Expr:
    return result.with_values(dict(zip(result.parameters(), values, strict=True))).expr


def _estimates(node: Deferred, names: tuple[str, ...], *arrays: Array) -> tuple[Array, Array]:
    def at(*point: float) -> tuple[float, float]:
        with contextlib.suppress(TheoryError):
            values = {name: exact_float(x, name) for name, x in zip(names, point, strict=True)}
            ctx = context(_FLOAT_BITS if node.orders else _FLOAT_BITS + 2 * _GUARD_BITS)
            value, error = approximate(substitute(node, values), ctx)
            if not value.imag:
                return float(value.real), float(error + abs(value) * 2.0**-53)
        return math.nan, math.nan

    with np.errstate(all="ignore"):
        return np.vectorize(at, otypes=[float, float])(*arrays)


def _require_order(order: int) -> None:
    if order > _HIGHEST_ORDER:
        raise InputError(
            f"A derivative of a spectrum's result is past the limit of order {_HIGHEST_ORDER}."
        )


@cached(256)
def _slope(node: Deferred, bits: int) -> Approximation:
    """The derivative by differences. It exists only if those from both sides close in on it."""
    _require_order(len(node.orders))
    value, gap, noise = _from_both_sides(node, bits)
    if gap > noise + abs(value) / 2 ** (bits // 4):
        # Where the derivative is 0, the gap is as large as the value. But it falls with the step.
        coarse, (value, gap, noise) = gap, _from_both_sides(node, 2 * bits)
        if not gap <= noise + coarse / 2 ** (bits // 4):
            raise ConvergenceError(
                f"{node} does not exist: the spectrum changes its form at these values, as when a "
                "gap opens or an outlier leaves the bulk. Take values on one side of them."
            )
    return Approximation(value, 4 * gap + noise)


def _from_both_sides(node: Deferred, bits: int) -> tuple[Any, Any, Any]:
    """One difference quotient, its distance from another, and their rounding errors.

    The two steps differ in length, since equal ones would agree on the infinite slope of a cusp.
    At the end of a parameter's range both go the same way.
    """
    found: list[Approximation] = []
    failures = []
    for step in (1, -2, 2, -1):
        try:
            if len(found) < 2:
                found.append(_quotient(node, step, bits))
        except InputError as error:
            failures.append(error)
    if len(found) < 2:
        raise failures[0]
    first, second = found
    return first.value, abs(first.value - second.value), first.error + second.error


def _quotient(node: Deferred, step: int, bits: int) -> Approximation:
    repeats, rough = collections.Counter(node.orders), context(_FLOAT_BITS)
    sizes = {k: rough.mag(approximate(node.values[k], rough).value or 1) for k in repeats}
    steps = {k: step * Rational(2) ** (size - bits) for k, size in sizes.items()}
    terms = []
    for counts in itertools.product(*(range(most + 1) for most in repeats.values())):
        values, weight = list(node.values), sympy.S.One
        for (k, most), count in zip(repeats.items(), counts, strict=True):
            values[k] += count * steps[k]
            weight *= (-1) ** (most - count) * math.comb(most, count) / steps[k] ** most
        terms.append(weight * _formula(node.result, tuple(values)))
    return approximate(sympy.Add(*terms), context((len(node.orders) + 1) * (bits + _GUARD_BITS)))
