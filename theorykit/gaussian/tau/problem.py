"""τ(κ) = E_x (σ*(x) − E_ξ σ(κx + sξ))², as a formula and as a Hermite series."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import sympy

from theorykit.errors import DivergenceError, InputError
from theorykit.formulas.mpmath_form import Context, Number
from theorykit.formulas.numbers import exact
from theorykit.formulas.symbols import Z, names_in, symbol
from theorykit.gaussian.activation import activation
from theorykit.gaussian.expectation import mean
from theorykit.gaussian.hermite import coefficient_balls
from theorykit.numerics.evaluate import approximate, evalf, has_nodes, sign_of
from theorykit.numerics.nodes import Node
from theorykit.numerics.precision import Ball, context
from theorykit.quantity.definition import Values, put_values
from theorykit.quantity.expansion import derivative

KAPPA = symbol("kappa")
_U, _V, _XI = symbol("u"), symbol("v"), symbol("xi")
_MOST_TERMS = 1_500


@dataclass(frozen=True)
class Problem:
    """A centred student and teacher, in z, and the share s = 1 − w of the old weights."""

    student: sympy.Expr
    teacher: sympy.Expr
    kept: sympy.Expr

    @classmethod
    def of(cls, student: object, teacher: object, standardize: bool, weight_decay: object) -> Problem:
        pair = activation(student), activation(teacher)
        scaled = (f.standardized() if standardize else f.centered() for f in pair)
        problem = cls(*(f.expr for f in scaled), 1 - exact(weight_decay, "weight_decay"))
        if clash := {"kappa", "u", "v", "xi"}.intersection(problem.parameters()):
            raise InputError(f"tau uses the name {min(clash)} itself. Rename the parameter.")
        return problem

    def __post_init__(self) -> None:
        kept = self.kept
        if not kept.free_symbols and (kept.is_infinite or sign_of(kept * (1 - kept)) < 0):
            raise InputError(f"weight_decay must lie between 0 and 1, but is {1 - kept}.")

    def parameters(self) -> tuple[str, ...]:
        names = names_in(sympy.Tuple(self.student, self.teacher, self.kept))
        return tuple(name for name in names if name != "z")

    def with_values(self, values: Values) -> Problem:
        return Problem(*(put_values(x, values) for x in (self.student, self.teacher, self.kept)))

    @functools.cached_property
    def smoothed(self) -> sympy.Expr:
        """G(z) = E_ξ σ(z + sξ), so that τ(κ) = E (σ*(z) − G(κz))²."""
        if self.kept == 0:
            return self.student
        return mean(self.student.xreplace({Z: Z + self.kept * _XI}), (_XI,))

    def formula(self, kappa: sympy.Expr) -> sympy.Expr:
        """τ(κ), from one integral if G has a closed form, and else from two pairs of variables."""
        if not any(node.free_symbols for node in self.smoothed.atoms(Node)) or kappa == 0:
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

    def series_length(self, kappa: sympy.Expr, bits: int) -> int | None:
        """The terms that `by_series` needs at most; None if `formula` is the better way."""
        if kappa == 0 or not any(node.free_symbols for node in self.smoothed.atoms(Node)):
            return None
        decay = math.log1p(float(evalf(self.kept**2 / kappa**2, 5))) / 2
        terms = 8 + math.ceil(bits * math.log(2) / decay) if decay else math.inf
        return int(terms) if terms <= _MOST_TERMS else None

    def value(self, kappa: sympy.Expr, ctx: Context) -> Ball:
        """τ at a number."""
        if terms := self.series_length(kappa, ctx.prec):
            return self.by_series(kappa, terms, ctx)[0]
        return approximate(self.formula(kappa), ctx)

    def slope(self, kappa: sympy.Expr, ctx: Context) -> Ball:
        """dτ/dκ at a number."""
        if terms := self.series_length(kappa, ctx.prec):
            return self.by_series(kappa, terms, ctx)[1]
        return approximate(put_values(self.slope_formula, {"kappa": kappa}), ctx)

    def by_series(self, kappa: sympy.Expr, terms: int, ctx: Context) -> tuple[Ball, Ball]:
        """τ and dτ/dκ from τ = Σ (b_k − g_k)², where b_k belongs to σ* and g_k to G(κz).

        With r² = κ² + s², g_k is (κ/r)^k times the coefficient of σ(rz), and
        κ dg_k/dκ = k g_k + √((k+1)(k+2)) g_{k+2}.
        """
        radius = sympy.sqrt(kappa**2 + self.kept**2)
        stretched = self.student.xreplace({Z: radius * Z})
        student = coefficient_balls(stretched, terms + 2, ctx)
        teacher = _teacher_coefficients(self.teacher, terms, ctx)
        ratio, scale = (approximate(x, ctx).value for x in (kappa / radius, kappa))
        b, g = [c.value for c in teacher], [c.value * ratio**k for k, c in enumerate(student)]
        rate = [(k * g[k] + ctx.sqrt((k + 1) * (k + 2)) * g[k + 2]) / scale for k in range(terms)]
        energy = approximate(mean(self.teacher**2), ctx)
        value = energy.value + ctx.fsum(g[k] * (g[k] - 2 * b[k]) for k in range(terms))
        slope = 2 * ctx.fsum((g[k] - b[k]) * rate[k] for k in range(terms))
        # By Cauchy and Schwarz, errors and omitted terms count against the norms.
        size = ctx.sqrt(energy.value) + _norm(stretched, ctx)
        inexact = max(c.error for c in (*student, *teacher)) * terms
        error = energy.error + 2 * size * (inexact + size * (abs(ratio) ** terms + terms * ctx.eps))
        return Ball(value, error), Ball(slope, error * 2 * terms / abs(scale))


def _norm(function: sympy.Expr, ctx: Context) -> Number:
    return ctx.sqrt(approximate(mean(function**2), context(64)).value)


def _teacher_coefficients(teacher: sympy.Expr, terms: int, ctx: Context) -> list[Ball]:
    # Rounded up, so that nearby values of κ share one pass.
    return _cached_coefficients(teacher, -(-terms // 64) * 64, ctx)[:terms]


_cached_coefficients = functools.lru_cache(maxsize=16)(coefficient_balls)
