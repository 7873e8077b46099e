"""Equations with Gaussian averages, against what a theorist writes by hand."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

import mpmath
import numpy as np
from scipy import integrate, optimize, special

import theorykit as tk
from benchmarks.harness import Result, cpu_seconds, forget

EQUATIONS = ["q = E[tanh(sqrt(p)*g)^2, g]", "p = alpha/(1 - q)*E[(phi(u)/Phi(-u))^2, g]"]
ENTROPY = "-p*(1 - q)/2 + E[log(2*cosh(sqrt(p)*g)), g] + alpha*E[log(Phi(-u)), g]"
WHERE = {"u": "-sqrt(q/(1 - q))*g"}
ALPHAS, PSIS, STRENGTH = np.linspace(0.05, 0.83, 100), np.linspace(0.5, 5, 50), 0.5


def quad(function) -> float:
    def weighted(g):
        return function(g) * math.exp(-g * g / 2) / math.sqrt(2 * math.pi)

    return integrate.quad(weighted, -10, 10, epsabs=1e-12, epsrel=1e-10)[0]


def warm_started(residuals, start, values) -> np.ndarray:
    found = [start]
    for value in values:
        found.append(optimize.fsolve(residuals, found[-1], args=(value,), xtol=1e-11))
    return np.array(found[1:])


def ising_by_hand() -> np.ndarray:
    def residuals(x, alpha):
        q, p = x
        c = math.sqrt(q / (1 - q) / 2)
        ratio = quad(lambda g: 2 / math.pi / special.erfcx(c * g) ** 2)
        return q - quad(lambda g: math.tanh(math.sqrt(p) * g) ** 2), p - alpha / (1 - q) * ratio

    return warm_started(residuals, [0.03, 0.03], ALPHAS)[:, 0]


@functools.cache
def perceptron():
    return tk.self_consistent(EQUATIONS, where=WHERE)


def ising(alphas=ALPHAS) -> np.ndarray:
    return perceptron().sweep(alpha=alphas, start={"q": alphas[0]}, follow=True)["q"]


def forget_the_equations() -> None:
    forget()
    perceptron.cache_clear()


def solve_other_points() -> None:
    """The equations are then read and differentiated, and no point of the curve is known."""
    forget_the_equations()
    ising([0.01, 0.02])


def capacity_by_hand() -> mpmath.mpf:
    def mean(function):
        return mpmath.quad(lambda g: function(g) * mpmath.npdf(g), [-mpmath.inf, 0, mpmath.inf])

    def residuals(q, p, alpha):
        c, root = mpmath.sqrt(q / (1 - q)), mpmath.sqrt(p)
        return (
            q - mean(lambda g: mpmath.tanh(root * g) ** 2),
            p - alpha / (1 - q) * mean(lambda g: (mpmath.npdf(c * g) / mpmath.ncdf(c * g)) ** 2),
            -p * (1 - q) / 2
            + mean(lambda g: mpmath.log(2 * mpmath.cosh(root * g)))
            + alpha * mean(lambda g: mpmath.log(mpmath.ncdf(c * g))),
        )

    with mpmath.workdps(30):
        return mpmath.findroot(residuals, (0.55, 2.5, 0.8))[2]


def capacity() -> object:
    system = tk.self_consistent([*EQUATIONS, ENTROPY], unknowns="q p alpha", where=WHERE)
    return system.solve(start=[0.55, 2.5, 0.8])["alpha"].evalf(30)


def logistic_by_hand() -> np.ndarray:
    """The labels are averaged by hand, which leaves integrals in one variable."""

    def residuals(x, psi):
        m, q, V = x
        spread = math.sqrt(1 - m * m / q)

        def mean(function):
            def at(u):
                w = math.sqrt(q) * u
                t = optimize.brentq(
                    lambda t: t - w - V * special.expit(-t), w - 1, w + V + 1, xtol=1e-14
                )
                return function(special.expit(-t), m * w / q / spread)

            return 2 * psi * quad(at)

        m_hat = mean(lambda r, a: r * math.exp(-a * a / 2) / math.sqrt(2 * math.pi) / spread)
        q_hat = mean(lambda r, a: r * r * special.ndtr(a))
        V_hat = mean(lambda r, a: r * (1 - r) / (1 + V * r * (1 - r)) * special.ndtr(a))
        scale = 1 / (STRENGTH + V_hat)
        return m - m_hat * scale, q - (m_hat**2 + q_hat) * scale**2, V - scale

    return warm_started(residuals, [0.3, 0.3, 1.6], PSIS)[:, 0]


def logistic() -> np.ndarray:
    fit = tk.ConvexFit(loss="logistic", strength=STRENGTH, psi=2, labels="sign(z)")
    return fit.sweep("overlap", psi=PSIS)["overlap"]


def compared(name, ours, theirs, before, *, least=None, tolerance=1e-9) -> Result:
    found: list = []
    peer = cpu_seconds(lambda: found.append(theirs()), repeats=1, before=forget)
    if peer < 2:  # A short run is the more affected by a cold start.
        peer = min(peer, cpu_seconds(theirs))
    own = cpu_seconds(lambda: found.append(ours()), before=before)
    assert np.allclose(*(np.array(x, dtype=float) for x in found[:2]), rtol=tolerance, atol=0)
    return Result(name, peer / own, at_least=least, detail=f"{own:.2g} s against {peer:.2g} s")


def measure() -> Iterator[Result]:
    name = "100 points of the Ising perceptron, faster than `fsolve` over `quad`"
    yield compared(name, ising, ising_by_hand, solve_other_points, least=5)
    yield compared(
        "the same from the text, with empty caches", ising, ising_by_hand, forget_the_equations
    )
    name = "its capacity to 30 digits from the text, faster than `findroot` over `mpmath.quad`"
    yield compared(name, capacity, capacity_by_hand, forget, least=10, tolerance=1e-15)
    name = (
        "50 points of a logistic `ConvexFit` from the text, faster than `fsolve`, `quad`, `brentq`"
    )
    yield compared(name, logistic, logistic_by_hand, forget, least=5)
