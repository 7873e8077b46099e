"""Hermite series in several independent standard normal variables."""

from __future__ import annotations

import dataclasses
import itertools
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import sympy

from theorykit import limits
from theorykit.definitions.definition import Definition, Label, Values
from theorykit.definitions.derived import Combination, slot
from theorykit.definitions.slopes import close_nodes
from theorykit.display.console import printable
from theorykit.display.latex import latex
from theorykit.display.lines import CELL, in_notebook, stacked, where_list
from theorykit.display.steps import READ_AS, Step
from theorykit.errors import ConvergenceError, InputError, SuggestsAttributes
from theorykit.formulas.structure import Variables
from theorykit.formulas.symbols import Z, names_in, substitute
from theorykit.gaussian.expectation import is_plain_callable
from theorykit.gaussian.hermite import showing
from theorykit.gaussian.hermite.expansion import expansion_of
from theorykit.gaussian.hermite.generating import Smoothed, generating_function, moment, terms_of
from theorykit.gaussian.hermite.leading import probes
from theorykit.gaussian.hermite.polynomials import Orthonormal
from theorykit.means import law
from theorykit.means.averages import JointNormal
from theorykit.means.definition import GaussianMean
from theorykit.montecarlo.simulator import Simulation
from theorykit.numerics.evaluate import is_proved_zero
from theorykit.quantity.core import Quantity, with_reading
from theorykit.reading.catalogue import orthonormal_hermite
from theorykit.reading.numbers import exact, named_values
from theorykit.reading.reader import read_formula

Degrees = tuple[int, ...]

HIGHEST_JOINT_DEGREE = 200
_NUMBERED = re.compile(r"z_?(\d+)")
_SHOWN_TERMS, _SHOWN_OF_A_POLYNOMIAL, _SEARCHED = 4, 12, 60


@dataclass(frozen=True)
class JointLink:
    """A function of several independent standard normal `variables`."""

    expr: sympy.Expr
    variables: Variables
    name: str = field(compare=False)

    def mean_of(self, expr: sympy.Expr) -> GaussianMean:
        return GaussianMean(expr, self.variables, sympy.ImmutableMatrix.eye(len(self.variables)))

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.mean_of(self.expr).parameters()

    def subs(self, values: Mapping[Any, object] | None = None, /, **keywords: object) -> JointLink:
        given = {name: exact(x, name) for name, x in named_values(values, keywords).items()}
        if unknown := set(given) - set(self.parameters):
            raise InputError(f"{min(unknown)} is not a parameter of {self.name}.")
        expr = self.mean_of(self.expr).with_values(given).integrand  # type: ignore[attr-defined]
        shown = "".join(f" at {name} = {value}" for name, value in given.items())
        return JointLink(expr, self.variables, self.name + shown)

    @property
    def polynomial(self) -> dict[Degrees, sympy.Expr] | None:
        """Its coefficients on the monic He_α, if it is written as a polynomial."""
        generating = generating_function(self.expr, self.variables)
        return None if generating.has(Smoothed) else terms_of(generating, self.variables)

    @property
    def degree(self) -> int | float:
        if (terms := self.polynomial) is not None:
            return max((sum(k) for k, x in terms.items() if not is_proved_zero(x)), default=0)
        # On a line it is a function of one variable, for which hidden polynomials are detected.
        slopes, offsets = itertools.islice(probes(sympy.Tuple(*self.variables)), 2)
        line = {x: slopes[x] * Z / 16 + offsets[x] / 16 for x in self.variables}
        if "z" not in self.parameters and expansion_of(self.expr.xreplace(line)).degree == math.inf:
            return math.inf
        raise ConvergenceError(f"Whether {self.name} is a polynomial was not decided. Simplify it.")


def read_joint_link(
    function: object, variable: object, positive: object, *, least: int = 2
) -> JointLink | None:
    """The link, if it has at least `least` variables: those named, or else z1, z2, …."""
    names = () if variable is None else law.names_from(variable, "variable")
    if (variable is not None and len(names) < 2) or is_plain_callable(function):
        return None
    try:
        expr = read_formula(function, averages=True)
    except InputError:
        if names:
            raise
        return None  # It may be something that only a function of one variable can be.
    if not names:
        found = [match for name in names_in(expr) if (match := _NUMBERED.fullmatch(name))]
        names = tuple(match[0] for match in sorted(found, key=lambda match: int(match[1])))
        if len(names) < least or {"z", "Z"} & set(names_in(expr)):
            return None
    variables = law.random_variables(expr, names, is_pair=False)
    expr = substitute(close_nodes(JointNormal().with_nodes(expr)), {x.name: x for x in variables})
    if expr.has(sympy.I, sympy.nan, sympy.zoo):
        raise InputError(f"A link must be real and finite, but {expr} is not.")
    name = " ".join(function.split()) if isinstance(function, str) else str(expr)
    marked = JointLink(expr, variables, name).mean_of(expr).assuming_positive(positive)
    return JointLink(marked.integrand, variables, name)


