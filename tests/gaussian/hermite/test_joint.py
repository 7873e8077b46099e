"""Series and information exponents in several variables, against Gauss–Hermite quadrature."""

import math
import pickle

import numpy as np
import pytest
import sympy
from numpy.polynomial import hermite_e

import theorykit as tk

NAMES = ["z1", "z2", "z3"]


def by_quadrature(function, degrees):
    nodes, weights = hermite_e.hermegauss(90)
    rows = [
        weights
        * hermite_e.hermeval(nodes, [0] * k + [1])
        / math.sqrt(2 * math.pi * math.factorial(k))
        for k in degrees
    ]
    return np.einsum("ijk,i,j,k", function(*np.meshgrid(nodes, nodes, nodes, indexing="ij")), *rows)


@pytest.mark.parametrize(
    ("formula", "function"),
    [
        ("z1*z2 + tanh(z3)", lambda x, y, z: x * y + np.tanh(z)),
        ("z1^2*tanh((z1 - z2 + z3)/2 + 1)", lambda x, y, z: x**2 * np.tanh((x - y + z) / 2 + 1)),
        ("sin(z1 + z2)*cos(z2)*z3", lambda x, y, z: np.sin(x + y) * np.cos(y) * z),
        ("exp(z1 - z2/2)*(z3 + z1)^3", lambda x, y, z: np.exp(x - y / 2) * (z + x) ** 3),
    ],
)
def test_coefficients(formula, function):
    h = tk.hermite(formula, variable=NAMES)
    for degrees in [(0, 0, 0), (1, 1, 0), (0, 0, 3), (2, 1, 1), (0, 1, 1)]:
        assert float(h[degrees]) == pytest.approx(by_quadrature(function, degrees), abs=1e-10)


def test_exact_values():
    assert tk.hermite("sign(z1*z2)")[1, 1].expr == 2 / sympy.pi
    assert tk.hermite("max(x, y)", variable="x, y")[0, 0].expr == 1 / sympy.sqrt(sympy.pi)
    assert tk.hermite("He40(z1)*z2").monic[40, 1].expr == 1
    assert tk.hermite("z1*z2 + tanh(z3)")[1, 0, 1].expr == 0


def test_parameters_are_derived_again_at_special_values():
    coefficient = tk.hermite("relu(a*z1 + b*z2)")[2, 0]
    assert coefficient.subs(a=0, b=0).evalf() == 0
    assert float(coefficient.subs(a=-3, b=4)) == pytest.approx(9 / 5 / (2 * math.sqrt(math.pi)))
    assert pickle.loads(pickle.dumps(coefficient)) == coefficient


def test_projections_norms_and_displays():
    h = tk.hermite("z1*z2^2 + relu(z1)")
    assert float(h.up_to(1).squared_norm) == pytest.approx(1 / (2 * math.pi) + 9 / 4)
    assert float(h.above(1).norm) == pytest.approx(math.sqrt(2 + 1 / 4 - 1 / (2 * math.pi)))
    assert (h.degree, h.up_to(3).degree, h.above(1)[1, 0].expr) == (math.inf, 3, 0)
    assert list(h.coefficients(2)) == [(0, 0), (1, 0), (0, 1)]
    assert repr(tk.hermite("z1*z2^2").monic) == "He1(z1) + He1(z1)*He2(z2)"
    assert repr(h).endswith("…") and r"h_{1}(z_{1})" in h._repr_latex_()


def test_one_variable_is_read_as_before():
    assert tk.hermite("z1*z2", variable="z1")[1].parameters == ("z2",)
    assert tk.hermite("z*z1*z2")[1].parameters == ("z1", "z2")
    assert tk.hermite("x^2", variable=["x"]).monic[2].expr == 1


@pytest.mark.parametrize("index", [1, (1,), (1, -1), (1, 0.5), (1, 1, 1), (1, 10**6), slice(3)])
def test_a_bad_index_is_refused(index):
    with pytest.raises(tk.InputError):
        tk.hermite("z1*z2")[index]


@pytest.mark.parametrize(
    ("link", "exponent"),
    [("z1*z2*z3 + He4(z1)", 3), ("sign(z1*z2)", 2), ("abs(z1 - z2)", 2), ("z1*z2 + tanh(z3)", 1)],
)
def test_information_exponent(link, exponent):
    found = tk.information_exponent(link, variable=NAMES)
    assert (int(found), found.proved) == (exponent, True)


def test_jumps_of_the_information_exponent():
    a, b = sympy.symbols("a b", real=True)
    jumps = tk.information_exponent("a*z1 + b*z2 + z1*z2").jumps
    assert jumps == {sympy.Eq(a, 0) & sympy.Eq(b, 0): 2}


@pytest.mark.parametrize("link", ["(z1 + z2 + z3 + z4 + z5 + z6)^40", "(z1*z2*z3)^200"])
def test_too_many_terms_are_refused_before_they_are_multiplied_out(link):
    with pytest.raises(tk.InputError, match="50,000 terms"):
        tk.hermite(link)
