"""The value of a parameter at which a formula is least."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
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
from theorykit.definitions.survey import Survey, slope_sign, survey
from theorykit.display.latex import latex
from theorykit.display.steps import Step
from theorykit.errors import ConvergenceError, DivergenceError, InputError, TheoryError
from theorykit.formulas.calculus import switching_gaps
from theorykit.formulas.floats import exact_float, exact_value
from theorykit.formulas.number_types import Array, Context, Number, RawApproximation
from theorykit.formulas.numpy_form import NODE_ERROR, EstimatingForm
from theorykit.formulas.symbols import names_in, substitute
from theorykit.montecarlo.simulator import Combined, Simulation, Unreachable
from theorykit.numerics.budget import within_budget
from theorykit.numerics.checked_form import redo
from theorykit.numerics.evaluate import approximate, evalf, has_nodes, is_proved_zero
from theorykit.numerics.nodes import NeedsValuesError, Node, outermost_nodes, with_nodes_hidden
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.quadrature.pieces import all_critical_arguments
from theorykit.numerics.roots import find_root

# Minima are compared at the first precision. Those that agree at the last count as equal.
_ROUGH_BITS, _LAST_BITS, _LAST_BITS_WITH_NODES = 64, 1_024, 160
# A slope in floats has a sign if it is this many times its error, and has not underflowed.
_FLOAT_BITS, _CAUTION, _UNDERFLOW = 48, 8, 1e-290
_MOST_VALLEYS, _SURVEY_ERROR, _STEEPER = 200, 1e-8, 10
# SymPy's solve finds a short closed form within this many calls, if there is one.
_SOLVE_CALLS, _SMALL_BITS = 400_000, 10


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

    def _xreplace(self, rule: Mapping[sympy.Basic, sympy.Basic]) -> tuple[sympy.Basic, bool]:
        """An outer minimum may bind the same name, and its values must not enter here."""
        return super()._xreplace({old: new for old, new in rule.items() if old != self.args[1]})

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
        best = _candidates(self)[0].point
        if isinstance(best, _Valley):
            formula, _, low, high = best.args
            if low <= 0 <= high or switching_gaps(formula):  # Only algebra shows that it is there.
                best = _closed_form(best)
        return approximate(best, ctx)

    def estimate_form(self, names: tuple[str, ...]) -> Callable[..., tuple[Array, Array]]:
        """For an outer minimum or equation, which needs it at many values of the other names."""

        def at(*point: float) -> tuple[float, float]:
            values = {name: exact_float(x, name) for name, x in zip(names, point, strict=True)}
            value, error = _in_floats(substitute(self, values))
            return float(value), float(error)

        # NumPy would warn of any floating-point flag that the work on a point has left set.
        return np.errstate(all="ignore")(np.vectorize(at, otypes=[float, float]))

    def array_form(self, names: tuple[str, ...]) -> Callable[..., Array]:
        estimate, precise = self.estimate_form(names), super().array_form(names)

        def at(*arrays: Array) -> Array:
            values, errors = map(np.array, estimate(*arrays))
            redo(values, errors > abs(values) * (NODE_ERROR * 2.0**-53), arrays, precise)
            return values

        return at

    def smooth_beside(self, name: str, point: sympy.Expr, side: int) -> sympy.Expr:
        """It is smooth at a single minimum that a small change can neither remove nor split."""
        if names_in(self) != (name,):
            raise NeedsValuesError("Whether the minimum moves smoothly depends on other values.")
        there = substitute(self, {name: point})
        best, *others = _candidates(there)
        if best.point.is_infinite or (others and _are_tied(best, others[0])):
            return super().smooth_beside(name, point, side)
        formula, bound, *ends = there.args
        at_best = {bound.name: (floor := _closed_form(best.point))}
        outer, nodes = with_nodes_hidden(self.args[0])
        singular = [
            x
            for x in all_critical_arguments(outer)
            if not slopes.is_clearly_nonzero(x.xreplace(nodes), {**at_best, name: point})
        ]
        slope, moving = slopes.derivative(formula, bound.name), self
        if floor in ends:
            is_stable = not singular and slopes.is_clearly_nonzero(slope, at_best)
            moving = expansion.smooth_beside(self.args[2 + ends.index(floor)], name, point, side)
        elif len(singular) == 1 and singular[0].has(bound):
            one_sided = (expansion.limit(slope, bound.name, floor, way) for way in "+-")
            is_stable = all(map(slopes.is_clearly_nonzero, one_sided))
        else:
            curvature = slopes.derivative(slope, bound.name)
            is_stable = not singular and slopes.is_clearly_nonzero(curvature, at_best)
        if not is_stable:
            return super().smooth_beside(name, point, side)
        # This refuses a node of the formula that is not smooth.
        expansion.smooth_beside(substitute(self.args[0], at_best), name, point, side)
        return moving

    def _eval_derivative(self, symbol: sympy.Symbol) -> sympy.Expr:
        """By implicit differentiation of whatever is 0 there: at an end, a kink or a valley."""
        formula, bound, *ends = self.args

        def rate(zero: sympy.Expr) -> sympy.Expr:
            in_symbol, in_bound = (slopes.derivative(zero, x.name) for x in (symbol, bound))
            return (-in_symbol / in_bound).xreplace({bound: self})

        gaps = [bound - end for end in ends if not end.is_infinite]
        gaps += [x for x in switching_gaps(formula) if _moves_with(x, formula, bound)]
        cases = ((rate(x), sympy.Eq(x.xreplace({bound: self}), 0, evaluate=False)) for x in gaps)
        return sympy.Piecewise(*cases, (rate(slopes.derivative(formula, bound.name)), True))


def _moves_with(gap: sympy.Expr, formula: sympy.Expr, bound: sympy.Symbol) -> bool:
    """Whether it is a kink in `bound`, and not one under a mean, which smooths it."""
    return bound in gap.free_symbols and gap.free_symbols <= formula.free_symbols


class _Valley(_InOneName):
    """The point between two ends at which the slope of the formula turns from falling to rising."""

    def approximate(self, ctx: Context) -> Approximation:
        return Approximation(*map(ctx.make_mpf, _floor_of(self, ctx.prec)))

    def doit(self, **hints: object) -> sympy.Expr:
        return self


@cached(1024)
def _in_floats(problem: ArgMin) -> Approximation:
    """The minimiser. A single valley needs no precise values, as nothing is compared with it."""
    formula, bound, low, high = problem.args
    seen, ctx = survey(formula, bound.name, low, high), context(_ROUGH_BITS)
    valleys = _valleys(problem, seen)
    if len(valleys) == 1 and seen.rises[-1] and not seen.rises[0]:
        floor = Approximation(*map(ctx.make_mpf, _floor_of(valleys[0], _FLOAT_BITS)))
        least, error = EstimatingForm(formula, [bound.name]).with_errors(float(floor.value))
        if not _lies_below(seen, float(least - error)):
            return floor
    return problem.approximate(ctx)


@cached(256)
def _floor_of(valley: _Valley, bits: int) -> RawApproximation:
    """Each precision starts from the enclosure that the one below has found."""
    formula, bound, *ends = valley.args
    ctx, slope = context(bits), slopes.derivative(formula, bound.name)
    low, high = (approximate(end, ctx).value for end in ends)
    # Floats cannot hold an end that lies beside an end of the range.
    starts_in_floats = has_nodes(formula) and all(sympy.Rational(float(x)) == x for x in ends)
    lower = _ROUGH_BITS if bits > _ROUGH_BITS else _FLOAT_BITS if starts_in_floats else bits
    if lower < bits:
        centre, radius = map(ctx.make_mpf, _floor_of(valley, lower))
        low, high = max(low, centre - radius), min(high, centre + radius)
    form = EstimatingForm(slope, [bound.name]) if bits == _FLOAT_BITS else None
    sizes: list[Number] = []

    def slope_at(x: sympy.Rational) -> Approximation:
        if form is None:
            approx = approximate(slope.xreplace({bound: x}), context(bits + 16))
        else:
            value, error = map(float, form.with_errors(float(x)))
            approx = Approximation(value, _CAUTION * error + _UNDERFLOW)
        sizes.append(abs(approx.value))
        # Closing in on a fold would take ever slower solves. The first two are at the ends.
        if lower >= bits and has_nodes(formula) and sizes[-1] > _STEEPER * max(sizes[:2]):
            raise DivergenceError(
                f"The quantity has a fold or a pole near {bound.name} = {float(x):.4g}. Narrow "
                "the range with within=."
            )
        return approx

    found = turning_point(slope_at, low, high, ctx)
    return found.value._mpf_, found.error._mpf_


def turning_point(
    slope: Callable[[sympy.Rational], Approximation], low: Number, high: Number, ctx: Context
) -> Approximation:
    """Where a slope that is negative at `low` and positive at `high` turns.

    Its error reaches to points at which the signs are clear, and at worst to both ends. A slope
    that is exactly 0 counts as negative, so a flat floor gives its upper end.
    """

    below, above = low, high

    def clear_slope(x: Number) -> Number:
        nonlocal below, above
        value, error = slope(exact_value(x))
        if error and not abs(value) > 2 * error:
            return ctx.mpf((x == high) - (x == low))  # The caller knows the signs at the ends.
        below, above = (below, min(above, x)) if value > 0 else (max(below, x), above)
        return ctx.convert(value) or -(ctx.eps**4)

    with contextlib.suppress(ConvergenceError):
        root, radius = find_root(clear_slope, low, high, ctx, scale=(high - low) * ctx.eps**0.5)
        while above - below > 4 * radius:
            for x in (root - radius, root + radius):
                if below < x < above:
                    clear_slope(x)
            radius *= 2 ** (ctx.prec // 16)
    if not below < above:
        below, above = low, high
    return Approximation((below + above) / 2, (above - below) / 2 + abs(above) * ctx.eps)


class _Candidate(NamedTuple):
    point: sympy.Expr
    value: Approximation


@cached(64)
def _candidates(problem: ArgMin) -> list[_Candidate]:
    """The local minima and the ends towards which the formula falls, the lowest first."""
    formula, bound, low, high = problem.args
    if not evalf(high - low, 2) > 0:
        raise InputError(f"The range from {low} to {high} is empty. Give it as (low, high).")
    if slopes.derivative(formula, bound.name) == 0:
        raise InputError(
            f"The quantity is constant in {bound.name}, but for any jumps, so it has no single "
            "minimiser."
        )
    seen = survey(formula, bound.name, low, high)
    found = [_candidate(problem, valley, _ROUGH_BITS) for valley in _valleys(problem, seen)]
    found = _ranked(problem, [*found, *_ends(problem, seen)])
    least, error = found[0].value
    if _lies_below(seen, float(least - error)):
        raise ConvergenceError(
            f"The least value lies at a jump or a pole in {bound.name}. Narrow the range."
        )
    return found


def _valleys(problem: ArgMin, seen: Survey) -> list[_Valley]:
    formula, bound = problem.args[:2]
    turns = np.flatnonzero(~seen.rises[:-1] & seen.rises[1:])
    if len(turns) > _MOST_VALLEYS:
        raise ConvergenceError(
            f"There are more local minima than the limit of {_MOST_VALLEYS}. Narrow within=."
        )
    if not len(seen.points):
        raise ConvergenceError(f"The slope in {bound.name} cannot be told from 0 in this range.")
    return [_Valley(formula, bound, *map(sympy.Rational, seen.points[k : k + 2])) for k in turns]


def _lies_below(seen: Survey, level: float) -> bool:
    """Whether a surveyed value is clearly less than `level`."""
    with np.errstate(invalid="ignore"):
        ceilings = seen.values + np.nan_to_num(4 * seen.errors + abs(seen.values) * _SURVEY_ERROR)
    return bool((ceilings < level).any())


def _ends(problem: ArgMin, seen: Survey) -> Iterator[_Candidate]:
    """The ends at which the formula may be least."""
    low, high = problem.args[2:]
    is_monotone = seen.rises.all() or not seen.rises.any()
    for end, index, is_falling in ((low, 0, seen.rises[0]), (high, -1, not seen.rises[-1])):
        edge, error = seen.values[index], seen.errors[index]
        surveyed = _Candidate(end, Approximation(edge, error + abs(edge) * _SURVEY_ERROR))
        if is_falling and (valley := _valley_beside(problem, end, seen.points[index])):
            yield _candidate(problem, valley, _ROUGH_BITS)
        elif not is_falling and _stays_high(problem, surveyed):
            continue
        elif limit := _limit_of_closed_form(problem, end):
            _require_no_turn(problem, limit, surveyed, is_falling=is_falling)
            if is_falling or limit.value.value == -np.inf:
                yield limit
        elif is_falling:
            # A node's limit is slow or unknown, so it is taken only if the choice depends on it.
            is_enough = is_monotone or seen.has_settled[index]
            yield surveyed if is_enough else _candidate(problem, end, _ROUGH_BITS)


def _stays_high(problem: ArgMin, surveyed: _Candidate) -> bool:
    """Whether a closed form is still no lower very close to this end. That spares its limit.

    A logarithm or a small power could turn later than any one point shows.
    """
    formula, bound, low, _ = problem.args
    is_slow = formula.has(sympy.log, sympy.asinh, sympy.acosh, sympy.atanh) or not all(
        (2 * power.exp).is_Integer for power in formula.atoms(sympy.Pow)
    )
    if is_slow or has_nodes(formula):
        return False
    end, depth = surveyed.point, _ROUGH_BITS + 4 * constant_bits(problem)
    ctx, inwards = context(4 * depth), 1 if end == low else -1
    place = -inwards * sympy.S(2) ** depth if end.is_infinite else end + sympy.S(inwards) / 2**depth
    value, error = approximate(formula, ctx, {bound: approximate(place, ctx)})
    floor = float(surveyed.value.value) - float(surveyed.value.error)
    return bool(not value.imag and value - error > floor)


def _limit_of_closed_form(problem: ArgMin, end: sympy.Expr) -> _Candidate | None:
    with contextlib.suppress(TheoryError):
        return None if has_nodes(problem.args[0]) else _candidate(problem, end, _ROUGH_BITS)
    return None


def _require_no_turn(
    problem: ArgMin, limit: _Candidate, surveyed: _Candidate, *, is_falling: bool
) -> None:
    """The limit at an end may show that the formula turns beyond the last point of the survey."""
    there, before = limit.value.value, surveyed.value.value
    if there == -np.inf or not np.isfinite(before) or _are_tied(limit, surveyed):
        return
    if (there < before) != is_falling:
        raise ConvergenceError(
            f"The quantity turns again beyond the points that were surveyed, on its way to "
            f"{problem.args[1].name} = {limit.point}. Give the range of that turn with within=."
        )


def _valley_beside(problem: ArgMin, end: sympy.Expr, nearest: float) -> _Valley | None:
    """A valley that lies closer to an end than floats can tell."""
    formula, bound, low, _ = problem.args
    if end == 0 or end.is_infinite:
        return None
    inwards, depth = 1 if end == low else -1, _ROUGH_BITS + 2 * constant_bits(problem)
    inside = end + inwards * abs(end) / 2**depth
    if slope_sign(slopes.derivative(formula, bound.name), inside, depth + 32) != -inwards:
        return None
    return _Valley(formula, bound, *(inside, sympy.Rational(nearest))[::inwards])


def _candidate(problem: ArgMin, point: sympy.Expr, bits: int) -> _Candidate:
    """A valley or an end, with the value there."""
    formula, bound, low, _ = problem.args
    if isinstance(point, _Valley):
        # A node may ask for hundreds of digits of its argument, so it gets a rounded one.
        rounded = {bound: exact_value(approximate(point, context(bits)).value)}
        nodes = {node: node.xreplace(rounded) for node in outermost_nodes(formula)}
        value = formula.xreplace(nodes).xreplace({bound: point})
    else:
        try:
            value = expansion.limit(formula, bound.name, point, "+" if point == low else "-")
        except ConvergenceError:
            raise ConvergenceError(
                f"The quantity falls towards {bound.name} = {point}, where its limit is not known. "
                "Narrow the range with within=."
            ) from None
    approx = approximate(value, context(bits))
    if approx.error < np.inf:
        return _Candidate(point, approx)
    if bits < _LAST_BITS // 2 and not has_nodes(formula):  # A flat valley needs more bits.
        return _candidate(problem, point, _LAST_BITS // 2)
    raise DivergenceError("The quantity has a pole or a jump in the range. Narrow within=.")


def _ranked(problem: ArgMin, found: list[_Candidate]) -> list[_Candidate]:
    """The lowest first. Of equal ones, that is the largest finite one."""
    bits, last_bits = (
        _ROUGH_BITS,
        _LAST_BITS_WITH_NODES if has_nodes(problem.args[0]) else _LAST_BITS,
    )
    while True:
        found = sorted(found, key=lambda candidate: candidate.value.value)
        tied = [candidate for candidate in found if _are_tied(found[0], candidate)]
        if len(tied) == 1 or bits == last_bits:
            break
        bits = min(4 * bits, last_bits)
        found = [_candidate(problem, x.point, bits) if x in tied else x for x in found]
    ctx = context(_ROUGH_BITS)
    best = max(tied, key=lambda x: (not x.point.is_infinite, approximate(x.point, ctx).value))
    return [best, *(candidate for candidate in found if candidate is not best)]


def _are_tied(first: _Candidate, second: _Candidate) -> bool:
    one, other = first.value, second.value
    return one.value == other.value or abs(one.value - other.value) <= 4 * (one.error + other.error)


@cached(64)
def _closed_form(valley: sympy.Expr) -> sympy.Expr:
    """The minimiser in closed form, if one can be found and proved. Otherwise `valley` itself."""
    if not isinstance(valley, _Valley):
        return valley
    formula, bound, low, high = valley.args
    zeros = [slopes.derivative(formula, bound.name), *switching_gaps(formula)]
    guesses = [sympy.S.Zero]
    for equation in () if has_nodes(formula) else filter(_is_quick_to_solve, zeros):
        solve = functools.partial(sympy.solve, equation, bound, cubics=False, quartics=False)
        with contextlib.suppress(NotImplementedError, ValueError, TypeError):
            guesses += within_budget(solve, calls=_SOLVE_CALLS) or []
    numbers = (x for x in guesses if x.is_number and not x.has(sympy.CRootOf) and x.is_real)
    for guess in (x for x in numbers if low <= x <= high):
        with contextlib.suppress(InputError):  # SymPy may use a function that has no record.
            gap = approximate(guess - valley, context(2 * _ROUGH_BITS))
            if abs(gap.value) <= 4 * gap.error and any(
                is_proved_zero(slopes.close_nodes(f.xreplace({bound: guess}))) for f in zeros
            ):
                return guess
    return valley


def _is_quick_to_solve(equation: sympy.Expr) -> bool:
    """SymPy takes exp(c x) for a polynomial of degree c, and no budget of calls can stop that."""
    return bool(equation.is_rational_function()) or constant_bits(equation) <= _SMALL_BITS
