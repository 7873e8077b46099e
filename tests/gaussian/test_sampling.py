"""Expectations are sampled where their mass lies, or not at all."""

import math

import numpy as np
import pytest
from scipy import stats

import theorykit as tk
from tests.support import reference
from theorykit.means.integration import ArrayForm

TAIL = stats.norm.sf
PAIR = {"variable": ["u", "v"]}


@pytest.mark.parametrize(
    ("formula", "options", "value"),
    [
        ("step(z - 12)", {}, TAIL(12)),
        ("step(z - 30)", {}, TAIL(30)),
        ("step(abs(z) - 12)", {}, 2 * TAIL(12)),
        ("z^2 + 10^33*step(z - 12)", {}, 1 + 1e33 * TAIL(12)),
        ("1 + 10^11*step(z - 5)*step(5.00001 - z)", {}, 1 + 1e11 * (TAIL(5) - TAIL(5.00001))),
        ("1 + 10^15*exp(-10^8*(z - 7)^2)", {}, 1 + 1e11 * math.pi**0.5 * stats.norm.pdf(7)),
        ("exp(60*z - 1800)", {}, 1),
        ("1 + 2*step(z - 900)*exp(900*z - 405000)", {}, 2),
        ("cosh(50*z)*exp(-1250)", {}, 1),
        ("z^100", {}, float(math.prod(range(1, 100, 2)))),
        ("exp(0.45*z^2)", {}, 10**0.5),
        ("z^3", {}, 0),
        ("step(abs(u) - 9)*step(abs(v) - 9)", PAIR, 4 * TAIL(9) ** 2),
        ("step(a^2 - 81)*step(b^2 - 81)*step(c^2 - 81)", {"variable": "a b c"}, 8 * TAIL(9) ** 3),
        ("step(max(a, b, c) - 12)", {"variable": "a b c"}, 3 * TAIL(12)),
        ("abs(u - v)", {"rho": "1 - 10^-18"}, 2e-9 / math.pi**0.5),
    ],
)
def test_hidden_mass_is_found(formula, options, value):
    quantity = tk.expect(formula, **options)
    assert quantity.check(claim=value, rng=0, tolerance=0.03)
    assert quantity.check(claim=1.1 * value or 0.1, rng=0).status == "disagrees"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "options", "value"),
    [
        ("step(u^2 + v^2 - 100)", PAIR, math.exp(-50)),
        ("step(a^2 + b^2 + c^2 + d^2 - 100)", {"variable": "a b c d"}, stats.chi2.sf(100, 4)),
        ("step(a + b + c + d - 24)", {"variable": "a b c d"}, TAIL(12)),
        ("exp(60*z - 1800)*step(sin(100*z) - 0.99)", {}, math.acos(0.99) / math.pi),
        ("exp(60*z - 1800)*sin(100*z)^200", {}, math.comb(200, 100) / 2**200),
    ],
)
def test_mass_spread_over_a_shell_a_plane_or_a_comb_is_found(formula, options, value):
    assert tk.expect(formula, **options).check(claim=value, rng=0, tolerance=0.1)


def test_a_rare_event_is_not_zero():
    assert tk.expect("step(z - 12)").check(claim=0, rng=0).status == "disagrees"


@pytest.mark.parametrize(
    ("formula", "options", "claim", "reason"),
    [
        ("abs(z)^(-0.9)", {}, 8.04, "infinite variance"),
        ("1/z", {}, 0, "infinite variance"),
        ("step(z - 40)", {}, None, "e-350"),
        ("step(z - 40)", {}, 0, "range"),
        ("sin(z)^2 + cos(z)^2 - 1", {}, 0, "cancellation"),
        ("1 + 10^12*step(u - v)*step(v - u + 10^-12)", PAIR, 1.28, "rare event"),
    ],
)
def test_what_sampling_cannot_tell_is_inconclusive(formula, options, claim, reason):
    verdict = tk.expect(formula, **options).check(claim=claim, rng=0)
    assert verdict.status == "inconclusive"
    assert reason in verdict.reason


def test_constants_and_zeros():
    assert tk.expect("3").check(rng=0)
    assert tk.expect("0").check(claim=1).status == "disagrees"
    assert tk.expect("relu(u)*relu(v)", rho=-1).check(claim=0, rng=0)


def test_derivatives_of_kinks_and_jumps():
    jump = tk.expect("step(z - b)")
    assert jump.diff("b").subs(b=1).check(rng=0, tolerance=0.03)
    assert tk.expect("relu(z - b)").diff("b", 2).subs(b=0).check(rng=0, tolerance=0.03)
    assert jump.diff("b").subs(b=8).check(rng=0, max_trials=600).status != "disagrees"


@pytest.mark.slow
def test_no_reference_value_is_refuted():
    cases = [case for case in reference("gaussian") if case["value"] != "diverges"]
    statuses = []
    for seed, case in enumerate(cases):
        quantity = tk.expect(case["expr"], rho=case["rho"]).subs(case["params"])
        statuses.append(quantity.check(claim=case["value"], rng=seed).status)
    assert "disagrees" not in statuses
    assert statuses.count("agrees") >= 0.9 * len(cases)


def test_a_nested_mean_is_sampled_without_the_quadrature_of_theory(monkeypatch):
    mean = tk.Quantity("E[log(E[cosh(u + 2*v)^(1/3), v]), u]")
    value = float(mean)
    monkeypatch.setattr(ArrayForm, "_values", lambda *_, **__: pytest.fail("theory was asked"))
    verdict = mean.check(rng=0)
    assert verdict.status == "agrees"
    x, w = np.polynomial.hermite_e.hermegauss(150)
    w /= w.sum()
    assert value == pytest.approx(w @ np.log(np.cosh(x[:, None] + 2 * x) ** (1 / 3) @ w), 1e-7)
