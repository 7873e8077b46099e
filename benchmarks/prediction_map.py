"""Where TwoLayer's approximations hold: `python -m benchmarks.prediction_map [PART …]`.

The parts `grid` and `beyond` are for `predict`. Each trial predicts and simulates on the same
trained weights, so that their scatter cancels from the error. They take about three CPU minutes
and half of one. The parts `formula` and `trends` are for `risk`, and take about four and one.
"""

from __future__ import annotations

import itertools
import math
import sys
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import theorykit as tk
from theorykit.models.one_step.any_step import QUICK, any_step_risk
from theorykit.models.one_step.validity import formula_doubts, prediction_doubts

ACTIVATIONS = ("tanh", "erf", "relu", "softplus")
POWERS = (None, 0.25, 0.5)  # η = 0, or N to this power.
TRIALS = {1: 16, 2: 16, 4: 12, 16: 6}  # By ψ1: trials cost more as it grows, and scatter less.
BASE = {"student": "relu", "teacher": "relu", "d": 64, "n": 256, "width": 128, "eta": 11}
BASE |= {"ridge": 1e-3, "noise_std": 0.1}
BEYOND = (
    ({}, 100),
    ({"eta": 180}, 60),
    ({"weight_decay": 1}, 60),
    ({"steps": 25}, 40),
    ({"steps": 5, "data": "fresh"}, 60),
    ({"student": "abs", "teacher": "abs"}, 100),
    ({"student": "z + z^2/2"}, 60),
    ({"n": 64}, 200),
    ({"width": 64}, 200),
    ({"n": 192, "ridge": 0}, 200),
    ({"d": 32, "n": 128, "width": 64}, 300),
    ({"d": 32, "n": 1024, "width": 256}, 30),
    ({"d": 16, "n": 64, "width": 32}, 400),
    ({"n": 138, "ridge": 0}, 300),
    ({"student": "z^3/4", "teacher": "tanh"}, 60),
    ({"data": "reused"}, 60),
    ({"data": "reused", "n": 2048}, 20),
    ({"student": "tanh", "teacher": "tanh", "eta": 90}, 60),
    ({"student": "tanh", "teacher": "tanh", "eta": 10_000}, 25),
)

# The formula is tried at settings drawn from these.
CHOICES = {
    "student": (*ACTIVATIONS, "gelu", "abs"),
    "teacher": (*ACTIVATIONS, "sign", "abs", "h1 + h2"),
    "d": (64, 128, 128, 256, 256),
    "psi1": (0.5, 1, 2, 4, 8, 16),
    "psi2": (0.5, 1, 2, 4),
    "rate": (0, 0.25, 0.5, 1, 1, 2),  # η/√N
    "ridge": (0, 1e-3, 1e-2, 1e-1),
    "noise_std": (0, 0.1, 0.5),
    "weight_decay": (0, 0, 0, 0, 0.5, 0.9),
}
TANH = {"student": "tanh", "teacher": "tanh", "psi1": 4, "psi2": 2, "rate": 1, "ridge": 1e-3}
TRENDS = (
    {},
    {"psi1": 16, "psi2": 0.5},
    {"weight_decay": 0.5},
    {"weight_decay": 1},
    {"student": "relu", "teacher": "relu", "ridge": 0},
    {"student": "abs", "teacher": "abs"},
)


def error(net: tk.TwoLayer, trials: int, rng: np.random.Generator) -> tuple[float, float]:
    """Prediction/simulation − 1 and its standard error, in percent."""
    measures = [net._measure("prediction"), net._measure("risk")]
    pairs = [net._descent.trial(measures, [net.steps], rng)[0] for _ in range(trials)]
    predicted, simulated = np.transpose(pairs)
    ratio = predicted.mean() / simulated.mean()
    spread = np.std(predicted - ratio * simulated, ddof=1) / simulated.mean()
    return 100 * (ratio - 1), 100 * spread / math.sqrt(trials)


