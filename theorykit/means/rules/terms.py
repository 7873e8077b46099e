"""An integrand as a sum of terms: polynomial × indicator × exp(quadratic) × Φ's × the rest."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import sympy
from sympy import Expr, I, S

from theorykit.formulas.special import normal_cdf
from theorykit.formulas.structure import is_natural_power
from theorykit.means.rules.derivation_state import DerivationState, NoRuleError
from theorykit.means.rules.regions import EVERYWHERE, KINKS, Region, Splitter, indicator
from theorykit.means.rules.space import Linear, Space

_TERM_COST = 40
# f(x) = p exp(rate x) + q exp(−rate x), as (rate, p, q).
_EXPONENTIAL_PAIRS = {
    sympy.cosh: (S.One, S.Half, S.Half),
    sympy.sinh: (S.One, S.Half, -S.Half),
    sympy.cos: (I, S.Half, S.Half),
    sympy.sin: (I, -I / 2, I / 2),
}


class Gate(NamedTuple):
    """P(form + ε > 0) for a new ε ~ N(0, noise). It is a step if noise is 0, and else a Φ."""

    form: Linear
    noise: Expr


class Shape(NamedTuple):
    """All of a term but its polynomial."""

    region: Region = EVERYWHERE
    gates: tuple[Gate, ...] = ()
    exponent: Expr = S.Zero
    rest: Expr = S.One

    def written(self, space: Space) -> Expr:
        gates = (normal_cdf(space.written(form) / sympy.sqrt(noise)) for form, noise in self.gates)
        inside = indicator(self.region, space)
        return sympy.Mul(inside, *gates, sympy.exp(self.exponent), self.rest)


Terms = dict[Shape, Expr]


def hard_parts(expr: sympy.Basic, space: Space, *, skip: tuple[type, ...] = ()) -> list[Expr]:
    """The outermost parts that would be left in `Shape.rest`, found without expanding."""
    if space.degree(expr) < math.inf or isinstance(expr, skip):
        return []
    is_transparent = expr.is_Add or expr.is_Mul or is_natural_power(expr)
    if is_transparent or isinstance(expr, KINKS) or not isinstance(expr, Expr):
        return [part for argument in expr.args for part in hard_parts(argument, space, skip=skip)]
    if expr.has(*KINKS):
        is_known = isinstance(expr, (sympy.exp, sympy.erf, sympy.erfc, *_EXPONENTIAL_PAIRS))
        return hard_parts(expr.args[0], space, skip=skip) if is_known else [expr]
    return [expr] if _smooth_terms(expr, space) is None else []


class Expander:
    """Multiplies an expression out into Terms. Polynomials stay as they were written."""

    def __init__(self, space: Space, work: DerivationState) -> None:
        self.space, self.work = space, work
        self.splitter = Splitter(space, work)

    def terms(self, expr: Expr) -> Terms:
        if self.space.degree(expr) < math.inf:
            return _total([{Shape(): expr}])
        if expr.is_Add:
            return _total(map(self.terms, expr.args))
        if expr.is_Mul:
            return functools.reduce(self._product, map(self.terms, expr.args))
        if is_natural_power(expr) and not isinstance(expr.base, KINKS):
            return self._power(self.terms(expr.base), int(expr.exp))
        if isinstance(expr, sympy.log) and is_natural_power(inner := expr.args[0]):
            return self.terms(inner.exp * sympy.log(abs(inner.base)))
        if expr.has(*KINKS):
            pieces = self.splitter.pieces(expr)
            if any(formula.has(S.NaN, S.ComplexInfinity, S.Infinity) for _, formula in pieces):
                raise NoRuleError
            if pieces != [(EVERYWHERE, expr)]:
                return _total(self._product({Shape(r): S.One}, self.terms(f)) for r, f in pieces)
        return _smooth_terms(expr, self.space) or {Shape(rest=expr): S.One}

    def _product(self, first: Terms, second: Terms) -> Terms:
        self.work.spend(_TERM_COST * len(first) * len(second))
        products = []
        for one, p in first.items():
            for other, q in second.items():
                if (region := self.splitter.intersection(one.region, other.region)) is not None:
                    gates = tuple(sorted(one.gates + other.gates, key=sympy.default_sort_key))
                    exponent, rest = one.exponent + other.exponent, one.rest * other.rest
                    products.append({Shape(region, gates, exponent, rest): p * q})
        return _total(products)

    def _power(self, terms: Terms, degree: int) -> Terms:
        """By the binomial theorem, which nests the polynomials less than multiplying would."""
        if degree == 0 or not terms:
            return {} if degree else {Shape(): S.One}
        (shape, polynomial), *others = terms.items()

        def first_to(k: int) -> Terms:
            self.work.spend(_TERM_COST + k * len(shape.gates))
            region = shape.region if k else EVERYWHERE
            return {
                Shape(region, shape.gates * k, shape.exponent * k, shape.rest**k): polynomial**k
            }

        if not others:
            return first_to(degree)
        return _total(
            self._product(
                {s: math.comb(degree, k) * p for s, p in first_to(k).items()},
                self._power(dict(others), degree - k),
            )
            for k in range(degree + 1)
        )


def _total(sums: Iterable[Terms]) -> Terms:
    polynomials = defaultdict(list)
    for terms in sums:
        for shape, polynomial in terms.items():
            polynomials[shape].append(polynomial)
    totals = ((shape, sympy.Add(*parts)) for shape, parts in polynomials.items())
    return {shape: polynomial for shape, polynomial in totals if polynomial != 0}


def _smooth_terms(function: Expr, space: Space) -> Terms | None:
    """An exponential, a wave or an error function as Terms; None for any other function."""
    if function.is_Pow and not space.degree(function.base) and function.base.is_positive:
        function = sympy.exp(sympy.log(function.base) * function.exp, evaluate=False)
    argument = function.args[0]
    degree = space.degree(argument)
    if isinstance(function, sympy.exp) and degree <= 2:
        return {Shape(exponent=argument): S.One}
    if type(function) in _EXPONENTIAL_PAIRS and degree <= 2:
        rate, p, q = _EXPONENTIAL_PAIRS[type(function)]
        return {Shape(exponent=rate * argument): p, Shape(exponent=-rate * argument): q}
    if isinstance(function, sympy.erf | sympy.erfc) and degree == 1:
        # Moving constants into the noise keeps the √2 of Φ out of the arithmetic.
        form = space.linear(argument)
        factors = sympy.Mul.make_args(form.lead)
        scale = sympy.Mul(*(f for f in factors if f.is_number and f.is_positive))
        form = Linear(*(_distributed(part, 1 / scale) for part in form))
        shape = Shape(gates=(Gate(form, 1 / (2 * scale**2)),))
        if isinstance(function, sympy.erf):
            return {shape: S(2), Shape(): S.NegativeOne}
        return {shape: S(-2), Shape(): S(2)}
    return None


def _distributed(part: Expr | tuple[Expr, ...], factor: Expr) -> Expr | tuple[Expr, ...]:
    if isinstance(part, tuple):
        return tuple(_distributed(entry, factor) for entry in part)
    return sympy.Add(*(factor * term for term in sympy.Add.make_args(part)))
