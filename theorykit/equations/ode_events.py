"""The first time at which a formula in the unknowns changes sign."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import sympy
from numpy.polynomial import Chebyshev

from theorykit.equations.ode_field import TIME, Field
from theorykit.equations.ode_steps import StepLimitError, Stepper, TimeStep, low_turns
from theorykit.errors import ConvergenceError, DivergenceError
from theorykit.formulas.mpmath_form import Context, Number
from theorykit.numerics.arithmetic import Arithmetic, Array
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.roots import find_root

LATEST_TIME = 1e100
_STEPS_IN_DOUBT = 3


class UndecidedError(ConvergenceError):
    """At this precision the errors hide whether the event comes."""


def observed(
    field: Field, exprs: sympy.Tuple, points: Array, errors: Array, arithmetic: Arithmetic
) -> tuple[Array, Array]:
    """Formulas at points of the solution, whose unknowns have these errors; and their errors."""
    values, own = field.values(exprs, points, arithmetic)
    return values, own + np.einsum("pij,jp->ip", abs(field.gradients(exprs, points)), errors)


class Watch:
    """The search for the first zero of a `gap` that is positive at the start."""

    def __init__(self, field: Field, gap: sympy.Expr, words: str, ctx: Context | None) -> None:
        self.field, self.gap, self.words = field, sympy.Tuple(gap), words
        self.stepper = Stepper(field, ctx, self.gap)

    def first_zero(self) -> Approximation:
        stepper = self.stepper
        # Whether the gap has been clearly positive, and has since come within its error of 0.
        has_left, is_close, doubtful_steps = False, False, 0
        try:
            for step in stepper.steps(stepper.clock.mpf(LATEST_TIME)):
                positions, gaps, errors = self._survey(step)
                for index, (gap, error) in enumerate(zip(gaps, errors, strict=True)):
                    if gap < -error:
                        above = [k for k in range(index) if gaps[k] > 0]
                        return self._zero(
                            step, positions[above[-1] if above else 0], positions[index]
                        )
                    if gap > error and is_close:
                        raise self._undecided(
                            "comes within its rounding error of it, and turns back"
                        )
                    has_left |= gap > error
                    is_close = has_left and gap <= error
                doubtful_steps += bool(gaps[-1] < 0)
                if doubtful_steps > _STEPS_IN_DOUBT:
                    raise self._undecided("stays within its rounding error of it")
                self._require_motion(
                    step, is_clear=bool(gaps[-1] > errors[-1]), is_tiny=errors[-1] < 1e-200
                )
        except StepLimitError as error:
            raise ConvergenceError(f"So far {self.words} has not come. {error}") from None
        except NeverError:
            raise
        except DivergenceError as error:
            raise DivergenceError(f"So far {self.words} has not come. {error}") from None
        raise ConvergenceError(
            f"By t = {LATEST_TIME:g} {self.words} has not come, and "
            f"{self.field.described(stepper.state)}. It may never come."
        )

    def _gaps(self, step: TimeStep, positions: Array) -> tuple[Array, Array]:
        values, errors = observed(
            self.field, self.gap, *step.at(positions), self.stepper.arithmetic
        )
        return values[0], errors[0]

    def _curve(self, step: TimeStep) -> Chebyshev:
        """The gap over a step, in floats."""
        return step.grid.curve(self._gaps(step, step.grid.points)[0])

    def _survey(self, step: TimeStep) -> tuple[Array, Array, Array]:
        """Positions, gaps and errors: at the step's points, and where the gap may dip below 0."""
        curve, points = self._curve(step), step.grid.points
        positions = np.append(points, low_turns(curve, 1e-6) + points[0])
        gaps, errors = self._gaps(step, positions)
        errors[len(points) :] += 1e-22 * np.abs(curve.coef).sum()  # Turns are found in floats only.
        order = np.argsort(positions)
        return positions[order], gaps[order], errors[order]

    def _zero(self, step: TimeStep, low: Number, high: Number) -> Approximation:
        clock = self.stepper.clock if self.stepper.ctx else context(48)

        def gap(position: Number) -> tuple[Number, float]:
            values, errors = self._gaps(step, np.array([position], dtype=step.values.dtype))
            return clock.convert(values[0]), errors[0]

        position, width = clock.convert(low), clock.zero
        if gap(low)[0] > 0:
            position, width = find_root(lambda x: gap(x)[0], low, high, clock, scale=high - low)
        value, error = gap(position)
        slope = abs(self._curve(step).deriv()(float(position)))
        # Where the gap is flat or jumps, the slope says nothing, but the signs on both sides do.
        reach = 2 * (error + abs(value)) / slope + width if slope else clock.one
        if reach > 1e-6 or self._is_flat(gap, position, reach):
            raise self._undecided("crosses it too slowly for the time to be found")
        return Approximation(step.time + step.length * position, step.length * reach)

    @staticmethod
    def _is_flat(
        gap: Callable[[Number], tuple[Number, float]], position: Number, reach: Number
    ) -> bool:
        (before, error), (after, _) = (gap(position + side * 2 * reach) for side in (-1, 1))
        return bool(before < error or after > -error)

    def _require_motion(self, step: TimeStep, *, is_clear: bool, is_tiny: bool) -> None:
        """Raise if the solution has come to rest. More bits cannot help a gap that `is_tiny`."""
        if not self.field.is_autonomous or TIME in self.gap.free_symbols:
            return
        point, errors = step.at(step.grid.points[-1:])
        if (errors[:, 0] > 1e-6 * self.stepper.peaks.max()).any():
            return
        rates, blur = observed(self.field, self.field.rates, point, errors, self.stepper.arithmetic)
        if (abs(rates).astype(float) > blur).any():
            return
        jacobian = self.field.gradients(self.field.rates, point)[0]
        is_stable = np.linalg.eigvals(jacobian).real.max() <= 1e-9 * abs(jacobian).max()
        rest = self.field.described(point[:-1, 0])
        if not is_clear:
            doubt = self._undecided(f"settles at {rest}, and may reach it only in the limit")
            raise ConvergenceError(str(doubt)) if is_tiny else doubt
        if is_stable or not errors.any():
            raise NeverError(f"The solution settles at {rest}, so {self.words} never comes.")
        raise self._undecided(f"rests at {rest}, which is unstable, and may never leave")

    def _undecided(self, what: str) -> UndecidedError:
        return UndecidedError(
            f"Whether {self.words} comes could not be decided: near t = "
            f"{float(self.stepper.time):.6g} the solution {what}. Move the event a little."
        )


class NeverError(DivergenceError):
    """The hitting time is infinite."""
