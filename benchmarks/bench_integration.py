"""Checked quadrature beside one unchecked `mpmath.quad`, and the array form beside SciPy's `quad`.

Every timed run starts with empty caches, on both sides.
"""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Iterator

import mpmath
import numpy as np
import scipy.integrate
import sympy

import theorykit as tk
from benchmarks.harness import Result, cpu_seconds, forget
from tests.support import assert_close, reference
from theorykit.formulas.symbols import Z
from theorykit.quantity.core import definition_of

DIGITS = 50
PAIRS = (
    "tanh(u)*tanh(v)",
    "elu(u)*softplus(v)",
    "log(1 + exp(u) + exp(v))",
    "tanh(u + 1)*softplus(u*v)",
)


def plain_quad(function) -> mpmath.mpf:
    with mpmath.workdps(DIGITS):
        weighted = mpmath.quad(
            lambda z: function(z) * mpmath.exp(-z * z / 2), [-mpmath.inf, mpmath.inf]
        )
        return weighted / mpmath.sqrt(2 * mpmath.pi)


def sigmoidal_ratios() -> Iterator[float]:
    """The CPU time of mpmath over that of the whole call, from reading the text to the digits."""
    for case in reference("gaussian"):
        if case["family"] != "sigmoidal" or case["value"] == "0":
            continue

        def ours(case=case) -> sympy.Expr:
            return tk.expect(case["expr"]).subs(case["params"]).evalf(DIGITS)

        integrand = definition_of(tk.expect(case["expr"]).subs(case["params"])).integrand
        theirs = functools.partial(plain_quad, sympy.lambdify(Z, integrand, "mpmath"))
        assert_close(ours(), case["value"], DIGITS)
        yield cpu_seconds(theirs, before=forget) / cpu_seconds(ours, before=forget)


def by_scipy(a: float) -> float:
    def weighted(z: float) -> float:
        return math.tanh(a * z + 0.5) ** 2 * math.exp(-z * z / 2) / math.sqrt(2 * math.pi)

    return scipy.integrate.quad(weighted, -np.inf, np.inf, epsabs=0, epsrel=1e-10)[0]


def array_ratio() -> float:
    slopes = np.linspace(0.1, 5, 2_000)
    ours = tk.expect("tanh(a*z + 1/2)^2").to_numpy()
    assert abs(ours(slopes)[-1] / by_scipy(slopes[-1]) - 1) < 1e-10
    return cpu_seconds(lambda: list(map(by_scipy, slopes))) / cpu_seconds(lambda: ours(slopes))


def single_call_ratio() -> float:
    """One point a call, as Newton's method asks for them."""
    slopes = np.linspace(0.1, 5, 100)
    ours = tk.expect("tanh(a*z + 1/2)^2").expr.estimate_form(("a",))
    assert abs(ours(slopes[-1])[0] / by_scipy(slopes[-1]) - 1) < 1e-10
    return cpu_seconds(lambda: list(map(by_scipy, slopes))) / cpu_seconds(
        lambda: list(map(ours, slopes))
    )


def plane_ratio() -> float:
    shifts = np.linspace(0.5, 1, 10)
    ours = tk.expect("tanh(u + a)*softplus(u*v)", variable="u v").to_numpy()

    def theirs() -> float:
        def weighted(v: float, u: float) -> float:
            density = math.exp(-(u * u + v * v) / 2) / (2 * math.pi)
            return math.tanh(u + 1) * math.log1p(math.exp(u * v)) * density

        return scipy.integrate.dblquad(weighted, -9, 9, -9, 9, epsabs=1e-11, epsrel=1e-10)[0]

    assert abs(ours(1) / theirs() - 1) < 1e-10
    return len(shifts) * cpu_seconds(theirs) / cpu_seconds(lambda: ours(shifts))


def measure() -> Iterator[Result]:
    ratios = list(sigmoidal_ratios())
    yield Result(
        "50 checked digits, sigmoidal family, against one mpmath.quad (median)",
        statistics.median(ratios),
        at_least=3,
        detail=f"{len(ratios)} cases, from {min(ratios):.1f}× to {max(ratios):.1f}×",
    )
    yield Result("to_numpy() on 2,000 slopes, against scipy.integrate.quad", array_ratio())
    yield Result(
        "One slope a call, with its error, against scipy.integrate.quad", single_call_ratio()
    )
    yield Result(
        "A mean in two variables in float64, against scipy.integrate.dblquad", plane_ratio()
    )
    for formula in PAIRS:
        work = functools.partial(tk.expect(formula, rho="3/10").evalf, 30)
        seconds = cpu_seconds(work, repeats=1, before=forget)
        yield Result(f"30 digits of E[{formula}] at rho = 3/10", seconds, unit=" CPU s")
