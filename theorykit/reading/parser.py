"""The grammar of formulas. It builds SymPy objects directly, so no text is ever evaluated."""

from __future__ import annotations

import operator
from collections.abc import Iterator

import sympy

from theorykit.errors import TheoryError
from theorykit.formulas import guards
from theorykit.reading import libraries
from theorykit.reading.catalogue import FUNCTIONS, modulo, real_root
from theorykit.reading.cursor import CLOSING, Given, is_condition
from theorykit.reading.sums import SumReader

_COMPARISONS = {
    "<": sympy.Lt, "<=": sympy.Le, ">": sympy.Gt, ">=": sympy.Ge, "=": sympy.Eq, "!=": sympy.Ne,
}  # fmt: skip
_ENCLOSING = {"|": ("|", "abs"), "⌊": ("⌋", "floor"), "⌈": ("⌉", "ceiling")}
_PRODUCTS = {"*": operator.mul, "/": operator.truediv, "%": modulo}


class Parser(SumReader):
    """Recursive descent over the tokens of one formula, a method for each level of precedence."""

    def formula(self) -> sympy.Expr:
        """The whole text, as one expression. A comma or a full stop may end it."""
        try:
            value = self.number(self.conditional())
        except (TypeError, ValueError, ArithmeticError, LookupError, RecursionError) as error:
            if isinstance(error, TheoryError):
                raise
            # SymPy evaluates as it builds, so any step may meet a value that it cannot handle.
            raise self.error("a value before this place is not a finite real number.") from error
        if self.at(",", ".") and self.ahead(1).kind == "end":
            self.take()
        if self.at(","):
            raise self.error("a comma stands outside a function. For decimals use a point: 0.5.")
        if self.at("="):
            raise self.error("this is an equation, where a formula is wanted. Give one side of it.")
        if self.at("_"):
            raise self.error("a subscript must follow a name, as in sigma_e, or be the + of (z)_+.")
        if self.next.kind != "end":
            raise self.error(f"'{self.next.typed}' is not expected here. Check the brackets.")
        self.require_bound(value)
        return value

    def conditional(self) -> sympy.Basic:
        value = self.logical()
        if token := self.accept("if"):
            with self.nested():
                condition = self.condition(self.logical())
                self.require("else", "'else' is missing.")
                pieces = (self.number(value), condition), (self.number(self.conditional()), True)
            return self.build(token, sympy.Piecewise, *pieces)
        if token := self.accept("over"):
            return self.build(token, operator.truediv, self.number(value), self.number(self.sum()))
        if token := self.accept("choose"):
            return self.apply(token, FUNCTIONS["binomial"], [value, self.sum()], {})
        if token := self.accept("given"):
            return Given(value, self.condition(self.logical()))
        return value

    def logical(self) -> sympy.Basic:
        value = self.conjunction()
        while is_condition(value) and (token := self.accept("|", "or")):
            if self.is_mathematica:
                self.accept("|")
            value = self.build(token, sympy.Or, value, self.condition(self.conjunction()))
        return value

    def conjunction(self) -> sympy.Basic:
        value = self.comparison()
        while is_condition(value) and (token := self.accept("&", "and")):
            value = self.build(token, sympy.And, value, self.condition(self.comparison()))
        return value

    def comparison(self) -> sympy.Basic:
        left, links = self.sum(), []
        if self.accept("in"):
            return self.interval(self.number(left))
        # Outside all brackets, = belongs to an equation.
        while not (self.at("=") and not self.depth) and (token := self.accept(*_COMPARISONS)):
            right = self.number(self.sum())
            links.append(self.build(token, _COMPARISONS[token.text], self.number(left), right))
            left = right
        return sympy.And(*links) if links else left

    def interval(self, member: sympy.Expr) -> sympy.Basic:
        """After ∈: an interval, each of whose ends is open or closed."""
        problem = "an interval such as [0, 1) should follow ∈."
        if self.next.typed not in ("(", "["):
            raise self.error(problem)
        opening = self.take()
        with self.nested():
            low = self.number(self.sum())
            self.require(",", problem)
            high = self.number(self.sum())
        if not (closing := self.accept(")", "]")):
            raise self.error(problem)
        above = sympy.Ge if opening.text == "[" else sympy.Gt
        below = sympy.Le if closing.text == "]" else sympy.Lt
        return sympy.And(
            low == -sympy.oo or self.build(opening, above, member, low),
            high == sympy.oo or self.build(closing, below, member, high),
        )

    def sum(self) -> sympy.Basic:
        first, terms = self.product(), []
        start = self.next
        while token := self.accept("+", "-"):
            term = self.number(self.product())
            terms.append(term if token.text == "+" else -term)
        if terms and self.depth in self.moduli:
            raise self.ambiguous("mod(a + b, c)", "a + mod(b, c)", start)
        self.moduli.discard(self.depth)
        if not terms:
            return first
        return self.build(start, lambda: guards.bounded(sympy.Add(self.number(first), *terms)))

    def product(self) -> sympy.Basic:
        is_negated = self.at("-")
        value, combine, is_modulus = self.signed(), _PRODUCTS["*"], False
        while True:
            token = self.next
            if is_modulus and self.at(*_PRODUCTS):
                raise self.ambiguous(f"mod(a, b {token.text} c)", f"mod(a, b) {token.text} c")
            is_modulus = token.typed == r"\bmod"
            if is_modulus and is_negated:
                raise self.ambiguous("mod(-a, b)", "-mod(a, b)")
            if self.accept(*_PRODUCTS):
                combine, right = _PRODUCTS[token.text], self.signed()
                self.moduli |= {self.depth} if is_modulus else set()
            elif self.starts_factor(value):
                if combine is not operator.mul and not self.at_differential():
                    raise self.ambiguous("(a/b)*c", "a/(b*c)")
                # As in z 2^z and z 1[z > 0].
                is_head = token.text.isdigit() and self.ahead(1).text in ("(", "[", "^")
                follows_measure = any(value == x for found in self.differentials for x, *_ in found)
                if token.kind == "number" and not (is_head or follows_measure):
                    raise self.error("an operator is missing before this number.")
                combine, right = operator.mul, self.power()
            else:
                return value
            value = self.build(token, combine, self.number(value), self.number(right))
            self.build(token, guards.bounded, value.as_coeff_Mul()[0])

    def signed(self) -> sympy.Basic:
        if token := self.accept("+", "-"):
            with self.nested():
                value = self.number(self.signed())
            return value if token.text == "+" else -value
        return self.power()

    def power(self) -> sympy.Basic:
        value = self.atom()
        if token := self.accept("plus"):
            value = self.build(token, sympy.Max, self.number(value), 0)
        elif token := self.accept("!"):
            name = "factorial2" if self.accept("!") else "factorial"
            value = self.apply(token._replace(text=name), FUNCTIONS[name], [value], {})
        if token := self.accept("^"):
            if self._is_label():
                raise self.error("a superscript in brackets is a label. Make it a subscript.")
            if self.ahead(len(self.group())).typed in ("_+", "_{+}", "₊"):  # As in (z)^2_+.
                del self.tokens[self.index + len(self.group())]
                value = self.build(token, sympy.Max, self.number(value), 0)
            return self.build(token, guards.power, self.number(value), self.exponent(value))
        return value

    def exponent(self, base: sympy.Basic) -> sympy.Expr:
        if self.at("{") and self.ahead(len(self.group())).text != "^":
            return self.latex_argument()  # In z^{2}! the factorial is not that of 2.
        with self.nested():
            exponent = self.number(self.signed())
        touches = self.next.position == self.last.end and self.last.kind == "number"
        if base is sympy.E and touches and (self.next.kind == "name" or self.at("(")):
            raise self.ambiguous("e^(2z)", "e^2*z")
        return exponent

    def atom(self) -> sympy.Basic:
        token = self.next
        if token.kind == "number":
            return self.build(self.take(), guards.decimal_number, token.text)
        if token.kind == "name":
            return self.word(self.take())
        if token.kind == "text":
            return libraries.Text(self.take().text)
        if self.at(*CLOSING):
            items, _ = self.bracket()
            is_list = len(items) != 1 or self.tokens[self.index - 2].text == ","
            is_list |= self.is_mathematica and token.text == "{"
            return sympy.Tuple(*items) if is_list else items[0]
        if self.accept(*_ENCLOSING):
            closing, name = _ENCLOSING[token.text]
            with self.nested(inside_bars=closing == "|"):
                inner = self.number(self.sum())
            self.require(closing, f"the closing {closing} is missing.")
            return self.apply(token._replace(text=name), FUNCTIONS[name], [inner], {})
        if self.accept("frac"):
            return self.build(token, operator.truediv, self.latex_argument(), self.latex_argument())
        if self.accept("binom"):
            n, k = self.latex_argument(), self.latex_argument()
            return self.apply(token, FUNCTIONS["binomial"], [n, k], {})
        if self.accept("root"):
            degree = self.latex_argument() if self.at("[") else sympy.Integer(2)
            with self.nested():
                radicand = self.number(self.atom())
            return self.build(token, real_root, radicand, degree)
        if self.accept("cases"):
            with self.nested(inside_bars=False):
                return self.build(token, sympy.Piecewise, *self.cases())
        if self.accept("average", "integral", "⟨"):
            read = {"average": self.average, "integral": self.integral, "⟨": self.angled}
            return read[token.text](token)
        if self.accept("∑", "∏"):
            return self.series(token)
        if self.at("partial"):
            raise self.error("a derivative can be typed only in an equation. Use diff().")
        if token.kind == "end":
            raise self.error("it ends too early. A number or a name should follow.")
        raise self.error(f"a number or a name should stand before '{token.typed}'.")

    def cases(self) -> Iterator[tuple[sympy.Expr, sympy.Basic | bool]]:
        while not self.accept("endcases"):
            value = self.number(self.sum())
            self.accept(",")
            self.require("&", "each case needs 'value & condition'.")
            self.accept(",")
            if self.accept("if", "for", "when"):
                self.accept("&")
            is_rest = self.accept("otherwise", "else")
            yield value, True if is_rest else self.condition(self.logical())
            self.accept(",", ".")
            if not self.at("endcases"):
                self.require("row", r"a case must end with \\, and the last with \end{cases}.")
