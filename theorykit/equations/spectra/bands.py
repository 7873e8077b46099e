"""The bands of a spectrum that is known through equations, as a part of a distribution."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import sympy
from sympy import Expr, S

from theorykit.caching import cached
from theorykit.definitions import expansion
from theorykit.distributions.components import Component, U
from theorykit.distributions.density_panels import GaussPanel, in_numbers
from theorykit.distributions.integral import pieces_between
from theorykit.distributions.panels import Panel
from theorykit.distributions.quantiles import pushed_density
from theorykit.equations.spectra import contour
from theorykit.equations.spectra.nodes import INTEGRATED, BandMean, DensityAt
from theorykit.errors import InputError
from theorykit.formulas import structure
from theorykit.formulas.floats import rational_from
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.structure import X
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.precision import Approximation, context

if TYPE_CHECKING:
    from theorykit.equations.spectra.solved import SolvedSpectrum

_CELLS = 2_048


class Bands(Component):
    """The eigenvalues U that are in no atom, as a part of a distribution."""

    @property
    def source(self) -> SolvedSpectrum:
        return self.args[1].content

    def mean(self, integrand: Expr, variables: Sequence[sympy.Symbol]) -> Expr:
        expr, (variable,) = self.in_base(integrand, variables)
        share = 1 - sympy.Add(*self.source.masses())
        return BandMean(self.args[1], expr.xreplace({variable: INTEGRATED})) / share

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
                        if x in edges and not edges[x].is_Rational
                        else expansion.limit(formula.xreplace({X: t}), "t", x, side)
                        for x, side in zip(turns, "+-", strict=True)
                    ]

    def pdf(self, x: Array) -> Array:
        value, density = self.values[0].xreplace({U: X}), DensityAt(self.args[1], S.Zero, X)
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
def _band_panels(bands: Bands, ctx: Context | None) -> list[Panel]:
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
