"""Rational functions of z² without real poles, by partial fractions."""

from __future__ import annotations

from collections import defaultdict

import sympy
from sympy import Expr, pi, sqrt

from theorykit.means.rules.derivation_state import Conditions, DerivationState, NoRuleError
from theorykit.means.rules.powers import centred_precision
from theorykit.means.rules.space import Space
from theorykit.means.rules.terms import Terms

_FRACTION_COST = 1_000
_SQUARE = sympy.Dummy("y")


def rational_mean(terms: Terms, space: Space, work: DerivationState) -> Expr:
    """The mean of terms polynomial × exp(a z²) / ∏ (z² + c)^k."""
    (z,) = space.variables
    parts: dict[Expr, Expr] = defaultdict(int)
    conditions = Conditions(work)
    for shape, polynomial in terms.items():
        if shape.region or shape.gates or not shape.rest.is_rational_function(z):
            raise NoRuleError
        precision, slope, constant = centred_precision(shape.exponent, space)
        if slope != 0 or shape.exponent.has(sympy.I):
            raise NoRuleError
        numerator, denominator = (polynomial * shape.rest).as_numer_denom()
        size = space.degree(numerator) + space.degree(denominator) ** 2
        work.spend(int(_FRACTION_COST * size * len(denominator.free_symbols) ** 2))
        top, bottom = sympy.Poly(numerator, z), sympy.Poly(denominator, z)
        if any(power % 2 for (power,) in bottom.monoms()):
            raise NoRuleError
        poles = [f.monic() for f, _ in sympy.Poly(_even_part(bottom), _SQUARE).factor_list()[1]]
        if any(pole.degree() > 1 for pole in poles):
            raise NoRuleError
        # Without the Gaussian's decay the rational function must provide its own.
        is_flat = precision == 0 and top.degree() <= bottom.degree() - 2
        conditions.require_positive(*(pole.TC() for pole in poles), *[precision] * (not is_flat))
        scale = sympy.exp(constant) / sqrt(2 * pi * space.covariance[0][0])
        for fraction in sympy.Add.make_args(
            sympy.apart(_even_part(top) / _even_part(bottom), _SQUARE)
        ):
            for function, coefficient in _integral(fraction, precision).items():
                parts[scale * function] += coefficient
    return conditions.guarded(sympy.Add(*(sympy.factor(c) * f for f, c in parts.items())))


def _even_part(polynomial: sympy.Poly) -> Expr:
    return sympy.Add(*(c * _SQUARE ** (n // 2) for (n,), c in polynomial.terms() if n % 2 == 0))


def _integral(fraction: Expr, p: Expr) -> dict[Expr, Expr]:
    """∫ fraction(z²) exp(−p z²/2) dz, as rational multiples of functions."""
    coefficient, power = fraction.as_independent(_SQUARE, as_Add=False)
    base, exponent = power.as_base_exp() if power != 1 else (_SQUARE, 0)
    if exponent >= 0:
        moment = sympy.factorial2(2 * exponent - 1) / p ** (exponent + 1) if coefficient != 0 else 0
        return {sqrt(2 * pi * p): coefficient * moment}
    lead, constant = sympy.Poly(base, _SQUARE).all_coeffs()
    c = constant / lead
    # J_k = ∫ exp(−p z²/2)/(z² + c)^k dz. Integration by parts links three of them.
    before, current = sympy.Matrix([1, 0]), sympy.Matrix([0, 1])
    for k in range(1, -exponent):
        following = ((2 * k - 1 - p * c) * current + before) / (2 * k * c)
        before, current = p * current, following.applyfunc(sympy.cancel)
    voigt = pi * sympy.exp(p * c / 2) * sympy.erfc(sqrt(p * c / 2)) / sqrt(c)
    flat, peaked = coefficient * lead**exponent * current
    return {sqrt(2 * pi * p): flat, voigt: peaked}
