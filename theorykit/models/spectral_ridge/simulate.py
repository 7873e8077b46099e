"""One real ridge regression on Gaussian features with given variances."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from theorykit.simulators.nonlinearity import Array
from theorykit.simulators.regression import count, ridge_fit

# Each set of features is fitted to this many draws of the noise, which costs little more than one.
_NOISES = 8


@dataclass(frozen=True, eq=False)
class SampledRidge:
    """A trial, whose value is the excess risk on a new sample.

    Features past the last are too weak to be learned. They add the sum of their variances to the
    Gram matrix, and their `unseen` signal to the labels' noise and to the risk.
    """

    eigenvalues: Array
    signal: Array
    n: float
    ridge: float
    noise_std: float
    unseen: float = 0.0

    def __call__(self, rng: np.random.Generator) -> float:
        scales, target = np.sqrt(self.eigenvalues), np.sqrt(self.signal)
        normal = rng.standard_normal((count(self.n, 1, rng), len(scales)))
        noise = rng.standard_normal((len(normal), _NOISES))
        labels = (normal @ target)[:, None] + math.sqrt(self.noise_std**2 + self.unseen) * noise
        fits = ridge_fit(normal * scales, labels, self.ridge).T
        return float(np.sum((scales * fits - target) ** 2)) / _NOISES + self.unseen

    def memory(self, _: int) -> float:
        return 8 * 3 * self.n * len(self.eigenvalues)
