"""The results of `OneStep`: what each is called, what it rests on, and how it is simulated."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

import sympy

from theorykit.display.steps import Step
from theorykit.errors import InputError
from theorykit.models.one_step import paper
from theorykit.models.one_step.evaluation.node import NamedNode
from theorykit.models.one_step.evaluation.point import Point
from theorykit.models.one_step.optimal_ridge import OptimalRidge
from theorykit.models.one_step.setting import Setting, moments
from theorykit.models.one_step.small_step import SmallStep
from theorykit.montecarlo.simulator import Simulation, Unreachable
from theorykit.quantity.definition import Label

TAUS = {index: f"tau{index}" for index in range(1, 13)}

_PAPER = "Ba et al. 2022"
_FROM_TRACES = f"derived from Lemma 16 and Proposition 20 of {_PAPER}"
_FROM_GAIN = f"derived from Lemma 16 and Theorem 21 of {_PAPER}"
_RANK_ONE = f"derived from the rank-one form of the step, Lemma 10 of {_PAPER}"
_LABELS = {
    "risk_before": ("R_0", _FROM_TRACES),
    "risk_after": ("R_1", _FROM_GAIN),
    "delta": (r"\delta", f"Theorem 21 of {_PAPER}"),
    "bias_before": ("B_0", _FROM_TRACES),
    "bias_after": ("B_1", _FROM_GAIN),
    "variance": ("V", f"derived from Lemmas 16 and 17 of {_PAPER}"),
    "training_error_before": (r"\hat{R}_0", _FROM_TRACES),
    "training_error_after": (r"\hat{R}_1", _FROM_GAIN),
    "lower_bound": (r"\mu_2^{*2}", f"Fact 4 of {_PAPER}"),
    "optimal_ridge_before": (r"\lambda_0^*", _FROM_TRACES),
    "optimal_ridge_after": (r"\lambda_1^*", _FROM_GAIN),
    "m1": ("m_1", f"Proposition 20 of {_PAPER}"),
    "m2": ("m_2", f"Proposition 20 of {_PAPER}"),
    "theta1": (r"\theta_1", f"Lemma 12 of {_PAPER}, with the label noise added"),
    "theta2": (r"\theta_2", f"Lemma 12 of {_PAPER}"),
    "spike": ("s_1(W_1)", _RANK_ONE),
    "overlap": (r"\langle u_1, \beta^* \rangle^2", _RANK_ONE),
    "critical_eta": (r"\eta_c", _RANK_ONE),
    **{name: (rf"\tau_{{{i}}}", f"Proposition 20 of {_PAPER}") for i, name in TAUS.items()},
}


class StepSetting(Setting):
    theory = SmallStep
    labels: ClassVar[Mapping[str, Label]] = {k: Label(k, *rest) for k, rest in _LABELS.items()}

    def student_moments(self) -> dict[str, sympy.Expr]:
        mu1, mu2_squared = moments(student := self.functions["student"])
        if mu1 == mu2_squared == 0:
            raise InputError(f"student: {student.name} is constant, so it has no features to fit.")
        return {"mu1": mu1, "mu2_squared": mu2_squared}

    @staticmethod
    def formula(point: Point, name: str) -> sympy.Expr:
        if name.startswith("optimal_ridge"):
            return OptimalRidge.at(point, after=name.endswith("after"))
        return point.expr(name)

    def equations(self, name: str | None) -> tuple[Step, ...]:
        if name is None:
            return paper.resolvent_equations()
        nodes = {node.name for node in self.formula(self.point, name).atoms(NamedNode)}
        parts = (step for key, step in paper.trace_definitions().items() if key in nodes)
        return (*paper.resolvent_equations(), *parts) if nodes else ()

    def experiment(self, name: str) -> Simulation:
        from theorykit.montecarlo.simulators.network_traces import TraceExperiment

        if name == "critical_eta":
            return Unreachable("a threshold is sharp only in the limit; check spike and overlap")
        experiment = TraceExperiment(**self.as_floats())
        measure, _, when = name.replace("variance", "variance_after").rpartition("_")
        if measure == "optimal_ridge":
            return experiment.best_ridge(after=when == "after")
        if measure:
            return experiment.before(measure) if when == "before" else experiment.after(measure)
        if name in ("spike", "overlap"):
            in_bulk = self.point.expr("overlap") == 0
            return experiment.top_direction(name, in_bulk=in_bulk)
        if name.startswith("theta"):
            return experiment.step_size(name)
        return experiment.delta() if name == "delta" else experiment.trace(name)
