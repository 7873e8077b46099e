"""A spectrum that is known through the equations of its Stieltjes transform."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy
from sympy import Expr, S

from theorykit.caching import cached
from theorykit.definitions import expansion
from theorykit.distributions.components import Atoms, Component, U
from theorykit.distributions.density_panels import GaussPanel, in_numbers
from theorykit.distributions.integral import pieces_between
from theorykit.distributions.law import Distribution
from theorykit.distributions.panels import Panel
from theorykit.distributions.quantiles import pushed_density
from theorykit.equations.root import column_of
from theorykit.equations.spectra import contour
from theorykit.equations.spectra.source import HeldSource, Source, SpectralNode, T, compared
from theorykit.equations.spectra.subordination import Subordination
from theorykit.equations.spectra.transform import Transform
from theorykit.errors import ConvergenceError, DivergenceError, InputError, TheoryError
from theorykit.formulas import structure
from theorykit.formulas.floats import rational_from
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.structure import X
from theorykit.formulas.symbols import names_in, substitute
from theorykit.means.weak_derivative import weak_derivative
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.checked_form import CheckedForm, redo
from theorykit.numerics.evaluate import approximate, evalf
from theorykit.numerics.precision import FLOAT_DIGITS, Approximation, context
from theorykit.numerics.quadrature.pieces import all_critical_arguments

# A point is approached to this share of its distance from the next one.
_NEAR = 2.0**-14
_BITS_A_POINT, _EXACT_DEGREE, _CELLS = 6, 8, 2_048
_ZERO_BITS, _FLOAT_ERROR = 336, 1e-11


@dataclass(frozen=True)
class SolvedSpectrum(Source):
    """`rough_edges` and `rough_atoms`, which are (place, share) pairs, have 10 digits."""

    transform: Transform
    rough_edges: tuple[float, ...]
    rough_atoms: tuple[tuple[float, float], ...]
    sampled: Any = field(compare=False)
    exact_moment: Callable[[int], Expr | None] = field(compare=False)
    solver: Transform | Subordination = field(compare=False)
    name = "the Stieltjes transform"

    @property
    def bands(self) -> list[tuple[float, float]]:
        return list(zip(self.rough_edges[::2], self.rough_edges[1::2], strict=True))

    def ensemble(self) -> Any:
        return self.sampled

    def edges(self) -> tuple[Expr, ...]:
        return tuple(
            _Edge(HeldSource(self), S(index)) if x else S.Zero
            for index, x in enumerate(self.rough_edges)
        )

    def atoms(self) -> list[Expr]:
        places = (_AtomPlace(HeldSource(self), S(k)) for k in range(len(self.rough_atoms)))
        return [
            _simple(x, rough) or x if rough else S.Zero
            for x, (rough, _) in zip(places, self.rough_atoms, strict=True)
        ]

    def masses(self) -> list[Expr]:
        return [_AtomShare(HeldSource(self), S(k)) for k in range(len(self.rough_atoms))]

    def distribution(self) -> Distribution:
        if (mass := self.transform.moment(0)) not in (None, 1):
            raise InputError(f"The unknown is the transform of a measure of mass {mass}, not of 1.")
        pairs = zip(self.atoms(), self.masses(), strict=True)
        parts = [(Atoms(sympy.Tuple(((x,), 1))), mass) for x, mass in pairs]
        if self.bands:
            parts.append((_Bands(sympy.Tuple(U), HeldSource(self)), 1 - sympy.Add(*self.masses())))
        return Distribution(sympy.Tuple(*parts))

    def expect(self, integrand: Expr) -> Expr:
        if structure.degree(integrand, (T,)) <= _EXACT_DEGREE:
            terms = sympy.Poly(integrand, T).terms()
            moments = [
                self.exact_moment(k) if k else self.transform.moment(0) or S.One
                for (k,), _ in terms
            ]
            if None not in moments:
                return sympy.Add(*(m * c for m, (_, c) in zip(moments, terms, strict=True)))
        return super().expect(integrand)

    def moment(self, order: sympy.Integer) -> Expr:
        exact = self.exact_moment(int(order)) if order > _EXACT_DEGREE else None
        return super().moment(order) if exact is None else exact

    def cdf(self, x: Expr) -> Expr:
        if x.free_symbols:
            return _Cdf(HeldSource(self), x)
        pairs = zip(self.atoms(), self.masses(), strict=True)
        below = [mass for place, mass in pairs if compared(place, x) <= 0]
        if not self.bands or self.position(x, 0) <= 0:
            is_all = not self.bands and len(below) == len(self.rough_atoms)
            return S.One if is_all else sympy.Add(*below)
        if self.position(x, -1) >= 0:
            return 1 - sympy.Add(*self.masses()) + sympy.Add(*below)
        is_below = sympy.Piecewise((1, x > _V), (0, True))
        return sympy.Add(*below) + _BandMean(HeldSource(self), is_below)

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
        return _Stieltjes(HeldSource(self), S.Zero, z)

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
        return _Stieltjes(HeldSource(self), S.Zero, z).array_form(names)

    def at_edge(self, edge: Expr) -> Expr:
        index = self.edges().index(edge)
        is_hard = self.is_hard(self.rough_edges[index])
        return S.ComplexInfinity if is_hard else _AtEdge(HeldSource(self), S(index))

    def is_hard(self, rough: float) -> bool:
        return _is_hard(self, rough)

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
        return Weighted(transform, *support, None, law.exact_moment, transform, law)

    def edges(self) -> tuple[Expr, ...]:
        return self.law.edges()

    def atoms(self) -> list[Expr]:
        return self.law.atoms()

    def is_hard(self, rough: float) -> bool:
        return self.law.is_hard(rough)

    def expect(self, integrand: Expr) -> Expr:
        pairs = zip(self.atoms(), self.masses(), strict=True)
        total = sympy.Add(*(mass * integrand.xreplace({T: x}) for x, mass in pairs))
        return total + _BandMean(HeldSource(self), integrand.xreplace({T: _V}))


def _simple(number: Expr, rough: float) -> Expr | None:
    """The simple fraction that `number` agrees with to about 60 digits, if there is one."""
    fraction = sympy.Rational(rough).limit_denominator(10_000)
    is_close = rough and abs(float(fraction) / rough - 1) < 1e-9
    return fraction if is_close and compared(number, fraction) == 0 else None


@cached(256)
def _is_hard(source: SolvedSpectrum, rough: float) -> bool:
    """Whether the transform keeps growing towards this edge."""
    ctx, heights = context(64), source.room(rough) * np.array([1, _NEAR, _NEAR / 16])
    far, near, nearer = abs(source.along(_above(rough, heights, ctx), ctx)[0])
    return bool(nearer > 1.5 * near and nearer > 4 * far)


def _above(point: float, heights: Sequence[float] | Array, ctx: Context) -> Array:
    return np.array([ctx.mpc(point, height) for height in heights])


@cached(256)
def _singular_point(
    source: SolvedSpectrum, rough: float, is_atom: bool, bits: int
) -> list[tuple[Any, Any]]:
    """The place of an edge or an atom, and the transform at an edge, as raw numbers.

    Near either, z is an analytic function of v = 1/(m + i c). A polynomial through some points
    above it stands for that function. An edge is where its slope is 0, and an atom where v is 0.
    """
    count = 2 * (bits // (2 * _BITS_A_POINT) + 2)
    ctx, room = context(bits + 3 * count), source.room(rough)
    points = _above(rough, room * _NEAR * np.linspace(0.3, 1.4, count // 2) ** 2, ctx)
    values, shift = source.along(points, ctx)[0], ctx.mpc(0, 1 / room)
    # Below the axis the transform is the mirror image, which doubles the points at no cost.
    nodes = [1 / (m + shift) for value in values for m in (value, ctx.conj(value))]
    table = [z for point in points for z in (point, ctx.conj(point))]
    for order in range(1, count):  # Newton's divided differences.
        table[order:] = [
            (table[k] - table[k - 1]) / (nodes[k] - nodes[k - order]) for k in range(order, count)
        ]

    def found(terms: int) -> tuple[Any, Any]:
        v = ctx.zero if is_atom else nodes[0]
        for _ in range(1 if is_atom else 8 + bits.bit_length()):
            value = slope = bend = ctx.zero
            for coefficient, node in zip(
                table[terms - 1 :: -1], nodes[terms - 1 :: -1], strict=True
            ):
                value, slope, bend = (
                    value * (v - node) + coefficient,
                    slope * (v - node) + value,
                    bend * (v - node) + 2 * slope,
                )
            v -= 0 if is_atom else slope / bend
        return value, 1 / v - shift if v else ctx.inf

    fine, coarse = found(count), found(count - 2)
    if not abs(fine[0] - rough) <= 1e-8 * (abs(rough) or room):
        raise ConvergenceError(
            f"The spectrum near {rough:.10g} is not of a kind whose further digits can be found."
        )
    errors = (
        4 * (abs(x - y) + abs(x.imag)) + ctx.ldexp(abs(x), -bits)
        for x, y in zip(fine, coarse, strict=True)
    )
    return [(ctx.re(x)._mpf_, error._mpf_) for x, error in zip(fine, errors, strict=True)]


class _Point(SpectralNode):
    """One of the two numbers that `_singular_point` gives, for the edge or atom of this index."""

    is_real, is_atom, part = True, False, 0

    def approximate(self, ctx: Context) -> Approximation:
        source, index = self.source, int(self.args[1])
        rough = source.rough_atoms[index][0] if self.is_atom else source.rough_edges[index]
        if rough in dict(source.rough_atoms) and source.is_in_a_band(rough):
            raise ConvergenceError(
                f"The atom at {rough:.10g} touches a band. Shift the matrix so that it lies at 0."
            )
        found = _singular_point(source, rough, self.is_atom, 64 * math.ceil(ctx.prec / 64))
        return Approximation(*map(ctx.make_mpf, found[self.part]))


class _Edge(_Point):
    symbols = "edge", r"\operatorname{edge}"


class _AtEdge(_Point):
    symbols, part = ("m_at_edge", r"m_{\mathrm{edge}}"), 1


class _AtomPlace(_Point):
    symbols, is_atom = ("atom", r"\operatorname{atom}"), True


class _AtomShare(SpectralNode):
    """The limit of h Im m(x + ih) at the atom x of this index, as h falls to 0."""

    is_real = True
    symbols = "atom_share", r"p_{\mathrm{atom}}"

    def approximate(self, ctx: Context) -> Approximation:
        return _atom_share(self.source, int(self.args[1]), 64 * math.ceil(ctx.prec / 64))


@cached(256)
def _atom_share(source: SolvedSpectrum, index: int, bits: int) -> Approximation:
    ctx, rough = context(2 * bits), source.rough_atoms[index][0]
    x, blur = approximate(source.atoms()[index], ctx)
    # The error falls like h², or beside a band only like a root of h.
    halvings = 2 * bits if source.is_in_a_band(rough) else bits // 2
    heights = [ctx.ldexp(source.room(rough), -k * halvings) for k in (1, 2)]
    (coarse, _), (fine, error) = (source.transform.at(ctx.mpc(x, h), 0, ctx) for h in heights)
    share, height = fine.imag * heights[1], heights[1]
    error = abs(share - coarse.imag * heights[0]) + error * height + abs(share) * blur / height
    return Approximation(share, error)


class _Stieltjes(SpectralNode):
    """A derivative of the transform, of the order given, at a point off the support."""

    symbols = "stieltjes", "m"

    def _shown(self) -> tuple[Expr, ...]:
        return (self.args[2], self.args[1]) if self.args[1] else self.args[2:]

    def approximate(self, ctx: Context) -> Approximation:
        value, error = self.source.transform_at(self.args[2], int(self.args[1]), ctx)
        if (z := approximate(self.args[2], ctx).value).imag:
            return Approximation(value, error)
        if abs(value.imag) > 16 * error:
            raise InputError(f"z = {ctx.nstr(z, 6)} lies inside the support. Make it complex.")
        return Approximation(value.real, error)

    def array_form(self, names: tuple[str, ...]) -> Callable[..., Any]:
        return functools.partial(self._at_arrays, names)

    def _at_arrays(self, names: tuple[str, ...], *arrays: Any) -> Any:
        """For real or complex arrays; NaN on the support."""
        z, order = (
            np.asarray(column_of(self.args[2], names, list(map(np.asarray, arrays)))) + 0.0,
            int(self.args[1]),
        )
        is_off = np.isfinite(z) & ((z.imag != 0) | ~np.isin(z, list(dict(self.source.rough_atoms))))
        for low, high in self.source.bands:
            is_off &= (z.imag != 0) | ~((low < z.real) & (z.real < high))
        values, points = np.full(z.shape, np.nan, z.dtype), z[is_off]

        def precisely(x: complex) -> complex:
            with contextlib.suppress(TheoryError):
                at = rational_from(x.real) + sympy.I * rational_from(x.imag)
                return complex(evalf(self.func(*self.args[:2], at), FLOAT_DIGITS))
            return np.nan

        if len(points):
            found, errors = (
                np.atleast_2d(x)[-1]
                for x in self.source.transform(points.real + 1j * abs(points.imag), order)
            )
            found = np.where(
                points.imag == 0, found.real, np.where(points.imag < 0, found.conj(), found)
            )
            redo(found, ~(errors <= _FLOAT_ERROR * abs(found)), [points], precisely)
            values[is_off] = found if np.iscomplexobj(z) else found.real
        return values[()]

    def smooth_beside(self, name: str, point: Expr, side: int) -> Expr:
        z = substitute(self.args[2], {name: point})
        is_off = not z.free_symbols and isinstance(self.source.stieltjes(z), _Stieltjes)
        if is_off and not all_critical_arguments(
            self.args[2].xreplace(
                {n: sympy.Dummy(real=True) for n in self.atoms(SpectralNode) - {self}}
            )
        ):
            return self
        return super().smooth_beside(name, point, side)

    def _eval_derivative(self, symbol: sympy.Symbol) -> Expr:
        return self.func(self.args[0], self.args[1] + 1, self.args[2]) * self.args[2].diff(symbol)


# The eigenvalue inside a _BandMean.
_V = sympy.Dummy("#x", dummy_index=0, real=True)


class _BandMean(SpectralNode):
    """The integral of a formula in _V against the density. The atoms are left out."""

    is_real = True
    symbols = "integral", r"\int_{\rho}"

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        return self.args[1].free_symbols - {_V}

    def _shown(self) -> tuple[Expr, ...]:
        return (self.args[1].xreplace({_V: sympy.Symbol("x", real=True)}),)

    def approximate(self, ctx: Context) -> Approximation:
        if ctx.prec > _ZERO_BITS:
            rough = self.approximate(context(_ZERO_BITS))
            if abs(rough.value) < rough.error:  # Most likely it is 0, and more work is in vain.
                return rough
        expr = self.args[1].xreplace({_V: X})
        if expr.has(sympy.DiracDelta):
            raise InputError("The derivative of a jump needs the density there. Use density().")
        try:
            return contour.band_mean(expr, self.source, ctx)
        except InputError as error:
            raise InputError(
                f"{contour.shown(expr)} is not defined on the whole spectrum: "
                f"{str(error).rstrip('.')}. Shift it, or use abs()."
            ) from None

    def smooth_beside(self, name: str, point: Expr, side: int) -> Expr:
        """It is, if no kink or pole that moves lies on a band."""
        moving = [g for g in all_critical_arguments(self.args[1]) if name in names_in(g)]
        inverses = [1 / substitute(g, {name: point}).xreplace({_V: X}) for g in moving]
        is_known = all(f.free_symbols <= {X} and not f.has(S.ComplexInfinity) for f in inverses)
        if is_known and all(
            contour.is_plain(f, *band) for f in inverses for band in self.source.bands
        ):
            return self
        return super().smooth_beside(name, point, side)

    def _eval_derivative(self, symbol: sympy.Symbol) -> Expr:
        return self.func(self.args[0], weak_derivative(self.args[1], symbol, [_V]))


class _Cdf(SpectralNode):
    """The distribution function at a point that has no value yet."""

    is_real = True
    symbols = "cdf", "F"

    def doit(self, **hints: Any) -> Expr:
        return self.source.cdf(self.args[1])

    def approximate(self, ctx: Context) -> Approximation:
        return approximate(self.doit(), ctx)

    def array_form(self, names: tuple[str, ...]) -> Callable[..., Any]:
        return functools.partial(self._at_arrays, names)

    def _at_arrays(self, names: tuple[str, ...], *arrays: Any) -> Any:
        """The density is integrated in floats. Where two rules disagree, the point is redone."""
        x = np.asarray(column_of(self.args[1], names, list(map(np.asarray, arrays))), dtype=float)
        source, sums = self.source, np.zeros((2, *x.shape))
        for place, mass in source.rough_atoms:
            sums += mass * (x >= place)
        for index in range(len(source.bands)):
            sums += [source.share_below(index, np.nan_to_num(x), count) for count in (8, 6)]
        values = np.where(np.isnan(x), np.nan, sums[0])
        precise = SpectralNode.array_form(
            self.func(self.args[0], sympy.Symbol("x", real=True)), ("x",)
        )
        redo(values, abs(sums[0] - sums[1]) > 1e-10 * sums[0], [x], precise)
        return values[()]

    def _eval_derivative(self, symbol: sympy.Symbol) -> Expr:
        return _Density(self.args[0], S.Zero, self.args[1]) * self.args[1].diff(symbol)

    def smooth_beside(self, name: str, point: Expr, side: int) -> Expr:
        _Density(self.args[0], S.Zero, self.args[1]).smooth_beside(name, point, side)
        return self


class _Density(SpectralNode):
    """A derivative of the density, of the order given, at a point that is no edge or atom."""

    is_real = True
    symbols = "density", r"\rho"

    def _shown(self) -> tuple[Expr, ...]:
        return (self.args[2], self.args[1]) if self.args[1] else self.args[2:]

    def doit(self, **hints: Any) -> Expr:
        is_outside = not self.free_symbols and not self.source.is_inside(self.args[2])
        return S.Zero if is_outside else self

    def approximate(self, ctx: Context) -> Approximation:
        if self.doit() == 0:
            return Approximation(ctx.zero, ctx.zero)
        value, error = self.source.transform_at(self.args[2], int(self.args[1]), ctx)
        return Approximation(value.imag / ctx.pi, error)

    def array_form(self, names: tuple[str, ...]) -> Callable[..., Any]:
        if self.args[1]:
            return super().array_form(names)
        x = CheckedForm(self.args[2], names)
        return lambda *arrays: self.source.density(np.asarray(x(*arrays)))

    def smooth_beside(self, name: str, point: Expr, side: int) -> Expr:
        x = substitute(self.args[2], {name: point})
        if x.free_symbols or all_critical_arguments(self.args[2]):
            return super().smooth_beside(name, point, side)
        self.source.is_inside(x)
        return self

    def _eval_derivative(self, symbol: sympy.Symbol) -> Expr:
        return self.func(self.args[0], self.args[1] + 1, self.args[2]) * self.args[2].diff(symbol)


class _Bands(Component):
    """The eigenvalues U that are in no atom, as a part of a distribution."""

    @property
    def source(self) -> SolvedSpectrum:
        return self.args[1].content

    def mean(self, integrand: Expr, variables: Sequence[sympy.Symbol]) -> Expr:
        expr, (variable,) = self.in_base(integrand, variables)
        share = 1 - sympy.Add(*self.source.masses())
        return _BandMean(self.args[1], expr.xreplace({variable: _V})) / share

    def extremes(self) -> list[Expr] | None:
        if line := self.line():
            edges = self.source.edges()
            return [line[0] + line[1] * edge for edge in (edges[0], edges[-1])]
        return None if self.free_symbols else [x for ends in self.stretches() for x in ends]

    def stretches(self) -> Iterator[list[Expr]]:
        """Its values at the two ends of each part of a band on which it is monotonic."""
        value, t = self.values[0].xreplace({U: X}), sympy.Symbol("t", real=True)
        for band in self.source.bands:
            edges = {rational_from(x): self.source.exact_edge(x) for x in band}
            for formula, *ends in pieces_between(value, *edges):
                if (slope := structure.derivative(formula)) == 0:
                    raise InputError(
                        f"{contour.shown(value)} is constant on a part of a band, which is not "
                        "supported. For a mean over the spectrum of f(H), take "
                        "limit_spectrum(H).expect."
                    )
                for _, *turns in pieces_between(abs(slope), *ends):
                    yield [
                        formula.xreplace({X: edges[x]})
                        if isinstance(edges.get(x), _Edge)
                        else expansion.limit(formula.xreplace({X: t}), "t", x, side)
                        for x, side in zip(turns, "+-", strict=True)
                    ]

    def pdf(self, x: Array) -> Array:
        value, density = self.values[0].xreplace({U: X}), _Density(self.args[1], S.Zero, X)
        total = np.zeros(x.shape)
        for low, high in self.source.bands:
            total += pushed_density(value, density, rational_from(low), rational_from(high), x)
        return total / float(1 - sympy.Add(*self.source.masses()))

    def base_quantiles(self, levels: Array) -> list[Array]:
        return [np.interp(levels, *_quantile_table(self.source))]

    def panels(self, ctx: Context | None) -> list[Panel]:
        return _band_panels(self, ctx)


@cached(16)
def _quantile_table(source: SolvedSpectrum) -> tuple[Array, Array]:
    steps = np.sin(np.linspace(0, np.pi / 2, _CELLS + 1)) ** 2
    x = np.concatenate([low + (high - low) * steps for low, high in source.bands])
    levels = sum(source.share_below(index, x, 1) for index in range(len(source.bands)))
    return levels / np.max(levels), x


@cached(64)
def _band_panels(bands: _Bands, ctx: Context | None) -> list[Panel]:
    if not structure.is_smooth(bands.values.xreplace({U: X})):
        raise InputError("A function with kinks of a limiting spectrum cannot stand in equations.")
    firsts = range(0, len(bands.source.rough_edges), 2)
    return [
        GaussPanel(_Band(bands.source, k, ctx, bands.values), 0.0, 1.0, is_last=False)
        for k in firsts
    ]


@dataclass(frozen=True)
class _Band:
    """One band as x = a + (b − a) sin²(πs/2), in which a square-root edge is smooth."""

    source: SolvedSpectrum
    first: int
    ctx: Context | None
    values: sympy.Tuple

    def at(self, s: Array) -> tuple[Array, Array]:
        """The density in s, given that the eigenvalue is in no atom, and x and the values."""
        ctx = context(self.ctx.prec + 64 if self.ctx else 96)
        edges = (
            *self.source.edges()[self.first : self.first + 2],
            1 - sympy.Add(*self.source.masses()),
        )
        low, high, share = (approximate(x, ctx).value for x in edges)
        s = in_numbers(s, ctx)
        x = np.array([low + (high - low) * ctx.sinpi(own / 2) ** 2 for own in s])
        slope = np.array([(high - low) * ctx.sinpi(own) / (2 * share) for own in s])
        points = np.array([ctx.mpc(own, 0) for own in x])
        density = np.array([m.imag for m in self.source.along(points, ctx)[0]])
        rows = [
            [approximate(f, ctx, {U: Approximation(own, ctx.zero)}).value for own in x]
            for f in self.values
        ]
        return in_numbers(slope * density, self.ctx), in_numbers([x, *rows], self.ctx)
