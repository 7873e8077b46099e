"""Gaussian means of SymPy expressions: by the rules if they apply, and else as a node."""

from __future__ import annotations

from collections.abc import Sequence

import sympy

from theorykit.caching import cached
from theorykit.errors import ConvergenceError, InputError, UnprovableError
from theorykit.formulas.calculus import distributional_derivative, pointwise_derivative
from theorykit.formulas.power_series import NoExpansionError
from theorykit.formulas.special import normal_pdf
from theorykit.formulas.structure import degree
from theorykit.formulas.symbols import Z
from theorykit.means import integration, rules
from theorykit.means.integration.arrays import over_its_window
from theorykit.means.node import GaussianIntegral
from theorykit.means.taylor import SeriesRing, pole_order
from theorykit.numerics.growth import is_tame
from theorykit.numerics.nodes import (
    depends_through_a_node,
    outermost_nodes,
    with_nodes_hidden,
    with_sums_written_out,
)
from theorykit.proofs.forms import NormalMean
from theorykit.reading.catalogue import monic_hermite

_NEARBY = sympy.Rational(1, 2**20)


class Expectation(GaussianIntegral):
    """An integral that tries the rules again, since new values may have given it a closed form."""

    def doit(self, **hints: object) -> sympy.Expr:
        integrand, variables = self._with_plain_names()
        return mean(integrand.doit(), variables, self.covariance)

    def taylor_polynomial(self, offset: sympy.Symbol, terms: int) -> sympy.Expr | None:
        """In a small correlation, or if each function is expanded about a point that is fixed."""
        try:
            if self.covariance.has(offset):
                return _mehler_series(self, offset, terms)
            return _series(self, offset, terms, is_inner=False)
        except (NoExpansionError, ConvergenceError):
            return None

    def proof_form(self) -> sympy.Expr:
        """The form for proofs: a mean in one variable, or else a closed form found by the rules."""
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


@cached(512)
def _mean(
    expr: sympy.Expr, variables: tuple[sympy.Symbol, ...], covariance: sympy.ImmutableMatrix
) -> sympy.Expr:
    if expr.has(sympy.nan, sympy.zoo):
        raise InputError("The formula has no value at these parameters: it divides by 0.")
    expr = with_sums_written_out(expr, variables)
    if depends_through_a_node(expr, variables):
        return _nested_mean(expr, variables, covariance)
    integration.require_finite(*rules.equally_finite(expr, variables, covariance))
    value = rules.closed_form(expr, variables, covariance, explain=False)[0]
    return value.replace(lambda x: type(x) is GaussianIntegral, lambda x: Expectation(*x.args))


def _nested_mean(
    expr: sympy.Expr, variables: tuple[sympy.Symbol, ...], covariance: sympy.ImmutableMatrix
) -> sympy.Expr:
    """The mean of a formula with inner means. Terms that hold one are left to quadrature."""
    if (plain := _over_windows(expr, variables, covariance)) != expr:
        return _mean(plain, variables, covariance)
    if spikes := {
        x for x in with_nodes_hidden(expr)[0].atoms(sympy.DiracDelta) if x.has(*variables)
    }:
        mark, spike = sympy.Dummy(real=True), next(sympy.ordered(spikes))
        weight = pointwise_derivative(expr.xreplace({spike: mark}), mark)
        if len(variables) == 1 and not weight.has(mark) and degree(spike.args[0], variables) == 1:
            rest = _mean(expr.xreplace({spike: sympy.S.Zero}), variables, covariance)
            return rest + _at_spike(weight, spike, variables[0], sympy.sqrt(covariance[0]))
    terms = sympy.Add.make_args(expr)
    nested = [t for t in terms if depends_through_a_node(t, variables)]
    plain = sympy.Add(*(term for term in terms if term not in nested))
    if not is_tame(plain, variables):
        nested, plain = list(terms), sympy.S.Zero
    factor, rest = sympy.Add(*nested).as_independent(*variables, as_Add=False)
    return factor * Expectation(rest, variables, covariance) + _mean(plain, variables, covariance)


