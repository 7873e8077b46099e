"""How wide LaTeX mathematics is in 10 pt Computer Modern, estimated without running TeX."""

from __future__ import annotations

import re
import string
from collections.abc import Iterator
from typing import NamedTuple

from theorykit.caching import cached

_TOKEN = re.compile(r"\\(?:begin|end)\{\w+\*?\}|\\[a-zA-Z]+\*?|\\.|\s+|.", re.DOTALL)
# The size of letters in TeX's four styles: display, text, script and scriptscript.
_SCALES = (1.0, 1.0, 0.81, 0.7)
_ITALIC = dict(
    zip(
        string.ascii_lowercase,
        (5.3, 4.3, 4.4, 5.2, 4.7, 6, 5.2, 5.8, 3.5, 4.7, 5.6, 3.2, 8.8,
         6, 4.9, 5.1, 4.9, 4.8, 4.7, 3.7, 5.8, 5.3, 7.5, 5.8, 5.3, 5.1),
        strict=True,
    )
)  # fmt: skip
_SIGNS = {
    **_ITALIC, **dict.fromkeys(string.ascii_uppercase, 8.2), **dict.fromkeys(string.digits, 5.0),
    **dict.fromkeys("()", 3.9), **dict.fromkeys("[].|!'", 2.8), **dict.fromkeys(",;", 4.5),
    "M": 10.8, "W": 10.8, "N": 9.2, "H": 9.2, "K": 9.2, "X": 9.1, "/": 5.0, "*": 5.0, "&": 0.0,
    r"\,": 1.7, r"\;": 2.8, r"\!": -1.7, "\\ ": 3.4, r"\quad": 10.0, r"\qquad": 20.0,
    r"\infty": 10.0, r"\cdots": 13.4, r"\ldots": 13.4, r"\Phi": 7.3, r"\Theta": 7.8, r"\top": 7.8,
    r"\langle": 3.9, r"\rangle": 3.9, r"\displaystyle": 0.0, r"\limits": 0.0,
}  # fmt: skip
RELATIONS = {
    "=", "<", ">", r"\approx", r"\sim", r"\in", r"\le", r"\leq", r"\ge", r"\geq", r"\neq", r"\to",
    r"\mapsto",
}  # fmt: skip
OPERATIONS = {"+", "-", *[r"\pm", r"\times", r"\cdot", r"\wedge", r"\vee"]}
_NAMED = re.compile(r"\\((arc)?(sin|cos|tan|cot|sec|csc)h?|exp|log|ln|max|min|lim|det)$")
_UPRIGHT = {r"\text", r"\textbf", r"\mathrm", r"\operatorname", r"\operatorname*"}
_DECORATIONS = {
    r"\hat", r"\bar", r"\tilde", r"\mathbb", r"\mathcal", r"\mathbf", r"\overline", r"\underline",
}  # fmt: skip
_FRACTIONS = {r"\frac", r"\tfrac", r"\dfrac", r"\binom"}


class Atom(NamedTuple):
    """A piece that stays on one line: its first token, its arguments and its scripts."""

    text: str
    head: str
    arguments: tuple[str, ...] = ()
    scripts: tuple[str, ...] = ()


