"""Distributions and their means, against SciPy and mpmath."""

import pickle
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import scipy.integrate
import scipy.stats as stats
import sympy

import theorykit as tk

mp = mpmath.MPContext()
mp.dps = 40


def close(quantity, expected, digits=30):
    return abs(mp.mpf(str(quantity.evalf(digits))) / expected - 1) < 10.0 ** (1 - digits)


@pytest.mark.parametrize(
    "frozen",
    [
        stats.norm(1, 2), stats.uniform(-1, 3), stats.laplace(1, scale=0.5), stats.logistic(0.5, 2),
        stats.t(3, 1), stats.expon(scale=2), stats.gamma(a=2.5, loc=1), stats.beta(0.5, 2, scale=3),
        stats.pareto(1.5), stats.cauchy(), stats.chi2(3), stats.lognorm(0.5, scale=2),
    ],
    ids=lambda frozen: frozen.dist.name,
)  # fmt: skip
def test_scipy_s_laws(frozen):
    law, levels = tk.distribution(frozen), np.array([0.01, 0.3, 0.9])
    expected = scipy.integrate.quad(lambda p: np.arctan(frozen.ppf(p)) ** 2, 0, 1, limit=200)[0]
    mean = law.expect("atan(a*t)^2")
    assert float(mean.subs(a=1)) == pytest.approx(expected, rel=1e-7)
    assert mean.to_numpy()(np.array([1.0, 2.0]))[0] == pytest.approx(expected, rel=1e-7)
    assert law.at_levels(levels) == pytest.approx(frozen.ppf(levels), rel=1e-3)
    assert [float(end) for end in law.ends()] == list(frozen.support())
    if (below := law.below(sympy.Rational(3, 2))) is not None:
        assert float(below) == pytest.approx(frozen.cdf(1.5))


@pytest.mark.parametrize(
    ("law", "formula", "expected"),
    [
        ({1: "1/4", 4: "3/4"}, "1/t", "7/16"),
        ({0: "1 - r", "normal": "r"}, "t^4", "3*r"),
        ({(1, 2): "1/2", (3, 4): "1/2"}, "x*y", "7"),
        (list(range(1, 151)), "a*t", "151*a/2"),
        ("laplace", "abs(t)^3", "6"),
        (stats.t(5), "t^2", "5/3"),
        (stats.beta(2, 3), "t", "2/5"),
        (stats.uniform(1, 2), "1/t", "log(3)/2"),
        (stats.uniform(-1, 2), "sin(t)", "0"),
        (stats.pareto(3), "relu(t - 2)", "1/8"),
        (tk.marchenko_pastur(4), "x^3", "29"),
    ],
)
def test_exact_means(law, formula, expected):
    assert tk.distribution(law).expect(formula).expr == tk.Quantity(expected).expr


def test_digits_with_a_kink_a_singular_end_and_a_heavy_tail():
    law = tk.distribution(density="t^(-1/2)/(1 + t)^2", support=(0, "oo"))
    top = mp.quad(lambda s: abs(mp.log(s * s)) / (1 + s * s) ** 2, [0, 1, 10, mp.inf])
    assert close(law.expect("abs(log(t))"), top / (mp.pi / 4))


def test_a_function_of_a_density():
    ar = tk.distribution(density="1", support=(0, "pi")).apply("(3/4)/(5/4 - cos(t))")
    assert ar.ends() == (sympy.Rational(1, 3), 3)
    assert close(ar.expect("log(t)"), mp.log(0.75))


def test_derivatives_cross_a_jump_and_move_the_support():
    slope = tk.distribution("logistic").expect("step(t - a)").diff("a").subs(a=1)
    assert close(slope, -mp.e / (1 + mp.e) ** 2)
    mean = tk.distribution(density="1", support=(0, "b")).expect("tanh(t)")
    assert close(mean.diff("b").subs(b=1), mp.tanh(1) - mp.log(mp.cosh(1)), 20)
    with pytest.raises(tk.TheoryError):  # E cos(a t) = exp(-|a|) has a kink.
        tk.distribution("cauchy").expect("cos(a*t)").diff("a").subs(a=0).evalf(5)


def test_a_gaussian_mean_inside():
    mean = tk.distribution("uniform").expect("E[tanh(a*t + z)^2, z]")
    nodes, weights = np.polynomial.hermite_e.hermegauss(200)
    expected = scipy.integrate.quad(lambda t: np.tanh(t + nodes) ** 2 @ weights, 0, 1)[0]
    expected /= weights.sum()
    assert mean.to_numpy()(np.array([1.0]))[0] == pytest.approx(expected, rel=1e-10)
    assert float(mean.subs(a=1).evalf(10)) == pytest.approx(expected, rel=1e-9)


