"""A prime on a function from `where` is its derivative."""

import math

import pytest

import theorykit as tk


def normalised(function):
    equations = ["E[(a*f(z) + b)^2, z] = 1", "E[(a*f'(z))^2, z] = 1"]
    return tk.self_consistent(equations, unknowns=["a", "b"], where={"f(x)": function})


def test_gaussian_poincare_constants_of_lu_gould_and_ajanthan():
    solution = normalised("tanh(x)").solve(start={"a": 1, "b": 1})
    assert [float(solution[x]) for x in "ab"] == pytest.approx([1.4674, 0.3885], abs=5e-5)


def test_the_derivative_is_taken_before_the_argument_is_put_in():
    flow = tk.ode({"m": "-V'(2*m)"}, where={"V(m)": "m^2"}, start={"m": 1})
    assert float(flow.at(1)["m"]) == pytest.approx(math.exp(-4))


def test_a_jump_has_no_derivative():
    with pytest.raises(tk.InputError, match="point mass"):
        normalised("sign(x)")
