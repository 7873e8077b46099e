"""Derivatives, limits and series of closed forms."""

import math

import pytest
import sympy

import theorykit as tk
from tests.gaussian.rules.support import general_value
from tests.support import assert_close
from theorykit.formulas.symbols import Z
from theorykit.means import rules
from theorykit.reading.reader import read_formula

POINT = {"a": "-7/5", "b": "2/3", "rho": "-3/10", "s": "1/5"}


def assert_same(found, known):
    assert found.is_closed_form
    assert_close(general_value(found, POINT, 30), general_value(tk.Quantity(known), POINT, 35), 30)


def test_prices_theorem_gives_the_short_derivative():
    assert str(tk.dual_kernel("relu(z - b)").diff("rho").expr) == "bvn_cdf(-b, -b, rho)"


@pytest.mark.parametrize("factor", [None, 2])
def test_the_derivative_at_the_end_of_the_range(factor):
    kernel = tk.dual_kernel("hardtanh")
    slope = (kernel if factor is None else factor * kernel).diff("rho").subs(rho=1)
    assert float(slope) == pytest.approx((factor or 1) * math.erf(math.sqrt(0.5)), 1e-14)


@pytest.mark.parametrize(
    ("formula", "name"),
    [
        ("gelu(a*z + b)^2", "a"),
        ("erf(z + b)^2", "b"),
        ("step(a*z + b)*z^2", "a"),
        ("sin(a*z)*relu(z - b)", "a"),
        ("abs(z + b)^(1/2)", "b"),
    ],
)
def test_derivatives_against_differences(formula, name):
    quantity, step = tk.expect(formula), sympy.Rational(1, 10**15)
    above, below = (
        general_value(quantity, POINT | {name: sympy.Rational(POINT[name]) + h}, 50)
        for h in (step, -step)
    )
    assert_close(general_value(quantity.diff(name), POINT, 25), (above - below) / (2 * step), 24)


@pytest.mark.parametrize(
    ("formula", "known"),
    [
        ("sign(a*u)^2*step(u)*step(v)", "1/(2*pi)"),
        ("step(u)^2*step(v)*step(u + v)^2*exp(u)", "exp(1/2)*phi(0)*(Phi(1) + phi(1))"),
    ],
)
def test_a_delta_on_a_jump_is_given_no_value(formula, known):
    slope = tk.expect(formula, rho="rho").diff("rho")
    found = general_value(slope, POINT | {"rho": 0}, 10)
    assert_close(found, tk.Quantity(known).evalf(15), 10)


def test_a_kink_in_the_parameter_is_not_differentiated_away():
    with pytest.raises(tk.DivergenceError, match="no derivative"):
        tk.expect("relu(s*z)").diff("s").subs(s=0).evalf(5)


@pytest.mark.parametrize(
    ("formula", "name", "point", "side", "known"),
    [
        ("relu(s*z + b)^2", "s", 0, None, "b^2"),
        ("sign(s*z + s)", "s", 0, "+", "erf(1/sqrt(2))"),
        ("s/(s^2 + z^2)", "s", 0, "+", "sqrt(pi/2)"),
        ("erf(s*z + b)^2", "s", "oo", None, "1"),
        ("erf(s*z)*step(z - 1)", "s", "oo", None, "Phi(-1)"),
        ("gelu(z + s)^2 - s^2", "s", "oo", None, "1"),
        ("elu(z + s)", "s", "-oo", None, "-1"),
        ("sin(z)*relu(z - s)", "s", "-oo", None, "exp(-1/2)"),
        ("s*exp(-s*abs(z))", "s", "oo", None, "sqrt(2/pi)"),
    ],
)
def test_limits(formula, name, point, side, known):
    assert_same(tk.expect(formula).limit(name, point, dir=side), known)


def test_limits_of_kernels_at_the_ends():
    kernel, square = tk.dual_kernel("hardtanh"), "1 - sqrt(2/pi)*exp(-1/2)"
    assert_same(kernel.limit("rho", 1), square)
    assert_same((-kernel).limit("rho", -1, dir="+"), square)


def test_the_series_of_a_kernel_is_mehlers():
    known = "(phi(b) - b*Phi(-b))^2 + Phi(-b)^2*rho + phi(b)^2*rho^2/2"
    assert_same(tk.dual_kernel("relu(z - b)").series("rho", 0, 3), known)


@pytest.mark.slow
def test_a_kernel_is_expanded_from_below_at_one():
    known = "rho/2 + sqrt(2)/(3*pi)*(1 - rho)^(3/2)"
    assert_same(tk.dual_kernel("relu").series("rho", 1, 2), known)


def test_a_series_leaves_out_what_is_flat():
    assert_same(tk.expect("relu(s*z + 1)^2").series("s", 0, 6), "1 + s^2")


@pytest.mark.parametrize(
    ("formula", "options", "point", "known"),
    [
        ("tanh(a*z)^2", {}, "oo", "1"),
        ("tanh(z + a)", {}, "-oo", "-1"),
        ("z*sigmoid(a*(z - 1) + b)", {}, "-oo", "-phi(1)"),
        ("tanh(a*u)*tanh(a*v)", {"rho": "rho"}, "oo", "2*asin(rho)/pi"),
        ("tanh(a + sqrt(a)*z)", {}, "oo", "1"),
        ("log(2*cosh(a*z))/a", {}, "oo", "sqrt(2/pi)"),
        ("softplus(a*z)^2/a^2", {}, "-oo", "1/2"),
        ("tanh(z/a + 1)*sigmoid(a*z^2 - a)", {}, "oo", "2*tanh(1)*Phi(-1)"),
    ],
)
def test_dominated_convergence_at_infinity(formula, options, point, known):
    assert_same(tk.expect(formula, **options).limit("a", point), known)


# The first has a limit, but not that of its integrand; that of the second depends on s being 0.
@pytest.mark.parametrize(
    "formula",
    ["a*sech(a*z)", "tanh(a*s*z)^2", "tanh(cos(a*z))^2", "step(z/a)*tanh(z)", "tanh(sqrt(-a)*z)^2"],
)
def test_no_limit_is_taken_under_the_mean_without_a_proof(formula):
    law = read_formula(formula), (Z,), sympy.ImmutableMatrix([[1]])
    assert rules.limit_at_infinity(*law, "a", sympy.oo) is None


def test_the_derivative_in_a_power():
    moment = tk.expect("abs(z + b)^p").subs(b=1)
    above, below = (moment.subs(p=f"1/2 + {sign}/10^12") for sign in (1, -1))
    quotient = ((above - below) * 10**12 / 2).evalf(22)
    assert_close(moment.diff("p").subs(p="1/2").evalf(20), quotient, 20)
    for expand in (moment.series, moment.limit):
        with pytest.raises(tk.ConvergenceError, match="hypergeometric"):
            expand("p", 0)
