"""The eigenvalues of ΦΦᵀ, for the features Φ = σ(XW)/√N of a real network."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import numpy as np

from theorykit.models.one_step.simulate.network import trial_bytes
from theorykit.models.one_step.simulate.network_limits import sizes_for
from theorykit.models.one_step.simulate.network_traces import EDGE_ORDER
from theorykit.models.one_step.simulate.ridge_path import RANK_TOLERANCE
from theorykit.montecarlo.running import require_memory
from theorykit.montecarlo.simulator import Simulation, Simulator, Unreachable
from theorykit.simulators.nonlinearity import Array, Nonlinearity
from theorykit.simulators.regression import count

_SMALLEST_FOR_EDGES, _SMALLEST_FOR_RANK = 64, 8
_MOST_WORK = 1e11  # Multiplications in one trial: some seconds.


@dataclass(frozen=True)
class ConjugateKernel:
    student: Nonlinearity
    psi1: float
    psi2: float

    def sample(self, rng: np.random.Generator, longest_side: int) -> Array:
        """All n eigenvalues of one kernel."""
        d = max(round(longest_side / max(1, self.psi1, self.psi2)), 1)
        require_memory(self._bytes(d), f"a kernel in {d} dimensions")
        return self._eigenvalues(rng, d)

    def edge(self, index: int, edges: int) -> Simulation:
        """Positive edge number `index`, from below, of `edges`. Three or more enclose a gap."""
        trial = functools.partial(self._edge, edges - 1 - index, edges > 2)
        # The lowest edge sinks unless the d²/2 quadratics far outnumber the kernel's rank.
        is_lowest = index == 0 and edges > 1 and self.student.nonlinear_norm
        least = _SMALLEST_FOR_EDGES * min(self.psi1, self.psi2) if is_lowest else 0
        sizes = sizes_for(self.psi1, self.psi2, smallest=_SMALLEST_FOR_EDGES, at_least=least)
        if sizes[-1] ** 3 * self.psi1 * self.psi2 * (1 + min(self.psi1, self.psi2)) > _MOST_WORK:
            return Unreachable(
                f"this edge shows its limit only near d = {sizes[-1]:,}, in kernels too large to "
                "diagonalise hundreds of times; plot() draws one"
            )
        what = "an extreme eigenvalue of the conjugate kernel"
        return Simulator(trial, what, sizes, EDGE_ORDER, memory=self._bytes)

    def null_share(self) -> Simulator:
        sizes = sizes_for(self.psi1, self.psi2, smallest=_SMALLEST_FOR_RANK)
        what = "the share of the kernel's eigenvalues at 0"
        return Simulator(self._null_share, what, sizes, memory=self._bytes)

    def _bytes(self, d: int) -> float:
        return trial_bytes(d, self.psi1 * d, self.psi2 * d)

    def _eigenvalues(self, rng: np.random.Generator, d: int) -> Array:
        """Falling. Rows and columns are centred, which leaves the limiting law as it is and
        removes the one or two outliers that come from the student's even part."""
        n, width = count(self.psi1, d, rng), count(self.psi2, d, rng)
        preactivations = rng.standard_normal((n, d)) @ rng.standard_normal((d, width))
        features = self.student(preactivations / math.sqrt(d)) / math.sqrt(width)
        features -= features.mean(axis=0)
        features -= features.mean(axis=1, keepdims=True)
        values = np.linalg.eigvalsh(features @ features.T if n < width else features.T @ features)
        values = values[values > RANK_TOLERANCE * values[-1]][::-1]
        return np.pad(values, (0, n - len(values)))

    def _edge(self, from_top: int, has_gap: bool, rng: np.random.Generator, d: int) -> float:
        """Above a gap lie the d eigenvalues of the features' linear part."""
        values = self._eigenvalues(rng, d)
        last = np.count_nonzero(values) - 1
        return float(values[((0, d - 1, d, last) if has_gap else (0, last))[from_top]])

    def _null_share(self, rng: np.random.Generator, d: int) -> float:
        return float(np.mean(self._eigenvalues(rng, d) == 0))
