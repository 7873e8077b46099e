"""A local minimum of τ: exactly where that can be proved, and to any digits otherwise."""

from __future__ import annotations

from collections.abc import Iterator

import sympy
from sympy.printing.printer import Printer

from theorykit.caching import cached
from theorykit.definitions.definition import put_values
from theorykit.definitions.minimum import turning_point
from theorykit.errors import ConvergenceError
from theorykit.formulas.calculus import pointwise_derivative
from theorykit.formulas.floats import exact_value
from theorykit.formulas.number_types import Context, Number, RawApproximation
from theorykit.formulas.symbols import Z
from theorykit.gaussian.tau.problem import KAPPA, TauProblem
from theorykit.numerics.budget import within_budget
from theorykit.numerics.evaluate import approximate, has_nodes, is_proved_zero
from theorykit.numerics.nodes import Node
from theorykit.numerics.precision import Approximation, context

ROUGH_BITS = 64
_MATCHED_DERIVATIVES = 6


class _AtValley(Node):
    """A value at a local minimum of τ. The last two arguments are values of κ that bracket it."""

    is_real = True
    text, latex = "", ""

    @property
    def problem(self) -> TauProblem:
        return _problem(*(f(Z) if isinstance(f, sympy.Lambda) else f for f in self.args[:3]))

    @classmethod
    def between(cls, problem: TauProblem, low: sympy.Rational, high: sympy.Rational) -> sympy.Expr:
        bound = sympy.Dummy("z", dummy_index=0, real=True)
        pair = (
            sympy.Lambda(bound, f.xreplace({Z: bound})) for f in (problem.student, problem.teacher)
        )
        return cls(*pair, problem.kept, low, high)

    def kappa(self, ctx: Context) -> Approximation:
        return Approximation(*map(ctx.make_mpf, _root(self.problem, *self.args[3:], ctx.prec)))

    def doit(self, **hints: object) -> sympy.Expr:
        return self

    def _sympystr(self, printer: Printer) -> str:
        return self.text

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        return rf"\left({self.latex}\right)^{{{exp}}}" if exp else self.latex


_problem = cached(32)(TauProblem)


class BestKappa(_AtValley):
    """Where the minimum lies."""

    text, latex = "argmin(tau)", r"\operatorname{argmin}_{\kappa} \tau"

    def approximate(self, ctx: Context) -> Approximation:
        return self.kappa(ctx)


class Minimum(_AtValley):
    """The value there."""

    text, latex = "min(tau)", r"\min_{\kappa} \tau"

    def approximate(self, ctx: Context) -> Approximation:
        kappa = self.kappa(ctx)
        value, error = self.problem.value(exact_value(kappa.value), ctx)
        slope = self.problem.slope(exact_value(kappa.value + kappa.error), ctx)
        return Approximation(value, error + 4 * kappa.error * (abs(slope.value) + slope.error))


def slope_sign(problem: TauProblem, kappa: sympy.Rational, ctx: Context) -> int:
    """The sign of dτ/dκ, or 0 if the slope is too small compared with its error."""
    value, error = problem.slope(kappa, ctx)
    return int(value > 2 * error) - int(value < -2 * error)


@cached(256)
def _root(
    problem: TauProblem, low: sympy.Rational, high: sympy.Rational, bits: int
) -> RawApproximation:
    """The zero of dτ/dκ and its error, as raw mpmath numbers.

    A run at low precision narrows the bracket first.
    """
    ctx = context(bits)
    ends = [approximate(end, ctx).value for end in (low, high)]
    if bits > ROUGH_BITS:
        centre, radius = map(ctx.make_mpf, _root(problem, low, high, ROUGH_BITS))
        ends = [centre - radius, centre + radius]
    root, radius = turning_point(lambda kappa: problem.slope(kappa, ctx), ends[0], ends[1], ctx)
    if bits <= ROUGH_BITS and radius >= (ends[1] - ends[0]) / 2:
        raise ConvergenceError(
            f"tau is too flat near kappa = {ctx.nstr(root, 6)} to place its minimum."
        )
    return root._mpf_, radius._mpf_


def perfect_fit(problem: TauProblem) -> sympy.Expr | None:
    """A κ with G(κz) = σ*(z) identically, so that τ = 0; the positive one if both signs do."""
    if not problem.is_smoothed_in_closed_form:
        return None
    for kappa in _matching_scales(problem):
        gap = problem.teacher - problem.smoothed.xreplace({Z: kappa * Z})
        if _is_tiny(gap.xreplace({Z: sympy.Rational(5, 7)})) and is_proved_zero(gap):
            return kappa
    return None


def _is_tiny(constant: sympy.Expr) -> bool:
    value, error = approximate(constant, context(ROUGH_BITS))
    return bool(abs(value) <= 4 * error)


def _matching_scales(problem: TauProblem) -> Iterator[sympy.Expr]:
    """The κ that make the first non-zero derivatives at 0 agree: κ^k G^(k)(0) = σ*^(k)(0)."""
    smoothed, teacher = problem.smoothed, problem.teacher
    for order in range(1, _MATCHED_DERIVATIVES + 1):
        smoothed, teacher = (pointwise_derivative(f, Z) for f in (smoothed, teacher))
        own, wanted = (f.xreplace({Z: 0}) for f in (smoothed, teacher))
        if own.is_finite and wanted.is_finite and not _is_tiny(own):
            size = sympy.root(abs(wanted / own), order)
            yield from (size, -size)
            break
    yield from (sympy.S.One, sympy.S.NegativeOne)


def stationary_in_closed_form(problem: TauProblem, found: BestKappa) -> sympy.Expr | None:
    """The minimiser, if it or its square is a simple fraction at which dτ/dκ is proved to be 0."""
    if has_nodes(problem.formula(KAPPA)):
        return None
    value, error = found.approximate(context(2 * ROUGH_BITS))
    square = (exact_value(value) ** 2).limit_denominator(10**6)
    kappa = sympy.sign(exact_value(value)) * sympy.sqrt(square)
    if abs(approximate(kappa, context(2 * ROUGH_BITS)).value - value) > 4 * error:
        return _root_of_polynomial(problem.slope_formula, value, error)
    return kappa if is_proved_zero(put_values(problem.slope_formula, {"kappa": kappa})) else None


def _root_of_polynomial(slope: sympy.Expr, value: Number, error: Number) -> sympy.Expr | None:
    if not slope.is_polynomial(KAPPA):
        return None
    roots = within_budget(lambda: sympy.roots(slope, KAPPA, cubics=False, quartics=False))
    ctx = context(2 * ROUGH_BITS)
    return next(
        (r for r in roots or () if abs(approximate(r, ctx).value - value) <= 4 * error), None
    )
