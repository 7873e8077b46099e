"""Gaussian means of SymPy expressions: by the rules if they apply, and else as a node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sympy

from theorykit.caching import cached
from theorykit.errors import InputError, UnprovableError
from theorykit.formulas.symbols import Z
from theorykit.gaussian import integration, rules
from theorykit.gaussian.integration.growth import is_tame
from theorykit.gaussian.node import GaussianIntegral
from theorykit.numerics.nodes import depends_through_a_node, with_sums_written_out
from theorykit.proofs.forms import NormalMean


class Expectation(GaussianIntegral):
    """An integral that tries the rules again, since new values may have given it a closed form."""

    def doit(self, **hints: Any) -> sympy.Expr:
        integrand, variables = self._with_plain_names()
        return mean(integrand.doit(), variables, self.covariance)

    def proof_form(self) -> sympy.Expr:
        """What the rules can close is closed, and the rest must be in one variable."""
        if len(self.variables) > 1 or self.integrand.has(sympy.DiracDelta):
            if (closed := self.doit()).has(self):
                raise UnprovableError(
                    f"{self} is a mean in several variables without a closed form"
                )
            return closed
        (x,) = self.variables
        return NormalMean(self.integrand.xreplace({x: sympy.sqrt(self.covariance[0]) * x}), x)


def mean(
    expr: sympy.Expr,
    variables: Sequence[sympy.Symbol] = (Z,),
    covariance: sympy.ImmutableMatrix | None = None,
) -> sympy.Expr:
    """E[expr], in closed form where there is one and with Expectation nodes elsewhere."""
    if covariance is None:
        covariance = sympy.ImmutableMatrix(sympy.eye(len(variables)))
    return _mean(expr, tuple(variables), covariance)


@cached(2048)
def _mean(
    expr: sympy.Expr, variables: tuple[sympy.Symbol, ...], covariance: sympy.ImmutableMatrix
) -> sympy.Expr:
    if expr.has(sympy.nan, sympy.zoo):
        raise InputError("The formula has no value at these parameters: it divides by 0.")
    expr = with_sums_written_out(expr)
    if depends_through_a_node(expr, variables):
        return _nested_mean(expr, variables, covariance)
    integration.require_finite(*rules.equally_finite(expr, variables, covariance))
    value = rules.closed_form(expr, variables, covariance, explain=False)[0]
    return value.replace(lambda x: type(x) is GaussianIntegral, lambda x: Expectation(*x.args))


def _nested_mean(
    expr: sympy.Expr, variables: tuple[sympy.Symbol, ...], covariance: sympy.ImmutableMatrix
) -> sympy.Expr:
    """No rule looks into an inner mean, so the terms that hold one are left to quadrature."""
    terms = sympy.Add.make_args(expr)
    nested = [t for t in terms if depends_through_a_node(t, variables)]
    plain = sympy.Add(*(term for term in terms if term not in nested))
    if not is_tame(plain, variables):
        nested, plain = list(terms), sympy.S.Zero
    factor, rest = sympy.Add(*nested).as_independent(*variables, as_Add=False)
    return factor * Expectation(rest, variables, covariance) + _mean(plain, variables, covariance)
