"""The families of SciPy that theorykit knows, as exact densities in the base variable U."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import sympy
from sympy import Expr, S, exp, oo

from theorykit.distributions.components import Component, Density, Normal, U
from theorykit.errors import InputError
from theorykit.reading.numbers import exact, nonnegative

_ZERO, _ONE = S.Zero, S.One
_LAPLACE_CDF = sympy.Piecewise((exp(U) / 2, U < 0), (1 - exp(-U) / 2, True))

# Each takes SciPy's shape parameters, under SciPy's names, and has location 0 and scale 1.
FAMILIES: dict[str, Callable[..., Component]] = {
    "norm": lambda: Normal(sympy.Tuple(U)),
    "uniform": lambda: Density.of(U, _ONE, _ZERO, _ONE),
    "laplace": lambda: Density.of(U, exp(-abs(U)), -oo, oo, _LAPLACE_CDF),
    "logistic": lambda: Density.of(U, 1 / sympy.cosh(U / 2) ** 2, -oo, oo, 1 / (1 + exp(-U)), S(4)),
    "cauchy": lambda: Density.of(U, 1 / (1 + U**2), -oo, oo, S.Half + sympy.atan(U) / sympy.pi),
    "t": lambda df: Density.of(U, (1 + U**2 / df) ** (-(df + 1) / 2), -oo, oo),
    "expon": lambda: Density.of(U, exp(-U), _ZERO, oo, 1 - exp(-sympy.Max(U, 0))),
    "gamma": lambda a: Density.of(U, U ** (a - 1) * exp(-U), _ZERO, oo),
    "chi2": lambda df: Density.of(2 * U, U ** (df / 2 - 1) * exp(-U), _ZERO, oo),
    "lognorm": lambda s: Normal(sympy.Tuple(exp(s * U))),
    "beta": lambda a, b: Density.of(U, U ** (a - 1) * (1 - U) ** (b - 1), _ZERO, _ONE),
    "pareto": lambda b: Density.of(U, U ** (-b - 1), _ONE, oo, 1 - sympy.Max(U, 1) ** -b),
}
# The laws that a word alone can stand for, with their families.
WORDS = {"normal": "norm", "gaussian": "norm", "exponential": "expon"} | {
    name: name for name in ("uniform", "laplace", "logistic", "cauchy")
}


def is_from_scipy(source: object) -> bool:
    return type(source).__module__.startswith("scipy.stats")


def from_scipy(frozen: Any, name: str) -> Component:
    """A frozen law such as scipy.stats.gamma(2, scale=3), with its parameters made exact."""
    kind = getattr(getattr(frozen, "dist", frozen), "name", type(frozen).__name__)
    if kind not in FAMILIES:
        raise InputError(
            f"{name} is SciPy's {kind}, which theorykit does not know. It knows "
            f"{', '.join(FAMILIES)}. Type any other as tk.distribution(density=…, support=…)."
        )
    shapes = list(inspect.signature(FAMILIES[kind]).parameters)
    given = dict(zip([*shapes, "loc", "scale"], getattr(frozen, "args", ()), strict=False))
    given |= getattr(frozen, "kwds", {})

    def positive(key: str, default: object = None) -> Expr:
        return nonnegative(given.get(key, default), f"{key} of {name}", allow_zero=False)

    location = exact(given.get("loc", 0), f"loc of {name}")
    if location.is_infinite:
        raise InputError(f"loc of {name} must be finite.")
    t = sympy.Dummy(real=True)
    standard = FAMILIES[kind](*map(positive, shapes))
    return standard.pushed(sympy.Tuple(location + positive("scale", 1) * t), [t])
