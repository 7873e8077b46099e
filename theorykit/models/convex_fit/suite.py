"""Every public quantity of ConvexFit, at settings that are cheap to simulate."""

from __future__ import annotations

from collections.abc import Iterator

from theorykit.models.convex_fit.paper import ConvexFit
from theorykit.quantity.core import Quantity


def cases() -> Iterator[tuple[str, Quantity]]:
    fit = ConvexFit(loss="square", penalty="l1", strength="1/4", psi=2, labels="sign(z)")
    for name in fit._results:
        yield name, getattr(fit, name)
