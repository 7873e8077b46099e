"""Checks away from the settings of the suite: a student that is not odd, and wrong claims."""

import pytest

import theorykit as tk

MODEL = tk.OneStep(
    student="relu", teacher="softplus", psi1=1.5, psi2=3, eta=1, ridge=0.01, noise_std=0.25
)
BASELINE = {"teacher": "relu", "psi1": 0.5, "ridge": 0, "noise_std": 0.3}
CASES = {
    **{f"tau{index}": lambda index=index: MODEL.taus[index] for index in range(1, 13)},
    "m1 without a ridge": lambda: MODEL.subs(ridge=0).m1,
    "the edge of the bulk": lambda: MODEL.spike,
    "spike": lambda: MODEL.subs(eta=10).spike,
    "overlap": lambda: MODEL.subs(eta=10).overlap,
    "the lowest edge": lambda: MODEL.spectrum.edges[0],
    "linear ridge": lambda: tk.LinearRidge(**BASELINE).risk,
    "tangent kernel": lambda: tk.TangentKernel(student="relu", **BASELINE).risk,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_the_value_agrees_and_a_wrong_one_does_not(name):
    quantity = CASES[name]()
    assert quantity.check(rng=0).status == "agrees"
    assert quantity.check(claim=1.3 * float(quantity), rng=0).status == "disagrees"


@pytest.mark.parametrize(
    ("quantity", "reason"),
    [
        (lambda: MODEL.critical_eta, "threshold"),
        (lambda: MODEL.subs(eta="oo").overlap, "infinite step"),
        (lambda: MODEL.subs(psi1=50, psi2=100).spectrum.edges[0], "too large"),
        (lambda: MODEL.subs(student="sign").theta1, "jump"),
        (lambda: tk.LinearRidge(**{**BASELINE, "psi1": "oo"}).risk, "infinite psi1"),
    ],
)
def test_what_no_simulation_reaches_says_why(quantity, reason):
    verdict = quantity().check(rng=0)
    assert verdict.status == "inconclusive" and reason in str(verdict)
