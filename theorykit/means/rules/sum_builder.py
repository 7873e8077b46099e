"""A closed form while it is being summed, and the choice of its shortest spelling."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import sympy
from sympy import Expr, I, S

from theorykit.means.rules.orthants import Combination, Orthants, is_far_out, product
from theorykit.means.rules.radicals import Radical, as_argument, square_root, written
from theorykit.means.rules.scalars import Scalar, Scalars


class Weight(NamedTuple):
    """exp(exponent) / √(variance (2π)^densities): a product of tilts and normal densities."""

    exponent: Scalar
    variance: Scalar
    densities: int = 0


class _Kind(NamedTuple):
    """The part of a term that is not rational. Terms of one kind add up."""

    root: Radical
    exponent: Scalar
    factor: Expr
    functions: tuple[Expr, ...] = ()


_Sum = dict[_Kind, Scalar]


class SumBuilder:
    """A sum of scalar × Weight × special functions."""

    def __init__(self, scalars: Scalars, orthants: Orthants) -> None:
        self.scalars, self.orthants = scalars, orthants
        self._terms: _Sum = {}

    def add(self, coefficient: Scalar, weight: Weight, probability: Combination) -> None:
        scalars = self.scalars
        growth, phase = scalars.real_and_imaginary(weight.exponent)
        variance, twist = scalars.real_and_imaginary(weight.variance)
        angle = as_argument(scalars, phase) if phase else S.Zero
        factor = sympy.pi ** sympy.Rational(-weight.densities, 2)
        if twist:
            factor /= sympy.root(written(scalars, variance**2 + twist**2), 4)
            angle -= self._argument(variance, twist) / 2
            variance = scalars.one
        outside, root = square_root(scalars, 1 / (variance * 2**weight.densities))
        waves = [S.One] if angle == 0 else [sympy.cos(angle), I * sympy.sin(angle)]
        for wave in waves:
            for functions, number in probability.items():
                # The units ±1 and ±i go to the coefficient, where conjugate terms cancel.
                unit, (plain, *rest) = _units_apart([wave, *functions])
                kind = _Kind(root, growth, factor * plain, tuple(rest))
                _add(self._terms, kind, coefficient * outside * scalars.of(number * unit))

    def _argument(self, real: Scalar, imaginary: Scalar) -> Expr:
        """The argument of a complex number, written so that its conjugate's is plainly minus it."""
        x, y = written(self.scalars, real), as_argument(self.scalars, imaginary)
        if self.scalars.work.known_sign(x) == 1:
            return sympy.atan(as_argument(self.scalars, imaginary / real))
        return -sympy.atan2(-y, x) if y.could_extract_minus_sign() else sympy.atan2(y, x)

    def include(self, other: SumBuilder) -> None:
        for kind, coefficient in other._terms.items():
            _add(self._terms, kind, coefficient)

    def written(self) -> Expr:
        """The sum, with each special function in the spelling that makes it shortest."""
        terms = {kind: self.scalars.reduced(c) for kind, c in self._terms.items()}
        terms = {kind: c for kind, c in terms.items() if c}
        # Quadrants go first, since respelling them brings in error functions.
        for takes_several in (True, False):
            functions = {f for kind in terms for f in kind.functions}
            for function in sympy.ordered(functions) if len(functions) > 1 else functions:
                if (function.is_Function and len(function.args) > 1) == takes_several:
                    terms = self._shortest(terms, function)
        return sympy.Add(*self._with_hyperbolic_pairs(terms))

    def _with_hyperbolic_pairs(self, terms: _Sum) -> Iterator[Expr]:
        """The terms, with exp(x + y) ± exp(x − y) as 2 exp(x) cosh y or sinh y if shorter."""
        scalars, left = self.scalars, dict(terms)
        groups = defaultdict(list)
        for kind in terms:
            if scalars.size(kind.exponent) > 1 and kind.exponent.denom.is_ground:
                groups[kind._replace(exponent=None)].append(kind)
        for one, other in (group for group in groups.values() if len(group) == 2):
            if terms[one] in (terms[other], -terms[other]):
                function = sympy.cosh if terms[one] == terms[other] else sympy.sinh
                factor = one.factor * function(
                    written(scalars, (one.exponent - other.exponent) / 2)
                )
                middle = one._replace(exponent=(one.exponent + other.exponent) / 2, factor=factor)
                paired = self._term(middle, 2 * terms[one])
                apart = self._term(one, left.pop(one)) + self._term(other, left.pop(other))
                yield min(paired, apart, key=sympy.count_ops)
        yield from itertools.starmap(self._term, left.items())

    def _shortest(self, terms: _Sum, function: Expr) -> _Sum:
        spellings = [
            self._respelled(terms, function, other)
            for other in self.orthants.alternatives(function)
        ]
        if is_far_out(function):
            return spellings[0]
        return min([terms, *spellings], key=lambda s: sum(map(self.scalars.size, s.values())))

    def _respelled(self, terms: _Sum, function: Expr, spelling: Combination) -> _Sum:
        self.scalars.work.spend(10 * len(terms))
        result: _Sum = {}
        for kind, coefficient in terms.items():
            if function not in kind.functions:
                _add(result, kind, coefficient)
                continue
            replaced = {tuple(f for f in kind.functions if f != function): S.One}
            for _ in range(kind.functions.count(function)):
                replaced = product(replaced, spelling)
            for functions, number in replaced.items():
                _add(
                    result,
                    kind._replace(functions=functions),
                    coefficient * self.scalars.of(number),
                )
        return result

    def _term(self, kind: _Kind, coefficient: Scalar) -> Expr:
        growth = sympy.exp(written(self.scalars, kind.exponent)) if kind.exponent else S.One
        return written(self.scalars, coefficient, kind.root, growth, kind.factor, *kind.functions)


def _add(terms: _Sum, kind: _Kind, coefficient: Scalar) -> None:
    if total := terms[kind] + coefficient if kind in terms else coefficient:
        terms[kind] = total
    else:
        terms.pop(kind, None)


def _units_apart(factors: Iterable[Expr]) -> tuple[Expr, list[Expr]]:
    unit, plain = S.One, []
    for factor in factors:
        number, factor = factor.as_coeff_Mul()
        if I in sympy.Mul.make_args(factor):
            number, factor = number * I, factor / I
        unit *= number
        plain.append(factor)
    return unit, plain
