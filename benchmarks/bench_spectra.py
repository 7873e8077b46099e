"""Spectra of sample covariances with many distinct eigenvalues."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

import theorykit as tk
from benchmarks.harness import Result, cpu_seconds, forget

_SAMPLED_SIDE = 2_000


def _covariance(eigenvalues: np.ndarray) -> object:
    points = tk.gaussian_matrix(2, 1) @ tk.diagonal_matrix(1, eigenvalues) ** 0.5
    return points.T @ points / 2


def _edges_and_density(eigenvalues: np.ndarray) -> None:
    spectrum = tk.limit_spectrum(_covariance(eigenvalues))
    spectrum.density(np.linspace(spectrum.edges[0], spectrum.edges[-1], 1_000))


def _trace(eigenvalues: np.ndarray) -> None:
    tk.limit_trace((_covariance(eigenvalues) + 0.1).inv()).evalf(15)


def _sampled(eigenvalues: np.ndarray) -> None:
    points = np.random.default_rng(0).standard_normal((2 * _SAMPLED_SIDE, _SAMPLED_SIDE))
    points *= np.sqrt(np.resize(eigenvalues, _SAMPLED_SIDE))
    np.linalg.eigvalsh(points.T @ points / len(points))


def _seconds(work: Callable[[np.ndarray], None], eigenvalues: np.ndarray) -> float:
    return cpu_seconds(lambda: work(eigenvalues), repeats=2, before=forget)


def measure() -> Iterator[Result]:
    spectra = {"evenly spaced": np.linspace(1, 3, 1_000), "power-law": 1 / np.arange(1.0, 1_001)}
    for name, eigenvalues in spectra.items():
        ours, sampling = (_seconds(work, eigenvalues) for work in (_edges_and_density, _sampled))
        yield Result(
            f"edges and 1,000 density points for 1,000 {name} eigenvalues, against one sample",
            sampling / ours,
            at_least=1,
            detail=f"{ours:.2f} s against {sampling:.2f} s at d = {_SAMPLED_SIDE:,}",
        )
    for name, work, count in (
        ("edges and density", _edges_and_density, 1_000),
        ("a trace to 15 digits", _trace, 10_000),
    ):
        small, large = (_seconds(work, np.linspace(1, 3, n)) for n in (count, 10 * count))
        yield Result(
            f"{name}, time for {10 * count:,} eigenvalues over that for {count:,}",
            large / small,
            at_most=10,
            detail=f"{large:.2f} s against {small:.2f} s",
        )
