"""f(x) + g(−x) as one cancelled fraction, in exponentials and in functions of known parity.

Every integrand without a closed form passes through here, so no SymPy expression is built
until the fraction is known to be elementary.
"""

from __future__ import annotations

import functools
import math
import operator
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import sympy
from sympy import Expr, S
from sympy.polys.fields import FracField

from theorykit.means.rules.derivation_state import DerivationState, NoRuleError
from theorykit.means.rules.space import Space
from theorykit.means.rules.terms import hard_parts

# An exponent, as the rational multiple of each monomial in it.
Rates = dict[Expr, Fraction]

_MOST_RATES = 64
_MOST_MONOMIALS = 10**6
# Past this many terms below the line, a sum is better taken term by term.
_LONGEST_COMMON_DENOMINATOR = 64
_OF_EXPONENTIAL = {
    sympy.exp: lambda t: t,
    sympy.cosh: lambda t: (t**2 + 1) / (2 * t),
    sympy.sinh: lambda t: (t**2 - 1) / (2 * t),
    sympy.sech: lambda t: 2 * t / (t**2 + 1),
    sympy.tanh: lambda t: (t**2 - 1) / (t**2 + 1),
}


def elementary_mirror_sum(here: Expr, there: Expr, space: Space, work: DerivationState) -> Expr:
    """here(x) + there(−x), or NoRuleError if a hard part is left in it."""
    algebra = _Algebra([here, there], space, work)
    try:
        return algebra.elementary(algebra.mirror_sum(here, there))
    except ZeroDivisionError as error:
        raise NoRuleError from error


def _is_arithmetic(expr: Expr) -> bool:
    return bool(expr.is_Add or expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer))


def _rates(exponent: Expr) -> Rates:
    is_nested = any(term.has(sympy.Add) for term in sympy.Add.make_args(exponent))
    terms = sympy.Add.make_args(sympy.expand(exponent) if is_nested else exponent)
    return {m: Fraction(rate.p, rate.q) for rate, m in (t.as_coeff_Mul() for t in terms) if rate}


