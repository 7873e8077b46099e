"""Which names of a formula are random, and their covariance."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

import sympy

from theorykit.errors import InputError
from theorykit.formulas.symbols import names_in, spelled, symbol
from theorykit.numerics.evaluate import sign_of
from theorykit.reading.numbers import exact

_MOST_VARIABLES = 12


def names_from(given: object, option: str) -> tuple[str, ...]:
    """The names in an option that takes "a", "a, b", a symbol, or a list of them."""
    if isinstance(given, str):
        given = given.replace(",", " ").split()
    items = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(item, str | sympy.Symbol) for item in items):
        raise InputError(f"{option} takes a name or a list of names, not {given!r}.")
    return tuple(spelled(item) for item in items)


def random_variables(
    expr: sympy.Expr, variable: object, *, is_pair: bool
) -> tuple[sympy.Symbol, ...]:
    """Those named by `variable`; else u and v for a pair; else z."""
    present = names_in(expr)
    if variable is not None:
        names = names_from(variable, "variable")
        if not 1 <= len(names) <= _MOST_VARIABLES or len(set(names)) < len(names):
            raise InputError(
                f"variable must list different names, up to the limit of {_MOST_VARIABLES}."
            )
    elif is_pair:
        names = ("u", "v")
        if "z" in present:
            raise InputError(
                "With rho the variables are u and v. Write the formula in them, not z."
            )
    else:
        return (symbol("z"),)
    if present and not set(names) & set(present):
        raise InputError(
            f"The formula has the names {', '.join(present)}, but not {' or '.join(names)}, so "
            "nothing in it is random. Name its variable with variable=."
        )
    return tuple(symbol(name) for name in names)


def covariance_from(count: int, rho: object, covariance: Any) -> sympy.ImmutableMatrix:
    """The covariance of `count` variables, from whichever of the two options was given."""
    if rho is not None and covariance is not None:
        raise InputError("Give rho or covariance, not both.")
    if rho is not None:
        if count != 2:
            raise InputError(f"rho is the correlation of two variables, but there are {count}.")
        rho = exact(rho, "rho")
        covariance = [[1, rho], [rho, 1]]
    if covariance is None:
        return sympy.ImmutableMatrix(sympy.eye(count))
    rows = covariance.tolist() if hasattr(covariance, "tolist") else covariance
    if count == 1 and not isinstance(rows, list | tuple):
        rows = [[rows]]
    is_square = isinstance(rows, list | tuple) and len(rows) == count
    if not (is_square and all(isinstance(row, list | tuple) and len(row) == count for row in rows)):
        raise InputError(f"covariance must be a {count}×{count} matrix, a row for each variable.")
    matrix = sympy.ImmutableMatrix([[exact(x, "covariance") for x in row] for row in rows])
    return checked_covariance(matrix)


def eigenvalue_sums(matrix: sympy.ImmutableMatrix) -> list[sympy.Expr]:
    """The coefficients of det(x + C). They are all ≥ 0 exactly when the eigenvalues of C are."""
    return list((-matrix).charpoly().all_coeffs())


def checked_covariance(matrix: sympy.ImmutableMatrix) -> sympy.ImmutableMatrix:
    """Return `matrix`, unless its numbers show that it is no covariance."""
    if matrix.rows == 2 and matrix[0, 0] == matrix[1, 1] == 1 and matrix[0, 1] == matrix[1, 0]:
        rho = matrix[0, 1]
        if not rho.free_symbols and sign_of(1 - rho**2) < 0:
            raise InputError(f"rho must lie between -1 and 1, but is {rho}.")
        return matrix
    if any(entry.is_infinite for entry in matrix):
        raise InputError("covariance must be finite.")
    for i, j in itertools.combinations(range(matrix.rows), 2):
        if sympy.expand(matrix[i, j] - matrix[j, i]) != 0:
            raise InputError(
                f"covariance must be symmetric, but has {matrix[i, j]} and {matrix[j, i]}."
            )
    for coefficient in eigenvalue_sums(matrix):
        if not coefficient.free_symbols and sign_of(coefficient) < 0:
            raise InputError(
                f"covariance {matrix.tolist()} has a negative eigenvalue. "
                "It must be positive semi-definite."
            )
    return matrix
