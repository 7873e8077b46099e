"""How a Quantity shows itself: `name = closed form ≈ digits`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import sympy

from theorykit import limits
from theorykit.display import plotting
from theorykit.display.latex import latex
from theorykit.display.numbers import decimal_of
from theorykit.display.steps import Step, Steps
from theorykit.display.text import text_in_math
from theorykit.errors import InputError, TheoryError
from theorykit.numerics.nodes import Node
from theorykit.quantity import composition, naming
from theorykit.quantity.arrays import with_special_cases
from theorykit.quantity.definition import Definition

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHOWN_DIGITS = 15
# A longer formula says less than the name and the digits do.
_LONGEST_SHOWN, _MOST_NODES = 60, 2


def as_text(definition: Definition) -> str:
    """The display for a terminal."""
    name = definition.label().name
    shown, equations = _shown(definition, name, str, " ≈ ", lambda note: f"  ({note})")
    return "\n".join([shown, *(f"  where {equation}" for equation in equations)])


def as_latex(definition: Definition, as_read: Sequence[Step] = ()) -> str:
    """The display for a notebook, with what was read unless that is in it already."""
    shown = as_math(definition)
    rows = [s for s in as_read if s.left is not None or latex(s.right) not in shown]
    if rows:
        shown = (
            rf"\begin{{array}}{{l}} \displaystyle {shown} \\ {Steps(rows).latex()} \end{{array}}"
        )
    return rf"$\displaystyle {shown}$"


def as_math(definition: Definition) -> str:
    """The name, formula and digits, for math mode."""

    def remark(note: str) -> str:
        return r"\quad " + text_in_math(f"({note})")

    shown, equations = _shown(definition, definition.label().symbol, latex, r" \approx ", remark)
    if equations:
        rows = rf"\displaystyle {shown} \\ \text{{where}} \\ {Steps(equations).latex()}"
        shown = rf"\begin{{array}}{{l}} {rows} \end{{array}}"
    return shown


def _told_apart(
    definition: Definition, where: tuple[Step, ...]
) -> tuple[sympy.Expr, tuple[Step, ...]]:
    """The formula and its equations, with distinct names if it holds several traces."""
    if len(problems := naming.problems_in(definition.expr)) < 2:
        return definition.expr, where
    owned = [step for step in definition.steps() if getattr(step, "problem", None) in problems]
    formula = Step("", None, definition.expr)
    *steps, formula = naming.told_apart([*dict.fromkeys([*owned, *where]), formula])
    return formula.right, tuple(steps)


def _where(definition: Definition) -> tuple[Step, ...]:
    """The equations and the named parts behind a formula that still has parameters."""
    if not definition.parameters():
        return ()
    try:
        parts = composition.definitions(definition.expr)
    except TheoryError:
        parts = []
    return (*definition.where(), *(Step("a part", *sides) for sides in parts))


def _shown(
    definition: Definition,
    name: str,
    write: Callable[[sympy.Expr], str],
    about: str,
    remark: Callable[[str], str],
) -> tuple[str, tuple[Step, ...]]:
    """The first line of a display, and the equations below it."""
    sides, digits, note = [name] if name else [], "", definition.label().rests_on
    where = _where(definition)
    try:
        expr = definition.expr
        is_number = not (expr.free_symbols or expr.is_infinite)
        is_hidden = is_number and _is_long(expr, most_nodes=0 if name else _MOST_NODES)
        if not is_hidden:
            formula, where = _told_apart(definition, where)
            sides += [write(formula)] if write(formula) != name else []
        if is_hidden or (is_number and not expr.is_Integer):
            value = definition.evalf_up_to(SHOWN_DIGITS)
            sides += ["0"] if value.is_zero else []  # A value is 0 only if that is proved.
            digits = "" if value.is_zero else about + write(value)
    except TheoryError as error:
        note = f"no value: {error}"
    return (" = ".join(sides) + digits + (remark(note) if note else "")).strip(), where


def _is_long(expr: sympy.Expr, *, most_nodes: int) -> bool:
    if expr.has(composition.Part):
        return True
    if nodes := len(expr.atoms(Node)):
        return nodes > most_nodes
    bits = sum(x.p.bit_length() + x.q.bit_length() for x in expr.atoms(sympy.Rational))
    return sympy.count_ops(expr) + bits // 12 > _LONGEST_SHOWN


def formatted(definition: Definition, spec: str) -> str:
    """Format as a Decimal would be, from enough digits that each one shown is right."""
    if definition.evalf_up_to(3).has(sympy.I):
        raise InputError("The value is not real. Format complex() of it, or use evalf().")
    places = re.search(r"\.(\d+)", spec)
    if places is None:
        spec = re.sub(r"([eEfFgG%]?)$", lambda kind: ".6" + (kind[1] or "g"), spec, count=1)
    shown = int(places[1]) if places else 6
    if spec[-1] in "fF%":
        shown += decimal_of(definition.evalf_up_to(3)).adjusted() + (3 if spec[-1] == "%" else 1)
    shown = max(1, shown + (spec[-1] in "eE"))
    spare = max(0, min(SHOWN_DIGITS, definition.most_digits() - shown))
    return format(decimal_of(definition.evalf(limits.checked_digits(shown) + spare)), spec)


def draw(definition: Definition, ax: Axes | None, span: tuple[float, float] | None) -> Axes:
    """The curve of a definition with one parameter."""
    (name,) = definition.parameters()
    is_positive = any(free.is_positive for free in definition.expr.free_symbols)
    x = plotting.points(span or definition.typical_range() or (0.02 if is_positive else -4, 4))
    y = with_special_cases(definition, definition.array_function(), x)
    ax, label = plotting.axes(ax), definition.label()
    ax.plot(x, y, color=plotting.next_color(ax), label=plotting.plain(label.name) or None)
    ax.set_xlabel(plotting.math(latex(sympy.Symbol(name))))
    if label.symbol or sympy.count_ops(definition.expr) < 10:
        ax.set_ylabel(plotting.math(label.symbol or latex(definition.expr), otherwise=label.name))
    return ax
