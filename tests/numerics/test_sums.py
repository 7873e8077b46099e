"""Typed sums, against closed forms in mpmath."""

import math

import mpmath
import numpy as np
import pytest
import sympy

import theorykit as tk

mp = mpmath.MPContext()
mp.dps = 30
THETA = mp.jtheta(3, 0, mp.exp(-1))
LATE = mp.fsum(mp.exp(300 * mp.tanh(k - 250) + k % 2) / 2**k for k in range(1, 401))


def assert_digits(quantity, expected, digits=20):
    assert abs(mp.mpf(str(quantity.evalf(digits))) / expected - 1) < 10.0 ** (1 - digits)


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        (r"\sum_{k=1}^\infty k^{-x}", 1.25, mp.zeta(1.25)),
        (r"\sum_{k \ge 0} \frac{x^k}{k!}", -10, mp.exp(-10)),
        (r"\sum_{k > 0} x^k/k", -1, -mp.log(2)),
        ("sum(cos(k*x)/k, k, 1, oo)", 2, -mp.log(2 * mp.sin(1))),
        ("sum(1/(1 + (k/x)^2), k, 1, oo)", 10**4, (mp.pi * 10**4 - 1) / 2),
        ("Sum(1/k^2, (k, x, oo))", 10**6, mp.zeta(2, 10**6)),
        (r"\sum_{1 \le k < x} 1/k", 1001, mp.harmonic(1000)),
        (r"\sum_{k=-\infty}^{\infty} e^{-x k^2}", 1, THETA),
        ("sum(1/k^2 + exp(-(k - x)^2), k, 1, oo)", 1000, mp.zeta(2) + THETA),
        ("sum(1/k^2 + relu(1 - (k - x)^2), k, 1, oo)", 301, mp.zeta(2) + 1),
        ("sum(x^k/k!, k, 0, oo)", 0, 1),
        ("sum(max(0, x - k^2), k, 1, oo)", 10**4, sum(10**4 - k * k for k in range(1, 101))),
        ("sum(k^2*exp(-x)*x^k/k!, k, 0, oo)", 150, 150 * 151),
        (r"2^{1 - 2x} \sum_{k=0}^{x-1} \binom{2x-1}{k}", 300, mp.mpf(1) / 2),
        (r"\prod_{k=1}^\infty (1 + x/k^2)", 1, mp.sinh(mp.pi) / mp.pi),
    ],
)
def test_digits_and_floats(text, x, expected):
    total = tk.Quantity(text)
    assert_digits(total.subs(x=x), expected)
    assert total.to_numpy()(x) == pytest.approx(float(expected), rel=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sum(exp(300*tanh(k - 250) + sin(pi*k/2)^2)/2^k, k, 1, 400)", LATE),
        ("sum(2^(k - 3)/(k!*gamma(3/2 - k/2)^2), k, 0, oo)", mp.mpf(1) / 2),  # E relu(z)²
        ("sum(binomial(1/2, k), k, 0, oo)", mp.sqrt(2)),
        ("sum(1/k^2 + 1e-170/(1 + 1e-340*k^2), k, 1, oo)", mp.zeta(2) + mp.pi / 2),
        ("sum(1/k, k, 1, 10^9)", mp.harmonic(10**9)),
        ("sum(binomial(2*k, k)/(4^k*k), k, 1, oo)", 2 * mp.log(2)),
        ("sum(1/(k*log(k)^2), k, 2, oo)", mp.mpf("2.1097428012368919745")),  # OEIS A115563
    ],
)
def test_long_and_slow_sums(text, expected):
    assert_digits(tk.Quantity(text), expected, 15)


