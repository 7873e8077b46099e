"""What the formula of a sum's terms shows: how large they are, and where they turn sharply.

A sum without an end is computed from a few of its terms, so these could miss a narrow peak. But
the logarithm of a peak is broad. So the parts of the formula are examined on a logarithmic scale,
in float64, at indices that rise by 5% a step.
"""

from __future__ import annotations

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np
import sympy
from sympy import Expr

from theorykit.formulas import scaled
from theorykit.formulas.calculus import switching_gaps
from theorykit.formulas.functions import record_of
from theorykit.formulas.number_types import Array
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.structure import degree, is_natural_power, normal_form
from theorykit.numerics.growth import envelope_of
from theorykit.numerics.nodes import Node, outermost_nodes, with_nodes_hidden

# Terms up to this one are always added one by one.
FIRST_SURVEYED = 40
_STEP = math.log(1.05)
# The survey runs to the square of the largest constant, but at least and at most this far.
_NEAR, _FAR = 1e12, 1e300
# A curve turns sharply if its rise changes by more than this, plus half the rise, in one step.
_SHARP = 0.25
# Below this change of its exponent in a step, a formula counts as a power of the index.
_STEADY = 1e-3
_ANY_SIZE = sympy.Symbol("#size", real=True)


@dataclass(frozen=True)
class Terms:
    """The values of `formula` for index = 1, 2, …. It may hold the parameters in `names`."""

    formula: Expr
    index: sympy.Symbol
    names: tuple[str, ...] = ()

    def with_formula(self, formula: Expr) -> Terms:
        return Terms(formula, self.index, self.names)

    @functools.cached_property
    def nodes(self) -> list[Node]:
        """The means and other nodes that depend on the index."""
        return [node for node in sympy.ordered(outermost_nodes(self.formula)) if self.varies(node)]

    def varies(self, expr: sympy.Basic) -> bool:
        return self.index in expr.free_symbols

    def is_regular(self, expr: sympy.Basic) -> bool:
        """Whether `expr` does not oscillate, and can be computed at real indices of any size."""
        if not self.varies(expr) or expr.is_Symbol:
            return True
        if isinstance(expr, Node) or self._alternates(expr):
            return False
        if isinstance(expr, sympy.Function) and not expr.is_Piecewise:
            record = record_of(expr)
            is_repeating = record.guard == "periodic"
            if is_repeating and (record.switch == "jump" or self._growth(expr.args[0]) != 0):
                return False
            is_quick = record.array or record.rewrite or isinstance(expr, sympy.zeta)
            if not (is_quick or hasattr(expr, "compute_array")):
                return False
        return all(map(self.is_regular, expr.args))

    def _alternates(self, expr: sympy.Basic) -> bool:
        """Whether it is a power like (−1)^k, as far as can be told."""
        is_exponential = expr.is_Pow and self.varies(expr.exp) and not self.varies(expr.base)
        return bool(is_exponential and not expr.base.is_nonnegative)

    def _growth(self, expr: Expr) -> float | None:
        """The power of the index that bounds `expr` up to a factor, if its form shows one."""
        envelope = envelope_of(expr.xreplace({self.index: 1 + abs(_ANY_SIZE)}), (_ANY_SIZE,))
        return envelope.size.degree if envelope and envelope.size.order <= 0 else None

    @functools.cached_property
    def majorant(self) -> Expr | None:
        """A regular formula that bounds the terms up to a factor, and in which nothing cancels."""
        found = self._bound(self.formula)
        return None if found.has(sympy.nan) else found

    @functools.cached_property
    def has_unknown_factor(self) -> bool:
        """Whether a mean or a wave in the terms is bounded only up to a constant factor."""
        calls = self.formula.atoms(sympy.Function)
        return bool(self.nodes) or not all(map(self.is_regular, calls))

    def _bound(self, expr: Expr) -> Expr:
        if not self.varies(expr):
            return sympy.Abs(expr, evaluate=bool(expr.is_Atom))
        if expr.is_Add or expr.is_Mul:
            return expr.func(*map(self._bound, expr.args))
        if is_natural_power(expr):
            return self._bound(expr.base) ** expr.exp
        if self._alternates(expr) and self.is_regular(expr.exp):
            return abs(expr.base) ** expr.exp
        if self.is_regular(expr):
            return sympy.Abs(normal_form(expr), evaluate=False)
        power = self._growth(expr)
        return sympy.nan if power is None else self.index ** math.ceil(power)

    def as_wave(self) -> Terms | None:
        """The amplitude, if the terms are a regular one times (−1)^k, sin(ak + b) or the like."""
        factors = []
        for factor in sympy.Mul.make_args(self.formula):
            is_wave = isinstance(factor, sympy.sin | sympy.cos) or self._alternates(factor)
            if self.is_regular(factor):
                factors.append(factor)
            elif is_wave and degree(factor.args[-1], (self.index,)) == 1:
                factors.append(self._bound(factor))
            else:
                return None
        return self.with_formula(sympy.Mul(*factors))

    @functools.cached_property
    def _sizes(self) -> NumpyForm:
        return NumpyForm(self.majorant, [self.index.name, *self.names])

    def log_bounds(self, indices: Array, points: Array) -> Array:
        """The logarithm of the majorant, with a row for each point; infinite if it is not known."""
        logs = np.full((len(points), len(indices)), np.nan)
        if self.majorant is not None:
            logs[:] = _log_size(self._sizes.scaled(indices, *columns_of(points)))
        return np.where(np.isnan(logs), np.inf, logs)

    @functools.cached_property
    def _features(self) -> tuple[list[Expr], list[Expr], list[Expr]]:
        """The parts that make a feature where they are near 0, are of size 1, and change sign."""
        formula = self.formula
        while means := [x for x in outermost_nodes(formula) if self.varies(x)]:
            formula = formula.xreplace({x: _at_one_point(x) for x in means})
        formula, constants = with_nodes_hidden(formula)
        formula, factors, arguments = normal_form(formula), [], []
        for part in filter(self.varies, dict.fromkeys(sympy.preorder_traversal(formula))):
            if isinstance(part, sympy.log) or (part.is_Pow and not is_natural_power(part)):
                factors.append(part.args[0])
            elif isinstance(part, sympy.Function) and not part.is_Piecewise:
                arguments += part.args
            if isinstance(part, Expr) and not part.is_Add:
                steep = (x for x in sympy.Mul.make_args(part) if _may_be_steep(x))
                factors.append(self._bound(sympy.Mul(*steep)))
        # A gap that only dips below 0 changes its sign between two points of the survey.
        gaps = switching_gaps(formula)
        found = (
            [x.xreplace(constants) for x in dict.fromkeys(group) if self._is_surveyed(x)]
            for group in (factors + gaps, arguments, gaps)
        )
        return next(found), next(found), next(found)

    def _is_surveyed(self, part: sympy.Basic) -> bool:
        return isinstance(part, Expr) and self.varies(part) and self.is_regular(part)

    @functools.cached_property
    def _feature_form(self) -> NumpyForm:
        parts = sympy.Tuple(self.index, *itertools.chain(*self._features))
        return NumpyForm(parts, [self.index.name, *self.names])

    def curves(self, indices: Array, points: Array) -> Array:
        """A row for each part of the formula and each point, smooth in log k unless it turns."""
        factors, arguments, gaps = map(len, self._features)
        scales = [_log_size] * (1 + factors) + [_asinh] * arguments + [_sign] * gaps
        pairs = self._feature_form.scaled(indices, *columns_of(points))
        with np.errstate(all="ignore"):
            rows = [scale(pair) for scale, pair in zip(scales, pairs, strict=True)]
        return np.vstack(rows)

    @functools.cached_property
    def _longest_constant(self) -> float:
        numbers = (x for x in self.formula.atoms(sympy.Rational) if x)
        return max((abs(math.log(abs(x.p)) - math.log(x.q)) for x in numbers), default=0)

    def survey(self, points: Array, last: float = math.inf) -> Survey:
        """For the indices up to `last`. Each row of `points` holds values of the parameters."""
        longest = abs(np.log(abs(points[points != 0]))).max(initial=self._longest_constant)
        end = min(max(math.log(_NEAR), 2 * longest + 8), math.log(min(_FAR, last)))
        steps = math.ceil((end - math.log(FIRST_SURVEYED)) / _STEP)
        # Even indices, so that a sign that alternates is not taken for a turn.
        indices = 2 * np.floor(np.geomspace(FIRST_SURVEYED, math.exp(end), steps) / 2 + 0.01)
        indices = np.unique(indices)
        return Survey(indices, self.log_bounds(indices, points), self.curves(indices, points))


