"""Powers and logarithms of |w|, for w linear in one normal variable."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import sympy
from sympy import Expr, S, gamma, oo, pi, sqrt

from theorykit.formulas.structure import is_natural_power
from theorykit.means.rules.derivation_state import Conditions, DerivationState, NoRuleError
from theorykit.means.rules.regions import Slab
from theorykit.means.rules.space import Linear, Space
from theorykit.means.rules.terms import Terms

_MOMENT_COST = 3_000
_Q = sympy.Dummy("q", real=True)
_LOG = sympy.Dummy("log")
_SIZE = sympy.Dummy("size", positive=True)


class Power(NamedTuple):
    """|w|^q log^k |w| sign(w)^signs, for w = slope × z + offset of law N(centre, variance)."""

    slope: Expr
    centre: Expr
    variance: Expr
    q: Expr
    k: int
    signs: int

    @property
    def is_positive(self) -> bool:
        return not (self.k or self.signs)

    def mean(self) -> Expr:
        """By Γ, and by ₁F₁ off centre. A logarithm is a derivative in q."""
        _, centre, variance, q, k, signs = self
        if signs and centre == 0:
            return S.Zero
        spread, argument = sqrt(2) * sqrt(variance), -(centre**2) / (2 * variance)
        if k and centre != 0:
            if (q, k, signs) != (0, 1, 0):
                raise NoRuleError
            series = sympy.hyper((1, 1), (S(3) / 2, 2), argument)
            return (sympy.log(variance / 2) - S.EulerGamma) / 2 - argument * series
        centred = spread**_Q * gamma((_Q + 1 + signs) / 2) / sqrt(pi)
        if k:
            return sympy.expand(sympy.expand_func(centred.diff(_Q, k).xreplace({_Q: q})))
        value = centred.xreplace({_Q: q})
        value = sympy.expand_func(value) if q.is_number else value
        if centre == 0:
            return value
        series = sympy.hyper(((signs - q) / 2,), (signs + S.Half,), argument)
        return value * series * (2 * centre / spread) ** signs


def power_mean(terms: Terms, space: Space, work: DerivationState) -> Expr:
    """The mean of terms polynomial × exp(quadratic) × |w|^q log^k |w|, each on a side of w = 0."""
    conditions = Conditions(work)
    powers = as_powers(terms, space, work, conditions)
    value = sympy.Add(*(sympy.factor_terms(c) * power.mean() for power, c in powers.items()))
    is_plain = len(powers) == 1 and all(p.is_positive and c.is_positive for p, c in powers.items())
    return conditions.guarded(value, is_positive=lambda: is_plain)


def as_powers(
    terms: Terms, space: Space, work: DerivationState, conditions: Conditions
) -> dict[Power, Expr]:
    """The coefficient of each Power in the terms, once their exponentials have moved the law."""
    powers: dict[Power, Expr] = defaultdict(int)
    (z,) = space.variables
    for shape, polynomial in terms.items():
        if shape.gates or shape.exponent.has(sympy.I):
            raise NoRuleError
        form = space.forms(z if shape.rest == 1 else shape.rest)[0]
        form = form.scaled(S.NegativeOne) if form.lead.could_extract_minus_sign() else form
        weight, mean, variance = _tilted_law(shape.exponent, form, space, conditions)
        for side in _sides(shape.region, form, work):
            at_size = {z: (side * _SIZE - form.offset) / form.lead}
            for coefficient, q, k in _monomials(polynomial, shape.rest, at_size, work):
                conditions.require_positive(q + 1)
                for signs in (0, 1):
                    power = Power(form.lead, mean, variance, q, k, signs)
                    powers[power] += weight * coefficient * side**signs / 2
    return {power: coefficient for power, coefficient in powers.items() if coefficient != 0}


def centred_precision(exponent: Expr, space: Space) -> tuple[Expr, Expr, Expr]:
    """(p, b, c) such that exp(exponent) times the density is exp(−p z²/2 + b z + c)/√(2π var)."""
    polynomial = sympy.Poly(exponent, *space.variables)
    c, b, a = (polynomial.nth(power) for power in range(3))
    return 1 / space.covariance[0][0] - 2 * a, b, c


def _tilted_law(
    exponent: Expr, form: Linear, space: Space, conditions: Conditions
) -> tuple[Expr, Expr, Expr]:
    """The weight that completing the square gives, and the mean and variance of w after it."""
    precision, slope, constant = centred_precision(exponent, space)
    ratio = sympy.expand(precision * space.covariance[0][0])
    conditions.require_positive(ratio)
    weight = sympy.exp(sympy.factor(constant + slope**2 / (2 * precision))) / sqrt(ratio)
    mean = sympy.factor(form.lead * slope / precision + form.offset)
    return weight, mean, form.lead**2 / precision


def _sides(region: frozenset[Slab], form: Linear, work: DerivationState) -> tuple[int, ...]:
    """The signs that w takes on a region, which may end only at w = 0."""
    if not region:
        return (1, -1)
    (((slope,), low, high),) = region
    end = low if high == oo else high if low == -oo else None
    if end is None or sympy.expand(form.lead * end / slope + form.offset) != 0:
        raise NoRuleError
    return (work.sign(form.lead / slope) * (1 if high == oo else -1),)


def _monomials(
    polynomial: Expr, rest: Expr, at_size: dict[Expr, Expr], work: DerivationState
) -> list[tuple[Expr, Expr, int]]:
    """polynomial × rest as a list of (c, q, k), for c |w|^q log^k |w|, lowest q first."""
    power, plain = S.Zero, polynomial.xreplace(at_size)
    for factor in sympy.Mul.make_args(rest) if rest != 1 else ():
        base, exponent = factor.as_base_exp()
        is_log = isinstance(base, sympy.log) and (factor == base or is_natural_power(factor))
        scale = sympy.expand((base.args[0] if is_log else base).xreplace(at_size) / _SIZE)
        if scale.has(_SIZE) or exponent.has(*at_size):
            raise NoRuleError
        if (is_log or not exponent.is_Integer) and work.sign(scale) <= 0:
            raise NoRuleError
        plain *= (_LOG + sympy.log(scale) if is_log else scale) ** exponent
        power += 0 if is_log else exponent
    monomials = sympy.Poly(plain, _SIZE, _LOG).terms()
    work.spend(_MOMENT_COST * sum(1 + k**2 for (_, k), _ in monomials) // 4)
    return [(coefficient, power + n, k) for (n, k), coefficient in reversed(monomials)]
