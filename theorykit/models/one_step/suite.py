"""Every public quantity of the one-step models, at settings that are cheap to simulate."""

from __future__ import annotations

from collections.abc import Iterator

from theorykit.models.one_step.baseline_settings import LinearSetting
from theorykit.models.one_step.baselines import LinearRidge, TangentKernel
from theorykit.models.one_step.model import OneStep
from theorykit.models.one_step.step_setting import TAUS, StepSetting
from theorykit.quantity.core import Quantity


def cases() -> Iterator[tuple[str, Quantity]]:
    shared = {"teacher": "tanh", "psi1": 2, "ridge": "3/10", "noise_std": "1/2"}
    step = OneStep(student="tanh", psi2=1, eta=2, **shared)
    spiked = step.subs(eta=5)
    for name in StepSetting.labels:
        if name not in TAUS.values():
            yield name, getattr(spiked if name in ("spike", "overlap") else step, name)
    for index, tau in step.taus.items():
        yield f"taus[{index}]", tau

    spectrum = step.subs(psi1=2, psi2=1, student="relu").spectrum
    for index, edge in enumerate(spectrum.edges):
        yield f"spectrum.edges[{index}]", edge
    yield "spectrum.atoms[0]", spectrum.atoms[0]

    for baseline in (LinearRidge(**shared), TangentKernel(student="tanh", **shared)):
        for name in LinearSetting.labels:
            yield f"{type(baseline).__name__}.{name}", getattr(baseline, name)
