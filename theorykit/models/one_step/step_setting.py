"""What the fast path of `OneStep` sees of the student, and how each result is simulated."""

from __future__ import annotations

import sympy

from theorykit.display.steps import Step
from theorykit.errors import InputError
from theorykit.models.one_step import notation
from theorykit.models.one_step.evaluation.node import NamedNode
from theorykit.models.one_step.evaluation.point import Point
from theorykit.models.one_step.optimal_ridge import OptimalRidge
from theorykit.models.one_step.setting import Setting, moments
from theorykit.models.one_step.small_step import SmallStep
from theorykit.montecarlo.simulator import Simulation, Unreachable
from theorykit.numerics.evaluate import evalf


class StepSetting(Setting):
    theory = SmallStep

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
            return notation.resolvent_equations()
        nodes = {node.name for node in self.formula(self.point, name).atoms(NamedNode)}
        parts = (step for key, step in notation.trace_definitions().items() if key in nodes)
        return (*notation.resolvent_equations(), *parts) if nodes else ()

    def experiment(self, name: str) -> Simulation:
        from theorykit.models.one_step.simulate.network_traces import TraceExperiment

        if name == "critical_eta":
            return Unreachable("a threshold is sharp only in the limit; check spike and overlap")
        experiment = TraceExperiment(**self.as_floats())
        if name == "B1" and abs(evalf(self.point.expr(name), 3)) < experiment.teacher.variance / 2:
            return experiment.B1_through_overlap()
        if name in ("variance", "B1", "B2"):
            return experiment.after(name)
        measure, _, when = name.rpartition("_")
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
