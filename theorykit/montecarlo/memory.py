"""Refusing a simulation that cannot fit, before it starts."""

from __future__ import annotations

import contextlib
import math
import sys
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

from theorykit.errors import InputError, TheoryError

_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# Up to the first size, even a trial that holds dozens of d × d matrices fits anywhere.
_SAFE_SIZE, _PROBE = 2048, 400


def total_memory() -> float:
    """The bytes that this process may use: the least of the machine's and of its own limits."""
    import psutil

    found = [psutil.virtual_memory().total, *_cgroup_limits()]
    if sys.platform != "win32":
        import resource

        found.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return float(min(limit for limit in found if limit > 0))


def _cgroup_limits() -> Iterator[int]:
    """The limits of a container or a cluster job, and of every group that it is a part of."""
    groups = {"/"}
    with contextlib.suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or "memory" in controllers.split(","):
                groups.add(group)
    for own in (PurePosixPath(name).relative_to("/") for name in groups):
        for folder in (own, *own.parents):
            for path in (
                folder / "memory.max",
                PurePosixPath("memory", folder) / "memory.limit_in_bytes",
            ):
                with contextlib.suppress(ValueError, OSError):
                    yield int((_CGROUPS / path).read_text())


def require_memory(needed: float, what: str) -> None:
    """Raise InputError if `what`, a noun phrase, needs more bytes than there are."""
    if needed > (total := total_memory()):
        raise InputError(
            f"{what[:1].upper()}{what[1:]} needs about {needed / 1e9:,.1f} GB of memory, and this "
            f"process may use {total / 1e9:,.1f} GB. Choose a smaller size."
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
