"""A list of numbers for k = 1, 2, …, sums over such lists, and the effective ridge as a node."""

from __future__ import annotations

import decimal
import functools
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.definitions import expansion, slopes
from theorykit.distributions.components import Atoms, Measured
from theorykit.distributions.law import Distribution
from theorykit.distributions.measured import exact_columns
from theorykit.distributions.reading import as_distribution
from theorykit.errors import DivergenceError, InputError
from theorykit.formulas.calculus import pointwise_derivative
from theorykit.formulas.floats import exact_value
from theorykit.formulas.mpmath_form import Context, Number
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.symbols import names_in, substitute, symbol
from theorykit.matrices.diagonals import without_rounded_zeros
from theorykit.matrices.rational import decimals, to_decimal
from theorykit.models.effective_ridge import effective_ridge, effective_ridges
from theorykit.models.spectral_ridge.summation import (
    KAPPA,
    K,
    endless,
    finite_sum,
    finite_sums,
    last_turn,
    shown,
    working_bits,
)
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.checked_form import CheckedForm, redo
from theorykit.numerics.evaluate import approximate, evalf
from theorykit.numerics.nodes import NeedsValuesError, Node
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.quadrature.pieces import all_critical_arguments
from theorykit.reading.reader import read_formula

# The eigenvalue and the signal in a summand.
L, S = (sympy.Dummy(name, dummy_index=0, real=True) for name in ("#L", "#s"))
_GUARD_BITS, _FLOAT_ERROR = 32, 1e-12


class Numbers(sympy.Basic):
    """Numbers for k = 1, 2, …: a `formula` in K without end, or a list of some `length`."""

    @staticmethod
    def read(source: Any, name: str) -> Numbers:
        """From what a user gives. The numbers must not be negative."""
        if source is None:
            raise InputError(f"{name} is missing. Give an array, or a formula in k.")
        if isinstance(source, Numbers):
            numbers = source
        elif isinstance(source, list | tuple | range) or getattr(source, "ndim", 0) > 0:
            law = as_distribution(without_rounded_zeros(source, name), name)
            if law.dimension > 1:
                raise InputError(f"{name} must be a flat list of numbers, or a formula in k.")
            numbers = Numbers(sympy.Tuple(*law.components), sympy.Integer(len(source)))
        else:
            formula = read_formula(source)
            numbers = Numbers(substitute(formula, {"k": K}))
        numbers._require_nonnegative(name)
        return numbers

    @property
    def length(self) -> sympy.Expr:
        return sympy.oo if self.is_endless else self.args[1]

    @property
    def is_endless(self) -> bool:
        return len(self.args) == 1

    @property
    def formula(self) -> sympy.Expr:
        return self.args[0]

    @property
    def law(self) -> Distribution:
        return Distribution(self.args[0])

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        return self.args[0].free_symbols - {K}

    def first(self, count: int) -> Array:
        """In floats. A list goes on with zeros."""
        if self.is_endless:
            return CheckedForm(self.formula, [K.name])(np.arange(1.0, count + 1))
        values = _list_in_floats(self)
        return np.pad(values[:count], (0, max(0, count - len(values))))

    def zeros(self) -> int:
        """How many entries of a list are 0."""
        ((component, _),) = self.law.components
        if isinstance(component, Atoms):
            return sum(value == 0 for (value,), _ in component.pairs)
        return int((self.first(int(self.length)) == 0).sum())

    def _require_nonnegative(self, name: str) -> None:
        if self.free_symbols:
            return
        count = last_turn(self.formula) + 1000 if self.is_endless else int(self.length)
        k, values = np.arange(1.0, count + 1), self.first(count)
        if self.is_endless:  # Far out floats may overflow, so only a clear sign counts there.
            far = np.round(np.geomspace(count, 1e15, 200))
            found, errors = NumpyForm(self.formula, [K.name]).with_errors(far)
            k, values = np.append(k, far), np.append(values, np.where(found < -errors, found, 0))
        for at in np.flatnonzero(~(values >= 0))[:1]:
            raise InputError(
                f"{name} must be real and not negative, but is {values[at]:g} at k = {k[at]:.0f}."
            )

    def _sympystr(self, printer: Any) -> str:
        if self.is_endless:
            return repr(printer._print(shown(self.formula)))
        if (pairs := self.law.pairs) is not None and len(pairs) <= 8:
            return printer._print([value for (value,), _ in pairs])
        return f"<{int(self.length):,} values>"

    def _latex(self, printer: Any) -> str:
        if self.is_endless:
            return printer._print(shown(self.formula))
        return rf"\text{{a list of {int(self.length):,} values}}"


