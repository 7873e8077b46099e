"""A Gaussian expectation that has no closed form, as a part of a SymPy expression."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy

from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.numpy_form import EstimatingForm
from theorykit.means import integration
from theorykit.means.smoothness import OneSidedMean
from theorykit.means.weak_derivative import weak_derivative
from theorykit.numerics.nodes import Node, outermost_nodes
from theorykit.numerics.precision import FLOAT_DIGITS, Approximation

# In three or four variables, more digits are slow or out of reach.
_DIGITS_IN_SPACE = 10


class GaussianIntegral(Node):
    """E[integrand], for centred Gaussian `variables` with this `covariance` (default: identity).

    The rules leave this where they find no closed form. Users get its subclass `Expectation`.
    """

    is_real = True

    def __new__(
        cls, integrand: sympy.Expr, variables: Sequence[sympy.Symbol], covariance: Any = None
    ) -> GaussianIntegral:
        covariance = sympy.eye(len(variables)) if covariance is None else covariance
        covariance = sympy.ImmutableMatrix(covariance)
        # Equal integrals get equal bound variables, which differ from those of any inside.
        inner = (
            v.dummy_index for node in integrand.atoms(GaussianIntegral) for v in node.variables
        )
        depth = 1 + max(inner, default=0)
        taken = {s.name for s in integrand.free_symbols - set(variables) | covariance.free_symbols}
        bound = {}
        for variable in variables:
            name = variable.name
            while name in taken:
                name += "'"
            taken.add(name)
            bound[variable] = sympy.Dummy(name, dummy_index=depth, real=True)
        arguments = integrand.xreplace(bound), sympy.Tuple(*bound.values()), covariance
        return super().__new__(cls, *arguments)

    @property
    def integrand(self) -> sympy.Expr:
        return self.args[0]

    @property
    def variables(self) -> tuple[sympy.Symbol, ...]:
        return tuple(self.args[1])

    @property
    def covariance(self) -> sympy.ImmutableMatrix:
        return self.args[2]

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        return self.integrand.free_symbols - set(self.variables) | self.covariance.free_symbols

    def dimension(self) -> int:
        """The number of its variables, with those of the Gaussian means that depend on them."""
        inner = (x for x in outermost_nodes(self.integrand) if isinstance(x, GaussianIntegral))
        moving = (x.dimension() for x in inner if not x.free_symbols.isdisjoint(self.variables))
        return len(self.variables) + max(moving, default=0)

    def most_digits(self) -> int:
        if self.dimension() > 2:
            return _DIGITS_IN_SPACE
        # A steep nested mean has only float64 sums, and `float` must then make do with fewer.
        return FLOAT_DIGITS if self.dimension() > len(self.variables) else super().most_digits()

    def approximate(self, ctx: Context) -> Approximation:
        return integration.integrate(self.integrand, self.variables, self.covariance, ctx)

    def approximate_at(
        self, values: Mapping[sympy.Symbol, sympy.Expr], ctx: Context
    ) -> Approximation:
        found = integration.integrate_at(
            self.integrand, self.variables, self.covariance, values, ctx
        )
        # Only the rules can show that a mean is exactly 0.
        if found is None or (
            found.error and abs(found.value) <= found.error and 0 in values.values()
        ):
            return super().approximate_at(values, ctx)
        return found

    def array_form(self, names: tuple[str, ...]) -> integration.ArrayForm:
        law = self.integrand, self.variables, self.covariance
        return integration.ArrayForm(*law, names, super().array_form(names))

    def estimate_form(self, names: tuple[str, ...]) -> Callable[..., tuple[Any, Any]]:
        if self.integrand.has(sympy.DiracDelta) and not (closed := self.doit()).has(
            sympy.DiracDelta
        ):
            return functools.partial(EstimatingForm(closed, names).with_errors, are_rounded=False)
        return self.array_form(names).with_errors

    def doit(self, **hints: Any) -> sympy.Expr:
        return self

    def smooth_beside(self, name: str, point: sympy.Expr, side: int) -> sympy.Expr:
        parameter = next(free for free in self.free_symbols if free.name == name)
        approach = OneSidedMean(self.variables, self.covariance, parameter, point, side)
        integrand = approach.smooth_integrand(self.integrand)
        if integrand == self.integrand:
            return self
        return self.func(integrand, self.variables, self.covariance)

    def _eval_derivative(self, parameter: sympy.Symbol) -> sympy.Expr:
        """Differentiate under the integral, and in the covariance by Price's theorem."""
        terms = [weak_derivative(self.integrand, parameter, self.variables)]
        pairs = itertools.combinations_with_replacement(enumerate(self.variables), 2)
        for (i, first), (j, second) in pairs:
            if rate := self.covariance[i, j].diff(parameter):
                once = weak_derivative(self.integrand, first)
                terms.append(rate * weak_derivative(once, second) / (2 if i == j else 1))
        return self.func(sympy.Add(*terms), self.variables, self.covariance)

    def _with_plain_names(self) -> tuple[sympy.Expr, tuple[sympy.Symbol, ...]]:
        plain = {bound: sympy.Symbol(bound.name, real=True) for bound in self.variables}
        return self.integrand.xreplace(plain), tuple(plain.values())

    def _law(self, printer: Any, rho: str) -> str:
        """What the reader must be told of the covariance: nothing, for the identity."""
        matrix = self.covariance
        if matrix == sympy.eye(matrix.rows):
            return ""
        if matrix.rows == 2 and matrix[0, 0] == matrix[1, 1] == 1:
            is_named_rho = matrix[0, 1].is_Symbol and matrix[0, 1].name == "rho"
            return rho if is_named_rho else f"{rho}={printer._print(matrix[0, 1])}"
        return printer._print(matrix)

    def _sympystr(self, printer: Any) -> str:
        law = self._law(printer, "rho")
        return f"E[{printer._print(self._with_plain_names()[0])}{law and '; ' + law}]"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        law = self._law(printer, r"\rho")
        if self.covariance.free_symbols:  # Here ρ may be the name of something else.
            law = law.replace(r"\rho=", r"\operatorname{corr} = ", 1)
        inside = printer._print(self._with_plain_names()[0])
        power = f"^{{{exp}}}" if exp else ""
        return rf"\mathbb{{E}}{law and '_{' + law + '}'}\left[{inside}\right]{power}"
