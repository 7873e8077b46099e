"""Zeros that come from a symmetry are exact, and no symmetry is claimed that does not hold."""

import numpy as np
import pytest

import theorykit as tk
from theorykit.gaussian.hermite.parity import polynomial_part

POINTS = np.array([0.13, 0.71, 1.37, 2.9, 4.1])
EVEN, ODD = 0, 1


@pytest.mark.parametrize(
    ("function", "parity"),
    [
        ("sigmoid", EVEN),
        ("silu", ODD),
        ("gelu_tanh", ODD),
        ("hardswish", ODD),
        ("softplus(z, 3)", ODD),
        ("(z + sqrt(z^2 + 4))/2", ODD),
        ("elu(z) - elu(-z)", EVEN),
        ("sigmoid(z - 1) + sigmoid(z + 1)", EVEN),
        ("1/(1 + (z - 1)^2) + 1/(1 + (z + 1)^2)", ODD),
        ("tanh(z)^2 + sech(z)^2", EVEN),
        ("floor(z)", EVEN),
        ("ceil(2*z)/2", EVEN),
        ("floor(z + 1/2)", EVEN),
        ("step(sin(z))", EVEN),
        ("sigmoid(sin(z))", EVEN),
        ("softplus(z^3 + z)", ODD),
        ("atan(exp(z))", EVEN),
    ],
)
def test_polynomial_parts(function, parity):
    f = tk.activation(function)
    part = tk.activation(polynomial_part(f.expr, parity))
    expected = (f(POINTS) + (-1) ** parity * f(-POINTS)) / 2
    np.testing.assert_allclose(part(POINTS), expected, atol=1e-13)
    assert tk.hermite(f)[40 + parity].expr == 0


@pytest.mark.parametrize(
    "function",
    [
        "mish",
        "elu",
        "tanh(z + 10^(-30))",
        "floor(z + 1/3)",
        "floor(relu(z))",
        "step(sin(z) - 1/2)",
        "atan(exp(z)) + 10^(-40)*cos(z) + 10^(-40)*sin(z)",
        "sigmoid(z) + step(z - 30)",
    ],
)
def test_near_symmetries_are_not_taken(function):
    expr = tk.activation(function).expr
    assert [polynomial_part(expr, parity) for parity in (EVEN, ODD)] == [None, None]


@pytest.mark.parametrize(
    "function",
    ["softplus", "elu", pytest.param("(z + 1)*tanh(z)^2 + mish(z) + z^2", marks=pytest.mark.slow)],
)
def test_centring_leaves_an_exact_zero(function):
    f = tk.activation(function)
    for centred in (f.centered(), f.standardized()):
        assert tk.hermite(centred).coefficients(2)[0] == 0


def test_a_zero_at_a_root_of_a_hermite_polynomial_is_exact():
    assert tk.hermite("relu(z - 1)")[4].expr == 0
    assert tk.hermite("step(z - sqrt(3))")[4].expr == 0
    assert tk.hermite("step(z - 1) + tanh(z)^2").coefficients(5)[3] == 0