@pytest.mark.parametrize(
    ("term", "error", "reason"),
    [
        ("1/k", tk.DivergenceError, "fast enough"),
        ("1/(k*log(k + 1))", tk.DivergenceError, "fast enough"),
        ("1/k^2 + 1e-50/k", tk.DivergenceError, "fast enough"),
        ("(1 + 1e-20)^k/k^100", tk.DivergenceError, "fast enough"),
        ("(-1)^k", tk.DivergenceError, "tend to 0"),
        ("1/(k - 5)^2", tk.DivergenceError, "term number 5"),
        ("sqrt(k - 5)/k^3", tk.InputError, "not all real"),
        ("1/(k^3*sin(k)^2)", tk.ConvergenceError, "no bound"),
        ("1/k^2 + exp(-(k - 10^7)^2)", tk.ConvergenceError, "past the limit"),
    ],
)
def test_refusals(term, error, reason):
    with pytest.raises(error, match=reason):
        tk.Quantity(f"sum({term}, k, 1, oo)").evalf(10)


def test_floats_have_no_value_for_a_divergent_series():
    assert np.isnan(tk.Quantity("sum(x^k, k, 0, oo)").to_numpy()([-1, 1, 2])).all()


def test_short_sums_are_written_out():
    k = sympy.Symbol("k")
    for source in (
        "sum(k**2 for k in range(11))",
        "Sum[k^2, {k, 1, 10}]",
        sympy.Sum(k**2, (k, 1, 10)),
    ):
        assert tk.Quantity(source).expr == 385
    assert tk.Quantity(r"\sum_{k=1}^n k").subs(n=0).expr == 0
    assert tk.expect(r"\sum_{k=1}^n z^k/k!").subs(n=34).expr == sum(
        sympy.Rational(1, 2**j * math.factorial(j)) for j in range(1, 18)
    )


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (r"\sum_k k", "needs limits"),
        (r"\sum_{k=1} k", "upper limit"),
        (r"\sum_{k=1}^n k + k", "stands outside"),
        (r"\sum_{k=1}^n \lambda_k", "one number for all k"),
        ("sum(k, k, 1, 5/2)", "whole numbers"),
    ],
)
def test_unclear_sums_are_not_read(text, reason):
    with pytest.raises(tk.InputError, match=reason):
        tk.Quantity(text)


def test_calculus():
    assert_digits(tk.Quantity("sum(k^(-a), k, 1, oo)").diff("a").subs(a=2), mp.zeta(2, 1, 1))
    assert str(tk.Quantity("sum(x^k/k^2, k, 1, oo)").series("x", 0, 3).expr) == "x**2/4 + x"


@pytest.mark.parametrize(
    ("term", "point"), [("a^2/(1 + k^2*a^2)", 0), ("max(0, a - k^2)", 9), ("cos(a*k)/k^2", 0)]
)
def test_no_derivative_at_a_kink_that_no_single_slope_shows(term, point):
    with pytest.raises(tk.ConvergenceError, match="smooth"):
        tk.Quantity(f"sum({term}, k, 1, oo)").diff("a").subs(a=point).evalf(5)


def test_effective_ridge_of_a_power_law():
    system = tk.self_consistent(
        r"n = \sum_{k=1}^\infty \frac{\lambda_k}{\lambda_k + \kappa}",
        unknowns=["kappa"],
        where={"lambda_k": "k^(-2)"},
    )
    # The sum is (x coth x − 1)/2 with x = π/√κ, and coth 201 is 1 to 170 digits.
    assert_digits(system.solve(n=100, start={"kappa": 1e-3})["kappa"], (mp.pi / 201) ** 2)


@pytest.mark.slow
def test_poisson_average_of_a_gaussian_mean():
    mean = tk.Quantity("sum(exp(-c)*c^k/k!*E[tanh(k + sqrt(k)*z)], k, 0, oo)")
    z, k = np.arange(-10, 10, 0.02), np.arange(30)[:, None]
    inner = np.tanh(k + np.sqrt(k) * z) @ np.exp(-z * z / 2) * 0.02 / np.sqrt(2 * np.pi)
    expected = sum(x / math.factorial(j) for j, x in enumerate(inner)) / math.e
    assert float(mean.subs(c=1).evalf(11)) == pytest.approx(expected, rel=1e-10)
    assert mean.to_numpy()(1) == pytest.approx(expected, rel=1e-10)
