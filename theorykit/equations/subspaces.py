"""Trivial solutions: unknowns that solve their equations exactly at 0 or at an end of the domain.

The equations are often singular there, as √q is at q = 0, and other branches bifurcate from there.
So those unknowns are pinned by algebra, and the solvers see only the rest.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.definitions import expansion
from theorykit.definitions.slopes import close_nodes
from theorykit.definitions.special_values import NOT_FINITE
from theorykit.equations.averages import written_out
from theorykit.equations.bounded import BoundedSystem
from theorykit.equations.newton import Linearised
from theorykit.equations.problem import Problem
from theorykit.errors import TheoryError
from theorykit.formulas.symbols import assume_positive, names_in, substitute, symbol
from theorykit.numerics.arithmetic import Array, Floats
from theorykit.numerics.evaluate import is_proved_zero

Pairs = tuple[tuple[str, sympy.Expr], ...]
_MOST_TRIED = 300
# A multiplier this close to modulus 1 does not decide the stability.
_MARGINAL = 1e-9
# An unknown that floats put below this is solved with so many bits, to see if it is exactly 0.
_MAY_BE_ZERO, _ZERO_BITS = 1e-6, 96
# Shares of the way from a point without a value at which the residuals are looked at.
_BESIDE = (1e-4, 1e-10)
# Shares of an interval at which nothing special is likely to happen.
_GENERIC = (np.sqrt(2) - 1, np.sqrt(3) - 1)


@dataclass(frozen=True)
class Subspace:
    """The points of `whole` whose `pinned` unknowns have these values, by name.

    There the equations numbered in `solved` hold, for the parameter `values` that are given and
    for any value of the others. With nothing pinned, it is the whole space.
    """

    whole: BoundedSystem
    values: Pairs
    pinned: Pairs = ()
    solved: tuple[int, ...] = ()

    @property
    def free_rows(self) -> list[int]:
        """The rows of a whole point that make a point of `system`."""
        return [k for k, x in enumerate(self.whole.symbols) if x.name not in dict(self.pinned)]

    @property
    def system(self) -> BoundedSystem:
        """The other equations, for the other unknowns."""
        return _reduced(self)

    def restricted(self, formula: sympy.Expr) -> sympy.Expr:
        """A formula with the pinned unknowns at their values."""
        return _at(formula, dict(self.pinned))

    def embedded(self, point: Array) -> Array:
        """The whole point, from a point of `system`."""
        whole = np.zeros((len(self.whole.symbols), point.shape[1]))
        whole[self.free_rows] = point
        for row, x in enumerate(self.whole.unknowns):
            if x.name in dict(self.pinned):
                whole[row] = self.whole.values_of([dict(self.pinned)[x.name]], whole)[0][0]
        return whole

    def offset(self, whole: Array) -> Array:
        """How far each entry of a whole point is from the subspace."""
        return abs(whole - self.embedded(whole[self.free_rows]))

    def lies_in(self, other: Subspace) -> bool:
        """Whether it is a smaller part of `other`."""
        return set(other.pinned) < set(self.pinned)

    def transverse(self, positive: tuple[str, ...] = ()) -> sympy.ImmutableMatrix:
        """The Jacobian of the solved equations in the pinned unknowns, from inside the domain.

        An entry that is not known is nan. The names in `positive` may be assumed to be so.
        """
        return _transverse(self, positive)

    def stability(self, point: Array, positive: tuple[str, ...] = ()) -> list[bool | None]:
        """For each solution of `system`, whether x ← f(x) leads back to it; None if unknown."""
        count, system = point.shape[1], self.system
        if not self.whole.iterates:
            return [None] * count
        blocks = []
        if system.unknowns:
            with np.errstate(all="ignore"):
                blocks.append(Linearised(system.equations, point, Floats()).jacobian)
        for block in diagonal_blocks(self.transverse(positive)):
            if block.has(sympy.oo, -sympy.oo, sympy.nan):
                is_steep = block.rows == 1 and block[0].is_infinite
                blocks.append(np.full((1, 1, count), 1e300 if is_steep else np.nan))
            else:
                blocks.append(system.values_of(list(block), point)[0].reshape(*block.shape, -1))
        largest = np.array([_largest_multiplier(block) for block in blocks])
        return [
            True
            if (radii < 1 - _MARGINAL).all()
            else False
            if (radii > 1 + _MARGINAL).any()
            else None
            for radii in largest.T
        ]


def _largest_multiplier(jacobian: Array) -> Array:
    """The spectral radius of the Jacobian of f, from that of x − f(x)."""
    stack = np.eye(len(jacobian)) - np.moveaxis(jacobian, 2, 0)
    is_known = np.asarray(np.isfinite(stack).all(axis=(1, 2)))
    radius = abs(np.linalg.eigvals(np.where(is_known[:, None, None], stack, 0))).max(axis=1)
    return np.where(is_known, radius, np.nan)


def diagonal_blocks(matrix: sympy.ImmutableMatrix) -> list[sympy.ImmutableMatrix]:
    """The blocks of its triangular form, which between them have its eigenvalues."""
    pattern = matrix.applyfunc(lambda entry: int(entry != 0))
    groups = pattern.strongly_connected_components() if matrix.rows else []
    return [matrix.extract(rows, rows) for rows in groups]


def _at(formula: sympy.Expr, values: Mapping[str, sympy.Expr]) -> sympy.Expr:
    if not set(values) & set(names_in(formula)):
        return formula
    try:
        return close_nodes(substitute(formula, values))
    except (TheoryError, TypeError, ValueError):  # SymPy cannot compare what has no value.
        return sympy.nan


@cached(64)
def _reduced(subspace: Subspace) -> BoundedSystem:
    whole = subspace.whole
    rows = [k for k in subspace.free_rows if k < len(whole.unknowns)]
    kept = (x for k, x in enumerate(whole.residuals) if k not in subspace.solved)
    return BoundedSystem(
        tuple(whole.unknowns[k] for k in rows),
        whole.parameters,
        tuple(map(subspace.restricted, kept)),
        tuple(whole.domain[k] for k in rows),
        whole.iterates,
    )


@cached(64)
def _transverse(subspace: Subspace, positive: tuple[str, ...]) -> sympy.ImmutableMatrix:
    whole, pinned, given = subspace.whole, dict(subspace.pinned), dict(subspace.values)
    domain = {x.name: ends for x, ends in zip(whole.unknowns, whole.domain, strict=True)}
    positive += tuple(name for name, (low, _) in domain.items() if low.is_nonnegative)

    def slope(residual: sympy.Expr, name: str) -> sympy.Expr:
        step = symbol(name, positive=True) * (-1 if pinned[name] == domain[name][1] else 1)
        moved = substitute(written_out(residual), pinned | {name: pinned[name] + step})
        try:
            quotient = assume_positive(substitute(moved, given), positive) / step
            found = expansion.limit(close_nodes(quotient), name, sympy.S.Zero, "+")
        except TheoryError:
            return sympy.nan
        if found.has(expansion.Limit):  # It would be extrapolated anew at each point of a branch.
            return sympy.nan
        return substitute(found, {name: symbol(name) for name in names_in(found)})

    rows = [[slope(whole.residuals[k], name) for name in pinned] for k in subspace.solved]
    return sympy.ImmutableMatrix(len(rows), len(rows), list(itertools.chain(*rows)))


def subspaces(
    system: BoundedSystem,
    values: Mapping[str, sympy.Expr],
    varying: Mapping[str, float] | None = None,
) -> list[Subspace]:
    """The subspaces in which equations hold identically, the smallest first and the whole last.

    A parameter in `varying` has no fixed value, and is given a typical one.
    """
    return _subspaces(system, tuple(values.items()), tuple((varying or {}).items()))


@cached(64)
def _subspaces(
    system: BoundedSystem, values: Pairs, varying: tuple[tuple[str, float], ...]
) -> list[Subspace]:
    point = system.point(dict(values) | {name: sympy.Rational(x) for name, x in varying})
    low, high = system.ends(point)
    first = np.where(np.isfinite(low), low, np.minimum(high - 2, 0))
    last = np.where(np.isfinite(high), high, np.maximum(first, 0) + 2)
    shares = np.resize(_GENERIC, len(low)) * 0.97 ** np.arange(len(low))
    point[: len(low), 0] = first + shares * (last - first)
    tried = [Subspace(system, values, pinned) for pinned in _pinnings(system, low, high)]
    found = []
    if tried:
        # Floats rule out most of them, far faster than algebra could.
        points = np.hstack([each.embedded(point[each.free_rows]) for each in tried])
        residuals, errors = system.values_of(system.residuals, points)
        may_hold = (abs(residuals) <= 16 * errors + 1e-14).T
        if system.iterates and not system.equations.has_integrals:
            may_hold |= np.isnan(residuals + errors).T & _vanish_beside(system, points, point).T
        for each, row in zip(tried, may_hold, strict=True):
            if solved := _solved(each, np.flatnonzero(row).tolist()):
                found.append(Subspace(system, values, each.pinned, solved))
    return [*sorted(found, key=lambda each: -len(each.pinned)), Subspace(system, values)]


def _vanish_beside(system: BoundedSystem, points: Array, inside: Array) -> Array:
    """Whether each residual is small, and falls, on the way from `inside` to each of `points`."""
    far, near = (
        abs(system.values_of(system.residuals, points + share * (inside - points))[0])
        for share in _BESIDE
    )
    return (near <= far) & (near < _BESIDE[0])


def _pinnings(system: BoundedSystem, low: Array, high: Array) -> Iterator[Pairs]:
    choices = [
        [(x.name, end) for end in ends if not end.is_infinite] + [(x.name, sympy.S.Zero)] * holds
        for x, ends, holds in zip(
            system.unknowns, system.domain, ((low < 0) & (high > 0)).tolist(), strict=True
        )
    ]
    sizes = dict.fromkeys([1, len(choices), *range(2, len(choices))])
    groups = itertools.chain(*(itertools.combinations(choices, size) for size in sizes))
    every = itertools.chain.from_iterable(itertools.product(*group) for group in groups)
    zeros = tuple(pair for pairs in choices for pair in pairs if pair[1] == 0)
    return filter(None, dict.fromkeys([zeros, *itertools.islice(every, _MOST_TRIED)]))


def _solved(subspace: Subspace, candidates: list[int]) -> tuple[int, ...]:
    """The equations that algebra shows to hold, if there is just one for each pinned unknown."""
    whole, pinned = subspace.whole, dict(subspace.pinned)
    if whole.iterates:
        own = [k for k, x in enumerate(whole.unknowns) if x.name in pinned]
        candidates = own if set(own) <= set(candidates) else []
    if len(candidates) < len(pinned):
        return ()
    given = dict(subspace.values)
    exact = {name: substitute(x, given) for name, x in pinned.items()} | given
    rests = {k: _at(written_out(whole.residuals[k]), exact) for k in candidates}
    if len(pinned) == 1:
        rests = {k: _approached(subspace, k) if x.has(*NOT_FINITE) else x for k, x in rests.items()}
    solved = tuple(k for k, rest in rests.items() if rest == 0 or is_proved_zero(rest))
    return solved if len(solved) == len(pinned) else ()


def _approached(subspace: Subspace, number: int) -> sympy.Expr:
    """The limit of a residual at the one pinned unknown, where it is 0/0; nan if it is not known.

    The closed form of a mean of f(x + √τ g) divides by τ, though exact recovery, τ = 0, solves it.
    """
    whole, given = subspace.whole, dict(subspace.values)
    ((name, end),) = subspace.pinned
    others = (x for k, x in enumerate(whole.residuals) if k != number)
    if any(subspace.restricted(x).has(*NOT_FINITE) for x in others):
        return sympy.nan
    low, high = whole.domain[[x.name for x in whole.unknowns].index(name)]
    sides = "+" if end == low else "-" if end == high else "+-"
    try:
        residual = substitute(written_out(whole.residuals[number]), given)
        return expansion.limit(residual, name, substitute(end, given), sides)
    except TheoryError:
        return sympy.nan


def holding(spaces: list[Subspace], point: Array) -> Subspace:
    """The smallest of the `subspaces` in which a whole point lies."""
    return next(space for space in spaces if not space.offset(point).any())


@cached(64)
def staying_at_zero(
    problem: Problem, values: tuple[sympy.Expr, ...], moving: tuple[int, ...]
) -> tuple[Subspace, Array] | None:
    """The subspace that a solution stays in as the parameters numbered in `moving` change.

    Also gives its flat point. None if no unknown is 0, or if another branch may leave there.
    """
    count = len(problem.unknowns)
    if len(problem.symbols) > count + len(values) or any(x.has(sympy.I) for x in values):
        return None
    try:
        if not (abs(problem.roughly(values)[:count]) < _MAY_BE_ZERO).any():
            return None
        precise = problem.solution(values, (), _ZERO_BITS).point[:, 0]
    except TheoryError:
        return None
    if any(x.imag for x in precise):
        return None
    zeros = {x.name for x, value in zip(problem.unknowns, precise, strict=False) if value == 0}
    point, line = precise.astype(complex).real, ((-sympy.oo, sympy.oo),) * count
    system = BoundedSystem(problem.unknowns, problem.parameters, problem.residuals, line, False)
    given = {p.name: x for p, x in zip(problem.parameters, values, strict=True)}
    varying = {problem.parameters[k].name: float(point[count + k]) for k in moving}
    fixed = {name: x for name, x in given.items() if name not in varying}
    spaces = subspaces(system, fixed, varying)
    space = next(each for each in spaces if set(dict(each.pinned)) <= zeros)
    slopes = replace(space, values=tuple(given.items())).transverse()
    # Where the slopes depend on the other unknowns, their values decide.
    determinant = slopes.det() if space.pinned and not slopes.has(sympy.nan) else sympy.nan
    if determinant.has(sympy.nan, sympy.oo, -sympy.oo, sympy.zoo):
        return None
    size, error = system.values_of([determinant], point[:, None])
    return (space, point) if abs(size) > _MARGINAL + 16 * error else None
