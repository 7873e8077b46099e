import numpy as np
import pytest

import theorykit as tk
from tests.models.one_step.oracle import SETTING, one_step

MODEL = tk.OneStep(**SETTING)


def expected(name, **changes):
    return pytest.approx(float(one_step(**{**SETTING, **changes})[name]), rel=1e-11, abs=0)


def test_the_last_keyword_runs_fastest():
    table = MODEL.sweep("delta", "tau8", psi1=[1, "3/2"], eta=np.array([1, 2]))
    assert list(table["psi1"]) == [1, 1, 1.5, 1.5] and list(table["eta"]) == [1, 2, 1, 2]
    assert table["delta"][1] == expected("delta", psi1=1, eta=2)
    assert table["tau8"][2] == expected("tau8", psi1=1.5)


def test_a_sweep_of_several_blocks_across_the_threshold():
    table = MODEL.sweep(ridge=[1e-9, 1], psi1=np.linspace(0.5, 3.5, 9001))
    for row in (0, 1500, 4499, 4500, 4501, 9001, 16383, 16384, 18001):
        at = {"psi1": round(table["psi1"][row] * 3000) / 3000, "ridge": table["ridge"][row]}
        assert table["risk_after"][row] == expected("risk_after", **at)


def test_a_grid_whose_diagonal_is_the_threshold():
    ratios = [0.3, 0.1 + 0.2, 0.3 + 1e-13]  # The first two floats stand for the same number.
    risks = MODEL.sweep("risk_after", psi1=ratios, psi2=ratios, ridge=0)["risk_after"].reshape(3, 3)
    assert np.isinf(risks[:2, :2]).all() and np.isinf(risks[2, 2])
    assert risks[2, 0] == expected("risk_after", psi1=ratios[2], psi2=0.3, ridge="1e-50")


def test_limits_divergences_and_extremes_in_one_sweep():
    ridges = [0, 1e-320, 1e-200, 0.1, 1e300, np.inf]
    table = MODEL.sweep("risk_after", "delta", psi1=[1e-300, 2, 3, np.inf], ridge=ridges)
    for psi1, ridge, risk in zip(table["psi1"], table["ridge"], table["risk_after"], strict=True):
        if (psi1, ridge) == (2, 0):
            assert risk == np.inf
        else:
            assert risk == pytest.approx(
                float(MODEL.subs(psi1=psi1, ridge=ridge).risk_after), 1e-11
            )


def test_the_overlap_just_past_the_critical_step():
    eta = float(MODEL.critical_eta) * (1 + 1e-13)
    assert MODEL.sweep("overlap", eta=eta)["overlap"][0] == expected("overlap", eta=eta)


def test_names_inside_parameters_and_activations():
    table = MODEL.subs(psi1="t^2", eta="t", student="leaky_relu(z, a)").sweep(a=[0, 1], t=[2, 3])
    assert table["delta"][1] == expected("delta", student="relu", psi1=9, eta=3)
    assert table["delta"][2] == expected("delta", student="z", psi1=4, eta=2)


def test_simulated_values_stand_beside_the_theory():
    first, again = (MODEL.sweep("theta2", eta=[1, 2], simulate=30, size=64, rng=0) for _ in "12")
    for value, estimate, same in zip(
        first["theta2"], first["theta2_simulated"], again["theta2_simulated"], strict=True
    ):
        assert abs(estimate.mean - value) < 4 * estimate.stderr < value / 4
        assert estimate.mean == same.mean


@pytest.mark.parametrize(
    ("results", "axes", "message"),
    [
        (["risk"], {"eta": [1]}, "'risk' is not a result"),
        ([], {}, "Give values"),
        ([], {"width": [1]}, "width cannot be swept"),
        ([], {"psi1": [1, 0]}, "psi1 must be positive"),
        ([], {"ridge": [1, -1]}, "ridge must not be negative"),
        ([], {"eta": [np.nan]}, "eta"),
        ([], {"noise_std": [np.inf]}, "noise_std must be finite"),
        ([], {"eta": [1, np.inf], "psi2": [1, np.inf]}, "cannot both be infinite"),
        ([], {"eta": range(10**4), "psi1": range(1, 10**4)}, "limit"),
        (["optimal_ridge_after"], {"eta": range(10**5)}, "one by one"),
        ([], {"eta": [1], "size": 64}, "simulate"),
    ],
)
def test_refusals(results, axes, message):
    with pytest.raises(tk.InputError, match=message):
        MODEL.sweep(*results, **axes)
