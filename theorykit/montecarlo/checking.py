"""`tk.check`: its options, and the run from a claim and a simulation to a verdict."""

from __future__ import annotations

import dataclasses
import inspect
import math
from collections.abc import Callable, Iterable
from typing import Any

import sympy

from theorykit import limits
from theorykit.errors import InputError, suggestion
from theorykit.montecarlo.experiment import Experiment
from theorykit.montecarlo.progress import progress_bar
from theorykit.montecarlo.running import Workers, interruption, root_seed
from theorykit.montecarlo.simulator import (
    Indirect,
    Plan,
    Simulation,
    Simulator,
    Unreachable,
    checked_sizes,
    plan_of,
)
from theorykit.montecarlo.stopping import Judge, sentence
from theorykit.montecarlo.verdict import Verdict, percent
from theorykit.numerics.evaluate import evalf
from theorykit.numerics.precision import FLOAT_DIGITS
from theorykit.reading.numbers import exact, nonnegative

_MEAN_TOLERANCE, _LIMIT_TOLERANCE = 0.01, 0.05
_WIDEST_DEFAULT = 0.1
# The step of a finite difference, as a share of the parameter's scale.
_STEP = 1 / 64
# A second, longer step measures the bias of the first. Their ratio is not a whole number, since a
# periodic function could then give both the same wrong slope.
_COARSE_STEP = 2.13 * _STEP
_SMALLEST, _LARGEST = 1e-290, 1e290


