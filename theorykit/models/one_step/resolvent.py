"""The self-consistent equations (C.16) of Ba et al. (2022), in variables that do not cancel.

With s = m2/m1, q = 1 − s and x = q/(μ1² s), the two equations are one:

    a b = λ ψ1 x,    a = ψ1 − F,    b = ψ2 − F,    F = μ2² x + q.

F counts the degrees of freedom of the fit, per input dimension, so a and b are the samples and
the neurons that are left over. The physical root is the only one with x, a and b positive.
derivations/quartic.ipynb derives this, and derivations/risk_gain.ipynb the traces below.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import truediv
from typing import Any, NamedTuple

import sympy
from sympy.core.symbol import Str

from theorykit.errors import ConvergenceError, UnprovableError
from theorykit.formulas.symbols import names_in, substitute
from theorykit.models.one_step.evaluation.leading import Value, order, plain, root
from theorykit.models.one_step.evaluation.node import FormulaNode
from theorykit.models.one_step.evaluation.partial import INVERSE, PartialNode
from theorykit.models.one_step.evaluation.theory import Difference, Theory
from theorykit.models.one_step.scalar_equation import Balance
from theorykit.numerics.evaluate import evalf
from theorykit.proofs.forms import ProofSystem, SystemRoot, slope


class StieltjesPair(NamedTuple):
    x: Value
    a: Value
    b: Value


def trace(formula: Callable[[Any], Value]) -> Any:
    """A cached formula, which symbolic work keeps as one named node while it has no closed form."""

    @functools.wraps(formula)
    def value(self: FeatureResolvent) -> Value:
        if self.is_symbolic and not self.is_limit:
            return Trace.of(formula.__name__, self)
        return formula(self)

    return cached_property(value)


@dataclass
class FeatureResolvent(Theory):
    """Limits of traces of the resolvent of the conjugate kernel, at z = λ ψ1/ψ2."""

    mu1: Value
    mu2_squared: Value
    psi1: Value
    psi2: Value
    ridge: Value

    @property
    def is_limit(self) -> bool:
        return any(order(value) for value in (self.psi1, self.psi2, self.ridge))

    @cached_property
    def solution(self) -> StieltjesPair:
        side, gap = self.compare("psi1", "psi2")
        narrow, wide = ("psi2", "psi1") if side > 0 else ("psi1", "psi2")
        x, small = self._limit(narrow, wide, gap) if self.is_limit else self._root(narrow, gap)
        return (
            StieltjesPair(x, small + gap, small)
            if side > 0
            else StieltjesPair(x, small, small + gap)
        )

    def _root(self, narrow: str, gap: Value) -> tuple[Value, Value]:
        """x and min(a, b)."""
        side, distance = self.compare(narrow, "one")
        return Balance(
            linear=plain(self.mu1) ** 2,
            nonlinear=plain(self.mu2_squared),
            penalty=self.ridge * self.psi1,
            psi=getattr(self, narrow),
            half_gap=plain(gap) / 2,
            distance=plain(distance),
            is_above_one=side > 0,
        ).solve()

    def _limit(self, narrow: str, wide: str, gap: Value) -> tuple[Value, Value]:
        """The same at a limit, where max(a, b) is known and the equation is a quadratic."""
        penalty = self.ridge * self.psi1
        is_linear = order(self.mu2_squared) > 0 and not order(getattr(self, wide))
        side = self.compare(narrow, "one").sign if is_linear else -1
        if order(self.ridge) < 0:
            large = getattr(self, wide)
        elif side > 0:
            large = self.compare(wide, "one").size
        elif order(gap) <= 0:
            large = gap
        elif side == 0:
            small = root(self.ridge / self.mu1**2, 3)
            return small**2 / self.ridge, small
        else:
            x = truediv(*quadratic_root(self, self.mu2_squared, narrow))
            return x, root(penalty * x)
        x = truediv(*quadratic_root(self, self.mu2_squared + penalty / large, narrow))
        return x, penalty * x / large

    @trace
    def x(self) -> Value:
        return self.solution.x

    @trace
    def a(self) -> Value:
        return self.solution.a

    @trace
    def b(self) -> Value:
        return self.solution.b

    @trace
    def s(self) -> Value:
        """m2/m1."""
        return 1 / (1 + self.mu1**2 * self.x)

    @trace
    def q(self) -> Value:
        """1 − s."""
        return self.mu1**2 * self.x * self.s

    @trace
    def m1(self) -> Value:
        return self.psi2 * self.x / (self.psi1 * self.b)

    @trace
    def m2(self) -> Value:
        return self.s * self.m1

    @cached_property
    def F(self) -> Value:
        return self.mu2_squared * self.x + self.q

    @cached_property
    def H(self) -> Value:
        """x dF/dx."""
        return self.mu2_squared * self.x + self.q * self.s

    @cached_property
    def Delta(self) -> Value:
        """−ψ1 x² dλ/dx, the denominator of every derivative in z."""
        return self.a * self.b + self.H * (self.a + self.b)

    @trace
    def v(self) -> Value:
        """−m1′/m1² − 1: the variance per unit of label noise."""
        return (self.q**2 * self.b + self.F * self.H) / self.Delta

    @trace
    def p1(self) -> Value:
        """With p2, the share of the teacher's linear part that is missed: p1 + p2 = −m2′/m1²."""
        return self.psi1 * self.s**2 * self.b / self.Delta

    @trace
    def p2(self) -> Value:
        """ψ2 (μ1 r s)² (m1 + z m1′)/q, which vanishes for a wide network."""
        return self.psi1 * self.s * self.H / self.Delta