def atoms(math: str) -> Iterator[Atom]:
    r"""The atoms of `math`. The arguments of \left are its two brackets with the inside between."""
    tokens, at = _TOKEN.findall(math), 0

    def until_closed(opens: str, closes: str) -> str:
        nonlocal at
        start, depth = at, 1
        while depth and at < len(tokens):
            kind = tokens[at].partition("{")[0] or "{"
            depth += (kind == opens) - (kind == closes)
            at += 1
        return "".join(tokens[start : at - 1])

    def argument() -> str:
        nonlocal at
        while at < len(tokens) and tokens[at].isspace():
            at += 1
        at += 1
        token = "".join(tokens[at - 1 : at])
        return until_closed("{", "}") if token == "{" else token

    while at < len(tokens):
        start, head = at, tokens[at]
        at += 1
        arguments: tuple[str, ...] = ()
        if head == "{":
            arguments = (until_closed("{", "}"),)
        elif head == r"\left":
            arguments = argument(), until_closed(r"\left", r"\right"), argument()
        elif head.startswith(r"\begin"):
            arguments = (until_closed(r"\begin", r"\end"),)
        elif head in _FRACTIONS:
            arguments = argument(), argument()
        elif head in _UPRIGHT or head in _DECORATIONS or head == r"\sqrt":
            if tokens[at : at + 1] == ["["]:
                at = tokens.index("]", at) + 1
            arguments = (argument(),)
        scripts = []
        while tokens[at : at + 1] in (["^"], ["_"]):
            at += 1
            scripts.append(argument())
        yield Atom("".join(tokens[start:at]), head, arguments, tuple(scripts))


@cached(2048)
def width(math: str, style: int = 0) -> float:
    """The width in points. It is meant to err by a few per cent, and on the wide side."""
    return sum(atom_width(atom, style) for atom in atoms(math))


def atom_width(atom: Atom, style: int = 0) -> float:
    """The same for one atom, with the space that TeX puts around it."""
    scripts = [width(x, min(3, max(2, style + 1))) + 0.5 for x in atom.scripts]
    return _nucleus(atom, style) + max(scripts, default=0.0)


def _nucleus(atom: Atom, style: int) -> float:
    _, head, arguments, _ = atom
    scale, spaces = _SCALES[style], style < 2
    if head in _FRACTIONS:
        inner = min(3, style + 1 + (head == r"\tfrac"))
        return max(width(x, inner) for x in arguments) + 2.4 + 13 * (head == r"\binom")
    if head == r"\left":
        return width(arguments[1], style) + 2 * _bracket(arguments[1]) * scale + 3.4 * spaces
    if head.startswith(r"\begin"):
        return _table(arguments[0], head)
    if head in _UPRIGHT:
        bold, thin = 1.16 if head == r"\textbf" else 1.0, 1.7 * ("operator" in head)
        return _upright(arguments[0]) * scale * bold + thin
    if arguments:
        if head == "{" and arguments[0] in RELATIONS | OPERATIONS:
            return 7.8 * scale
        return width(arguments[0], style) + 10 * scale * (head == r"\sqrt")
    if head in RELATIONS or head in OPERATIONS:
        return 7.8 * scale + (5.6 + 2.2 * ("to" in head) if head in RELATIONS else 4.5) * spaces
    if _NAMED.match(head):
        return _upright(head[1:]) * scale + 1.7
    return 0.0 if head.isspace() else _SIGNS.get(head, 6.3) * scale


def _bracket(inside: str) -> float:
    return 7.9 if r"\frac" in inside or r"\begin" in inside else 4.6


def _upright(text: str) -> float:
    def letter(c: str) -> float:
        if c in "ijl.,;:'![]" or c in " ftrs()-":
            return 2.8 if c in "ijl.,;:'![]" else 3.4 if c in " f-" else 3.95
        return 8.4 if c in "mwMW" else 7.4 if c.isupper() else 4.5 if c in "cez" else 5.4

    return sum(map(letter, text))


def _table(body: str, head: str) -> float:
    columns: dict[int, float] = {}
    column, cell, style = 0, 0.0, int("aligned" not in head)
    for atom in (*atoms(body), Atom("", "\\\\")):
        if atom.head in ("&", "\\\\"):
            columns[column] = max(columns.get(column, 0.0), cell)
            column, cell = (column + 1) * (atom.head == "&"), 0.0
        else:
            cell += atom_width(atom, style)
    gaps = 10 * (len(columns) - 1) if style else 10 * ((len(columns) - 1) // 2)
    return sum(columns.values()) + gaps + 12 * ("cases" in head)
