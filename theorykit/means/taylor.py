"""The Taylor series of a smooth mean, from the series of its integrand.

Differentiating E f(√q z) again and again gives formulas of exploding length. Here the integrand is
expanded once, by arithmetic on truncated polynomials, and each term is then averaged.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import sympy
from sympy import QQ, Expr, S

from theorykit.definitions.slopes import is_clearly_nonzero
from theorykit.formulas.calculus import choose_branches
from theorykit.formulas.functions import SWITCHES
from theorykit.formulas.power_series import NoExpansionError
from theorykit.formulas.proximal import SmoothProx, T
from theorykit.formulas.structure import Variables, is_natural_power, singular_arguments
from theorykit.numerics.budget import Budget

# A monomial is packed into one integer. Each factor has a signed field of _BITS bits, which holds
# twice its power, so multiplying monomials is adding integers. The lowest field belongs to the
# offset.
_BITS = 16
_HALF, _MASK = 1 << _BITS - 1, (1 << _BITS) - 1
_MOST_PRODUCTS = 20_000_000
_Polynomial = dict[int, Any]


def _order(monomial: int) -> int:
    return ((monomial + _HALF & _MASK) - _HALF) // 2


def pole_order(expr: Expr, offset: sympy.Symbol) -> int:
    """The highest power of 1/offset that stands outside every function."""
    if expr.is_Add or expr.is_Mul:
        return (max if expr.is_Add else sum)(pole_order(part, offset) for part in expr.args)
    if expr.is_Pow and expr.base == offset and expr.exp.is_Integer:
        return max(-int(expr.exp), 0)
    return pole_order(expr.base, offset) * int(expr.exp) if is_natural_power(expr) else 0


class SeriesRing:
    """Polynomials in the `offset` below the power `end`. Any other factor counts as a variable.

    `inner(node, end)` gives the series of a mean inside the formula. `centres` gathers the points
    about which functions have been expanded.
    """

    def __init__(self, offset: sympy.Symbol, end: int, inner: Callable[[Expr, int], Expr]) -> None:
        self.offset, self.end, self.inner = offset, end, inner
        self.fields: dict[Expr, int] = {offset: 0}
        self.known: dict[Expr, _Polynomial] = {}
        self.centres: set[Expr] = set()
        self.work = Budget(_MOST_PRODUCTS)

    def __call__(self, expr: Expr) -> _Polynomial:
        if expr not in self.known:
            self.known[expr] = self._expanded(expr)
        return self.known[expr]

    def grouped(self, polynomial: _Polynomial, variables: Variables) -> dict[Expr, Expr]:
        """For each product of factors that hold the variables, what multiplies it."""
        groups = defaultdict(list)
        for monomial, number in polynomial.items():
            random, fixed = [S.One], [QQ.to_sympy(number)]
            for base in self.fields:
                twice = (monomial + _HALF & _MASK) - _HALF
                monomial = monomial - twice >> _BITS
                if twice:
                    own = fixed if base.free_symbols.isdisjoint(variables) else random
                    own.append(base ** sympy.Rational(twice, 2))
            groups[sympy.Mul(*random)].append(sympy.Mul(*fixed))
        return {random: sympy.Add(*terms) for random, terms in groups.items()}

    def _expanded(self, expr: Expr) -> _Polynomial:
        if expr.is_Rational:
            return {0: QQ(expr.p, expr.q)} if expr else {}
        if expr.is_Add:
            return _sum(*map(self, expr.args))
        if expr.is_Mul or is_natural_power(expr):
            factors = expr.args if expr.is_Mul else [expr.base] * min(int(expr.exp), _HALF)
            return functools.reduce(self._product, sorted(map(self, factors), key=len))
        base, power = expr.args if expr.is_Pow and (2 * expr.exp).is_Integer else (expr, S.One)
        if expr.free_symbols.isdisjoint((self.offset, T)) or base == self.offset:
            if expr.has(S.NaN, S.ComplexInfinity, S.Infinity, S.NegativeInfinity, S.ImaginaryUnit):
                raise NoExpansionError
            if abs(power) > _HALF // 256 or (base == self.offset and not power.is_Integer):
                raise NoExpansionError
            return {int(2 * power) << _BITS * self.fields.setdefault(base, len(self.fields)): QQ(1)}
        if hasattr(expr, "approximate"):
            return self(self.inner(expr, self.end))
        if isinstance(expr, SmoothProx):
            return self._prox(expr)
        if expr.is_Piecewise or isinstance(expr, SWITCHES):
            if (branch := choose_branches(expr, self._sign)) == expr:
                raise NoExpansionError
            return self(branch)
        if expr.is_Pow and expr.exp.has(self.offset, T):
            return self._composed(sympy.exp, expr.exp * sympy.log(expr.base))
        moving = [x for x in expr.args if x.has(self.offset, T)]
        if len(moving) != 1 or isinstance(expr, sympy.DiracDelta | sympy.hyper):
            raise NoExpansionError
        return self._composed(
            lambda x: expr.func(*(x if y in moving else y for y in expr.args)), *moving
        )

    def _centre(self, expr: Expr) -> tuple[Expr, _Polynomial]:
        """The value at offset 0, and the rest."""
        series = self(expr)
        if any(_order(monomial) < 0 for monomial in series) or pole_order(expr, self.offset):
            raise NoExpansionError
        centre = self.grouped({m: c for m, c in series.items() if not _order(m)}, ()).get(
            S.One, S.Zero
        )
        self.centres.add(centre)
        return centre, {m: c for m, c in series.items() if _order(m)}

    def _sign(self, gap: Expr) -> Expr:
        centre = self._centre(gap)[0]
        if centre.free_symbols or not is_clearly_nonzero(centre):
            raise NoExpansionError
        return centre

    def _composed(self, function: Callable[[Expr], Expr], argument: Expr) -> _Polynomial:
        centre, rest = self._centre(argument)
        x = sympy.Dummy(real=True)
        term, power, total = function(x), self(S.One), self(S.Zero)
        if not all(is_clearly_nonzero(g.xreplace({x: centre})) for g in singular_arguments(term)):
            raise NoExpansionError
        for order in range(1, self.end + 1):
            total = _sum(total, self._product(self(term.xreplace({x: centre})), power))
            if not (power := self._product(power, rest)):
                break
            term = sympy.expand_mul(term.diff(x) / order)
        return total

    def _prox(self, prox: SmoothProx) -> _Polynomial:
        """Each step of Newton's method with a fixed slope gains one power of the offset."""
        if T in prox.free_symbols:
            raise NoExpansionError
        w, V, *values = prox.args
        root = prox.func(*(self._centre(x)[0] for x in prox.args))
        slope, curvature = (prox.filled(x, tuple(values)) for x in prox.slopes())
        steepness = (1 + V * curvature).xreplace({self.offset: S.Zero, T: root})
        if not all(
            is_clearly_nonzero(g.xreplace({self.offset: S.Zero})) for g in prox.singular_arguments()
        ):
            raise NoExpansionError
        t, end, known = self(root), self.end, self.known
        for self.end in range(2, end + 1):
            self.known = {T: t}
            residual = {
                m: c for m, c in self(T + V * slope - w).items() if _order(m) == self.end - 1
            }
            t = _sum(t, self._product(residual, self(-1 / steepness)))
        self.end, self.known = end, known
        return t

    def _product(self, left: _Polynomial, right: _Polynomial) -> _Polynomial:
        result: _Polynomial = defaultdict(int)
        rising = sorted((_order(m), m, c) for m, c in right.items())
        if not self.work.allows(len(left) * len(right)):
            raise NoExpansionError
        for monomial, number in left.items():
            room = self.end - _order(monomial)
            for order, other, factor in rising:
                if order >= room:
                    break
                result[monomial + other] += number * factor
        return {m: c for m, c in result.items() if c}


def _sum(*terms: _Polynomial) -> _Polynomial:
    result: _Polynomial = defaultdict(int)
    for term in terms:
        for monomial, number in term.items():
            result[monomial] += number
    return {m: c for m, c in result.items() if c}
