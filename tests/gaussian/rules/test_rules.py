"""Each family of rules, against textbook formulas and SciPy's quadrature."""

import math

import numpy as np
import pytest
import sympy
from scipy import integrate, special

import theorykit as tk
from tests.gaussian.rules.support import general_value
from tests.support import assert_close

POINT = {"a": "-7/5", "b": "2/3", "c": "1/4", "p": "3/2", "q": "4/5", "rho": "-3/10"}
PAIR = {"rho": "rho"}
PLANE, SPACE = {"variable": "x y"}, {"variable": "x y w"}
GENERAL = {"variable": "x y", "covariance": [["p", "c"], ["c", "q"]]}
TRIPLE = {"variable": "x y w", "covariance": [[1, "b", "c"], ["b", 1, "rho"], ["c", "rho", 1]]}


def quadrature(f, *kinks):
    def weighted(z):
        return f(z) * math.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)

    return integrate.quad(weighted, -14, 14, points=kinks or None, epsabs=1e-12, limit=300)[0]


@pytest.mark.parametrize(
    ("formula", "options", "known"),
    [
        ("sigmoid(a*z)*z^2", {}, "1/2"),
        ("z*softplus(a*z)", {}, "a/2"),
        ("sigmoid(z + b) + sigmoid(z - b)", {}, "1"),
        ("tanh(z)^2 + sech(z)^2", {}, "1"),
        ("tanh(a*z + a^2)^3 - tanh(a*z + a^2)^4", {}, "0"),
        ("Phi(z)^6", {}, "1/7"),
        ("log(abs(a*z))", {}, "log(abs(a)) - (EulerGamma + log(2))/2"),
        ("cosh(a*z + b)", {}, "exp(a^2/2)*cosh(b)"),
        ("sinc(z)", {}, "sqrt(pi/2)*erf(1/sqrt(2))"),
        ("step(sigmoid(z) - 3/4)", {}, "Phi(-log(3))"),
        ("max(u, v)", PAIR, "sqrt((1 - rho)/pi)"),
        ("He5(u)*He5(v)", PAIR, "120*rho^5"),
        ("h200(u)*h200(v)", PAIR, "rho^200"),
        ("softplus(u)*v", PAIR, "rho/2"),
        ("exp(-u^2 - v^2)", PAIR, "1/sqrt(9 - 4*rho^2)"),
        ("relu(u)^2*relu(v)^2", PAIR, "(3*rho*sqrt(1-rho^2) + (1+2*rho^2)*acos(-rho))/(2*pi)"),
        ("erf(x)*erf(y)", GENERAL, "2/pi*asin(2*c/sqrt((1 + 2*p)*(1 + 2*q)))"),
        ("sin(x)*sin(y)", GENERAL, "exp(-(p + q)/2)*sinh(c)"),
        ("x^2*y^2", GENERAL, "p*q + 2*c^2"),
        ("x*y*w^2", TRIPLE, "b + 2*c*rho"),
        ("step(x)*step(y)*step(w)", TRIPLE, "1/8 + (asin(b) + asin(c) + asin(rho))/(4*pi)"),
        ("exp(-x^2/2)*y*erf(w/sqrt(2))", TRIPLE, "(2*rho - b*c)/sqrt(2*pi*(4 - c^2))"),
        ("max(x, y, w)", SPACE, "3/(2*sqrt(pi))"),
        ("(x + y + w)^40", SPACE, "3^20*factorial2(39)"),
        ("sqrt(x^2 + y^2)", PLANE, "sqrt(pi/2)"),
        ("log(x^2 + y^2)", PLANE, "log(2) - EulerGamma"),
        ("step(x^2 + y^2 - p)", PLANE, "exp(-p/2)"),
        ("1/(x^2 + y^2 + w^2)", SPACE, "1"),
        ("x^4/(x^2 + y^2 + w^2)^2", SPACE, "1/5"),
    ],
)
def test_textbook_formulas(formula, options, known):
    found = tk.expect(formula, **options)
    assert found.is_closed_form
    assert_close(general_value(found, POINT, 40), general_value(tk.Quantity(known), POINT, 45), 40)


_HE4_ROOTS = np.polynomial.hermite_e.hermegauss(4)[0]


