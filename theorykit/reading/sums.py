"""Sums, products and minima as papers write them, and sums and integrals as programs call them."""

from __future__ import annotations

import re

import sympy

from theorykit.formulas import guards
from theorykit.formulas.symbols import names_in, symbol
from theorykit.reading.averages import AverageReader
from theorykit.reading.cursor import CLOSING
from theorykit.reading.names import is_variable_name
from theorykit.reading.tokens import Token

_CALLS = {
    "sum": "∑", "summation": "∑", "nsum": "∑", "prod": "∏", "product": "∏",
    "integral": "∫", "integrate": "∫", "nintegrate": "∫",
}  # fmt: skip
_LIBRARIES = ("", "sympy", "sym", "sp", "math")


def sum_of(
    term: sympy.Expr, index: sympy.Symbol, low: sympy.Expr, high: sympy.Expr, *, short: bool = True
) -> sympy.Expr:
    """The sum, which is written out if it is short, unless `short` is False."""
    from theorykit.numerics.sums.node import Summation  # Most formulas do without it.

    total = Summation.of(term, index, low, high)
    return guards.bounded(total.written_out()) if short else total


class SumReader(AverageReader):
    """If the formula `is_shown` as it was typed, short sums are not written out."""

    is_shown = False

    def word(self, token: Token) -> sympy.Basic:
        kind = _CALLS.get(token.text.lower())
        if (
            kind
            and token.library in _LIBRARIES
            and token.text not in self.names
            and self.at("(", "[")
        ):
            return self._call_with_limits(token, kind)
        if token.text == "arg" and self.next.text.startswith("min_"):
            token = token._replace(text="arg" + self.take().text)
        found = re.fullmatch("(argmin|min)_(.+)", token.text)
        if found and is_variable_name(found[2]) and token.text not in self.names:
            return self._minimum(token, found[1], symbol(found[2]))
        return super().word(token)

    def _minimum(self, token: Token, kind: str, x: sympy.Symbol) -> sympy.Expr:
        """The least value of the next bracket, or for the `kind` argmin the x that gives it."""
        from theorykit.numerics.proximal import minimiser  # Most formulas do without it.

        names, self.names = self.names, {*self.names, x.name}
        objective = self.number(self.atom()) if self.at(*CLOSING) else None
        self.names = names
        if objective is None or self.at("^", "*", "/") or self.starts_factor():
            raise self.error(
                f"put all that is minimised in one bracket, and any factor before {kind}.", token
            )
        if self.is_shown:
            return self.shown(f"{kind}_{x}", objective)
        self.loosely_bound[x] = token
        best = self.build(token, minimiser, objective, x)
        if kind == "argmin":
            return best
        return self.build(token, guards.substituted, objective, {x.name: best})

    def series(self, token: Token) -> sympy.Expr:
        """Read what follows ∑ or ∏, up to the next + or −."""
        subscript = [part.text for part in self.group(1)] if self.at("_") else []
        if subscript[2:4] == ["=", "±"] or subscript[2:3] == ["in"]:
            return self._over_values(token)
        high = self.script(self.latex_argument) if self.accept("^") else None
        index, low, below = self._range(token)
        if high is None:
            high = self.script(self.latex_argument) if self.accept("^") else below
        if high is None:
            raise self.error(r"the upper limit is missing, as in \sum_{k=1}^{\infty}.", token)
        term, measure = self._term(token, index)
        return self._combined(token, token.text, term, index, low, high) * measure

    def _over_values(self, token: Token) -> sympy.Expr:
        """Read a sum or product with a subscript such as y = ±1 or y ∈ {0, 1}."""
        problem = r"list the values, as in \sum_{y = \pm 1} or \sum_{y \in \{0, 1\}}."
        self.index += 2
        index = self._bound_name()
        if self.take().text == "=" and self.accept("±"):
            size = self.number(self.product())
            values = [-size, size]
        elif self.next.typed in (r"\{", r"\lbrace", "{"):
            values = [self.number(value) for value in self.bracket()[0]]
        else:
            raise self.error(problem)
        self.require("}", problem)
        term, measure = self._term(token, index)
        if self.is_shown:
            del self.loosely_bound[index]
            return self.shown(f"{token.text}_{index}", term, sympy.Tuple(*values)) * measure
        self._require_formula_in(token, term, index)
        terms = [self.build(token, guards.substituted, term, {index.name: x}) for x in values]
        return (sympy.Add if token.text == "∑" else sympy.Mul)(*terms) * measure

    def shown(self, name: str, *arguments: sympy.Expr) -> sympy.Expr:
        """A call that is only shown. A reader that sets `is_shown` supplies it."""
        raise NotImplementedError

    def _term(self, token: Token, index: sympy.Symbol) -> tuple[sympy.Expr, sympy.Expr]:
        """The term, and the differentials that stand in it."""
        names, self.names = self.names, {*self.names, index.name}
        with self.nested():
            term = self.number(self.product())
        self.names = names
        self.loosely_bound[index] = token
        # In ∫ ∑ f dx, the dx belongs to the integral.
        markers = [marker for found in self.differentials for marker, _, _ in found]
        return term.as_independent(*markers, as_Add=False) if markers else (term, sympy.S.One)

    def _range(self, token: Token) -> tuple[sympy.Symbol, sympy.Expr, sympy.Expr | None]:
        """The index and the limits in a subscript such as k = 1, k ≥ 1 or 0 ≤ k < n."""
        problem = r"its index needs limits, as in \sum_{k=1}^{n} or \sum_{k \ge 0}."
        if not (self.accept("_") and self.accept("{")):
            raise self.error(problem, token)
        with self.nested():
            sides, signs = [self.number(self.sum())], []
            while sign := self.accept("=", "<", "<=", ">", ">="):
                signs.append(sign.text)
                sides.append(self.number(self.sum()))
        self.require("}", problem)
        if signs in (["="], [">"], [">="]) and sides[0].is_Symbol:
            return sides[0], sides[1] + int(signs == [">"]), None if signs == ["="] else sympy.oo
        if len(signs) == 2 and {*signs} <= {"<", "<="} and sides[1].is_Symbol:
            return sides[1], sides[0] + int(signs[0] == "<"), sides[2] - int(signs[1] == "<")
        raise self.error(problem, token)

    def _call_with_limits(self, token: Token, kind: str) -> sympy.Expr:
        """Read sum(f, k, 1, n), Sum(f, (k, 1, n)) or sum(f for k in range(1, n + 1))."""
        problem = f"write {token.text}(f, k, low, high), with the name k and both its limits."
        closing = ")" if self.take().text == "(" else "]"
        with self.nested(inside_bars=False):
            term, limits = self.number(self.conditional()), []
            if self.accept("for") and kind != "∫":
                limits = self._python_range(problem)
            while self.accept(","):
                limits.append(self.conditional())
        self.require(closing, problem)
        if len(limits) == 1 and isinstance(limits[0], sympy.Tuple):
            limits = list(limits[0])
        if len(limits) != 3 or not limits[0].is_Symbol:
            raise self.error(problem, token)
        variable, low, high = map(self.number, limits)
        if kind == "∫":
            return self.integrated(token, term, {variable: "d"}, (low, high))
        return self._combined(token, kind, term, variable, low, high)

    def _python_range(self, problem: str) -> list[sympy.Basic]:
        index = self._bound_name()
        if (self.next.text, self.ahead(1).text, self.ahead(2).text) != ("in", "range", "("):
            raise self.error(problem)
        self.index += 2
        ends = [self.number(end) for end in self.bracket()[0]]
        if len(ends) not in (1, 2):
            raise self.error("a range can have a start and a stop here, but no step.")
        return [index, ends[0] if len(ends) == 2 else sympy.S.Zero, ends[-1] - 1]

    def _require_formula_in(self, token: Token, term: sympy.Expr, index: sympy.Symbol) -> None:
        listed = [name for name in names_in(term) if index.name in name.split("_")[1:]]
        if listed and not self.is_shown:
            raise self.error(
                f"{listed[0]} would be one number for all {index}. Write its formula in {index}; "
                "in an equation, give that in where=.",
                token,
            )

    def _combined(
        self,
        token: Token,
        kind: str,
        term: sympy.Expr,
        index: sympy.Symbol,
        low: sympy.Expr,
        high: sympy.Expr,
    ) -> sympy.Expr:
        self._require_formula_in(token, term, index)
        if kind == "∑":
            return self.build(token, sum_of, term, index, low, high, short=not self.is_shown)
        logarithm = sympy.log(term, evaluate=False)
        total = self.build(token, sum_of, logarithm, index, low, high, short=False)
        if self.is_shown or total.written_out() is total:
            return sympy.exp(total)
        factors = (term.xreplace({index: low + k}) for k in range(int(total.count())))
        return self.build(token, lambda: guards.bounded(sympy.Mul(*factors)))
