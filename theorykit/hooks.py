"""What a lower layer needs from a higher one. The package fills it in when it is imported."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

# The Quantity of a formula with typed averages, such as E[z^2]. Means are built on Quantity.
with_gaussian_means: Callable[[Any], Any]


def convex_cases(function: Any, variable: Any) -> Any:
    """The pieces of a function in a typed prox(…). Finding them takes interval arithmetic."""
    return importlib.import_module("theorykit.numerics.convex").convex_cases(function, variable)
