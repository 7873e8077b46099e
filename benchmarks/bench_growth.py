"""Time and memory at ten times the usual size, and memory over many distinct calls."""

from __future__ import annotations

import functools
import subprocess
import sys
from collections.abc import Callable, Iterator

import numpy as np

import theorykit as tk
from benchmarks.harness import Result, cpu_seconds, forget, peak_bytes

EVOLUTION = ["q = E[tanh(p + sqrt(p)*g), g]", "p = s*q + 1/10"]
CALLS = 1_000
# Prints the bytes in use after each round of calls. A new process has no freed memory to reuse.
MANY_CALLS = """
import gc, psutil, theorykit as tk
for first in range(1, 3 * {calls}, {calls}):
    for k in range(first, first + {calls}):
        tk.expect(f"{formula}").evalf()
    gc.collect()
    print(psutil.Process().memory_info().rss)
"""


def sweep_of_a_system(points: int) -> None:
    tk.self_consistent(EVOLUTION).sweep(s=np.linspace(0.5, 3, points), start={"q": 0.5, "p": 1})


def iteration(steps: int) -> None:
    tk.self_consistent(EVOLUTION).iterate(steps=steps, start={"q": 0.1}, s=1)


def folds(count: int) -> None:
    system = tk.self_consistent("a = x + 2*sin(pi*x)", unknowns="x", domain={"x": (0, count)})
    assert len(system.branches("a", (-3, count + 3)).folds) == count


def convex_fits(points: int) -> None:
    fit = tk.ConvexFit(loss="logistic", penalty="l2", strength=0.5, psi=2, labels="sign(z)")
    fit.sweep("overlap", psi=np.linspace(1, 5, points))


def oscillation(time: int) -> None:
    tk.ode({"x": "v", "v": "-sin(x)"}, start={"x": 1, "v": 0}).at(time)["x"].evalf(20)


def curve_of_a_flow(points: int) -> None:
    flow = tk.ode({"m": "E[tanh(m + sqrt(m)*g), g] - m/3"}, start={"m": 0.01})
    flow.sweep(t=np.linspace(0, 10, points))


def mean_of_values(count: int) -> None:
    tk.distribution(np.linspace(1, 3, count)).expect("log(1 + t)").evalf(20)


def density(eigenvalues: int) -> None:
    points = tk.gaussian_matrix(2, 1) @ tk.diagonal_matrix(1, np.linspace(1, 3, eigenvalues)) ** 0.5
    tk.limit_spectrum(points.T @ points / 2).density(np.linspace(0.1, 8, 1_000))


def training_curve(points: int) -> None:
    X = tk.gaussian_matrix(2, 1)
    tk.limit_trace((X.T @ X).apply("exp(-t*x)")).sweep(t=np.linspace(0.1, 5, points))


def learning_curve(n: int) -> None:
    tk.SpectralRidge(eigenvalues="k^(-2)", signal="k^(-3)", n=n, ridge=1e-3).risk.evalf(20)


def deep_kernel(depth: int) -> None:
    tk.DeepKernel(activation="relu", depth=depth, weight_variance=2).ntk.subs(rho=0.6).evalf(30)


def gram_matrix(entries: int) -> None:
    kernel = tk.DeepKernel(activation="tanh", depth=3, weight_variance=2.25, bias_variance=0.09)
    kernel.ntk.to_numpy()(np.linspace(0, 1, entries))


def joint_series(degree: int) -> None:
    tk.hermite("tanh(z1 + z2/2)", variable=["z1", "z2"])[degree, 1].evalf()


def proof(digits: int) -> None:
    tk.expect("tanh(z + 1)^2").enclosure(digits)


def composition(layers: int) -> None:
    layer, q = tk.expect("tanh(sqrt(q)*z)^2"), tk.Quantity(1)
    for _ in range(layers):
        q = layer.subs(q=2 * q)
    q.evalf()


PATHS: tuple[tuple[str, Callable[[int], None], int], ...] = (
    ("points of a system's sweep", sweep_of_a_system, 100),
    ("steps of iterate", iteration, 50),
    ("folds of a branch", folds, 2),
    ("points of a ConvexFit's sweep", convex_fits, 10),
    ("time of an oscillating flow, to 20 digits", oscillation, 5),
    ("points of a flow's sweep", curve_of_a_flow, 100),
    ("values of a distribution", mean_of_values, 10_000),
    ("eigenvalues, for a density", density, 1_000),
    ("points of a function of a matrix", training_curve, 20),
    ("samples of a SpectralRidge", learning_curve, 1_000),
    ("depth of a DeepKernel", deep_kernel, 100),
    ("entries of its Gram matrix", gram_matrix, 1_000_000),
    ("degree of a Hermite coefficient in two variables", joint_series, 4),
    ("proved digits of a mean", proof, 15),
    ("layers of a composition", composition, 10),
)


def growth(name: str, work: Callable[[int], None], usual: int) -> Iterator[Result]:
    work(usual)  # Imports are not timed.
    runs = [functools.partial(work, size) for size in (usual, 10 * usual)]
    sizes = f"{usual:,} to {10 * usual:,}"
    few, many = (cpu_seconds(run, repeats=1, before=forget) for run in runs)
    yield Result(f"time at 10× the {name}", many / few, detail=f"{sizes}; {many:.2f} s")
    few, many = map(peak_bytes, runs)
    yield Result(f"memory at 10× the {name}", many / few, detail=f"{many / 1e6:.1f} MB")


def memory_over_calls(formula: str) -> Result:
    program = MANY_CALLS.format(calls=CALLS, formula=formula)
    child = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
    _, before, after = map(int, child.stdout.split())
    return Result(
        f"memory added by a distinct mean after {2 * CALLS:,} others: {formula}",
        (after - before) / CALLS / 1e3,
        at_most=1,
        unit=" kB",
        detail=f"{after / 1e6:.0f} MB in all",
    )


def measure() -> Iterator[Result]:
    for path in PATHS:
        yield from growth(*path)
    yield from map(memory_over_calls, ("relu(z + {k}/999)^2", "tanh(z + {k}/999)^2"))
