"""The errors that theorykit raises, and how a notebook shows them."""

from __future__ import annotations

import difflib
import sys
import traceback
from collections.abc import Iterable
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from theorykit.proofs.enclosure import Enclosure

# A traceback's frames in these packages say nothing about what the user did wrong.
_LIBRARIES = {
    "theorykit", "IPython", "sympy", "mpmath", "numpy", "scipy", "joblib",
    "functools", "contextlib",
}  # fmt: skip
_MOST_FRAMES = 5


class _BriefError(Exception):
    """An error that IPython shows as the user's own lines and the message."""

    def _render_traceback_(self) -> list[str]:
        shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
        if shell is not None and shell.InteractiveTB.mode == "Verbose":
            return shell.InteractiveTB.structured_traceback(type(self), self, self.__traceback__)
        # The cause has lines of the user's too if, for example, their trial failed.
        lines = [*_users_lines(self), *_users_lines(self.__cause__)][-_MOST_FRAMES:]
        kind = "AttributeError" if isinstance(self, AttributeError) else type(self).__name__
        notes = getattr(self, "__notes__", ())
        return [*dict.fromkeys(lines), f"\x1b[31m{kind}\x1b[0m: {self}", *notes]


def _users_lines(error: BaseException | None) -> list[str]:
    lines = []
    for frame, number in traceback.walk_tb(error.__traceback__ if error else None):
        module, code = str(frame.f_globals.get("__name__")), frame.f_code
        if module.partition(".")[0] not in _LIBRARIES:
            place = f"line {number}" if module == "__main__" else f"{code.co_filename}:{number}"
            inside = "" if code.co_name == "<module>" else f", in {code.co_name}"
            source = traceback.FrameSummary(code.co_filename, number, code.co_name).line
            lines.append(f"{place}{inside}: {source}")
    return lines


class TheoryError(_BriefError):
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
    """The value may exist, but could not be computed to the digits asked for.

    Examples
    --------
    >>> issubclass(tk.ConvergenceError, tk.TheoryError)
    True
    """

    # From `Quantity.enclosure`: the best bounds that were proved, if any were.
    bounds: Enclosure | None = None


class UnresolvedZeroError(ConvergenceError):
    """The value is below every precision tried, and was not proved to be 0."""


class UnprovableError(InputError):
    """No proof is known. It is raised with the bare reason."""

    def __str__(self) -> str:
        return f"No bounds can be proved: {self.args[0]}."


class MissingExtraError(TheoryError, ImportError):
    """An optional library is not installed."""


class UnknownAttributeError(_BriefError, AttributeError):
    """A mistyped attribute. It is no TheoryError, which callers catch as a refusal."""


def suggestion(word: object, known: Iterable[str]) -> str:
    """The sentence " Did you mean …?" for the known name nearest to `word`, or "" if none is."""
    names, typed = {name.lower(): name for name in known}, str(word).lower()
    close = difflib.get_close_matches(typed, names, n=1, cutoff=0.7)
    close = close or [name for name in names if len(typed) > 2 and typed in name][:3]
    return f" Did you mean {' or '.join(repr(names[name]) for name in close)}?" if close else ""


def refuse_attribute(owner: str, name: str, known: Iterable[str]) -> NoReturn:
    """Raise the AttributeError for `name`, with the nearest public name in `known`."""
    public = (other for other in known if not other.startswith("_"))
    hint = "" if name.startswith("_") else suggestion(name, public)
    error = UnknownAttributeError(f"{owner} has no attribute {name!r}{hint and '.'}{hint}")
    # Python 3.12 would repeat the suggestion if it had the object.
    error.name, error.obj = name, None
    raise error


class SuggestsAttributes:
    """A base class whose AttributeError names the nearest attribute, which IPython does not."""

    __slots__ = ()

    if not TYPE_CHECKING:  # A type checker would take any attribute to exist.

        def __getattr__(self, name: str) -> object:
            if any(name in vars(base) for base in type(self).__mro__):
                # A property raised an AttributeError of its own. Run it again to show that one.
                return object.__getattribute__(self, name)
            known = () if name.startswith("_") else dir(self)  # dir() itself asks for __dict__.
            refuse_attribute(f"{type(self).__name__!r} object", name, known)
