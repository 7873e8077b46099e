import pytest
import sympy
from sympy import erf, erfc, exp, log

import theorykit as tk
from theorykit.formulas.tails import limit_at_zero, series_at_zero, without_flat_terms

T, B = sympy.Symbol("t", positive=True), sympy.Symbol("b", real=True)


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        (T + erfc(1 / T) / T**9, T),
        (erf(-1 / T) + exp(1 / T) * exp(-1 / T**2), -1),
        (exp(1 / T) * erfc(1 / T) + tk.bvn_cdf(-1 / T, B, B), 0),
    ],
)
def test_flat_terms_go(expr, expected):
    assert without_flat_terms(expr, T) == expected


@pytest.mark.parametrize(
    "expr",
    [
        exp(1 / T**2) * erfc(1 / T),
        erfc(1 / T) / erfc(2 / T),
        erfc(1 / T) / (1 - erf(1 / T)),
        erfc(1 / T) * sympy.cosh(1 / T**2),
        T**2 * log(erfc(1 / T)),
        exp(-(B**2) / T),
    ],
)
def test_what_may_matter_stays(expr):
    assert without_flat_terms(expr, T) == expr


def test_limits_at_the_edge_of_the_correlation():
    assert limit_at_zero(3 * tk.bvn_cdf(T, -T, 1 - T) + T, T) == sympy.Rational(3, 2)


def test_a_pole_beside_a_special_function_is_not_ignored():
    quotient = (tk.owens_t(T, 2) - tk.owens_t(0, 2)) / T**2
    assert limit_at_zero(quotient, T) == -1 / (2 * sympy.pi)


def test_erf_and_erfc_cancel_in_a_series():
    assert series_at_zero(exp(T) * erf(B) + (1 + T) * erfc(B), T, 2) == 1 + T