def test_measured_values_are_read_as_short_lists_are():
    values = np.concatenate([np.arange(1, 200) / 7, [0.1234567, 1e-20]])
    exact = sum(Fraction(k, 7) for k in range(1, 200)) + Fraction("0.1234567") + Fraction("1e-20")
    law = tk.distribution(values)
    assert close(law.expect("t"), mp.mpf(exact.numerator) / exact.denominator / 201, 35)
    assert float(law.expect("abs(t - 3)")) == pytest.approx(abs(values - 3).mean(), rel=1e-14)
    assert tk.distribution(np.arange(201) - 100).expect("t^3").evalf(5) == 0
    assert pickle.loads(pickle.dumps(law)) == law != tk.distribution(values[::-1])


def test_bounds_for_a_long_list():
    pytest.importorskip("flint")
    bounds = tk.distribution(np.arange(1, 151)).expect("1/t").enclosure(digits=20)
    assert bounds.lower <= sympy.harmonic(150) / 150 <= bounds.upper


def test_a_check_samples_the_law():
    mean = tk.distribution({0: "1/2", stats.t(5): "1/2"}).expect("abs(t)")
    assert mean.check(rng=0).status == "agrees"
    assert mean.check(rng=0, claim=1.1 * mean).status == "disagrees"


def test_a_model_takes_any_distribution():
    class Power(tk.Model):
        prior = tk.Parameter("p", "the prior", domain="distribution")

        @tk.result("P")
        def power(self):
            return tk.distribution(self.prior).expect("t^2")

    assert Power(prior={0: "1 - r", "laplace": "r"}).subs(r="1/4").power.expr == sympy.S.Half
    assert Power(prior=tk.semicircle()).power.expr == 1
    assert Power(prior=[1, 2]).prior == (1, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tk.distribution(stats.pareto(1)).expect("t").evalf(5), "diverges at oo"),
        (lambda: tk.distribution("cauchy").expect("t").evalf(5), "no finite mean"),
        (lambda: tk.distribution({0: 0.5, "uniform": 0.5}).expect("log(t)").evalf(5), "atom"),
        (lambda: tk.distribution(np.arange(200)).expect("1/t").evalf(5), "value 0"),
        (lambda: tk.distribution("uniform").expect("log(t - 1/2)").evalf(5), "not real"),
        (lambda: tk.distribution("normal").apply("sqrt(t)"), "not a finite real"),
        (lambda: tk.distribution(density="t", support=(-1, 1)), "negative"),
        (lambda: tk.distribution(density="1", support=(0, "oo")), "no finite integral"),
        (lambda: tk.distribution(density="1", support=("a", 1)).subs(a=2), "lower end first"),
        (lambda: tk.distribution({0: "1 - r", "normal": "r"}).subs(r=2), "not be negative"),
        (lambda: tk.distribution({0: "1/2", "normal": "1/3"}), "add up to"),
        (lambda: tk.distribution(stats.poisson(2)), "poisson"),
        (lambda: tk.distribution([1, (2, 3)]), "tuples of one length"),
        (lambda: tk.distribution("normal").expect("a*b"), "variable="),
    ],
)
def test_refusals(call, message):
    with pytest.raises(tk.TheoryError, match=message):
        call()


def test_floats_see_a_pole_or_a_peak_where_the_density_has_underflowed():
    law = tk.distribution("exponential")
    assert np.isnan(law.expect("1/(t - a)^2").to_numpy()([200, 2000])).all()
    assert np.isnan(law.expect("sqrt(a - t)*tanh(t)").to_numpy()(2000))
    assert np.isnan(tk.distribution(stats.pareto(30)).expect("exp(a*t)").to_numpy()(1e-9))
    normal = tk.distribution(density="exp(-t^2/2)")
    found = normal.expect("1 + tanh(t) + exp(a*t - a^2/2)").to_numpy()([1, 90])
    np.testing.assert_allclose(found, 2, rtol=1e-10)


@pytest.mark.parametrize(("rng", "size"), [(0, -1), (0, 2.5), (0, 10**12), ("seed", 2)])
def test_a_sample_refuses_bad_arguments(rng, size):
    with pytest.raises(tk.InputError, match=r"size|rng"):
        tk.distribution("normal").sample(rng, size)
