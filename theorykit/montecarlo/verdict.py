"""The answer of a check."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

from theorykit.display.console import printable
from theorykit.display.latex import as_in_notebook
from theorykit.display.numbers import Numeral, counted, float_numeral, plus_minus
from theorykit.display.text import text_in_math
from theorykit.errors import SuggestsAttributes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Status = Literal["agrees", "disagrees", "inconclusive"]


@dataclass(frozen=True)
class Trend:
    """The means at each size, and the fit: a polynomial in (sizes[0] / d) ** order."""

    sizes: tuple[int, ...]
    order: float
    means: tuple[float, ...]
    errors: tuple[float, ...]
    polynomial: tuple[float, ...]
    dropped: int


@dataclass(frozen=True, repr=False)
class Verdict(SuggestsAttributes):
    """What a simulation says of a claim. It is true in an ``if`` only when it agrees.

    Attributes
    ----------
    status : str
        "agrees" if `interval` lies within the tolerance of the claim, "disagrees" if it lies
        wholly outside, and otherwise "inconclusive".
    claim : float
        The value that was checked.
    estimate, stderr : float
        The simulated mean or limit, and its standard error. NaN if nothing could be simulated.
    interval : tuple of float
        A confidence interval of at least 95%, allowing for the repeated looks at the data.
    tolerance, atol : float
        A gap up to ``max(tolerance * abs(claim), atol)`` counts as agreement.
    resolution : float
        Half the width of `interval`, relative to the claim; for a claim of 0, absolute.
    trials : int
        The number of draws, over all sizes.
    reason : str
        Why the verdict is what it is, and what else a reader should know.

    Examples
    --------
    >>> verdict = tk.check("1/3", lambda rng: rng.random(1000) ** 2, rng=0)
    >>> verdict.status, bool(verdict), verdict.resolution < 0.01
    ('agrees', True, True)
    """

    status: Status
    claim: float
    tolerance: float
    reason: str
    atol: float = 0.0
    estimate: float = math.nan
    stderr: float = math.nan
    interval: tuple[float, float] = (-math.inf, math.inf)
    trials: int = 0
    _trend: Trend | None = field(default=None, compare=False)

    @property
    def resolution(self) -> float:
        """Half the width of `interval`, relative to the claim; for a claim of 0, absolute."""
        half_width = (self.interval[1] - self.interval[0]) / 2
        return half_width / abs(self.claim) if 0 < abs(self.claim) < math.inf else half_width

    @property
    def _margin(self) -> float:
        return max(self.tolerance * abs(self.claim), self.atol)

    def __bool__(self) -> bool:
        return self.status == "agrees"

    def _terms(self) -> str:
        terms = [f"tolerance {tolerance_text(self)}"]
        if math.isfinite(self.resolution):
            relative = self.claim and not _is_absolute(self) and self.resolution < 10
            half_width = f"±{self.resolution * (abs(self.claim) or 1):.2g}"
            terms.append(f"resolution {percent(self.resolution) if relative else half_width}")
        return ", ".join([*terms, counted(self.trials, "trial")] if self.trials else terms)

    def _numbers(self) -> dict[str, Numeral]:
        if math.isnan(self.estimate):
            return {}  # Nothing was simulated, perhaps because the claim underflows a float.
        return {
            "claim": float_numeral(self.claim, 6),
            "simulated": plus_minus(self.estimate, self.stderr),
        }

    @printable
    def __repr__(self) -> str:
        numbers = ", ".join(f"{name} {number}" for name, number in self._numbers().items())
        return f"{self.status}{numbers and ': '}{numbers} ({self._terms()})\n{self.reason}"

    def _repr_latex_(self) -> str:
        head = rf"\textbf{{{self.status}}}" + "".join(
            rf" \quad \text{{{name} }} {number.latex()}" for name, number in self._numbers().items()
        )
        notes = [self._terms(), *self.reason.split(". ")]
        lines = r" \\ ".join([head, *map(text_in_math, notes)])
        return rf"$\displaystyle \begin{{array}}{{l}} {lines} \end{{array}}$"

    _latex = as_in_notebook

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the claim with its tolerance, and the estimate with its interval.

        For a limit it also draws the mean at each size against 1/d, with two standard errors,
        and the fit. Sizes left out of the fit are hollow.

        Examples
        --------
        >>> trial = lambda rng, d: 1 + 4 / d + rng.standard_normal(100)
        >>> tk.check(1, trial, sizes=[8, 16, 32], rng=0).plot().get_xlabel()
        '$1/d$'
        """
        from theorykit.display import plotting

        ax = plotting.axes(ax)
        theory, simulation = plotting.color(0), plotting.color(1)
        if math.isfinite(self.claim):
            ax.axhline(self.claim, color=theory, label="claim")
            band = self.claim - self._margin, self.claim + self._margin
            ax.axhspan(*band, color=theory, alpha=0.15, linewidth=0, label="tolerance")
        if self._trend is None:
            ax.set_xticks([])
        else:
            _draw_trend(ax, self._trend, simulation)
        if math.isfinite(self.estimate):
            reach = np.abs(np.subtract(self.interval, self.estimate))[:, None]
            bars = reach if np.isfinite(reach).all() else None
            ax.errorbar(0, self.estimate, bars, fmt="D", color="black", capsize=4, label="estimate")
        ax.set(
            title=f"{self.status} (tolerance {tolerance_text(self)})", ylabel="mean of the trials"
        )
        if ax.get_legend_handles_labels()[0]:
            ax.legend(fontsize="small")
        return ax


def _is_absolute(verdict: Verdict) -> bool:
    return verdict.atol > verdict.tolerance * abs(verdict.claim)


def tolerance_text(verdict: Verdict) -> str:
    """The tolerance that is in force: "5%", or "±0.01" if it is the absolute one."""
    return f"±{verdict.atol:.3g}" if _is_absolute(verdict) else f"{100 * verdict.tolerance:g}%"


def _draw_trend(ax: Axes, trend: Trend, color: str) -> None:
    x = np.array(trend.sizes, dtype=float) ** -trend.order
    errors, cut = 2 * np.array(trend.errors), trend.dropped
    ax.errorbar(x[cut:], trend.means[cut:], errors[cut:], fmt="o", color=color, label="simulated")
    if cut:
        ax.errorbar(x[:cut], trend.means[:cut], errors[:cut], fmt="o", color=color, mfc="none")
    grid = np.linspace(0, x[cut], 50)
    ax.plot(grid, np.polyval(trend.polynomial[::-1], grid / x[0]), "--", color=color, label="fit")
    ax.set_xlabel("$1/d$" if trend.order == 1 else f"$d^{{-{trend.order:g}}}$")


def percent(share: float) -> str:
    """A share as a percentage, to two digits."""
    return f"{float(f'{100 * share:.2g}'):g}%"
