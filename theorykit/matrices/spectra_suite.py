"""Means over distributions and the results of a Spectrum, at settings that are cheap to check."""

from __future__ import annotations

from collections.abc import Iterator

from theorykit.distributions.reading import distribution
from theorykit.matrices.expressions import diagonal_matrix, wigner_matrix
from theorykit.matrices.laws import marchenko_pastur
from theorykit.matrices.traces import limit_spectrum
from theorykit.quantity.core import Quantity


def cases() -> Iterator[tuple[str, Quantity]]:
    yield (
        "a mixture",
        distribution({0: "1/2", "laplace": "1/4", "normal": "1/4"}).expect("tanh(t)^2"),
    )
    yield "a power law", distribution(density="t^(-4)", support=(1, "oo")).expect("t*log(t)")
    two_bands = limit_spectrum(wigner_matrix(1) / 2 + diagonal_matrix(1, [-1, 1]))
    for name, spectrum in (("two bands", two_bands), ("marchenko_pastur", marchenko_pastur("1/2"))):
        spike = spectrum.spiked(3)
        yield f"{name} expect", spectrum.expect("abs(x - 1)")
        yield f"{name} moment", spectrum.moment(2)
        yield f"{name} stieltjes", spectrum.stieltjes(-3)
        yield f"{name} cdf", spectrum.cdf(1)
        yield f"{name} edge", spectrum.edge(1)
        yield f"{name} spike location", spike.location
        yield f"{name} spike overlap", spike.overlap
        yield f"{name} spike threshold", spike.threshold
