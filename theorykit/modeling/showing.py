"""How a model shows itself: its parameters, its assumptions and its equations."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import sympy

from theorykit.display.latex import latex
from theorykit.display.lines import COLUMN, stacked, where_list
from theorykit.display.numbers import float_numeral
from theorykit.display.printer import PaperPrinter
from theorykit.display.steps import sides_of
from theorykit.display.text import text_in_math
from theorykit.formulas.symbols import Z, names_in, symbol
from theorykit.gaussian.activation import Activation
from theorykit.modeling.parameter import Parameter

if TYPE_CHECKING:
    from theorykit.modeling.model import Model


def as_text(model: Model) -> str:
    """The display for a terminal."""
    given = ", ".join(f"{name}={_as_text(value)}" for name, value in model._values.items())
    lines = [*(text for text, _ in model._assumptions()), *map(str, model._equations())]
    return "\n  ".join([f"{type(model).__name__}({given})", *lines])


def as_math(model: Model) -> str:
    """The display for math mode."""
    steps, assumptions = model._equations(), [x for _, x in model._assumptions()]
    letters = {key: parameter.symbol for key, parameter in model._parameters.items()}
    sides = sides_of(steps)
    names = {x: letters[x.name] for f in sides for x in f.free_symbols if x.name in letters}
    taken = " ".join([*assumptions, *letters.values()])
    printer = PaperPrinter(sides, names=names, room=COLUMN, taken=taken)
    # Where z has a meaning in the equations, the activations get another letter.
    z = Z if "z" not in names_in(sympy.Tuple(*sides)) else symbol("u")
    shown = {k: _as_latex(model._parameters[k], x, printer, z) for k, x in model._values.items()}
    functions = [shown.pop(key) for key, x in model._values.items() if isinstance(x, Activation)]
    title = rf"\textbf{{{type(model).__name__.replace('_', ' ')}:}}\ "
    lines = list(filter(None, (r",\ ".join(group) for group in (functions, shown.values()))))
    lines = [title + "".join(lines[:1]), *lines[1:], *assumptions]
    for step in steps:
        equation = " = ".join(printer.write(x) for x in (step.left, step.right) if x is not None)
        lines.append(r" \qquad ".join(filter(None, [equation, text_in_math(step.reason)])))
    return stacked([*lines, *where_list(f"{x} = {part}" for x, part in printer.definitions())])


def _as_text(value: object) -> str:
    if isinstance(value, Activation | str):
        return repr(getattr(value, "name", value))
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _as_latex(parameter: Parameter, value: Any, printer: PaperPrinter, z: sympy.Symbol) -> str:
    if isinstance(value, Activation):
        z = Z if z.name in value.parameters else z
        return f"{parameter.symbol}({z}) = {printer.write(value.expr.xreplace({Z: z}))}"
    if isinstance(value, sympy.Symbol) and value.name == parameter._name:
        return parameter.symbol + r"\text{ free}"
    if hasattr(value, "_in_words"):
        return rf"{parameter.symbol} \sim {value._in_words()}"
    if isinstance(value, str | float):
        shown = text_in_math(value) if isinstance(value, str) else float_numeral(value, 12).latex()
    else:
        shown = latex(dict(value) if isinstance(value, Mapping) else value)
    return f"{parameter.symbol} = {shown}"
