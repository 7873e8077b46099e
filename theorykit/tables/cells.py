"""What a value in a table is printed as: text, a numeral or a formula."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import sympy
from mpmath import libmp

from theorykit.display import numbers as decimals
from theorykit.display.console import printable
from theorykit.display.numbers import Numeral
from theorykit.errors import InputError
from theorykit.montecarlo.estimate import Estimate
from theorykit.montecarlo.verdict import Verdict
from theorykit.numerics.evaluate import evalf, has_nodes
from theorykit.reading.reader import read_formula

# The column of Estimates that goes with a column of theory is named by this suffix.
SIMULATED = "_simulated"


@dataclass(frozen=True)
class Simulated:
    """An estimate, with the status of its verdict if it has one."""

    mean: float
    stderr: float
    status: str = ""

    @property
    def numeral(self) -> Numeral:
        return decimals.estimate_numeral(self.mean, self.stderr)

    def parts(self) -> tuple[Numeral, Numeral]:
        """The mean and the standard error as separate numbers, written in the same way."""
        mean, stderr = decimals.to_error(self.mean, self.stderr)
        shown = decimals.numeral(mean)
        if shown.exponent is None and mean and stderr.is_finite() and 0 < stderr < 1:
            return shown, Numeral(f"{stderr:f}")
        return shown, decimals.numeral(stderr)

    @printable
    def __str__(self) -> str:
        return f"{self.numeral} {self.status}".strip()


Cell: TypeAlias = str | Numeral | Simulated | sympy.Expr


def without_nan(shown: Cell) -> Cell:
    """A verdict that has no estimate is shown as its status alone."""
    if isinstance(shown, Simulated) and shown.status and math.isnan(shown.mean):
        return shown.status
    return shown


def simulated(value: object) -> Simulated | None:
    """`value` as an estimate, if it is one."""
    if isinstance(value, Verdict):
        return Simulated(value.estimate, value.stderr, value.status)
    return Simulated(value.mean, value.stderr) if isinstance(value, Estimate) else None


def cell(value: Any, digits: int, *, exact: bool = False) -> Cell:
    """`value` to `digits` digits or as many as it has; with `exact`, a closed form as it is."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, str | Numeral):
        return value
    if value is None:
        return ""
    if isinstance(value, bool | np.bool_):
        return str(bool(value))
    if isinstance(value, float | np.floating):
        return decimals.float_numeral(float(str(value)), digits)
    if isinstance(value, numbers.Integral):
        return Numeral(str(int(value)))
    if isinstance(value, Decimal):
        return decimals.numeral(decimals.rounded(value, digits))
    is_mpmath_complex = hasattr(type(value), "_mpc_") and not isinstance(value, sympy.Basic)
    if isinstance(value, complex | np.complexfloating) or is_mpmath_complex:
        return _complex(cell(value.real, digits), cell(value.imag, digits))
    if hasattr(value, "_mpf_"):
        return decimals.numeral(decimals.rounded(decimals.decimal_of(_as_float(value)), digits))
    if isinstance(value, sympy.Expr) and value.has(sympy.Float):
        # Arithmetic on rounded numbers cannot be given more digits than went in.
        held = min(libmp.prec_to_dps(number._prec) for number in value.atoms(sympy.Float))
        return _computed(read_formula(value), min(digits, held), exact=False)
    if isinstance(value, sympy.Expr | numbers.Rational):
        return _computed(read_formula(value), digits, exact)
    if (definition := definition_in(value)) is not None:
        if (value.parameters and definition.expr.free_symbols) or (exact and value.is_closed_form):
            return value.expr
        return _numerals(definition.evalf_up_to(digits))
    if hasattr(value, "_sympy_"):
        return value._sympy_()
    if (estimate := simulated(value)) is not None:
        return estimate
    if hasattr(value, "__index__") and not isinstance(value, np.ndarray):
        return Numeral(str(int(value)))
    raise InputError(
        f"A table cannot show a value of type {type(value).__name__}. "
        "Give text, a number, a formula, a Quantity, an Estimate or a Verdict."
    )


def _as_float(value: Any) -> sympy.Expr:
    """An mpmath number does not record its precision, so the length of its mantissa is used."""
    if isinstance(value, sympy.Float):
        return value
    return sympy.Float._new(value._mpf_, max(53, value._mpf_[3]))


def definition_in(value: object) -> Any:
    """The Definition of a Quantity, or None. Importing Quantity here would make a cycle."""
    return getattr(value, "_definition", None)


def _computed(expr: sympy.Expr, digits: int, exact: bool) -> Cell:
    is_shown = expr.free_symbols or (exact and not has_nodes(expr))
    return expr if is_shown else _numerals(evalf(expr, digits))


def _numerals(value: sympy.Expr) -> Cell:
    real, imaginary = value.as_real_imag()
    parts = [decimals.numeral(decimals.decimal_of(part)) for part in (real, imaginary)]
    return parts[0] if imaginary.is_zero else _complex(*parts)


def _complex(real: Cell, imaginary: Cell) -> str:
    return f"({real}{'' if str(imaginary).startswith('-') else '+'}{imaginary}j)"
