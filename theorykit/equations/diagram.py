"""The diagram of a system's branches: its transitions, its table and its plot."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from theorykit.display import plotting
from theorykit.display.console import printable
from theorykit.display.latex import latex
from theorykit.display.text import Latex
from theorykit.equations.branch_search import BranchSearch, SampledArc, Transition
from theorykit.equations.crossings import crossings
from theorykit.equations.solution import Solutions
from theorykit.errors import InputError, SuggestsAttributes
from theorykit.formulas.symbols import spelled, symbol
from theorykit.numerics.arithmetic import Array
from theorykit.tables.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TABLE_DIGITS = 8
_LINES = {True: ("-", "stable"), False: ("--", "unstable"), None: ("-", None)}
_MARKS = {"fold": "o", "bifurcation": "s"}


class Diagram(SuggestsAttributes):
    """The branches of a system over a range of one parameter. See `System.branches`.

    Examples
    --------
    >>> system = tk.self_consistent("m = tanh(beta*(m + h))", domain={"m": (-1, 1)})
    >>> system.branches("beta", (0.5, 2), h=0).bifurcations
    m = 0, beta = 1  (bifurcation)
    """

    def __init__(self, search: BranchSearch) -> None:
        self._search, self._system = search, search.origin.system

    @functools.cached_property
    def _crossings(self) -> list[Transition]:
        return crossings(self._search)

    @property
    def folds(self) -> Solutions:
        """Where a branch turns back, so that two solutions meet and vanish."""
        return self._listed(self._search.found, "fold")

    @property
    def bifurcations(self) -> Solutions:
        """Where one branch leaves another."""
        return self._listed(self._search.found, "bifurcation")

    @property
    def crossings(self) -> Solutions:
        """Where the solution with the largest potential jumps to another branch.

        The unknowns are those just below the jump. With the suffix "_after", as in "m_after",
        they are those just above it. A system without a potential has no crossings.
        """
        return self._listed(self._crossings, "crossing")

    @functools.cached_property
    def table(self) -> Table:
        """Points on all the branches. A branch is numbered anew after each fold or bifurcation."""
        search, parts = self._search, []
        names = {search.parameter.name: search.row}
        names |= {x.name: row for row, x in enumerate(self._system.unknowns)}
        for number, (arc, _, points, errors) in enumerate(search.samples, start=1):
            space, whole = arc.tracer.space, points[:, _are_right(points, errors).all(axis=0)]
            part = {"branch": [number] * whole.shape[1]} | {
                k: whole[row] for k, row in names.items()
            }
            if self._system.iterates:
                part["stable"] = space.stability(whole[space.free_rows], search.positive)
            if search.origin.potential is not None:
                potential = space.restricted(search.origin.potential)
                value, error = (x[0] for x in self._system.values_of([potential], whole))
                part["potential"] = np.where(_are_right(value, error), value, np.nan)
            parts.append(part)
        columns = {key: [x for part in parts for x in part[key]] for key in parts[0]}
        floats = {key: np.array(columns[key]) for key in columns if key not in ("branch", "stable")}
        headers = {name: Latex(f"${latex(symbol(name))}$") for name in names}
        return Table({**columns, **floats}, _headers=headers, _right_digits=_TABLE_DIGITS)

    def plot(self, ax: Axes | None = None, *, y: str | None = None) -> Axes:
        """Draw the unknown `y`, by default the first, with unstable parts dashed.

        Circles mark the folds, squares the bifurcations, and dotted lines the crossings.
        """
        search, names = self._search, [x.name for x in self._system.unknowns]
        if (name := names[0] if y is None else spelled(y)) not in names:
            raise InputError(f"y must be one of the unknowns {', '.join(names)}, not {name}.")
        ax, row = plotting.axes(ax), names.index(name)
        color = plotting.next_color(ax)
        for samples in search.samples:
            for is_stable, whole in _stretches(samples, search.positive):
                style, label = _LINES[is_stable]
                ax.plot(whole[search.row], whole[row], style, color=color, label=label)
        color = plotting.color(1)
        for kind, place, whole, _ in search.found:
            ax.plot(place, whole[row], _MARKS[kind], ms=5, zorder=3, color=color, label=kind)
        for kind, place, _, _ in self._crossings:
            ax.axvline(place, linestyle=":", color=color, label=kind)
        ax.set_xlabel(plotting.math(latex(self._search.parameter)))
        ax.set_ylabel(plotting.math(latex(symbol(name))))
        ax.set_xscale("log" if self._search.is_logarithmic else "linear")
        handles, labels = ax.get_legend_handles_labels()
        if once := dict(zip(labels, handles, strict=True)):
            ax.legend(once.values(), once.keys(), frameon=False)
        return ax

    @printable
    def __repr__(self) -> str:
        (low, high), count = self._search.span, len(self._search.arcs)
        noun = "branch" if count == 1 else "branches"
        lines = [f"{count} {noun} for {self._search.parameter} from {low:g} to {high:g}"]
        for kind, place, _, _ in sorted(
            (*self._search.found, *self._crossings), key=lambda t: t.place
        ):
            is_zero = abs(place) < 1e-12 * (high - low)
            lines.append(f"  {kind} at {self._search.parameter} ≈ {0 if is_zero else place:.6g}")
        return "\n".join(lines)

    @staticmethod
    def _listed(found: Sequence[Transition], kind: str) -> Solutions:
        ordered = sorted(found, key=lambda t: (float(f"{t.place:.10g}"), t.whole[0]))
        return Solutions(t.solution for t in ordered if t.kind == kind)


def _are_right(values: Array, errors: Array) -> Array:
    return errors <= abs(values) * 10.0**-_TABLE_DIGITS


def _stretches(
    samples: SampledArc, positive: tuple[str, ...]
) -> Iterator[tuple[bool | None, Array]]:
    """The parts of an arc that have one stability, as whole points that reach to the next part."""
    arc, whole = samples.arc, samples.whole[:, np.isfinite(samples.whole).all(axis=0)]
    space = arc.tracer.space
    stable = space.stability(whole[space.free_rows], positive)
    ends = space.embedded(arc.guess(np.array([arc.low, arc.high])))
    whole = np.hstack([ends[:, :1], whole, ends[:, 1:]])
    # The ends, and points that are marginal, take the stability of the point before them.
    kinds = [next((x for x in stable if x is not None), None)]
    for is_stable in [*stable, None]:
        kinds.append(kinds[-1] if is_stable is None else is_stable)
    done = 0
    for kind, run in itertools.groupby(kinds):
        start, done = done, done + len(list(run))
        yield kind, whole[:, max(start - 1, 0) : done]
