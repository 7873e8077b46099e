"""The limit of a formula in the unknowns as the time tends to infinity.

If the solution enters the linear region of a stable fixed point, the limit comes from that point's
equations. Otherwise it may end on a line of fixed points, or approach its limit as a power of t.
The formula is then taken at t = 1, 2, 4, …, where powers of t become geometric sequences, which
Shanks's transformation removes.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator

import numpy as np
import sympy
from sympy import Expr, Tuple

from theorykit.caching import cached
from theorykit.definitions.puiseux import constant_bits
from theorykit.definitions.slopes import close_nodes, is_clearly_nonzero
from theorykit.definitions.special_values import NOT_FINITE
from theorykit.equations.averages import written_out
from theorykit.equations.ode_field import LATEST_TIME, SMALLEST, TIME, Field, ObstacleError
from theorykit.equations.ode_grid import TimeStep
from theorykit.equations.ode_steps import StepLimitError, Stepper
from theorykit.equations.statement import self_consistent
from theorykit.errors import ConvergenceError, DivergenceError, InputError, UnresolvedZeroError
from theorykit.formulas.number_types import Array, Context, Number
from theorykit.formulas.symbols import symbol
from theorykit.numerics.evaluate import approximate, is_proved_zero
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.quadrature.pieces import jump_arguments

# So many samples in a row must show a trend, and at most so many enter an extrapolation.
_TREND, _WINDOW = 4, 28
_LATE_SAMPLES = 80
# Changes must shrink by this factor each time t doubles, as those of t^(-0.05) do.
_SHRINKING = 0.97
# A limit is 0 if it leaves no trace in so many bits, as with the limits of roots.
_BITS_OF_A_ZERO = 96
_BITS_FOR_THE_BASIN = (128, 256)


class BlurredError(ConvergenceError):
    """At this precision the errors hide where the solution goes."""


def attracting_point(stepper: Stepper, step: TimeStep) -> Array | None:
    """The stable fixed point, in floats, if the flow is linear all the way from here to there."""
    field, point, size = stepper.field, stepper.point, stepper.peaks.max()
    errors = step.errors[:, -1]
    if not field.is_autonomous or (errors + np.ptp(step.values.astype(float), axis=1) > size).any():
        return None
    (jacobian,) = field.gradients(field.rates, point)
    if not np.linalg.eigvals(jacobian).real.max() < -1e-9 * abs(jacobian).max():
        return None
    rates = field.values(field.rates, point, stepper.ctx)[0][:, 0].astype(float)
    move = np.linalg.solve(jacobian, rates)
    if not (abs(move) + errors).max() < 1e-6 * size:
        return None
    # Beside a multiple root, or a line of roots, the Jacobian changes with the distance from it.
    reach = np.append(
        move + np.copysign(errors + 1e-14 * abs(point[:-1, 0].astype(float)), move), 0
    )
    probes = point.astype(float) + np.outer(reach, [64, 0, -2])
    change = np.linalg.solve(jacobian, field.gradients(field.rates, probes[:, :1])[0] - jacobian)
    sides = np.sign(field.values(field.switches, probes, None)[0])
    if abs(np.linalg.eigvals(change)).max() > 1e-2 or np.ptp(sides, axis=1).any():
        return None
    limit = point[:-1, 0].astype(float) - move
    return np.where(abs(limit) > 1e-3 * abs(move).max() + errors, limit, 0)


def exact_limit(field: Field, formula: Expr) -> Expr | None:
    """The formula at the stable point that is reached, if it is continuous there."""
    if TIME in formula.free_symbols or (point := stable_point(field)) is None:
        return None
    formula, values = written_out(formula), dict(zip(field.unknowns, point, strict=True))
    jumps = (x for x in jump_arguments(close_nodes(formula)) if x.free_symbols <= set(values))
    if not all(is_clearly_nonzero(x.xreplace(values)) for x in jumps):
        return None
    with contextlib.suppress(InputError, DivergenceError):
        if not (there := close_nodes(formula.xreplace(values))).has(*NOT_FINITE):
            return there
    return None


@cached(256)
def stable_point(field: Field) -> tuple[Expr, ...] | None:
    """The point at which the solution settles, unless that is no isolated stable one."""
    precisions = (0,) if field.has_integrals else (0, *_BITS_FOR_THE_BASIN)
    for bits in precisions if field.is_autonomous else ():
        with contextlib.suppress(BlurredError, ObstacleError):
            run = _Run(field, sympy.S.Zero, context(bits) if bits else None)
            for _ in run.samples():
                if run.attractor is not None or run.is_past_its_transients():
                    break
            return None if run.attractor is None else _as_roots(field, run.attractor)
    return None


def _as_roots(field: Field, rough: Array) -> tuple[Expr, ...]:
    """Simple fractions where they are proved to solve their equations, and else roots."""
    rates = dict(zip(field.unknowns, map(written_out, field.rates), strict=True))
    start = dict(zip(field.unknowns, rough.tolist(), strict=True))
    guesses = {x: sympy.Rational(y).limit_denominator(100) for x, y in start.items()}
    simple = {x: y for x, y in guesses.items() if abs(y - start[x]) <= 1e-9 * abs(y)}
    for known in (simple, {x: y for x, y in simple.items() if y == 0}, {}):
        with contextlib.suppress(InputError, DivergenceError):
            if all(is_proved_zero(close_nodes(rates[x].xreplace(known))) for x in known):
                break
    # The unknown of a derivative has a name that cannot be typed.
    names = {x: symbol(x.name if x.name.isidentifier() else f"y_{k}") for k, x in enumerate(rates)}
    if free := [x for x in rates if x not in known]:
        system = self_consistent(
            [rates[x].xreplace(names | known) for x in free], unknowns=[names[x].name for x in free]
        )
        solution = system.solve(start={names[x].name: start[x] for x in free})
        known = known | {x: solution[names[x].name].expr for x in free}
    return tuple(known[x] for x in rates)


def limit_of(field: Field, formula: Expr, ctx: Context) -> Approximation:
    """From the stable point, or else by extrapolation, which is tried in floats first."""
    if (exact := exact_limit(field, formula)) is not None:
        return approximate(exact, ctx)
    # With integrals more bits would take many minutes, as they do along an edge to a limit of 0.
    if field.has_integrals:
        rough: Approximation | None = _extrapolated(field, formula, None)
    else:
        rough = rough_limit(field, formula)
    if rough:
        is_along_an_edge = len(field.unknowns) > 1 and field.edges and rough.error > 1e-10
        if abs(rough.value) < rough.error and (field.has_integrals or is_along_an_edge):
            raise UnresolvedZeroError(
                f"The limit cannot be told from 0: its size is below {float(2 * rough.error):.0e}."
            )
        # A first try for 10 digits has 80 bits, and a second has more.
        is_enough = ctx.prec <= 80 and rough.error < 1e-3 * abs(rough.value)
        if is_enough or not rough.error or field.has_integrals:
            return rough
    working = field.working_context(ctx)
    try:
        found = _extrapolated(field, formula, working)
    except BlurredError:
        found = _extrapolated(field, formula, context(max(working.prec, _BITS_FOR_THE_BASIN[-1])))
    if working.prec > 96 and found.error > 1e-4 * abs(found.value) + 2.0 ** (-working.prec / 3):
        raise ConvergenceError(
            f"The limit seems to lie near {float(found.value):.3g}, but is approached too slowly "
            "for its digits to be found, perhaps like 1/log t. Evaluate at large times instead."
        )
    return found


def rough_limit(field: Field, formula: Expr) -> Approximation | None:
    """By extrapolation in floats, if they can follow the solution for long enough."""
    with contextlib.suppress(BlurredError, ObstacleError):
        return _extrapolated(field, formula, None)
    return None


@cached(256)
def _extrapolated(field: Field, formula: Expr, ctx: Context | None) -> Approximation:
    run, age, was_past = _Run(field, formula, ctx), 0, False
    best: Approximation | None = None
    if run.stepper.bits < run.detail + 16:
        raise BlurredError("The constants are too long for the limit to be found. Round them.")
    for values, errors in run.samples():
        if not errors[-1] <= abs(values).max() / 1000 < math.inf and len(values) > _TREND:
            if best and was_past:  # The later samples would be rounding noise.
                break
            raise BlurredError(
                f"The formula loses its digits by t = {float(run.stepper.time):.3g}, before its "
                "limit shows. It may jump there, or be a difference of terms that grow."
            )
        found, age = _shanks(values, errors), age + 1
        is_refuted = best and found and abs(found.value - best.value) > found.error + best.error
        if not (best and found) or is_refuted or found.error < best.error / 2:
            best, age = found, 0
        if not (was_past := run.is_past_its_transients()):
            continue
        if best is None and run.is_late and _runs_away(values, errors):
            power = math.log2((values[-1] - values[-2]) / (values[-2] - values[-3]))
            law = f"t^{power:.2g}" if power > 0.01 else "log t"
            raise DivergenceError(
                f"No finite limit shows: by t = {2.0 ** len(values):.0e} it grows like {law}."
            )
        if best and _is_zero(best, values, errors, run.detail):
            return Approximation(0 * best.value, 0 * best.value)
        if best and (age > _TREND or best.error < 16 * run.stepper.tolerance * abs(best.value)):
            break
    if best is None or not was_past:
        raise run.unsettled("It may drift, oscillate, or settle more slowly than a power of t.")
    if best.error < abs(best.value) < SMALLEST:
        raise ConvergenceError(f"The limit is below {SMALLEST:g}, where no digits can be given.")
    return Approximation(best.value, best.error or SMALLEST)


def _is_zero(limit: Approximation, values: Array, errors: Array, detail: int) -> bool:
    """Whether the limit cannot be told from 0, far below the values that lead to it."""
    last, before = abs(values[-1]), abs(values[-2])
    if not abs(limit.value) <= limit.error < abs(values).max() / 2 ** (_BITS_OF_A_ZERO + detail):
        return False
    # A value that is exactly 0, with no error, may have underflowed.
    is_falling = 0 < last < before / 2**10 or limit.error < last / 2**10
    return bool(is_falling or 0 < errors[-1] >= last)


class _Run:
    """A solution that is followed to ever later times, with samples at t = 1, 2, 4, …."""

    def __init__(self, field: Field, formula: Expr, ctx: Context | None) -> None:
        self.field, self.stepper = field, Stepper(field, ctx)
        self.detail = constant_bits(Tuple(*field.rates, *field.start, formula))
        # A small constant can hide a new law until t is as large as its inverse, or the square.
        self._late_sample = self.detail + min(self.detail, 16) + 8
        self._last_sample = self._late_sample + _LATE_SAMPLES
        # The equations may change their law at an edge or in a pulse, so those must not lie ahead.
        # The inverse of a bump falls while its pulse is still to come.
        pulses = (1 / bump for bump in field.bumps(formula))
        marks = (*field.edges, *field.edges_in(formula), *pulses)
        self._exprs = Tuple(formula, *field.unknowns, *marks, *(TIME * x for x in field.rates))
        self._values = self._errors = np.empty((len(self._exprs), 0), dtype=object)
        self.attractor: Array | None = None

    def samples(self) -> Iterator[tuple[Array, Array]]:
        """After each new sample, the formula's values so far, and their errors."""
        stepper, ctx = self.stepper, self.stepper.ctx
        convert = np.frompyfunc(context(2 * stepper.bits).convert, 1, 1)
        for step in self._steps():
            if self.attractor is None:
                self.attractor = attracting_point(stepper, step)
            while (share := (2 ** self._values.shape[1] - step.time) / step.length) <= 1:
                point, blur = step.at(np.array([ctx.mpf(share) if ctx else float(share)]))
                blur = blur + SMALLEST * (stepper.peaks > 0)[:, None]  # An unknown may underflow.
                with np.errstate(all="ignore"):
                    values, errors = map(
                        convert, self.field.observed(self._exprs, point, blur, ctx)
                    )
                self._values = np.hstack([self._values, values])
                self._errors = np.hstack([self._errors, errors + abs(values) * stepper.tolerance])
                yield self._values[0], self._errors[0]

    def _steps(self) -> Iterator[TimeStep]:
        stepper, start = self.stepper, self.stepper.state
        travelled, is_blurred = np.zeros(len(start)), False
        try:
            for step in stepper.steps(stepper.clock.mpf(min(2**self._last_sample, LATEST_TIME))):
                moves = abs(step.values - start[:, None]).astype(float).max(axis=1)
                is_soaring = moves.max() > 1.01 * travelled.max() > 1e6 * abs(start).max()
                travelled = np.maximum(travelled, moves)
                # Errors as large as the motion could have sent the solution to another fixed point.
                allowed = travelled / 64 + 1e-6 * max(stepper.peaks.max(), 1e-3)
                if not stepper.is_leaving_the_start:
                    is_blurred |= bool((step.errors.max(axis=1) > allowed).any())
                if not is_blurred:
                    yield step
                elif not is_soaring:  # The steps go on only to report a blow-up.
                    raise BlurredError(
                        f"Errors outgrow the solution by t = {float(step.time):.6g}, so its limit "
                        "is not known. It may be chaotic, or rest on an unstable point by "
                        "symmetry; then write equations for the distinct unknowns only."
                    )
        except StepLimitError:
            raise self.unsettled("It may go round a cycle, or oscillate as it decays.") from None

    def unsettled(self, guess: str) -> ConvergenceError:
        return ConvergenceError(
            f"No limit shows by t = {float(self.stepper.time):.3g}, where "
            f"{self.field.described(self.stepper.state)}. {guess}"
        )

    @property
    def is_late(self) -> bool:
        return bool(self._values.shape[1] > self._late_sample)

    def is_past_its_transients(self) -> bool:
        """Whether each unknown and each edge follows the law that it will keep."""
        count, formula = len(self.field.unknowns), self._exprs[0]
        rows = list(zip(self._values, self._errors, strict=True))
        unknowns, marks, speeds = rows[1 : count + 1], rows[count + 1 : -count], rows[-count:]
        is_attracted = self.attractor is not None
        is_at_rest = is_attracted or (
            self.field.is_autonomous and all((abs(x) <= 4 * e)[-2:].all() for x, e in speeds)
        )
        # Once the solution rests, only the formula's own constants can hide a new law.
        least = _TREND + (2 * constant_bits(formula) + 2 if formula.has(TIME) else 0)
        if not (self.is_late or (is_at_rest and self._values.shape[1] > least)):
            return False
        is_steady = is_attracted or all(
            _runs_away(*x) or (_shrinks(*speed) and _converges(*x))
            for x, speed in zip(unknowns, speeds, strict=True)
        )
        return is_steady and all(_runs_away(*x) or _keeps_its_sign(*x) for x in marks)


