"""Every public Quantity is in the suite, and agrees with its simulation or says why it has none."""

import pickle
from pathlib import Path

import pytest

import theorykit as tk
from tests.models.introspection import Usage, sources
from theorykit.models import suite
from theorykit.montecarlo.simulator import Indirect, Unreachable, plan_of
from theorykit.quantity.core import definition_of


@pytest.fixture(scope="module")
def usage():
    return Usage.of(suite.cases)


def missing_from(usage, roots):
    return sorted(str(member) for member in sources(roots) if not usage.covers(member))


def reason_for_no_simulation(quantity):
    plan = plan_of(definition_of(quantity).simulation(), step=0.01)
    return plan.reason if isinstance(plan, Unreachable) and not isinstance(plan, Indirect) else None


def test_no_public_quantity_is_left_out(usage):
    assert missing_from(usage, [getattr(tk, name) for name in tk.__all__]) == []


def test_a_new_quantity_would_be_noticed(usage, monkeypatch):
    def fresh(self) -> "tk.Quantity":
        return tk.Quantity(1)

    neuron = type(tk.Spiked("h2", beta=0.3, psi=5).neuron(d=64, overlap=0.1, bias=0.4, step=2))
    monkeypatch.setattr(tk.OneStep, "fresh", property(fresh), raising=False)
    monkeypatch.setattr(neuron, "fresh", fresh, raising=False)
    assert missing_from(usage, [tk.OneStep, tk.Spiked]) == ["Neuron.fresh", "OneStep.fresh"]


def test_each_case_is_a_number_with_a_simulator_or_a_reason(usage):
    assert len(dict(usage.cases)) == len(usage.cases)
    forgotten = reason_for_no_simulation(tk.Quantity(1))
    for name, quantity in usage.cases:
        # The command line sends each case to a worker.
        assert not pickle.loads(pickle.dumps(quantity)).parameters, name
        assert reason_for_no_simulation(quantity) not in ("", forgotten), name


def test_just_these_cases_have_no_simulation(usage):
    """A case that lost its simulator would otherwise drop out of the test below, unseen."""
    unreachable = [name for name, quantity in usage.cases if reason_for_no_simulation(quantity)]
    assert (
        unreachable == (Path(__file__).parent / "unreachable.txt").read_text("utf-8").splitlines()
    )


def test_no_default_tolerance_exceeds_a_tenth():
    rough = tk.Spiked("h2", beta=0.6, psi=5).rbf_risk(64)
    verdict = rough.check(rng=0, claim=1.2 * rough)
    assert verdict.tolerance == 0.1
    for claim, status in ((0.8, "inconclusive"), (0.4, "disagrees")):
        again = rough.check(rng=0, claim=claim * verdict.estimate)
        assert again.status == status and "% above the claim" in again.reason


@pytest.mark.slow
def test_every_simulation_agrees(usage):
    verdicts = {
        name: quantity.check(rng=0)
        for name, quantity in usage.cases
        if reason_for_no_simulation(quantity) is None
    }
    # The spectral approximation is rougher than any default tolerance.
    others = {name: verdict.status for name, verdict in verdicts.items() if not verdict}
    assert others == {"spiked: rbf_risk": "inconclusive"}


@pytest.mark.slow
def test_delta_from_theta1_as_printed_is_rejected_and_the_corrected_one_accepted():
    """(B.17) of Ba et al. (2022) leaves the label noise out of θ1."""
    noisy = tk.OneStep(
        student="tanh", teacher="tanh", psi1=2, psi2=1, eta=4, ridge=0.1, noise_std=1
    )
    # The noise enters δ through θ1 alone, so the printed formula gives the δ of clean labels.
    printed = noisy.subs(noise_std=0)
    assert [float(model.theta1) ** 2 for model in (printed, noisy)] == pytest.approx(
        [3.311, 6.246], abs=1e-3
    )
    assert [float(printed.delta), float(noisy.delta)] == pytest.approx([0.0750, 0.0460], abs=5e-5)
    assert noisy.delta.check(claim=printed.delta, rng=0).status == "disagrees"
    assert noisy.delta.check(rng=0).status == "agrees"
