"""Parts of an expression that have no closed form."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import sympy

from theorykit.errors import UnresolvedZeroError
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.numbers import exact
from theorykit.formulas.symbols import substitute
from theorykit.numerics.evaluate import evalf
from theorykit.numerics.precision import FLOAT_DIGITS, Ball


class Node(sympy.Expr):
    """A value without a closed form, such as an integral or the root of an equation.

    A subclass gives `approximate`, and SymPy's hooks `_eval_derivative`, `_latex` and
    `_sympystr`. Its `doit` returns a closed form if substitution has made one possible.
    Bound variables must be `Dummy` symbols, and be left out of `free_symbols`.
    """

    is_commutative = True

    def approximate(self, ctx: Context) -> Ball:
        """The value, at about the precision of `ctx`. No free symbol is left."""
        raise NotImplementedError

    def array_form(self, names: tuple[str, ...]) -> Callable[..., Any]:
        """A float64 function of the named parameters. Override it where there is a faster way."""

        def at(*point: float) -> float:
            values = {name: exact(x, name) for name, x in zip(names, point, strict=True)}
            return float(evalf(substitute(self, values).doit(), FLOAT_DIGITS))

        return np.vectorize(at, otypes=[float]) if names else at

    def smooth_beside(self, name: str, point: sympy.Expr, side: int) -> sympy.Expr:
        """What it equals just above (`side` = 1) or below `point`, with no kink or jump there."""
        return self

    def near_infinity(
        self, name: str, point: sympy.Expr, offset: sympy.Expr, terms: int
    ) -> sympy.Expr | None:
        """As `name` tends to `point` = ±oo: a polynomial in `offset` = 1/|name|, if one is known.

        It must be exact below offset**terms.
        """
        return None

    def _eval_evalf(self, prec: int) -> sympy.Expr | None:
        if self.free_symbols:
            return None
        try:
            return evalf(self, prec * 3 // 10 + 2)
        except UnresolvedZeroError:
            return None
