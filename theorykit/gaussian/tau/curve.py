"""τ(κ) as a Quantity."""

from __future__ import annotations

from dataclasses import dataclass

import sympy

from theorykit.definitions.definition import Definition, Label, Values
from theorykit.display.steps import Step
from theorykit.formulas.symbols import Z, names_in, substitute
from theorykit.gaussian.activation import Activation
from theorykit.gaussian.nonlinearity import nonlinearity
from theorykit.gaussian.tau import far
from theorykit.gaussian.tau.problem import KAPPA, TauProblem
from theorykit.montecarlo.simulator import Simulation
from theorykit.numerics.precision import to_digits
from theorykit.quantity.core import Quantity, with_reading
from theorykit.simulators.smoothing import SmoothedFit

RESTS_ON = "Ba et al. (2022), (D.16), with both functions centred"
_EXTRA_BITS = 400


def tau(
    student: object, teacher: object, *, standardize: bool = False, weight_decay: object = 0
) -> Quantity:
    """τ(κ) = E_x (σ*(x) − E_ξ σ(κx + (1 − w)ξ))², as a Quantity in kappa.

    It is the error of the neurons that one large gradient step has moved by κ along the teacher's
    direction (Ba et al. 2022, D.16). Both functions are centred first.

    Parameters
    ----------
    student, teacher : str, SymPy expression or Activation
        σ and σ*.
    standardize : bool
        Also scale both to variance 1.
    weight_decay : number or str
        w, from 0 to 1.

    Examples
    --------
    >>> tk.tau("erf", "erf").subs(kappa="sqrt(3)").expr
    0
    >>> tk.tau("tanh", "tanh").subs(kappa=1).evalf(5)
    0.024651
    """
    problem = TauProblem.of(student, teacher, standardize, weight_decay)
    return with_reading(Quantity(TauCurve(problem)), *problem.as_read())


def experiment(problem: TauProblem) -> SmoothedFit:
    """The sampling experiment that defines τ."""
    # A parameter that centring removed was only an added constant, so any value will do.
    pair = (substitute(f, {n: sympy.S.One for n in names_in(f) if n != "z"}) for f in problem.typed)
    student, teacher = (nonlinearity(Activation(f, str(f))) for f in pair)
    return SmoothedFit(student, teacher, float(problem.kept), problem.is_standardized)


@dataclass(frozen=True)
class TauCurve(Definition):
    """τ at `kappa`, which may be a symbol, a number or ±oo."""

    problem: TauProblem
    kappa: sympy.Expr = KAPPA

    def derive(self) -> sympy.Expr:
        if self.kappa.is_infinite:
            return far.limit(self.problem, int(sympy.sign(self.kappa)))
        return self.problem.formula(self.kappa)

    def parameters(self) -> tuple[str, ...]:
        return tuple(sorted({*self.problem.parameters(), *names_in(self.kappa)}))

    def with_values(self, values: Values) -> Definition:
        return TauCurve(self.problem.with_values(values), substitute(self.kappa, values))

    def simulation(self) -> Simulation:
        return experiment(self.problem).error_at(float(self.kappa))

    def label(self) -> Label:
        return Label("tau", r"\tau(\kappa)", RESTS_ON)

    def steps(self) -> tuple[Step, ...]:
        smoothed = sympy.Function("G")(Z)
        return (
            Step("the student, averaged over its old weights", smoothed, self.problem.smoothed),
            Step("the mean square of teacher(z) - G(kappa z)", sympy.Symbol("tau"), self.expr),
        )

    def evalf(self, digits: int) -> sympy.Expr:
        is_number = not self.parameters() and not self.kappa.is_infinite
        is_by_quadrature = is_number and self.problem.is_by_quadrature(self.kappa)
        if not is_by_quadrature or (self.problem.is_smoothed_in_closed_form and self.expr == 0):
            return super().evalf(digits)
        return to_digits(
            lambda ctx: self.problem.value(self.kappa, ctx), digits, extra_bits=_EXTRA_BITS
        )

    def typical_range(self) -> tuple[float, float] | None:
        return (-4, 4) if self.kappa == KAPPA else None

    def limit(self, name: str, point: sympy.Expr, direction: str) -> Definition | None:
        return self.with_values({name: point}) if name == "kappa" and point.is_infinite else None
