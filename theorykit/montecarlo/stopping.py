"""When to stop drawing trials, and which verdict they then support."""

from __future__ import annotations

import math

from theorykit.display.numbers import plus_minus
from theorykit.montecarlo.estimate import fits_slower_bias
from theorykit.montecarlo.experiment import Experiment, Reading
from theorykit.montecarlo.progress import Progress
from theorykit.montecarlo.verdict import Status, Trend, Verdict, percent

# The data are tested after each round of trials, which is called a look. Each look has its own
# chance that the interval misses on one side, and these chances add up to 2.5%. A look with too few
# trials to decide gets almost none of that, and the others get a decreasing geometric series.
_EARLY_MISS, _FIRST_MISS, _MISS_RATIO = 2e-5, 0.008, 2 / 3
_LEAST_GROWTH, _MOST_GROWTH = 1.4, 4.0
# The next round aims for a standard error this many times smaller than the gap to be resolved.
_AIM = 3.4
# How many more rounds are run when the verdict depends on the fit of the finite-size bias.
_PATIENCE = {"inconclusive": 2, "disagrees": 3}
# A check gives up after 1/16 of its budget, if it would need 16 times the budget.
_HOPELESS = 16
_ROUNDING = 1e-13


class Judge:
    """Looks at an experiment as it grows, until the tolerance is resolved or the budget spent."""

    def __init__(
        self, experiment: Experiment, claim: float, tolerance: float, atol: float | None
    ) -> None:
        self._experiment, self._claim = experiment, claim
        self._tolerance, self._atol = tolerance, atol
        self._miss = _FIRST_MISS

    def decide(self, bar: Progress, *, may_give_up: bool) -> Verdict:
        """The final verdict. With `may_give_up`, a budget that is far too small is not spent."""
        experiment, waited = self._experiment, 0
        experiment.start(bar)
        while True:
            reading = experiment.read()
            verdict = self.look(reading)
            if experiment.flaw or not experiment.parts or verdict:
                return verdict
            growth = 2.0 if reading.doubt else self._shortfall(reading, verdict._margin)
            if self._hinges_on_fit(reading, verdict):
                if waited >= _PATIENCE[verdict.status]:
                    return verdict
                waited, growth = waited + 1, _MOST_GROWTH
            elif verdict.status == "disagrees":
                if self._is_settled(reading, verdict._margin):
                    return verdict
            elif may_give_up and self._is_hopeless(reading, verdict._margin):
                return verdict
            self._forecast(bar, reading, verdict, growth)
            if not experiment.grow(reading, min(max(growth, _LEAST_GROWTH), _MOST_GROWTH), bar):
                return verdict

    def _forecast(self, bar: Progress, reading: Reading, verdict: Verdict, growth: float) -> None:
        """Tell the bar by what factor the work so far is expected to grow before the verdict."""
        if math.isfinite(reading.stderr):
            bar.note = str(plus_minus(reading.estimate, reading.stderr))
        most = self._experiment.budget / self._experiment.trials
        if reading.doubt or verdict.status == "disagrees" or self._hinges_on_fit(reading, verdict):
            bar.expect(1, "at least")  # The error does not say how many more are needed.
        else:
            bar.expect(min(growth, most), "about" if growth < most else "up to")

    def look(self, reading: Reading) -> Verdict:
        """The verdict on the draws so far."""
        claim, atol = self._claim, self._atol or 0.0
        if claim == 0 and self._atol is None and math.isfinite(reading.stderr):
            atol = self._experiment.zero_margin(reading, self._tolerance)
        margin = max(self._tolerance * abs(claim), atol)
        low, high, doubt = -math.inf, math.inf, reading.doubt
        if not doubt:
            low, high = reading.interval(self._miss)
            if (high - low) / 2 - reading.allowance <= margin:
                self._miss = max(self._miss * _MISS_RATIO, _EARLY_MISS)
            else:
                low, high = reading.interval(_EARLY_MISS)
        status: Status = "inconclusive"
        if claim - margin <= low and high <= claim + margin:
            status = "agrees"
        elif high < claim - margin or claim + margin < low:
            if doubt := self._blind_spot(reading):
                low, high = -math.inf, math.inf
            else:
                status = "disagrees"
        notes = [doubt or self._finding(status, reading, margin), *self._remarks(status, reading)]
        return Verdict(
            status,
            claim,
            self._tolerance,
            " ".join(map(sentence, notes)),
            atol,
            reading.estimate,
            reading.stderr,
            (low, high),
            self._experiment.trials,
            self._trend(reading),
        )

    def _hinges_on_fit(self, reading: Reading, verdict: Verdict) -> bool:
        """Whether more trials would not narrow the interval, but might change the fit."""
        if verdict.status == "disagrees":
            return self._may_be_slower()
        return reading.systematic > 5 * reading.noise and not reading.doubt

    def _is_settled(self, reading: Reading, margin: float) -> bool:
        """Whether a gap is measured well enough to stop. Stopping at once would overestimate it."""
        if any(part.may_hide_tail for part in self._experiment.parts):
            return False
        excess = abs(reading.estimate - self._claim) - margin
        return max(margin, excess / 1.5) > (_AIM + 1) * reading.stderr

    def _is_hopeless(self, reading: Reading, margin: float) -> bool:
        spent = self._experiment.trials / self._experiment.budget
        shows_no_gap = (
            not reading.doubt and abs(reading.estimate - self._claim) < 2 * reading.stderr
        )
        out_of_reach = _AIM * reading.stderr * math.sqrt(spent / _HOPELESS) > margin
        return shows_no_gap and out_of_reach and spent * _HOPELESS > 1

    def _shortfall(self, reading: Reading, margin: float) -> float:
        """By what factor the trials must grow to decide, if the true gap is the likeliest one."""
        gap = abs(reading.estimate - self._claim)
        if gap < margin + 2 * reading.stderr:
            # A gap of about the noise says little of the true one, which is most often 0.
            distance = max(margin - max(gap - reading.stderr, 0), min(margin, 2 * reading.stderr))
        else:
            distance = gap - margin
        distance -= reading.allowance
        return min(_AIM * reading.stderr / distance, 1e100) ** 2 if distance > 0 else _MOST_GROWTH

    def _blind_spot(self, reading: Reading) -> str:
        """Why a gap between the draws and the claim may mean nothing."""
        parts = self._experiment.parts_that_matter(reading)
        samples = [part.streams[-1].sample for part in parts]
        if any(sample.is_constant and sample.mean == 0 for sample in samples):
            return (
                "every draw was 0, which a rare event would also give; draw it more often and "
                "weight the draws"
            )
        if (
            self._experiment.step_bias(reading.estimate)
            > abs(reading.estimate) / 3 + 6 * reading.noise
        ):
            return (
                "two finite differences give unlike slopes, so both steps may be too coarse; "
                "check the quantity itself at nearby values"
            )
        is_tiny = any(abs(sample.mean) + sample.spread < _ROUNDING for sample in samples)
        has_scale = self._atol is not None or any(part.simulator.atol for part in parts)
        if self._claim == 0 and is_tiny and not has_scale:
            return "the draws are so small that they may be rounding errors; give atol"
        return ""

    def _may_be_slower(self) -> bool:
        parts = self._experiment.parts
        if len(parts) != 1 or len(parts[0].sizes) < 3:
            return False
        (part,) = parts
        return fits_slower_bias(self._claim, part.sizes, part.simulator.order, *part.points())

    def _finding(self, status: Status, reading: Reading, margin: float) -> str:
        gap = reading.estimate - self._claim
        size = percent(abs(gap / self._claim)) if self._claim else f"{abs(gap):.2g}"
        found = f"the simulation is {size} {'above' if gap > 0 else 'below'} the claim"
        if status == "disagrees":
            return f"{found}, and its interval lies outside the tolerance"
        low, high = reading.interval(0.001)
        is_significant = not low <= self._claim <= high
        if status == "agrees":
            if is_significant:
                return f"{found}: a significant gap, though within the tolerance"
            return "the interval lies within the tolerance of the claim"
        wider = 1.2 * max(abs(end - self._claim) for end in reading.interval(_FIRST_MISS))
        option = f"atol={wider:.2g}"
        if wider < abs(self._claim) / 2:
            option = f"tolerance={wider / abs(self._claim):.2g}"
        if reading.systematic > reading.noise:
            has_sizes = any(part.sizes for part in self._experiment.parts)
            source = "the extrapolation" if has_sizes else "a finite difference"
            return (
                f"{source} may be off by {reading.systematic:.2g}, however many trials run; "
                f"deciding takes {'larger sizes, or ' * has_sizes}{option}"
            )
        if is_significant and abs(abs(gap) - margin) < 3 * reading.stderr:
            return f"{found}, at the edge of the tolerance; a wider or narrower one would decide"
        trials = self._experiment.trials * max(self._shortfall(reading, margin), 2)
        needed = f"{float(f'{2 * trials:.1g}'):_.0f}" if trials < 1e12 else f"{2 * trials:.0e}"
        return f"the interval is too wide; deciding takes about max_trials={needed}, or {option}"

    def _remarks(self, status: Status, reading: Reading) -> list[str]:
        remarks = []
        for part, fit in zip(self._experiment.parts, reading.fits, strict=False):
            order = part.simulator.order
            if fit.dropped:
                remarks.append(f"sizes below {part.sizes[fit.dropped]} fit poorly and were dropped")
            if fit.best_order and fit.misfit > fit.stderr / 2:
                remarks.append(
                    f"a bias of order {order:g} fits poorly, so the interval was widened; the data "
                    f"suggest order={order * fit.best_order:.2g}, or sizes that are too small"
                )
            if len(part.sizes) == 2:
                remarks.append("with two sizes the fit cannot be tested")
            if status == "disagrees" and self._may_be_slower():
                remarks.append(f"a slower bias, of order={order / 2:g}, would fit the claim too")
        streams = self._experiment.streams
        if any(stream.is_correlated for stream in streams):
            remarks.append("the draws in a batch are correlated, so each batch counted as one")
        if status != "inconclusive" and streams and all(s.sample.is_constant for s in streams):
            remarks.append("the draws did not vary, so a rare event would have gone unseen")
        return list(dict.fromkeys(remarks))

    def _trend(self, reading: Reading) -> Trend | None:
        if len(reading.fits) != 1 or reading.fits[0].limit != reading.estimate:
            return None
        (part,), (fit,) = self._experiment.parts, reading.fits
        if not part.sizes:
            return None
        means, errors = (tuple(values.tolist()) for values in part.points())
        polynomial = fit.polynomial or (fit.limit,)
        return Trend(part.sizes, part.simulator.order, means, errors, polynomial, fit.dropped)


def sentence(note: str) -> str:
    """A note with a capital and a full stop, unless it ends in code to be copied."""
    return note[:1].upper() + note[1:] + ("" if note.endswith((".", ")", "]")) else ".")
