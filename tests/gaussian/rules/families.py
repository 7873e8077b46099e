"""Random integrands from the families of rules, and referees that use nothing of theorykit."""

import itertools
import math
from dataclasses import dataclass
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import scipy.special
from hypothesis import strategies as st

FLOATS = SimpleNamespace(
    exp=np.exp, sin=np.sin, cos=np.cos, erf=scipy.special.erf, root2=math.sqrt(2), number=float
)


def balls():
    """The same functions on python-flint's complex balls, at its present precision."""
    from flint import acb

    return SimpleNamespace(
        exp=acb.exp,
        sin=acb.sin,
        cos=acb.cos,
        erf=acb.erf,
        root2=acb(2).sqrt(),
        number=lambda x: acb(x.numerator) / x.denominator,
    )


# Text -> (kinks, the analytic formula at x that holds around the point `at`).
SMOOTH = {
    "({})": ((), lambda m, x, at: x),
    "He2({})": ((), lambda m, x, at: x**2 - 1),
    "He3({})": ((), lambda m, x, at: x**3 - 3 * x),
    "exp({})": ((), lambda m, x, at: m.exp(x)),
    "cosh({})": ((), lambda m, x, at: (m.exp(x) + m.exp(-x)) / 2),
    "exp(-({})^2)": ((), lambda m, x, at: m.exp(-(x**2))),
}
WAVES = {
    "sin({})": ((), lambda m, x, at: m.sin(x)),
    "cos({})": ((), lambda m, x, at: m.cos(x)),
}
KINKED = {
    "relu({})": ((0,), lambda m, x, at: x * int(at > 0)),
    "relu({})^2": ((0,), lambda m, x, at: x**2 * int(at > 0)),
    "abs({})": ((0,), lambda m, x, at: x if at > 0 else -x),
    "sign({})": ((0,), lambda m, x, at: x**0 * (1 if at > 0 else -1)),
    "step({})": ((0,), lambda m, x, at: x**0 * int(at > 0)),
    "leaky_relu({}, 1/5)": ((0,), lambda m, x, at: x if at > 0 else x / 5),
    "elu({})": ((0,), lambda m, x, at: x if at > 0 else m.exp(x) - 1),
    "hardtanh({})": ((-1, 1), lambda m, x, at: x if abs(at) < 1 else x**0 * (1 if at > 0 else -1)),
    "abs(He2({}))": ((-1, 1), lambda m, x, at: 1 - x**2 if abs(at) < 1 else x**2 - 1),
}
GATED = {
    "erf({})": ((), lambda m, x, at: m.erf(x)),
    "erfc({})": ((), lambda m, x, at: 1 - m.erf(x)),
    "Phi({})": ((), lambda m, x, at: (1 + m.erf(x / m.root2)) / 2),
    "gelu({})": ((), lambda m, x, at: x * (1 + m.erf(x / m.root2)) / 2),
}
_ALL = SMOOTH | WAVES | KINKED | GATED


@dataclass(frozen=True)
class Factor:
    """function(scale × x + shift)."""

    function: str
    scale: Fraction
    shift: Fraction

    def text(self, variable, scale=None, shift=None):
        return self.function.format(f"({scale or self.scale})*{variable} + ({shift or self.shift})")

    def kinks(self):
        return [(kink - self.shift) / self.scale for kink in _ALL[self.function][0]]

    def value(self, m, x, near):
        argument = m.number(self.scale) * x + m.number(self.shift)
        return _ALL[self.function][1](m, argument, self.scale * near + self.shift)


def _fractions(*texts):
    return st.sampled_from([Fraction(text) for text in texts])


SCALES = _fractions("1", "-1", "1/2", "-2/3", "3/4", "5/4", "-3/2")
SHIFTS = _fractions("0", "1", "-1", "1/3", "-1/2", "3/4", "-8/5")
CORRELATIONS = _fractions("3/10", "-3/5", "1/2", "-1/2", "4/5", "0")


def factors(family):
    return st.builds(Factor, st.sampled_from(sorted(family)), SCALES, SHIFTS)


def _products(*parts):
    lists = (st.lists(factors(family), min_size=low, max_size=high) for family, low, high in parts)
    return st.tuples(*lists).map(lambda drawn: tuple(itertools.chain(*drawn)))


# The rules promise two Φ's, of which the kinks count as one; and one Φ beside a wave.
PRODUCTS = st.one_of(
    _products((KINKED, 1, 2), (GATED, 0, 1), (SMOOTH, 0, 1)),
    _products((GATED, 1, 2), (SMOOTH, 0, 2)),
    _products((WAVES, 1, 1), (KINKED | GATED, 1, 1), (SMOOTH, 0, 1)),
    _products((WAVES, 1, 2), (SMOOTH, 0, 2)),
)
PAIRS = st.one_of(
    st.tuples(*[_products((KINKED | GATED, 1, 1), (SMOOTH, 0, 1))] * 2),
    st.tuples(_products((WAVES, 1, 1)), _products((_ALL, 1, 1), (SMOOTH, 0, 1))),
)


def text_of(product, variable):
    return "*".join(factor.text(variable) for factor in product)


def _panels(product, reach, width):
    kinks = (kink for factor in product for kink in factor.kinks() if abs(kink) < reach)
    return itertools.pairwise(sorted({*map(Fraction, range(-reach, reach + 1, width)), *kinks}))


def _value(product, m, x, near):
    return math.prod(factor.value(m, x, near) for factor in product)


def ball_mean(product):
    """E[product] as a ball of python-flint. Beyond |z| = 24 there is less than 1e-70."""
    from flint import acb

    m, total = balls(), acb(0)
    for low, high in _panels(product, 24, 12):

        def weighted(x, analytic, near=(low + high) / 2):
            return _value(product, m, x, near) * (-(x**2) / 2).exp()

        total += acb.integral(weighted, m.number(low), m.number(high))
    return (total / (2 * acb.pi()).sqrt()).real


def _rule(product, reach, order):
    """Gauss–Legendre nodes between the kinks, and the weights times the product."""
    x, w = np.polynomial.legendre.leggauss(order)
    nodes, weights = [], []
    for low, high in _panels(product, reach, 1):
        middle, half = (low + high) / 2, float(high - low) / 2
        nodes.append(float(middle) + half * x)
        weights.append(half * w * _value(product, FLOATS, nodes[-1], middle))
    return np.concatenate(nodes), np.concatenate(weights)


def float_mean(products, covariance, *, reach=15, order=14):
    """E[∏ products[i](x_i)] on a tensor grid, and the mean of its size."""
    covariance = np.array(covariance, dtype=float)
    nodes, weights = zip(*(_rule(product, reach, order) for product in products), strict=True)
    x, precision = np.meshgrid(*nodes, indexing="ij", sparse=True), np.linalg.inv(covariance)
    exponent = sum(entry * x[i] * x[j] for (i, j), entry in np.ndenumerate(precision))
    density = np.exp(-exponent / 2) / math.sqrt(np.linalg.det(2 * math.pi * covariance))
    terms = density * math.prod(np.meshgrid(*weights, indexing="ij", sparse=True))
    return terms.sum(), np.abs(terms).sum()
