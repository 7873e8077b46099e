"""A law in words and formulas."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import sympy
from sympy import Expr

from theorykit.distributions.components import Atoms, Component, Density, Measured, Normal
from theorykit.distributions.shares import merged
from theorykit.formulas.symbols import names_in, symbol

_SHOWN_ATOMS = 8


def described(parts: Any, write: Callable[[Any], str], words: Callable[[str], str]) -> str:
    """Each component with its share. `write` sets a formula, and `words` sets text."""
    shown = []
    for component, share in parts:
        text = _component(component, share, write, words)
        is_bare = share == 1 or isinstance(component, Atoms)
        shown.append(text if is_bare else write(share) + words(" of ") + text)
    return words("; ").join(shown)


def _component(
    component: Component, share: Expr, write: Callable[[Any], str], words: Callable[[str], str]
) -> str:
    def point(values: sympy.Tuple) -> str:
        return write(values[0] if len(values) == 1 else values)

    if isinstance(component, Atoms):
        pairs = merged(component.pairs)
        shown = [write(share * s) + words(" at ") + point(x) for x, s in pairs[:_SHOWN_ATOMS]]
        more = [words(f"and {len(pairs) - _SHOWN_ATOMS} more")] * (len(pairs) > _SHOWN_ATOMS)
        return words(", ").join(shown + more)
    letter = next(x for x in ("t", "s", "u", "t'") if x not in names_in(component))
    count = len(component.bases)
    plain = {
        x: symbol(f"{letter}{k + 1}" if count > 1 else letter)
        for k, x in enumerate(component.bases)
    }
    if isinstance(component, Density):
        law = words("density in proportion to ") + write(component.weight.xreplace(plain))
        law += words(" on ") + f"({write(component.low)}, {write(component.high)})"
    elif isinstance(component, Measured):
        law = words(f"{len(component.rows):,} measured values")
    else:
        law = words("standard normal" if isinstance(component, Normal) else "a limiting spectrum")
    if tuple(component.values) == component.bases:
        return law
    return (
        point(component.values.xreplace(plain))
        + words(", for ")
        + point(sympy.Tuple(*plain.values()))
        + words(": ")
        + law
    )
