"""Adaptive quadrature for a batch of integrals at once: halve each panel until its sum settles.

A `PanelRule` says what a panel is, and how to sum on it. The numbers may be floats or mpmath's, and
real or complex.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from theorykit.formulas.number_types import Array

# Only a panel whose sum is this accurate counts towards the size of the whole integral.
_TRUSTED = 2.0**-16


class Trial(NamedTuple):
    """The result of a rule. The last axis runs over panels, and any other over integrands."""

    # The estimated error of the rule, the sum of the sizes of its terms, and their rounding error.
    gaps: Array
    sizes: Array
    noise: Array
    # The gap that is allowed, as a share of the size of the whole integral.
    tolerance: Array | float
    # Whether no narrow feature can lie between the nodes.
    is_resolved: Array
    # The sums and errors of chosen panels. They may be costly, so only accepted ones are asked for.
    sums: Callable[[Array | slice], tuple[Array, Array]]


class PanelRule(Protocol):
    """The first axis of `panels` runs over panels, and `owners` names the integral of each."""

    panels_at_once: int
    most_halvings: int

    def trial(self, panels: Array, owners: Array, is_early: bool) -> Trial:
        """Sum on each panel. While it `is_early`, a costly estimate of the noise can wait."""

    def halves(self, panels: Array, trial: Trial, failed: Array) -> tuple[Array, Array]:
        """The halves of the panels at the positions `failed`, and the position of each parent.

        A panel that halving cannot help has none.
        """


def integrate_by_halving(
    rule: PanelRule, panels: Array, owners: Array, count: int
) -> tuple[Array, Array, Array, Array]:
    """For each of `count` integrals: its value, error and size, and whether the rule gave it up."""
    totals: list[Array] = []
    halvings, most = np.zeros(count), rule.most_halvings
    for rounds in itertools.count():
        now, later = slice(rule.panels_at_once), slice(rule.panels_at_once, None)
        own = owners[now]
        trial = rule.trial(panels[now], own, rounds < 2)
        gaps, sizes, noise, tolerance, is_resolved, sums = trial
        scale = _by_owner(np.where(is_resolved & (gaps < sizes * _TRUSTED), sizes, 0), own, count)
        if totals:
            scale = scale + totals[2]
        is_done = is_resolved & (gaps <= scale[..., own] * tolerance + noise * 2) & (sizes < np.inf)
        if is_done.ndim > 1:
            is_done = is_done.all(axis=0)
        kept = slice(None) if (is_all := is_done.all()) else is_done
        added = [_by_owner(x, own[kept], count) for x in (*sums(kept), sizes[..., kept])]
        totals = list(map(np.add, totals, added)) if totals else added
        if is_all and len(own) == len(owners):
            break
        failed = np.flatnonzero(~is_done)
        halves, parents = rule.halves(panels[now], trial, failed)
        is_stuck = np.bincount(parents, None, len(own))[failed] == 0
        halvings += np.bincount(own[failed], np.where(is_stuck, np.inf, 1), count)
        owners = np.concatenate([owners[later], own[parents]])
        is_open = halvings[owners] <= most
        panels, owners = np.concatenate([panels[later], halves])[is_open], owners[is_open]
        if not len(owners):
            break
    return totals[0], totals[1], totals[2], halvings > most


def _by_owner(parts: Array, owners: Array, count: int) -> Array:
    if parts.ndim == 1 and parts.dtype == float and len(parts):
        return np.bincount(owners, parts, count)
    totals = np.zeros((count, *parts.shape[:-1]), parts.dtype)
    np.add.at(totals, owners, parts.T)
    return totals.T
