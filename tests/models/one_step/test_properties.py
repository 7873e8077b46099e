"""Random settings over many orders of magnitude, against the paper's own formulas."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import theorykit as tk
from tests.models.one_step.oracle import MOMENTS, SETTING, linear_risk, one_step, result
from tests.support import assert_close

activations = st.sampled_from(list(MOMENTS))
magnitudes = st.builds("{}e{}".format, st.integers(1, 999), st.integers(-12, 7))
# The formulas cancel most where psi1 meets psi2, and where either meets 1.
nearly_whole = st.builds(
    lambda whole, side, power: f"{whole * 10**power + side}e-{power}",
    st.integers(1, 2),
    st.integers(-1, 1),
    st.integers(1, 13),
)
ratios = magnitudes | nearly_whole
settings = st.fixed_dictionaries(
    {
        "student": activations,
        "teacher": activations,
        "psi1": ratios,
        "psi2": ratios,
        "eta": magnitudes,
        "ridge": magnitudes,
        "noise_std": magnitudes | st.just("0"),
    }
)
AT_THE_PEAK = {**SETTING, "psi1": "2.0000000000001", "ridge": "1e-30"}


@given(settings)
@example(AT_THE_PEAK)
def test_every_digit_is_that_of_the_paper_s_formulas(setting):
    model = tk.OneStep(**setting)
    for name, expected in one_step(**setting).items():
        for digits in (15, 50, 200) if name in ("delta", "risk_after") else (50,):
            assert_close(result(model, name).evalf(digits), expected, digits)


@given(settings)
@example(AT_THE_PEAK)
def test_a_sweep_has_ten_right_digits(setting):
    expected = one_step(**setting)
    axes = {key: [float(x)] for key, x in setting.items() if key not in ("student", "teacher")}
    table = tk.OneStep(**SETTING).subs(student=setting["student"], teacher=setting["teacher"])
    table = table.sweep(*expected, **axes)
    for name, value in expected.items():
        assert table[name][0] == pytest.approx(float(value), rel=1e-11, abs=0), name


@given(settings)
def test_the_expression_has_the_value_of_the_result(setting):
    model = tk.OneStep(**setting)
    assert_close(tk.Quantity(model.delta.expr).evalf(30), model.delta.evalf(40), 30)


@given(activations, activations, st.integers(0, 2**32))
def test_the_step_helps_but_learns_only_the_linear_part(student, teacher, seed):
    rng = np.random.default_rng(seed)
    axes = {key: 10 ** rng.uniform(-15, 15, 4) for key in list(SETTING)[2:]}
    model = tk.OneStep(**{**SETTING, "student": student, "teacher": teacher})
    t = model.sweep("risk_before", "risk_after", "delta", "training_error_after", **axes)
    assert (t["delta"] > 0).all()
    assert (t["risk_after"] >= float(MOMENTS[teacher][1]) * (1 - 1e-13)).all()
    np.testing.assert_allclose(t["risk_after"] + t["delta"], t["risk_before"], rtol=1e-12)
    assert (t["training_error_after"] <= (t["risk_after"] + t["noise_std"] ** 2) * 1.000001).all()


@given(activations, ratios, magnitudes, magnitudes)
def test_linear_ridge_is_the_paper_s_formula(teacher, psi1, ridge, noise_std):
    model = tk.LinearRidge(teacher=teacher, psi1=psi1, ridge=ridge, noise_std=noise_std)
    expected = linear_risk(teacher, psi1, ridge, noise_std)
    assert_close(model.risk.evalf(50), expected, 50)
    swept = model.sweep(psi1=float(psi1), ridge=float(ridge))["risk"][0]
    assert swept == pytest.approx(float(expected), rel=1e-11, abs=0)
