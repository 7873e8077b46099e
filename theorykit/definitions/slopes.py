"""The derivative of a formula that may hold nodes, away from its singular points."""

from __future__ import annotations

from collections.abc import Callable

import sympy

from theorykit.caching import cached
from theorykit.definitions.special_values import NOT_FINITE
from theorykit.errors import (
    ConvergenceError,
    TheoryError,
)
from theorykit.formulas.calculus import pointwise_derivative
from theorykit.formulas.symbols import names_in, substitute
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.nodes import Node, outermost_nodes, with_nodes_hidden
from theorykit.numerics.precision import context

# Each derivative multiplies the length of a formula, and SymPy takes seconds at this one.
_LONGEST = 20_000


def close_nodes(expr: sympy.Expr) -> sympy.Expr:
    """Replace each node by its closed form, if it has one."""
    return expr.xreplace({node: node.doit() for node in expr.atoms(Node)})


@cached(64)
def derivative(expr: sympy.Expr, name: str) -> sympy.Expr:
    """The derivative in the parameter of this name, away from kinks and jumps."""
    refuse_an_order(expr, name)
    if length(expr) > _LONGEST:
        raise ConvergenceError(
            f"The formula is too long to be differentiated in {name}. Ask for a lower order, or "
            "give every parameter a value."
        )
    variables = [s for s in expr.free_symbols if s.name == name]
    # Where a piece is infinite or NaN, its derivative must be NaN. SymPy would give 0.
    undefined = sympy.Dummy(real=True)
    pieces = {piece for part in expr.atoms(sympy.Piecewise) for piece in part.args}
    marked = expr.xreplace(
        {
            piece: piece.func(undefined * sympy.Add(*variables), piece.cond)
            for piece in pieces
            if piece.expr is sympy.nan or piece.expr.is_infinite
        }
    )
    slope = sympy.Add(*(pointwise_derivative(marked, s) for s in variables))
    return close_nodes(slope.xreplace({undefined: sympy.nan}))


@cached(1024)
def length(expr: sympy.Basic) -> int:
    """The number of parts of a formula, written out."""
    return 1 + sum(map(length, expr.args))


def is_in_an_order(expr: sympy.Expr, name: str) -> bool:
    """Whether the parameter stands in the a or b of some pFq(a; b; x)."""
    return any(name in names_in(sympy.Tuple(*f.ap, *f.bq)) for f in expr.atoms(sympy.hyper))


def refuse_an_order(expr: sympy.Expr, name: str) -> None:
    if is_in_an_order(expr, name):
        raise ConvergenceError(
            f"{name} stands in an order of a hypergeometric function, in which no expansion is "
            "known. Evaluate at values close by, or use diff() on the mean itself."
        )


def stay_clear_of_zero(
    arguments_of: Callable[[sympy.Expr], list[sympy.Expr]],
    expr: sympy.Expr,
    name: str,
    point: sympy.Expr,
) -> bool:
    """Whether none of these arguments of `expr`, outside its nodes, may be 0 at the point."""
    outer, nodes = with_nodes_hidden(expr)
    arguments = (argument.xreplace(nodes) for argument in arguments_of(outer))
    return all(is_clearly_nonzero(x, {name: point}) for x in arguments if name in names_in(x))


def is_clearly_nonzero(expr: sympy.Expr, values: dict[str, sympy.Expr] | None = None) -> bool:
    """Whether `expr` is finite and can be told from 0. One with free symbols counts as not 0."""
    try:
        value = close_nodes(substitute(expr, values or {}))
        if value.has(*NOT_FINITE) or value == 0:
            return False
        if value.free_symbols or value.is_Rational:
            return True
        approximations = (approximate(value, context(bits)) for bits in (64, 192))
        return any(abs(approx.value) > 4 * approx.error for approx in approximations)
    except (TheoryError, TypeError, ValueError):
        return False


def moving_nodes(expr: sympy.Expr, name: str) -> list[Node]:
    return [node for node in sympy.ordered(outermost_nodes(expr)) if name in names_in(node)]
