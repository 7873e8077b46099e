"""How often the validator's verdicts are right, and how its cost grows with the trials.

The trials are synthetic, so the truth is known, and every option is at its default.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

import theorykit as tk
from benchmarks.harness import Result, cpu_seconds, peak_bytes


@dataclass(frozen=True)
class Problem:
    """A trial whose mean or limit is 1."""

    name: str
    trial: Callable
    sizes: tuple[int, ...] | None = None

    @property
    def tolerance(self) -> float:
        return 0.05 if self.sizes else 0.01


SEEDS = 5_000
PROBLEMS = (
    Problem("light-tailed", lambda rng: rng.normal(1, 0.25, 200)),
    Problem("skewed", lambda rng: 0.75 + 0.25 * rng.lognormal(-0.5, 1, 300)),
    Problem("finite-size", lambda rng, d: rng.normal(1 + 4 / d, 2 / d**0.5, 24), (32, 64, 128)),
    Problem(
        "finite-size, curved and skewed",
        lambda rng, d: (1 + 8 / d + 40 / d**2) * rng.gamma(d / 8, 8 / d, 64),
        (16, 32, 64, 128),
    ),
)


def rates(problem: Problem, seeds: int) -> dict[str, float]:
    """Percentages of the seeds. The wrong claim is above the truth or below it in turn."""
    counts: Counter[str] = Counter()
    for seed in range(seeds):
        wrong = 1 / (1 + (-1) ** seed * 2 * problem.tolerance)
        for kind, claim in (("true", 1.0), ("wrong", wrong)):
            verdict = tk.check(claim, problem.trial, sizes=problem.sizes, rng=seed, progress=False)
            low, high = verdict.interval
            counts[f"{kind} claim {verdict.status}"] += 1
            counts[f"{kind} claim, interval covers"] += low <= 1 <= high
            counts[f"{kind} claim, 1.96 stderr covers"] += (
                abs(verdict.estimate - 1) <= 1.96 * verdict.stderr
            )
    return Counter({outcome: 100 * count / seeds for outcome, count in counts.items()})


def calibration(problem: Problem, seeds: int) -> Iterator[Result]:
    found = rates(problem, seeds)
    targets = {
        "true claim agrees": {"at_least": 95},
        "true claim disagrees": {"at_most": 0.2},
        "wrong claim disagrees": {"at_least": 95},
        "wrong claim agrees": {"at_most": 0.2},
        "true claim, interval covers": {"at_least": 93},
        "wrong claim, interval covers": {"at_least": 93},
        "true claim, 1.96 stderr covers": {"at_least": 93},
        "wrong claim, 1.96 stderr covers": {"at_least": 93},
    }
    for outcome, target in targets.items():
        name = f"{problem.name}: {outcome}"
        yield Result(name, found[outcome], **target, unit="%", detail=f"{seeds:,} seeds")


def spend(trials: int) -> None:
    """A check that cannot be decided, and so uses its whole budget."""
    tk.check(0.5, np.random.Generator.random, tolerance=1e-9, max_trials=trials, rng=0)


def growth(trials: int = 400_000) -> Iterator[Result]:
    few, many = (cpu_seconds(lambda n=n: spend(n)) for n in (trials, 10 * trials))
    yield Result("check: time at 10× the trials", many / few, at_most=12)
    memory = peak_bytes(lambda: spend(10 * trials)) / peak_bytes(lambda: spend(trials))
    yield Result("check: memory at 10× the trials", memory, at_most=3)
    rng = np.random.default_rng(0)
    loop = cpu_seconds(lambda: np.mean([rng.random() for _ in range(10 * trials)]))
    yield Result("check: time beside a bare loop over the cheapest trial", many / loop, at_most=2)


def measure() -> Iterator[Result]:
    yield from growth()
    for problem in PROBLEMS:
        yield from calibration(problem, SEEDS)