class _Algebra:
    """The field of the functions in some expressions, each under the key that names it.

    Keys are ("exp", monomial), ("log", balanced sum) and ("same", function of known parity).
    """

    def __init__(self, exprs: list[Expr], space: Space, work: DerivationState) -> None:
        self.space, self.work = space, work
        self._rates: dict[Expr, list[Fraction]] = defaultdict(list)
        keys = list(dict.fromkeys(key for expr in exprs for key in self._keys(expr)))
        self._units = {m: _common_measure(rates) for m, rates in self._rates.items()}
        self._field = FracField(f"x:{len(keys) + 1}", sympy.ZZ)
        self._generators = dict(zip(keys, self._field.gens, strict=False))

    def _keys(self, expr: Expr) -> Iterator[tuple[str, Any]]:
        if _is_arithmetic(expr):
            for part in expr.args:
                yield from self._keys(part)
        elif self._is_exponential(expr):
            for monomial, rate in _rates(expr.args[0]).items():
                self._rates[monomial].append(rate)
                yield "exp", monomial
        elif terms := self._log_terms(expr):
            for side in (1, -1):
                centre, balanced = self._balanced(terms, side)
                yield "log", balanced
            for monomial in centre:
                yield from self._keys(monomial)
        elif not self.space.parity(expr):
            raise NoRuleError
        elif not expr.is_Rational:
            yield "same", expr

    def _is_exponential(self, expr: Expr) -> bool:
        return type(expr) in _OF_EXPONENTIAL and self.space.degree(expr.args[0]) < math.inf

    def _log_terms(self, expr: Expr) -> list[tuple[Expr, Rates]]:
        """The (c, p) of log Σ c exp(p); none for any other function."""
        if not isinstance(expr, sympy.log) or not self.space.degree(expr):
            return []
        parts = [self.space.separate(t, sympy.Mul) for t in sympy.Add.make_args(expr.args[0])]
        if not all(
            f == 1 or (isinstance(f, sympy.exp) and self._is_exponential(f)) for _, f in parts
        ):
            return []
        return [(c, _rates(S.Zero if f == 1 else f.exp)) for c, f in parts]

    def _at(self, rates: Rates, side: int) -> Rates:
        return {m: rate * self._sign(m, side) for m, rate in rates.items()}

    def _sign(self, expr: Expr, side: int) -> int:
        return 1 if side > 0 else self.space.parity(expr)

    def _balanced(self, terms: list[tuple[Expr, Rates]], side: int) -> tuple[Rates, frozenset[Any]]:
        """The mean exponent of a sum, and the sum without it, which SoftPlus's mirror shares."""
        exponents = [self._at(rates, side) for _, rates in terms]
        centre = {
            m: Fraction(sum(p.get(m, 0) for p in exponents), len(terms))
            for q in exponents
            for m in q
        }
        shifted = (frozenset((m, p.get(m, 0) - centre[m]) for m in centre) for p in exponents)
        return centre, frozenset(zip((c for c, _ in terms), shifted, strict=True))

    def mirror_sum(self, here: Expr, there: Expr) -> Any:
        halves = self.value(here, 1), self.value(there, -1)
        _require_cancellable(*halves)
        return halves[0] + halves[1]

    def value(self, expr: Expr, side: int) -> Any:
        """expr(side × x) in the field."""
        if expr.is_Rational:
            return self._field(expr.p) / expr.q
        if expr.is_Add or expr.is_Mul:
            combine = functools.partial(self._paid, operator.add if expr.is_Add else operator.mul)
            return functools.reduce(combine, (self.value(part, side) for part in expr.args))
        if _is_arithmetic(expr):
            base, power = self.value(expr.base, side), expr.exp.p
            self.work.spend(math.comb(abs(power) + _size(base) - 1, abs(power)) ** 2)
            return base**power if power > 0 else (1 / base) ** -power
        if self._is_exponential(expr):
            t = self._field.one
            for monomial, rate in self._at(_rates(expr.args[0]), side).items():
                t *= self._generators["exp", monomial] ** int(rate / self._units[monomial])
            _require_cancellable(t, t)
            return _OF_EXPONENTIAL[type(expr)](t)
        if terms := self._log_terms(expr):
            centre, balanced = self._balanced(terms, side)
            parts = (self.value(m, 1) * r.numerator / r.denominator for m, r in centre.items())
            return sum(parts, self._generators["log", balanced])
        return self._generators["same", expr] * self._sign(expr, side)

    def _paid(self, combine: Any, x: Any, y: Any) -> Any:
        _require_cancellable(x, y)
        self.work.spend(3 * _size(x) * _size(y))
        result = combine(x, y)
        longest = max(_LONGEST_COMMON_DENOMINATOR, len(x.denom), len(y.denom))
        if combine is operator.add and len(result.denom) > longest:
            raise NoRuleError
        return result

    def elementary(self, fraction: Any) -> Expr:
        meanings = []
        for index, (kind, name) in enumerate(self._generators):
            powers = {monomial[index] for monomial in fraction.denom}
            is_used = powers != {0} or fraction.numer.degree(index) > 0
            if kind == "log" or not is_used:
                is_hard = is_used
            elif kind == "exp":
                is_hard = len(powers) > 1 and self.space.degree(name) > 0
            else:
                is_hard = bool(hard_parts(name, self.space))
            if is_hard:
                raise NoRuleError
            meanings.append((kind, name) if is_used else ("same", S.One))
        units = self._units
        values = (
            sympy.exp(units[name] * name) if kind == "exp" else name for kind, name in meanings
        )
        return fraction.as_expr(*values, S.One)


def _size(fraction: Any) -> int:
    return max(1, len(fraction.numer) + len(fraction.denom) - 1)


def _require_cancellable(x: Any, y: Any) -> None:
    """SymPy's gcd costs as much as if every monomial up to the degrees were there."""
    degrees = [map(max, f.numer.degrees(), f.denom.degrees()) for f in (x, y)]
    if math.prod(1 + a + b for a, b in zip(*degrees, strict=True)) > _MOST_MONOMIALS:
        raise NoRuleError


def _common_measure(rates: list[Fraction]) -> Fraction:
    unit = Fraction(
        math.gcd(*(rate.numerator for rate in rates)),
        math.lcm(*(rate.denominator for rate in rates)),
    )
    if max(map(abs, rates)) > _MOST_RATES * unit:
        raise NoRuleError
    return unit
