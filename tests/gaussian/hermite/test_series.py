"""Conventions, projections, derivatives, displays and refusals."""

import math
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
import sympy
from numpy.polynomial import hermite as physicists
from numpy.polynomial import hermite_e as monic

import theorykit as tk
from tests.support import assert_close

MIXED = "relu(z - 1) + tanh(z)"


def floats(series, n):
    return [float(value) for value in series.coefficients(n)]


def test_three_conventions_agree_with_numpy():
    powers = [2, -1, 0, 3, 0.5, 1]
    h = tk.hermite("2 - z + 3*z^3 + z^4/2 + z^5")
    roots = np.sqrt([math.factorial(k) for k in range(6)])
    assert floats(h.monic, 6) == pytest.approx(monic.poly2herme(powers))
    assert floats(h, 6) == pytest.approx(monic.poly2herme(powers) * roots)
    assert floats(h.physicists, 6) == pytest.approx(physicists.poly2herm(powers))


def test_each_convention_sums_to_the_function():
    h, z = tk.hermite("sigmoid(z/2 + 1)"), np.linspace(-1, 1, 5)
    expected = 1 / (1 + np.exp(-z / 2 - 1))
    assert monic.hermeval(z, floats(h.monic, 60)) == pytest.approx(expected, abs=1e-12)
    assert physicists.hermval(z, floats(h.physicists, 60)) == pytest.approx(expected, abs=1e-12)
    assert float(h.physicists[3]) == pytest.approx(floats(h.physicists, 4)[3], rel=1e-14)


@pytest.mark.slow
def test_projections_split_the_function_and_its_norm():
    h = tk.hermite(MIXED)
    low, high = h.up_to(3), h.above(3)
    assert sympy.expand(low.expr + high.expr - h.expr) == 0
    assert floats(low, 6) == [*floats(h, 4), 0, 0]
    assert floats(high, 6) == [0, 0, 0, 0, *floats(h, 6)[4:]]
    assert_close(high.squared_norm.evalf(20), tk.expect(high.expr**2).evalf(25), 20)
    assert_close(low.norm.evalf(12), math.hypot(*floats(h, 4)), 12)
    assert h.above(5).up_to(3).norm.expr == 0


def test_a_tail_norm_keeps_its_digits_when_nearly_all_cancels():
    expected = sympy.E * sum(sympy.Rational(1, math.factorial(k)) for k in range(41, 80))
    assert_close(tk.hermite("exp").above(40).squared_norm.evalf(20), expected.evalf(30), 20)


def test_the_norm_above_degree_one_is_mu2():
    assert_close(
        tk.hermite("silu").above(1).norm.evalf(25), tk.activation("silu").mu2.evalf(30), 25
    )


def test_a_projection_can_be_used_as_a_function():
    assert tk.hermite(tk.hermite(MIXED).above(1))[1].expr == 0
    assert tk.information_exponent(tk.hermite("tanh").above(2)) == 3


@pytest.mark.parametrize("function", ["gelu", "elu", "abs(z)^(3/2)", "where(z^2 > 1, z^2, 1)"])
def test_derivative_shifts_the_coefficients(function):
    h = tk.hermite(function)
    expected = [math.sqrt(k) * c for k, c in enumerate(floats(h, 9))][1:]
    assert floats(h.derivative(), 8) == pytest.approx(expected, rel=1e-13, abs=0)
    assert floats(h.above(2).derivative(), 8) == pytest.approx([0, 0, *expected[2:]], abs=1e-14)


@pytest.mark.parametrize("function", ["step", "log(abs(z))", "abs(z)^(1/4)"])
def test_only_a_projection_of_a_rough_function_has_a_derivative(function):
    h = tk.hermite(function)
    with pytest.raises(tk.DivergenceError):
        h.derivative()
    expected = [math.sqrt(k) * c for k, c in enumerate(floats(h, 5))][1:]
    assert floats(h.up_to(4).derivative(), 5) == pytest.approx([*expected, 0])


@pytest.mark.parametrize(
    ("function", "degree"),
    [
        ("3", 0),
        ("h2 + h5", 5),
        ("(z + a)^3", 3),
        ("relu(z)^2 + relu(-z)^2", 2),
        ("softplus(z) - softplus(-z)", 1),
        ("sin(z)^2 + cos(z)^2 + z", 1),
        ("z + 10^(-50)*tanh(z)", math.inf),
        ("relu", math.inf),
    ],
)
def test_degree(function, degree):
    assert tk.hermite(function).degree == degree


def test_degree_of_projections():
    assert tk.hermite("tanh").up_to(6).degree == 5
    assert tk.hermite("h3 + h5").above(5).degree == 0


