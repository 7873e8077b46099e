import pickle

import mpmath
import numpy as np
import pytest
import sympy

import theorykit as tk
from tests.support import assert_close


def sigmoid(z):
    return 1 / (1 + mpmath.exp(-z))


def clip(z, low, high):
    return min(max(z, low), high)


CATALOGUE = {
    "relu": lambda z: max(z, 0),
    "leaky_relu": lambda z: max(z, z / 100),
    "abs": abs,
    "sign": mpmath.sign,
    "step": lambda z: (1 + mpmath.sign(z)) / 2,
    "erf": mpmath.erf,
    "tanh": mpmath.tanh,
    "sigmoid": sigmoid,
    "softplus": lambda z: mpmath.log1p(mpmath.exp(z)),
    "gelu": lambda z: z * mpmath.ncdf(z),
    "swish": lambda z: z * sigmoid(z),
    "elu": lambda z: z if z > 0 else mpmath.expm1(z),
    "mish": lambda z: z * mpmath.tanh(mpmath.log1p(mpmath.exp(z))),
    "hard tanh": lambda z: clip(z, -1, 1),
    "relu6": lambda z: clip(z, 0, 6),
    "hardswish": lambda z: z * clip(z + 3, 0, 6) / 6,
    "softsign": lambda z: z / (1 + abs(z)),
    "sin": mpmath.sin,
    "exp": mpmath.exp,
    "He3": lambda z: z**3 - 3 * z,
}


@pytest.mark.parametrize("name", CATALOGUE)
def test_moments(name):
    plain, f = CATALOGUE[name], tk.activation(name)
    with mpmath.workdps(25):
        mu0, mu1, second = (
            mpmath.quad(
                lambda z, g=g: g(z) * mpmath.npdf(z),
                [-14, -6, -3, -1, 0, 1, 3, 6, 15],
                method="gauss-legendre",
            )
            for g in (plain, lambda z: z * plain(z), lambda z: plain(z) ** 2)
        )
        expected = mu0, mu1, mpmath.sqrt(second - mu0**2 - mu1**2)
        for quantity, value in zip((f.mu0, f.mu1, f.mu2), expected, strict=True):
            assert_close(quantity.evalf(20), value if abs(value) > 1e-20 else 0, 20)


@pytest.mark.parametrize("name", CATALOGUE)
def test_arrays_do_not_overflow(name):
    points = [-700, -2.5, 0.25, 4, 700]
    expected = [float(CATALOGUE[name](mpmath.mpf(z))) for z in points]
    assert tk.activation(name)(points) == pytest.approx(expected, rel=1e-13, abs=1e-300)


def test_softplus_far_out():
    f = tk.activation("softplus")
    assert list(f(np.array([-800, 800]))) == [0, 800]
    assert list(f.derivative()([-800, 800])) == [0, 1]


def test_selu_has_the_moments_that_define_it():
    f = tk.activation("selu")
    assert f(1.0) == pytest.approx(1.0507009873554805, rel=1e-14)
    assert f.mu0.evalf(30).is_zero
    assert_close((f.mu1**2 + f.mu2**2).evalf(30), 1, 30)


def test_centring_and_scaling():
    f = tk.activation("softplus")
    assert f.centered().mu0.expr == 0
    unit = f.standardized()
    assert_close((unit.mu1**2 + unit.mu2**2).evalf(30), 1, 30)
    assert tk.activation("3*z + 1").mu2.expr == 0
    with pytest.raises(tk.InputError, match="constant"):
        tk.activation("2").standardized()


def test_parameters():
    f = pickle.loads(pickle.dumps(tk.activation("erf(a*z)")))
    assert f.subs(a=2).expr == sympy.erf(2 * sympy.Symbol("z", real=True))
    with pytest.raises(tk.InputError, match="No value is given for a"):
        f([1.0])
    with pytest.raises(tk.InputError, match="b is not a parameter"):
        f.subs(b=1)


def test_a_legend_shows_a_name_as_text_and_a_formula_as_mathematics():
    ax = tk.activation(r"\frac{x}{2}").plot(tk.activation("leaky_relu").plot())
    assert [line.get_label() for line in ax.lines] == ["leaky_relu", r"$\frac{z}{2}$"]


def test_python_functions_are_refused():
    with pytest.raises(tk.InputError, match="as text"):
        tk.activation(np.tanh)
