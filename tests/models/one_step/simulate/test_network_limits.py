"""The simulators behind OneStep's verdicts: what lowers their variance must not move their mean."""

import dataclasses
import math
import pickle

import numpy as np
import pytest

import theorykit as tk
from theorykit.gaussian.nonlinearity import nonlinearity
from theorykit.models.one_step.simulate import network_limits
from theorykit.models.one_step.simulate.network_limits import OneStepExperiment, sizes_for
from theorykit.montecarlo.simulator import Unreachable
from theorykit.simulators.regression import count

MAIN = {"psi1": 4, "psi2": 2, "eta": 1, "ridge": 1e-4, "noise_std": 0.25}
RELU_MEAN = 1 / math.sqrt(2 * math.pi)
PLAIN = {
    "tanh": (np.tanh, lambda z: 1 - np.tanh(z) ** 2),
    "relu": (lambda z: np.maximum(z, 0) - RELU_MEAN, lambda z: z > 0),
}


def experiment(student="tanh", teacher="softplus", **changes):
    functions = (nonlinearity(tk.activation(name)) for name in (student, teacher))
    return OneStepExperiment(*functions, **MAIN | changes)


def plain_errors(student, rng, trials, d, n, width, eta, ridge, noise_std):
    """Risks before and after the step, and the training error after it, for a ReLU teacher."""
    (sigma, slope), teacher = PLAIN[student], PLAIN["relu"][0]
    x, fresh, test = rng.standard_normal((3, trials, n, d))
    y, labels = teacher(np.stack([x, fresh])[..., :1]) + rng.normal(0, noise_std, (2, trials, n, 1))
    w0 = rng.standard_normal((trials, d, width)) / math.sqrt(d)
    a = rng.standard_normal((trials, width, 1)) / width  # With the network's 1/√N.
    gradient = x.swapaxes(1, 2) @ ((y - sigma(x @ w0) @ a) @ a.swapaxes(1, 2) * slope(x @ w0)) / n
    risks, signs = [], rng.choice([-1, 1], (trials, 1, 1))  # The step, or its mirror image.
    for w in (w0, w0 + signs * eta * math.sqrt(width) * gradient):
        phi = sigma(fresh @ w)
        gram = phi.swapaxes(1, 2) @ phi + ridge * n * np.eye(width)
        fit = np.linalg.solve(gram, phi.swapaxes(1, 2) @ labels)
        risks.append(np.mean((sigma(test @ w) @ fit - teacher(test[..., :1])) ** 2, axis=(1, 2)))
    return *risks, np.mean((phi @ fit - labels) ** 2, axis=(1, 2))


def variance_of_mean(draws):
    return np.var(draws) / len(draws)


@pytest.mark.slow
@pytest.mark.parametrize("student", PLAIN)
def test_trials_have_the_mean_of_a_plain_simulation(student):
    rng, numbers = np.random.default_rng(0), {"eta": 2, "ridge": 0.05, "noise_std": 0.4}
    before, after, training = plain_errors(student, rng, 8000, 8, 32, 8, **numbers)
    ours = experiment(student, "relu", psi2=1, **numbers)
    for simulator, plain, resolution in (
        (ours.before(), before, 0.06),
        (ours.after(), after, 0.06),
        (ours.after("training_error"), training, 0.06),
        (ours.delta(), before - after, 0.3),
    ):
        draws = [simulator.trial(rng, 8) for _ in range(250)]
        stderr = math.sqrt(variance_of_mean(draws) + variance_of_mean(plain))
        assert abs(np.mean(draws) - plain.mean()) < 4 * stderr < 2 * resolution * plain.mean()


@pytest.mark.slow
def test_delta_has_no_bias_of_order_one_half():
    """The step for −a in place of the mirror image would put it 6% high at this size."""
    numbers = {"psi1": 2, "psi2": 1, "eta": 2, "ridge": 0.3, "noise_std": 0.5}
    delta = float(tk.OneStep(student="tanh", teacher="tanh", **numbers).delta)
    rng, trial = np.random.default_rng(5), experiment("tanh", "tanh", **numbers).delta().trial
    draws = np.array([trial(rng, 64) for _ in range(1500)]) / delta
    assert abs(draws.mean() - 1) < 0.03 and 3 * math.sqrt(variance_of_mean(draws)) < 0.03


def test_the_controls_have_mean_zero():
    rng, ours = np.random.default_rng(1), experiment("relu", "sign", psi1=2.3, ridge=0.1)
    controls = np.array([ours._fall_and_controls(rng, 6)[1:] for _ in range(500)])
    assert np.all(np.abs(controls.mean(axis=0)) < 4 * controls.std(axis=0) / math.sqrt(500))


def test_a_worker_repeats_a_trial_exactly():
    trial = experiment(psi1=1).delta().trial
    here = trial(np.random.default_rng(2), 32)
    network_limits._control_weights.cache_clear()
    assert pickle.loads(pickle.dumps(trial))(np.random.default_rng(2), 32) == here


def test_bias_and_variance_add_up_to_the_risk():
    parts = [experiment().after(name) for name in ("risk", "bias", "variance")]
    risk, bias, variance = (part.trial(np.random.default_rng(3), 16) for part in parts)
    assert risk == pytest.approx(bias + variance) and min(bias, variance) > 0
    assert experiment(noise_std=0).after("variance").trial(np.random.default_rng(3), 16) == 0


def test_sizes_make_every_side_large_and_whole():
    assert sizes_for(4, 2) == (32, 64, 128)
    assert sizes_for(0.5, 2 / 3) == (66, 132, 264)


def test_counts_are_unbiased():
    rng = np.random.default_rng(4)
    assert np.mean([count(0.33, 10, rng) for _ in range(4000)]) == pytest.approx(3.3, abs=0.03)
    assert {count(0.1, 30, rng) for _ in range(100)} == {3}


@pytest.mark.parametrize(
    "changes", [{"eta": 10}, {"psi1": 2.1}, {"student": "relu", "psi1": 4, "psi2": 3}]
)
def test_slow_limits_get_larger_sizes(changes):
    assert experiment(**changes).delta().sizes[0] > experiment().delta().sizes[0]


def test_a_step_that_turns_relu_neurons_to_the_teacher_gets_larger_sizes():
    small, large = (experiment("relu", "relu", eta=eta).delta().sizes[0] for eta in (1, 5))
    assert large > 1.5 * small


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"eta": math.inf}, "infinite step"),
        ({"psi2": math.inf}, "infinite psi1 or psi2"),
        ({"student": "sign"}, "jumps"),
        ({"psi1": 2, "ridge": 1e-12}, "too large"),
        ({"eta": 1000}, "too large"),
    ],
)
def test_what_no_network_can_show_is_refused(changes, reason):
    simulation = experiment(**changes).delta()
    assert isinstance(simulation, Unreachable) and reason in simulation.reason


def test_the_risk_before_the_step_needs_no_step():
    assert dataclasses.replace(experiment("sign"), eta=math.inf).before().sizes == (32, 64, 128)


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {"ridge": 0},
        {"student": "relu", "teacher": "tanh", "psi1": 0.5, "psi2": 1, "ridge": 0, "eta": 2},
        {"student": "erf", "teacher": "sign", "psi2": 0.5, "eta": 2, "ridge": 0.1},
    ],
)
def test_verdicts_agree_beyond_the_main_setting(changes):
    model = tk.OneStep(**{"student": "tanh", "teacher": "softplus"} | MAIN | changes)
    for quantity in (model.risk_before, model.risk_after, model.delta):
        assert quantity.check(rng=0).status == "agrees"
