"""How a system of equations shows itself."""

from __future__ import annotations

from collections.abc import Sequence

import sympy

from theorykit.definitions.intervals import Interval
from theorykit.display.latex import latex
from theorykit.display.lines import COLUMN, stacked, where_list
from theorykit.display.printer import PaperPrinter
from theorykit.display.steps import Step, sides_of
from theorykit.formulas.symbols import symbol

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
    given = [step for step in steps if step.reason != "where"]
    printer = PaperPrinter(sides_of(steps), room=COLUMN)

    def row(step: Step) -> str:
        left = r"\text{potential}" if step.left is None else printer.write(step.left)
        return f"{left} = {printer.write(step.right)}"

    lines, parts = [*map(row, given)], [row(step) for step in steps if step not in given]
    parts += [f"{name} = {part}" for name, part in printer.definitions()]
    parts += [rf"{latex(symbol(x))} \in {latex(sympy.Interval(*ends))}" for x, ends in domain]
    return stacked([*lines, *where_list(parts)])
