"""A value and a hitting time of a differential equation, each with real runs of SGD.

The runs fit noiseless linear labels with the step 1/d, from the squared error 1.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from theorykit.equations.ode import ode
from theorykit.quantity.core import Quantity

_SIZES = (64, 128, 256)


def _squared_errors(rng: np.random.Generator, d: int) -> Iterator[float]:
    """After each step."""
    miss = np.full(d, d**-0.5)
    while True:
        x = rng.standard_normal(d)
        miss -= (x @ miss) * x / d
        yield float(miss @ miss)


def _error_after_d_steps(rng: np.random.Generator, d: int) -> float:
    return next(itertools.islice(_squared_errors(rng, d), d - 1, None))


def _time_to_halve(rng: np.random.Generator, d: int) -> float:
    return next(n for n, error in enumerate(_squared_errors(rng, d), start=1) if error <= 0.5) / d


def cases() -> Iterator[tuple[str, Quantity]]:
    flow = ode({"r": "(eta^2 - 2*eta)*E[r*g^2, g]"}, start={"r": 1}, eta=1)
    yield "error at t = 1", Quantity(flow.at(1)["r"], trial=_error_after_d_steps, sizes=_SIZES)
    yield (
        "time to halve",
        Quantity(flow.hitting_time("r = 1/2"), trial=_time_to_halve, sizes=_SIZES),
    )
