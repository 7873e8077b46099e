"""ConvexFit against published values, closed forms, other routes and real fits."""

import json
import math
import pickle

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
import scipy.special
import scipy.stats

import theorykit as tk
from tests.support import assert_close, compiled, reference
from theorykit.cli.main import main
from theorykit.quantity.core import definition_of


def quick(quantity):
    return float(quantity.to_numpy()())


@pytest.mark.parametrize(
    "case", reference("equations")["convex_fit"], ids=lambda c: c["model"]["loss"][:8]
)
def test_reference_values(case):
    fit = pickle.loads(pickle.dumps(tk.ConvexFit(**case["model"])))
    for name, value in case["values"].items():
        assert_close(getattr(fit, name).evalf(30), value, 30)


@pytest.mark.slow
def test_the_case_of_sur_and_candes():
    (case,) = (c for c in reference("equations")["solve"] if "Candes" in c["what"])
    alpha, sigma = (float(case["values"][name]) for name in ("alpha", "sigma"))
    fit = tk.ConvexFit(
        loss="logistic", strength=0, psi=10, labels="sign(sqrt(5)*z + xi)", noise="logistic"
    )
    table = fit.sweep("overlap", "squared_norm", psi=[10])
    assert table["overlap"][0] == pytest.approx(math.sqrt(5) * alpha, rel=1e-10)
    assert table["squared_norm"][0] == pytest.approx(5 * alpha**2 + sigma**2 / 10, rel=1e-10)


@pytest.mark.parametrize(
    "noise", ["normal", {-1: "1/2", 1: "1/2"}, scipy.stats.uniform(-(3**0.5), 2 * 3**0.5)]
)
def test_least_squares_has_the_inverse_wishart_error_for_any_noise(noise):
    fit = tk.ConvexFit(loss="square", strength=0, psi=2, labels="z + s*xi", noise=noise)
    table = fit.sweep("estimation_error", "training_loss", psi=[1.25, 3, 101], s=[2])
    assert table["estimation_error"] == pytest.approx([16, 2, 0.04], rel=1e-9)
    assert table["training_loss"] == pytest.approx(2 * (1 - 1 / table["psi"]), rel=1e-9)


def test_ridge_regression_matches_the_trace_and_is_best_at_the_noise_variance():
    fit = tk.ConvexFit(loss="square", strength="3/10", psi="1/2", labels="z + xi/2")
    X = tk.gaussian_matrix("1/2", 1)
    G = (X.T @ X + 0.3).inv()
    expected = 0.09 * tk.limit_trace(G @ G) + tk.limit_trace(G @ X.T @ X @ G) / 4
    assert_close(fit.estimation_error.evalf(25), expected.evalf(25), 25)
    best = fit.estimation_error.argmin("strength", within=(0.01, 10))
    assert float(best) == pytest.approx(0.25, rel=1e-13)


def test_a_square_loss_sees_only_the_linear_part_of_the_labels():
    """So labels with a few values, and others, must match a linear rule with the same moments."""
    for labels, slope, power in (
        ("sign(z + xi)", 1 / math.sqrt(math.pi), 1),
        ("sign(z - 1) + sign(z + 1)", 4 * scipy.stats.norm.pdf(1), 8 * scipy.stats.norm.sf(1)),
        ("relu(z) + xi", 0.5, 1.5),
    ):
        linear = f"{slope}*z + {math.sqrt(power - slope**2)}*xi"
        one, other = (
            tk.ConvexFit(loss="square", strength=1, psi=2, labels=x) for x in (labels, linear)
        )
        for name in ("overlap", "squared_norm", "training_loss"):
            assert quick(getattr(one, name)) == pytest.approx(quick(getattr(other, name)), rel=1e-9)


def test_labels_0_and_1_give_the_same_logistic_fit():
    fit = tk.ConvexFit(loss="softplus(t) - y*t", strength=0.5, psi=2, labels="step(z)")
    expected = reference("equations")["convex_fit"][0]["values"]["overlap"]
    assert quick(fit.overlap) == pytest.approx(float(expected), rel=1e-10)
    with pytest.raises(tk.InputError, match="labels that are ±1"):
        fit.classification_error.evalf()


