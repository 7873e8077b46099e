"""A simulation under way: what its draws say so far, and where more would help most.

Nothing here knows the claim.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from theorykit.errors import InputError
from theorykit.montecarlo.estimate import LEAST_FOR_TAIL, Fit, Floats, Sample, extrapolate
from theorykit.montecarlo.progress import Progress
from theorykit.montecarlo.running import Block, Workers, projected_memory
from theorykit.montecarlo.simulator import Plan, Simulator

# Each block has this share of the calls made so far. Larger blocks need fewer generators, and
# smaller ones keep more workers busy.
_BLOCK_SHARE = 1 / 64
_HELD_DRAWS = 2**15
# If n draws are all equal, an event of probability up to about _UNSEEN / n may have been missed.
_UNSEEN = 10
# A batch is the array that one call returns. With 12 batches, we can detect that their means vary
# a few times more than those of independent draws. A ratio below 1.2 is ignored.
_LEAST_BATCHES, _CORRELATED = 12, 1.2
# The skewness of an exponential draw.
_SKEWED = 2

_MEAN_PILOT, _LIMIT_PILOT = 256, 32
_MEAN_BUDGET, _LIMIT_BUDGET = 4_000_000, 400_000
_LEAST_FREEDOM = 30
# This share of the effort is spread evenly, so that a fit is tested at every size.
_EVEN_SHARE = 0.2
# A function of means is probed at these multiples of each mean's standard error.
_PROBES = np.linspace(-4, 4, 13)
_ROUNDING = 1e-9


class _Tally:
    """A Sample with a buffer, since adding many draws at once is far cheaper than a few."""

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
    """The draws of a trial at one size. They depend only on the seed and their position."""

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


class SimulatedPart:
    """A Simulator with its draws so far, at each size."""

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

        The trials of a limit are expensive, so more are asked for only if they are skewed. A
        Simulator that sets its own pilot is trusted to have light tails.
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


@dataclass(frozen=True)
class Reading:
    """An estimate, with all that its interval needs.

    `allowance` is a systematic error, added to both ends. `doubt` says why no interval can be
    trusted yet. `weights` are the derivatives of the estimate in each stream's mean. `noise` is
    the part of `stderr` that more trials remove.
    """

    estimate: float
    stderr: float = math.nan
    allowance: float = 0.0
    freedom: float = math.inf
    skewness: float = 0.0
    doubt: str = ""
    fits: tuple[Fit, ...] = ()
    weights: tuple[float, ...] = ()
    noise: float = math.nan

    @property
    def systematic(self) -> float:
        """The error that no number of trials at these sizes, or with this step, would remove."""
        return self.allowance + self.stderr - self.noise

    def interval(self, miss: float) -> tuple[float, float]:
        """Student's interval, which misses with probability `miss` on each side.

        The side of the longer tail is stretched by the first Edgeworth term.
        """
        from scipy.special import stdtrit

        t = -float(stdtrit(min(self.freedom, 1e9), miss))
        stretch = self.skewness * (2 * t * t + 1) / 6
        down, up = (self.stderr * (t + max(s * stretch, 0)) + self.allowance for s in (-1, 1))
        return self.estimate - down, self.estimate + up


class Experiment:
    """The draws for a plan.

    `coarse` is the same plan with a longer step in its finite differences. It runs on the same
    random numbers, and the gap between the two is allowed for as the bias of the step.
    """

    def __init__(self, plan: Plan, coarse: Plan | None, seed: int, workers: Workers) -> None:
        self.parts = [
            SimulatedPart(simulator, (seed, i)) for i, simulator in enumerate(plan.simulators)
        ]
        self.streams = [stream for part in self.parts for stream in part.streams]
        self._function, self._workers = plan.function, workers
        self._twin: Experiment | None = Experiment(coarse, None, seed, workers) if coarse else None

    @property
    def trials(self) -> int:
        return sum(stream.count for stream in self.streams)

    @property
    def budget(self) -> int:
        return sum(part.budget for part in self.parts)

    def start(self, bar: Progress) -> None:
        """Refuse sizes that cannot fit, then run the pilot."""
        for part in self.parts:
            if not self._workers.are_remote:
                size = max(part.sizes, default=0)
                what = f"one trial at size {size:,}" if size else "one trial"
                self._workers.make_room(_memory(part.simulator, size), what)
        # The first call shows how many draws a call gives.
        self._draw([1] * len(self.streams), bar)
        self._draw([part.pilot(s) - s.count for part in self.parts for s in part.streams], bar)

    def grow(self, reading: Reading, factor: float, bar: Progress) -> bool:
        """Raise the effort by about `factor`, where it helps most. False if the budget is spent."""
        parts = [part for part in self.parts for _ in part.streams]
        counts, costs = np.array([(s.count, s.cost) for s in self.streams]).T
        # For a given cost, the variance is least with effort in proportion to these (Neyman).
        errors = np.array([stream.error for stream in self.streams])
        shares = np.abs(reading.weights or 0) * errors * np.sqrt(counts * costs)
        shares = shares / shares.sum() if shares.sum() > 0 else np.full(len(parts), 1 / len(parts))
        matters = np.array([shares[[p is part for p in parts]].sum() > 1e-6 for part in parts])
        shares = (shares + _EVEN_SHARE * matters / matters.sum()) * [p.room > 0 for p in parts]
        if shares.sum() < _EVEN_SHARE:
            return False
        effort = factor * (counts @ (costs * (shares > 0)))
        wanted = np.maximum(effort * shares / shares.sum() / costs - counts, 0)
        for part in self.parts:
            own = [p is part for p in parts]
            if wanted[own].sum() > part.room:
                running = np.round(np.cumsum(wanted[own]) * part.room / wanted[own].sum())
                wanted[own] = np.diff(running, prepend=0)
        self._draw(np.ceil(wanted).astype(int).tolist(), bar)
        return True

    def _draw(self, draws: Sequence[int], bar: Progress) -> None:
        work: list[tuple[float, Stream, Block]] = []
        for experiment in filter(None, (self, self._twin)):
            wanted = iter(draws)
            for part in experiment.parts:
                counts = [max(next(wanted), 0) for _ in part.streams]
                is_last = 1.1 * sum(counts) + part.budget / 32 > part.room
                for stream, count in zip(part.streams, counts, strict=True):
                    blocks = list(stream.blocks(count, exactly=is_last))
                    work += [(i / len(blocks), stream, block) for i, block in enumerate(blocks)]
        # Every size advances at the same pace, so an interrupted run is still balanced.
        work.sort(key=lambda item: item[0])
        bar.start_round(sum(_effort(stream, block) for _, stream, block in work))
        for index, results in enumerate(self._workers.run([block for _, _, block in work])):
            _, stream, block = work[index]
            stream.take(block, results)
            bar.advance(block.calls * stream.batch, _effort(stream, block))
            if stream.flaw:
                return

    @property
    def flaw(self) -> str:
        """Why the draws are of no use, if they are not."""
        own = next((stream.flaw for stream in self.streams if stream.flaw), "")
        return own or (self._twin.flaw if self._twin else "")

    def read(self) -> Reading:
        """The estimate so far, by the delta method over the independent streams."""
        if self.flaw or any(stream.count < 2 for stream in self.streams):
            return Reading(math.nan, doubt=self.flaw or "too few trials have run")
        fits = tuple(part.fit() for part in self.parts)
        estimate, slopes, is_smooth = _linearize(self._function, fits)
        pairs = list(zip(slopes, fits, strict=True))
        weights = tuple(slope * weight for slope, fit in pairs for weight in fit.weights.tolist())
        stderr = math.hypot(*(slope * fit.stderr for slope, fit in pairs))
        if not (is_smooth and math.isfinite(estimate + stderr)):
            doubt = "the formula has a pole or no value within the noise of its simulated parts"
            return Reading(estimate, doubt=doubt, fits=fits)
        allowance = sum(abs(slope) * fit.misfit for slope, fit in pairs) + self.step_bias(estimate)
        shares = [
            (weight * stream.error / stderr, stream.sample)
            for weight, stream in zip(weights, self.streams, strict=True)
            if weight and stream.error
        ]
        # Welch and Satterthwaite's degrees of freedom.
        unsteadiness = sum(share**4 / sample.freedom for share, sample in shares)
        freedom = 1 / unsteadiness if unsteadiness else math.inf
        skewness = sum(share**3 * sample.skewness for share, sample in shares)
        tail = min((s.tail_index for share, s in shares if abs(share) > 0.01), default=math.inf)
        doubt = ""
        if tail < 2:
            doubt = (
                f"the draws have heavy tails (index {tail:.2g}), so their variance may be "
                "infinite; average a bounded function of them instead"
            )
        elif freedom < _LEAST_FREEDOM:
            doubt = (
                "the error bar rests on a handful of draws: too few trials, a rare event or "
                "heavy tails; raise max_trials, or draw the large values more often and weight them"
            )
        noise = stderr * math.hypot(*(share for share, _ in shares))
        return Reading(estimate, stderr, allowance, freedom, skewness, doubt, fits, weights, noise)

    def step_bias(self, estimate: float) -> float:
        """How far the estimate moves with the coarser step; 0 if it holds no derivative."""
        gap = abs(self._twin.read().estimate - estimate) if self._twin else 0.0
        return gap if math.isfinite(gap) else 0.0

    def parts_that_matter(self, reading: Reading) -> list[SimulatedPart]:
        """The parts whose mean the estimate depends on. In a derivative, some cancel."""
        limits = np.array([fit.limit for fit in reading.fits])
        step = np.abs(limits).max(initial=0) or 1.0
        moves = np.array(
            [
                abs(_value(self._function, limits + step * direction) - reading.estimate)
                for direction in np.eye(len(limits))
            ]
        )
        is_idle = moves < _ROUNDING * min(step, moves.max(initial=0))
        return [part for part, idle in zip(self.parts, is_idle, strict=True) if not idle]

    def zero_margin(self, reading: Reading, tolerance: float) -> float:
        """How far the estimate moves when each part moves by what counts as 0 for it.

        That is its Simulator's `atol`, or else `tolerance` times the size of a typical draw.
        """
        limits = np.array([fit.limit for fit in reading.fits])
        moves = []
        for part, direction in zip(self.parts, np.eye(len(limits)), strict=True):
            sample = part.streams[0].sample
            step = part.simulator.atol or tolerance * math.hypot(sample.mean, sample.spread)
            moves.append(_value(self._function, limits + step * direction) - reading.estimate)
        return math.hypot(*moves)


def _effort(stream: Stream, block: Block) -> float:
    return block.calls * stream.cost


def _memory(simulator: Simulator, size: int) -> float:
    if simulator.memory:
        return simulator.memory(size)
    return projected_memory(lambda small: Block(simulator.trial, 0, 1, small).run(), size)


def _value(function: Callable[..., float], means: Floats) -> float:
    try:
        with np.errstate(all="ignore"):
            return float(function(means))
    except (ArithmeticError, ValueError):
        return math.nan


def _linearize(
    function: Callable[..., float], fits: Sequence[Fit]
) -> tuple[float, list[float], bool]:
    """The value, its steepest secant in each mean, and whether it is free of poles nearby.

    A derivative would understate the error where it vanishes, as for the square of a mean near 0.
    """
    limits = np.array([fit.limit for fit in fits])
    value, slopes, is_smooth = _value(function, limits), [], True
    for fit, direction in zip(fits, np.eye(len(fits)), strict=True):
        error = max(fit.stderr, 1e-12 * abs(fit.limit))
        moves = (
            np.array([_value(function, limits + k * error * direction) for k in _PROBES]) - value
        )
        end = max((0, -1), key=lambda index: abs(moves[index]))
        rounding = _ROUNDING * (abs(value) + error)
        is_smooth &= bool(np.abs(moves).max() <= abs(moves[end]) + rounding)
        slopes.append(float(moves[end] / (_PROBES[end] * error)) if error else 0.0)
    return value, slopes, is_smooth
