"""Fewer equations, by putting short formulas in the place of their unknowns."""

from __future__ import annotations

from collections.abc import Collection

import sympy

from theorykit.equations.averages import outermost_means
from theorykit.equations.tape import Sealed
from theorykit.numerics.means import Mean

Formulas = dict[sympy.Symbol, sympy.Expr]

# In symbols and numbers: an equation that fits on a line, and a formula still worth printing.
_LINE, PAGE = 30, 2_000
_WORTH_AN_EQUATION = 3


class Measure:
    """Facts about formulas, found once for each distinct part however often it is repeated."""

    def __init__(self) -> None:
        self._known: dict[sympy.Basic, tuple[int, frozenset[sympy.Symbol]]] = {}

    def length(self, expr: sympy.Expr) -> int:
        """How many symbols and numbers it takes to write."""
        return self._of(expr)[0]

    def symbols(self, expr: sympy.Expr) -> frozenset[sympy.Symbol]:
        """Its symbols, with those that are averaged over but not those of their values."""
        return self._of(expr)[1]

    def _of(self, expr: sympy.Basic) -> tuple[int, frozenset[sympy.Symbol]]:
        if expr not in self._known:
            parts = [expr.integrand] if isinstance(expr, Mean) else expr.args
            if isinstance(expr, Sealed):
                self._known[expr] = self._of(expr.content)
            elif expr.is_Atom:
                self._known[expr] = int(expr != -1), frozenset(expr.free_symbols)
            else:
                lengths, symbols = zip(*map(self._of, parts), strict=True)
                self._known[expr] = sum(lengths), frozenset().union(*symbols)
        return self._known[expr]


def shortened(formulas: Formulas, kept: Collection[sympy.Symbol]) -> Formulas:
    """The same system without those unknowns, none of them `kept`, that are easy to put in."""
    formulas, measure = dict(formulas), Measure()
    if sum(map(measure.length, formulas.values())) > PAGE:
        return formulas
    for symbol in sorted(formulas, key=lambda symbol: measure.length(formulas[symbol])):
        formula = formulas[symbol]
        if symbol in kept or symbol in measure.symbols(formula):
            continue
        users = {x: f for x, f in formulas.items() if symbol in measure.symbols(f)}
        if outermost_means(formula) and any(map(outermost_means, users.values())):
            continue
        changed = {x: put(f, {symbol: formula}) for x, f in users.items()}
        old, new = ([measure.length(f) for f in side.values()] for side in (users, changed))
        is_short = all(after <= max(_LINE, before) for before, after in zip(old, new, strict=True))
        if is_short and sum(new) <= sum(old) + measure.length(formula) + _WORTH_AN_EQUATION:
            del formulas[symbol]
            formulas |= changed
    return formulas


def eliminated(formulas: Formulas, kept: Collection[sympy.Symbol]) -> Formulas:
    """The same system with few unknowns on its right sides, however long that makes them.

    Newton's method copes far better with one ill-conditioned equation than with several that are
    nearly dependent. The unknowns that are `kept` keep their equations.
    """
    formulas, measure = dict(formulas), Measure()
    for symbol in sorted(formulas, key=lambda symbol: symbol in kept):
        formula = formulas[symbol]
        if sum(map(measure.length, formulas.values())) > PAGE:
            break
        if symbol not in measure.symbols(formula):
            users = (x for x, f in formulas.items() if symbol in measure.symbols(f))
            formulas |= {x: put(formulas[x], {symbol: formula}) for x in users}
            if symbol not in kept:
                del formulas[symbol]
    return formulas


def rescaled(formulas: Formulas, variables: Collection[sympy.Symbol]) -> Formulas:
    """Each unknown but the first divided by its constant factor, which leaves fewer to read."""

    def split(formula: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
        if not isinstance(formula, Mean):
            return formula.as_independent(*formulas, *variables, as_Add=False)
        factor, rest = split(formula.integrand)
        return factor, formula.of(rest)

    result = dict(formulas)
    for symbol in list(formulas)[1:]:
        factor, result[symbol] = split(result[symbol])
        result = {x: put(f, {symbol: factor * symbol}) for x, f in result.items()}
    return result


def put(expr: sympy.Expr, values: Formulas) -> sympy.Expr:
    """`xreplace`, which need not walk the points of a mean."""
    means = {m: m.of(put(m.integrand, values)) for m in outermost_means(expr)}
    return expr.xreplace(values | means)
