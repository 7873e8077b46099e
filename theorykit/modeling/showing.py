"""How a model shows itself: its parameters, its assumptions and its equations."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import sympy

from theorykit.display.latex import latex
from theorykit.display.numbers import float_numeral
from theorykit.display.text import text_in_math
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
    shown = {key: _as_latex(model._parameters[key], x) for key, x in model._values.items()}
    functions = [shown.pop(key) for key, x in model._values.items() if isinstance(x, Activation)]
    title = rf"\textbf{{{type(model).__name__.replace('_', ' ')}:}}\ "
    lines = list(filter(None, (r",\ ".join(group) for group in (functions, shown.values()))))
    lines = [title + "".join(lines[:1]), *lines[1:], *(x for _, x in model._assumptions())]
    lines += [s.latex().replace("&&", r"\qquad").replace("&", "") for s in model._equations()]
    rows = " \\\\\n".join(f"& {line}" for line in lines)
    return f"\\begin{{aligned}}\n{rows}\n\\end{{aligned}}"


def _as_text(value: object) -> str:
    if isinstance(value, Activation | str):
        return repr(getattr(value, "name", value))
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _as_latex(parameter: Parameter, value: Any) -> str:
    if isinstance(value, Activation):
        return f"{parameter.symbol}(z) = {latex(value.expr)}"
    if isinstance(value, sympy.Symbol) and value.name == parameter._name:
        return parameter.symbol + r"\text{ free}"
    if isinstance(value, str | float):
        shown = text_in_math(value) if isinstance(value, str) else float_numeral(value, 12).latex()
    else:
        shown = latex(dict(value) if isinstance(value, Mapping) else value)
    return f"{parameter.symbol} = {shown}"
