"""The real network before and after one step, as simulators of its limits at fixed n/d and N/d."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from theorykit.caching import cached
from theorykit.models.one_step.simulate.network import Dataset, Network, threshold_gap, trial_bytes
from theorykit.models.one_step.simulate.readout import ReadoutData
from theorykit.montecarlo.simulator import Indirect, Simulation, Simulator, Unreachable
from theorykit.simulators.nonlinearity import Array, Nonlinearity
from theorykit.simulators.regression import count

_SMALLEST_SIDE = 32
_MULTIPLES = (1, 2, 4)
_LEAST_GAP = 16
_SMALL_MOVE = 0.05  # The mean square of what the step adds to a neuron's weights.
_SLOWEST_TRIAL, _BUDGET, _LEAST_TRIALS = 10, 240, 150  # The first two in seconds, roughly.
# The share of the quadratics that the smallest network may learn. δ is small, and feels it more.
_LEARNT, _LEARNT_FOR_DELTA = 1 / 4, 1 / 12
_CONTROL_TRIALS, _CONTROL_SEED = 160, 20220503
_ZERO = 1e-3  # The tolerance for a claim of 0, as a share of the labels' variance.


def sizes_for(
    *ratios: float, smallest: float = _SMALLEST_SIDE, at_least: float = 0
) -> tuple[int, ...]:
    """Values of d at which d and each ratio × d are large enough, and whole if that comes cheap."""
    least = max(smallest / min(1, *ratios), at_least)
    unit = math.lcm(*(Fraction(ratio).limit_denominator(10**6).denominator for ratio in ratios))
    unit = unit if unit <= 1.5 * least else 1
    return tuple(unit * math.ceil(least / unit - 1e-9) * multiple for multiple in _MULTIPLES)


@dataclass(frozen=True)
class OneStepExperiment:
    """One gradient step on the first layer, then ridge regression on fresh data.

    `measure` is a field of `Errors`. The variance of a trial is cut in ways that leave its limit
    alone: both fits see the same data, the step is paired with its mirror image, label noise in
    the fit is averaged over, and the test error is computed, not sampled. For δ, statistics
    whose mean is 0 by symmetry serve as control variates, and a has the entries ±1/√N.
    """

    student: Nonlinearity
    teacher: Nonlinearity
    psi1: float
    psi2: float
    eta: float
    ridge: float
    noise_std: float

    def before(self, measure: str = "risk") -> Simulation:
        trial = functools.partial(self._before, measure)
        return self._simulator(trial, f"the {measure} of a network with random features")

    def after(self, measure: str = "risk") -> Simulation:
        trial = functools.partial(self._after, measure)
        what = f"the {measure} of a network after one gradient step"
        return self._unreachable_step() or self._simulator(trial, what, self._past_step())

    def B1_through_overlap(self) -> Simulation:
        """For a B1 near 0, which has too few right digits in a simulation."""
        reason = "B1 is a small difference, so it is checked through the overlap in it"
        return Indirect(reason, self._implied_overlap)

    def _implied_overlap(self, B1: float) -> tuple[float, Simulation]:
        return (self.teacher.variance - B1) / 2, self.after("overlap")

    def delta(self) -> Simulation:
        what = "the fall in a network's risk over one gradient step"
        least = self._least_for_delta()
        return self._unreachable_step() or self._simulator(self._fall, what, least)

    def network(self, rng: np.random.Generator, d: int) -> Network:
        n, width = count(self.psi1, d, rng), count(self.psi2, d, rng)
        return Network(self.student, self.teacher, d, n, width, self.ridge, self.noise_std)

    def _before(self, measure: str, rng: np.random.Generator, d: int) -> float:
        network = self.network(rng, d)
        data = ReadoutData.drawn(network, rng)
        return getattr(data.errors(network.initial_layers(rng)[0]), measure)

    def _after(self, measure: str, rng: np.random.Generator, d: int) -> float:
        network = self.network(rng, d)
        data, (first, second) = ReadoutData.drawn(network, rng), network.initial_layers(rng)
        step = self._update(network, first, second, network.sample(rng))
        return sum(getattr(data.errors(first + side * step), measure) for side in (1, -1)) / 2

    def _fall(self, rng: np.random.Generator, d: int) -> float:
        fall, *controls = self._fall_and_controls(rng, d)
        return float(fall - _control_weights(self) @ controls)

    def _fall_and_controls(self, rng: np.random.Generator, d: int) -> list[float]:
        network = self.network(rng, d)
        data, sample = ReadoutData.drawn(network, rng), network.sample(rng)
        first, second = network.initial_layers(rng)
        # A neuron moves in proportion to its entry of a, and the few that move far learn higher
        # degrees of the teacher. Entries of one size make this bias of small networks smaller.
        second = np.sign(second) / math.sqrt(network.width)
        step = self._update(network, first, second, sample)
        pull = sample.labels @ sample.inputs / network.n
        # The parts of the pull along and across β*, each less its exact mean.
        along = pull[0] - self.teacher.slope
        across = pull[1:] @ pull[1:] - self._label_variance * (d - 1) / network.n
        return [*data.fall_and_controls(first, second, step, pull), along, across]

    def _update(self, network: Network, first: Array, second: Array, sample: Dataset) -> Array:
        """W1 − W0. A trial averages over W1 and its mirror image in W0.

        The image is the step for −a, but for the sign of the term from the network's own output.
        That term has a norm of order d^(-1/2), so the limit is the same. With the true step for
        −a it would leave a bias of that order, which a fit in 1/d takes for part of the limit.
        """
        return self.eta * math.sqrt(network.width) * network.gradient(first, second, sample)

    def _unreachable_step(self) -> Unreachable | None:
        if math.isinf(self.eta):
            return Unreachable("no network can take an infinite step")
        if self.eta and self.student.has_jump:
            return Unreachable("the student jumps, and a real network's gradient sees no jump")
        return None

    def _simulator(
        self, trial: Callable[..., float], description: str, at_least: float = 0
    ) -> Simulation:
        if math.isinf(self.psi1) or math.isinf(self.psi2):
            return Unreachable("no finite network has an infinite psi1 or psi2")
        sizes = self._sizes(at_least)
        seconds = [self._seconds(d) for d in sizes]
        if seconds[-1] > _SLOWEST_TRIAL:
            return Unreachable(
                f"these parameters show their limit only near d = {sizes[-1]:,}, in networks too "
                "large to train hundreds of times; tk.TwoLayer simulates one size"
            )
        return Simulator(
            trial,
            description.replace("_", " "),
            sizes,
            atol=_ZERO * self._label_variance,
            memory=self._bytes,
            cost=self._seconds,
            max_trials=max(round(_BUDGET / math.sqrt(seconds[0] * seconds[-1])), _LEAST_TRIALS),
        )

    def _sizes(self, at_least: float) -> tuple[int, ...]:
        least = max(self._past_threshold(), self._past_polynomials(_LEARNT), at_least)
        return sizes_for(self.psi1, self.psi2, at_least=least)

    @property
    def _label_variance(self) -> float:
        return self.teacher.variance + self.noise_std**2

    def _past_threshold(self) -> float:
        """The d from which the peak of the risk at the interpolation threshold is resolved."""
        gap = threshold_gap(self.student, 1, self.psi1, self.psi2, self.ridge)
        return _LEAST_GAP / max(gap, 1e-9)

    def _past_polynomials(self, share: float) -> float:
        """The d from which only this share of the d²/2 quadratics, or d³/6 cubics, is learnt."""
        rank = min(self.psi1, self.psi2) if self.student.nonlinear_norm else 0
        return math.sqrt(6 * rank / share) if self.student.parity == -1 else 2 * rank / share

    def _least_for_delta(self) -> float:
        """The step turns the neurons towards β*, so that they learn its polynomials sooner."""
        along = self.eta * self.student.mean_derivative * self.teacher.slope
        alignment = 1 + along**2 / self.psi2  # d times the mean square of a neuron's part along β*.
        return max(self._past_step(), alignment * self._past_polynomials(_LEARNT_FOR_DELTA))

    def _past_step(self) -> float:
        """The d from which the step is small for each neuron, as it is in the limit."""
        signal = self.teacher.slope**2 + self._label_variance / self.psi1
        return (self.eta * self.student.mean_derivative) ** 2 * signal / (self.psi2 * _SMALL_MOVE)

    def _bytes(self, d: int) -> float:
        return trial_bytes(d, self.psi1 * d, self.psi2 * d)

    def _seconds(self, d: int) -> float:
        """A rough cost of a trial: overhead, entrywise work and products of matrices."""
        n, width = self.psi1 * d, self.psi2 * d
        entries = 2 * n * width + width**2 + n * d / 2
        return 2e-3 + 7e-8 * entries + 4e-10 * n * width * (d + min(n, width) / 2)


@cached(64)
def _control_weights(experiment: OneStepExperiment) -> Array:
    """The regression of the fall on its controls, over trials that serve nothing else.

    The controls have mean 0, so no choice of weights can bias a trial. The seed is fixed so
    that every worker finds the same ones.
    """
    rng = np.random.default_rng(_CONTROL_SEED)
    sizes = experiment._sizes(experiment._least_for_delta())
    # The falls of the smallest networks have long tails, which would make the weights erratic.
    d = sizes[0] if sizes[0] >= 2 * _SMALLEST_SIDE else sizes[1]
    draws = np.array([experiment._fall_and_controls(rng, d) for _ in range(_CONTROL_TRIALS)])
    draws -= draws.mean(axis=0)
    scales = np.linalg.norm(draws[:, 1:], axis=0).clip(np.finfo(float).tiny)
    return np.linalg.lstsq(draws[:, 1:] / scales, draws[:, 0], rcond=1e-8)[0] / scales