def test_nonnegative_least_squares_keeps_half_of_the_weights():
    fit = tk.ConvexFit(
        loss="square", penalty="where(w >= 0, 0, oo)", strength=1, psi=2, labels="z + xi"
    )
    assert float(fit.support) == 0.5


def test_the_sampled_fit_is_the_minimiser():
    rng, fit = (
        np.random.default_rng(0),
        tk.ConvexFit(loss="absolute", penalty="l1", strength=0.3, psi=2, labels="z + xi"),
    )
    fits = definition_of(fit.overlap).simulation().trial.func.__self__
    X, y = rng.standard_normal((40, 20)) / math.sqrt(20), rng.standard_normal(40)
    (w,), _ = fits.minimiser(X[None], y[None])
    costs, rows = np.repeat([0.3, 1], [40, 80]), np.hstack([X, -X, np.eye(40), -np.eye(40)])
    least = scipy.optimize.linprog(costs, A_eq=rows, b_eq=y).fun
    assert abs(y - X @ w).sum() + 0.3 * abs(w).sum() == pytest.approx(least, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "name"),
    [
        (
            {"loss": "logistic", "labels": "xi*sign(z)", "noise": {1: 0.9, -1: 0.1}},
            "classification_error",
        ),
        ({"loss": "relu(1 - y*t)^2", "penalty": "w^4", "labels": "sign(z - 1/2)"}, "overlap"),
        (
            {
                "loss": "log(cosh(y - t))",
                "penalty": "l1",
                "labels": "z + xi/2",
                "prior": {0: 0.5, "normal": 0.5},
            },
            "support",
        ),
        (
            {"loss": "absolute", "labels": "relu(z) + xi/3", "prior": scipy.stats.uniform(-1, 2)},
            "training_loss",
        ),
    ],
)
def test_real_fits_agree_and_reject_a_wrong_claim(options, name):
    quantity = getattr(tk.ConvexFit(strength=0.3, psi=2, **options), name)
    value = quick(quantity)
    assert quantity.check(claim=value, rng=0).status == "agrees"
    assert quantity.check(claim=1.25 * value, rng=0).status == "disagrees"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "hinge", "strength": 0, "labels": "sign(z)"}, "no single finite fit"),
        ({"strength": 0, "psi": 0.5}, "no single finite fit"),
        (
            {"loss": "absolute", "strength": 0, "psi": 4, "noise": {0: 0.9, 5: 0.1}},
            "recovers the teacher",
        ),
        ({"loss": "tanh(y - t)^2"}, "not convex"),
        ({"penalty": "sqrt(abs(w))"}, "penalty: .*not convex"),
        ({"loss": "hubber"}, "one of square"),
        ({"loss": "y^2"}, "the prediction t"),
        ({"labels": "x"}, "teacher's output z"),
        ({"prior": scipy.stats.t(2)}, "finite variance"),
        ({"noise": "cauchy"}, "slope of the loss has no finite variance"),
        ({"prior": {0: 1}}, "no teacher"),
        ({"strength": -1}, "must not be negative"),
    ],
)
def test_refusals(options, message):
    given = {"loss": "square", "strength": 1, "psi": 2, "labels": "z + xi"} | options
    with pytest.raises(tk.TheoryError, match=message):
        tk.ConvexFit(**given).overlap.evalf(5)


def test_a_name_in_a_formula_may_be_one_of_the_unknowns(tmp_path):
    fit = tk.ConvexFit(loss="square", strength=0, psi=3, labels="m*z + V*xi")
    assert float(fit.subs(m=2, V=1).overlap) == float(fit.overlap.subs(m=2, V=3)) == 2
    assert fit.sweep("squared_norm", m=[2], V=[1])["squared_norm"] == pytest.approx([4.5])
    compiled(tmp_path, fit._repr_latex_(), packages="amsmath,amssymb")


