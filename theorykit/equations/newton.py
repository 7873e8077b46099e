"""Newton's method on a batch of problems at once, in floats or at any precision.

A `point` is an array with a row for each input of the equations, unknown or not, and a column for
each problem.
"""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.equations.inverses import inverted, times
from theorykit.equations.tape import Tape
from theorykit.numerics.arithmetic import Arithmetic, Array, Floats
from theorykit.numerics.evaluate import has_nodes

# A change within this many rounding errors is no change.
NOISE = 4
_SETTLING_STEPS = 16
# A root is tested from this many rounding errors away.
_PROBE = 1024
_SEARCH_STEPS, _PLAIN_ITERATIONS, _HALVINGS = 150, 25, 30
# The most trials of a trust-region search, and the residual that it sees where there is none.
_TRUSTED_STEPS, _FAR_FROM_ZERO = 400, 1e100
# The lengths of the rounds of x ← f(x), and how much each Newton step after them must shrink.
_ROUNDS, _CONTRACTION = (25, 75, 300, 1_200, 4_800), 0.75
# Relative to an unknown: a small step, a step that ends a search, and a value that may be 0.
_SMALL, _CLOSE, _VANISHING = 0.1, 1e-9, 1e-6
# The chord method gains about 12 digits a step. Past so many bits, Newton's doubling is faster.
_CHORD_BITS, _CHORD_CONTRACTION, _FEW_FUNCTIONS = 400, 1e-2, 8

_ByOrder = dict[tuple[int, ...], list[int]]


@dataclass(frozen=True, eq=False)
class Equations:
    """Residuals on a tape, with their derivatives in the inputs of the rows `unknown`.

    `slopes` maps the row of a parameter to the derivatives of the residuals in it. A search keeps
    to the points at which none of the `margins` is negative.
    """

    tape: Tape
    residuals: tuple[int, ...]
    unknown: list[int]
    jacobian: tuple[tuple[int, ...], ...]
    slopes: dict[int, list[int]]
    margins: tuple[int, ...] = ()

    @staticmethod
    def of(
        residuals: Sequence[sympy.Expr],
        symbols: Sequence[sympy.Symbol],
        *,
        moving: Sequence[int] = (),
        orders: Sequence[int] = (),
        margins: Sequence[sympy.Expr] = (),
    ) -> Equations:
        """The equations residuals = 0, for as many of the first `symbols`.

        `orders` lists rows of parameters, with repeats. The derivatives of the unknowns in them,
        and all lower ones, are then unknown too. They take further rows, the highest the last.
        """
        tape, count = Tape(symbols), len(residuals)
        equations: _ByOrder = {(): [tape.record(residual) for residual in residuals]}
        unknowns: _ByOrder = {(): tape.inputs[:count]}
        repeats = collections.Counter(sorted(orders))
        choices = ([(row,) * k for k in range(most + 1)] for row, most in repeats.items())
        lower_orders = (sum(parts, ()) for parts in itertools.product(*choices))
        for order in sorted(lower_orders, key=lambda order: (len(order), order))[1:]:
            unknowns[order] = [tape.new_input() for _ in range(count)]
        for order in list(unknowns)[1:]:
            rates = {tape.inputs[order[-1]]: tape.one}
            for lower, registers in unknowns.items():
                higher = unknowns.get(tuple(sorted((*lower, order[-1]))), [])
                rates.update(zip(registers, higher, strict=False))
            equations[order] = tape.derivatives(equations[order[:-1]], rates)
        every = tuple(itertools.chain(*equations.values()))
        rows = [*range(count), *range(len(symbols), len(tape.inputs))]
        rate = {
            row: tape.derivatives(every, {tape.inputs[row]: tape.one}) for row in [*rows, *moving]
        }
        jacobian = tuple(zip(*(rate[row] for row in rows), strict=True))
        slopes = {row: rate[row] for row in moving}
        return Equations(tape, every, rows, jacobian, slopes, tuple(map(tape.record, margins)))

    @functools.cached_property
    def has_integrals(self) -> bool:
        return any(map(has_nodes, self.tape.functions()))

    @functools.cached_property
    def is_costly(self) -> bool:
        """Whether they are slow at a high precision."""
        return self.has_integrals or len(self.tape.functions()) > _FEW_FUNCTIONS

    def is_inside(self, point: Array, arithmetic: Arithmetic, slack: Any = 0) -> Array:
        """For each problem, whether it is within `slack` of the domain."""
        if not self.margins:
            return np.ones(point.shape[1], dtype=bool)
        margins = self.tape.run((), self.margins, point, arithmetic)[0]
        return np.asarray((arithmetic.real(margins) >= -slack).all(axis=0))

    def residual(self, point: Array, arithmetic: Arithmetic) -> Array:
        return self.tape.run((), self.residuals, point, arithmetic)[0]

    def part(self, residuals: Sequence[int], unknowns: Sequence[int]) -> Equations:
        """Some of the equations, for some of the unknowns. Both are given by position."""
        return Equations(
            self.tape,
            tuple(self.residuals[i] for i in residuals),
            [self.unknown[j] for j in unknowns],
            tuple(tuple(self.jacobian[i][j] for j in unknowns) for i in residuals),
            {},
        )

    def without_exact_zeros(self, point: Array, arithmetic: Arithmetic) -> Equations:
        """The rest of one problem's equations, if its unknowns that are 0 solve theirs exactly."""
        columns = [column for column, row in enumerate(self.unknown) if point[row, 0] != 0]
        if len(columns) == len(self.unknown):
            return self
        values, errors = self.tape.run(self.residuals, (), point, arithmetic)
        kept = np.flatnonzero((abs(values) + errors)[:, 0] != 0).tolist()
        return self.part(kept, columns) if len(kept) == len(columns) else self


