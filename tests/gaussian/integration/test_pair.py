import pytest
import sympy

import theorykit as tk
from tests.gaussian.integration.bare import by_quadrature, by_sympy, node
from tests.support import assert_close, reference
from theorykit.means.integration import digits, pair
from theorykit.means.mean import Expectation
from theorykit.numerics.evaluate import evalf

U, V = sympy.symbols("u v", real=True)

# Formula, correlation and closed form.
SHAPES = {
    "a disc": ("step(1 - u^2 - v^2)", 0, "1 - exp(-1/2)"),
    "a singular point": ("1/sqrt(u^2 + v^2)", 0, "sqrt(pi/2)"),
    "a kink between like functions": ("step(sigmoid(u) - sigmoid(2*v))*u", 0, "1/sqrt(10*pi)"),
    "a thin wedge": ("step(u)*step(v)", "-1 + 10^-20", "asin(sqrt(10**-20/2))/pi"),
}
SLOW_SHAPES = {
    "a straight kink": ("max(u, v)", "3/10", "sqrt(7/10/pi)"),
    "a cone": ("sqrt(u^2 + v^2)", 0, "sqrt(pi/2)"),
    "a logarithmic point": ("log(u^2 + v^2)", 0, "log(2) - EulerGamma"),
    "a wave in a product": ("cos(u*v)", 0, "1/sqrt(2)"),
    "crossing singular lines": (
        "abs(u*v)^(-1/2)",
        "1/2",
        "gamma(1/4)**2/sqrt(2)/pi*hyper([1/4, 1/4], [1/2], 1/4)",
    ),
    "growth that the density beats": ("exp(u*v/4)", "1/2", "1/sqrt(49/64 - 1/16)"),
    "a hyperbola": ("step(u*v - 1)*u*v", 0, "besselk(1, 1)/pi"),
    "a corner far from 0": ("step(u - 30)*step(v - 20)", 0, "erfc(30/sqrt(2))*erfc(20/sqrt(2))/4"),
    "a narrow bump on a constant": (
        "1 + 10^8*exp(-10^8*((u - 1)^2 + v^2))",
        0,
        "1 + 10**8/(1 + 2*10**8)*exp(-10**8/(1 + 2*10**8))",
    ),
}


@pytest.fixture
def without_series(monkeypatch):
    monkeypatch.setattr(pair, "mehler_mean", lambda *arguments: None)
    digits._mean.cache_clear()


@pytest.mark.parametrize(("formula", "rho", "closed_form"), SHAPES.values(), ids=SHAPES)
def test_shapes(formula, rho, closed_form, without_series):
    assert_close(by_quadrature(formula, 12, rho=rho), by_sympy(closed_form, 12), 12)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*SHAPES, *SLOW_SHAPES])
def test_shapes_to_30_digits(name, without_series):
    formula, rho, closed_form = (SHAPES | SLOW_SHAPES)[name]
    assert_close(by_quadrature(formula, 30, rho=rho), by_sympy(closed_form, 30), 30)


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", [c for c in reference("gaussian") if c["family"] == "bivariate"], ids=lambda c: c["id"]
)
def test_cubature_alone_gives_the_reference(case, without_series):
    assert_close(
        by_quadrature(case["expr"], 30, case["params"], rho=case["rho"]), case["value"], 30
    )


@pytest.mark.slow
def test_near_perfect_correlation_follows_prices_theorem():
    """K(1 − ε) = E tanh² − ε·E sech⁴ + O(ε²)."""
    expected = by_quadrature("tanh(z)^2 - sech(z)^4/10^18", 35)
    assert_close(by_quadrature("tanh(u)*tanh(v)", 30, rho="1 - 10^-18"), expected, 30)


def test_many_variables_reduce_to_their_directions():
    one = by_quadrature("tanh(x + 2*y - 2*w)^2", 30, variable=["x", "y", "w"])
    assert_close(one, by_quadrature("tanh(3*z)^2", 30), 30)
    two = by_quadrature("erf(x + y)*erf(y + w)", 30, variable=["x", "y", "w"])
    assert_close(two, by_sympy("2/pi*asin(2/5)", 30), 30)


def test_five_directions_are_refused():
    with pytest.raises(tk.ConvergenceError, match="limit is four"):
        tk.expect("tanh(x*y*w + u*v + 1)", variable=["x", "y", "w", "u", "v"]).evalf()


def test_a_curve_that_cannot_be_solved_is_refused():
    with pytest.raises(tk.ConvergenceError, match="cannot be solved"):
        tk.expect("relu(sin(u*v) + u*v^3 - erf(u + v))", rho="1/2").evalf()


def test_derivatives_in_rho_hold_deltas():
    """The second derivative of the arc-cosine kernel is the density at the origin."""
    rho = sympy.Symbol("rho", real=True)
    bend = node("relu(u)*relu(v)", rho="rho").diff(rho, 2).subs(rho, sympy.Rational(3, 5))
    assert_close(evalf(bend, 30), by_sympy("5/8/pi", 30), 30)


def test_the_derivative_of_a_delta_on_a_slanted_line():
    """With s = u + v of variance 3, E[δ'(s − 1)·u] = −d/ds[(s/2)·density(s)] at 1."""
    half = sympy.Rational(1, 2)
    spike = Expectation(sympy.DiracDelta(U + V - 1, 1) * U, [U, V], [[1, half], [half, 1]])
    assert_close(evalf(spike, 30), by_sympy("-exp(-1/6)/3/sqrt(6*pi)", 30), 30)


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        ("1/(u^2 + v^2)", "pole"),
        ("tanh(u)/v", "pole"),
        ("1/(u^2 + v^2 - 1)", "pole"),
        ("(u^2 + v^4)^(-4/5)", "pole"),
        ("cos(u)/(v - 50)^2", "pole"),
        ("exp(2*u*v/3)", "grows too fast"),
        ("exp(u^2*v^2/1000)", "grows too fast"),
    ],
)
def test_divergence(formula, reason):
    with pytest.raises(tk.DivergenceError, match=reason):
        tk.expect(formula, rho="1/2").evalf()


@pytest.mark.parametrize("formula", ["exp(0.666*u*v)", "(u^2 + v^4)^(-7/10)", "log(abs(u*v - 1))"])
def test_barely_finite_means_are_not_called_infinite(formula):
    assert tk.expect(formula, rho="1/2").expr.is_real


def test_an_integrand_that_is_not_real_is_refused():
    with pytest.raises(tk.InputError, match="not real"):
        tk.expect("sqrt(1 + u*v)", rho="1/2").evalf()


def test_a_tiny_correlation_keeps_its_digits():
    """K(ρ) = (E z·tanh z)²·ρ + O(ρ³)."""
    expected = by_quadrature("z*tanh(z)", 35) ** 2 / 10**40
    assert_close(by_quadrature("tanh(u)*tanh(v)", 30, rho="10^-40"), expected, 30)
