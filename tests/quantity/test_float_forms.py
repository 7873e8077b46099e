"""`to_numpy()` and a called Activation give what `evalf` gives, or NaN where that refuses."""

import math

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import erfcx, log_ndtr

import theorykit as tk


@pytest.mark.parametrize(
    ("quantity", "point", "expected"),
    [
        # E 1/(a + z²) = √(π/2a) erfcx(√(a/2)).
        (lambda: tk.expect("1/(a + z^2)"), 1500, math.sqrt(math.pi / 3000) * erfcx(750**0.5)),
        (lambda: tk.expect("sinc(a*z)^2"), 1e-9, 1.0),
        (lambda: tk.dual_kernel("relu").diff("rho"), 1 + 2.3e-16, 0.5),
        (lambda: tk.Quantity("(1 - cos(a))/a^2"), 1e-9, 0.5),
        (lambda: tk.Quantity("exp(-a)*10^300"), 750, math.exp(-750 + 300 * math.log(10))),
        (lambda: tk.Quantity("a*(1 - erf(20))"), 1, math.erfc(20)),
        (lambda: tk.Quantity("a - 1/10"), 0.1, 0),
        (lambda: tk.Quantity("sqrt(a - 1)*sqrt(a - 4)"), 0, -2),
        (lambda: tk.Quantity("log(Phi(a))"), -50, log_ndtr(-50)),
        (
            lambda: tk.Quantity("phi(a)/(1 - Phi(a))"),
            50,
            math.sqrt(2 / math.pi) / erfcx(50 / 2**0.5),
        ),
    ],
)
def test_points_at_which_float64_fails(quantity, point, expected):
    assert quantity().to_numpy()(point) == pytest.approx(expected, rel=1e-10, abs=0)


def test_one_point_does_not_cost_the_array():
    m = tk.self_consistent("m = 1/(z + 1/(1 + m))").solve()["m"]
    # z = −2 lies inside the spectrum, and z = 0 at its hard edge.
    np.testing.assert_allclose(m.to_numpy()([0.5, -2, 1 / 6, 0]), [1, np.nan, 2, np.nan])
    with pytest.raises(tk.ConvergenceError, match="does not reach"):
        m.to_numpy()(-2)
    with pytest.raises(tk.ConvergenceError, match="does not reach z = -2"):
        tk.self_consistent("m = 1/(z + 1/(1 + m))").sweep(z=[1, -2])
    model = tk.LinearRidge(teacher="tanh", psi1="p", ridge=0, noise_std=1)
    assert np.isfinite(model.risk.to_numpy()([0.5, 1, 2])).tolist() == [True, False, True]


def test_arithmetic_on_a_root_keeps_its_imaginary_part():
    product = "z" * tk.self_consistent("m = 1/(z + 1/(1 + m))").solve()["m"]
    assert product.to_numpy()(1j) == pytest.approx(((-1 + 4j) ** 0.5 - 1j) / 2)


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("gelu", lambda x: x * mpmath.ncdf(x)),
        ("gelu_tanh", lambda x: x * (1 + mpmath.tanh(
            mpmath.sqrt(2 / mpmath.pi) * (x + mpmath.mpf("0.044715") * x**3))) / 2),
        ("softplus(z) - z", lambda x: mpmath.log(1 + mpmath.exp(-x))),
        ("1 - tanh(z)^2", lambda x: mpmath.sech(x) ** 2),
        ("z - tanh(z)", lambda x: x - mpmath.tanh(x)),
        ("h200", lambda x: mpmath.hermite(200, x / mpmath.sqrt(2)) / mpmath.sqrt(
            2**200 * mpmath.factorial(200))),
    ],
)  # fmt: skip
def test_an_activation_in_its_tails(name, formula):
    points = [-20, -9, -1e-7, 1e-7, 9, 20, 35]
    with mpmath.workdps(400):
        expected = [float(formula(mpmath.mpf(x))) for x in points]
    np.testing.assert_allclose(tk.activation(name)(points), expected, rtol=1e-9, atol=1e-300)


_TERMS = st.sampled_from(
    ["1", "a", "a^2", "exp(a)", "exp(-a^2)", "cos(a)", "tanh(a)", "erf(a)", "Phi(a)", "softplus(a)",
     "sqrt(1 + a^2)", "log(abs(a))", "relu(a - 1/10)", "sigmoid(a)", "floor(10*a)", "gamma(a)"]
)  # fmt: skip
FORMULAS = st.builds(
    "(({}) - ({})) {} (a + {})".format, _TERMS, _TERMS, st.sampled_from("*/"), _TERMS
)
POINTS = np.array([0, 0.1, 0.3, 1, -1, 1e-9, -1e-5, 1 + 1e-12, 7.5, -12, 40, -40, 600])


@given(FORMULAS)
def test_to_numpy_equals_evalf(formula):
    quantity = tk.Quantity(formula)
    if not quantity.parameters:
        return
    for point, value in zip(POINTS, quantity.to_numpy()(POINTS), strict=True):
        try:
            expected = float(quantity.subs(a=point))
        except tk.TheoryError:
            continue
        assert value == pytest.approx(expected, rel=1e-9, abs=1e-300)
