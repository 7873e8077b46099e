"""τ*, the global infimum of τ(κ)."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import sympy

from theorykit.caching import cached
from theorykit.definitions import showing
from theorykit.definitions.definition import Formula, Label
from theorykit.display.console import printable
from theorykit.display.lines import CELL, COLUMN, in_notebook, stacked
from theorykit.display.steps import Step
from theorykit.errors import ConvergenceError, InputError, UnresolvedZeroError
from theorykit.formulas.structure import detail_bits
from theorykit.formulas.symbols import Z
from theorykit.gaussian.tau import scan
from theorykit.gaussian.tau.curve import RESTS_ON, TauCurve, experiment
from theorykit.gaussian.tau.minimiser import (
    ROUGH_BITS,
    BestKappa,
    Minimum,
    perfect_fit,
    slope_sign,
    stationary_in_closed_form,
)
from theorykit.gaussian.tau.problem import TauProblem
from theorykit.montecarlo.simulator import Simulation
from theorykit.numerics.evaluate import approximate, is_proved_zero, sign_of
from theorykit.numerics.precision import context
from theorykit.quantity.core import Quantity, definition_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_VALLEYS = 8
_WIDENINGS = (0, 1, 3, 9, 27)


class _KappaCandidate(NamedTuple):
    kappa: sympy.Expr
    tau: sympy.Expr
    reason: str


def tau_star(
    student: object, teacher: object, *, standardize: bool = False, weight_decay: object = 0
) -> TauStar:
    """τ* = inf τ(κ) over all real κ, and the κ* at which it lies (Ba et al. 2022, D.16).

    κ* may be negative or ±oo; a tie between ±κ gives the positive one. The arguments are those of
    `tau`. The valleys of τ are found by a survey of |κ| in steps of about 1%, from where
    the student first moves by a thousandth of the teacher's size (or from 1e-4) up to 1e7.

    Returns
    -------
    TauStar
        With the Quantities `tau` and `kappa`, and `plot`.

    Examples
    --------
    >>> best = tk.tau_star("erf", "erf")
    >>> best.kappa.expr, best.tau.expr
    (sqrt(3), 0)
    >>> tk.tau_star("tanh", "sign").kappa.expr
    oo
    """
    problem = TauProblem.of(student, teacher, standardize, weight_decay)
    if names := problem.parameters():
        raise InputError(f"tau_star needs a number for {', '.join(names)}, to compare the minima.")
    best = _best(problem)
    trial, steps = experiment(problem), (Step(best.reason, sympy.Symbol("kappa"), best.kappa),)
    at_best = functools.partial(_error_at, problem, best.kappa)
    return TauStar(
        Quantity(_AtTheBest(best.tau, at_best, Label("tau_star", r"\tau^*", RESTS_ON), steps)),
        Quantity(
            _AtTheBest(
                best.kappa,
                trial.best_kappa(is_finite=not best.kappa.is_infinite),
                Label("kappa_star", r"\kappa^*", RESTS_ON),
                steps,
            )
        ),
        problem,
    )


class _AtTheBest(Formula):
    def why_unprovable(self) -> str:
        return "the best kappa is chosen by a numerical survey"


def _error_at(problem: TauProblem, kappa: sympy.Expr, values: object) -> Simulation:
    return TauCurve(problem, kappa).simulation()


@dataclass(frozen=True, repr=False)
class TauStar:
    """The infimum `tau` of τ(κ), and the `kappa` at which it lies."""

    tau: Quantity
    kappa: Quantity
    _problem: TauProblem

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw τ(κ) with its infimum marked, and return the Axes."""
        kappa, tau = float(self.kappa.evalf(6)), float(self.tau.evalf(6))
        is_finite = not self.kappa.expr.is_infinite
        reach = max(2.5 * abs(kappa), 1) if is_finite else 10
        limits = (-reach / 4, reach) if kappa > 0 else (-reach, reach / 4 if kappa else reach)
        ax = Quantity(TauCurve(self._problem)).plot(ax, limits=limits)
        color = ax.lines[-1].get_color()
        ax.axhline(tau, color=color, linestyle=":", linewidth=1)
        if is_finite:
            ax.plot(kappa, tau, "o", color=color)
        return ax

    @printable
    def __repr__(self) -> str:
        return f"{self.tau!r}\n{self.kappa!r}"

    def _repr_latex_(self) -> str:
        lines = showing.lines_of([definition_of(self.tau), definition_of(self.kappa)], CELL)
        return in_notebook(stacked(showing.and_as_read(lines, self._problem.as_read()), CELL))

    def _latex(self, printer: object) -> str:
        return stacked(showing.lines_of([*map(definition_of, (self.tau, self.kappa))], COLUMN))


