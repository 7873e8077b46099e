import dataclasses
import math
import pickle

import numpy as np
import pytest

import theorykit as tk

BASE = {"student": "tanh", "teacher": "relu", "d": 12, "n": 72, "width": 24, "eta": 3}
BASE |= {"ridge": 0.01, "noise_std": 0.2}
RELU_MEAN = 1 / math.sqrt(2 * math.pi)


def network(**changes):
    return tk.TwoLayer(**BASE | changes)


def plain_training(rng, trials, steps, weight_decay, data):
    """The risk and both alignments of BASE, from the definitions and a test sample."""
    d, n, width, eta, ridge, noise_std = list(BASE.values())[2:]

    def sample(noise=noise_std):
        x = rng.standard_normal((trials, n, d))
        return x, np.maximum(x[..., :1], 0) - RELU_MEAN + rng.normal(0, noise, (trials, n, 1))

    def phi(x):
        return np.tanh(x @ w) / math.sqrt(width)

    w = rng.standard_normal((trials, d, width)) / math.sqrt(d)
    a = rng.standard_normal((trials, width, 1)) / math.sqrt(width)
    x, y = sample()
    for _ in range(steps):
        x, y = sample() if data == "fresh" else (x, y)
        signal = (y - phi(x) @ a) @ a.swapaxes(1, 2) / np.cosh(x @ w) ** 2
        w = (1 - weight_decay) * w + eta * x.swapaxes(1, 2) @ signal / n
    x, y = (x, y) if data == "reused" else sample()
    gram = phi(x).swapaxes(1, 2) @ phi(x) + ridge * n / width * np.eye(width)
    fit = np.linalg.solve(gram, phi(x).swapaxes(1, 2) @ y)
    x, y = sample(noise=0)
    outputs, nonlinear = phi(x) @ fit, (y - x[..., :1] / 2) / math.sqrt(1 / 4 - RELU_MEAN**2)
    draws = {"risk": (outputs - y) ** 2, "linear": outputs * x[..., :1]}
    return {k: v.mean(axis=(1, 2)) for k, v in (draws | {"nonlinear": outputs * nonlinear}).items()}


@pytest.mark.parametrize(
    ("steps", "weight_decay", "data"),
    [(0, 0, "split"), (1, 0, "split"), (6, 0.3, "split"), (6, 0.3, "fresh"), (6, 0, "reused")],
)
def test_training_matches_a_plain_implementation(steps, weight_decay, data):
    plain = plain_training(np.random.default_rng(0), 800, steps, weight_decay, data)
    net = network(steps=steps, weight_decay=weight_decay, data=data)
    ours = net.history(*plain, at=[steps], trials=150, rng=1)
    for name, draws in plain.items():
        (estimate,) = ours[name]
        stderr = math.hypot(estimate.stderr, draws.std() / math.sqrt(len(draws)))
        assert abs(estimate.mean - draws.mean()) < 4 * stderr < 0.04


def test_the_same_rng_trains_the_same_networks():
    net, options = network(steps=3, data="fresh"), {"trials": 3, "rng": 5}
    history = net.history("risk", "linear", **options)
    assert list(history["steps"]) == [0, 1, 2, 3]
    assert history["risk"][3] == net.simulate(**options)
    assert history["risk"][1] == dataclasses.replace(net, steps=1).simulate(**options)
    assert history["linear"][3] == net.alignment(**options)["linear"]
    assert history["risk"][3] != net.simulate(trials=3, rng=6)


@pytest.mark.slow
def test_workers_change_nothing():
    assert network().simulate(rng=0, n_jobs=2) == network().simulate(rng=0)


def test_a_linear_teacher_is_fitted_exactly():
    net = network(student="z", teacher="-2*z", ridge=0, noise_std=0)
    assert 0 <= net.simulate(trials=2, rng=0).mean < 1e-20
    alignment = net.alignment(trials=2, rng=0)
    assert alignment["linear"].mean == pytest.approx(2) and alignment["nonlinear"].mean == 0


def test_only_a_large_step_learns_the_nonlinear_part():
    sizes = {"student": "relu", "d": 48, "n": 1536, "width": 64}
    small, large = (network(**sizes, eta=eta).alignment(trials=3, rng=0) for eta in (1, 24))
    mu2 = math.sqrt(1 / 4 - RELU_MEAN**2)
    assert 10 * small["nonlinear"].mean < large["nonlinear"].mean < mu2


def test_the_parts_of_the_gradient_have_their_known_sizes():
    """|A| = θ1/(η√N), and |B|² = E y² Var σ′/(ψ1 N), which is all that G − A leaves."""
    net = network(student="relu", d=100, n=400, width=200)
    norms = net.gradient_norms(norm="frobenius", rng=0)
    energy = 1 / 2 - RELU_MEAN**2 + 0.2**2
    expected = {"A": (1 / 4 + energy / 4) / 4 / 200, "B": energy / 4 / 4 / 200}
    for part, square in expected.items():
        assert abs(norms[part].mean - math.sqrt(square)) < 4 * norms[part].stderr
    assert norms["C"].mean < norms["B"].mean / 2
    assert norms["G - A"].mean == pytest.approx(norms["B"].mean, rel=0.05)


def test_the_gradient_tends_to_rank_one():
    def remainder(d):
        norms = network(d=d, n=4 * d, width=2 * d).gradient_norms(trials=6, rng=0)
        return norms["G - A"].mean / norms["G"].mean

    assert remainder(128) < 0.6 * remainder(16)


