"""Drawing primitives. Matplotlib loads on first use, and its settings are left alone."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from theorykit.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The palette of Okabe and Ito (2008), which readers with any colour blindness can tell apart.
_PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
HEAT_MAP = "viridis"


def axes(ax: Axes | None) -> Axes:
    """`ax`, or the Axes of a new figure that fits a column of a paper."""
    if ax is None:
        import matplotlib.pyplot as plt

        return plt.subplots(figsize=(4.8, 3.4), layout="constrained")[1]
    if not hasattr(ax, "plot") or not hasattr(ax, "figure"):
        raise InputError(f"ax must be a Matplotlib Axes, not {ax!r}.")
    return ax


def points(limits: Iterable[float], count: int = 201) -> NDArray[np.float64]:
    """Evenly spaced points between a user's two limits."""
    try:
        low, high = map(float, limits)
    except (TypeError, ValueError):
        low = high = np.nan
    if not -np.inf < low < high < np.inf:
        raise InputError(f"limits must be two finite numbers, the lower first, not {limits!r}.")
    return np.linspace(low, high, count)


def color(index: int) -> str:
    """The colour of curve number `index`."""
    return _PALETTE[index % len(_PALETTE)]


def next_color(ax: Axes) -> str:
    """The first colour that no curve on `ax` has yet."""
    used = [line.get_color() for line in ax.lines]
    return next((free for free in _PALETTE if free not in used), color(len(used)))


def math(latex: str, *, otherwise: str | None = None) -> str:
    """LaTeX as a label. If Matplotlib cannot draw it, the text `otherwise`, or its source."""
    from matplotlib.mathtext import MathTextParser

    try:
        MathTextParser("path").parse(f"${latex}$")
    except ValueError:
        return plain(latex if otherwise is None else otherwise)
    return f"${latex}$"


def plain(text: str) -> str:
    """Text as a label, which Matplotlib will not read as mathematics."""
    return text.replace("$", r"\$")
