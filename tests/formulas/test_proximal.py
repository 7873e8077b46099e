"""The proximal map, against a direct minimisation of f(t) + (t − w)²/(2V)."""

import pickle

import mpmath
import numpy as np
import pytest
import sympy

import theorykit as tk

mp = mpmath.MPContext()
mp.dps = 70
Y, L = mp.mpf(-3) / 2, mp.mpf(2) / 5
FUNCTIONS = {
    "l*abs(t)": lambda t: L * abs(t),
    "relu(1 - y*t)": lambda t: max(1 - Y * t, 0),
    "relu(1 - y*t)^2": lambda t: max(1 - Y * t, 0) ** 2,
    "huber(y - t, l)": lambda t: (Y - t) ** 2 / 2 if abs(Y - t) < L else L * abs(Y - t) - L**2 / 2,
    "l*abs(t) + (1 - l)*t^2/2": lambda t: L * abs(t) + (1 - L) * t**2 / 2,
    "where(abs(t) <= l, t, oo)": lambda t: t + 1e9 * max(abs(t) - L, 0),
    "softplus(-y*t)": lambda t: mp.log(1 + mp.exp(-Y * t)),
    "l*logcosh(y - t)": lambda t: L * mp.log(mp.cosh(Y - t)),
    "abs(t)^(1 + l)": lambda t: abs(t) ** (1 + L),
    "abs(t) + exp(t)": lambda t: abs(t) + mp.exp(t),
    "max(exp(t), l)": lambda t: max(mp.exp(t), L),
    "-log(t)": lambda t: -mp.log(t) if t > 0 else 1e9 * (1 - t),
    "-log(Phi(y*t))": lambda t: -mp.log(mp.ncdf(Y * t)),
    "t^2 + l*cos(t)": lambda t: t**2 + L * mp.cos(t),
}


def minimiser(f, V, w):
    """By golden sections, which need no derivative."""
    low, high, share = mp.mpf(-60), mp.mpf(60), (3 - mp.sqrt(5)) / 2
    for _ in range(150):
        a, b = low + share * (high - low), high - share * (high - low)
        is_left = f(a) + (a - w) ** 2 / (2 * V) < f(b) + (b - w) ** 2 / (2 * V)
        low, high = (low, b) if is_left else (a, high)
    return low


def with_values(quantity):
    names = {s.name for s in quantity.expr.free_symbols}
    return quantity.subs({k: v for k, v in {"y": "-3/2", "l": "2/5"}.items() if k in names})


@pytest.mark.parametrize("formula", FUNCTIONS)
def test_it_is_the_minimiser(formula):
    quantity = with_values(pickle.loads(pickle.dumps(tk.Quantity(f"prox({formula}, t, V, w)"))))
    points = [(0.75, -2.5), (0.75, 0.125), (20, 3.5)]
    expected = [minimiser(FUNCTIONS[formula], *map(mp.mpf, point)) for point in points]
    V, w = np.transpose(points)
    found = quantity.to_numpy()(V=V, w=w)
    np.testing.assert_allclose(found, np.array(expected, float), rtol=1e-12, atol=1e-25)
    assert abs(mp.mpf(str(quantity.subs(V=20, w=3.5).evalf(28))) - expected[2]) < 1e-26


def test_piecewise_quadratic_functions_have_closed_forms():
    for formula in list(FUNCTIONS)[:6]:
        assert "prox" not in str(tk.Quantity(f"prox({formula}, t, V, w)").expr)
    assert tk.Quantity("prox(abs(t), t, 1/2, 2)").expr == sympy.Rational(3, 2)


@pytest.mark.parametrize("name", ["V", "w", "y"])
def test_derivatives(name):
    def exact(**moved):
        V, w, y = ({"V": 2, "w": 0.5, "y": Y} | moved).values()
        return mp.findroot(lambda t: t - V * y / (1 + mp.exp(y * t)) - w, 0)

    point = {"V": 2, "w": 0.5, "y": -1.5}
    second = tk.Quantity("prox(softplus(-y*t), t, V, w)").diff(name).diff(name).subs(point)
    expected = mp.diff(lambda x: exact(**{name: x}), point[name], 2)
    assert abs(mp.mpf(str(second.evalf(25))) - expected) < 1e-23


def test_extreme_arguments():
    w = np.array([-1e200, -1e5, -700, 0, 1e-30, 800, 1e5, 1e200])
    for V in (1e-12, 1, 1e12):
        t = tk.Quantity("prox(exp(t), t, V, w)").to_numpy()(V=V, w=w)
        np.testing.assert_allclose(V * np.exp(t[3:]), (w - t)[3:], rtol=1e-11)
        np.testing.assert_allclose(t[:3], w[:3], rtol=1e-14)


@pytest.mark.parametrize(
    "formula", ["tanh(t)", "-abs(t)", "step(t)", "t^3", "t^(3/2)", "1/t^2", "t^2 + 2.001*cos(t)"]
)
def test_a_function_that_is_not_convex_is_refused(formula):
    with pytest.raises(tk.InputError, match="not convex"):
        tk.Quantity(f"prox({formula}, t, 1, w)")


@pytest.mark.parametrize(
    ("formula", "values"),
    [
        ("abs(t)", {"V": -1}),
        ("softplus(t)", {"V": -1}),
        ("l*abs(t)", {"V": 1, "l": -1}),
        ("abs(t)^l", {"V": 1, "l": 0.5}),
        ("t^2 + l*cos(t)", {"V": 1, "l": 3}),
    ],
)
def test_values_that_break_it_are_refused(formula, values):
    quantity = tk.Quantity(f"prox({formula}, t, V, w)")
    assert np.isnan(quantity.to_numpy()(w=3, **values))
    with pytest.raises(tk.TheoryError):
        quantity.subs(w=3, **values).evalf()


def test_its_variable_is_bound_and_it_prints_as_typed():
    expr = tk.Quantity("prox(softplus(t), t, 1, 2*t)").expr
    assert {s.name for s in expr.free_symbols} == {"t"}
    assert tk.Quantity(str(expr)).expr == expr
    assert r"\operatorname{prox}" in sympy.latex(expr**2)


@pytest.mark.parametrize("formula", ["abs(t)", "softplus(t)"])
def test_a_random_step_that_may_be_negative_is_refused(formula):
    with pytest.raises(tk.InputError, match="negative V"):
        tk.expect(f"prox({formula}, t, z, 1)").evalf()
