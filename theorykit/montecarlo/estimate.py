"""A simulated number with its standard error."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from theorykit.display.numbers import decimal_context, to_error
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
    """`value ± error`, both rounded at the leading digits of the error."""
    numbers = to_error(value, error)
    if not (all(number.is_finite() for number in numbers) and error):
        return f"{value:.6g} ± {error:g}"
    size = max(number.adjusted() for number in numbers if number)
    if -5 <= size <= 5:
        return "{:f} ± {:f}".format(*numbers)
    return "({:f} ± {:f})e{}".format(
        *(number.scaleb(-size, decimal_context(40)) for number in numbers), size
    )


def in_latex(numbers: str) -> str:
    """Numbers as `with_error` or the "g" format writes them, for mathematics mode."""
    with_powers = re.sub(r"e([+-]?\d+)", lambda e: rf" \times 10^{{{int(e[1])}}}", numbers)
    return (
        with_powers.replace("±", r"\pm").replace("inf", r"\infty").replace("nan", r"\mathrm{NaN}")
    )
