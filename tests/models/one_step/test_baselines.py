import pytest

import theorykit as tk
from tests.models.one_step.oracle import MOMENTS, MP, linear_risk
from tests.support import assert_close

SHARED = {"teacher": "relu", "psi1": 2, "ridge": "0.1", "noise_std": "0.5"}
# E σ′².
SLOPE_ENERGY = {"relu": MP.mpf(1) / 2, "erf": 4 / (MP.pi * MP.sqrt(5)), "z": 1}
UNLEARNED = MOMENTS["relu"][1] + MP.mpf(1) / 4


def linear(**changes):
    return tk.LinearRidge(**{**SHARED, **changes})


def tangent(student, **changes):
    return tk.TangentKernel(student=student, **{**SHARED, **changes})


@pytest.mark.parametrize("psi1", [0.5, 1, 2])
@pytest.mark.parametrize("student", SLOPE_ENERGY)
def test_the_tangent_kernel_is_linear_ridge_at_a_larger_ridge(student, psi1):
    linear_part = MOMENTS[student][0] ** 2
    ridge = (MP.mpf("0.1") + SLOPE_ENERGY[student] - linear_part) / (linear_part * psi1)
    expected = linear_risk("relu", psi1, ridge, "0.5")
    assert_close(tangent(student, psi1=psi1).risk.evalf(50), expected, 50)


def test_bias_and_variance():
    noiseless = linear_risk("relu", 2, "0.1", 0)
    assert_close(linear().bias.evalf(50), noiseless, 50)
    assert_close(linear().variance.evalf(50), linear_risk(**SHARED) - noiseless, 50)
    assert_close(linear().lower_bound.evalf(50), MOMENTS["relu"][1], 50)


def test_the_optimal_ridges():
    assert_close(linear().optimal_ridge.evalf(50), UNLEARNED / (2 * MOMENTS["relu"][0] ** 2), 50)
    best = linear(ridge=linear().optimal_ridge).risk.evalf(40)
    assert_close(tangent("relu", ridge=tangent("relu").optimal_ridge).risk.evalf(30), best, 30)
    # The kernel's own ridge is already too large for a teacher that is nearly linear.
    assert tangent("relu", teacher="z").optimal_ridge.expr == 0


@pytest.mark.parametrize(
    ("limit", "near"),
    [
        ({"ridge": 0}, {"ridge": "1e-60"}),
        ({"ridge": 0, "psi1": 0.5}, {"ridge": "1e-60", "psi1": 0.5}),
        ({"ridge": "oo"}, {"ridge": "1e60"}),
        ({"psi1": "oo"}, {"psi1": "1e60"}),
        ({"psi1": "oo", "ridge": 0}, {"psi1": "1e60", "ridge": "1e-60"}),
    ],
    ids=str,
)
def test_limits(limit, near):
    assert_close(linear(**limit).risk.evalf(50), linear_risk(**{**SHARED, **near}), 50)


def test_refusals():
    for model in (linear(psi1=1, ridge=0), tangent("z", psi1=1, ridge=0)):
        with pytest.raises(tk.DivergenceError, match="interpolation threshold"):
            model.risk.evalf()
    with pytest.raises(tk.InputError, match="psi1 and ridge cannot both be infinite"):
        tangent("relu", psi1="oo", ridge="oo")
    with pytest.raises(tk.InputError, match="slope 0"):
        tangent("sign").risk.evalf()
    with pytest.raises(tk.InputError, match="noise_std is missing"):
        tk.LinearRidge(teacher="z", psi1=1, ridge=1)


def test_the_kernel_of_an_even_student_learns_nothing():
    assert_close(tangent("abs").risk.evalf(30), MOMENTS["relu"][1] + 0.25, 30)


@pytest.mark.parametrize("psi1", [0.5, 2])
def test_the_symbolic_risk_has_a_slope_at_ridge_zero(psi1):
    risk = linear(psi1="p", ridge="t").risk
    assert risk.is_closed_form
    near, nearer = (linear_risk("relu", psi1, ridge, "0.5") for ridge in ("2e-50", "1e-50"))
    assert_close(risk.diff("t").subs(p=psi1, t=0).evalf(30), (near - nearer) * 10**50, 30)
