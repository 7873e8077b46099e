"""A mean over finitely many points, as a part of a SymPy expression."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import sympy


class DiscreteMean(sympy.Expr):
    """The mean of an integrand over a Tuple of variables, with a Tuple of (values, share) pairs."""

    is_commutative = True

    @property
    def integrand(self) -> sympy.Expr:
        return self.args[0]

    @property
    def variables(self) -> sympy.Tuple:
        return self.args[1]

    @property
    def pairs(self) -> sympy.Tuple:
        return self.args[2]

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        return self.integrand.free_symbols - set(self.variables) | self.pairs.free_symbols

    def at_each_point(self, expr: sympy.Expr) -> Iterator[sympy.Expr]:
        """`expr`, with the variables at each of their values in turn."""
        for values, _ in self.pairs:
            yield expr.xreplace(dict(zip(self.variables, values, strict=True)))

    def shares(self) -> list[sympy.Expr]:
        return [share for _, share in self.pairs]

    def proof_form(self) -> sympy.Expr:
        return sympy.Add(*map(sympy.Mul, self.shares(), self.at_each_point(self.integrand)))

    def _sympystr(self, printer: Any) -> str:
        return f"E[{', '.join(map(printer._print, (self.integrand, *self.variables)))}]"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        variables = ", ".join(map(printer._print, self.variables))
        power = f"^{{{exp}}}" if exp else ""
        return rf"\mathbb{{E}}_{{{variables}}}\left[{printer._print(self.integrand)}\right]{power}"
