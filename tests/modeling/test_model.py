"""A user's model gets everything from its declarations, without a private name."""

import dataclasses
import inspect
import math
import pickle

import cloudpickle
import numpy as np
import pytest
import sympy

import theorykit as tk
from tests.support import assert_close, compiled


def excess_risk(rng, d, psi, ridge, noise_std):
    n = round(psi * d)
    X, beta = rng.standard_normal((n, d)) / np.sqrt(d), rng.standard_normal(d)
    y = X @ beta + noise_std * rng.standard_normal(n)
    fit = np.linalg.pinv(X.T @ X + ridge * np.eye(d), 1e-12, hermitian=True) @ X.T @ y
    return np.mean((fit - beta) ** 2)


class Ridge(tk.Model):
    """Ridge regression on isotropic inputs."""

    psi = tk.Parameter(r"\psi", "samples per dimension", domain=(0, "oo"), closed="right")
    ridge = tk.Parameter(r"\lambda", "the penalty", domain=(0, "oo"), closed="left", default=0)
    noise_std = tk.Parameter(r"\sigma", "label noise", domain=(0, "oo"), closed="left", default=1)

    def matrices(self):
        X = tk.gaussian_matrix(self.psi, 1)
        return X.T @ X, (X.T @ X + self.ridge).inv()

    @tk.result("B")
    def bias(self):
        return self.ridge**2 * tk.limit_trace(self.matrices()[1] ** 2)

    @tk.result("V")
    def variance(self):
        S, G = self.matrices()
        return self.noise_std**2 * tk.limit_trace(G @ S @ G)

    @tk.result("R", rests_on="Theorem 1", trial=excess_risk, sizes=[16, 32, 64])
    def risk(self):
        return self.bias + self.variance


class Moments(tk.Model):
    f = tk.Parameter("f", "an activation", domain="activation", default="relu")
    law = tk.Parameter("p", "a distribution", default={1: "1/4", 3: "3/4"})
    share = tk.Parameter("s", "a share", domain=(0, 1), closed="both", default="1/2")
    other = tk.Parameter("t", "another", domain=(0, 1), closed="left", default="1/2")

    @tk.result("H")
    def entropy(self):
        return "-share*log(share) - (1 - share)*log(1 - share)"

    @tk.result("r")
    def ratio(self):
        return self.share / (self.share + self.other)

    @tk.result(
        "m",
        trial=lambda rng, f, law: f(rng.normal(size=999)) * rng.choice([*law], p=[*law.values()]),
    )
    def mean(self):
        return self.f.mu0 * sum(value * share for value, share in self.law.items())

    @tk.result("c")
    def cases(self):
        return 1 if self.share > sympy.S.Half else 0


def test_parameters_are_exact_and_checked():
    assert (Ridge(psi=0.5).psi, Ridge(psi=2).ridge) == (sympy.S.Half, 0)
    assert list(inspect.signature(Ridge).parameters) == ["psi", "ridge", "noise_std"]
    for values, message in [
        ({}, "psi is missing"),
        ({"psi": 0}, "psi must be positive"),
        ({"psi": 1, "ridge": "oo"}, "ridge must be finite"),
        ({"psi": [1, 2]}, "use sweep"),
        ({"psi": 1, "rigde": 1}, "rigde is not a parameter"),
    ]:
        with pytest.raises(tk.InputError, match=message):
            Ridge(**values)
    for refused in (
        lambda: Moments(share=2),
        lambda: Moments(share="s").entropy.subs(s=2),
        lambda: Moments(share="s").entropy.to_numpy()([0.5, 2]),
        lambda: Moments().sweep("entropy", share=[0.5, 2]),
    ):
        with pytest.raises(tk.InputError, match="share must be at most 1"):
            refused()
    with pytest.raises(AttributeError):
        Moments().share = 1


def test_a_closed_end_gives_the_limit():
    # Without a ridge the risk is 1 − psi + psi/(1 − psi) below psi = 1, and 1/(psi − 1) above.
    assert_close(Ridge(psi="1/4").risk.evalf(25), (sympy.S(13) / 12).evalf(30), 25)
    assert Ridge(psi="oo", ridge=1).risk.expr == 0
    assert Moments(share=0).entropy.expr == Moments(share=1).entropy.expr == 0
    assert Moments(share="s").entropy.to_numpy()([0, 0.5]) == pytest.approx([0, np.log(2)])
    assert Moments(share=1).cases == 1
    with pytest.raises(tk.InputError, match="do not commute"):
        Moments(share=0, other=0).ratio.evalf()


def test_symbolic_parameters_and_calculus():
    model = Ridge(psi=2, ridge="l", noise_std="s")
    assert (model.risk.parameters, model.bias.parameters) == (("l", "s"), ("l",))
    assert model.subs(l=1, s=2) == Ridge(psi=2, ridge=1, noise_std=2)
    assert model.bias.subs(l=1, s=2) == Ridge(psi=2, ridge=1).bias
    # The best ridge is the noise variance, as in Bayes' rule.
    assert_close(model.risk.argmin("l").subs(s="1/2").evalf(25), "0.25", 25)
    assert Moments(share="1/4").entropy.diff("share").expr.equals(sympy.log(3))


