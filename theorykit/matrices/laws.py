"""The Marchenko–Pastur and semicircle laws, with a rank-one spike, in closed form."""

from __future__ import annotations

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from sympy import Piecewise, binomial, pi, sqrt

from theorykit import limits
from theorykit.caching import cached
from theorykit.distributions.components import Atoms, Density, U
from theorykit.distributions.law import Distribution
from theorykit.equations.root import column_of
from theorykit.equations.spectrum import Spectrum
from theorykit.errors import InputError
from theorykit.formulas.numbers import exact, nonnegative
from theorykit.formulas.symbols import names_in
from theorykit.montecarlo.simulator import Simulation, Unreachable
from theorykit.numerics.evaluate import sign_of
from theorykit.quantity.core import Quantity
from theorykit.quantity.definition import Definition, Label, Values, put_values
from theorykit.simulators import matrices as sampled

# An extreme eigenvalue approaches an edge at the Tracy–Widom rate.
_EDGE_ORDER = 2 / 3
_SPIKED_SIDE = 64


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


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Law(Spectrum):
    """A Spectrum in closed form. Its edges, atoms and the results below are Quantities."""

    _family: _Family

    @staticmethod
    def _of(family: _Family) -> Law:
        edges = tuple(Quantity(_Result(family, name)) for name in ("lower_edge", "upper_edge"))
        atom = Quantity(_Result(family, "atom"))
        atoms = {0: atom} if atom.expr != 0 else {}
        density, eigenvalues = family.density_array, family.eigenvalues
        return Law(edges, atoms, density, eigenvalues, family.name, _family=family)

    def _as_distribution(self) -> Distribution:
        return self._family.distribution()

    def pdf(self, x: object = "x") -> Quantity:
        """The density at `x` as an exact Quantity, where `density` gives floats.

        Examples
        --------
        >>> tk.semicircle().pdf(1).expr
        sqrt(3)/(2*pi)
        """
        return Quantity(_Result(self._family, "pdf", (exact(x, "x"),)))

    def stieltjes(self, z: object = "z") -> Quantity:
        """The mean of 1/(x − z) over the law, for any real or complex `z` off its support.

        Examples
        --------
        >>> tk.semicircle().stieltjes(1j).evalf(10)
        0.6180339887*I
        """
        return Quantity(_Result(self._family, "stieltjes", (exact(z, "z", allow_complex=True),)))

    def moment(self, order: int) -> Quantity:
        """The mean of x to the power `order`.

        Examples
        --------
        >>> [tk.semicircle().moment(k).expr for k in range(7)]
        [1, 0, 1, 0, 2, 0, 5]
        """
        power = limits.whole_number(order, "order", most=limits.MOMENT)
        return Quantity(_Result(self._family, "moment", (sympy.Integer(power),)))

    def spike_location(self, strength: object) -> Quantity:
        """The top eigenvalue under a spike of this strength; below the threshold, the edge.

        Examples
        --------
        >>> tk.semicircle().spike_location(2).expr
        5/2
        """
        theta = nonnegative(strength, "strength")
        return Quantity(_Result(self._family, "spike_location", (theta,)))

    def spike_overlap(self, strength: object) -> Quantity:
        """The squared overlap of the top eigenvector with the spike; 0 below the threshold.

        Examples
        --------
        >>> tk.marchenko_pastur("1/4").spike_overlap(1).expr
        3/5
        """
        theta = nonnegative(strength, "strength")
        return Quantity(_Result(self._family, "spike_overlap", (theta,)))


def _transform(c: Any, z: Any, root: Any) -> Any:
    """The Stieltjes transform, given the root of (z − a)(z − b) that grows like z.

    The textbook form, (1 − γ − z + root)/(2γz), is 0/0 at z = 0 and cancels at large z.
    """
    return 2 / (c - z - root)


