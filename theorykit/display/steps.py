"""Derivations, shown as aligned equations."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import sympy

from theorykit.display.console import printable
from theorykit.display.latex import latex
from theorykit.display.lines import CELL, COLUMN, INDENT, aligned, broken, in_notebook, paged
from theorykit.display.printer import PaperPrinter
from theorykit.display.text import text_in_math
from theorykit.display.widths import width
from theorykit.formulas.symbols import Z

READ_AS = "as read"
# In points. A wider left side gets a line of its own.
_WIDEST_LEFT = 50.0


@dataclass(frozen=True)
class Step:
    """One line of a derivation: `left = right`, because of `reason` (plain text)."""

    reason: str
    left: sympy.Basic | None = None
    right: sympy.Basic | None = None

    @printable
    def __str__(self) -> str:
        equation = " = ".join(str(side) for side in (self.left, self.right) if side is not None)
        return (
            f"{equation}    [{self.reason}]"
            if equation and self.reason
            else equation or self.reason
        )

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
        return "\n".join(
            f"  = {step.right}    [{step.reason}]" if continues else str(step)
            for step, continues in zip(self, _continuing(self), strict=True)
        )

    def latex(self) -> str:
        """The steps as an `aligned` environment, ready for a column of a paper."""
        return paged(equations(self))

    def _repr_latex_(self) -> str:
        return in_notebook(equations(self, CELL))

    def _latex(self, printer: object) -> str:
        return equations(self)


def _continuing(steps: Sequence[Step]) -> Iterator[bool]:
    """For each step, whether it starts from the right side of the one before."""
    for k, step in enumerate(steps):
        is_equation = step.left is not None and step.right is not None
        yield bool(k) and is_equation and step.left == steps[k - 1].right != 0


def sides_of(steps: Sequence[Step]) -> list[sympy.Basic]:
    """All the formulas in the steps. In a definition f(z) = …, z is bound."""
    sides = []
    for step in steps:
        own = step.left.args if isinstance(step.left, sympy.core.function.AppliedUndef) else ()
        is_function = own and all(x.is_Symbol for x in own)
        found = [side for side in (step.left, step.right) if side is not None]
        sides += [sympy.Lambda(own, sympy.Tuple(*found))] if is_function else found
    return sides


def equations(
    steps: Sequence[Step],
    room: float = COLUMN,
    *,
    names: Mapping[sympy.Basic, str] | None = None,
    with_reasons: bool = True,
) -> str:
    """The steps aligned at their equals signs, with no line wider than `room` points."""
    printer = PaperPrinter(sides_of(steps), names=names, room=room - _WIDEST_LEFT / 2)
    rows: list[tuple[str, str, str]] = []
    for step, continues in zip(steps, _continuing(steps), strict=True):
        reason = text_in_math(step.reason) if with_reasons else ""
        sides = [printer.write(side) for side in (step.left, step.right) if side is not None]
        if len(sides) == 2:
            rows.append(("" if continues and with_reasons else sides[0], f"= {sides[1]}", reason))
        else:
            rows.append(("", sides[0], reason) if sides else ("", reason, ""))
    for k, (name, part) in enumerate(printer.definitions()):
        rows += [("", r"\text{where}", "")] * (k == 0) + [(name, f"= {part}", "")]
    return aligned(_laid_out(rows, room))


def _laid_out(rows: Sequence[tuple[str, str, str]], room: float) -> Iterator[str]:
    """Rows of a left side, the rest and a reason. Reasons get a column if there is room for one."""
    lefts, rests, reasons = (max((width(row[k]) for row in rows), default=0) for k in range(3))
    if lefts + rests + reasons + 10 <= room:
        yield from (f"{x} &{rest}{f' && {why}' * bool(why)}".lstrip() for x, rest, why in rows)
        return
    widest = lefts if lefts + rests <= room and not reasons else _WIDEST_LEFT
    room -= max((width(row[0]) for row in rows if width(row[0]) <= widest), default=0)
    for left, rest, reason in rows:
        if width(left) > widest and rest == "= 0" and not reason:
            left, rest = "", f"{left} = 0"
        elif width(left) > widest:
            yield from (f"& {line}" for line in broken(left, room))
            left = ""
        lines = broken(rest, room)
        if reason and width(beside := rf"{lines[-1]} \qquad {reason}") <= room:
            lines[-1] = beside
        elif reason:
            lines += [rf"\qquad {x.removeprefix(INDENT)}" for x in broken(reason, room - 20)]
        yield f"{left} &{lines[0]}".lstrip()
        yield from (f"& {line}" for line in lines[1:])
