"""From any Gaussian vector to the one or two standard normals that an integrand depends on."""

from __future__ import annotations

from typing import NamedTuple

import sympy
from sympy import Expr, ImmutableMatrix, S

from theorykit.caching import cached
from theorykit.errors import ConvergenceError, InputError, UnresolvedZeroError
from theorykit.formulas.functions import SWITCHES
from theorykit.formulas.structure import (
    AXES,
    Variables,
    X,
    is_natural_power,
    linear_parts,
    normal_form,
)
from theorykit.numerics.evaluate import sign_of


class Reduced(NamedTuple):
    """A function of standard normals: of X, or of X and Y with correlation `rho`, |rho| < 1."""

    expr: Expr
    rho: Expr | None = None


def is_zero(constant: Expr) -> bool:
    """Whether a number is 0, or a formula in parameters is plainly so."""
    if constant.free_symbols or constant.is_Rational:
        return sympy.expand(constant) == 0
    try:
        return not sign_of(constant)
    except UnresolvedZeroError:
        return True


@cached(512)
def reduced(expr: Expr, variables: Variables, covariance: ImmutableMatrix) -> Reduced:
    """The same random quantity in as few variables as its linear parts allow."""
    if covariance.rows == 1 and covariance[0] == 1:
        return Reduced(normal_form(_renamed(expr, variables[0])))
    function, correlation = in_directions(expr, variables, covariance, 2)
    rho = correlation[0, 1] if correlation.rows == 2 else None
    if rho is not None and not rho.free_symbols and sign_of(1 - rho**2) < 0:
        raise InputError(f"a correlation of {rho} does not lie between -1 and 1")
    return Reduced(normal_form(function), rho)


def in_directions(
    expr: Expr, variables: Variables, covariance: ImmutableMatrix, most: int
) -> tuple[Expr, ImmutableMatrix]:
    """`expr` in at most so many standard normal axes, and their correlations.

    The axes are linear parts of `expr` itself: first those in a kink, then those in a function.
    """
    if len(variables) == 1:
        return expr.xreplace({variables[0]: sympy.sqrt(covariance[0]) * X}), ImmutableMatrix([1])
    parts = linear_parts(expr, variables)

    def inner(a: tuple[Expr, ...], b: tuple[Expr, ...]) -> Expr:
        pairs = ((i, j) for i, x in enumerate(a) if x for j, y in enumerate(b) if y)
        return sympy.expand(sympy.Add(*(a[i] * covariance[i, j] * b[j] for i, j in pairs)))

    def gram(forms: list[tuple[Expr, ...]]) -> ImmutableMatrix:
        return ImmutableMatrix([[inner(a, b) for a in forms] for b in forms])

    basis: list[tuple[Expr, ...]] = []
    for form in _by_importance(expr, variables, parts):
        if len(basis) < len(variables) and not is_zero(
            gram([*basis, form]).det(method="berkowitz")
        ):
            pivot, *others = (c for c in form if c)
            size = (
                pivot
                if not others and pivot.free_symbols
                else 1
                if pivot.free_symbols
                else abs(pivot)
            )
            basis.append(tuple(c / size for c in form))
        if len(basis) > most:
            raise ConvergenceError(
                "The formula depends on more than two Gaussian directions, and no rule reduces it. "
                "The limit is four, if it has no pole and each kink lies across one of them. "
                "Estimate it by simulation."
            )
    matrix = gram(basis)
    scales = [sympy.sqrt(matrix[k, k]) for k in range(len(basis))]
    adjugate = matrix.adjugate(method="berkowitz") if len(basis) > 1 else sympy.eye(len(basis))
    determinant = matrix.det(method="berkowitz")

    def rewritten(part: Expr) -> Expr:
        weights = adjugate * sympy.Matrix(
            len(basis), 1, [inner(parts[part], form) for form in basis]
        )
        terms = (
            _ratio(w, determinant) * s * x for w, s, x in zip(weights, scales, AXES, strict=False)
        )
        return sympy.Add(*terms, part.xreplace(dict.fromkeys(variables, S.Zero)))

    correlation = ImmutableMatrix(
        *matrix.shape, lambda i, j: 1 if i == j else matrix[i, j] / (scales[i] * scales[j])
    )
    return expr.xreplace({part: rewritten(part) for part in parts}), correlation


def _by_importance(
    expr: Expr, variables: Variables, parts: dict[Expr, tuple[Expr, ...]]
) -> list[tuple[Expr, ...]]:
    everything = list(sympy.preorder_traversal(expr))
    kinks = (x for x in everything if isinstance(x, SWITCHES))
    calls = (x for x in everything if x.is_Function or (x.is_Pow and not is_natural_power(x)))
    inside = (part for x in (*kinks, *calls) for part in linear_parts(x, variables))
    return list(dict.fromkeys(parts[part] for part in (*inside, *parts) if part in parts))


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
