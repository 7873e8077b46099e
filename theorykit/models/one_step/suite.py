"""Every public quantity of the one-step models, at settings that are cheap to simulate."""

from __future__ import annotations

from collections.abc import Iterator

from theorykit.models.one_step.baselines import LinearRidge, TangentKernel
from theorykit.models.one_step.paper import OneStep
from theorykit.models.one_step.two_layer import TwoLayer
from theorykit.quantity.core import Quantity


def cases() -> Iterator[tuple[str, Quantity]]:
    shared = {"teacher": "tanh", "psi1": 2, "ridge": "3/10", "noise_std": "1/2"}
    step = OneStep(student="tanh", psi2=1, eta=4, **shared)
    for name in step._results:
        if not name.startswith("tau"):
            yield name, getattr(step, name)
    for index, tau in step.taus.items():
        yield f"taus[{index}]", tau

    spectrum = step.spectrum
    for index, edge in enumerate(spectrum.edges):
        yield f"spectrum.edges[{index}]", edge
    yield "spectrum.atoms[0]", spectrum.atoms[0]

    for baseline in (LinearRidge(**shared), TangentKernel(student="tanh", **shared)):
        for name in baseline._results:
            yield f"{type(baseline).__name__}.{name}", getattr(baseline, name)

    network = TwoLayer(
        student="erf", teacher="erf", d=32, n=256, width=64, eta=8, ridge=1e-3, noise_std=0
    )
    yield "TwoLayer.risk_bound", network.risk_bound.subs(C=1)
    yield "TwoLayer.oracle_bound", network.oracle_bound.subs(C=1)
    yield "TwoLayer.oracle_alpha", network.oracle_alpha
    yield "TwoLayer.risk", network.subs(teacher="relu", d=128, width=128, ridge=0.01).risk
