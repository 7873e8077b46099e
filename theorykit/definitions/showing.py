"""How a Quantity shows itself: `name = closed form ≈ digits`."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import sympy

from theorykit import limits
from theorykit.definitions import composition, naming, typesetting
from theorykit.definitions.arrays import with_special_cases
from theorykit.definitions.definition import Definition
from theorykit.definitions.typesetting import Printed
from theorykit.display import plotting
from theorykit.display.latex import latex
from theorykit.display.lines import CELL, COLUMN, in_notebook, paged, stacked, where_list
from theorykit.display.numbers import decimal_of
from theorykit.display.printer import PaperPrinter, Remainder, is_long
from theorykit.display.steps import Step, sides_of
from theorykit.display.text import text_in_math
from theorykit.errors import InputError, TheoryError
from theorykit.numerics.nodes import Node

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHOWN_DIGITS = 15
# A longer formula says less than the name and the digits do.
_LONGEST_SHOWN, _MOST_NODES = 60, 2
# A notebook shows a number without its equations if they are more than this. to_latex() has all.
_MOST_BESIDE_A_NUMBER = 6
_LABEL_WORDS = 4
# An approximation is typically off by a percent or so, which makes further digits meaningless.
_APPROXIMATE_DIGITS = 3


def as_text(definition: Definition) -> str:
    """The display for a terminal."""
    shown, equations = _shown(definition)
    return "\n".join([shown, *(f"  where {equation}" for equation in equations)])


def as_latex(definition: Definition, as_read: Sequence[Step] = ()) -> str:
    """The display for a notebook, with what was read unless that is in it already."""
    return in_notebook(stacked(and_as_read(lines_of([definition], CELL), as_read), CELL))


def as_math(definition: Definition) -> str:
    """The name, formula, digits and "where" list, for math mode in a column of a paper."""
    return paged(stacked(lines_of([definition], COLUMN)))


def and_as_read(lines: Sequence[str], as_read: Sequence[Step]) -> list[str]:
    """The lines, and one for each typed formula that they do not show."""
    shown = " ".join(lines)
    rows = [s for s in as_read if s.left is not None or latex(s.right) not in shown]
    return [*lines, *(_equation(s, latex) + r" \qquad " + text_in_math(s.reason) for s in rows)]


def lines_of(definitions: Sequence[Definition], room: float) -> list[str]:
    """A line for each definition, and then one "where" list for them all."""
    forms = [_printed(definition, is_brief=room > COLUMN) for definition in definitions]
    where = list(dict.fromkeys(step for form in forms if form for step in form.where))
    formulas = [form.formula for form in forms if form]
    names = {x: name for form in forms if form for x, name in form.names.items()}
    labels = [definition.label() for definition in definitions]
    taken = " ".join(label.symbol for label in labels)
    printer = PaperPrinter([*formulas, *sides_of(where)], names=names, room=room, taken=taken)
    rewritten = (s for form in forms if form and not form.is_from_paper for s in form.where)
    sides = (step.right for step in dict.fromkeys(rewritten) if step.right is not None)
    printer.name_repeated_parts(*formulas, *sides)
    lines = []
    for k, (definition, form) in enumerate(zip(definitions, forms, strict=True)):
        # Results that rest on the same thing say so once.
        is_last = all(later.rests_on != labels[k].rests_on for later in labels[k + 1 :])
        lines.append(_first_line(definition, form, printer, labels[k].rests_on * is_last))
    count = len(printer.definitions())
    rows = [row for step in where if (row := _defining(step, printer.write))]
    parts = [f"{name} = {part}" for name, part in printer.definitions()]
    rows = [*parts[:count], *rows, *parts[count:]]
    # A standard normal variable needs no line of its own.
    if rows or any(r"\mathcal{N}" not in law for law in printer.laws.values()):
        rows += [rf"{letter} \sim {law}" for letter, law in printer.laws.items()]
    return [*lines, *where_list(rows, room)]


def _printed(definition: Definition, *, is_brief: bool) -> Printed | None:
    """None if the name and the digits are all that is shown."""
    with contextlib.suppress(TheoryError):
        expr, is_number = definition.expr, not definition.parameters()
        is_hidden = _is_hidden(expr, definition.label().name)
        is_huge = expr.has(composition.Part) or is_long(expr)
        if is_hidden and is_huge and (is_brief or not hasattr(definition, "as_printed")):
            return None
        form = typesetting.printed(definition)
        if is_hidden and not form.where and (is_brief or _is_hidden(expr, "")):
            return None
        if is_number and is_brief and len(form.where) > _MOST_BESIDE_A_NUMBER:
            return None if is_hidden else Printed(expr)
        return form
    return None


def _first_line(
    definition: Definition, form: Printed | None, printer: PaperPrinter, note: str
) -> str:
    sides, digits = [name] if (name := definition.label().symbol) else [], ""
    try:
        expr = definition.expr
        if form:
            written = printer.write(form.formula)
            # K = K(ρ) says no more than K(ρ).
            repeats = isinstance(expr, Node) and written.startswith((name + "^", name + r"\left("))
            sides = [written] if repeats else [*sides, written]
        if form and form.formula.has(Remainder):  # O(·) says where the series is taken and ends.
            note = note.partition("; ")[2]
        elif form and expr.is_Integer:
            sides.append(str(expr))
        elif not (expr.free_symbols or expr.is_infinite):
            sides, digits = _with_digits(definition, sides, r" \approx ", latex)
        elif not form:
            sides.append(printer.write(expr))
    except TheoryError as error:
        note = f"no value: {error}"
    remark = r" \quad " * bool(sides or digits) + text_in_math(f"({note})") if note else ""
    return (" = ".join(dict.fromkeys(sides)) + digits + remark).strip()


def _defining(step: Step, write: Callable[[sympy.Basic], str]) -> str:
    """A row of a "where" list. A reason of a few words only labels it, and is left out."""
    left, _, right = (row := _equation(step, write)).partition(" = ")
    if step.reason.startswith("("):  # The number of an equation in a paper.
        row += r" \quad " + text_in_math(step.reason)
    elif step.right is not None and len(step.reason.split()) > _LABEL_WORDS:
        row += r" \quad " + _with_subscripts(f"({step.reason})")
    return "" if left == right else row


def _with_subscripts(words: str) -> str:
    """Text for math mode, in which a name such as q_l is set as mathematics."""
    pieces = re.split(r"\b([A-Za-z]_[A-Za-z0-9])\b", words)
    return "".join(x if k % 2 else text_in_math(x) for k, x in enumerate(pieces))


def _equation(step: Step, write: Callable[[sympy.Basic], str]) -> str:
    sides = [write(side) for side in (step.left, step.right) if side is not None]
    return " = ".join(sides) or text_in_math(step.reason)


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


def _shown(definition: Definition) -> tuple[str, tuple[Step, ...]]:
    """The first line of the text, and the equations below it."""
    name, note = definition.label().name, definition.label().rests_on
    sides, digits, where = [name] if name else [], "", _where(definition)
    try:
        expr = definition.expr
        if not (is_hidden := _is_hidden(expr, name)):
            paper = getattr(definition, "as_printed", lambda: None)() if where else None
            formula, where = paper[:2] if paper else _told_apart(definition, where)
            sides += [str(formula)] if str(formula) != name else []
        if is_hidden or not (expr.free_symbols or expr.is_infinite or expr.is_Integer):
            sides, digits = _with_digits(definition, sides, " ≈ ", str)
    except TheoryError as error:
        note = f"no value: {error}"
    return (" = ".join(sides) + digits + f"  ({note})" * bool(note)).strip(), where


def _with_digits(
    definition: Definition, sides: list[str], about: str, write: Callable[[sympy.Expr], str]
) -> tuple[list[str], str]:
    is_rough = any("approximation" in x.label().rests_on for x in typesetting.family(definition))
    value = definition.evalf_up_to(_APPROXIMATE_DIGITS if is_rough else SHOWN_DIGITS)
    # A value is 0 only if that is proved.
    if value.is_zero:
        return [*sides, "0"], ""
    # An extrapolated limit has no formula but its digits.
    return [side for side in sides if side != write(value)], about + write(value)


def _is_hidden(expr: sympy.Expr, name: str) -> bool:
    """Whether it is a number whose formula would say less than its name and digits."""
    is_number = not (expr.free_symbols or expr.is_infinite)
    return is_number and _is_long(expr, most_nodes=0 if name else _MOST_NODES)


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
    letter = typesetting.parameter_symbols(definition).get(name) or latex(sympy.Symbol(name))
    ax.set_xlabel(plotting.math(letter, otherwise=name))
    if label.symbol or sympy.count_ops(definition.expr) < 10:
        ax.set_ylabel(plotting.math(label.symbol or latex(definition.expr), otherwise=label.name))
    return ax
