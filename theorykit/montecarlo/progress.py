"""The progress bar of a run, whose length may become known only as it goes."""

from __future__ import annotations

import contextlib
import sys
import time
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from theorykit.errors import InputError

if TYPE_CHECKING:
    from tqdm import tqdm

_QUIET_SECONDS, _REDRAW_SECONDS = 1.0, 0.1
# The speed of a round is measured over at least this long before the time left is estimated.
_TIMED_SECONDS = 0.5


class Progress:
    """The work done and the work expected, in any unit that is proportional to time.

    A check runs in rounds. Its first round, the pilot, gives only a lower bound on its length.
    Each later round has a forecast from the standard error so far, so the bar can move back.
    """

    def __init__(self, bar: tqdm | None, unit: str, total: int) -> None:
        self.note = ""
        self._bar, self._unit, self._known_total = bar, unit, total
        self._count, self._done, self._total = 0, 0.0, float(total)
        self._qualifier = "about" if total else "at least"
        self._round_start, self._done_before = time.monotonic(), 0.0
        self._speed = self._drawn_at = 0.0

    @property
    def is_shown(self) -> bool:
        return self._bar is not None

    def expect(self, growth: float, qualifier: str) -> None:
        """The whole run will take "about", "at least" or "up to" `growth` times the work so far."""
        self._total, self._qualifier = growth * self._done, qualifier

    def start_round(self, work: float) -> None:
        """This much more work is now certain."""
        self._total = max(self._total, self._done + work)
        self._round_start, self._done_before = time.monotonic(), self._done

    def advance(self, count: int = 1, work: float = 1) -> None:
        """Record `count` more finished items, which took `work`."""
        self._count, self._done = self._count + count, self._done + work
        if self._bar is None or (now := time.monotonic()) < self._drawn_at + _REDRAW_SECONDS:
            return
        if (seconds := now - self._round_start) >= _TIMED_SECONDS:
            self._speed = (self._done - self._done_before) / seconds
        self._drawn_at = now
        self._bar.set_description_str(self._status(), refresh=False)
        self._bar.update(min(self._done / self._total, 1) - self._bar.n)

    def _status(self) -> str:
        of_total = f" of {self._known_total:,}" if self._known_total else ""
        parts = [f"{self._count:,}{of_total} {self._unit}", self.note]
        if self._speed:
            left = _duration((self._total - self._done) / self._speed)
            parts.append(f"{self._qualifier} {left} left")
        return ", ".join(filter(None, parts))


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextlib.contextmanager
def progress_bar(progress: bool | None, unit: str, total: int = 0) -> Iterator[Progress]:
    """By default the bar shows in a terminal or notebook, after a second. `total` 0 is unknown."""
    if progress not in (None, True, False):
        raise InputError(f"progress must be True, False or None, not {progress!r}.")
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    is_watched = hasattr(shell, "kernel") or getattr(sys.stderr, "isatty", bool)()
    if not (is_watched if progress is None else progress):
        yield Progress(None, unit, total)
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Without ipywidgets it warns, and draws in text.
        from tqdm.auto import tqdm

    # A notebook's widget keeps its first length, so the bar counts the share done, from 0 to 1.
    with tqdm(
        total=1,
        desc=f"0 {unit}",
        bar_format="{percentage:3.0f}%|{bar}| {desc}",
        leave=False,
        delay=0 if progress else _QUIET_SECONDS,
        mininterval=0,
        miniters=0,
    ) as bar:
        yield Progress(bar, unit, total)
        bar.n = 1  # A notebook would keep an unfinished bar on show, in red.
