"""What every benchmark shares. A module `bench_*.py` offers `measure()`, which yields Results."""

from __future__ import annotations

import math
import os
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass

import mpmath
import sympy

from theorykit.caching import clear_caches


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


def peak_bytes(work: Callable[[], object]) -> int:
    """The most memory that `work` holds at once, from empty caches."""
    forget()
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def start_up_seconds(*commands: list[str], repeats: int = 5) -> list[float]:
    """The least CPU time of Python with each list of arguments, once bytecode is cached."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        runs = [[_child_seconds(c, environment) for c in commands] for _ in range(repeats + 1)]
    return [min(times) for times in zip(*runs[1:], strict=True)]


def _child_seconds(arguments: list[str], environment: dict[str, str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def forget() -> None:
    """Empty the caches of theorykit, SymPy and mpmath's quadrature."""
    sympy.core.cache.clear_cache()
    for rule in (mpmath.mp._tanh_sinh, mpmath.mp._gauss_legendre):
        rule.clear()
    clear_caches()