def _over_windows(
    expr: sympy.Expr, variables: Sequence[sympy.Symbol], covariance: sympy.ImmutableMatrix
) -> sympy.Expr:
    """`expr` with each typed ∫ f dx between finite limits written as a tame mean."""
    for node in outermost_nodes(expr):
        if isinstance(node, Expectation) and not node.free_symbols.isdisjoint(variables):
            integrand, own = node._with_plain_names()
            if (plain := _over_windows(integrand, own, node.covariance)) != integrand:
                expr = expr.xreplace({node: Expectation(plain, own, node.covariance)})
    return over_its_window(expr, variables[0]) if covariance == sympy.eye(1) else expr


def _at_spike(
    weight: sympy.Expr, spike: sympy.DiracDelta, x: sympy.Symbol, spread: sympy.Expr
) -> sympy.Expr:
    """E[weight · δ⁽ⁿ⁾(a x + b)], by parts."""
    slope = spike.args[0].diff(x)
    mass = weight * normal_pdf(x / spread) / (spread * abs(slope))
    for _ in range(sum(spike.args[1:])):
        mass = -distributional_derivative(mass, x) / slope
    return mass.xreplace({x: -spike.args[0].xreplace({x: 0}) / slope}).doit()


def _mehler_series(node: Expectation, offset: sympy.Symbol, terms: int) -> sympy.Expr:
    """E f(u) g(v) = Σ ρ^k E[f He_k] E[g He_k]/k!, for a correlation ρ in proportion to `offset`."""
    integrand, variables = node._with_plain_names()
    rho = node.covariance[0, -1]
    is_pair = node.covariance == sympy.ImmutableMatrix([[1, rho], [rho, 1]])
    if not is_pair or sympy.Tuple(integrand, rho / offset).has(offset):
        raise NoExpansionError
    summands = sympy.Add.make_args(integrand)
    products = [x.as_independent(variables[1], as_Add=False) for x in summands]
    if any(g.has(variables[0]) for _, g in products) or not is_tame(integrand, variables):
        raise NoExpansionError

    def coefficient(k: int, pair: tuple[sympy.Expr, sympy.Expr]) -> sympy.Expr:
        means = (mean(f * monic_hermite(k, x), [x]) for f, x in zip(pair, variables, strict=True))
        return sympy.Mul(*means) / sympy.factorial(k)

    return sympy.Add(*(coefficient(k, pair) * rho**k for k in range(terms) for pair in products))


def _series(node: sympy.Expr, offset: sympy.Symbol, terms: int, *, is_inner: bool) -> sympy.Expr:
    """The Taylor polynomial of a mean, found by averaging that of its integrand.

    The integrand's series holds while the variables are below some power of 1/offset. Beyond that,
    a tame integrand contributes less than any power of the offset.
    """
    if not isinstance(node, Expectation) or node.covariance.has(offset):
        raise NoExpansionError
    integrand, variables = node.integrand, node.variables
    if not is_inner and not is_tame(integrand.xreplace({offset: _NEARBY}), variables):
        raise NoExpansionError
    end = terms + pole_order(integrand, offset)
    ring = SeriesRing(offset, end, lambda x, count: _series(x, offset, count, is_inner=True))
    groups = ring.grouped(ring(integrand), variables)
    is_random = any(centre.has(*variables) for centre in ring.centres)
    if is_random and not (is_inner and node.smooth_beside(offset.name, sympy.S.Zero, 1) == node):
        raise NoExpansionError
    means = (mean(random, variables, node.covariance) for random in groups)
    parts = (
        m * term
        for m, fixed in zip(means, groups.values(), strict=True)
        for term in sympy.Add.make_args(fixed)
    )
    by_power = sympy.collect(sympy.Add(*parts), offset, evaluate=False)
    powers = {int(x.as_coeff_exponent(offset)[1]): c for x, c in by_power.items()}
    if any(power < 0 and c != 0 for power, c in powers.items()):
        raise NoExpansionError
    return sympy.Add(*(c * offset**power for power, c in powers.items() if power < terms))
