"""The part of `Spiked` on the two-layer network F(x) = Σ a_i σ(⟨x, w_i⟩ + b_i)/√N."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable

from theorykit import limits
from theorykit.errors import InputError
from theorykit.formulas.symbols import Z
from theorykit.gaussian.activation import activation
from theorykit.gaussian.hermite import HermiteSeries, hermite
from theorykit.gaussian.nonlinearity import nonlinearity
from theorykit.models.spiked import relu
from theorykit.models.spiked.gradient import (
    JUMP,
    Gradient,
    GradientComponent,
    GradientError,
    finite,
)
from theorykit.models.spiked.link import concrete_function, function_in
from theorykit.models.spiked.neuron import Neuron, NeuronStep, alignment_sampler
from theorykit.models.spiked.setting import SpikedSetting, simulated_dimension, to_float
from theorykit.models.spiked.simulate.network import MEASURES, network_memory, network_trial
from theorykit.montecarlo.estimate import Estimate, estimate_of
from theorykit.montecarlo.running import run_trials
from theorykit.quantity.core import Quantity
from theorykit.reading.numbers import nonnegative

# n λ by default. Theorem 5's window for λ regularises far too much at sizes that can be simulated.
_TOTAL_RIDGE = 0.01


def _moderate(value: object, name: str) -> float:
    if (number := to_float(nonnegative(value, name))) > limits.NETWORK_NUMBER:
        raise InputError(f"{name} is past the limit of {limits.NETWORK_NUMBER:g}. Give less.")
    return number


class NetworkResults:
    _setting: SpikedSetting

    def population_gradient(
        self,
        w: Iterable[object],
        *,
        theta: object = None,
        mu: Iterable[object] | None = None,
        bias: object = 0,
        activation: object = "relu",
    ) -> tuple[Quantity, ...]:
        """The entries of G = E[y σ′(⟨x, w⟩ + b) x] = √(1 + θ) U μ + V Σw, exact at every d.

        With m = √(1 + θ)⟨w, μ⟩, s² = wᵀΣw and c_j = E σ⁽ʲ⁾(sξ + b), U = Σ j α_j m^(j−1) c_j/√j! and
        V = Σ α_j m^j c_(j+2)/√j!. These are (B.3) to (B.5) of Ba et al. (2023), corrected.

        Parameters
        ----------
        w : list
            The neuron's weight. Its entries, like `theta` and `bias`, may be names.
        theta : number or str, optional
            The size of the spike. The default is c d^β, where d is the length of w.
        mu : list, optional
            The spike's direction, which is normalised. The default is the first axis.
        bias : number or str
            b.
        activation : str, SymPy expression or Activation
            σ. It may have parameters, kinks and jumps: derivatives are those of distributions.

        Examples
        --------
        >>> along, across = tk.Spiked(link="h1").population_gradient([0, 1], theta=3)
        >>> along.expr, across.expr
        (1, 0)
        """
        sigma = function_in(activation, "activation")
        gradient = Gradient.of(self._setting, sigma, w, mu, theta, bias)
        return tuple(Quantity(GradientComponent(gradient, axis)) for axis in range(len(gradient.w)))

    def gradient_error(
        self,
        w: Iterable[object],
        *,
        theta: object = None,
        mu: Iterable[object] | None = None,
        bias: object = 0,
        activation: object = "relu",
    ) -> Quantity:
        """E|g_n − g|², for the `population_gradient` g and its mean g_n over n = ψd samples.

        Proposition 19 bounds |g_n − g| by √(d/n) and logarithms. This is its exact mean square,
        (E[y² σ′² |x|²] − |g|²)/n. The arguments are those of `population_gradient`, and d is the
        length of w.

        Examples
        --------
        >>> tk.Spiked(link="h1", psi=5).gradient_error([0, 1], theta=3).expr
        11/20
        """
        sigma = function_in(activation, "activation")
        gradient = Gradient.of(self._setting, sigma, w, mu, theta, bias)
        return Quantity(GradientError(gradient, self._setting.psi * len(gradient.w)))

    @staticmethod
    def shifted_relu(bias: object = "b", *, scale: object = 1) -> HermiteSeries:
        """The Hermite series of relu(s z + b), as `tk.hermite` gives it (Lemma 15, corrected).

        From degree 2 on, its coefficients are (−1)^j s He_(j−2)(b/s) φ(b/s)/√j!.

        Examples
        --------
        >>> tk.Spiked.shifted_relu("1/2")[2].evalf(6)
        0.248948
        """
        s, b = nonnegative(scale, "scale", allow_zero=False), finite(bias, "bias")
        if any(free.name == "z" for free in (s + b).free_symbols):
            raise InputError("bias and scale cannot be named z, which is the variable.")
        return hermite(activation("relu")(s * Z + b))

    def blind_biases(self, degree: int | None = None) -> tuple[Quantity, ...]:
        """The biases b at which relu(z + b) lacks this degree: the zeros of He_(degree − 2).

        The default degree is the link's information exponent. A neuron with such a bias gets no
        signal of leading order from its gradient (Lemma 15).

        Examples
        --------
        >>> [b.expr for b in tk.Spiked(link="h4").blind_biases()]
        [-1, 1]
        """
        chosen = int(self._setting.link.exponent) if degree is None else degree
        return relu.blind_biases(limits.whole_number(chosen, "degree", most=limits.HERMITE_DEGREE))

    def relu_representation(
        self, radius: object = "c", *, function: object = None
    ) -> relu.ReluRepresentation:
        """Weights for random ReLU neurons that add up to the link on |z| ≤ radius (Lemma 20).

        Another `function` with two derivatives may stand in for the link; it is not centred.

        Examples
        --------
        >>> tk.Spiked(link="He3").relu_representation().slope.expr
        3 - 6*c**2
        """
        link = self._setting.link.function
        target = link if function is None else concrete_function(function, "function")
        return relu.ReluRepresentation(target, radius)

    def neuron(
        self, d: object, *, overlap: object, bias: object, step: object, bulk_norm: object = 1
    ) -> Neuron:
        """One ReLU neuron after the step of Algorithm 1 on n = ψd samples.

        The network's initial output is neglected. Any argument may be a name.

        Parameters
        ----------
        d : int
            The dimension.
        overlap, bulk_norm : number
            ⟨w₀, μ⟩, and the norm of the rest of w₀. Typical values are 1/√d and 1.
        bias : number
            b.
        step : number
            2ηa, for the neuron's second-layer weight a. It is about ±2 when η = √N.

        Examples
        --------
        >>> s = tk.Spiked(link="h2", beta=0.3, psi=5)
        >>> s.neuron(d=256, overlap=0.08, bias=0.4, step=2).overlap.evalf(6)
        0.586124
        """
        return Neuron(NeuronStep(self._setting, d, overlap, bulk_norm, bias, step))

    def predict_alignment(self, d: int, *, trials: int = 20, rng: object = None) -> Estimate:
        """`Neuron.alignment`, averaged over the initialisation (4.1) with η = √N, at any d.

        Each trial draws 2,000 neurons. The error bar is that of this average alone.

        Examples
        --------
        >>> round(tk.Spiked(link="h3", beta=0.6, psi=5).predict_alignment(1e8, rng=0).mean, 1)
        0.8
        """
        sampler = alignment_sampler(self._setting, simulated_dimension(d, self._setting))
        return run_trials(sampler, trials, rng=rng, summarize=estimate_of)

    def simulate_network(
        self,
        d: int,
        *,
        width: int | None = None,
        eta: object = None,
        ridge: object = None,
        activation: object = "relu",
        measure: str = "risk",
        trials: int = 20,
        rng: object = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Estimate:
        """Run Algorithm 1 of Ba et al. (2023), on n = ψd samples for each of its two stages.

        The first layer takes one step of size η√N on the mean squared error and is normalised.
        The second is then (HᵀH + nλI)⁻¹Hᵀy, for the features H of fresh samples.

        Parameters
        ----------
        d : int
            The dimension.
        width, eta, ridge : optional
            N, η and λ. The defaults are d, √N and 0.01/n.
        activation : str, SymPy expression or Activation
            σ, which is not centred. The paper takes ReLU.
        measure : {"risk", "alignment"}
            The prediction risk, or the mean of `Neuron.alignment` over the neurons.
        trials, rng, n_jobs, progress
            The number of runs, and how they are made, as in `tk.check`.

        Examples
        --------
        >>> s = tk.Spiked(link="h2", beta=0.8, psi=5)
        >>> s.simulate_network(d=64, trials=5, rng=0).mean < 0.1
        True
        """
        if measure not in MEASURES:
            raise InputError(f"measure must be 'risk' or 'alignment', not {measure!r}.")
        d = simulated_dimension(d, self._setting)
        n = self._setting.samples(d)
        width = limits.whole_number(
            d if width is None else width, "width", least=1, most=limits.SPIKED_DIMENSION
        )
        sigma = nonlinearity(concrete_function(activation, "activation"))
        if sigma.has_jump:
            raise InputError(JUMP)
        trial = functools.partial(
            network_trial,
            data=self._setting.data(d),
            n=n,
            width=width,
            eta=math.sqrt(width) if eta is None else _moderate(eta, "eta"),
            ridge=_TOTAL_RIDGE / n if ridge is None else _moderate(ridge, "ridge"),
            activation=sigma,
            measure=measure,
        )
        return run_trials(
            trial,
            trials,
            rng=rng,
            n_jobs=n_jobs,
            progress=progress,
            memory=network_memory(n, d, width),
            summarize=estimate_of,
        )
