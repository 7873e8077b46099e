"""An integrand as a formula in standard normal axes and numbered coefficients.

All symbolic work is done on this template, once. New values of the parameters only change the
coefficients, which is what makes a mean cheap inside Newton's method.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import sympy
from sympy import Expr, ImmutableMatrix

from theorykit.caching import cached
from theorykit.errors import ConvergenceError
from theorykit.formulas import structure
from theorykit.formulas.floats import exact_value
from theorykit.formulas.number_types import Array, Context
from theorykit.formulas.proximal import SmoothProx
from theorykit.formulas.special import RealFunction
from theorykit.formulas.structure import AXES, Variables
from theorykit.means.integration.reduction import in_directions
from theorykit.numerics.growth import tame_order
from theorykit.numerics.nodes import Node, outermost_nodes, with_nodes_hidden, with_sums_written_out
from theorykit.numerics.precision import Approximation
from theorykit.numerics.quadrature.grid_samples import AxisSum

# The weights of the rule on each axis, for the means inside a mean.
WEIGHTS = tuple(sympy.Symbol(f"#w{k}", positive=True) for k in range(len(AXES)))


class Inner(RealFunction):
    """A `node` inside a mean, as a function of its free `symbols`. Each node has its own class."""

    node: ClassVar[Node]
    symbols: ClassVar[Variables]

    @staticmethod
    def wanted(expr: Expr, variables: Variables) -> list[Node]:
        """The nodes of `expr` that depend on the variables."""
        nodes = sympy.ordered(outermost_nodes(expr))
        return [node for node in nodes if not node.free_symbols.isdisjoint(variables)]

    @staticmethod
    @cached(512)
    def of(node: Node) -> Inner:
        bound = getattr(node, "variables", ())
        if any(not spike.has(*bound) for spike in node.atoms(sympy.DiracDelta)):
            raise ConvergenceError(
                f"The inner mean {node} jumps in an outer variable. Take the step out of it."
            )
        free = tuple(sympy.ordered(node.free_symbols))
        own = tuple(sympy.Symbol(f"#in{k}", **x.assumptions0) for k, x in enumerate(free))
        members = {"node": node.xreplace(dict(zip(free, own, strict=True))), "symbols": own}
        return type(f"Inner{node}", (Inner,), members)(*free)

    def written(self) -> Expr:
        return self.node.xreplace(dict(zip(self.symbols, self.args, strict=True)))

    def singular_arguments(self) -> tuple[Expr, ...]:
        return ()

    def estimate(self, *arrays: Array) -> tuple[Array, Array]:
        return _estimate_form(self.node, tuple(x.name for x in self.symbols))(*arrays)

    def compute_array(self, *arrays: Array) -> Array:
        return self.estimate(*arrays)[0]

    def at_point(self, ctx: Context, point: Sequence[Approximation]) -> Approximation:
        values = {s: exact_value(x.value) for s, x in zip(self.symbols, point, strict=True)}
        return self.node.approximate_at(values, ctx)


@cached(256)
def _estimate_form(node: Node, names: tuple[str, ...]) -> Callable[..., tuple[Array, Array]]:
    return node.estimate_form(names)


@dataclass(frozen=True)
class Template:
    """E[formula] over the first `outer` axes. Further axes, up to `count`, serve inner means.

    The outer axes are L z for independent z, where `root` holds the rows of the triangular L.
    """

    formula: Expr
    root: sympy.Tuple
    count: int
    slots: Variables

    @property
    def outer(self) -> int:
        return len(self.root)

    def whitened(self) -> Template:
        """The same mean over independent axes."""
        images = {
            x: sympy.Add(*map(sympy.Mul, row, AXES))
            for x, row in zip(AXES, self.root, strict=False)
        }
        identity = _rows(sympy.eye(self.outer))
        return Template(self.formula.xreplace(images), identity, self.count, self.slots)

    @functools.cached_property
    def _orders(self) -> dict[tuple[int, ...], float]:
        return {}

    @functools.cached_property
    def is_odd(self) -> bool:
        """Whether it is odd in all axes together, or in an independent one. Its mean is then 0."""
        is_plain = not any(any(row[:-1]) for row in self.root)
        groups = [AXES, *((x,) for x in AXES[: self.outer] if is_plain)]
        return any(structure.parity(self.formula, group) < 0 for group in groups)

    @functools.cached_property
    def steps(self) -> list[int]:
        """The positions of the coefficients that are the V of a prox."""
        sizes = {prox.args[1] for prox in self.formula.atoms(SmoothProx)}
        return [k for k, slot in enumerate(self.slots) if slot in sizes]

    def growth_order(self, coefficients: Sequence[Array | float]) -> Array | float:
        """`tame_order`, from the signs of the coefficients. Where it is finite, the mean exists."""
        if (always := self._order_for(())) < math.inf or not coefficients:
            return always
        columns = np.array(np.broadcast_arrays(*coefficients))
        signs = (1 * (columns > 0) - (columns < 0)).reshape(len(columns), -1).T
        kinds, index = (
            np.unique(signs, axis=0, return_inverse=True) if len(signs) > 1 else (signs, 0)
        )
        found = np.array([self._order_for(tuple(row)) for row in kinds.tolist()], dtype=float)
        return (found[index] if len(signs) else found).reshape(columns.shape[1:])

    def _order_for(self, signs: tuple[int, ...]) -> float:
        if signs not in self._orders:
            pairs = zip(self.slots, signs, strict=False)
            values = {x: sign * sympy.Symbol(x.name, positive=True) for x, sign in pairs}
            order = math.inf
            with contextlib.suppress(ValueError, TypeError):
                if not (formula := self.formula.xreplace(values)).has(sympy.I):
                    order = tame_order(formula, AXES)
            self._orders[signs] = order
        return self._orders[signs]


@cached(512)
def template_of(
    expr: Expr, variables: Variables, covariance: ImmutableMatrix, *, inline: bool = True
) -> tuple[Template, tuple[Expr, ...]] | None:
    """The template and its coefficients, or None if `expr` has floor, ceiling or a Dirac delta.

    With `inline`, Gaussian means inside it become sums over further axes, until all four are used.
    """
    expr = with_sums_written_out(expr, variables)
    if nested := Inner.wanted(expr, variables):
        if len(variables) > len(AXES):
            return None
        outer = len(variables)
        expr, count = _with_inner_means(expr, variables, outer if inline else len(AXES), nested)
        expr, count = (
            expr.xreplace(_standardised(variables, covariance, 0)),
            count if inline else outer,
        )
        root = sympy.eye(outer)
    else:
        outside, nodes = with_nodes_hidden(expr)
        expr, correlation = in_directions(outside, variables, covariance, len(AXES))
        expr = expr.xreplace(nodes)
        root, count = _cholesky(correlation), correlation.rows
    parts = structure.varying_parts(expr)
    if not parts or any(
        isinstance(x, sympy.floor | sympy.ceiling | sympy.DiracDelta) for x in parts
    ):
        return None
    both = sympy.Tuple(_stable_form(expr), _rows(root))
    (formula, rows), values = structure.lifted(both, (*AXES, *WEIGHTS), numbers=True)
    return _shared(Template(formula, rows, count, structure.slots(len(values)))), values


@cached(512)
def _shared(template: Template) -> Template:
    """Return one object for equal templates, so that they share their cached properties."""
    return template


def _stable_form(expr: Expr) -> Expr:
    """The bounded form, multiplied out if it divides by erfc, so that each φ/Φ can be combined."""
    outside, nodes = with_nodes_hidden(expr)
    form = structure.bounded_form(outside)
    if any(p.exp.is_negative and isinstance(p.base, sympy.erfc) for p in form.atoms(sympy.Pow)):
        form = structure.bounded_form(structure.multiplied_out(form))
    return form.xreplace(nodes)


def _with_inner_means(
    expr: Expr, variables: Variables, used: int, nodes: list[Node]
) -> tuple[Expr, int]:
    """`expr` without nodes that depend on the variables, and the number of axes that it takes."""
    images, count = {}, used
    for node in nodes:
        own = node.variables if hasattr(node, "covariance") else ()
        if not own or used + len(own) > len(AXES) or node.covariance.has(*variables):
            images[node] = Inner.of(node)
            continue
        seen, integrand = (*variables, *own), with_sums_written_out(node.integrand)
        inner, most = _with_inner_means(
            integrand, seen, used + len(own), Inner.wanted(integrand, seen)
        )
        inner = inner.xreplace(_standardised(own, node.covariance, used))
        images[node] = functools.reduce(AxisSum, WEIGHTS[used : used + len(own)], inner)
        count = max(count, most)
    return expr.xreplace(images), count


def _standardised(
    variables: Variables, covariance: ImmutableMatrix, first: int
) -> Mapping[Expr, Expr]:
    rows = _rows(_cholesky(covariance))
    return {
        x: sympy.Add(*map(sympy.Mul, row, AXES[first:]))
        for x, row in zip(variables, rows, strict=True)
    }


def _rows(matrix: sympy.Matrix) -> sympy.Tuple:
    return sympy.Tuple(*(sympy.Tuple(*row[: k + 1]) for k, row in enumerate(matrix.tolist())))


def _cholesky(matrix: ImmutableMatrix) -> sympy.Matrix:
    root = sympy.zeros(matrix.rows)
    for i in range(matrix.rows):
        for j in range(i + 1):
            rest = matrix[i, j] - sum(root[i, k] * root[j, k] for k in range(j))
            root[i, j] = sympy.sqrt(rest) if i == j else rest / root[j, j] if rest != 0 else rest
    return root
