"""The draws of one Simulator: a reproducible stream for each size, and the mean or limit."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from theorykit.errors import InputError
from theorykit.montecarlo.extrapolation import Fit, extrapolate
from theorykit.montecarlo.running import Block
from theorykit.montecarlo.sample import Floats, Sample
from theorykit.montecarlo.simulator import Simulator

# A block is this share of the calls before it, so there are few generators but enough tasks.
_BLOCK_SHARE = 1 / 64
_HELD_DRAWS = 2**15
# Draws that are all alike may hide an event of a probability up to about this over their number.
_UNSEEN = 10

_MEAN_PILOT, _LIMIT_PILOT = 256, 32
_MEAN_BUDGET, _LIMIT_BUDGET = 4_000_000, 200_000


class Stream:
    """The draws of a trial at one size. They depend on the seed, not on when they are asked."""

    def __init__(self, simulator: Simulator, size: int | None, seed: tuple[int, ...]) -> None:
        self.trial, self.size = simulator.trial, size
        self.cost = 1.0 if size is None else simulator.cost(size) if simulator.cost else size**2
        self.flaw = ""
        self._seed = int(np.random.SeedSequence([*seed, size or 0]).generate_state(1, np.uint64)[0])
        self._calls, self._batch = 0, 0
        self._sample = Sample()
        self._held: list[Floats] = []
        self._held_count = 0

    @property
    def count(self) -> int:
        return self._sample.count + self._held_count

    @property
    def sample(self) -> Sample:
        if self._held:
            held, self._held, self._held_count = self._held, [], 0
            self._sample = self._sample.extended(np.concatenate(held))
        return self._sample

    @property
    def error(self) -> float:
        """The standard error, or for draws that are all alike, what a rare event could add."""
        sample = self.sample
        return _UNSEEN * abs(sample.mean) / sample.count if sample.is_constant else sample.stderr

    def blocks(self, draws: int, *, exactly: bool) -> Iterator[Block]:
        """The next blocks, with at least so many draws; with `exactly`, the last is cut short."""
        batch = self._batch or 1
        end = self._calls + math.ceil(draws / batch)
        while self._calls < end:
            calls = max(1, min(int(self._calls * _BLOCK_SHARE), _HELD_DRAWS // batch))
            calls = min(calls, end - self._calls) if exactly else calls
            yield Block(self.trial, self._seed + self._calls, calls, self.size)
            self._calls += calls

    def take(self, block: Block, results: list[Any]) -> int:
        """Keep the results of a block, and return the number of draws in them."""
        draws = _as_draws(results)
        if draws is None:
            index = next(i for i, result in enumerate(results) if _as_draws([result]) is None)
            shape = getattr(results[index], "shape", None)
            got = f"an array of shape {shape}" if shape else repr(results[index])[:60]
            raise InputError(
                f"The trial must return a real number, or a 1-D array of independent draws, but "
                f"it returned {got}. {block.recipe(index)}"
            )
        if not self.flaw and not np.isfinite(draws).all():
            index = next(i for i, result in enumerate(results) if not np.isfinite(result).all())
            value = "NaN" if np.isnan(results[index]).any() else "an infinite value"
            self.flaw = f"the trial returned {value}. {block.recipe(index)}"
        self._batch = self._batch or math.ceil(len(draws) / block.calls)
        self._held.append(draws)
        self._held_count += len(draws)
        if self._held_count >= _HELD_DRAWS:
            _ = self.sample
        return len(draws)


def _as_draws(results: list[Any]) -> Floats | None:
    try:
        draws = np.array(results)
    except ValueError:  # Batches of unequal lengths.
        batches = [_as_draws([result]) for result in results] if len(results) > 1 else [None]
        return None if any(b is None for b in batches) else np.concatenate(batches)  # type: ignore[arg-type]
    if draws.dtype.kind == "O" and all(hasattr(draw, "__float__") for draw in draws.flat):
        draws = draws.astype(float)
    is_valid = draws.dtype.kind in "biuf" and draws.ndim <= 2 and draws.size > 0
    return draws.astype(float, copy=False).ravel() if is_valid else None


class Part:
    """A Simulator at work."""

    def __init__(self, simulator: Simulator, seed: tuple[int, ...]) -> None:
        self.simulator, self.sizes = simulator, simulator.sizes or ()
        self.streams = [Stream(simulator, size, seed) for size in simulator.sizes or [None]]
        self.budget = simulator.max_trials or (_LIMIT_BUDGET if self.sizes else _MEAN_BUDGET)
        pilot = simulator.pilot or (_LIMIT_PILOT if self.sizes else _MEAN_PILOT)
        self.pilot = max(2, min(pilot, self.budget // len(self.streams)))

    @property
    def room(self) -> int:
        """The draws left in the budget."""
        return max(self.budget - sum(stream.count for stream in self.streams), 0)

    def points(self) -> tuple[Floats, Floats]:
        """The mean at each size, and its error."""
        means, errors = np.array([(s.sample.mean, s.error) for s in self.streams]).T
        return means, errors

    def fit(self) -> Fit:
        """The mean, or its limit."""
        means, errors = self.points()
        if self.sizes and errors.any():
            return extrapolate(self.sizes, self.simulator.order, means, errors)
        return Fit(float(means[-1]), np.eye(len(means))[-1], float(errors[-1]))
