"""Keeping text as text in LaTeX."""

from __future__ import annotations

_LATEX_ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
}


def escape_latex(text: str) -> str:
    """`text` as LaTeX that prints it and does nothing else."""
    return "".join(_LATEX_ESCAPES.get(character, character) for character in text)
