"""The stages in which the directions of a link are learnt.

Let F(t) = E f(z + t), and let U be the span of the directions found so far. The part of f of
degree k orthogonal to U is present just if F has a derivative of order k, orthogonal to U, that
is not 0 at some t in U. F is analytic, so almost any t shows this.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sympy
from sympy import Expr, S

from theorykit.errors import ConvergenceError, DivergenceError, InputError, UnresolvedZeroError
from theorykit.formulas.structure import Variables
from theorykit.formulas.symbols import Z
from theorykit.gaussian.hermite.generating import (
    Smoothed,
    Vector,
    dot,
    generating_function,
    multiplied_out,
    simplified,
    terms_of,
    with_means,
    without,
)
from theorykit.gaussian.hermite.leading import MOST_UNPROVED, LeadingDegree, probes
from theorykit.means.mean import Expectation
from theorykit.numerics.evaluate import approximate, evalf, has_nodes, is_proved_zero
from theorykit.numerics.precision import context

HIGHEST_LEAP = 100
# Most stages end by this degree, which spares the integrals that show that there is another stage.
_USUAL_LEAP = 2
_QUICK_BITS, _CAREFUL_BITS = 48, 128


class Stage(NamedTuple):
    """The `directions` that are learnt together, from the Hermite terms of this `degree`.

    A direction has one exact entry for each variable. It is not normalised, and is orthogonal to
    the directions of the earlier stages.
    """

    degree: int
    directions: tuple[Vector, ...]


class Search:
    """The search for the stages of one link. `stages` advances it.

    If `is_one_enough`, a stage ends at the first direction that it finds.
    """

    def __init__(self, link: Expr, variables: Variables, *, is_one_enough: bool = False) -> None:
        self.link, self.variables, self.is_one_enough = link, variables, is_one_enough
        self.generating = generating_function(link, variables)
        count = len(variables)
        # A basis of the complement of U. The vector of each key has a 1 there, and 0 at the others.
        self.free = {i: tuple(S(int(i == j)) for j in range(count)) for i in range(count)}
        self.learnt: list[Vector] = []
        self.unproved: list[int] = []
        # The stages are the same for all parameters at which none of these is 0.
        self.witnesses: list[Expr] = []
        self.is_end_proved = True

    def stages(self) -> Iterator[Stage]:
        while any(slope != 0 for slope in self._slopes()):
            known, free = self._basis(), dict(self.free)
            if (degree := self._next_degree(known, free)) is None:
                break
            count = len(self.learnt)
            if self.free:
                for vector in (b for pivot, b in self._basis().items() if pivot not in known):
                    self.learnt.append(without(vector, self.learnt))
            else:
                self.learnt += free.values()
            yield Stage(degree, tuple(map(_scaled, self.learnt[count:])))
        if not (self.learnt or self.is_end_proved):
            raise ConvergenceError(
                f"No Hermite coefficient of {self.link} past degree 0 can be told from 0. "
                "It may be a constant in disguise: simplify it."
            )

    def witness(self, degree: int) -> Expr:
        """A function of z whose moment of this degree is 0 wherever the stages may change."""
        return sympy.Mul(*(x for x in self.witnesses if x.free_symbols)) * Z**degree

    def _next_degree(self, known: dict[int, Vector], free: dict[int, Vector]) -> int | None:
        """The degree of the next stage, whose directions are added to U; None if there is none."""
        earlier = len(self.unproved)
        for k in range(1, HIGHEST_LEAP + 1):
            if self._learns(k, known, free):
                return k
            if k == _USUAL_LEAP and self._is_finished():
                del self.unproved[earlier:]
                return None
            if len(self.unproved) - earlier > MOST_UNPROVED:
                break
        raise ConvergenceError(
            f"{self.link} depends on a further direction, but none of its Hermite coefficients "
            f"there up to degree {k} can be told from 0. Simplify the formula."
        )

    def _basis(self) -> dict[int, Vector]:
        """A basis of U, with a 1 at each coordinate that is no key of `free`."""
        every = range(len(self.variables))
        return {
            p: tuple(-self.free[j][p] if j in self.free else S(int(j == p)) for j in every)
            for p in every
            if p not in self.free
        }

    def _slopes(self) -> Iterator[Expr]:
        """The derivative of F along each free vector."""
        gradient = [self.generating.diff(x) for x in self.variables]
        return (multiplied_out(dot(vector, gradient)) for vector in self.free.values())

    def _is_finished(self) -> bool:
        """Whether f depends on U alone. This is so if F does."""
        is_proved = True
        for slope in self._slopes():
            if self._witness(slope, _QUICK_BITS) is not None:
                return False
            if not _vanishes(slope):
                if self._witness(slope, _CAREFUL_BITS) is not None:
                    return False
                is_proved = False
        self.is_end_proved = is_proved
        return True

    def _learns(self, k: int, known: dict[int, Vector], free: dict[int, Vector]) -> bool:
        """Add to U the directions of the part of degree k, and say whether there were any."""
        is_proved = True
        for others, row in self._rows(k, known, free):
            keys = list(self.free)
            while keys:
                key = keys.pop(0)
                slopes = {i: dot([n[j] for j in free], row) for i, n in self.free.items()}
                slope = multiplied_out(slopes[key])
                directions = [self.free[key], *others]
                if (point := self._witness(slope, _QUICK_BITS)) is None:
                    if self._is_odd(directions, free) or _vanishes(slope):
                        continue
                    if (point := self._witness(slope, _CAREFUL_BITS)) is None:
                        is_proved = False
                        continue
                self._take(key, {i: _at(x, point) for i, x in slopes.items()})
                if self.is_one_enough:
                    return True
                keys = list(self.free)  # At another point of U the row may give another direction.
        # Once every direction is found, the zeros that were passed over change nothing.
        self.unproved += [] if is_proved or not self.free else [k]
        return len(self.free) < len(free)

    def _rows(
        self, k: int, known: dict[int, Vector], free: dict[int, Vector]
    ) -> list[tuple[list[Vector], list[Expr]]]:
        """For each k − 1 of the `free` vectors, the derivatives along them and one more.

        These are functions on U, whose coordinates are the variables at the keys of `known`.
        """
        steps = [sympy.Dummy(real=True) for _ in free]
        on_u, along = {}, {}
        for j, x in enumerate(self.variables):
            on_u[x] = sympy.Add(*(self.variables[p] * b[j] for p, b in known.items()))
            along[x] = dot(steps, [n[j] for n in free.values()])
        images = {x: on_u[x] + along[x] for x in self.variables}
        images |= {g: _taylor(g, on_u, along, k) for g in self.generating.atoms(Smoothed)}
        rows: dict[tuple[int, ...], list[Expr]] = {}
        for powers, value in terms_of(self.generating.xreplace(images), steps).items():
            for i in (i for i, n in enumerate(powers) if n and sum(powers) == k):
                rest = tuple(n - (i == j) for j, n in enumerate(powers))
                rows.setdefault(rest, [S.Zero] * len(free))[i] = powers[i] * value
        return [
            ([v for v, n in zip(free.values(), rest, strict=True) for _ in range(n)], row)
            for rest, row in sorted(rows.items(), key=lambda x: sympy.default_sort_key(x[::-1]))
        ]

    def _take(self, pivot: int, slopes: dict[int, Expr]) -> None:
        """Keep of the free vectors only the combinations along which the slope is 0."""
        taken = self.free.pop(pivot)
        self.witnesses.append(slopes[pivot])
        for key, vector in self.free.items():
            if (share := simplified(slopes[key] / slopes[pivot])) != 0:
                pairs = zip(vector, taken, strict=True)
                self.free[key] = tuple(simplified(a - share * b) for a, b in pairs)

    def _witness(self, expr: Expr, bits: int) -> dict[sympy.Symbol, Expr] | None:
        """Values of the variables at which `expr` is seen not to be 0, for some parameters."""
        if expr == 0:
            return None
        has_parameters = bool(expr.free_symbols - set(self.variables))
        points = self._points(sympy.Tuple(expr, *self.variables))
        for values in itertools.islice(
            points, None if has_parameters else 1 + (bits > _QUICK_BITS)
        ):
            try:
                if _is_nonzero(_at(expr, values), bits):
                    return {x: values[x] for x in self.variables}
            except (DivergenceError, InputError):
                if not has_parameters:
                    raise
        return None

    def _points(self, names: sympy.Tuple) -> Iterator[dict[sympy.Symbol, Expr]]:
        """New ones after each direction: the slopes that are left are 0 where it was found."""
        stretch = 1 + sympy.Rational(len(self.witnesses), 7)
        for values in probes(names):
            yield values | {x: values[x] / (1 + abs(values[x])) * stretch for x in self.variables}

    def _is_odd(self, directions: Sequence[Vector], free: dict[int, Vector]) -> bool:
        """Whether a reflection that keeps U shows this derivative to equal its own negative."""
        for normal in dict.fromkeys([*directions, *free.values()]):
            others = [vector for vector in directions if vector != normal]
            if all(simplified(dot(normal, vector)) == 0 for vector in others):
                shift = 2 * dot(normal, self.variables) / simplified(dot(normal, normal))
                mirror = {x: x - shift * n for x, n in zip(self.variables, normal, strict=True)}
                sign = (-1) ** (len(directions) - len(others))
                if _plain(self.link + sign * self.link.xreplace(mirror)) == 0:
                    return True
        return False


def lowest_degree(variables: Variables, link: Expr) -> LeadingDegree | None:
    """The information exponent for generic parameters, or None for a constant."""
    search = Search(link, variables, is_one_enough=True)
    if (first := next(search.stages(), None)) is None:
        return None
    unproved = tuple(k for k in search.unproved if k < first.degree)
    return LeadingDegree(first.degree, search.witness(first.degree), unproved)


def _plain(expr: Expr) -> Expr:
    """With the arguments of its functions multiplied out too."""
    return multiplied_out(expr.replace(lambda part: part.is_Add, multiplied_out))


def _taylor(factor: Smoothed, start: dict, step: dict, order: int) -> Expr:
    """The Taylor polynomial of `factor`, whose arguments are linear in the variables."""
    function, orders, *point = factor.args
    there, moves = ([multiplied_out(x.xreplace(at)) for x in point] for at in (start, step))
    terms = []
    for more in itertools.product(*(range(order + 1 if move != 0 else 1) for move in moves)):
        if sum(more) <= order:
            raised = sympy.Tuple(*(a + b for a, b in zip(orders, more, strict=True)))
            powers = (move**n / math.factorial(n) for move, n in zip(moves, more, strict=True))
            terms.append(sympy.Mul(Smoothed(function, raised, *there), *powers))
    return sympy.Add(*terms)


def _scaled(vector: Vector) -> Vector:
    """With a first entry of 1, if that is a plain number."""
    lead = next(x for x in vector if x != 0)
    return tuple(x / lead for x in vector) if lead.is_Rational else vector


def _at(expr: Expr, values: dict[sympy.Symbol, Expr]) -> Expr:
    return multiplied_out(with_means(expr.xreplace(values)))


def _vanishes(expr: Expr) -> bool:
    """Whether algebra shows that `expr` is 0 everywhere."""
    return expr == 0 or (means := multiplied_out(with_means(expr))) == 0 or is_proved_zero(means)


def _is_nonzero(constant: Expr, bits: int) -> bool:
    if bits == _QUICK_BITS or has_nodes(constant):
        # In three or more variables, only the digits of floats come quickly.
        is_costly = any(len(mean.variables) > 2 for mean in constant.atoms(Expectation))
        value, error = approximate(constant, context(_QUICK_BITS if is_costly else bits))
        return bool(abs(value) > 16 * error)
    try:
        return bool(evalf(constant, 2))
    except UnresolvedZeroError:
        return False
