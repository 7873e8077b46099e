"""The ridge at which the risk is least: the best of 0 and of every stationary point."""

from __future__ import annotations

import dataclasses

import sympy

from theorykit.caching import cached
from theorykit.errors import InputError
from theorykit.formulas.mpmath_form import Context, Number
from theorykit.models.one_step.evaluation.leading import plain
from theorykit.models.one_step.evaluation.node import NamedNode
from theorykit.models.one_step.evaluation.point import Point
from theorykit.models.one_step.ridge_curve import RidgeCurve
from theorykit.models.one_step.small_step import SmallStep
from theorykit.numerics.precision import Approximation, context

_MORE_BITS = 32


class OptimalRidge(NamedNode):
    """The minimiser of `risk_after`, which is `risk_before` when η = 0."""

    theory = SmallStep
    omitted = ("ridge",)

    @classmethod
    def at(cls, point: Point, *, after: bool) -> sympy.Expr:
        inputs = {**point.inputs, **({} if after else {"eta": sympy.S.Zero})}
        return cls("lambda_opt", *(inputs[key] for key in cls.input_names())).doit()

    def doit(self, **hints: object) -> sympy.Expr:
        inputs = self.point.inputs
        if inputs["psi2"] is sympy.oo:
            raise InputError(
                "With psi2 infinite the penalty, ridge × psi1/psi2, is 0 at every finite ridge, "
                "so none is best. Give a finite psi2."
            )
        if 0 in (inputs["mu1"], inputs["teacher_mu1"]):
            return sympy.oo  # Nothing can be learned, so the best fit is none.
        return sympy.S.Zero if inputs["psi1"] is sympy.oo else self

    def _with_ridge(self, ridge: sympy.Expr) -> Point:
        return dataclasses.replace(self.point, inputs={**self.point.inputs, "ridge": ridge})

    def approximate(self, ctx: Context) -> Approximation:
        coarse, fine = _least(self, ctx), _least(self, context(ctx.prec + _MORE_BITS))
        if coarse is None or fine is None:
            return Approximation(ctx.one, ctx.inf)
        return Approximation(ctx.convert(fine), abs(ctx.convert(fine) - coarse) + ctx.eps * fine)

    def _partial(self, name: str) -> sympy.Expr:
        """The slope of the risk stays 0 at an inner minimum. A minimum at 0 stays there."""
        ridge, moved = sympy.Dummy("ridge", positive=True), sympy.Dummy(name, positive=True)
        inputs = {**self._with_ridge(ridge).inputs, name: moved}
        slope = Point(SmallStep, inputs).expr("risk_after").diff(ridge)
        inner = -slope.diff(moved) / slope.diff(ridge)
        inner = inner.xreplace({ridge: self, moved: self.inputs[name]})
        return sympy.Piecewise((inner, sympy.Gt(self, 0, evaluate=False)), (0, True))


@cached(64)
def _least(node: OptimalRidge, ctx: Context) -> Number | None:
    """None if the two best candidates are too close to call."""
    curve = RidgeCurve(node.point, ctx)
    formulas, fine = curve.formulas, curve.ctx
    risk = plain(formulas.risk_after)
    candidates = [
        (curve.value(risk, x), curve.value(curve.ridge, x))
        for x in curve.stationary_points(risk)
        if x > 0 and curve.value(formulas.a, x) > 0 and curve.value(formulas.b, x) > 0
    ]
    if len(candidates) < 2:
        # The risk falls as the ridge comes down from infinity, so its first turn is a minimum.
        return candidates[0][1] if candidates else fine.zero
    ridgeless = node._with_ridge(sympy.S.Zero).approximate("risk_after", fine).value
    (least, ridge), (runner_up, _), *_ = sorted([*candidates, (ridgeless, fine.zero)])
    return ridge if runner_up - least > least * fine.sqrt(ctx.eps) else None
