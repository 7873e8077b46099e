"""What stands behind a Quantity: a formula together with its simulation."""

from __future__ import annotations

import contextlib
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from theorykit import limits
from theorykit.definitions import slopes
from theorykit.display.steps import Step
from theorykit.errors import ConvergenceError, InputError, TheoryError
from theorykit.formulas import guards
from theorykit.formulas.symbols import names_in, substitute
from theorykit.montecarlo.simulator import Simulation
from theorykit.numerics.checked_form import CheckedForm
from theorykit.numerics.evaluate import evalf
from theorykit.numerics.precision import FLOAT_DIGITS

Values = Mapping[str, sympy.Expr]


@dataclass(frozen=True)
class Label:
    """What a result is called (`symbol` is LaTeX), and the theorem or method that it rests on."""

    name: str = ""
    symbol: str = ""
    rests_on: str = ""


class Definition(ABC):
    """Subclasses are frozen dataclasses of picklable fields, and do no work until asked.

    The three abstract methods are all that is needed. The others have general answers through
    `expr`, and are overridden where a source knows a faster or a better one.
    """

    @abstractmethod
    def derive(self) -> sympy.Expr:
        """The formula. Parts without a closed form are `Node`s."""

    @abstractmethod
    def with_values(self, values: Values) -> Definition:
        """The same thing with some of `parameters` replaced, by numbers or by expressions."""

    @abstractmethod
    def simulation(self) -> Simulation:
        """How to simulate the defining object. Asked only when no parameter is left."""

    @cached_property
    def expr(self) -> sympy.Expr:
        return self.derive()

    def parameters(self) -> tuple[str, ...]:
        """The names that still need values, sorted."""
        return names_in(self.expr)

    def idle_names(self) -> tuple[str, ...]:
        """Parameters of its model that it does not depend on. Their values are ignored."""
        return ()

    def freed(self, name: str) -> tuple[Definition, Values] | None:
        """If its model has fixed `name`: the definition with `name` free again, and the value."""
        return None

    def label(self) -> Label:
        return Label()

    def steps(self) -> tuple[Step, ...]:
        return (Step(self.label().rests_on or "as given", None, self.expr),)

    def where(self) -> tuple[Step, ...]:
        """The equations that define the unknowns of `expr`, shown while it has parameters."""
        return ()

    def evalf(self, digits: int) -> sympy.Expr:
        return evalf(self.expr, digits)

    def why_unprovable(self) -> str:
        """Why bounds on `expr` would prove nothing about the quantity; empty if they would."""
        if "approximation" in (rests_on := self.label().rests_on):
            return f"it rests on {rests_on}"
        return next(filter(None, (part.why_unprovable() for part in self.sources())), "")

    def sources(self) -> Iterator[Definition]:
        """The definitions that it is made from."""
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            parts = value if isinstance(value, tuple) else [value]
            yield from (part for part in parts if isinstance(part, Definition))

    def derivatives(self) -> Iterator[tuple[sympy.Expr, str, Values]]:
        """Each formula that was differentiated to make it, the name, and the values put in then."""
        for part in self.sources():
            yield from part.derivatives()

    def most_digits(self) -> int:
        """How many digits the method can give at best; displays and tables ask for no more."""
        return min([limits.DIGITS, *(part.most_digits() for part in self.sources())])

    @property
    def takes_complex(self) -> bool:
        """Whether a parameter may be given a complex value."""
        return False

    def real_names(self) -> frozenset[str]:
        """The parameters that must be real all the same, since they were typed under a modulus."""
        return frozenset().union(*(part.real_names() for part in self.sources()))

    def evalf_up_to(self, digits: int) -> sympy.Expr:
        """The value to these digits or, for a method of fixed accuracy, to as many as it has."""
        wanted = min(digits, most := self.most_digits())
        # Cancellation between terms may leave fewer digits.
        while most < limits.DIGITS and wanted > 1:
            with contextlib.suppress(ConvergenceError):
                return self.evalf(wanted)
            wanted = wanted * 3 // 4
        return self.evalf(wanted)

    def in_float64(self) -> complex:
        """The value. One with few digits is rounded in decimal, so that its repr shows no more."""
        value = self.evalf_up_to(FLOAT_DIGITS)
        return float(str(value)) if value.is_Float and value._prec < 53 else complex(value)

    def array_function(self) -> Callable[..., Any]:
        """A float64 function of `parameters`, in that order."""
        return CheckedForm(self.expr, self.parameters())

    def domain(self, name: str) -> tuple[sympy.Expr, sympy.Expr] | None:
        """The ends of a parameter's values, if its model has declared them."""
        return None

    def typical_range(self) -> tuple[float, float] | None:
        """Where to draw it against its only parameter, if there is a natural range."""
        return None

    def slope(self, name: str) -> sympy.Expr:
        """The derivative in a parameter, away from kinks and jumps."""
        return slopes.derivative(self.expr, name)

    def is_stationary(self, name: str, point: sympy.Expr) -> bool:
        """Whether the derivative there is known to be 0, which no number of digits could show."""
        return False

    def limit(self, name: str, point: sympy.Expr, direction: str) -> Definition | None:
        """The limit in a parameter, if the source knows it; None leaves it to the formula."""
        return None


