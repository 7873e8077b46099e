"""Gauss–Legendre panels for a density. Towards a singular or infinite end they crowd."""

from __future__ import annotations

import collections
import itertools
import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import sympy
from sympy import Expr

from theorykit.caching import cached
from theorykit.distributions.components import Density, U
from theorykit.distributions.integral import pieces_between
from theorykit.distributions.panels import Panel, panel_means
from theorykit.distributions.quantiles import panels_of
from theorykit.errors import ConvergenceError
from theorykit.formulas import structure
from theorykit.formulas.floats import exact_value
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.structure import X
from theorykit.numerics.arithmetic import Arithmetic, Array, Floats, Precise
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.precision import context
from theorykit.numerics.quadrature.pieces import is_singular_at
from theorykit.numerics.quadrature.rules import gauss_pair

_OFFSET = sympy.Symbol("#offset", positive=True)
_FLOAT_NODES, _MOST_NODES, _PEAK_BITS = 20, 256, 120
_FARTHEST, _LARGEST_FLOAT = 12, 1e70


def arithmetic_of(ctx: Context | None) -> Arithmetic:
    return Floats() if ctx is None else Precise(ctx)


def in_numbers(values: Any, ctx: Context | None) -> Array:
    """An array of floats, or of numbers of `ctx`."""
    if ctx is None:
        return np.asarray(values).astype(float)
    return np.frompyfunc(lambda x: +ctx.convert(x), 1, 1)(np.asarray(values, dtype=object))


@dataclass(frozen=True)
class _Stretch:
    """The weight, U and the values, as `formulas` in the distance from one end of a stretch.

    That distance is `length` × s, or `length` × exp(`growth` × sinh s) where points must crowd.
    At an end like a square root's, the formulas are in the root of the distance instead.
    """

    formulas: tuple[Expr, ...]
    length: Expr
    growth: int
    ctx: Context | None
    mass: Array

    def at(self, s: Array) -> tuple[Array, Array]:
        """The density in s, and a row for U and for each value."""
        arithmetic = arithmetic_of(self.ctx)
        length = in_numbers([approximate(self.length, self.ctx or context(64)).value], self.ctx)
        offset, slope = s * length, length
        if self.growth:
            rising = arithmetic.exp(s)
            offset = arithmetic.exp((rising - 1 / rising) * self.growth / 2) * length
            slope = offset * (rising + 1 / rising) / 2
        weight, *points = (self._evaluated(f, offset, arithmetic) for f in self.formulas)
        return weight * slope / self.mass, np.array(points)

    def _evaluated(self, formula: Expr, offset: Array, arithmetic: Arithmetic) -> Array:
        values, errors = arithmetic.function(
            formula, {_OFFSET: offset} if formula.has(_OFFSET) else {}
        )
        values, errors = (np.broadcast_to(x, offset.shape).copy() for x in (values, errors))
        # Close to an end a formula may cancel, or overflow on the way.
        if len(lost := np.flatnonzero(~(errors <= abs(values) * (arithmetic.eps * 256)))):
            finer = context(8 * (self.ctx.prec if self.ctx else 64))
            redone = Precise(finer).function(formula, {_OFFSET: in_numbers(offset[lost], finer)})[0]
            values[lost] = in_numbers(redone, self.ctx)
        return values

    def reach(self) -> float:
        """The s beyond which the mass is negligible, even under an integrand that grows."""
        eps, s = arithmetic_of(self.ctx).eps, 1.0
        while self.growth and s < _FARTHEST:
            weight, points = self.at(in_numbers([s, s + 0.25], self.ctx))
            if not (weight > eps**3).any() or (
                self.ctx is None and not (abs(points) < _LARGEST_FLOAT).all()
            ):
                break
            s += 0.25
        return s


class Stretch(Protocol):
    """A part of a continuous law, in a variable s ≥ 0."""

    @property
    def ctx(self) -> Context | None: ...

    def at(self, s: Array) -> tuple[Array, Array]:
        """The density in s, and a row for U and for each value."""


