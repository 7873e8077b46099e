"""Tables as curves, dots with error bars, and heat maps."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy
from numpy.typing import NDArray

from theorykit.display import plotting
from theorykit.display.latex import latex
from theorykit.display.text import Latex
from theorykit.errors import InputError
from theorykit.montecarlo.estimate import Floats
from theorykit.tables.cells import SIMULATED, Cell
from theorykit.tables.floats import as_floats, standard_errors
from theorykit.tables.parameters import without_false_zero

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINE_STYLES = ("-", "--", ":", "-.")
_MOST_CURVES_BY_DEFAULT = 7
_MOST_CURVES = 100
# Up to this many points, markers show that the line between them was not computed.
_MOST_MARKED = 15
_MARKERS = "os^Dv"


@dataclass(frozen=True)
class Data:
    """The columns of a table, their headings, and the parameters that were swept."""

    columns: Mapping[str, Any]
    headings: Mapping[str, Cell]
    axes: tuple[str, ...]

    def numbers(self, name: str) -> Floats:
        if (numbers := as_floats(self.columns[name])) is None:
            raise InputError(f"Column {name!r} is not all numbers, so it cannot be drawn.")
        if np.iscomplexobj(numbers):
            raise InputError(f"Column {name!r} is complex. Draw its .real or .imag yourself.")
        if numbers.dtype == object:
            raise InputError(f"Column {name!r} holds a number too large for float64 to draw.")
        return numbers

    def label(self, name: str) -> str:
        heading = self.headings[name]
        if isinstance(heading, sympy.Expr):
            return plotting.math(latex(heading))
        return str(heading) if isinstance(heading, Latex) else plotting.plain(str(heading))

    def levels(self, name: str) -> Floats:
        return np.unique(self.numbers(name))


def draw(data: Data, ax: Axes | None, x: str | None, ys: list[str], kind: str | None) -> Axes:
    """See `Table.plot`."""
    if kind not in (None, "curves", "heatmap"):
        raise InputError(f"kind must be 'curves' or 'heatmap', not {kind!r}.")
    varying = [name for name in data.axes if len(data.levels(name)) > 1]
    x = x or max(varying, key=lambda n: len(data.levels(n)), default=next(iter(data.columns)))
    others = [name for name in varying if name != x]
    ys = _with_simulations(data, ys) or [
        name
        for name, values in data.columns.items()
        if name not in (x, *data.axes) and as_floats(values) is not None
    ]
    if not ys:
        raise InputError(f"There is no column of numbers to draw against {x!r}.")
    is_dense = len(others) == 1 and len(data.levels(others[0])) > _MOST_CURVES_BY_DEFAULT
    if kind == "heatmap" or (kind is None and is_dense):
        if len(others) != 1 or x not in varying:
            raise InputError("A heat map needs a sweep over exactly two parameters.")
        return _heat_map(data, plotting.axes(ax), x, others[0], ys[0])
    return _curves(data, ax, x, others, ys)


def _with_simulations(data: Data, ys: list[str]) -> list[str]:
    companions = [name + SIMULATED for name in ys if name + SIMULATED in data.columns]
    return list(dict.fromkeys(ys + companions))


def _groups(data: Data, names: list[str]) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    """The label and the rows of each combination of values of `names`."""
    levels = [data.levels(name) for name in names]
    if np.prod([len(values) for values in levels], dtype=float) > _MOST_CURVES:
        raise InputError(f"That would be over {_MOST_CURVES} curves. Sweep fewer values.")
    cleaned = {name: without_false_zero(data.numbers(name)) for name in names}
    for values in itertools.product(*levels):
        rows = np.ones(len(next(iter(data.columns.values()))), dtype=bool)
        for name, value in zip(names, values, strict=True):
            rows &= data.numbers(name) == value
        yield ", ".join(f"{data.label(name)} = {cleaned[name][rows][0]:g}" for name in names), rows


def _curves(data: Data, ax: Axes | None, x: str, others: list[str], ys: list[str]) -> Axes:
    groups, is_numeric = list(_groups(data, others)), as_floats(data.columns[x]) is not None
    positions = data.numbers(x) if is_numeric else np.arange(len(data.columns[x]))
    families = list(dict.fromkeys(name.removesuffix(SIMULATED) for name in ys))
    values = {name: (data.numbers(name), standard_errors(data.columns[name])) for name in ys}
    ax = plotting.axes(ax)
    for group, rows in groups:
        order = np.flatnonzero(rows)[np.argsort(positions[rows], kind="stable")]
        colors: dict[str, str] = {}
        for name, (means, errors) in values.items():
            family = name.removesuffix(SIMULATED)
            color = colors.setdefault("" if others else family, plotting.next_color(ax))
            words = [data.label(name)] * (len(families) > 1 or not group) + [group] * bool(group)
            label = None if family != name and family in ys else ", ".join(words)
            style: dict[str, Any] = {"color": color, "label": label}
            if errors is not None:
                ax.errorbar(
                    positions[order],
                    means[order],
                    errors[order],
                    fmt="o",
                    ms=3.5,
                    capsize=2,
                    **style,
                )
            elif is_numeric and len(order) > 1:
                index = families.index(family)
                dashes = _LINE_STYLES[index % len(_LINE_STYLES)]
                # Simulated dots already mark the points, and must not be confused with theory.
                if len(order) <= _MOST_MARKED and name + SIMULATED not in values:
                    style |= {"marker": _MARKERS[index % len(_MARKERS)], "markersize": 4}
                ax.plot(positions[order], means[order], linestyle=dashes, **style)
            else:
                ax.plot(positions[order], means[order], "s", **style)
    if is_numeric:
        ax.set_xscale(_scale(np.unique(positions)))
    else:
        ax.set_xticks(positions, [plotting.plain(str(value)) for value in data.columns[x]])
    ax.set_xlabel(data.label(x))
    ax.set_ylabel(
        ", ".join(data.label(name) for name in ys if name in families) or data.label(ys[0])
    )
    if len(ax.get_legend_handles_labels()[0]) > 1:
        ax.legend(frameon=False)
    return ax


def _heat_map(data: Data, ax: Axes, x: str, y: str, value: str) -> Axes:
    across, up = (levels[np.isfinite(levels)] for levels in (data.levels(x), data.levels(y)))
    if not (across.size and up.size):
        raise InputError(f"A heat map needs a finite value of both {x} and {y}.")
    rows = np.isfinite(data.numbers(x)) & np.isfinite(data.numbers(y))
    image = np.full((len(up), len(across)), np.nan)
    place = (
        np.searchsorted(up, data.numbers(y)[rows]),
        np.searchsorted(across, data.numbers(x)[rows]),
    )
    image[place] = data.numbers(value)[rows]
    mesh = ax.pcolormesh(_edges(across), _edges(up), image, cmap=plotting.HEAT_MAP, rasterized=True)
    ax.set(xscale=_scale(across), yscale=_scale(up), xlabel=data.label(x), ylabel=data.label(y))
    ax.figure.colorbar(mesh, ax=ax, label=data.label(value))
    return ax


def _scale(levels: Floats) -> str:
    """Logarithmic for values that are spaced more evenly that way, over a wide range."""
    levels = levels[np.isfinite(levels)]
    if len(levels) < 3 or levels[0] <= 0 or levels[-1] < 20 * levels[0]:
        return "linear"
    unevenness = [np.std(steps) / np.mean(steps) for steps in np.diff([levels, np.log(levels)])]
    return "log" if unevenness[1] < unevenness[0] else "linear"


def _edges(levels: Floats) -> Floats:
    is_log = _scale(levels) == "log"
    centres = np.log(levels) if is_log else levels
    inner = (centres[1:] + centres[:-1]) / 2 if len(levels) > 1 else centres + 0.5
    edges = np.concatenate([[2 * centres[0] - inner[0]], inner, [2 * centres[-1] - inner[-1]]])
    return (np.exp(edges) if is_log else edges)[: len(levels) + 1]
