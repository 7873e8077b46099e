"""Exact, high-precision and simulation-checked formulas for high-dimensional learning.

Start with `activation`, `expect` and `hermite` for Gaussian calculus, `OneStep` and `Spiked` for
the two papers by Ba et al., `self_consistent` and `limit_trace` for your own theory, and `check`
and `table` for verdicts and LaTeX.
"""

from __future__ import annotations

import importlib

__version__ = "0.1.0"

# Each name loads on first use, so that the pytest plugin and the command line start quickly.
_HOMES = {
    "errors": ("TheoryError", "InputError", "DivergenceError", "ConvergenceError"),
    "display.text": ("Latex",),
    "formulas.special": ("owens_t", "bvn_cdf"),
    "montecarlo.checking": ("check",),
    "montecarlo.estimate": ("Estimate",),
    "montecarlo.verdict": ("Verdict",),
    "quantity.core": ("Quantity",),
    "quantity.verification": ("verify",),
    "tables.table": ("Table", "table"),
    "gaussian.activation": ("Activation", "activation"),
    "gaussian.expectation": ("expect",),
    "gaussian.hermite": ("hermite",),
    "gaussian.exponents": ("information_exponent", "generative_exponent"),
    "gaussian.kernels": ("dual_kernel",),
    "gaussian.tau.curve": ("tau",),
    "gaussian.tau.infimum": ("tau_star",),
    "matrices.systems": ("self_consistent",),
    "matrices.expressions": ("gaussian_matrix", "diagonal_matrix"),
    "matrices.traces": ("limit_trace", "limit_spectrum"),
    "matrices.laws": ("marchenko_pastur", "semicircle"),
    "models.one_step.model": ("OneStep",),
    "models.one_step.baselines": ("LinearRidge", "TangentKernel"),
    "models.one_step.two_layer": ("TwoLayer",),
    "models.spiked.model": ("Spiked",),
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> object:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'theorykit' has no attribute {name!r}")
    value = getattr(importlib.import_module(f"theorykit.{_HOME_OF[name]}"), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
