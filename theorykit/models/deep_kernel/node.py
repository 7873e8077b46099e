"""A deep kernel as a part of a SymPy expression."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

import sympy
from sympy import Expr, S

from theorykit.definitions.composition import as_part, written_out
from theorykit.definitions.expansion import smooth_beside
from theorykit.definitions.slopes import derivative, is_clearly_nonzero
from theorykit.errors import InputError
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.symbols import Z, names_in
from theorykit.models.deep_kernel.arrays import KernelFunction
from theorykit.models.deep_kernel.recursion import Architecture, Recursion
from theorykit.numerics.evaluate import approximate, has_nodes, sign_of
from theorykit.numerics.nodes import Node
from theorykit.numerics.precision import Approximation, context

_BOUND = sympy.Dummy("z", real=True, dummy_index=0)
# A one-sided difference of the second order, as the weight of each number of steps.
_STENCIL = {0: -1.5, 1: 2, 2: -0.5}


class KernelEntry(Node):
    """The result of a `recursion` at the cosine `rho`."""

    is_real = True

    @staticmethod
    def of(recursion: Recursion, rho: Expr) -> KernelEntry:
        (activation, w, b), depth, is_tangent = recursion
        return KernelEntry(
            activation.xreplace({Z: _BOUND}), w, b, S(depth), S(int(is_tangent)), rho
        )

    @property
    def recursion(self) -> Recursion:
        activation, w, b, depth, is_tangent, _ = self.args
        return Recursion(
            Architecture(activation.xreplace({_BOUND: Z}), w, b), int(depth), bool(is_tangent)
        )

    @property
    def rho(self) -> Expr:
        return self.args[-1]

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        return sympy.Tuple(*self.args).free_symbols - {_BOUND}

    def doit(self, **hints: Any) -> Expr:
        formula = self.recursion.closed_form(self.rho)
        return self if formula is None else formula

    def _in_parts(self) -> Expr:
        """With each layer as a named part, so that its length is linear in the depth."""
        *_, last = self.recursion.formulas(self.rho, as_part)
        return as_part(last)

    def _eval_derivative(self, symbol: sympy.Symbol) -> Expr:
        if self._has_integrals:
            return KernelSlope(self, sympy.Tuple())._eval_derivative(symbol)
        return derivative(self._in_parts(), symbol.name)

    @property
    def _has_integrals(self) -> bool:
        return has_nodes(self.recursion.setting.layer.product())

    @property
    def has_puiseux_series(self) -> bool:  # type: ignore[override]
        """A kink gives powers of √(1 − |ρ|). Only closed forms are quick enough to show them."""
        return not self._has_integrals

    @property
    def is_in_domain(self) -> bool:
        return sign_of(1 - self.rho**2) >= 0 and sign_of(self.recursion.setting.bias) >= 0

    def smooth_beside(self, name: str, point: Expr, side: int) -> Expr:
        if self._has_integrals:
            setting = self.recursion.setting
            is_inside = name not in names_in(setting.activation) and is_clearly_nonzero(
                1 - self.rho**2, {name: point}
            )
            is_plain = all(
                x.is_polynomial() for x in (*setting[1:], self.rho) if name in names_in(x)
            )
            if is_plain and (is_inside or setting.layer.is_analytic):
                return self
            return super().smooth_beside(name, point, side)
        parts = self._in_parts()
        smooth = smooth_beside(parts, name, point, side)
        return self if smooth == parts else smooth

    def proof_form(self) -> Expr:
        return written_out(self._in_parts())

    def approximate(self, ctx: Context) -> Approximation:
        if not self.is_in_domain:
            raise InputError(
                "rho must lie between -1 and 1, and bias_variance must not be negative."
            )
        return self.recursion.at(self.rho, ctx)

    def array_form(self, names: tuple[str, ...]) -> Callable[..., Any]:
        return KernelFunction(self.recursion, self.rho, names)

    def _sympystr(self, printer: Any) -> str:
        _, depth, is_tangent = self.recursion
        return f"{'Theta' if is_tangent else 'K'}{depth}({printer._print(self.rho)})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        name = r"\Theta" if self.recursion.is_tangent else "K"
        call = rf"{name}^{{({self.recursion.depth})}}\left({printer._print(self.rho)}\right)"
        return f"{{{call}}}^{{{exp}}}" if exp else call


class KernelSlope(Node):
    """The derivative of a kernel in each of the `shifts` that its parameters hold, at 0.

    It comes from differences at a higher precision. Written out, each layer's integrals would
    stand inside those of the next.
    """

    is_real = True

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        return self.args[0].free_symbols - set(self.args[1])

    def _eval_derivative(self, symbol: sympy.Symbol) -> Expr:
        kernel, shifts = self.args
        shift = sympy.Dummy("shift", real=True, dummy_index=len(shifts))
        return KernelSlope(kernel.xreplace({symbol: symbol + shift}), sympy.Tuple(*shifts, shift))

    def doit(self, **hints: Any) -> Expr:
        return self

    def smooth_beside(self, name: str, point: Expr, side: int) -> Expr:
        self.args[0].xreplace(dict.fromkeys(self.args[1], S.Zero)).smooth_beside(name, point, side)
        return self

    def approximate(self, ctx: Context) -> Approximation:
        bits = ctx.prec // 2 + 4
        fine = context(ctx.prec + len(self.args[1]) * bits + 16)
        near, far = (self._difference(sympy.Rational(n, 2**bits), fine) for n in (1, 2))
        return Approximation(
            ctx.convert(near.value), ctx.convert(near.error + 4 * abs(far.value - near.value))
        )

    def _difference(self, size: Expr, ctx: Context) -> Approximation:
        kernel, shifts = self.args
        origin = dict.fromkeys(shifts, S.Zero)
        # Each step leads away from an end of the domain.
        steps = [
            size if kernel.xreplace(origin | {x: size}).is_in_domain else -size for x in shifts
        ]
        value = error = ctx.zero
        for counts in itertools.product(_STENCIL, repeat=len(shifts)):
            moves = {x: n * step for x, n, step in zip(shifts, counts, steps, strict=True)}
            approx, weight = (
                kernel.xreplace(moves).approximate(ctx),
                math.prod(map(_STENCIL.__getitem__, counts)),
            )
            value, error = value + weight * approx.value, error + abs(weight) * approx.error
        volume = approximate(sympy.Mul(*steps), ctx).value
        return Approximation(value / volume, error / abs(volume))

    def _sympystr(self, printer: Any) -> str:
        kernel, shifts = self.args
        return f"D{len(shifts)}[{printer._print(kernel.xreplace(dict.fromkeys(shifts, S.Zero)))}]"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        kernel, shifts = self.args
        plain = printer._print(kernel.xreplace(dict.fromkeys(shifts, S.Zero)))
        call = rf"\partial^{{{len(shifts)}}} {plain}"
        return rf"\left({call}\right)^{{{exp}}}" if exp else call
