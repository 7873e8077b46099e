"""The order in which the rules are tried, and what is done when none of them applies."""

from __future__ import annotations

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import sympy
from sympy import Expr, S

from theorykit.display.steps import Step
from theorykit.formulas.special import bvn_cdf, owens_t
from theorykit.gaussian.node import Expectation
from theorykit.gaussian.rules import reduction, symmetry
from theorykit.gaussian.rules.degenerate import degenerate_points
from theorykit.gaussian.rules.growth import is_tame
from theorykit.gaussian.rules.point_masses import deltas_in, point_mass_mean
from theorykit.gaussian.rules.powers import power_mean
from theorykit.gaussian.rules.rational import rational_mean
from theorykit.gaussian.rules.scalars import Scalars
from theorykit.gaussian.rules.space import Space, is_natural_power
from theorykit.gaussian.rules.stein import Law, elementary_mean, stein_decomposition
from theorykit.gaussian.rules.terms import Expander, Shape, Terms, hard_parts
from theorykit.gaussian.rules.work import NoRuleError, OverBudgetError, Work

_CALL_COST = 500
_MOST_SUMMANDS = 200

Rule = Callable[[Expr, Space, Work], Expr]


def closed_form(
    expr: Expr,
    variables: Sequence[sympy.Symbol],
    covariance: sympy.ImmutableMatrix,
    *,
    explain: bool = True,
) -> tuple[Expr, tuple[Step, ...]]:
    """E[expr] for centred Gaussian variables, and with `explain` the steps that led to it.

    What no rule closes is left in Expectation nodes. The caller has checked that the mean is
    finite, as far as that can be done while there are parameters.
    """
    space, work = Space.of(variables, covariance), Work()
    try:
        with work.assuming(*_positive_in(space)):
            value = _at_all_parameters(expr, space, work)
    except OverBudgetError:
        return space.node(expr), ()
    return value, work.steps() if explain else ()


def _positive_in(space: Space) -> Iterator[Expr]:
    """What a covariance cannot let be negative."""
    for i, row in enumerate(space.covariance):
        if row[i].free_symbols:
            yield row[i]
        for j, entry in enumerate(row[:i]):
            if entry.free_symbols and row[i] == space.covariance[j][j]:
                yield from (row[i] - entry, row[i] + entry)


def _at_all_parameters(expr: Expr, space: Space, work: Work) -> Expr:
    """The mean, with a case of its own wherever the general formula would give a wrong number."""
    value, cases = mean(expr, space, work), []
    if not _has_parameters(expr, space):
        return value
    for point in degenerate_points(expr, space):
        general = value.xreplace(point)
        if general.has(S.NaN, S.ComplexInfinity, Expectation):
            continue
        there = Space.of(space.variables, space.matrix.xreplace(point))
        special = _at_all_parameters(expr.xreplace(point), there, work)
        if sympy.expand(special - general) != 0:
            cases.append((special, sympy.And(*itertools.starmap(sympy.Eq, point.items()))))
    return sympy.Piecewise(*cases, (value, True)) if cases else value


def mean(expr: Expr, space: Space, work: Work) -> Expr:
    """E[expr], by the first rule that applies."""
    if not space.degree(expr):
        return expr
    work.spend(_CALL_COST)
    constant, expr = space.separate(expr, sympy.Mul)
    if len(space) > 1:
        space = space.part(space.indices_in(expr))
    for rule in _RULES:
        with work.attempt():
            return constant * rule(expr, space, work)
    if len(space) == 1 and (variance := space.covariance[0][0]) != 1:
        (z,) = space.variables
        return constant * Expectation(expr.xreplace({z: sympy.sqrt(variance) * z}), (z,))
    return constant * space.node(expr)


def _closed_mean(expr: Expr, space: Space, work: Work) -> Expr:
    value = mean(expr, space, work)
    if not _is_closed(value, expr):
        raise NoRuleError
    return value


def _is_closed(value: Expr, integrand: Expr) -> bool:
    return value.atoms(Expectation) <= integrand.atoms(Expectation)


def _has_parameters(expr: Expr, space: Space) -> bool:
    return bool(expr.free_symbols.difference(space.variables))


def _say(work: Work, reason: str, expr: Expr, space: Space, right: Callable[[], Expr]) -> None:
    work.note(lambda: Step(reason, space.node(expr), right()))


def _concluded(work: Work, reason: str, expr: Expr, space: Space, value: Expr) -> Expr:
    _say(work, reason, expr, space, lambda: value)
    return value


def _by_dependence(expr: Expr, space: Space, work: Work) -> Expr:
    plain, rest = reduction.without_dependence(expr, space, work)
    reason = "a singular covariance fixes one variable"
    _say(work, reason, expr, space, lambda: rest.node(plain) if len(rest) else plain)
    return mean(plain, rest, work)


