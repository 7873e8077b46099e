"""The averages in a typed formula, as Gaussian expectations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import sympy

from theorykit.errors import InputError
from theorykit.formulas.symbols import symbol
from theorykit.means.mean import Expectation
from theorykit.reading.averages import Average, outermost_averages
from theorykit.reading.reader import only_variable


class JointNormal(NamedTuple):
    """The random variables that a caller has named, with their covariance."""

    variables: tuple[sympy.Symbol, ...] = ()
    covariance: sympy.ImmutableMatrix | None = None

    def of(self, average: Average) -> tuple[sympy.Expr, Sequence[sympy.Symbol], sympy.Matrix]:
        """The integrand of an average, its variables and their covariance."""
        integrand = self.with_nodes(average.integrand)
        own = average.variables or self.variables or (symbol(only_variable(integrand)),)
        covariance = sympy.eye(len(own))
        if self.covariance is not None and (shared := set(own) & set(self.variables)):
            given = [self.variables.index(x) for x in own if x in shared]
            outer = [k for k, x in enumerate(self.variables) if x not in own and integrand.has(x)]
            for i, j in ((i, j) for i in given for j in given):
                position = own.index(self.variables[i]), own.index(self.variables[j])
                covariance[position] = self.covariance[i, j]
            is_standard = covariance == sympy.eye(len(own))
            if any(self.covariance[i, j] != 0 for i in given for j in outer) or (
                average.is_standard and not is_standard
            ):
                raise InputError(
                    f"{average} takes its variables to be independent and standard, but rho or "
                    "covariance says otherwise. Write it as E[…] over all of them."
                )
        return integrand, own, sympy.ImmutableMatrix(covariance)

    def with_nodes(self, expr: sympy.Expr) -> sympy.Expr:
        """`expr` with an Expectation for each average."""
        return expr.xreplace({x: Expectation(*self.of(x)) for x in outermost_averages(expr)})
