import numpy as np
import pytest
import sympy

import theorykit as tk
from tests.models.one_step.oracle import MOMENTS, MP, SETTING, one_step
from tests.support import assert_close

NUMBERS = list(SETTING)[2:]
STEP = MP.mpf(10) ** -60


def model(**changes):
    return tk.OneStep(**{**SETTING, **changes})


def difference(name, key, order=1, **changes):
    """A derivative of the paper's formula, good to about 60 digits."""
    setting = {**SETTING, **changes}
    points = (MP.mpf(setting[key]) + count * STEP for count in range(order + 1))
    values = [one_step(**{**setting, key: point})[name] for point in points]
    return MP.difference(values, order) / STEP**order


def test_every_parameter_can_stay_symbolic():
    delta = model(**{key: key for key in NUMBERS}).delta
    assert delta.parameters == tuple(sorted(NUMBERS))
    assert {s.name for s in delta.expr.free_symbols} == set(NUMBERS)
    assert "m1*z - 1" in repr(delta) and "(C.16)" in delta._repr_latex_()
    values = {key: SETTING[key] for key in NUMBERS}
    for formula in (delta, tk.Quantity(delta.expr)):
        assert_close(formula.subs(values).evalf(50), one_step(**SETTING)["delta"], 50)


def test_a_result_needs_only_its_own_parameters():
    m = model(eta=sympy.Symbol("t"))
    assert m.risk_before.evalf(20) == model().risk_before.evalf(20)
    with pytest.raises(tk.InputError, match="No value is given for t"):
        m.delta.evalf()
    with pytest.raises(tk.InputError, match="eta must not be negative"):
        m.delta.subs(t=-1)


def test_a_name_that_a_result_does_not_depend_on_is_accepted():
    risk = model(eta="t").risk_before
    assert risk.subs(t=2).evalf() == risk.limit("t", "oo").evalf() == model().risk_before.evalf()
    assert (2 * risk).diff("t").subs(t=1).evalf() == 0
    assert risk.diff("t").check().status == "inconclusive"
    with pytest.raises(tk.InputError, match="eta must not be negative"):
        risk.subs(t=-1)


@pytest.mark.parametrize("key", NUMBERS)
def test_the_slope_in_a_parameter_that_has_a_number(key):
    assert_close(model().delta.diff(key).evalf(30), difference("delta", key), 30)


def test_a_fixed_parameter_is_changed_in_the_model():
    with pytest.raises(tk.InputError, match=r"model.subs\(eta="):
        model().delta.subs(eta=2)


def test_a_risk_is_stationary_at_its_own_optimal_ridge_unless_that_is_zero():
    m = model(ridge="t", noise_std=1, student="tanh")
    assert m.risk_after.diff("t").subs(t=m.optimal_ridge_after).evalf() == 0
    assert m.risk_before.diff("t").subs(t=m.optimal_ridge_after).evalf() != 0
    linear = tk.LinearRidge(teacher="relu", psi1=2, ridge="t", noise_std=1)
    assert linear.risk.diff("t").subs(t=linear.optimal_ridge).evalf() == 0
    clean = model(ridge="t", noise_std=0, student="relu", teacher="z", psi1=2, psi2=10)
    assert clean.optimal_ridge_after.evalf() == 0
    assert clean.risk_after.diff("t").subs(t=clean.optimal_ridge_after).evalf() > 0


def test_the_last_step_is_the_formula_in_letters_for_the_moments():
    delta = model(student="tanh", teacher="gelu").delta
    *earlier, last = delta.steps
    assert "E[" not in str(last) and last.latex().startswith(r"\delta &=")
    moments = [step for step in earlier if step.reason == "a Gaussian moment"]
    values = {
        step.left.as_base_exp()[0]: step.right ** (1 / step.left.as_base_exp()[1])
        for step in moments
    }
    assert_close(tk.Quantity(last.right.xreplace(values)).evalf(30), delta.evalf(35), 30)


def test_a_student_less_its_linear_part_learns_nothing():
    z = sympy.Symbol("z")
    student = sympy.tanh(z) - tk.activation("tanh").mu1 * z
    assert model(student=student).delta.evalf() == 0


