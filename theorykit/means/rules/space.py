"""Centred Gaussian variables, and how an expression depends on them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import sympy
from sympy import Expr, S

from theorykit.formulas.structure import degree, parity
from theorykit.means.node import GaussianIntegral


class Linear(NamedTuple):
    """slopes · x + offset."""

    slopes: tuple[Expr, ...]
    offset: Expr

    def scaled(self, factor: Expr) -> Linear:
        return Linear(tuple(factor * slope for slope in self.slopes), factor * self.offset)

    @property
    def lead(self) -> Expr:
        """The first slope that is not 0."""
        return next((slope for slope in self.slopes if slope != 0), S.Zero)


@dataclass(frozen=True)
class Space:
    """The variables of an expectation, with their covariance."""

    variables: tuple[sympy.Symbol, ...]
    covariance: tuple[tuple[Expr, ...], ...]

    @classmethod
    def of(cls, variables: Sequence[sympy.Symbol], covariance: sympy.MatrixBase) -> Space:
        return cls(tuple(variables), tuple(map(tuple, covariance.tolist())))

    def __len__(self) -> int:
        return len(self.variables)

    @property
    def matrix(self) -> sympy.ImmutableMatrix:
        return sympy.ImmutableMatrix(self.covariance)

    def node(self, integrand: Expr) -> Expr:
        """E[integrand], unevaluated."""
        if not self.degree(integrand):
            return integrand
        return GaussianIntegral(integrand, self.variables, self.matrix)

    def part(self, indices: Sequence[int]) -> Space:
        """The law of some of the variables."""
        rows = tuple(tuple(self.covariance[i][j] for j in indices) for i in indices)
        return Space(tuple(self.variables[i] for i in indices), rows)

    def indices_in(self, expr: sympy.Basic) -> list[int]:
        symbols = expr.free_symbols
        return [index for index, variable in enumerate(self.variables) if variable in symbols]

    def degree(self, expr: sympy.Basic) -> float:
        """The degree as written: 0 for a constant, and infinite for what is no polynomial."""
        return degree(expr, self.variables)

    def parity(self, expr: sympy.Basic) -> int:
        """1 if `expr` is plainly even under x → −x, −1 if it is plainly odd, and 0 otherwise."""
        return parity(expr, self.variables)

    def constants_in(self, expr: sympy.Basic) -> list[sympy.Basic]:
        """The largest parts of `expr` that are free of the variables."""
        if not self.degree(expr):
            return [expr]
        return [constant for part in expr.args for constant in self.constants_in(part)]

    def separate(self, expr: Expr, operation: type[Expr], *, degree: int = 0) -> tuple[Expr, Expr]:
        """The terms (for Add) or factors (for Mul) of at most this degree, and the others."""
        parts = operation.make_args(expr)
        low = [part for part in parts if self.degree(part) <= degree]
        if not low:
            return operation.identity, expr
        return operation(*low), operation(*(part for part in parts if self.degree(part) > degree))

    def linear(self, expr: Expr) -> Linear:
        """The coefficients of an expression of degree at most 1."""
        if not self.degree(expr):
            return Linear((S.Zero,) * len(self), expr)
        if expr.is_Symbol:
            return Linear(tuple(S.One if expr == x else S.Zero for x in self.variables), S.Zero)
        if expr.is_Mul:
            constant, rest = self.separate(expr, sympy.Mul)
            return self.linear(rest).scaled(constant)
        slopes, offsets = zip(*(self.linear(term) for term in expr.args), strict=True)
        return Linear(tuple(sympy.Add(*s) for s in zip(*slopes, strict=True)), sympy.Add(*offsets))

    def variance(self, form: Linear) -> Expr:
        weighted = zip(form.slopes, self.covariance, strict=True)
        return sympy.Add(
            *(p * c * q for p, row in weighted for c, q in zip(row, form.slopes, strict=True))
        )

    def written(self, form: Linear) -> Expr:
        products = (slope * x for slope, x in zip(form.slopes, self.variables, strict=True))
        return sympy.Add(*products, form.offset)

    def with_forms(self, expr: sympy.Basic, change: Callable[[Linear], Expr]) -> sympy.Basic:
        """`expr` with `change` applied to each linear form through which it sees the variables."""
        if self.degree(expr) <= 1:
            return change(self.linear(expr)) if self.degree(expr) else expr
        return expr.func(*(self.with_forms(part, change) for part in self._parts(expr)))

    def forms(self, expr: sympy.Basic) -> list[Linear]:
        """The linear forms through which `expr` sees the variables."""
        if self.degree(expr) <= 1:
            return [self.linear(expr)] if self.degree(expr) else []
        return [form for part in self._parts(expr) for form in self.forms(part)]

    def _parts(self, expr: sympy.Basic) -> Sequence[sympy.Basic]:
        if expr.is_Add:
            linear, rest = self.separate(expr, sympy.Add, degree=1)
            return (linear, *sympy.Add.make_args(rest))
        return (expr.lhs - expr.rhs, S.Zero) if expr.is_Relational else expr.args


def connected(count: int, linked: Callable[[int, int], object]) -> Iterable[list[int]]:
    """The groups into which a symmetric relation joins range(count)."""
    edges = [(i, j) for i in range(count) for j in range(count) if i != j and linked(i, j)]
    return map(sorted, sympy.utilities.iterables.connected_components((range(count), edges)))