def check(
    claim: object,
    trial: Callable[..., Any],
    *,
    sizes: Iterable[int] | None = None,
    order: float = 1,
    tolerance: float | None = None,
    atol: float | None = None,
    max_trials: int | None = None,
    rng: object = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Verdict:
    """Test the claim that a random trial has a given mean, or a given limit as its size d grows.

    Trials are added until the confidence interval lies inside claim ± tolerance ("agrees") or
    wholly outside it ("disagrees"), or until the budget is spent ("inconclusive").

    Parameters
    ----------
    claim : number, str, SymPy expression or Quantity
        The value that theory predicts.
    trial : callable
        ``trial(rng)``, or ``trial(rng, d)`` if there are sizes. It draws from the NumPy Generator
        `rng` alone, and returns a number or a 1-D array of independent draws.
    sizes : sequence of int, optional
        The values of d from which the limit is extrapolated. Three or more let the fit be tested.
    order : float
        The finite-size bias falls like ``d**-order``.
    tolerance : float, optional
        The relative gap that counts as agreement: by default 0.01 for a mean, 0.05 for a limit.
    atol : float, optional
        An absolute gap that counts as agreement. For a claim of exactly 0 the default is
        `tolerance` times the root mean square of a draw.
    max_trials : int, optional
        The budget in draws: by default 4,000,000 for a mean and 400,000 for a limit.
    rng : int or numpy.random.Generator, optional
        The same `rng` gives the same verdict for any number of workers.
    n_jobs : int, optional
        The number of joblib workers, or -1 for one a core. Each uses one BLAS thread.
    progress : bool, optional
        Whether to show a progress bar. By default a long run does, in a terminal or notebook.

    Raises
    ------
    InputError
        If the trial raises. The message has the size and seed that repeat the failure.
    KeyboardInterrupt
        On Ctrl-C. Its attribute ``partial`` is the Verdict on the trials so far.

    Examples
    --------
    >>> def second_moment(rng, d):
    ...     x = rng.standard_normal((d, d))
    ...     return np.sum((x @ x.T / d) ** 2) / d
    >>> tk.check(2, second_moment, sizes=[16, 32, 64], rng=0).status
    'agrees'
    >>> tk.check("sqrt(3)", second_moment, sizes=[16, 32, 64], rng=0).status
    'disagrees'
    """
    _require_trial(trial, has_sizes=sizes is not None)
    simulator = Simulator(trial, sizes=None if sizes is None else checked_sizes(sizes), order=order)
    return check_simulation(
        claim,
        simulator,
        tolerance=tolerance,
        atol=atol,
        max_trials=max_trials,
        rng=rng,
        n_jobs=n_jobs,
        progress=progress,
    )


def check_simulation(
    claim: object,
    simulation: Simulation,
    *,
    sizes: Iterable[int] | None = None,
    order: float | None = None,
    tolerance: float | None = None,
    atol: float | None = None,
    max_trials: int | None = None,
    rng: object = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **unknown: object,
) -> Verdict:
    """`check` for any Simulation. An option that is given overrides the Simulators' own."""
    if unknown:
        known = list(inspect.signature(check).parameters)[2:]
        raise InputError(
            f"{', '.join(unknown)} is not an option of a check. They are {', '.join(known)}."
            + suggestion(next(iter(unknown)), known)
        )
    value, workers, seed = _claimed(claim), Workers(n_jobs), root_seed(rng)
    remark = ""
    if isinstance(simulation, Indirect):
        remark = sentence(simulation.reason) + " "
        implied, simulation = simulation.implied(float(value))
        value = _claimed(implied)
    if atol is not None:
        atol = _number(atol, "atol", allow_zero=True)
    if tolerance is not None:
        tolerance = _number(tolerance, "tolerance", allow_zero=bool(atol))
        if tolerance >= 1:
            raise InputError("tolerance is a share and must be below 1. For 5%, give 0.05.")
    plan = plan_of(simulation, _STEP)
    known_error = 0.0
    if tolerance is None:
        simulators = plan.simulators if isinstance(plan, Plan) else ()
        known_error = max(map(_default_tolerance, simulators), default=_MEAN_TOLERANCE)
        tolerance = min(known_error, _WIDEST_DEFAULT)
    if not (value.is_zero or _SMALLEST < abs(value) < _LARGEST):
        plan = Unreachable(f"the claim, {value.evalf(6)!s}, is beyond a simulation in float64")
    coarse = plan_of(simulation, _COARSE_STEP) if isinstance(plan, Plan) and plan.slopes else None
    if isinstance(coarse, Unreachable):
        plan, coarse = coarse, None
    if isinstance(plan, Unreachable):
        reason = remark + sentence(plan.reason)
        return Verdict("inconclusive", float(value), tolerance, reason, atol or 0.0)

    options = None if sizes is None else checked_sizes(sizes), order, max_trials
    experiment = Experiment(
        _with_options(plan, *options), coarse and _with_options(coarse, *options), seed, workers
    )
    judge = Judge(experiment, float(value), tolerance, atol)
    try:
        with progress_bar(progress, "trials") as bar:
            verdict = judge.decide(bar, may_give_up=max_trials is None)
        verdict = _allowing_for(known_error, verdict)
        return dataclasses.replace(verdict, reason=remark + verdict.reason)
    except KeyboardInterrupt:
        partial = judge.look(experiment.read())
        raise interruption(f"So far, {partial}", partial) from None


def _allowing_for(known_error: float, verdict: Verdict) -> Verdict:
    """A gap beyond the tolerance does not refute an approximation known to be that rough."""
    low, high = verdict.interval
    reach = known_error * max(abs(verdict.claim), abs(verdict.estimate))
    is_explained = low - reach <= verdict.claim <= high + reach
    if verdict or known_error <= verdict.tolerance or not is_explained or not verdict.claim:
        return verdict
    gap = verdict.estimate / verdict.claim - 1
    reason = (
        f"The simulation is {percent(abs(gap))} {'above' if gap > 0 else 'below'} the claim. This "
        f"approximation can be off by {percent(known_error)}, so such a gap neither confirms nor "
        "refutes it."
    )
    return dataclasses.replace(verdict, status="inconclusive", reason=reason)


def _default_tolerance(simulator: Simulator) -> float:
    return simulator.tolerance or (_LIMIT_TOLERANCE if simulator.sizes else _MEAN_TOLERANCE)


def _claimed(claim: object) -> sympy.Expr:
    """The claim as a SymPy number, which unlike a float cannot underflow to 0."""
    if isinstance(claim, float) and math.isfinite(claim):
        return sympy.Float(claim)
    value = claim if isinstance(claim, sympy.Float) else exact(claim, "claim")
    value = value if value.is_Number else evalf(value, FLOAT_DIGITS)
    if not value.is_extended_real:
        raise InputError(f"claim must be real, not {value}. Check its two parts in turn.")
    return value


def _number(value: object, name: str, *, allow_zero: bool = False) -> float:
    number = nonnegative(value, name, allow_zero=allow_zero)
    if number.free_symbols:
        raise InputError(f"{name} must be a number, not {value!r}.")
    return float(number)


def _require_trial(trial: Callable[..., Any], *, has_sizes: bool) -> None:
    call = "trial(rng, d), since there are sizes" if has_sizes else "trial(rng), unless given sizes"
    try:
        inspect.signature(trial).bind(*[None] * (1 + has_sizes))
    except TypeError:
        raise InputError(f"trial must be a function that can be called as {call}.") from None
    except ValueError:
        return  # A compiled function may have no signature.


def _with_options(
    plan: Plan, sizes: tuple[int, ...] | None, order: float | None, max_trials: int | None
) -> Plan:
    if sizes and not any(simulator.sizes for simulator in plan.simulators):
        raise InputError("sizes has no meaning here: the quantity is a mean, not a limit in d.")
    if max_trials is not None:
        least = 2 * sum(len(sizes or s.sizes or [0]) for s in plan.simulators)
        total = limits.whole_number(max_trials, "max_trials", least=least)
        max_trials = total // max(len(plan.simulators), 1)

    def adjusted(simulator: Simulator) -> Simulator:
        power = _number(simulator.order if order is None else order, "order")
        if not 0.01 <= power <= 10:
            raise InputError(f"order must lie between 0.01 and 10, not {power:g}.")
        return dataclasses.replace(
            simulator,
            sizes=None if simulator.sizes is None else sizes or checked_sizes(simulator.sizes),
            order=power,
            max_trials=max_trials or simulator.max_trials,
        )

    return dataclasses.replace(plan, simulators=tuple(map(adjusted, plan.simulators)))
