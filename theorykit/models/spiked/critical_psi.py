"""ψ*(ε) of Definition 2: the last ψ at which a kernel's limiting risk is as large as ε.

The risk need not fall as ψ grows, so every crossing matters. In the variable s = (t − λ_eff)/g₁,
which falls from 1 to 0 as ψ rises, both ψ and the risk are rational functions. So the crossings
are among the real roots of one polynomial, and none can be missed.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from theorykit.definitions.definition import Definition, Label
from theorykit.errors import DivergenceError, InputError
from theorykit.formulas.floats import exact_value
from theorykit.formulas.mpmath_form import Context, Number
from theorykit.models.sign_changes import sign_changes
from theorykit.models.spiked.kernel_limit import KernelLimit
from theorykit.models.spiked.parametrized import Parametrized
from theorykit.models.spiked.setting import to_float
from theorykit.montecarlo.simulator import Indirect, Simulation, Unreachable
from theorykit.numerics.evaluate import evalf, missing_values, sign_of
from theorykit.numerics.nodes import Node
from theorykit.numerics.precision import Approximation, bits_for, by_agreement, context
from theorykit.reading.numbers import exact, nonnegative

_S = sympy.Dummy("s", positive=True)
_LOCATING_DIGITS = 60


class LastCrossing(Node):
    """ψ(s) at the least s in (0, 1) where an excess changes sign. It holds s ↦ (excess, ψ)."""

    is_positive = True

    def approximate(self, ctx: Context) -> Approximation:
        return by_agreement(self._value)(ctx)

    def _value(self, ctx: Context) -> Number:
        psi = self.located(ctx.dps)
        return ctx.nan if psi is None else ctx.mpf(psi.p) / psi.q

    def located(self, digits: int) -> sympy.Rational | None:
        """With every constant rounded to this many digits; None if the sign never changes."""
        excess, psi = (_with_rational_constants(x, digits) for x in self.args[0](_S))
        numerator = sympy.Poly(sympy.cancel(excess).as_numer_denom()[0], _S, domain="QQ")
        roots = (s for s in sign_changes(numerator, context(bits_for(digits))) if 0 < s < 1)
        return next((psi.xreplace({_S: exact_value(s)}) for s in roots), None)

    def _sympystr(self, printer: Any) -> str:
        return "psi_star"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return rf"\psi_*^{{{exp}}}" if exp else r"\psi_*"


def _with_rational_constants(expr: sympy.Expr, digits: int) -> sympy.Expr:
    if expr.is_Rational or expr == _S:
        return expr
    if not expr.has(_S):
        return sympy.Rational(evalf(expr, digits))
    return expr.func(*(_with_rational_constants(part, digits) for part in expr.args))


@dataclass(frozen=True)
class CriticalPsi(Parametrized, Definition):
    """For the `risk`, whose own ψ plays no part."""

    risk: KernelLimit
    epsilon: sympy.Expr

    def __post_init__(self) -> None:
        self._store(epsilon=nonnegative(self.epsilon, "epsilon", allow_zero=False))

    def _at(self, psi: object) -> KernelLimit:
        setting = dataclasses.replace(self.risk.setting, psi=psi)
        return dataclasses.replace(self.risk, setting=setting)

    def derive(self) -> sympy.Expr:
        if names := self.parameters():
            raise missing_values(names)
        if sign_of((floor := self._at(sympy.oo).expr) - self.epsilon) >= 0:
            raise DivergenceError(
                f"No psi brings the risk below epsilon = {self.epsilon}: as psi grows it tends to "
                f"{to_float(floor):.6g}. Raise epsilon or beta."
            )
        for psi, t in self._branches():
            excess = self.risk.R(psi, t) - self.epsilon
            crossing = LastCrossing(sympy.Lambda(_S, sympy.Tuple(excess, psi)))
            if crossing.located(_LOCATING_DIGITS) is not None:
                return crossing
        return sympy.S.Zero

    def _branches(self) -> list[tuple[sympy.Expr, sympy.Expr]]:
        """ψ and t as functions of s, on each range of ψ from the highest down."""
        g1, ridge, s = self.risk.kernel.derivative(1), self.risk.effective_ridge, _S
        if g1 == 0:
            return [((1 - s) / s, ridge)]
        if ridge == 0:
            return [(1 / s, ridge), (1 - s, g1 * s)]
        t = ridge + g1 * s
        return [(t * (1 - s) / (g1 * s), t)]

    def label(self) -> Label:
        rests_on = f"Definition 2 and {self.risk.label().rests_on}"
        return Label("critical_psi", r"\psi_*", rests_on)

    def array_function(self) -> Callable[..., Any]:
        return np.vectorize(self._value_at, otypes=[float]) if self.parameters() else self._value_at

    def _value_at(self, *point: float) -> float:
        values = {name: exact(x, name) for name, x in zip(self.parameters(), point, strict=True)}
        try:
            return to_float(self.with_values(values).expr)
        except DivergenceError:
            return np.inf

    def slope(self, name: str) -> sympy.Expr:
        raise InputError(f"critical_psi has no derivative in {name}. Compare two values instead.")

    def simulation(self) -> Simulation:
        return Indirect("checked through kernel_risk, which must be epsilon there", self._implied)

    def _implied(self, psi: float) -> tuple[float, Simulation]:
        if psi <= 0:
            return psi, Unreachable("no simulation has psi = 0; check kernel_risk at any psi")
        return to_float(self.epsilon), self._at(exact(psi, "psi")).simulation()