class GaussPanel(Panel):
    """A stretch from `low` to `high`. If it `is_last`, the stretch was cut off there."""

    def __init__(self, stretch: Stretch, low: float, high: float, *, is_last: bool) -> None:
        self.stretch, self.low, self.high, self.is_last = stretch, low, high, is_last
        ctx, radius = stretch.ctx, (high - low) / 2
        count = _FLOAT_NODES if ctx is None else min(8 * math.ceil(ctx.prec / 32), _MOST_NODES)
        nodes, weights, gaps = gauss_pair(count, 2 * (3 * count // 8), ctx)
        density, self.points = stretch.at((nodes + 1) * radius + low)
        self.rough_weights, self.probes = (x * density * radius for x in (weights, gaps[None]))
        beyond = np.zeros_like(self.probes)
        if is_last:  # The outermost term stands for what is left out.
            beyond[0, np.argmax(nodes)] = density[np.argmax(nodes)]
        self.probes = np.concatenate([self.probes, beyond])

    def split(self) -> list[Panel]:
        middle = (self.low + self.high) / 2
        if self.high - self.low < middle * 2**-48:
            return []
        return [
            GaussPanel(self.stretch, self.low, middle, is_last=False),
            GaussPanel(self.stretch, middle, self.high, is_last=self.is_last),
        ]


@cached(512)
def density_panels(density: Density, ctx: Context | None) -> list[Panel]:
    """Panels that resolve a density without parameters. Their points are U and its values."""
    for is_surveyed in (False, True):
        with np.errstate(all="ignore"):
            found: list[Panel] = []
            panels = [
                GaussPanel(stretch, 0.0, stretch.reach(), is_last=bool(stretch.growth))
                for stretch in _stretches(density, _peak_ends(density) if is_surveyed else [], ctx)
            ]
            mass, error = (x[0, 0] for x in panel_means(panels, _one, 1, arithmetic_of(ctx), found))
        # If some mass is missing, the rules have stepped over a narrow peak.
        if abs(mass - 1) <= 4 * error + 1024 * arithmetic_of(ctx).eps:
            return found
    raise ConvergenceError(
        f"The density {structure.shown(density.weight.xreplace({U: sympy.Symbol('t')}))} has "
        "features too fine to resolve. Shift and scale it, or give a narrower support."
    )


def _peak_ends(density: Density) -> list[Expr]:
    """The ends of the intervals that hold nearly all of the mass, by interval arithmetic."""
    panels = panels_of(density.weight.xreplace({U: X}), density.low, density.high, _PEAK_BITS)
    ends = collections.Counter(end for panel in panels for end in panel.stretch)
    return [exact_value(end) for end, count in ends.items() if count == 1 and abs(end) < math.inf]


def _one(owners: Array, points: Array) -> tuple[Array, Array]:
    return points[:1] * 0 + 1, points[:1] * 0


def _stretches(density: Density, cuts: list[Expr], ctx: Context | None) -> list[_Stretch]:
    formulas = sympy.Tuple(density.weight, U, *density.values).xreplace({U: X})
    inside = sorted(x for x in cuts if float(density.low) < float(x) < float(density.high))
    cut = [(formulas, *pair) for pair in itertools.pairwise([density.low, *inside, density.high])]
    for index in range(len(formulas)):
        cut = [
            (sympy.Tuple(*parts[:index], piece.formula, *parts[index + 1 :]), *piece[1:])
            for parts, low, high in cut
            for piece in pieces_between(parts[index], low, high)
        ]
    stretches, mass = [], in_numbers([approximate(density.mass, ctx or context(64)).value], ctx)

    def add(parts: sympy.Tuple, origin: Expr, side: int, length: Expr, growth: int) -> None:
        moved = parts.xreplace({X: origin + side * _OFFSET})
        if growth < 0:
            # Factored, a polynomial that vanishes at the end no longer cancels there.
            bases = (
                p.base
                for p in moved.atoms(sympy.Pow)
                if 1 < structure.degree(p.base, (_OFFSET,)) <= 8
            )
            moved = moved.xreplace({base: sympy.factor(base) for base in bases})
            weight, *rest = moved.xreplace({_OFFSET: _OFFSET**2})
            in_root = sympy.Tuple(2 * _OFFSET * weight, *rest)
            if not any(is_singular_at(f.xreplace({_OFFSET: X}), sympy.S.Zero) for f in in_root):
                moved, length, growth = in_root, sympy.sqrt(length), 0
        stretches.append(_Stretch(tuple(moved), length, growth, ctx, mass))

    for parts, low, high in (piece for piece in cut if piece[0][0] != 0):
        if low.is_infinite and high.is_infinite:
            ends = [(sympy.S.Zero, 1), (sympy.S.Zero, -1)]
        else:
            ends = [(end, side) for end, side in ((low, 1), (high, -1)) if end.is_finite]
        is_singular = [any(is_singular_at(part, end) for part in parts) for end, _ in ends]
        if (high - low).is_finite and not any(is_singular):
            add(parts, low, 1, high - low, 0)
            continue
        for (end, side), crowds in zip(ends, is_singular, strict=True):
            length = (high - low) / 2 if (high - low).is_finite else sympy.Max(1, abs(end))
            add(parts, end, side, length, -1 if crowds else 0)
            if (high - low).is_infinite:
                add(parts, end, side, length, 1)
    return stretches
