"""A budget for symbolic work, which can otherwise run for ever."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

DEFAULT_CALLS = 3_000_000


class _Spent(BaseException):
    """Not an Exception, so that no handler inside SymPy swallows it."""


def within_budget(work: Callable[[], T], *, calls: int = DEFAULT_CALLS) -> T | None:
    """The result of `work()`, or None if it takes more than `calls` Python function calls.

    Calls are counted rather than seconds, so a busy machine gives the same answer, and it works
    in any thread. Counting slows the work by about half.
    """
    left = calls

    def count(frame: Any, event: str, argument: Any) -> None:
        nonlocal left
        left -= 1
        # Python drops an error raised while a generator is closed, and the tracer with it.
        if left < 0 and not frame.f_code.co_flags & inspect.CO_GENERATOR:
            raise _Spent

    previous = sys.gettrace()
    sys.settrace(count)
    try:
        return work()
    except _Spent:
        return None
    finally:
        sys.settrace(previous)
