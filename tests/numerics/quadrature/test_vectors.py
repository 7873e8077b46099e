import math

import mpmath
import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

from theorykit.formulas.structure import X
from theorykit.numerics.precision import context
from theorykit.numerics.quadrature.rules import legendre_rule, tanh_sinh_rule
from theorykit.numerics.quadrature.samples import Work, refined_sample
from theorykit.numerics.quadrature.vectors import Vector

REFEREE = mpmath.MPContext()
REFEREE.prec = 1_200
sizes = st.lists(st.floats(1e-30, 1e4), min_size=1, max_size=6)

OPERATIONS = {
    "cancelling sum": (lambda x: (x + 1) + -x * x, lambda x: x + 1 - x * x),
    "power": (lambda x: x**7, lambda x: x**7),
    "reciprocal": (lambda x: (x + 1) ** -2, lambda x: (x + 1) ** -2),
    "exp": (lambda x: (-x).exp(), lambda x: REFEREE.exp(-x)),
    "log": (lambda x: (x + 1).log(), REFEREE.log1p),
    "chain": (lambda x: (x.log() * x).exp(), lambda x: x**x),
}


@pytest.mark.parametrize(("ours", "theirs"), OPERATIONS.values(), ids=OPERATIONS)
@given(sizes, st.sampled_from([64, 224, 800]))
def test_the_error_covers_the_truth_and_is_small(ours, theirs, numbers, bits):
    points = [REFEREE.mpf(x) for x in numbers]
    found = ours(Vector.of(points, bits))
    for x, value, error in zip(points, found.numbers(REFEREE), found.errors, strict=True):
        radius = REFEREE.mpf(2) ** float(error)
        assert abs(value - theirs(x)) <= radius <= REFEREE.ldexp(1 + abs(value), 28 - bits)


def test_what_the_precision_does_not_give_is_marked():
    lost = (Vector.of([REFEREE.mpf(1e-40)], 64) + 1) + -1
    assert np.isinf((lost**-1).errors).all() and np.isinf(lost.log().errors).all()


@pytest.mark.parametrize("count", [4, 30, 96])
def test_legendre_rule_is_exact_to_its_degree(count):
    nodes, weights = legendre_rule(count, 224)
    total, _ = (nodes ** (2 * count - 2) * weights).total(context(224))
    assert abs(total * (2 * count - 1) - 2) < 2.0**-210


def test_tanh_sinh_rule_takes_a_singular_end():
    nodes, slopes = tanh_sinh_rule(Vector.multiples(range(-200, 201), 1 / 32, 160))
    total, _ = (nodes.log() * slopes).total(context(160))
    assert abs(total / 32 + 1) < 1e-40


@pytest.mark.parametrize(
    "formula", [sympy.exp(-(X**2) / 2), sympy.exp(X * (X - 700) / 3), 1 / sympy.cosh(10**9 * X + 1)]
)
@pytest.mark.parametrize(("step", "bits"), [(0.0137, 224), (3.0e-7, 96), (1.1, 64)])
def test_the_recurrence_on_an_even_grid_keeps_every_bit(formula, step, bits):
    points = Vector.multiples(range(-700, 900), step, bits)
    found = refined_sample(formula, None, points, math.inf, Work(), evenly_spaced=True)[::123]
    rows = zip(points[::123].numbers(REFEREE), found.numbers(REFEREE), found.errors, strict=True)
    for x, value, error in rows:
        theirs = REFEREE.mpf(formula.subs(X, sympy.Float(x, 120)).evalf(120)._mpf_)
        assert abs(value - theirs) <= REFEREE.mpf(2) ** float(error) <= value / 2 ** (bits - 48)
