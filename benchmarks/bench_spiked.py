"""The RBF risk on spiked inputs: its cost as d grows, and its distance from simulation."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import theorykit as tk
from benchmarks.harness import Result, cpu_seconds
from tests.support import reference

MODEL = tk.Spiked("h2 + h3", beta="3/5", psi=5)
# Each call gets a new dimension, so that no cache can answer it.
OFFSETS = itertools.count()


def seconds(d: int, method: str) -> float:
    return cpu_seconds(lambda: float(MODEL.rbf_risk(d + next(OFFSETS), method=method)), repeats=5)


def cost(method: str) -> Iterator[Result]:
    small, huge = seconds(500, method), seconds(10**12, method)
    yield Result(
        f"{method} RBF risk: time at d = 1e12 over that at d = 500",
        huge / small,
        at_most=1.5,
        detail=f"{1e3 * huge:.0f} ms and {1e3 * small:.0f} ms",
    )


def accuracy(method: str, target: float | None) -> Iterator[Result]:
    gaps, beyond_noise = [], []
    for case in reference("spiked")["krr_rbf_risk"]["cases"]:
        model = tk.Spiked(case["link"], beta=case["beta"], psi=case["n"] // case["d"])
        mean, stderr = case["simulated"]["mean"], case["simulated"]["se"]
        gap = abs(float(model.rbf_risk(case["d"], ridge=case["ridge"], method=method)) - mean)
        gaps.append(100 * gap / mean)
        beyond_noise.append(100 * (gap - 2 * stderr) / mean)
    yield Result(
        f"{method} RBF risk: largest gap to the stored simulations",
        max(gaps),
        at_most=target,
        unit="%",
        detail=(
            f"{sum(gap <= 5 for gap in gaps)} of {len(gaps)} within 5%; at most "
            f"{max(beyond_noise):.1f}% beyond two standard errors of the simulation"
        ),
    )


def measure() -> Iterator[Result]:
    for method, target in (("spectral", None), ("conditional", 5)):
        yield from cost(method)
        yield from accuracy(method, target)
