"""A budget for calls of SymPy, which can otherwise run for ever."""

from __future__ import annotations

import contextlib
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, TypeVar

import mpmath
from sympy.core.cache import clear_cache

T = TypeVar("T")

DEFAULT_CALLS = 3_000_000
# Work that needs less than this share of its budget is assumed to fit it with an empty SymPy cache
# too.
_SURELY_WITHIN = 1 / 20
_local = threading.local()


class Budget:
    """The work that a task may still do. It is counted in the task's units, never in seconds."""

    def __init__(self, units: float) -> None:
        self.left = units

    def allows(self, units: float) -> bool:
        """Spend these units, and say whether there were enough."""
        self.left -= units
        return self.left >= 0


class _Spent(BaseException):
    """Not an Exception, so that no handler inside SymPy swallows it."""


def within_budget(work: Callable[[], T], *, calls: int = DEFAULT_CALLS) -> T | None:
    """The result of `work()`, or None if it takes more than `calls` Python function calls.

    Calls are counted rather than seconds, so a busy machine gives the same answer, and it works
    in any thread. Long work is counted from an empty SymPy cache, so that the answer does not
    depend on what ran before either. Counting slows the work by about half.
    """
    with contextlib.suppress(_Spent):
        return _counted(work, int(calls * _SURELY_WITHIN))
    clear_cache()
    with contextlib.suppress(_Spent):
        return _counted(work, calls)
    clear_cache()
    return None


def _counted(work: Callable[[], T], calls: int) -> T:
    left = calls

    def count(frame: FrameType, event: str, argument: object) -> None:
        nonlocal left
        if event == "call":
            left -= 1
            # Python ignores an error raised while a generator is closed, and removes the hook.
            if left < 0 and not frame.f_code.co_flags & inspect.CO_GENERATOR:
                raise _Spent

    precision = mpmath.mp.prec
    try:
        with outside_budget(), _hooked(count):
            return work()
    except _Spent:
        mpmath.mp.prec = precision  # SymPy may have been stopped while it had raised this.
        raise


@contextlib.contextmanager
def _hooked(count: Callable[..., None]) -> Iterator[None]:
    """Install `count` as the tracing hook, or as the profiling hook if a debugger has that one."""
    is_taken = sys.gettrace() is not None and sys.getprofile() is None
    get, install = (sys.getprofile, sys.setprofile) if is_taken else (sys.gettrace, sys.settrace)
    previous: Any = get()
    _local.hook = install, count, previous
    install(count)
    try:
        yield
    finally:
        install(previous)
        _local.hook = None


@contextlib.contextmanager
def outside_budget() -> Iterator[None]:
    """Stop counting, for numerical work and users' functions, which must not be cut off."""
    hook = getattr(_local, "hook", None)
    if hook is None:
        yield
        return
    install, count, previous = hook
    install(previous)
    _local.hook = None
    try:
        yield
    finally:
        _local.hook = hook
        install(count)
