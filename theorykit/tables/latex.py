"""Tables and macros as LaTeX. A table needs only the booktabs package."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Sequence

import sympy

from theorykit.display.latex import latex as to_math
from theorykit.display.numbers import Numeral
from theorykit.display.text import for_latex
from theorykit.errors import InputError
from theorykit.formulas.symbols import spelled
from theorykit.tables.cells import Cell, Simulated

_LABEL = re.compile(r"[A-Za-z0-9:._/+ -]+")
_SPOKEN = {
    "0": "Zero", "1": "One", "2": "Two", "3": "Three", "4": "Four", "5": "Five", "6": "Six",
    "7": "Seven", "8": "Eight", "9": "Nine", ".": "Point", "-": "Minus", "/": "Over", "+": "Plus",
}  # fmt: skip
# Widths are counted in characters of 10 pt type, which are about 5 pt each.
_LINE = 70  # A line of a one-column article.
_HALF_PAGE = 41  # A line of a two-column article, less an allowance for wide signs.
_MARGIN = 6  # An allowance for wide letters and a paragraph's indent.
_GAP = 2.5  # The space between two columns of a table.
_NARROWEST = 15  # Prose is not broken into shorter lines than this.


def mathematics(expr: sympy.Expr) -> str:
    """A formula in math mode, in commands that LaTeX has without any package."""
    # A symbol's name is the user's text too, and SymPy would pass it on unescaped.
    names = {
        s: rf"\mbox{{{for_latex(s.name)}}}"
        for s in expr.atoms(sympy.Symbol)
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*", s.name)
    }
    latex = to_math(expr, symbol_names=names)
    for command, plain in (
        (r"\operatorname", r"\mathrm"),
        (r"\mathbb", r"\mathrm"),
        (r"\text{", r"\mbox{"),
        (r"\begin{cases}", r"\left\{\begin{array}{ll}"),
        (r"\end{cases}", r"\end{array}\right."),
        (r"\begin{matrix}", r"\begin{array}{cccccccccccc}"),
        (r"\end{matrix}", r"\end{array}"),
    ):
        latex = latex.replace(command, plain)
    return latex


def _numeral(cell: Cell) -> Numeral | None:
    if isinstance(cell, Simulated):
        return cell.numeral
    return cell if isinstance(cell, Numeral) else None


def _whole_part(number: Numeral) -> str:
    return re.split(r"[^-0-9]", number.mantissa)[0]


def markup(cell: Cell, padding: str = "") -> str:
    """One cell, after `padding` of invisible characters."""
    if isinstance(cell, str):
        return for_latex(cell)
    if (number := _numeral(cell)) is None:
        return f"${mathematics(cell)}$"
    blank = rf"\phantom{{{padding}}}" if padding else ""
    # After a phantom, a minus would be spaced as a subtraction.
    shown = re.sub("^-", "{-}", number.latex()) if padding else number.latex()
    status = f" {cell.status}" if isinstance(cell, Simulated) and cell.status else ""
    return f"${blank}{shown}${status}"


def _aligned(column: Sequence[Cell]) -> list[str]:
    """Flush left, with numbers padded so that their decimal points stand in one line."""
    wholes = [None if (n := _numeral(cell)) is None else _whole_part(n) for cell in column]
    width = max((len(whole.lstrip("-")) for whole in wholes if whole), default=0)
    has_minus = any(whole and whole.startswith("-") for whole in wholes)

    def padding(whole: str | None) -> str:
        if not whole:
            return ""
        minus = "-" if has_minus and not whole.startswith("-") else ""
        return minus + "0" * (width - len(whole.lstrip("-")))

    return [markup(cell, padding(whole)) for cell, whole in zip(column, wholes, strict=True)]


def _length(cell: Cell) -> int:
    """About how many characters the cell prints."""
    # A sign between two terms is wide, and has space on both sides.
    text = re.sub(r" ?\\(times|pm) ?| [-+] ", "xxx", markup(cell))
    return len(re.sub(r"[\\{}$_^]", "", re.sub(r"\\[A-Za-z]+", "x", text)))


def _width(columns: Sequence[Sequence[Cell]]) -> float:
    return sum(max(map(_length, column)) + _GAP for column in columns)


def _is_prose(cell: Cell) -> bool:
    return isinstance(cell, str) and " " in cell and _length(cell) > 2 * _NARROWEST


def _line_share(columns: Sequence[Sequence[Cell]]) -> float | None:
    """The part of a line that each column of prose gets, or None if none needs breaking."""
    is_prose = [any(map(_is_prose, column)) for column in columns]
    if not any(is_prose):
        return None
    widths = [max(map(_length, column)) for column in columns]
    excess = _width(columns) + _MARGIN - _LINE
    if excess <= 0:
        return None
    room = sum(itertools.compress(widths, is_prose)) - excess
    return max(room / sum(is_prose), _NARROWEST) / _LINE


def _written(column: Sequence[Cell], share: float | None) -> list[str]:
    """The heading and the cells of a column, with text broken into lines if it holds prose."""
    items = [markup(column[0]), *_aligned(column[1:])]
    if share is None or not any(map(_is_prose, column)):
        return items
    return [
        rf"\parbox[t]{{{share:.2f}\linewidth}}{{\raggedright {item}\strut}}"
        if isinstance(cell, str) and _length(cell) > _NARROWEST
        else item
        for cell, item in zip(column, items, strict=True)
    ]


def tabular(
    headers: Sequence[Cell],
    columns: Sequence[Sequence[Cell]],
    caption: str | None,
    label: str | None,
) -> str:
    """A booktabs tabular; inside a table float if it has a caption or a label."""
    headed = [[header, *column] for header, column in zip(headers, columns, strict=True)]
    share = _line_share(headed)
    written = [_written(column, share) for column in headed]
    head, *rows = (" & ".join(row) + r" \\" for row in zip(*written, strict=True))
    body = [r"\toprule", head, r"\midrule", *rows, r"\bottomrule"]
    lines = [rf"\begin{{tabular}}{{{'l' * len(columns)}}}", *_indented(body), r"\end{tabular}"]
    if caption is not None or label is not None:
        # A label needs a caption, even an empty one, since the caption numbers the table.
        top = [r"\centering", rf"\caption{{{for_latex(caption or '')}}}"]
        top += [] if label is None else [rf"\label{{{checked_label(label)}}}"]
        # table* spans both columns of a paper that has two, and is a plain table in any other.
        is_wide = _width(headed) > _HALF_PAGE
        kind, placement = ("table*", "tbp") if is_wide else ("table", "htbp")
        lines = [rf"\begin{{{kind}}}[{placement}]", *_indented(top + lines), rf"\end{{{kind}}}"]
    return "\n".join(lines) + "\n"


def _indented(lines: list[str]) -> list[str]:
    return ["  " + line for line in lines]


def checked_label(label: str) -> str:
    """A label cannot be escaped, so one with special characters is refused."""
    if not isinstance(label, str) or not _LABEL.fullmatch(label):
        raise InputError(f"label {label!r} may hold only letters, digits and : . _ / + -.")
    return label


def macros(prefix: str, named_cells: Sequence[tuple[Sequence[str], Cell]]) -> str:
    r"""A \newcommand for each cell, named by `prefix` and the cell's words."""
    if not isinstance(prefix, str) or not re.fullmatch(r"[A-Za-z]*", prefix):
        raise InputError(
            f"prefix {prefix!r} may hold only letters, as a LaTeX command's name does."
        )
    lines: dict[str, str] = {}
    for words, cell in named_cells:
        name = prefix + "".join(map(_in_letters, words))
        if name in lines or name == prefix:
            raise InputError(
                f"{' '.join(words)!r} gives no macro name of its own (\\{name}). "
                "Make the first column, and the column names, differ in letters or digits."
            )
        body = re.sub(r"^\$(.*)\$", r"\\ensuremath{\1}", markup(cell))
        lines[name] = (
            rf"\newcommand{{\{name}}}{{{markup(cell) if isinstance(cell, str) else body}}}"
        )
    return "\n".join(lines.values()) + "\n"


def _in_letters(text: str) -> str:
    plain = unicodedata.normalize("NFKD", spelled(text))
    parts = re.findall(r"[A-Za-z]+|[0-9+/]|[.-](?=[0-9])", plain)
    return "".join(_SPOKEN.get(part, part[0].upper() + part[1:]) for part in parts)
