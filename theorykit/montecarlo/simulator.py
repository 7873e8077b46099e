"""Descriptions of how a number can be simulated. They hold no theoretical value."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from theorykit import limits
from theorykit.errors import InputError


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
