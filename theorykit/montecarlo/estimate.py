"""A simulated number with its standard error."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from theorykit.montecarlo.sample import Sample


@dataclass(frozen=True, repr=False)
class Estimate:
    """The mean of independent trials, with its standard error.

    Attributes
    ----------
    mean : float
        The average over the trials. ``float(estimate)`` gives it too.
    stderr : float
        The trials' standard deviation over √trials; NaN for a single trial.
    trials : int
        How many there were.

    Examples
    --------
    >>> tk.Estimate(mean=0.046981, stderr=0.00083, trials=40)
    0.04698 ± 0.00083 (40 trials)
    """

    mean: float
    stderr: float
    trials: int

    def __float__(self) -> float:
        return float(self.mean)

    def __repr__(self) -> str:
        return f"{with_error(self.mean, self.stderr)} ({counted(self.trials)})"

    def _repr_latex_(self) -> str:
        shown = in_latex(with_error(self.mean, self.stderr))
        return rf"$\displaystyle {shown} \quad \text{{({counted(self.trials)})}}$"


def estimate_of(draws: ArrayLike) -> Estimate:
    """The mean of independent draws."""
    sample = Sample.of(np.asarray(draws, dtype=float).ravel())
    return Estimate(sample.mean, sample.stderr, sample.count)


def counted(trials: int) -> str:
    """A number of trials, in words."""
    return f"{trials:,} trial{'' if trials == 1 else 's'}"


def with_error(value: float, error: float) -> str:
    """`value ± error`, both rounded at the second digit of the error."""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return f"{value:.6g}" + (" ± 0" if error == 0 else "")
    last = math.floor(math.log10(error)) - 1
    first = math.floor(math.log10(max(abs(value), error)))
    power = 0 if -5 <= first <= 5 else first
    places = min(max(power - last, 0), 15)
    shown = " ± ".join(f"{number / 10.0**power:.{places}f}" for number in (value, error))
    return f"({shown})e{power}" if power else shown


def in_latex(numbers: str) -> str:
    """Numbers as `with_error` or the "g" format writes them, for mathematics mode."""
    mantissa, _, power = numbers.replace("±", r"\pm").replace("inf", r"\infty").partition("e")
    return rf"{mantissa} \times 10^{{{int(power)}}}" if power else mantissa
