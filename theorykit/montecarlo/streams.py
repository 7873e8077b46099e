"""The draws of one Simulator: a reproducible stream for each size, and the mean or limit."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from theorykit.errors import InputError
from theorykit.montecarlo.extrapolation import Fit, extrapolate
from theorykit.montecarlo.running import Block
from theorykit.montecarlo.sample import LEAST_FOR_TAIL, Floats, Sample
from theorykit.montecarlo.simulator import Simulator

# A block is this share of the calls before it, so there are few generators but enough tasks.
_BLOCK_SHARE = 1 / 64
_HELD_DRAWS = 2**15
# Draws that are all alike may hide an event of a probability up to about this over their number.
_UNSEEN = 10
# So many batches are enough to show if their variance is a few times that of independent draws.
_LEAST_BATCHES, _CORRELATED = 12, 1.2
# The skewness of an exponential draw.
_SKEWED = 2

_MEAN_PILOT, _LIMIT_PILOT = 256, 32
_MEAN_BUDGET, _LIMIT_BUDGET = 4_000_000, 400_000


class _Tally:
    """A Sample that is extended in large pieces, which is far cheaper than block by block."""

    def __init__(self) -> None:
        self.count = 0
        self._sample = Sample()
        self._held: list[Floats] = []

    def add(self, draws: Floats) -> None:
        self._held.append(draws)
        self.count += len(draws)
        if self.count - self._sample.count >= _HELD_DRAWS:
            self.sample()

    def sample(self) -> Sample:
        if self._held:
            self._sample, self._held = self._sample.extended(np.concatenate(self._held)), []
        return self._sample


class Stream:
    """The draws of a trial at one size. They depend on the seed, not on when they are asked."""

    def __init__(self, simulator: Simulator, size: int | None, seed: tuple[int, ...]) -> None:
        self.trial, self.size = simulator.trial, size
        self.cost = 1.0 if size is None else simulator.cost(size) if simulator.cost else size**2
        self.flaw = ""
        self.batch = 0
        self._seed = int(np.random.SeedSequence([*seed, size or 0]).generate_state(1, np.uint64)[0])
        self._calls = 0
        self._draws, self._batch_means = _Tally(), _Tally()

    @property
    def count(self) -> int:
        return self._draws.count

    @property
    def is_correlated(self) -> bool:
        """Whether the batches' means scatter more than independent draws would make them."""
        from scipy.special import chdtrc

        batches = self._batch_means.count
        if batches < 2 or batches * self.batch != self.count or self._draws.sample().is_constant:
            return False
        excess = (self._batch_means.sample().stderr / self._draws.sample().stderr) ** 2
        return excess > _CORRELATED and chdtrc(batches - 1, excess * (batches - 1)) < 1e-3

    @property
    def sample(self) -> Sample:
        """The independent draws; if those of a batch are not, each batch counts as one."""
        return (self._batch_means if self.is_correlated else self._draws).sample()

    @property
    def error(self) -> float:
        """The standard error, or for draws that are all alike, what a rare event could add."""
        sample = self.sample
        return _UNSEEN * abs(sample.mean) / sample.count if sample.is_constant else sample.stderr

    def blocks(self, draws: int, *, exactly: bool) -> Iterator[Block]:
        """The next blocks, with at least so many draws; with `exactly`, the last is cut short."""
        batch = self.batch or 1
        end = self._calls + math.ceil(draws / batch)
        while self._calls < end:
            calls = max(1, min(int(self._calls * _BLOCK_SHARE), _HELD_DRAWS // batch))
            calls = min(calls, end - self._calls) if exactly else calls
            yield Block(self.trial, self._seed + self._calls, calls, self.size)
            self._calls += calls

    def take(self, block: Block, results: list[Any]) -> None:
        """Keep the results of a block."""
        draws = _as_draws(results)
        if draws is None:
            index = next(i for i, result in enumerate(results) if _as_draws([result]) is None)
            shape = getattr(results[index], "shape", None)
            got = f"an array of shape {shape}" if shape else repr(results[index])[:60]
            raise InputError(
                f"The trial must return a real number, or a 1-D array of independent draws, but "
                f"it returned {got}. {block.recipe(index)}"
            )
        if not np.isfinite(draws).all():
            index = next(i for i, x in enumerate(results) if not np.isfinite(np.float64(x)).all())
            value = "NaN" if np.isnan(np.float64(results[index])).any() else "an infinite value"
            self.flaw = f"the trial returned {value}. {block.recipe(index)}"
        self.batch = self.batch or len(draws) // block.calls
        self._draws.add(draws)
        if self.batch > 1 and len(draws) == self.batch * block.calls and not self.flaw:
            self._batch_means.add(draws.reshape(block.calls, -1).sum(axis=1) / self.batch)


def _as_draws(results: list[Any]) -> Floats | None:
    """The results as one array of floats, or None if they are anything else."""
    try:
        draws = np.array(results)
        if draws.dtype.kind == "O":
            draws = np.array([float(result) for result in results])
    except (TypeError, ValueError):
        if len(results) == 1:
            return None
        batches = [batch for result in results if (batch := _as_draws([result])) is not None]
        return np.concatenate(batches) if len(batches) == len(results) else None
    is_valid = draws.dtype.kind in "biuf" and draws.ndim <= 2 and draws.size > 0
    return draws.astype(float, copy=False).ravel() if is_valid else None


class Part:
    """A Simulator at work."""

    def __init__(self, simulator: Simulator, seed: tuple[int, ...]) -> None:
        self.simulator, self.sizes = simulator, simulator.sizes or ()
        self.streams = [Stream(simulator, size, seed) for size in simulator.sizes or [None]]
        self.budget = simulator.max_trials or (_LIMIT_BUDGET if self.sizes else _MEAN_BUDGET)

    def pilot(self, stream: Stream) -> int:
        """The draws that a stream needs before the first look."""
        least = self.simulator.pilot or (_LIMIT_PILOT if self.sizes else _MEAN_PILOT)
        least = max(least, _LEAST_BATCHES * stream.batch if stream.batch > 1 else 2)
        return min(least, self.budget // len(self.streams))

    @property
    def room(self) -> int:
        """The draws left in the budget."""
        return max(self.budget - sum(stream.count for stream in self.streams), 0)

    @property
    def may_hide_tail(self) -> bool:
        """Whether the draws are too few to show the rare large values that would close a gap.

        The trials of a limit are dear, and are suspected only if skewed. A Simulator that sets
        its own pilot vouches for its tails.
        """
        return not self.simulator.pilot and any(
            stream.count < LEAST_FOR_TAIL
            and (not self.sizes or abs(stream.sample.skewness) * stream.count**0.5 > _SKEWED)
            for stream in self.streams
        )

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