@cached(128)
def shared_equations(
    residuals: tuple[sympy.Expr, ...],
    symbols: tuple[sympy.Symbol, ...],
    moving: tuple[int, ...],
    orders: tuple[int, ...],
    margins: tuple[sympy.Expr, ...],
) -> Equations:
    """`Equations.of`, differentiated once for all starts. Nothing may be added to its tape."""
    return Equations.of(residuals, symbols, moving=moving, orders=orders, margins=margins)


class Linearised:
    """The equations near `point`: Newton's `step`, to be subtracted, and its rounding `noise`."""

    def __init__(
        self, equations: Equations, point: Array, arithmetic: Arithmetic, moving: int | None = None
    ) -> None:
        self.arithmetic, self.x = arithmetic, point[equations.unknown]
        entries = list(itertools.chain(*equations.jacobian))
        slopes = [] if moving is None else equations.slopes[moving]
        count, tape = len(equations.unknown), equations.tape
        values, self.rounding = tape.run(equations.residuals, entries + slopes, point, arithmetic)
        self.residual, jacobian, rates = np.split(values, [count, count + len(entries)])
        self.jacobian = jacobian.reshape(count, count, point.shape[1])
        self.inverse, self.orientation, corrections = inverted(
            self.jacobian, abs(self.x), arithmetic
        )
        self.step = self._solved(self.residual, corrections)
        self.noise = times(abs(self.inverse), self.rounding) + abs(self.x) * arithmetic.eps
        self.tangent = -self._solved(rates, corrections) if slopes else rates

    def _solved(self, right_side: Array, corrections: int) -> Array:
        solution = times(self.inverse, right_side)
        for _ in range(corrections):
            solution += times(self.inverse, right_side - times(self.jacobian, solution))
        return solution

    def improved(self) -> Array:
        """The unknowns after the step, which is taken in their logarithms where it is small.

        Near a hard edge the solutions lie in a thin valley such as x y = 1, straight only in these.
        """
        is_small = abs(self.step) < abs(self.x) * _SMALL
        share = np.where(is_small, self.step, 0) / np.where(is_small, self.x, 1)
        return np.where(is_small, self.x * self.arithmetic.exp(-share), self.x - self.step)

    def relative(self, change: Array, scale: Array) -> Array:
        """How far `change` exceeds the noise, as a share of `scale`: a float for each problem."""
        excess = (abs(change) - self.noise * NOISE) / (scale + self.noise + self.arithmetic.tiny)
        return excess.astype(float).max(axis=0, initial=0)

    def is_settled(self) -> Array:
        """Whether both the step and the residual are down to rounding."""
        allowed = (self.rounding + times(abs(self.jacobian), self.noise)) * NOISE
        small_step = self.relative(self.step, abs(self.x)) == 0
        return small_step & (abs(self.residual) <= allowed).all(axis=0)


