"""Arithmetic on pairs of arrays (m, e) that stand for m·exp(e), and so cannot overflow."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from theorykit.formulas.number_types import Array

Pair = tuple[Any, Any]
_SMALL = 1e-100


def _is_plain(x: Pair) -> bool:
    return isinstance(x[1], float) and not x[1]


def plain(x: Pair) -> Array:
    """As floats."""
    return x[0] if _is_plain(x) else np.where(x[0] == 0, 0, x[0] * np.exp(x[1]))


def add(*terms: Pair) -> Pair:
    if all(map(_is_plain, terms)):
        return functools.reduce(operator.add, (m for m, _ in terms)), 0.0
    exponents = [np.where(m == 0, -1e300, e) for m, e in terms]
    top = functools.reduce(np.maximum, exponents)
    return sum(m * np.exp(e - top) for (m, _), e in zip(terms, exponents, strict=True)), top


def multiply(*factors: Pair) -> Pair:
    mantissas, exponents = zip(*factors, strict=True)
    return functools.reduce(operator.mul, mantissas), functools.reduce(operator.add, exponents)


def _power(base: Pair, exponent: Pair) -> Pair:
    power = plain(exponent)
    if not np.ndim(power) and not power:
        return np.ones_like(base[0]), 0.0
    return np.sign(base[0]) ** power, power * (np.log(np.abs(base[0]) + (base[0] == 0)) + base[1])


def integer_power(function: Callable[[Array], Array], degree: int, x: Pair) -> Pair:
    """By multiplying the mantissa with `function`, unless that leaves the range of floats."""
    m, e = function(x[0]), x[1] * degree
    is_lost = ((abs(m) < _SMALL) | (abs(m) > 1 / _SMALL)) & (x[0] != 0)
    if not np.any(is_lost):
        return m, e
    sign, exponent = _power(x, (float(degree), 0.0))
    return np.where(is_lost, sign, m), np.where(is_lost, exponent, e)


def _gamma(x: Array) -> Pair:
    from scipy.special import gammaln, gammasgn

    return np.where(gammasgn(x) < 0, -1.0, 1.0), gammaln(x)


def _binomial(n: Pair, k: Pair) -> Pair:
    above, first, second = map(_gamma, (plain(n) + 1, plain(k) + 1, plain(n) - plain(k) + 1))
    return above[0] * first[0] * second[0], above[1] - first[1] - second[1]


def _hyperbolic(x: Pair, *, is_odd: bool) -> Pair:
    size = np.abs(value := plain(x))
    decay = np.expm1(-2 * size) / 2
    return -np.sign(value) * decay if is_odd else 1 + decay, size


def _log1p(x: Pair) -> Pair:
    m, e = add((1.0, 0.0), x)
    return np.where(e > 0, np.log(m) + e, np.log1p(plain(x))), 0.0


def _tail(x: Pair, *, is_scaled: bool) -> Pair:
    """erfc, or exp(x²) erfc(x)."""
    from scipy.special import erfc, erfcx

    value = plain(x)
    is_above = value > 0
    mantissa = np.where(is_above, erfcx(abs(value)), erfc(value))
    return mantissa, value**2 * (float(is_scaled) - is_above)


# The rules for pairs. RULES is keyed by the NumPy function, and BY_NAME by the SymPy name.
RULES: dict[object, Callable[..., Pair]] = {
    np.exp: lambda x: (np.float64(1), plain(x)),
    np.log: lambda x: (np.log(x[0]) + x[1], 0.0),
    np.log1p: _log1p,
    np.power: _power,
    np.sign: lambda x: (np.sign(x[0]), 0.0),
    np.abs: lambda x: (np.abs(x[0]), x[1]),
    np.cosh: functools.partial(_hyperbolic, is_odd=False),
    np.sinh: functools.partial(_hyperbolic, is_odd=True),
}
BY_NAME: dict[str, Callable[..., Pair]] = {
    "gamma": lambda x: _gamma(plain(x)),
    "factorial": lambda x: _gamma(plain(x) + 1),
    "binomial": _binomial,
    "erfc": functools.partial(_tail, is_scaled=False),
    "erfcx": functools.partial(_tail, is_scaled=True),
}
