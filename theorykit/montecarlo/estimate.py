"""A simulated number with its standard error."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from theorykit.display.console import printable
from theorykit.display.numbers import counted, plus_minus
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
    0.0470 ± 0.0008 (40 trials)
    """

    mean: float
    stderr: float
    trials: int

    def __float__(self) -> float:
        return float(self.mean)

    @printable
    def __repr__(self) -> str:
        return f"{plus_minus(self.mean, self.stderr)} ({counted(self.trials, 'trial')})"

    def _repr_latex_(self) -> str:
        shown = plus_minus(self.mean, self.stderr).latex()
        return rf"$\displaystyle {shown} \quad \text{{({counted(self.trials, 'trial')})}}$"


def estimate_of(draws: ArrayLike) -> Estimate:
    """The mean of independent draws."""
    sample = Sample.of(np.asarray(draws, dtype=float).ravel())
    return Estimate(sample.mean, sample.stderr, sample.count)
