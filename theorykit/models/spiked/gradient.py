"""The population gradient of one neuron: (B.3) to (B.5), corrected.

    G = E[y σ′(⟨x, w⟩ + b) x] = √(1 + θ) U μ + V Σw,    U = E[f′ σ′],    V = E[f σ″]

The preactivation is m z + r ξ + b, with ξ ~ N(0, 1) independent of z.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import sympy

from theorykit import limits
from theorykit.caching import cached
from theorykit.definitions.definition import Definition, Label, put_values
from theorykit.display.steps import Step
from theorykit.errors import InputError
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.symbols import Z, substitute, symbol
from theorykit.gaussian.activation import Activation
from theorykit.gaussian.hermite import hermite
from theorykit.gaussian.nonlinearity import nonlinearity
from theorykit.means.mean import mean
from theorykit.means.weak_derivative import weak_derivative
from theorykit.models.spiked.link import Link
from theorykit.models.spiked.parametrized import Parametrized
from theorykit.models.spiked.setting import SpikedSetting, to_float
from theorykit.models.spiked.simulate.network import gradient_error_trial, gradient_trial
from theorykit.montecarlo.simulator import Simulation, Simulator, Unreachable
from theorykit.reading.numbers import exact, nonnegative

# Primed, so that they differ from any name in a user's activation.
B, M, XI = symbol("b'"), symbol("m'"), symbol("z'")
R, S = symbol("r'", positive=True), symbol("s'", positive=True)
_CHECKED_COORDINATES = 100_000_000
JUMP = "The activation jumps, and a gradient on samples sees no jump. Smooth it, as in tanh(10*z)."
_RESTS_ON = "(B.3) to (B.5) of Ba et al. (2023), with corrected factors; exact at every d"


def gradient_factors(
    link: Link, sigma: sympy.Expr, m: sympy.Expr, r: sympy.Expr, b: sympy.Expr
) -> tuple[sympy.Expr, sympy.Expr]:
    """(U, V), for the activation `sigma`, which is a formula in z."""
    if link.degree.is_finite:
        u, v = _by_hermite_series(link, sigma)
    else:
        u, v = _along_spike(link, sigma, m, b) if r == 0 else _by_integration(link, sigma)
    values = {M.name: m, R.name: r, B.name: b, S.name: sympy.sqrt(m**2 + r**2)}
    return put_values(u, values), put_values(v, values)


def _by_integration(link: Link, sigma: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
    """Stein's lemma in ξ moves the derivatives off σ, and then in z gives U + m V."""
    product = link.function.expr * sigma.xreplace({Z: M * Z + R * XI + B})
    v = mean(product * (XI**2 - 1), (Z, XI)) / R**2
    return mean(product * Z * XI, (Z, XI)) / R - M * v, v


def _along_spike(
    link: Link, sigma: sympy.Expr, m: sympy.Expr, b: sympy.Expr
) -> tuple[sympy.Expr, sympy.Expr]:
    """For w along μ only U + m V = E[z f σ′] matters, and all of it is counted as U."""
    slope = weak_derivative(sigma, Z).xreplace({Z: M * Z + B})
    return mean(substitute(Z * link.function.expr * slope, {M.name: m, B.name: b})), sympy.S.Zero