def columns_of(points: Array) -> Array:
    """The values of each parameter, shaped to broadcast against a row of indices."""
    return points.T[:, :, None]


def _at_one_point(node: Node) -> Expr:
    """A stand-in for a mean, which turns where its integrand does."""
    if not hasattr(node, "integrand"):
        return sympy.S.One
    return node.integrand.xreplace(dict.fromkeys(node.variables, sympy.Rational(1, 3)))


def _may_be_steep(factor: Expr) -> bool:
    """Whether it can form a peak with other factors. A zero of a plain sum is no feature."""
    base = factor.base if is_natural_power(factor) else factor
    is_slow = isinstance(base, sympy.log) or record_of(base).growth in ("bounded", "log", "linear")
    return not (base.is_Add or base.is_Piecewise or is_slow or base.is_number)


def _log_size(x: scaled.Pair) -> Array:
    with np.errstate(all="ignore"):
        return np.log(np.abs(x[0])) + np.real(x[1])


def _sign(x: scaled.Pair) -> Array:
    return np.sign(np.real(x[0])) * (_log_size(x) > -np.inf)


def _asinh(x: scaled.Pair) -> Array:
    size = _log_size(x)
    return _sign(x) * np.logaddexp(size, np.logaddexp(2 * size, 0) / 2)


