"""Distribution, the one type for a spectrum, a prior or a noise."""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from theorykit import limits
from theorykit.definitions.definition import Definition, Values, put_values
from theorykit.display.console import printable
from theorykit.display.latex import latex
from theorykit.display.lines import CELL, in_notebook, stacked
from theorykit.display.steps import READ_AS, Step
from theorykit.display.text import text_in_math
from theorykit.distributions import validity
from theorykit.distributions.components import Atoms, Component, Density, Normal, U
from theorykit.distributions.node import LawMean, bound_mean, mixture_mean
from theorykit.distributions.shares import Requirement, merged, share_requirements
from theorykit.distributions.showing import described
from theorykit.errors import DivergenceError, InputError, SuggestsAttributes
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.symbols import names_in, substitute, symbol
from theorykit.means.averages import JointNormal
from theorykit.means.law import names_from
from theorykit.montecarlo.simulator import Simulation, Simulator
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.means import DiscreteMean, Mean
from theorykit.numerics.nodes import with_nodes_hidden
from theorykit.quantity.core import Quantity, with_reading
from theorykit.reading.numbers import exact, substitution
from theorykit.reading.reader import read_formula

_USUAL_NAMES = {1: ("t", "x", "z"), 2: ("x y", "u v", "t1 t2", "x1 x2", "z1 z2")}
_DRAWS, _STRATA = 10, 2_048
_MOST_DRAWS = 10_000_000


class ProbabilityLaw(SuggestsAttributes, ABC):
    """What `tk.distribution` gives. These members are the public ones of a Distribution."""

    @property
    @abstractmethod
    def parameters(self) -> tuple[str, ...]:
        """The names that still need values, sorted."""

    @abstractmethod
    def apply(self, formula: object, *, variable: object = None) -> ProbabilityLaw:
        """The law of a function of it. `variable` is as in `expect`.

        Examples
        --------
        >>> tk.distribution({1: "1/4", 4: "3/4"}).apply("1/t")
        Distribution: 1/4 at 1, 3/4 at 1/4
        """

    @abstractmethod
    def expect(self, formula: object, *, variable: object = None) -> Quantity:
        """The mean of a function of it: exact where that is easy, and else to any digits.

        The random name is `variable`; or the only name; or t, x or z. Other names are parameters.
        For pairs, `variable` lists two names, and may be left out for x and y.

        Examples
        --------
        >>> laplace = tk.distribution(density="exp(-abs(t))", support=("-oo", "oo"))
        >>> laplace.expect("t^2").expr
        2
        >>> laplace.expect("1/(1 + t^2)").evalf(20)
        0.62144962423581335764
        """

    @abstractmethod
    def subs(self, /, *values: object, **keywords: object) -> ProbabilityLaw:
        """Give its parameters values, as keywords or in a mapping.

        Examples
        --------
        >>> tk.distribution({0: "1 - r", 1: "r"}).subs(r="1/4")
        Distribution: 3/4 at 0, 1/4 at 1
        """

    @abstractmethod
    def sample(self, rng: Any, size: int) -> Array:
        """`size` independent draws, as floats. A law of pairs gives a row for each draw.

        Examples
        --------
        >>> tk.distribution("normal").sample(0, 5).shape
        (5,)
        """


