"""Every stored value, by each route that gives it."""

import pytest
import sympy

import theorykit as tk
from tests.support import assert_close, reference
from theorykit.gaussian.hermite import K

CASES = reference("hermite")
WITHOUT_GENERAL_TERM = {"tanh", "softplus", "mish"}
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])


@each_case
def test_one_pass(case):
    values = tk.hermite(case["expr"]).coefficients(102, digits=40)
    assert len(values) == 102
    for k, expected in case["coefficients"].items():
        assert_close(values[int(k)], expected, 40)


@each_case
def test_single_coefficients_and_norm(case):
    h = tk.hermite(case["expr"])
    for k in (0, 3, 100, 101):
        assert_close(h[k].evalf(40), case["coefficients"][str(k)], 40)
    assert_close(h.squared_norm.evalf(40), case["second_moment"], 40)


@each_case
def test_zeros_are_exact(case):
    h = tk.hermite(case["expr"])
    zeros = [int(k) for k, value in case["coefficients"].items() if value == "0"]
    assert [h[k].expr for k in zeros] == [0] * len(zeros)


@each_case
def test_general_term(case):
    term = tk.hermite(case["expr"]).general_term
    assert (term is None) == (case["name"] in WITHOUT_GENERAL_TERM)
    for k, expected in case["coefficients"].items() if term is not None else ():
        assert_close(sympy.N(term.expr.subs(K, int(k)), 45), expected, 40)


@pytest.mark.parametrize(
    "trap", [t for t in reference("known_traps") if t["rho"] is None], ids=lambda t: t["expr"]
)
def test_traps_as_constant_terms(trap):
    if "Abs(z)" in trap["expr"]:  # Both are too singular at 0 for the square to have a mean.
        with pytest.raises(tk.DivergenceError, match="pole at 0"):
            tk.hermite(trap["expr"])
    else:
        assert_close(tk.hermite(trap["expr"]).coefficients(3, digits=30)[0], trap["value"], 30)
