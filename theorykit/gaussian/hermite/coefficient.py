"""A coefficient of a series, of a given degree or of degree k, as the Definition of a Quantity."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from theorykit.definitions.definition import Definition, Label, Values, put_values
from theorykit.display.steps import Step
from theorykit.formulas.symbols import Z, names_in, substitute
from theorykit.gaussian.hermite.conventions import ORTHONORMAL, Convention
from theorykit.gaussian.hermite.expansion import expansion_of
from theorykit.gaussian.hermite.polynomials import K, Orthonormal
from theorykit.means.definition import GaussianMean
from theorykit.montecarlo.simulator import Simulation
from theorykit.numerics.precision import FLOAT_DIGITS
from theorykit.quantity.core import definition_of
from theorykit.reading.numbers import exact

if TYPE_CHECKING:
    from theorykit.gaussian.hermite.series import HermiteSeries


@dataclass(frozen=True)
class Coefficient(Definition):
    """E[f h_k]/‖p_k‖, the coefficient of p_k. Here f is a function of a standard normal z."""

    function: sympy.Expr
    degree: int
    convention: Convention = ORTHONORMAL

    def _norm(self) -> sympy.Expr:
        return sympy.sqrt(self.convention.squared_norm(self.degree))

    def derive(self) -> sympy.Expr:
        expansion = expansion_of(self.function)
        expansion.require_square_integrable()
        return expansion.coefficient(self.degree) / self._norm()

    def evalf(self, digits: int) -> sympy.Expr:
        expansion_of(self.function).refuse_hidden_zero(self.degree)
        return super().evalf(digits)

    def parameters(self) -> tuple[str, ...]:
        return expansion_of(self.function).parameters

    def with_values(self, values: Values) -> Definition:
        function = GaussianMean(self.function).with_values(values).integrand  # type: ignore[attr-defined]
        return dataclasses.replace(self, function=function)

    def simulation(self) -> Simulation:
        polynomial = Orthonormal(self.degree, Z) / self._norm()
        return GaussianMean(self.function * polynomial).simulation()

    def label(self) -> Label:
        letter = self.convention.letter
        return Label(f"{letter}{self.degree}", f"{letter}_{{{self.degree}}}")

    def steps(self) -> tuple[Step, ...]:
        name = sympy.Symbol(self.label().name)
        earlier = expansion_of(self.function).steps(self.degree)
        return (
            *earlier,
            Step(f"divided by {self.convention.divisor}", name, self.expr),
        )


@dataclass(frozen=True)
class GeneralTerm(Definition):
    """The `formula` in `degree`. Once that is a number, it becomes the series' coefficient."""

    series: HermiteSeries
    formula: sympy.Expr
    known_as: Label
    degree: sympy.Expr = K

    def derive(self) -> sympy.Expr:
        return self.formula

    def parameters(self) -> tuple[str, ...]:
        return tuple(sorted({*self.series.parameters, *names_in(self.degree)}))

    def with_values(self, values: Values) -> Definition:
        series = self.series.subs({n: values[n] for n in self.series.parameters if n in values})
        degree = substitute(self.degree, values)
        if degree.is_number:
            return definition_of(series[degree])
        return GeneralTerm(series, put_values(self.formula, values), self.known_as, degree)

    def simulation(self) -> Simulation:
        raise AssertionError("the degree is still a name")

    def label(self) -> Label:
        return self.known_as

    def array_function(self) -> Callable[..., Any]:
        return self._pointwise

    def _pointwise(self, *arrays: Any) -> Any:
        """The formula itself has poles of Γ in it, and factorials that overflow in float64."""

        def at(*point: float) -> float:
            values = {n: exact(x, n) for n, x in zip(self.parameters(), point, strict=True)}
            return float(self.with_values(values).evalf(FLOAT_DIGITS))

        return np.vectorize(at, otypes=[float])(*arrays)[()]
