"""Two kinds of number behind one interface, so that a solver is written once for both.

Values are NumPy arrays with one entry for each problem of a batch: float64 or complex128 for
`Floats`, and mpmath numbers for `Precise`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.errors import InputError, TheoryError, UnresolvedZeroError
from theorykit.formulas.floats import exact_value
from theorykit.formulas.functions import SWITCHES
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.number_types import Array
from theorykit.formulas.numpy_form import EstimatingForm
from theorykit.numerics.budget import outside_budget
from theorykit.numerics.evaluate import approximate, evalf, has_nodes
from theorykit.numerics.nodes import Node, outermost_nodes
from theorykit.numerics.precision import FLOAT_DIGITS, Approximation, context

# One number may stand for a whole array of equal ones.
Entries = Array | complex
Inputs = Mapping[sympy.Symbol, Array]

_FLOAT_BITS = 64
# In units of the rounding error: what a library function loses.
_FUNCTION_ERROR = 4
_REMEMBERED_BATCH = 256


class Floats:
    """float64. It is fast, and its error estimates say when it is not enough."""

    ctx = None
    eps = 2.0**-52
    log_eps = math.log(eps)
    tiny = 1e-290
    exp: Any = np.exp
    log: Any = np.log
    real: Any = staticmethod(np.real)

    def reciprocal(self, x: Array) -> Array:
        return 1 / x

    def to_complex(self, x: Array) -> Array:
        return x.astype(complex)

    def function(self, expr: sympy.Expr, inputs: Inputs) -> tuple[Array, Array]:
        """The values of `expr`, and their errors. NaN stands where it has no value."""
        if not any(x.imag.any() for x in inputs.values()):
            values, errors = _in_floats(expr, tuple(inputs), [x.real for x in inputs.values()])
            if np.isfinite(values).all() or not any(map(np.iscomplexobj, inputs.values())):
                return values, errors
        values = Precise(context(_FLOAT_BITS)).function(expr, inputs)[0].astype(complex)
        return values, _FUNCTION_ERROR * self.eps * abs(values)


def _in_floats(
    expr: sympy.Expr, symbols: tuple[sympy.Symbol, ...], arrays: list[Array]
) -> tuple[Array, Array]:
    """Solvers come back to a point that they have tried, so recent integrals are remembered."""
    if _has_nodes(expr) and all(x.ndim == 1 and len(x) <= _REMEMBERED_BATCH for x in arrays):
        return _remembered(expr, symbols, *(x.astype(float).tobytes() for x in arrays))
    return _float_form(expr, symbols)(*arrays)


_has_nodes = cached(4096)(has_nodes)


@cached(256)
def _remembered(
    expr: sympy.Expr, symbols: tuple[sympy.Symbol, ...], *arrays: bytes
) -> tuple[Array, Array]:
    values, errors = map(np.array, _float_form(expr, symbols)(*map(np.frombuffer, arrays)))
    values.flags.writeable = errors.flags.writeable = False
    return values, errors


@cached(1024)
def _float_form(
    expr: sympy.Expr, symbols: tuple[sympy.Symbol, ...]
) -> Callable[..., tuple[Array, Array]]:
    if not symbols:
        try:
            value = complex(evalf(expr, FLOAT_DIGITS))
        except UnresolvedZeroError:
            value = 0j
        except TheoryError:
            value = complex(np.nan)
        constant: Any = np.float64(np.nan if value.imag else value.real)
        return lambda: (constant, Floats.eps * abs(constant))
    form = EstimatingForm(expr, [symbol.name for symbol in symbols])

    def where_defined(*arrays: Array) -> tuple[Array, Array]:
        try:
            values, errors = form.with_errors(*arrays, are_rounded=False)
        except TheoryError:  # A trial step has left the domain of an integral.
            if len(arrays[0]) == 1:
                return np.full(1, np.nan), np.full(1, np.nan)
            points = zip(*(array[:, None] for array in arrays), strict=True)
            values, errors = np.concatenate([where_defined(*point) for point in points], axis=1)
        # The tape allows for underflow itself, and takes an error of 0 for an exact value.
        return values, np.where(errors < Floats.tiny, 0, errors)

    return where_defined


class Precise:
    """The numbers of an mpmath context. Nodes are given the `exact` values of parameters."""

    def __init__(self, ctx: Context, exact: Mapping[sympy.Symbol, sympy.Expr] | None = None):
        self.ctx, self.exact = ctx, exact or {}
        self.eps, self.log_eps = +ctx.eps, -ctx.prec * math.log(2)
        self.tiny = ctx.ldexp(1, -(10**6))
        self.exp, self.log, self.real = (np.frompyfunc(f, 1, 1) for f in (ctx.exp, ctx.ln, ctx.re))
        self.to_complex = np.frompyfunc(lambda x: ctx.mpc(ctx.convert(x)), 1, 1)
        self.reciprocal = np.frompyfunc(lambda x: ctx.one / x if x else ctx.nan, 1, 1)

    def function(self, expr: sympy.Expr, inputs: Inputs) -> tuple[Array, Array]:
        """The values of `expr`, and their errors. NaN stands where it has no value."""
        if not inputs:  # As arrays, since mpmath is slow to find that it cannot multiply by one.
            value, error = approximate(expr, self.ctx)
            return np.full(1, value, dtype=object), np.full(1, error, dtype=object)

        def at(*point: Any) -> Approximation:
            return self._approx(expr, dict(zip(inputs, map(self.ctx.convert, point), strict=True)))

        return np.frompyfunc(at, len(inputs), 2)(*inputs.values())

    def _approx(self, expr: sympy.Expr, point: Mapping[sympy.Symbol, Any]) -> Approximation:
        ctx = self.ctx
        undefined = Approximation(ctx.nan, ctx.nan)
        if not all(map(ctx.isfinite, point.values())):
            return undefined
        known = {
            s: Approximation(x if x.imag else x.real, abs(x) * self.eps) for s, x in point.items()
        }
        known |= {node: self._node_at(node, point) for node in outermost_nodes(expr)}
        if any(ctx.isnan(approx.value) for approx in known.values()):
            return undefined
        approx = approximate(expr, ctx, known)
        if not ctx.isfinite(approx.error) and expr.has(*SWITCHES) and not has_nodes(expr):
            # A parameter may lie right at a switch, which only its exact value can decide.
            approx = approximate(expr.xreplace(self._exact_at(point)), ctx, known)
        is_real = not approx.value.imag or any(hasattr(x, "_mpc_") for x in point.values())
        return approx if is_real and ctx.isfinite(approx.error) else undefined

    @functools.cached_property
    def _rounded(self) -> dict[sympy.Symbol, Approximation]:
        return {s: approximate(x, self.ctx) for s, x in self.exact.items()}

    def _exact_at(self, point: Mapping[sympy.Symbol, Any]) -> dict[sympy.Symbol, sympy.Expr]:
        """The exact parameters that `point` has. One that a path moves is elsewhere on the way."""
        return {
            s: self.exact[s]
            for s, (x, error) in self._rounded.items()
            if s in point and abs(point[s] - x) <= _FUNCTION_ERROR * (error + abs(x) * self.eps)
        }

    def _node_at(self, node: Node, point: Mapping[sympy.Symbol, Any]) -> Approximation:
        if any(point[symbol].imag for symbol in node.free_symbols):
            raise InputError(f"{node} has no closed form, and cannot be taken at complex values.")
        exact = self._exact_at(point)
        values = {s: exact.get(s, exact_value(point[s].real)) for s in node.free_symbols}
        with outside_budget():
            return node.approximate_at(values, self.ctx)


Arithmetic = Floats | Precise
