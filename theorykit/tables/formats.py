"""Tables as plain text, Markdown, HTML, CSV and JSON."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Callable, Mapping, Sequence

import sympy

from theorykit.display import text
from theorykit.display.latex import latex
from theorykit.display.numbers import Numeral
from theorykit.tables.cells import Cell, Simulated

Columns = Mapping[str, Sequence[Cell]]


def _grid(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [[item.ljust(width) for item, width in zip(row, widths, strict=True)] for row in rows]


def _rows(columns: Columns, write: Callable[[Cell], str]) -> list[list[str]]:
    return [[write(cell) for cell in row] for row in zip(*columns.values(), strict=True)]


def plain(columns: Columns, caption: str | None) -> str:
    """Aligned columns for a terminal."""
    rows = [list(map(text.one_line, columns)), *_rows(columns, lambda c: text.one_line(str(c)))]
    lines = ["  ".join(row).rstrip() for row in _grid(rows)]
    return "\n".join([text.one_line(caption), *lines] if caption else lines)


def _marked_up(escape: Callable[[str], str]) -> Callable[[Cell], str]:
    def write(cell: Cell) -> str:
        if isinstance(cell, sympy.Expr):
            return escape(text.Latex(f"${latex(cell)}$"))
        return escape(cell) if isinstance(cell, str) else str(cell)

    return write


def markdown(headers: Sequence[Cell], columns: Columns, caption: str | None) -> str:
    """A pipe table."""
    write = _marked_up(text.for_markdown)
    head, _, *body = _grid(
        [list(map(write, headers)), ["---"] * len(columns), *_rows(columns, write)]
    )
    lines = [f"| {' | '.join(row)} |" for row in (head, ["-" * len(item) for item in head], *body)]
    return "\n".join([write(caption), "", *lines] if caption else lines) + "\n"


def html(headers: Sequence[Cell], columns: Columns, caption: str | None) -> str:
    """A <table>, with formulas for MathJax."""
    write = _marked_up(text.for_html)

    def row(tag: str, items: Sequence[str]) -> str:
        cells = "".join(f'<{tag} style="text-align: left">{item}</{tag}>' for item in items)
        return f"<tr>{cells}</tr>"

    title = [f"<caption>{write(caption)}</caption>"] if caption else []
    head = f"<thead>{row('th', [write(header) for header in headers])}</thead>"
    body = [row("td", items) for items in _rows(columns, write)]
    return "\n".join(["<table>", *title, head, "<tbody>", *body, "</tbody>", "</table>"]) + "\n"


def flattened(columns: Columns) -> dict[str, Sequence[Cell]]:
    """The columns with each estimate's standard error and status in columns of their own."""
    flat: dict[str, Sequence[Cell]] = {}

    def add(name: str, cells: list[Cell]) -> None:
        while name in columns or name in flat:
            name += "_"
        flat[name] = cells

    for name, cells in columns.items():
        estimates = [cell if isinstance(cell, Simulated) else None for cell in cells]
        flat[name] = [e.parts()[0] if e else cell for e, cell in zip(estimates, cells, strict=True)]
        if any(estimates):
            add(f"{name}_stderr", [e.parts()[1] if e else "" for e in estimates])
        if any(e and e.status for e in estimates):
            add(f"{name}_status", [e.status if e else "" for e in estimates])
    return flat


def comma_separated(columns: Columns) -> str:
    """CSV in which only numbers can start with a sign."""

    def write(cell: Cell) -> str:
        field = str(cell) if isinstance(cell, Numeral) else text.for_spreadsheet(str(cell))
        # Where the separator is a semicolon or a tab, what follows one would start a new cell.
        return re.sub(r"([;\t\r\n]\s*)(?=[=+@])", r"\1'", field)

    flat, stream = flattened(columns), io.StringIO()
    csv.writer(stream).writerows([list(map(write, flat)), *_rows(flat, write)])
    return re.sub(r'("[^"]*")|\r\n', lambda match: match[1] or "\n", stream.getvalue())


def json_records(columns: Columns) -> str:
    """A list of objects, with numbers as decimal strings so that no digit is lost."""
    flat = flattened(columns)
    records = [dict(zip(flat, row, strict=True)) for row in _rows(flat, str)]
    return json.dumps(records, indent=2, ensure_ascii=False) + "\n"
