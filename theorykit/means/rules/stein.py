"""The mean of polynomial × exp(quadratic) × steps and Φ's of linear forms.

Completing the square absorbs the exponential into the law. Stein's lemma then trades the
polynomial for derivatives of the gates, and the derivative of a gate is a normal density, which
conditions the law and leaves one gate fewer. What remains are orthant probabilities.
"""

from __future__ import annotations

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sympy
from sympy import Expr, I, S, oo
from sympy.polys.matrices import DomainMatrix

from theorykit.display.steps import Step
from theorykit.means.rules.derivation_state import Conditions, DerivationState, NoRuleError
from theorykit.means.rules.orthants import Orthants
from theorykit.means.rules.radicals import written
from theorykit.means.rules.regions import Slab
from theorykit.means.rules.scalars import Polynomial, Scalar, Scalars
from theorykit.means.rules.space import Linear, Space
from theorykit.means.rules.sum_builder import SumBuilder, Weight
from theorykit.means.rules.terms import Gate, Shape, Terms

_SHOWN_TERMS = 9
_DEGREE_SQUARED_A_UNIT = 1_000
_LAW_COST = 100

Vector = Sequence[Scalar]


class _Gate(NamedTuple):
    slopes: tuple[Scalar, ...]
    offset: Scalar
    noise: Scalar


class SteinLaw(NamedTuple):
    """A normal law, which may be singular or have a complex mean."""

    mean: Vector
    covariance: Sequence[Vector]


