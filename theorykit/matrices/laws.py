"""The Marchenko–Pastur and semicircle laws, with a rank-one spike, in closed form."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from sympy import Piecewise, S, acos, atan, binomial, pi, sqrt

from theorykit.caching import cached
from theorykit.definitions.definition import Values, put_values
from theorykit.distributions.components import Atoms, Density, U
from theorykit.distributions.law import Distribution
from theorykit.equations.root import column_of
from theorykit.equations.spectra.results import SpectrumResult, Spike
from theorykit.equations.spectra.source import MULTIPLICATIVE, Source
from theorykit.equations.spectrum import Spectrum
from theorykit.errors import InputError
from theorykit.matrices.usage import usage
from theorykit.numerics.evaluate import sign_of
from theorykit.quantity.core import Quantity
from theorykit.reading.numbers import exact, nonnegative
from theorykit.simulators import matrices as sampled


@usage("marchenko_pastur(d/n), or for another scale limit_spectrum(c * X.T @ X)")
def marchenko_pastur(ratio: object) -> Law:
    """The law of the sample covariance XᵀX/n of n standard normal points in d dimensions.

    With γ = d/n, the density is √((b − x)(x − a))/(2πγx) between a, b = (1 ∓ √γ)², and for γ > 1
    a share 1 − 1/γ of the eigenvalues is 0 (Marchenko and Pastur 1967). A spike of strength θ
    makes the points' covariance I + θ vvᵀ (Baik, Ben Arous and Péché 2005; Paul 2007).

    Parameters
    ----------
    ratio : number or str
        γ = d/n. It may be a name.

    Examples
    --------
    >>> law = tk.marchenko_pastur(4)
    >>> law
    Marchenko–Pastur law: density on [1, 9]; atom of 3/4 at 0
    >>> tk.marchenko_pastur("g").moment(3).expr
    g**2 + 3*g + 1
    """
    return Law._of(_MarchenkoPastur(nonnegative(ratio, "ratio", allow_zero=False)))


@usage("semicircle(), or for another radius limit_spectrum(c * wigner_matrix(1))")
def semicircle() -> Law:
    """The law of a symmetric d × d matrix W with independent entries of variance 1/d.

    The density is √(4 − x²)/(2π) on [−2, 2] (Wigner 1958). A spike of strength θ makes the matrix
    W + θ vvᵀ (Benaych-Georges and Nadakuditi 2011).

    Examples
    --------
    >>> tk.semicircle().stieltjes(-3).expr
    2/(sqrt(5) + 3)
    """
    return Law._of(_Semicircle())


@dataclass(frozen=True, repr=False, eq=False)
class Law(Spectrum):
    """A Spectrum in closed form. Its edges, atoms and the results below are Quantities."""

    @staticmethod
    def _of(family: _Family) -> Law:
        edges = tuple(
            Quantity(SpectrumResult(family, "edge", (index,))) for index in (S.Zero, S.One)
        )
        atom = Quantity(SpectrumResult(family, "atom"))
        atoms = {0: atom} if atom.expr != 0 else {}
        return Law(
            edges, atoms, family.density_array, family.eigenvalues, family.name, _source=family
        )

    def pdf(self, x: object = "x") -> Quantity:
        """The density at `x` as an exact Quantity, where `density` gives floats.

        Examples
        --------
        >>> tk.semicircle().pdf(1).expr
        sqrt(3)/(2*pi)
        """
        return self._result("pdf", exact(x, "x"))

    def spike_location(self, strength: object) -> Quantity:
        """The top eigenvalue under a spike of this strength; below the threshold, the edge.

        Examples
        --------
        >>> tk.semicircle().spike_location(2).expr
        5/2
        """
        return self._own_spike(strength).location

    def spike_overlap(self, strength: object) -> Quantity:
        """The squared overlap of the top eigenvector with the spike; 0 below the threshold.

        Examples
        --------
        >>> tk.marchenko_pastur("1/4").spike_overlap(1).expr
        3/5
        """
        return self._own_spike(strength).overlap

    def _own_spike(self, strength: object) -> Spike:
        kind = "additive" if isinstance(self._source, _Semicircle) else "multiplicative"
        return self.spiked(nonnegative(strength, "strength"), kind=kind)


def _transform(c: Any, z: Any, root: Any) -> Any:
    """The Stieltjes transform, given the root of (z − a)(z − b) that grows like z.

    The textbook form, (1 − γ − z + root)/(2γz), is 0/0 at z = 0 and cancels at large z.
    """
    return 2 / (c - z - root)


class _Family(Source):
    """The formulas of one law. Subclasses are frozen dataclasses of its parameters."""

    @abstractmethod
    def _bulk(self, x: sympy.Expr, root: sympy.Expr) -> sympy.Expr:
        """The density, given root = √((b − x)(x − a))."""

    @abstractmethod
    def _cdf_inside(self, x: sympy.Expr, root: sympy.Expr) -> sympy.Expr:
        """The distribution function between the edges."""

    @abstractmethod
    def _offset(self) -> sympy.Expr:
        """The c of `_transform`."""

    def atom(self) -> sympy.Expr:
        return S.Zero

    def atoms(self) -> list[sympy.Expr]:
        return [S.Zero] * (self.atom() != 0)

    def values(self) -> tuple[sympy.Expr, ...]:
        return tuple(vars(self).values())

    def with_values(self, values: Values) -> Source:
        return type(self)(*(put_values(own, values) for own in self.values()))

    def distribution(self) -> Distribution:
        a, b = self.edges()
        x = a + sympy.expand(b - a) * U
        density = sympy.expand((b - a) ** 2) * self._bulk(x, sqrt(U) * sqrt(1 - U))
        factor, weight = density.as_independent(U, as_Add=False)
        bulk = Density.of(x, weight, S.Zero, S.One, mass=(1 - self.atom()) / factor)
        parts = (Atoms(sympy.Tuple(((0,), 1))), self.atom()), (bulk, 1 - self.atom())
        return Distribution(sympy.Tuple(*(part for part in parts if part[1] != 0)))

    def cdf(self, x: sympy.Expr) -> sympy.Expr:
        (a, b), atom = self.edges(), Piecewise((self.atom(), x >= 0), (0, True))
        inside = self._cdf_inside(x, sqrt(sympy.expand((b - x) * (x - a))))
        return Piecewise((1, x >= b), (inside, x > a), (atom, True))

    def pdf(self, x: sympy.Expr) -> sympy.Expr:
        a, b = self.edges()
        inside = self._bulk(x, sqrt(sympy.expand((b - x) * (x - a))))
        return Piecewise((inside, (a < x) & (x < b)), (0, True))

    def stieltjes(self, z: sympy.Expr) -> sympy.Expr:
        a, b, c = *self.edges(), self._offset()
        if z.is_extended_real and (z - a).is_number:
            if sign_of(z - a) > 0 > sign_of(z - b):
                raise InputError(f"z = {z} lies inside the support [{a}, {b}]. Make it complex.")
            root = sqrt(sympy.expand((z - a) * (z - b)))
            return _transform(c, z, root if sign_of(z - a) > 0 else -root)
        # The principal root is cut just where z is on the support, so this holds everywhere else.
        w = z - sympy.expand((a + b) / 2)
        return _transform(c, z, w * sqrt(1 - sympy.expand((b - a) ** 2 / 4) / w**2))

    def stieltjes_function(self, z: sympy.Expr, names: tuple[str, ...]) -> Callable[..., Any]:
        return functools.partial(self._stieltjes_array, z, names)

    def _stieltjes_array(self, z: sympy.Expr, names: tuple[str, ...], *arrays: Any) -> Any:
        """For real or complex arrays of the parameters; NaN on the support."""
        parts = z, *self.edges(), self._offset()
        w, a, b, c = (
            np.asarray(column_of(part, names, list(map(np.asarray, arrays)))) for part in parts
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            values = _transform(c, w, np.sqrt(w - a + 0j) * np.sqrt(w - b + 0j))
        values = np.where((np.imag(w) == 0) & (a < np.real(w)) & (np.real(w) < b), np.nan, values)
        return (values if np.iscomplexobj(w) else values.real)[()]

    def density_array(self, x: Any) -> Any:
        return _density_function(self)(x)

    def eigenvalues(self, rng: Any, size: int) -> Any:
        return self.ensemble().eigenvalues(rng, size)


@cached(64)
def _density_function(family: _Family) -> Callable[[Any], Any]:
    a, b, x = *family.edges(), sympy.Symbol("x", real=True)
    return Quantity(family._bulk(x, sqrt((b - x) * (x - a)))).to_numpy()


@dataclass(frozen=True)
class _MarchenkoPastur(_Family):
    ratio: sympy.Expr
    name = "Marchenko–Pastur law"

    def __post_init__(self) -> None:
        nonnegative(self.ratio, "ratio", allow_zero=False)

    def edges(self) -> tuple[sympy.Expr, ...]:
        return (1 - sqrt(self.ratio)) ** 2, (1 + sqrt(self.ratio)) ** 2

    def atom(self) -> sympy.Expr:
        return Piecewise((1 - 1 / self.ratio, self.ratio > 1), (0, True))

    def moment(self, order: sympy.Integer) -> sympy.Expr:
        narayana = [binomial(order, j) * binomial(order - 1, j) / (j + 1) for j in range(order)]
        return sympy.Add(*(count * self.ratio**j for j, count in enumerate(narayana or [1])))

    def ensemble(self) -> sampled.Ensemble:
        return sampled.Wishart(float(Quantity(self.ratio)))

    def _bulk(self, x: sympy.Expr, root: sympy.Expr) -> sympy.Expr:
        return root / (2 * pi * self.ratio * x)

    def _cdf_inside(self, x: sympy.Expr, root: sympy.Expr) -> sympy.Expr:
        g, b = self.ratio, self.edges()[1]
        angles = (1 + g) * atan(root / (b - x)) + (1 - g) * atan((1 - g) * (b - x) / (b * root))
        return (root + 2 * angles + pi * (g - 1)) / (2 * pi * g)

    def _offset(self) -> sympy.Expr:
        return 1 - self.ratio

    def end(self, side: int, kind: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
        g, edge = self.ratio, self.edges()[side > 0]
        if kind == MULTIPLICATIVE:
            return edge, sqrt(g) if side > 0 else -sqrt(g)
        if side > 0:
            return edge, g + sqrt(g)
        return Piecewise((edge, g < 1), (0, True)), Piecewise((g - sqrt(g), g < 1), (0, True))

    def outlier(
        self, theta: sympy.Expr, side: int, kind: sympy.Expr
    ) -> tuple[sympy.Expr, sympy.Expr]:
        g = self.ratio
        if kind == MULTIPLICATIVE:
            return (1 + theta) * (1 + g / theta), (1 - g / theta**2) / (1 + g / theta)
        return theta + theta / (theta - g), 1 - g / (theta - g) ** 2


@dataclass(frozen=True)
class _Semicircle(_Family):
    name = "Semicircle law"

    def edges(self) -> tuple[sympy.Expr, ...]:
        return S(-2), S(2)

    def moment(self, order: sympy.Integer) -> sympy.Expr:
        return S.Zero if order % 2 else sympy.catalan(order // 2)

    def distribution(self) -> Distribution:
        """Centred, so that the mean of an odd function is seen to be 0."""
        return Distribution._of(Density.of(2 * U, sqrt(1 - U**2), -S.One, S.One, mass=pi / 2))

    def ensemble(self) -> sampled.Ensemble:
        return sampled.Wigner()

    def _bulk(self, x: sympy.Expr, root: sympy.Expr) -> sympy.Expr:
        return root / (2 * pi)

    def _cdf_inside(self, x: sympy.Expr, root: sympy.Expr) -> sympy.Expr:
        return acos(-x / 2) / pi + x * root / (4 * pi)

    def _offset(self) -> sympy.Expr:
        return S.Zero

    def end(self, side: int, kind: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
        if kind == MULTIPLICATIVE and side < 0:
            return super().end(side, kind)  # It refuses a matrix with negative eigenvalues.
        return S(2 * side), S(side)

    def outlier(
        self, theta: sympy.Expr, side: int, kind: sympy.Expr
    ) -> tuple[sympy.Expr, sympy.Expr]:
        if kind == MULTIPLICATIVE:
            return sqrt(theta) + 1 / sqrt(theta), (1 - 1 / theta) / 2
        return theta + 1 / theta, 1 - 1 / theta**2
