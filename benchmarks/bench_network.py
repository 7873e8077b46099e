"""The simulator of δ against a plain one, and the approximations against a simulated trial."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator

import numpy as np

import theorykit as tk
from benchmarks.harness import Result, cpu_seconds, forget
from theorykit.gaussian.nonlinearity import nonlinearity
from theorykit.models.one_step.any_step import any_step_risk
from theorykit.models.one_step.simulate.network_limits import OneStepExperiment
from theorykit.montecarlo.simulator import Simulator
from theorykit.simulators.regression import ridge_fit

TEST_POINTS = 4_000
TRIALS = {32: 400, 64: 250, 128: 120}
PREDICTIONS = (
    ("tanh", 1, 2, 0.25),
    ("relu", 1, 2, 0.5),
    ("relu", 1, 0.5, 0.5),
    ("softplus", 2, 2, 0.5),
    ("erf", 16, 0.5, 0.5),
    ("relu", 8, 2, 0.5),
)  # The activation, ψ1, ψ2, and the power of N that is η.


def plain_fall(experiment: OneStepExperiment, rng: np.random.Generator, d: int) -> float:
    """R0 − R1 for one network, with the same data for both fits and for both tests."""
    network = experiment.network(rng, d)
    first, second = network.initial_layers(rng)
    gradient = network.gradient(first, second, network.sample(rng))
    inputs, _, labels = network.sample(rng)
    test = rng.standard_normal((TEST_POINTS, d))
    targets = network.teacher(test[:, 0])

    def risk(weights: np.ndarray) -> float:
        readout = ridge_fit(network.features(weights, inputs), labels, network.penalty)
        return np.mean((network.features(weights, test) @ readout - targets) ** 2)

    return risk(first) - risk(first + experiment.eta * math.sqrt(network.width) * gradient)


def variance_times_seconds(trial: Callable[..., float], d: int) -> float:
    rng, start = np.random.default_rng(0), time.process_time()
    draws = [trial(rng, d) for _ in range(TRIALS[d])]
    return np.var(draws, ddof=1) * (time.process_time() - start) / len(draws)


def delta_efficiency() -> Iterator[Result]:
    functions = (nonlinearity(tk.activation(name)) for name in ("tanh", "softplus"))
    experiment = OneStepExperiment(*functions, psi1=4, psi2=2, eta=1, ridge=1e-4, noise_std=0.25)
    simulator = experiment.delta()
    assert isinstance(simulator, Simulator)
    setup = cpu_seconds(lambda: simulator.trial(np.random.default_rng(0), 32), repeats=1)
    for d in TRIALS:
        plain = variance_times_seconds(lambda rng, d: plain_fall(experiment, rng, d), d)
        yield Result(
            f"δ at d = {d}: variance × CPU time, plain paired simulation over ours",
            plain / variance_times_seconds(simulator.trial, d),
            at_least=20,
            detail=f"{TRIALS[d]} trials each; ours also takes {setup:.1f} s once a process",
        )


def checks() -> Iterator[Result]:
    """The main job's three checks, and δ's at large steps, in plain simulations at d = 128."""
    functions = (nonlinearity(tk.activation(name)) for name in ("tanh", "softplus"))
    setting = {"psi1": 4, "psi2": 2, "eta": 1, "ridge": 1e-4, "noise_std": 0.25}
    experiment, rng = OneStepExperiment(*functions, **setting), np.random.default_rng(0)
    plain = cpu_seconds(lambda: plain_fall(experiment, rng, 128), repeats=10)
    model = tk.OneStep(student="tanh", teacher="softplus", **setting)
    for eta, results in (
        (1, ("risk_before", "risk_after", "delta")),
        (5, ["delta"]),
        (10, ["delta"]),
    ):
        forget()
        start = time.process_time()
        verdicts = model.subs(eta=eta).check(*results, rng=0, n_jobs=1)["verdict"]
        seconds = time.process_time() - start
        yield Result(
            f"checking {', '.join(results)} at η = {eta}, in plain paired simulations at d = 128",
            seconds / plain,
            detail=f"{seconds:.0f} s; {', '.join(v.status for v in verdicts)}",
        )


def prediction_cost(activation: str, psi1: float, psi2: float, power: float) -> Result:
    sizes = {"d": 256, "n": round(256 * psi1), "width": round(256 * psi2)}
    eta = sizes["width"] ** power
    net = tk.TwoLayer(
        student=activation, teacher=activation, **sizes, eta=eta, ridge=1e-3, noise_std=0.1
    )
    predicting = cpu_seconds(lambda: net.predict(trials=2, rng=0), repeats=2)
    simulating = cpu_seconds(lambda: net.simulate(trials=2, rng=0), repeats=2)
    return Result(
        f"predicting one network's risk, in simulated trials: {activation}",
        predicting / simulating,
        at_most=10,
        detail=f"d = 256, ψ1 = {psi1}, ψ2 = {psi2}, η = N^{power}; {predicting / 2:.2f} s",
    )


def formula_cost() -> Iterator[Result]:
    sizes = {"d": 512, "n": 4096, "width": 1024}
    for f in ("tanh", "relu", "softplus"):
        net = tk.TwoLayer(student=f, teacher=f, **sizes, eta=32, ridge=1e-3, noise_std=0.1)
        huge = net.subs(d=10**9, n=8 * 10**9, width=2 * 10**9, eta=(2 * 10**9) ** 0.5)
        here, there = (
            cpu_seconds(lambda x=x: float(x.subs().risk), before=any_step_risk.cache_clear)
            for x in (net, huge)
        )
        simulating = cpu_seconds(lambda net=net: net.simulate(trials=1, rng=0))
        detail = f"ψ1 = 8, ψ2 = 2, η = √N; {here:.2f} s"
        name = f"TwoLayer.risk, in simulated networks at d = 512: {f}"
        yield Result(name, here / simulating, at_most=1, detail=detail)
        yield Result(f"TwoLayer.risk at d = 10⁹ over d = 512: {f}", there / here, at_most=2)


def measure() -> Iterator[Result]:
    yield from delta_efficiency()
    yield from checks()
    yield from formula_cost()
    yield from (prediction_cost(*case) for case in PREDICTIONS)
