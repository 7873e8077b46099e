"""A user's trial, with the values of the parameters that it names."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy

from theorykit.errors import InputError
from theorykit.montecarlo.simulator import Simulation, Simulator, Unreachable, checked_sizes


def simulator_of(
    trial: Callable[..., Any], sizes: Sequence[int] | None, order: float, description: str
) -> Simulator:
    """The simulator of a user's options, before its trial has any values."""
    if not callable(trial):
        raise InputError("trial must be a function, called as trial(rng).")
    return Simulator(trial, description, None if sizes is None else checked_sizes(sizes), order)


def as_trial_number(value: sympy.Expr) -> float:
    """A whole number stays one, since a trial may use it as a count."""
    return int(value) if value.is_Integer and abs(value) < 2**53 else float(value)


def at_values(
    simulator: Simulator,
    values: Mapping[str, Any],
    convert: Callable[[Any], object] = as_trial_number,
) -> Simulation:
    """The simulator whose trial gets, as keywords, those of the `values` that it names."""
    accepted = list(inspect.signature(simulator.trial).parameters.values())
    named = {p.name for p in accepted[1 if simulator.sizes is None else 2 :]}
    takes_all = any(p.kind is p.VAR_KEYWORD for p in accepted)
    given = {name: x for name, x in values.items() if takes_all or name in named}
    for name, value in given.items():
        if isinstance(value, sympy.Expr) and (value.is_infinite or value.free_symbols):
            return Unreachable(f"a simulation cannot be run at {name} = {value}")
    keywords = {name: convert(x) for name, x in given.items()}
    return dataclasses.replace(simulator, trial=functools.partial(simulator.trial, **keywords))
