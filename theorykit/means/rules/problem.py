"""One expectation on its way through the rules."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from sympy import Expr

from theorykit.display.steps import Step
from theorykit.means.node import GaussianIntegral
from theorykit.means.rules.derivation_state import DerivationState, NoRuleError
from theorykit.means.rules.space import Space
from theorykit.numerics.growth import is_tame


@dataclass(frozen=True)
class MeanProblem:
    """E[expr] over `space`. A rule returns its value, or raises NoRuleError."""

    expr: Expr
    space: Space
    work: DerivationState
    solve: Callable[[Expr, Space, DerivationState], Expr]

    def mean(self, expr: Expr, space: Space | None = None) -> Expr:
        """Another expectation, by all the rules. It may hold nodes."""
        return self.solve(expr, self.space if space is None else space, self.work)

    def closed_mean(self, expr: Expr, space: Space | None = None) -> Expr:
        """Another expectation, which must have a closed form."""
        value = self.mean(expr, space)
        if not value.atoms(GaussianIntegral) <= expr.atoms(GaussianIntegral):
            raise NoRuleError
        return value

    def is_tame(self, expr: Expr) -> bool:
        """Whether `expr` has a finite mean whatever the parameters, and so can be split off."""
        return is_tame(expr, self.space.variables)

    def note(self, reason: str, right: Callable[[], Expr]) -> None:
        self.work.note(lambda: Step(reason, self.space.node(self.expr), right()))

    def equals(self, reason: str, value: Expr) -> Expr:
        """Record that the expectation is `value`, and return that."""
        self.note(reason, lambda: value)
        return value

    def becomes(self, reason: str, expr: Expr, space: Space | None = None) -> MeanProblem:
        """Record that another expectation has the same value, and return that one."""
        other = MeanProblem(expr, self.space if space is None else space, self.work, self.solve)
        self.note(reason, lambda: other.space.node(expr))
        return other

    def solved(self) -> Expr:
        return self.mean(self.expr)
