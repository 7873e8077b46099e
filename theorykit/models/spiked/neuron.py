"""One ReLU neuron after the step of Algorithm 1, when the network's initial output is neglected.

Its weight is w₁ = w₀ + t·(the sample mean of y relu′(⟨x, w₀⟩ + b) x), with t = 2ηa. The overlap
o = ⟨w₁, μ⟩ is taken to be Gaussian, and the energy P of the rest of w₁ to concentrate.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sympy

from theorykit.definitions.definition import Definition, Label, put_values
from theorykit.display.console import printable
from theorykit.display.latex import as_in_notebook, latex
from theorykit.display.steps import Step
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.symbols import Z, symbol
from theorykit.gaussian.activation import activation
from theorykit.means.mean import Expectation, mean
from theorykit.models.gaussian_grid import Array, normal_density, reach
from theorykit.models.spiked.gradient import finite, gradient_factors
from theorykit.models.spiked.parametrized import Parametrized
from theorykit.models.spiked.setting import SpikedSetting, dimension, to_float
from theorykit.models.spiked.simulate.network import (
    network_memory,
    neuron_trial,
    overlap_trial,
)
from theorykit.montecarlo.simulator import Simulation, Simulator, Unreachable
from theorykit.quantity.core import Quantity
from theorykit.reading.catalogue import normal_cdf
from theorykit.reading.numbers import nonnegative

_INITIALISATIONS, _GRID_POINTS = 2_000, 200
# From this many samples on, rounding their number does not show in a check.
_ROUNDED_SAMPLES = 250


class _Measure(NamedTuple):
    symbol: str
    rests_on: str
    tolerance: float | None = None


_EXACT = "a derivation that neglects the initial output"
_APPROXIMATE = "an approximation: the overlap is taken as Gaussian, and the rest as concentrated"
MEASURES = {
    "overlap": _Measure(r"\mathbb{E}\,o", _EXACT),
    "overlap_variance": _Measure(r"\mathrm{Var}\,o", _EXACT),
    "bulk_energy": _Measure("P", _APPROXIMATE, 0.05),
    "alignment": _Measure(r"\mathbb{E}\,\rho^2", _APPROXIMATE, 0.15),
    "normalized_overlap": _Measure(r"\mathbb{E}\,[o/\chi]", _APPROXIMATE, 0.15),
}


@dataclass(frozen=True)
class NeuronStep(Parametrized):
    """The formulas, for w₀ with ⟨w₀, μ⟩ = `start` and the norm `bulk_norm` off the spike."""

    setting: SpikedSetting
    d: sympy.Expr
    start: sympy.Expr
    bulk_norm: sympy.Expr
    bias: sympy.Expr
    step: sympy.Expr

    def __post_init__(self) -> None:
        self._store(
            d=dimension(self.d),
            start=finite(self.start, "overlap"),
            bulk_norm=nonnegative(self.bulk_norm, "bulk_norm", allow_zero=False),
            bias=finite(self.bias, "bias"),
            step=finite(self.step, "step"),
        )
        self._refuse_the_name_z()

    @property
    def n(self) -> sympy.Expr:
        return self.setting.finite_psi * self.d

    @property
    def spike_variance(self) -> sympy.Expr:
        return 1 + self.setting.theta(self.d)

    @property
    def m(self) -> sympy.Expr:
        return sympy.sqrt(self.spike_variance) * self.start

    @functools.cached_property
    def factors(self) -> tuple[sympy.Expr, sympy.Expr]:
        link, relu = self.setting.link, activation("relu").expr
        return gradient_factors(link, relu, self.m, self.bulk_norm, self.bias)

    @property
    def drift(self) -> sympy.Expr:
        """⟨G, μ⟩."""
        u, v = self.factors
        return sympy.sqrt(self.spike_variance) * (u + self.m * v)

    @property
    def bulk_growth(self) -> sympy.Expr:
        return 1 + self.step * self.factors[1]

    def q(self, power: int) -> sympy.Expr:
        """Q_i = E[z^i f(z)² Φ((m z + b)/r)]."""
        active = normal_cdf(symbol("a") * Z + symbol("c"))
        general = mean(Z**power * self.setting.link.function.expr**2 * active)
        return put_values(general, {"a": self.m / self.bulk_norm, "c": self.bias / self.bulk_norm})

    @functools.cached_property
    def overlap(self) -> sympy.Expr:
        return self.start + self.step * self.drift

    @functools.cached_property
    def overlap_variance(self) -> sympy.Expr:
        second_moment = self.spike_variance * self.q(2)
        return self.step**2 * (second_moment - self.drift**2) / self.n

    @functools.cached_property
    def bulk_energy(self) -> sympy.Expr:
        noise = self.step**2 * self.q(0) * (self.d - 1) / self.n
        return (self.bulk_norm * self.bulk_growth) ** 2 + noise

    @property
    def random_overlap(self) -> sympy.Expr:
        """o, with z standing for its standardised fluctuation."""
        return self.overlap + sympy.sqrt(self.overlap_variance) * Z

    @property
    def random_alignment(self) -> sympy.Expr:
        """ρ², the squared correlation of the new preactivation with the spike coordinate."""
        along_spike = self.spike_variance * self.random_overlap**2
        return along_spike / (along_spike + self.bulk_energy)

    @property
    def alignment(self) -> sympy.Expr:
        return Expectation(self.random_alignment, (Z,))

    @property
    def normalized_overlap(self) -> sympy.Expr:
        """E[o/χ]. The mean square χ² is taken on the step's own samples, which inflates it."""
        o, t, psi = self.random_overlap, self.step, self.setting.psi
        reused = o * (o - self.start) + t * self.factors[1] * self.bulk_norm**2 * self.bulk_growth
        fresh = self.spike_variance * o**2 + self.bulk_energy
        chi_squared = fresh + (t / psi) ** 2 * self.q(0) + 2 * reused / psi
        return Expectation(o / sympy.sqrt(chi_squared), (Z,))

    def trial(self, measure: str, rng: np.random.Generator) -> float | Array:
        d = int(self.d)
        trial = overlap_trial if measure in ("overlap", "overlap_variance") else neuron_trial
        return trial(
            rng,
            self.setting.data(d),
            n=self.setting.samples(d),
            overlap=to_float(self.start),
            bulk_norm=to_float(self.bulk_norm),
            bias=to_float(self.bias),
            step=to_float(self.step),
            measure=measure,
        )

    def memory(self, _: object = None) -> float:
        return network_memory(self.setting.samples(int(self.d)), int(self.d), 1)


