"""Formulas as LaTeX, with names typeset as they were typed."""

from __future__ import annotations

from typing import Any

import sympy
from sympy.printing.latex import LatexPrinter

_ACCENTS = ("hat", "bar", "tilde")


def latex(expr: object, **settings: Any) -> str:
    r"""As `sympy.latex`, but q_hat is \hat{q} and q_star is q^{*}."""
    return _Printer(settings).doprint(expr)


def latex_inside(expr: object, printer: LatexPrinter) -> str:
    """For the `_latex` hook of an object: `latex`, with the settings of SymPy's `printer`."""
    known = printer._settings.keys() & LatexPrinter._default_settings.keys() - {"mode"}
    return latex(expr, **{name: printer._settings[name] for name in known})


class _Printer(LatexPrinter):
    def _deal_with_super_sub(self, string: str, style: str = "plain") -> str:
        stem, *scripts = string.split("_")
        accents = [script for script in scripts if script in _ACCENTS]
        if not accents and "star" not in scripts:
            return super()._deal_with_super_sub(string, style)
        letter = stem.rstrip("0123456789") or stem
        below = [stem[len(letter) :], *(x for x in scripts if x not in (*_ACCENTS, "star"))]
        written = super()._deal_with_super_sub("_".join(filter(None, [letter, *below])), style)
        letter, underscore, subscript = written.partition("_")
        for accent in accents:
            letter = rf"\{accent}{{{letter}}}"
        return letter + underscore + subscript + "^{*}" * ("star" in scripts)

    def _hprint_Function(self, name: str) -> str:
        is_decorated = {*_ACCENTS, "star"} & set(name.split("_")[1:])
        return self._deal_with_super_sub(name) if is_decorated else super()._hprint_Function(name)

    def _print_Pow(self, expr: sympy.Pow) -> str:
        written = super()._print_Pow(expr)
        if expr.base.is_Symbol and (base := self._print(expr.base)).endswith("^{*}"):
            # TeX takes no second superscript.
            return written.replace(f"{base}^", f"{{{base}}}^")
        return written
