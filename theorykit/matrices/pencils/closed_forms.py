"""The trace in closed form, where its equations can be solved one at a time."""

from __future__ import annotations

import sympy

from theorykit import limits
from theorykit.distributions.components import Measured
from theorykit.equations.averages import outermost_means, written_out
from theorykit.equations.root import Root
from theorykit.matrices.pencils.derivation import Derivation
from theorykit.matrices.pencils.shortening import PAGE, Formulas, Measure, put
from theorykit.numerics.budget import within_budget
from theorykit.numerics.evaluate import evalf
from theorykit.numerics.means import DiscreteMean, Mean

_DIGITS = 30
_CALLS = 1_000_000
_LONGEST_SOLVED, _MOST_POINTS = 40, 2


def closed_form(derivation: Derivation) -> sympy.Expr | None:
    """None if an equation is more than quadratic, or the result is long or depends on a branch."""
    problem, values = derivation.problem, derivation.values
    if derivation.branch.stages and sympy.Tuple(*values).free_symbols:
        return None  # Whether the inverses exist is not known yet.
    formulas, measure = derivation.formulas, Measure()
    solved: Formulas = {}
    while waiting := {x: f for x, f in formulas.items() if x not in solved}:
        ready = [x for x, f in waiting.items() if measure.symbols(f) & waiting.keys() <= {x}]
        if not ready or measure.length(waiting[ready[0]]) > PAGE:
            return None
        unknown = ready[0]
        formula = put(waiting[unknown], solved)
        if unknown in measure.symbols(formula):
            is_short = not values and measure.length(formula) <= _LONGEST_SOLVED
            root = Root.of(problem, problem.unknowns.index(unknown), values)
            value = _quadratic_root(unknown, formula, root) if is_short else None
        else:
            value = _expanded(formula)
        if value is None or measure.length(value) > PAGE:
            return None
        if value.has(Mean) and (derivation.branch.stages or sympy.Tuple(*values).has(sympy.I)):
            return None  # The solver takes these means better than a formula in them would.
        solved[unknown] = value
    return solved[problem.unknowns[0]].xreplace(dict(zip(problem.parameters, values, strict=True)))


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
