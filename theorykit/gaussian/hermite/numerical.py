"""Digits of coefficients that no rule gives: the precision is raised until each has its own."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import sympy

from theorykit.caching import cached
from theorykit.errors import UnresolvedZeroError
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.symbols import Z
from theorykit.gaussian.hermite.parity import plain_parity
from theorykit.means.integration.hermite_transform import TransformBudget, transform
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.nodes import Node
from theorykit.numerics.precision import Approximation, bits_for, context, to_digits
from theorykit.proofs.forms import NormalMean
from theorykit.reading.catalogue import monic_hermite

_EXTRA_BITS = 1_500
_HIGHEST_DIFFERENCE, _DIFFERENCE_BITS = 32, (128, 2_400)
_HALF_STEP = sympy.Rational(71, 97)
_BOUND = sympy.Dummy("z", real=True, dummy_index=0)


class SharedPass:
    """The c_k of `rest` plus a polynomial with these `moments`, to be asked for from the top down.

    One pass serves all the `degrees`, until one of them asks for more precision than it has.
    """

    def __init__(
        self, rest: sympy.Expr, moments: Mapping[int, sympy.Expr], degrees: Sequence[int]
    ) -> None:
        self._rest, self._moments, self._degrees = rest, moments, degrees
        self._bits, self._budget = 0, TransformBudget()
        self._approximations: dict[int, Approximation] = {}

    def approx(self, k: int, ctx: Context) -> Approximation:
        if ctx.prec > self._bits:
            step = 2 if len({degree % 2 for degree in self._degrees}) == 1 else 1
            degrees = range(self._degrees[0], k + 1, step)
            # The coefficients of a function that is analytic in a strip fall like exp(−c√k).
            self._bits = ctx.prec + 2 * math.isqrt(k)
            approximations = transform(
                self._rest, degrees, self._bits, self._budget, parity=plain_parity(self._rest)
            )
            self._approximations = dict(zip(degrees, approximations, strict=True))
        value, error = self._approximations[k]
        if k in self._moments:
            exact, spread = approximate(self._moments[k], value.context)
            root = value.context.sqrt(math.factorial(k))
            value, error = value + exact / root, error + (spread + abs(exact) * ctx.eps) / root
        return Approximation(value, error)

    def looks_like_zero(self, k: int, digits: int) -> bool:
        value, error = self.approx(k, context(max(bits_for(digits) + 36, self._bits - 16)))
        return bool(abs(value) <= 16 * error)

    def rounded(self, k: int, squared_norm: int, digits: int) -> sympy.Float:
        """c_k/√squared_norm to `digits` significant digits."""

        def scaled(ctx: Context) -> Approximation:
            (value, error), norm = self.approx(k, ctx), ctx.sqrt(squared_norm)
            return Approximation(value / norm, (error + 4 * abs(value) * ctx.eps) / norm)

        try:
            # Those of an entire function can fall like 1/√k!.
            return to_digits(scaled, digits, extra_bits=_EXTRA_BITS + k * k.bit_length() // 2)
        except UnresolvedZeroError as error:
            raise UnresolvedZeroError(f"The coefficient of degree {k}: {error}") from None


def has_no_central_difference(function: sympy.Expr, k: int) -> bool:
    """Whether the even or odd part, as k is, looks like a polynomial of degree below k.

    A central difference sends such a part to 0, and the other part too. From a few values it shows
    this to hundreds of digits, for which an integral would take a minute.
    """
    order = min(k, _HIGHEST_DIFFERENCE + k % 2)
    weights = [(-1) ** j * math.comb(order, j) for j in range(order + 1)] if k else [1, 1]
    points = [(2 * j + 1 - len(weights)) * _HALF_STEP for j in range(len(weights))]
    for ctx in map(context, _DIFFERENCE_BITS):
        approximations = [approximate(function, ctx, {Z: approximate(x, ctx)}) for x in points]
        values, errors = zip(*approximations, strict=True)
        if not abs(ctx.fdot(weights, values)) <= 16 * ctx.fdot(map(abs, weights), errors) < ctx.inf:
            return False
    return True


class Moment(Node):
    """E[f He_k] for a function without parameters, at a degree too high to write He_k out."""

    is_real = True

    def __new__(cls, function: sympy.Expr, degree: int) -> Moment:
        return super().__new__(cls, function.xreplace({Z: _BOUND}), sympy.Integer(degree))

    @property
    def _function(self) -> sympy.Expr:
        return self.args[0].xreplace({_BOUND: Z})

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        return set()

    def approximate(self, ctx: Context) -> Approximation:
        k = int(self.args[1])
        # Up to the next power of 2, since a sum asks for the neighbours too.
        degrees = range(k % 2, 1 << k.bit_length(), 2)
        value, error = _cached_transform(
            self._function, degrees, ctx.prec, parity=plain_parity(self._function)
        )[k // 2]
        root = ctx.sqrt(math.factorial(k))
        return Approximation(root * value, root * (error + 4 * abs(value) * ctx.eps))

    def proof_form(self) -> sympy.Expr:
        return NormalMean(self.args[0] * monic_hermite(int(self.args[1]), _BOUND), _BOUND)

    def doit(self, **hints: Any) -> sympy.Expr:
        return self

    def _sympystr(self, printer: Any) -> str:
        return f"E[({printer._print(self._function)})*He{self.args[1]}(z)]"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        inside = (
            rf"\left({printer._print(self._function)}\right) \mathrm{{He}}_{{{self.args[1]}}}(z)"
        )
        return rf"\mathbb{{E}}\left[{inside}\right]" + (f"^{{{exp}}}" if exp else "")


_cached_transform = cached(32)(transform)
