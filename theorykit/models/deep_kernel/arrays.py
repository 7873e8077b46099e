"""The float64 form of a deep kernel, for whole Gram matrices.

The recursion is run once on a grid of angles, and the entries are read from a table of short
polynomials, so the cost of an entry does not grow with the depth. An entry for which the table
has fewer than 10 digits goes through the recursion itself, and if need be through mpmath.
"""

from __future__ import annotations

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from numpy.polynomial import chebyshev, polynomial

from theorykit.caching import cached
from theorykit.errors import InputError, UnresolvedZeroError
from theorykit.formulas.symbols import names_in, substitute, symbol
from theorykit.gaussian.kernel_arrays import cosines
from theorykit.models.deep_kernel.float_layer import Correlations, FloatLayer
from theorykit.models.deep_kernel.recursion import Architecture, Recursion, variances_of
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.checked_form import CheckedForm
from theorykit.numerics.evaluate import evalf, has_nodes
from theorykit.numerics.precision import context, to_digits
from theorykit.reading.numbers import exact

# The most entries of one call that are redone in mpmath, with closed forms and without.
MOST_REDONE, MOST_REDONE_BY_QUADRATURE = 5_000, 50
_RELATIVE_ERROR = 5e-11
_EXTRA_BITS = 1_200
_ROUNDING, _UNDERFLOW = 2.0**-52, 1e-305
_CELLS, _NODES, _DEGREE = 256, 8, 5
_ENTRIES_AT_ONCE = 16_384
_BITS, _ANCHOR_BITS, _DIGITS = 64, 96, 12
# The half-width of the interval on which a kernel is expanded about one of its zeros.
_NEAR_A_ZERO = 2.0**-6


@dataclass(frozen=True)
class KernelFunction:
    """The result of a `recursion` at `rho`, as a function of arrays of the named parameters."""

    recursion: Recursion
    rho: sympy.Expr
    names: tuple[str, ...]

    def __call__(self, *arrays: Any) -> Any:
        given = dict(zip(self.names, arrays, strict=True))
        shape = np.broadcast_shapes(*map(np.shape, arrays))
        setting, rho = sympy.Tuple(*self.recursion.setting), self.rho
        is_plain = rho.is_Symbol and not setting.has(rho)
        entries = np.broadcast_to(cosines(given[rho.name]) if is_plain else 0.0, shape).ravel()
        others = sorted({*names_in(setting)} - {"z"} | {*(() if is_plain else names_in(rho))})
        if not others and is_plain:
            return _curve(self.recursion)(entries).reshape(shape)[()]
        columns = [np.broadcast_to(given[name], shape).ravel() for name in others]
        points, owners = np.unique(
            np.transpose([*columns, 0 * entries]), axis=0, return_inverse=True
        )
        values = np.full(len(entries), np.nan)
        for index in np.flatnonzero(np.isfinite(points).all(axis=1)):
            own = {
                name: exact(x, name)
                for name, x in zip(others, points[index].tolist(), strict=False)
            }
            curve = _curve(self.recursion._replace(setting=Architecture(*substitute(setting, own))))
            where = owners.ravel() == index
            values[where] = curve(entries[where]) if is_plain else curve.at(substitute(rho, own))
        return values.reshape(shape)[()]


