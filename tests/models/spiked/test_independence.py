"""Hermite series and the risks built on them keep caches, which must not show in any digit."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import mpmath

import theorykit as tk
from tests.support import assert_close


def risks(link, digits):
    model = pickle.loads(pickle.dumps(tk.Spiked(link, beta=0.6, psi=3)))
    kernel, rbf = model.kernel_risk("(exp(t) - 1)/t"), model.rbf_risk(10**6)
    return [kernel.evalf(digits), rbf.evalf(digits), tk.hermite(link).coefficients(40)[-1]]


def test_results_depend_on_no_global_precision_thread_or_earlier_call():
    """The second link is the first in other words, so that the two share no cache."""
    with mpmath.workdps(3), ThreadPoolExecutor(3) as pool:
        at_once = list(pool.map(risks, ["sigmoid(z + 1)"] * 3, [15, 25, 15]))
        assert mpmath.mp.dps == 3
    alone = risks("tanh((z + 1)/2)/2", 15)
    assert at_once[0] == at_once[2] == alone
    for longer, shorter in zip(at_once[1], alone, strict=True):
        assert_close(shorter, longer, 14)


def test_the_labels_are_centred_by_the_simulator_itself(monkeypatch):
    monkeypatch.setattr(tk.Activation, "centered", lambda self: self)
    neuron = tk.Spiked("z^2 + 1", beta=0.3, psi=5).neuron(d=64, overlap=0.1, bias=0.4, step=2)
    assert neuron.overlap_variance.check(rng=0).status == "disagrees"
