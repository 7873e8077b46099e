"""Arrays of high-precision numbers that carry their rounding errors.

One mpmath operation costs far more in Python overhead than in arithmetic. Here the mantissas are
Python integers in one NumPy array, so that overhead is paid once for all the nodes of a rule.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from mpmath import libmp
from numpy.typing import ArrayLike

from theorykit.caching import cached
from theorykit.formulas.number_types import Array, Context, Number, RawNumber

# The exponents are also stored as floats, which must hold them exactly.
_LARGEST_EXPONENT = 2**48
_ZERO_EXPONENT = -(2**52)
# Errors are propagated to first order only while they are this many bits below their scale.
LINEAR_BITS = 6
_GUARD_BITS = 12
_TABLE_BITS = 6
_TABLES = 4
_REDUCED_BITS = _TABLES * _TABLE_BITS
_BIT_LENGTH: Callable[[Array], Array] = np.frompyfunc(int.bit_length, 1, 1)
_Index = Array | slice | tuple[slice | None, ...]


def log_size(x: Number) -> float:
    """log2|x|, rounded up."""
    _, mantissa, exponent, bits = x._mpf_
    if not mantissa:
        return math.inf if exponent else -math.inf
    return max(min(exponent + bits, _LARGEST_EXPONENT), -_LARGEST_EXPONENT)


def log_sum(logs: ArrayLike) -> float:
    """log2 of the sum of the numbers with these log2."""
    return float(np.logaddexp2.reduce(logs, axis=None, initial=-math.inf))


@dataclass(frozen=True, eq=False)
class Vector:
    """mantissas·2^exponents ± 2^errors, where each mantissa is 0 or has `bits` bits.

    A number that the precision does not give has an infinite error. Shapes broadcast.
    """

    mantissas: Array
    exponents: Array
    errors: Array
    bits: int

    @classmethod
    def rounded(
        cls, mantissas: Array, exponents: Array | int, errors: Array | float, bits: int
    ) -> Vector:
        """From integers of any length."""
        excess = _BIT_LENGTH(mantissas).astype(np.int64) - bits
        exponents, least = exponents + excess, int(excess.min())
        dropped = exponents if least > 0 else np.where(excess > 0, exponents, -math.inf)
        errors = np.logaddexp2(errors, dropped)
        errors[np.isnan(errors)] = math.inf
        mantissas = mantissas >> excess if least >= 0 else mantissas << -least >> excess - least
        if least > -bits and np.abs(exponents).max() <= _LARGEST_EXPONENT - 2 * bits:
            return cls(mantissas, exponents, errors, bits)
        is_zero = excess == -bits
        exponents = np.where(is_zero, _ZERO_EXPONENT, exponents)
        errors[exponents > _LARGEST_EXPONENT - 2 * bits] = math.inf
        limited = np.where(
            is_zero, exponents, exponents.clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT)
        )
        # A number that underflows has been rounded up, so all of it counts as error.
        errors = np.where(limited > exponents, np.maximum(errors, limited + bits), errors)
        return cls(mantissas, limited, errors, bits)

    @classmethod
    def of(cls, numbers: Sequence[Number], bits: int, errors: Array | float = -math.inf) -> Vector:
        """From finite mpmath numbers."""
        raw = [x._mpf_ for x in numbers]
        mantissas = np.array([-int(m) if sign else int(m) for sign, m, _, _ in raw], dtype=object)
        limit = 2 * _LARGEST_EXPONENT
        exponents = np.array([max(min(e, limit), -limit) for _, _, e, _ in raw], dtype=np.int64)
        return cls.rounded(mantissas, exponents, errors, bits)

    @classmethod
    def from_floats(cls, numbers: ArrayLike, bits: int) -> Vector:
        """From finite floats, exactly."""
        fractions, exponents = np.frexp(np.atleast_1d(numbers).astype(float))
        mantissas = (fractions * 2.0**53).astype(np.int64).astype(object)
        return cls.rounded(mantissas, exponents.astype(np.int64) - 53, -math.inf, bits)

    @classmethod
    def multiples(cls, indices: Sequence[int], step: float, bits: int) -> Vector:
        """Whole multiples of a float, exactly."""
        numerator, denominator = step.as_integer_ratio()
        mantissas = np.array(indices, dtype=object) * numerator
        return cls.rounded(mantissas, 1 - denominator.bit_length(), -math.inf, bits)

    @classmethod
    def products(cls, start: Vector, count: int, bits: int) -> Vector:
        """a·b^k·c^(k(k − 1)/2) for k < count, from a `start` (a, b, c) with bits to spare."""
        (value, ratio, factor), (exponent, rise, bend) = start.mantissas, start.exponents.tolist()
        mantissas, exponents, width = [], [], start.bits
        for _ in range(count):
            mantissas.append(value)
            exponents.append(exponent)
            value *= ratio
            ratio *= factor
            shift, ratio_shift = value.bit_length() - width, ratio.bit_length() - width
            value >>= shift
            ratio >>= ratio_shift
            exponent += rise + shift
            rise += bend + ratio_shift
        units = np.array(exponents) + width - bits
        return cls(np.array(mantissas, dtype=object) >> width - bits, units, units + 1.0, bits)

    def numbers(self, ctx: Context) -> list[Number]:
        """As numbers of `ctx`, without rounding."""
        pairs = zip(self.mantissas.ravel(), self.exponents.ravel().tolist(), strict=True)
        return [ctx.make_mpf(libmp.from_man_exp(m, e)) for m, e in pairs]

    def floats(self) -> Array:
        leading = (self.mantissas >> self.bits - 60).astype(float)
        return np.ldexp(leading, (self.exponents + self.bits - 60).clip(-4_000, 4_000))

    def _each(self, function: Callable[[Array], Array]) -> Vector:
        return Vector(
            function(self.mantissas), function(self.exponents), function(self.errors), self.bits
        )

    def reshaped(self, shape: int | tuple[int, ...]) -> Vector:
        return self._each(lambda field: field.reshape(shape))

    def broadcast(self, shape: tuple[int, ...]) -> Vector:
        return self._each(lambda field: np.broadcast_to(field, shape))

    def where(self, condition: Array | bool, other: Vector) -> Vector:
        """These numbers where the condition holds, and the others elsewhere."""
        return Vector(
            np.where(condition, self.mantissas, other.mantissas),
            np.where(condition, self.exponents, other.exponents),
            np.where(condition, self.errors, other.errors),
            self.bits,
        )

    def summed(self, axis: int) -> Vector:
        """The sums along an axis, which is kept with length 1."""
        units = self.exponents.max(axis, keepdims=True)
        totals = (self.mantissas >> units - self.exponents).sum(axis, keepdims=True)
        errors = np.logaddexp2.reduce(self.errors, axis, keepdims=True)
        rounding = units + math.log2(self.mantissas.shape[axis])
        return Vector.rounded(totals, units, np.logaddexp2(errors, rounding), self.bits)

    @functools.cached_property
    def sizes(self) -> Array:
        """log2 of each size, rounded up."""
        return np.where(self.exponents == _ZERO_EXPONENT, -math.inf, self.exponents + self.bits)

    def __len__(self) -> int:
        return len(self.mantissas)

    def __getitem__(self, index: _Index) -> Vector:
        return Vector(self.mantissas[index], self.exponents[index], self.errors[index], self.bits)

    def exact(self, bits: int) -> Vector:
        """The same numbers with at least as many bits, taken to have no error."""
        return Vector.rounded(self.mantissas, self.exponents, -math.inf, bits)

    def updated(self, index: _Index, other: Vector) -> Vector:
        """With the entries at `index` replaced by those of `other`."""
        other = Vector.rounded(other.mantissas, other.exponents, other.errors, self.bits)
        fields = self.mantissas.copy(), self.exponents.copy(), self.errors.copy()
        fields[0][index], fields[1][index] = other.mantissas, other.exponents
        fields[2][index] = other.errors
        return Vector(*fields, self.bits)

    def fixed(self, unit: int) -> Array:
        """The numbers as whole multiples of 2^unit, rounded down."""
        extra = max(int(self.exponents.max()) - unit, 0)
        return (self.mantissas << extra) >> (unit + extra - self.exponents)

    def total(self, ctx: Context) -> tuple[Number, float]:
        """The sum of all entries, and log2 of its error."""
        unit = int(self.exponents.max())
        rounding = unit + math.log2(self.mantissas.size) if unit > _ZERO_EXPONENT else -math.inf
        value = ctx.make_mpf(libmp.from_man_exp(int(self.fixed(unit).sum()), unit))
        return value, log_sum([log_sum(self.errors), rounding])

    def times_sign(self, signs: Array | int) -> Vector:
        return Vector(self.mantissas * signs, self.exponents, self.errors, self.bits)

    def doubled(self, times: int = 1) -> Vector:
        exponents = np.where(self.sizes > -math.inf, self.exponents + times, _ZERO_EXPONENT)
        return Vector(self.mantissas, exponents, self.errors + times, self.bits)

    def __neg__(self) -> Vector:
        return self.times_sign(-1)

    def _lifted(self, other: Vector | int) -> Vector:
        return other if isinstance(other, Vector) else Vector.multiples([other], 1.0, self.bits)

    def __add__(self, addend: Vector | int) -> Vector:
        other = self._lifted(addend)
        top = np.maximum(self.exponents, other.exponents)
        total = (self.mantissas >> top - self.exponents) + (
            other.mantissas >> top - other.exponents
        )
        dropped = np.where(np.minimum(self.sizes, other.sizes) > -math.inf, top, -math.inf)
        errors = np.logaddexp2(np.logaddexp2(self.errors, other.errors), dropped + 1)
        return Vector.rounded(total, top, errors, self.bits)

    def __mul__(self, other: Vector) -> Vector:
        with np.errstate(invalid="ignore"):
            moved = self.errors + np.logaddexp2(other.sizes, other.errors)
            errors = np.logaddexp2(moved, other.errors + self.sizes)
            exponents = self.exponents + other.exponents
            return Vector.rounded(self.mantissas * other.mantissas, exponents, errors, self.bits)

    def __pow__(self, degree: int) -> Vector:
        if degree < 0:
            return self._reciprocal() ** -degree
        if degree == 1:
            return self
        half = (self * self) ** (degree // 2)
        return half * self if degree % 2 else half

    def _reciprocal(self) -> Vector:
        usable = self.errors < self.sizes - LINEAR_BITS
        quotients = (4 << 2 * self.bits) // np.where(usable, self.mantissas, 1)
        exponents = np.where(usable, -self.exponents, 0) - 2 * self.bits - 2
        errors = np.where(usable, self.errors - 2 * (self.exponents + self.bits) + 2.1, math.inf)
        return Vector.rounded(quotients, exponents, errors, self.bits)

    def exp(self) -> Vector:
        """2^k times a product of table entries times a short Taylor series."""
        usable = (self.errors < -LINEAR_BITS) & (self.sizes < 46)
        point = self.bits + _GUARD_BITS
        exponents = np.where(usable, self.exponents, _ZERO_EXPONENT)
        x = Vector(self.mantissas, exponents, self.errors, self.bits).fixed(-point - 48)
        log_2 = _log_2(point + 48)
        powers, x = (x // log_2).astype(np.int64), x % log_2 >> 48
        head = (x >> point - _REDUCED_BITS).astype(np.int64)
        x &= (1 << point - _REDUCED_BITS) - 1
        coefficients = _exponential_series(point)
        series = coefficients[-1]
        for coefficient in coefficients[-2::-1]:
            series = (series * x >> point) + coefficient
        errors = np.where(usable, np.logaddexp2(self.errors, -self.bits) + powers + 1.1, math.inf)
        return Vector.rounded(_times_exp(series, head, point), powers - point, errors, self.bits)

    def log(self) -> Vector:
        """A float64 estimate of the logarithm, corrected by a short series for artanh."""
        usable = (self.errors < self.sizes - LINEAR_BITS) & (self.mantissas > 0)
        point = self.bits + _GUARD_BITS
        x = np.where(usable, self.mantissas, 1 << self.bits - 1) << _GUARD_BITS
        head = (-np.log((x >> point - 60).astype(float) / 2.0**60) * 2**_REDUCED_BITS).astype(int)
        x = _times_exp(x, head, point)
        ratio = (x - (1 << point) << point) // (x + (1 << point))
        square, series = ratio * ratio >> point, 0
        for odd in range(point // _REDUCED_BITS | 1, 0, -2):
            series = (series * square >> point) + (2 << point) // odd
        powers = np.where(usable, self.exponents + self.bits, 0)
        whole = powers.astype(object) * _log_2(point + 48) >> 48
        total = (series * ratio >> point) - (head.astype(object) << point - _REDUCED_BITS) + whole
        errors = np.where(usable, np.logaddexp2(self.errors - powers + 1.1, -self.bits), math.inf)
        return Vector.rounded(total, -point, errors, self.bits)


def _fixed(raw: RawNumber, point: int) -> int:
    """A raw mpmath number in fixed point, with `point` bits after the point."""
    return int(libmp.to_int(libmp.mpf_shift(raw, point)))


@cached(64)
def _log_2(point: int) -> int:
    return _fixed(libmp.mpf_log(libmp.from_int(2), point + 8), point)


def _times_exp(x: Array | int, head: Array, point: int) -> Array:
    """x·exp(head / 2^_REDUCED_BITS), in fixed point."""
    for place, table in enumerate(_exponential_tables(point)):
        x = x * table[head >> place * _TABLE_BITS & (1 << _TABLE_BITS) - 1] >> point
    return np.asarray(x)


@cached(64)
def _exponential_tables(point: int) -> list[Array]:
    fine, tables = point + 2 * _TABLE_BITS, []
    for place in range(_TABLES):
        step = libmp.from_man_exp(1, place * _TABLE_BITS - _REDUCED_BITS)
        factor = _fixed(libmp.mpf_exp(step, fine + 4), fine)
        factors = itertools.repeat(factor, (1 << _TABLE_BITS) - 1)
        powers = itertools.accumulate(factors, lambda a, b: a * b >> fine, initial=1 << fine)
        tables.append(np.array(list(powers), dtype=object) >> fine - point)
    return tables


@cached(64)
def _exponential_series(point: int) -> list[int]:
    coefficients = [1 << point]
    while coefficients[-1] >> _REDUCED_BITS * (len(coefficients) - 1):
        coefficients.append(coefficients[-1] // len(coefficients))
    return coefficients[:-1]
