"""The Table type."""

from __future__ import annotations

import dataclasses
import itertools
import operator
import os
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from theorykit import limits
from theorykit.display.console import printable
from theorykit.display.text import Latex, for_html
from theorykit.errors import InputError, SuggestsAttributes, TheoryError, suggestion
from theorykit.files import write_atomically
from theorykit.montecarlo.verdict import Verdict
from theorykit.reading.names import is_variable_name
from theorykit.tables import formats, latex, parameters
from theorykit.tables.cells import Cell, cell, definition_in, without_nan

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame, Index, Series

Path = str | os.PathLike[str] | None
_SHOWN_ROWS = 60
# The rows shown of a longer table: the first ten and the last ten.
_EXCERPT = (*range(10), *range(-10, 0))


def table(
    rows: Iterable[Mapping[str, object]] | Mapping[str, object] | Table,
    *,
    digits: int = 6,
    exact: bool | Collection[str] = False,
    headers: Mapping[str, object] | None = None,
    caption: str | None = None,
    label: str | None = None,
) -> Table:
    r"""A table of results, for LaTeX, Markdown, HTML, CSV, JSON, pandas or a plot.

    Parameters
    ----------
    rows : list of dict, dict, DataFrame or Table
        One dict a row; or a dict of columns; or one dict of single values. A cell is text, a
        number, a formula, a Quantity, an Estimate or a Verdict. Text is always escaped.
    digits : int
        Significant digits. A cell that has fewer right digits, such as a float, shows fewer.
    exact : bool or list of str
        Show closed forms in place of their digits, everywhere or in these columns.
    headers : dict, optional
        The heading of a column: text, a SymPy expression or `tk.Latex`. A column named like a
        variable (mu1, lambda) is set as mathematics without it.
    caption, label : str, optional
        With either, the LaTeX is a whole float: ``table``, or ``table*`` if it is too wide for one
        column of a two-column paper. A caption with mathematics must be a `tk.Latex`.

    Examples
    --------
    >>> t = tk.table([{"activation": "ReLU", "mu0": tk.activation("relu").mu0}], digits=4)
    >>> print(t.to_latex())
    \begin{tabular}{ll}
      \toprule
      activation & $\mu_{0}$ \\
      \midrule
      ReLU & $0.3989$ \\
      \bottomrule
    \end{tabular}
    """
    source = rows if isinstance(rows, Table) else Table(_columns_from(rows))
    if isinstance(exact, Collection):
        exact_columns = [exact] if isinstance(exact, str) else exact
    else:
        exact_columns = source.columns if exact else ()
    if not isinstance(headers, Mapping | None):
        raise InputError("headers must be a dict, from a column's name to its heading.")
    for name in (*exact_columns, *(headers or {})):
        source._require(name)
    return dataclasses.replace(
        source,
        _digits=limits.checked_digits(digits),
        _exact=frozenset(exact_columns),
        _headers={**source._headers, **(headers or {})},
        _caption=source._caption if caption is None else _checked_caption(caption),
        _label=source._label if label is None else latex.checked_label(label),
    )


def _checked_caption(caption: object) -> str:
    if not isinstance(caption, str):
        raise InputError(f"caption must be text, not {caption!r}.")
    if "$" in caption and not isinstance(caption, Latex):
        warnings.warn(
            "The caption holds $, which will be printed as a dollar sign. For mathematics, "
            'write caption=tk.Latex(r"…").',
            stacklevel=3,
        )
    return caption


