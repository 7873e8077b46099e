"""The Stieltjes transform of a law, where it is one unknown of a system of equations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import sympy

from theorykit.equations.newton import NOISE, Equations, Linearised, Roots, settle
from theorykit.equations.root import Root
from theorykit.errors import ConvergenceError
from theorykit.formulas.floats import exact_value
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.structure import detail_bits
from theorykit.numerics.arithmetic import Array, Floats, Precise
from theorykit.numerics.evaluate import approximate, evalf
from theorykit.numerics.precision import FLOAT_DIGITS, Approximation, context

_BITS, _TINY = 256, 1e-20
# Two constants of at most this many bits are equal if floats cannot tell them apart.
SHORT_BITS = 20
_DENSITY_ERROR, _ON_THE_AXIS = 1e-9, 1e-40
# With a float solution this accurate, each correction gains at least so many bits.
_WELL_POSED, _BITS_A_STEP = 1e-11, 20


class Support(NamedTuple):
    """The rising edges, and the atoms as (place, share) pairs: floats, or exact numbers."""

    edges: Sequence[Any]
    atoms: Sequence[tuple[Any, Any]]


@dataclass(frozen=True)
class Transform:
    """`root`, as a function of its parameter `z`, is the mean of 1/(x_sign x + z_sign z)."""

    root: Root
    z: sympy.Symbol
    x_sign: int = 1
    z_sign: int = 1

    def __call__(self, w: Array, order: int = 0) -> tuple[Array, Array]:
        """The mean of 1/(x − w) for Im w ≥ 0, and its error; NaN where floats fail.

        With an `order`, each has a row for the mean and for every derivative up to that one.
        """
        point, error, found = self._in_floats(w, order)
        values = np.where(found, self._derivatives(point, order), np.nan)
        return (values, error[self._rows(order)]) if order else (values[0], error[self.root.index])

    def _in_floats(self, w: Array, order: int = 0) -> Roots:
        columns = [
            self._mirrored(self.rate * w) + 0j if p == self.z else float(evalf(x, FLOAT_DIGITS))
            for p, x in zip(self.root.problem.parameters, self.root.values, strict=True)
        ]
        return self.root.problem.in_floats(columns, len(w), self._orders(order))

    def precisely(self, x: sympy.Expr, height: sympy.Expr, order: int, bits: int) -> Array:
        """The mean and its derivatives at x + i height, as mpmath numbers."""
        return self._derivatives(self.solution(x, height, order, bits).point, order)[:, 0]

    def solution(self, x: sympy.Expr, height: sympy.Expr, order: int, bits: int) -> Roots:
        pairs = zip(self.root.problem.parameters, self.root.values, strict=True)
        values = tuple(self.rate * x + sympy.I * height if p == self.z else v for p, v in pairs)
        return self.root.problem.solution(values, self._orders(order), bits)

    def at(self, w: Any, order: int, ctx: Context) -> Approximation:
        """This derivative of the mean at one precise point, on either side of the real axis."""
        roots = self.solution(exact_value(w.real), exact_value(abs(w.imag)), order, ctx.prec)
        value = ctx.convert(self._derivatives(roots.point, order)[-1, 0])
        error = ctx.convert(roots.error[self._rows(order)[-1], 0])
        return Approximation(ctx.conj(value) if w.imag < 0 else value, error)

    def along(self, w: Array, ctx: Context) -> tuple[Array, Array]:
        """The mean and its error at precise points above the axis, which lie along a path.

        All are solved in floats at once. Corrections with the float Jacobian then add the digits.
        """
        problem, floats, precise = self.root.problem, Floats(), Precise(ctx)
        with np.errstate(all="ignore"):
            # A point very close to 0 would make the whole batch start beyond the range of floats.
            sizes = abs(points := w.astype(complex))
            is_tiny = sizes < _TINY * sizes.max()
            rough, _, found = self._in_floats(np.where(is_tiny, 1j * sizes.max(), points))
            found &= ~is_tiny
            equations, rough = problem.extended(rough, (), floats)
            local, rows = Linearised(equations, rough, floats), equations.unknown
            point = precise.to_complex(np.nan_to_num(rough))
            for parameter, value in zip(problem.parameters, self.root.values, strict=True):
                point[problem.symbols.index(parameter)] = (
                    self._mirrored(w * self.rate)
                    if parameter == self.z
                    else approximate(value, ctx).value
                )
            found &= (
                local.noise <= (abs(local.x) + abs(local.x).max(axis=0) * 1e-6) * _WELL_POSED
            ).all(axis=0)
            errors = local.noise.astype(object) * (ctx.eps * NOISE / floats.eps)
            active, last = np.flatnonzero(found), np.full(point[rows].shape, ctx.zero)
            for _ in range(ctx.prec // _BITS_A_STEP + 2):
                if not len(active):
                    break
                residual = equations.residual(point[:, active], precise)
                step = (precise.to_complex(local.inverse[:, :, active]) * residual).sum(axis=1)
                point[np.ix_(np.array(rows), active)] -= step
                # Each correction is far below the one before, and so is the error that it leaves.
                last[:, active] = abs(step) * 2.0**-_BITS_A_STEP
                active = active[~(last[:, active] <= errors[:, active]).all(axis=0)]
            found[active] = False
            errors = (errors + last)[self.root.index]
            self._fill_in(equations, point, w, errors, found, ctx)
        return self._derivatives(point, 0)[0], errors

    def _fill_in(
        self,
        equations: Equations,
        point: Array,
        w: Array,
        errors: Array,
        found: Array,
        ctx: Context,
    ) -> None:
        """Solve where floats failed, close to an edge. There the unknowns follow power laws."""
        rows = equations.unknown
        for at in sorted(np.flatnonzero(~found), key=lambda k: -w[k].imag):
            # Each halving of the distance from a hard edge costs up to a bit.
            lost = max(0, -ctx.mag(w[at].imag)) if w[at].imag else 0
            roots, finer = None, Precise(context(ctx.prec * (2 + lost // ctx.prec + 1)))
            for near, far in ((at - 1, at - 2), (at + 1, at + 2)):
                is_known = 0 <= far < len(w) and found[near] and found[far]
                if roots is None and is_known and w[far].imag * 0.99 > w[near].imag > w[at].imag:
                    guess, heights = (
                        finer.to_complex(point[:, [at]]),
                        [w[k].imag for k in (far, near, at)],
                    )
                    guess[rows, 0] = [
                        _extrapolated(point[row, far], point[row, near], heights, finer.ctx)
                        for row in rows
                    ]
                    roots = settle(equations, guess, finer)
                    is_near = (abs(roots.point - guess) <= abs(guess) / 8 + roots.error).all()
                    roots = roots if roots.found[0] and is_near else None
            if roots is None:
                roots = self.solution(
                    exact_value(w[at].real), exact_value(w[at].imag), 0, 3 * ctx.prec
                )
            point[rows, at] = [ctx.convert(x) for x in roots.point[rows, 0]]
            errors[at], found[at] = ctx.convert(roots.error[self.root.index, 0]), True

    def detail_bits(self) -> int:
        """The length of the longest constant in the equations."""
        return max(map(detail_bits, [*self.root.values, *self.root.problem.constants()]), default=0)

    def moment(self, order: int) -> sympy.Expr | None:
        """The mean of x to this power, if the series of the root at large z gives it."""
        offset = sympy.Dummy(positive=True)
        try:
            series = self.root.near_infinity(self.z.name, sympy.oo, offset, order + 2)
        except ConvergenceError:
            return None
        if series is None:
            return None
        return self.z_sign * self.rate**order * sympy.expand(series).coeff(offset, order + 1)

    @property
    def rate(self) -> int:
        """z over w, where the transform is the mean of 1/(x − w)."""
        return -self.x_sign * self.z_sign

    def _mirrored(self, numbers: Array) -> Array:
        """The branch is followed from above in z, which may be from below in w."""
        return np.conj(numbers) if self.rate < 0 else numbers

    def _orders(self, order: int) -> tuple[int, ...]:
        return (self.root.problem.parameters.index(self.z),) * order

    def _rows(self, order: int) -> list[int]:
        count = len(self.root.problem.unknowns)
        return [self.root.index, *range(self.root.index - order * count, 0, count)]

    def _derivatives(self, point: Array, order: int) -> Array:
        signs = self.x_sign * self.rate ** np.arange(order + 1)
        return self._mirrored(point[self._rows(order)]) * signs[:, None]

    def density(self, x: Array) -> Array:
        values, errors = self(x)
        heights = values.imag
        for at in np.flatnonzero(~(errors <= _DENSITY_ERROR * heights)):
            point = sympy.Rational(x[at])
            height = (abs(point) or 1) * sympy.Rational(_ON_THE_AXIS)
            value = self.precisely(point, height, 0, _BITS)[0]
            if value.imag < -abs(value) * _ON_THE_AXIS**0.25:
                raise unresolved(f"its density at {x[at]:.6g}")
            # Edges are rounded, so a point between two of them may lie just outside the support.
            heights[at] = value.imag if value.imag > abs(value) * _ON_THE_AXIS**0.5 else 0
        return np.maximum(heights / np.pi, 0)


def _extrapolated(far: Any, near: Any, heights: list[Any], ctx: Context) -> Any:
    """An unknown at the last of three falling heights, from its values at the first two.

    One that hardly moves is a constant plus a square root, and any other follows a power law.
    """
    far, near = ctx.convert(far), ctx.convert(near)
    if abs(near - far) <= abs(near) / 100:
        first, second, third = map(ctx.sqrt, heights)
        return near + (near - far) * (third - second) / (second - first)
    first, second, third = map(ctx.ln, heights)
    return near * (near / far) ** ((third - second) / (second - first)) if far else near


def unresolved(what: str) -> ConvergenceError:
    return ConvergenceError(
        f"The spectrum is too fine to resolve {what}. Use less extreme parameters."
    )
