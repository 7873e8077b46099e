import decimal
import pickle
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import mpmath
import numpy as np
import pytest

import theorykit as tk
from tests.models.one_step.oracle import SETTING, one_step
from tests.support import assert_close, reference


@pytest.mark.parametrize("case", reference("one_step"), ids=lambda c: " ".join(c["model"].values()))
def test_reference_values_to_fifty_digits(case):
    model = tk.OneStep(**case["model"])
    for name, expected in case["values"].items():
        assert_close(getattr(model, name).evalf(50), expected, 50)
    for index, expected in enumerate(case["taus"], start=1):
        assert_close(model.taus[index].evalf(50), expected, 50)


@pytest.mark.parametrize("case", reference("peer_risks"))
def test_the_risk_of_random_features_is_that_of_a_peer_code(case):
    expected = float(case.pop("risk_before"))
    assert float(tk.OneStep(**case, eta=1).risk_before) == pytest.approx(expected, abs=1e-9)


def model(**changes):
    return tk.OneStep(**{**SETTING, **changes})


@pytest.mark.parametrize("name", SETTING)
def test_a_missing_parameter_is_named(name):
    with pytest.raises(tk.InputError, match=f"{name} is missing"):
        tk.OneStep(**{key: value for key, value in SETTING.items() if key != name})


@pytest.mark.parametrize("name", ["psi1", "psi2", "eta", "ridge", "noise_std"])
@pytest.mark.parametrize(
    "value", [-1, "-1e-400", float("nan"), "nan", "-oo", "sqrt(2) - 2", 1j, True, [1], "1 +"]
)
def test_a_bad_number_is_named(name, value):
    with pytest.raises(tk.InputError, match=name):
        model(**{name: value})


@pytest.mark.parametrize(
    ("name", "value"),
    [("psi1", 0), ("psi2", "log(4) - 2*log(2)"), ("noise_std", "oo"), ("student", "tnah(z)")],
)
def test_values_outside_one_parameter_s_range(name, value):
    with pytest.raises(tk.InputError, match=name):
        model(**{name: value})


def test_a_constant_student_is_refused():
    with pytest.raises(tk.InputError, match="student: 3 is constant"):
        model(student="3").delta.evalf()


def test_an_activation_without_a_variance_diverges():
    with pytest.raises(tk.DivergenceError):
        model(teacher="exp(z^2/3)").delta.evalf()


def test_activations_are_centred():
    shifted = model(student="erf(z) + 5", teacher="relu(z) - 2")
    assert shifted.risk_after.evalf(30) == model().risk_after.evalf(30)


@pytest.mark.parametrize("ridge", [0.1, "1/10", Fraction(1, 10), np.float64(0.1), mpmath.mpf(0.1)])
def test_each_spelling_of_a_number_gives_the_same_model(ridge):
    assert model(ridge=ridge) == model()
    assert hash(model(ridge=ridge)) == hash(model())


def test_a_model_is_immutable_and_subs_gives_another():
    first = model()
    with pytest.raises(AttributeError):
        first.eta = 2
    assert first.subs(eta=2, student="relu") == model(eta=2, student="relu")
    assert (first.eta, first.student.name) == (1, "erf")
    with pytest.raises(tk.InputError, match="lam is not a parameter"):
        first.subs(lam=1)


def test_a_display_shows_the_values_the_estimator_and_the_equations():
    for shown in (repr(model()), model()._repr_latex_()):
        assert "centred" in shown and "(C.16)" in shown
    assert "ridge=1/10" in repr(model()) and "ridge n/N" in repr(model())
    assert model().delta.rests_on == "Theorem 21 of Ba et al. 2022"
    assert list(model().taus) == list(range(1, 13))


def test_models_and_results_pickle():
    first = model(eta="eta")
    expected = str(model().delta.evalf(40))
    again, delta, expr, taus = pickle.loads(
        pickle.dumps((first, first.delta, first.delta.expr, model().taus))
    )
    assert again == first and expr == first.delta.expr and taus == model().taus
    assert str(delta.subs(eta=1).evalf(40)) == str(again.subs(eta=1).delta.evalf(40)) == expected


def test_no_global_precision_is_read_or_changed():
    expected = one_step(**{**SETTING, "psi1": 7})["delta"]
    hostile = decimal.Context(prec=3, Emax=5, rounding=decimal.ROUND_UP, traps=[decimal.Inexact])
    with mpmath.workdps(5), decimal.localcontext(hostile) as own:
        value = model(psi1=7).delta.evalf(83)
        assert mpmath.mp.dps == 5 and decimal.getcontext() is own
        assert own.prec == 3 and not any(own.flags.values())
    assert_close(value, expected, 83)


def test_threads_and_the_order_of_calls_change_no_digit():
    jobs = [(psi1, digits) for psi1 in range(1, 9) for digits in (15, 200, 50)]

    def run(job):
        return str(model(psi1=job[0], student="relu").delta.evalf(job[1]))

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(run, jobs))
    assert together == [run(job) for job in reversed(jobs)][::-1]


def test_inputs_far_beyond_float64():
    # On the threshold the risk grows like 1/√ridge, and off it the ridge soon stops mattering.
    near, nearer = (model(psi1=2, ridge=f"1e-{n}").risk_before for n in (100, 900))
    assert_close((nearer / near).evalf(40), "1e400", 40)
    assert_close(model(ridge="exp(-10^6)").delta.evalf(50), model(ridge=0).delta.evalf(60), 50)


def test_the_parts_of_lemma_16():
    """With many linear features and samples, the fit is the linear part of f* over 1 + λ/ψ2."""
    wide = tk.OneStep(
        student="z", teacher="z + h2", psi1="oo", psi2=1e12, eta=0, ridge=1e12, noise_std=1
    )
    assert [float(wide.B1), float(wide.B2)] == pytest.approx([2 - 2 / 2, 1 / 4], rel=1e-9)
    model = tk.OneStep(**SETTING)
    assert float(model.B1 + model.B2 + model.variance) == pytest.approx(float(model.risk_after))
    assert model.subs(ridge="oo").B2 == 0