def _frame_columns(frame: DataFrame) -> dict[str, list[object]]:
    """The columns of a DataFrame, after those of its index unless that only numbers the rows."""
    index, named = frame.index, []
    if index.nlevels > 1 or index.name is not None or index.dtype.kind not in "iu":
        for level, name in enumerate(index.names):
            unnamed = "index" if index.nlevels == 1 else f"level_{level}"
            named.append((unnamed if name is None else name, index.get_level_values(level)))
    named += [(name, frame.iloc[:, position]) for position, name in enumerate(frame.columns)]
    columns: dict[str, list[object]] = {}
    for key, values in named:
        parts = key if isinstance(key, tuple) else (key,)
        name = " ".join(filter(None, map(str, parts)))
        # A float32 keeps its type, so that it is printed with the digits that it has.
        is_float = values.dtype.kind == "f" and isinstance(values.dtype, np.dtype)
        cells = list(values.to_numpy()) if is_float else _plain_cells(values)
        if name in columns:
            if index.nlevels == 1 and key == index.name and cells == columns[name]:
                continue  # set_index(drop=False) lists one column twice.
            raise InputError(f"Two columns have the same name, {name!r}. Rename one.")
        columns[name] = cells
    return columns


def _plain_cells(values: Series | Index) -> list[object]:
    """The values, with a missing one as None, and one of pandas' own types (a date) as text."""
    return [
        None
        if is_missing and not isinstance(x, float)
        else str(x)
        if type(x).__module__.startswith("pandas")
        else x
        for x, is_missing in zip(values.tolist(), values.isna(), strict=True)
    ]


def _listed(rows: Iterable[object]) -> list[Any]:
    most = limits.SWEEP_POINTS
    count = operator.length_hint(rows)
    if count > most or len(listed := list(itertools.islice(rows, most + 1))) > most:
        raise InputError(f"The table is past the limit of {most:,} rows. Split it.")
    return listed


def _columns_from(rows: Any) -> dict[str, Sequence[Any]]:
    if hasattr(rows, "to_dict") and hasattr(rows, "columns"):
        rows = _frame_columns(rows)
    elif hasattr(rows, "to_frame") and hasattr(rows, "index"):
        rows = _frame_columns(rows.to_frame(rows.name if rows.name is not None else "value"))
    if isinstance(rows, Mapping):
        is_column = [
            isinstance(x, list | tuple | range) or getattr(x, "ndim", 0) > 0 for x in rows.values()
        ]
        columns = {
            name: _listed(x) if any(is_column) and np.iterable(x) else [x]
            for name, x in rows.items()
        }
        if len(set(map(len, columns.values()))) > 1 or any(is_column) != all(is_column):
            raise InputError("The columns differ in length. Give each a value for every row.")
    else:
        records = _listed(rows) if isinstance(rows, Iterable) else [rows]
        if not all(isinstance(record, Mapping) for record in records):
            raise InputError("A table takes a list of dicts, one a row: [{'name': value}, …].")
        names = dict.fromkeys(name for record in records for name in record)
        columns = {name: [record.get(name) for record in records] for name in names}
    if not columns:
        raise InputError("The table has no column. Give at least one row with a value.")
    if len(set(map(str, columns))) < len(columns):
        raise InputError("Two columns have the same name. Rename one.")
    return {name if isinstance(name, str) else str(name): cells for name, cells in columns.items()}


