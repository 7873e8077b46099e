"""Every public quantity of the spiked model, at settings where its check is cheap."""

from __future__ import annotations

from collections.abc import Iterator

from theorykit.models.spiked.neuron import MEASURES
from theorykit.models.spiked.paper import Spiked
from theorykit.quantity.core import Quantity

_EXACT = (
    "degree", "information_exponent", "kernel_threshold", "network_threshold", "unlearned_energy",
)  # fmt: skip
_IN_D = ("effective_dimension", "kernel_sample_size", "network_sample_size")


def cases() -> Iterator[tuple[str, Quantity]]:
    """Each quantity with its name."""
    model = Spiked("h2 + h3", beta="3/5", psi=5)
    for name in _EXACT:
        yield name, getattr(model, name)
    for name in _IN_D:
        yield name, getattr(model, name).subs(d=256)
    yield from _kernel_cases(model)
    yield from _network_cases(model)


def _kernel_cases(model: Spiked) -> Iterator[tuple[str, Quantity]]:
    weak_spike = Spiked("h2", beta="1/10", psi=2)
    yield "kernel_risk", weak_spike.kernel_risk("1 + t", ridge=0.01)
    yield "kernel_risk on a boundary", Spiked("h1", beta=0, psi=1).kernel_risk("exp(t)", ridge=1)
    isotropic = Spiked("tanh", beta=0, psi=1, spike_scale=0)
    yield "kernel_risk with label noise", isotropic.kernel_risk("1 + t", ridge=1, noise_std=1)
    yield "critical_psi", Spiked("h1", beta=0).critical_psi("1/4", "1 + t", ridge=1)
    yield "overfitting_factor", weak_spike.overfitting_factor("1 + t", ridge=1)
    yield "rbf_risk", model.rbf_risk(d=48)
    yield "rbf_risk, conditional", model.rbf_risk(d=48, method="conditional")

    expansion = model.kernel_expansion()
    yield "expansion polynomial", expansion.polynomial.subs(t="1/2")
    yield "expansion bulk_constant", expansion.bulk_constant.subs(d=256)
    for name in ("diagonal", "bulk_slope", "bulk_diagonal"):
        yield f"expansion {name}", getattr(expansion, name)
    for name in ("eigenvalue", "multiplicity"):
        yield f"expansion {name}", getattr(expansion, name)(2, spike_degree=1).subs(d=256)


def _network_cases(model: Spiked) -> Iterator[tuple[str, Quantity]]:
    for activation in ("relu", "tanh"):
        gradient = model.population_gradient([1, "1/2"], theta=3, bias=-1, activation=activation)
        yield f"population_gradient, {activation}", gradient[0]
    yield "gradient_error", model.gradient_error([1, "1/2"], theta=3, bias=-1)
    yield "shifted_relu", model.shifted_relu("1/2")[2]
    yield "blind_biases", model.blind_biases(4)[1]

    representation = model.relu_representation(1)
    yield "relu_representation value", representation.value.subs(z="1/2")
    yield "relu_representation weight", representation.weight.subs(s=1, b="1/2")
    yield "relu_representation offset", representation.offset
    yield "relu_representation slope", representation.slope

    neuron = Spiked("h2", beta="3/10", psi=5).neuron(d=64, overlap="1/8", bias="2/5", step=2)
    for name in MEASURES:
        yield f"neuron {name}", getattr(neuron, name)