def quadratic_root(formulas: Any, t: Value, ratio: str) -> tuple[Value, Value]:
    """The x > 0 with t x + μ1² x/(1 + μ1² x) = ψ, where ψ is the attribute `ratio`.

    It comes as a numerator and a denominator, which both stay finite as t falls to 0.
    """
    psi, linear = getattr(formulas, ratio), formulas.mu1**2
    if formulas.is_symbolic and not order(t) and not order(psi) and psi.free_symbols:
        # Either form holds for every ψ. The choice only keeps numbers from cancelling.
        side, distance = Difference(-1, 1 - psi)
    else:
        side, distance = formulas.compare(ratio, "one")
    middle = t + linear * distance
    spread = 4 * linear * t * (1 if side > 0 else psi)
    # SymPy would write the root of a square as an absolute value.
    is_negligible = order(spread) > 2 * order(middle)
    total = middle + (middle if is_negligible else root(middle**2 + spread))
    return (distance + 2 * t / total, t) if side > 0 else (2 * psi, total)


class TracePartial(PartialNode):
    theory = FeatureResolvent

    def __new__(cls, name: str | Str, *inputs: sympy.Expr) -> sympy.Expr:
        node = super().__new__(cls, name, *inputs)
        # On the interpolation threshold, where v is infinite, the traces go like roots of λ.
        if node.inputs["ridge"] == 0 and sympy.nan in (
            Trace("v", *inputs),
            Trace(node.formula, *inputs),
        ):
            return sympy.nan
        return node

    def proof_form(self) -> sympy.Expr:
        return _proof_form(self.formula, list(self.orders.elements()), self.inputs)


class Trace(FormulaNode):
    """A formula of `FeatureResolvent`, by name."""

    theory = FeatureResolvent

    def _partial(self, name: str) -> sympy.Expr:
        return TracePartial.of(self.name, [name], self.inputs)

    def proof_form(self) -> sympy.Expr:
        return _proof_form(self.name, [], self.inputs)

    def smooth_beside(self, name: str, point: sympy.Expr, side: int) -> sympy.Expr:
        if substitute(self._partial("ridge"), {name: point}) is sympy.nan:
            raise ConvergenceError(
                f"The traces have no derivative or series at {name} = {point}, where the Gram "
                "matrix is singular. Take the limit of a single result, or evaluate nearby."
            )
        return self

    def near_infinity(
        self, name: str, point: sympy.Expr, offset: sympy.Expr, terms: int
    ) -> sympy.Expr | None:
        """Unless the student is linear, a trace with a finite limit is analytic in 1/input."""
        key, *others = (key for key, x in self.inputs.items() if name in names_in(x))
        is_one_input = not others and self.inputs[key].is_Symbol and "mu" not in key
        if not (is_one_input and point is sympy.oo and self.point.inputs["mu2_squared"] != 0):
            return None
        inputs = {**self.inputs, key: point}
        if (limit := Trace(self.name, *inputs.values())) is sympy.nan:
            return None
        return limit + sum(
            TracePartial.of(self.name, [INVERSE + key] * n, inputs) * offset**n / math.factorial(n)
            for n in range(1, terms)
        )


def _proof_form(name: str, orders: list[str], inputs: Mapping[str, sympy.Expr]) -> sympy.Expr:
    """A trace, or its derivative, in the positive solution of the equations for x, a and b."""
    if sympy.oo in inputs.values() or inputs["ridge"] == 0:
        raise UnprovableError("it is a derivative at a limit, which is found by differences")
    names = {key: sympy.Dummy(key, dummy_index=0, real=True) for key in inputs}
    x, a, b = unknowns = tuple(sympy.Symbol(key, real=True) for key in "xab")
    # With a `one` that is not SymPy's, the formulas are written out and not kept as nodes.
    t = FeatureResolvent(1, {}, **names)
    t.solution = StieltjesPair(x, a, b)
    residuals = (a * b - t.ridge * t.psi1 * x, t.psi1 - t.F - a, t.psi2 - t.F - b)
    system = ProofSystem(residuals, unknowns, tuple(names.values()), _guess, positive=3)
    roots = {u: SystemRoot.of(system, k, system.parameters) for k, u in enumerate(unknowns)}
    formula = functools.reduce(slope, map(names.get, orders), getattr(t, name).xreplace(roots))
    return formula.xreplace({names[key]: value for key, value in inputs.items()})


def _guess(values: Sequence[sympy.Expr], bits: int) -> list[sympy.Expr]:
    return [sympy.Rational(evalf(Trace(key, *values), bits // 3 + 1)) for key in "xab"]
