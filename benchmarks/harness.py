"""What every benchmark shares. A module `bench_*.py` offers `measure()`, which yields Results."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    """A measured figure beside its target, which is `at_least` or `at_most` (or neither)."""

    name: str
    measured: float
    at_least: float | None = None
    at_most: float | None = None
    unit: str = "×"
    detail: str = ""

    @property
    def met(self) -> bool:
        return (self.at_least is None or self.measured >= self.at_least) and (
            self.at_most is None or self.measured <= self.at_most
        )


def cpu_seconds(
    work: Callable[[], object], *, repeats: int = 3, before: Callable[[], object] | None = None
) -> float:
    """The least CPU time of `work` over some runs; `before` runs untimed ahead of each."""
    best = math.inf
    for _ in range(repeats):
        if before is not None:
            before()
        start = time.process_time()
        work()
        best = min(best, time.process_time() - start)
    return best
