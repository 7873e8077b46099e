"""Each limit, against the paper's formulas at extreme but finite values."""

import itertools

import pytest

import theorykit as tk
from tests.models.one_step.oracle import MOMENTS, MP, SETTING, linear_risk, one_step, result
from tests.support import assert_close

RISKS = ("risk_before", "risk_after", "delta")
ENDS = [("ridge", 0), ("ridge", "oo"), ("psi1", "oo"), ("psi2", "oo"), ("eta", "oo")]
CLASHES = [{("psi2", "oo"), other} for other in ENDS[1:] if other[0] != "psi2"]
CLASHES += [{("eta", "oo"), ("ridge", "oo")}]
COMMUTING = [
    ends
    for count in (1, 2, 3)
    for ends in itertools.combinations(ENDS, count)
    if len(dict(ends)) == count and not any(clash <= set(ends) for clash in CLASHES)
]


def model(**changes):
    return tk.OneStep(**{**SETTING, **changes})


def approached(setting, ends, scale=1):
    """The paper's formulas near the limits, of which the first is taken first."""
    powers = [scale * power for power in (72, 24, 8)[-len(ends) :]]
    near = {key: f"1e{n if end else -n}" for (key, end), n in zip(ends, powers, strict=True)}
    return one_step(**{**setting, **near})


@pytest.mark.parametrize("ends", COMMUTING, ids=str)
@pytest.mark.parametrize(
    "changes",
    [{}, {"psi1": 0.5}, {"student": "z"}, {"student": "z", "psi1": 3, "psi2": 0.5}],
    ids=str,
)
def test_limits_that_are_allowed_together_hold_in_each_order(changes, ends):
    setting = {**SETTING, **changes}
    limit = tk.OneStep(**{**setting, **dict(ends)})
    for order in (ends, ends[::-1])[: len(ends)]:
        near = approached(setting, order)
        for name in (*RISKS, "variance", "training_error_before"):
            assert abs(float(result(limit, name)) - near[name]) < 1e-5, name


@pytest.mark.parametrize("end", ENDS, ids=str)
@pytest.mark.parametrize("changes", [{}, {"psi1": 0.5}, {"student": "z"}], ids=str)
def test_every_result_at_each_limit(changes, end):
    setting = {**SETTING, **changes}
    limit = tk.OneStep(**{**setting, end[0]: end[1]})
    for name, near in approached(setting, [end], scale=8).items():
        if abs(near) > 1e20:
            with pytest.raises(tk.DivergenceError, match=name):
                result(limit, name).evalf()
        else:
            assert_close(result(limit, name).evalf(50), near if abs(near) > 1e-20 else 0, 50)


@pytest.mark.parametrize("clash", CLASHES, ids=lambda clash: str(sorted(clash)))
def test_limits_whose_order_matters_are_refused_together(clash):
    first, second = sorted(clash)
    one, other = (approached(SETTING, order) for order in ([first, second], [second, first]))
    if first[0] == "psi1":  # Here the two orders agree, and the paths between them do not.
        other = one_step(**{**SETTING, "psi1": "2e8", "psi2": "1e8"})
    assert any(abs(one[name] - other[name]) > 1e-5 for name in RISKS)
    with pytest.raises(tk.InputError, match=f"(?=.*{first[0]})(?=.*{second[0]}).*both be infinite"):
        model(**dict(clash))


def test_such_limits_can_be_taken_one_after_the_other():
    expected = approached(SETTING, [("eta", "oo"), ("psi2", "oo")], scale=4)["delta"]
    assert_close(model(eta="oo", psi2="p").delta.limit("p", "oo").evalf(20), expected, 20)
    assert model(eta="t", psi2="oo").delta.limit("t", "oo").expr == 0


@pytest.mark.parametrize(
    ("student", "psi1", "psi2"),
    [
        ("erf", 2, 2),
        ("erf", "log(4)", "2*log(2)"),
        ("abs", 0.5, 0.5),
        ("z", 1, 3),
        ("z", 1, 1),
        ("z", 0.5, 0.5),
        ("z", 1, "oo"),
        ("relu(z) - relu(-z)", 1, 2),
    ],
)
def test_the_ridgeless_risk_diverges_on_the_interpolation_threshold(student, psi1, psi2):
    at_threshold = model(student=student, psi1=psi1, psi2=psi2, ridge=0)
    for risk in (at_threshold.risk_before, at_threshold.risk_after):
        with pytest.raises(tk.DivergenceError, match="interpolation threshold"):
            risk.evalf()


def test_a_linear_student_has_no_threshold_at_its_width():
    setting = {**SETTING, "student": "z", "psi1": 2}
    expected = one_step(**{**setting, "ridge": "1e-60"})["risk_after"]
    assert_close(tk.OneStep(**{**setting, "ridge": 0}).risk_after.evalf(50), expected, 50)


@pytest.mark.parametrize(
    "changes",
    [
        {"eta": 0},
        {"student": "abs"},
        {"student": "cos", "eta": "oo"},
        {"student": "He3"},
        {"student": "softplus(z) - z/2"},
        {"teacher": "z^2"},
        {"teacher": "abs", "ridge": 0},
    ],
    ids=str,
)
def test_delta_is_exactly_zero_without_a_step_or_a_linear_part(changes):
    m = model(**changes)
    assert m.delta.expr == 0 and m.delta.evalf(50).is_zero
    assert m.risk_before.evalf(30) == m.risk_after.evalf(30)


def test_an_even_student_is_the_limit_of_a_small_linear_part(monkeypatch):
    monkeypatch.setitem(MOMENTS, "nearly even", (MP.mpf(10) ** -30, MP.mpf(2)))
    near = one_step(**{**SETTING, "student": "nearly even"})
    for name in ("risk_before", "m1", "m2", "tau1"):
        assert_close(result(model(student="z^2"), name).evalf(50), near[name], 50)
    with pytest.raises(tk.DivergenceError, match="mu1 = 0"):
        model(student="z^2").critical_eta.evalf()


def test_an_infinitely_wide_network_is_linear_ridge():
    mu1, mu2_squared = MOMENTS["erf"]
    expected = linear_risk("relu", 4, mu2_squared / (4 * mu1**2), "0.25")
    assert_close(model(psi2="oo").risk_after.evalf(50), expected, 50)
