"""What is kept of any number of draws, in constant memory."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# The tail index is read from this many of the most extreme draws, if they are a small share.
_EXTREMES, LEAST_FOR_TAIL = 100, 4000
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Sample:
    """Sums of the powers 0 to 4 of (draw - origin) / unit, and the extreme draws.

    Working in units of the draws' own spread keeps fourth powers within the range of a float.
    """

    origin: float = 0.0
    unit: float = 0.0
    sums: Floats = field(default_factory=lambda: np.zeros(5))
    extremes: Floats = field(default_factory=lambda: np.zeros(0))

    @staticmethod
    def of(draws: Floats) -> Sample:
        return Sample().extended(draws)

    def extended(self, draws: Floats) -> Sample:
        """The sample with these draws too."""
        if not len(draws):
            return self
        with np.errstate(all="ignore"):
            origin = (
                self.origin
                if self.count
                else float(np.sort(draws[:255])[min(len(draws), 255) // 2])
            )
            offsets = draws - origin
            distances = np.concatenate([self.extremes, np.abs(offsets)])
            if len(distances) > _EXTREMES:
                distances = np.partition(distances, -_EXTREMES)[-_EXTREMES:].copy()
            unit = float(distances.max())
            x, shrink = (offsets / unit, self.unit / unit) if unit else (offsets, 1.0)
            square = x * x
            new = [len(x), x.sum(), square.sum(), (square * x).sum(), (square * square).sum()]
            return Sample(origin, unit, self.sums * shrink ** np.arange(5) + new, distances)

    @cached_property
    def count(self) -> int:
        return int(self.sums[0])

    @property
    def mean(self) -> float:
        return (
            self.origin + self.unit * float(self.sums[1] / self.count) if self.count else math.nan
        )

    @cached_property
    def _central_moments(self) -> tuple[float, float, float]:
        _, a, b, c, d = (self.sums / self.count).tolist()
        return max(b - a * a, 0), c - 3 * a * b + 2 * a**3, d - 4 * a * c + 6 * a * a * b - 3 * a**4

    @property
    def spread(self) -> float:
        """The standard deviation of one draw."""
        if self.count < 2:
            return math.nan
        return self.unit * math.sqrt(self._central_moments[0] * self.count / (self.count - 1))

    @property
    def stderr(self) -> float:
        return self.spread / math.sqrt(max(self.count, 1))

    @property
    def is_constant(self) -> bool:
        """Whether the draws differ by rounding at most."""
        return self.unit <= _ROUNDING * abs(self.origin)

    @property
    def skewness(self) -> float:
        """The skewness of the mean, which falls like 1/√count."""
        if self.is_constant:
            return 0.0
        second, third, _ = self._central_moments
        return third / second**1.5 / math.sqrt(self.count)

    @property
    def freedom(self) -> float:
        """The number of Gaussian draws that would fix the variance as well as these do."""
        if self.is_constant:
            return math.inf
        second, _, fourth = self._central_moments
        return (self.count - 1) * 2 / max(fourth / second**2 - 1, 2)

    @property
    def tail_index(self) -> float:
        """Hill's estimate of α in P(|draw| > t) ~ t^-α. The variance is infinite for α ≤ 2."""
        if self.count < LEAST_FOR_TAIL or self.is_constant or not self.extremes.min():
            return math.inf
        logarithms = np.log(self.extremes)
        excess = float(logarithms.mean() - logarithms.min())
        return 1 / excess if excess > 0 else math.inf
