"""Means over densities and many values inside equations, also near the real axis."""

import mpmath
import numpy as np
import pytest
import scipy.stats as stats
from scipy.optimize import brentq

import theorykit as tk

mp = mpmath.MPContext()
mp.dps = 40


def silverstein(law):
    return tk.self_consistent("m = 1/(z + E[t/(1 + t*m), t]/2)", distributions={"t": law})


@pytest.mark.parametrize("z", [0.125, -2 + 2.0**-30 * 1j])
def test_a_uniform_law_against_its_logarithm(z):
    m = mp.mpc(*map(str, silverstein(stats.uniform(1, 2)).solve(z=z)["m"].evalf(25).as_real_imag()))
    shift = mp.mpc(z.real, str(z.imag))
    assert abs(1 / m - shift - (2 / m - mp.log((1 + 3 * m) / (1 + m)) / m**2) / 4) < 1e-23
    assert m.imag <= 0 < m.real if z.imag == 0 else m.imag < -0.1


@pytest.mark.parametrize("frozen", [stats.pareto(0.5), stats.beta(0.5, 0.5), stats.gamma(0.3)])
def test_heavy_tails_and_singular_ends(frozen):
    def excess(m):
        return 1 / m - 1 - frozen.expect(lambda t: t / (1 + t * m)) / 2

    found = silverstein(frozen).sweep(z=[1.0])["m"][0]
    assert found == pytest.approx(brentq(excess, 0.3, 1), rel=1e-7)


def test_many_values_over_many_decades():
    values = np.arange(1.0, 5001) ** -2
    expected = brentq(lambda m: 1 / m - 1e-5 - np.mean(values / (1 + values * m)) / 2, 1, 1e6)
    assert float(silverstein(values).solve(z=1e-5)["m"].evalf(16)) == pytest.approx(expected, 1e-13)


def test_a_parameter_of_the_density():
    def solved(b):
        def excess(m):
            return (
                1 / m
                - 1
                - mp.quad(lambda t: t ** (1 - b) / (1 + t * m), [1, 5])
                * ((1 - b) / (5 ** (1 - b) - 1) / 2)
            )

        return mp.findroot(excess, 0.7)

    m = silverstein(tk.distribution(density="t^(-b)", support=(1, 5))).solve(z=1)["m"]
    step = mp.mpf("1e-8")
    expected = float((solved(3 + step) - solved(3 - step)) / (2 * step))
    assert float(m.diff("b").subs(b=3).evalf(10)) == pytest.approx(expected, rel=1e-9)


def test_a_quantile_of_a_mixture_with_an_atom():
    law = tk.distribution({0: "1/4", tk.distribution(stats.gamma(2.5)): "3/4"})
    system = tk.self_consistent("E[step(m - t), t] = 1/2", unknowns="m", distributions={"t": law})
    assert float(system.solve(start=1)["m"]) == pytest.approx(stats.gamma(2.5).ppf(1 / 3), 1e-12)
