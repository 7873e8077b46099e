"""One ridge regression at every penalty at once, through the eigenvectors of its Gram matrix."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from theorykit.models.one_step.simulate.network import Population
from theorykit.simulators.nonlinearity import Array

# An eigenvalue below this share of the largest is rounding, and stands for 0.
RANK_TOLERANCE = 1e-13
_SEARCHED = np.geomspace(1e-9, 1e6, 76)  # Penalties, in units of the mean eigenvalue.


@dataclass(frozen=True)
class RidgePath:
    """The fit is Σ_i f_i(x) <u_i, y>/(e_i + penalty), over the Gram matrix's eigenpairs (e_i, u_i).

    `targets` holds <u_i, y> for labels without noise, and `population` the moments of the f_i.
    The noise in the labels is averaged over exactly.
    """

    eigenvalues: Array
    targets: Array
    population: Population
    noise_std: float

    @classmethod
    def of_features(
        cls, features: Array, targets: Array, population: Population, noise_std: float
    ) -> RidgePath:
        """For a linear fit to `features`, whose moments on a test input are `population`."""
        left, values, right = np.linalg.svd(features, full_matrices=False)
        kept = values**2 > RANK_TOLERANCE * values[0] ** 2
        basis = right[kept].T * values[kept]
        moments = basis.T @ population.covariance @ basis, population.overlap @ basis
        rotated = Population(*moments, population.teacher_energy)
        return cls(values[kept] ** 2, targets @ left[:, kept], rotated, noise_std)

    @classmethod
    def of_kernel(
        cls, gram: Array, targets: Array, cross: Array, test_targets: Array, noise_std: float
    ) -> RidgePath:
        """For a kernel fit; `cross` has a row of kernel values for each test input."""
        values, vectors = np.linalg.eigh(gram)
        kept = values > RANK_TOLERANCE * values[-1]
        basis, tests = cross @ vectors[:, kept], len(test_targets)
        moments = basis.T @ basis, test_targets @ basis, test_targets @ test_targets
        sampled = Population(*(moment / tests for moment in moments))
        return cls(values[kept], targets @ vectors[:, kept], sampled, noise_std)

    def bias(self, penalty: float) -> float:
        return self.population.risk(self.targets / (self.eigenvalues + penalty))

    def variance(self, penalty: float) -> float:
        gains = np.diagonal(self.population.covariance) / (self.eigenvalues + penalty) ** 2
        return float(self.noise_std**2 * gains.sum())

    def risk(self, penalty: float) -> float:
        return self.bias(penalty) + self.variance(penalty)

    def best_penalty(self) -> float:
        from scipy.optimize import minimize_scalar

        grid = np.append(0, self.eigenvalues.mean() * _SEARCHED)
        best = int(np.argmin([self.risk(penalty) for penalty in grid]))
        if best in (0, len(grid) - 1):
            return float(grid[best])
        bounds, options = grid[[best - 1, best + 1]], {"xatol": 1e-4 * grid[best]}
        return float(minimize_scalar(self.risk, bounds=bounds, options=options).x)
