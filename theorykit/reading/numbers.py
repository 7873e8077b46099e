"""Parameters: exact values, checked against their domain."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import sympy
from numpy.typing import ArrayLike

from theorykit.errors import InputError
from theorykit.formulas.number_types import Array
from theorykit.formulas.symbols import spelled
from theorykit.reading.reader import read_formula


def exact(value: object, name: str, *, allow_complex: bool = False) -> sympy.Expr:
    """The exact value of the parameter `name`: a number, ±oo, or an expression in other names."""
    if value is None:
        raise InputError(f"{name} is missing. Give it a value.")
    is_complex = isinstance(value, complex) or hasattr(value, "_mpc_")
    if is_complex and not isinstance(value, sympy.Basic):
        value = exact(value.real, name) + sympy.I * exact(value.imag, name)  # type: ignore[attr-defined]
    if isinstance(value, str) and value.strip().lower() == "nan":
        value = sympy.nan
    try:
        number = read_formula(value)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if number.has(sympy.nan, sympy.zoo):
        raise InputError(f"{name} is NaN. Give it a real number.")
    if not allow_complex and number.is_extended_real is False:
        raise InputError(f"{name} must be real, not {number}.")
    return number


def nonnegative(
    value: object, name: str, *, allow_zero: bool = True, allow_infinite: bool = False
) -> sympy.Expr:
    """Like `exact`, for a parameter that cannot be negative. Its symbols become positive."""
    number = exact(value, name)
    if number.is_Symbol:
        return sympy.Symbol(number.name, positive=True)
    if number.is_extended_negative or (number.is_zero and not allow_zero):
        domain = "must not be negative" if allow_zero else "must be positive"
        raise InputError(f"{name} {domain}, but is {number}.")
    if number.is_infinite and not allow_infinite:
        raise InputError(f"{name} must be finite.")
    return number


def real_array(values: ArrayLike | None, name: str) -> Array:
    """The argument `name` of a float64 function, as an array."""
    try:
        if values is not None and not np.iscomplexobj(values):
            return np.asarray(values, dtype=float)
    except OverflowError:
        raise InputError(f"{name} is too large for a float. Use subs() and evalf().") from None
    except (TypeError, ValueError):
        pass
    raise InputError(f"{name} must be a real number or an array of them.")


def substitution(
    arguments: tuple[object, ...], keywords: Mapping[str, object]
) -> dict[str, object]:
    """`named_values` for a `subs`, which may also be called as SymPy's is: subs(a, 2)."""
    if len(arguments) == 2 and isinstance(arguments[0], str | sympy.Symbol):
        return named_values({arguments[0]: arguments[1]}, keywords)
    return named_values(arguments[0] if len(arguments) == 1 else arguments or None, keywords)


def named_values(mapping: object, keywords: Mapping[str, object]) -> dict[str, object]:
    """One dict, by name, from the mapping and the keywords that `subs` and its like accept."""
    if mapping is not None and not isinstance(mapping, Mapping):
        raise InputError("Give values as keywords (a=2) or as one mapping ({'lambda': 2}).")
    values: dict[str, object] = {}
    for key, value in [*(mapping or {}).items(), *keywords.items()]:
        if spelled(key) in values:
            raise InputError(f"{spelled(key)} is given twice. Give it once.")
        values[spelled(key)] = value
    return values