@cached(64)
def _best(problem: TauProblem) -> _KappaCandidate:
    if not problem.student.has(Z):
        return _at(problem, sympy.S.Zero, "the student is constant, so every kappa is as good")
    if (kappa := perfect_fit(problem)) is not None:
        return _KappaCandidate(kappa, sympy.S.Zero, "here the smoothed student equals the teacher")
    survey = scan.survey(problem)
    candidates = [*_in_valleys(problem, survey), *_at_infinity(problem, survey)]
    if not candidates:
        raise ConvergenceError("tau has no minimum for |kappa| up to 1e7, and no limit was found.")
    # The first candidate wins a tie: finite before infinite, and positive before negative.
    return functools.reduce(_lower, candidates)


def _at(problem: TauProblem, kappa: sympy.Expr, reason: str) -> _KappaCandidate:
    return _KappaCandidate(kappa, TauCurve(problem, kappa).expr, reason)


def _lower(first: _KappaCandidate, second: _KappaCandidate) -> _KappaCandidate:
    gap, error = approximate(second.tau - first.tau, context(ROUGH_BITS))
    if abs(gap) <= 2 * error:
        try:
            gap = sign_of(second.tau - first.tau)
        except UnresolvedZeroError:
            gap = 0
    return second if gap < 0 else first


def _is_symmetric(problem: TauProblem) -> bool:
    """Whether τ(−κ) = τ(κ), as it is when either function is even."""
    return any(
        is_proved_zero(f - f.xreplace({Z: -Z}))
        for f in (problem.student, problem.teacher)
        if approximate((f - f.xreplace({Z: -Z})).xreplace({Z: 1}), context(ROUGH_BITS)).value == 0
    )


def _in_valleys(problem: TauProblem, survey: scan.Scan) -> Iterator[_KappaCandidate]:
    lowest = survey.tau.min() * (1 + scan.MARGIN)
    valleys = [valley for valley in survey.valleys() if survey.lowest_in(valley) <= lowest]
    if _is_symmetric(problem):
        valleys = [valley for valley in valleys if survey.kappa[valley[2]] > 0]
    if len(valleys) > _MOST_VALLEYS:
        raise ConvergenceError(
            f"tau has {len(valleys)} minima within {scan.MARGIN:.0%} of each other, too many to "
            "tell apart. Look at tau(...).plot()."
        )
    for left, _, right in sorted(valleys, key=lambda valley: -survey.kappa[valley[1]]):
        low, high = _bracket(problem, survey, left, right)
        if low < 0 < high and _is_level_at_zero(problem):
            if (dip := _dip_beside_zero(problem, low, high)) is None:
                yield _at(problem, sympy.S.Zero, "the slope of tau is 0 at kappa = 0")
                continue
            low, high = dip
        found = BestKappa.between(problem, low, high)
        if (kappa := stationary_in_closed_form(problem, found)) is not None:
            yield _at(problem, kappa, "the slope of tau is 0 here")
        else:
            reason = f"the zero of the slope of tau between {float(low):.4g} and {float(high):.4g}"
            yield _KappaCandidate(found, Minimum.between(problem, low, high), reason)


def _is_level_at_zero(problem: TauProblem) -> bool:
    return slope_sign(problem, sympy.S.Zero, context(8 * ROUGH_BITS)) == 0


def _dip_beside_zero(
    problem: TauProblem, low: sympy.Rational, high: sympy.Rational
) -> tuple[sympy.Rational, sympy.Rational] | None:
    """The bracket of a minimum too shallow for the survey, if τ falls on leaving κ = 0."""
    near = sympy.Rational(1, 2 ** (16 + detail_bits(sympy.Tuple(problem.student, problem.teacher))))
    ctx = context(ROUGH_BITS + 6 * near.q.bit_length())
    for side, end in ((1, high), (-1, low)):
        start = near * end
        if slope_sign(problem, start, ctx) == -side:
            return (start, end) if side > 0 else (end, start)
    return None


def _bracket(
    problem: TauProblem, survey: scan.Scan, left: int, right: int
) -> tuple[sympy.Rational, sympy.Rational]:
    """Widen the survey's bracket until the true slope confirms each end."""

    def end(start: int, side: int) -> sympy.Rational:
        for steps in _WIDENINGS:
            index = min(max(start + side * steps, 0), len(survey.kappa) - 1)
            kappa = sympy.Rational(f"{survey.kappa[index]:.4g}")
            if slope_sign(problem, kappa, context(ROUGH_BITS)) == side:
                return kappa
        raise ConvergenceError(
            f"A minimum of tau seen near kappa = {survey.kappa[start]:.3g} could not be confirmed."
        )

    return end(left, -1), end(right, 1)


def _at_infinity(problem: TauProblem, survey: scan.Scan) -> Iterator[_KappaCandidate]:
    for side, last in ((1, survey.tau[-1]), (-1, survey.tau[0])):
        if last <= survey.tau.min() * (1 + scan.MARGIN):
            candidate = _at(problem, side * sympy.oo, "tau falls towards its limit")
            limit = float(approximate(candidate.tau, context(ROUGH_BITS)).value)
            if abs(limit - last) > scan.MARGIN * limit + 1e-5 * survey.tau[len(survey.tau) // 2]:
                raise ConvergenceError(
                    "tau is still changing at |kappa| = 1e7, where the search ends. "
                    "Rescale the student."
                )
            yield candidate