def _by_point_masses(expr: Expr, space: Space, work: Work) -> Expr:
    if not deltas_in(expr, space):
        raise NoRuleError
    value = point_mass_mean(expr, space, work, functools.partial(mean, work=work))
    return _concluded(work, "a delta picks out the density", expr, space, value)


def _require_finite_parts(expr: Expr, space: Space) -> None:
    """Symmetry would give a value to an integral that diverges at some parameters."""
    has_parameters = _has_parameters(expr, space) or space.matrix.free_symbols
    if expr.has(sympy.DiracDelta) or (has_parameters and not is_tame(expr, space)):
        raise NoRuleError


def _by_parity(expr: Expr, space: Space, work: Work) -> Expr:
    if symmetry.parity(expr, space) != -1:
        raise NoRuleError
    _require_finite_parts(expr, space)
    return _concluded(work, "an odd function", expr, space, S.Zero)


def _by_independence(expr: Expr, space: Space, work: Work) -> Expr:
    if len(space) == 1 or len(factors := reduction.independent_factors(expr, space)) == 1:
        raise NoRuleError
    _say(work, "independence", expr, space, lambda: sympy.Mul(*map(space.node, factors)))
    return sympy.Mul(*(mean(factor, space, work) for factor in factors))


def _term_by_term(expr: Expr, space: Space, work: Work) -> Expr:
    """Each rule here makes sure that its terms are finite, so none is split off by mistake."""
    hard = hard_parts(expr, space)
    if hard and (len(space) > 1 or not all(_is_power_or_log(part) for part in hard)):
        raise NoRuleError

    def derive() -> Expr:
        terms = Expander(space, work).terms(expr)
        if len(terms) > 1:
            _say(work, "linearity", expr, space, lambda: _as_nodes(terms, space))
        others = {shape: p for shape, p in terms.items() if shape.rest != 1}
        value = _singular_mean(others, space, work) if others else S.Zero
        return value + elementary_mean({s: terms[s] for s in terms if s not in others}, space, work)

    value = work.by_cases(derive)
    if value.has(S.ComplexInfinity) or (value.has(sympy.I) and not expr.has(sympy.I)):
        raise NoRuleError
    return _concluded(work, "collecting terms", expr, space, value)


def _is_power_or_log(part: Expr) -> bool:
    is_candidate = part.is_Pow or isinstance(part, sympy.log)
    return is_candidate and not part.args[0].has(sympy.exp, sympy.cosh)


def _as_nodes(terms: Terms, space: Space) -> Expr:
    parts = (p if shape == Shape() else p * shape.written(space) for shape, p in terms.items())
    return sympy.Add(*(space.node(part) if space.degree(part) else part for part in parts))


def _singular_mean(terms: Terms, space: Space, work: Work) -> Expr:
    if len(space) == 1:
        for reason, rule in (("moments of |z|", power_mean), ("partial fractions", rational_mean)):
            with work.attempt():
                value = rule(terms, space, work)
                work.note(lambda: Step(reason, _as_nodes(terms, space), value))  # noqa: B023
                return value
    raise NoRuleError


def _by_even_part(expr: Expr, space: Space, work: Work) -> Expr:
    if symmetry.parity(expr, space) == 1 or not hard_parts(expr, space):
        raise NoRuleError
    _require_finite_parts(expr, space)
    even = work.by_cases(lambda: symmetry.elementary_even_part(expr, space, work))
    _say(work, "only the even part counts", expr, space, lambda: space.node(even))
    return _term_by_term(even, space, work) if space.degree(even) else even


def _by_recentring(expr: Expr, space: Space, work: Work) -> Expr:
    if len(space) > 1:
        raise NoRuleError
    moved = symmetry.recentred(expr, space)
    _say(work, "moving the origin tilts the density", expr, space, lambda: space.node(moved))
    return _by_even_part(moved, space, work)


def _by_derivative(expr: Expr, space: Space, work: Work) -> Expr:
    """Stein's lemma for polynomial × g, where g' is rational and g is not."""
    factors = sympy.Mul.make_args(expr)
    hard = [factor for factor in factors if space.degree(factor) == math.inf]
    if len(space) > 1 or len(hard) != 1 or not isinstance(g := hard[0], sympy.atan | sympy.log):
        raise NoRuleError
    if space.degree(g.args[0]) == math.inf or not is_tame(g, space):
        raise NoRuleError
    (z,), ((variance,),), polynomial = space.variables, space.covariance, expr / g
    scalars = Scalars([polynomial, variance], space, work)
    law = Law([scalars.zero], [[scalars.of(variance)]])
    constant, (remainder,) = stein_decomposition(scalars, scalars.polynomial(polynomial), law)
    if constant and symmetry.parity(g, space) != -1:
        raise NoRuleError
    lowered = variance * remainder.as_expr() * g.diff(z)
    _say(work, "Stein's lemma", expr, space, lambda: space.node(lowered))
    return _closed_mean(lowered, space, work)


