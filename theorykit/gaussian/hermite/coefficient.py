"""One coefficient of a series, as the Definition of a Quantity."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sympy

from theorykit.display.steps import Step
from theorykit.formulas.symbols import Z
from theorykit.gaussian.expectation import GaussianMean
from theorykit.gaussian.hermite.conventions import ORTHONORMAL, Convention
from theorykit.gaussian.hermite.expansion import expansion_of
from theorykit.gaussian.hermite.polynomials import Orthonormal
from theorykit.montecarlo.simulator import Simulation
from theorykit.quantity.arrays import with_special_cases
from theorykit.quantity.definition import Definition, Label, Values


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

    def array_function(self) -> Callable[..., Any]:
        return functools.partial(with_special_cases, self, super().array_function())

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
