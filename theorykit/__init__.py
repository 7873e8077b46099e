"""Exact, high-precision and simulation-checked formulas for high-dimensional learning.

Start with `activation`, `expect` and `hermite` for Gaussian calculus, `OneStep` and `Spiked` for
the two papers by Ba et al., `self_consistent` and `limit_trace` for your own theory, and `check`
and `table` for verdicts and LaTeX.

PYTEST_DONT_REWRITE: without this mark, pytest warns if the package was imported before it started.
"""

from __future__ import annotations

import importlib
import re
from pathlib import Path

from theorykit.errors import refuse_attribute as _refuse_attribute

__version__ = "0.1.0"

# Each name loads on first use, so that the pytest plugin and the command line start quickly.
_STUB = Path(__file__).with_suffix(".pyi").read_text("utf-8")
_HOME_OF = {name: home for home, name in re.findall(r"from (\S+) import \(?\s*(\w+)", _STUB)}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> object:
    if name not in _HOME_OF:
        _refuse_attribute("module 'theorykit'", name, __all__)
    value = getattr(importlib.import_module(_HOME_OF[name]), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
