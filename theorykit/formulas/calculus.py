"""Derivatives of expressions with kinks and jumps."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import sympy
from sympy.core.relational import Relational

from theorykit.errors import ConvergenceError, InputError

# SymPy has no derivative of zeta, nor of the others in their order.
_WITHOUT_SOME_SLOPE = (sympy.zeta, sympy.besseli, sympy.besselj, sympy.besselk, sympy.polygamma)
_ORDERINGS = (sympy.Lt, sympy.Le, sympy.Gt, sympy.Ge)


def pointwise_derivative(expr: sympy.Expr, variable: sympy.Symbol) -> sympy.Expr:
    """The derivative between the jumps, as automatic differentiation gives it."""
    outer, nodes = _with_nodes_hidden(expr)
    through_nodes = (
        _between_jumps(outer, dummy) * getattr(node, "slope_between_jumps", node.diff)(variable)
        for dummy, node in nodes.items()
        if variable in node.free_symbols
    )
    return sympy.Add(_between_jumps(outer, variable), *through_nodes).xreplace(nodes)


def _with_nodes_hidden(expr: sympy.Expr) -> tuple[sympy.Expr, dict[sympy.Dummy, sympy.Expr]]:
    """Replace each node (a part without a closed form) by a symbol.

    A node has its own rule for derivatives, since an integral may be smooth although its integrand
    jumps.
    """
    hidden, parts = {}, sympy.preorder_traversal(expr)
    for part in parts:
        if hasattr(part, "approximate"):
            hidden[part] = sympy.Dummy(real=True if part.is_real else None)
            parts.skip()
    return expr.xreplace(hidden), {dummy: node for node, dummy in hidden.items()}


def _between_jumps(expr: sympy.Expr, variable: sympy.Symbol) -> sympy.Expr:
    constant = {
        part: sympy.Dummy(real=True)
        for part in expr.atoms(sympy.Heaviside, sympy.sign, sympy.floor, sympy.ceiling)
    }
    # SymPy differentiates |g| through re and im unless it can prove that g is real.
    signs = {part: sympy.Dummy(real=True) for part in expr.atoms(sympy.Abs)}
    smooth = expr.xreplace(constant).replace(
        lambda part: isinstance(part, sympy.Abs) and not part.args[0].is_extended_real,
        lambda part: signs.setdefault(part, sympy.Dummy(real=True)) * part.args[0],
    )
    derivative = smooth.diff(variable)
    for left in derivative.atoms(sympy.Derivative):
        if isinstance(left.expr, _WITHOUT_SOME_SLOPE):
            raise ConvergenceError(
                f"No formula is known for this derivative of {type(left.expr).__name__}. "
                "Write the function as a sum or an integral."
            )
    for part, dummy in reversed(signs.items()):
        derivative = derivative.xreplace({dummy: sympy.sign(part.args[0])})
    return derivative.xreplace({dummy: part for part, dummy in constant.items()})


def distributional_derivative(expr: sympy.Expr, variable: sympy.Symbol) -> sympy.Expr:
    """The derivative with a DiracDelta at each jump, which may be taken under an integral.

    SymPy's own drops the jumps of a Piecewise, and gets those of step(z)**3 wrong.
    """
    outer, nodes = _with_nodes_hidden(expr)
    if any(part.xreplace(nodes).has(variable) for part in outer.atoms(sympy.floor, sympy.ceiling)):
        raise InputError("floor and ceiling have infinitely many jumps, and no derivative here.")
    terms = [pointwise_derivative(expr, variable)]
    for edge in (edge.xreplace(nodes) for edge in _jump_edges(outer)):
        if variable in edge.free_symbols:
            jump = _beside(expr, edge, 1) - _beside(expr, edge, -1)
            if not _vanishes_on(jump, edge):
                terms.append(jump * sympy.DiracDelta(edge) * pointwise_derivative(edge, variable))
    return sympy.Add(*terms)


def _jump_edges(expr: sympy.Expr) -> list[sympy.Expr]:
    """Expressions whose zeros are the jumps, with no two of them proportional."""
    gaps = [part.args[0] for part in expr.atoms(sympy.Heaviside, sympy.sign)]
    gaps += [part.lhs - part.rhs for part in expr.atoms(*_ORDERINGS)]
    edges: list[sympy.Expr] = []
    for gap in sympy.ordered(gaps):
        if all(_orientation(gap, edge) is None for edge in edges):
            edges.append(gap)
    return edges


def _orientation(gap: sympy.Expr, edge: sympy.Expr) -> sympy.Expr | None:
    """±1 if `gap` is a positive or negative multiple of `edge`, else None."""
    if gap.free_symbols != edge.free_symbols:
        return None
    ratio = sympy.cancel(gap / edge)
    return sympy.sign(ratio) if ratio.is_number and ratio.is_nonzero else None


def _beside(expr: sympy.Expr, edge: sympy.Expr, side: int) -> sympy.Expr:
    """The branch of `expr` that holds just on one side of edge = 0."""
    return choose_branches(expr, lambda gap: (sign := _orientation(gap, edge)) and side * sign)


def switching_gaps(expr: sympy.Expr) -> list[sympy.Expr]:
    """The expressions at whose zeros `expr` may have a kink or a jump."""
    gaps: list[sympy.Expr] = []
    choose_branches(expr, gaps.append)
    return gaps


def choose_branches(
    expr: sympy.Expr, stand_in: Callable[[sympy.Expr], sympy.Expr | None]
) -> sympy.Expr:
    """Replace each max, |·|, sign, step and condition by one of its branches.

    Each of these switches where some expression, its gap, changes sign. `stand_in(gap)` returns
    anything that has the sign of the gap, or None to leave that switch as it is.
    """

    def chosen(part: sympy.Basic) -> sympy.Basic:
        if isinstance(part, sympy.Max | sympy.Min):
            for first, second in itertools.combinations(part.args, 2):
                if (sign := stand_in(first - second)) is not None:
                    first_wins = sign > 0 if isinstance(part, sympy.Max) else sign < 0
                    rest = (part.func(*set(part.args) - {loser}) for loser in (second, first))
                    yes, no = (choose_branches(branch, stand_in) for branch in rest)
                    return sympy.Piecewise((yes, first_wins), (no, True))
            return part
        gap = part.lhs - part.rhs if isinstance(part, Relational) else part.args[0]
        if (sign := stand_in(gap)) is None:
            return part
        if isinstance(part, Relational):
            return part.func(sign, 0)
        return sympy.sign(sign) * gap if isinstance(part, sympy.Abs) else part.func(sign)

    switches = (sympy.Heaviside, sympy.sign, sympy.Abs, sympy.Max, sympy.Min, Relational)
    return expr.replace(lambda part: isinstance(part, switches), chosen)


def unnested(expr: sympy.Expr, x: sympy.Symbol) -> sympy.Expr:
    """`expr` with one list of cases in x, if it has a kink inside a kink, as |prox| does.

    Only switches that are linear in x, at places of a known order, are taken out. The value at a
    switch itself may change.
    """

    def cases(part: sympy.Expr, low: sympy.Expr, high: sympy.Expr) -> list[sympy.Basic]:
        cuts = []

        def side(gap: sympy.Expr) -> sympy.Expr | None:
            slope = gap.diff(x) if gap.is_polynomial(x) else sympy.S.Zero
            if slope.has(x) or not (slope.is_positive or slope.is_negative):
                return None
            zero = sympy.expand(sympy.cancel(x - gap / slope))
            above, below = zero - low, high - zero
            if above.is_extended_positive and below.is_extended_positive:
                cuts.append(zero)
            if above.is_nonpositive or below.is_nonpositive:
                return sympy.sign(slope) * (1 if above.is_nonpositive else -1)
            return None

        part = choose_branches(part, side)
        if not cuts:
            return [(part, x < high)]
        return cases(part, low, cuts[0]) + cases(part, cuts[0], high)

    is_nested = any(gap.has(x) for outer in switching_gaps(expr) for gap in switching_gaps(outer))
    if not (is_nested or expr.has(sympy.ITE)) or _with_nodes_hidden(expr)[1]:
        return expr
    return sympy.Piecewise(*cases(expr, -sympy.oo, sympy.oo))


def _vanishes_on(jump: sympy.Expr, edge: sympy.Expr) -> bool:
    """Whether simple algebra shows the jump to be 0 where edge = 0, as at the kink of ELU."""
    if jump == 0:
        return True
    if jump.has(sympy.DiracDelta):
        return False
    for free in sorted(sympy.ordered(edge.free_symbols), key=lambda s: not s.is_Dummy):
        slope = edge.diff(free)
        if slope != 0 and free not in slope.free_symbols:
            there = jump.xreplace({free: sympy.expand(free - edge / slope)})
            if there == 0 or (there.free_symbols and sympy.cancel(there) == 0):
                return True
    # The jump also vanishes if it is the edge times a factor that has no pole.
    return bool(sympy.denom(sympy.cancel(jump / edge)).is_nonzero)