class _Smooth(Node):
    """A node that is analytic in its parameters wherever it has a value and no formula switches."""

    is_real = True

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        return set().union(*(part.free_symbols for part in self.args)) - {K, L, S, KAPPA}

    def smooth_beside(self, name: str, point: sympy.Expr, side: int) -> sympy.Expr:
        if names_in(sympy.Tuple(self, point)) != (name,):
            raise NeedsValuesError(f"Whether {self} is smooth depends on its other parameters.")
        lists = [x for x in self.args if isinstance(x, Numbers)]
        moving = (x for numbers in lists for x in all_critical_arguments(numbers.args[0]))
        is_finite = point.is_finite and not any(name in names_in(x) for x in moving)
        if not (is_finite and slopes.is_clearly_nonzero(self, {name: point})):
            return super().smooth_beside(name, point, side)
        ends = self.args[len(self.args) - 2 + isinstance(self, Total) :]
        return self.xreplace({x: expansion.smooth_beside(x, name, point, side) for x in ends})


class Total(_Smooth):
    """The sum over k of a summand in L, S, K and KAPPA, at some value of the effective ridge."""

    @staticmethod
    def of(summand: sympy.Expr, eigenvalues: Numbers, signal: Numbers, kappa: sympy.Expr) -> Any:
        if not summand.has(S):
            return Total(summand, eigenvalues, Numbers(sympy.S.Zero), kappa)
        return sympy.S.Zero if signal.formula == 0 else Total(summand, eigenvalues, signal, kappa)

    def approximate(self, ctx: Context) -> Approximation:
        return _total(self, ctx)

    def array_form(self, names: tuple[str, ...]) -> Callable[..., Any]:
        kappa, precise = CheckedForm(self.args[3], names), super().array_form(names)

        def at(*arrays: Any) -> Any:
            kappas = kappa(*arrays)
            values = np.array(self.in_floats(names, kappas, *arrays))
            redo(values, np.isnan(values) & ~np.isnan(kappas), arrays, precise)
            return values[()]

        return at

    def in_floats(self, names: tuple[str, ...], kappa: Any, *arrays: Any) -> Array:
        """At these values of the effective ridge, in place of its own."""
        (term, length, lists), names = self.parts(), (KAPPA.name, *names)
        if not lists:
            return endless(term).in_floats(names, kappa, *arrays)
        if any(own.free_symbols for own in lists.values()):
            return np.full(np.broadcast_shapes(*map(np.shape, (kappa, *arrays))), np.nan)
        columns = {x: _list_in_floats(own) for x, own in lists.items()}
        return finite_sums(term, int(length), columns, names, kappa, *arrays)

    def parts(self) -> tuple[sympy.Expr, sympy.Expr, dict[sympy.Symbol, Numbers]]:
        """The summand with formulas put in, the number of terms, and the lists that remain."""
        both = {L: self.args[1], S: self.args[2]}
        term = self.args[0].xreplace({x: own.formula for x, own in both.items() if own.is_endless})
        lists = {x: own for x, own in both.items() if not own.is_endless}
        return term, min(own.length for own in both.values()), lists

    def _eval_derivative(self, parameter: sympy.Symbol) -> sympy.Expr:
        summand, eigenvalues, signal, kappa = self.args
        slope = pointwise_derivative(summand, parameter)
        for variable, numbers in ((L, eigenvalues), (S, signal)):
            if parameter in numbers.free_symbols and not numbers.is_endless:
                raise InputError(f"There is no derivative in {parameter}, a name inside a list.")
            if parameter in numbers.free_symbols:
                slope += summand.diff(variable) * pointwise_derivative(numbers.formula, parameter)
        own = Total(slope, *self.args[1:]) if slope != 0 else 0
        rate = kappa.diff(parameter)
        return own + (Total(summand.diff(KAPPA), *self.args[1:]) * rate if rate != 0 else 0)

    def _summand(self) -> sympy.Expr:
        names = {L: symbol("lambda_k"), S: symbol("s_k")}
        return shown(self.args[0].xreplace(names))

    def _sympystr(self, printer: Any) -> str:
        return f"sum({printer._print(self._summand())})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return rf"\left(\sum_k {printer._print(self._summand())}\right)" + (
            f"^{{{exp}}}" if exp else ""
        )


@cached(256)
def _total(total: Total, ctx: Context) -> Approximation:
    kappa, spread = approximate(total.args[3], context(ctx.prec + _GUARD_BITS))
    if not spread <= kappa / 2**_GUARD_BITS:
        return Approximation(ctx.one, ctx.inf)
    term, length, lists = total.parts()
    if lists:
        columns = {x: _in_decimals(own, working_bits(ctx)) for x, own in lists.items()}
        value, error = finite_sum(term, int(length), columns, kappa, ctx)
    else:
        value, error = endless(term).approximate_at({KAPPA: exact_value(kappa)}, ctx)
    # Each term moves with a power of κ that is no higher than the order of a derivative allows.
    return Approximation(value, error + (abs(value) * 2**8 * spread / kappa if spread else 0))