@dataclass(frozen=True)
class Survey:
    """The logarithm of the majorant, and the `curves` of the formula's parts, at rising indices."""

    indices: Array
    log_bounds: Array
    curves: Array

    def _rises(self, curves: Array) -> Array:
        """The change in a step of the usual length."""
        with np.errstate(invalid="ignore"):
            return np.diff(curves) * _STEP / np.diff(np.log(self.indices))

    def _after(self, is_marked: Array) -> int:
        """An index past the last marked triple of neighbours."""
        return int(self.indices[2:][is_marked.any(axis=0)].max(initial=FIRST_SURVEYED))

    @functools.cached_property
    def last_turn(self) -> int:
        """Beyond this index no part of the formula has a peak, a step or a kink."""
        rises, is_finite = self._rises(self.curves), np.isfinite(self.curves)
        with np.errstate(invalid="ignore"):
            allowed = _SHARP + np.minimum(abs(rises[:, 1:]), abs(rises[:, :-1])) / 2
            is_sharp = abs(np.diff(rises)) > allowed
        is_edge = np.diff(is_finite)
        return self._after(is_sharp | is_edge[:, 1:] | is_edge[:, :-1])

    @functools.cached_property
    def last_bend(self) -> int:
        """Beyond this index the terms are close to a power of it, or are negligible."""
        rises = self._rises(self.log_bounds)
        with np.errstate(invalid="ignore"):
            is_bent = abs(np.diff(rises)) > _STEADY * _STEP
            return self._after(is_bent & (rises[:, 1:] > -1000 * _STEP))

    @functools.cached_property
    def final_powers(self) -> Array:
        """The power of the index that the majorant ends with; NaN if that is not known."""
        before, last = self.log_bounds[:, [-20, -1]].T
        with np.errstate(invalid="ignore"):
            powers = (last - before) / math.log(self.indices[-1] / self.indices[-20])
        return np.where(last == -np.inf, last, powers)

    @functools.cached_property
    def log_tails(self) -> Array:
        """The logarithm of the majorant's sum from each index on, if that is past the last turn."""
        logs, indices = self.log_bounds, self.indices
        masses = np.maximum(logs[:, :-1], logs[:, 1:]) + np.log(np.diff(indices))
        beyond = np.where(self.final_powers < -2, logs[:, -1] + math.log(indices[-1]), np.inf)
        return np.logaddexp.accumulate(np.column_stack([masses, beyond])[:, ::-1], axis=1)[:, ::-1]
