"""The diagram of a system's branches: its transitions, its table and its plot."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from theorykit.display import plotting
from theorykit.display.console import printable
from theorykit.display.latex import latex
from theorykit.display.text import Latex
from theorykit.equations.branch_search import BranchSearch, Transition
from theorykit.equations.crossings import crossings
from theorykit.equations.solution import Solutions
from theorykit.errors import InputError
from theorykit.formulas.symbols import spelled, symbol
from theorykit.tables.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TABLE_DIGITS = 8
_MARKS = {"fold": "o", "bifurcation": "s"}


class Diagram:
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
        count, rows = len(self._system.unknowns), []
        for number, (arc, _, whole, error) in enumerate(self._search.samples, start=1):
            is_clear = (error <= abs(whole) * 10.0**-_TABLE_DIGITS).all(axis=0)
            whole = whole[:, is_clear]
            space = arc.tracer.space
            stable = space.stability(whole[space.free_rows], self._search.positive)
            rows += zip(itertools.repeat(number), whole.T, stable)
        numbers, points, stable = zip(*rows, strict=True)
        whole = np.array(points).T
        columns = {"branch": list(numbers), self._search.parameter.name: whole[self._search.row]}
        columns |= {
            x.name: row for x, row in zip(self._system.unknowns, whole[:count], strict=True)
        }
        headers = {name: Latex(f"${latex(symbol(name))}$") for name in list(columns)[1:]}
        if self._system.iterates:
            columns["stable"] = list(stable)
        if (potential := self._search.origin.potential) is not None:
            value, error = (x[0] for x in self._system.values_of([potential], whole))
            is_clear = error <= abs(value) * 10.0**-_TABLE_DIGITS
            columns["potential"] = np.where(is_clear, value, np.nan)
            trivial = [s.arc.tracer.space.restricted(potential) == 0 for s in self._search.samples]
            columns["potential"][np.array(trivial)[np.array(numbers) - 1]] = 0
        return Table(columns, _headers=headers, _right_digits=_TABLE_DIGITS)

    def plot(self, ax: Axes | None = None, *, y: str | None = None) -> Axes:
        """Draw the unknown `y`, by default the first, with unstable parts dashed.

        Circles mark the folds, squares the bifurcations, and dotted lines the crossings.
        """
        names = [x.name for x in self._system.unknowns]
        if (name := names[0] if y is None else spelled(y)) not in names:
            raise InputError(f"y must be one of the unknowns {', '.join(names)}, not {name}.")
        ax, row = plotting.axes(ax), names.index(name)
        color, styles = plotting.next_color(ax), {True: "-", False: "--", None: "-"}
        for arc, _, whole, _ in self._search.samples:
            space, whole = arc.tracer.space, whole[:, np.isfinite(whole).all(axis=0)]
            stable = space.stability(whole[space.free_rows], self._search.positive)
            ends = space.embedded(arc.guess(np.array([arc.low, arc.high])))
            whole = np.hstack([ends[:, :1], whole, ends[:, 1:]])
            known = [x for x in stable if x is not None] or [None]
            kinds, first = [known[0], *stable, known[-1]], 0
            for k in range(1, len(kinds)):
                kinds[k] = kinds[k - 1] if kinds[k] is None else kinds[k]
            for kind, run in itertools.groupby(kinds):
                last = first + len(list(run))
                part = whole[:, max(first - 1, 0) : last]
                label = None if kind is None else "stable" if kind else "unstable"
                ax.plot(part[self._search.row], part[row], styles[kind], color=color, label=label)
                first = last
        for kind, place, whole, _ in (*self._search.found, *self._crossings):
            style = {"color": plotting.color(1), "label": kind}
            if kind == "crossing":
                ax.axvline(place, linestyle=":", **style)
            else:
                ax.plot(place, whole[row], _MARKS[kind], ms=5, zorder=3, **style)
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
