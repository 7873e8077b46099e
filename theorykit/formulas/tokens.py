"""Splitting typed, pasted and LaTeX formulas into tokens of one small language."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from theorykit.errors import InputError
from theorykit.formulas.symbols import GREEK


class Token(NamedTuple):
    """A piece of a formula; `kind` is number, name, operator or end."""

    kind: str
    text: str
    position: int


def error_at(text: str, position: int, problem: str) -> InputError:
    """An error that shows the formula with a mark under the place at fault."""
    start = max(0, position - 60)
    excerpt = "".join(c if c.isprintable() else " " for c in text[start : position + 30])
    mark = " " * (position - start) + "^"
    return InputError(f"Cannot read the formula: {problem}\n    {excerpt}\n    {mark}")


_OPERATOR_SPELLINGS = {
    "**": "^", "−": "-", "–": "-", "‐": "-", "×": "*", "·": "*", "⋅": "*", "∗": "*", "÷": "/",
    "≤": "<=", "≥": ">=", "∣": "|", "\\cdot": "*", "\\times": "*", "\\ast": "*", "\\div": "/",
    "\\le": "<=", "\\leq": "<=", "\\ge": ">=", "\\geq": ">=", "\\lt": "<", "\\gt": ">",
    "\\lvert": "|", "\\rvert": "|", "\\vert": "|", "\\|": "|", "\\{": "(", "\\}": ")",
    "\\frac": "frac", "\\dfrac": "frac", "\\tfrac": "frac", "\\sqrt": "root", "√": "root",
    "\\\\": "row", "\\begin{cases}": "cases", "\\end{cases}": "endcases", "_+": "plus",
    "_{+}": "plus", "₊": "plus", "^+": "plus", "^{+}": "plus", ":=": "=",
}  # fmt: skip
_NAME_SPELLINGS = {
    "π": "pi", "∞": "oo", "varphi": "phi", "varepsilon": "epsilon", "vartheta": "theta",
    "varrho": "rho", "𝟙": "indicator",
}  # fmt: skip
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺ᶻˣ"
_LIBRARY = (
    "np|numpy|torch|nn|functional|F|math|scipy|special|sp|sympy|sym|jax|jnp|lax|tf|mpmath|mp|stats"
)
_SUFFIX = r"(?:_\{(?:\\[a-z]+\{\w+\}|\\?\w+)\}|_\\?[A-Za-z0-9]+|[0-9₀-₉]+)*"

_TOKEN = re.compile(
    rf"""
      (?P<skip>\s+ | [\u200b\ufeff$] | ~(?!\s*\() | \\[,;:!\ ()\[\]]
        | (?:(?:{_LIBRARY})\.)+(?=[A-Za-z])
        | \\(?:left|right|[bB]igg?[lr]?|q?quad|displaystyle)(?![A-Za-z]))
    | (?P<indicator>\\math(?:bb|bf|ds)\s*(?:\{{[1I]\}}|1)_? | (?:1|𝟙)_(?=\{{(?!\+)))
    | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+−]?[0-9]+)?)
    | (?P<fraction>[¼½¾⅓⅔])
    | (?P<superscript>[{_SUPERSCRIPTS}]+)
    | (?P<operator>\\(?:begin|end)\{{cases\}} | \\[{{}}|\\] | \*\* | [<>=:]= | _\+ | [_^]\{{\+\}}
        | \^\+(?=\s*(?:$|[-+*/),}}$]))
        | \\(?:cdot|times|ast|div|[lg]eq?|[lg]t|[lr]?vert|[dt]?frac|sqrt)(?![A-Za-z])
        | [-+*/^()\[\]{{}}|,<>=&!−–‐×·⋅∗÷≤≥∣√₊])
    | (?P<name>
        (?: \\(?:mathrm|operatorname\*?|text|textrm|mathit|mathsf)\s*\{{[\w\ \\-]+\}}
          | norm\.[cp]df | (?i:leaky[-\ ]relu|hard[-\ ](?:tanh|swish|sigmoid))
          | \\[A-Za-z]+ | [A-Za-z][A-Za-z0-9]* | [{"".join(GREEK)}π∞𝟙] ){_SUFFIX})
    """,
    re.VERBOSE,
)
_FONT = re.compile(r"\\(?:mathrm|operatorname\*?|text|textrm|mathit|mathsf)\s*(?=\{)")
# Text copied from a PDF has letters such as 𝑧 and 𝜎. 𝟙 stays, as the indicator.
_STYLED = re.compile("(?!𝟙)[ℎ\uff01-\uff5e\U0001d400-\U0001d7ff]")
_HINTS = {
    ".": "Write a method as a function: tanh(x), not x.tanh().",
    "_": "A suffix must follow a name, as in sigma_e.",
    "~": "Write the opposite condition instead.",
    "'": "Options in quotes cannot be used (for GELU there is gelu_tanh), nor can derivatives.",
}


def _plain_name(typed: str) -> str:
    name = re.sub(r"[\\{}\s.-]", "", _FONT.sub("", typed))
    stem, underscore, suffix = name.partition("_")
    stem = _NAME_SPELLINGS.get(stem, stem)
    name = "".join(GREEK.get(c, c) for c in stem + underscore + suffix)
    return unicodedata.normalize("NFKC", name)


def _superscript(typed: str, position: int) -> Iterator[Token]:
    plain = unicodedata.normalize("NFKC", typed)
    for token in [Token("operator", "^", 0), *tokenize(f"({plain})")[:-1]]:
        yield token._replace(position=position)


def tokenize(text: str, start: int = 0) -> list[Token]:
    """The tokens of `text` from `start` on, closed by one of kind "end"."""
    tokens: list[Token] = []
    position = start
    plain = _STYLED.sub(lambda letter: unicodedata.normalize("NFKC", letter[0]), text)
    while position < len(text):
        match = _TOKEN.match(plain, position)
        if match is None:
            hint = _HINTS.get(text[position], "Remove it.")
            raise error_at(text, position, f"{text[position]!r} has no meaning here. {hint}")
        kind, typed = match.lastgroup, match[0]
        if kind == "number":
            tokens.append(Token(kind, typed.replace("−", "-"), position))
        elif kind == "fraction":
            top, bottom = unicodedata.normalize("NFKC", typed).split("⁄")
            tokens += [t._replace(position=position) for t in tokenize(f"({top}/{bottom})")[:-1]]
        elif kind == "superscript":
            tokens += _superscript(typed, position)
        elif kind == "indicator":
            tokens.append(Token("name", "indicator", position))
        elif kind == "operator":
            tokens.append(Token(kind, _OPERATOR_SPELLINGS.get(typed, typed), position))
        elif kind == "name":
            tokens.append(Token(kind, _plain_name(typed), position))
        position = match.end()
    return [*tokens, Token("end", "", len(text))]
