"""An error that shows how to call a function, in the place of Python's own."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from theorykit.errors import InputError

_P = ParamSpec("_P")
_R = TypeVar("_R")


class WrongCallError(InputError, TypeError):
    """The arguments do not fit the function."""


def usage(example: str) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Answer a call with missing or extra arguments by this example."""

    def wrap(function: Callable[_P, _R]) -> Callable[_P, _R]:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def checked(*arguments: _P.args, **keywords: _P.kwargs) -> _R:
            try:
                signature.bind(*arguments, **keywords)
            except TypeError as error:
                raise WrongCallError(f"{function.__name__}: {error}. Write {example}.") from None
            return function(*arguments, **keywords)

        return checked

    return wrap
