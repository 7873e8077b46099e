"""An expression as a float64 function of arrays that does not overflow on the way."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import mpmath
import numpy as np
import sympy
from mpmath.libmp import NoConvergence
from numpy.typing import ArrayLike

from theorykit.formulas import scaled
from theorykit.formulas.functions import JUMPS, record_of
from theorykit.formulas.mpmath_form import COMPARISONS, operation, to_mpmath
from theorykit.formulas.normal_tails import with_tails
from theorykit.formulas.number_types import Array, Context
from theorykit.formulas.stable_heads import scipy_special, stable_head

_Form = Callable[[Sequence[Array]], Any]

_LOGIC: dict[type, Callable[..., Any]] = {
    sympy.And: lambda *parts: functools.reduce(np.logical_and, parts),
    sympy.Or: lambda *parts: functools.reduce(np.logical_or, parts),
    sympy.Not: np.logical_not,
    sympy.ITE: np.where,
}
_REPAIR_BITS = 200
_ROUNDING, _SMALLEST = 2.0**-53, 5e-324
# The errors of a library function and of a node's float64 form, in units of the rounding error.
_FUNCTION_ERROR, NODE_ERROR = 4, 400
# To see how an error propagates, the argument is moved by this many times that error, so that the
# change is larger than rounding noise.
_PROBE = 16
# A constant below this, or above its reciprocal, is stored by its logarithm.
_SMALL = 1e-50
_SWITCHES = (*JUMPS, sympy.atan2, *COMPARISONS)


class NumpyForm:
    """`expr` as a picklable function of arrays, one for each name, which broadcast.

    Where float64 overflows on the way to a finite value, that point is redone in mpmath. A value
    that is not real is NaN. theorykit's own functions supply their values through a method
    `compute_array(*arrays)`.
    """

    def __init__(self, expr: sympy.Expr, names: Sequence[str]) -> None:
        self.expr, self.names = expr, tuple(names)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.expr, self.names)

    def constant(self, expr: sympy.Expr) -> complex:
        """The value of a part without names."""
        return complex(expr.evalf(20))

    @functools.cached_property
    def _tree(self) -> _Tree:
        return _tree(self.expr, self, {})

    @functools.cached_property
    def _form(self) -> _Form:
        return _plain(self._tree)

    def __call__(self, *arguments: ArrayLike) -> Any:
        arrays = [np.asarray(argument, dtype=float) for argument in arguments]
        with np.errstate(all="ignore"):
            values = _as_result(self._form(arrays), arrays)
            if not np.isfinite(values.sum()) and self._overflows(arrays):
                self._repair(values, np.broadcast_arrays(*arrays))
        return values[()]

    def raw(self, *arrays: Any) -> Any:
        """The float64 values, with no broadcasting or repair of overflow. A Tuple gives a tuple."""
        return self._form(arrays)

    def without_overflow(self, *arrays: Any) -> Any:
        """As `raw`, for a Tuple. If a part overflows, all is redone with numbers m·exp(e)."""
        try:
            with np.errstate(over="raise", invalid="raise", divide="raise", under="ignore"):
                return self._form(arrays)
        except FloatingPointError:
            with np.errstate(all="ignore"):
                return [scaled.plain(x) for x in self._scaled_form(arrays)]

    def scaled(self, *arrays: Any) -> scaled.Pair:
        """The value as m and e, which stand for m·exp(e)."""
        with np.errstate(all="ignore"):
            return self._scaled_form(arrays)

    @functools.cached_property
    def _scaled_form(self) -> _Form:
        return _plain(self._tree, _on_pairs)

    def with_errors(
        self, *arguments: ArrayLike, are_rounded: bool = True, repair: bool = True
    ) -> tuple[Array, Array]:
        """The values, and an estimate of the error that rounding has left in each.

        With `repair`, points that overflow on the way are redone in mpmath.
        """
        arrays = [np.asarray(argument, dtype=float) for argument in arguments]
        with np.errstate(all="ignore"):
            found = _tracked(self._tree, arrays, _ROUNDING * are_rounded, {})
            values, errors = (_as_result(part, arrays) for part in found)
            is_lost = ~np.isfinite(values)
            if repair and is_lost.any() and self._overflows(arrays):
                self._repair(values, np.broadcast_arrays(*arrays))
                errors[is_lost] = np.where(self._may_cancel, np.inf, 0)
        return values, errors

    @functools.cached_property
    def _may_cancel(self) -> bool:
        sums = self.expr.atoms(sympy.Add)
        return any(len({term.is_positive for term in part.args} - {True}) for part in sums)

    def _overflows(self, arrays: list[Array]) -> bool:
        if any(hasattr(part, "array_form") for part in sympy.preorder_traversal(self.expr)):
            return False
        try:
            with np.errstate(over="raise", under="raise"):
                self._form(arrays)
        except FloatingPointError:
            return True
        return False

    def _repair(self, values: Array, arrays: Sequence[Array]) -> None:
        ctx = _private_context()
        precise = to_mpmath(self.expr, [sympy.Symbol(name) for name in self.names], ctx)
        for index in map(tuple, np.argwhere(~np.isfinite(values))):
            point = [float(array[index]) for array in arrays]
            if np.isfinite(point).all():
                try:
                    values[index] = float(precise(*map(ctx.mpf, point)))
                except (ArithmeticError, TypeError, ValueError):
                    continue  # A pole, or no real value: the inf or NaN stands.


class EstimatingForm(NumpyForm):
    """A NumpyForm whose nodes report absolute errors, and do not refine values near 0."""


def common_shape(arrays: Iterable[ArrayLike]) -> tuple[int, ...]:
    """The shape that they broadcast to. It is quick where they have one shape, or are numbers."""
    shapes = {np.asarray(array).shape for array in arrays} - {()} or {()}
    return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)


def flattened(array: Array, shape: tuple[int, ...]) -> Array:
    """`array`, broadcast to `shape`, as one row. A single number stays one, which is quicker."""
    if array.size == 1:
        return array.ravel()[0]
    return (array if array.shape == shape else np.broadcast_to(array, shape)).ravel()


def _as_result(values: Array, arrays: list[Array]) -> Array:
    """A new real array of the common shape."""
    if np.iscomplexobj(values):
        values = np.where(values.imag == 0, values.real, np.nan)
    values, shape = np.asarray(values, dtype=float), common_shape(arrays)
    if values.shape != shape or any(values is array for array in arrays):
        return np.broadcast_to(values, shape).copy()
    return values


class _Tree(NamedTuple):
    """One operation: `function` of the values of `parts`. A leaf gets the input arrays instead."""

    expr: sympy.Basic
    function: Callable[..., Any]
    parts: tuple[_Tree, ...] = ()
    estimate: Callable[..., tuple[Array, Array]] | None = None


def _tree(expr: sympy.Basic, form: NumpyForm, known: dict[sympy.Basic, _Tree]) -> _Tree:
    if expr not in known:
        known[expr] = _new_tree(expr, form, known)
    return known[expr]


def _new_tree(expr: sympy.Basic, form: NumpyForm, known: dict[sympy.Basic, _Tree]) -> _Tree:
    if expr.is_Symbol:
        return _Tree(expr, operator.itemgetter(form.names.index(expr.name)))
    if expr in (sympy.true, sympy.false):
        return _Tree(expr, lambda arrays: bool(expr))
    if isinstance(expr, sympy.Expr) and not expr.free_symbols:
        number = form.constant(expr)
        is_complex = number.imag and not np.isnan(number.imag)
        constant = np.complex128(number) if is_complex else np.float64(number.real)
        return _Tree(expr, lambda arrays: constant)
    if hasattr(expr, "array_form") and isinstance(form, EstimatingForm):
        estimate = expr.estimate_form(form.names)
        return _Tree(expr, lambda arrays: estimate(*arrays)[0], (), estimate)
    if hasattr(expr, "array_form"):
        node = expr.array_form(form.names)
        return _Tree(expr, lambda arrays: node(*arrays))
    if expr.is_Add and (stable := with_tails(expr)) != expr:
        return _tree(stable, form, known)
    if expr == sympy.Tuple():
        return _Tree(expr, lambda arrays: ())
    function, arguments = stable_head(expr) or _head(expr)
    return _Tree(expr, function, tuple(_tree(argument, form, known) for argument in arguments))


def _plain(
    tree: _Tree,
    function_of: Callable[[_Tree], Callable[..., object]] = operator.attrgetter("function"),
) -> _Form:
    """Compile the tree into a function that computes each repeated subexpression only once."""
    places: dict[int, int] = {}
    steps: list[tuple[Callable[..., Any], list[int]]] = []

    def place(part: _Tree) -> int:
        if id(part) not in places:
            steps.append((function_of(part), [place(inner) for inner in part.parts] or [0]))
            places[id(part)] = len(steps)
        return places[id(part)]

    place(tree)
    last_use = {k: index for index, (_, operands) in enumerate(steps) for k in operands}
    freed = [[k for k in own if last_use[k] == index] for index, (_, own) in enumerate(steps)]

    program = [
        (_BINARY.get(function, function) if len(own) == 2 else function, _getter(own), spent)
        for (function, own), spent in zip(steps, freed, strict=True)
    ]

    def run(arrays: Sequence[Array]) -> Any:
        values: list[Any] = [arrays]
        for function, operands, spent in program:
            values.append(function(*operands(values)))
            for k in spent:
                values[k] = None
        return values[-1]

    return run


def _getter(places: list[int]) -> Callable[[list[Any]], Sequence[Any]]:
    return operator.itemgetter(*places if places[1:] else [slice(places[0], places[0] + 1)])


def _on_pairs(tree: _Tree) -> Callable[..., Any]:
    """The function at the head of `tree`, for values that are written as m·exp(e)."""
    expr, function = tree[:2]
    is_constant = getattr(expr, "is_number", False) and not hasattr(expr, "approximate")
    if is_constant and not _SMALL < abs(function(())) < 1 / _SMALL and expr.is_nonzero:
        pair = np.float64(sympy.sign(expr)), np.float64(sympy.log(abs(expr)))
        return lambda arrays: pair
    if not tree.parts:
        return lambda arrays: (function(arrays), 0.0)
    if isinstance(expr, sympy.Tuple):
        return function
    if getattr(function, "func", None) is _integer_power:
        return functools.partial(scaled.integer_power, function, int(expr.exp))
    rules = {_sum: scaled.add, _product: scaled.multiply, _select: _selected_pair, **scaled.RULES}
    rule = rules.get(function) or scaled.BY_NAME.get(type(expr).__name__)
    return rule or getattr(
        expr, "compute_scaled", lambda *x: (function(*map(scaled.plain, x)), 0.0)
    )


def _selected_pair(*pairs: scaled.Pair) -> scaled.Pair:
    rows = ([x[0 if k % 2 else part] for k, x in enumerate(pairs)] for part in (0, 1))
    return _select(*next(rows)), _select(*next(rows))


def _tracked(
    tree: _Tree,
    arrays: list[Array],
    input_error: float,
    known: dict[sympy.Basic, tuple[Array, Array]],
) -> tuple[Array, Array]:
    """The value and its error. A condition has the error 1 where rounding could change it."""
    expr, function, parts, estimate = tree
    if expr in known:
        return known[expr]
    if estimate:
        value, error = estimate(*arrays)
    elif not parts:
        value = function(arrays)
        share = input_error if expr.is_Symbol else _ROUNDING * _leaf_error(expr)
        error = abs(value) * share
        # A constant may be too small for a float.
        error = error + _SMALLEST if expr.args else error
    else:
        values, errors = zip(*(_tracked(p, arrays, input_error, known) for p in parts), strict=True)
        value = function(*values)
        error = _propagated(tree, value, values, errors)
    known[expr] = value, error
    return value, error


def _leaf_error(expr: sympy.Basic) -> int:
    if not isinstance(expr, sympy.Expr) or expr.is_infinite:
        return 0
    if expr.is_Rational and expr.q & (expr.q - 1) == 0 and expr.p.bit_length() <= 53:
        return 0
    return NODE_ERROR if expr.free_symbols else 1


def _propagated(tree: _Tree, value: Array, values: Sequence[Array], errors: Sequence[Array]) -> Any:
    expr, function, parts, _ = tree
    if function is _sum:
        # The last addition rounds only the result, so that a − 1 is exactly 0 at a = 1.
        return sum(errors) + _ROUNDING * ((len(parts) - 2) * sum(map(abs, values)) + abs(value))
    if function is _product:
        size, error = abs(values[0]), errors[0]
        for factor, spread in zip(map(abs, values[1:]), errors[1:], strict=True):
            error = error * (factor + spread) + size * spread
            size = size * factor
            error = error + size * _ROUNDING + _SMALLEST
        return error
    if function is _select:
        chosen = _select(*(x for pair in zip(errors[::2], values[1::2], strict=True) for x in pair))
        return np.where(sum(errors[1::2]) > 0, np.inf, chosen)
    if isinstance(expr, sympy.logic.boolalg.BooleanFunction):
        return sum(errors)
    change: Any = 0.0
    for index, (x, spread) in enumerate(zip(values, errors, strict=True)):
        if np.ndim(spread) or spread:
            for side in (1, -1) if isinstance(expr, _SWITCHES) else (1,):
                moved = function(*values[:index], x + side * _PROBE * spread, *values[index + 1 :])
                change = change + abs(moved * 1.0 - value)
    if type(expr) in COMPARISONS:
        return change
    return change / _PROBE + abs(value) * (_FUNCTION_ERROR * _ROUNDING) + _SMALLEST


def _private_context() -> Context:
    ctx = mpmath.MPContext()
    ctx.prec = _REPAIR_BITS
    return ctx


def _count_of_axes(expr: sympy.Basic) -> int:
    return sum(free.is_Dummy for free in expr.free_symbols)


def _sum(*terms: Array) -> Array:
    return functools.reduce(operator.add, terms)


def _product(*factors: Array) -> Array:
    return functools.reduce(operator.mul, factors)


_BINARY: dict[object, Callable[..., Any]] = {_sum: operator.add, _product: operator.mul}


def _integer_power(x: Array, degree: int) -> Array:
    # NumPy calls pow() for degrees above 2, which is far slower than multiplying.
    if degree < 0:
        # Inverting first cannot overflow for a large x, but a high power would magnify its error.
        return _integer_power(1 / x, -degree) if degree >= -4 else 1 / _integer_power(x, -degree)
    if degree <= 2:
        return x if degree == 1 else x * x
    half = _integer_power(x * x, degree // 2)
    return half * x if degree % 2 else half


def _select(*values_and_conditions: Array) -> Array:
    result: Any = np.nan
    for index in range(len(values_and_conditions) - 2, -1, -2):
        result = np.where(values_and_conditions[index + 1], values_and_conditions[index], result)
    return result


def _head(expr: sympy.Basic) -> tuple[Callable[..., Any], Sequence[sympy.Basic]]:
    if hasattr(expr, "compute_array"):
        return expr.compute_array, expr.args
    if isinstance(expr, sympy.Tuple):
        return (lambda *entries: entries), expr.args
    if expr.is_Add or expr.is_Mul:
        # On a grid, operands that depend on few variables are small arrays, so combining them first
        # is cheaper.
        return _sum if expr.is_Add else _product, sorted(expr.args, key=_count_of_axes)
    if type(expr) in _LOGIC:
        return _LOGIC[type(expr)], expr.args
    if expr.is_Pow:
        if expr.exp.is_Integer:
            return functools.partial(_integer_power, degree=int(expr.exp)), [expr.base]
        return np.power, expr.args
    if isinstance(expr, sympy.Piecewise):
        return _select, [part for piece in expr.args for part in piece.args]
    if type(expr) in COMPARISONS:
        return COMPARISONS[type(expr)], [expr.lhs - expr.rhs]
    if array := record_of(expr).array:
        return getattr(scipy_special(), array) if isinstance(array, str) else array, expr.args
    ctx = _private_context()
    function, arguments = operation(expr, ctx)

    def at(*point: float) -> float:
        try:
            return float(function(*map(ctx.mpf, point)))
        except (ArithmeticError, TypeError, ValueError, NoConvergence):
            return np.nan  # A pole, or no real value.

    return np.vectorize(at, otypes=[float]), arguments