@dataclass(frozen=True, repr=False)
class Distribution(ProbabilityLaw):
    """The law of a number, or of a few numbers that are drawn together. See `tk.distribution`."""

    # (component, share) pairs.
    _parts: sympy.Tuple

    @staticmethod
    def _of(component: Component) -> Distribution:
        return Distribution(sympy.Tuple((component, 1)))

    @property
    def parameters(self) -> tuple[str, ...]:
        return names_in(self._parts)

    def apply(self, formula: object, *, variable: object = None) -> Distribution:
        expr, variables = function_of(formula, variable, self.dimension, self.parameters)
        return self.pushed(sympy.Tuple(expr), variables)

    def expect(self, formula: object, *, variable: object = None) -> Quantity:
        expr, variables = function_of(formula, variable, self.dimension, self.parameters)
        shown = Step(READ_AS, None, LawMean(expr, sympy.Tuple(*variables), self._parts))
        return with_reading(Quantity(_MeanOver(self, expr, variables)), shown)

    def subs(self, /, *values: object, **keywords: object) -> Distribution:
        named = substitution(values, keywords)
        if unknown := set(named) - set(self.parameters):
            raise InputError(f"{min(unknown)} is not a parameter of this distribution.")
        return self.with_values({name: exact(x, name) for name, x in named.items()})

    def sample(self, rng: Any, size: int) -> Array:
        shape = [limits.whole_number(x, "size") for x in np.ravel(np.array(size, dtype=object))]
        limits.whole_number(math.prod(shape), "size", most=_MOST_DRAWS)
        try:
            generator = np.random.default_rng(rng)
        except (TypeError, ValueError):
            raise InputError(
                f"rng must be a whole number from 0 up, a NumPy Generator or None, not {rng!r}."
            ) from None
        return self.at_levels(generator.random(shape))

    # The rest serves theorykit's own solvers and simulators.

    @property
    def components(self) -> tuple[tuple[Component, Expr], ...]:
        """The (component, share) pairs of the mixture."""
        return tuple(map(tuple, self._parts))  # type: ignore[arg-type]

    @property
    def dimension(self) -> int:
        return self._parts[0][0].dimension

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        return self._parts.free_symbols

    @property
    def pairs(self) -> sympy.Tuple | None:
        """The (Tuple of values, share) pairs in order, if it has only exact atoms."""
        if not all(isinstance(component, Atoms) for component, _ in self._parts):
            return None
        return sympy.Tuple(*((x, share * s) for c, share in self._parts for x, s in c.pairs))

    def mean_of(self, integrand: Expr, variables: sympy.Symbol | Sequence[sympy.Symbol]) -> Expr:
        """The mean, not yet evaluated. A normal component gives a Gaussian mean of its own."""
        if self.pairs is not None:
            return self.whole_mean(integrand, variables)
        listed = self._one_for_each(variables)
        if len(self._parts) == 1 or self._parts.has(Normal):
            return mixture_mean(self._parts, integrand, listed)
        return bound_mean(self._parts, integrand, listed)

    def whole_mean(self, integrand: Expr, variables: sympy.Symbol | Sequence[sympy.Symbol]) -> Mean:
        """The mean as one object, in these very variables."""
        if (pairs := self.pairs) is not None:
            return DiscreteMean(integrand, self._one_for_each(variables), merged(pairs))
        return LawMean(integrand, self._one_for_each(variables), self._parts)

    def _one_for_each(self, variables: sympy.Symbol | Sequence[sympy.Symbol]) -> sympy.Tuple:
        listed = [variables] if isinstance(variables, sympy.Symbol) else variables
        if len(listed) != self.dimension:
            raise InputError(
                f"The distribution of {', '.join(x.name for x in listed)} draws {self.dimension} "
                "at a time. Give one name for each number that it draws."
            )
        return sympy.Tuple(*listed)

    def pushed(self, formulas: sympy.Tuple, variables: Sequence[sympy.Symbol]) -> Distribution:
        """The joint law of several formulas of it."""
        parts = ((component.pushed(formulas, variables), share) for component, share in self._parts)
        return Distribution(validity.checked(sympy.Tuple(*parts)))

    def with_values(self, values: Values) -> Distribution:
        """With some of its parameters replaced. Other names in `values` are ignored."""
        if values.keys().isdisjoint(self.parameters):
            return self
        return Distribution(validity.checked(put_values(self._parts, values)))

    def requirements(self) -> Iterator[Requirement]:
        """What can be asked of its symbolic shares only when they get values."""
        yield from share_requirements(self._parts)
        for atoms in sympy.ordered(self._parts.atoms(Atoms)):
            yield from share_requirements(atoms.pairs)
        for density in sympy.ordered(self._parts.atoms(Density)):
            for length in (x for x in density.lengths if x.free_symbols):
                yield Requirement(length, f"The length {length} of the support", strict=True)

    def below(self, x: Expr) -> Expr | None:
        """P(X < x), if a formula is known."""
        terms = [(component.below(x), share) for component, share in self._parts]
        return None if any(p is None for p, _ in terms) else sympy.Add(*(p * s for p, s in terms))

    def ends(self) -> tuple[Expr, Expr] | None:
        """The least and the greatest value, which may be infinite; None if they are not known."""
        found = [validity.extremes(component) for component, _ in self._parts]
        return (
            None if None in found else validity.outermost([x for ends in found for x in ends or ()])
        )

    def at_levels(self, levels: Array) -> Array:
        """Draws made from numbers in (0, 1). Listed values keep their order as the level rises."""
        if self.parameters:
            raise InputError(f"A sample needs a value for {self.parameters[0]}. Use subs().")
        levels = np.asarray(levels, dtype=float)
        shares = np.array([float(share) for _, share in self._parts])
        ends, values = np.cumsum(shares), np.empty((self.dimension, *levels.shape))
        chosen = np.searchsorted(ends[:-1], levels)
        for index, (component, _) in enumerate(self._parts):
            own = (levels[chosen == index] - (ends[index] - shares[index])) / shares[index]
            values[:, chosen == index] = component.at_levels(np.clip(own, 1e-17, 1 - 1e-16))
        return values[0] if self.dimension == 1 else np.moveaxis(values, 0, -1)

    def _described(self, write: Callable[[Any], str], words: Callable[[str], str]) -> str:
        return words("Distribution: ") + described(self._parts, write, words)

    @printable
    def __repr__(self) -> str:
        return self._described(str, str)

    def _repr_latex_(self) -> str:
        return in_notebook(stacked([self._described(latex, text_in_math)], CELL))

    def _in_words(self) -> str:
        """For the display of a model that has it as a parameter."""
        return described(self._parts, latex, text_in_math)

    def _latex(self, printer: object) -> str:
        return stacked([self._described(latex, text_in_math)])


