"""What a lower layer needs from a higher one. The package fills it in when it is imported."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

# The Quantity of a formula with typed averages, such as E[z^2]. Means are built on Quantity.
with_gaussian_means: Callable[[Any], Any]
