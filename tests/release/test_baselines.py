"""Baselines that release 3ac5992 wrote, with `pytest --theory-update`, still open and hold.

The files are never written again: their places and their contents are the promise.
"""

import numpy as np
import pytest

import theorykit as tk


@pytest.mark.parametrize("name", ["a/B"])
def test_format_1(theory_regression, name):
    values = {"pi": tk.Quantity("pi"), "small": [tk.Quantity("exp(-1250)"), 0], "half": 0.5}
    theory_regression.check(values, digits=20)


class TestPaper:
    def test_one_step(self, theory_regression):
        m = tk.OneStep(
            student="tanh", teacher="softplus", psi1=4, psi2=2, eta=1, ridge=1e-4, noise_std=0.25
        )
        theory_regression.check({"delta": m.delta, "taus": m.taus}, digits=40)
        theory_regression.check({"sweep": m.sweep(psi1=[1, 3])}, digits=10, name="curve")
        theory_regression.check([m.spectrum.edges, m.subs(ridge=0).risk_after])


def test_other_kinds_of_values(theory_regression):
    solution = tk.self_consistent("m = 1/(z + 1/(1 + g*m))").solve(z=-2 + 1j, g=1)
    values = {
        "complex": solution["m"],
        "coefficients": tk.hermite("gelu").coefficients(5),
        "array": np.array([[0.25, 1], [2, -3]]),
        "table": tk.table([{"f": "relu", "mean": tk.expect("relu(z)")}]),
    }
    theory_regression.check(values, digits=12)