@cached(128)
def _by_hermite_series(link: Link, sigma: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
    series = hermite(sigma.xreplace({Z: S * Z + B}))

    def c(j: int) -> sympy.Expr:
        """E σ⁽ʲ⁾(sξ + b)."""
        return sympy.sqrt(sympy.factorial(j)) * series[j].expr / S**j

    u = v = sympy.S.Zero
    for j in link.degrees_up_to(link.degree):
        if (monic := link.coefficient(j) / sympy.sqrt(sympy.factorial(j))) != 0:
            u += monic * j * M ** (j - 1) * c(j)
            v += monic * M**j * c(j + 2)
    return u, v


def vector(entries: object, name: str) -> sympy.Tuple:
    """A flat list of finite numbers or names, not all 0."""
    if isinstance(entries, str | dict | set) or not isinstance(entries, Iterable):
        raise InputError(f"{name} must be a list of numbers, not {entries!r}.")
    exact_entries = []
    for entry in entries:
        exact_entries.append(finite(entry, f"An entry of {name}"))
        limits.whole_number(
            len(exact_entries), f"The length of {name}", most=limits.SYMBOLIC_VECTOR
        )
    if all(entry == 0 for entry in exact_entries):
        raise InputError(f"{name} must have an entry that is not 0.")
    return sympy.Tuple(*exact_entries)


def finite(value: object, name: str) -> sympy.Expr:
    """A real parameter of either sign."""
    number = exact(value, name)
    if number.is_infinite:
        raise InputError(f"{name} must be finite.")
    return number


@dataclass(frozen=True)
class Gradient(Parametrized):
    """G, for the spike direction `mu`, which need not have norm 1."""

    link: Link
    activation: sympy.Lambda
    w: sympy.Tuple
    mu: sympy.Tuple
    theta: sympy.Expr
    bias: sympy.Expr

    @classmethod
    def of(
        cls,
        setting: SpikedSetting,
        activation: Activation,
        w: object,
        mu: object,
        theta: object,
        bias: object,
    ) -> Gradient:
        """By default μ is the first axis, and θ the setting's at the dimension of w."""
        d = len(weight := vector(w, "w"))
        mu = [1] + [0] * (d - 1) if mu is None else mu
        theta = setting.theta(sympy.S(d)) if theta is None else theta
        return cls(setting.link, sympy.Lambda(Z, activation.expr), weight, mu, theta, bias)

    def __post_init__(self) -> None:
        self._store(
            w=vector(self.w, "w"),
            mu=vector(self.mu, "mu"),
            theta=nonnegative(self.theta, "theta"),
            bias=finite(self.bias, "bias"),
        )
        if len(self.mu) != len(self.w):
            raise InputError(
                f"w has {len(self.w)} entries and mu has {len(self.mu)}. They must match."
            )

        self._refuse_the_name_z()

    @functools.cached_property
    def direction(self) -> sympy.Matrix:
        mu = sympy.Matrix(self.mu)
        return mu / sympy.sqrt(mu.dot(mu))

    @functools.cached_property
    def overlap(self) -> sympy.Expr:
        return self.direction.dot(self.w)

    @functools.cached_property
    def m_and_r(self) -> tuple[sympy.Expr, sympy.Expr]:
        w = sympy.Matrix(self.w)
        return sympy.sqrt(1 + self.theta) * self.overlap, sympy.sqrt(w.dot(w) - self.overlap**2)

    @functools.cached_property
    def factors(self) -> tuple[sympy.Expr, sympy.Expr]:
        return gradient_factors(self.link, self.activation.expr, *self.m_and_r, self.bias)

    def as_floats(self) -> dict[str, Any]:
        """What a trial takes, but for the activation."""
        return {
            "link": nonlinearity(self.link.given),
            "w": tuple(map(to_float, self.w)),
            "mu": tuple(map(to_float, self.direction)),
            "theta": to_float(self.theta),
            "bias": to_float(self.bias),
        }

    def component(self, axis: int, u: sympy.Expr, v: sympy.Expr) -> sympy.Expr:
        mu = self.direction[axis]
        sigma_w = self.w[axis] + self.theta * self.overlap * mu
        return sympy.sqrt(1 + self.theta) * u * mu + v * sigma_w


@dataclass(frozen=True)
class GradientComponent(Parametrized, Definition):
    gradient: Gradient
    axis: int

    def derive(self) -> sympy.Expr:
        return self.gradient.component(self.axis, *self.gradient.factors)

    def label(self) -> Label:
        return Label(f"gradient[{self.axis}]", f"G_{{{self.axis + 1}}}", _RESTS_ON)

    def steps(self) -> tuple[Step, ...]:
        u, v = symbol("U"), symbol("V")
        return (
            Step("the mean of f' times the neuron's first derivative", u, self.gradient.factors[0]),
            Step("the mean of f times the neuron's second derivative", v, self.gradient.factors[1]),
            Step("Stein's lemma", symbol("G"), self.gradient.component(self.axis, u, v)),
        )

    def simulation(self) -> Simulation:
        gradient = self.gradient
        sigma = NumpyForm(gradient.activation.expr, ("z",))
        trial = functools.partial(
            gradient_trial, **gradient.as_floats(), activation=sigma, axis=self.axis
        )
        return Simulator(
            trial,
            "the slope in w of the label times the neuron's output",
            max_trials=_CHECKED_COORDINATES // len(gradient.w),
        )


@dataclass(frozen=True)
class GradientError(Parametrized, Definition):
    """E|g_n − g|² = (E[y² σ′² |x|²] − |G|²)/n, the quantity that Proposition 19 bounds."""

    gradient: Gradient
    n: sympy.Expr

    def __post_init__(self) -> None:
        self._store(n=nonnegative(self.n, "n = psi d", allow_zero=False, allow_infinite=True))
        if self._slope.has(sympy.DiracDelta):
            raise InputError(JUMP)

    @property
    def _slope(self) -> sympy.Expr:
        return weak_derivative(self.gradient.activation.expr, Z)

    def derive(self) -> sympy.Expr:
        gradient = self.gradient
        (m, r), (u, v), variance = gradient.m_and_r, gradient.factors, 1 + gradient.theta
        # |x|² is (1 + θ) z² + ξ² and d − 2 further squares, each of mean 1.
        norm = variance * Z**2 + XI**2 + len(gradient.w) - 2
        slope = self._slope.xreplace({Z: m * Z + r * XI + gradient.bias})
        second_moment = mean((gradient.link.function.expr * slope) ** 2 * norm, (Z, XI))
        return (second_moment - variance * (u + m * v) ** 2 - (r * v) ** 2) / self.n

    def label(self) -> Label:
        rests_on = "the exact mean square of what Proposition 19 of Ba et al. (2023) bounds"
        return Label("gradient_error", r"\mathbb{E}\|g_n - g\|^2", rests_on)

    def simulation(self) -> Simulation:
        if self.n.is_infinite:
            return Unreachable("no simulation has infinitely many samples")
        floats, slope = self.gradient.as_floats(), NumpyForm(self._slope, ("z",))
        trial = functools.partial(gradient_error_trial, **floats, slope=slope, n=to_float(self.n))
        return Simulator(
            trial, "the scatter of a neuron's sampled gradient", tolerance=0.03, max_trials=4_000
        )
