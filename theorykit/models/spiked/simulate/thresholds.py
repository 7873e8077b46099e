"""The exponent β at which learning sets in, measured from the spikes that suffice as d grows.

Each trial finds, at two dimensions, the spike variance 1 + θ at which learning is half done. If
that grows like d^β, a spike with a larger exponent ends up far above it, and one with a smaller
exponent far below. The link is one Hermite polynomial, and no trial knows the threshold.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from theorykit.models.spiked.simulate.data import Array, spike_grid
from theorykit.simulators.nonlinearity import hermite_values

KERNEL_SIZES, NETWORK_SIZES = (10**18, 10**22), (10**10, 10**12)
_KERNEL_PSI, _BINS = 1e-4, 2_000
_NEURON_BIAS, _GRID_POINTS = 0.5, 20_000


def kernel_exponent(degree: int, rng: np.random.Generator) -> float:
    """From the spikes at which kernel ridge regression on h_degree has the risk ½."""
    return _exponent(KERNEL_SIZES, [_kernel_excess(degree, d, rng) for d in KERNEL_SIZES])


def network_exponent(degree: int, rng: np.random.Generator) -> float:
    """From the spikes at which a ReLU neuron's gradient on h_degree is half signal, half noise."""
    return _exponent(NETWORK_SIZES, [_gradient_excess(degree, d, rng) for d in NETWORK_SIZES])


def _exponent(sizes: tuple[int, int], excesses: list[Callable[[float], float]]) -> float:
    """The slope in log d of the log variance at which each excess falls through 0."""
    from scipy.optimize import brentq

    def crossing(d: int, excess: Callable[[float], float]) -> float:
        high = math.log(d)
        if excess(d) >= 0:
            return high
        while excess(math.exp(high - 2)) < 0:
            high -= 2
        return float(brentq(lambda x: excess(math.exp(x)), high - 2, high, xtol=1e-4))

    small, large = map(crossing, sizes, excesses)
    return (large - small) / math.log(sizes[1] / sizes[0])


def _hermite(degree: int, z: Array) -> Array:
    return list(hermite_values(z, degree))[-1]


def _kernel_excess(degree: int, d: int, rng: np.random.Generator) -> Callable[[float], float]:
    """The risk less ½, as a function of 1 + θ on one training set, for g(t) = (1 + t)^degree.

    Dense kernels of a few thousand rows are too far from the limit. So n/d is small here, and the
    inputs are taken to be orthogonal off the spike. The Gram matrix is then a diagonal one plus
    one of low rank, and the fit needs only the number of samples in each bin along the spike.
    """
    z, weights = spike_grid(lambda z: _hermite(degree, z), _BINS, rng.random())
    counts, y = rng.poisson(_KERNEL_PSI * d * weights), _hermite(degree, z)
    powers, monomials = np.arange(degree + 1), np.vander(z, degree + 1, increasing=True)
    binomials = np.array([math.comb(degree, j) for j in powers])

    def excess(variance: float) -> float:
        along = variance / d * z**2
        weighted = monomials.T * counts / ((2 + along) ** degree - (1 + along) ** degree)
        prior = np.diag((d / variance) ** powers / binomials)
        fit = monomials @ np.linalg.solve(weighted @ monomials + prior, weighted @ y)
        return float(weights @ (fit - y) ** 2) - 0.5

    return excess


def _gradient_excess(degree: int, d: int, rng: np.random.Generator) -> Callable[[float], float]:
    """The squared norm of the gradient's noise less that of its signal, as a function of 1 + θ.

    There are n = d samples, and the neuron has the typical overlap 1/√d. Only the coordinates z
    along the spike and ξ along the neuron decide whether it is on. Each is on a shifted grid.
    """
    z, weights = spike_grid(lambda z: _hermite(degree, z), _GRID_POINTS, rng.random())
    xi, shares = spike_grid(np.ones_like, _GRID_POINTS, rng.random())
    above, y = np.cumsum(shares[::-1])[::-1] - shares / 2, _hermite(degree, z)

    def excess(variance: float) -> float:
        on = weights * np.interp(-_NEURON_BIAS - math.sqrt(variance / d) * z, xi, above)
        return float(on @ y**2 * (d - 1) / d - variance * (on @ (y * z)) ** 2)

    return excess
