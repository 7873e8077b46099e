"""Limits and series that are extrapolated from values on the way to the point."""

import math

import mpmath
import pytest
import sympy

import theorykit as tk

# It tends to 1 like 1 − √(2/π)/a.
MEAN = tk.Quantity("E[tanh(a*z)^2, z]")


@pytest.mark.slow
def test_a_mean_at_infinity():
    rate = ((1 - MEAN) * "a").limit("a", "oo")
    assert str(rate.evalf(14)) == f"{math.sqrt(2 / math.pi):.14f}"
    assert (1 - MEAN).limit("a", "oo").expr == 0
    assert (MEAN * "b").limit("a", "oo").subs(b=2).evalf(6) == pytest.approx(2)


@pytest.mark.parametrize("factor", ["log(a)", "sqrt(a)", "exp(a)"])
def test_an_infinite_limit(factor):
    assert (-MEAN * factor).limit("a", "oo").expr == -sympy.oo


@pytest.mark.parametrize(
    "other", ["sin(a)", "1/log(a)", "log(log(a + 3))", "a^(-1/20)", "tanh(log(a) - 100)"]
)
def test_what_does_not_settle_in_time_is_refused(other):
    with pytest.raises(tk.ConvergenceError):
        (MEAN + other).limit("a", "oo")


@pytest.mark.parametrize(
    "formula",
    [
        "1 - E[tanh(a*z)^2, z] + Phi(-8)",
        "a*(1 - E[tanh(a*z)^2, z] + E[step(z - 8)*tanh(z), z])",
        "a*(1 - E[tanh(a*z)^2*step(14 - z), z])",
        pytest.param(
            "1 - E[tanh(a*z)^2, z] + a*E[tanh(a*z)^2/(1 + exp(50 - 5*z)), z]",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_tiny_term_that_decides_the_limit_is_not_overlooked(formula):
    with pytest.raises(tk.ConvergenceError):
        tk.Quantity(formula).limit("a", "oo")


def test_more_digits_than_the_extrapolation_has_are_refused():
    x = tk.self_consistent("x^3 + x = 2 + s*log(s)", unknowns=["x"]).solve(start=1)["x"]
    with pytest.raises(tk.ConvergenceError, match="Ask for fewer"):
        x.limit("s", 0, dir="+").evalf(100)


def test_a_late_step_is_passed():
    assert (MEAN * "tanh(a - 5000)").limit("a", "oo").evalf(6) == pytest.approx(1)


def test_a_root_that_is_approached_with_a_logarithm():
    x = tk.self_consistent("x^3 + x = 2 + s*log(s)", unknowns=["x"]).solve(start=1)["x"]
    assert x.limit("s", 0, dir="+").evalf(8) == pytest.approx(1, abs=1e-12)


@pytest.mark.slow
def test_the_series_of_a_mean_at_infinity():
    """Its terms are moments of 1/cosh², which are 2 and π²/6."""
    found = MEAN.series("a", "oo", 4).subs(a=2)
    expected = 1 - (2 / 2 - math.pi**2 / 12 / 8) / math.sqrt(2 * math.pi)
    assert float(found.evalf(10)) == pytest.approx(expected, abs=1e-10)


@pytest.mark.slow
def test_the_rate_of_opper_and_haussler_from_a_start_that_fails_at_large_alpha():
    system = tk.self_consistent(
        "q/sqrt(1 - q) = alpha/pi*E[exp(-q*g^2/2)/Phi(-sqrt(q)*g), g]",
        unknowns=["q"],
        where={"rate": "alpha*acos(q)/pi"},
    )
    rate = system.solve(start=0.5)["rate"].limit("alpha", "oo")
    with mpmath.workdps(25):
        mean = mpmath.quad(lambda t: mpmath.exp(-t * t) / mpmath.ncdf(-t), [-9, -3, 0, 3, 7, 13])
        assert str(rate.evalf(16)) == mpmath.nstr(2 * mpmath.sqrt(mpmath.pi) / mean, 16)
