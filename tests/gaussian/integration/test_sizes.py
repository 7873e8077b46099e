"""Quadrature stops at its limits on subdivisions and variables, and says so."""

import numpy as np
import pytest

import theorykit as tk
from tests.gaussian.integration.bare import node


@pytest.mark.parametrize(
    ("formula", "variable", "reason"),
    [
        ("abs(sin(2000*z))", "z", "more than 4,000 kinks"),
        ("tanh(cos(10^6*z))^2", "z", "too many fine features"),
        ("tanh(u*v + w*x + y)^2", "u v w x y", "limit is four"),
        ("z0", [f"z{k}" for k in range(13)], "limit of 12"),
    ],
)
def test_past_a_limit(formula, variable, reason):
    with pytest.raises(tk.TheoryError, match=reason):
        tk.expect(formula, variable=variable).evalf()


def test_floats_give_up_a_mean_that_needs_too_many_halvings_and_keep_the_others():
    values, errors = node("cos(a*z)^2").estimate_form(("a",))(np.array([1, 1e6, 30]))
    assert np.isnan(values[1]) and np.isnan(errors[1])
    np.testing.assert_allclose(values[::2], [(1 + np.exp(-2)) / 2, 1 / 2], rtol=1e-12)


def test_float_gives_the_digits_that_a_steep_nested_mean_has():
    x = np.arange(-9, 9, 0.01)
    weights = np.exp(-x * x / 2) / np.exp(-x * x / 2).sum()
    expected = weights @ (np.tanh(20 * (x[:, None] + x)) @ weights) ** 2
    assert float(tk.Quantity("E[E[tanh(20*(u + v)), v]^2, u]")) == pytest.approx(expected, 1e-8)
