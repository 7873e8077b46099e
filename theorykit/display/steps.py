"""Derivations, shown as aligned equations."""

from __future__ import annotations

from dataclasses import dataclass

import sympy

from theorykit.display.console import printable
from theorykit.display.latex import latex
from theorykit.display.text import text_in_math
from theorykit.formulas.symbols import Z

READ_AS = "as read"


@dataclass(frozen=True)
class Step:
    """One line of a derivation: `left = right`, because of `reason` (plain text)."""

    reason: str
    left: sympy.Basic | None = None
    right: sympy.Basic | None = None

    @printable
    def __str__(self) -> str:
        equation = " = ".join(str(side) for side in (self.left, self.right) if side is not None)
        return f"{equation}    [{self.reason}]" if equation else self.reason

    def latex(self) -> str:
        """One row of an `aligned` environment."""
        reason = text_in_math(self.reason)
        sides = [latex(side) for side in (self.left, self.right) if side is not None]
        if len(sides) == 2:
            return f"{sides[0]} &= {sides[1]} && {reason}"
        return f"& {sides[0]} && {reason}" if sides else f"& {reason}"


def function_as_read(name: str, expr: sympy.Expr) -> Step:
    """The line that shows what a typed function of z was understood to be."""
    return Step(READ_AS, sympy.Function(name)(Z), expr)


class Steps(tuple[Step, ...]):
    """The rules or equations behind a result, in order."""

    __slots__ = ()

    @printable
    def __repr__(self) -> str:
        return "\n".join(str(step) for step in self)

    def latex(self) -> str:
        """The steps as an `aligned` environment, ready for a paper."""
        rows = " \\\\\n".join(step.latex() for step in self)
        return f"\\begin{{aligned}}\n{rows}\n\\end{{aligned}}"

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {self.latex()}$"
