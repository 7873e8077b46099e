"""From draws to a number with its standard error: at one size d, or in the limit of large d."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from theorykit.display.console import printable
from theorykit.display.latex import as_in_notebook
from theorykit.display.numbers import counted, plus_minus
from theorykit.errors import SuggestsAttributes

Floats = NDArray[np.float64]

# The tail index is estimated from the 100 most extreme draws, once there are at least 4,000.
_EXTREMES, LEAST_FOR_TAIL = 100, 4000
_ROUNDING = 1e-14
# At the smallest size, each term of the bias is expected to be about this share of the one before.
_NEXT_TERM = 0.2
_POOR_FIT = 0.005
_POWERS = np.arange(4)
_OTHER_ORDERS = np.geomspace(1 / 8, 4, 241)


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
        """The degrees of freedom of the variance estimate, which heavy tails reduce."""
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


@dataclass(frozen=True, repr=False)
class Estimate(SuggestsAttributes):
    """The mean of independent trials, with its standard error.

    Attributes
    ----------
    mean : float
        The average over the trials. ``float(estimate)`` gives it too.
    stderr : float
        The trials' standard deviation over √trials; NaN for a single trial.
    trials : int
        How many there were.

    Examples
    --------
    >>> tk.Estimate(mean=0.046981, stderr=0.00083, trials=40)
    0.0470 ± 0.0008 (40 trials)
    """

    mean: float
    stderr: float
    trials: int

    def __float__(self) -> float:
        return float(self.mean)

    @printable
    def __repr__(self) -> str:
        return f"{plus_minus(self.mean, self.stderr)} ({counted(self.trials, 'trial')})"

    def _repr_latex_(self) -> str:
        shown = plus_minus(self.mean, self.stderr).latex()
        return rf"$\displaystyle {shown} \quad \text{{({counted(self.trials, 'trial')})}}$"

    _latex = as_in_notebook


def estimate_of(draws: ArrayLike) -> Estimate:
    """The mean of independent draws."""
    sample = Sample.of(np.asarray(draws, dtype=float).ravel())
    return Estimate(sample.mean, sample.stderr, sample.count)


@dataclass(frozen=True)
class Fit:
    """The extrapolated limit, which is `weights @ means`, and its errors.

    `stderr` includes a standard deviation for the bias terms that the data leave undetermined.
    `misfit` is how far the limit moves if the order is fitted too; it is 0 for a good fit.
    """

    limit: float
    weights: Floats
    stderr: float
    misfit: float = 0.0
    best_order: float | None = None
    dropped: int = 0
    polynomial: tuple[float, ...] = ()


def extrapolate(sizes: Sequence[int], order: float, means: Floats, errors: Floats) -> Fit:
    """The fit to all sizes, or if that is poor, the most precise fit that drops small sizes."""
    unit = float(errors.max()) or 1.0
    y, noise = means / unit, np.maximum(errors / unit, 1e-6)
    x = (sizes[0] / np.array(sizes, dtype=float)) ** order
    fits = [_fit(x, y, noise, 0, unit)]
    while fits[-1].misfit and len(sizes) - len(fits) >= 3:
        fits.append(_fit(x, y, noise, len(fits), unit))
    return min(fits, key=lambda fit: 3 * fit.stderr + fit.misfit)


def fits_slower_bias(
    limit: float, sizes: Sequence[int], order: float, means: Floats, errors: Floats
) -> bool:
    """Whether the means could as well tend to `limit`, with a bias of half the order."""
    if not errors.all():
        return False
    shape = (sizes[0] / np.array(sizes, dtype=float)) ** (order / 2) * (errors.max() / errors)
    gaps = (means - limit) / errors
    left = gaps - shape * (shape @ gaps) / (shape @ shape)
    return not _is_poor(float(left @ left), len(sizes) - 1)


def _fit(x: Floats, y: Floats, noise: Floats, dropped: int, unit: float) -> Fit:
    start = x[dropped]
    x, y, noise = x[dropped:] / start, y[dropped:], noise[dropped:]
    _, slope, chi_square = _lines(x[None], y, noise)
    is_poor = len(x) > 2 and _is_poor(chi_square[0], len(x) - 2)
    second = _NEXT_TERM * abs(slope[0])
    if is_poor:
        second = max(second, abs(np.polyfit(x, y, 2, w=1 / noise)[0]))
    # Least squares in which the higher terms are held near 0 by their expected sizes.
    scales = np.array([1, 1, second, _NEXT_TERM * second])
    design = np.vstack([x[:, None] ** _POWERS * scales / noise[:, None], np.eye(4)[2:]])
    lengths = np.linalg.norm(design, axis=0)
    solution = np.linalg.pinv(design / lengths) / lengths[:, None]
    coefficients = scales * (solution[:, : len(x)] @ ((y - y[-1]) / noise))
    coefficients[0] += y[-1]
    misfit, best_order = 0.0, None
    if is_poor:
        limits, _, chi_squares = _lines(x ** _OTHER_ORDERS[:, None], y, noise)
        best = int(chi_squares.argmin())
        misfit = max(abs(limits[best] - coefficients[0]), math.ulp(1.0))
        best_order = float(_OTHER_ORDERS[best])
        # If even the best order fits poorly, the error bars are too small, so add the excess.
        excess = max(chi_squares[best] / max(len(x) - 3, 1) - 1, 0)
        misfit += math.sqrt(excess) * float(np.linalg.norm(solution[0, : len(x)]))
    return Fit(
        limit=unit * float(coefficients[0]),
        weights=np.concatenate([np.zeros(dropped), solution[0, : len(x)] / noise]),
        stderr=unit * float(np.linalg.norm(solution[0])),
        misfit=unit * float(misfit),
        best_order=best_order,
        dropped=dropped,
        polynomial=tuple(unit * coefficients / start**_POWERS),
    )


def _lines(x: Floats, y: Floats, noise: Floats) -> tuple[Floats, Floats, Floats]:
    """The intercept, slope and χ² of the weighted line through y, for each row of x."""
    weights = noise**-2.0
    x_mean, y_mean = x @ weights / weights.sum(), y @ weights / weights.sum()
    dx, dy = x - x_mean[:, None], y - y_mean
    slope = dx @ (weights * dy) / (dx**2 @ weights)
    return y_mean - slope * x_mean, slope, (dy - slope[:, None] * dx) ** 2 @ weights


def _is_poor(chi_square: float, freedom: int) -> bool:
    from scipy.special import chdtrc

    return bool(chdtrc(freedom, chi_square) < _POOR_FIT)
