"""Orthant probabilities, and the identities between the functions that they are made of."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import sympy
from sympy import Expr, S

from theorykit.formulas.complex_erf import erf_im, erf_re
from theorykit.formulas.special import bvn_cdf, owens_t
from theorykit.means.rules.derivation_state import NoRuleError
from theorykit.means.rules.radicals import over_root
from theorykit.means.rules.scalars import Scalar, Scalars
from theorykit.means.rules.space import connected

# Rational multiples of products of special functions.
Combination = dict[tuple[Expr, ...], Expr]

_FAR = 2


def combination(*terms: tuple[Expr, Expr | Combination]) -> Combination:
    """Σ number × part."""
    total: Combination = defaultdict(int)
    for number, part in terms:
        if not isinstance(part, dict):
            rational, function = part.as_coeff_Mul() if not part.is_Add else (S.One, part)
            part = {() if function == 1 else (function,): rational}
        for functions, coefficient in part.items():
            total[functions] += number * coefficient
    return {functions: number for functions, number in total.items() if number}


def product(first: Combination, second: Combination) -> Combination:
    pairs = itertools.product(first.items(), second.items())
    return combination(*((p * q, {_ordered(f + g): S.One}) for (f, p), (g, q) in pairs))


def _ordered(functions: tuple[Expr, ...]) -> tuple[Expr, ...]:
    return tuple(sympy.ordered(functions)) if len(functions) > 1 else functions


class Orthants:
    """Finds orthant probabilities in a normal form, and remembers other ways to write them."""

    def __init__(self, scalars: Scalars) -> None:
        self.scalars = scalars
        self._quadrants: dict[Expr, tuple[Expr, Expr, Expr]] = {}

    def probability(self, means: Sequence[Scalar], cov: Sequence[Sequence[Scalar]]) -> Combination:
        """P(y > 0) for y ~ N(means, cov)."""
        blocks = (
            connected(len(means), lambda i, j: cov[i][j]) if len(means) > 1 else [[0]] * len(means)
        )
        parts = (
            self._block([means[i] for i in block], [[cov[i][j] for j in block] for i in block])
            for block in blocks
        )
        return functools.reduce(product, parts, {(): S.One})

    def _block(self, means: list[Scalar], cov: list[list[Scalar]]) -> Combination:
        scalars, count = self.scalars, len(means)
        real, imaginary = zip(*map(scalars.real_and_imaginary, means), strict=True)
        if any(imaginary):
            if count > 1:
                raise NoRuleError
            x, y = (over_root(scalars, part[0], 2 * cov[0][0]) for part in (real, imaginary))
            parts = (S.One, erf_re(x, y), sympy.I * erf_im(x, y))
            return combination(*((S.Half, part) for part in parts))
        if count == 1:
            return _cdf(over_root(scalars, real[0], 2 * cov[0][0]))
        pairs = list(itertools.combinations(range(count), 2))
        rhos = [over_root(scalars, cov[i][j], cov[i][i] * cov[j][j]) for i, j in pairs]
        if not any(real) and all(rho == S.Half for rho in rhos):
            # The chance that a given one of count + 1 independent normals is the least.
            return {(): S.One / (count + 1)}
        if not any(real) and count <= 3:
            angles = ((S.Half ** (count - 1), sympy.asin(rho) / sympy.pi) for rho in rhos)
            return combination((S.Half**count, S.One), *angles)
        if count > 2:
            raise NoRuleError
        h, k = (over_root(scalars, real[i], cov[i][i]) for i in range(2))
        if rhos[0] in (1, -1):
            return self._on_a_line(h, k, rhos[0])
        return self._quadrant(h, k, rhos[0], (_tail_side(h), _tail_side(k)))

    def _on_a_line(self, h: Expr, k: Expr, rho: Expr) -> Combination:
        is_above = self.scalars.work.sign(h - rho * k) > 0
        if rho == 1:
            return _normal_cdf(k if is_above else h)
        return combination((1, _normal_cdf(h)), (-1, _normal_cdf(-k))) if is_above else {}

    def _quadrant(self, h: Expr, k: Expr, rho: Expr, sides: tuple[int, int]) -> Combination:
        """Φ₂(h, k, ρ) through the quadrant on these sides of h and k."""
        p, q = sides
        if 0 in (h, k) and (p * q * rho).could_extract_minus_sign():
            p, q = (-p, q) if h == 0 else (p, -q)
        function = bvn_cdf(p * h, q * k, p * q * rho)
        self._quadrants[function] = (p * h, q * k, p * q * rho)
        margins = [(q, _normal_cdf(q * k))] * (p < 0) + [(p, _normal_cdf(p * h))] * (q < 0)
        return combination((p * q, function), *margins, (int(p < 0 and q < 0), S.One))

    def alternatives(self, function: Expr) -> Iterator[Combination]:
        """Other ways to write a function of the normal form."""
        if function in self._quadrants:
            h, k, rho = self._quadrants[function]
            yield from _by_owens_t(h, k, rho)
            for sides in ((-1, 1), (1, -1), (-1, -1)):
                yield self._quadrant(h, k, rho, sides)
        elif isinstance(function, sympy.erf):
            yield combination((1, S.One), (-1, sympy.erfc(function.args[0])))
            yield combination((-1, S.One), (1, 1 + function))
        elif isinstance(angle := function * sympy.pi, sympy.asin):
            for side in (1, -1):
                opposite = sympy.acos(side * angle.args[0]) / sympy.pi
                yield combination((side * S.Half, S.One), (-side, opposite))


def is_far_out(function: Expr) -> bool:
    """Whether `function` is an erf so close to 1 that only its complement keeps the digits."""
    if not (isinstance(function, sympy.erf) and function.is_number):
        return False
    return bool(abs(function.args[0].evalf(5)) > _FAR)


def _cdf(x: Expr) -> Combination:
    """(1 + erf x)/2."""
    return combination((S.Half, S.One), (S.Half, sympy.erf(x)))


def _normal_cdf(x: Expr) -> Combination:
    return _cdf(x / sympy.sqrt(2))


def _tail_side(h: Expr) -> int:
    return 1 if h.could_extract_minus_sign() else -1


def _by_owens_t(h: Expr, k: Expr, rho: Expr) -> Iterator[Combination]:
    """Φ₂ through one T, which has no value at ρ = ±1. So ρ must be a number."""
    if not rho.is_number:
        return
    if 0 in (h, k):
        slope = rho / sympy.sqrt(1 - rho**2)
        yield combination((S.Half, _normal_cdf(h + k)), (1, owens_t(h + k, slope)))
    elif h == k:
        slope = sympy.sqrt((1 - rho) / (1 + rho))
        yield combination((1, _normal_cdf(h)), (-2, owens_t(h, slope)))
