"""Products of scalars and square roots, written as a paper would write them."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections import defaultdict
from typing import NamedTuple

import sympy
from sympy import Expr, S

from theorykit.means.rules.derivation_state import DerivationState, NoRuleError, OverBudgetError
from theorykit.means.rules.scalars import Polynomial, Scalar, Scalars
from theorykit.means.rules.space import Space

_COLLECTED_LENGTH = 300
_GROUPED_TERMS = 12


class Radical(NamedTuple):
    """√number × ∏ √radicand × ∏ sign(signed). Roots with a rational ratio are the same Radical."""

    number: Expr = S.One
    radicands: frozenset[Polynomial] = frozenset()
    signed: frozenset[Polynomial] = frozenset()


_NO_ROOT = Radical()


def square_root(scalars: Scalars, square: Scalar) -> tuple[Scalar, Radical]:
    """√square as a scalar times a Radical. No allowed parameter makes the square negative."""
    number, factors = scalars.factors(scalars.reduced(square))
    outside, radicands, signed, unsure = scalars.one, [], [], []
    for factor, power in factors.items():
        sign = scalars.work.known_sign(factor.as_expr())
        if sign == -1:
            factor, number = -factor, number * (-1) ** (power % 2)
        if sign is None and power % 2:
            unsure.append(factor)
        elif power % 2:
            radicands.append(factor)
        # Factors of unknown sign share a root, and 1/√(pq) = √(pq)/(pq) needs no sign of theirs.
        if sign is None and (power // 2) % 2:
            signed.append(factor)
        outside *= _raised(scalars, factor, power // 2)
    if unsure:
        radicands.append(math.prod(unsure, start=1 if number > 0 else -1))
        if set(unsure) <= set(signed):
            signed = [factor for factor in signed if factor not in unsure]
            outside *= 1 if number > 0 else -1
    rational, irrational = sympy.sqrt(abs(number)).as_coeff_Mul()
    return outside * scalars.of(rational), Radical(
        irrational, frozenset(radicands), frozenset(signed)
    )


def _raised(scalars: Scalars, factor: Polynomial, power: int) -> Scalar:
    element = scalars.domain.field.raw_new(factor)
    return element**power if power >= 0 else (1 / element) ** -power


def written(scalars: Scalars, x: Scalar, root: Radical = _NO_ROOT, *others: Expr) -> Expr:
    """x × root × others, with x in factors where that is shorter."""
    number, factors = scalars.factors(scalars.reduced(x))
    powers: dict[Polynomial, Expr] = defaultdict(int, factors)
    parts = [root.number, *others]
    roots = {}
    for radicand in root.radicands:
        unit, inner = scalars.factors(_raised(scalars, radicand, 1))
        shared = min((powers[factor] for factor in inner), key=abs)
        for factor in inner:
            powers[factor] -= shared
        number /= unit**shared
        roots[radicand] = shared + S.Half
    parts += [radicand.as_expr() ** power for power, radicand in _shortest(roots)]
    for factor in root.signed:
        base, power = factor.as_expr(), powers[factor]
        absolute = 0 if power == 0 else power if power % 2 else 1 if power > 0 else -1
        powers[factor] -= absolute
        parts.append(abs(base) ** absolute if absolute else sympy.sign(base))
    for power, factor in _shortest({f: power for f, power in powers.items() if power}):
        if factor.LC > 0 > factor.coeff(1) and (
            power % 2 == 0 or number < 0 or scalars.work.known_sign(factor.as_expr()) == -1
        ):
            factor, number = -factor, number * (-1) ** (power % 2)
        parts.append(factor.as_expr() ** power)
    return sympy.Mul(number, *parts)


def _shortest(powers: dict[Polynomial, Expr]) -> list[tuple[Expr, Polynomial]]:
    """Factors of the same power are multiplied out where that saves terms, as in 1 − ρ²."""
    groups = defaultdict(list)
    for factor, power in powers.items():
        groups[power, len(factor) > 1].append(factor)
    chosen = []
    for (power, is_sum), group in groups.items():
        product = functools.reduce(operator.mul, group)
        if is_sum and len(product) < sum(map(len, group)):
            group = [product]
        chosen += [(power, factor) for factor in group]
    return chosen


def over_root(scalars: Scalars, x: Scalar, square: Scalar) -> Expr:
    """x/√square."""
    if not x:
        return S.Zero
    outside, root = square_root(scalars, 1 / square)
    return as_argument(scalars, x * outside, root)


def as_argument(scalars: Scalars, x: Scalar, root: Radical = _NO_ROOT) -> Expr:
    """x × root, written so that SymPy sees the parity of a function at it and at its negative."""
    x = scalars.reduced(x)
    is_negative = scalars.generators and x.numer.LC < 0
    return -written(scalars, -x, root) if is_negative else written(scalars, x, root)


def with_common_factors(value: Expr) -> Expr:
    """Factors that several terms share are taken out, as in (ρ acos(−ρ) + √(1 − ρ²))/(2π)."""
    if isinstance(value, sympy.Piecewise):
        return value.func(*((with_common_factors(case), holds) for case, holds in value.args))
    if value.is_Mul:
        return sympy.Mul(*map(with_common_factors, value.args))
    if not value.is_Add or len(value.args) > _GROUPED_TERMS:
        return value
    factors = {term: set(sympy.Mul.make_args(term.as_coeff_Mul()[1])) for term in value.args}
    best: tuple[int, set[Expr], list[Expr]] = (0, set(), [])
    for factor in (factor for term in value.args for factor in sympy.Mul.make_args(term)):
        group = [term for term in value.args if factor in factors[term]]
        if len(group) > 1 and not factor.is_Symbol:
            common = set.intersection(*(factors[term] for term in group))
            is_worth_it = len(group) == len(value.args) or len(common) > 1
            if is_worth_it and (saving := (len(group) - 1) * len(common)) > best[0]:
                best = saving, common, group
    _, common, group = best
    if not group:
        return value
    inside = (sympy.Mul(*(f for f in sympy.Mul.make_args(t) if f not in common)) for t in group)
    others = sympy.Add(*(term for term in value.args if term not in group))
    return sympy.Mul(*sympy.Add(*inside).primitive(), *common) + with_common_factors(others)


def collected(value: Expr, work: DerivationState) -> Expr:
    """`value` with like terms brought together and common factors cancelled, if that is shorter."""
    if isinstance(value, sympy.Piecewise):
        return value.func(*((collected(case, work), holds) for case, holds in value.args))
    length = sympy.count_ops(value)
    with contextlib.suppress(NoRuleError, OverBudgetError):
        if 0 < length <= _COLLECTED_LENGTH:
            scalars = Scalars([value], Space((), ()), work)
            fraction = scalars.reduced(scalars.of(value))
            terms = (written(scalars, part) for part in _by_irrational_part(scalars, fraction))
            return min(value, sympy.Add(*terms), written(scalars, fraction), key=sympy.count_ops)
    return value


def _by_irrational_part(scalars: Scalars, x: Scalar) -> list[Scalar]:
    """x as a sum of terms that differ in their generators other than parameters."""
    if not scalars.generators:
        return [x]
    groups: dict[tuple[int, ...], Polynomial] = defaultdict(lambda: x.numer.ring.zero)
    for powers, coefficient in x.numer.items():
        pairs = zip(scalars.generators, powers, strict=True)
        groups[tuple(power for g, power in pairs if not g.is_Symbol)][powers] = coefficient
    return [x.new(numerator, x.denom) for numerator in groups.values()]
