"""The link function, seen through its Hermite coefficients."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import sympy

from theorykit import limits
from theorykit.errors import InputError
from theorykit.gaussian.activation import Activation, activation
from theorykit.gaussian.exponents import information_exponent
from theorykit.gaussian.hermite import hermite


def function_in(source: object, role: str, variable: str | None = None) -> Activation:
    """The function in this `role`, which a refusal names."""
    try:
        return activation(source, variable=variable)
    except InputError as error:
        raise InputError(f"{role}: {error}") from None


def concrete_function(source: object, role: str, variable: str | None = None) -> Activation:
    """Like `function_in`, for a function that must have no parameter left."""
    function = function_in(source, role, variable)
    if function.parameters:
        raise InputError(
            f"The {role} {function.name} depends on {', '.join(function.parameters)}, which "
            "could change the degrees that it holds. Put in a value."
        )
    return function


@dataclass(frozen=True)
class Link:
    """f = Σ_{j≥1} α_j h_j: the function `given`, less its mean."""

    given: Activation

    @classmethod
    def read(cls, source: object) -> Link:
        link = cls(concrete_function(source, "link"))
        if link.degree < 1:
            raise InputError(f"The link {link.given.name} is constant: there is nothing to learn.")
        return link

    @functools.cached_property
    def function(self) -> Activation:
        return self.given.centered()

    @functools.cached_property
    def degree(self) -> sympy.Expr:
        """p, which is oo unless the link is a polynomial."""
        return sympy.S(hermite(self.given).degree)

    @functools.cached_property
    def exponent(self) -> sympy.Integer:
        """k, the lowest degree with α_k ≠ 0."""
        return sympy.Integer(int(information_exponent(self.given)))

    @functools.cached_property
    def energy(self) -> sympy.Expr:
        """E f²."""
        return self.energy_above(0)

    def coefficient(self, degree: int) -> sympy.Expr:
        """α_degree."""
        return hermite(self.given)[degree].expr if 0 < degree <= self.degree else sympy.S.Zero

    def energy_above(self, degree: int) -> sympy.Expr:
        """Σ α_j² over j > degree."""
        last = self.degrees_up_to(degree).stop - 1
        if self.degree.is_finite:  # A difference of norms would leave its roots uncancelled.
            return sympy.Add(*(c.expr**2 for c in hermite(self.given)[last + 1 : self.degree + 1]))
        return hermite(self.given).above(last).squared_norm.expr

    def degrees_up_to(self, degree: int) -> range:
        """The degrees from 1 to `degree` that the link may hold."""
        last = min(degree, self.degree)
        if last > limits.HERMITE_DEGREE:
            raise InputError(
                f"This needs the link's Hermite coefficients up to degree {int(last):,}, past the "
                f"limit of {limits.HERMITE_DEGREE:,}. Lower beta."
            )
        return range(1, last + 1)
