"""`TwoLayer.risk` as the definition of a Quantity: its digits, its display and its check."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from theorykit.definitions.definition import Definition, Label, Values
from theorykit.errors import ConvergenceError, InputError
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.symbols import Z, symbol
from theorykit.gaussian.activation import activation
from theorykit.models.one_step.any_step import FULL, QUICK, Risk, any_step_risk
from theorykit.models.one_step.conditioning import FiniteSetting
from theorykit.montecarlo.simulator import Simulation
from theorykit.numerics.evaluate import missing_values
from theorykit.numerics.nodes import Node
from theorykit.numerics.precision import Approximation
from theorykit.reading.numbers import exact

if TYPE_CHECKING:
    from theorykit.models.one_step.two_layer import TwoLayer

RESTS_ON = "an approximation, from leaving out one sample and one neuron"
_NUMBERS = tuple(field.name for field in dataclasses.fields(FiniteSetting))[2:]
_MOST_DIGITS = 10
_SAFETY = 10  # A digit is given only if an error this many times the estimate leaves it as it is.
_GUARD_DIGITS = 7  # Arithmetic on Quantities needs these beyond the digits that it gives.


class AnyStepNode(Node):
    """Its arguments are the fields of a `FiniteSetting`, with each activation as a Lambda."""

    is_positive = True

    def approximate(self, ctx: Context) -> Approximation:
        numbers = (int(x) if i < 3 else float(x) for i, x in enumerate(self.args[2:]))
        setting = FiniteSetting(*map(activation, self.args[:2]), *numbers)  # type: ignore[arg-type]
        return Approximation(*map(ctx.mpf, any_step_risk(setting, FULL)))

    def _eval_derivative(self, parameter: sympy.Symbol) -> sympy.Expr:
        name = parameter.name
        raise InputError(f"TwoLayer.risk has no derivative in {name}. Use sweep({name}=…) instead.")

    def _sympystr(self, printer: Any) -> str:
        shown = (f"{k}={printer._print(x)}" for k, x in zip(_NUMBERS, self.args[2:], strict=True))
        return f"any_step_risk({', '.join(shown)})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        shown = rf"R_1\left({', '.join(map(printer._print, self.args[2:]))}\right)"
        return f"{shown}^{{{exp}}}" if exp else shown


@dataclass(frozen=True)
class AnyStepRisk(Definition):
    """The risk of `net`, as a function of those of its parameters that are `free`."""

    net: TwoLayer
    free: tuple[str, ...] = ()

    def derive(self) -> sympy.Expr:
        setting = self.net._after_one_step()
        functions = (sympy.Lambda(Z, f.expr) for f in (setting.student, setting.teacher))
        numbers = (
            symbol(key, positive=True) if key in self.free else exact(getattr(setting, key), key)
            for key in _NUMBERS
        )
        return AnyStepNode(*functions, *numbers)

    def parameters(self) -> tuple[str, ...]:
        return self.free

    def freed(self, name: str) -> tuple[Definition, Values] | None:
        if name not in _NUMBERS or name in self.free:
            return None
        value = exact(getattr(self.net, name), name)
        return AnyStepRisk(self.net, tuple(sorted([*self.free, name]))), {name: value}

    def with_values(self, values: Values) -> Definition:
        return AnyStepRisk(self.net.subs(values), tuple(k for k in self.free if k not in values))

    def label(self) -> Label:
        return Label("risk", "R_1", RESTS_ON)

    def simulation(self) -> Simulation:
        return self.net._training()

    def _risk(self, aim: float) -> Risk:
        if self.free:
            raise missing_values(self.free)
        return any_step_risk(self.net._after_one_step(), aim)

    def _rounded(self, digits: int, aim: float = QUICK) -> sympy.Float | None:
        """The value to this many digits, unless its error could change one of them."""
        value, error = self._risk(aim)
        low, high = (f"{value + side * _SAFETY * error:.{digits - 1}e}" for side in (-1, 1))
        return sympy.Float(low, digits) if low == high and digits <= _MOST_DIGITS else None

    def evalf(self, digits: int) -> sympy.Expr:
        if (value := self._rounded(digits) or self._rounded(digits, FULL)) is None:
            raise ConvergenceError(
                f"TwoLayer.risk is solved in float64, which does not settle {digits} digits here. "
                f"Ask for fewer, and at most {_MOST_DIGITS}."
            )
        return value

    def evalf_up_to(self, digits: int) -> sympy.Expr:
        """With the digits that the first grids settle, which are usually 6 or more."""
        found = map(self._rounded, range(min(digits, _MOST_DIGITS), 0, -1))
        return next(filter(None, found), None) or self.evalf(digits)

    def most_digits(self) -> int:
        """For arithmetic on it. By itself it has more."""
        if self.free:
            return _MOST_DIGITS - _GUARD_DIGITS + 1
        value, error = self._risk(FULL)
        return max(int(math.log10(value / error)) - _GUARD_DIGITS, 1)

    def array_function(self) -> Callable[..., Any]:
        return np.vectorize(self._at, otypes=[float]) if self.free else self._at

    def _at(self, *point: float) -> float:
        return float(self.net.subs(dict(zip(self.free, point, strict=True))).risk)
