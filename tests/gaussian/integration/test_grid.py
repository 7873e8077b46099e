"""Means on grids, nested means, and the forms that equation solving calls."""

import pickle

import mpmath
import numpy as np
import pytest
import scipy.special
import sympy
from numpy.polynomial.hermite_e import hermegauss
from scipy.integrate import quad

import theorykit as tk
from tests.gaussian.integration.bare import by_quadrature, by_sympy, node
from tests.support import assert_close
from theorykit.means.integration import arrays, digits, mehler
from theorykit.means.mean import Expectation, mean
from theorykit.numerics.evaluate import evalf
from theorykit.numerics.means import DiscreteMean
from theorykit.numerics.precision import context

STEP = 0.02
LINE = np.arange(-12, 12, STEP)
WEIGHTS = STEP * np.exp(-(LINE**2) / 2) / np.sqrt(2 * np.pi)
ONE_STEP_RSB = "E[E[cosh(a*u + b*v)^m*tanh(a*u + b*v)^2, v]/E[cosh(a*u + b*v)^m, v], u]"


@pytest.fixture(autouse=True)
def without_other_methods(monkeypatch):
    monkeypatch.setattr(mehler, "mehler_mean", lambda *law: None)
    monkeypatch.setattr(digits, "_on_pieces", lambda *law: pytest.fail(str(law)))
    monkeypatch.setattr(arrays.ArrayForm, "_precise", lambda *point: pytest.fail(str(point)))


@pytest.mark.parametrize(
    ("formula", "rho", "exact"),
    [
        ("exp(-(u*v)^2/2)*sqrt(1 + u^2)", 0, "1"),
        ("erf(3*u)*erf(v/2)", "9/10", "2/pi*asin(27/10/sqrt(19*3/2))"),
        ("relu(u)*relu(v)", "-3/5", "(4/5 - 3/5*acos(3/5))/(2*pi)"),
        ("tanh(u*v)^2 + sech(u*v)^2 + exp(9*u - 81/2)", 0, "2"),
    ],
)
def test_thirty_digits_in_two_variables(formula, rho, exact):
    assert_close(by_quadrature(formula, 30, rho=rho), by_sympy(exact, 30), 30)


def test_three_and_four_variables():
    # Given u and w, the mean of cos(u v + w x) is exp(−(u² + w²)/2).
    assert_close(by_quadrature("cos(u*v + w*x)", 10, variable="u v w x"), "0.5", 10)
    x, w = hermegauss(120)
    u, v, t = np.meshgrid(x, x, x, indexing="ij", sparse=True)
    expected = np.logaddexp(np.logaddexp(u, v), t) @ w @ w @ w / (2 * np.pi) ** 1.5
    found = tk.expect("log(exp(u) + exp(v) + exp(w))", variable="u v w")
    assert float(found) == pytest.approx(expected, rel=1e-9)


@pytest.mark.slow
def test_digits_that_float64_loses_in_four_variables_are_not_printed():
    formula = "(sqrt(1 + cos(u + v + w + x)^2/10^13) - 1)*10^13*cos(u)*cos(v)*cos(w)"
    with pytest.raises(tk.ConvergenceError):
        by_quadrature(formula, 10, variable="u v w x")


def test_phase_retrieval_near_full_overlap():
    x = "(sqrt(q)*u + sqrt(1 - q)*v)"
    form = node(f"({x}*tanh({x}*sqrt(q)*u/(1 - q)) - sqrt(q)*u)^2", variable="u v")
    for q in (0.3, 0.99):
        u = np.arange(-9, 9, 0.002)
        w = np.sqrt(q) * u[:, None]
        y = w + np.sqrt(1 - q) * LINE
        inner = (y * np.tanh(y * w / (1 - q)) - w) ** 2 @ WEIGHTS
        expected = 0.002 * inner @ np.exp(-(u**2) / 2) / np.sqrt(2 * np.pi)
        assert form.array_form(("q",))(q) == pytest.approx(expected, rel=1e-11)


def test_a_prox_against_an_integral_over_its_value():
    mp = mpmath.MPContext()
    mp.dps = 35

    def term(p):
        s = 1 / (1 + mp.exp(-p))
        return p**2 * mp.npdf(p + 2 * s, 0, 3) * (1 + 2 * s * (1 - s))

    expected = mp.quad(term, [-45, -20, -8, -3, 0, 3, 8, 20, 45])
    quantity = tk.expect("prox(softplus(t), t, V, 3*z)^2")
    assert_close(quantity.subs(V=2).evalf(30), str(expected), 30)
    assert quantity.to_numpy()(2) == pytest.approx(float(expected), rel=1e-13)
    assert quantity.subs(V=2).check(rng=0)


@pytest.mark.parametrize("p", [1e-8, 0.3, 1e4])
def test_a_mean_that_cancels_comes_with_its_absolute_error(p):
    # Nishimori's identity: E tanh = E tanh² of p + √p z.
    form = node("tanh(p + sqrt(p)*z) - tanh(p + sqrt(p)*z)^2").estimate_form(("p",))
    value, error = form(np.array([p]))
    assert abs(value) <= error + 1e-30 < 1e-13


def test_ratios_of_huge_exponentials_and_of_tails():
    spike = "exp(-a/2)*sinh(a + sqrt(a)*z)/(19 + exp(-a/2)*cosh(a + sqrt(a)*z))"
    assert node(spike).array_form(("a",))(3000) == pytest.approx(1, rel=1e-12)
    hazard = node("(phi(sqrt(q/(1 - q))*z)/Phi(-sqrt(q/(1 - q))*z))^2").array_form(("q",))

    def term(z):
        return (2 / np.pi) ** 1.5 / 2 * np.exp(-z * z / 2) / scipy.special.erfcx(z * 49.5**0.5) ** 2

    expected = quad(term, -2, 12, points=[-0.5, 0, 0.5], epsabs=0, epsrel=1e-13)[0]
    assert hazard(0.99) == pytest.approx(expected, rel=1e-11)


