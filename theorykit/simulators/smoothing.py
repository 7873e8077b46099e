"""Samples of how well a neuron, averaged over its noise, fits a teacher."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from theorykit.montecarlo.simulator import Simulation, Simulator, Unreachable
from theorykit.simulators.nonlinearity import Nonlinearity

_KAPPAS_TRIED = np.geomspace(0.02, 200, 40)
# Stands in for κ = ±∞: the neuron is then a step for all but a billionth of the inputs.
_SATURATING = 1e9


def _stratified_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> Any:
    """Along the last axis, one draw from each of equally likely slices, in mirrored pairs."""
    from scipy.special import ndtri

    half = shape[-1] // 2
    lower = ndtri((np.arange(half) + 1 - rng.random((*shape[:-1], half))) / (2 * half))
    return np.concatenate([lower, -lower], axis=-1)


@dataclass(frozen=True)
class SmoothedFit:
    """The mean square of teacher(x) − E_ξ student(κx + spread·ξ), for standard normal x and ξ.

    Both functions centre themselves. If `is_standardized`, they are also scaled to variance 1.
    """

    student: Nonlinearity
    teacher: Nonlinearity
    spread: float
    is_standardized: bool = False

    def error_at(self, kappa: float) -> Simulation:
        """Of the mean square at `kappa`."""
        trial = functools.partial(self._error, float(np.clip(kappa, -_SATURATING, _SATURATING)))
        return Simulator(trial, "samples of the teacher and the averaged neuron", max_trials=20_000)

    def best_kappa(self, *, is_finite: bool) -> Simulation:
        """Of the κ that makes the sampled mean square least."""
        if not is_finite:
            return Unreachable("no sample can place a minimum at infinity; check tau there instead")
        description = "the minimiser of a sampled tau"
        return Simulator(self._minimiser, description, tolerance=0.05, max_trials=400, pilot=32)

    def _sampled_error(self, rng: np.random.Generator, size: int) -> Callable[[float], float]:
        x = _stratified_normal(rng, (size,))
        noise = self.spread * _stratified_normal(rng, (2, size, 32))
        student_scale, teacher_scale = (
            f.variance**0.5 if self.is_standardized else 1 for f in (self.student, self.teacher)
        )
        targets = self.teacher(x) / teacher_scale

        def error(kappa: float) -> float:
            # Two independent averages, since the square of one would be biased by its variance.
            fits = self.student(kappa * x[:, None] + noise).mean(axis=-1) / student_scale
            first, second = targets - fits
            return float(first @ second) / size

        return error

    def _error(self, kappa: float, rng: np.random.Generator) -> float:
        return self._sampled_error(rng, 128)(kappa)

    def _minimiser(self, rng: np.random.Generator) -> float:
        from scipy.optimize import minimize_scalar

        error = self._sampled_error(rng, 256)
        kappas = np.concatenate([-_KAPPAS_TRIED[::-1], [0], _KAPPAS_TRIED])
        with np.errstate(all="ignore"):
            best = int(np.nanargmin([error(kappa) for kappa in kappas]))
        bounds = kappas[max(best - 1, 0)], kappas[min(best + 1, len(kappas) - 1)]
        kappa = float(minimize_scalar(error, bounds=bounds, method="bounded").x)
        return abs(kappa) if self._has_even_side() else kappa

    def _has_even_side(self) -> bool:
        """Then ±κ tie, and the positive one is meant."""
        x = np.linspace(0.1, 4, 40)
        return any(np.allclose(f(x), f(-x)) for f in (self.student, self.teacher))
