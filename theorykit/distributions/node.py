"""A mean over a distribution that has a density or very many values, as a part of a formula."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from theorykit import limits
from theorykit.caching import cached
from theorykit.definitions import expansion
from theorykit.display.latex import latex
from theorykit.display.text import text_in_math
from theorykit.distributions.components import Atoms, Component, Density, Measured, Normal
from theorykit.distributions.integral import LineIntegral, bound_variables
from theorykit.distributions.measured import (
    exact_mean,
    mean_at_arrays,
    mean_with_errors,
    precise_mean,
    require_smooth,
)
from theorykit.distributions.panel_integral import on_panels
from theorykit.distributions.shares import merged
from theorykit.distributions.showing import described
from theorykit.errors import UnprovableError
from theorykit.formulas.calculus import pointwise_derivative
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.means.mean import Expectation
from theorykit.means.weak_derivative import weak_derivative
from theorykit.numerics.arithmetic import Floats
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.means import DiscreteMean, Mean
from theorykit.numerics.nodes import Node, outermost_nodes, with_nodes_hidden, with_sums_written_out
from theorykit.numerics.precision import Approximation


class LawMean(Mean, Node):
    """A mean whose law is a Tuple of (component, share) pairs."""

    @property
    def parts(self) -> sympy.Tuple:
        return self.args[2]

    def law_as_latex(self) -> str:
        """For the "where" list of a display."""
        return described(self.parts, latex, text_in_math)

    def _unfolded(self) -> Expr | None:
        """The mean in sums, integrals and Gaussian means. None for one set of measured values."""
        return _unfolded(self)

    def doit(self, **hints: Any) -> Expr:
        mean = self.of(self.integrand.doit())
        if mean.integrand.free_symbols.isdisjoint(mean.variables):
            return mean.integrand
        if (unfolded := mean._unfolded()) is None:
            measured = mean.parts[0][0]
            is_short = len(measured.rows) <= limits.DISTRIBUTION_VALUES
            exact = exact_mean(mean.integrand, mean.variables, measured) if is_short else None
            return mean if exact is None else exact
        closed = unfolded.doit()
        is_faulty = with_nodes_hidden(closed)[0].has(sympy.nan, sympy.zoo, sympy.I)
        is_known = all(isinstance(c, Atoms | Density | Measured | Normal) for c, _ in mean.parts)
        return closed if is_faulty or (is_known and not closed.has(LineIntegral)) else mean

    def proof_form(self) -> Expr:
        """A sum, if the law has only atoms and not too many."""
        terms = []
        for component, share in self.parts:
            if isinstance(component, Measured):
                component = component.as_atoms(limits.DISTRIBUTION_VALUES)
            if not isinstance(component, Atoms):
                raise UnprovableError(f"{self} is a mean over a density or over too many values")
            terms.append(share * component_mean(component, self.integrand, self.variables).as_sum())
        return sympy.Add(*terms)

    def require_finite(self) -> None:
        """Raise DivergenceError if it has no parameters and does not exist."""
        for integral in (self._unfolded() or sympy.S.Zero).atoms(LineIntegral):
            if not integral.free_symbols:
                integral.require_finite()

    def approximate(self, ctx: Context) -> Approximation:
        if (unfolded := self._unfolded()) is None:
            return precise_mean(self.integrand, self.variables, self.parts[0][0], ctx)
        return _approximate_at(unfolded.doit(), {}, ctx)

    def approximate_at(self, values: Mapping[sympy.Symbol, Expr], ctx: Context) -> Approximation:
        if (unfolded := self._unfolded()) is None or 0 in values.values():
            return super().approximate_at(values, ctx)
        return _approximate_at(_closed(unfolded), values, ctx)

    def estimate_form(self, names: tuple[str, ...]) -> Callable[..., tuple[Any, Any]]:
        if (unfolded := self._unfolded()) is None:
            return functools.partial(
                mean_with_errors, self.integrand, self.variables, self.parts[0][0], names
            )
        return functools.partial(_estimate, _closed(unfolded), names)

    def array_form(self, names: tuple[str, ...]) -> Callable[..., Any]:
        if (unfolded := self._unfolded()) is None:
            where = self.integrand, self.variables, self.parts[0][0]
            return functools.partial(mean_at_arrays, *where, names, super().array_form(names))
        return NumpyForm(unfolded.doit(), names)

    def _eval_is_rational_function(self, symbols: set[sympy.Symbol]) -> bool | None:
        """A mean of rational functions counts as one, as its sums do."""
        is_fixed = self.parts.free_symbols.isdisjoint(symbols)
        return is_fixed and self.integrand.is_rational_function(*symbols, *self.variables)

    def smooth_beside(self, name: str, point: Expr, side: int) -> Expr:
        if (unfolded := self._unfolded()) is not None:
            smooth = expansion.smooth_beside(closed := unfolded.doit(), name, point, side)
            return self if smooth == closed else smooth
        require_smooth(self.integrand, self.variables, self.parts[0][0], name, point)
        return self

    def slope_between_jumps(self, parameter: sympy.Symbol) -> Expr:
        """Without the Dirac delta that stands where a step of the integrand passes an atom."""
        slope, unfolded = self.diff(parameter), self._unfolded()
        if unfolded is None or not (slope.has(sympy.DiracDelta) and self.parts.has(Atoms)):
            return slope
        return pointwise_derivative(unfolded, parameter)

    def _eval_derivative(self, parameter: sympy.Symbol) -> Expr:
        if (unfolded := self._unfolded()) is None:
            component = self.parts[0][0]
            integrand, bases = component.in_base(self.integrand, self.variables)
            slope = pointwise_derivative(integrand, parameter)
            return component_mean(Measured.of(component.rows), slope, bases)
        # Only for one value that is linear in U is a jump of the integrand always crossed.
        is_plain = all(
            isinstance(c, Density) and c.dimension == 1 and c.line() for c, _ in self.parts
        )
        if is_plain and parameter not in self.parts.free_symbols:
            return self.of(weak_derivative(self.integrand, parameter, self.variables))
        return unfolded.diff(parameter)


@cached(1024)
def _closed(expr: Expr) -> Expr:
    return expr.doit()


def _estimate(expr: Expr, names: tuple[str, ...], *arguments: Any) -> tuple[Any, Any]:
    arrays = dict(
        zip(names, np.broadcast_arrays(*(np.asarray(x, float) for x in arguments)), strict=True)
    )
    shape = np.broadcast_shapes(*map(np.shape, arguments))
    inputs = {x: arrays[x.name].ravel() for x in sympy.ordered(expr.free_symbols)}
    values, errors = (
        np.reshape(x, shape) if inputs else np.full(shape, x)
        for x in Floats().function(expr, inputs)
    )
    return values, errors


def _approximate_at(expr: Expr, values: Mapping[sympy.Symbol, Expr], ctx: Context) -> Approximation:
    known = {symbol: approximate(value, ctx) for symbol, value in values.items()}
    for node in outermost_nodes(expr):
        own = {x: values[x] for x in node.free_symbols}
        found = on_panels(node, own, ctx) if isinstance(node, LineIntegral) else None
        known[node] = found or (node.approximate_at(own, ctx) if own else approximate(node, ctx))
    return approximate(expr, ctx, known)


@cached(1024)
def _unfolded(mean: LawMean) -> Expr | None:
    (component, _), *others = mean.parts
    if others or isinstance(component, Atoms | Normal):
        total = with_sums_written_out(mixture_mean(mean.parts, mean.integrand, mean.variables))
        inner = (node for node in outermost_nodes(total) if isinstance(node, LawMean))
        return total.xreplace({node: _unfolded(node) or node for node in inner})
    if isinstance(component, Measured):
        return None
    if not isinstance(component, Density):
        return component.mean(mean.integrand, mean.variables)
    integrand, (variable,) = component.in_base(mean.integrand, mean.variables)
    return component.integral(integrand, variable) / component.mass


def mixture_mean(parts: sympy.Tuple, integrand: Expr, variables: Sequence[sympy.Symbol]) -> Expr:
    """The mean over these (component, share) pairs, as a sum with a term for each."""
    return sympy.Add(*(share * component_mean(c, integrand, variables) for c, share in parts))


def component_mean(
    component: Component, integrand: Expr, variables: Sequence[sympy.Symbol]
) -> Expr:
    if isinstance(component, Measured):
        component = component.as_atoms() or component
    if isinstance(component, Atoms):
        return DiscreteMean(integrand, sympy.Tuple(*variables), merged(component.pairs))
    if isinstance(component, Normal):
        return Expectation(*component.in_base(integrand, variables))
    return bound_mean(sympy.Tuple((component, 1)), integrand, variables)


def bound_mean(parts: sympy.Tuple, integrand: Expr, variables: Sequence[sympy.Symbol]) -> LawMean:
    """The mean in variables of its own, which no substitution can reach."""
    bound = bound_variables(variables, integrand)
    integrand = integrand.xreplace(dict(zip(variables, bound, strict=True)))
    return LawMean(integrand, sympy.Tuple(*bound), parts)
