"""Hermite polynomials of symbolic degree, and the Hermite moments of a polynomial."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import sympy

from theorykit.formulas.mpmath_form import Context, Number
from theorykit.formulas.symbols import Z
from theorykit.means.rules.space import Space
from theorykit.numerics.evaluate import evalf
from theorykit.numerics.nodes import Node
from theorykit.reading.catalogue import monic_hermite, orthonormal_hermite

K = sympy.Symbol("k", integer=True, nonnegative=True)

# Past this degree the written-out polynomial is long, and its terms cancel.
_HIGHEST_WRITTEN_OUT = 32


class He(sympy.Function):
    """He_n(x), the monic Hermite polynomial.

    It stands in for SymPy's `hermite_prob`, which is wrong at x = 0 while n is a symbol.
    """

    nargs = 2
    is_commutative = True

    @classmethod
    def eval(cls, n: sympy.Expr, x: sympy.Expr) -> sympy.Expr | None:
        if x.is_zero:
            return 2 ** (n / 2) * sympy.sqrt(sympy.pi) / sympy.gamma((1 - n) / 2)
        if x.is_number and x.is_negative:
            return (-1) ** n * cls(n, -x)
        if not (n.is_Integer and n >= 0):
            return None
        if x.is_Rational:
            return _at_rational(int(n), int(x.p), int(x.q))
        return monic_hermite(int(n), x) if n <= _HIGHEST_WRITTEN_OUT else None

    def singular_arguments(self) -> tuple[sympy.Expr, ...]:
        return ()

    def proof_form(self) -> sympy.Expr:
        return monic_hermite(*self.args)

    @staticmethod
    def compute(ctx: Context, n: Number, x: Number) -> Number:
        with ctx.extraprec(ctx.prec):
            value = ctx.hermite(n, x / ctx.sqrt(2)) / ctx.sqrt(2) ** n
        return +value

    @staticmethod
    def compute_array(n: float, x: Any) -> Any:
        return orthonormal_values(int(n), x) * np.exp(math.lgamma(n + 1) / 2)

    def fdiff(self, argindex: int = 2) -> sympy.Expr:
        if argindex != 2:
            raise sympy.core.function.ArgumentIndexError(self, argindex)
        n, x = self.args
        return n * He(n - 1, x)

    def _eval_is_real(self) -> bool | None:
        return self.args[1].is_real or None

    def _eval_evalf(self, prec: int) -> sympy.Expr | None:
        return None if self.free_symbols else evalf(self, prec * 3 // 10 + 2)

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        n, x = map(printer._print, self.args)
        return rf"\mathrm{{He}}_{{{n}}}\left({x}\right)" + (f"^{{{exp}}}" if exp else "")


def _at_rational(n: int, p: int, q: int) -> sympy.Rational:
    previous, current = 0, 1
    for k in range(n):
        previous, current = current, p * current - k * q * q * previous
    return sympy.Rational(current, q**n)


class Orthonormal(sympy.Function):
    """h_n(x), for sampling: its recurrence is stable in float64, and its powers are not."""

    nargs = 2

    @classmethod
    def eval(cls, n: sympy.Expr, x: sympy.Expr) -> sympy.Expr | None:
        return orthonormal_hermite(int(n), x) if n <= _HIGHEST_WRITTEN_OUT else None

    def singular_arguments(self) -> tuple[sympy.Expr, ...]:
        return ()

    @staticmethod
    def compute(ctx: Context, n: Number, x: Number) -> Number:
        return He.compute(ctx, n, x) / ctx.sqrt(ctx.factorial(n))

    @staticmethod
    def compute_array(n: float, x: Any) -> Any:
        return orthonormal_values(int(n), x)


def orthonormal_values(degree: int, z: Any) -> Any:
    """h_degree(z) for an array."""
    previous, current = np.zeros_like(z), np.ones_like(z)
    for k in range(degree):
        previous, current = current, (z * current - math.sqrt(k) * previous) / math.sqrt(k + 1)
    return current


def line() -> Space:
    """The law of z, as the rules for closed forms take it."""
    return Space((Z,), ((sympy.S.One,),))


def split_polynomial(expr: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
    """The terms of `expr` that are polynomials in z, and the others."""
    factor, varying = expr.as_independent(Z, as_Add=False)
    plain, others = sympy.sift(sympy.Add.make_args(varying), is_polynomial, binary=True)
    return factor * sympy.Add(*plain), factor * sympy.Add(*others)


def is_polynomial(expr: sympy.Expr) -> bool:
    """Whether `expr` is written as a polynomial in z."""
    return math.isfinite(line().degree(expr))


def hidden_nodes(expr: sympy.Expr) -> dict[sympy.Expr, sympy.Dummy]:
    """A symbol for each integral. Multiplied out inside, it would not cancel against its like."""
    return {node: sympy.Dummy(real=True) for node in expr.atoms(Node)}


def polynomial_moments(polynomial: sympy.Expr) -> dict[int, sympy.Expr]:
    """E[p He_k] by k, for those k at which it is not plainly 0."""
    # Irrational factors are set aside, so that the long sums are of rationals alone.
    by_factor: dict[sympy.Expr, dict[int, sympy.Rational]] = {}
    hidden = hidden_nodes(polynomial)
    nodes = {dummy: node for node, dummy in hidden.items()}
    for (power,), coefficient in sympy.Poly(polynomial.xreplace(hidden), Z).terms():
        for term in sympy.Add.make_args(coefficient):
            rational, factor = term.as_coeff_Mul()
            by_factor.setdefault(factor.xreplace(nodes), {})[power] = rational
    moments: dict[int, sympy.Expr] = {}
    for factor, rationals in by_factor.items():
        denominator = math.lcm(*(int(rational.q) for rational in rationals.values()))
        series: list[int] = []
        for power in range(max(rationals), -1, -1):
            series = _times_z(series)
            series[0] += int(rationals.get(power, 0) * denominator)
        for k, numerator in enumerate(series):
            if numerator:
                share = sympy.Rational(numerator * math.factorial(k), denominator)
                moments[k] = moments.get(k, 0) + share * factor
    return moments


def _times_z(series: list[int]) -> list[int]:
    """Multiply Σ b_k He_k by z, which sends He_k to He_{k+1} + k He_{k-1}."""
    padded = [0, *series, 0, 0]
    return [padded[k] + (k + 1) * padded[k + 2] for k in range(len(series) + 1)]
