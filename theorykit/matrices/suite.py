"""The laws and a range of traces, at settings that are cheap to simulate."""

from __future__ import annotations

from collections.abc import Iterator

from theorykit.distributions.reading import distribution
from theorykit.equations.statement import self_consistent
from theorykit.matrices.expressions import (
    diagonal_matrix,
    gaussian_matrix,
    haar_matrix,
    random_features,
    wigner_matrix,
)
from theorykit.matrices.laws import marchenko_pastur, semicircle
from theorykit.matrices.traces import limit_spectrum, limit_trace
from theorykit.quantity.core import Quantity


def cases() -> Iterator[tuple[str, Quantity]]:
    wide = marchenko_pastur(4)
    yield "marchenko_pastur atom", wide.atoms[0]
    for name, law, strength in (("marchenko_pastur", wide, 6), ("semicircle", semicircle(), 2)):
        yield f"{name} lower edge", law.edges[0]
        yield f"{name} upper edge", law.edges[1]
        yield f"{name} moment 4", law.moment(4)
        yield f"{name} pdf", law.pdf("3/2")
        yield f"{name} stieltjes", law.stieltjes(-3)
        yield f"{name} spike_location", law.spike_location(strength)
        yield f"{name} spike_overlap", law.spike_overlap(strength)

    yield "self_consistent solution", self_consistent("m = 1/(z + 1/(1 + m))").solve(z=1)["m"]
    magnet = self_consistent("m = tanh(2*m)", potential="log(2*cosh(2*m)) - m^2")
    yield "self_consistent potential", magnet.solve(start=1).potential

    x, noise, w = gaussian_matrix(2, 1), gaussian_matrix(2, 1), gaussian_matrix(1, 1)
    scales = diagonal_matrix(1, {1: "1/2", 2: "1/2"})
    features = x @ w + noise / 2
    rotation, relu = haar_matrix(1), random_features("relu", x, w)
    expressions = {
        "a moment": (x.T @ x) ** 3,
        "an inverse with no ridge": (x.T @ x).inv(),
        "an anisotropic resolvent": (scales @ x.T @ x @ scales / 2 + "1/10").inv(),
        "random features": x @ x.T @ (features @ features.T + "1/2").inv(),
        "a nested inverse": ((w @ w.T + 1).inv() + scales).inv(),
        "an inverse that is not symmetric": (w + scales + 1).inv() @ w.T,
        "a free sum": (wigner_matrix(1) + rotation @ scales @ rotation.T + scales + 1).inv(),
        "ReLU features": (relu @ relu.T + "1/5").inv(),
        "a function of a matrix": (x.T @ x).apply("exp(-x)") @ scales,
        "a pseudo-inverse": (x @ x.T).pinv(),
    }
    for name, expression in expressions.items():
        yield f"limit_trace of {name}", limit_trace(expression)


def spectra() -> Iterator[tuple[str, Quantity]]:
    """Means over distributions, and the results of a Spectrum."""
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
