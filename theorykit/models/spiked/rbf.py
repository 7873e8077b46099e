"""The risk of ridge regression with the kernel exp(−γ|x − x′|²) at a finite size, as a Quantity."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.definitions.definition import Definition, Label
from theorykit.display.steps import Step
from theorykit.errors import InputError
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.symbols import Z, substitute, symbol
from theorykit.models.spiked.link import Link
from theorykit.models.spiked.parametrized import Parametrized
from theorykit.models.spiked.rbf_conditional import conditional_risk
from theorykit.models.spiked.rbf_spectral import RbfProblem, spectral_risk
from theorykit.models.spiked.setting import SpikedSetting, dimension, to_float
from theorykit.models.spiked.simulate.kernel import kernel_memory, rbf_trial
from theorykit.montecarlo.simulator import Simulation, Simulator
from theorykit.numerics.nodes import Node
from theorykit.numerics.precision import Approximation, context
from theorykit.reading.numbers import nonnegative

_CONDITIONAL_DIGITS = 6
# A digit is given only with this many right ones after it, so that it is rounded correctly.
_ROUNDING_DIGITS = 7
# A trial's time is about proportional to its memory, so a check's trials share this many bytes.
_CHECK_BYTES, _FEWEST_TRIALS = 1e11, 32
_FLOAT_BITS = 64
_EXTRA_BITS = 32


class _RiskNode(Node):
    """Its arguments are the link, as a Lambda, and d, n, θ, γ and the ridge."""

    is_positive = True
    method: str
    assumption: str
    # Of a check: how far the simulated risk may be from this approximation.
    tolerance: float

    @property
    def link(self) -> Link:
        return Link.read(self.args[0])

    def problem(self, ctx: Context) -> RbfProblem:
        return RbfProblem.at(ctx, *self.args[1:])

    def _eval_derivative(self, parameter: sympy.Symbol) -> sympy.Expr:
        raise InputError(f"rbf_risk has no derivative in {parameter}. Compare two values instead.")

    def _sympystr(self, printer: Any) -> str:
        names = ("d", "n", "theta", "gamma", "ridge")
        shown = (
            f"{name}={printer._print(x)}" for name, x in zip(names, self.args[1:], strict=True)
        )
        return f"{self.method}_rbf_risk({', '.join(shown)})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        power = f"^{{{exp}}}" if exp else ""
        shown = ", ".join(map(printer._print, self.args[1:]))
        return rf"\mathcal{{R}}_{{\mathrm{{{self.method}}}}}\left({shown}\right){power}"


class SpectralRisk(_RiskNode):
    method = "spectral"
    assumption = "with Gaussian eigenfunctions, up to about 24% low where the risk is small"
    tolerance = 0.35

    def approximate(self, ctx: Context) -> Approximation:
        # More precision also keeps more terms, so a second run shows both kinds of error.
        link = self.link
        coarse = spectral_risk(link, self.problem(ctx))
        fine = spectral_risk(link, self.problem(context(ctx.prec + _EXTRA_BITS)))
        return Approximation(ctx.convert(fine.value), abs(coarse.value - fine.value) + coarse.error)


class ConditionalRisk(_RiskNode):
    method = "conditional"
    assumption = "with eigenfunctions that are Gaussian given the spike coordinate"
    tolerance = 0.05

    def approximate(self, ctx: Context) -> Approximation:
        return Approximation(*map(ctx.mpf, _in_float64(self)))


@cached(1024)
def _in_float64(node: ConditionalRisk) -> tuple[float, float]:
    return conditional_risk(node.link, node.problem(context(_FLOAT_BITS)))


METHODS = {node.method: node for node in (SpectralRisk, ConditionalRisk)}


@dataclass(frozen=True)
class RbfRisk(Parametrized, Definition):
    """One of the two approximations, with the real regression as its simulation."""

    setting: SpikedSetting
    d: sympy.Expr
    ridge: sympy.Expr
    gamma: sympy.Expr
    method: str = "spectral"

    def __post_init__(self) -> None:
        d = dimension(self.d)
        gamma = nonnegative(
            1 / (2 * d) if self.gamma is None else self.gamma, "gamma", allow_zero=False
        )
        ridge = nonnegative(self.ridge, "ridge")
        self._store(d=d, gamma=substitute(gamma, {"d": d}), ridge=substitute(ridge, {"d": d}))
        if (n := self.setting.finite_psi * d).is_number and n < 1:
            raise InputError(f"n = psi d is {n}, less than one sample. Raise psi or d.")
        if not isinstance(self.method, str) or self.method not in METHODS:
            raise InputError(f"method must be 'spectral' or 'conditional', not {self.method!r}.")

    def derive(self) -> sympy.Expr:
        setting, d = self.setting, self.d
        link = sympy.Lambda(Z, setting.link.given.expr)
        return METHODS[self.method](
            link, d, setting.psi * d, setting.theta(d), self.gamma, self.ridge
        )

    def most_digits(self) -> int:
        if not isinstance(self.expr, ConditionalRisk):
            return super().most_digits()
        if self.parameters():
            return _CONDITIONAL_DIGITS
        risk, error = _in_float64(self.expr)
        return min(int(math.log10(risk / error)) - _ROUNDING_DIGITS, _CONDITIONAL_DIGITS)

    def label(self) -> Label:
        rests_on = f"an approximation {METHODS[self.method].assumption}"
        return Label("rbf_risk", r"\mathcal{R}_{\mathrm{RBF}}", rests_on)

    def steps(self) -> tuple[Step, ...]:
        def ratio(variance: sympy.Expr) -> sympy.Expr:
            s = sympy.sqrt(1 + 8 * self.gamma * variance)
            return (s - 1) / (s + 1)

        q0, q1, m, r = map(symbol, ("q0", "q1", "m", "r"))
        eigenvalue = (1 - q1) * q1**m * (1 - q0) ** (symbol("d") - 1) * q0**r
        return (
            Step("Mehler's formula along the spike", q1, ratio(1 + self.setting.theta(self.d))),
            Step("Mehler's formula off the spike", q0, ratio(sympy.S.One)),
            Step("the exact eigenvalues, by spike and bulk degree", symbol("L_mr"), eigenvalue),
            Step(self.label().rests_on, symbol("R"), self.expr),
        )

    def simulation(self) -> Simulation:
        return Simulator(
            self.trial,
            f"ridge regression with the RBF kernel on spiked inputs, at d = {self.d}",
            tolerance=METHODS[self.method].tolerance,
            memory=self.memory,
            max_trials=max(_FEWEST_TRIALS, int(_CHECK_BYTES / self.memory())),
            pilot=_FEWEST_TRIALS,
        )

    def trial(self, rng: np.random.Generator) -> float:
        setting, d = self.setting, int(self.d)
        gamma, ridge = to_float(self.gamma), to_float(self.ridge)
        return rbf_trial(rng, setting.data(d), n=setting.samples(d, rng), gamma=gamma, ridge=ridge)

    def memory(self, _: object = None) -> float:
        return kernel_memory(self.setting.samples(int(self.d)), int(self.d))
