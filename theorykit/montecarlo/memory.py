"""Refusing a simulation that cannot fit, before it starts."""

from __future__ import annotations

import contextlib
import math
import os
import tracemalloc
from collections.abc import Callable, Sequence
from pathlib import Path

from theorykit.errors import InputError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# Where the system does not say how much it has, only absurd sizes are refused.
_ASSUMED_BYTES = 2.0**38


def total_memory() -> float:
    """The bytes of this machine, or of the container that the process runs in."""
    found = []
    with contextlib.suppress(AttributeError, ValueError, OSError):
        found.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(ValueError, OSError):
            found.append(int(Path(path).read_text()))
    return float(min(found, default=_ASSUMED_BYTES))


def require_memory(needed: float, what: str) -> None:
    """Raise InputError if `what`, a noun phrase, needs more bytes than there are."""
    if needed > (total := total_memory()):
        raise InputError(
            f"{what[:1].upper()}{what[1:]} needs about {needed / 1e9:,.1f} GB of memory, and this "
            f"machine has {total / 1e9:,.1f} GB. Choose a smaller size."
        )


def projected_memory(run: Callable[[int], object], sizes: Sequence[int]) -> float:
    """The bytes of `run` at the last size, by the power law through its peaks at the first two."""
    first, second = (_peak_memory(run, size) for size in sizes[:2])
    power = math.log(second / first) / math.log(sizes[1] / sizes[0])
    return second * (sizes[-1] / sizes[1]) ** min(max(power, 0), 3)


def _peak_memory(run: Callable[[int], object], size: int) -> float:
    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        run(size)
        return max(tracemalloc.get_traced_memory()[1] - before, 1)
    finally:
        if not was_tracing:
            tracemalloc.stop()
