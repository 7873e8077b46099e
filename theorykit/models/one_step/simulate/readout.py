"""The ridge fit of a network's second layer, and its errors averaged over the label noise."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from theorykit.models.one_step.simulate.network import Network, Population
from theorykit.simulators.nonlinearity import Array
from theorykit.simulators.regression import ridge_fit

_NOISE_DRAWS = 24
_AXES = 32  # The coordinates with which the teacher's direction is compared.


class Errors(NamedTuple):
    """Of one ridge fit, averaged over the noise in its labels."""

    risk: float
    bias: float
    variance: float
    training_error: float
    overlap: float  # E f̂ f*, for the fit f̂ to labels without noise.
    B1: float
    B2: float


@dataclass(frozen=True)
class ReadoutData:
    """The data of a ridge fit. The fit is linear in the labels, so each part of them is a column.

    An input x is as likely as −x. For an odd or even student the exchange changes nothing in the
    fit but the sign of one part of that target, `flipping`; the other part is `steady`. The errors
    depend on that sign, and on the label noise, only through their variances. So each is averaged
    over the columns of `signs`, whose entries are ±1.
    """

    network: Network
    inputs: Array
    steady: Array
    flipping: Array
    signs: Array

    @classmethod
    def drawn(cls, network: Network, rng: np.random.Generator) -> ReadoutData:
        inputs, targets, _ = network.sample(rng)
        parity = network.student.parity
        mirrored = parity * network.teacher(-inputs[:, 0]) if parity else targets
        signs = 2.0 * rng.integers(2, size=(network.n, _NOISE_DRAWS), dtype=bool) - 1
        return cls(network, inputs, (targets + mirrored) / 2, (targets - mirrored) / 2, signs)

    def errors(self, first: Array) -> Errors:
        network = self.network
        features, population = network.features(first, self.inputs), network.population(first)
        random = [self.flipping[:, None] * self.signs, network.noise_std * self.signs]
        labels = np.column_stack([self.steady, *random])
        readouts = ridge_fit(features, labels, network.penalty)
        from_signs, variance = population.energy(readouts[:, 1:]).reshape(2, -1).mean(axis=1)
        bias = population.risk(readouts[:, 0]) + from_signs
        residuals = np.mean((features @ readouts - labels) ** 2, axis=0)
        training_error = residuals[0] + residuals[1:].sum() / _NOISE_DRAWS
        overlap = float(population.overlap @ readouts[:, 0])
        B1 = population.teacher_energy - 2 * overlap
        return Errors(bias + variance, bias, variance, training_error, overlap, B1, bias - B1)

    def fall_and_controls(
        self, first: Array, second: Array, step: Array, pull: Array
    ) -> list[float]:
        """The fall in risk from W0 to W0 ± step, then statistics of the first fit with mean 0.

        `pull` is Xᵀy/n of the data that made the step.
        """
        network = self.network
        spread = np.hypot(self.flipping, network.noise_std)
        labels = np.column_stack([self.steady, spread[:, None] * self.signs])
        start, move = self.inputs @ first, self.inputs @ step

        def fit(preactivations: Array, labels: Array) -> Array:
            return ridge_fit(network.activate(preactivations), labels, network.penalty)

        # These linear functions of x are fitted too: some axes, and the pull across β*.
        directions = np.column_stack([np.eye(network.d, min(_AXES, network.d)), [0, *pull[1:]]])
        together = fit(start, np.column_stack([labels, self.inputs @ directions]))
        readouts, linear = np.split(together, [labels.shape[1]], axis=1)
        before = _risk(network.population(first), readouts)
        above = _risk(network.population(first + step), fit(start + move, labels))
        below = _risk(network.population(first - step), fit(start - move, labels))
        # The controls are scaled so that their best weights hardly depend on d.
        linear = linear / math.sqrt(network.width)
        missed = directions - network.student.slope * first @ linear
        return [
            before - (above + below) / 2,
            *_luck_of_direction(linear),
            *_luck_of_direction(missed),
            *(_luck_of_second_layer(second, part) for part in (readouts[:, 1:], linear, first.T)),
        ]


def _risk(population: Population, readouts: Array) -> float:
    """The first column fits the steady part of the labels, and the others the random part."""
    return population.risk(readouts[:, 0]) + float(population.energy(readouts[:, 1:]).mean())


def _luck_of_direction(columns: Array) -> list[float]:
    """How much longer the column of x_1 is than that of the average axis, and its product with
    the last column, which belongs to a direction across x_1.

    No axis is special to W0 or to the inputs, and neither is its sign, so both have mean 0.
    """
    squares = np.sum(columns[:, :-1] ** 2, axis=0)
    return [squares[0] - squares.mean(), float(columns[:, 0] @ columns[:, -1])]


def _luck_of_second_layer(second: Array, columns: Array) -> float:
    """By what share the columns lie more along a than along a typical vector of signs.

    They are independent of a, so this has mean 0.
    """
    typical = float(np.sum(columns**2)) / len(second)
    return float(np.sum((second @ columns) ** 2)) / typical - 1 if typical else 0.0
