"""Each closed form's check accepts its value and rejects a wrong one."""

import pytest

import theorykit as tk

MODEL = tk.Spiked("h2 + h3", beta=0.6, psi=5)
EXPANSION, LINEAR = MODEL.kernel_expansion(), MODEL.kernel_expansion("1 + t")
NEURONS = MODEL.relu_representation(2)

# Each quantity, a wrong value for it, and whether it is checked through another.
CASES = {
    "kernel_threshold": (MODEL.kernel_threshold, "3/4", True),
    "a threshold of 0": (tk.Spiked("h1").kernel_threshold, "1/10", True),
    "network_threshold": (MODEL.network_threshold, "1/3", True),
    "kernel_sample_size": (MODEL.kernel_sample_size.subs(d=256), "256^(4/5)", True),
    "network_sample_size": (MODEL.network_sample_size.subs(d=256), "256^(6/5)", True),
    "unlearned_energy": (MODEL.unlearned_energy, 2, False),
    "nothing unlearned": (MODEL.subs(beta=0.9).unlearned_energy, 0.01, False),
    "polynomial": (EXPANSION.polynomial.subs(t=3), "exp(2)", False),
    "an exact polynomial": (LINEAR.polynomial.subs(t=1), 1, False),
    "diagonal": (EXPANSION.diagonal, 1e-4, False),
    "bulk_constant": (MODEL.kernel_expansion("t + t^2").bulk_constant.subs(d=50), "1/25", False),
    "bulk_slope": (LINEAR.bulk_slope, 0.9, False),
    "bulk_diagonal": (EXPANSION.bulk_diagonal, "1 - 1/e", False),
    "eigenvalue": (EXPANSION.eigenvalue(2, spike_degree=1).subs(d=256), 0.8e-4, False),
    "eigenvalue, small d": (EXPANSION.eigenvalue(3, spike_degree=3).subs(d=16), 0.03, True),
    "blind bias": (MODEL.blind_biases(5)[2], 1.7, True),
    "offset": (NEURONS.offset, 0, False),
    "slope": (NEURONS.slope, -8, False),
    "weight": (NEURONS.weight.subs(s=-1, b=3), 100, True),
}


@pytest.mark.parametrize("name", CASES)
def test_right_and_wrong_values(name):
    quantity, wrong, is_indirect = CASES[name]
    verdict = quantity.check(rng=0)
    assert verdict.status == "agrees"
    assert ("checked through" in verdict.reason.lower()) == is_indirect
    assert quantity.check(claim=wrong, rng=0).status == "disagrees"


@pytest.mark.parametrize(
    ("quantity", "reason"),
    [
        (tk.Spiked("h12").kernel_threshold, "float64"),
        (tk.Spiked("relu").kernel_threshold, "No beta"),
        (EXPANSION.eigenvalue(9).subs(d=100), "rounding"),
        (EXPANSION.multiplicity(2).subs(d=100), "count"),
    ],
)
def test_what_is_out_of_reach_says_why(quantity, reason):
    verdict = quantity.check(rng=0)
    assert verdict.status == "inconclusive" and reason in verdict.reason
