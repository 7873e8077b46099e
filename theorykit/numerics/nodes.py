"""Parts of an expression that have no closed form."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import sympy

from theorykit import limits
from theorykit.errors import ConvergenceError, UnresolvedZeroError
from theorykit.formulas.floats import exact_float
from theorykit.formulas.number_types import Array, Context
from theorykit.formulas.numpy_form import NODE_ERROR
from theorykit.formulas.symbols import Opaque, substitute
from theorykit.numerics.budget import outside_budget
from theorykit.numerics.evaluate import approximate, evalf
from theorykit.numerics.means import DiscreteMean
from theorykit.numerics.precision import FLOAT_DIGITS, Approximation

# A sum is written out to so many terms inside a mean, or for a proof.
MOST_WRITTEN = 1_000


class NeedsValuesError(ConvergenceError):
    """Whether a node is smooth at a point depends on parameters that have no values yet."""


class Held(sympy.Atom):
    """An object inside an expression, where substitution cannot reach its symbols.

    A subclass says in `_hashable_content` what makes two of them equal.
    """

    __slots__ = ("content",)

    def __new__(cls, content: object) -> Held:
        held = super().__new__(cls)
        held.content = content
        return held

    def __getnewargs__(self) -> tuple[object]:
        return (self.content,)


class Node(Opaque):
    """A value without a closed form, such as an integral or the root of an equation.

    A subclass gives `approximate`, and SymPy's hooks `_eval_derivative`, `_latex` and
    `_sympystr`. Its `doit` returns a closed form if substitution has made one possible.
    Bound variables must be `Dummy` symbols, and be left out of `free_symbols`.
    """

    is_commutative = True
    # Whether, where it is not smooth, it may be expected to have a series in fractional powers.
    has_puiseux_series = False
    # Whether a limit may be extrapolated from its values on the way, as far out as 10^7.
    can_be_extrapolated = True

    def approximate(self, ctx: Context) -> Approximation:
        """The value, at about the precision of `ctx`. No free symbol is left."""
        raise NotImplementedError

    def approximate_at(
        self, values: Mapping[sympy.Symbol, sympy.Expr], ctx: Context
    ) -> Approximation:
        """The value at these exact values of its symbols. Override it to avoid substituting."""
        there = self.xreplace(values)
        if there.has(sympy.nan, sympy.zoo):
            return Approximation(ctx.nan, ctx.inf)
        # Only a closed form can show that a node is exactly 0.
        return approximate(there.doit() if 0 in values.values() else there, ctx)

    def estimate_form(self, names: tuple[str, ...]) -> Callable[..., tuple[Array, Array]]:
        """As `array_form`, but with absolute errors, for a caller that needs no relative accuracy.

        Override it where a value that is nearly 0 by cancellation is otherwise slow.
        """
        form = self.array_form(names)
        return lambda *arrays: (values := form(*arrays), abs(values) * (NODE_ERROR * 2.0**-53))

    def array_form(self, names: tuple[str, ...]) -> Callable[..., Any]:
        """A float64 function of the named parameters. Override it where there is a faster way."""

        def at(*point: float) -> float:
            values = {name: exact_float(x, name) for name, x in zip(names, point, strict=True)}
            return float(evalf(substitute(self, values).doit(), FLOAT_DIGITS))

        def at_each(*arrays: Array) -> Array:
            # NumPy would warn of any floating-point flag that the work on a point has left set.
            with np.errstate(all="ignore"):
                return np.vectorize(at, otypes=[float])(*arrays)

        return at_each if names else at

    def at_end_of(
        self, symbol: sympy.Symbol, path: tuple[sympy.Rational, ...], ctx: Context | None
    ) -> Approximation:
        """The value where its only symbol has come along `path`. Without `ctx` it is in floats.

        Override it where the earlier points help, as they do in following a root.
        """
        if ctx is not None:
            return self.approximate_at({symbol: path[-1]}, ctx)
        with np.errstate(all="ignore"):
            found = self.estimate_form((symbol.name,))(np.array([float(path[-1])]))
        return Approximation(*(np.ravel(x)[0].item() for x in found))

    def is_costly(self) -> bool:
        """Whether many digits, or values at extreme parameters, are slow."""
        return True

    def smooth_beside(self, name: str, point: sympy.Expr, side: int) -> sympy.Expr:
        """A formula that equals it just above (`side` = 1) or below `point`, and is smooth there.

        Raises ConvergenceError unless that is known. A subclass must give its own rule.
        """
        raise ConvergenceError(
            f"It is not known whether {self} is smooth at {name} = {point}. "
            "Evaluate it at values close by."
        )

    def taylor_polynomial(self, offset: sympy.Symbol, terms: int) -> sympy.Expr | None:
        """Its series in a small positive `offset` below this power, if it has a quick way there."""
        return None

    def most_digits(self) -> int:
        """How many digits it gives with little work. Displays and `float` ask for no more."""
        return limits.DIGITS

    def defining_formulas(self) -> tuple[sympy.Expr, ...]:
        """The formulas that define it but are not among its `args`, such as a root's equations."""
        return ()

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
            with outside_budget():
                return evalf(self, prec * 3 // 10 + 2)
        except UnresolvedZeroError:
            return None


def packed(low: sympy.Expr, high: sympy.Expr) -> tuple[sympy.Tuple, ...]:
    """The ends without any oo, for which a formula that holds them would be taken as infinite."""
    return tuple(sympy.Tuple(*[end] * (not end.is_infinite)) for end in (low, high))


def unpacked(low: sympy.Tuple, high: sympy.Tuple) -> tuple[sympy.Expr, sympy.Expr]:
    return low[0] if low else -sympy.oo, high[0] if high else sympy.oo


def outermost_nodes(expr: sympy.Basic) -> set[Node]:
    """The nodes of `expr` that stand in no other node."""
    if isinstance(expr, Node):
        return {expr}
    return set().union(*map(outermost_nodes, expr.args))


def with_nodes_hidden(expr: sympy.Expr) -> tuple[sympy.Expr, dict[sympy.Expr, sympy.Expr]]:
    """`expr` with a symbol for each node, and the replacement that brings them back."""
    hidden = {node: sympy.Dummy(real=True) for node in sympy.ordered(outermost_nodes(expr))}
    return expr.xreplace(hidden), {dummy: node for node, dummy in hidden.items()}


def with_sums_written_out(expr: sympy.Expr, variables: Iterable[sympy.Symbol] = ()) -> sympy.Expr:
    """`expr` with means over finitely many points, and sums in the variables, as plain sums."""
    if expr.has(DiscreteMean):
        expr = expr.replace(lambda x: isinstance(x, DiscreteMean), lambda x: x.proof_form())
    sums = sums_that_hold(expr, variables)
    written = expr.xreplace({x: x.written_out(MOST_WRITTEN) for x in sums})
    return expr if written == expr else with_sums_written_out(written, variables)


def sums_that_hold(expr: sympy.Basic, variables: Iterable[sympy.Symbol]) -> list[Node]:
    """The sums over an index in `expr` that depend on one of the variables."""
    nodes = (x for x in (outermost_nodes(expr) if variables else ()) if hasattr(x, "term_at"))
    return [node for node in nodes if not node.free_symbols.isdisjoint(variables)]


def depends_through_a_node(expr: sympy.Basic, variables: Iterable[sympy.Symbol]) -> bool:
    """Whether a node of `expr` depends on one of the variables."""
    return any(not node.free_symbols.isdisjoint(variables) for node in outermost_nodes(expr))