@dataclass(frozen=True, repr=False, eq=False)
class Table(SuggestsAttributes):
    """Columns of results. Get one from `tk.table` or a model's `sweep`.

    ``t["name"]`` is a column, and ``len(t)`` the number of rows. Each ``to_…`` method returns
    text; given a `path`, it also writes the file, atomically. Its `digits` overrides the table's.

    Examples
    --------
    >>> print(tk.table({"a": [1, 2], "mean": [tk.Quantity("1/3"), tk.Quantity("pi")]}).to_csv())
    a,mean
    1,0.333333
    2,3.14159
    """

    _columns: Mapping[str, Any]
    _digits: int = 6
    _exact: frozenset[str] = frozenset()
    _headers: Mapping[str, object] = field(default_factory=dict)
    _caption: str | None = None
    _label: str | None = None
    # The columns that a sweep ran over, and how many digits of its other float columns are right.
    _axes: tuple[str, ...] = ()
    _right_digits: int | None = None
    # The LaTeX of names in the first column, which a paper prints in their place.
    _row_symbols: Mapping[str, str] = field(default_factory=dict)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns."""
        return tuple(self._columns)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """The rows, as dicts."""
        for row in zip(*self._columns.values(), strict=True):
            yield dict(zip(self._columns, row, strict=True))

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __getitem__(self, name: str) -> Any:
        """A column: an array from a sweep, or else a list of the values as they were given."""
        self._require(name)
        return self._columns[name].copy()

    def to_latex(
        self,
        path: Path = None,
        *,
        digits: int | None = None,
        caption: str | None = None,
        label: str | None = None,
    ) -> str:
        """A table for the booktabs package, with decimal points aligned."""
        columns = list(self._readable_cells(digits).values())
        columns[0] = [
            Latex(f"${symbol}$") if (symbol := self._row_symbols.get(str(name))) else name
            for name in columns[0]
        ]
        caption = self._caption if caption is None else _checked_caption(caption)
        label = label or self._label
        return _deliver(latex.tabular(self._headings(), columns, caption, label), path)

    def to_macros(self, path: Path = None, *, digits: int | None = None, prefix: str = "tk") -> str:
        r"""A ``\newcommand`` for each cell, for the numbers in a paper's prose.

        Its name is `prefix`, then the row's first cell (in a sweep, its parameters) unless there
        is one row of numbers only, then the column, with digits spelled out.

        Examples
        --------
        >>> print(tk.table({"mu1": tk.Quantity("1/3")}, digits=3).to_macros())
        \newcommand{\tkMuOne}{\ensuremath{0.333}}
        """
        cells, first = self._cells(digits), self.columns[0]
        has_row_names = len(self) > 1 or (len(cells) > 1 and isinstance(cells[first][0], str))
        keys = self._axes or ((first,) if has_row_names else ())
        named = []
        for row in range(len(self)):
            words = [_key_words(key, cells[key][row]) for key in keys]
            named += [([*words, name], cells[name][row]) for name in cells if name not in keys]
        return _deliver(latex.macros(prefix, named), path)

    def to_markdown(self, path: Path = None, *, digits: int | None = None) -> str:
        """A Markdown pipe table."""
        cells = self._readable_cells(digits)
        return _deliver(formats.markdown(self._headings(), cells, self._caption), path)

    def to_html(self, path: Path = None, *, digits: int | None = None) -> str:
        """An HTML table."""
        cells = self._readable_cells(digits)
        return _deliver(formats.html(self._headings(), cells, self._caption), path)

    def to_csv(self, path: Path = None, *, digits: int | None = None) -> str:
        """CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
        return _deliver(formats.comma_separated(self._cells(digits)), path)

    def to_json(self, path: Path = None, *, digits: int | None = None) -> str:
        """A JSON list with an object for each row; numbers are decimal strings."""
        return _deliver(formats.json_records(self._cells(digits)), path)

    def to_pandas(self) -> DataFrame:
        """A DataFrame of floats and text. It needs pandas, from the `pandas` extra."""
        try:
            import pandas
        except ImportError:
            raise TheoryError("to_pandas needs pandas. Install it: pip install pandas") from None
        from theorykit.tables.floats import float_columns

        return pandas.DataFrame(float_columns(self._columns))

    def plot(
        self,
        ax: Axes | None = None,
        *,
        x: str | None = None,
        y: str | Sequence[str] | None = None,
        kind: str | None = None,
    ) -> Axes:
        """Draw columns `y` against `x`, with estimates as dots with error bars.

        A sweep gives one curve for each value of its other parameters. `kind` is "curves" or
        "heatmap"; the default is a heat map for two parameters with more than 7 values each.
        """
        from theorykit.tables import drawing

        names = [y] if isinstance(y, str) else list(y or ())
        for name in names + ([] if x is None else [x]):
            self._require(name)
        headings = dict(zip(self.columns, self._headings(), strict=True))
        return drawing.draw(drawing.Data(self._columns, headings, self._axes), ax, x, names, kind)

    def _require(self, name: object) -> None:
        if not isinstance(name, str) or name not in self._columns:
            raise InputError(
                f"There is no column {name!r}. There are: {', '.join(self.columns)}."
                + suggestion(name, self.columns)
            )

    def _headings(self) -> list[Cell]:
        return [self._heading(name) for name in self._columns]

    def _heading(self, name: str) -> Cell:
        if name in self._headers:
            heading = self._headers[name]
            return heading if isinstance(heading, str | sympy.Expr) else str(heading)
        first = next(iter(self._columns[name]), None)
        label = definition.label() if (definition := definition_in(first)) else None
        if label and label.name == name and label.symbol and not is_variable_name(name):
            return Latex(f"${label.symbol}$")
        # A word after an underscore is more likely a name, as in n_trials, than a subscript.
        is_mathematics = is_variable_name(name) and not re.search("_[A-Za-z]{4}", name)
        return sympy.Symbol(name) if is_mathematics else name

    def _cells(
        self, digits: int | None, rows: Sequence[int] | None = None
    ) -> dict[str, list[Cell]]:
        wanted = self._digits if digits is None else limits.checked_digits(digits)
        cells = {}
        for name, values in self._columns.items():
            shown, exact = wanted, name in self._exact
            if self._right_digits and name not in self._axes and isinstance(values, np.ndarray):
                shown = min(wanted, self._right_digits)
            chosen = values if rows is None else [values[row] for row in rows]
            try:
                cells[name] = [cell(value, shown, exact=exact) for value in chosen]
            except TheoryError as error:
                raise type(error)(f"In column {name!r}: {error}") from error
        return cells

    def _readable_cells(
        self, digits: int | None, rows: Sequence[int] | None = None
    ) -> dict[str, list[Cell]]:
        """The cells for a reader. CSV, JSON and macros have `_cells`, which programs rely on."""
        cells = self._cells(digits, rows)
        for name in self._axes:
            if isinstance(values := self._columns[name], np.ndarray) and values.dtype == float:
                values = parameters.without_false_zero(values)
                chosen = values if rows is None else values[list(rows)]
                cells[name] = [*parameters.uniform_numerals(chosen, digits or self._digits)]
        return {name: list(map(without_nan, column)) for name, column in cells.items()}

    def _excerpt(self) -> dict[str, list[Cell]]:
        if len(self) <= _SHOWN_ROWS:
            return self._readable_cells(None)
        cells = self._readable_cells(None, _EXCERPT)
        for index, column in enumerate(cells.values()):
            column.insert(len(_EXCERPT) // 2, "…" if index else f"… ({len(self):,} rows)")
        return cells

    def _reasons(self) -> list[str]:
        """Why each inconclusive verdict on show is so, after the name of its row."""
        rows = range(len(self)) if len(self) <= _SHOWN_ROWS else _EXCERPT
        names, rows_by_reason = self._columns[self.columns[0]], dict[str, list[str]]()
        for row, values in itertools.product(rows, self._columns.values()):
            if isinstance(verdict := values[row], Verdict) and verdict.status == "inconclusive":
                name = names[row] if isinstance(names[row], str) else f"row {row % len(self) + 1}"
                rows_by_reason.setdefault(verdict.reason, []).append(name)
        return [f"{', '.join(where)}: {reason}" for reason, where in rows_by_reason.items()]

    def _ipython_key_completions_(self) -> tuple[str, ...]:
        return self.columns

    @printable
    def __repr__(self) -> str:
        return "\n".join([formats.plain(self._excerpt(), self._caption), *self._reasons()])

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{for_html(reason)}</p>\n" for reason in self._reasons())
        return formats.html(self._headings(), self._excerpt(), self._caption) + notes


def as_plain_text(source: Table, *, digits: int | None = None) -> str:
    """Every row, where `repr` gives an excerpt of a long table."""
    return formats.plain(source._readable_cells(digits), source._caption) + "\n"


def right_digits(source: Table) -> int | None:
    """How many digits of a sweep's floats are right; None for any other table."""
    has_floats = any(
        isinstance(values, np.ndarray) and name not in source._axes
        for name, values in source._columns.items()
    )
    return source._right_digits if has_floats else None


def _key_words(column: str, key: Cell) -> str:
    return key if isinstance(key, str) else f"{column} {key}"


def _deliver(text: str, path: Path) -> str:
    if path is not None:
        write_atomically(path, text)
    return text