@dataclass(frozen=True)
class JointCoefficient(Definition):
    """E[f h_α], or the coefficient of the monic He_α."""

    link: JointLink
    degrees: Degrees
    is_monic: bool = False

    def _norm(self) -> sympy.Expr:
        return sympy.sqrt(math.prod(map(math.factorial, self.degrees)))

    def derive(self) -> sympy.Expr:
        value = moment(self.link.expr, self.link.variables, self.degrees)
        return value / self._norm() ** (1 + self.is_monic)

    def parameters(self) -> tuple[str, ...]:
        return self.link.parameters

    def with_values(self, values: Values) -> Definition:
        return dataclasses.replace(self, link=self.link.subs(values))

    def simulation(self) -> Simulation:
        polynomial = sympy.Mul(*map(Orthonormal, self.degrees, self.link.variables))
        weighted = self.link.expr * polynomial / self._norm() ** int(self.is_monic)
        return self.link.mean_of(weighted).simulation()

    def label(self) -> Label:
        letter, index = "ca"[self.is_monic], ",".join(map(str, self.degrees))
        return Label(f"{letter}[{index}]", f"{letter}_{{{index}}}")


@dataclass(frozen=True, repr=False)
class JointSeries(SuggestsAttributes):
    """The Hermite series of a function of several variables. Get one from `tk.hermite`.

    ``h[1, 2]`` is the coefficient of h_1(z1) h_2(z2), a Quantity. The degree of a term is the sum
    of its indices.

    Examples
    --------
    >>> h = tk.hermite("z1*z2^2", variable=["z1", "z2"])
    >>> h
    h1(z1) + sqrt(2)*h1(z1)*h2(z2)
    >>> h.above(1).squared_norm.expr
    2
    """

    _link: JointLink
    _is_monic: bool = False
    # A projection keeps the degrees from _start up to, but not including, _stop.
    _start: int = 0
    _stop: int | None = None

    __iter__ = None  # Otherwise Python would iterate through __getitem__.

    def __post_init__(self) -> None:
        generating_function(self._link.expr, self._link.variables)  # It refuses E f² = ∞.

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of the variables, in the order of the indices."""
        return tuple(x.name for x in self._link.variables)

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names that still need values, sorted."""
        return self._link.parameters

    def __getitem__(self, degrees: Degrees) -> Quantity:
        if not isinstance(degrees, tuple | list) or len(degrees) != len(self.variables):
            example = ", ".join(["1", *"0" * (len(self.variables) - 1)])
            raise InputError(
                f"Give one degree for each of {', '.join(self.variables)}, as in h[{example}]."
            )
        degrees, link = tuple(map(_degree, degrees)), self._link
        _degree(sum(degrees))
        as_read = Step(READ_AS, sympy.Function("f")(*link.variables), link.expr)
        if not self._keeps(degrees):
            link = dataclasses.replace(link, expr=sympy.S.Zero)
        return with_reading(JointCoefficient(link, degrees, self._is_monic), as_read)

    def _keeps(self, degrees: Degrees) -> bool:
        return self._start <= sum(degrees) and (self._stop is None or sum(degrees) < self._stop)

    def _indices(self, start: int, stop: int) -> Iterator[Degrees]:
        places = range(len(self.variables))
        for total in range(start, stop):
            for chosen in itertools.combinations_with_replacement(places, total):
                yield tuple(map(chosen.count, places))

    def _few_indices(self, start: int, stop: int) -> list[Degrees]:
        most = limits.HERMITE_COEFFICIENTS
        indices = list(itertools.islice(self._indices(start, stop), most + 1))
        limits.whole_number(len(indices), "The number of coefficients", most=most)
        return indices

    def coefficients(self, n: int, *, digits: int = 15) -> dict[Degrees, sympy.Float]:
        """The coefficients of degrees 0 to n − 1 by their indices, each to `digits` digits."""
        return {k: self[k].evalf(digits) for k in self._few_indices(0, _degree(n))}

    @property
    def degree(self) -> int | float:
        """The highest degree with a coefficient other than 0; `math.inf` if there is none such."""
        return dataclasses.replace(self._link, expr=self.expr).degree

    def subs(
        self, values: Mapping[Any, object] | None = None, /, **keywords: object
    ) -> JointSeries:
        """Give parameters values, as keywords or in a mapping."""
        return dataclasses.replace(self, _link=self._link.subs(values, **keywords))

    @property
    def monic(self) -> JointSeries:
        """The series in products of the monic polynomials He_k."""
        return dataclasses.replace(self, _is_monic=True)

    def up_to(self, degree: int) -> JointSeries:
        """The projection on the polynomials of at most this degree."""
        stop = _degree(degree) + 1
        return dataclasses.replace(self, _stop=min(stop, self._stop or stop))

    def above(self, degree: int) -> JointSeries:
        """What is left without the projection `up_to(degree)`."""
        return dataclasses.replace(self, _start=max(_degree(degree) + 1, self._start))

    def _listed(self) -> list[JointCoefficient]:
        """The terms that are kept, if they are finitely many, and else those that are not."""
        ends = (0, self._start) if self._stop is None else (self._start, self._stop)
        every = (JointCoefficient(self._link, k) for k in self._few_indices(*ends))
        return [coefficient for coefficient in every if coefficient.expr != 0]

    @property
    def expr(self) -> sympy.Expr:
        """The function that the series sums to."""
        names = self._link.variables
        terms = (
            c.expr * sympy.Mul(*map(orthonormal_hermite, c.degrees, names)) for c in self._listed()
        )
        return self._link.expr - sympy.Add(*terms) if self._stop is None else sympy.Add(*terms)

    @property
    def squared_norm(self) -> Quantity:
        """E f², which is the sum of the squares of the orthonormal coefficients."""
        parts: list[Definition] = [*self._listed()]
        formula = sympy.Add(*(slot(index) ** 2 for index in range(len(parts))))
        if self._stop is None:
            formula = slot(len(parts)) - formula
            parts.append(self._link.mean_of(self._link.expr**2))
        parts = parts or [GaussianMean(sympy.S.Zero)]
        return Quantity(Combination(formula, tuple(parts), Label("squared norm", r"\|f\|^2")))

    @property
    def norm(self) -> Quantity:
        """√(E f²)."""
        square = self.squared_norm._definition
        return Quantity(Combination(sympy.sqrt(slot(0)), (square,), Label("norm", r"\|f\|")))

    def _sympy_(self) -> sympy.Expr:
        return self.expr

    def _shown(self, polynomial: str) -> tuple[list[tuple[sympy.Expr, list[str]]], bool]:
        """The first terms, each as a number and its polynomials, and whether they are all."""
        if (terms := self._link.polynomial) is not None:
            indices = sorted(filter(self._keeps, terms), key=lambda k: (sum(k), [-n for n in k]))
            most, is_whole = _SHOWN_OF_A_POLYNOMIAL, True
        else:
            every = self._indices(self._start, self._stop or HIGHEST_JOINT_DEGREE)
            indices = list(itertools.islice(every, _SEARCHED))
            most, is_whole = _SHOWN_TERMS, len(indices) < _SEARCHED
        shown: list[tuple[sympy.Expr, list[str]]] = []
        for degrees in indices:
            if len(shown) == most:
                return shown, False
            value = showing.short_value(JointCoefficient(self._link, degrees, self._is_monic))
            pairs = zip(degrees, self._link.variables, strict=True)
            factors = [polynomial.format(k=k, name=x, latex=latex(x)) for k, x in pairs if k]
            shown += [] if value.is_zero else [(value, factors)]
        return shown, is_whole

    @printable
    def __repr__(self) -> str:
        return showing.as_text(*self._shown(("He" if self._is_monic else "h") + "{k}({name})"))

    def to_latex(self) -> str:
        """Its first terms as a paper prints them, for math mode, with the basis.

        Examples
        --------
        >>> "h_{1}" in tk.hermite("z1*z2", variable=["z1", "z2"]).to_latex()
        True
        """
        return stacked(
            [self._latex(None), *where_list(showing.basis("" if self._is_monic else "h"))]
        )

    def _latex(self, printer: Any) -> str:
        letter = r"\mathrm{{He}}" if self._is_monic else "h"
        return showing.as_latex(*self._shown(letter + "_{{{k}}}({latex})"))

    def _repr_latex_(self) -> str:
        return in_notebook(stacked([self._latex(None)], CELL))


def _degree(k: object) -> int:
    return limits.whole_number(k, "A degree", most=HIGHEST_JOINT_DEGREE)
