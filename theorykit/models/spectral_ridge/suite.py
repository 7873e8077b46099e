"""The results of SpectralRidge, at a setting that is cheap to simulate."""

from __future__ import annotations

from collections.abc import Iterator

from theorykit.models.spectral_ridge.paper import SpectralRidge
from theorykit.quantity.core import Quantity


def cases() -> Iterator[tuple[str, Quantity]]:
    model = SpectralRidge(
        eigenvalues="k^(-3/2)", signal="k^(-3/2)", n=50, ridge="1/2", noise_std="1/2"
    )
    for name in ("risk", "bias", "variance", "exponent"):
        yield name, getattr(model, name)
    two_levels = model.subs(eigenvalues=[1, 2] * 15, signal=["1/30"] * 30, noise_std=1)
    yield "optimal_ridge", two_levels.optimal_ridge
