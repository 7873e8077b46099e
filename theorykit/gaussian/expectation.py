"""Gaussian expectations."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeGuard

import sympy

from theorykit.definitions import slopes
from theorykit.display.steps import READ_AS, Step
from theorykit.errors import InputError
from theorykit.formulas.symbols import Z, substitute, symbol
from theorykit.means import law
from theorykit.means.averages import JointNormal
from theorykit.means.definition import STANDARD, GaussianMean
from theorykit.means.mean import Expectation
from theorykit.quantity.core import Quantity, with_averages, with_reading
from theorykit.reading.averages import Average
from theorykit.reading.reader import read_formula, read_function


def expect(
    formula: object,
    *,
    variable: object = None,
    rho: object = None,
    covariance: object = None,
    positive: object = (),
    breakpoints: Iterable[float] | None = None,
) -> Quantity:
    """The expectation E f(z) for z ~ N(0, 1), or over several centred Gaussian variables.

    It comes in closed form where the rules give one, and to any number of digits otherwise.
    The function is taken as it is, not centred.

    Parameters
    ----------
    formula : str, SymPy expression, Activation or callable
        Names that are not random are real parameters. The text may hold its own averages, such as
        ``E[z^2]``; only what it leaves random is then averaged over.
        A plain Python function of one variable
        gives up to 12 digits, or up to 100 if it is written with mpmath.
    variable : str or list of str, optional
        The random names. The default is z; u and v if `rho` is given; else the only name.
    rho : number or str, optional
        The correlation of two standard normal variables. It may be a name.
    covariance : matrix, optional
        The covariance of the variables, which are otherwise independent and standard.
    positive : list of str
        Parameters that are known to be positive, which can shorten the answer.
    breakpoints : list of float, optional
        The kinks and jumps of a plain Python function. Those of a formula are found.

    Returns
    -------
    Quantity
        Its `expr` and `evalf` raise DivergenceError if E|f| is infinite.

    Examples
    --------
    >>> tk.expect("erf(a*z + b)").expr
    erf(b/sqrt(2*a**2 + 1))
    >>> tk.expect("tanh(z)^2").evalf(30)
    0.394294490397841174416459772444
    >>> tk.expect("relu(u)*relu(v)", rho="3/10").evalf(10)
    0.2413721419
    """
    if is_plain_callable(formula):
        from theorykit.gaussian.callables import CallableMean

        if (variable, rho, covariance) != (None, None, None):
            raise InputError("A Python function is averaged over one standard normal variable.")
        return Quantity(CallableMean.of(formula, breakpoints))
    if breakpoints is not None:
        raise InputError(
            "breakpoints is for Python functions. A formula's are found: leave it out."
        )
    if isinstance(formula, str) and (expr := read_formula(formula, averages=True)).has(Average):
        return _with_typed_averages(expr, variable, rho, covariance, positive)
    expr = read_function(formula) if variable is None and rho is None else read_formula(formula)
    variables = law.random_variables(expr, variable, is_pair=rho is not None)
    matrix = law.covariance_from(len(variables), rho, covariance)
    expr = substitute(expr, {v.name: v for v in variables})
    quantity = Quantity(GaussianMean(expr, variables, matrix).assuming_positive(positive))
    if not isinstance(formula, str):
        return quantity
    return with_reading(quantity, Step(READ_AS, None, Expectation(expr, variables, matrix)))


def _with_typed_averages(
    expr: sympy.Expr, variable: object, rho: object, covariance: object, positive: object
) -> Quantity:
    """The quantity for a text with its own averages. Whatever is still random is averaged too."""
    given = JointNormal()
    if (variable, rho, covariance) != (None, None, None):
        inside = sympy.Tuple(expr, *(average.integrand for average in expr.atoms(Average)))
        variables = law.random_variables(inside, variable, is_pair=rho is not None)
        given = JointNormal(variables, law.covariance_from(len(variables), rho, covariance))
    variables, written = given.variables or (Z,), given.with_nodes(expr)
    if written.free_symbols.isdisjoint(variables):
        quantity = Quantity(with_averages(expr, given))
    else:
        matrix = STANDARD if given.covariance is None else given.covariance
        quantity = Quantity(GaussianMean(slopes.close_nodes(written), variables, matrix))
        written = Expectation(written, variables, matrix)
    names = law.names_from(positive, "positive")
    quantity = quantity.subs({name: symbol(name, positive=True) for name in names})
    return with_reading(quantity, Step(READ_AS, None, written))


def is_plain_callable(source: object) -> TypeGuard[Callable[..., Any]]:
    """Whether `source` is a Python function, and not a symbolic one."""
    is_symbolic = isinstance(source, sympy.Basic | sympy.FunctionClass) or hasattr(
        source, "_sympy_"
    )
    return callable(source) and not is_symbolic
