"""Means of 1/(t − u) and its powers over the eigenvalues t of a diagonal matrix, at many u."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.distributions import validity
from theorykit.distributions.components import Atoms, Density, Measured, distinct_rows
from theorykit.distributions.density_panels import arithmetic_of, density_panels
from theorykit.distributions.law import Distribution
from theorykit.distributions.measured import precise_columns
from theorykit.distributions.panels import panel_means
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.numerics.arithmetic import Array, Precise
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.precision import context

_NUMBERS_AT_ONCE, _GUARD_BITS = 60_000, 64


@dataclass(frozen=True)
class PopulationSpectrum:
    """A `law` of one number, made of atoms, measured values and bounded densities."""

    law: Distribution

    @cached_property
    def atoms(self) -> tuple[Array, Array]:
        """The different values, rising, and their shares."""
        values, shares = [np.empty(0)], [np.empty(0)]
        for component, share in self.law.components:
            if isinstance(component, Atoms):
                values.append(np.array([float(x) for (x,), _ in component.pairs]))
                shares.append(np.array([float(share * own) for _, own in component.pairs]))
            elif isinstance(component, Measured):
                rows, counts = distinct_rows(component.table)
                form = NumpyForm(component.values[0], [x.name for x in component.bases])
                values.append(form(*rows.T))
                shares.append(float(share) * counts / counts.sum())
        distinct, positions = np.unique(np.concatenate(values), return_inverse=True)
        return distinct, np.bincount(positions, np.concatenate(shares), len(distinct))

    @cached_property
    def densities(self) -> list[tuple[Density, sympy.Expr]]:
        return [(c, share) for c, share in self.law.components if isinstance(c, Density)]

    @cached_property
    def intervals(self) -> Array:
        """A row (low, high) for each density."""
        found = (validity.extremes(density) or [np.nan] for density, _ in self.densities)
        floats = ([float(x) for x in values] for values in found)
        return np.array([[min(values), max(values)] for values in floats]).reshape(-1, 2)

    def means(self, u: Array, terms: list[tuple[Array, int]]) -> tuple[Array, Array]:
        """E p(t)/(t − u)^k for each polynomial p and power k, and the first one's error."""
        (t, shares), sums = self.atoms, np.zeros((len(terms), len(u)), u.dtype)
        weights = [shares * np.polyval(p, t) for p, _ in terms]
        length = max(1, _NUMBERS_AT_ONCE // max(len(t), 1))
        for part in (slice(start, start + length) for start in range(0, len(u), length)):
            powers = [1 / (t - u[part, None])]
            for row, (_, k) in enumerate(terms):
                while len(powers) < k:
                    powers.append(powers[-1] * powers[0])
                sums[row, part] = powers[k - 1] @ weights[row]

        def integrands(t: Array, u: Array) -> Array:
            return np.array([np.polyval(p, t) / (t - u) ** k for p, k in terms])

        values, errors = self._over_densities(integrands, u, None)
        return sums + values, errors

    def _over_densities(
        self, integrands: Callable[[Array, Array], Array], u: Array, ctx: Context | None
    ) -> tuple[Array | float, Array]:
        arithmetic, error = arithmetic_of(ctx), np.zeros(len(u))
        total: Array | float = 0

        def integrand(owners: Array, points: Array) -> tuple[Array, Array]:
            t, at = points[1], u[owners]
            values = integrands(t, at)
            if ctx is not None:
                return values, np.full(values.shape, ctx.zero)
            return values, abs(values) * (4 + 4 * abs(t / (t - at))) * arithmetic.eps

        for density, share in self.densities if len(u) else ():
            values, errors = panel_means(
                density_panels(density, ctx), integrand, len(u), arithmetic
            )
            weight = float(share) if ctx is None else approximate(share, ctx).value
            total, error = values * weight + total, errors[0] * weight + error
        return total, error

    def precisely(self, u: Array, ctx: Context) -> Array:
        """E 1/(t − u) at precise points. The sum over the atoms is taken in whole numbers."""
        total = self._over_densities(lambda t, u: (1 / (t - u))[None], u, ctx)[0]
        sums, rough = np.full(len(u), ctx.zero) + np.reshape(total, -1), self.atoms[0]
        if not len(rough) or not len(u):
            return sums
        gaps = np.array([abs(rough - complex(x)).min() or float(abs(x.imag)) for x in u])
        reach = abs(rough).max() + abs(u.astype(complex)).max()
        bits = ctx.prec + _GUARD_BITS
        unit = _GUARD_BITS * (int(np.log2(gaps.min()) - bits) // _GUARD_BITS)
        t, shares = _in_whole_numbers(self.law, unit, bits)
        shift = 2 * (int(np.log2(reach)) + 1 - unit)
        scaled = shares << shift
        for index, point in enumerate(u):
            a, b = (int(ctx.ldexp(x, -unit)) for x in (point.real, point.imag))
            across = t - a
            terms = scaled // (across * across + b * b)
            parts = np.dot(terms, across), b * terms.sum()
            sums[index] += ctx.mpc(*(ctx.ldexp(x, -shift - bits - unit) for x in parts))
        return sums


@cached(8)
def _in_whole_numbers(law: Distribution, unit: int, bits: int) -> tuple[Array, Array]:
    """The atoms as multiples of 2^unit, and their shares as multiples of 2^-bits."""
    ctx, values, shares = context(bits), [], []
    for component, share in law.components:
        if isinstance(component, Atoms):
            values += [approximate(x, ctx).value for (x,), _ in component.pairs]
            shares += [
                int(ctx.ldexp(approximate(share * own, ctx).value, bits))
                for _, own in component.pairs
            ]
        elif isinstance(component, Measured):
            columns = dict(zip(component.bases, precise_columns(component.table, ctx), strict=True))
            (value,), counts = component.values, distinct_rows(component.table)[1]
            values += list(
                columns[value] if value in columns else Precise(ctx).function(value, columns)[0]
            )
            each = int(ctx.ldexp(approximate(share, ctx).value / len(component.rows), bits))
            shares += [each * count for count in counts.tolist()]
    return np.array([int(ctx.ldexp(x, -unit)) for x in values], object), np.array(shares, object)
