"""Expectations by quadrature alone, with the rules for closed forms bypassed."""

import sympy

import theorykit as tk
from theorykit.means.mean import Expectation
from theorykit.numerics.evaluate import evalf
from theorykit.quantity.core import definition_of


def node(formula, values=None, **options):
    mean = definition_of(tk.expect(formula, **options).subs(values or {}))
    return Expectation(mean.integrand, mean.variables, mean.covariance)


def by_quadrature(formula, digits, values=None, **options):
    return evalf(node(formula, values, **options), digits)


def by_sympy(closed_form, digits):
    """A value from a test's own closed form, through SymPy's evaluation."""
    return sympy.N(sympy.sympify(closed_form, rational=True), digits + 10)
