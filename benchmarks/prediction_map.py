"""Where TwoLayer.predict holds: `python -m benchmarks.prediction_map [grid] [beyond]`.

Each trial predicts and simulates on the same trained weights, so that their scatter cancels from
the error. The grid takes about three CPU minutes, and the cases beyond it half of one.
"""

from __future__ import annotations

import itertools
import math
import sys

import numpy as np
from threadpoolctl import threadpool_limits

import theorykit as tk
from theorykit.models.one_step.prediction_validity import doubts
from theorykit.models.one_step.two_layer import MEASURES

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


def error(net: tk.TwoLayer, trials: int, rng: np.random.Generator) -> tuple[float, float]:
    """Prediction/simulation − 1 and its standard error, in percent."""
    measures = [MEASURES["prediction"], MEASURES["risk"]]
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
        warns = "yes" if any(doubts(net._descent, net.steps)) else ""
        print(f"| {change} | {mean:+.1f} ± {stderr:.1f} | {warns} |", flush=True)


if __name__ == "__main__":
    parts = {"grid": grid, "beyond": beyond}
    with threadpool_limits(1):
        for part in sys.argv[1:] or parts:
            parts[part](np.random.default_rng(0))