def _shrinks(values: Array, errors: Array) -> bool:
    sizes, errors = abs(values[-_TREND:]), errors[-_TREND:]
    return len(sizes) == _TREND and (sizes[1:] <= sizes[:-1] * _SHRINKING + errors[1:] * 4).all()


def _converges(values: Array, errors: Array) -> bool:
    return _shrinks(np.diff(values), errors[1:] + errors[:-1])


def _keeps_its_sign(values: Array, errors: Array) -> bool:
    if (limit := _shanks(values, errors)) is None:
        return False
    last = abs(values[-1])
    is_sure = limit.error <= last / 10 + 1000 * errors[-1] or last < abs(values[-2]) / 2**10
    return bool(is_sure and (limit.value * values[-1] >= 0 or abs(limit.value) <= limit.error))


def _runs_away(values: Array, errors: Array) -> bool:
    """Whether it moves away from 0, clearly and steadily, like a power of t or like log t."""
    changes, last = np.diff(values[-_TREND - 1 :]), values[-1]
    if not (changes * last > last**2 / 1000 + abs(last) * 1000 * errors[-1]).all():
        return False
    ratios = (changes[1:] / changes[:-1]).astype(float)
    return bool(ratios.min() > max(0.999, 0.99 * ratios.max()))


def _shanks(values: Array, errors: Array) -> Approximation | None:
    """The limit, at the order of Wynn's ε-algorithm that settles best. None if there is none."""
    if not _converges(values, errors):
        return None
    # A second row, in which each sample is moved by its error, shows how the errors grow.
    column = np.array([values, values + errors * (-1) ** np.arange(len(values))])[:, -_WINDOW:]
    before, estimates = 0 * column, []
    lower: list[Array] = []
    with contextlib.suppress(ZeroDivisionError):  # The sequence has then become constant.
        while column.shape[1] >= _TREND:
            plain, moved = column[:, -_TREND:]
            # The factor covers a term like 1/log t, whose remainder is that many times its change.
            error = abs(plain - plain[-1]).max() * len(values) + 4 * abs(moved - plain).max()
            # The algorithm would also remove a term that grows or oscillates for ever.
            if all(_dies_out(x - plain[-1], error) and _dies_out(np.diff(x), error) for x in lower):
                estimates.append(Approximation(plain[-1], error))
            lower.append(column[0])
            for _ in range(2):
                before, column = column, before[:, 1 : column.shape[1]] + 1 / np.diff(column)
    return min(estimates, key=lambda estimate: estimate.error)


def _dies_out(terms: Array, error: Number) -> bool:
    """Whether the last terms are clearly smaller than as many before them, or within the error."""
    count = min(len(terms) // 2, 2 * _TREND)
    earlier, later = abs(terms[-2 * count : -count]).max(), abs(terms[-count:]).max()
    return bool(later <= 0.8 * earlier + error)
