"""The leap exponent, against reference values and under rotations of the variables."""

import pickle

import numpy as np
import pytest
import sympy

import theorykit as tk
from tests.support import reference

CASES = [(case["link"], case["leap"]) for case in reference("feature_learning")["leap"]]
# An orthogonal matrix with no zero entry, and one with irrational entries.
THIRDS = sympy.Matrix([[1, 2, 2], [2, 1, -2], [2, -2, 1]]) / 3
ROOTS = sympy.Matrix([[1, 1, 0], [1, -1, 0], [0, 0, sympy.sqrt(2)]]) / sympy.sqrt(2)
NAMES = sympy.symbols("z1:4", real=True)


def rotated(link, matrix):
    images = dict(zip(NAMES, matrix * sympy.Matrix(NAMES), strict=True))
    expr = tk.Quantity(link).expr.xreplace(images)
    return sympy.expand(expr) if expr.is_polynomial() else expr


def projectors(exponent):
    """The projector on the directions of each stage."""
    bases = [np.array(stage.directions, dtype=float) for stage in exponent.stages]
    return [np.linalg.pinv(basis) @ basis for basis in bases]


@pytest.mark.parametrize(("link", "leap"), CASES)
def test_reference_values(link, leap):
    exponent = tk.leap_exponent(link)
    assert (int(exponent), exponent.proved) == (leap, True)


@pytest.mark.parametrize("matrix", [THIRDS, ROOTS], ids=["thirds", "roots"])
@pytest.mark.parametrize(
    "link",
    [*(link for link, _ in CASES), "tanh(z1) + tanh(z2)", "sin(z1)*cos(z2) + z1*relu(z3)"],
)
def test_a_rotation_turns_the_directions_and_keeps_the_degrees(link, matrix):
    plain = tk.leap_exponent(link, variable=NAMES)
    turned = tk.leap_exponent(rotated(link, matrix), variable=NAMES)
    assert turned.proved
    assert [s.degree for s in turned.stages] == [s.degree for s in plain.stages]
    rotation = np.array(matrix, dtype=float)
    for before, after in zip(projectors(plain), projectors(turned), strict=True):
        assert after == pytest.approx(rotation.T @ before @ rotation, abs=1e-12)


@pytest.mark.parametrize(
    ("link", "stages"),
    [
        ("z1 + z1*z2 + z1*z2*z3", [(1, 1), (1, 1), (1, 1)]),
        ("tanh(z1) - tanh(z2)", [(1, 1), (2, 1)]),  # It is even in z1 + z2.
        ("tanh(z1) + relu(z2)", [(1, 1), (1, 1)]),
        ("tanh(z1) + tanh(z2) + tanh(z3)", [(1, 1), (2, 2)]),
        ("max(z1, z2, z3)", [(1, 1), (2, 2)]),
        ("tanh(z1^2 + 2*z1*z2 + z2^2)", [(2, 1)]),  # It has one direction only.
        ("relu(z1) - relu(-z1) - z1 + z2", [(1, 1)]),
        ("z1 + z1*z2 + He2(z1)*z3", [(1, 1), (1, 2)]),
        ("z1 + z1*z2 + z1*z3", [(1, 1), (1, 1)]),
        ("z1 + 10^(-200)*z1*z2 + He3(z2)", [(1, 1), (1, 1)]),
        ("z1 + (step(z1 - 30) - step(-z1 - 30))*z2 + He3(z2)", [(1, 1), (1, 1)]),
        ("tanh(z1*z2*z3)", [(3, 3)]),
        ("h3", [(3, 1)]),
    ],
)
def test_the_degree_and_the_number_of_directions_of_each_stage(link, stages):
    exponent = tk.leap_exponent(link)
    assert [(s.degree, len(s.directions)) for s in exponent.stages] == stages
    assert exponent.proved


def test_a_direction_may_hold_integrals():
    z, weights = np.polynomial.hermite_e.hermegauss(200)
    slope = weights @ (z * np.tanh(z)) / weights.sum()
    ((first, second),) = tk.leap_exponent("tanh(z1) + relu(z2)").stages[0].directions
    assert float(second / first) == pytest.approx(0.5 / slope, rel=1e-12)


def test_a_zero_that_algebra_does_not_find_is_not_called_proved():
    # The bracket is 0, by the addition formula of the arctangent.
    exponent = tk.leap_exponent("z1 + (4*atan(1/5) - atan(1/239) - pi/4)*z1*z2 + He2(z2)")
    assert (int(exponent), exponent.proved) == (2, False)
    assert "not proved" in repr(exponent)


def test_parameters_give_the_generic_exponent_and_its_jumps():
    exponent = tk.leap_exponent("a*z1 + z1*z2*z3")
    assert exponent == 2 and exponent.subs(a=0) == 3
    assert exponent.jumps == {sympy.Eq(sympy.Symbol("a", real=True), 0): 3}
    assert pickle.loads(pickle.dumps(exponent)).stages == exponent.stages


@pytest.mark.parametrize(
    ("link", "error"),
    [("z1 - z1 + 2", tk.InputError), ("1/z1 + z2", tk.DivergenceError), (np.tanh, tk.InputError)],
)
def test_refusals(link, error):
    with pytest.raises(error):
        tk.leap_exponent(link)
