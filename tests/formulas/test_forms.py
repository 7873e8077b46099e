import math
import pickle

import numpy as np
import pytest
import sympy

from theorykit.formulas.calculus import distributional_derivative, pointwise_derivative
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.symbols import Z
from theorykit.reading.reader import read_function

CATALOGUE = {
    "identity": lambda x: x,
    "relu": lambda x: max(x, 0),
    "leaky_relu": lambda x: x if x > 0 else x / 100,
    "abs": abs,
    "sign": lambda x: math.copysign(1, x),
    "step": lambda x: float(x > 0),
    "erf": math.erf,
    "sigmoid": lambda x: 1 / (1 + math.exp(-x)),
    "softplus": lambda x: math.log1p(math.exp(x)),
    "gelu": lambda x: x * math.erfc(-x / math.sqrt(2)) / 2,
    "silu": lambda x: x / (1 + math.exp(-x)),
    "elu": lambda x: x if x > 0 else math.expm1(x),
    "selu": lambda x: 1.0507009873554805 * (x if x > 0 else 1.6732632423543772 * math.expm1(x)),
    "mish": lambda x: x * math.tanh(math.log1p(math.exp(x))),
    "hardtanh": lambda x: max(-1, min(1, x)),
    "relu6": lambda x: max(0, min(6, x)),
    "hardswish": lambda x: x * max(0, min(6, x + 3)) / 6,
    "softsign": lambda x: x / (1 + abs(x)),
    "log(cosh(z))": lambda x: math.log(math.cosh(x)),
    "h4": lambda x: (x**4 - 6 * x**2 + 3) / math.sqrt(24),
}


@pytest.mark.parametrize("name", CATALOGUE)
def test_catalogue_against_the_standard_library(name):
    x = [-30, -7, -2, -0.3, 0.4, 2, 7, 30]
    form = pickle.loads(pickle.dumps(NumpyForm(read_function(name), ["z"])))
    np.testing.assert_allclose(form(x), [CATALOGUE[name](point) for point in x], rtol=1e-12)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CATALOGUE)
def test_no_overflow_in_a_function_or_its_derivative(name):
    function = read_function(name)
    for expr in function, pointwise_derivative(function, Z):
        assert np.isfinite(NumpyForm(expr, ["z"])([-800, 800, -1e5, 1e5])).all()


def test_overflow_on_the_way_to_a_finite_value():
    assert NumpyForm(read_function("softplus"), ["z"])(800) == 800
    assert NumpyForm(read_function("log(2 + exp(z))"), ["z"])(800) == 800
    assert NumpyForm(read_function("sinh(z)/cosh(z)"), ["z"])(-800) == -1


def test_a_constant_has_the_shape_of_its_argument():
    assert NumpyForm(sympy.Integer(2), ["z"])(np.zeros((2, 3))).shape == (2, 3)


@pytest.mark.parametrize(
    ("function", "jump"),
    [("step(z)^3", 1), ("2 if z > 0 else -1", 3), ("tanh(sign(z))", 2 * sympy.tanh(1))],
)
def test_a_jump_gives_a_delta_of_its_height(function, jump):
    derivative = distributional_derivative(read_function(function), Z)
    assert sympy.integrate(derivative, (Z, -1, 1)) == jump


def test_a_kink_gives_no_delta():
    assert not distributional_derivative(read_function("elu"), Z).has(sympy.DiracDelta)