class _Family(ABC):
    """The formulas of one law. Subclasses are frozen dataclasses of its parameters."""

    name: str

    @abstractmethod
    def lower_edge(self) -> sympy.Expr: ...

    @abstractmethod
    def upper_edge(self) -> sympy.Expr: ...

    @abstractmethod
    def moment(self, order: sympy.Integer) -> sympy.Expr: ...

    @abstractmethod
    def ensemble(self, strength: float = 0) -> sampled.Ensemble: ...

    @abstractmethod
    def _bulk(self, x: sympy.Expr, root: sympy.Expr) -> sympy.Expr:
        """The density, given root = √((b − x)(x − a))."""

    @abstractmethod
    def _offset(self) -> sympy.Expr:
        """The c of `_transform`."""

    @abstractmethod
    def _spike(self, theta: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr, sympy.Expr]:
        """The threshold, and the location and the overlap above it."""

    def atom(self) -> sympy.Expr:
        return sympy.S.Zero

    def values(self) -> tuple[sympy.Expr, ...]:
        return tuple(vars(self).values())

    def distribution(self) -> Distribution:
        a, b = self.lower_edge(), self.upper_edge()
        x = a + sympy.expand(b - a) * U
        density = sympy.expand((b - a) ** 2) * self._bulk(x, sqrt(U) * sqrt(1 - U))
        factor, weight = density.as_independent(U, as_Add=False)
        bulk = Density.of(x, weight, sympy.S.Zero, sympy.S.One, mass=(1 - self.atom()) / factor)
        parts = (Atoms(sympy.Tuple(((0,), 1))), self.atom()), (bulk, 1 - self.atom())
        return Distribution(sympy.Tuple(*(part for part in parts if part[1] != 0)))

    def pdf(self, x: sympy.Expr) -> sympy.Expr:
        a, b = self.lower_edge(), self.upper_edge()
        inside = self._bulk(x, sqrt(sympy.expand((b - x) * (x - a))))
        return Piecewise((inside, (a < x) & (x < b)), (0, True))

    def stieltjes(self, z: sympy.Expr) -> sympy.Expr:
        a, b, c = self.lower_edge(), self.upper_edge(), self._offset()
        if z.is_extended_real and (z - a).is_number:
            if sign_of(z - a) > 0 > sign_of(z - b):
                raise InputError(f"z = {z} lies inside the support [{a}, {b}]. Make it complex.")
            root = sqrt(sympy.expand((z - a) * (z - b)))
            return _transform(c, z, root if sign_of(z - a) > 0 else -root)
        # The principal root is cut just where z is on the support, so this holds everywhere else.
        w = z - sympy.expand((a + b) / 2)
        return _transform(c, z, w * sqrt(1 - sympy.expand((b - a) ** 2 / 4) / w**2))

    def stieltjes_array(self, z: sympy.Expr, names: tuple[str, ...], *arrays: Any) -> Any:
        """For real or complex arrays of the parameters; NaN on the support."""
        parts = z, self.lower_edge(), self.upper_edge(), self._offset()
        w, a, b, c = (
            np.asarray(column_of(part, names, list(map(np.asarray, arrays)))) for part in parts
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            values = _transform(c, w, np.sqrt(w - a + 0j) * np.sqrt(w - b + 0j))
        values = np.where((np.imag(w) == 0) & (a < np.real(w)) & (np.real(w) < b), np.nan, values)
        return (values if np.iscomplexobj(w) else values.real)[()]

    def spike_location(self, theta: sympy.Expr) -> sympy.Expr:
        threshold, location, _ = self._spike(theta)
        return Piecewise((location, theta > threshold), (self.upper_edge(), True))

    def spike_overlap(self, theta: sympy.Expr) -> sympy.Expr:
        threshold, _, overlap = self._spike(theta)
        return Piecewise((overlap, theta > threshold), (0, True))

    def density_array(self, x: Any) -> Any:
        return _density_function(self)(x)

    def eigenvalues(self, rng: Any, size: int) -> Any:
        return self.ensemble().eigenvalues(rng, size)


@cached(64)
def _density_function(family: _Family) -> Callable[[Any], Any]:
    a, b, x = family.lower_edge(), family.upper_edge(), sympy.Symbol("x", real=True)
    return Quantity(family._bulk(x, sqrt((b - x) * (x - a)))).to_numpy()


@dataclass(frozen=True)
class _MarchenkoPastur(_Family):
    ratio: sympy.Expr
    name = "Marchenko–Pastur law"

    def __post_init__(self) -> None:
        nonnegative(self.ratio, "ratio", allow_zero=False)

    def lower_edge(self) -> sympy.Expr:
        return (1 - sqrt(self.ratio)) ** 2

    def upper_edge(self) -> sympy.Expr:
        return (1 + sqrt(self.ratio)) ** 2

    def atom(self) -> sympy.Expr:
        return Piecewise((1 - 1 / self.ratio, self.ratio > 1), (0, True))

    def moment(self, order: sympy.Integer) -> sympy.Expr:
        narayana = [binomial(order, j) * binomial(order - 1, j) / (j + 1) for j in range(order)]
        return sympy.Add(*(count * self.ratio**j for j, count in enumerate(narayana or [1])))

    def ensemble(self, strength: float = 0) -> sampled.Ensemble:
        return sampled.Wishart(float(Quantity(self.ratio)), strength)

    def _bulk(self, x: sympy.Expr, root: sympy.Expr) -> sympy.Expr:
        return root / (2 * pi * self.ratio * x)

    def _offset(self) -> sympy.Expr:
        return 1 - self.ratio

    def _spike(self, theta: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr, sympy.Expr]:
        g = self.ratio
        return sqrt(g), (1 + theta) * (1 + g / theta), (1 - g / theta**2) / (1 + g / theta)


@dataclass(frozen=True)
class _Semicircle(_Family):
    name = "Semicircle law"

    def lower_edge(self) -> sympy.Expr:
        return sympy.Integer(-2)

    def upper_edge(self) -> sympy.Expr:
        return sympy.Integer(2)

    def moment(self, order: sympy.Integer) -> sympy.Expr:
        return sympy.S.Zero if order % 2 else sympy.catalan(order // 2)

    def ensemble(self, strength: float = 0) -> sampled.Ensemble:
        return sampled.Wigner(strength)

    def _bulk(self, x: sympy.Expr, root: sympy.Expr) -> sympy.Expr:
        return root / (2 * pi)

    def _offset(self) -> sympy.Expr:
        return sympy.S.Zero

    def _spike(self, theta: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr, sympy.Expr]:
        return sympy.S.One, theta + 1 / theta, 1 - 1 / theta**2


@dataclass(frozen=True)
class _Result(Definition):
    """The method `what` of a law, at these arguments."""

    family: _Family
    what: str
    arguments: tuple[sympy.Expr, ...] = ()

    def __post_init__(self) -> None:
        if any(argument.is_infinite for argument in self.arguments):
            raise InputError(f"The argument of {self.what} must be finite. Use limit().")
        if self.what == "stieltjes":
            self.derive()  # It refuses a z on the support.

    def derive(self) -> sympy.Expr:
        return getattr(self.family, self.what)(*self.arguments)

    def parameters(self) -> tuple[str, ...]:
        return names_in(sympy.Tuple(*self.family.values(), *self.arguments))

    def with_values(self, values: Values) -> Definition:
        family = type(self.family)(*(put_values(own, values) for own in self.family.values()))
        return _Result(family, self.what, tuple(put_values(a, values) for a in self.arguments))

    @property
    def takes_complex(self) -> bool:
        return self.what == "stieltjes"

    def array_function(self) -> Callable[..., Any]:
        if self.what != "stieltjes":
            return super().array_function()
        return functools.partial(self.family.stieltjes_array, *self.arguments, self.parameters())

    def label(self) -> Label:
        return Label(rests_on=self.family.name)

    def simulation(self) -> Simulation:
        what = f"{self.what.replace('_', ' ')} of sampled matrices"
        if not all(argument.is_extended_real for argument in self.arguments):
            return Unreachable("a check compares real numbers; take a real z off the support")
        numbers = [float(Quantity(argument)) for argument in self.arguments]
        if self.what.startswith("spike"):
            return self._spike_simulation(what, *numbers)
        if self.what.endswith("edge"):
            index = 0 if self.what == "lower_edge" else -1
            statistic = functools.partial(sampled.extreme_eigenvalue, index)
            simulator = self.family.ensemble().simulator(statistic, what, side=_SPIKED_SIDE)
            return dataclasses.replace(simulator, order=_EDGE_ORDER)
        if self.what == "pdf":
            return Unreachable("a density at one point is no mean; compare it with plot()")
        statistics: dict[str, Callable[..., float]] = {
            "atom": sampled.share_of_zeros,
            "stieltjes": functools.partial(sampled.stieltjes, *numbers),
            "moment": functools.partial(sampled.moment, *map(int, numbers)),
        }
        return self.family.ensemble().simulator(statistics[self.what], what)

    def _spike_simulation(self, what: str, strength: float) -> Simulation:
        top = functools.partial(sampled.extreme_eigenvalue, -1)
        is_location = self.what == "spike_location"
        simulator = self.family.ensemble(strength).simulator(
            top if is_location else sampled.top_overlap, what, side=_SPIKED_SIDE
        )
        # Only the rate of the finite-size bias depends on which side of the threshold this is.
        is_edge = is_location and self.expr == self.family.upper_edge()
        return dataclasses.replace(simulator, order=_EDGE_ORDER if is_edge else 1)
