"""How a system of equations shows itself."""

from __future__ import annotations

from collections.abc import Sequence

import sympy

from theorykit.display.latex import latex
from theorykit.display.steps import Step
from theorykit.formulas.symbols import symbol
from theorykit.quantity.intervals import Interval

Domain = Sequence[tuple[str, Interval]]


def system_as_text(steps: Sequence[Step], domain: Domain) -> str:
    """The equations, the named parts, the potential and the domain, for a terminal."""

    def line(step: Step) -> str:
        sides = " = ".join(str(side) for side in (step.left, step.right) if side is not None)
        return {"where": "  where ", "the potential": "potential: "}.get(step.reason, "") + sides

    bounds = (f"{name} in [{low}, {high}]" for name, (low, high) in domain)
    return "\n".join(filter(None, [*map(line, steps), ", ".join(bounds)]))


def system_as_math(steps: Sequence[Step], domain: Domain) -> str:
    """The same, for math mode."""

    def row(step: Step) -> str:
        left = r"\text{potential}" if step.left is None else latex(step.left)
        return r"\text{where}\quad " * (step.reason == "where") + f"{left} &= {latex(step.right)}"

    bounds = (rf"{latex(symbol(x))} &\in {latex(sympy.Interval(*ends))}" for x, ends in domain)
    body = r" \\ ".join([*map(row, steps), *bounds])
    return rf"\begin{{aligned}} {body} \end{{aligned}}"
