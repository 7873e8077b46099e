"""The trace in closed form, where its equations can be solved one at a time."""

from __future__ import annotations

from collections.abc import Callable

import sympy

from theorykit import limits
from theorykit.distributions.components import Measured
from theorykit.equations.averages import outermost_means, written_out
from theorykit.equations.root import Root
from theorykit.matrices.pencils.derivation import Derivation
from theorykit.matrices.pencils.shortening import PAGE, Formulas, Measure, eliminated, put
from theorykit.numerics.budget import within_budget
from theorykit.numerics.evaluate import evalf
from theorykit.numerics.means import DiscreteMean, Mean

_DIGITS = 30
_CALLS = 1_000_000
_LONGEST_SOLVED, _LONGEST_SHOWN, _MOST_POINTS = 40, 200, 2


def closed_form(derivation: Derivation) -> sympy.Expr | None:
    """None if an equation is more than quadratic, or the result is long or depends on a branch."""
    problem, values = derivation.problem, derivation.values
    if derivation.branch.stages and sympy.Tuple(*values).free_symbols:
        return None  # Whether the inverses exist is not known yet.

    def solve(unknown: sympy.Symbol, formula: sympy.Expr) -> sympy.Expr | None:
        if not formula.has(unknown):
            value = _expanded(formula)
        elif not values and Measure().length(formula) <= _LONGEST_SOLVED:
            root = Root.of(problem, problem.unknowns.index(unknown), values)
            value = _quadratic_root(unknown, formula, root)
        else:
            return None
        # The solver takes such means better than a formula in them would.
        is_dear = derivation.branch.stages or sympy.Tuple(*values).has(sympy.I)
        return None if value is None or (is_dear and value.has(Mean)) else value

    return _one_at_a_time(derivation, derivation.formulas, solve, PAGE)


def closed_form_with_names(derivation: Derivation) -> sympy.Expr | None:
    """The trace wherever its only inverse, which must be of a symmetric matrix, exists."""
    formulas = eliminated(derivation.formulas, derivation.formulas)
    return _one_at_a_time(derivation, formulas, _attracting_root, _LONGEST_SHOWN)


def _one_at_a_time(
    derivation: Derivation,
    formulas: Formulas,
    solve: Callable[[sympy.Symbol, sympy.Expr], sympy.Expr | None],
    longest: int,
) -> sympy.Expr | None:
    problem, measure = derivation.problem, Measure()
    solved: Formulas = {}
    while waiting := {x: f for x, f in formulas.items() if x not in solved}:
        ready = [x for x, f in waiting.items() if measure.symbols(f) & waiting.keys() <= {x}]
        if not ready or measure.length(waiting[ready[0]]) > longest:
            return None
        value = solve(ready[0], put(waiting[ready[0]], solved))
        if value is None or measure.length(value) > longest:
            return None
        solved[ready[0]] = value
    values = dict(zip(problem.parameters, derivation.values, strict=True))
    return solved[problem.unknowns[0]].xreplace(values)


def _attracting_root(x: sympy.Symbol, formula: sympy.Expr) -> sympy.Expr | None:
    """The solution of x = formula, if that is (a x + b)/(c x + d).

    With a complex shift the formula maps a half-plane into itself, so the solution is the root that
    attracts. There c x + d is the eigenvalue of [[a, b], [c, d]] with the larger modulus.
    """
    if formula.has(Mean):
        return None
    if not (slope := formula.diff(x)).has(x):
        return None if slope == 1 else formula.xreplace({x: 0}) / (1 - slope)
    above, below = (sympy.Poly(side, x) for side in sympy.together(formula).as_numer_denom())
    if above.degree() > 1 or below.degree() != 1:
        return None
    (a, b), (c, d) = ((side.nth(1), side.nth(0)) for side in (above, below))
    if (total := sympy.expand(a + d)) == 0:
        return None
    return (a - d + total * sympy.sqrt(1 - sympy.factor(4 * (a * d - b * c) / total**2))) / (2 * c)


def _expanded(formula: sympy.Expr) -> sympy.Expr | None:
    def work() -> sympy.Expr:
        value = formula.xreplace({mean: _closed(mean) for mean in outermost_means(formula)})
        if not any(p.base.is_Add and p.exp.is_negative for p in value.atoms(sympy.Pow)):
            return sympy.expand(value)
        return value if value.free_symbols else sympy.expand(sympy.radsimp(value))

    return within_budget(work, calls=_CALLS)


def _closed(mean: Mean) -> sympy.Expr:
    if isinstance(mean, DiscreteMean):
        return written_out(mean)
    (component, _), *others = mean.args[2]
    if isinstance(component, Measured) and not others:
        atoms = component.as_atoms(limits.DISTRIBUTION_VALUES)
        if atoms is not None:
            return written_out(DiscreteMean(mean.integrand, mean.variables, atoms.pairs))
    return mean.doit()


def _quadratic_root(unknown: sympy.Symbol, formula: sympy.Expr, root: Root) -> sympy.Expr | None:
    """The solution of unknown = formula that `root` is, if the equation is at most quadratic."""
    means = outermost_means(formula)
    if not all(isinstance(x, DiscreteMean) and len(x.pairs) <= _MOST_POINTS for x in means):
        return None
    numerator = sympy.together(unknown - written_out(formula)).as_numer_denom()[0]
    polynomial = sympy.Poly(numerator, unknown)
    if polynomial.degree() == 1:
        slope, constant = polynomial.all_coeffs()
        return _expanded(-constant / slope)
    is_rational = all(x.is_Rational and x.p.bit_length() < 64 for x in polynomial.coeffs())
    if not (is_rational and polynomial.degree() == 2):
        return None
    candidates = list(sympy.roots(polynomial))
    if len(candidates) == 1:
        return candidates[0]
    value = evalf(root, _DIGITS)
    near, far = sorted((abs(evalf(x, _DIGITS) - value), k) for k, x in enumerate(candidates))
    return sympy.expand(candidates[near[1]]) if near[0] * 1000 < far[0] else None
