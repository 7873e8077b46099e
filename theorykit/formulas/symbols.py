"""The symbols of formulas. They are real, and are always matched by name."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Mapping

import sympy

GREEK = {
    "α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "epsilon", "ϵ": "epsilon",
    "ζ": "zeta", "η": "eta", "θ": "theta", "ϑ": "theta", "ι": "iota", "κ": "kappa",
    "λ": "lambda", "μ": "mu", "µ": "mu", "ν": "nu", "ξ": "xi", "ρ": "rho", "σ": "sigma",
    "τ": "tau", "υ": "upsilon", "φ": "phi", "ϕ": "phi", "χ": "chi", "ψ": "psi", "ω": "omega",
    "Γ": "Gamma", "Δ": "Delta", "Θ": "Theta", "Λ": "Lambda", "Ξ": "Xi", "Σ": "Sigma",
    "Φ": "Phi", "Ψ": "Psi", "Ω": "Omega",
}  # fmt: skip
_DECORATED = re.compile(
    r"(?:\\(hat|bar|tilde|underline|mathcal)\b\s*)?"
    r"\{?(\\?[^\W\d_]+)\}?((?:_\w+|_\{\w+\})?)(\^\*|\^\{\*\}|\^\\star)?"
)
_SIGNS = re.compile(r"_(?:[-+]|\{[-+]+\})$")


def symbol(name: str, *, positive: bool = False) -> sympy.Symbol:
    """The real symbol of this name."""
    return sympy.Symbol(name, positive=True) if positive else sympy.Symbol(name, real=True)


Z = symbol("z")


class Opaque(sympy.Expr):
    """An expression that may bind variables, as a mean does, so that no case can be moved out."""

    def has(self, *patterns: object) -> bool:
        # SymPy asks this before it pulls a Piecewise to the outside, which it does to every
        # condition. That would take the bound variable out with it.
        return patterns != (sympy.Piecewise,) and super().has(*patterns)


def spelled_signs(subscript: str) -> str:
    """_plus_minus for _{+-}."""
    return "".join({"+": "_plus", "-": "_minus"}.get(sign, "") for sign in subscript)


def spelled(name: object) -> str:
    """The name of a symbol, with Greek letters spelled out as the reader spells them."""
    text = _SIGNS.sub(lambda signs: spelled_signs(signs[0]), str(name).strip())
    if match := _DECORATED.fullmatch(text):
        accent, letter, rest, star = match.groups("")
        text = (
            letter + f"_{accent}" * bool(accent) + re.sub("[{}]", "", rest) + "_star" * bool(star)
        )
    return "".join(GREEK.get(letter, letter) for letter in text.lstrip("\\"))


def names_in(expr: sympy.Basic) -> tuple[str, ...]:
    """The names of the free symbols, sorted."""
    return tuple(sorted({free.name for free in expr.free_symbols}))


def substitute(expr: sympy.Basic, values: Mapping[str, sympy.Expr]) -> sympy.Basic:
    """Replace free symbols by name, all at once."""
    images = {s: values[s.name] for s in expr.free_symbols if s.name in values}
    try:
        return expr.xreplace(images)
    except ValueError:
        # SymPy's Max refuses a number whose sign it cannot find, such as Φ(−24). A case does not.
        cases = expr.replace(_is_extremum, lambda x: x.rewrite(sympy.Piecewise, deep=False))
        if cases != expr:
            with contextlib.suppress(TypeError):
                return cases.xreplace(images)
        raise


def _is_extremum(expr: sympy.Basic) -> bool:
    return isinstance(expr, sympy.Max | sympy.Min)


def assume_positive(expr: sympy.Basic, names: Iterable[str]) -> sympy.Basic:
    """Narrow the named symbols to positive values."""
    return substitute(expr, {name: symbol(name, positive=True) for name in names})
