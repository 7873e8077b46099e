"""Series of means in an order parameter at 0, against the values of the means close by."""

import numpy as np
import pytest
import sympy

import theorykit as tk
from tests.gaussian.integration.bare import node
from theorykit.numerics.evaluate import evalf

ROOT = sympy.Symbol("s", positive=True)
X = "(sqrt(q)*u + sqrt(1 - q)*v)"


def in_root(formula, **options):
    mean = node(formula, **options)
    (q,) = mean.free_symbols
    return mean.xreplace({q: ROOT**2})


@pytest.mark.parametrize(
    ("formula", "variables"),
    [
        ("log(Phi((sqrt(q)*z - 1/3)/sqrt(1 - q)))", "z"),
        ("exp(-10*q)*sinh(20*q + sqrt(20*q)*z)/(19 + exp(-10*q)*cosh(20*q + sqrt(20*q)*z))", "z"),
        ("z*tanh(q + sqrt(q)*z)/sqrt(q)", "z"),
        ("tanh(relu(1 + sqrt(q)*z))", "z"),
        ("prox(softplus(t), t, 1, sqrt(q)*z)^2", "z"),
        (f"({X}*tanh({X}*sqrt(q)*u/(1 - q)) - sqrt(q)*u)^2", "u v"),
    ],
)
def test_the_remainder_is_of_the_next_order(formula, variables):
    mean, near = in_root(formula, variable=variables), {ROOT: sympy.Rational(1, 1000)}
    series = mean.taylor_polynomial(ROOT, 6)
    assert abs(evalf(series.xreplace(near), 20) - evalf(mean.xreplace(near), 20)) < 1e-15


@pytest.mark.parametrize(
    "formula", ["abs(tanh(sqrt(q)*z))", "1/(1 - q*z^2)", "tanh(sqrt(q)/z)", "log(q + q*z^2)"]
)
def test_a_mean_that_changes_its_nature_has_no_such_series(formula):
    assert in_root(formula).taylor_polynomial(ROOT, 4) is None


def test_a_kernel_at_a_small_correlation():
    x, w = np.polynomial.hermite_e.hermegauss(200)
    first, third = (w @ (np.tanh(x) * he) / w.sum() for he in (x, x**3 - 3 * x))
    series = tk.expect("tanh(u)*tanh(v)", rho="rho").series("rho", 0, 5).subs(rho="1/2")
    assert float(series) == pytest.approx(first**2 / 2 + third**2 / 48, rel=1e-10)
