import math

import pytest

import theorykit as tk
from tests.support import reference

REFERENCE = reference("spiked")
NAMES = {
    "overlap": "p_mean",
    "overlap_variance": "p_var",
    "bulk_energy": "P",
    "alignment": "E_rho2",
    "normalized_overlap": "E_normalised_overlap",
}


def assert_same_mean(ours, theirs):
    assert abs(ours.mean - theirs["mean"]) < 4 * math.hypot(ours.stderr, theirs["se"])


@pytest.mark.parametrize("case", REFERENCE["neuron_overlap"]["cases"])
def test_one_neuron(case):
    neuron = tk.Spiked(case["link"], beta=case["beta"], psi=case["n"] // case["d"]).neuron(
        case["d"], overlap=case["p0"], bulk_norm=case["r"], bias=case["b"], step=case["t"]
    )
    for name, key in NAMES.items():
        assert float(getattr(neuron, name)) == pytest.approx(case["predicted"][key], rel=1e-6)


@pytest.mark.parametrize("case", REFERENCE["mean_alignment"]["cases"])
def test_the_mean_alignment(case):
    model = tk.Spiked(case["link"], beta=case["beta"], psi=5)
    assert_same_mean(model.predict_alignment(case["d"], trials=10, rng=0), case["predicted"])


@pytest.mark.parametrize("name", ["overlap", "overlap_variance"])
def test_the_overlap_is_exact_even_for_few_samples(name):
    neuron = tk.Spiked("h1", beta=0.5, psi=1).neuron(4, overlap=0.3, bias=-0.2, step=1)
    quantity = getattr(neuron, name)
    assert quantity.check(rng=0).status == "agrees"
    assert quantity.check(claim=quantity * 1.04, rng=0).status == "disagrees"


def test_a_parameter_is_not_taken_for_the_random_variable():
    with pytest.raises(tk.InputError, match="named z"):
        tk.Spiked("h2", beta=0.3, psi=5).neuron(32, overlap=0.1, bias="z", step=1)


def test_a_neuron_with_a_link_that_is_no_polynomial():
    neuron = tk.Spiked("tanh", beta=0.3, psi=5).neuron(32, overlap=0.1, bias=0.3, step=1)
    assert neuron.overlap.check(rng=0).status == "agrees"


def test_the_mean_alignment_for_a_link_that_is_no_polynomial():
    model = tk.Spiked("tanh", beta=0.5, psi=3)
    simulated = model.simulate_network(100, measure="alignment", rng=0).mean
    assert model.predict_alignment(100, trials=5, rng=0).mean == pytest.approx(simulated, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", [case for case in REFERENCE["algorithm1_risk"]["cases"] if case["d"] == 256]
)
def test_algorithm_1_repeats_the_reference(case):
    model = tk.Spiked(case["link"], beta=case["beta"], psi=5)
    options = {"d": case["d"], "width": case["N"], "trials": 10, "rng": 0}
    assert_same_mean(model.simulate_network(ridge=1e-5, **options), case["risk_lambda_1e_5"])
    assert_same_mean(model.simulate_network(ridge=1e-2, **options), case["risk_lambda_1e_2"])
    assert_same_mean(model.simulate_network(measure="alignment", **options), case["mean_rho2"])


def test_the_network_learns_before_the_kernel():
    model = tk.Spiked("h1 + h3", beta=0.4, psi=5)
    assert model.simulate_network(64, rng=0).mean < model.simulate_rbf(64, rng=0).mean / 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"d": 10**7}, "memory"),
        ({"d": "d"}, "number"),
        ({"width": 0}, "width"),
        ({"eta": 1e200}, "eta"),
        ({"measure": ""}, "measure"),
    ],
)
def test_bad_simulations_are_refused(options, cause):
    with pytest.raises(tk.InputError, match=cause):
        tk.Spiked("h2", beta=0.5, psi=5).simulate_network(**{"d": 16} | options)


def test_algorithm_1_takes_any_activation():
    model, options = tk.Spiked("h1 + h2", beta=0.7, psi=8), {"d": 24, "trials": 4, "rng": 0}
    risks = {f: model.simulate_network(activation=f, **options).mean for f in ("z", "z^2", "tanh")}
    # A linear network cannot fit h2, which has the energy 1.
    assert risks["z^2"] < 0.5 and risks["tanh"] < 0.5 and 1 < risks["z"] < 1.5
    for bad, cause in (("sign", "jumps"), ("a*z", "depends on a")):
        with pytest.raises(tk.InputError, match=cause):
            model.simulate_network(activation=bad, **options)
