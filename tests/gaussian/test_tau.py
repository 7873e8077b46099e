import pickle

import numpy as np
import pytest
import sympy
from scipy import optimize, special

import theorykit as tk
from tests.support import assert_close, reference

NODES, WEIGHTS = special.roots_hermitenorm(240)
WEIGHTS = WEIGHTS / WEIGHTS.sum()


def plain_tau(student, teacher, kappa, kept=1.0):
    """(D.16) by a product Gauss–Hermite rule, for smooth functions."""
    smoothed = student(kappa * NODES[:, None] + kept * NODES) @ WEIGHTS - student(NODES) @ WEIGHTS
    return (teacher(NODES) - teacher(NODES) @ WEIGHTS - smoothed) ** 2 @ WEIGHTS


def plain_minimum(student, teacher, kept=1.0):
    kappas = np.linspace(-3, 3, 121)
    best = min(kappas, key=lambda kappa: plain_tau(student, teacher, kappa, kept))
    return optimize.minimize_scalar(
        lambda kappa: plain_tau(student, teacher, kappa, kept),
        bounds=(best - 0.05, best + 0.05),
        method="bounded",
        options={"xatol": 1e-9},
    )


@pytest.mark.parametrize(
    "case", reference("tau_star"), ids=lambda c: f"{c['student']}-{c['teacher']}-{c['standardize']}"
)
def test_reference_values(case):
    options = {name: case[name] for name in ("standardize", "weight_decay")}
    best = tk.tau_star(case["student"], case["teacher"], **options)
    assert_close(best.tau.evalf(30), case["tau"], 30)
    if case["kappa"] == "oo":
        assert best.kappa.expr == sympy.oo
    else:
        assert_close(best.kappa.evalf(30), case["kappa"], 30)


def test_erf_is_fitted_exactly():
    assert tk.tau("erf", "erf").is_closed_form
    best = tk.tau_star("erf", "erf")
    assert (best.kappa.expr, best.tau.expr) == (sympy.sqrt(3), 0)
    # E erf(κx + ξ/2) = erf(κx/√(3/2))
    assert tk.tau_star("erf", "erf(2*z)", weight_decay="1/2").kappa.expr == sympy.sqrt(6)


@pytest.mark.parametrize(("kappa", "decay"), [(1, 0), (-0.5, 0), (0, 0), (1.5, 0.5), (2, 1)])
def test_curve_without_closed_form(kappa, decay):
    curve = tk.tau("tanh", "sigmoid", weight_decay=decay)
    expected = plain_tau(np.tanh, special.expit, kappa, 1 - decay)
    assert float(curve.subs(kappa=kappa)) == pytest.approx(expected, rel=1e-8)
    assert curve.to_numpy()(kappa) == pytest.approx(expected, rel=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(("student", "teacher"), [("tanh", "sign"), ("softsign", "relu")])
def test_two_routes_for_a_steep_neuron(student, teacher):
    steep = tk.tau(student, teacher).subs(kappa=-5)
    by_pairs = tk.Quantity(steep.expr)
    assert_close(steep.evalf(12), by_pairs.evalf(12), 12)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("student", "teacher", "decay"),
    [
        ("tanh(z)", "-erf(z)", 0),
        ("sin(z)", "sin(z)/5 + sin(2.5*z)", 0),
        ("sin(z)", "z/5 - sin(2.5*z)", 0.5),
        ("z*sigmoid(z)", "softplus(-z)", 0.25),
        ("z^3", "z^3 + z^2 - 6*z", 0),
    ],
)
def test_infimum_is_global(student, teacher, decay):
    expected = plain_minimum(tk.activation(student), tk.activation(teacher), 1 - decay)
    best = tk.tau_star(student, teacher, weight_decay=decay)
    assert float(best.kappa) == pytest.approx(expected.x, rel=1e-5)
    assert float(best.tau) == pytest.approx(expected.fun, rel=1e-8)


def test_ties_and_ends():
    assert tk.tau_star("abs", "cos(z) + z").kappa >= 0
    assert tk.tau_star("abs", "z^2").kappa > 0
    assert tk.tau_star("erf", "-sign(z)").kappa.expr == -sympy.oo
    assert tk.tau_star("tanh", "z^2").kappa.expr == 0
    assert tk.tau("relu", "relu").limit("kappa", "oo").expr == sympy.oo


def test_bad_input():
    with pytest.raises(tk.InputError, match="weight_decay"):
        tk.tau("erf", "erf", weight_decay=2)
    with pytest.raises(tk.InputError, match="number for a"):
        tk.tau_star("erf(a*z)", "erf")


@pytest.mark.slow
def test_simulation_agrees_and_can_disagree():
    best = pickle.loads(pickle.dumps(tk.tau_star("relu", "softplus")))
    assert best.tau.check(rng=0)
    assert best.kappa.check(rng=0)
    assert best.tau.check(claim=0.025, rng=0).status == "disagrees"


def test_plot_marks_the_minimum():
    curve, _, dot = tk.tau_star("erf", "erf").plot().lines
    assert dot.get_xydata()[0] == pytest.approx([3**0.5, 0], abs=1e-5)
    assert curve.get_xdata()[np.argmin(curve.get_ydata())] == pytest.approx(3**0.5, abs=0.03)


@pytest.mark.parametrize("power", [8, 10, 14, 40])
def test_a_minimum_far_below_the_usual_scale_is_found_or_refused(power):
    # For the teacher c (z² + z³), tau is 3 kappa⁴ − 4 c kappa² plus a constant.
    try:
        best = tk.tau_star("z^2", f"(z^2 + z^3)/10^{power}")
    except tk.ConvergenceError:
        assert power > 10
    else:
        assert float(best.kappa) == pytest.approx((2 / 3 / 10**power) ** 0.5, rel=1e-10)


@pytest.mark.slow
def test_the_check_would_notice_if_the_theory_did_not_centre(monkeypatch):
    monkeypatch.setattr(tk.Activation, "centered", lambda self: self)
    assert tk.tau("relu", "tanh").subs(kappa=1).check(rng=0).status == "disagrees"