def grid(rng: np.random.Generator, d: int = 256) -> None:
    """Every student, step, ψ1 and ψ2. The teacher and the noise take turns."""
    print("| student | teacher | noise | η | ψ1 | ψ2 | error, % |\n" + "|---" * 7 + "|")
    found = {}
    for (i, student), (j, power), (k, psi1), (m, psi2) in itertools.product(
        *map(enumerate, (ACTIVATIONS, POWERS, TRIALS, (0.5, 2)))
    ):
        teacher, noise_std = ACTIVATIONS[(i + j + k - 1) % 4], 0.25 * ((j + k // 2 + m) % 2)
        width = int(psi2 * d)
        eta = width**power if power else 0
        sizes = {"d": d, "n": psi1 * d, "width": width}
        net = tk.TwoLayer(
            student=student, teacher=teacher, **sizes, eta=eta, ridge=1e-3, noise_std=noise_std
        )
        mean, stderr = found[student, power, psi1, psi2] = error(net, TRIALS[psi1], rng)
        row = f"{student} | {teacher} | {noise_std} | {eta:.3g} | {psi1} | {psi2}"
        print(f"| {row} | {mean:+.1f} ± {stderr:.1f} |", flush=True)
    means, stderrs = np.transpose(list(found.values()))
    within = np.abs(means) <= np.maximum(3, 3 * stderrs)
    print(f"\n{within.sum()} of {len(found)} are within 3% or 3 standard errors.\n")
    for axis, name in enumerate(("student", "power of N", "ψ1", "ψ2")):
        for level in dict.fromkeys(key[axis] for key in found):
            chosen = [key[axis] == level for key in found]
            stderr = np.linalg.norm(stderrs[chosen]) / sum(chosen)
            print(f"{name} = {level}: mean error {means[chosen].mean():+.1f} ± {stderr:.1f}%")


def beyond(rng: np.random.Generator) -> None:
    print(f"\nChanges to {BASE}\n\n| change | error, % | warns |\n|---|---|---|")
    for change, trials in BEYOND:
        net = tk.TwoLayer(**BASE | change)
        mean, stderr = error(net, trials, rng)
        warns = "yes" if any(prediction_doubts(net._descent, net.steps)) else ""
        print(f"| {change} | {mean:+.1f} ± {stderr:.1f} | {warns} |", flush=True)


def formula_error(rng: np.random.Generator, **setting: Any) -> tuple[float, float, bool]:
    """Formula/simulation − 1 and its standard error, in percent, and whether it is doubted."""
    d, psi1, psi2, rate = (setting.pop(key) for key in ("d", "psi1", "psi2", "rate"))
    n, width = round(psi1 * d), round(psi2 * d)
    net = tk.TwoLayer(**setting, d=d, n=n, width=width, eta=rate * math.sqrt(width))
    value = any_step_risk(net._setting, QUICK).value  # Also where net.risk is refused.
    doubted = any(formula_doubts(net._descent, 1, value))
    trials = int(np.clip(8e6 / (width * (n + width)), 8, 100))
    simulated = net.simulate(trials=trials, rng=rng)
    ratio = value / simulated.mean
    return 100 * (ratio - 1), 100 * ratio * simulated.stderr / simulated.mean, doubted


def formula(rng: np.random.Generator, settings: int = 240) -> None:
    print(f"| {' | '.join(CHOICES)} | error, % | warns |\n" + "|---" * (len(CHOICES) + 2) + "|")
    found: dict[bool, list[tuple[float, float]]] = {False: [], True: []}
    while sum(map(len, found.values())) < settings:
        setting = {key: values[rng.integers(len(values))] for key, values in CHOICES.items()}
        if setting["psi1"] == setting["psi2"] and not setting["ridge"]:
            continue  # The risk is infinite.
        mean, stderr, warns = formula_error(rng, **setting)
        found[warns].append((mean, stderr))
        row = " | ".join(map(str, setting.values()))
        print(f"| {row} | {mean:+.1f} ± {stderr:.1f} | {'yes' * warns} |", flush=True)
    for warns, rows in found.items():
        means, stderrs = np.abs(np.transpose(rows))
        print(
            f"\n{'With' if warns else 'Without'} a warning: {len(rows)} settings, of which "
            f"{np.sum(means <= 5)} are within 5%, and {np.sum(means <= 5 + 2 * stderrs)} within 5% "
            f"and two standard errors. Median {np.median(means):.1f}%, largest {means.max():.1f}%."
        )


def trends(rng: np.random.Generator, sizes: tuple[int, ...] = (64, 128, 256, 512)) -> None:
    print(f"\nChanges to {TANH}; * warns\n\n| change | {' | '.join(f'd = {d}' for d in sizes)} |")
    for change in TRENDS:
        errors = [formula_error(rng, **TANH | change, d=d, noise_std=0.1) for d in sizes]
        cells = (f"{mean:+.1f} ± {stderr:.1f}{' *' * warns}" for mean, stderr, warns in errors)
        print(f"| {change} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parts = {"grid": grid, "beyond": beyond, "formula": formula, "trends": trends}
    with threadpool_limits(1):
        for part in sys.argv[1:] or parts:
            parts[part](np.random.default_rng(0))
