"""The definition of a Gaussian mean, and of a formula with typed averages."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import sympy

from theorykit.definitions import slopes
from theorykit.definitions.definition import Definition, Formula, Label, Values, put_values
from theorykit.definitions.derived import WITHOUT_TRIAL, Combination, slot
from theorykit.display.steps import Step
from theorykit.errors import InputError
from theorykit.formulas.symbols import Z, assume_positive, names_in
from theorykit.means import law, rules
from theorykit.means.averages import JointNormal
from theorykit.means.mean import Expectation, mean
from theorykit.montecarlo.simulator import Simulation
from theorykit.numerics.nodes import outermost_nodes
from theorykit.reading.averages import outermost_averages

STANDARD = sympy.ImmutableMatrix([[1]])


@dataclass(frozen=True)
class GaussianMean(Definition):
    """E[integrand]. New values are put into the integrand, so special cases are derived anew."""

    integrand: sympy.Expr
    variables: tuple[sympy.Symbol, ...] = (Z,)
    covariance: sympy.ImmutableMatrix = STANDARD
    known_as: Label = Label()

    def __post_init__(self) -> None:
        self._refuse_random_names(self.covariance, "The covariance")

    def _refuse_random_names(self, expr: sympy.Basic, what: str) -> None:
        if clash := {v.name for v in self.variables}.intersection(names_in(expr)):
            raise InputError(f"{what} cannot hold {min(clash)}, which is random here.")

    def assuming_positive(self, positive: object) -> GaussianMean:
        names = law.names_from(positive, "positive")
        if unknown := set(names) - set(self.parameters()):
            raise InputError(
                f"positive names {min(unknown)}, which is no parameter of the formula."
            )
        integrand, covariance = (
            assume_positive(x, names) for x in (self.integrand, self.covariance)
        )
        return dataclasses.replace(self, integrand=integrand, covariance=covariance)

    def derive(self) -> sympy.Expr:
        return mean(self.integrand, self.variables, self.covariance)

    def parameters(self) -> tuple[str, ...]:
        names = {*names_in(self.integrand), *names_in(self.covariance)}
        return tuple(sorted(names - {v.name for v in self.variables}))

    def with_values(self, values: Values) -> Definition:
        for name, value in values.items():
            self._refuse_random_names(value, f"The value of {name}")
            if value.is_infinite:
                raise InputError(
                    f"{name} must be finite. For a limit use limit('{name}', '{value}')."
                )
        covariance = law.checked_covariance(put_values(self.covariance, values))
        integrand = put_values(self.integrand, values)
        return dataclasses.replace(self, integrand=integrand, covariance=covariance)

    def slope(self, name: str) -> sympy.Expr:
        if slopes.is_in_an_order(self.expr, name):
            return slopes.derivative(
                Expectation(self.integrand, self.variables, self.covariance), name
            )
        under_the_mean = rules.derivative(self.integrand, self.variables, self.covariance, name)
        found = [super().slope(name)] + [under_the_mean] * (under_the_mean is not None)
        return min(found, key=sympy.count_ops)

    def limit(self, name: str, point: sympy.Expr, direction: str) -> Definition | None:
        where = self.integrand, self.variables, self.covariance, name, point
        if point.is_infinite:
            far = rules.limit_at_infinity(*where)
            return None if far is None else GaussianMean(far, self.variables, self.covariance)
        return self.with_values({name: point}) if rules.is_continuous_at(*where) else None

    def most_digits(self) -> int:
        return min([super().most_digits(), *(x.most_digits() for x in outermost_nodes(self.expr))])

    def simulation(self) -> Simulation:
        from theorykit.means.sampling import simulation_of

        return simulation_of(self.integrand, self.variables, self.covariance)

    def label(self) -> Label:
        return self.known_as

    def steps(self) -> tuple[Step, ...]:
        numerical = Step("no rule applies; integrated numerically", None, self.expr)
        _, derivation = rules.closed_form(self.integrand, self.variables, self.covariance)
        return derivation or (numerical,)


def typed_averages(expr: sympy.Expr, given: JointNormal) -> Definition:
    """A formula with typed averages, each of which keeps its simulation."""
    # An average that holds the index of a sum stands for many, and so stays inside the formula.
    in_sums = {x for x in outermost_averages(expr) if any(k.is_Dummy for k in x.free_symbols)}
    averages = list(sympy.ordered(outermost_averages(expr) - in_sums))
    laws = [given.of(average) for average in averages]
    parts = [GaussianMean(slopes.close_nodes(f), tuple(x), matrix) for f, x, matrix in laws]
    formula = expr.xreplace({average: slot(index) for index, average in enumerate(averages)})
    formula = slopes.close_nodes(given.with_nodes(formula)) if in_sums else formula
    if not parts:
        return Formula(formula, WITHOUT_TRIAL)
    return parts[0] if formula == slot(0) else Combination(formula, tuple(parts))
