"""A Gaussian expectation as a float64 function of its parameters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy
from sympy import Expr, ImmutableMatrix

from theorykit.caching import cached
from theorykit.errors import ConvergenceError, DivergenceError, InputError, UnresolvedZeroError
from theorykit.formulas.structure import Variables
from theorykit.formulas.symbols import substitute
from theorykit.gaussian.integration.growth import is_tame
from theorykit.gaussian.integration.reduction import reduced
from theorykit.numerics.checked_form import redo

# The estimate is that of the coarser of two rules, so the true error is far smaller.
_ACCEPTED_ERROR = 2e-11


def array_form(
    expr: Expr,
    variables: Sequence[sympy.Symbol],
    covariance: ImmutableMatrix,
    names: Sequence[str],
    pointwise: Callable[..., Any],
) -> Callable[..., Any]:
    """E[expr] on arrays of the named parameters, to at least 10 digits; NaN where there is no mean.

    A point at which float64 quadrature does not vouch for them is redone by `pointwise`.
    """
    return _ArrayForm(expr, tuple(variables), covariance, tuple(names), pointwise)


@dataclass(frozen=True)
class _ArrayForm:
    expr: Expr
    variables: Variables
    covariance: ImmutableMatrix
    names: tuple[str, ...]
    pointwise: Callable[..., Any] = field(compare=False)

    def __call__(self, *arguments: Any) -> Any:
        # A parameter of the surrounding formula alone must not multiply the integrals.
        own = {free.name for free in self.expr.free_symbols | self.covariance.free_symbols}
        given = [x if name in own else 1 for name, x in zip(self.names, arguments, strict=True)]
        arrays = np.broadcast_arrays(*(np.asarray(x, dtype=float) for x in given))
        values = np.full(arrays[0].shape if arrays else (), np.nan)
        is_open = np.full(values.shape, True)
        for array in arrays:
            is_open &= np.isfinite(array)
        if batch := _batch(self):
            is_quick = is_open & self._is_tame(arrays)
            means, errors, _ = batch(*(array[is_quick] for array in arrays))
            values[is_quick] = np.where(errors < _ACCEPTED_ERROR * np.abs(means), means, np.nan)
        redo(values, is_open & np.isnan(values), arrays, self._precise)
        return np.broadcast_to(values, np.broadcast_shapes(*map(np.shape, arguments))).copy()[()]

    def _is_tame(self, arrays: Sequence[Any]) -> Any:
        """Where the signs of the parameters show that the mean exists."""
        if not arrays or is_tame(self.expr, self.variables):
            return is_tame(self.expr, self.variables)
        codes = sum(3**k * ((x >= 0).astype(int) + (x > 0)) for k, x in enumerate(arrays))
        tame = []
        for code in np.unique(codes).tolist():
            signs = (code // 3**k % 3 - 1 for k in range(len(arrays)))
            values = {
                name: sign * sympy.Symbol(name, positive=True)
                for name, sign in zip(self.names, signs, strict=True)
            }
            tame += [code] * is_tame(substitute(self.expr, values), self.variables)
        return np.isin(codes, tame)

    def _precise(self, *point: float) -> float:
        try:
            return float(self.pointwise(*point))
        except UnresolvedZeroError:
            return 0.0
        except (DivergenceError, InputError):
            return np.nan


@cached(128)
def _batch(form: _ArrayForm) -> Callable[..., Any] | None:
    from theorykit.gaussian.integration.array_plan import batch_for  # Not needed for digits.

    try:
        return batch_for(reduced(form.expr, form.variables, form.covariance), form.names)
    except ConvergenceError:
        return None
