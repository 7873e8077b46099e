import math

import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermegauss

import theorykit as tk
from theorykit.models.one_step import prediction
from theorykit.models.one_step.prediction import predicted_risk

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

BASE = {"student": "tanh", "teacher": "tanh", "d": 64, "n": 384, "width": 96, "eta": 10}
BASE |= {"ridge": 1e-3, "noise_std": 0.1}


def network(**changes):
    return tk.TwoLayer(**BASE | changes)


def trained(net):
    return next(net._descent.states([1], np.random.default_rng(0)))


def assert_predicts(net, trials):
    """The same first layers serve both, so the simulation's error overstates that of the gap."""
    both = net.history("risk", "prediction", at=[net.steps], trials=trials, rng=0)
    (simulated,), (predicted,) = both["risk"], both["prediction"]
    assert abs(predicted.mean - simulated.mean) < max(0.03 * simulated.mean, 3 * simulated.stderr)


def direct_prediction(net, first, spike):
    """The same equations with every S(κ) formed, Gauss–Hermite rules and plain iteration."""
    nodes, weights = hermegauss(81)
    weights /= weights.sum()
    hermite = weights * np.array([nodes**0, nodes, (nodes**2 - 1) / math.sqrt(2)])
    both = np.column_stack([first, np.eye(net.d)[0]])
    across = both - np.outer(spike, spike @ both)
    norms = np.linalg.norm(across, axis=0)
    cosines = across.T @ across / np.outer(norms, norms)
    values = np.tanh(nodes[:, None, None] * (spike @ both)[:, None] + norms[:, None] * nodes)
    terms = np.moveaxis(values @ hermite.T, -1, 0)
    moments = sum(c[:, :, None] * c[:, None] * cosines**k for k, c in enumerate(terms))
    s, c = moments[:, :-1, :-1] / net.width, moments[:, :-1, -1] / math.sqrt(net.width)
    squares, diagonal = values**2 @ weights, np.arange(net.width)
    s[:, diagonal, diagonal] = squares[:, :-1] / net.width
    gain = np.ones(len(nodes))
    for _ in range(200):
        shares = net.n * weights / gain
        penalty = net.ridge * net.n / net.width * np.eye(net.width)
        q = np.linalg.inv(np.tensordot(shares, s, 1) + penalty)
        gain = 1 + np.tensordot(s, q, 2)
    readout = q @ (shares @ c)
    errors = squares[:, -1] + net.noise_std**2 - 2 * c @ readout + s @ readout @ readout
    coupling = np.tensordot(s, q @ s @ q, [[1, 2], [1, 2]]) * shares / gain
    return weights @ np.linalg.solve(np.eye(len(nodes)) - coupling, errors) - net.noise_std**2


@pytest.mark.parametrize("n", [20, 120])
def test_the_fast_solver_matches_the_equations(n):
    net = network(d=16, n=n, width=30, eta=3, ridge=0.01)
    state = trained(net)
    expected = direct_prediction(net, state.first, state.spike)
    found = predicted_risk(net._setting, state.first, state.spike)
    assert found == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("student", "eta"), [("relu", 10), ("relu", 100), ("erf", 60)])
def test_a_finer_quadrature_changes_nothing(student, eta, monkeypatch):
    state = trained(net := network(student=student, teacher="relu", d=32, width=48, eta=eta))
    usual = predicted_risk(net._setting, state.first, state.spike)
    monkeypatch.setattr(prediction, "_WIDEST_SPACING", 1 / 64)
    fine = predicted_risk(net._setting, state.first, state.spike)
    assert usual != fine and usual == pytest.approx(fine, rel=1e-3)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"eta": 0, "noise_std": 0},
        {"student": "relu", "teacher": "softplus"},
        {"student": "erf", "teacher": "sign", "ridge": 0},
        {"student": "softplus", "teacher": "relu", "n": 64, "width": 192},
        {"student": "relu", "teacher": "relu", "eta": 2, "steps": 8},
    ],
    ids=str,
)
def test_the_prediction_matches_the_simulation(changes):
    assert_predicts(network(**changes), trials=16)


@pytest.mark.slow
@pytest.mark.parametrize("student", ["tanh", "erf", "relu", "softplus"])
@pytest.mark.parametrize(
    ("n", "width", "power", "noise_std"),
    [(256, 512, 0.25, 0.25), (1024, 128, 0.5, 0.25), (4096, 512, 0.5, 0)],
)
def test_the_prediction_at_d_256(student, n, width, power, noise_std):
    sizes = {"d": 256, "n": n, "width": width, "eta": width**power}
    assert_predicts(network(student=student, teacher=student, **sizes, noise_std=noise_std), 10)


@pytest.mark.slow
@pytest.mark.parametrize(("student", "spike"), [("tanh", True), ("relu", True), ("relu", False)])
def test_small_steps_give_the_asymptotic_risk(student, spike):
    shared = {"student": student, "teacher": "tanh", "eta": 2, "ridge": 0.01, "noise_std": 0.25}
    model = tk.OneStep(**shared, psi1=3, psi2=1)

    def trial(rng, d):
        net = tk.TwoLayer(**shared, d=d, n=3 * d, width=d)
        return net.predict(spike=spike, trials=1, rng=rng).mean

    verdict = tk.check(model.risk_after, trial, sizes=[64, 128], rng=0)
    assert verdict.status == "agrees"
    assert float(model.risk_before) > verdict.interval[1]


def test_gaussian_equivalence_misses_what_a_large_step_learns():
    net = network(student="relu", teacher="relu", n=1024, eta=20)
    floor = float(tk.activation("relu").mu2) ** 2
    assert net.predict(rng=0).mean < floor < net.predict(spike=False, rng=0).mean


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"data": "reused"}, "fresh data"),
        ({"d": 16}, "d of at least"),
        ({"student": "z^3/4"}, "heavy tails"),
        ({"student": "z + z^2/2"}, "heavy tails"),
        ({"eta": 200}, "far above"),
        ({"n": 104, "ridge": 0}, "close to the number of features"),
    ],
)
def test_it_warns_where_it_fails(changes, reason):
    with pytest.warns(UserWarning, match=reason) as caught:
        network(**changes).predict(trials=1, rng=0)
    assert caught[0].filename == __file__
