"""What a set of formulas looks like, and how it is run at a limit."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import sympy

from theorykit.display.console import printable
from theorykit.errors import InputError
from theorykit.models.one_step.evaluation.leading import LeadingTerm, Value, order, plain

# A limit that is taken earlier moves as this many times a higher power of ε.
_EARLIER = 64
# An exact zero comes before every limit.
_EXACT_ZERO = _EARLIER**6

Pair = tuple[str, str]


class Difference(NamedTuple):
    """left − right, as its sign and its absolute value."""

    sign: int
    size: Value


class Undecided(Exception):
    """The formulas need a difference. Whoever runs them works it out, and runs them again."""

    def __init__(self, pair: Pair, left: Value, right: Value) -> None:
        self.pair, self.left, self.right = pair, left, right


@dataclass
class Theory:
    """Formulas, as cached properties of a dataclass whose further fields are the inputs."""

    one: Value
    differences: Mapping[Pair, Difference]

    # Pairs of inputs that cannot both be infinite, with the reason.
    clashes: ClassVar[Mapping[Pair, str]] = {}

    @property
    def zero(self) -> LeadingTerm:
        return LeadingTerm(self.one, _EXACT_ZERO)

    @property
    def is_symbolic(self) -> bool:
        return self.one is sympy.S.One

    def compare(self, left: str, right: str) -> Difference:
        """The difference of two positive attributes, to full relative accuracy."""
        first, second = getattr(self, left), getattr(self, right)
        if order(first) != order(second):
            return Difference(1 if order(first) < order(second) else -1, first + second)
        if (left, right) not in self.differences:
            raise Undecided((left, right), plain(first), plain(second))
        known = self.differences[left, right]
        return known if known.sign else Difference(0, self.zero)


@dataclass(frozen=True)
class Regime:
    """Which inputs are 0 and which are infinite. Ridge 0 is a limit; any other 0 is exact.

    The limits in `last` are taken after the others, in that order.
    """

    theory: type[Theory]
    zeros: tuple[str, ...]
    infinite: tuple[str, ...]
    last: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for (first, second), reason in self.theory.clashes.items():
            if {first, second} <= set(self.infinite) - set(self.last):
                raise self._refusal(f"{first} and {second} cannot both be infinite: {reason}.")

    @property
    def limits(self) -> tuple[str, ...]:
        return self.infinite + (("ridge",) if "ridge" in self.zeros else ())

    @printable
    def __str__(self) -> str:
        return " and ".join(f"{n} = {'oo' if n in self.infinite else 0}" for n in self.limits)

    def evaluate(
        self,
        names: Sequence[str],
        inputs: Mapping[str, Value],
        one: Value,
        differences: Mapping[Pair, Difference],
    ) -> list[Value]:
        """The named formulas. One that diverges comes back as a LeadingTerm."""
        paths = list(self.approaches(inputs, one, differences))
        values = []
        for name in names:
            value, *others = (getattr(formulas, name) for formulas in paths)
            if any(_trend(other) != _trend(value) for other in others):
                raise self._refusal(f"At {self}, {name} depends on the order of the limits.")
            values.append(value if order(value) < 0 else plain(value))
        return values

    def approaches(
        self, inputs: Mapping[str, Value], one: Value, differences: Mapping[Pair, Difference]
    ) -> Iterator[Theory]:
        """The formulas along each order in which the limits may be taken."""
        exact_zeros = {name: LeadingTerm(one, _EXACT_ZERO) for name in self.zeros}
        for first in itertools.permutations(n for n in self.limits if n not in self.last):
            moving = {
                name: LeadingTerm(one, (-1 if name in self.infinite else 1) * _EARLIER**rank)
                for rank, name in enumerate(reversed(first + self.last))
            }
            yield self.theory(one, differences, **{**inputs, **exact_zeros, **moving})

    @staticmethod
    def _refusal(cause: str) -> InputError:
        return InputError(
            f"{cause} Keep one at a finite positive value, or leave it as a name and take its "
            "limit afterwards with limit()."
        )


def _trend(value: Value) -> float:
    return math.copysign(1, order(value)) if order(value) else 0
