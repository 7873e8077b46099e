"""The value of a parameter at which a formula is least."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sympy
from sympy.printing.printer import Printer

from theorykit.caching import cached
from theorykit.definitions import expansion, slopes
from theorykit.definitions.definition import Definition, Label, Values
from theorykit.definitions.derived import Derivative, given
from theorykit.definitions.puiseux import constant_bits
from theorykit.display.latex import latex
from theorykit.display.steps import Step
from theorykit.errors import ConvergenceError, DivergenceError, InputError, TheoryError
from theorykit.formulas.calculus import switching_gaps
from theorykit.formulas.floats import exact_value
from theorykit.formulas.number_types import Array, Context, Number, RawApproximation
from theorykit.formulas.numpy_form import EstimatingForm
from theorykit.formulas.symbols import names_in, substitute
from theorykit.montecarlo.simulator import Combined, Simulation, Unreachable
from theorykit.numerics.budget import within_budget
from theorykit.numerics.checked_form import CheckedForm
from theorykit.numerics.evaluate import approximate, evalf, has_nodes, is_proved_zero
from theorykit.numerics.nodes import NeedsValuesError, Node
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.roots import find_root

# How many points are scanned: per decade of distance from an end, and evenly over a finite range.
_A_DECADE, _EVENLY = 8, 100
_DENSER_FOR_CLOSED_FORMS = 25
_LEAST_DECADES, _MOST_DECADES, _MOST_VALLEYS = 7, 100, 200
_COMPARED_BITS, _SURVEY_ERROR = 96, 1e-8


@dataclass(frozen=True)
class Minimiser(Definition):
    """The value of `name` between `low` and `high` at which `base` is least."""

    base: Definition
    name: str
    low: sympy.Expr
    high: sympy.Expr

    def derive(self) -> sympy.Expr:
        bound = sympy.Dummy(self.name, dummy_index=0, real=True)
        formula = substitute(self.base.expr, {self.name: bound})
        return ArgMin(formula, bound, self.low, self.high).doit()

    def parameters(self) -> tuple[str, ...]:
        names = {*self.base.parameters(), *names_in(sympy.Tuple(self.low, self.high))}
        return tuple(sorted(names - {self.name}))

    def with_values(self, values: Values) -> Definition:
        if any(self.name in names_in(value) for value in values.values()):
            raise InputError(f"{self.name} is minimised over, so no value can hold it.")
        ends = (substitute(end, values) for end in (self.low, self.high))
        return Minimiser(given(self.base, values), self.name, *ends)

    def why_unprovable(self) -> str:
        return "the least valley is chosen by a numerical survey"

    def label(self) -> Label:
        base = self.base.label()
        symbol = latex(sympy.Symbol(self.name))
        return Label(f"best {self.name}", f"{{{symbol}}}^{{*}}", base.rests_on)

    def steps(self) -> tuple[Step, ...]:
        words = f"the least value for {self.name} from {self.low} to {self.high}"
        return (*self.base.steps(), Step(words, None, self.expr))

    def simulation(self) -> Simulation:
        """One Newton step from here, with the simulated slope, which is 0 at a true minimum."""
        if self.expr in (self.low, self.high):
            return Unreachable("the minimum lies at an end of the range; check the value there")
        point = {self.name: sympy.Rational(str(self.evalf(12)))}
        slope = Derivative(self.base, self.name)
        try:
            curvature = float(Derivative(slope, self.name).with_values(point).evalf(6))
        except TheoryError:
            curvature = 0
        if not curvature > 0:
            return Unreachable("the minimum lies at a kink or is flat; check the value there")
        step = functools.partial(_newton_step, float(point[self.name]), curvature)
        return Combined(step, (slope.with_values(point).simulation(),))


def _newton_step(start: float, curvature: float, slope: float) -> float:
    return start - slope / curvature


class _InOneName(Node):
    """Its arguments are a formula, the name that is bound in it, and two ends."""

    is_real = True

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        formula, bound, *ends = self.args
        return formula.free_symbols - {bound} | sympy.Tuple(*ends).free_symbols

    def _sympystr(self, printer: Printer) -> str:
        formula, bound = self._plain()
        return f"argmin({printer._print(formula)}, {bound})"

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        formula, bound = map(printer._print, self._plain())
        shown = rf"\operatorname*{{argmin}}_{{{bound}}} \left[{formula}\right]"
        return rf"\left({shown}\right)^{{{exp}}}" if exp else shown

    def _plain(self) -> tuple[sympy.Expr, sympy.Symbol]:
        plain = sympy.Symbol(self.args[1].name, real=True)
        return self.args[0].xreplace({self.args[1]: plain}), plain


class ArgMin(_InOneName):
    """The global minimiser between the ends, which is sought once no other name is left."""

    def doit(self, **hints: object) -> sympy.Expr:
        return self if self.free_symbols else _closed_form(_candidates(self)[0].point)

    def approximate(self, ctx: Context) -> Approximation:
        return approximate(self.doit(), ctx)

    def smooth_beside(self, name: str, point: sympy.Expr, side: int) -> sympy.Expr:
        """It is smooth at a single inner minimum at which the formula curves upwards."""
        if names_in(self) != (name,):
            raise NeedsValuesError("Whether the minimum moves smoothly depends on other values.")
        there = substitute(self, {name: point})
        best, *others = _candidates(there)
        formula, bound, low, high = there.args
        curvature = slopes.derivative(slopes.derivative(formula, bound.name), bound.name)
        is_inside = best.point not in (low, high) and not (others and _are_tied(best, others[0]))
        at_best = {bound.name: _closed_form(best.point)}
        if is_inside and slopes.is_clearly_nonzero(curvature, at_best):
            expansion.smooth_beside(substitute(self.args[0], at_best), name, point, side)
            return self
        return super().smooth_beside(name, point, side)

    def _eval_derivative(self, symbol: sympy.Symbol) -> sympy.Expr:
        """By implicit differentiation of the equation slope = 0."""
        formula, bound = self.args[:2]
        slope = slopes.derivative(formula, bound.name)
        rate = -slopes.derivative(slope, symbol.name) / slopes.derivative(slope, bound.name)
        return rate.xreplace({bound: self})


class _Valley(_InOneName):
    """The point between two ends at which the slope of the formula turns from falling to rising."""

    def approximate(self, ctx: Context) -> Approximation:
        return Approximation(*map(ctx.make_mpf, _floor_of(self, ctx.prec)))

    def doit(self, **hints: object) -> sympy.Expr:
        return self


@cached(256)
def _floor_of(valley: _Valley, bits: int) -> RawApproximation:
    formula, bound, low, high = valley.args
    ctx, slope = context(bits), slopes.derivative(formula, bound.name)

    def slope_at(x: Number) -> Approximation:
        return approximate(slope.xreplace({bound: exact_value(x)}), context(ctx.prec + 32))

    ends = [approximate(end, ctx).value for end in (low, high)]
    root = find_root(lambda x: ctx.convert(slope_at(x).value), ends[0], ends[1], ctx)
    # Rounding may have misled the search, so the signs on both sides must be clear.
    error = 2 * root.error
    while error < ends[1] - ends[0]:
        below, above = slope_at(root.value - error), slope_at(root.value + error)
        if below.value < -below.error and above.value > above.error:
            break
        error *= 2**8
    return root.value._mpf_, error._mpf_


class _Candidate(NamedTuple):
    point: sympy.Expr
    value: Approximation


@cached(64)
def _candidates(problem: ArgMin) -> list[_Candidate]:
    """The local minima and the ends towards which the formula falls, the lowest first."""
    formula, bound, low, high = problem.args
    if not evalf(high - low, 2) > 0:
        raise InputError(f"The range from {low} to {high} is empty. Give it as (low, high).")
    if (slope := slopes.derivative(formula, bound.name)) == 0:
        raise InputError(f"The quantity is flat in {bound.name}, so it has no single minimiser.")
    x = _survey_points(problem)
    values = CheckedForm(formula, [bound.name])(x)
    # Only the sign of the slope matters, which floats can mostly tell without ten digits.
    rates, errors = EstimatingForm(slope, [bound.name]).with_errors(x)
    if (is_unclear := ~(abs(rates) > 100 * errors)).any():
        rates[is_unclear] = CheckedForm(slope, [bound.name])(x[is_unclear])
    known = np.flatnonzero(~np.isnan(values))
    if not len(known) or np.ptp(known) >= len(known) + 1 or len(known) < 0.9 * len(x):
        raise InputError(
            f"The quantity has no value for some {bound.name} from {low} to {high}. "
            "Narrow the range with within=."
        )
    lowest = values[known].min()
    x, rates = (array[abs(rates) > 0] for array in (x, rates))
    turns = np.flatnonzero((rates[:-1] < 0) & (rates[1:] > 0))
    if len(turns) > _MOST_VALLEYS or not len(x):
        raise ConvergenceError("The minima are too many or too flat to compare. Narrow within=.")
    points = [_Valley(formula, bound, *map(sympy.Rational, x[k : k + 2])) for k in turns]
    found = [_Candidate(point, _value(formula.xreplace({bound: point}))) for point in points]
    for end, side, is_falling in ((high, "-", rates[-1] < 0), (low, "+", rates[0] > 0)):
        if is_falling:
            if len(turns) == 0 and rates[0] * rates[-1] > 0:  # The only candidate needs no value.
                edge = values[known[-1 if side == "-" else 0]]
                found.append(_Candidate(end, Approximation(edge, abs(edge) * _SURVEY_ERROR)))
            else:
                found.append(
                    _Candidate(end, _value(expansion.limit(formula, bound.name, end, side)))
                )
    found.sort(key=lambda candidate: candidate.value.value)
    if lowest < found[0].value.value - abs(lowest) * _SURVEY_ERROR - found[0].value.error:
        raise ConvergenceError(
            f"The least value lies at a jump or a pole in {bound.name}. Narrow the range."
        )
    tied = [candidate for candidate in found if _are_tied(found[0], candidate)]
    best = max(tied, key=lambda c: (c.point.is_finite is not False, evalf(c.point, 15)))
    return [best, *(candidate for candidate in found if candidate is not best)]


def _are_tied(first: _Candidate, second: _Candidate) -> bool:
    one, other = first.value, second.value
    return one.value == other.value or abs(one.value - other.value) <= 4 * (one.error + other.error)


def _value(constant: sympy.Expr) -> Approximation:
    approx = approximate(constant, context(_COMPARED_BITS))
    if not approx.error < np.inf:
        raise DivergenceError("The quantity has a pole or a jump in the range. Narrow within=.")
    return approx


def _survey_points(problem: ArgMin) -> Array:
    """The points to scan, spaced geometrically towards each finite end and towards 0."""
    formula, _, low, high = problem.args
    decades = min(_LEAST_DECADES + constant_bits(formula) // 3, _MOST_DECADES)
    density = 1 if has_nodes(formula) else _DENSER_FOR_CLOSED_FORMS
    distances = np.geomspace(10.0**-decades, 10.0**decades, 2 * decades * _A_DECADE * density)
    first, last = (float(evalf(end, 17)) for end in (low, high))
    parts = [
        first + distances,
        last - distances,
        *([distances, -distances] if first < 0 < last else []),
    ]
    if np.isfinite(last - first):
        parts.append(np.linspace(first, last, _EVENLY * density + 3))
    x = np.unique([float(f"{x:.12g}") for x in np.concatenate(parts)])
    return x[(first < x) & (x < last)]


@cached(64)
def _closed_form(valley: sympy.Expr) -> sympy.Expr:
    """The minimiser in closed form, if one can be found and proved. Otherwise `valley` itself."""
    if not isinstance(valley, _Valley):
        return valley
    formula, bound, low, high = valley.args
    slope = slopes.derivative(formula, bound.name)
    guesses = [sympy.S.Zero] * bool(low < 0 < high)
    if not has_nodes(formula):
        for equation in (slope, *switching_gaps(formula)):
            with contextlib.suppress(NotImplementedError, ValueError, TypeError):
                guesses += within_budget(functools.partial(sympy.solve, equation, bound)) or []
    ctx = context(_COMPARED_BITS)
    for guess in (x for x in guesses if x.is_number and x.is_real and low < x < high):
        gap = approximate(guess - valley, ctx)
        if abs(gap.value) <= 4 * gap.error and any(
            is_proved_zero(slopes.close_nodes(f.xreplace({bound: guess})))
            for f in (slope, *switching_gaps(formula))
        ):
            return guess
    return valley
