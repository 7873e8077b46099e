"""From a matrix expression to 30 digits, against sampling it once; and growth with the pencil."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

import numpy as np
import scipy.linalg
import sympy

import theorykit as tk
from benchmarks.harness import Result, cpu_seconds, forget
from theorykit import limits

D, PSI1, PSI2, MU1, MU2, SHIFT = 1_500, 2, 1, 0.6, 0.17, 0.2
NOISE, WIDTHS = 0.5, np.linspace(0.04, 4, 100)


def _m2() -> object:
    """New matrices each time, so that no derivation is remembered."""
    x, w, z = (tk.gaussian_matrix(*shape) for shape in ((PSI1, 1), (1, PSI2), (PSI1, PSI2)))
    features = (MU1 * x @ w + MU2 * z) / sympy.sqrt(PSI2)
    return x @ x.T @ (features @ features.T + SHIFT).inv()


def _sample_m2() -> float:
    """One draw, by a Cholesky factor and with no product that the trace does not need."""
    rng, n, width = np.random.default_rng(0), PSI1 * D, PSI2 * D
    x, w, z = (rng.standard_normal(s) / np.sqrt(D) for s in ((n, D), (D, width), (n, width)))
    features = (MU1 * x @ w + MU2 * z) / np.sqrt(PSI2)
    factor = scipy.linalg.cholesky(features @ features.T + SHIFT * np.eye(n), lower=True)
    return np.sum(scipy.linalg.solve_triangular(factor, x, lower=True) ** 2) / n


def _resolvent_power(power: int) -> object:
    x = tk.gaussian_matrix(2, 1)
    return (x.T @ x + tk.diagonal_matrix(1, [1, 2])).inv() ** power


def _deep_product(layers: int) -> object:
    product = functools.reduce(
        lambda a, b: a @ b, (tk.gaussian_matrix(1, 1) for _ in range(layers))
    )
    return (product @ product.T + 1).inv()


def _polynomial(degree: int) -> object:
    x = tk.gaussian_matrix(2, 1)
    return ((x.T @ x) ** degree + 1).inv()


def _solve(build: Callable[[], object], notes: list[str]) -> None:
    trace = tk.limit_trace(build())
    trace.steps.latex()
    trace.evalf(30)
    notes.append(trace.steps[0].reason)


def _risk_curve() -> np.ndarray:
    """The test error of ReLU random features at 100 widths, from the expression."""
    x, new, w = (tk.gaussian_matrix(*shape) for shape in ((PSI1, 1), (1, 1), (1, "psi2")))
    train, test = (tk.random_features("relu", inputs, w) for inputs in (x, new))
    predict = test @ (train.T @ train + SHIFT).inv() @ train.T
    miss = predict @ x - new
    risk = tk.limit_trace(miss @ miss.T + NOISE**2 * predict @ predict.T)
    return risk.to_numpy()(WIDTHS)


def _one_fit(d: int = 1_000) -> float:
    """One real fit at the middle width, by a Cholesky factor, tested on d new points."""
    rng, n, width = np.random.default_rng(0), PSI1 * d, round(WIDTHS[49] * d)
    x, w = rng.standard_normal((n + d, d)) / np.sqrt(d), rng.standard_normal((d, width))
    features, y = (np.maximum(x @ w, 0) - (2 * np.pi) ** -0.5) / np.sqrt(d), x @ rng.normal(size=d)
    train, labels = features[:n], y[:n] + NOISE * rng.standard_normal(n)
    factor = scipy.linalg.cho_factor(train.T @ train + SHIFT * np.eye(width))
    return np.mean((features[n:] @ scipy.linalg.cho_solve(factor, train.T @ labels) - y[n:]) ** 2)


def _refuse() -> None:
    try:
        tk.limit_trace((tk.gaussian_matrix(1, 1) + 3).inv() ** limits.PENCIL_SIZE)
    except tk.InputError:
        return
    raise AssertionError("A pencil past the limit was accepted.")


def measure() -> Iterator[Result]:
    ours, sampling = cpu_seconds(lambda: _solve(_m2, []), before=forget), cpu_seconds(_sample_m2)
    error = abs(_sample_m2() / float(tk.limit_trace(_m2())) - 1)
    yield Result(
        "m2: one sample at d = 1,500 over equations and 30 digits",
        sampling / ours,
        at_least=1,
        detail=f"{ours:.3f} s against {sampling:.2f} s; the sample is off by {error:.0e}",
    )
    ours, fitting = cpu_seconds(_risk_curve, before=forget), cpu_seconds(_one_fit)
    error = abs(_one_fit() / _risk_curve()[49] - 1)
    yield Result(
        "random features: one fit at d = 1,000 over a 100-point risk curve",
        fitting / ours,
        at_least=1,
        detail=f"{ours:.3f} s against {fitting:.2f} s; the fit is off by {error:.0%}",
    )
    families = {
        "power {} of a resolvent": (_resolvent_power, (1, 4, 8, 16, 30)),
        "resolvent of a product of {} matrices": (_deep_product, (2, 8, 16, 31)),
        "resolvent of a polynomial of degree {}": (_polynomial, (2, 4, 6)),
    }
    for name, (build, sizes) in families.items():
        for size in sizes:
            work = functools.partial(_solve, functools.partial(build, size), notes := [])
            seconds = cpu_seconds(work, repeats=1, before=forget)
            yield Result(name.format(size), seconds, unit=" s", detail=notes[0])
    yield Result("refusing a pencil past the limit", cpu_seconds(_refuse), at_most=0.1, unit=" s")