class Curve:
    """A kernel as a function of a flat array of cosines."""

    def __init__(self, kernel: Recursion) -> None:
        self.kernel, setting = kernel, kernel.setting
        w, b = (float(evalf(x, 18)) for x in setting[1:])
        variances = list(itertools.islice(variances_of(setting, context(_BITS)), kernel.depth + 1))
        # If the variances are too sensitive for these bits, no entry can be had from floats.
        self.variance_error = max(float(error / q) for q, error in variances)
        pairs = list(itertools.pairwise(q for q, _ in variances))
        self.has_floats = setting.layer.has_finite_slope
        self.layers = [FloatLayer(setting.layer, w, b, *x) for x in pairs if self.has_floats]
        self.ratios = [float(q / next_q) for q, next_q in pairs]
        self.share, self.bias_share, self.variance = (
            w / (w + b),
            b / (w + b),
            float(variances[-1].value),
        )

    def __call__(self, rho: Array) -> Array:
        if len(rho) > _CELLS * _NODES:
            parts = np.array_split(rho, -(-len(rho) // _ENTRIES_AT_ONCE))
            values = np.concatenate([*map(self._from_table, parts)])
        else:
            values = np.full(len(rho), np.nan)
        if len(left := np.flatnonzero(np.isnan(values) & ~np.isnan(rho))):
            points, owners = np.unique(rho[left], return_inverse=True)
            values[left] = self._with_care(points)[owners]
        return values

    def at(self, rho: sympy.Expr) -> float:
        """At an exact cosine, whose distance from ±1 may be below the spacing of floats."""
        c, gap = (np.array([float(evalf(x, 18))]) for x in (rho, 1 - abs(rho)))
        (value,), (error,) = self.by_recursion(Correlations(cosines(c), abs(gap)))
        return float(value) if error <= _RELATIVE_ERROR * abs(value) else self._precisely(rho)

    def by_recursion(self, rho: Correlations) -> tuple[Array, Array]:
        """The values and their errors."""
        values, moved, errors = self._two_runs(rho)
        with np.errstate(invalid="ignore"):
            return values, abs(moved - values) + errors

    def _two_runs(self, rho: Correlations) -> tuple[Array, Array, Array]:
        """The values; those of a run with each step moved by its error; and the other errors."""
        count, (c, gap) = len(rho.c), (np.tile(x, 2) for x in rho)
        if not self.has_floats:
            return np.full(count, np.nan), np.full(count, np.nan), np.full(count, np.nan)
        push = np.repeat([0.0, 1.0], count)
        first = self.share * c + self.bias_share
        first += push * 2 * _ROUNDING * (self.share * abs(c) + self.bias_share)
        below, above = (self.share * np.where(side * c > 0, gap, 1 - side * c) for side in (1, -1))
        state = Correlations(first, np.where(first > 0, below, above + 2 * self.bias_share))
        # Both kernels are divided by the variance of their layer.
        tangent, errors = first, np.zeros(2 * count)
        with np.errstate(all="ignore"):
            for layer, ratio in zip(self.layers, self.ratios, strict=True):
                state, gain, gain_error = layer(state, push)
                errors = ratio * (abs(gain) * errors + gain_error * abs(tangent))
                tangent = state.c + ratio * gain * tangent
            values, errors = (tangent, errors) if self.kernel.is_tangent else (state.c, 0 * errors)
            errors += abs(values) * (4 * _ROUNDING + 2**8 * self.variance_error)
            values, errors = values * self.variance, errors * self.variance
        return values[:count], values[count:], errors[:count]

    @functools.cached_property
    def _table(self) -> Array:
        """For each cell of angles, a polynomial in the position inside it, highest power first.

        It is NaN where it has too few digits, and next to ρ = ±1, where a deep kernel can change
        between the end and the first node.
        """
        nodes = (chebyshev.chebpts1(_NODES) + 1) / 2
        angles = ((np.arange(_CELLS) + nodes[:, None]) * (math.pi / _CELLS)).ravel()
        gaps = 2 * np.sin(np.minimum(angles, math.pi - angles) / 2) ** 2
        found = self.by_recursion(Correlations(np.cos(angles), gaps))
        values, errors = (x.reshape(_NODES, _CELLS) for x in found)
        with np.errstate(all="ignore"):
            series = np.linalg.inv(chebyshev.chebvander(2 * nodes - 1, _NODES - 1)) @ values
            error = 2 * errors.max(axis=0) + 2 * abs(series[_DEGREE + 1 :]).sum(axis=0)
            error += 8 * _ROUNDING * _CELLS * abs(series[1])  # The angle itself is rounded.
            is_right = error <= _RELATIVE_ERROR * (abs(series[0]) - abs(series[1:]).sum(axis=0))
            bases = (chebyshev.Chebyshev.basis(k, [0, 1]) for k in range(_DEGREE + 1))
            powers = [basis.convert(kind=polynomial.Polynomial).coef for basis in bases]
            change = np.transpose([np.pad(x, (0, _DEGREE + 1 - len(x))) for x in powers])
            table = change[::-1] @ series[: _DEGREE + 1]
        is_right[[0, -1]] = False
        return np.where(is_right, table, np.nan)

    def _from_table(self, rho: Array) -> Array:
        position = np.arccos(rho)
        position *= _CELLS / math.pi
        with np.errstate(invalid="ignore"):
            cell = position.astype(np.intp)
        position -= cell
        first, *others = self._table
        values = first.take(cell, mode="clip")
        for row in others:
            values *= position
            values += row.take(cell, mode="clip")
        return values

    def _with_care(self, rho: Array) -> Array:
        """At distinct rising cosines."""
        parts = np.array_split(rho, -(-len(rho) // _ENTRIES_AT_ONCE))
        found = [self.by_recursion(Correlations(x, 1 - abs(x))) for x in parts]
        values, errors = np.concatenate(found, axis=1)
        lost = np.flatnonzero(~(errors <= _RELATIVE_ERROR * abs(values)))
        if len(lost) > 2:
            for centre, series, spread in self._expansions:
                near = lost[abs(rho[lost] - centre) <= _NEAR_A_ZERO]
                x = (rho[near] - centre) / _NEAR_A_ZERO
                values[near] = polynomial.polyval(x, series)
                errors[near] = polynomial.polyval(abs(x), spread)
            lost = lost[~(errors[lost] <= _RELATIVE_ERROR * abs(values[lost]))]
        is_closed = not has_nodes(self.kernel.setting.layer.product())
        inner = lost[abs(rho[lost]) < 1]  # The general formula may be singular at ±1.
        if len(inner) and (formula := self._short_formula) is not None:
            values[inner], errors[inner] = formula.with_errors(rho[inner], are_rounded=False)
            lost = lost[~(errors[lost] <= _RELATIVE_ERROR * abs(values[lost]) + _UNDERFLOW)]
        if len(lost) > (MOST_REDONE if is_closed else MOST_REDONE_BY_QUADRATURE):
            raise TooManyEntriesError(
                f"Floats cannot give 10 digits of this kernel at {len(lost):,} of these cosines, "
                f"such as {rho[lost[0]]:.17g}. Ask for fewer at a time, or use evalf()."
            )
        values[lost] = [self._precisely(sympy.Rational(x)) for x in rho[lost]]
        return values

    def _precisely(self, rho: sympy.Expr) -> float:
        try:
            return float(
                to_digits(functools.partial(self.kernel.at, rho), _DIGITS, extra_bits=_EXTRA_BITS)
            )
        except UnresolvedZeroError:
            return 0.0

    @functools.cached_property
    def _short_formula(self) -> CheckedForm | None:
        """A closed form keeps the digits at a zero of high order, as that of ρ⁹."""
        formula = self.kernel.closed_form(symbol("rho"))
        return None if formula is None else CheckedForm(formula, ["rho"])

    @functools.cached_property
    def _expansions(self) -> list[tuple[float, Array, Array]]:
        """About each point where the kernel changes sign: a power series, with its errors.

        Floats give the other terms to 10 digits, so only the first needs mpmath.
        """
        grid = np.linspace(-1, 1, 257)[2:-2]
        signs = np.sign(self._two_runs(Correlations(grid, 1 - abs(grid)))[0])
        expansions = []
        for at in np.flatnonzero(signs[:-1] * signs[1:] < 0):
            centre = grid[at]
            for _ in range(3):  # Newton's method.
                series = self._series_at(centre)[0]
                centre = float(
                    np.clip(centre - _NEAR_A_ZERO * series[0] / series[1], *grid[at : at + 2])
                )
            series, spread = self._series_at(centre)
            series[0], spread[0] = self._anchor(centre)
            expansions.append((centre, series, spread))
        return expansions

    def _anchor(self, rho: float) -> tuple[float, float]:
        """The value next to a zero, and its error."""
        value, error = self.kernel.at(sympy.Rational(rho), context(_ANCHOR_BITS))
        return float(value), float(error)

    def _series_at(self, centre: float) -> tuple[Array, Array]:
        rho = centre + _NEAR_A_ZERO * chebyshev.chebpts1(8 * _NODES)
        x = (rho - centre) / _NEAR_A_ZERO
        values, moved, errors = self._two_runs(Correlations(rho, 1 - abs(rho)))
        # A fit of higher degree shows the error of the first, from rounding or from its degree.
        series, shifted, blurred = polynomial.polyfit(
            x, np.transpose([values, moved, errors]), _NODES
        ).T
        other = polynomial.polyfit(x, values, _NODES + 2)[: _NODES + 1]
        return series, abs(shifted - series) + abs(blurred) + 2 * abs(other - series)


_curve = cached(64)(Curve)


def prepare(recursion: Recursion) -> None:
    """Build the table ahead of the first call, which then only reads it."""
    _curve(recursion)._table  # noqa: B018


class TooManyEntriesError(InputError):
    """As an InputError it ends the call, which would otherwise be tried again in parts."""