def stein_decomposition(
    scalars: Scalars, p: Polynomial, law: SteinLaw
) -> tuple[Scalar, list[Polynomial]]:
    """E[p], and polynomials r with E[p g] = E[p] E[g] + Σ Cov(x_i, x_j) E[r_i ∂_j g] for all g."""
    by_degree: dict[int, dict[tuple[int, ...], Scalar]] = defaultdict(dict)
    for powers, coefficient in p.items():
        by_degree[sum(powers)][powers] = coefficient
    remainders = [scalars.ring.zero for _ in law.mean]

    def add(powers: tuple[int, ...], coefficient: Scalar, factor: Scalar) -> None:
        level, term = by_degree[sum(powers)], scalars.times(coefficient, factor)
        level[powers] = scalars.plus(level[powers], term) if powers in level else term

    # The moments of a high degree are long numbers, whose products cost more than one unit each.
    highest = max(by_degree, default=0)
    scalars.work.spend(highest**2 // _DEGREE_SQUARED_A_UNIT)
    for degree in range(highest, 0, -1):
        for powers, coefficient in by_degree[degree].items():
            if not coefficient:
                continue
            i = next(index for index, power in enumerate(powers) if power)
            lower = _lowered(powers, i)
            remainders[i][lower] = coefficient
            if law.mean[i]:
                add(lower, coefficient, law.mean[i])
            for j, power in enumerate(lower):
                if power and law.covariance[i][j]:
                    add(
                        _lowered(lower, j),
                        coefficient,
                        scalars.times(law.covariance[i][j], scalars.ratio(power)),
                    )
    return next(iter(by_degree[0].values()), scalars.zero), remainders


def _lowered(powers: tuple[int, ...], index: int) -> tuple[int, ...]:
    return (*powers[:index], powers[index] - 1, *powers[index + 1 :])


def elementary_mean(terms: Terms, space: Space, work: DerivationState) -> Expr:
    """The mean of terms without a `rest`. Where a term may diverge, the answer says so."""
    scalars = Scalars(_constants(terms, space), space, work)
    orthants = Orthants(scalars)
    total, conditions = SumBuilder(scalars, orthants), Conditions(work)
    with work.assuming():
        for shape, polynomial in terms.items():
            term = _Term(orthants, conditions, shape, polynomial)
            total.include(term.tally)
            if len(terms) <= _SHOWN_TERMS:
                work.note(functools.partial(_explained, term, shape, polynomial))
        value = total.written()
    return conditions.guarded(value, is_positive=lambda: _is_positive(terms))


def _is_positive(terms: Terms) -> bool:
    """Whether the terms are a single positive one, on all of the space."""
    (shape, polynomial), *others = terms.items()
    is_plain = not (others or shape.region or shape.gates or shape.exponent.has(I))
    return is_plain and bool(polynomial.is_nonnegative)


def _constants(terms: Terms, space: Space) -> Iterator[Expr]:
    yield from itertools.chain(*space.covariance, terms.values())
    for shape in terms:
        yield shape.exponent
        for slopes, *ends in shape.region:
            yield from (*slopes, *(end for end in ends if end not in (oo, -oo)))
        for (slopes, offset), noise in shape.gates:
            yield from (*slopes, offset, noise)


def _steps(slab: Slab) -> list[tuple[int, Gate]]:
    """The indicator of a slab as a signed sum of steps."""
    if slab.low == -oo:
        return [(1, Gate(Linear(slab.slopes, -slab.high).scaled(S.NegativeOne), S.Zero))]
    ends = [(1, slab.low)] if slab.high == oo else [(1, slab.low), (-1, slab.high)]
    return [(sign, Gate(Linear(slab.slopes, -end), S.Zero)) for sign, end in ends]


def _explained(term: _Term, shape: Shape, polynomial: Expr) -> Step:
    space = term.scalars.space
    reason = ", ".join(term.rules) or "a constant"
    return Step(reason, space.node(polynomial * shape.written(space)), term.tally.written())


class _Term:
    """The mean of one term, with the rules that it took."""

    def __init__(
        self, orthants: Orthants, conditions: Conditions, shape: Shape, polynomial: Expr
    ) -> None:
        self.scalars = scalars = orthants.scalars
        self.orthants, self.conditions = orthants, conditions
        self.tally = SumBuilder(scalars, orthants)
        self.rules: dict[str, None] = {}
        covariance = [[scalars.of(entry) for entry in row] for row in scalars.space.covariance]
        law, weight = (
            SteinLaw([scalars.zero] * len(covariance), covariance),
            Weight(scalars.zero, scalars.one),
        )
        if shape.exponent != 0:
            law, weight = self._tilted(law, scalars.polynomial(shape.exponent))
            if (shape.region or shape.gates) and scalars.real_and_imaginary(weight.variance)[1]:
                raise NoRuleError
        p = scalars.polynomial(polynomial)
        for choice in itertools.product(*map(_steps, shape.region)):
            gates = Counter(map(self._gate, (*(step for _, step in choice), *shape.gates)))
            self._add(p if sympy.prod(sign for sign, _ in choice) > 0 else -p, gates, law, weight)

    def _gate(self, gate: Gate) -> _Gate:
        of = self.scalars.of
        return _Gate(tuple(map(of, gate.form.slopes)), of(gate.form.offset), of(gate.noise))

    def _dot(self, first: Vector, second: Vector) -> Scalar:
        pairs = zip(first, second, strict=True)
        products = [self.scalars.times(x, y) for x, y in pairs if x and y]
        return functools.reduce(self.scalars.plus, products) if products else self.scalars.zero

    def _tilted(self, law: SteinLaw, exponent: Polynomial) -> tuple[SteinLaw, Weight]:
        """E[exp(exponent) g] = weight × the mean of g under the new law."""
        self.rules["completing the square"] = None
        scalars, variables = self.scalars, self.scalars.ring.gens
        gradient = [exponent.diff(x) for x in variables]
        slopes, covariance, determinant = [g.const() for g in gradient], law.covariance, scalars.one
        if max(map(sum, exponent), default=0) == 2:
            curvature = [[g.coeff(x) for x in variables] for g in gradient]
            covariance, determinant = self._narrowed(covariance, curvature)
        mean = [self._dot(row, slopes) for row in covariance]
        peak = exponent.const() + self._dot(mean, slopes) / 2
        return SteinLaw(mean, covariance), Weight(peak, determinant)

    def _narrowed(
        self, covariance: Sequence[Vector], curvature: Sequence[Vector]
    ) -> tuple[list[Vector], Scalar]:
        """(1 − ΣA)⁻¹ Σ and det(1 − ΣA), for the exponent xᵀAx/2."""
        scalars, size = self.scalars, len(covariance)
        scalars.work.spend(_LAW_COST * size**4)
        real = [[scalars.real_and_imaginary(x)[0] for x in row] for row in curvature]
        sigma, whole, real_part = (
            DomainMatrix([list(row) for row in rows], (size, size), scalars.domain)
            for rows in (covariance, curvature, real)
        )
        is_real = real == list(curvature)
        if not is_real and size > 2:
            raise NoRuleError  # The determinant could wind round 0, and its root change sign.
        identity = DomainMatrix.eye(size, scalars.domain).to_dense()
        # The eigenvalues are real, so a characteristic polynomial's coefficients tell their signs.
        sizes = (written(scalars, c) for c in real_part.charpoly()[1:] if c)
        if any(scalars.work.known_sign(size) != 1 for size in sizes):
            for coefficient in (sigma * real_part - identity).charpoly()[1:]:
                self.conditions.require_positive(written(scalars, coefficient))
        matrix = identity - sigma * whole
        determinant = matrix.det()
        if is_real:
            scalars.assume_positive(determinant)
        return (matrix.inv() * sigma).to_list(), determinant

    def _add(self, p: Polynomial, gates: Counter[_Gate], law: SteinLaw, weight: Weight) -> None:
        """Add weight × E[p × gates] to the tally."""
        scalars = self.scalars
        scalars.work.spend(_LAW_COST * (1 + len(gates)))
        pulls = {g: [self._dot(row, g.slopes) for row in law.covariance] for g in gates}
        means = {g: self._dot(g.slopes, law.mean) + g.offset for g in gates}
        variances = {g: scalars.reduced(self._dot(g.slopes, pulls[g]) + g.noise) for g in gates}
        if fixed := [g for g in gates if not variances[g]]:
            p *= self._fixed_steps([means[g] for g in fixed])
            gates = Counter({g: count for g, count in gates.items() if variances[g]})
        for gate in gates:
            scalars.assume_positive(variances[gate])
        constant, remainders = stein_decomposition(scalars, p, law)
        if any(remainders):
            self.rules["Stein's lemma" if gates else "Gaussian moments"] = None
        if constant:
            self._add_orthant(constant, list(gates.elements()), pulls, means, weight)
        for gate, count in gates.items():
            pull, mean, variance = pulls[gate], means[gate], variances[gate]
            if lower := self._along(remainders, [c * count for c in pull]):
                density = Weight(
                    weight.exponent - mean**2 / (2 * variance),
                    weight.variance * variance,
                    weight.densities + 1,
                )
                self._add(
                    lower, gates - Counter([gate]), _given(law, pull, mean, variance), density
                )

    def _along(self, polynomials: Sequence[Polynomial], direction: Vector) -> Polynomial:
        """Σ direction × polynomial."""
        scalars, total = self.scalars, self.scalars.ring.zero
        for powers in set().union(*polynomials):
            coefficients = [p.get(powers, scalars.zero) for p in polynomials]
            if coefficient := self._dot(coefficients, direction):
                total[powers] = coefficient
        return total

    def _fixed_steps(self, values: list[Scalar]) -> Scalar:
        """The product of steps at arguments that the law has fixed."""
        scalars = self.scalars
        if any(scalars.real_and_imaginary(value)[1] for value in values):
            raise NoRuleError
        signs = [scalars.work.sign(written(scalars, value)) for value in values]
        if signs.count(0) > 1:
            raise NoRuleError  # Where three edges meet, a step is not worth 1/2.
        return scalars.of(sympy.Mul(*(S.Half * (sign + 1) for sign in signs)))

    def _add_orthant(
        self,
        coefficient: Scalar,
        gates: list[_Gate],
        pulls: dict[_Gate, list[Scalar]],
        means: dict[_Gate, Scalar],
        weight: Weight,
    ) -> None:
        if gates:
            self.rules["orthant probability" if len(gates) > 1 else "normal tail"] = None
        self.scalars.work.spend(_LAW_COST * len(gates) ** 2)
        covariance = [[self._dot(g.slopes, pulls[other]) for other in gates] for g in gates]
        for index, gate in enumerate(gates):
            covariance[index][index] += gate.noise
        probability = self.orthants.probability([means[g] for g in gates], covariance)
        self.tally.add(coefficient, weight, probability)


def _given(law: SteinLaw, pull: Vector, mean: Scalar, variance: Scalar) -> SteinLaw:
    """The law given y = 0, for y of this mean and variance, with Cov(x, y) = pull."""
    gains = [c / variance for c in pull]
    return SteinLaw(
        [m - gain * mean for m, gain in zip(law.mean, gains, strict=True)],
        [
            [entry - gain * c for entry, c in zip(row, pull, strict=True)]
            for row, gain in zip(law.covariance, gains, strict=True)
        ],
    )
