"""A deep tanh kernel on a Gram matrix, against the ReLU recursion written in NumPy."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

import theorykit as tk
from benchmarks.harness import Result, cpu_seconds, forget

WEIGHT, BIAS, DEPTH = 2.25, 0.09, 3


def ours(gram: Any, depth: int = DEPTH) -> Any:
    model = tk.DeepKernel(
        activation="tanh", depth=depth, weight_variance=WEIGHT, bias_variance=BIAS
    )
    return model.ntk.to_numpy()(gram)


def relu_in_numpy(gram: Any) -> Any:
    q, kernel = WEIGHT + BIAS, WEIGHT * gram + BIAS
    tangent = kernel
    for _ in range(DEPTH):
        c = np.clip(kernel / q, -1, 1)
        slope = (np.pi - np.arccos(c)) / (2 * np.pi)
        kernel = WEIGHT * q * (np.sqrt(1 - c * c) / (2 * np.pi) + c * slope) + BIAS
        q, tangent = WEIGHT * q / 2 + BIAS, kernel + WEIGHT * slope * tangent
    return tangent


def by_trapezoids(rho: float) -> float:
    """The tanh kernel from double integrals on a grid, in extended precision where there is any."""
    z = np.arange(-200, 201, dtype=np.longdouble) / 20
    weights = np.exp(-z * z / 2) / np.exp(-z * z / 2).sum()
    w, b = np.longdouble(str(WEIGHT)), np.longdouble(str(BIAS))
    q, kernel = w + b, w * rho + b
    tangent = kernel
    for _ in range(DEPTH):
        c = np.clip(kernel / q, -1, 1)
        f, g = (
            np.tanh(np.sqrt(q) * z),
            np.tanh(np.sqrt(q) * (c * z[:, None] + np.sqrt(1 - c * c) * z)),
        )
        kernel, q = w * (weights * f) @ g @ weights + b, w * weights @ f**2 + b
        tangent = kernel + w * (weights * (1 - f**2)) @ (1 - g**2) @ weights * tangent
    return float(tangent)


def gram_matrix(d: int) -> Any:
    x = np.random.default_rng(0).standard_normal((1000, d))
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    return x @ x.T


def measure() -> Iterator[Result]:
    gram = gram_matrix(20)
    values = ours(gram)  # Imports are not timed.
    theirs = cpu_seconds(lambda: relu_in_numpy(gram), repeats=5)
    for name, before, target in (("", None, 3), (", first call", forget, None)):
        seconds = cpu_seconds(lambda: ours(gram), repeats=5, before=before)
        yield Result(
            f"tanh NTK of depth 3 on a 1000 × 1000 Gram matrix{name}, against ReLU in NumPy",
            seconds / theirs,
            at_most=target,
            detail=f"{seconds * 1e3:.0f} ms against {theirs * 1e3:.0f} ms",
        )
    smallest = np.argsort(abs(values).ravel())[[0, 20, 200, 2000]]
    chosen = [0, *range(1, gram.size, 99_991), gram.argmin(), *smallest]
    error = max(abs(values.flat[k] / by_trapezoids(gram.flat[k]) - 1) for k in chosen)
    yield Result("its right digits, at the worst of 17 entries", -np.log10(error), 10, unit="")

    def digits(depth: int) -> object:
        model = tk.DeepKernel(activation="relu", depth=depth, weight_variance=2)
        return model.ntk.subs(rho=0.6).evalf(30)

    shallow, deep = (cpu_seconds(lambda n=n: digits(n), before=forget) for n in (100, 1000))
    yield Result(
        "30 digits of the ReLU NTK at 10× the depth",
        deep / shallow,
        at_most=12,
        detail=f"{deep:.2f} s at depth 1,000",
    )
