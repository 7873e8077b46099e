"""Refusing a simulation that cannot fit, before it starts."""

from __future__ import annotations

import contextlib
import math
import os
import tracemalloc
from collections.abc import Callable
from pathlib import Path

from theorykit.errors import InputError, TheoryError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# Where the system does not say how much it has, only absurd sizes are refused.
_ASSUMED_BYTES = 2.0**38
# Up to the first size, even a trial that holds dozens of d × d matrices fits anywhere.
_SAFE_SIZE, _PROBE = 2048, 400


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


def projected_memory(run: Callable[[int], object], size: int) -> float:
    """The bytes of `run(size)`, by the power law through its peaks at two small sizes."""
    if size <= _SAFE_SIZE:
        return 0
    try:
        run(_PROBE // 2)  # What a first call imports is not measured.
        first, second = _peak_memory(run, _PROBE // 2), _peak_memory(run, _PROBE)
    except TheoryError:
        return 0  # It works only at the sizes that it was given with.
    power = round(math.log2(second / first))
    return second * (size / _PROBE) ** min(max(power, 0), 3)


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
