"""τ(κ) = E_x (σ*(x) − E_ξ σ(κx + sξ))²."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field

import sympy

from theorykit.definitions.definition import Values, put_values
from theorykit.definitions.slopes import derivative
from theorykit.display.steps import Step, function_as_read
from theorykit.errors import InputError
from theorykit.formulas.number_types import Context
from theorykit.formulas.symbols import Z, names_in, symbol
from theorykit.gaussian.activation import activation
from theorykit.gaussian.tau.quadrature import value_and_slope
from theorykit.means.mean import mean
from theorykit.numerics.evaluate import approximate, sign_of
from theorykit.numerics.nodes import Node
from theorykit.numerics.precision import Approximation
from theorykit.reading.numbers import exact

KAPPA = symbol("kappa")
_U, _V, _XI = symbol("u"), symbol("v"), symbol("xi")
# The work on G grows like κ/s, so past this ratio `formula` is used instead.
_STEEPEST = 150


@dataclass(frozen=True)
class TauProblem:
    """A centred student and teacher, in z, and the share s = 1 − w of the old weights.

    `typed` holds the two as they were given, for a simulator that centres them by itself.
    """

    student: sympy.Expr
    teacher: sympy.Expr
    kept: sympy.Expr
    typed: tuple[sympy.Expr, ...] = field(default=(), compare=False)
    is_standardized: bool = field(default=False, compare=False)

    @classmethod
    def of(
        cls, student: object, teacher: object, standardize: bool, weight_decay: object
    ) -> TauProblem:
        pair = activation(student), activation(teacher)
        first, second = (f.standardized() if standardize else f.centered() for f in pair)
        kept = 1 - exact(weight_decay, "weight_decay")
        problem = cls(first.expr, second.expr, kept, tuple(f.expr for f in pair), bool(standardize))
        if clash := {"kappa", "u", "v", "xi"}.intersection(problem.parameters()):
            raise InputError(f"tau uses the name {min(clash)} itself. Rename the parameter.")
        return problem

    def __post_init__(self) -> None:
        kept = self.kept
        if not kept.free_symbols and (kept.is_infinite or sign_of(kept * (1 - kept)) < 0):
            raise InputError(f"weight_decay must lie between 0 and 1, but is {1 - kept}.")

    def as_read(self) -> list[Step]:
        return list(map(function_as_read, ("sigma", "sigma_star"), self.typed))

    def parameters(self) -> tuple[str, ...]:
        names = names_in(sympy.Tuple(self.student, self.teacher, self.kept))
        return tuple(name for name in names if name != "z")

    def with_values(self, values: Values) -> TauProblem:
        parts = (self.student, self.teacher, self.kept, *self.typed)
        student, teacher, kept, *typed = (put_values(x, values) for x in parts)
        return TauProblem(student, teacher, kept, tuple(typed), self.is_standardized)

    @functools.cached_property
    def smoothed(self) -> sympy.Expr:
        """G(z) = E_ξ σ(z + sξ), so that τ(κ) = E (σ*(z) − G(κz))²."""
        if self.kept == 0:
            return self.student
        return mean(self.student.xreplace({Z: Z + self.kept * _XI}), (_XI,))

    @property
    def is_smoothed_in_closed_form(self) -> bool:
        """Whether G holds no integral but constants, such as the student's mean."""
        return _is_settled(self.smoothed)

    @functools.cached_property
    def is_in_closed_form(self) -> bool:
        """Whether τ(κ) holds no integral but constants."""
        return self.is_smoothed_in_closed_form and _is_settled(self.formula(KAPPA))

    def formula(self, kappa: sympy.Expr) -> sympy.Expr:
        """τ(κ), from one integral if G has a closed form, and else from two pairs of variables."""
        if self.is_smoothed_in_closed_form or kappa == 0:
            fitted = put_values(self.smoothed, {"z": kappa * Z})
            return mean((self.teacher - fitted) ** 2)
        variance = kappa**2 + self.kept**2
        with_teacher = sympy.ImmutableMatrix([[1, kappa], [kappa, variance]])
        with_itself = sympy.ImmutableMatrix([[variance, kappa**2], [kappa**2, variance]])
        teacher_u, student_u = (f.xreplace({Z: _U}) for f in (self.teacher, self.student))
        student_v = self.student.xreplace({Z: _V})
        return (
            mean(self.teacher**2)
            - 2 * mean(teacher_u * student_v, (_U, _V), with_teacher)
            + mean(student_u * student_v, (_U, _V), with_itself)
        )

    @functools.cached_property
    def slope_formula(self) -> sympy.Expr:
        """dτ/dκ, in KAPPA."""
        return derivative(self.formula(KAPPA), "kappa")

    def is_by_quadrature(self, kappa: sympy.Expr) -> bool:
        """Whether τ at this number comes faster from G's Taylor polynomials than from `formula`."""
        if kappa == 0 or self.kept == 0 or self.is_in_closed_form:
            return False
        return sign_of(abs(kappa) - _STEEPEST * self.kept) < 0

    def value(self, kappa: sympy.Expr, ctx: Context) -> Approximation:
        """τ at a number."""
        if self.is_by_quadrature(kappa):
            return value_and_slope(self.student, self.teacher, self.kept, kappa, ctx)[0]
        return approximate(self.formula(kappa), ctx)

    def slope(self, kappa: sympy.Expr, ctx: Context) -> Approximation:
        """dτ/dκ at a number."""
        if self.is_by_quadrature(kappa):
            return value_and_slope(self.student, self.teacher, self.kept, kappa, ctx)[1]
        return approximate(put_values(self.slope_formula, {"kappa": kappa}), ctx)


def _is_settled(expr: sympy.Expr) -> bool:
    return not any(node.free_symbols for node in expr.atoms(Node))