@dataclass(frozen=True)
class _NeuronMeasure(Parametrized, Definition):
    neuron: NeuronStep
    measure: str

    def derive(self) -> sympy.Expr:
        return getattr(self.neuron, self.measure)

    def label(self) -> Label:
        return Label(self.measure, *MEASURES[self.measure][:2])

    def steps(self) -> tuple[Step, ...]:
        return (
            Step("the population gradient along the spike", symbol("G_mu"), self.neuron.drift),
            Step("the labels' energy where the neuron is on", symbol("Q_0"), self.neuron.q(0)),
            *super().steps(),
        )

    def simulation(self) -> Simulation:
        if not (n := self.neuron.n).is_integer and n < _ROUNDED_SAMPLES:
            return Unreachable(f"no training set has n = psi d = {n} samples")
        return Simulator(
            functools.partial(self.neuron.trial, self.measure),
            f"one neuron after one gradient step, at d = {self.neuron.d}",
            tolerance=MEASURES[self.measure].tolerance,
            memory=self.neuron.memory,
        )


@dataclass(frozen=True, repr=False)
class Neuron:
    """One ReLU neuron after the step. Get one from `Spiked.neuron`.

    Each attribute is a Quantity: a mean over the training set.

    Examples
    --------
    >>> s = tk.Spiked(link="h2", beta=0.3, psi=5)
    >>> s.neuron(d=256, overlap=0.08, bias=0.4, step=2).alignment.evalf(3)
    0.548
    """

    _step: NeuronStep

    def _quantity(self, measure: str) -> Quantity:
        return Quantity(_NeuronMeasure(self._step, measure))

    @property
    def overlap(self) -> Quantity:
        """o = ⟨w₁, μ⟩, before the normalisation (B.2)."""
        return self._quantity("overlap")

    @property
    def overlap_variance(self) -> Quantity:
        """The variance of o."""
        return self._quantity("overlap_variance")

    @property
    def bulk_energy(self) -> Quantity:
        """P = |w₁ − o μ|², before the normalisation."""
        return self._quantity("bulk_energy")

    @property
    def alignment(self) -> Quantity:
        """ρ² = (1 + θ) o²/((1 + θ) o² + P), the squared correlation of ⟨x, w₁⟩ with ⟨x, μ⟩."""
        return self._quantity("alignment")

    @property
    def normalized_overlap(self) -> Quantity:
        """⟨w₁, μ⟩ after the normalisation."""
        return self._quantity("normalized_overlap")

    def _inputs(self) -> dict[str, sympy.Expr]:
        step = self._step
        values = step.d, step.start, step.bulk_norm, step.bias, step.step
        return dict(zip(("d", "overlap", "bulk_norm", "bias", "step"), values, strict=True))

    @printable
    def __repr__(self) -> str:
        return f"Neuron({', '.join(f'{name}={x}' for name, x in self._inputs().items())})"

    def _repr_latex_(self) -> str:
        names = "d", r"\langle w_0, \mu \rangle", r"|w_0^\perp|", "b", r"2 \eta a"
        pairs = zip(names, map(latex, self._inputs().values()), strict=True)
        shown = r",\ ".join(f"{name} = {value}" for name, value in pairs)
        return rf"$\displaystyle \text{{a neuron after the step: }} {shown}$"

    _latex = as_in_notebook


