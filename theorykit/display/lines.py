"""Breaking LaTeX mathematics into lines that fit a column."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from theorykit.display.widths import RELATIONS, Atom, atom_width, atoms, width

# In points. A column of a two-column paper has 229 to 245, and a notebook's cell far more.
COLUMN, CELL = 224.0, 440.0
# The height of an article's page, and of a row without a fraction.
_PAGE, _ROW = 550.0, 15.0
_NEW_ROW = " \\\\\n"
INDENT, _INDENT_WIDTH, _TIMES_WIDTH = r"\quad ", 10.0, 13.0
# What a break costs: between words or terms, between factors, and for each open bracket.
_LINE, _AT_TERM, _AT_FACTOR, _PER_BRACKET = 10.0, 1.0, 12.0, 13.0
_SPACE_AT_THE_END = re.compile(r"(\\ |\\q?quad|\s)+$")


class _Piece(NamedTuple):
    """`cost` is that of a break before it, and `lead` then starts the new line."""

    text: str
    width: float
    cost: float = math.inf
    lead: str = ""


def broken(line: str, room: float = COLUMN) -> list[str]:
    """`line` as lines of at most `room` points where it can be; all but the first are indented."""
    if width(line) <= room:
        return [line]
    pieces = list(_pieces(line, room - 4 * _INDENT_WIDTH, 0))
    starts = [0, *(k for k, piece in enumerate(pieces) if k and piece.cost < math.inf), len(pieces)]
    before = [0.0]
    for piece in pieces:
        before.append(before[-1] + piece.width)
    best = {0: (0.0, 0)}
    for count, end in enumerate(starts[1:], start=1):
        options: list[tuple[float, int]] = []
        for start in reversed(starts[max(0, count - 200) : count]):
            margin = _INDENT_WIDTH + _TIMES_WIDTH * (r"\times" in pieces[start].lead)
            spare = room - (before[end] - before[start]) - margin * bool(start)
            if spare < 0 and options:
                break
            cost = _LINE + (pieces[start].cost if start else 0) + (spare / room) ** 2
            options.append((best[start][0] + cost + 100 * max(0, -spare), start))
        best[end] = min(options)
    lines, end = [], len(pieces)
    while end:
        start = best[end][1]
        text = "".join(piece.text for piece in pieces[start:end]).replace("}\0\\text{", "")
        lines.append((INDENT + pieces[start].lead) * bool(start) + text.replace("\0", ""))
        end = start
    return [_SPACE_AT_THE_END.sub("", line) for line in reversed(lines)]


def _pieces(line: str, room: float, depth: int) -> Iterator[_Piece]:
    last, is_spaced = Atom("", "("), False
    for atom in atoms(line):
        if atom.head.isspace():
            is_spaced = True
            yield _Piece(" ", 0.0)
            continue
        cost, lead = _break_between(last, atom, is_spaced)
        cost += _PER_BRACKET * depth
        if atom.head == r"\text" and not atom.scripts:
            first, *others = _words(atom.arguments[0])
            yield from (first._replace(cost=cost), *others)
        elif atom.head == r"\left" and atom_width(atom) > room:
            # \left and \right cannot stand on different lines, but brackets of a fixed size can.
            opening, inside, closing = atom.arguments
            size = r"\bigg" if r"\frac" in inside else r"\big"
            scripts = atom.text[atom.text.rindex(r"\right" + closing) + len(closing) + 6 :]
            yield _Piece(f"{size}l{opening} ", 8.0, cost, lead)
            yield from _pieces(inside, room, depth + 1)
            yield _Piece(f"{size}r{closing}{scripts}", 8.0 + width("{}" + scripts))
        else:
            yield _Piece(atom.text, atom_width(atom), cost, lead)
        depth = max(0, depth + (atom.head in ("(", "[")) - (atom.head in (")", "]")))
        last, is_spaced = atom, False


def _words(text: str) -> Iterator[_Piece]:
    """A NUL marks where two words that stay on one line are joined again."""
    for k, word in enumerate(re.findall(r" *[^ ]+ *", text) or [text]):
        written = rf"\text{{{word}}}"
        yield _Piece("\0" * bool(k) + written, width(written), _AT_TERM)


def _break_between(last: Atom, atom: Atom, is_spaced: bool) -> tuple[float, str]:
    if last.head in ("(", "[", "+", "-", r"\times", r"\cdot") or last.head in RELATIONS:
        return math.inf, ""
    if atom.head in ("\\ ", r"\quad", r"\qquad", ")", "]", ",", ";"):
        return math.inf, ""
    is_after_words = last.head == r"\text" and last.arguments[0].endswith(" ")
    if last.head in (",", ";", "\\ ", r"\quad", r"\qquad") or is_after_words:
        return 0.0 if last.head != r"\text" else _AT_TERM, ""
    if atom.head in ("+", "-", r"\wedge", r"\vee"):
        return _AT_TERM * (atom.head in ("+", "-")), "{}"
    if atom.head in RELATIONS:
        return 0.5 if atom.head == r"\approx" else 3 * _AT_TERM, "{}"
    if atom.head == r"\text" and atom.arguments[0].startswith(" "):
        return _AT_TERM, ""
    ends_factor = last.head in (")", "]", r"\left", r"\frac", r"\sqrt", "e") or (
        len(last.head) == 1 and bool(last.scripts)
    )
    if ((is_spaced and ends_factor) or last.head == r"\,") and atom.head != r"\cdot":
        return _AT_FACTOR, r"{}\times "
    return math.inf, ""


def stacked(lines: Iterable[str], room: float = COLUMN) -> str:
    """The lines one below the other, flush left, each broken to fit."""
    rows = [row for line in lines for row in broken(line, room)]
    return rows[0] if len(rows) == 1 else aligned(f"& {row}" for row in rows)


def where_list(rows: Iterable[str], room: float = COLUMN) -> list[str]:
    """The word "where" and the definitions, with short ones side by side."""
    lines: list[str] = []
    for row in dict.fromkeys(rows):
        joined = rf"{lines[-1]}, \quad {row}" if lines else rf"\text{{where }} {row}"
        if width(joined) <= room:
            lines[-1:] = [joined]
        else:
            lines += [row] if lines else [r"\text{where}", row]
    return lines


def aligned(rows: Iterable[str]) -> str:
    """The rows in an `aligned` environment."""
    body = _NEW_ROW.join(rows)
    return f"\\begin{{aligned}}\n{body}\n\\end{{aligned}}"


def paged(math: str) -> str:
    """An `aligned` environment as several displays, if it is taller than a page.

    `$$ $$` ends one display and starts the next, inside \\[ \\], `equation` and Markdown alike.
    """
    body = math.removeprefix("\\begin{aligned}\n").removesuffix("\n\\end{aligned}")
    rows: list[str] = []
    for line in body.split(_NEW_ROW):
        is_inside = bool(rows) and rows[-1].count(r"\begin{") > rows[-1].count(r"\end{")
        rows += [rows.pop() + _NEW_ROW + line if is_inside else line]
    heights = [_ROW * (1 + row.count("\\\\")) * (1 + (r"\frac" in row)) for row in rows]
    if body == math or sum(heights) <= _PAGE:
        return math
    parts, used = [rows[:1]], heights[0]
    for row, height in zip(rows[1:], heights[1:], strict=True):
        # Short parts fill the pages best. An indented row continues the one above.
        if used > _PAGE / (1.5 if row.startswith(f"& {INDENT}") else 4):
            parts, used = [*parts, []], 0.0
        parts[-1].append(row)
        used += height
    return "\n$$ $$\n".join(map(aligned, parts))


def in_notebook(math: str) -> str:
    """What `_repr_latex_` returns for this mathematics."""
    return rf"$\displaystyle {math}$"
