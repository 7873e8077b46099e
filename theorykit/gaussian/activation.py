"""Activation functions, and the Gaussian moments that the theory sees of them."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import sympy

from theorykit.definitions.definition import Label, put_values
from theorykit.definitions.derived import Combination, slot
from theorykit.definitions.slopes import close_nodes
from theorykit.display import plotting
from theorykit.display.console import printable
from theorykit.display.latex import latex, latex_inside
from theorykit.display.steps import function_as_read
from theorykit.errors import InputError, SuggestsAttributes
from theorykit.formulas.calculus import pointwise_derivative
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.symbols import Z, names_in, spelled, substitute
from theorykit.gaussian.expectation import is_plain_callable
from theorykit.means.averages import JointNormal
from theorykit.means.definition import GaussianMean
from theorykit.numerics.checked_form import CheckedForm
from theorykit.numerics.evaluate import missing_values, sign_of
from theorykit.quantity.core import Quantity, with_reading
from theorykit.reading.averages import Average
from theorykit.reading.numbers import exact, real_array, substitution
from theorykit.reading.reader import read_function

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def activation(function: object, *, variable: object = None) -> Activation:
    """A function of one variable, from a name, a typed or LaTeX formula, or SymPy.

    Parameters
    ----------
    function : str, SymPy expression or Activation
        A name of the catalogue ("relu", "gelu", "He3", …) or a formula. Text is parsed, never
        executed.
    variable : str, optional
        The name of the variable. The default is z, or else the formula's only name. Other names
        are parameters.

    Examples
    --------
    >>> f = tk.activation("softplus")
    >>> f.expr
    log(exp(z) + 1)
    >>> f.mu1.expr
    1/2
    >>> tk.activation(r"\\frac{x}{1 + |x|}")([1, 3])
    array([0.5 , 0.75])
    """
    if isinstance(function, Activation):
        return function
    if is_plain_callable(function):
        raise InputError(
            "A Python function cannot give exact moments. Give its name or formula as text, "
            "such as 'tanh' or 'max(0, z)'."
        )
    name = None if variable is None else spelled(variable)
    expr = read_function(function, variable=name, averages=True)
    if expr.has(Average):
        expr = close_nodes(JointNormal().with_nodes(expr))
    if expr.has(sympy.I):
        raise InputError(f"An activation must be real, but {expr} is not.")
    return Activation(expr, " ".join(function.split()) if isinstance(function, str) else str(expr))


@dataclass(frozen=True, repr=False)
class Activation(SuggestsAttributes):
    """A function σ(z). Get one from `tk.activation`; call it on arrays, or on SymPy expressions.

    With z ~ N(0, 1), σ(z) = μ0 + μ1 z + σ⊥(z) and μ2² = E σ⊥(z)², as in Ba et al. (2022).

    Attributes
    ----------
    expr : sympy.Expr
        The formula, in the real symbol z.
    name : str
        What it was called.

    Examples
    --------
    >>> tk.activation("relu").mu2.evalf(10)
    0.3014051375
    """

    expr: sympy.Expr
    name: str = field(compare=False)

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names other than z, sorted."""
        return tuple(name for name in names_in(self.expr) if name != "z")

    @property
    def mu0(self) -> Quantity:
        """The mean, μ0 = E σ(z)."""
        return self._shown_with(Quantity(self._moments[0]))

    @property
    def mu1(self) -> Quantity:
        """The linear coefficient, μ1 = E[z σ(z)]."""
        return self._shown_with(Quantity(self._moments[1]))

    @functools.cached_property
    def mu2(self) -> Quantity:
        """The norm of the whole nonlinear part, μ2 = √(Var σ(z) − μ1²); not a coefficient."""
        mu0, mu1, second_moment = map(slot, range(3))
        formula = sympy.sqrt(second_moment - mu0**2 - mu1**2)
        mu2 = Combination(formula, self._moments, Label("mu2", r"\mu_2"))
        return self._shown_with(Quantity(mu2))

    def _shown_with(self, moment: Quantity) -> Quantity:
        return with_reading(moment, function_as_read("sigma", self.expr))

    @functools.cached_property
    def _moments(self) -> tuple[GaussianMean, GaussianMean, GaussianMean]:
        return (
            GaussianMean(self.expr, known_as=Label("mu0", r"\mu_0")),
            GaussianMean(Z * self.expr, known_as=Label("mu1", r"\mu_1")),
            GaussianMean(self.expr**2),
        )

    def centered(self) -> Activation:
        """σ − μ0, which has mean 0."""
        mu0 = self.mu0.expr
        return self if mu0 == 0 else Activation(self.expr - mu0, f"centred {self.name}")

    def standardized(self) -> Activation:
        """(σ − μ0)/√Var σ, which has mean 0 and variance 1."""
        mu0, _, second_moment = (moment.expr for moment in self._moments)
        variance = second_moment - mu0**2
        if not variance.free_symbols and sign_of(variance) == 0:
            raise InputError(f"{self.name} is constant, so it cannot be given variance 1.")
        return Activation((self.expr - mu0) / sympy.sqrt(variance), f"standardized {self.name}")

    def derivative(self) -> Activation:
        """σ′ between the jumps, as automatic differentiation gives it: that of step is 0."""
        return Activation(pointwise_derivative(self.expr, Z), f"derivative of {self.name}")

    def subs(self, /, *values: object, **keywords: object) -> Activation:
        """Give parameters values, as keywords or in a mapping."""
        given = {name: exact(x, name) for name, x in substitution(values, keywords).items()}
        if unknown := set(given) - set(self.parameters):
            raise InputError(f"{min(unknown)} is not a parameter of {self.name}.")
        shown = ", ".join(f"{name} = {value}" for name, value in given.items())
        return (
            Activation(put_values(self.expr, given), f"{self.name} at {shown}") if given else self
        )

    def to_numpy(self) -> Callable[[Any], Any]:
        """A picklable float64 function of arrays, which keeps about 10 digits in its tails."""
        return self._numpy_form

    @functools.cached_property
    def _numpy_form(self) -> NumpyForm:
        if self.parameters:
            raise missing_values(self.parameters)
        return CheckedForm(self.expr, ("z",))

    def __call__(self, z: Any) -> Any:
        if isinstance(z, sympy.Basic | str | Quantity):
            return substitute(self.expr, {"z": exact(z, "z")})
        return self._numpy_form(real_array(z, "z"))

    def plot(self, ax: Axes | None = None, *, limits: tuple[float, float] = (-4, 4)) -> Axes:
        """Draw the function between `limits`, and return the Axes."""
        ax = plotting.axes(ax)
        z = plotting.points(limits, 801)
        label = plotting.plain(self.name)
        if re.search(r"[\\^*/]", self.name):
            label = plotting.math(latex(self.expr), otherwise=self.name)
        ax.plot(z, self(z), color=plotting.next_color(ax), label=label)
        ax.set(xlabel="$z$", ylabel=r"$\sigma(z)$")
        ax.legend(frameon=False)
        return ax

    def _sympy_(self) -> sympy.Expr:
        return self.expr

    def _latex(self, printer: Any) -> str:
        return latex_inside(self.expr, printer)

    @printable
    def __repr__(self) -> str:
        return f"Activation({self.expr})"

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle \sigma(z) = {latex(self.expr)}$"