def test_values_without_substitution():
    mean = node("erf(a*z + b)")
    a, b = sorted(mean.free_symbols, key=str)
    value, error = mean.approximate_at({a: sympy.Integer(300), b: sympy.pi}, context(144))
    assert_close(str(value), by_sympy("erf(pi/sqrt(180001))", 35), 35)
    assert error < 1e-38


def rsb(a, b, m):
    h = a * LINE[:, None] + b * LINE
    weights = np.cosh(h) ** m * WEIGHTS
    return (weights * np.tanh(h) ** 2).sum(1) / weights.sum(1) @ WEIGHTS


def test_one_step_replica_symmetry_breaking():
    quantity = pickle.loads(pickle.dumps(tk.Quantity(ONE_STEP_RSB)))
    points = [(1, 0.8, 0.4), (3, 5, 0.9)]
    a, b, m = np.transpose(points)
    np.testing.assert_allclose(quantity.to_numpy()(a=a, b=b, m=m), [rsb(*x) for x in points], 1e-12)
    slope = quantity.diff("m").to_numpy()(a=1, b=0.8, m=0.4)
    assert slope == pytest.approx(rsb(1, 0.8, 0.4 + 1e-20j).imag * 1e20, rel=1e-11)


def test_digits_of_a_nested_mean():
    # The inner mean is erf(u/√3), but the rules are kept from finding that.
    u, v = sympy.symbols("u v", real=True)
    nested = Expectation(Expectation(sympy.erf(u + v), [v]) ** 2, [u])
    assert_close(evalf(nested, 12), by_sympy("2/pi*asin(2/5)", 12), 12)
    inner = np.exp(2 * np.tanh(LINE[:, None] + LINE)) @ WEIGHTS
    found = tk.expect("E[log(E[exp(2*tanh(u + v)), v]), u]").evalf(18)
    assert float(found) == pytest.approx(np.log(inner) @ WEIGHTS, rel=1e-13)


def test_an_inner_mean_with_a_kink():
    def inner(u):
        return quad(lambda y: np.tanh(y) * np.exp(-((y - u) ** 2) / 2), 0, 25, epsabs=1e-14)[0]

    values = np.array([inner(u) for u in LINE[::10]]) / np.sqrt(2 * np.pi)
    found = tk.Quantity("E[tanh(E[tanh(relu(a*u + v)), v]), u]").to_numpy()(1)
    assert found == pytest.approx(10 * np.tanh(values) @ WEIGHTS[::10], rel=1e-11)


def test_a_discrete_mean_inside():
    u, s = sympy.symbols("u s", real=True)
    pairs = sympy.Tuple(*(((x,), sympy.S.Half) for x in (-1, 2)))
    inner = DiscreteMean(sympy.exp(s * u), sympy.Tuple(s), pairs)
    found = Expectation(sympy.log(inner), [u]).array_form(())()
    assert found == pytest.approx((np.logaddexp(-LINE, 2 * LINE) - np.log(2)) @ WEIGHTS, rel=1e-12)
    assert not mean(inner, [u]).has(Expectation)


def test_a_nested_mean_that_may_have_a_pole_is_refused():
    with pytest.raises(tk.ConvergenceError, match="inner mean"):
        tk.expect("E[1/E[tanh(u + v), v], u]").evalf()


def test_terms_that_cancel_to_0_in_float64_are_not_left_out():
    # In float64 the factor in brackets is 0 from about z = 3 on.
    mean = node("(prox(softplus(-t), t, V, 13*z) - 13*z)*z")
    (V,) = mean.free_symbols
    value, error = mean.approximate_at({V: sympy.Integer(1000)}, context(112))
    same = node("V*sigmoid(-prox(softplus(-t), t, V, 13*z))*z")
    assert abs(value - same.approximate_at({V: sympy.Integer(1000)}, context(112)).value) < 1e-27
    assert error < 1e-27


def test_a_negative_step_in_a_prox_has_no_mean():
    form = node("prox(softplus(t), t, V, z)^2").estimate_form(("V",))
    assert np.isnan(form(np.array([-1.0, 1.0]))[0]).tolist() == [True, False]


def test_the_slope_of_a_nested_mean_at_a_moving_step():
    inner = np.tanh(1 + LINE) ** 2 @ WEIGHTS
    slope = tk.Quantity("E[step(u - a)*log(1 + E[tanh(u + v)^2, v]), u]").diff("a")
    expected = -np.log1p(inner) * np.exp(-0.5) / np.sqrt(2 * np.pi)
    assert slope.to_numpy()(1) == pytest.approx(expected, rel=1e-12)


def test_a_term_whose_mass_is_out_of_reach_is_not_overlooked():
    mean = node("tanh(z)^2 + exp(a*z - a^2/2)")
    law = mean.integrand, mean.variables, mean.covariance
    (a,) = mean.free_symbols
    assert digits.integrate_at(*law, {a: sympy.Integer(100)}, context(96)) is None
    near = digits.integrate_at(*law, {a: sympy.Integer(20)}, context(96))
    assert float(near.value) == pytest.approx(1 + np.tanh(LINE) ** 2 @ WEIGHTS, rel=1e-13)


def test_a_formula_that_is_odd_in_one_variable_has_the_mean_0():
    assert by_quadrature("tanh(u + 1)*tanh(v*w)*sigmoid(u*v^2)", 10, variable="u v w").is_zero
