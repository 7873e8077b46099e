"""Which words are names of variables, and what to say of those that are not."""

from __future__ import annotations

import difflib
import re

from theorykit.formulas.catalogue import CONSTANTS, FUNCTIONS
from theorykit.formulas.symbols import GREEK

_GREEK_NAMES = sorted(set(GREEK.values()))
_VARIABLE = re.compile(rf"(?:[A-Za-z]|{'|'.join(_GREEK_NAMES)})[0-9]*(?:_[A-Za-z0-9]+)*")


def is_variable_name(word: str) -> bool:
    """One letter or a Greek name, with an optional suffix."""
    return _VARIABLE.fullmatch(word) is not None


def unknown_word(word: str) -> str:
    """Why `word` cannot be read, with the likeliest fix."""
    problem = f"'{word}' is not a known function, constant or name."
    close = difflib.get_close_matches(word.lower(), [*FUNCTIONS, *CONSTANTS, *_GREEK_NAMES], n=5)
    # Swapped letters are the commonest slip, and difflib ranks them low.
    close.sort(key=lambda known: sorted(known) != sorted(word.lower()))
    if word == "He":
        return f"{problem} Put the degree in the name: He3(z)."
    if len(word) == 2 and word.isalpha():
        return f"{problem} For a product write {word[0]}*{word[1]}."
    if close:
        return f"{problem} Did you mean '{close[0]}'?"
    return f"{problem} A name is one letter or a Greek name, such as a, mu1 or sigma_e."
