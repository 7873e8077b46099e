"""Which words are names of variables, and what to say of those that are not."""

from __future__ import annotations

import re

from theorykit.formulas.symbols import GREEK
from theorykit.reading.catalogue import CONSTANTS, FUNCTIONS

_GREEK_NAMES = sorted(set(GREEK.values()))
# Words that programs use as names, and that are too unlike any function to be a typo of one.
_CUSTOMARY = ("lam", "lamb", "lambd", "lmbda", "eps", "snr", "SNR")
_STEM = "|".join(["[A-Za-z]", *_GREEK_NAMES, *_CUSTOMARY])
_VARIABLE = re.compile(rf"(?:{_STEM})(?:hat|bar|tilde|star)?[0-9]*(?:_[A-Za-z0-9]+)*")
_KNOWN = [*FUNCTIONS, *CONSTANTS, *_GREEK_NAMES]
# Short words of mathematics, which are no products of letters.
_WORDS = {
    "tr", "det", "var", "cov", "sup", "lim", "sum", "arg", "re", "im", "ei", "si", "ci", "ai",
    "pr", "sh", "ch", "th", "tg", "lg", "dim", "pdf", "cdf", "std", "mse",
}  # fmt: skip
# Functions that theorykit lacks. They must not be taken for misspellings of known ones.
_OTHER_FUNCTIONS = {"erfinvc", "softmin", "softmax", "loggammaq", "hardshrink"}
_SURELY_A_WORD = 6


def is_variable_name(word: str) -> bool:
    """One letter, a Greek name or a customary one such as lam, with an optional suffix."""
    return _VARIABLE.fullmatch(word) is not None


def may_be_a_product(typed: str, *, before_bracket: bool) -> bool:
    """Whether letters side by side in LaTeX are factors, as in gzm, rather than a word."""
    letters = re.fullmatch(r"([A-Za-z]{2,3})(?:[_^].*)?", typed)
    if letters is None or letters[1].lower() in _WORDS or _likely_meant(letters[1]):
        return False
    return not before_bracket and "pi" not in letters[1]


def unknown_word(word: str, typed: str = "") -> str:
    """Why `word` cannot be read, with a fix if one is likely to be what was meant."""
    problem = f"'{word}' is not a known function, constant or name."
    if word == "He":
        return (
            f"{problem} Put the degree in the name: He3(z). The degree cannot be an index; for "
            "Mehler's series use tk.dual_kernel."
        )
    if word.lower() in ("tr", "trace"):
        return (
            "a formula holds no matrices. A trace divided by the side is a mean over eigenvalues: "
            "in an equation write E[f, t] with distributions={'t': eigenvalues}, or use "
            "tk.limit_trace."
        )
    if meant := _likely_meant(word):
        return f"{problem} Did you mean '{meant}'?"
    if typed.startswith(("\\", "{")):
        return f"the LaTeX {typed} cannot be read. Write it with the functions of the catalogue."
    if len(word) == 2 and word.isalpha() and word.lower() not in _WORDS:
        return f"{problem} For a product write {word[0]}*{word[1]}."
    return f"{problem} A name is one letter or a Greek name, such as a, mu1 or sigma_e."


def _likely_meant(word: str) -> str | None:
    """The known name of which `word` is probably a misspelling.

    Short names of different functions can differ in one letter, as gelu and celu do. So in short
    names only swapped and doubled letters count as mistakes.
    """
    word = word.lower().replace("_", "")
    if word in _OTHER_FUNCTIONS or len(word) < 3:
        return None
    places = range(len(word) - 1)
    slips = {word[:i] + word[i + 1] + word[i] + word[i + 2 :] for i in places}
    slips |= {word[:i] + word[i + 1 :] for i in places if word[i] == word[i + 1]}
    if len(word) >= _SURELY_A_WORD - 1:
        inner = range(1, len(word) - 1)
        patterns = [f"{word[:i]}[a-z]{word[i + k :]}" for i in range(1, len(word)) for k in (0, 1)]
        patterns = [p for p in patterns if not p.endswith("]")] + [
            word[:i] + word[i + 1 :] for i in inner
        ]
        long = (name for name in _KNOWN if len(name) >= _SURELY_A_WORD)
        slips |= {name for name in long if re.fullmatch("|".join(patterns), name)}
    found = [name for name in _KNOWN if name in slips]
    return found[0] if len(found) == 1 else None
