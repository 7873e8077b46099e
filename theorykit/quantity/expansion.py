"""Series and limits of formulas that may hold nodes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

import sympy

from theorykit.errors import ConvergenceError, DivergenceError
from theorykit.formulas.calculus import choose_branches, pointwise_derivative, switching_gaps
from theorykit.formulas.symbols import names_in, substitute
from theorykit.formulas.tails import limit_at_zero, series_at_zero
from theorykit.numerics.budget import DEFAULT_CALLS, within_budget
from theorykit.numerics.evaluate import is_proved_zero
from theorykit.numerics.nodes import Node
from theorykit.quantity.power_series import power_series

# Terms of a node's Taylor polynomial beyond those asked for, which a pole beside it uses up.
_SPARE_TERMS = 3
_REMAINDER = sympy.Symbol("remainder", real=True)
_ALMOST_ONE = sympy.Rational(9, 10)


def close_nodes(expr: sympy.Expr) -> sympy.Expr:
    """Replace each node by its closed form, if it has one."""
    return expr.xreplace({node: node.doit() for node in expr.atoms(Node)})


def derivative(expr: sympy.Expr, name: str) -> sympy.Expr:
    """The derivative in the parameter of this name, away from kinks and jumps."""
    _refuse_an_order(expr, name)
    variables = [s for s in expr.free_symbols if s.name == name]
    # Where a formula is infinite or has no value it is not a constant, with derivative 0.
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


def is_in_an_order(expr: sympy.Expr, name: str) -> bool:
    """Whether the parameter stands in the a or b of some pFq(a; b; x)."""
    return any(name in names_in(sympy.Tuple(*f.ap, *f.bq)) for f in expr.atoms(sympy.hyper))


def _refuse_an_order(expr: sympy.Expr, name: str) -> None:
    if is_in_an_order(expr, name):
        raise ConvergenceError(
            f"{name} stands in an order of a hypergeometric function, in which no expansion is "
            "known. Evaluate at values close by, or use diff() on the mean itself."
        )


def derivative_at(expr: sympy.Expr, slope: sympy.Expr, name: str, point: sympy.Expr) -> sympy.Expr:
    """The derivative `slope` of `expr` at one point, which may be a kink or a jump."""
    moving = _moving_nodes(expr, name) if point.is_finite else []
    branches = [
        expr.xreplace({node: node.smooth_beside(name, point, side) for node in moving})
        for side in _sides(expr, name, point, "+-")
    ]
    hidden = expr.xreplace({node: sympy.Dummy(real=True) for node in expr.atoms(Node)})
    gaps = [gap for gap in switching_gaps(hidden) if name in names_in(gap)]
    if set(branches) == {expr} and all(substitute(gap, {name: point}) != 0 for gap in gaps):
        return close_nodes(substitute(slope, {name: point}))
    with contextlib.suppress(DivergenceError):
        limit(expr, name, point, "+-")
        first, *others = (
            limit(derivative(branch, name), name, point, direction)
            for branch, direction in zip(branches, "+-", strict=False)
        )
        if all(other == first or is_proved_zero(other - first) for other in others):
            return first
    raise DivergenceError(
        f"There is no derivative at {name} = {point}: the formula has a kink or a jump there."
    )


def _moving_nodes(expr: sympy.Expr, name: str) -> list[Node]:
    return [node for node in expr.atoms(Node) if name in names_in(node)]


def _sides(expr: sympy.Expr, name: str, point: sympy.Expr, direction: str) -> list[int]:
    is_positive = any(s.name == name and s.is_positive for s in expr.free_symbols)
    if point.is_infinite or (is_positive and point == 0):
        return [1]
    return [1 if side == "+" else -1 for side in direction]


def series(expr: sympy.Expr, name: str, point: sympy.Expr, terms: int) -> sympy.Expr:
    """The expansion about `point`, without the powers from `terms` on.

    It is from above, unless the formula is real only below, as a kernel is at ρ = 1.
    """
    above = _series(expr, name, point, terms, 1)
    if point.is_finite and above.has(sympy.I) and not expr.has(sympy.I):
        return _series(expr, name, point, terms, -1)
    return above


def _series(expr: sympy.Expr, name: str, point: sympy.Expr, terms: int, side: int) -> sympy.Expr:
    variable = next((s for s in expr.free_symbols if s.name == name), None)
    if variable is None:
        return expr
    offset, distance = sympy.Dummy(positive=True), side * (variable - point)
    if point.is_infinite:
        distance = sympy.sign(point) / variable
    local, nodes = _near(expr, name, point, side * offset, terms)
    result = _on_each_branch(
        lambda branch: _series_of_branch(branch, offset, terms, bool(nodes)),
        local,
        offset,
        f"series in {name}",
    )
    return _restored(result, nodes, name).xreplace({offset: distance})


def limit(expr: sympy.Expr, name: str, point: sympy.Expr, direction: str) -> sympy.Expr:
    """The limit at `point`; `direction` is "+", "-" or "+-"."""
    offset = sympy.Dummy(positive=True)

    def from_side(sign: int) -> sympy.Expr:
        local, nodes = _near(expr, name, point, sign * offset, 1)
        result = _on_each_branch(
            lambda branch: _limit_of_branch(branch, offset, bool(nodes)),
            local,
            offset,
            f"limit in {name}",
        )
        return _restored(result, nodes, name)

    first, *others = map(from_side, _sides(expr, name, point, direction))
    if first.has(sympy.AccumBounds, sympy.nan, sympy.zoo):
        raise DivergenceError(f"There is no limit as {name} tends to {point}.")
    if any(other != first and not is_proved_zero(other - first) for other in others):
        raise DivergenceError(
            f"As {name} tends to {point} the limit is {first} from above and {others[0]} from "
            "below. Choose a side with dir='+' or dir='-'."
        )
    return first


def _series_of_branch(
    local: sympy.Expr, offset: sympy.Symbol, terms: int, hides_nodes: bool
) -> sympy.Expr:
    """SymPy's own series is neater, but far too slow among many unknown constants."""
    found = power_series(local, offset, terms) if hides_nodes else None
    return series_at_zero(local, offset, terms) if found is None else found


