"""Formulas as LaTeX, as a paper prints them."""

from __future__ import annotations

from typing import Any

from sympy import Expr
from sympy.printing.latex import LatexPrinter

from theorykit.display.normal import with_normal_functions
from theorykit.display.printer import PaperPrinter, PlainPrinter


def latex(expr: object, **settings: Any) -> str:
    r"""One line, with Φ, φ, ReLU and 1/√(2π). With SymPy's `settings` it is in SymPy's form."""
    return PlainPrinter(settings).doprint(expr) if settings else PaperPrinter([expr]).write(expr)


def is_printed_as_sum(expr: Expr) -> bool:
    """Whether `latex(expr)` needs brackets in a product. It does for erf(b/√2) = 2Φ(b) − 1."""
    return bool(expr.is_Add or with_normal_functions(expr).is_Add)


def latex_inside(expr: object, printer: LatexPrinter) -> str:
    """For the `_latex` hook of an object: `latex`, with the settings of SymPy's `printer`."""
    if isinstance(printer, PaperPrinter):
        return printer._print(expr)
    usual = LatexPrinter()._settings
    known = LatexPrinter._default_settings.keys() - {"mode"}
    return latex(expr, **{k: x for k in known if (x := printer._settings[k]) != usual[k]})


def as_in_notebook(self: Any, printer: LatexPrinter) -> str:
    """The `_latex` hook of a class, so that `sympy.latex` gives what Jupyter typesets."""
    if hasattr(self, "to_latex"):
        return self.to_latex()
    shown = self._repr_latex_() or r"\varnothing"
    return shown.removeprefix("$").removesuffix("$").removeprefix(r"\displaystyle ")
