"""An expression as a float64 function whose values have about 10 right digits."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy

from theorykit.errors import TheoryError, UnresolvedZeroError
from theorykit.formulas import guards
from theorykit.formulas.floats import exact_float
from theorykit.formulas.numpy_form import EstimatingForm, NumpyForm
from theorykit.numerics.evaluate import approximate, evalf, has_nodes
from theorykit.numerics.precision import FLOAT_DIGITS, context

RELATIVE_ERROR = 1e-10
# Floats below this size have fewer digits in any case.
_UNDERFLOW = 1e-305
_QUICK_BITS = 192


class CheckedForm(NumpyForm):
    """A NumpyForm that follows its rounding errors, and redoes the points where digits were lost.

    Complex arguments are taken point by point.
    """

    def constant(self, expr: sympy.Expr) -> complex:
        return _value(expr)

    def __call__(self, *arguments: Any) -> Any:
        if any(map(np.iscomplexobj, arguments)):
            values = np.zeros(np.broadcast_shapes(*map(np.shape, arguments)), dtype=complex)
            redo(values, np.full(values.shape, True), arguments, self._precise)
            return values[()]
        values, errors = self._first_pass.with_errors(*arguments)
        with np.errstate(invalid="ignore"):
            is_lost = ~(errors <= RELATIVE_ERROR * abs(values) + _UNDERFLOW) & np.isfinite(values)
        for argument in arguments if is_lost.any() else ():
            is_lost &= np.isfinite(argument)
        redo(values, is_lost, arguments, self._precise)
        return values[()]

    @functools.cached_property
    def _first_pass(self) -> NumpyForm:
        """A root need not have ten digits of its own, since it may be tiny beside other terms."""
        nodes = [x for x in sympy.preorder_traversal(self.expr) if hasattr(x, "approximate")]
        if nodes and all(getattr(x, "has_puiseux_series", False) for x in nodes):
            return _OfEstimates(self.expr, self.names)
        return self

    @functools.cached_property
    def _has_nodes(self) -> bool:
        return has_nodes(self.expr)

    def _precise(self, *point: complex) -> complex:
        values = {n: exact_float(x, n) for n, x in zip(self.names, point, strict=True)}
        try:
            if not self._has_nodes:  # Avoid SymPy's substitution, which is slow.
                ctx = context(_QUICK_BITS)
                known = {s: approximate(values[s.name], ctx) for s in self.expr.free_symbols}
                value, error = approximate(self.expr, ctx, known)
                if error <= abs(value) * 2.0**-53:
                    return complex(value)
            there = guards.substituted(self.expr, values)
            return _value(there.doit() if self._has_nodes else there)
        except TheoryError:
            return np.nan


class _OfEstimates(EstimatingForm):
    def constant(self, expr: sympy.Expr) -> complex:
        return _value(expr)


def _value(constant: sympy.Expr) -> complex:
    try:
        return complex(evalf(constant, FLOAT_DIGITS))
    except UnresolvedZeroError:
        return 0.0
    except TheoryError:
        if has_nodes(constant):
            raise
        return np.nan


def redo(
    values: Any, where: Any, arguments: Sequence[Any], precise: Callable[..., complex]
) -> None:
    """Overwrite `values` by `precise` at the points `where`, each distinct point once."""
    if not np.any(where):
        return
    columns = [np.broadcast_to(argument, values.shape)[where].tolist() for argument in arguments]
    points = zip(*columns, strict=True) if columns else [()]
    found = np.array(list(map(functools.cache(lambda point: precise(*point)), points)), complex)
    is_real = not np.iscomplexobj(values)
    values[where] = np.where(found.imag == 0, found.real, np.nan) if is_real else found
