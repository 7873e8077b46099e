"""Running trials within the memory: in parallel, with the same draws for any number of workers."""

from __future__ import annotations

import contextlib
import math
import pickle
import sys
import traceback
import tracemalloc
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import numpy as np

from theorykit import limits
from theorykit.caching import cached
from theorykit.errors import InputError, TheoryError
from theorykit.montecarlo.progress import Progress, progress_bar

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# Up to this size, even a trial that holds dozens of d × d matrices fits in memory.
_SAFE_SIZE = 2048
# The memory of a larger trial is extrapolated from trials of this size and half of it.
_PROBE = 400
_OUR_STACK = {"theorykit", "functools", "contextlib", "numpy", "scipy", "sympy", "mpmath"}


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
        run(_PROBE // 2)  # A first call may import modules, which must not be counted.
        first, second = _peak_memory(run, _PROBE // 2), _peak_memory(run, _PROBE)
    except TheoryError:
        return 0  # The trial fails at these small sizes, so its memory is unknown.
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


@dataclass(frozen=True)
class Block:
    """Calls of a trial that share one generator, since making one can cost more than a trial."""

    trial: Callable[..., Any]
    seed: int
    calls: int = 1
    size: int | None = None

    def run(self) -> list[Any]:
        rng = np.random.default_rng(self.seed)
        trial, arguments = self.trial, (rng,) if self.size is None else (rng, self.size)
        results: list[Any] = []
        try:
            for _ in range(self.calls):
                result = trial(*arguments)
                # A trial may hand back the same buffer each time.
                results.append(result.copy() if type(result) is np.ndarray else result)
        except Exception as error:
            if _is_our_refusal(error):
                raise
            raise InputError(
                f"The trial raised {type(error).__name__}: {error}. {self.recipe(len(results))}"
            ) from error
        return results

    def recipe(self, index: int) -> str:
        """How to repeat call number `index`, counted from 0."""
        size, where = (
            ("", "") if self.size is None else (f", {self.size}", f"size {self.size} and ")
        )
        call = f"trial(np.random.default_rng({self.seed}){size})"
        if index:
            loop = f"[trial(rng{size}) for _ in range({index + 1})]"
            call = f"rng = np.random.default_rng({self.seed}); {loop}"
        return f"To repeat it, with {where}seed {self.seed}: {call}"


def _is_our_refusal(error: Exception) -> bool:
    """Whether one of theorykit's simulators raised it on purpose, with no user's code between."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    packages = {frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames}
    return isinstance(error, TheoryError) and packages <= _OUR_STACK


def root_seed(rng: object) -> int:
    """One number drawn from `rng`, from which the seed of every block follows."""
    try:
        return int(np.random.default_rng(rng).integers(2**62))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise InputError(
            f"rng must be a whole number from 0 up, a NumPy Generator or None, not {rng!r}."
        ) from None


class Workers:
    """The joblib workers of one run. The caller's `joblib.parallel_config` picks their kind."""

    def __init__(self, n_jobs: int | None) -> None:
        import joblib

        if n_jobs is not None:
            n_jobs = limits.whole_number(n_jobs, "n_jobs", least=-limits.JOBS, most=limits.JOBS)
            if n_jobs == 0:
                raise InputError("n_jobs must not be 0. Give a number of workers, or -1 for all.")
        backend, configured = joblib.parallel.get_active_backend()
        self._streams = getattr(backend, "supports_return_generator", False)
        self.are_remote = hasattr(backend, "client") and n_jobs != 1
        # A cluster may have no worker yet, while its jobs wait in a queue.
        self._count = -1 if self.are_remote else joblib.effective_n_jobs(n_jobs or configured)

    def make_room(self, needed: float, what: str) -> None:
        """Use no more workers than fit in memory with `needed` bytes each; refuse if none does."""
        if needed and not self.are_remote:
            require_memory(needed, what)
            self._count = min(self._count, max(1, int(total_memory() / needed / 2)))

    def run(self, blocks: Sequence[Block]) -> Iterator[list[Any]]:
        """The results of the blocks, in order."""
        import joblib

        # BLAS rounds differently with more threads, so use one even when there are no workers.
        with _one_thread():
            if self._count == 1:
                yield from map(Block.run, blocks)
                return
            tasks = (joblib.delayed(_run_on_one_thread)(block) for block in blocks)
            if not self._streams:
                yield from self._all_at_once(tasks)
                return
            results = joblib.Parallel(self._count, return_as="generator")(tasks)
            try:
                for result in results:  # noqa: UP028
                    yield result
            finally:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # joblib warns of the tasks that it cancels.
                    results.close()

    def _all_at_once(self, tasks: Iterator[object]) -> list[list[Any]]:
        """For backends such as "multiprocessing", which cannot hand results over one by one."""
        import joblib

        try:
            return joblib.Parallel(self._count)(tasks)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            if "pickle" not in str(error) and "local object" not in str(error):
                raise
            raise InputError(
                f"This joblib backend cannot send the trial to its workers: {error}. Define the "
                "trial at the top level of a module, or use joblib's default backend."
            ) from error


@cached(1)
def _thread_pools(modules_loaded: int) -> ThreadpoolController:
    """Finding the BLAS libraries is slow, so it is repeated only after new imports."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@cached(1)
def _keep_freed_memory() -> None:
    """Make glibc reuse the memory of a trial's arrays, which saves a quarter of the time.

    It hands freed memory back to the system, only to fetch it again for the next trial, until it
    has seen one large block freed. Blocks of more than 32 MB do not count.
    """
    np.empty(30 * 2**20, dtype=np.uint8)


def _one_thread() -> contextlib.AbstractContextManager[object]:
    _keep_freed_memory()
    return _thread_pools(len(sys.modules)).limit(limits=1)


def _run_on_one_thread(block: Block) -> list[Any]:
    with _one_thread():
        return block.run()


def interruption(message: str, partial: object) -> KeyboardInterrupt:
    """Ctrl-C, carrying the result so far as its attribute `partial`."""
    interrupt = KeyboardInterrupt(message)
    interrupt.partial = partial  # type: ignore[attr-defined]
    return interrupt


def run_trials(
    trial: Callable[[np.random.Generator], Any],
    trials: int,
    *,
    rng: object = None,
    n_jobs: int | None = None,
    progress: bool | Progress | None = None,
    memory: float = 0,
    summarize: Callable[[list[Any]], Any] = list,
) -> Any:
    """`summarize` of the list of what `trial(rng)` returns, each time with its own generator.

    `memory` is the bytes that one trial needs. On Ctrl-C the KeyboardInterrupt has the summary of
    the finished trials as its attribute `partial`, or None if there are none. `progress` may be
    the bar of a longer run that these trials are a part of.
    """
    count = limits.whole_number(trials, "trials", least=1, most=limits.KEPT_TRIALS)
    workers, root = Workers(n_jobs), root_seed(rng)
    workers.make_room(memory, "one trial")
    blocks = [Block(trial, root + index) for index in range(count)]
    results: list[Any] = []
    try:
        with (
            contextlib.nullcontext(progress)
            if isinstance(progress, Progress)
            else progress_bar(progress, "trials", count)
        ) as bar:
            for finished in workers.run(blocks):
                results += finished
                bar.advance()
    except KeyboardInterrupt:
        partial = summarize(results) if results else None
        so_far = "" if isinstance(partial, list | None) else f" So far: {partial}"
        raise interruption(f"{len(results):,} of {count:,} trials ran.{so_far}", partial) from None
    return summarize(results)
