"""The limiting spectrum of a symmetric random matrix: its density, edges, atoms and means."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import sympy

from theorykit import limits
from theorykit.definitions.derived import with_real_names
from theorykit.display import plotting
from theorykit.display.console import printable
from theorykit.display.histogram import Floats, draw_density, without_tails
from theorykit.display.latex import latex
from theorykit.display.lines import CELL, in_notebook, stacked
from theorykit.display.text import text_in_math
from theorykit.distributions.components import Atoms, Measured
from theorykit.distributions.law import Distribution, function_of
from theorykit.equations.spectra.fixed import Fixed
from theorykit.equations.spectra.parametric import Parametric
from theorykit.equations.spectra.results import KINDS, SpectrumResult, Spike
from theorykit.equations.spectra.source import Source, T
from theorykit.errors import InputError, SuggestsAttributes
from theorykit.formulas.symbols import names_in
from theorykit.quantity.core import Quantity, definition_of
from theorykit.reading.numbers import exact
from theorykit.reading.reader import names_in_abs

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN_DIGITS, _SHOWN_ATOMS = 6, 20
# A sampled eigenvalue this close to an atom, relative to the largest, is part of it.
_ATOM_WIDTH = 1e-9
# An unbounded spectrum is drawn over the range of a sampled matrix of this size.
_SIZE_FOR_TAILS = 500


@dataclass(frozen=True, repr=False, eq=False)
class Spectrum(SuggestsAttributes):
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
    _source: Source | Parametric | None = field(default=None, kw_only=True)

    def expect(self, formula: object, *, variable: object = None) -> Quantity:
        """The mean of a function of the eigenvalue, which is `variable`, the only name, or x.

        Examples
        --------
        >>> tk.marchenko_pastur("1/2").expect("log(x)").evalf(20)
        -0.30685281944005469058
        """
        parameters = names_in(sympy.Tuple(*self._formulas().values()))
        expr, (x,) = function_of(formula, variable, 1, parameters, usual=("x",))
        return self._result("expect", expr.xreplace({x: T}))

    def moment(self, order: int) -> Quantity:
        """The mean of x to the power `order`.

        Examples
        --------
        >>> [tk.semicircle().moment(k).expr for k in range(7)]
        [1, 0, 1, 0, 2, 0, 5]
        """
        if (number := exact(order, "order")).is_negative or not number.is_Integer:
            raise InputError(f"order must be a whole number. Write expect('x^({number})').")
        power = limits.whole_number(order, "order", most=limits.MOMENT)
        return self._result("moment", sympy.Integer(power))

    def stieltjes(self, z: object = "z") -> Quantity:
        """The mean of 1/(x − z) over the law, for any real or complex `z` off its support.

        Examples
        --------
        >>> tk.semicircle().stieltjes(1j).evalf(10)
        0.6180339887*I
        """
        result = self._result("stieltjes", exact(z, "z", allow_complex=True))
        return Quantity(with_real_names(definition_of(result), names_in_abs(z)))

    def cdf(self, x: object = "x") -> Quantity:
        """The share of the eigenvalues that are at most `x`.

        Examples
        --------
        >>> tk.semicircle().cdf(1).evalf(10)
        0.8044988905
        """
        return self._result("cdf", exact(x, "x"))

    def edge(self, index: int) -> Quantity:
        """`edges[index]` as a Quantity, to any digits. The index −1 gives the top edge.

        Examples
        --------
        >>> tk.marchenko_pastur(2).edge(-1).evalf(20)
        5.8284271247461900976
        """
        position = limits.whole_number(index, "The index of an edge", least=-(2**62))
        if self._source is None and -len(self.edges) <= position < len(self.edges):
            return self.edges[position]
        return self._result("edge", sympy.Integer(position))

    def spiked(self, theta: object, *, kind: str = "additive") -> Spike:
        """The outlier that a spike of strength `theta` in a random direction v puts beside it.

        The matrix M becomes M + θ vvᵀ, or for `kind="multiplicative"` P M P with P² = I + θ vvᵀ
        (Benaych-Georges and Nadakuditi 2011). θ may be negative, or a name.

        Examples
        --------
        >>> spike = tk.semicircle().spiked(2)
        >>> spike.location.expr, spike.overlap.expr, spike.threshold.expr
        (5/2, 3/4, 1)
        """
        if not isinstance(kind, str) or kind not in KINDS:
            raise InputError(f"kind must be 'additive' or 'multiplicative', not {kind!r}.")
        arguments = exact(theta, "theta"), KINDS[kind]
        return Spike(*(self._result(x, *arguments) for x in ("location", "overlap", "threshold")))

    def _result(self, what: str, *arguments: sympy.Expr) -> Quantity:
        return Quantity(SpectrumResult(self._formulas(), what, arguments))

    def _formulas(self) -> Source | Parametric:
        if self._source is None:
            raise InputError(
                f"Of the spectrum '{self._name}' only the density, edges and atoms are known. "
                "Write its matrix as an expression, and take tk.limit_spectrum of that."
            )
        return self._source

    def _as_distribution(self) -> Distribution:
        return self._formulas().distribution()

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

    def plot(
        self, ax: Axes | None = None, *, size: int = 1000, rng: Any = 0, log: bool = False
    ) -> Axes:
        """Draw the density over the histogram of one sampled matrix, and return the Axes.

        `size` is about the longest side of the matrices drawn; 0 leaves the histogram out.
        `log` makes the density axis logarithmic, and the eigenvalue axis too if none is negative.

        Examples
        --------
        >>> tk.semicircle().plot(size=100).get_ylabel()
        'density'
        """
        size = limits.whole_number(size, "size", most=limits.PLOTTED_MATRIX)
        intervals, ax = self._intervals(), plotting.axes(ax)
        color = plotting.next_color(ax)
        if intervals:
            sample, weight = self._sample(size, rng)
            if not np.isfinite(intervals).all():
                intervals = without_tails(intervals, self._sample(_SIZE_FOR_TAILS, 0)[0])
                sample = sample[(intervals[0][0] <= sample) & (sample <= intervals[-1][1])]
            draw_density(ax, self.density, intervals, sample, weight, color=color, log=log)
        for location, share in self.atoms.items():
            label = f"atom of {float(share):.3g} at {float(location):.3g}"
            ax.axvline(float(location), color=color, linestyle=":", label=label)
        ax.set(xlabel=r"eigenvalue $x$", ylabel="density")
        ax.legend(frameon=False)
        return ax

    def _sample(self, size: int, rng: Any) -> tuple[Floats, float]:
        """The eigenvalues of one matrix that belong to no atom, and the mass of each."""
        if not size or self._eigenvalues is None:
            return np.zeros(0), 0.0
        spread = eigenvalues = self._eigenvalues(np.random.default_rng(rng), size)
        for location in self.atoms:
            spread = spread[abs(spread - float(location)) > _ATOM_WIDTH * abs(eigenvalues).max()]
        return spread, 1 / len(eigenvalues)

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
        for location, share in itertools.islice(self.atoms.items(), _SHOWN_ATOMS):
            parts.append(words("atom of ") + shown(share) + words(" at ") + shown(location))
        if len(self.atoms) > _SHOWN_ATOMS:
            parts.append(words(f"and {len(self.atoms) - _SHOWN_ATOMS:,} more atoms"))
        return words(f"{self._name}: ") + words("; ").join(parts)

    @printable
    def __repr__(self) -> str:
        return self._described(lambda value: str(getattr(value, "expr", value)), str)

    def _repr_latex_(self) -> str:
        return in_notebook(stacked([self._described(latex, text_in_math)], CELL))

    def _latex(self, printer: object) -> str:
        return stacked([self._described(latex, text_in_math)])


class ParametricSpectrum(Spectrum):
    """A Spectrum with parameters. Its Quantities keep them, and its floats ask for values."""

    _source: Parametric

    def __init__(self, source: Parametric) -> None:
        object.__setattr__(self, "_source", source)

    @property
    def edges(self) -> NoReturn:  # type: ignore[override]
        raise self._source.needs_values("edges, density or plot")

    @property
    def atoms(self) -> NoReturn:  # type: ignore[override]
        raise self._source.needs_values("atoms")

    def _described(self, write: Callable[[Any], str], words: Callable[[str], str]) -> str:
        names = (write(sympy.Symbol(name)) for name in self._source.parameters())
        return words("Spectrum that depends on ") + ", ".join(names)


def spectrum_of_law(law: Distribution, eigenvalues: Callable[..., Any] | None = None) -> Spectrum:
    """The Spectrum of a matrix whose eigenvalues have this distribution."""
    shares: dict[float, Any] = {}
    for component, share in law.components:
        if isinstance(component, Atoms):
            for (value,), own in component.pairs:
                shares[float(value)] = shares.get(float(value), 0) + share * own
        elif isinstance(component, Measured):
            count, weight = len(component.rows), float(share)
            values = component.at_levels((np.arange(count) + 0.5) / count)[0]
            for value, times in zip(
                *(x.tolist() for x in np.unique(values, return_counts=True)), strict=True
            ):
                shares[value] = shares.get(value, 0) + weight * times / count
    source = Fixed(law, getattr(eigenvalues, "__self__", None))
    edges, atoms = tuple(map(float, source.edges())), {x: float(shares[x]) for x in sorted(shares)}
    return Spectrum(edges, atoms, source.density, eigenvalues, _source=source)


def _pairs(edges: Any) -> list[tuple[Any, Any]]:
    return list(itertools.islice(itertools.pairwise(edges), 0, None, 2))