def test_a_polynomial_of_high_degree_is_exact():
    h = tk.hermite("h200 + h3/7")
    assert [k for k, c in enumerate(h.coefficients(250)) if not c.is_zero] == [3, 200]
    assert (h[3].expr, h[200].expr) == (sympy.Rational(1, 7), 1)


def test_parameters():
    h = tk.hermite("relu(a*x + b)", variable="x")
    assert h.parameters == h[2].parameters == ("a", "b")
    expected = [floats(h.subs(a=a, b=1), 41) for a in (0, 1, -2)]
    for k in (1, 40):
        assert h[k].to_numpy()([0, 1, -2], 1) == pytest.approx([row[k] for row in expected])
    assert not tk.hermite("relu(s*z)", positive=["s"])[0].expr.has(sympy.Abs)
    with pytest.raises(tk.InputError, match="No value is given for a, b"):
        h.coefficients(3)


def test_a_shift_differentiates_to_the_next_coefficient():
    slope = tk.hermite("tanh(z + b)")[2].diff("b").subs(b=0)
    assert float(slope) == pytest.approx(math.sqrt(3) * floats(tk.hermite("tanh"), 4)[3])


@pytest.mark.parametrize("k", [0, 2, 41])
def test_a_parameter_value_without_a_series_is_refused(k):
    with pytest.raises(tk.DivergenceError):
        tk.hermite("exp(a*z^2 + z)")[k].subs(a=1).evalf()


QUANTITIES = {
    "coefficient": lambda h: h[3],
    "monic": lambda h: h.monic[3],
    "physicists": lambda h: h.physicists[1],
    "physicists' norm": lambda h: h.physicists.norm,
    "norm": lambda h: h.norm,
    "low norm": lambda h: h.up_to(3).squared_norm,
    "high norm": lambda h: h.above(0).norm,
    "derivative": lambda h: h.derivative()[2],
}


@pytest.mark.parametrize("name", QUANTITIES)
def test_simulation_accepts_the_value_and_rejects_another(name):
    quantity = pickle.loads(pickle.dumps(QUANTITIES[name](tk.hermite(MIXED))))
    assert quantity.check(rng=0).status == "agrees"
    assert quantity.check(claim=1.1 * float(quantity), rng=0).status == "disagrees"


def test_simulation_at_a_high_degree():
    assert tk.hermite("sign")[35].check(rng=0, tolerance=0.05).status == "agrees"


def test_pickles():
    h = tk.hermite(MIXED).monic.above(2)
    assert pickle.loads(pickle.dumps(h)) == h
    assert pickle.loads(pickle.dumps(h[40].expr)) == h[40].expr


def test_displays():
    assert repr(tk.hermite("z^3 - 2").monic) == "-2 + 3*He1 + He3"
    assert repr(tk.hermite("tanh")).startswith("0.605706*h1 - 0.148437*h3 + ")
    assert repr(tk.hermite("tanh")).endswith(" + …")
    assert repr(tk.hermite("0")) == "0"
    shown = tk.hermite("z^3").above(1)._repr_latex_()
    assert r"P_{>1} f = \sqrt{6}\,h_{3}" in shown and "f(z) = z^{3}" in shown
    assert "odd part" in str(tk.hermite("softplus")[3].steps)


def test_plot_leaves_out_zeros():
    ax = tk.hermite("tanh").plot(n=8)
    degrees, sizes = ax.lines[0].get_data()
    assert list(degrees) == [1, 3, 5, 7]
    assert sizes[1] == pytest.approx(0.148, abs=1e-3)
    assert tk.hermite("0").plot(ax) is ax
    plt.close(ax.figure)


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda h: h[-1], "at least 0"),
        (lambda h: h[1.5], "whole number"),
        (lambda h: h[10**9], "past the limit"),
        (lambda h: h[2:], "needs an end"),
        (lambda h: h.coefficients(10**9), "past the limit"),
        (lambda h: h.coefficients(3, digits=0), "digits"),
        (lambda h: h.up_to(-1), "at least 0"),
        (lambda h: h.subs(a=1), "not a parameter"),
        (lambda h: tk.hermite("sqrt(z)"), "not real"),
        (lambda h: tk.hermite(np.tanh), "Python function"),
    ],
)
def test_bad_input(misuse, cause):
    with pytest.raises(tk.InputError, match=cause):
        misuse(tk.hermite("tanh"))


@pytest.mark.parametrize("function", ["exp(z^2/4)", "abs(z - 1)^(-1/2)", "tan(z)", "1/(z - 9)"])
def test_no_series_without_a_finite_square(function):
    with pytest.raises(tk.DivergenceError):
        tk.hermite(function)


def test_is_not_iterated_without_end():
    h = tk.hermite("z^2")
    assert [c.expr for c in h[:3]] == [1, 0, sympy.sqrt(2)]
    with pytest.raises(TypeError):
        list(h)
