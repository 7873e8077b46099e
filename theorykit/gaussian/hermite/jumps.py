"""The values of parameters at which an exponent is not the generic one."""

from __future__ import annotations

import math
from collections.abc import Callable

import sympy

from theorykit.errors import ConvergenceError, DivergenceError, InputError
from theorykit.gaussian.hermite.leading import Leading

Jumps = dict[sympy.Basic, int | float | None]
Search = Callable[[sympy.Expr], Leading | None]

# It counts the solutions of a periodic condition. No formula can spell its name.
_WHOLE = sympy.Symbol("ℓ", integer=True)


def jumps_of(link: sympy.Expr, generic: Leading, search: Search) -> Jumps:
    """Solve witness = 0, and search again at each solution, whose own jumps come after it."""
    jumps: Jumps = {}
    for condition in dict.fromkeys(_conditions(generic.witness)):
        name = condition.lhs if isinstance(condition, sympy.Eq) else None
        if name is None or not name.is_Symbol or condition.rhs.has(name):
            jumps[condition] = None
            continue
        special = link.xreplace({name: condition.rhs})
        try:
            leading = None if special.has(sympy.nan, sympy.zoo) else search(special)
        except ConvergenceError:
            jumps[condition] = None
            continue
        except (DivergenceError, InputError):
            continue  # The link has no exponent there at all.
        if leading is None or leading.degree != generic.degree:
            jumps[condition] = leading.degree if leading else math.inf
        further = jumps_of(special, leading, search) if leading else {}
        jumps |= {condition & where: value for where, value in further.items()}
    return jumps
