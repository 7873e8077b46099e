"""Equations with a branch, solved in floats for many values or to any precision for one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.equations.branches import Branch, Located, Task, WithOutput, named
from theorykit.equations.newton import (
    NOISE,
    Equations,
    Linearised,
    Roots,
    settle,
    shared_equations,
    solve,
)
from theorykit.errors import ConvergenceError, InputError, TheoryError
from theorykit.formulas.calculus import switching_gaps
from theorykit.formulas.number_types import Context, Number
from theorykit.formulas.structure import detail_bits
from theorykit.numerics.arithmetic import Arithmetic, Array, Entries, Floats, Precise
from theorykit.numerics.evaluate import approximate, evalf
from theorykit.numerics.nodes import with_nodes_hidden
from theorykit.numerics.precision import FLOAT_DIGITS, Approximation, context
from theorykit.numerics.quadrature.pieces import all_critical_arguments

# The precisions at which a branch is followed: floats, then more where rounding got in the way.
_FLOATS = 53
_BITS, _BITS_WITH_INTEGRALS = (_FLOATS, 192, 768), (_FLOATS, 128)
_EXTREME_BITS = 208
_BATCH_ENTRIES, _KEPT_BATCH = 200_000, 10_000
# Two solutions are the same if they differ by at most this many times their errors.
_SMOOTHNESS_BITS, _SAME_SOLUTION = 96, 1000
# The two sides of a kink are compared at this relative distance from it.
_BESIDE = 1e-13
# On the way to a limit: how often the branch's rule is asked, into how many parts a step is cut
# at first and at most if its end cannot be predicted, and the Newton steps for each.
_BETWEEN_RULES, _SMALL_STEPS, _MOST_SMALL_STEPS, _NEWTON_STEPS = 4, 8, 40, 12

Orders = tuple[int, ...]
Values = tuple[sympy.Expr, ...]


@dataclass(frozen=True)
class Problem:
    """residuals = 0 on one branch. `orders` below lists the parameters to differentiate in."""

    residuals: tuple[sympy.Expr, ...]
    unknowns: tuple[sympy.Symbol, ...]
    parameters: tuple[sympy.Symbol, ...]
    branch: Branch

    @cached_property
    def symbols(self) -> tuple[sympy.Symbol, ...]:
        """What each row of a point stands for. The branch's own symbols end at 0."""
        return tuple(dict.fromkeys((*self.unknowns, *self.parameters, *self.branch.moving())))

    @property
    def has_integrals(self) -> bool:
        return _equations(self, ()).has_integrals

    @property
    def is_costly(self) -> bool:
        return _equations(self, ()).is_costly

    def row(self, index: int, orders: Orders) -> int:
        """The row of a point that holds this derivative of unknown number `index`."""
        return index - len(self.unknowns) if orders else index

    def precisely(self, values: Values, orders: Orders, index: int, bits: int) -> Approximation:
        """One unknown, with an estimate of its error."""
        roots, row = self.solution(values, orders, bits), self.row(index, orders)
        return Approximation(roots.point[row, 0], roots.error[row, 0])

    def solution(self, values: Values, orders: Orders, bits: int) -> Roots:
        """All unknowns, and their derivatives up to `orders`."""
        return _solved(self, values, orders, bits)

    def require_branch(self, values: Values) -> None:
        """Raise now the error, if any, that asking for digits would."""
        equations = _equations(self, ())
        if equations.has_integrals and all(map(_is_finite, values)):
            with np.errstate(all="ignore"):  # Precise integrals are slow, so floats may settle it.
                located = _located(self, values, _FLOATS)
                if located.found[0] and settle(equations, located.point, Floats()).found[0]:
                    return
        _solved(self, values, (), 2 * _FLOATS)

    def roughly(self, values: Values) -> Array:
        """The point of the solution in floats."""
        with np.errstate(all="ignore"):
            located = _located(self, values, _FLOATS)
        point = located.point if located.found[0] else self.solution(values, (), 2 * _FLOATS).point
        return np.real_if_close(point.astype(complex))

    def estimate(
        self, values: Values, orders: Orders, index: int, near: Array | None = None
    ) -> Approximation:
        """One real unknown from float64 alone: on the branch, or else `near` this point."""
        rounded = [
            k for k, x in enumerate(values) if not (x.is_Rational and sympy.Rational(float(x)) == x)
        ]
        with np.errstate(all="ignore"):
            near = _followed(self, (values,)) if near is None else near
            # Each further column moves one parameter, to show what its rounding has done.
            point = np.repeat(near, len(rounded) + 1, axis=1)
            for column, k in enumerate(rounded, start=1):
                point[len(self.unknowns) + k, column] *= 1 + 4 * Floats.eps
            point, error, found = settle(*self.extended(point, orders, Floats()), Floats())
        if not found.all():
            raise _beyond_floats(self, values)
        x, error = (part[self.row(index, orders)] for part in (point, error))
        return Approximation(x[0], error[0] + abs(x - x[0]).sum())

    def at_end_of(
        self, path: tuple[Values, ...], orders: Orders, index: int, ctx: Context | None
    ) -> Approximation:
        """One real unknown at the last values of a path that closes in on a limit."""
        with np.errstate(all="ignore"):
            near = _followed(self, path)
            if ctx is None:
                return self.estimate(path[-1], orders, index, near)
            roots, row = _refined(self, path, orders, ctx.prec), self.row(index, orders)
        return Approximation(
            roots.point[row, 0], roots.error[row, 0] if roots.found[0] else ctx.inf
        )

    def with_output(self, name: sympy.Symbol, formula: sympy.Expr) -> Problem:
        """The problem with a last unknown, `name`, that is this formula in the others."""
        branch = WithOutput(self.branch, formula, self.locate)
        residuals = (*self.residuals, name - formula)
        return Problem(residuals, (*self.unknowns, name), self.parameters, branch)

    def constants(self) -> list[sympy.Expr]:
        """The parts of the equations that hold all their numbers."""
        tape = _equations(self, ()).tape
        return [*tape.numbers(), *tape.functions()]

    def is_smooth_between(self, values: Values, nearby: Values) -> bool:
        """Whether the solution at `values` is simple, at no kink, and goes on to that `nearby`."""
        try:
            here = self.solution(values, (), _SMOOTHNESS_BITS)
            arithmetic = _precise_point(self, values, _SMOOTHNESS_BITS)[0]
            with np.errstate(all="ignore"):
                if not settle(_equations(self, ()), here.point, arithmetic).found[0]:
                    return False
                if self._is_at_a_kink(here.point, arithmetic):
                    return False
                if not self.branch.may_jump:
                    return True
                chosen = self.solution(nearby, (), _SMOOTHNESS_BITS)
                continued = _polished(self, nearby, here.point, (), _SMOOTHNESS_BITS)
        except TheoryError:
            return False
        allowed = (chosen.error + continued.error) * _SAME_SOLUTION
        return bool(continued.found[0] and (abs(chosen.point - continued.point) <= allowed).all())

    def _is_at_a_kink(self, point: Array, arithmetic: Precise) -> bool:
        """Whether a part of the equations switches or is singular at this solution."""
        rows = dict(zip(self.symbols, point, strict=True))
        for function in _equations(self, ()).tape.functions():
            for argument in all_critical_arguments(function):
                # A kink in an average matters only if it lies at every value of the variable.
                bound = sympy.ordered(argument.free_symbols - rows.keys())
                argument = argument.xreplace(
                    {x: sympy.sqrt(k + 2) / 3 for k, x in enumerate(bound)}
                )
                inputs = {symbol: rows[symbol] for symbol in argument.free_symbols}
                size = abs(arithmetic.function(argument, inputs)[0][0])
                if inputs and not size > arithmetic.eps**0.5:
                    return True
        return False

    def has_no_slope(self, point: Array, orders: Orders) -> Array:
        """For solutions in floats, whether a kink makes the derivatives differ on its two sides."""
        rows, count = dict(zip(self.symbols, point, strict=False)), len(self.unknowns)
        differ, at_kink = np.zeros((2, point.shape[1]), dtype=bool)
        for gap in (x for f in _equations(self, ()).tape.functions() for x in switching_gaps(f)):
            if gap.free_symbols and gap.free_symbols <= rows.keys():
                inputs = {symbol: rows[symbol] for symbol in gap.free_symbols}
                size = sum(map(abs, inputs.values()))
                at_kink |= abs(Floats().function(gap, inputs)[0]) <= 4 * Floats.eps * size
        for k in set(orders) if at_kink.any() else ():
            given = point[count : count + len(self.parameters), at_kink]
            step = np.zeros_like(given)
            step[k] = _BESIDE * np.where(given[k] == 0, 1, given[k])
            left, right = (
                self.in_floats(list(x), x.shape[1], orders).point[len(self.symbols) :]
                for x in (given - step, given + step)
            )
            differ[at_kink] |= ~np.isclose(left, right, rtol=1e-9, atol=100 * _BESIDE).all(axis=0)
        return differ

    def in_floats(self, columns: Sequence[Entries], count: int, orders: Orders = ()) -> Roots:
        """The solutions for `count` values of each parameter; some may not be `found`."""
        is_real = not any(map(np.iscomplexobj, columns))
        point = np.zeros((len(self.symbols), count), float if is_real else complex)
        for row, column in enumerate(columns, start=len(self.unknowns)):
            point[row] = column
        if count > _KEPT_BATCH:
            return self._batch(point, orders)
        return _kept_batch(self, orders, point.dtype.char, point.tobytes())

    def _batch(self, point: Array, orders: Orders) -> Roots:
        count, is_real = point.shape[1], not np.iscomplexobj(point)
        batches = -(-count * len(_equations(self, orders).unknown) ** 2 // _BATCH_ENTRIES)
        parts = []
        for batch in np.array_split(point, max(1, batches, count // 20_000), axis=1):
            with np.errstate(all="ignore"):
                located = self.locate(batch, Floats(), is_real)
                roots = settle(*self.extended(located.point, orders, Floats()), Floats())
            parts.append(roots._replace(found=roots.found & located.found & ~located.blurred))
        return Roots(*(np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)))

    def locate(
        self,
        point: Array,
        arithmetic: Arithmetic,
        is_real: bool,
        in_floats: Callable[[], Array] | None = None,
    ) -> Located:
        task = Task(_equations(self, ()), self.symbols, point, arithmetic, is_real, in_floats)
        return self.branch.locate(task)

    def extended(
        self, point: Array, orders: Orders, arithmetic: Arithmetic
    ) -> tuple[Equations, Array]:
        """The equations that hold the derivatives too, and a start for them."""
        equations = _equations(self, orders)
        count, total = len(self.unknowns), len(equations.unknown)
        point = np.concatenate([point, np.repeat(point[:1] * 0, total - count, axis=0)])
        for start in range(count, total, count):  # Each order is linear, given the lower ones.
            order = equations.part(*[range(start, start + count)] * 2)
            point[order.unknown] -= Linearised(order, point, arithmetic).step
        return equations, point


@cached(8)
def _kept_batch(problem: Problem, orders: Orders, kind: str, data: bytes) -> Roots:
    """Each unknown of a sweep asks for the same solutions. Callers must not change them."""
    return problem._batch(
        np.frombuffer(data, kind).reshape(len(problem.symbols), -1).copy(), orders
    )


def _equations(problem: Problem, orders: Orders) -> Equations:
    moving = () if orders else tuple(map(problem.symbols.index, problem.branch.moving()))
    rows = tuple(len(problem.unknowns) + parameter for parameter in orders)
    margins = problem.branch.margins()
    return shared_equations(problem.residuals, problem.symbols, moving, rows, margins)


def _is_finite(value: sympy.Expr) -> bool:
    """The range of a minimum or a sum inside it may be infinite all the same."""
    return not with_nodes_hidden(value)[0].has(sympy.oo, -sympy.oo, sympy.zoo, sympy.nan)


@cached(256)
def _solved(problem: Problem, values: Values, orders: Orders, bits: int) -> Roots:
    for parameter, value in zip(problem.parameters, values, strict=True):
        if not _is_finite(value):
            raise InputError(
                f"{parameter} must be finite, not {value}. Take a large value instead."
            )
    levels = _BITS_WITH_INTEGRALS if problem.has_integrals else _BITS
    with np.errstate(all="ignore"):
        for level in levels:
            try:
                located = _located(problem, values, level)
            except (InputError, ConvergenceError) as error:
                # A trial step has made an integrand complex or extreme. What floats met says more.
                if level == _FLOATS:
                    raise
                if not (located := _located(problem, values, _FLOATS)).found[0]:
                    raise located.failure() from None
                if isinstance(error, InputError):
                    raise
                break
            if located.blurred[0] and level != levels[-1]:
                continue
            if not located.found[0]:
                raise located.failure()
            if located.extra_bits and problem.has_integrals and bits > _EXTREME_BITS:
                raise ConvergenceError(
                    "This solution is so large, or so near 0 or an end of its domain, that its "
                    "integrals give only 40 digits in good time. Ask for fewer."
                )
            if _is_rounded_onto_a_fold(problem, values, located.point, level):
                continue
            try:
                roots = _polished(
                    problem, values, located.point, orders, max(bits, level) + located.extra_bits
                )
            except InputError as error:
                if not np.isrealobj(located.point) or level != _FLOATS:
                    raise
                at = named(problem.unknowns, located.point[:, 0])
                raise ConvergenceError(
                    f"No solution was found: the search ran to {at}, where the equations cease to "
                    "be real. There may be none. Try another start, or fixed_points()."
                ) from error
            if roots.found[0]:
                return roots
    raise ConvergenceError(
        f"The equations are singular at {named(problem.symbols, located.point[:, 0])}: this is a "
        "fold or a branch point, or they have no derivative there, as at exact recovery. So no "
        "digits can be vouched for. Move a parameter off it, take a limit() in one, or get a "
        "trivial solution exactly from fixed_points()."
    )


def _is_rounded_onto_a_fold(problem: Problem, values: Values, point: Array, bits: int) -> bool:
    """Whether the root is multiple at this precision, which is too low to hold the constants.

    For beta = 1 + 1e-30, floats solve m = tanh(m), and would choose the wrong root m = 0.
    """
    if max(map(detail_bits, [*values, *problem.constants()])) < bits - 16:
        return False
    arithmetic = Floats() if bits == _FLOATS else _precise_point(problem, values, bits)[0]
    return not settle(_equations(problem, ()), point, arithmetic).found[0]


@cached(256)
def _located(problem: Problem, values: Values, bits: int) -> Located:
    arithmetic, point = _precise_point(problem, values, max(bits, 2 * _FLOATS))
    is_real = not any(x.imag for x in point[:, 0])
    if bits == _FLOATS:
        return problem.locate(point.astype(float if is_real else complex), Floats(), is_real)
    point = point if is_real else arithmetic.to_complex(point)
    return problem.locate(
        point, arithmetic, is_real, lambda: _located(problem, values, _FLOATS).point
    )


@cached(512)
def _followed(problem: Problem, path: tuple[Values, ...]) -> Array:
    """The real solution in floats at the last values of a path.

    The branch's own rule is slow at extreme values, and a start that suits ordinary ones often
    fails there. So the solution is continued, and the rule is asked only every few points.
    """
    may_continue = len(path) > 1 and problem.branch.may_be_continued
    asks_rule = len(path) < 4 or (problem.branch.may_jump and len(path) % _BETWEEN_RULES == 1)
    if may_continue and not asks_rule and (point := _continued(problem, path)) is not None:
        return point
    located = _located(problem, path[-1], _FLOATS)
    if located.found[0] and not (located.blurred[0] or located.point.imag.any()):
        return located.point.real
    failure = _beyond_floats(problem, path[-1]) if located.found[0] else located.failure()
    is_lost = may_continue and asks_rule and isinstance(failure, ConvergenceError)
    if is_lost and (point := _continued(problem, path)) is not None:
        return point
    raise failure


def _continued(problem: Problem, path: tuple[Values, ...]) -> Array | None:
    """The solution at the end of the path, by Newton's method from those before it."""
    equations, target = _equations(problem, ()), _precise_point(problem, path[-1], 64)[1]
    rows, target = equations.unknown, target.astype(complex).real
    *earlier, last = (_followed(problem, path[:k]) for k in range(1, len(path))[-3:])
    if len(earlier) == 2:
        # This is exact for a constant plus a power of the distance, which halves at each point.
        (first, second), guess = earlier, target.copy()
        move = np.nan_to_num((last - second) ** 2 / (second - first), posinf=0, neginf=0)
        guess[rows] = (last + move)[rows]
        if (point := _near(equations, guess, abs(move) / 2)) is not None:
            return point
    return _in_small_steps(equations, last, target)


def _near(equations: Equations, guess: Array, reach: Array) -> Array | None:
    """The solution within `reach` of `guess`, if Newton's method finds one."""
    point, error, found = solve(equations, guess, Floats(), steps=_NEWTON_STEPS)
    is_close = found[0] and (abs(point - guess) <= reach + NOISE * error)[equations.unknown].all()
    return point if is_close and equations.is_inside(point, Floats(), error.max())[0] else None


def _in_small_steps(equations: Equations, last: Array, target: Array) -> Array | None:
    """The solution at the parameters of `target` that the solution `last` leads to."""
    left = _SMALL_STEPS
    while 0 < left <= _MOST_SMALL_STEPS:
        guess = target + (last - target) * (1 - 1 / left)
        guess[equations.unknown] = last[equations.unknown]
        point = _near(equations, guess, abs(guess) / 2)
        last, left = (last, 2 * left) if point is None else (point, left - 1)
    return None if left else last


@cached(256)
def _refined(problem: Problem, path: tuple[Values, ...], orders: Orders, bits: int) -> Roots:
    return _polished(problem, path[-1], _followed(problem, path), orders, bits)


def _beyond_floats(problem: Problem, values: Values) -> ConvergenceError:
    at = named(problem.parameters, np.array([complex(evalf(x, 6)) for x in values]))
    return ConvergenceError(f"Floats find no simple real solution at {at}.")


def in_context(value: sympy.Expr, ctx: Context) -> Number:
    """A constant as a number of `ctx`, with all its digits right."""
    approx = approximate(value, context(ctx.prec + _FLOATS))
    if not approx.error <= abs(approx.value) * ctx.eps:  # It cancels, and needs more precision.
        approx = approximate(evalf(value, ctx.dps + FLOAT_DIGITS), ctx)
    return +ctx.convert(approx.value)


def _precise_point(problem: Problem, values: Values, bits: int) -> tuple[Precise, Array]:
    ctx = context(bits)
    point = np.full((len(problem.symbols), 1), ctx.zero, dtype=object)
    for row, value in enumerate(values, start=len(problem.unknowns)):
        point[row] = in_context(value, ctx)
    return Precise(ctx, dict(zip(problem.parameters, values, strict=True))), point


def _polished(problem: Problem, values: Values, rough: Array, orders: Orders, bits: int) -> Roots:
    arithmetic, point = _precise_point(problem, values, bits)
    count = len(problem.unknowns)
    point[:count, 0] = [arithmetic.ctx.convert(x) for x in rough[:count, 0].tolist()]
    equations, point = problem.extended(point, orders, arithmetic)
    roots = settle(equations.without_exact_zeros(point, arithmetic), point, arithmetic)
    # An unknown that cannot be told from 0 has digits only if it is exactly that.
    snapped = np.where(abs(roots.point) <= roots.error, arithmetic.ctx.zero, roots.point)
    if (snapped != roots.point).any():
        rest = equations.without_exact_zeros(snapped, arithmetic)
        if rest is not equations:
            return settle(rest, snapped, arithmetic)
    return roots
