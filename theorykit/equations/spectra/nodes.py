"""The numbers of a spectrum that is known through equations, as parts of a formula."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy
from sympy import Expr, S

from theorykit.caching import cached
from theorykit.equations.root import column_of
from theorykit.equations.spectra import contour
from theorykit.equations.spectra.source import SpectralNode
from theorykit.errors import ConvergenceError, InputError, TheoryError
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

if TYPE_CHECKING:
    from theorykit.equations.spectra.solved import SolvedSpectrum

# A point is approached to this share of its distance from the next one.
_NEAR = 2.0**-14
# Each further point of an extrapolation adds about this many bits.
_BITS_A_POINT = 6
_ZERO_BITS, _FLOAT_ERROR = 336, 1e-11


@cached(256)
def is_hard_edge(source: SolvedSpectrum, rough: float) -> bool:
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


class Edge(_Point):
    symbols = "edge", r"\operatorname{edge}"


class AtEdge(_Point):
    symbols, part = ("m_at_edge", r"m_{\mathrm{edge}}"), 1


class AtomPlace(_Point):
    symbols, is_atom = ("atom", r"\operatorname{atom}"), True


class AtomShare(SpectralNode):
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


class StieltjesAt(SpectralNode):
    """A derivative of the transform, of the order given, at a point off the support."""

    symbols, has_puiseux_series = ("stieltjes", "m"), True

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
        try:
            is_off = not z.free_symbols and isinstance(self.source.stieltjes(z), StieltjesAt)
        except InputError:  # On the support it has a limit from above, and another from below.
            if not self.args[2].has(sympy.I):
                raise
            is_off = False
        if is_off and not all_critical_arguments(
            self.args[2].xreplace(
                {n: sympy.Dummy(real=True) for n in self.atoms(SpectralNode) - {self}}
            )
        ):
            return self
        return super().smooth_beside(name, point, side)

    def _eval_derivative(self, symbol: sympy.Symbol) -> Expr:
        return self.func(self.args[0], self.args[1] + 1, self.args[2]) * self.args[2].diff(symbol)


# The eigenvalue inside a BandMean.
INTEGRATED = sympy.Dummy("#x", dummy_index=0, real=True)


class BandMean(SpectralNode):
    """The integral of a formula in INTEGRATED against the density. The atoms are left out."""

    is_real = True
    symbols = "integral", r"\int_{\rho}"

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        return self.args[1].free_symbols - {INTEGRATED}

    def _shown(self) -> tuple[Expr, ...]:
        return (self.args[1].xreplace({INTEGRATED: sympy.Symbol("x", real=True)}),)

    def approximate(self, ctx: Context) -> Approximation:
        if ctx.prec > _ZERO_BITS:
            rough = self.approximate(context(_ZERO_BITS))
            if abs(rough.value) < rough.error:  # Most likely it is 0, and more work is in vain.
                return rough
        expr = self.args[1].xreplace({INTEGRATED: X})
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
        inverses = [1 / substitute(g, {name: point}).xreplace({INTEGRATED: X}) for g in moving]
        is_known = all(f.free_symbols <= {X} and not f.has(S.ComplexInfinity) for f in inverses)
        if is_known and all(
            contour.is_plain(f, *band) for f in inverses for band in self.source.bands
        ):
            return self
        return super().smooth_beside(name, point, side)

    def _eval_derivative(self, symbol: sympy.Symbol) -> Expr:
        return self.func(self.args[0], weak_derivative(self.args[1], symbol, [INTEGRATED]))


class CdfAt(SpectralNode):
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
        return DensityAt(self.args[0], S.Zero, self.args[1]) * self.args[1].diff(symbol)

    def smooth_beside(self, name: str, point: Expr, side: int) -> Expr:
        DensityAt(self.args[0], S.Zero, self.args[1]).smooth_beside(name, point, side)
        return self


class DensityAt(SpectralNode):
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