@pytest.mark.parametrize(
    ("formula", "function", "kinks"),
    [
        ("abs(a*z + b)^p", lambda z: abs(2 / 3 - 1.4 * z) ** 1.5, [10 / 21]),
        ("relu(z - 1)^(3/2)", lambda z: max(z - 1, 0) ** 1.5, [1]),
        ("sqrt(abs(z))*exp(a*z)", lambda z: abs(z) ** 0.5 * math.exp(-1.4 * z), [0]),
        ("z^2*log(abs(z))^2", lambda z: (z * math.log(abs(z))) ** 2, [0]),
        ("1/(1 + a^2*z^2)^2", lambda z: 1 / (1 + 1.96 * z**2) ** 2, []),
        ("z*atan(a*z)", lambda z: z * math.atan(-1.4 * z), []),
        ("exp(z)*cos(b*z^2)", lambda z: math.exp(z) * math.cos(2 * z**2 / 3), []),
        ("erf(a*z)/z", lambda z: math.erf(-1.4 * z) / z, [0]),
        ("erf(z)^2/z^2", lambda z: (math.erf(z) / z) ** 2, [0]),
        ("(exp(a*z) - 1)/z", lambda z: math.expm1(-1.4 * z) / z, [0]),
        ("(1 - cos(a*z))/z^2", lambda z: 2 * (math.sin(0.7 * z) / z) ** 2, [0]),
        ("(sin(z + 1) - sin(1))/z", lambda z: (math.sin(z + 1) - math.sin(1)) / z, [0]),
        ("abs(He4(z))", lambda z: abs(z**4 - 6 * z**2 + 3), _HE4_ROOTS),
        ("abs(z^2 - a)", lambda z: z**2 + 1.4, []),
        ("abs(z^2 - c)", lambda z: abs(z**2 - 0.25), [-0.5, 0.5]),
        ("relu(exp(z) - a)*step(z - b)", lambda z: (math.exp(z) + 1.4) * (z > 2 / 3), [2 / 3]),
        ("step(tanh(z) - b)*z", lambda z: z * (math.tanh(z) > 2 / 3), [math.atanh(2 / 3)]),
        ("gelu(z)^4", lambda z: (z * special.ndtr(z)) ** 4, []),
    ],
)
def test_against_quadrature(formula, function, kinks):
    found = tk.expect(formula)
    assert found.is_closed_form
    assert float(general_value(found, POINT)) == pytest.approx(quadrature(function, *kinks), 1e-8)


@pytest.mark.parametrize(
    ("formula", "f", "g"),
    [
        ("abs(u)^p*abs(v)^q", lambda x: abs(x) ** 1.5, lambda x: abs(x) ** 0.8),
        ("relu(a*u)^p*relu(v)", lambda x: max(-1.4 * x, 0) ** 1.5, lambda x: max(x, 0)),
        ("log(abs(u))*log(abs(v))", lambda x: math.log(abs(x)), lambda x: math.log(abs(x))),
    ],
)
def test_joint_powers(formula, f, g):
    def given(u):
        centre, spread = -0.3 * u, math.sqrt(0.91)
        return quadrature(lambda z: g(centre + spread * z), -centre / spread)

    found = general_value(tk.expect(formula, rho="rho"), POINT)
    assert float(found) == pytest.approx(quadrature(lambda u: f(u) * given(u), 0), 1e-7)


def test_mehler_takes_rho_out_of_the_integral():
    rho = sympy.Symbol("rho", real=True)
    found = tk.expect("tanh(u)*He3(v)", rho="rho").expr / rho**3
    assert not found.free_symbols
    expected = quadrature(lambda z: math.tanh(z) * (z**3 - 3 * z))
    assert float(found.evalf(15)) == pytest.approx(expected, 1e-10)


@pytest.mark.parametrize(
    ("function", "printed"),
    [
        ("relu", "(rho*acos(-rho) + sqrt(1 - rho**2))/(2*pi)"),
        ("sin", "exp(-1)*sinh(rho)"),
        ("step(z - b)", "bvn_cdf(-b, -b, rho)"),
        ("exp(-z^2)", "1/sqrt(9 - 4*rho**2)"),
    ],
)
def test_kernels_read_as_in_a_paper(function, printed):
    assert str(tk.dual_kernel(function).expr) == printed


@pytest.mark.parametrize("function", ["erf(a*z + b)", "gelu(a*z)", "exp(-a^2*z^2)", "step(z - b)"])
def test_no_condition_that_always_holds(function):
    kernel = tk.dual_kernel(function, derivative=True)
    assert kernel.is_closed_form
    assert not kernel.expr.has(sympy.Piecewise)


