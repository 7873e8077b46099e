"""Integrals over an interval in float64, for arrays of parameters.

The rule for Gaussian means does the work, after a change of variable that takes its density away.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from sympy import Expr, S

from theorykit.caching import cached
from theorykit.errors import TheoryError
from theorykit.formulas import structure
from theorykit.formulas.numpy_form import NumpyForm, common_shape, flattened
from theorykit.formulas.structure import AXES, X
from theorykit.means.integration.panels import batch_for
from theorykit.means.integration.template import Inner, Template
from theorykit.numerics.growth import envelope_of
from theorykit.numerics.nodes import with_nodes_hidden, with_sums_written_out
from theorykit.numerics.quadrature.batch import REACH, Array, Batch, Landmarks

_OFFSET, _LOG = sympy.Symbol("#offset", positive=True), sympy.Symbol("#log", real=True)
# Where the weight has this share of its mass, the rule does not look for narrow features.
_NEGLIGIBLE = 1e-22
# A linear map ends at this edge of the rule's panels. Any weight at REACH would count as a tail.
_LINEAR_END = 14
_SAME_MASS, _UNDERFLOWING = 1e-11, 1e-100
# A map takes these to the ends, and between 1e-9 and 1e9 to points in a ratio of 1.4.
_PROBES = np.array([-REACH, *(10 * np.arcsinh(np.linspace(-2.1, 2.1, 126))), REACH])
_MEANS_AT_ONCE = 512


@dataclass(frozen=True)
class IntervalMap:
    """From (−REACH, REACH) onto an interval. Unless it `is_linear`, it nears both ends fast."""

    low: float
    high: float
    is_linear: bool

    def __call__(self, x: Array) -> tuple[Array, Array, Array, Array]:
        """The points, their distances from the two ends, and the slope of the map there."""
        low, high, length = self.low, self.high, self.high - self.low
        y, slope = 10 * np.sinh(x / 10), np.cosh(x / 10)
        if np.isinf(low) and np.isinf(high):
            return np.sinh(y), y + np.inf, y + np.inf, np.cosh(y) * slope
        if np.isinf(high):
            return low + np.exp(y), np.exp(y), y + np.inf, np.exp(y) * slope
        if np.isinf(low):
            return high - np.exp(-y), y + np.inf, np.exp(-y), np.exp(-y) * slope
        if self.is_linear:
            slope, share = (
                (abs(x) < _LINEAR_END) * 0.5 / _LINEAR_END,
                np.clip(x / _LINEAR_END, -1, 1),
            )
            done, left = (1 + share) / 2, (1 - share) / 2
        else:
            done, left = 1 / (1 + np.exp(-y)), 1 / (1 + np.exp(y))
            slope = slope * done * left
        return low * left + high * done, length * done, length * left, length * slope

    def inverse(self, t: Any) -> Array:
        low, high, t = self.low, self.high, np.asarray(t, dtype=float)
        if self.is_linear:
            return (2 * t - low - high) * _LINEAR_END / (high - low)
        y = np.arcsinh(t) if np.isinf(low) and np.isinf(high) else 0 * t
        for gap, end, sign in ((t - low, low, 1), (high - t, high, -1)):
            y = y + sign * np.log(np.maximum(gap, 1e-300)) if np.isfinite(end) else y
        return 10 * np.arcsinh(y / 10)


@dataclass(frozen=True)
class DensityWeight:
    """A `formula` in X without parameters, with its integral `mass` and its `kinks`."""

    formula: Expr
    low: Expr
    high: Expr
    mass: float = 1.0
    kinks: tuple[float, ...] = ()
    has_plain_ends: bool = False

    @functools.cached_property
    def map(self) -> IntervalMap:
        return IntervalMap(float(self.low), float(self.high), self.has_plain_ends)

    @functools.cached_property
    def _forms(self) -> list[NumpyForm]:
        """In the point, and in its distance from each end, which floats keep however small."""
        points = [sympy.Symbol(_OFFSET.name, real=True), self.low + _OFFSET, self.high - _OFFSET]
        formulas = (self.formula.xreplace({X: x}) if x.is_finite else S.Zero for x in points)
        return [NumpyForm(sympy.Tuple(formula), [_OFFSET.name]) for formula in formulas]

    def at(self, x: Array) -> tuple[Array, Array]:
        """The points, and the weight times the slope of the map."""
        t, above, below, slope = self.map(x)
        if np.isinf(self.map.low) and np.isinf(self.map.high):
            return t, np.nan_to_num(self._forms[0].without_overflow(t)[0] * slope, posinf=np.inf)
        sides = (
            form.without_overflow(gap)[0]
            for form, gap in zip(self._forms[1:], (above, below), strict=True)
        )
        return t, np.nan_to_num(np.where(above < below, *sides) * slope, posinf=np.inf)

    @functools.cached_property
    def is_resolved(self) -> bool:
        """Whether the rule finds all of the mass. It may step over a narrow peak."""
        one = Batch(lambda t: (np.ones(t.shape), None, True), lambda: Landmarks((), (), ()))
        mass, error = self.applied_to(one)()
        return bool(abs(mass - self.mass) + error < _SAME_MASS * self.mass)

    def applied_to(self, plain: Batch, least: float = 0) -> Batch:
        """The integral against the integrand of `plain`. Weights below `least` count as 0."""

        def integrand(x: Array, *parameters: Array) -> tuple[Array, Array | None, Any]:
            t, weights = self.at(x)
            is_weighed = abs(weights) > least * self.mass
            values, errors, is_resolved = plain.integrand(
                np.where(is_weighed, t, self.map(0.1 + 0 * x[:1, :1])[0]), *parameters
            )
            is_far = ((abs(x) > 3) & (weights < _NEGLIGIBLE * self.mass)).all(axis=1)
            factor = np.sqrt(2 * np.pi) * np.exp(x * x / 2)
            values = np.where(is_weighed, values * weights, 0) * factor
            errors = None if errors is None else np.where(is_weighed, errors * weights, 0) * factor
            return values, errors, is_far | is_resolved

        def landmarks(*parameters: Array) -> Landmarks:
            cuts, centres, widths = plain.landmarks(*parameters)
            places = list(map(self.map.inverse, centres))
            beside = (self.map.inverse(np.add(c, w)) for c, w in zip(centres, widths, strict=True))
            narrowed = [
                np.maximum(abs(x - place), 1e-14) for x, place in zip(beside, places, strict=True)
            ]
            return Landmarks([*map(self.map.inverse, (*cuts, *self.kinks))], places, narrowed)

        return Batch(integrand, landmarks, has_inner_means=plain.has_inner_means)


class _Tails:
    """Where the weight is negligible, the rule would overlook a pole or a far peak."""

    def __init__(self, formula: Expr, weight: DensityWeight, slots: Sequence[sympy.Symbol]) -> None:
        names = [x.name for x in (*slots, X)]
        formula = formula.replace(lambda x: isinstance(x, Inner), lambda x: sympy.Rational(1, 3))
        singular = map(structure.singular_arguments, structure.varying_parts(formula))
        self.arguments = NumpyForm(sympy.Tuple(*itertools.chain(*singular)), names)
        # Without an exponential, the integrand cannot make up for a weight that underflows.
        can_rise = formula.has(sympy.exp, sympy.cosh, sympy.sinh) or any(
            power.exp.has(X) for power in formula.atoms(sympy.Pow)
        )
        self.form = NumpyForm(formula, names) if can_rise else None
        with np.errstate(all="ignore"):
            self.points = weight.map(_PROBES)[0]
            # With the point written as ±exp(s), a high power of it cannot underflow.
            in_logs = weight.formula.xreplace({X: X * sympy.exp(_LOG)})
            mantissas, exponents = NumpyForm(in_logs, [X.name, _LOG.name]).scaled(
                np.sign(self.points), np.log(abs(self.points))
            )
            self.logs = np.log(mantissas / weight.mass) + exponents + 0 * _PROBES
            lower = np.minimum(self.logs[:-1], self.logs[1:])
            self.is_far = np.isfinite(lower) & (lower < math.log(_NEGLIGIBLE))
            self.falls = np.where(lower < math.log(_UNDERFLOWING), -np.sign(np.diff(self.logs)), 0)

    def are_unsafe(self, coefficients: list[Array]) -> Array:
        shape = common_shape(coefficients)
        columns, found = [flattened(c, shape) for c in coefficients], np.full(shape, False).ravel()
        for start in range(0, len(found) * self.is_far.any(), _MEANS_AT_ONCE):
            rows = slice(start, start + _MEANS_AT_ONCE)
            at = *(c[rows, None] if c.ndim else c for c in columns), self.points
            for signs in (np.sign(g + 0 * self.points) for g in self.arguments.raw(*at)):
                found[rows] |= ((signs[..., 1:] * signs[..., :-1] < 0) & self.is_far).any(axis=-1)
            if self.form:
                mantissas, exponents = self.form.scaled(*at)
                rises = np.diff(np.log(abs(mantissas)) + exponents + self.logs) * self.falls
                found[rows] |= ((rises > 0) & (rises < np.inf)).any(axis=-1)
        return found.reshape(shape)


@cached(256)
def float_rule(
    integrand: Expr, weight: DensityWeight, names: Sequence[str]
) -> Callable[..., tuple[Array, Array]] | None:
    """The integral and its error as a function of the named parameters, if floats can try it."""
    expr = with_sums_written_out(integrand)
    if expr.has(sympy.floor, sympy.ceiling) or with_nodes_hidden(expr)[0].has(sympy.DiracDelta):
        return None
    growth = envelope_of(expr, (X,))
    is_slow = growth is not None and growth.size.order <= 0
    try:
        expr, constants = with_nodes_hidden(
            expr.xreplace({node: Inner.of(node) for node in Inner.wanted(expr, (X,))})
        )
        formula, values = structure.lifted(
            structure.bounded_form(expr).xreplace(constants), AXES, numbers=True
        )
        plain = batch_for(Template(formula, sympy.Tuple((1,)), 1, structure.slots(len(values))))
    except TheoryError:
        return None
    if plain is None:
        return None
    # Far out an inner mean underflows, and has no value. One that grows slowly is not needed there.
    least = _UNDERFLOWING if formula.has(Inner) and is_slow else 0
    batch, coefficients = weight.applied_to(plain, least), NumpyForm(sympy.Tuple(*values), names)

    tails = None if is_slow else _Tails(formula, weight, structure.slots(len(values)))

    # Where the weight is negligible the rule may step over a narrow peak, so a mean that is this
    # small is left to the precise rule, which finds it.
    has_far_part = not (weight.high - weight.low).is_finite and weight.formula.has(sympy.exp)
    unseen = _NEGLIGIBLE * weight.mass * (has_far_part and formula.has(sympy.exp, sympy.cosh))

    def integral(*arrays: Array) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            found = map(np.asarray, coefficients.without_overflow(*arrays))
            real = [np.where(c.imag, np.nan, c.real) for c in found]
            value, error = batch(*real)
            error = error + unseen
            return value, np.where(tails.are_unsafe(real), np.inf, error) if tails else error

    return integral
