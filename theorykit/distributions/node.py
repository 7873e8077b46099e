"""A mean over a distribution that has a density or very many values, as a part of a formula."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import sympy
from sympy import Expr

from theorykit.caching import cached
from theorykit.distributions.components import Atoms, Component, Density, Measured, Normal
from theorykit.distributions.integral import LineIntegral, bound_variables
from theorykit.distributions.measured import mean_at_arrays, precise_mean, require_smooth
from theorykit.distributions.shares import merged
from theorykit.formulas.calculus import pointwise_derivative
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.gaussian.means import Expectation
from theorykit.gaussian.weak_derivative import weak_derivative
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.means import DiscreteMean, Mean
from theorykit.numerics.nodes import Node
from theorykit.numerics.precision import Approximation
from theorykit.quantity import expansion


class LawMean(Mean, Node):
    """A mean whose law is a Tuple of (component, share) pairs."""

    @property
    def parts(self) -> sympy.Tuple:
        return self.args[2]

    def _unfolded(self) -> Expr | None:
        """The mean in sums, integrals and Gaussian means. None for one set of measured values."""
        return _unfolded(self)

    def doit(self, **hints: Any) -> Expr:
        mean = self.of(self.integrand.doit())
        if mean.integrand.free_symbols.isdisjoint(mean.variables):
            return mean.integrand
        if (unfolded := mean._unfolded()) is None:
            return mean
        closed = unfolded.doit()
        return mean if closed.has(LineIntegral) else closed

    def require_finite(self) -> None:
        """Raise DivergenceError if it has no parameters and does not exist."""
        for integral in (self._unfolded() or sympy.S.Zero).atoms(LineIntegral):
            if not integral.free_symbols:
                integral.require_finite()

    def approximate(self, ctx: Context) -> Approximation:
        if (unfolded := self._unfolded()) is None:
            return precise_mean(self.integrand, self.variables, self.parts[0][0], ctx)
        return approximate(unfolded.doit(), ctx)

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
def _unfolded(mean: LawMean) -> Expr | None:
    (component, _), *others = mean.parts
    if others or isinstance(component, Atoms | Normal):
        return mixture_mean(mean.parts, mean.integrand, mean.variables).replace(
            lambda part: isinstance(part, DiscreteMean), DiscreteMean.as_sum
        )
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
    bound = bound_variables(variables, integrand)
    integrand = integrand.xreplace(dict(zip(variables, bound, strict=True)))
    return LawMean(integrand, sympy.Tuple(*bound), sympy.Tuple((component, 1)))