def _by_linear_combinations(expr: Expr, space: Space, work: Work) -> Expr:
    if len(space) == 1 or expr.has(sympy.DiracDelta):
        raise NoRuleError
    for parts in ([expr], hard_parts(expr, space)):
        with work.attempt():
            changed, law = reduction.in_fewer_variables(expr, space, parts, work)
            reason = "linear combinations become the variables"
            _say(work, reason, expr, space, functools.partial(law.node, changed))
            if len(law.indices_in(changed)) < len(space):
                return mean(changed, law, work)
            return _by_conditioning(changed, law, work)
    raise NoRuleError


def _by_conditioning(expr: Expr, space: Space, work: Work) -> Expr:
    """Integrate out, in closed form, variables that no hard part uses."""
    if len(space) == 1:
        raise NoRuleError
    kept = space.indices_in(sympy.Tuple(*hard_parts(expr, space)))
    everything = range(len(space))
    choices = [kept] if kept else [[index] for index in everything]
    choices += [[i for i in everything if i != j] for j in everything if j not in kept]
    for known in dict.fromkeys(tuple(c) for c in choices if len(c) < len(space)):
        with work.attempt():
            images, residuals = reduction.given(space, list(known), work)
            inner = _closed_mean(reduction.substituted(expr, space, images, work), residuals, work)
            outer = space.part(known)
            if len(space) == 2 and (inner.has(bvn_cdf, owens_t) or _divides_by(inner, residuals)):
                raise NoRuleError  # Two variables are within numerical reach, and safer.
            _say(work, "conditioning", expr, space, functools.partial(outer.node, inner))
            return mean(inner, outer, work)
    raise NoRuleError


def _divides_by(inner: Expr, residuals: Space) -> bool:
    """Whether `inner` may divide by a variance that vanishes at some parameters, as at ρ = ±1."""
    symbols = residuals.matrix.free_symbols
    divisors = (p.base for p in inner.atoms(sympy.Pow) if p.exp.is_negative and p.has(*symbols))
    return bool(symbols) and any(
        sympy.cancel(divisor / residuals.covariance[0][0]).is_polynomial(*symbols)
        for divisor in divisors
    )


def _by_summands(expr: Expr, space: Space, work: Work) -> Expr:
    """Take out the summands that have a closed form, or fewer variables; the others stay together."""
    if not expr.is_Add:
        raise NoRuleError
    closed, groups = [], defaultdict(list)
    everything = tuple(range(len(space)))
    are_tame = all(is_tame(term, space) for term in expr.args)
    for term in expr.args:
        with work.attempt():
            if is_tame(term, space):
                closed.append(_closed_mean(term, space, work))
                continue
        groups[tuple(space.indices_in(term)) if are_tame else everything].append(term)
    parts = [sympy.Add(*terms) for terms in groups.values()]
    if parts == [expr]:
        if not are_tame or len(space) <= 2:
            raise NoRuleError
        parts = list(expr.args)
    value = sympy.Add(*closed, *(mean(part, space, work) for part in parts))
    return _concluded(work, "linearity", expr, space, value)


def _by_multiplying_out(expr: Expr, space: Space, work: Work) -> Expr:
    """Worth it only if each product then needs fewer variables than the whole."""
    is_within_reach = len(space) == 1 or (len(space) == 2 and space.covariance[0][1] != 0)
    if is_within_reach or len(products := _products(expr, space)) == 1:
        raise NoRuleError
    if not all(is_tame(product, space) for product in products):
        raise NoRuleError
    value = sympy.Add(*(mean(product, space, work) for product in products))
    if any(len(node.variables) >= len(space) for node in value.atoms(Expectation)):
        raise NoRuleError
    return _concluded(work, "multiplying out", expr, space, value)


def _products(expr: Expr, space: Space) -> Sequence[Expr]:
    """The summands of `expr` once sums over several variables are multiplied out."""
    if len(space.indices_in(expr)) <= 1:
        return [expr]
    if expr.is_Add:
        return [product for term in expr.args for product in _products(term, space)]
    if not (expr.is_Mul or is_natural_power(expr)):
        return [expr]
    products: Sequence[Expr] = [S.One]
    for factor in expr.args if expr.is_Mul else [expr.base] * expr.exp.p:
        pairs = itertools.product(products, _products(factor, space))
        products = sympy.Add.make_args(sympy.Add(*(p * q for p, q in pairs)))
        if len(products) > _MOST_SUMMANDS:
            raise NoRuleError
    return products


_RULES: tuple[Rule, ...] = (
    _by_dependence,
    _by_point_masses,
    _by_parity,
    _by_independence,
    _term_by_term,
    _by_even_part,
    _by_recentring,
    _by_derivative,
    _by_linear_combinations,
    _by_summands,
    _by_conditioning,
    _by_multiplying_out,
)