def test_sweeps_with_simulated_dots():
    table = Ridge(psi=1).sweep("risk", psi=[0.25, 1, 3], simulate=40, size=40, rng=0)
    np.testing.assert_allclose(table["risk"], [13 / 12, np.inf, 0.5], rtol=1e-10)
    assert table["risk_simulated"][2].mean == pytest.approx(0.5, rel=0.15)
    assert r"$\psi$" in table.to_latex()
    assert Moments().sweep("cases", share=[0.2, 0.7])["cases"].tolist() == [0, 1]
    dots = Ridge(psi=2, ridge=1).sweep("variance", noise_std=[2], simulate=10, rng=0)
    assert dots["variance_simulated"][0].mean == pytest.approx(dots["variance"][0], rel=0.05)


class Rough(tk.Model):
    a = tk.Parameter("a", "any number")
    h = tk.Parameter("h", "a field", domain=(0, "oo"), closed="left", default=0)

    @tk.result("k")
    def kink(self):
        return tk.Quantity("abs(x)").diff("x").subs(x=self.a)

    @tk.result("p")
    def pole(self):
        return -1 / self.a**2

    @tk.result("r")
    def root(self):
        system = tk.self_consistent("x^2 = a + h", unknowns=["x"])
        return system.solve(start={"x": 1}, a=self.a, h=self.h)["x"]


class InFloats(tk.Model):
    a = tk.Parameter("a", "any number")

    @tk.result("e")
    def growth(self):
        return math.exp(self.a)


def test_a_method_in_floats_gives_no_further_digits():
    growth = InFloats(a=2).growth
    assert float(growth) == pytest.approx(math.e**2, rel=1e-14)
    with pytest.raises(tk.ConvergenceError, match="computes with floats"):
        growth.evalf(30)
    with pytest.raises(tk.InputError, match="fails when a is a name"):
        growth.diff("a").evalf()


def test_a_sweep_goes_through_bad_points():
    table = Rough(a=1, h=1).sweep(a=[-2, 0, 3])
    np.testing.assert_array_equal(table["kink"], [-1, np.nan, 1])
    np.testing.assert_allclose(table["pole"], [-1 / 4, -np.inf, -1 / 9])
    np.testing.assert_allclose(table["root"], [np.nan, 1, 2])
    with pytest.raises(tk.ConvergenceError):  # With no value at all, the reason is given.
        Rough(a=1, h=1).sweep("root", a=[-2])


def test_a_smooth_result_can_be_enclosed_at_a_closed_end():
    pytest.importorskip("flint")
    bounds = Rough(a=2).root.enclosure(20)
    assert bounds.lower**2 < 2 < bounds.upper**2 < 2 + sympy.Rational(1, 10**18)


def test_checks_can_agree_and_disagree():
    verdicts = Ridge(psi=2, ridge=1).check(rng=0)
    assert list(verdicts["result"]) == ["bias", "variance", "risk"] and all(verdicts["verdict"])

    class Wrong(Ridge):
        @tk.result("R", trial=excess_risk, sizes=[16, 32, 64])
        def risk(self):
            return self.variance

    assert Wrong(psi=2, ridge=1).check("risk", rng=0)["verdict"][0].status == "disagrees"
    assert Moments(f="gelu").mean.check(rng=0, tolerance=0.05).status == "agrees"


def test_the_display(tmp_path):
    model = Ridge(psi=2, ridge="ridge")
    assert repr(model).splitlines()[0] == "Ridge(psi=2, ridge=ridge, noise_std=1)"
    assert r"\lambda\text{ free}" in model._repr_latex_()
    assert repr(model.subs(ridge=1).risk).startswith("risk ") and model.risk.rests_on == "Theorem 1"
    compiled(tmp_path, model._repr_latex_() + Moments()._repr_latex_(), packages="amsmath")


def test_pickling_also_of_a_class_from_a_notebook():
    class Local(Moments):
        @tk.result("d")
        def doubled(self):
            return 2 * self.entropy

    assert pickle.loads(pickle.dumps(Ridge(psi=2))) == Ridge(psi=2) != Ridge(psi=3)
    assert float(pickle.loads(cloudpickle.dumps(Local().doubled))) == pytest.approx(np.log(4))


def test_a_baseline_of_a_whole_model(tmp_path):
    from theorykit.testing.regression import Regression

    def check(model, update=False):
        Regression(tmp_path / "test_x.py", "test_x", update=update).check(model, digits=20)

    check(Moments(), update=True)
    check(Moments())
    with pytest.raises(AssertionError, match="entropy"):
        check(Moments(share="1/3"))


def test_our_own_models_are_built_on_it():
    spiked = tk.Spiked("h2 + h3", beta=0.3, psi=5)
    assert spiked.subs(beta=0.6) == tk.Spiked("h2 + h3", beta=0.6, psi=5)
    energies = spiked.sweep("unlearned_energy", beta=[0.3, 0.6, 0.7])["unlearned_energy"]
    assert energies.tolist() == [2, 1, 0]
    assert spiked.sweep(psi=[5])["kernel_risk"] == pytest.approx([float(spiked.kernel_risk())])
    net = tk.TwoLayer(student="erf", teacher="erf", d=8, n=32, width=16, eta=1, ridge=0.1)
    assert net.subs(n=64) == dataclasses.replace(net, n=64)
    assert net.sweep("risk_bound", n=[16, 32], C=1)["risk_bound"].tolist() == [0.5, 0.25]
    few, many = net.sweep(n=[8, 512], simulate=5, rng=0)["risk_simulated"]
    assert few.mean > 2 * many.mean
