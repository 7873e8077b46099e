"""The inputs of the fast path: a model's values, with the moments of its activations.

The model declares and checks its parameters. A Setting adds what no model holds: the order in
which limits were taken.
"""

from __future__ import annotations

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import sympy

from theorykit.caching import cached
from theorykit.definitions.definition import Values
from theorykit.display.steps import Step
from theorykit.formulas.symbols import Z, substitute
from theorykit.gaussian.activation import Activation
from theorykit.gaussian.nonlinearity import nonlinearity
from theorykit.modeling.parameter import names_of, with_names
from theorykit.models.one_step.evaluation.node import settled
from theorykit.models.one_step.evaluation.point import Point
from theorykit.models.one_step.evaluation.theory import Theory
from theorykit.models.one_step.parameters import NUMBERS
from theorykit.montecarlo.simulator import Simulation
from theorykit.quantity.core import definition_of


@dataclass(frozen=True)
class Setting(ABC):
    """`functions` are the student and teacher; `last` is as in `Regime`."""

    functions: Mapping[str, Activation]
    values: Mapping[str, sympy.Expr]
    last: tuple[str, ...] = ()

    theory: ClassVar[type[Theory]]

    def __post_init__(self) -> None:
        Point(self.theory, self.values, self.last).regime  # noqa: B018  It refuses clashing limits.

    def __hash__(self) -> int:
        return hash((*self.functions.values(), *self.values.values(), self.last))

    @abstractmethod
    def student_moments(self) -> dict[str, sympy.Expr]:
        """What the formulas see of the student, as inputs of `theory`."""

    @abstractmethod
    def experiment(self, name: str) -> Simulation:
        """How to simulate a result of this model. No parameter is symbolic."""

    def simulation(self, name: str) -> Simulation:
        if name == "lower_bound":
            return definition_of(self.functions["teacher"].mu2 ** 2).simulation()
        return self.experiment(name)

    def equations(self, name: str | None) -> tuple[Step, ...]:
        """What defines a result or, for None, the model."""
        return ()

    @staticmethod
    def formula(point: Point, name: str) -> sympy.Expr:
        """A result as an expression; oo if it diverges."""
        return point.expr(name)

    @functools.cached_property
    def point(self) -> Point:
        mu1, mu2_squared = moments(self.functions["teacher"])
        teacher = {"teacher_mu1": mu1, "teacher_mu2_squared": mu2_squared}
        inputs = {**self.student_moments(), **teacher, **self.values}
        if self.names:
            # An activation's parameter is only real, but as a model's parameter it is positive.
            frees = sympy.Tuple(*self.values.values()).free_symbols
            inputs = {k: substitute(x, {s.name: s for s in frees}) for k, x in inputs.items()}
        return Point(self.theory, inputs, self.last)

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        """The names that still need values, sorted."""
        parts = (*self.functions.values(), *self.values.values())
        return tuple(sorted({name for part in parts for name in names_of(part)}))

    def as_floats(self) -> dict[str, Any]:
        """The activations and parameters as a simulator takes them."""
        functions = {role: nonlinearity(function) for role, function in self.functions.items()}
        return {**functions, **{key: float(x) for key, x in self.values.items()}}

    def substituted(self, values: Values) -> Setting:
        """With some of `names` replaced."""
        functions = {role: with_names(f, values) for role, f in self.functions.items()}
        changed = {key: substitute(x, values) for key, x in self.values.items()}
        return dataclasses.replace(self, functions=functions).replaced(changed)

    def replaced(self, values: Mapping[str, object]) -> Setting:
        """With other values for some of the model's own parameters."""
        new = {**self.values, **{key: parameter(x, key) for key, x in values.items()}}
        limits = Point(self.theory, new, tuple(new)).regime.limits
        # A new limit has no place in the order of those already taken.
        is_ordered = limits == Point(self.theory, self.values, self.last).regime.limits
        return dataclasses.replace(self, values=new, last=self.last if is_ordered else ())


def parameter(value: object, name: str) -> sympy.Expr:
    """The exact value of a model's parameter. Its own name, as text, leaves it symbolic."""
    return NUMBERS[name]._read(value)


@cached(256)
def moments(function: Activation) -> tuple[sympy.Expr, sympy.Expr]:
    """μ1 and μ2². A linear term is taken out first, so that it can cancel μ1 exactly."""
    terms = sympy.Add.make_args(function.expr)
    slope = sympy.Add(*(term / Z for term in terms if Z not in (term / Z).free_symbols))
    if slope != 0:
        rest = sympy.Add(*(term for term in terms if Z in (term / Z).free_symbols))
        mu1, mu2_squared = moments(Activation(rest, function.name))
        return settled(mu1 + slope), mu2_squared
    return settled(function.mu1.expr), settled(function.mu2.expr**2)
