"""Convex fits to sampled data, by the alternating direction method of multipliers (ADMM).

The problem is split as f(u) + g(w) with u = Xw (Parikh and Boyd 2014). Each round applies the
proximal maps of f and g, and projects onto that constraint. Several fits run side by side.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from theorykit.errors import ConvergenceError
from theorykit.montecarlo.simulator import Simulator

Array = NDArray[np.floating]
_SIZES, _FITS, _TEST_POINTS = (32, 64, 128), 4, 1_000
_TOLERANCE, _MOST_ROUNDS, _LOOK_EVERY, _ADAPT_UNTIL = 3e-4, 20_000, 10, 1_000
# Stepping past the plain update speeds ADMM up (Eckstein and Bertsekas 1992).
_RELAXATION = 1.6


@dataclass(frozen=True)
class Fits:
    """`prior` and `noise` turn uniform numbers into draws. The others are functions of arrays:

    loss(y, t), loss_prox(y, step, t), penalty_prox(step, w) and labels(z, xi).
    """

    loss: Callable[..., Array]
    loss_prox: Callable[..., Array]
    penalty_prox: Callable[..., Array]
    labels: Callable[..., Array]
    prior: Callable[[Array], Array]
    noise: Callable[[Array], Array]
    strength: float
    psi: float

    def simulator(self, name: str) -> Simulator:
        """The experiment that measures the result of this name."""
        # The smaller of n and d sets the finite-size bias.
        sizes = tuple(math.ceil(size / min(self.psi, 1) ** 0.75) for size in _SIZES)
        return Simulator(
            functools.partial(self.measure, name),
            "the minimiser on sampled data",
            sizes,
            memory=functools.partial(_memory, self.psi),
            max_trials=6_000,
        )

    def measure(self, name: str, rng: np.random.Generator, d: int) -> Array:
        """The result of this name, for each of a few fits in d dimensions."""
        # Rounding n at random keeps the mean of n/d at psi.
        n = max(1, int(self.psi * d + rng.random()))
        # One entry from each stratum of the prior keeps the teacher's norm close to its limit.
        teacher = self.prior((np.arange(d) + rng.random((_FITS, d))) / d)
        inputs, y = self._data(rng, teacher, n)
        w, predictions = self.minimiser(inputs, y)
        if name == "classification_error":
            inputs, y = self._data(rng, teacher, _TEST_POINTS)
            return (np.sign(_times(inputs, w)) != y).mean(axis=1)
        entries = {
            "overlap": lambda: w * teacher,
            "squared_norm": lambda: w**2,
            "estimation_error": lambda: (w - teacher) ** 2,
            "training_loss": lambda: self.loss(y, predictions),
            "support": lambda: w != 0,
        }
        return entries[name]().mean(axis=1)

    def _data(self, rng: np.random.Generator, teacher: Array, n: int) -> tuple[Array, Array]:
        fits, d = teacher.shape
        inputs = rng.standard_normal((fits, n, d)) / math.sqrt(d)
        return inputs, self.labels(_times(inputs, teacher), self.noise(rng.random((fits, n))))

    def minimiser(self, inputs: Array, y: Array) -> tuple[Array, Array]:
        """The weights and their predictions, for a stack of data sets."""
        fits, n, d = inputs.shape
        # With this weight on w, the two parts of the constraint count about equally.
        weight = math.sqrt(n / d)
        transposed = inputs.transpose(0, 2, 1)
        inverse = np.linalg.inv(transposed @ inputs + weight * np.eye(d))
        weights = np.concatenate([np.full(d, weight), np.ones(n)])
        point, dual, step = np.zeros((fits, d + n)), np.zeros((fits, d + n)), np.ones((fits, 1))
        for count in range(1, _MOST_ROUNDS):
            pulled, last = point - dual, point
            w = (
                self.penalty_prox(self.strength * step / weight, pulled[:, :d])
                if self.strength
                else pulled[:, :d]
            )
            near = np.hstack([w, self.loss_prox(y, step, pulled[:, d:])])
            target = _RELAXATION * near + (1 - _RELAXATION) * point + dual
            projected = _times(inverse, weight * target[:, :d] + _times(transposed, target[:, d:]))
            point = np.hstack([projected, _times(inputs, projected)])
            dual = target - point
            if count % _LOOK_EVERY:
                continue
            gap, move, size, pull = (
                np.sqrt(x**2 @ weights) + 1e-12 for x in (near - point, point - last, point, dual)
            )
            infeasible, unsettled = (
                gap / np.maximum(size, pull / 100),
                move / np.minimum(pull + size / 100, size + pull / 100),
            )
            if max(infeasible.max(), unsettled.max()) < _TOLERANCE:
                return w, near[:, d:]
            if count < _ADAPT_UNTIL:
                change = np.clip(np.sqrt(unsettled / infeasible), 1 / 3, 3)[:, None]
                step, dual = step * change, dual * change
        raise ConvergenceError("The minimiser of a sampled problem was not reached.")


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[:, :, None])[:, :, 0]


def _memory(psi: float, d: int) -> float:
    return 8.0 * _FITS * d * (3 * d + 2 * psi * d + _TEST_POINTS)
