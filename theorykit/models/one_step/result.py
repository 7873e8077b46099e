"""One result of a model, as the definition of a Quantity."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import sympy

from theorykit.caching import cached
from theorykit.definitions import expansion
from theorykit.definitions.definition import Definition, Label, Values
from theorykit.definitions.typesetting import Printed
from theorykit.display.steps import Step
from theorykit.errors import DivergenceError
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.symbols import names_in, substitute
from theorykit.models.one_step import printing
from theorykit.models.one_step.evaluation.arrays import evaluate_arrays
from theorykit.models.one_step.evaluation.node import settled
from theorykit.models.one_step.evaluation.point import Point
from theorykit.models.one_step.notation import MOMENTS, SpelledSymbol
from theorykit.models.one_step.parameters import NUMBERS
from theorykit.models.one_step.setting import Setting, parameter
from theorykit.montecarlo.simulator import Simulation
from theorykit.numerics.evaluate import missing_values
from theorykit.numerics.precision import Approximation, to_digits


@dataclass(frozen=True)
class FastResult(Definition):
    """A result of `setting`. Its digits come from the formulas, without `expr`."""

    setting: Setting
    known_as: Label

    @property
    def name(self) -> str:
        return self.known_as.name

    @property
    def is_formula(self) -> bool:
        """Whether the theory has it as a formula, rather than as the outcome of a search."""
        return hasattr(self.setting.theory, self.name)

    def derive(self) -> sympy.Expr:
        expr = self.setting.formula(self.setting.point, self.name)
        if expr is sympy.oo:
            raise self._divergence()
        return expr

    def parameters(self) -> tuple[str, ...]:
        if not self.setting.names:
            return ()
        inputs = self.setting.point.inputs
        return names_in(sympy.Tuple(*(inputs[key] for key in self._needed())))

    def idle_names(self) -> tuple[str, ...]:
        return tuple(name for name in self.setting.names if name not in self.parameters())

    def freed(self, name: str) -> tuple[Definition, Values] | None:
        value = self.setting.values.get(name)
        if value is None or value.free_symbols or name in self.setting.names:
            return None
        return FastResult(self.setting.replaced({name: name}), self.known_as), {name: value}

    def _needed(self) -> frozenset[str]:
        return _inputs_of(type(self.setting), self.name, tuple(self.setting.point.inputs))

    @functools.cached_property
    def own_setting(self) -> Setting:
        """The setting, with 1 for each name that this result does not depend on."""
        ones = dict.fromkeys(self.idle_names(), sympy.S.One)
        return self.setting.substituted(ones) if ones else self.setting

    def with_values(self, values: Values) -> Definition:
        return FastResult(self.setting.substituted(values), self.known_as)

    def simulation(self) -> Simulation:
        return self.own_setting.simulation(self.name)

    def label(self) -> Label:
        return self.known_as

    def why_unprovable(self) -> str:
        return "" if self.is_formula else "the best ridge is chosen by a numerical search"

    def where(self) -> tuple[Step, ...]:
        return self.setting.equations(self.name)

    def as_printed(self) -> Printed | None:
        """The paper's formula in the paper's symbols."""
        return printing.printed(self.setting, self.name) if self.is_formula else None

    @property
    def _parameters(self) -> Mapping[str, Any]:
        """Where a display finds the letters of the parameters."""
        return NUMBERS

    def steps(self) -> tuple[Step, ...]:
        """With letters for the activations' moments, since their integrals would fill a page."""
        point, label = self.setting.point, self.label()
        self.derive()  # It refuses a result that diverges.
        letters = {
            key: letter
            for key, letter in MOMENTS.items()
            if key in self._needed() and not point.inputs[key].is_Rational
        }
        lettered = dataclasses.replace(point, inputs={**point.inputs, **letters})
        formula = self.setting.formula(lettered, self.name)
        return (
            *(Step("a Gaussian moment", x, point.inputs[key]) for key, x in letters.items()),
            *self.where(),
            Step(label.rests_on, SpelledSymbol.of(self.name, label.symbol), formula),
        )

    def evalf(self, digits: int) -> sympy.Expr:
        if names := self.parameters():
            raise missing_values(names)
        return (
            to_digits(self._approx, digits, extra_bits=0)
            if self.is_formula
            else super().evalf(digits)
        )

    def _approx(self, ctx: Context) -> Approximation:
        approx = self.own_setting.point.approximate(self.name, ctx)
        if ctx.isinf(approx.value):
            raise self._divergence()
        return approx

    def array_function(self) -> Callable[..., Any]:
        return (
            self._on_arrays if self.is_formula and self.parameters() else super().array_function()
        )

    def _on_arrays(self, *arrays: Any) -> Any:
        point, names = self.own_setting.point, self.parameters()
        moving = {key: x for key, x in point.inputs.items() if x.free_symbols}
        columns = {key: NumpyForm(x, names)(*arrays) for key, x in moving.items()}
        for key in set(columns) & set(self.setting.values):
            NUMBERS[key]._require(columns[key])
        return evaluate_arrays(point, [self.name], columns)[0][()]

    def is_stationary(self, name: str, point: sympy.Expr) -> bool:
        """A risk is, in the ridge, at its optimal ridge unless that is 0."""
        inputs = self.setting.point.inputs
        moving = [key for key, x in inputs.items() if name in names_in(x)]
        if not self.name.startswith("risk") or self.parameters() != (name,) or moving != ["ridge"]:
            return False
        if not inputs["ridge"].is_Symbol or sympy.oo in (point, inputs.get("psi2")):
            return False
        best = self.setting.formula(self.setting.point, self.name.replace("risk", "optimal_ridge"))
        return point == best and settled(best) != 0

    def limit(self, name: str, point: sympy.Expr, direction: str) -> Definition | None:
        setting = self.setting
        if any(name in function.parameters for function in setting.functions.values()):
            return None
        values = {
            key: parameter(_limit(x, name, point, direction), key)
            for key, x in setting.values.items()
        }
        before = setting.point.regime.limits
        after = Point(setting.theory, values, tuple(values)).regime.limits
        new = tuple(key for key in after if key not in before)
        last = setting.last + new if len(new) <= 1 else ()
        result = FastResult(dataclasses.replace(setting, values=values, last=last), self.known_as)
        return None if before and not new and result._may_jump() else result

    def _may_jump(self) -> bool:
        """Whether it is finite on a border between two cases. At a limit it can jump there."""
        point = self.setting.point
        return self.setting.formula(point, self.name) is not sympy.oo and point.has_met_a_tie

    def _divergence(self) -> DivergenceError:
        regime = self.setting.point.regime
        is_ridgeless = "ridge" in regime.zeros or "psi2" in regime.infinite
        if is_ridgeless and self.name.startswith(("risk", "bias", "variance", "delta", "B2")):
            remedy = "a finite psi2 and " * ("psi2" in regime.infinite) + "a positive ridge"
            return DivergenceError(
                f"{self.name} is infinite at {regime} on the interpolation threshold, where there "
                f"are as many samples as independent features. Give {remedy}."
            )
        if regime.limits == ("ridge",) and self.name in ("m1", "m2", "tau1", "tau8"):
            return DivergenceError(
                f"{self.name} is infinite at ridge = 0, where the Gram matrix is singular or on "
                "the verge of it. Give a positive ridge."
            )
        zeros = [f"{key} = 0" for key in regime.zeros if "mu1" in key]
        at = " and ".join(filter(None, [str(regime), *zeros]))
        return DivergenceError(f"{self.name} is infinite, since {at}. Choose other values.")


def _limit(value: sympy.Expr, name: str, point: sympy.Expr, direction: str) -> sympy.Expr:
    if value.is_Symbol or name not in names_in(value):
        return substitute(value, {name: point})
    return expansion.limit(value, name, point, direction)


@cached(1024)
def _inputs_of(kind: type[Setting], name: str, keys: tuple[str, ...]) -> frozenset[str]:
    """The inputs that a result depends on."""
    general = Point(kind.theory, {key: sympy.Symbol(key, positive=True) for key in keys})
    return frozenset(names_in(kind.formula(general, name)))
