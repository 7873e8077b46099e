import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import theorykit as tk
from tests.models.one_step.oracle import MOMENTS, MP, SETTING, one_step
from tests.support import assert_close

moderate = st.builds("{}e{}".format, st.integers(1, 99), st.integers(-4, 2))


def model(**changes):
    return tk.OneStep(**{**SETTING, **changes})


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("changes", [{}, {"psi1": 2, "eta": 5}, {"student": "z"}], ids=str)
def test_the_risk_is_least_there_to_forty_digits(changes, when):
    best = MP.mpf(str(getattr(model(**changes), f"optimal_ridge_{when}").evalf(45)))
    below, at, above = (
        one_step(**{**SETTING, **changes, "ridge": best * (1 + side * MP.mpf(10) ** -40)})
        for side in (-1, 0, 1)
    )
    assert below[f"risk_{when}"] > at[f"risk_{when}"] < above[f"risk_{when}"]


@pytest.mark.slow
@given(
    st.fixed_dictionaries(
        dict.fromkeys(["student", "teacher"], st.sampled_from(list(MOMENTS)))
        | dict.fromkeys(["psi1", "psi2"], moderate | st.sampled_from([1, 2]))
        | dict.fromkeys(["eta", "noise_std"], moderate | st.just(0))
    )
)
def test_no_other_ridge_does_better(changes):
    m = model(**changes)
    least = float(m.subs(ridge=m.optimal_ridge_after.evalf(20)).risk_after)
    others = m.sweep("risk_after", ridge=[0, *np.geomspace(1e-25, 1e25, 1000)])["risk_after"]
    assert least <= others.min() * (1 + 1e-12)


def test_a_wide_network_is_best_without_a_ridge():
    assert (
        model(student="relu", teacher="z", psi2=100, noise_std=0)
        .optimal_ridge_after.evalf()
        .is_zero
    )
    assert model(psi1="oo").optimal_ridge_after.expr == 0


def test_an_infinite_step():
    near = model(eta="1e15").optimal_ridge_after.evalf(30)
    assert_close(model(eta="oo").optimal_ridge_after.evalf(25), near, 25)


def test_its_derivative():
    above, below = (model(psi1=f"3 + {h}").optimal_ridge_before for h in ("1e-12", "-1e-12"))
    slope = model(psi1="p").optimal_ridge_before.diff("p").subs(p=3)
    assert_close(slope.evalf(15), ((above - below) / "2e-12").evalf(20), 15)


def test_where_there_is_none():
    with pytest.raises(tk.DivergenceError, match="mu1 = 0"):
        model(teacher="abs").optimal_ridge_after.evalf()
    with pytest.raises(tk.InputError, match="psi2"):
        model(psi2="oo").optimal_ridge_after.evalf()
