"""The limit of means at several sizes d, whose bias is a series in x = d**-order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from theorykit.montecarlo.sample import Floats

# At the smallest size, each term of the bias is expected to be about this share of the one before.
_NEXT_TERM = 0.2
_POOR_FIT = 0.005
_POWERS = np.arange(4)
_OTHER_ORDERS = np.geomspace(1 / 8, 4, 241)


@dataclass(frozen=True)
class Fit:
    """A limit, which is `weights @ means`, with the errors that it has beside the means' noise.

    `stderr` includes a standard deviation for the terms of the bias that the data cannot fix.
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
    """The fit to all sizes, or if that is poor, the sharpest one without some of the smallest."""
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
        # Scatter that no power explains is noise that the error bars have missed.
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
