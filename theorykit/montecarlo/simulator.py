"""Descriptions of how a number can be simulated. They hold no theoretical value."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from theorykit import limits
from theorykit.errors import InputError

# Each derivative doubles the calls in a trial, and the rounding error grows a hundredfold.
_DEEPEST_SLOPE = 4


@dataclass(frozen=True)
class Simulator:
    """A random experiment whose mean, or its limit in d, is the number.

    Attributes
    ----------
    trial
        `trial(rng)`, or `trial(rng, d)` if there are sizes. It returns one draw, or a 1-D array
        of independent draws. It must be picklable.
    description
        What is simulated, in words.
    sizes
        The values of d from which the limit is extrapolated.
    order
        The finite-size bias falls like d**-order.
    tolerance
        The relative tolerance of a check, if it needs more than the default. For an approximation
        this is its known error. Past 10%, a check does not agree unless the gap is within 10%.
    atol
        The absolute tolerance for a claim of 0.
    memory
        `memory(d)` is about the bytes that one trial needs. Without sizes, d is 0.
    cost
        `cost(d)` is the relative cost of a trial, d**2 unless given. Cheap sizes get more trials.
    max_trials
        The budget of a check, over all sizes, if the default is too slow or too small.
    pilot
        The number of trials at each size before the first look, if the default is too slow.
    """

    trial: Callable[..., Any]
    description: str = ""
    sizes: tuple[int, ...] | None = None
    order: float = 1
    tolerance: float | None = None
    atol: float | None = None
    memory: Callable[[int], float] | None = None
    cost: Callable[[int], float] | None = None
    max_trials: int | None = None
    pilot: int | None = None


@dataclass(frozen=True)
class Combined:
    """A smooth `function(*means)` of separately simulated numbers."""

    function: Callable[..., Any]
    parts: tuple[Simulation, ...]


@dataclass(frozen=True)
class Slope:
    """A derivative at 0; `at(shift)` is the simulation with the parameter moved by `shift`.

    `scale` is the distance over which the parameter may be expected to matter.
    """

    at: Callable[[float], Simulation]
    scale: float


@dataclass(frozen=True)
class Unreachable:
    """No simulation can reach the number, for this reason."""

    reason: str


@dataclass(frozen=True)
class Indirect(Unreachable):
    """The number is not a mean, but a claim about it implies another that can be simulated.

    `implied(claim)` gives that other claim and its simulation. `reason` says what they are.
    """

    implied: Callable[[float], tuple[float, Simulation]]


Simulation = Simulator | Combined | Slope | Unreachable


def checked_sizes(sizes: Iterable[int]) -> tuple[int, ...]:
    """A user's sizes, distinct and in order."""
    given = list(sizes) if isinstance(sizes, Iterable) and not isinstance(sizes, str) else []
    distinct = {limits.whole_number(size, "Each of sizes", least=1, most=2**53) for size in given}
    if len(distinct) < 2:
        raise InputError(
            f"sizes must hold at least two different sizes, as in [32, 64, 128], not {sizes!r}."
        )
    return tuple(sorted(distinct))


@dataclass(frozen=True)
class Plan:
    """The number is `function(means)`. `slopes` is the order of the finite differences in it."""

    function: Callable[[Sequence[float]], float]
    simulators: tuple[Simulator, ...]
    slopes: int = 0


def plan_of(simulation: Simulation, step: float, depth: int = 0) -> Plan | Unreachable:
    """The plan, with derivatives as central differences over `step` times their scale."""
    if isinstance(simulation, Unreachable):
        return simulation
    if isinstance(simulation, Simulator):
        return Plan(lambda means: means[0], (simulation,))
    if isinstance(simulation, Combined):
        parts = simulation.parts
        join = functools.partial(_combination, simulation.function)
    elif depth == _DEEPEST_SLOPE:
        return Unreachable(f"a derivative of an order above {_DEEPEST_SLOPE} is lost in noise")
    else:
        shift, depth = step * simulation.scale, depth + 1
        try:
            parts = _same_scale([simulation.at(side * shift) for side in (0, 1, -1)])
        except InputError:
            return Unreachable("the parameter cannot be moved to both sides of its value")
        join = functools.partial(_difference, shift)
    plans = []
    for part in parts:
        if isinstance(plan := plan_of(part, step, depth), Unreachable):
            return plan
        plans.append(plan)
    return join(plans)


def _combination(function: Callable[..., Any], plans: Sequence[Plan]) -> Plan | Unreachable:
    def value(means: Sequence[float]) -> float:
        rest = iter(means)
        return function(*[plan.function([next(rest) for _ in plan.simulators]) for plan in plans])

    simulators = tuple(simulator for plan in plans for simulator in plan.simulators)
    return Plan(value, simulators, max((plan.slopes for plan in plans), default=0))


def _same_scale(simulations: list[Simulation]) -> tuple[Simulation, ...]:
    """An inner derivative takes the same step at each shift, so that its errors cancel."""
    centre = simulations[0]
    if not isinstance(centre, Slope):
        return tuple(simulations)
    return tuple(Slope(s.at, centre.scale) if isinstance(s, Slope) else s for s in simulations)


def _difference(shift: float, plans: Sequence[Plan]) -> Plan | Unreachable:
    """The derivative by the chain rule. The derivative of each mean is simulated separately."""
    centre, above, below = plans
    if len({tuple(s.sizes for s in plan.simulators) for plan in plans}) > 1:
        return Unreachable("the simulation changes its form when the parameter is moved")
    count = len(centre.simulators)
    slopes = tuple(
        dataclasses.replace(middle, trial=_Difference(up.trial, down.trial, shift))
        for middle, up, down in zip(*(plan.simulators for plan in plans), strict=True)
    )

    def value(means: Sequence[float]) -> float:
        levels, moves = np.array(means[:count]), shift * np.array(means[count:])
        rise = above.function([*levels + moves]) - below.function([*levels - moves])
        return rise / (2 * shift)

    return Plan(value, centre.simulators + slopes, centre.slopes + 1)


@dataclass(frozen=True)
class _Difference:
    """A central difference of two trials on the same random numbers."""

    above: Callable[..., Any]
    below: Callable[..., Any]
    shift: float

    def __call__(self, rng: np.random.Generator, *size: int) -> Any:
        seed = rng.integers(2**63)
        up, down = (trial(np.random.default_rng(seed), *size) for trial in (self.above, self.below))
        return np.subtract(up, down, dtype=float) / (2 * self.shift)