@pytest.mark.slow
def test_the_oracle_approaches_tau_star():
    tau_star = 0.02128  # ReLU student, SoftPlus teacher.

    def excess(d, n, width):
        sizes = {"d": d, "n": n, "width": width, "eta": 4 * math.sqrt(width)}
        net = network(student="relu", teacher="softplus", **sizes)
        return net.oracle(trials=4, rng=0).mean / tau_star - 1

    assert abs(excess(32, 4096, 1024)) < 0.5 < excess(8, 64, 64)


def test_the_oracle_at_any_kappa():
    """For erf/erf, τ(κ) is a sum of three arcsines."""
    kappa = -1 / math.sqrt(3)  # The averaged neuron at κ = −1 is erf(−z/√3).

    def inner(s, t):
        return 2 / math.pi * math.asin(2 * s * t / math.sqrt((1 + 2 * s * s) * (1 + 2 * t * t)))

    tau = inner(1, 1) - 2 * inner(1, kappa) + inner(kappa, kappa)
    net = network(student="erf", teacher="erf", d=32, n=2048, width=512, eta=50)
    assert net.oracle(kappa=-1, trials=4, rng=0).mean == pytest.approx(tau, rel=0.06)


def test_the_bound_names_its_unknown_constant():
    bound = network(student="relu", teacher="softplus").risk_bound
    assert "unknown" in repr(bound)
    with pytest.raises(tk.InputError, match="C"):
        float(bound)
    expected = 0.2128 + 2 * (math.sqrt(0.02128 / 6) + 1 / 6)
    assert float(bound.subs(C=2)) == pytest.approx(expected, rel=1e-3)
    assert bound.subs(C=2).check().status == "inconclusive"


def test_it_shows_its_estimator_and_pickles():
    net = network(eta="sqrt(24)", ridge=1e-9)
    assert net.eta == pytest.approx(math.sqrt(24))
    assert "centred" in repr(net) and "ridge n/width" in repr(net)
    assert r"\lambda = 1 \times 10^{-9}" in net._repr_latex_()
    assert pickle.loads(pickle.dumps(net)) == net


@pytest.mark.parametrize(
    "changes",
    [
        {"student": None},
        {"student": "tanhh"},
        {"student": "a*z"},
        {"teacher": "3"},
        {"d": 0},
        {"n": 2.5},
        {"width": None},
        {"eta": -1},
        {"eta": math.inf},
        {"eta": "x"},
        {"ridge": math.nan},
        {"ridge": None},
        {"noise_std": -0.1},
        {"steps": -1},
        {"weight_decay": 2},
        {"data": "same"},
    ],
    ids=str,
)
def test_bad_parameters_are_named(changes):
    with pytest.raises(tk.InputError, match=next(iter(changes))):
        network(**changes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: network().simulate(trials=0), "trials"),
        (lambda: network().predict(spike="no"), "spike"),
        (lambda: network().history("loss"), "measure"),
        (lambda: network().history(at=[2]), "at must"),
        (lambda: network().gradient_norms(norm="nuclear"), "norm"),
        (lambda: network(steps=2).oracle(), "one step"),
        (lambda: network(steps=2).risk_bound, "one step"),
        (lambda: network(eta=0.1).oracle(kappa=1), "not one neuron"),
        (lambda: network(teacher="abs").oracle(kappa=1), "no linear part"),
        (lambda: network(n=10**8, width=10**7).simulate(), "memory"),
    ],
)
def test_bad_requests_are_refused(call, message):
    with pytest.raises(tk.InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n": 24, "ridge": 0}, "infinite"),
        ({"student": "z", "n": 12, "ridge": 0}, "infinite"),
        ({"student": "z", "eta": 1000, "steps": 50}, "blew up"),
    ],
)
def test_divergence_is_an_error(changes, message):
    with pytest.raises(tk.DivergenceError, match=message):
        network(**changes).simulate(rng=0)


def test_a_student_that_jumps_warns_and_does_not_move():
    with pytest.warns(UserWarning, match="jumps") as caught:
        after = network(student="sign").simulate(trials=2, rng=0)
    assert caught[0].filename == __file__
    assert after == network(student="sign", eta=0).simulate(trials=2, rng=0)


def test_the_largest_column_of_the_gradient():
    """A = u aᵀ, so its largest column is its norm times max|a_i|/|a|, which is about 0.21 here."""
    net = network(d=50, n=200, width=200)
    column, whole = (net.gradient_norms(norm=name, rng=0) for name in ("2,inf", "operator"))
    a = np.abs(np.random.default_rng(0).standard_normal((2000, 200)))
    expected = np.mean(a.max(axis=1) / np.linalg.norm(a, axis=1))
    assert column["A"].mean / whole["A"].mean == pytest.approx(expected, rel=0.1)
    assert all(column[part].mean < whole[part].mean for part in whole)


def test_lemma_23():
    """For erf/erf, κ* = √3, τ* = 0 and μ1² = 4/(3π)."""
    net = network(student="erf", teacher="erf")
    alpha = math.sqrt(3) * math.sqrt(24) / (3 * 4 / (3 * math.pi))
    assert float(net.oracle_alpha) == pytest.approx(alpha, rel=1e-12)
    bound = network(student="relu", teacher="softplus").oracle_bound.subs(C=2)
    assert float(bound) == pytest.approx(0.02128 + 2 * (math.sqrt(0.02128 / 6) + 1 / 6), rel=1e-4)
    with pytest.raises(tk.DivergenceError, match="no linear part"):
        float(network(teacher="abs").oracle_alpha)
