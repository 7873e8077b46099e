"""`OneStep` against the root finders that one would otherwise use, and the main job's start-up."""

from __future__ import annotations

import itertools
import subprocess
import sys
from collections.abc import Iterator

import mpmath
import numpy as np
from scipy.optimize import brentq

import theorykit as tk
from benchmarks.harness import Result, cpu_seconds, start_up_seconds

SETTING = {"student": "tanh", "teacher": "softplus", "eta": 1, "noise_std": 0.25}
# psi1, psi2 and ridge: the main job, then ordinary values on each side of the threshold.
POINTS = ((4, 2, 1e-4), (2, 1, 0.1), (1, 3, 0.003), (0.5, 8, 0.01), (2, 2, 0.001))
MAIN_JOB = (
    "one-step --student tanh --teacher softplus --psi1 4 --psi2 2 --eta 1 --ridge 1e-4 "
    "--noise-std 0.25 --digits 50 --format latex"
)
MILLION_POINTS = """
import pathlib, re, numpy as np, theorykit as tk
m = tk.OneStep(student="tanh", teacher="softplus", psi1=4, psi2=2, eta=1, ridge=1, noise_std=0.25)
m.sweep(psi1=np.geomspace(0.1, 10, 1000), ridge=np.geomspace(1e-6, 10, 1000))
# Not getrusage, whose peak starts at that of the parent process.
print(int(re.search("VmHWM:(.*)kB", pathlib.Path("/proc/self/status").read_text())[1]) / 2**10)
"""


def model(psi1, psi2, ridge, **changes) -> tk.OneStep:
    return tk.OneStep(**SETTING | changes, psi1=psi1, psi2=psi2, ridge=ridge)


def delta_seconds(digits: int, rounds: int = 20, **changes) -> float:
    """For one new model and its delta. Each has another ridge, so that no result can be reused."""
    nudges = itertools.count(1)

    def work() -> None:
        for psi1, psi2, ridge in POINTS * rounds:
            model(psi1, psi2, ridge * (1 + next(nudges) * 1e-7), **changes).delta.evalf(digits)

    model(*POINTS[0], **changes).delta.evalf(digits)
    return cpu_seconds(work, repeats=5) / (rounds * len(POINTS))


def findroot_seconds(rounds: int = 10) -> float:
    """For (C.16) alone, at 50 digits, from a start that is good to two."""
    student = tk.activation(SETTING["student"])
    with mpmath.workdps(50):
        linear, nonlinear = (
            mpmath.mpf(str((mu**2).evalf(55))) for mu in (student.mu1, student.mu2)
        )

        def problem(psi1, psi2, ridge):
            known = model(psi1, psi2, ridge)
            psi1, psi2, ridge = (mpmath.mpf(str(x)) for x in (psi1, psi2, ridge))
            r, z = psi1 / psi2, ridge * psi1 / psi2

            def equations(m1, m2):
                common = linear * m1 * m2 * (z * m1 - 1)
                first = (m1 - m2) * (nonlinear * m1 + linear * m2) / psi1 + common
                return first, (linear * m1 * m2 + (m2 - m1) / psi1) / r + common

            start = tuple(mpmath.mpf(str(m.evalf(2))) for m in (known.m1, known.m2))
            assert abs(mpmath.findroot(equations, start)[0] / float(known.m1) - 1) < 1e-12
            return equations, start

        problems = [problem(*point) for point in POINTS] * rounds
        return cpu_seconds(lambda: [mpmath.findroot(*p) for p in problems], repeats=5) / len(
            problems
        )


def axes(side: int) -> dict[str, np.ndarray]:
    return {"psi1": np.geomspace(0.1, 10, side), "ridge": np.geomspace(1e-6, 10, 100)}


def sweep_seconds(side: int) -> float:
    """For both risks and delta at 100 × side points."""
    return cpu_seconds(lambda: model(*POINTS[0]).sweep(**axes(side)))


def brentq_seconds(side: int) -> float:
    """For the root of the quartic alone, in plain floats, at 100 × side points."""
    student, psi2 = tk.activation(SETTING["student"]), POINTS[0][1]
    linear, nonlinear = float(student.mu1**2), float(student.mu2**2)

    def quartic(s, psi1, r, z):
        A = (1 - s) * (nonlinear + linear * s) / (psi1 * linear * s)
        return linear * psi1 * s * (1 - A) * (1 - r * A) - z * (1 - s)

    def root(psi1, ridge):
        middle = linear * (min(psi1, psi2) - 1) + nonlinear
        low = ((middle**2 + 4 * linear * nonlinear) ** 0.5 - middle) / (2 * linear)
        return brentq(quartic, low, 1, (psi1, psi1 / psi2, ridge * psi1 / psi2))

    grid = list(itertools.product(*(axis.tolist() for axis in axes(side).values())))
    return cpu_seconds(lambda: [root(*point) for point in grid])


def measure() -> Iterator[Result]:
    ours, peer = delta_seconds(50), findroot_seconds()
    yield Result(
        "a new OneStep and its delta to 50 digits, against mpmath.findroot on (C.16)",
        peer / ours,
        at_least=2,
        detail=f"{1e3 * ours:.2f} ms against {1e3 * peer:.2f} ms",
    )
    few, many = (delta_seconds(digits, 4, student="erf", teacher="relu") for digits in (50, 500))
    yield Result("cost of delta at 500 digits against 50", many / few, at_most=20)

    small, large, peer = sweep_seconds(1_000), sweep_seconds(10_000), brentq_seconds(100) * 10
    yield Result(
        "sweep of 100,000 points, against a loop of scipy.optimize.brentq",
        peer / small,
        at_least=10,
        detail=f"{1e5 / small:,.0f} against {1e5 / peer:,.0f} points a second",
    )
    yield Result("cost of a sweep of 1,000,000 points against 100,000", large / small, at_most=15)
    child = subprocess.run([sys.executable, "-c", MILLION_POINTS], check=True, capture_output=True)
    yield Result(
        "peak memory of a process that sweeps 1,000,000 points",
        float(child.stdout),
        at_most=500,
        unit=" MB",
    )

    job, peer = start_up_seconds(["-m", "theorykit", *MAIN_JOB.split()], ["-c", "import sympy"])
    yield Result(
        "the main job without --check, against import sympy",
        job / peer,
        at_most=3,
        detail=f"{job:.2f} s against {peer:.2f} s",
    )
