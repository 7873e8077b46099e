"""Every public quantity of the one-step models, at settings that are cheap to simulate."""

from __future__ import annotations

from collections.abc import Iterator

from theorykit.models.one_step.base import Model
from theorykit.models.one_step.baselines import LinearRidge, TangentKernel
from theorykit.models.one_step.model import OneStep
from theorykit.quantity.core import Quantity


def cases() -> Iterator[tuple[str, Quantity]]:
    shared = {"teacher": "tanh", "psi1": 2, "ridge": "3/10", "noise_std": "1/2"}
    step = OneStep(student="tanh", psi2=1, eta=4, **shared)
    models: list[Model] = [step, LinearRidge(**shared), TangentKernel(student="tanh", **shared)]
    for model in models:
        for name in model._setting.labels:
            yield f"{type(model).__name__}.{name}", model._result(name)
    spectrum = step.subs(psi1=1, psi2="1/2").spectrum
    for index, edge in enumerate(spectrum.edges):
        yield f"OneStep.spectrum.edges[{index}]", edge
    yield "OneStep.spectrum.atoms[0]", spectrum.atoms[0]
