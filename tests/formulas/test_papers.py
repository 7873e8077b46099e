"""Names, special functions and integrals as papers and programs write them."""

import mpmath
import numpy as np
import pytest

import theorykit as tk

mp = mpmath.MPContext()
mp.dps = 25
X = mp.mpf(1) / 4


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"\Phi^{-1}(a)", mp.findroot(lambda t: mp.ncdf(t) - X, 0)),
        ("norm.isf(a)", mp.findroot(lambda t: mp.ncdf(-t) - X, 0)),
        ("erfcinv(a)", mp.findroot(lambda t: mp.erfc(t) - X, 1)),
        (r"\tanh^{-1} a + \cos^{-1}(a)", mp.atanh(X) + mp.acos(X)),
        ("binary_entropy(a)", 2 - 3 * mp.log(3, 2) / 4),
        ("zeta(8*a)/zeta(8*a + 2)", 15 / mp.pi**2),
        ("B(a, 1 - a)", mp.pi / mp.sin(mp.pi * X)),
        (r"{a \choose 2} + binomial(-8*a, 3)", X * (X - 1) / 2 - 4),
        ("special.i1(a)/besselk(0, a)", mp.besseli(1, X) / mp.besselk(0, X)),
        ("LambertW(-a, -1)", mp.findroot(lambda w: w * mp.exp(w) + X, -2)),
        ("ellipk(a) - trigamma(a)", mp.pi / 2 / mp.agm(1, mp.sqrt(1 - X)) - mp.zeta(2, X)),
        (r"\underset{x \sim N(0, a)}{\mathbb{E}}[x^2] + \int_{\mathbb{R}} Dz\, z^2", X + 1),
        (r"\int_0^a dx \int_0^x dy\, e^{x y}", mp.quad(lambda x: mp.expm1(x * x) / x, [0, X])),
        (r"\int_0^a \sum_{k=1}^2 x^k dx", X**2 / 2 + X**3 / 3),
        ("integral(E[cos(t*z)], t, 0, a)", mp.sqrt(mp.pi / 2) * mp.erf(X / mp.sqrt(2))),
    ],
)
def test_values(text, expected):
    quantity = tk.Quantity(text)
    assert float(quantity.subs(a="1/4").evalf(12)) == pytest.approx(float(expected), rel=1e-11)
    assert quantity.to_numpy()(0.25) == pytest.approx(float(expected), rel=1e-10)


def test_a_root_in_a_case_says_nothing_of_the_other_cases():
    mean = tk.expect("where(a > 0, sqrt(a)*z, relu(a*z))").to_numpy()
    assert mean(-1) == pytest.approx(1 / np.sqrt(2 * np.pi))


def test_the_edges_of_a_spectrum_are_names():
    area = tk.Quantity(r"\int_{\lambda_-}^{\lambda_+} \sqrt{(\lambda_+ - x)(x - \lambda_{-})} dx")
    assert float(area.subs(lambda_minus=1, lambda_plus=3)) == pytest.approx(np.pi / 2)


def test_customary_names():
    assert tk.Quantity("lam^{2}*qhat + eps").subs(lam=3, qhat=2, eps=1).expr == 19


def test_a_derivative_without_a_formula_is_refused():
    with pytest.raises(tk.ConvergenceError, match="derivative of besseli"):
        tk.Quantity("besseli(a, 1)").diff("a").subs(a=1).evalf(5)


def test_floats_refuse_what_they_cannot_hold():
    with pytest.raises(tk.InputError, match="too large for a float"):
        tk.Quantity("log(a)").to_numpy()(10**400)


def test_floats_refuse_a_negative_density():
    mean = tk.distribution(density="1 + a*t", support=(0, 1)).expect("t").to_numpy()
    assert mean(-1) == pytest.approx(1 / 3)
    with pytest.raises(tk.InputError, match="must not be negative"):
        mean([-1.5, 1])


def test_floats_find_a_peak_where_the_density_is_tiny():
    mean = tk.distribution("laplace").expect("exp(-a*(t - 70)^2) + b/(1 + t^2)").to_numpy()
    peak = np.sqrt(np.pi) / 200 * np.exp(-70 + 1 / 4e4)
    assert mean(1e4, 1e-45) == pytest.approx(peak, rel=1e-10, abs=0)


@pytest.mark.slow
def test_floats_count_cancellation_on_a_grid():
    mean = tk.expect("(sqrt(1 + a*tanh(u)^2*tanh(v)^2) - 1)/a", rho=0.3).to_numpy()
    x = np.arange(-9, 9, 0.1)
    u, v = x[:, None], 0.3 * x[:, None] + np.sqrt(0.91) * x
    y, weights = (np.tanh(u) * np.tanh(v)) ** 2, np.exp(-x * x / 2) * 0.1 / np.sqrt(2 * np.pi)
    expected = weights @ (y / (np.sqrt(1 + 1e-9 * y) + 1)) @ weights
    assert mean(1e-9) == pytest.approx(expected, rel=1e-10, abs=0)