def alignment_sampler(setting: SpikedSetting, d: int) -> functools.partial[float]:
    """A trial that averages the formula for ρ² over the initialisation (4.1), with η = √N."""
    alignment = NeuronStep(setting, d, "p", "r", "b", "t").random_alignment
    # An average over many neurons needs only a few digits of each, so these means go on a grid.
    nodes = [
        node for node in sympy.ordered(alignment.atoms(Expectation)) if len(node.variables) == 1
    ]
    names = [f"mean{index}" for index in range(len(nodes))]
    formula = alignment.xreplace(dict(zip(nodes, map(symbol, names), strict=True)))
    return functools.partial(
        _mean_over_draws,
        NumpyForm(formula, (*"prbtz", *names)),
        [NumpyForm(node.integrand.xreplace({node.variables[0]: Z}), "prbz") for node in nodes],
        d,
        reach(NumpyForm(setting.link.function.expr, ("z",))),
    )


def _mean_over_draws(
    alignment: NumpyForm, integrands: list[NumpyForm], d: int, end: float, rng: np.random.Generator
) -> float:
    start, bias, readout, fluctuation = rng.standard_normal((4, _INITIALISATIONS))
    bulk_norm: Array = np.sqrt(rng.chisquare(float(d - 1), _INITIALISATIONS) / d)
    neurons = start / d**0.5, bulk_norm, bias
    spacing = 2 * end / _GRID_POINTS
    z = spacing * (np.arange(_GRID_POINTS) + rng.random()) - end
    weights = spacing * normal_density(z)
    means = [weights @ integrand(*neurons, z[:, None]) for integrand in integrands]
    return float(alignment(*neurons, 2 * readout, fluctuation, *means).mean())
