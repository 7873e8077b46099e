"""From any Gaussian vector to the one or two standard normals that an integrand depends on."""

from __future__ import annotations

import functools
from typing import NamedTuple

import sympy
from sympy import Expr, ImmutableMatrix, S

from theorykit.errors import ConvergenceError, UnresolvedZeroError
from theorykit.numerics.evaluate import sign_of
from theorykit.numerics.quadrature.forms import X, Y, normal_form

Variables = tuple[sympy.Symbol, ...]


class Reduced(NamedTuple):
    """A function of standard normals: of X, or of X and Y with correlation `rho`, |rho| < 1."""

    expr: Expr
    rho: Expr | None = None


def density(x: Expr) -> Expr:
    """The standard normal density."""
    return sympy.exp(-(x**2) / 2) / sympy.sqrt(2 * sympy.pi)


def linear_form(expr: Expr, variables: Variables) -> tuple[Expr, ...] | None:
    """The coefficients of the variables, if `expr` is written as a linear function of them."""
    if expr in variables or expr.free_symbols.isdisjoint(variables):
        return tuple(S.One if expr == variable else S.Zero for variable in variables)
    if expr.is_Add:
        forms = [form for term in expr.args if (form := linear_form(term, variables))]
        return tuple(map(sympy.Add, *forms)) if len(forms) == len(expr.args) else None
    if expr.is_Mul:
        factor, rest = expr.as_independent(*variables)
        form = None if rest.is_Mul else linear_form(rest, variables)
        return form and tuple(factor * coefficient for coefficient in form)
    return None


def linear_parts(expr: sympy.Basic, variables: Variables) -> dict[Expr, tuple[Expr, ...]]:
    """The largest linear subexpressions, through which alone `expr` sees the variables."""
    if expr.free_symbols.isdisjoint(variables):
        return {}
    if isinstance(expr, Expr) and (form := linear_form(expr, variables)):
        return {expr: form}
    return {k: v for part in expr.args for k, v in linear_parts(part, variables).items()}


def is_zero(constant: Expr) -> bool:
    """Whether a number is 0, or a formula in parameters is plainly so."""
    if constant.free_symbols or constant.is_Rational:
        return sympy.expand(constant) == 0
    try:
        return not sign_of(constant)
    except UnresolvedZeroError:
        return True


@functools.lru_cache(maxsize=1024)
def reduced(expr: Expr, variables: Variables, covariance: ImmutableMatrix) -> Reduced:
    """The same random quantity in as few variables as its linear parts allow."""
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

    def rewritten(part: Expr) -> Expr:
        a, b, *_ = [inner(parts[part], e) / s for e, s in zip(basis, scales, strict=True)] + [0, 0]
        if rho is not None:
            a, b = ((p - rho * q) / (1 - rho**2) for p, q in ((a, b), (b, a)))
        a, b = (0 if is_zero(S(c)) else c for c in (a, b))
        return a * X + b * Y + part.xreplace(dict.fromkeys(variables, S.Zero))

    return Reduced(normal_form(expr.xreplace({part: rewritten(part) for part in parts})), rho)
