"""Where the mass of a function of standard normal variables lies, by random hill climbing."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from theorykit.montecarlo.estimate import Floats

# From points (one a column) to m and e, where the function's value is m·exp(e).
Integrand = Callable[[Floats], tuple[Floats, Floats]]
_Height = Callable[[Floats], Floats]

_START_WIDTHS = 2.0 ** np.arange(8)
_STARTS_A_WIDTH, _CLIMBERS_A_WIDTH, _CLIMBS = 512, 16, 80
_IMAGES = 128
_PEAK_WIDTHS = 2.0 ** np.arange(5, -40, -2)


class Peak(NamedTuple):
    """A local maximum of |f|·density, with the logarithm of its rough mass."""

    log_mass: float
    centre: tuple[float, ...]
    width: float


def squared_norm(x: Floats) -> Floats:
    """Of each point, whose coordinates run along the first axis."""
    return np.einsum("i...,i...->...", x, x)


def peaks_of(term: Integrand, hints: Floats, rng: np.random.Generator) -> list[Peak]:
    """Where climbers end up, from random starts at many scales and from `hints`."""

    def height(x: Floats) -> Floats:
        mantissa, exponent = term(x.reshape(len(x), -1))
        logs = (np.log(np.abs(mantissa)) + exponent).reshape(x.shape[1:]) - squared_norm(x) / 2
        return np.where(np.isfinite(logs), logs, -np.inf)

    dimension = len(hints)
    shape = dimension, len(_START_WIDTHS), _STARTS_A_WIDTH
    x = _START_WIDTHS[:, None] * rng.standard_normal(shape)
    # Any start on the support will do: preferring high ones would lose the lesser peaks.
    chosen = np.argsort(np.isinf(height(x)), axis=1, kind="stable")[None, :, :_CLIMBERS_A_WIDTH]
    x = np.hstack([np.take_along_axis(x, chosen, axis=2).reshape(dimension, -1), hints])
    x = x[:, np.isfinite(height(x))]
    if not x.size:
        return []
    x = _climbed(height, x, rng)
    # The density is symmetric, so the images of the summit under signs and order are often peaks.
    images = rng.permuted(np.tile(x[:, [height(x).argmax()]], _IMAGES), axis=0)
    images = np.unique(images * rng.choice([-1, 1], images.shape), axis=1)
    x = np.hstack([x, images[:, height(images) > height(x).max() - 1e-6]])
    level = height(x)
    # A peak's width is the largest at which a fair share of probes stay near its height.
    probes = _PEAK_WIDTHS[:, None, None] * rng.standard_normal((dimension, 1, 1, 16))
    if dimension > 1:
        # At a corner, only the probes that point outwards stay on the support.
        probes = np.concatenate(
            np.broadcast_arrays(probes, np.abs(probes) * np.sign(x)[:, None, :, None]), axis=3
        )
    is_near = height(x[:, None, :, None] + probes) > level[:, None] - 1 - dimension / 2
    is_wide = is_near.sum(axis=2) >= 4
    is_wide[-1] = True
    widths = _PEAK_WIDTHS[is_wide.argmax(axis=0)]
    log_masses = level + dimension * np.log(widths)
    return list(map(Peak, log_masses.tolist(), map(tuple, x.T.tolist()), widths.tolist()))


def _climbed(height: _Height, x: Floats, rng: np.random.Generator) -> Floats:
    level, step = height(x), np.ones(x.shape[1])
    for _ in range(_CLIMBS * min(len(x), 4)):
        # Shrinking towards the origin carries a climber along the edge of a rare event.
        moved = x * np.exp(-rng.random() * np.minimum(step, 1) / 32)
        moved += step * rng.standard_normal(x.shape)
        reached = height(moved)
        is_better = reached > level
        x, level = np.where(is_better, moved, x), np.maximum(reached, level)
        step *= np.where(is_better, 2.0, 0.75)
        if len(x) > 1:
            # Into a corner it gets only by moving one coordinate at a time.
            moved = x.copy()
            moved[rng.integers(len(x))] *= np.exp(-(1000 ** -rng.random(len(step))))
            reached = height(moved)
            x, level = np.where(reached > level, moved, x), np.maximum(reached, level)
    return x
