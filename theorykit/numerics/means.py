"""A mean over a distribution, as a part of a SymPy expression."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import sympy

from theorykit.formulas.symbols import Opaque


class Mean(Opaque):
    """The mean of an integrand over a Tuple of variables. The third argument is their law."""

    is_commutative = True

    @property
    def integrand(self) -> sympy.Expr:
        return self.args[0]

    @property
    def variables(self) -> sympy.Tuple:
        return self.args[1]

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        return self.integrand.free_symbols - set(self.variables) | self.args[2].free_symbols

    def of(self, integrand: sympy.Expr) -> Mean:
        """The mean of another integrand over the same law."""
        return self.func(integrand, *self.args[1:])

    def _shown(self) -> sympy.Tuple:
        plain = {x: sympy.Symbol(x.name, real=True) for x in self.variables if x.is_Dummy}
        return sympy.Tuple(self.integrand, *self.variables).xreplace(plain)

    def _sympystr(self, printer: Any) -> str:
        return f"E[{', '.join(map(printer._print, self._shown()))}]"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        integrand, *variables = map(printer._print, self._shown())
        power = f"^{{{exp}}}" if exp else ""
        return rf"\mathbb{{E}}_{{{', '.join(variables)}}}\left[{integrand}\right]{power}"


class DiscreteMean(Mean):
    """A mean over finitely many points. Its law is a Tuple of (values, share) pairs."""

    @property
    def pairs(self) -> sympy.Tuple:
        return self.args[2]

    def at_each_point(self, expr: sympy.Expr) -> Iterator[sympy.Expr]:
        """`expr`, with the variables at each of their values in turn."""
        for values, _ in self.pairs:
            yield expr.xreplace(dict(zip(self.variables, values, strict=True)))

    def shares(self) -> list[sympy.Expr]:
        return [share for _, share in self.pairs]

    def as_sum(self) -> sympy.Expr:
        return sympy.Add(*map(sympy.Mul, self.shares(), self.at_each_point(self.integrand)))

    proof_form = as_sum

    def doit(self, **hints: Any) -> sympy.Expr:
        return self.as_sum().doit(**hints)

    def _eval_derivative(self, symbol: sympy.Symbol) -> sympy.Expr:
        return self.as_sum().diff(symbol)
