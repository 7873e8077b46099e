"""The one way to cache a function: with a bound, and so that every cache can be emptied."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

_Result = TypeVar("_Result")
_caches: list[Any] = []


def cached(size: int) -> Callable[[Callable[..., _Result]], functools._lru_cache_wrapper[_Result]]:
    """Keep the results of the last `size` different calls.

    An entry that holds formulas takes some kilobytes, so a few hundred or thousand are enough.
    """

    def wrap(function: Callable[..., _Result]) -> functools._lru_cache_wrapper[_Result]:
        _caches.append(wrapped := functools.lru_cache(maxsize=size)(function))
        return wrapped

    return wrap


def clear_caches() -> None:
    for cache in _caches:
        cache.cache_clear()
