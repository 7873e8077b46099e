"""A deep kernel as a part of a SymPy expression."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import sympy
from sympy import Expr, S

from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.symbols import Z
from theorykit.models.deep_kernel.arrays import KernelFunction
from theorykit.models.deep_kernel.recursion import Recursion, Setting
from theorykit.numerics.nodes import Node
from theorykit.numerics.precision import Approximation
from theorykit.quantity.composition import as_part, written_out
from theorykit.quantity.expansion import smooth_beside
from theorykit.quantity.slopes import derivative

_BOUND = sympy.Dummy("z", real=True, dummy_index=0)


class Kernel(Node):
    """The result of a `recursion` at the cosine `rho`."""

    is_real = True

    @staticmethod
    def of(recursion: Recursion, rho: Expr) -> Kernel:
        (activation, w, b), depth, is_tangent = recursion
        return Kernel(activation.xreplace({Z: _BOUND}), w, b, S(depth), S(int(is_tangent)), rho)

    @property
    def recursion(self) -> Recursion:
        activation, w, b, depth, is_tangent, _ = self.args
        return Recursion(
            Setting(activation.xreplace({_BOUND: Z}), w, b), int(depth), bool(is_tangent)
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
        return derivative(self._in_parts(), symbol.name)

    def smooth_beside(self, name: str, point: Expr, side: int) -> Expr:
        parts = self._in_parts()
        smooth = smooth_beside(parts, name, point, side)
        return self if smooth == parts else smooth

    def proof_form(self) -> Expr:
        return written_out(self._in_parts())

    def approximate(self, ctx: Context) -> Approximation:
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
