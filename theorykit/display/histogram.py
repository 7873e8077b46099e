"""A density on some intervals, drawn over the histogram of a sample."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from theorykit.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Floats = NDArray[np.float64]
Intervals = Sequence[tuple[float, float]]

_CURVE_POINTS = 200
_MOST_BINS = 80
# On a logarithmic axis, an interval that starts at 0 is drawn from this share of its upper end.
_LOWEST_SHARE = 1e-5


def draw_density(
    ax: Axes,
    density: Callable[[Floats], Floats],
    intervals: Intervals,
    sample: Floats,
    weight: float,
    *,
    color: str,
    log: bool,
) -> None:
    """Draw `density` over the histogram of `sample`, whose values each have the mass `weight`.

    With `log` the density axis is logarithmic, and so is the other if no interval is negative.
    """
    is_log_x = log and intervals[0][0] >= 0
    forward, back = (np.log, np.exp) if is_log_x else (np.asarray, np.asarray)
    if is_log_x:
        intervals = [(low or _LOWEST_SHARE * high, high) for low, high in intervals]
        sample = sample[sample > intervals[0][0] / 2]
    spans = forward(np.array(intervals))
    tallest = 0.0
    if sample.size:
        edges = bin_edges(forward(sample), spans)
        heights = weight * np.histogram(forward(sample), edges)[0] / np.diff(back(edges))
        label = "one sampled matrix"
        ax.stairs(heights, back(edges), fill=True, color=color, alpha=0.3, label=label)
        tallest = heights.max()
    # These points crowd at the ends of an interval, where the density is steep.
    shares = (1 - np.cos(np.linspace(0, np.pi, _CURVE_POINTS))) / 2
    x = back(np.ravel([low + (high - low) * shares for low, high in spans]))
    y = density(x)
    ax.plot(x, y, color=color, label="limit")
    inside = y[np.isfinite(y) & (y > 0)]
    if log:
        ax.set(xscale="log" if is_log_x else "linear", yscale="log")
        ax.set_ylim(np.quantile(inside, 0.1) / 3, 2 * max(inside.max(), tallest))
    else:
        # At a hard edge the density is unbounded, and would flatten the rest of the plot.
        top = min(inside.max(), max(3 * np.quantile(inside, 0.75), 1.5 * tallest))
        ax.set_ylim(0, 1.1 * max(top, tallest))


def without_tails(intervals: Intervals, sample: Floats) -> list[tuple[float, float]]:
    """The intervals, with an infinite end moved in so that about 1% of `sample` lies beyond it."""
    finite = []
    for low, high in intervals:
        if not (own := sample[(low <= sample) & (sample <= high)]).size:
            raise InputError("The spectrum is unbounded. Draw its density(x) on a range of yours.")
        first, last = np.quantile(own, [0.01, 0.99]).tolist()
        finite.append((first if math.isinf(low) else low, last if math.isinf(high) else high))
    return finite


def bin_edges(sample: Floats, spans: Floats) -> Floats:
    """Bins that fit each (low, high) of `spans` exactly, and reach every value of the sample.

    A span with n values gets about √n bins. Values outside it get bins of the same width.
    """
    borders = [-np.inf, *(spans[:-1, 1] + spans[1:, 0]) / 2, np.inf]
    edges = []
    for (low, high), left, right in zip(spans, borders, borders[1:], strict=False):
        own = sample[(left <= sample) & (sample < right)]
        count = min(max(math.ceil(math.sqrt(own.size)), 1), _MOST_BINS)
        width = (high - low) / count
        if width > 0:
            places = np.floor((own - low) / width)
            numbers = np.concatenate([np.arange(count + 1), places, places + 1])
            edges.append(np.clip(low + width * np.unique(numbers), left, right))
    return np.unique(np.concatenate(edges or [[sample.min() - 0.5, sample.max() + 0.5]]))