class Roots(NamedTuple):
    """Solutions, with an estimate of each entry's error, and whether each one was `found`."""

    point: Array
    error: Array
    found: Array


def settle(equations: Equations, point: Array, arithmetic: Arithmetic) -> Roots:
    """Polish approximate solutions to the working precision. Only a simple root is `found`."""
    if (roots := _by_chords(equations, point, arithmetic)) is not None:
        return roots
    point, rows = point.copy(), equations.unknown
    for _ in range(_SETTLING_STEPS):
        local = Linearised(equations, point, arithmetic)
        point[rows] = local.improved()
        if (settled := local.is_settled() | ~is_finite(local.step)).all():
            break
    # Rounding can make a double root of a pair that is not even real. From a little way off,
    # Newton's step leads all the way back to a simple root, and half the way to a double one.
    probe = point.copy()
    probe[rows] += local.noise * _PROBE
    miss = probe[rows] - times(local.inverse, equations.residual(probe, arithmetic)) - point[rows]
    is_simple = (abs(miss) <= local.noise * (_PROBE // 16) + arithmetic.tiny).all(axis=0)
    error = abs(np.zeros_like(point))
    error[rows] = (abs(local.step) + local.noise) * NOISE
    return Roots(point, error, settled & is_simple & is_finite(local.step))


def _by_chords(equations: Equations, point: Array, arithmetic: Arithmetic) -> Roots | None:
    """`settle` with one Jacobian, in floats, for all steps. This spares most of the integrals.

    The result is None unless each step is far shorter than the one before, as at a simple root.
    """
    rows, is_precise = equations.unknown, arithmetic.ctx is not None
    is_costly = equations.is_costly if is_precise else equations.has_integrals
    if not is_costly or -arithmetic.log_eps > _CHORD_BITS * math.log(2):
        return None
    if (rough := point.astype(complex)).imag.any() or not rows:
        return None
    local = Linearised(equations, rough.real.copy(), Floats())
    if not (np.isfinite([*local.jacobian, local.noise]).all() and local.noise.all()):
        return None
    point, inverse = point.copy(), local.inverse.astype(object if is_precise else float)
    # The rounding errors of floats are the scale on which unknowns of unlike sizes are compared.
    scale, last = local.noise.astype(inverse.dtype), None
    residual, rounding = local.residual, local.rounding
    for count in range(_SETTLING_STEPS):
        if is_precise or last is not None:
            residual, rounding = equations.tape.run(equations.residuals, (), point, arithmetic)
        if not is_finite(residual + rounding).all():
            return None
        step = times(inverse, residual)
        point[rows] -= step
        noise = times(abs(inverse), rounding) + abs(point[rows]) * arithmetic.eps
        length = (abs(step) / scale).max(axis=0) + arithmetic.tiny
        at_noise = (abs(step) <= noise * NOISE).all(axis=0)
        is_shrinking = last is None or (at_noise | (length <= last * _CHORD_CONTRACTION)).all()
        if last is None:
            # Only from a simple root do the next steps undo this nudge.
            nudge = noise * _PROBE
            point[rows] += nudge
            length = length + (nudge / scale).max(axis=0) * (2 / _CHORD_CONTRACTION)
        elif not (is_shrinking and (count > 1 or not at_noise.any())):
            # No step right after the nudge means that the Jacobian in floats is far too large.
            return None
        else:
            # The rate of convergence varies with the direction of the error: allow for a worse one.
            left = np.where(at_noise, abs(step), scale * (length * _PROBE * length / last))
            if (at_noise | (left <= noise).all(axis=0)).all():
                error = abs(np.zeros_like(point))
                error[rows] = (left + noise) * NOISE
                return Roots(point, error, np.ones(point.shape[1], dtype=bool))
        last = length
    return None


def search(
    equations: Equations,
    point: Array,
    arithmetic: Arithmetic,
    *,
    flow: bool = False,
    contract: bool = False,
    steps: int = _SEARCH_STEPS,
) -> Roots:
    """Look for a solution from a rough start, by Newton's method with shortened steps.

    With `flow`, the residuals are x − f(x), and the steps keep to the direction of x ← f(x).
    With `contract`, the search ends unless each step is clearly shorter than the one before.
    A search with few `steps` also shortens each of them less patiently.
    """
    point, rows = point.copy(), equations.unknown
    found, active = np.zeros(point.shape[1], dtype=bool), np.arange(point.shape[1])
    last = np.full(point.shape[1], np.inf)
    for count in range(steps):
        here = point[:, active]
        local = Linearised(equations, here, arithmetic)
        move = _along_flow(local, count) if flow else local.step
        vanishing = (abs(local.x - local.step) < abs(local.x) * _VANISHING) & (
            abs(local.x - move) < abs(local.x)
        )
        exact = (local.residual == 0).all(axis=0)
        found[active] = exact | (local.relative(local.step, abs(local.x)) < _CLOSE)
        if found[active].all():
            break
        moved = _shortened(equations, here, local, move, min(steps // 4 + 4, _HALVINGS), not flow)
        if vanishing.any():  # Steps towards a root at 0 are never small beside the unknown.
            snapped = here.copy()
            snapped[rows] = np.where(vanishing, local.x * 0, moved[rows])
            stays = ((equations.residual(snapped, arithmetic) == 0) | ~vanishing).all(axis=0)
            moved[:, stays] = snapped[:, stays]
        going = ~found[active] & is_finite(moved) & (moved != here).any(axis=0)
        if contract:
            length = abs(local.step).max(axis=0).astype(float)
            going &= length < _CONTRACTION * last[active]
            last[active] = length
        point[:, active[going]] = moved[:, going]
        if not len(active := active[going]):
            break
    return Roots(point, np.full(point.shape, np.inf), found)


def search_in_trust_region(equations: Equations, point: Array) -> Roots:
    """`search` for one real problem in floats, after SciPy's hybrid method has led near a root.

    That method can follow a narrow, curved valley, out of which Newton's steps would jump.
    """
    from scipy.optimize import root

    point, rows, floats = point.copy(), equations.unknown, Floats()

    def residual(x: Array) -> Array:
        point[rows, 0] = x
        is_inside = equations.is_inside(point, floats)[0]
        values = equations.residual(point, floats)[:, 0] if is_inside else x * np.nan
        return np.where(np.isfinite(values), values, _FAR_FROM_ZERO)

    def jacobian(x: Array) -> Array:
        point[rows, 0] = x
        return np.nan_to_num(Linearised(equations, point, floats).jacobian[:, :, 0])

    result = root(residual, point[rows, 0], jac=jacobian, options={"maxfev": _TRUSTED_STEPS})
    point[rows, 0] = result.x
    return search(equations, point, floats, contract=True)


def solve(
    equations: Equations,
    point: Array,
    arithmetic: Arithmetic,
    *,
    contract: bool = False,
    steps: int = _SEARCH_STEPS,
) -> Roots:
    """`search`, then `settle`. A problem without a simple root keeps its start."""
    near, error, found = search(equations, point, arithmetic, contract=contract, steps=steps)
    error = error.astype(abs(near).dtype)
    if found.any():
        near[:, found], error[:, found], found[found] = settle(
            equations, near[:, found], arithmetic
        )
    return Roots(np.where(found, near, point), error, found)


def iterate(equations: Equations, point: Array, arithmetic: Arithmetic) -> Roots:
    """The limit of x ← f(x), for residuals x − f(x).

    The iteration may crawl for thousands of steps past a place where two solutions have just
    vanished. So it runs in ever longer rounds, until Newton's method can safely finish it. If it
    cycles or has not settled by then, the steps are damped instead.
    """
    rows, count = equations.unknown, point.shape[1]
    reached, ended, found = point.copy(), point.copy(), np.zeros(count, dtype=bool)
    active = np.arange(count)
    for length in _ROUNDS if arithmetic.ctx is None else _ROUNDS[:2]:
        here = reached[:, active]
        moves = [here[rows] * 0]
        for _ in range(length):
            moves = [moves[-1], equations.residual(here, arithmetic)]
            here[rows] -= moves[-1]
        is_going = is_finite(here)
        reached[:, active[is_going]] = here[:, is_going]
        net, gross = abs(moves[0] + moves[1]), abs(moves[0]) + abs(moves[1])
        is_cycling = (net <= gross * _SMALL).all(axis=0)
        active, here, is_cycling = active[is_going], here[:, is_going], is_cycling[is_going]
        if not len(active):
            break
        ended[:, active], _, arrived = search(equations, here, arithmetic, contract=True)
        # On the side that it came from, since sqrt(q) has no derivative at q = 0 itself.
        beside = ended[:, active] + (here - ended[:, active]) * _VANISHING
        found[active] = arrived & _attracts(equations, beside, arithmetic)
        if not len(active := active[~found[active] & ~is_cycling]):
            break
    for start in (reached, point):
        if (rest := ~found).any():
            ended[:, rest], _, found[rest] = search(
                equations, start[:, rest], arithmetic, flow=True
            )
    return Roots(ended, np.full(ended.shape, np.inf), found)


def _attracts(equations: Equations, point: Array, arithmetic: Arithmetic) -> Array:
    """Whether no direction leads away from each solution under x ← f(x)."""
    jacobian = np.moveaxis(Linearised(equations, point, arithmetic).jacobian.astype(complex), 2, 0)
    rates = np.linalg.eigvals(np.eye(jacobian.shape[1]) - np.nan_to_num(jacobian))
    return (abs(rates).max(axis=1) <= 1) & np.isfinite(jacobian).all(axis=(1, 2))


def _along_flow(local: Linearised, count: int) -> Array:
    """Plain iteration at first, then Newton's steps, turned round where they oppose it."""
    if count < _PLAIN_ITERATIONS:
        return local.residual
    scale = abs(local.x) + local.arithmetic.tiny
    step, residual = ((part / scale).astype(complex) for part in (local.step, local.residual))
    agreement = (step * residual.conj()).real.sum(axis=0)
    turned = np.where(agreement < 0, local.step * -0.25, local.step)
    return np.where(is_finite(turned), turned, local.residual)


def _shortened(
    equations: Equations,
    point: Array,
    local: Linearised,
    move: Array,
    most: int,
    must_improve: bool,
) -> Array:
    """`point` after `move`, which is halved, at `most` so often, until the equations have a value.

    With `must_improve` it is also halved until Newton's next step is no longer than this one.
    """
    moved, arithmetic = point.copy(), local.arithmetic
    scale, left = abs(local.x) + abs(local.step), is_finite(move)
    before = local.relative(local.step, scale)
    for halvings in range(most):
        trial = point.copy()
        trial[equations.unknown] = local.x - move * 0.5**halvings
        if (good := left & equations.is_inside(trial, arithmetic)).any():
            residual = np.zeros_like(local.residual, dtype=trial.dtype)
            residual[:, good] = equations.residual(trial[:, good], arithmetic)
            good &= is_finite(residual)
            if must_improve:
                good &= local.relative(times(local.inverse, residual), scale) <= before
            moved[:, good] = trial[:, good]
        if not (left := left & ~good).any():
            break
    return moved


def is_finite(array: Array) -> Array:
    """For each problem, whether all its entries are numbers."""
    return np.asarray((abs(array) < np.inf).all(axis=0))
