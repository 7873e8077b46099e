"""A matrix expression as it was typed, for a simulator that knows nothing of pencils."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import sympy

from theorykit.distributions.law import Distribution
from theorykit.formulas.symbols import symbol
from theorykit.matrices.on_spectrum import value_at
from theorykit.matrices.terms import VARIABLE, Term
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.checked_form import CheckedForm
from theorykit.numerics.evaluate import evalf
from theorykit.numerics.precision import FLOAT_DIGITS
from theorykit.simulators.matrices import Operation, Recipe


def recipe_of(term: Term) -> Recipe:
    positions = {part: index for index, part in enumerate(dict.fromkeys(term.parts()))}
    operations = (
        Operation(part.kind, tuple(positions[x] for x in part.operands), _numbers(part))
        for part in positions
    )
    return Recipe(tuple(operations), to_float(term.shape[0]))


def to_float(number: sympy.Expr) -> Any:
    """A float, or a complex number if it is not real."""
    value = complex(number if number.is_Rational else evalf(number, FLOAT_DIGITS))
    return value if value.imag else value.real


def _numbers(term: Term) -> tuple[Any, ...]:
    match term.kind:
        case "gaussian" | "wigner" | "haar":
            return tuple(map(to_float, term.shape))
        case "diagonal":
            return to_float(term.shape[0]), Distribution(term.detail).at_levels
        case "scalar" | "power":
            return (to_float(term.detail),)
        case "features":
            return (CheckedForm(term.detail(symbol("x")), ["x"]),)
        case "function":
            at_zero = value_at(term.detail(VARIABLE), sympy.S.Zero)
            form = CheckedForm(term.detail(symbol("x")), ["x"])
            return (
                functools.partial(
                    _filled_at_zero, form, np.nan if at_zero is None else float(at_zero)
                ),
            )
    return ()


def _filled_at_zero(form: CheckedForm, at_zero: float, eigenvalues: Array) -> Array:
    return np.where(eigenvalues == 0, at_zero, form(eigenvalues))
