"""Gaussian expectations."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeGuard

import sympy

from theorykit.display.steps import READ_AS, Step
from theorykit.errors import InputError
from theorykit.formulas.reader import read_formula, read_function
from theorykit.formulas.reading.averages import Average, outermost_averages
from theorykit.formulas.symbols import Z, assume_positive, names_in, substitute, symbol
from theorykit.gaussian import law, rules
from theorykit.gaussian.averages import JointNormal
from theorykit.gaussian.means import Expectation, mean
from theorykit.montecarlo.simulator import Simulation
from theorykit.numerics.nodes import outermost_nodes
from theorykit.quantity import slopes
from theorykit.quantity.core import Quantity, with_reading
from theorykit.quantity.definition import Definition, Label, Values, put_values
from theorykit.quantity.derived import Combination, slot

_STANDARD = sympy.ImmutableMatrix([[1]])


def expect(
    formula: object,
    *,
    variable: object = None,
    rho: object = None,
    covariance: object = None,
    positive: object = (),
    breakpoints: Iterable[float] | None = None,
) -> Quantity:
    """The expectation E f(z) for z ~ N(0, 1), or over several centred Gaussian variables.

    It comes in closed form where the rules give one, and to any number of digits otherwise.
    The function is taken as it is, not centred.

    Parameters
    ----------
    formula : str, SymPy expression, Activation or callable
        Names that are not random are real parameters. The text may hold its own averages, such as
        ``E[z^2]``; only what it leaves random is then averaged over.
        A plain Python function of one variable
        gives up to 12 digits, or up to 100 if it is written with mpmath.
    variable : str or list of str, optional
        The random names. The default is z; u and v if `rho` is given; else the only name.
    rho : number or str, optional
        The correlation of two standard normal variables. It may be a name.
    covariance : matrix, optional
        The covariance of the variables, which are otherwise independent and standard.
    positive : list of str
        Parameters that are known to be positive, which can shorten the answer.
    breakpoints : list of float, optional
        The kinks and jumps of a plain Python function. Those of a formula are found.

    Returns
    -------
    Quantity
        Its `expr` and `evalf` raise DivergenceError if E|f| is infinite.

    Examples
    --------
    >>> tk.expect("erf(a*z + b)").expr
    erf(b/sqrt(2*a**2 + 1))
    >>> tk.expect("tanh(z)^2").evalf(30)
    0.394294490397841174416459772444
    >>> tk.expect("relu(u)*relu(v)", rho="3/10").evalf(10)
    0.2413721419
    """
    if is_plain_callable(formula):
        from theorykit.gaussian.callables import CallableMean

        if (variable, rho, covariance) != (None, None, None):
            raise InputError("A Python function is averaged over one standard normal variable.")
        return Quantity(CallableMean.of(formula, breakpoints))
    if breakpoints is not None:
        raise InputError(
            "breakpoints is for Python functions. A formula's are found: leave it out."
        )
    if isinstance(formula, str) and (expr := read_formula(formula, averages=True)).has(Average):
        return _with_typed_averages(expr, variable, rho, covariance, positive)
    expr = read_function(formula) if variable is None and rho is None else read_formula(formula)
    variables = law.random_variables(expr, variable, is_pair=rho is not None)
    matrix = law.covariance_from(len(variables), rho, covariance)
    expr = substitute(expr, {v.name: v for v in variables})
    quantity = Quantity(GaussianMean(expr, variables, matrix).assuming_positive(positive))
    if not isinstance(formula, str):
        return quantity
    return with_reading(quantity, Step(READ_AS, None, Expectation(expr, variables, matrix)))


def _with_typed_averages(
    expr: sympy.Expr, variable: object, rho: object, covariance: object, positive: object
) -> Quantity:
    """The quantity for a text with its own averages. Whatever is still random is averaged too."""
    given = JointNormal()
    if (variable, rho, covariance) != (None, None, None):
        inside = sympy.Tuple(expr, *(average.integrand for average in expr.atoms(Average)))
        variables = law.random_variables(inside, variable, is_pair=rho is not None)
        given = JointNormal(variables, law.covariance_from(len(variables), rho, covariance))
    variables, written = given.variables or (Z,), given.with_nodes(expr)
    if written.free_symbols.isdisjoint(variables):
        quantity = typed_formula(expr, given)
    else:
        matrix = _STANDARD if given.covariance is None else given.covariance
        quantity = Quantity(GaussianMean(slopes.close_nodes(written), variables, matrix))
        written = Expectation(written, variables, matrix)
    names = law.names_from(positive, "positive")
    quantity = quantity.subs({name: symbol(name, positive=True) for name in names})
    return with_reading(quantity, Step(READ_AS, None, written))


def typed_formula(expr: sympy.Expr, given: JointNormal | None = None) -> Quantity:
    """A formula with typed averages, each of which keeps its simulation."""
    averages = list(sympy.ordered(outermost_averages(expr)))
    laws = [(given or JointNormal()).of(average) for average in averages]
    parts = [GaussianMean(slopes.close_nodes(f), tuple(x), matrix) for f, x, matrix in laws]
    formula = expr.xreplace({average: slot(index) for index, average in enumerate(averages)})
    quantity = Quantity(parts[0] if formula == slot(0) else Combination(formula, tuple(parts)))
    return with_reading(quantity, Step(READ_AS, None, (given or JointNormal()).with_nodes(expr)))


def is_plain_callable(source: object) -> TypeGuard[Callable[..., Any]]:
    """Whether `source` is a Python function, and not a symbolic one."""
    is_symbolic = isinstance(source, sympy.Basic | sympy.FunctionClass) or hasattr(
        source, "_sympy_"
    )
    return callable(source) and not is_symbolic


@dataclass(frozen=True)
class GaussianMean(Definition):
    """E[integrand]. New values are put into the integrand, so special cases are derived anew."""

    integrand: sympy.Expr
    variables: tuple[sympy.Symbol, ...] = (Z,)
    covariance: sympy.ImmutableMatrix = _STANDARD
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
        from theorykit.gaussian.sampling import simulation_of

        return simulation_of(self.integrand, self.variables, self.covariance)

    def label(self) -> Label:
        return self.known_as

    def steps(self) -> tuple[Step, ...]:
        numerical = Step("no rule applies; integrated numerically", None, self.expr)
        _, derivation = rules.closed_form(self.integrand, self.variables, self.covariance)
        return derivation or (numerical,)
