"""An expression as a float64 function of arrays that does not overflow on the way."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import mpmath
import numpy as np
import sympy

from theorykit.formulas.mpmath_form import COMPARISONS, operation, to_mpmath

_Form = Callable[[Sequence[Any]], Any]

_NUMPY: dict[str, Callable[..., Any]] = {
    "exp": np.exp, "log": np.log, "sin": np.sin, "cos": np.cos, "tan": np.tan, "asin": np.arcsin,
    "acos": np.arccos, "atan": np.arctan, "atan2": np.arctan2, "sinh": np.sinh, "cosh": np.cosh,
    "tanh": np.tanh, "asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh, "Abs": np.abs,
    "sign": np.sign, "floor": np.floor, "ceiling": np.ceil, "Heaviside": np.heaviside,
    "Not": np.logical_not, "ITE": np.where, "re": np.real, "im": np.imag,
    "sech": lambda x: 1 / np.cosh(x),
}  # fmt: skip
_SCIPY = {"erf", "erfc", "erfi", "erfinv", "gamma", "digamma"}
_FOLDS: dict[str, Callable[..., Any]] = {
    "Add": operator.add, "Mul": operator.mul, "Max": np.maximum, "Min": np.minimum,
    "And": np.logical_and, "Or": np.logical_or,
}  # fmt: skip
_REPAIR_BITS = 200


class NumpyForm:
    """`expr` as a picklable function of arrays, one for each name, which broadcast.

    Where float64 overflows on the way to a finite value, that point is redone in mpmath.
    A function of theorykit's own joins in through a method `compute_array(*arrays)`.
    """

    def __init__(self, expr: sympy.Expr, names: Sequence[str]) -> None:
        self.expr, self.names = expr, tuple(names)
        self._form = _form(expr, self.names)

    def __reduce__(self) -> tuple[Any, ...]:
        return NumpyForm, (self.expr, self.names)

    def __call__(self, *arguments: Any) -> Any:
        arrays = [np.asarray(argument, dtype=float) for argument in arguments]
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        with np.errstate(all="ignore"):
            values = np.asarray(self._form(arrays), dtype=float)
            if values.shape != shape or any(values is array for array in arrays):
                values = np.broadcast_to(values, shape).copy()
            if not np.isfinite(values.sum()) and self._overflows(arrays):
                self._repair(values, np.broadcast_arrays(*arrays))
        return values[()]

    def _overflows(self, arrays: list[Any]) -> bool:
        try:
            with np.errstate(over="raise", under="raise"):
                self._form(arrays)
        except FloatingPointError:
            return not any(hasattr(p, "array_form") for p in sympy.preorder_traversal(self.expr))
        return False

    def _repair(self, values: Any, arrays: Sequence[Any]) -> None:
        ctx = _private_context()
        precise = to_mpmath(self.expr, [sympy.Symbol(name) for name in self.names], ctx)
        for index in map(tuple, np.argwhere(~np.isfinite(values))):
            point = [float(array[index]) for array in arrays]
            if np.isfinite(point).all():
                try:
                    values[index] = float(precise(*map(ctx.mpf, point)))
                except (ArithmeticError, TypeError, ValueError):
                    continue  # A pole, or no real value: the inf or NaN stands.


def _private_context() -> Any:
    ctx = mpmath.MPContext()
    ctx.prec = _REPAIR_BITS
    return ctx


def _special() -> Any:
    import scipy.special  # Slow to import, and most formulas do without it.

    return scipy.special


def _form(expr: sympy.Basic, names: tuple[str, ...]) -> _Form:
    if expr.is_Symbol:
        return operator.itemgetter(names.index(expr.name))
    if expr in (sympy.true, sympy.false):
        return lambda arrays: bool(expr)
    if isinstance(expr, sympy.Expr) and not expr.free_symbols:
        number = complex(expr.evalf(20))
        constant = np.complex128(number) if number.imag else np.float64(number.real)
        return lambda arrays: constant
    if hasattr(expr, "array_form"):
        node = expr.array_form(names)
        return lambda arrays: node(*arrays)
    function, arguments = _stable_head(expr) or _head(expr)
    parts = [_form(argument, names) for argument in arguments]
    return lambda arrays: function(*[part(arrays) for part in parts])


def _softplus(x: Any) -> Any:
    # Several times faster than np.logaddexp, which is not vectorised.
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _stable_head(expr: sympy.Basic) -> tuple[Callable[..., Any], Sequence[sympy.Basic]] | None:
    """A form without overflow or cancellation, for the patterns that activations are made of."""
    if isinstance(expr, sympy.Heaviside) and expr.args[1] == sympy.S.Half:
        return (lambda x: (np.sign(x) + 1) / 2), expr.args[:1]  # Faster than np.heaviside.
    if isinstance(expr, sympy.log):
        (inner,) = expr.args
        if isinstance(inner, sympy.cosh):
            return (
                lambda x: np.where(abs(x) < 20, _small_log_cosh(x), abs(x) - np.log(2))
            ), inner.args
        if inner.is_Add and sympy.S.One in inner.args:
            rest = inner - 1
            return (_softplus, rest.args) if isinstance(rest, sympy.exp) else (np.log1p, [rest])
    if expr.is_Add and len(expr.args) == 2:
        constant, rest = expr.as_coeff_Add()
        factor, function = rest.as_coeff_Mul()
        scale, sign = float(constant), factor / constant if constant else 0
        if isinstance(function, sympy.exp) and sign == -1:
            return (lambda x: -scale * np.expm1(x)), function.args
        if isinstance(function, sympy.erf) and abs(sign) == 1:
            return (lambda x: scale * _special().erfc(x)), [-sign * function.args[0]]
    return None


def _small_log_cosh(x: Any) -> Any:
    return np.log1p(2 * np.sinh(x / 2) ** 2)


def _integer_power(x: Any, degree: int) -> Any:
    # NumPy calls pow() for degrees above 2, which is far slower than multiplying.
    if degree < 0:
        return 1 / _integer_power(x, -degree)
    if degree == 1:
        return x
    half = _integer_power(x * x, degree // 2)
    return half * x if degree % 2 else half


def _select(*values_and_conditions: Any) -> Any:
    result: Any = np.nan
    for index in range(len(values_and_conditions) - 2, -1, -2):
        result = np.where(values_and_conditions[index + 1], values_and_conditions[index], result)
    return result


def _head(expr: sympy.Basic) -> tuple[Callable[..., Any], Sequence[sympy.Basic]]:
    name = type(expr).__name__
    if hasattr(expr, "compute_array"):
        return expr.compute_array, expr.args
    if name in _FOLDS:
        return (lambda *parts: functools.reduce(_FOLDS[name], parts)), expr.args
    if expr.is_Pow:
        if expr.exp.is_Integer:
            return functools.partial(_integer_power, degree=int(expr.exp)), [expr.base]
        return np.power, expr.args
    if isinstance(expr, sympy.Piecewise):
        return _select, [part for piece in expr.args for part in piece.args]
    if type(expr) in COMPARISONS:
        return COMPARISONS[type(expr)], [expr.lhs - expr.rhs]
    if name in _NUMPY:
        return _NUMPY[name], expr.args
    if name in _SCIPY:
        return getattr(_special(), name), expr.args
    ctx = _private_context()
    function, arguments = operation(expr, ctx)
    return np.vectorize(lambda *x: float(function(*map(ctx.mpf, x))), otypes=[float]), arguments