def function_of(
    formula: object,
    variable: object,
    count: int = 1,
    parameters: Sequence[str] = (),
    usual: Sequence[str] = (),
) -> tuple[Expr, tuple[sympy.Symbol, ...]]:
    """A typed function of `count` numbers, and its variables, which are none of `parameters`."""
    expr = JointNormal().with_nodes(read_formula(formula, averages=True))
    names = [name for name in names_in(expr) if name not in parameters]
    if variable is not None:
        chosen = names_from(variable, "variable")
        if len(set(chosen)) != count or len(chosen) != count:
            raise InputError(f"variable must list {count} different name{'s' * (count > 1)}.")
        if clash := set(chosen) & set(parameters):
            raise InputError(f"{min(clash)} is a parameter of the distribution. Use another name.")
    elif not names:
        chosen = tuple(f"t{k}'" for k in range(count))
    elif len(names) == count == 1:
        chosen = tuple(names)
    else:
        groups = [group.split() for group in usual or _USUAL_NAMES.get(count, ())]
        if len(fitting := [group for group in groups if set(group) & set(names)]) != 1:
            example = repr(names[0]) if count == 1 else str([*names, "t", "s"][:count])
            raise InputError(
                f"The formula has the names {', '.join(names)}, and it is unclear what is random. "
                f"Say so, as in variable={example}."
            )
        chosen = tuple(fitting[0])
    variables = tuple(map(symbol, chosen))
    return substitute(expr, dict(zip(chosen, variables, strict=True))), variables


def with_parameters(integrand: Expr, variables: Sequence[sympy.Symbol], values: Values) -> Expr:
    """`integrand` with values for some of its parameters, which cannot hold what is random."""
    for name, value in values.items():
        if clash := {x.name for x in variables}.intersection(names_in(value)):
            raise InputError(f"The value of {name} cannot hold {min(clash)}, which is random here.")
        if value.is_infinite:
            raise InputError(f"{name} must be finite. For a limit use limit('{name}', '{value}').")
    return put_values(integrand, values)


def finite_mean(law: Distribution, integrand: Expr, variables: Sequence[sympy.Symbol]) -> Expr:
    """The mean, in closed form where there is one. It is refused if it is seen not to exist."""
    mean = law.mean_of(integrand, variables).doit()
    shown = integrand.xreplace({x: symbol(x.name) for x in variables})
    if with_nodes_hidden(mean)[0].has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo):
        raise DivergenceError(
            f"{shown} has no finite mean: it is not finite at an atom. Truncate or regularise it."
        )
    if mean.has(sympy.I) or mean.is_extended_real is False:
        raise InputError(f"{shown} is not real at an atom of the distribution. Use abs().")
    for node in mean.atoms(LawMean):
        node.require_finite()
    return mean


@dataclass(frozen=True)
class _MeanOver(Definition):
    law: Distribution
    integrand: Expr
    variables: tuple[sympy.Symbol, ...]

    def derive(self) -> Expr:
        return finite_mean(self.law, self.integrand, self.variables)

    def parameters(self) -> tuple[str, ...]:
        own = set(names_in(self.integrand)) - {x.name for x in self.variables}
        return tuple(sorted(own | set(self.law.parameters)))

    def with_values(self, values: Values) -> Definition:
        integrand = with_parameters(self.integrand, self.variables, values)
        return _MeanOver(self.law.with_values(values), integrand, self.variables)

    def array_function(self) -> Callable[..., Any]:
        rules = [
            (rule, NumpyForm(rule.expr, self.parameters())) for rule in self.law.requirements()
        ]
        densities = [
            validity.lowest_weight(component, self.parameters())
            for component, _ in self.law.components
            if isinstance(component, Density) and component.weight.free_symbols - {U}
            if not component.weight.is_nonnegative
        ]
        return functools.partial(_where_required, super().array_function(), rules, densities)

    def simulation(self) -> Simulation:
        function = NumpyForm(self.integrand, [x.name for x in self.variables])
        trial = functools.partial(_sample_means, self.law, function)
        return Simulator(trial, "draws from the distribution")


def _where_required(
    function: Callable[..., Any],
    rules: list[tuple[Requirement, NumpyForm]],
    densities: list[Callable[..., float]],
    *arrays: Any,
) -> Any:
    if (lowest := min((weight(*arrays) for weight in densities), default=0)) < 0:
        raise InputError(f"A density must not be negative, but these values make it {lowest:g}.")
    for rule, form in rules:
        values = form(*arrays)
        if np.any(values <= 0 if rule.strict else values < 0):
            raise InputError(f"{rule.rule}, but is {np.min(values):g}.")
    return function(*arrays)


def _sample_means(law: Distribution, function: NumpyForm, rng: np.random.Generator) -> Array:
    """Means of stratified samples. The levels crowd at both ends, with weights that undo this."""
    angles = np.pi / 2 * (np.arange(_STRATA) + rng.random((_DRAWS, _STRATA))) / _STRATA
    draws = law.at_levels(np.sin(angles) ** 2)
    values = function(*([draws] if law.dimension == 1 else np.moveaxis(draws, -1, 0)))
    return (values * np.pi / 2 * np.sin(2 * angles)).mean(axis=1)
