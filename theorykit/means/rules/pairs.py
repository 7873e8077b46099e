"""Products f(u) g(v) of a correlated pair, where one factor is a polynomial or both are powers."""

from __future__ import annotations

import itertools

import sympy
from sympy import Expr, S

from theorykit.limits import HERMITE_DEGREE
from theorykit.means.rules.derivation_state import Conditions, DerivationState, NoRuleError
from theorykit.means.rules.powers import Power, as_powers
from theorykit.means.rules.problem import MeanProblem
from theorykit.means.rules.radicals import written
from theorykit.means.rules.scalars import Scalar, Scalars
from theorykit.means.rules.space import Space
from theorykit.means.rules.terms import Expander, hard_parts
from theorykit.means.rules.termwise import is_power_or_log
from theorykit.reading.catalogue import monic_hermite

# Up to this degree Stein's lemma is as fast as Mehler's formula, and its answers are collected.
_LOW_DEGREE = 20
_PAIR_COST = 2_000


def _factors(problem: MeanProblem) -> list[tuple[Expr, Space]]:
    """f(u) and g(v), each with the law of its variable."""
    space = problem.space
    if len(space) != 2:
        raise NoRuleError
    sizes = {
        size: sympy.Mul(*map(abs, size.args[0].args))
        for size in problem.expr.atoms(sympy.Abs)
        if size.args[0].is_Mul and len(space.indices_in(size)) > 1
    }
    factors = sympy.Mul.make_args(problem.expr.xreplace(sizes))
    if any(len(space.indices_in(factor)) > 1 for factor in factors):
        raise NoRuleError
    return [
        (sympy.Mul(*(f for f in factors if space.indices_in(f) == [i])), space.part([i]))
        for i in range(2)
    ]


def by_mehler(problem: MeanProblem) -> Expr:
    """E[f(u) He_k(v)] = ρᵏ E[f(u) He_k(u)], which takes ρ out of the integral."""
    space = problem.space
    (polynomial, own), (other, line) = sorted(_factors(problem), key=lambda f: space.degree(f[0]))
    degree, (_, rho) = space.degree(polynomial), space.covariance[0]
    if degree > HERMITE_DEGREE or (degree <= _LOW_DEGREE and not hard_parts(other, space)):
        raise NoRuleError
    if own.covariance != ((1,),) or line.covariance != ((1,),) or not problem.is_tame(other):
        raise NoRuleError
    parts = [
        (coefficient * rho**k, other * monic_hermite(k, *line.variables))
        for k, coefficient in _hermite_coefficients(polynomial, own, problem.work).items()
    ]
    problem.note("Mehler's formula", lambda: sympy.Add(*(c * line.node(f) for c, f in parts)))
    return sympy.Add(*(c * problem.mean(f, line) for c, f in parts))


def _hermite_coefficients(polynomial: Expr, space: Space, work: DerivationState) -> dict[int, Expr]:
    """The c_k of Σ c_k He_k that are not 0."""
    scalars = Scalars([polynomial], space, work)
    left: dict[int, Scalar] = {n: c for (n,), c in scalars.polynomial(polynomial).items()}
    found = {}
    for k in range(max(left, default=0), -1, -1):
        if term := left.get(k):
            found[k] = written(scalars, term)
            for pairs, n in enumerate(range(k - 2, -1, -2), start=1):
                term = scalars.times(term, scalars.of(S(-(n + 1) * (n + 2)) / (2 * pairs)))
                left[n] = scalars.plus(left.get(n, scalars.zero), -term)
    return found


def by_joint_powers(problem: MeanProblem) -> Expr:
    """E |u|ᵖ |v|^q and its like, by summing Mehler's formula to a ₂F₁."""
    factors, space, work = _factors(problem), problem.space, problem.work
    hard = hard_parts(problem.expr, space)
    if not hard or not all(map(is_power_or_log, hard)):
        raise NoRuleError
    (p, c), (_, q) = space.covariance
    rho = c / sympy.sqrt(p * q)

    def derive() -> Expr:
        conditions, sides = Conditions(work), []
        for function, line in factors:
            terms = Expander(line, work).terms(function)
            if any(shape.exponent != 0 for shape in terms):
                raise NoRuleError
            sides.append(as_powers(terms, line, work, conditions).items())
        products = itertools.product(*sides)
        value = sympy.Add(*(a * b * _joint_mean(f, g, rho, work) for (f, a), (g, b) in products))
        return conditions.guarded(value)

    return problem.equals("joint moments of powers", work.by_cases(derive))


def _joint_mean(f: Power, g: Power, rho: Expr, work: DerivationState) -> Expr:
    work.spend(_PAIR_COST)
    if f.centre != 0 or g.centre != 0:
        raise NoRuleError
    if f.signs != g.signs:
        return S.Zero
    if any((power.q, power.k, power.signs) == (0, 0, 0) for power in (f, g)):
        return f.mean() * g.mean()
    if all((power.q, power.k, power.signs) == (0, 1, 0) for power in (f, g)):
        return f.mean() * g.mean() + sympy.asin(rho) ** 2 / 2
    if f.k or g.k:
        raise NoRuleError
    odd = f.signs
    upper = [(odd - power.q) / 2 for power in (f, g)]
    series = S.One if 0 in upper else sympy.hyper(upper, [odd + S.Half], rho**2)
    # The first Hermite coefficients that are not 0: of degree 1 if the powers are odd, else 0.
    first = (
        power._replace(q=power.q + odd, signs=0).mean()
        * (work.sign(power.slope) / sympy.sqrt(power.variance) if odd else 1)
        for power in (f, g)
    )
    return sympy.Mul(*first, rho**odd, series)
