from decimal import Decimal, localcontext

import numpy as np
import pytest

from theorykit.errors import ConvergenceError
from theorykit.numerics.precision import context
from theorykit.numerics.roots import find_root, solve_ratio

CTX = context(208)
CASES = {
    "smooth": (lambda x: x**3 - 2, 0, 5, CTX.cbrt(2)),
    "falling": (CTX.cos, 0, 3, CTX.pi / 2),
    "small everywhere": (lambda x: (x - 1) * CTX.npdf(x), 0, 30, 1),
    "steep": (lambda x: CTX.exp(x) - 2, -500, 500, CTX.ln2),
    "triple": (lambda x: (x - CTX.e) ** 3, 0, 10, CTX.e),
    "jump": (lambda x: 1 if x > CTX.e else -1, 0, 10, CTX.e),
    "tiny": (lambda x: x * x - CTX.mpf(10) ** -40, 0, 1, CTX.mpf(10) ** -20),
    "at the low end": (lambda x: x - 1, 1, 2, 1),
    "at the high end": (lambda x: x - 2, 1, 2, 2),
}


@pytest.mark.parametrize("case", CASES)
def test_the_root_lies_within_the_stated_error(case):
    function, low, high, root = CASES[case]
    value, error = find_root(function, low, high, CTX)
    assert abs(value - root) <= error < 1e-58 * root


def test_a_root_at_zero():
    assert abs(find_root(lambda x: CTX.sin(x) + x * x, -0.5, 1, CTX).value) < 1e-100


def test_a_smooth_root_takes_few_evaluations():
    points = []
    find_root(lambda x: points.append(x) or x + CTX.exp(x) - 3, 0, 2, CTX)
    assert len(points) <= 16


@pytest.mark.parametrize("function", [lambda x: x * x + 1e-30, lambda x: CTX.nan])
def test_no_sign_change_is_refused(function):
    with pytest.raises(ConvergenceError, match="sign"):
        find_root(function, -1, 1, CTX)


def shelf(x):
    """log ratio = t/2 + 3/2 tanh t for t = log x, on which plain Newton steps cycle."""
    t = np.log(x)
    return np.exp(t / 2 + 1.5 * np.tanh(t)), 0.5 + 1.5 * (1 - np.tanh(t) ** 2)


@pytest.mark.parametrize("start", [1e-100, 20.0, np.geomspace(1e-100, 1e100, 41)])
def test_a_ratio_is_solved_from_any_start(start):
    np.testing.assert_allclose(solve_ratio(shelf, start, 2.0**-52), 1, rtol=1e-14)


def test_a_ratio_in_decimals():
    with localcontext() as arithmetic:
        arithmetic.prec = 60
        x = solve_ratio(lambda x: (x * x / 2, Decimal(2)), Decimal(1000), Decimal("1e-59"))
        assert abs(x - Decimal(2).sqrt()) < Decimal("1e-57")


def test_a_ratio_without_a_value_is_refused():
    with pytest.raises(ConvergenceError):
        solve_ratio(lambda x: (float("nan"), 1), 1.0, 2.0**-52)
