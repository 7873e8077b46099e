"""From any Gaussian vector to the one or two standard normals that an integrand depends on."""

from __future__ import annotations

from typing import NamedTuple

import sympy
from sympy import Expr, ImmutableMatrix, S

from theorykit.caching import cached
from theorykit.errors import ConvergenceError, InputError, UnresolvedZeroError
from theorykit.formulas.structure import Variables, X, Y, linear_parts, normal_form
from theorykit.numerics.evaluate import sign_of


class Reduced(NamedTuple):
    """A function of standard normals: of X, or of X and Y with correlation `rho`, |rho| < 1."""

    expr: Expr
    rho: Expr | None = None


def density(x: Expr) -> Expr:
    """The standard normal density."""
    return sympy.exp(-(x**2) / 2) / sympy.sqrt(2 * sympy.pi)


def is_zero(constant: Expr) -> bool:
    """Whether a number is 0, or a formula in parameters is plainly so."""
    if constant.free_symbols or constant.is_Rational:
        return sympy.expand(constant) == 0
    try:
        return not sign_of(constant)
    except UnresolvedZeroError:
        return True


@cached(1024)
def reduced(expr: Expr, variables: Variables, covariance: ImmutableMatrix) -> Reduced:
    """The same random quantity in as few variables as its linear parts allow."""
    if covariance.rows == 1 and covariance[0] == 1:
        return Reduced(normal_form(_renamed(expr, variables[0])))
    if len(variables) == 1:
        return Reduced(normal_form(expr.xreplace({variables[0]: sympy.sqrt(covariance[0]) * X})))
    parts = linear_parts(expr, variables)

    def inner(a: tuple[Expr, ...], b: tuple[Expr, ...]) -> Expr:
        pairs = ((i, j) for i, x in enumerate(a) if x for j, y in enumerate(b) if y)
        return sympy.expand(sympy.Add(*(a[i] * covariance[i, j] * b[j] for i, j in pairs)))

    basis: list[tuple[Expr, ...]] = []
    for form in parts.values():
        gram = ImmutableMatrix([[inner(a, b) for a in (*basis, form)] for b in (*basis, form)])
        if not is_zero(gram.det(method="berkowitz")):
            pivot = next(c for c in form if c)
            basis.append(form if pivot.free_symbols else tuple(c / abs(pivot) for c in form))
        if len(basis) > 2:
            raise ConvergenceError(
                "The formula depends on more than two Gaussian directions, and no rule reduces "
                "it. Digits can be vouched for in one or two only. Estimate it by simulation."
            )
    scales = [sympy.sqrt(inner(form, form)) for form in basis]
    rho = inner(*basis) / (scales[0] * scales[1]) if len(basis) == 2 else None
    if rho is not None and not rho.free_symbols and sign_of(1 - rho**2) < 0:
        raise InputError(f"a correlation of {rho} does not lie between -1 and 1")

    def rewritten(part: Expr) -> Expr:
        weights = [inner(parts[part], form) for form in basis]
        if len(basis) == 2:
            (p, q), (_, r) = ([inner(a, b) for a in basis] for b in basis)
            weights = [weights[0] * r - weights[1] * q, weights[1] * p - weights[0] * q]
            weights = [_ratio(weight, p * r - q * q) for weight in weights]
        else:
            weights = [_ratio(weight, inner(basis[0], basis[0])) for weight in weights]
        terms = (w * scale * x for w, scale, x in zip(weights, scales, (X, Y), strict=False))
        return sympy.Add(*terms, part.xreplace(dict.fromkeys(variables, S.Zero)))

    return Reduced(normal_form(expr.xreplace({part: rewritten(part) for part in parts})), rho)


def _renamed(expr: Expr, variable: sympy.Symbol) -> Expr:
    """`expr` in X. SymPy need not try again to simplify each function, which is slow."""
    if expr == variable or variable not in expr.free_symbols:
        return X if expr == variable else expr
    arguments = [_renamed(argument, variable) for argument in expr.args]
    is_plain = isinstance(expr, sympy.Function) and len(arguments) == 1 and not expr.is_Piecewise
    return expr.func(*arguments, evaluate=False) if is_plain else expr.func(*arguments)


def _ratio(above: Expr, below: Expr) -> Expr:
    if is_zero(above):
        return S.Zero
    return above / below if (above / below).is_Rational else sympy.cancel(above / below)
