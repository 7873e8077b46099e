"""Every public quantity, at typical and cheap settings, for `theorykit check`."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Iterator

import theorykit.models
from theorykit.gaussian import suite as gaussian_suite
from theorykit.gaussian.activation import activation
from theorykit.gaussian.expectation import expect
from theorykit.gaussian.hermite import hermite
from theorykit.gaussian.kernels import dual_kernel
from theorykit.gaussian.tau.curve import tau
from theorykit.gaussian.tau.infimum import tau_star
from theorykit.matrices import suite as matrix_suite
from theorykit.quantity.core import Quantity


def cases() -> Iterator[tuple[str, Quantity]]:
    """Each quantity, named "group: case". A model package joins by having a `suite.cases()`."""
    groups = {
        "gaussian": _gaussian_cases,
        "matrices": matrix_suite.cases,
        "spectra": matrix_suite.spectra,
    }
    for package in pkgutil.iter_modules(theorykit.models.__path__):
        if package.ispkg:
            suite = importlib.import_module(f"theorykit.models.{package.name}.suite")
            groups[package.name.replace("_", "-")] = suite.cases
    for group, group_cases in groups.items():
        for name, quantity in group_cases():
            yield f"{group}: {name}", quantity


def _gaussian_cases() -> Iterator[tuple[str, Quantity]]:
    for formula in ("erf(2*z + 1)", "tanh(z)^2", "z^3", "step(z - 12)", "log(abs(z))"):
        yield f"E {formula}", expect(formula)
    yield "E relu(u)*relu(v)", expect("relu(u)*relu(v)", rho="3/10")
    yield "E max(x, y, w)", expect("max(x, y, w)", variable=["x", "y", "w"])
    yield "d/db E sign(z + b)", expect("sign(z + b)").diff("b").subs(b=1)
    for name in ("relu", "gelu", "softplus"):
        for moment in ("mu0", "mu1", "mu2"):
            yield f"{name} {moment}", getattr(activation(name), moment)
    series = hermite("tanh")
    yield "tanh Hermite coefficient 3", series[3]
    yield "tanh monic coefficient 3", series.monic[3]
    yield "tanh physicists' coefficient 3", series.physicists[3]
    if (term := hermite("gelu").general_term) is not None:
        yield "gelu general term", term.subs(k=2)
    yield "tanh norm", series.norm
    yield "tanh squared_norm", series.squared_norm
    yield "tanh norm above degree 1", series.above(1).norm
    yield "gelu dual kernel", dual_kernel("gelu").subs(rho="1/2")
    yield "relu/softplus tau", tau("relu", "softplus").subs(kappa="1/2")
    best = tau_star("relu", "softplus")
    yield "relu/softplus tau_star.tau", best.tau
    yield "relu/softplus tau_star.kappa", best.kappa
    yield from gaussian_suite.cases()
