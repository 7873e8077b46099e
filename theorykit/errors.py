"""The errors that theorykit raises."""

from __future__ import annotations

from typing import Any


class TheoryError(Exception):
    """Base class of every error that theorykit raises on purpose.

    Examples
    --------
    >>> issubclass(tk.InputError, tk.TheoryError)
    True
    """


class InputError(TheoryError, ValueError):
    """An input cannot be used. The message names it, the cause and what to do.

    Examples
    --------
    >>> issubclass(tk.InputError, ValueError)
    True
    """


class DivergenceError(TheoryError):
    """The value asked for is infinite or does not exist.

    Examples
    --------
    >>> try:
    ...     tk.expect("1/z").evalf()
    ... except tk.DivergenceError:
    ...     print("no such mean")
    no such mean
    """


class ConvergenceError(TheoryError):
    """The value may exist, but the digits asked for could not be had.

    Examples
    --------
    >>> issubclass(tk.ConvergenceError, tk.TheoryError)
    True
    """

    # From `Quantity.enclosure`: the best bounds that were proved, if any were.
    bounds: Any = None


class UnresolvedZeroError(ConvergenceError):
    """The value is below every precision tried, and was not proved to be 0."""


class UnprovableError(InputError):
    """No proof is known. It is raised with the bare reason."""

    def __str__(self) -> str:
        return f"No bounds can be proved: {self.args[0]}."


class MissingExtraError(TheoryError, ImportError):
    """An optional library is not installed."""
