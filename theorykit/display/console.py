"""Printing on consoles that lack Unicode, such as those with the cp1252 or ASCII encoding."""

from __future__ import annotations

import codecs
import functools
import sys
import unicodedata
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_SPELLINGS = {
    "≈": "~", "±": "+/-", "−": "-", "×": "x", "·": "*", "…": "...", "≤": "<=", "≥": ">=",
    "≠": "!=", "→": "->", "∞": "oo", "√": "sqrt", "′": "'", "‖": "||", "–": "-", "—": "-",
    "⊥": "_perp", "∈": "in", "∂": "d", "⟨": "<", "⟩": ">", "²": "^2", "³": "^3", "─": "-",
}  # fmt: skip
_HANDLER = "theorykit.spell_out"


def _spelled(character: str) -> str:
    name = unicodedata.name(character, "")
    if character not in _SPELLINGS and name.startswith(("GREEK SMALL L", "GREEK CAPITAL L")):
        letter = name.split()[-1].replace("LAMDA", "LAMBDA")
        return letter.lower() if "SMALL" in name else letter.capitalize()
    plain = unicodedata.normalize("NFKD", character).encode("ascii", "ignore").decode()
    return _SPELLINGS.get(character) or plain or character.encode("unicode_escape").decode()


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return "".join(map(_spelled, error.object[error.start : error.end])), error.end


codecs.register_error(_HANDLER, _spell_out)


def spell_out_on(stream: object) -> None:
    """Make a text stream spell out the symbols that its encoding lacks."""
    if hasattr(stream, "reconfigure") and not _is_unicode(stream):
        stream.reconfigure(errors=_HANDLER)


def _is_unicode(stream: object) -> bool:
    return str(getattr(stream, "encoding", None) or "utf").lower().startswith("utf")


def printable(display: Callable[[T], str]) -> Callable[[T], str]:
    """For a `__repr__` or `__str__`: its text, in symbols that the console can print."""

    @functools.wraps(display)
    def method(self: T) -> str:
        text = display(self)
        if _is_unicode(sys.stdout):
            return text
        return text.encode(sys.stdout.encoding, _HANDLER).decode(sys.stdout.encoding)

    return method
