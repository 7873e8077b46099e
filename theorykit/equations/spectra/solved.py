"""A spectrum that is known through the equations of its Stieltjes transform."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy
from sympy import Expr, S

from theorykit.distributions.components import Atoms, U
from theorykit.distributions.law import Distribution
from theorykit.equations.spectra.bands import Bands
from theorykit.equations.spectra.nodes import (
    INTEGRATED,
    AtEdge,
    AtomPlace,
    AtomShare,
    BandMean,
    CdfAt,
    Edge,
    StieltjesAt,
    is_hard_edge,
)
from theorykit.equations.spectra.source import (
    EXACT_DEGREE,
    HeldSource,
    Source,
    T,
    compared,
    from_moments,
)
from theorykit.equations.spectra.subordination import Subordination
from theorykit.equations.spectra.transform import Support, Transform
from theorykit.errors import DivergenceError, InputError
from theorykit.formulas.mpmath_form import Context
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.evaluate import approximate, evalf
from theorykit.numerics.precision import FLOAT_DIGITS, Approximation, context


@dataclass(frozen=True)
class SolvedSpectrum(Source):
    """`rough_edges` and `rough_atoms`, which are (place, share) pairs, have 10 digits.

    If algebra has found them, they are also known `exactly`.
    """

    transform: Transform
    rough_edges: tuple[float, ...]
    rough_atoms: tuple[tuple[float, float], ...]
    sampled: Any = field(compare=False)
    exact_moment: Callable[[int], Expr | None] = field(compare=False)
    solver: Transform | Subordination = field(compare=False)
    exactly: Support | None = field(compare=False)
    name = "the Stieltjes transform"

    @property
    def bands(self) -> list[tuple[float, float]]:
        return list(zip(self.rough_edges[::2], self.rough_edges[1::2], strict=True))

    def ensemble(self) -> Any:
        return self.sampled

    def edges(self) -> tuple[Expr, ...]:
        if self.exactly:
            return tuple(self.exactly.edges)
        return tuple(
            Edge(HeldSource(self), S(index)) if x else S.Zero
            for index, x in enumerate(self.rough_edges)
        )

    def atoms(self) -> list[Expr]:
        if self.exactly:
            return [place for place, _ in self.exactly.atoms]
        places = (AtomPlace(HeldSource(self), S(k)) for k in range(len(self.rough_atoms)))
        return [
            _simple(x, rough) or x if rough else S.Zero
            for x, (rough, _) in zip(places, self.rough_atoms, strict=True)
        ]

    def masses(self) -> list[Expr]:
        if self.exactly:
            return [share for _, share in self.exactly.atoms]
        return [AtomShare(HeldSource(self), S(k)) for k in range(len(self.rough_atoms))]

    def distribution(self) -> Distribution:
        if (mass := self.transform.moment(0)) not in (None, 1):
            raise InputError(f"The unknown is the transform of a measure of mass {mass}, not of 1.")
        pairs = zip(self.atoms(), self.masses(), strict=True)
        parts = [(Atoms(sympy.Tuple(((x,), 1))), mass) for x, mass in pairs]
        if self.bands:
            parts.append((Bands(sympy.Tuple(U), HeldSource(self)), 1 - sympy.Add(*self.masses())))
        return Distribution(sympy.Tuple(*parts))

    def expect(self, integrand: Expr) -> Expr:
        exact = from_moments(integrand, self.exact_moment)
        return super().expect(integrand) if exact is None else exact

    def moment(self, order: sympy.Integer) -> Expr:
        exact = self.exact_moment(int(order)) if order > EXACT_DEGREE else None
        return super().moment(order) if exact is None else exact

    def cdf(self, x: Expr) -> Expr:
        if x.free_symbols:
            return CdfAt(HeldSource(self), x)
        pairs = zip(self.atoms(), self.masses(), strict=True)
        below = [mass for place, mass in pairs if compared(place, x) <= 0]
        if not self.bands or self.position(x, 0) <= 0:
            is_all = not self.bands and len(below) == len(self.rough_atoms)
            return S.One if is_all else sympy.Add(*below)
        if self.position(x, -1) >= 0:
            return 1 - sympy.Add(*self.masses()) + sympy.Add(*below)
        is_below = sympy.Piecewise((1, x > INTEGRATED), (0, True))
        return sympy.Add(*below) + BandMean(HeldSource(self), is_below)

    def position(self, x: Expr, index: int) -> int:
        """The sign of x less this edge."""
        gap, edge = float(evalf(x, FLOAT_DIGITS)) - self.rough_edges[index], self.rough_edges[index]
        return (
            int(np.sign(gap)) if abs(gap) > 1e-8 * abs(edge) else compared(x, self.edges()[index])
        )

    def stieltjes(self, z: Expr) -> Expr:
        if z.is_number and z.is_extended_real:
            if any(compared(place, z) == 0 for place in self.atoms()):
                raise DivergenceError(
                    f"z = {z} is an atom of the spectrum. Move it, or make it complex."
                )
            sides = [self.position(z, index) for index in range(len(self.rough_edges))]
            if 0 in sides:
                if (value := self.at_edge(self.edges()[sides.index(0)])).is_infinite:
                    raise DivergenceError(f"z = {z} is an edge where the density has no bound.")
                return value
            if (passed := sides.count(1)) % 2:
                low, high = self.bands[passed // 2]
                raise InputError(
                    f"z = {z} lies inside the support [{low:g}, {high:g}]. Make it complex."
                )
        return StieltjesAt(HeldSource(self), S.Zero, z)

    def density(self, x: Array) -> Array:
        """In floats, and 0 outside the bands."""
        values, is_inside = np.zeros(x.shape), np.searchsorted(self.rough_edges, x) % 2 == 1
        if (is_inside := is_inside & ~np.isin(x, self.rough_edges)).any():
            values[is_inside] = self.solver.density(x[is_inside])
        return values

    def share_below(self, band: int, x: Array, count: int) -> Array:
        """The share of one band below each x, by Gauss rules of `count` points, in floats."""
        low, high = map(float, self.edges()[2 * band : 2 * band + 2])
        # In the angle s of x = low + (high − low) sin² s, a square-root edge is smooth.
        angles = np.arcsin(np.sqrt(np.clip((x - low) / (high - low), 0, 1)))
        cuts, at = np.unique(np.append(angles, np.linspace(0, np.pi / 2, 17)), return_inverse=True)
        nodes, weights = np.polynomial.legendre.leggauss(count)
        s = cuts[:-1, None] + np.diff(cuts)[:, None] * (nodes + 1) / 2
        density = self.solver.density(low + (high - low) * np.sin(s.ravel()) ** 2)
        shares = (density.reshape(s.shape) * np.sin(2 * s)) @ weights * np.diff(cuts) / 2
        return (high - low) * np.append(0, np.cumsum(shares))[at[: x.size]].reshape(x.shape)

    def is_in_a_band(self, rough: float) -> bool:
        return any(low <= rough <= high for low, high in self.bands)

    def is_inside(self, x: Expr) -> bool:
        """Whether x lies in a band. It must be no edge or atom."""
        sides = [self.position(x, index) for index in range(len(self.rough_edges))]
        if 0 in sides or any(compared(place, x) == 0 for place in self.atoms()):
            raise DivergenceError(f"The law is not smooth at {x}, which is an edge or an atom.")
        return sides.count(1) % 2 == 1

    def transform_at(self, point: Expr, order: int, ctx: Context) -> Approximation:
        """This derivative of the transform. On the support it is the limit from above."""
        z, blur = approximate(point, context(ctx.prec + 32))
        if order or isinstance(self.solver, Transform):
            value, error = self.transform.at(z, order, ctx)
        else:
            (value,), (error,) = self.along(np.array([ctx.mpc(z.real, abs(z.imag))]), ctx)
            value = ctx.conj(value) if z.imag < 0 else value
        if blur:
            gap = min(abs(z - x) for x in (*self.rough_edges, *dict(self.rough_atoms)))
            if gap < 1e-8 * abs(z):
                slope = abs(self.transform.at(z, order + 1, context(64)).value)
            else:
                slope = (abs(value) + 1 / (abs(z) + gap) ** (order + 1)) * (order + 1) / gap
            error += slope * blur
        return Approximation(value, error)

    def stieltjes_function(self, z: Expr, names: tuple[str, ...]) -> Callable[..., Any]:
        return StieltjesAt(HeldSource(self), S.Zero, z).array_form(names)

    def at_edge(self, edge: Expr) -> Expr:
        index = self.edges().index(edge)
        is_hard = self.is_hard(self.rough_edges[index])
        return S.ComplexInfinity if is_hard else AtEdge(HeldSource(self), S(index))

    def is_hard(self, rough: float) -> bool:
        return is_hard_edge(self, rough)

    def room(self, point: float) -> float:
        """The distance to the next edge or atom."""
        others = {*self.rough_edges, *(x for x, _ in self.rough_atoms), 0.0} - {point}
        return min((abs(x - point) for x in others), default=1.0)

    def along(self, points: Array, ctx: Context) -> tuple[Array, Array]:
        return self.solver.along(points, ctx)

    def without_atoms(self, points: Array, ctx: Context) -> tuple[Array, Array]:
        """The transform of the bands alone, and its error."""
        values, errors = self.solver.along(points, ctx)
        for place, mass in zip(self.atoms(), self.masses(), strict=True):
            x, share = approximate(place, ctx), approximate(mass, ctx)
            inverse = np.array([1 / (x.value - z) for z in points])
            values = values - inverse * share.value
            errors = errors + abs(inverse) * (abs(inverse) * x.error + share.error)
        return values, errors

    def exact_edge(self, rough: float) -> Expr:
        edge = self.edges()[self.rough_edges.index(rough)]
        return _simple(edge, rough) or edge


@dataclass(frozen=True)
class Weighted(SolvedSpectrum):
    """The eigenvalues of `law`, each with the weight vᵀ A v of its eigenvector v, for some A.

    Its transform is the trace of A times the resolvent. The weights may have either sign.
    """

    law: SolvedSpectrum

    @staticmethod
    def of(law: SolvedSpectrum, transform: Transform) -> Weighted:
        support = law.rough_edges, law.rough_atoms
        return Weighted(transform, *support, None, law.exact_moment, transform, None, law)

    def edges(self) -> tuple[Expr, ...]:
        return self.law.edges()

    def atoms(self) -> list[Expr]:
        return self.law.atoms()

    def is_hard(self, rough: float) -> bool:
        return self.law.is_hard(rough)

    def expect(self, integrand: Expr) -> Expr:
        pairs = zip(self.atoms(), self.masses(), strict=True)
        total = sympy.Add(*(mass * integrand.xreplace({T: x}) for x, mass in pairs))
        return total + BandMean(HeldSource(self), integrand.xreplace({T: INTEGRATED}))


def _simple(number: Expr, rough: float) -> Expr | None:
    """The simple fraction that `number` agrees with to about 60 digits, if there is one."""
    fraction = sympy.Rational(rough).limit_denominator(10_000)
    is_close = rough and abs(float(fraction) / rough - 1) < 1e-9
    return fraction if is_close and compared(number, fraction) == 0 else None
