"""The Quantities of a Hermite series in several variables."""

from __future__ import annotations

from collections.abc import Iterator

from theorykit.gaussian.hermite import hermite
from theorykit.quantity.core import Quantity


def cases() -> Iterator[tuple[str, Quantity]]:
    series = hermite("z1*relu(z1 + z2)", variable=["z1", "z2"])
    yield "joint Hermite coefficient 1, 1", series[1, 1]
    yield "joint norm", series.norm
    yield "joint squared_norm", series.squared_norm
