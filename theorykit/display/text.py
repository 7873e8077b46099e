"""Keeping a user's text as text, in every format that it is written to."""

from __future__ import annotations

import html
import itertools
import re
import unicodedata

from theorykit.formulas.symbols import GREEK


class Latex(str):
    r"""Markup of your own, which a table passes on unescaped as a caption, header or cell.

    Any other string is text, and is escaped.

    Examples
    --------
    >>> t = tk.table([{"x": 1}], caption=tk.Latex(r"At $\lambda = 0$."))
    >>> r"\caption{At $\lambda = 0$.}" in t.to_latex()
    True
    """

    __slots__ = ()


_RESERVED = {character: "\\" + character for character in "&%$#_{}"}
_MATH_SIGNS = {
    **{letter: "\\" + name for letter, name in GREEK.items()},
    "π": r"\pi", "−": "-", "±": r"\pm", "×": r"\times", "·": r"\cdot", "≈": r"\approx",
    "≤": r"\leq", "≥": r"\geq", "≠": r"\neq", "∞": r"\infty", "→": r"\to", "√": r"\surd",
    "′": "'", "⊥": r"\perp", "∈": r"\in", "<": "<", ">": ">", "|": "|",
    "⟨": r"\langle", "⟩": r"\rangle",
}  # fmt: skip
_SIGNS_IN_MATH = {**_RESERVED, **_MATH_SIGNS, "\\": r"\backslash", "~": r"\sim", "^": r"\hat{\ }"}
_DOCUMENT_ESCAPES = {
    **_RESERVED,
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    **{sign: rf"\ensuremath{{{command}}}" for sign, command in _MATH_SIGNS.items()},
    # At the start of a row these would be read as arguments of the \\ before it.
    "[": "{[}", "]": "{]}", "*": "{*}",
    "`": r"\textasciigrave{}", '"': r"\texttt{\char34}",
}  # fmt: skip
_KNOWN_TO_PDFLATEX = "–—‘’“”…°ßæÆøØłŁœŒ½²³¹€£§"
_LATIN_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"


def one_line(text: str) -> str:
    """`text` with line breaks and control characters turned into spaces."""
    return "".join(" " if unicodedata.category(c) in ("Cc", "Zl", "Zp") else c for c in text)


def text_in_math(text: str) -> str:
    """`text` for math mode. MathJax knows no escapes inside \\text, so signs stand outside it."""
    pieces = []
    for is_sign, run in itertools.groupby(one_line(text), _SIGNS_IN_MATH.__contains__):
        if is_sign:
            pieces += [f"{{{_SIGNS_IN_MATH[sign]}}}" for sign in run]
        else:
            pieces.append(rf"\text{{{''.join(run)}}}")
    return "".join(pieces)


def for_latex(text: str) -> str:
    """`text` as LaTeX that prints it, does nothing else, and compiles under pdflatex."""
    if isinstance(text, Latex):
        return str(text)
    escaped = "".join(map(_document_character, unicodedata.normalize("NFC", one_line(text))))
    return re.sub(r"-(?=-)", "-{}", escaped)


def _document_character(character: str) -> str:
    if character in _DOCUMENT_ESCAPES:
        return _DOCUMENT_ESCAPES[character]
    base, *marks = list(unicodedata.normalize("NFD", character))
    is_accented = ord(character) < 0x180 and base.isascii() and set(marks) <= set(_LATIN_ACCENTS)
    if is_accented or character in _KNOWN_TO_PDFLATEX:
        return character
    # XeLaTeX and LuaLaTeX print the character; pdflatex would stop at it, so it gets the code.
    return rf"\ifdefined\Umathcode {character}\else{{[}}U+{ord(character):04X}{{]}}\fi{{}}"


def for_html(text: str) -> str:
    """`text` as HTML that shows it, and that MathJax leaves alone."""
    escaped = html.escape(text)
    if not isinstance(text, Latex) and re.search(r"[$\\]", text):
        return f'<span class="tex2jax_ignore mathjax_ignore">{escaped}</span>'
    return escaped


def for_markdown(text: str) -> str:
    """`text` as the cell of a Markdown table."""
    if isinstance(text, Latex):
        return one_line(text).replace("|", r"\vert ").replace("<", r"\lt ").replace(">", r"\gt ")
    # An underscore inside a word is never emphasis.
    escaped = re.sub(r"[\\`*\[\]|$~#!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))
    return html.escape(escaped, quote=False)


def for_spreadsheet(text: str) -> str:
    """`text` as a CSV field that a spreadsheet will not run as a formula."""
    starts_formula = text.lstrip()[:1] in tuple("=+-@＝＋－＠") or text[:1] in ("\t", "\r", "\n")
    return "'" + text if starts_formula else text
