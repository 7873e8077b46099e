"""Fast exact arithmetic on the constants of an integrand, and short ways to write the results.

Constants become rational functions of generators: the parameters, and whatever else is not
rational in them. That is many times faster than SymPy's expressions, and always cancelled.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable
from typing import Any

import sympy
from sympy import QQ, ZZ, Expr, I, S
from sympy.polys.fields import FracField
from sympy.polys.rings import PolyRing

from theorykit.formulas.structure import is_natural_power
from theorykit.means.rules.derivation_state import DerivationState, NoRuleError
from theorykit.means.rules.space import Space

# Elements of SymPy's domains and rings, which are untyped.
Scalar = Any
Polynomial = Any
Factors = dict[Polynomial, int]

_FACTORED_TERMS, _FACTORED_DEGREE = 24, 16
_GCD_COST = 4


class Scalars:
    """The field that holds the constants of `exprs`, which are polynomials on `space`."""

    def __init__(self, exprs: Iterable[Expr], space: Space, work: DerivationState) -> None:
        self.space, self.work = space, work
        found: dict[Expr, None] = {}
        for expr in exprs:
            self._find_generators(expr, found)
        self.generators = sorted(found, key=sympy.default_sort_key)
        self.domain = FracField(self.generators, ZZ).to_domain() if found else QQ
        self.zero, self.one = self.domain.zero, self.domain.one
        self.ring = PolyRing(space.variables, self.domain)
        self._known = dict(zip(self.generators, self.domain.gens, strict=True)) if found else {}
        self._squares = {
            index: self.of(square)
            for index, generator in enumerate(self.generators)
            if (square := _square(generator)) is not None
        }
        self._irreducible: list[Polynomial] = []

    def _find_generators(self, expr: Expr, found: dict[Expr, None]) -> None:
        if expr.is_Rational or expr in found or expr in self.space.variables:
            return
        base, power = _as_power(expr)
        if expr.is_Add or expr.is_Mul or power != 1:
            parts = expr.args if power == 1 else [base]
        else:
            found[expr] = None
            parts = [] if (square := _square(expr)) is None else [square]
        for part in parts:
            self._find_generators(part, found)

    def of(self, expr: Expr) -> Scalar:
        """A constant expression as an element of the field."""
        if expr.is_Rational:
            return self.ratio(expr.p, expr.q)
        if expr not in self._known:
            if expr.is_Add or expr.is_Mul:
                combine = self.plus if expr.is_Add else self.times
                value = functools.reduce(combine, map(self.of, expr.args))
            else:
                base, power = _as_power(expr)
                value = self._power(self.of(base), power)
            self._known[expr] = value
        return self._known[expr]

    def ratio(self, numerator: int, denominator: int = 1) -> Scalar:
        """A fraction in lowest terms as an element of the field."""
        if not self.generators:
            return QQ(numerator, denominator)
        field = self.domain.field
        return field.raw_new(field.ring(numerator), field.ring(denominator))

    def size(self, x: Scalar) -> int:
        """The number of monomials that it takes to write x."""
        return len(x.numer) + len(x.denom) - 1 if self.generators else 1

    def times(self, x: Scalar, y: Scalar) -> Scalar:
        """The product, paid for from the budget."""
        if not self.generators:
            self.work.spend(1)
            return x * y
        cost = self.size(x) * self.size(y)
        if x.denom.is_one and y.denom.is_one:
            self.work.spend(2 + cost // 2)
            return x.field.raw_new(x.numer * y.numer)
        self.work.spend(20 + 3 * cost)
        return x * y

    def plus(self, x: Scalar, y: Scalar) -> Scalar:
        """The sum. Polynomials skip the search for a common factor, which takes longest."""
        if self.generators and x.denom.is_one and y.denom.is_one:
            return x.field.raw_new(x.numer + y.numer)
        if self.generators:
            self.work.spend(20 + _GCD_COST * (self.size(x) + self.size(y)) * len(self.generators))
        return x + y

    def _power(self, x: Scalar, degree: int) -> Scalar:
        self.work.spend(math.comb(abs(degree) + self.size(x) - 1, abs(degree)) if x else 0)
        if degree < 0 and not x:
            raise NoRuleError
        return x**degree if degree > 0 else (1 / x) ** -degree

    def polynomial(self, expr: Expr) -> Polynomial:
        """A polynomial in the variables as an element of the ring over the field."""
        if not self.space.degree(expr):
            return self.ring.ground_new(self.of(expr))
        if expr.is_Symbol:
            return self.ring.gens[self.space.variables.index(expr)]
        if is_natural_power(expr):
            return self._polynomial_power(self.polynomial(expr.base), expr.exp.p)
        combine = operator.add if expr.is_Add else self._polynomial_product
        return functools.reduce(combine, map(self.polynomial, expr.args))

    def _polynomial_product(self, p: Polynomial, q: Polynomial) -> Polynomial:
        sizes = [sum(map(self.size, factor.values())) for factor in (p, q)]
        self.work.spend(math.prod(sizes) * 3 if self.generators else math.prod(sizes) // 8)
        return p * q

    def _polynomial_power(self, p: Polynomial, degree: int) -> Polynomial:
        if len(p) > 2:
            return functools.reduce(self._polynomial_product, [p] * degree)
        self.work.spend(math.comb(degree + sum(map(self.size, p.values())), degree) // (degree + 1))
        return p**degree

    def reduced(self, x: Scalar) -> Scalar:
        """x with the squares of roots multiplied out, and with a real denominator."""
        if not self._squares:
            return x
        numerator, denominator = x.numer, x.denom
        if I in self._known and (conjugate := self._conjugate(denominator)) != denominator:
            numerator, denominator = numerator * conjugate, denominator * conjugate
        top, bottom = self._without_squares(numerator), self._without_squares(denominator)
        if not bottom:
            raise NoRuleError
        return top / bottom

    def _conjugate(self, p: Polynomial) -> Polynomial:
        index = self.generators.index(I)
        return p.new({powers: -c if powers[index] % 2 else c for powers, c in p.items()})

    def _without_squares(self, p: Polynomial) -> Scalar:
        field = self.domain.field
        index = next((i for i in self._squares if p.degree(i) > 1), None)
        if index is None:
            return field.raw_new(p)
        root, square = field.gens[index], self._squares[index]
        total = self.zero
        for power in {powers[index] for powers in p}:
            coefficient = field.raw_new(p.coeff_wrt(index, power))
            total += coefficient * square ** (power // 2) * root ** (power % 2)
        return self.reduced(total)

    def real_and_imaginary(self, x: Scalar) -> tuple[Scalar, Scalar]:
        x = self.reduced(x)
        if I not in self._known:
            return x, self.zero
        index = self.generators.index(I)
        return x.new(x.numer.coeff_wrt(index, 0), x.denom), x.new(
            x.numer.coeff_wrt(index, 1), x.denom
        )

    def factors(self, x: Scalar) -> tuple[Expr, Factors]:
        """x as a rational number times powers of polynomials, irreducible unless they are long."""
        if not self.generators:
            return QQ.to_sympy(x), {}
        bottom, below = self._polynomial_factors(x.denom)
        top, above = self._polynomial_factors(x.numer)
        return sympy.Rational(top, bottom), above | {p: -power for p, power in below.items()}

    def assume_positive(self, x: Scalar) -> None:
        """Learn from x ≥ 0 the sign of a factor, if that of all the others is known."""
        number, factors = self.factors(x)
        odd = [factor.as_expr() for factor, power in factors.items() if power % 2]
        signs = {factor: self.work.known_sign(factor) for factor in odd}
        if len(unknown := [factor for factor in odd if signs[factor] is None]) == 1:
            sign = math.prod(filter(None, signs.values()), start=1 if number > 0 else -1)
            self.work.assume(sign * unknown[0])

    def _polynomial_factors(self, p: Polynomial) -> tuple[int, Factors]:
        if not p:
            return 0, {}
        lowest = tuple(map(min, zip(*p, strict=True)))
        factors = {g: power for g, power in zip(p.ring.gens, lowest, strict=True) if power}
        content, p = p.quo_term((lowest, ZZ.one)).primitive()
        for known in self._irreducible:
            while len(p) > 1 and not (division := p.div(known))[1]:
                p, factors[known] = division[0], factors.get(known, 0) + 1
        degree = max(map(sum, p))
        if degree <= 1 or len(p) > _FACTORED_TERMS or degree > _FACTORED_DEGREE:
            unit = 1 if p.LC > 0 else -1
            new = [(p * unit, 1)] if degree else []
        else:
            unit, new = p.factor_list()
        self._irreducible += [factor for factor, _ in new if len(factor) <= _FACTORED_TERMS]
        return int(content * unit), factors | dict(new)


def _as_power(expr: Expr) -> tuple[Expr, int]:
    """`expr` as a whole power of something simpler, which may be a square root."""
    if not (expr.is_Pow or isinstance(expr, sympy.exp)):
        return expr, 1
    base, power = expr.base, expr.exp
    if not power.is_Rational or power.q > 2 or (base is S.Exp1 and abs(power.p) > _FACTORED_DEGREE):
        return expr, 1
    return base if power.q == 1 else sympy.sqrt(base), power.p


def _square(generator: Expr) -> Expr | None:
    if generator is I:
        return S.NegativeOne
    if isinstance(generator, sympy.Abs) and generator.args[0].is_real:
        return generator.args[0] ** 2
    base, power = generator.as_base_exp()
    return base if power is S.Half else None