@dataclass(frozen=True)
class Formula(Definition):
    """A formula with `simulate(values)`, which gets the parameter values given so far."""

    formula: sympy.Expr
    simulate: Callable[[Values], Simulation] | Simulation
    known_as: Label = Label()
    derivation: tuple[Step, ...] = ()
    values: tuple[tuple[str, sympy.Expr], ...] = ()
    in_abs: frozenset[str] = dataclasses.field(default=frozenset(), kw_only=True)

    def derive(self) -> sympy.Expr:
        return put_values(self.formula, dict(self.values))

    def real_names(self) -> frozenset[str]:
        return self.in_abs

    def parameters(self) -> tuple[str, ...]:
        return names_in(substitute(sympy.Tuple(*self.formula.free_symbols), dict(self.values)))

    def with_values(self, values: Values) -> Definition:
        composed = compose(self.values, values)
        require_real(self.in_abs, dict(composed))
        return dataclasses.replace(self, values=composed)

    def simulation(self) -> Simulation:
        return self.simulate(dict(self.values)) if callable(self.simulate) else self.simulate

    def label(self) -> Label:
        return self.known_as

    def steps(self) -> tuple[Step, ...]:
        return self.derivation or super().steps()


def is_complex(value: sympy.Expr) -> bool:
    """Whether it is a number with an imaginary part. A root may have one without showing it."""
    if value.free_symbols or value.is_extended_real:
        return False
    try:
        return bool(evalf(value, 5).has(sympy.I))
    except TheoryError:
        return False


def require_real(names: Collection[str], values: Values) -> None:
    """Refuse a complex value for names that were typed under a modulus."""
    for name in sorted(set(names) & set(values)):
        if is_complex(values[name]):
            raise _complex_modulus(name)


def require_real_arrays(names: Collection[str], arrays: Mapping[str, Any]) -> None:
    """`require_real` for arrays of values."""
    for name in sorted(set(names) & set(arrays)):
        if np.iscomplex(arrays[name]).any():
            raise _complex_modulus(name)


def _complex_modulus(name: str) -> InputError:
    return InputError(
        f"A modulus in a formula is read for real values, but {name} is complex. Take that of a "
        "Quantity in Python, as in abs(1 - z*m)**2, or give the modulus a name of its own."
    )


def compose(
    earlier: tuple[tuple[str, sympy.Expr], ...], later: Values
) -> tuple[tuple[str, sympy.Expr], ...]:
    """One substitution that does `earlier` and then `later`."""
    return tuple({**later, **{name: substitute(value, later) for name, value in earlier}}.items())


def put_values(expr: sympy.Expr, values: Values) -> sympy.Expr:
    """Substitute, refuse a negative value for a positive symbol, and look for closed forms."""
    for free in expr.free_symbols:
        value = values.get(free.name)
        if value is not None and free.is_positive and value.is_extended_negative:
            raise InputError(f"{free.name} was taken to be positive, so it cannot be {value}.")
    return slopes.close_nodes(guards.substituted(expr, values)) if values else expr