def test_deltas_pick_out_the_density():
    found = general_value(tk.dual_kernel("step(z - b)", derivative=True), POINT)
    density = math.exp(-(4 / 9) / 0.7) / (2 * math.pi * math.sqrt(0.91))
    assert float(found) == pytest.approx(density, 1e-14)


@pytest.mark.parametrize(
    ("formula", "options", "point", "value"),
    [
        ("sign(a*z)^2", {}, {"a": 0}, 0),
        ("sign(u - v)^2", PAIR, {"rho": 1}, 0),
        ("sign(u - v)^2", PAIR, {"rho": "1/2"}, 1),
        ("exp(a*z^2)", {}, {"a": "1/2"}, sympy.oo),
        ("abs(z)^p", {}, {"p": -1}, sympy.oo),
        ("step(z^2 - a)", {}, {"a": -1}, 1),
        ("indicator(a < z < b)", {}, {"a": 1, "b": 0}, 0),
    ],
)
def test_the_formula_itself_covers_special_values(formula, options, point, value):
    found = general_value(tk.expect(formula, **options), point)
    assert float(found) == float(value)


@pytest.mark.parametrize(
    ("formula", "point", "value"),
    [
        ("relu(a*z + b)^2", {"a": 0, "b": 3}, 9),
        ("relu(a*z + b)^2", {"a": 0, "b": 0}, 0),
        ("step(a*z + b)", {"a": 0, "b": 0}, 0.5),
        ("sinc(a*z)", {"a": 0}, 1),
        ("1/(1 + a^2*z^2)", {"a": 0}, 1),
    ],
)
def test_where_the_formula_divides_by_zero_it_is_derived_anew(formula, point, value):
    quantity = tk.expect(formula)
    assert float(quantity.subs(point)) == value
    assert quantity.to_numpy()(**point) == value


@pytest.mark.parametrize(
    ("formula", "options", "point"),
    [
        ("z*exp(a*z^2)", {}, {"a": 1}),
        ("sign(z)*abs(z)^p", {}, {"p": -2}),
        ("z/(z^2 + a)", {}, {"a": -1}),
        ("cos(a*z)/z^2", {}, {"a": 1}),
        ("x/(x^2 + y^2 + w^2)^p", SPACE, {"p": 2}),
    ],
)
def test_symmetry_gives_no_value_to_a_divergent_integral(formula, options, point):
    quantity = tk.expect(formula, **options)
    with pytest.raises(tk.DivergenceError):
        quantity.subs(point).evalf(10)
    with pytest.raises(tk.TheoryError):
        general_value(quantity, point)


def test_steps_name_their_rules_and_each_is_true():
    steps = tk.expect("gelu(z + 1)*exp(-z^2)").steps
    assert {"completing the square", "Stein's lemma"} <= {
        r for s in steps for r in s.reason.split(", ")
    }
    for step in steps:
        assert_close(step.left.evalf(20), step.right.evalf(25), 18)


_TWELVE = [f"x{i}" for i in range(12)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("relu(a*z + b)^60*erf(c*z + d)", {}),
        ("(z + a)^5000", {}),
        ("(sin(z) + cos(a*z) + exp(b*z) + erf(z))^20", {}),
        ("*".join(f"relu(z - a{i})" for i in range(12)), {}),
        ("log(abs(z))^40", {}),
        ("1/(z^2 + a)^60", {}),
        ("tanh((z + 1)^30)", {}),
        ("sigmoid((z + a + b)^6)", {}),
        ("sigmoid(60*(z + a + b + c + d)) + sigmoid(z + a + b + c + d)", {}),
        (f"max({', '.join(_TWELVE)})", {"variable": _TWELVE}),
    ],
)
def test_work_past_the_budget_is_left_as_an_integral(formula, options):
    assert not tk.expect(formula, **options).is_closed_form


@pytest.mark.parametrize("slope", ["{}", "a{}"])
def test_each_sigmoid_of_a_long_sum_gives_a_half(slope):
    formula = "+".join(f"sigmoid({slope.format(i)}*z)" for i in range(1, 41))
    assert tk.expect(formula).expr == 20


def test_a_long_polynomial_does_not_hide_the_odd_part():
    assert tk.expect("h101(z)*softplus(z)").expr == 0


def test_the_same_integral_in_two_variables_cancels():
    assert tk.expect("tanh(u)^2 - tanh(v)^2", rho="3/10").expr == 0