def test_the_command(capsys):
    (case,) = (c for c in reference("equations")["convex_fit"] if "prior" in c["model"])
    words = "convex-fit --loss square --penalty l1 --strength 0.2 --psi 0.5 --labels z+xi/5"
    assert main([*words.split(), "--prior", "-1:1/20,0:9/10,1:1/20", "--format", "json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert "classification_error" not in printed
    assert_close(printed["support"]["value"], case["values"]["support"], 15)
    assert main([*words.split(), "--prior", "0:1,2"]) == 2


def test_a_strong_lasso_keeps_almost_no_weight():
    prior = {-1: "1/20", 0: "9/10", 1: "1/20"}
    fit = tk.ConvexFit(
        loss="square", penalty="l1", strength=3, psi=0.5, labels="z + xi/5", prior=prior
    )
    assert fit.sweep("estimation_error", strength=[3, 5, 20])["estimation_error"] == pytest.approx(
        [0.1] * 3, rel=1e-10
    )
    few = fit.sweep("support", "overlap", strength=[8])
    # With w ≈ 0, the field of a weight is ψ w* plus a normal part of the variance ψ E y² = 0.07.
    tails = scipy.stats.norm.sf(np.array([7.5, 8.5, 8]) / 0.07**0.5) @ [0.1, 0.1, 1.8]
    assert few["support"] == pytest.approx([tails], rel=1e-9, abs=0)


def test_least_absolute_deviations_with_uniform_noise():
    """Against the two equations of El Karoui et al. (2013), for the residual e = xi + tau g."""

    def residuals(unknowns):
        tau, V = unknowns

        def inside(function):
            def weighted(e):
                return function(e) * (
                    scipy.special.ndtr(e / tau) - scipy.special.ndtr((e - 1) / tau)
                )

            return scipy.integrate.quad(weighted, -V, V)[0]

        return inside(lambda e: 1) - 1 / 4, V**2 + inside(lambda e: e**2 - V**2) - tau**2 / 4

    tau, _ = scipy.optimize.fsolve(residuals, [0.5, 0.3])
    fit = tk.ConvexFit(loss="absolute", strength=0, psi=4, labels="z + xi", noise="uniform")
    assert float(fit.estimation_error.evalf(8)) == pytest.approx(tau**2, rel=1e-7)


@pytest.mark.slow
def test_random_labels_cannot_be_separated_just_past_two_a_dimension():
    """Cover (1965)."""
    fit = tk.ConvexFit(loss="logistic", strength=0, psi=2.01, labels="sign(xi)")
    assert 0 < float(fit.training_loss.evalf(4)) < math.log(2)


@pytest.mark.slow
def test_a_very_weak_lasso_without_noise_has_an_error_in_proportion_to_the_strength_squared():
    """Against the state evolution, whose threshold is a τ (Bayati and Montanari 2012)."""
    share, psi, norm = 0.1, 0.5, scipy.stats.norm

    def risk(a):
        return share * (1 + a * a) + 2 * (1 - share) * ((1 + a * a) * norm.sf(a) - a * norm.pdf(a))

    a = scipy.optimize.brentq(lambda a: risk(a) - psi, 1.2, 5)
    tau = 1e-9 / (a * (psi - share - 2 * (1 - share) * norm.sf(a)))
    prior = {0: 0.9, "normal": 0.1}
    fit = tk.ConvexFit(loss="square", penalty="l1", strength=1e-9, psi=psi, labels="z", prior=prior)
    assert float(fit.estimation_error.evalf(8)) == pytest.approx(psi * tau**2, rel=1e-6, abs=0)


@pytest.mark.slow
def test_a_very_weak_hinge_fit_is_the_perceptron_of_largest_margin():
    """Gardner (1988): random labels have the margin κ with ψ E (κ + g)₊² = 1, and |w| = 1/κ."""
    norm = scipy.stats.norm
    kappa = scipy.optimize.brentq(lambda k: (1 + k * k) * norm.cdf(k) + k * norm.pdf(k) - 1, 0, 2)
    fit = tk.ConvexFit(loss="hinge", strength=1e-9, psi=1, labels="sign(xi)")
    assert float(fit.squared_norm.evalf(10)) == pytest.approx(kappa**-2, rel=1e-9)
