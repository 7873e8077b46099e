"""Matrix expressions as text and as LaTeX."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING

import sympy

from theorykit.display.latex import is_printed_as_sum
from theorykit.display.latex import latex as to_math

if TYPE_CHECKING:
    from theorykit.matrices.terms import Term

_LETTERS = {
    "X": ("gaussian",),
    "W": ("wigner",),
    "O": ("haar",),
    "D": ("diagonal",),
    "F": ("features", "equivalent"),
}


def names_of(*terms: Term) -> dict[Term, str]:
    """The name of each matrix. One without a name has its kind's letter, numbered if need be."""
    names: dict[Term, str] = {}
    given = {x: x.tag.name for term in terms for x in term.parts() if x.tag and x.tag.name}
    for letter, kinds in _LETTERS.items():
        leaves = sorted({x for term in terms for x in term.leaves(*kinds)}, key=lambda x: x.tag[:2])  # type: ignore[index]
        numbered = (f"{letter}{number}" for number in itertools.count(1))
        choices = itertools.chain([letter] * (len(leaves) == 1), numbered)
        free = (x for x in choices if x not in given.values())
        names |= {leaf: given.get(leaf) or next(free) for leaf in leaves}
    return names


def text(term: Term, names: Mapping[Term, str] | None = None) -> str:
    """As it would be typed."""
    return _Text(names or names_of(term)).write(term)


def latex(term: Term, names: Mapping[Term, str] | None = None) -> str:
    """As it would be printed."""
    return _Latex(names or names_of(term)).write(term)


def side(size: sympy.Expr) -> str:
    """A size as a multiple of d."""
    if size.is_Integer:
        return "d" if size == 1 else f"{size}d"
    return f"{size} d" if size.is_Symbol else f"({size}) d"


def described(*terms: Term) -> list[str]:
    """For each term, what it is and its shape, with the same names throughout."""
    names = names_of(*terms)
    return [f"{text(x, names)} is {side(x.shape[0])} × {side(x.shape[1])}" for x in terms]


class _Text:
    times, scaled, over, transposed = " @ ", "{} * {}", "{} / {}", "{}.T"
    inverse, pseudo_inverse, raised, brackets = "{}.inv()", "{}.pinv()", "{}**{}", "({})"

    def __init__(self, names: Mapping[Term, str]) -> None:
        self.names = names

    def number(self, value: sympy.Expr) -> str:
        return str(value)

    def exponent(self, value: sympy.Expr) -> str:
        return str(value) if value.is_Integer else f"({value})"

    def is_compound(self, base: Term) -> bool:
        return base.kind in ("sum", "product") or (base.kind == "power" and base.detail != -1)

    def applied(self, function: sympy.Lambda, base: Term) -> str:
        formula = function(sympy.Symbol("x", real=True))
        return f"{self._enclosed(base, self.is_compound(base))}.apply('{formula}')"

    def write(self, term: Term) -> str:
        if term.kind == "scalar":
            return self.number(term.detail)
        if term.kind == "sum":
            first, *others = map(self.write, term.operands)
            signed = (f" - {x[1:].lstrip()}" if x[0] == "-" else f" + {x}" for x in others)
            return first + "".join(signed)
        if term.kind == "product":
            return self._product(term)
        if term.tag:
            return self.number(sympy.Symbol(self.names[term]))
        if term.kind == "function":
            return self.applied(term.detail, term.operands[0])
        base = self._enclosed(term.operands[0], self.is_compound(term.operands[0]))
        if term.kind != "power":
            return (self.pseudo_inverse if term.kind == "pinv" else self.transposed).format(base)
        form = self.inverse if term.detail == -1 else self.raised
        return form.format(base, self.exponent(term.detail))

    def _enclosed(self, term: Term, needed: bool) -> str:
        return self.brackets.format(self.write(term)) if needed else self.write(term)

    def _product(self, term: Term) -> str:
        factor = sympy.Mul(*(part.detail for part in term.operands if not part.shape))
        parts = [part for part in term.operands if part.shape]
        is_alone = factor == 1 and len(parts) == 1
        shown = self.times.join(self._enclosed(x, x.kind == "sum" and not is_alone) for x in parts)
        sign = "-" if factor.could_extract_minus_sign() else ""
        above, below = sympy.fraction(-factor if sign else factor)
        if above != 1:
            written = self.number(above)
            shown = self.scaled.format(
                self.brackets.format(written) if above.is_Add else written, shown
            )
        if below != 1:
            written, is_compound = self.number(below), below.is_Add or below.is_Mul
            shown = self.over.format(
                shown, self.brackets.format(written) if is_compound else written
            )
        return sign + shown


class _Latex(_Text):
    times, scaled, over, transposed = " ", r"{} \, {}", "{} / {}", r"{}^{{\top}}"
    inverse = raised = "{}^{{{}}}"
    pseudo_inverse, brackets = "{}^{{+}}", r"\left({}\right)"

    def number(self, value: sympy.Expr) -> str:
        is_hidden_sum = is_printed_as_sum(value) and not value.is_Add
        return self.brackets.format(to_math(value)) if is_hidden_sum else to_math(value)

    def is_compound(self, base: Term) -> bool:
        return bool(base.operands) and not base.tag

    def applied(self, function: sympy.Lambda, base: Term) -> str:
        formula = to_math(function(sympy.Symbol("x", real=True)))
        return rf"\left[{formula}\right]_{{x = {self.write(base)}}}"

    def exponent(self, value: sympy.Expr) -> str:
        return str(value)
