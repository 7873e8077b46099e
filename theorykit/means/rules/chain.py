"""A derivation for a reader: a chain of equal lines, from the mean to its value.

The rules work in the order that is quickest, on all terms at once. Here each line takes one
textbook step from the line before, and the rules are only asked whether that step leads anywhere.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator

import sympy
from sympy import Expr

from theorykit.display.steps import Step
from theorykit.formulas.calculus import distributional_derivative
from theorykit.means.node import GaussianIntegral
from theorykit.means.rules.derivation_state import (
    SUPPOSE,
    DerivationState,
    NoRuleError,
    OverBudgetError,
)
from theorykit.means.rules.radicals import written
from theorykit.means.rules.regions import KINKS
from theorykit.means.rules.scalars import Polynomial, Scalars
from theorykit.means.rules.space import Space
from theorykit.means.rules.stein import SteinLaw, stein_decomposition
from theorykit.means.rules.termwise import COLLECTING, EXPANDING
from theorykit.numerics.growth import is_tame
from theorykit.numerics.nodes import outermost_nodes

# Past these sizes a line says less than a jump to the answer does.
_MOST_LINES, _MOST_MEANS, _MOST_SOLVED, _LONGEST, _HIGHEST_DEGREE = 10, 6, 24, 200, 6
_WAVES = (sympy.cos, sympy.sin, sympy.cosh, sympy.sinh)
_STEIN = "Stein's lemma, E[z f] = E[f′]"

# The value of a mean, and the steps that the rules noted on the way.
Solver = Callable[[Expr, Space], tuple[Expr, tuple[Step, ...]]]
Move = tuple[str, Expr]


def chain(start: Expr, value: Expr, noted: tuple[Step, ...], solve: Solver) -> tuple[Step, ...]:
    """The lines from the mean `start` to `value`. `noted` are the steps that gave that value."""
    if start == value:
        return ()
    explainer, line = _Explainer(solve, {start: (value, noted)}), start
    steps: list[Step] = []
    with contextlib.suppress(OverBudgetError):
        while len(steps) < _MOST_LINES and (move := explainer.next_line(line, value)):
            steps.append(Step(move[0], line, line := move[1]))
    if line == value:
        return tuple(steps)
    if _means(line) - _means(value) or not steps:
        return (*steps, Step(_rules_in(noted), line, value))
    # A line that only tidies the one before takes its place, unless there are terms to collect.
    last = steps[-1]
    if len(_means(last.left)) == 1 or sympy.count_ops(line) <= sympy.count_ops(value) + 2:
        return (*steps[:-1], Step(last.reason, last.left, value))
    return (*steps, Step(COLLECTING, line, value))


def _means(line: Expr) -> set[GaussianIntegral]:
    return {x for x in outermost_nodes(line) if isinstance(x, GaussianIntegral)}


def _rules_in(noted: tuple[Step, ...]) -> str:
    reasons = [part for step in noted for part in step.reason.split(", ")]
    named = dict.fromkeys("each sign in turn" if x == SUPPOSE else x for x in reasons)
    return ", ".join(x for x in named if x not in (EXPANDING, COLLECTING)) or "linearity"


class _Explainer:
    def __init__(self, solve: Solver, known: dict[Expr, tuple[Expr, tuple[Step, ...]]]) -> None:
        self._solve, self._known = solve, known
        self._passed: set[Expr] = set()

    def next_line(self, line: Expr, value: Expr) -> Move | None:
        """The first kind of step that applies, taken on each mean of `line` that allows it."""
        means = list(sympy.ordered(_means(line) - _means(value)))
        if len(means) > _MOST_MEANS:
            return None
        kinds = self._by_linearity, self._as_noted, self._by_square, self._by_stein, self._by_value
        for kind in kinds:
            moves = {}
            for mean in means:
                with contextlib.suppress(NoRuleError):
                    reason, equal = kind(mean, *_opened(mean))
                    if kind == self._by_value or self._leads_on(mean, equal):
                        moves[mean] = reason, equal
            if moves:
                self._passed |= moves.keys()
                reasons = (x for reason, _ in moves.values() for x in reason.split(", "))
                changed = line.xreplace({mean: equal for mean, (_, equal) in moves.items()})
                return ", ".join(dict.fromkeys(reasons)), changed
        return None

    def _solved(self, mean: GaussianIntegral) -> tuple[Expr, tuple[Step, ...]]:
        if mean not in self._known:
            if len(self._known) > _MOST_SOLVED:
                raise OverBudgetError
            self._known[mean] = self._solve(*_opened(mean))
        return self._known[mean]

    def _leads_on(self, mean: GaussianIntegral, equal: Expr) -> bool:
        """Whether `equal` is short and new, and the rules close as much of it as of `mean`."""
        means = _means(equal)
        if len(means) > _MOST_MEANS or means & {mean, *self._passed}:
            return False
        if sum(1 for _ in sympy.preorder_traversal(equal)) > _LONGEST:
            return False
        value, values = self._solved(mean)[0], sympy.Tuple(*(self._solved(x)[0] for x in means))
        has_new_cases = values.has(sympy.Piecewise) and not value.has(sympy.Piecewise)
        return _means(values) <= _means(value) and not has_new_cases

    def _by_linearity(self, mean: GaussianIntegral, expr: Expr, space: Space) -> Move:
        if not expr.is_Add or space.degree(expr) < math.inf or _is_one_cdf(expr):
            raise NoRuleError
        if not all(is_tame(term, space.variables) for term in expr.args):
            raise NoRuleError
        return "linearity", sympy.Add(*(_mean_of(term, space) for term in expr.args))

    def _as_noted(self, mean: GaussianIntegral, expr: Expr, space: Space) -> Move:
        """The step that the rules took, if it gives other means and holds for all parameters."""
        _, noted = self._solved(mean)
        inner = space.separate(expr, sympy.Mul)
        own = space.part(space.indices_in(expr)).node(inner[1])
        first = next((step for step in noted if step.left == own), None)
        if first is None or first.right is None or not _means(first.right):
            raise NoRuleError
        if any(step.reason == SUPPOSE for step in noted):
            raise NoRuleError
        if first.reason == EXPANDING:
            kinks = (x for x in expr.atoms(*KINKS) if not isinstance(x, sympy.Heaviside))
            if not any(map(space.degree, kinks)):
                raise NoRuleError
        pulled = {x: _mean_of(*_opened(x)) for x in _means(first.right)}
        reason = "splitting at the kinks" if first.reason == EXPANDING else first.reason
        return reason, inner[0] * first.right.xreplace(pulled)

    def _by_square(self, mean: GaussianIntegral, expr: Expr, space: Space) -> Move:
        """E[exp(quadratic) g(z)] is a constant times E[g(centre + width z)]."""
        factors = sympy.Mul.make_args(expr)
        tilts = [f for f in factors if isinstance(f, sympy.exp) and space.degree(f.args[0]) <= 2]
        rest = sympy.Mul(*(f for f in factors if f not in tilts))
        if len(space) > 1 or not tilts or not space.degree(rest) or expr.has(sympy.I):
            raise NoRuleError
        (z,), ((variance,),) = space.variables, space.covariance
        exponent = sympy.Add(*(f.args[0] for f in tilts))
        level, slope, curvature = (exponent.diff(z, k).xreplace({z: 0}) for k in range(3))
        precision = sympy.expand(1 - variance * curvature)
        if not precision.is_positive or rest.has(sympy.DiracDelta):
            raise NoRuleError
        centre, width = variance * slope / precision, 1 / sympy.sqrt(precision)
        peak = sympy.exp(sympy.factor(level + slope * centre / 2))
        moved = rest.xreplace({z: centre + width * z})
        return "completing the square", peak * width * _mean_of(moved, space)

    def _by_stein(self, mean: GaussianIntegral, expr: Expr, space: Space) -> Move:
        """E[p g] = E[p] E[g] + E[r g′] for a polynomial p, where r has a lower degree."""
        factors = sympy.Mul.make_args(expr)
        g = sympy.Mul(*(f for f in factors if space.degree(f) == math.inf))
        p = sympy.Mul(*(f for f in factors if space.degree(f) < math.inf))
        gates = (sympy.erf, sympy.erfc, sympy.Heaviside, *_WAVES)
        calls = [f for f in g.atoms(sympy.Function) if space.degree(f)]
        is_simple = all(isinstance(f, gates) and space.degree(f.args[0]) == 1 for f in calls)
        if not (calls and is_simple and 0 < space.degree(p) <= _HIGHEST_DEGREE):
            raise NoRuleError
        jumps = [f for f in calls if isinstance(f, sympy.Heaviside)]
        # The point mass of a step has no meaning at the parameters that make the step flat.
        is_steep = all(space.linear(f.args[0]).lead.is_nonzero for f in jumps)
        if not (is_steep and g.is_polynomial(*calls)) or (jumps and len(space) > 2):
            raise NoRuleError
        entries = [x for row in space.covariance for x in row]
        scalars = Scalars([p, *entries], space, DerivationState())
        covariance = [[scalars.of(x) for x in row] for row in space.covariance]
        law = SteinLaw([scalars.zero] * len(space), covariance)
        constant, remainders = stein_decomposition(scalars, scalars.polynomial(p), law)
        terms = [written(scalars, constant) * _mean_of(g, space)]
        for remainder, row in zip(remainders, space.covariance, strict=True):
            r = sympy.Add(*_monomials(scalars, remainder, space))
            for x, c in zip(space.variables, row, strict=True):
                terms.append(c * _mean_of(r * distributional_derivative(g, x), space))
        return _STEIN, sympy.Add(*terms)

    def _by_value(self, mean: GaussianIntegral, expr: Expr, space: Space) -> Move:
        value, noted = self._solved(mean)
        if value == mean or mean in _means(value):
            raise NoRuleError
        return _rules_in(noted), value


def _monomials(scalars: Scalars, polynomial: Polynomial, space: Space) -> Iterator[Expr]:
    for powers, coefficient in polynomial.items():
        factors = (x**k for x, k in zip(space.variables, powers, strict=True))
        yield sympy.Mul(written(scalars, coefficient), *factors)


def _opened(mean: GaussianIntegral) -> tuple[Expr, Space]:
    """The integrand and the law, in ordinary symbols."""
    integrand, variables = mean._with_plain_names()
    return integrand, Space.of(variables, mean.covariance)


def _mean_of(expr: Expr, space: Space) -> Expr:
    """E[expr] with its constant factors in front, over the variables that it holds."""
    if not space.degree(expr):
        return expr
    scale, rest = space.separate(expr, sympy.Mul)
    return scale * space.part(space.indices_in(rest)).node(rest)


def _is_one_cdf(expr: Expr) -> bool:
    """Whether the sum is c + c erf, which a reader sees as the single term Φ."""
    constant, rest = expr.as_coeff_Add()
    size, call = rest.as_coeff_Mul()
    return isinstance(call, sympy.erf) and abs(size) == abs(constant)