def _limit_of_branch(local: sympy.Expr, offset: sympy.Symbol, hides_nodes: bool) -> sympy.Expr:
    found = power_series(local, offset, 1) if hides_nodes else None
    return limit_at_zero(local, offset) if found is None or found.has(offset) else found


def _near(
    expr: sympy.Expr, name: str, point: sympy.Expr, offset: sympy.Expr, terms: int
) -> tuple[sympy.Expr, dict[sympy.Expr, sympy.Expr]]:
    """`expr` at point + offset, with each node replaced by its Taylor polynomial.

    The nodes that remain are hidden from SymPy as symbols; the dict brings them back.
    """
    _refuse_an_order(expr, name)
    polynomials = {
        node: _polynomial(node, name, point, offset, terms + _SPARE_TERMS)
        for node in _moving_nodes(expr, name)
    }
    moved = sympy.sign(point) / offset if point.is_infinite else point + offset
    local = substitute(expr.xreplace(polynomials), {name: moved})
    hidden = {node: sympy.Dummy(real=True) for node in local.atoms(Node)}
    return local.xreplace(hidden), {dummy: node for node, dummy in hidden.items()}


def _polynomial(
    node: Node, name: str, point: sympy.Expr, offset: sympy.Expr, length: int
) -> sympy.Expr:
    if point.is_infinite:
        if (polynomial := node.near_infinity(name, point, offset, length)) is None:
            raise ConvergenceError(
                f"Without a closed form, nothing is known as {name} tends to {point}. "
                "Evaluate at large values instead."
            )
        return polynomial + _REMAINDER * offset**length
    polynomial, term = sympy.S.Zero, node.smooth_beside(name, point, int(sympy.sign(offset)))
    for power in range(length):
        value = close_nodes(substitute(term, {name: point}))
        if value.has(sympy.DiracDelta(0), sympy.nan, sympy.zoo):
            # All that is known of the rest is that it is smaller than the last term.
            return polynomial + _REMAINDER * abs(offset) ** (power - _ALMOST_ONE)
        polynomial += value * offset**power / sympy.factorial(power)
        term = derivative(term, name)
    return polynomial + _REMAINDER * offset**length


def _restored(result: sympy.Expr, nodes: dict[sympy.Expr, sympy.Expr], name: str) -> sympy.Expr:
    # An infinite result may come from a hidden coefficient that is really 0.
    if result.has(_REMAINDER) or (nodes and result.has(sympy.oo, -sympy.oo, sympy.zoo, sympy.nan)):
        raise ConvergenceError(f"The formula is too singular in {name} to be expanded here.")
    return result.xreplace(nodes)


def _on_each_branch(
    expand: Callable[[sympy.Expr], sympy.Expr], local: sympy.Expr, offset: sympy.Symbol, what: str
) -> sympy.Expr:
    """`expand` on the branch that holds for a small offset, which SymPy itself may mistake."""

    def leading_coefficient(gap: sympy.Expr) -> sympy.Expr | None:
        if not gap.has(offset):
            return None
        sign = sympy.limit(gap, offset, 0)
        sign = gap.leadterm(offset)[0] if sign == 0 else sign
        if sign.has(offset, sympy.AccumBounds, sympy.nan, sympy.zoo):
            raise NotImplementedError
        return sign

    def work() -> sympy.Expr:
        branches = sympy.piecewise_fold(choose_branches(local, leading_coefficient))
        if isinstance(branches, sympy.Piecewise):
            return sympy.Piecewise(*((expand(piece), holds) for piece, holds in branches.args))
        return expand(branches)

    try:
        result = within_budget(work, calls=5 * DEFAULT_CALLS)
    except (NotImplementedError, ValueError, TypeError, sympy.PoleError):
        result = None
    if result is None or result.has(sympy.Limit, sympy.Subs, sympy.Derivative):
        raise ConvergenceError(f"The {what} was not found. Give the other parameters values first.")
    return result
