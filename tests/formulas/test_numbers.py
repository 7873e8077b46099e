import math
from decimal import Decimal
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy
from sympy import Rational

import theorykit as tk
from theorykit.reading.numbers import exact, nonnegative


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (2 / 3, Rational(2, 3)),
        (1 - 1 / 3, Rational(2, 3)),
        (0.1 + 0.2, Rational(3, 10)),
        (1e-12, Rational(1, 10**12)),
        (0.3333333, Rational(3333333, 10**7)),
        (1e30, 10**30),
        (np.float32(0.1), Rational(1, 10)),
        (np.float64(0.25), Rational(1, 4)),
        (np.int8(3), 3),
        (np.array(0.5), Rational(1, 2)),
        (Fraction(1, 7), Rational(1, 7)),
        (Decimal("1e-400"), Rational(1, 10**400)),
        (mpmath.mpf(0.1), Rational(1, 10)),
        (sympy.Float("0.1", 50), Rational(1, 10)),
        (sympy.Float("0.12345678901234567890123", 50), Rational("0.12345678901234567890123")),
        (sympy.Float("0.1", 5), Rational(1, 10)),
        (sympy.Float("0.6057055096", 10), Rational("0.6057055096")),
        (Rational(1, 3).evalf(50), Rational(1, 3)),
        (Rational(1, 2**30).evalf(50), Rational(1, 2**30)),
        (np.float32(1 / 3), Rational(1, 3)),
        (np.float32(0.123457), Rational("0.123457")),
        (2 * sympy.Float(0.1) * sympy.pi**2.0, sympy.pi**2 / 5),
        (mpmath.pi, sympy.pi),
        (mpmath.e, sympy.E),
        ("sqrt(2)", sympy.sqrt(2)),
        (float("inf"), sympy.oo),
        ("∞", sympy.oo),
    ],
)
def test_a_number_is_what_was_typed(given, meant):
    assert exact(given, "x") == meant


@pytest.mark.parametrize("bad", [None, float("nan"), "nan", -1, "-1/3", True, 1j, [1], "", "oo"])
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(tk.InputError, match="ridge"):
        nonnegative(bad, "ridge")


def test_the_larger_of_numbers_that_cancel_in_sympy():
    expected = -12 * math.erfc(24 / math.sqrt(2))
    found = tk.Quantity("max(tanh(z), gelu(2*z))").subs(z=-12), tk.Quantity("max(-1, gelu(-24))")
    assert [float(x) for x in found] == pytest.approx([expected] * 2, rel=1e-12, abs=0)


def test_the_root_of_a_long_number_with_two_close_factors():
    assert float(tk.Quantity("sqrt(100000000000000000128^2 - 1)")) == pytest.approx(1e20)


def test_a_tower_of_exponentials_ends():
    assert math.isnan(tk.Quantity("sin(exp(exp(x)))").to_numpy()(1e14))
