"""The limiting spectrum of a symmetric random matrix: its density, edges and atoms."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from theorykit import limits
from theorykit.display import plotting
from theorykit.display.console import printable
from theorykit.display.latex import latex
from theorykit.display.text import text_in_math
from theorykit.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN_DIGITS = 6
_CURVE_POINTS = 200
_BINS = 60
# A sampled eigenvalue this close to an atom, relative to the largest, is part of it.
_ATOM_WIDTH = 1e-9


@dataclass(frozen=True, repr=False, eq=False)
class Spectrum:
    """The limit of the eigenvalues of a symmetric random matrix.

    Attributes
    ----------
    edges : tuple
        The ends of the intervals that carry density, rising, two for each interval.
    atoms : dict
        The share of the eigenvalues at each isolated value.

    Examples
    --------
    >>> X = tk.gaussian_matrix(rows=4, cols=1)
    >>> tk.limit_spectrum(X @ X.T)
    Spectrum: density on [1, 9]; atom of 0.75 at 0
    """

    edges: tuple[Any, ...]
    atoms: Mapping[Any, Any]
    _density: Callable[[Any], Any]
    _eigenvalues: Callable[[np.random.Generator, int], Any] | None = None
    _name: str = "Spectrum"

    def density(self, x: Any) -> Any:
        """The density at `x`, a number or an array, in float64. The atoms are not part of it.

        Examples
        --------
        >>> tk.semicircle().density([0, 3]).round(4)
        array([0.3183, 0.    ])
        """
        try:
            points = np.asarray(x).astype(float, casting="unsafe" if np.isrealobj(x) else "safe")
        except (TypeError, ValueError):
            raise InputError(f"x must be a real number or an array of them, not {x!r}.") from None
        if np.isnan(points).any():
            raise InputError("x holds NaN. Give it real numbers.")
        inside = np.zeros(points.shape, dtype=bool)
        for low, high in self._intervals():
            inside |= (low < points) & (points < high)
        values = np.zeros(points.shape)
        if inside.any():
            values[inside] = self._density(points[inside])
        return values[()]

    def plot(self, ax: Axes | None = None, *, size: int = 1000, rng: Any = 0) -> Axes:
        """Draw the density over the histogram of one sampled matrix, and return the Axes.

        `size` is about the longest side of the matrices drawn; 0 leaves the histogram out.

        Examples
        --------
        >>> tk.semicircle().plot(size=100).get_ylabel()
        'density'
        """
        size = limits.whole_number(size, "size", most=limits.PLOTTED_MATRIX)
        intervals, ax = self._intervals(), plotting.axes(ax)
        color = plotting.next_color(ax)
        if size and intervals and self._eigenvalues is not None:
            self._histogram(ax, self._eigenvalues(np.random.default_rng(rng), size), color)
        # These crowd at the edges, where the density is steep.
        shares = (1 - np.cos(np.linspace(0, np.pi, _CURVE_POINTS))) / 2
        x = np.ravel([low + (high - low) * shares for low, high in intervals])
        y = self.density(x)
        ax.plot(x, y, color=color, label="limit")
        if x.size:  # At a hard edge the density has no bound, and would flatten the rest.
            ax.set_ylim(0, 1.1 * min(y.max(), 3 * np.quantile(y, 0.75)))
        for location, share in self.atoms.items():
            label = f"atom of {float(share):.3g} at {float(location):.3g}"
            ax.axvline(float(location), color=color, linestyle=":", label=label)
        ax.set(xlabel=r"eigenvalue $x$", ylabel="density")
        ax.legend(frameon=False)
        return ax

    def _histogram(self, ax: Axes, eigenvalues: Any, color: str) -> None:
        spread = eigenvalues
        for location in self.atoms:
            spread = spread[abs(spread - float(location)) > _ATOM_WIDTH * abs(eigenvalues).max()]
        counts, bins = np.histogram(spread, bins=_BINS)
        heights = counts / (len(eigenvalues) * np.diff(bins))
        ax.stairs(heights, bins, fill=True, color=color, alpha=0.3, label="one sampled matrix")

    def _intervals(self) -> list[tuple[float, float]]:
        return _pairs([float(edge) for edge in self.edges])

    def _described(self, write: Callable[[Any], str], words: Callable[[str], str]) -> str:
        def shown(value: Any) -> str:
            is_exact = getattr(value, "is_closed_form", not isinstance(value, float))
            if is_exact or getattr(value, "parameters", ()):
                return write(value)
            return f"{value:.{_SHOWN_DIGITS}g}"

        intervals = [f"[{shown(low)}, {shown(high)}]" for low, high in _pairs(self.edges)]
        parts = [words("density on ") + words(" and ").join(intervals)] if intervals else []
        for location, share in self.atoms.items():
            parts.append(words("atom of ") + shown(share) + words(" at ") + shown(location))
        return words(f"{self._name}: ") + words("; ").join(parts)

    @printable
    def __repr__(self) -> str:
        return self._described(lambda value: str(getattr(value, "expr", value)), str)

    def _repr_latex_(self) -> str:
        shown = self._described(latex, text_in_math)
        return rf"$\displaystyle {shown}$"


def _pairs(edges: Any) -> list[tuple[Any, Any]]:
    return list(itertools.islice(itertools.pairwise(edges), 0, None, 2))