@pytest.mark.parametrize("key", NUMBERS)
@pytest.mark.parametrize("name", ["risk_after", "delta"])
def test_the_derivative_in_each_parameter(name, key):
    slope = getattr(model(**{key: "t"}), name).diff("t").subs(t=SETTING[key])
    assert_close(slope.evalf(50), difference(name, key), 50)


@pytest.mark.parametrize(
    ("key", "order", "changes"),
    [
        ("ridge", 4, {}),
        ("psi1", 2, {"psi1": 2}),
        ("psi1", 1, {"psi1": "2.0000000000000000000001", "ridge": "1e-46"}),
        ("psi2", 1, {"psi2": 1, "student": "z"}),
    ],
)
def test_higher_derivatives_and_those_at_a_threshold(key, order, changes):
    slope = model(**{**changes, key: "t"}).risk_before.diff("t", order)
    value = slope.subs(t={**SETTING, **changes}[key]).evalf(8)
    assert_close(value, difference("risk_before", key, order, **changes), 8)


def test_the_derivative_at_ridge_zero():
    slope = model(ridge="t").risk_after.diff("t").subs(t=0)
    assert_close(slope.evalf(40), difference("risk_after", "ridge", ridge="1e-60"), 40)


@pytest.mark.parametrize("name", ["risk_after", "training_error_before"])
def test_there_is_none_on_the_threshold(name):
    with pytest.raises(tk.ConvergenceError, match="no derivative"):
        getattr(model(ridge="t", psi1=2), name).diff("t").subs(t=0).evalf()


def test_the_derivative_in_an_activation_s_parameter(monkeypatch):
    values = []
    for a in (MP.one, 1 + STEP):
        monkeypatch.setitem(MOMENTS, "moved", (a, 2 * a**4))
        values.append(one_step(**{**SETTING, "student": "moved"})["delta"])
    slope = model(student="a*z + a^2*z^2").delta.diff("a").subs(a=1)
    assert_close(slope.evalf(40), (values[1] - values[0]) / STEP, 40)


def test_the_overlap_has_a_derivative_past_the_critical_step():
    slope = model(eta="t", student="tanh").overlap.diff("t")
    assert slope.subs(t=1).evalf().is_zero
    slope = model(eta="t").overlap.diff("t").subs(t=5)
    assert_close(slope.evalf(30), difference("overlap", "eta", eta=5), 30)


def test_a_series_in_the_ridge():
    series = model(ridge="t").risk_after.series("t", "1/10", 4).subs(t="0.1000000001")
    assert_close(
        series.evalf(35), one_step(**{**SETTING, "ridge": "0.1000000001"})["risk_after"], 35
    )


def test_delta_falls_like_the_inverse_of_the_width():
    rate = (model(psi2="p").delta * "p").limit("p", "oo")
    assert_close(rate.evalf(30), one_step(**{**SETTING, "psi2": "1e40"})["delta"] * 10**40, 30)


def test_the_residue_of_m1_at_no_ridge():
    ridge = MP.mpf(10) ** -30
    expected = ridge * one_step(**{**SETTING, "ridge": ridge})["m1"]
    assert_close((model(ridge="t").m1 * "t").limit("t", 0).evalf(12), expected, 12)


def test_the_limit_towards_the_threshold_diverges():
    with pytest.raises(tk.DivergenceError):
        model(psi1="p", ridge=0).risk_before.limit("p", 2).evalf()


def test_to_numpy_takes_limits_and_refuses_bad_values():
    delta = model(psi1="p").delta.to_numpy()
    expected = [float(one_step(**{**SETTING, "psi1": p})["delta"]) for p in (1, 2, "1e30")]
    np.testing.assert_allclose(delta([1, 2, np.inf]), expected, rtol=1e-12)
    with pytest.raises(tk.InputError, match="psi1"):
        delta([1, -1])


def test_a_terminal_shows_delta_in_the_papers_letters():
    model = tk.OneStep(student="erf", teacher="z", psi1="p", psi2=2, eta=1, ridge=1, noise_std=0)
    first, *where = repr(model.delta).splitlines()
    assert first.startswith("delta = P/D - ") and "  where D = tau1*(tau2 - tau3) - 1" in where