@cached(8)
def _in_decimals(numbers: Numbers, bits: int) -> Array:
    ((component, _),) = numbers.law.components
    with decimal.localcontext(decimals(bits)):
        if isinstance(component, Measured):
            ((above, below),), rows = exact_columns(component.table), component.rows[:, 0]
            distinct = np.array([Decimal(p) / q for p, q in zip(above, below, strict=True)])
            return distinct[np.unique(rows, return_inverse=True)[1]]
        exactly = (x if x.is_Rational else evalf(x, bits // 3) for (x,), _ in component.pairs)
        return np.array([to_decimal(approximate(x, context(bits)).value) for x in exactly])


@cached(8)
def _list_in_floats(numbers: Numbers) -> Array:
    length = int(numbers.length)
    return numbers.law.at_levels((np.arange(length) + 0.5) / length)


class EffectiveRidge(_Smooth):
    """The κ > 0 that solves n = ridge/κ + Σ L/(L + κ). Its arguments are the list, n and ridge."""

    is_positive = True

    def total(self, summand: sympy.Expr, kappa: sympy.Expr | None = None) -> Total:
        return Total.of(summand, self.args[0], self.args[0], self if kappa is None else kappa)

    @property
    def slack(self) -> sympy.Expr:
        """n − Σ L²/(L + κ)², which is d ridge/dκ."""
        return self.args[1] - self.total(L**2 / (L + KAPPA) ** 2)

    def approximate(self, ctx: Context) -> Approximation:
        return _effective_ridge(self, ctx)

    def array_form(self, names: tuple[str, ...]) -> Callable[..., Any]:
        precise = super().array_form(names)

        def at(*arrays: Any) -> Any:
            kappa, is_rough = _in_floats(self, names, *(_HashedArray(x) for x in arrays))
            redo(values := kappa.copy(), is_rough, arrays, precise)
            return values[()]

        return at

    def _eval_derivative(self, parameter: sympy.Symbol) -> sympy.Expr:
        n, ridge = self.args[1:]
        kappa = sympy.Dummy("#fixed", positive=True)
        moved = self.total(L / (L + KAPPA), kappa).diff(parameter).xreplace({kappa: self})
        return (ridge.diff(parameter) + self * (moved - n.diff(parameter))) / self.slack

    def _sympystr(self, printer: Any) -> str:
        return "kappa"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return r"\kappa" + (f"^{{{exp}}}" if exp else "")


class _HashedArray:
    """An array as the key of a cache, since every sum in a formula asks for the same κ."""

    def __init__(self, array: Any) -> None:
        self.array = np.asarray(array, dtype=float)
        self._content = self.array.shape, self.array.tobytes()

    def __hash__(self) -> int:
        return hash(self._content)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _HashedArray) and self._content == other._content


@cached(4)
def _in_floats(
    node: EffectiveRidge, names: tuple[str, ...], *keys: _HashedArray
) -> tuple[Array, Array]:
    """κ, and where floats have not fixed it. It is NaN where it would be 0."""
    arrays = np.broadcast_arrays(*(key.array for key in keys))
    n, ridge = (CheckedForm(x, names)(*arrays) for x in node.args[1:])

    def summed(summand: sympy.Expr, kappa: Any) -> Array:
        return node.total(summand).in_floats(names, kappa, *arrays)

    freedom, squares = (functools.partial(summed, (L / (L + KAPPA)) ** k) for k in (1, 2))
    kappa, error = effective_ridges(freedom, squares, summed(L, 1.0), ridge, n)
    is_zero = (ridge == 0) & (n >= rank_of(node.args[0]))
    return np.where(is_zero, np.nan, kappa), ~is_zero & ~(error <= _FLOAT_ERROR)


@cached(64)
def rank_of(eigenvalues: Numbers) -> float:
    """How many are not 0."""
    return math.inf if eigenvalues.is_endless else int(eigenvalues.length) - eigenvalues.zeros()


@cached(256)
def _effective_ridge(node: EffectiveRidge, ctx: Context) -> Approximation:
    n, ridge = (approximate(evalf(x, ctx.dps + 3), ctx).value for x in node.args[1:])
    if ridge < 0 or n <= 0 or (ridge == 0 and n >= rank_of(node.args[0])):
        raise DivergenceError("There is no positive effective ridge at these values.")
    errors = []

    def freedom(kappa: Number) -> Number:
        value, error = approximate(node.total(L / (L + KAPPA), exact_value(kappa)), ctx)
        errors.append(error)
        return value

    rough = context(64)
    trace = 2 * approximate(node.total(L, sympy.S.One), rough).value
    guess, is_rough = _in_floats(node, ())
    kappa = effective_ridge(freedom, trace, ridge, n, ctx, near=None if is_rough else float(guess))
    squares = node.total(L**2 / (L + KAPPA) ** 2, exact_value(kappa))
    for precision in (rough, ctx):
        value, error = approximate(squares, precision)
        if (slack := n - value - error - n * precision.eps) > error:
            share = (errors[-1] + 8 * n * ctx.eps) / slack + 16 * ctx.eps * (
                1 + abs(ctx.log(kappa))
            )
            return Approximation(kappa, kappa * share)
    return Approximation(kappa, ctx.inf)
