"""A float64 scan of τ over all scales of κ, to find every local minimum (valley).

x and κ lie on geometric grids of one ratio, so all products κx lie on a third, and the smoothed
student is evaluated only there.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from theorykit.errors import ConvergenceError
from theorykit.formulas.number_types import Array
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.gaussian.tau.problem import TauProblem
from theorykit.means.mean import mean
from theorykit.numerics.evaluate import evalf

_STEP = 0.004
_X_RANGE = (1e-10, 38.0)
_KAPPA_RANGE = (1e-4, 1e7)
# The survey starts this far below the κ at which the student's change equals the teacher's size.
_BELOW_ITS_SCALE, _SMALLEST_KAPPA = 1e-3, 1e-60
_KAPPA_STRIDE = 3
# The survey's own error, as a share of τ: valleys this close to the deepest are all examined.
MARGIN = 0.03
_NOISE = 1e-9
# If the teacher is smaller than this fraction of the student, rounding errors hide it.
_RESOLVED = 1e-11
_NEAR, _GAUSSIAN_REACH, _CELLS_PER_UNIT, _FAR_NODES = 30, 9, 4096, 24


@dataclass(frozen=True)
class Scan:
    """τ at rising values of κ, of both signs."""

    kappa: Array
    tau: Array

    def valleys(self) -> list[tuple[int, int, int]]:
        """Indices (left wall, floor, right wall) of each local minimum, the deepest first."""
        from scipy.signal import find_peaks

        depth = -np.log(np.clip(self.tau, 1e-300, 1e300))
        valleys = []
        for floor in find_peaks(depth, prominence=_NOISE)[0]:
            walls = np.flatnonzero(depth < depth[floor] - _NOISE / 2)
            valleys.append((walls[walls < floor][-1], floor, walls[walls > floor][0]))
        return sorted(valleys, key=lambda valley: self.tau[valley[1]])

    def lowest_in(self, valley: tuple[int, int, int]) -> float:
        """A low estimate of the minimum, which may lie well below the nearest grid point."""
        left, floor, right = self.tau[list(valley)]
        return float(floor - (left + right - 2 * floor) / 4) * (1 - MARGIN)


def survey(problem: TauProblem) -> Scan:
    """τ for |κ| from 1e-4 or less to 1e7, in steps of about 1%."""
    kappas = _least_kappa(problem), _KAPPA_RANGE[1]
    x_count, kappa_count = (int(np.log(b / a) / _STEP) for a, b in (_X_RANGE, kappas))
    ladder = np.exp(_STEP * np.arange(x_count + kappa_count))
    x, products = _X_RANGE[0] * ladder[:x_count], _X_RANGE[0] * kappas[0] * ladder
    weights = _STEP * x * np.exp(-x * x / 2) / np.sqrt(2 * np.pi)
    targets = NumpyForm(problem.teacher, ["z"])([x, -x])
    fits = _smoothed(problem, np.array([products, -products]))
    _require_resolved(targets, weights, x)
    shifts = range(0, kappa_count, _KAPPA_STRIDE)

    def taus(oriented: Array) -> list[float]:
        return [((targets - oriented[:, i : i + x_count]) ** 2 @ weights).sum() for i in shifts]

    with np.errstate(all="ignore"):
        tau = np.nan_to_num(taus(fits[::-1])[::-1] + taus(fits), nan=np.inf, posinf=np.inf)
    sizes = kappas[0] * ladder[shifts]
    return Scan(np.concatenate([-sizes[::-1], sizes]), tau)


def _least_kappa(problem: TauProblem) -> float:
    """A κ below which G(κx) varies little compared with the teacher, so τ has no minimum there."""
    x, weights = np.polynomial.hermite_e.hermegauss(_FAR_NODES)
    weights = weights / weights.sum()
    size = math.sqrt(float(evalf(mean(problem.teacher**2), 3)))
    kappas = _KAPPA_RANGE[0] / 10.0 ** np.arange(1 + math.log10(_KAPPA_RANGE[0] / _SMALLEST_KAPPA))
    fits = _smoothed(problem, np.append(np.outer(kappas, x), 0))
    moves = np.sqrt((fits[:-1].reshape(-1, len(x)) - fits[-1]) ** 2 @ weights)
    is_still = moves <= _BELOW_ITS_SCALE * size
    if is_still[0] or not size:
        return _KAPPA_RANGE[0]
    if size < _RESOLVED * math.sqrt(float(evalf(mean(problem.student**2), 3))):
        raise ConvergenceError(
            "The teacher is too small beside the student for the search to resolve the best "
            "kappa. Rescale it, or pass standardize=True."
        )
    return float(kappas[np.argmax(is_still)] if is_still.any() else _KAPPA_RANGE[0])


def _smoothed(problem: TauProblem, points: Array) -> Array:
    """G at the points, to the few digits that a survey needs."""
    if problem.is_smoothed_in_closed_form:
        return NumpyForm(problem.smoothed, ["z"])(points)
    student, spread = NumpyForm(problem.student, ["z"]), float(problem.kept)
    nodes, weights = np.polynomial.hermite_e.hermegauss(_FAR_NODES)
    with np.errstate(all="ignore"):
        values = student(points[..., None] + spread * nodes) @ (weights / weights.sum())
    near = abs(points) < _NEAR * spread
    values[near] = _blurred(lambda y: student(spread * y))(points[near] / spread)
    return values


def _blurred(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """y ↦ E function(y + ξ) for |y| < _NEAR, on a grid fine enough for kinks and jumps."""
    from scipy.interpolate import CubicSpline

    cell, reach = 1 / _CELLS_PER_UNIT, _NEAR + _GAUSSIAN_REACH
    values = function(np.arange(-reach, reach, cell) + cell / 2)
    kernel = np.exp(-((np.arange(-_GAUSSIAN_REACH, _GAUSSIAN_REACH, cell) + cell / 2) ** 2) / 2)
    windows = np.lib.stride_tricks.sliding_window_view(values, len(kernel))[:: _CELLS_PER_UNIT // 8]
    blurred = np.nan_to_num([window @ kernel for window in windows]) / kernel.sum()
    return CubicSpline(np.linspace(-_NEAR, _NEAR, len(blurred)), blurred)


def _require_resolved(targets: Array, weights: Array, x: Array) -> None:
    """Refuse a teacher that varies on so fine a scale that the best κ may lie beyond the scan."""
    innermost = targets[:, x < 1 / _KAPPA_RANGE[1]]
    if np.ptp(innermost, axis=1).max() > 0.1 * np.sqrt((targets**2 @ weights).sum()):
        raise ConvergenceError(
            "The teacher varies on a scale below 1e-7, so the best kappa may lie beyond the "
            "range searched. Rescale the teacher."
        )
