"""General terms, against textbook formulas and against quadrature, which knows none of them."""

import math
import pickle

import pytest
import sympy

import theorykit as tk
from theorykit.gaussian.hermite import K
from theorykit.gaussian.hermite.polynomials import He
from theorykit.means.integration.hermite_transform import transform

DEGREES = (0, 1, 2, 3, 4, 7, 40, 41)


def assert_matches_quadrature(coefficient, function):
    approximations = transform(tk.activation(function).expr, range(max(DEGREES) + 1), 100)
    for k in DEGREES:
        value = sympy.N(coefficient(k), 35)
        assert abs(value - sympy.Float(str(approximations[k].value), 35)) < 1e-26, k


def with_values(expr, values):
    return expr.subs({s: sympy.S(values[s.name]) for s in expr.free_symbols - {K}})


@pytest.mark.parametrize(
    "function",
    [
        "relu(z - 1)",
        "3*relu(1/3 - 2*z)",
        "relu(z + sqrt(2))^3",
        "abs(2*z + 1)",
        "sign(z - 1/2)",
        "step(z - 1)*step(2 - z)",
        "hardtanh",
        "hardswish",
        "where(abs(z) < 1, z^2/2, abs(z) - 1/2)",
        "erf(2*z - 1)",
        "gelu(2*z + 1)",
        "2^z + sinh(z/2)",
        "z^2*sin(2*z + 1)",
        "cos(z)^3",
        "exp(z)*cos(3*z)",
        "z*exp(-z^2)*cos(z)",
        "exp(z^2/9 + z)",
        "abs(z)^(1/2)",
        "sign(z)*abs(z)^(-1/3)",
        "(z - 2)^5 + relu(z)",
    ],
)
def test_against_quadrature(function):
    term = tk.hermite(function).general_term.expr
    assert_matches_quadrature(lambda k: term.subs(K, k), function)


@pytest.mark.parametrize(
    "function",
    ["relu(a*z + b)", "step(a*z + b)", "erf(a*z + b)", "gelu(a*z) + b", "exp(a*z^2/20 + b*z)"],
)
@pytest.mark.parametrize(("a", "b"), [(2, -1), (-2, 1), (0, 1), (1, 0)])
def test_holds_at_negative_and_degenerate_parameters(function, a, b):
    h = tk.hermite(function)
    term, special = h.general_term.expr, tk.activation(function).subs(a=a, b=b)
    assert_matches_quadrature(lambda k: with_values(term, {"a": a, "b": b}).subs(K, k), special)
    high = sympy.N(with_values(h[41].expr, {"a": a, "b": b}), 20)
    assert float(high) == pytest.approx(float(h[41].subs(a=a, b=b)), rel=1e-14, abs=0)


def test_relu_has_the_textbook_coefficients():
    term = tk.hermite("relu").general_term.expr
    for k in range(2, 30, 2):
        size = sympy.factorial2(k - 3) / sympy.sqrt(2 * sympy.pi * math.factorial(k))
        assert term.subs(K, k) == (-1) ** (k // 2 + 1) * size


@pytest.mark.parametrize("function", ["relu", "gelu", "erf", "z^2*sin(2*z)", "z^2*exp(-z)"])
def test_is_short(function):
    h = tk.hermite(function)
    for series in (h, h.monic, h.physicists):
        assert sympy.count_ops(series.general_term.expr) < 30


def test_has_no_value_where_the_mean_is_infinite():
    assert with_values(tk.hermite("exp(a*z^2)").general_term.expr, {"a": 1}) is sympy.nan
    assert with_values(tk.hermite("abs(z)^p").general_term.expr, {"p": "-3/2"}) is sympy.nan


def test_of_projections_and_conventions():
    h = tk.hermite("relu(z - 1)")
    for series in (h.above(2), h.up_to(3), h.monic.above(0), h.physicists):
        term = series.general_term.expr
        for k in range(6):
            assert sympy.simplify(term.subs(K, k) - series[k].expr) == 0


def test_a_parameter_cannot_be_called_k():
    with pytest.raises(tk.InputError, match="Rename the parameter k"):
        _ = tk.hermite("sin(k*z)").general_term


def test_symbolic_degree_at_zero():
    assert [He(K, sympy.S.Zero).subs(K, n) for n in range(7)] == [1, 0, -1, 0, 3, 0, -15]


def test_is_a_quantity_in_k():
    term = pickle.loads(pickle.dumps(tk.hermite("exp(a*z)").general_term))
    assert term.parameters == ("a", "k")
    expected = 2**3 * sympy.exp(2) / sympy.sqrt(6)
    assert term.subs(a=2, k=3) == term.subs(k="2*m + 1").subs(a=2).subs(m=1) == expected
    assert term.subs(a="1/2", k=1).check(rng=0).status == "agrees"
    with pytest.raises(tk.InputError, match="whole number"):
        term.subs(k="1/2")


def test_on_arrays_at_poles_of_gamma_and_past_the_range_of_factorials():
    size = sympy.factorial2(197) / sympy.sqrt(2 * sympy.pi * math.factorial(200))
    values = tk.hermite("relu").general_term.to_numpy()([1, 3, 200])
    assert list(values) == pytest.approx([0.5, 0, -float(size)], rel=1e-14, abs=0)


def test_a_name_as_the_degree():
    assert tk.hermite("exp(z)")["2*n"].subs(n=1).expr == sympy.sqrt(sympy.E / 2)
    with pytest.raises(tk.InputError, match="must be a number"):
        tk.hermite("tanh")["k"]
