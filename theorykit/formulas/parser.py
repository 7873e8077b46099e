"""The grammar of formulas. It builds SymPy objects directly, so no text is ever evaluated."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import sympy
from sympy.logic.boolalg import BooleanAtom, BooleanFunction

from theorykit import limits
from theorykit.errors import InputError
from theorykit.formulas import guards
from theorykit.formulas.catalogue import CONSTANTS, HERMITE_NAME, Builder, find_function, real_root
from theorykit.formulas.names import is_variable_name, unknown_word
from theorykit.formulas.symbols import Z, symbol
from theorykit.formulas.tokens import Token, error_at

_CLOSING = {"(": ")", "[": "]", "{": "}"}
_COMPARISONS = {"<": sympy.Lt, "<=": sympy.Le, ">": sympy.Gt, ">=": sympy.Ge}
_KEYWORDS = {"if", "else", "and", "or", "for", "otherwise"}
_USUALLY_FUNCTIONS = {"f", "g", "h", "F", "H", "sigma"}


def _is_condition(value: sympy.Basic) -> bool:
    return isinstance(value, sympy.core.relational.Relational | BooleanFunction | BooleanAtom)


class Parser:
    """Recursive descent over the tokens of one formula, a method for each level of precedence."""

    def __init__(
        self,
        text: str,
        tokens: list[Token],
        functions: Mapping[str, Builder],
        names: Collection[str],
    ) -> None:
        self.text, self.tokens, self.functions, self.names = text, tokens, functions, names
        self.is_latex = any(mark in text for mark in "\\{$")
        self.index = 0
        self.depth = 0
        self.inside_bars = False

    def formula(self) -> sympy.Expr:
        """The whole text, as one expression."""
        value = self.number(self.conditional())
        if self.at(","):
            raise self.error("a comma stands outside a function. For decimals use a point: 0.5.")
        if self.next.kind != "end":
            raise self.error(f"'{self.next.text}' is not expected here. Check the brackets.")
        return value

    @property
    def next(self) -> Token:
        return self.tokens[self.index]

    def at(self, *texts: str) -> bool:
        return self.next.text in texts and (
            self.next.kind == "operator" or self.next.text in _KEYWORDS
        )

    def take(self) -> Token:
        self.index += 1
        return self.tokens[self.index - 1]

    def accept(self, *texts: str) -> Token | None:
        return self.take() if self.at(*texts) else None

    def require(self, text: str, problem: str) -> None:
        if not self.accept(text):
            raise self.error(problem)

    def error(self, problem: str, token: Token | None = None) -> InputError:
        return error_at(self.text, (token or self.next).position, problem)

    def build(self, token: Token, make: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """Call SymPy, and blame `token` for whatever it refuses."""
        try:
            value = make(*args, **options)
        except InputError as error:
            raise self.error(str(error), token) from None
        except Exception as error:  # SymPy signals a bad argument with errors of many types.
            raise self.error(f"'{token.text}' cannot take these values.", token) from error
        if isinstance(value, sympy.Basic) and value.has(sympy.nan, sympy.zoo, sympy.AccumBounds):
            raise self.error("this has no value (a division by 0, or a pole).", token)
        return value

    @contextmanager
    def nested(self, *, inside_bars: bool | None = None) -> Iterator[None]:
        if self.depth >= limits.FORMULA_NESTING:
            raise self.error(f"it is nested past the limit of {limits.FORMULA_NESTING} levels.")
        outer = self.inside_bars
        self.depth, self.inside_bars = self.depth + 1, outer if inside_bars is None else inside_bars
        yield
        self.depth, self.inside_bars = self.depth - 1, outer

    def number(self, value: sympy.Basic) -> sympy.Expr:
        """`value` for use in arithmetic, where a condition counts as 1 or 0."""
        if _is_condition(value):
            return sympy.Piecewise((1, value), (0, True))
        if not isinstance(value, sympy.Expr):
            raise self.error("a list stands where a number should. For decimals use a point: 0.5.")
        return value

    def condition(self, value: sympy.Basic) -> sympy.Basic:
        if not _is_condition(value):
            raise self.error("a condition such as z > 0 should end here.")
        return value

    def conditional(self) -> sympy.Basic:
        value = self.logical()
        if token := self.accept("if"):
            condition = self.condition(self.logical())
            self.require("else", "'else' is missing.")
            with self.nested():
                pieces = (self.number(value), condition), (self.number(self.conditional()), True)
            return self.build(token, sympy.Piecewise, *pieces)
        return value

    def logical(self) -> sympy.Basic:
        value = self.conjunction()
        while _is_condition(value) and (token := self.accept("|", "or")):
            value = self.build(token, sympy.Or, value, self.condition(self.conjunction()))
        return value

    def conjunction(self) -> sympy.Basic:
        value = self.comparison()
        while _is_condition(value) and (token := self.accept("&", "and")):
            value = self.build(token, sympy.And, value, self.condition(self.comparison()))
        return value

    def comparison(self) -> sympy.Basic:
        left, links = self.sum(), []
        while token := self.accept(*_COMPARISONS):
            right = self.number(self.sum())
            links.append(self.build(token, _COMPARISONS[token.text], self.number(left), right))
            left = right
        return sympy.And(*links) if links else left

    def sum(self) -> sympy.Basic:
        first, terms = self.product(), []
        start = self.next
        while token := self.accept("+", "-"):
            term = self.number(self.product())
            terms.append(term if token.text == "+" else -term)
        if not terms:
            return first
        return self.build(start, lambda: guards.bounded(sympy.Add(self.number(first), *terms)))

    def starts_factor(self, left: sympy.Basic | None = None) -> bool:
        if self.at("|"):
            return not self.inside_bars and not (left is not None and _is_condition(left))
        if self.next.kind == "operator":
            return self.at(*_CLOSING, "frac", "root", "cases")
        return self.next.kind != "end" and self.next.text not in _KEYWORDS

    def product(self) -> sympy.Basic:
        value, divided = self.signed(), False
        while True:
            token = self.next
            if self.accept("*", "/"):
                divided = token.text == "/"
                right = self.signed()
            elif self.starts_factor(value):
                if divided:
                    raise self.error("a/b c is ambiguous. Write (a/b)*c or a/(b*c).")
                if token.kind == "number":
                    raise self.error("an operator is missing before this number.")
                right = self.power()
            else:
                return value
            combine = operator.truediv if divided else operator.mul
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
            value = self.apply(token._replace(text=name), find_function(name), [value], {})
        if token := self.accept("^"):
            with self.nested():
                exponent = self.number(self.signed())
            last = self.tokens[self.index - 1]
            touches = self.next.position == last.position + len(last.text)
            if value is sympy.E and last.kind == "number" and self.next.kind == "name" and touches:
                raise self.error("e^2z is ambiguous. Write e^(2z) or e^2*z.")
            return self.build(token, guards.power, self.number(value), exponent)
        return value

    def atom(self) -> sympy.Basic:
        token = self.next
        if token.kind == "number":
            return self.build(self.take(), guards.decimal_number, token.text)
        if token.kind == "name":
            return self.word(self.take())
        if self.at(*_CLOSING):
            items, _ = self.bracket()
            is_list = len(items) != 1 or self.tokens[self.index - 2].text == ","
            return sympy.Tuple(*items) if is_list else items[0]
        if self.accept("|"):
            with self.nested(inside_bars=True):
                inner = self.number(self.sum())
            self.require("|", "the closing | is missing.")
            return self.build(token, sympy.Abs, inner)
        if self.accept("frac"):
            return self.build(token, operator.truediv, self.latex_argument(), self.latex_argument())
        if self.accept("root"):
            degree = self.latex_argument() if self.at("[") else sympy.Integer(2)
            with self.nested():
                radicand = self.number(self.atom())
            return self.build(token, real_root, radicand, degree)
        if self.accept("cases"):
            with self.nested(inside_bars=False):
                return self.build(token, sympy.Piecewise, *self.cases())
        if token.kind == "end":
            raise self.error("it ends too early. A number or a name should follow.")
        raise self.error(f"a number or a name should stand before '{token.text}'.")

    def latex_argument(self) -> sympy.Expr:
        token = self.next
        if token.kind == "number" and token.text.isdigit() and len(token.text) > 1:
            # Without braces LaTeX takes one digit: \frac12.
            self.tokens[self.index] = Token("number", token.text[1:], token.position + 1)
            return sympy.Integer(int(token.text[0]))
        with self.nested():
            return self.number(self.atom())

    def cases(self) -> Iterator[tuple[sympy.Expr, Any]]:
        while not self.accept("endcases"):
            value = self.number(self.sum())
            self.accept(",")
            self.require("&", "each case needs 'value & condition'.")
            self.accept("if", "for")
            yield (
                value,
                True if self.accept("otherwise", "else") else self.condition(self.logical()),
            )
            self.accept(",")
            self.accept("row")

    def bracket(self) -> tuple[list[sympy.Basic], dict[str, sympy.Basic]]:
        opening = self.take()
        is_call = self.index > 1 and self.tokens[self.index - 2].kind == "name"
        closing = _CLOSING[opening.text]
        items, options = [], {}
        with self.nested(inside_bars=False):
            while not self.at(closing) and self.next.kind != "end":
                if is_call and self.next.kind == "name" and self.tokens[self.index + 1].text == "=":
                    keyword, _ = self.take(), self.take()
                    options[keyword.text] = self.conditional()
                else:
                    items.append(self.conditional())
                if not self.accept(","):
                    break
        self.require(closing, f"'{opening.text}' is never closed. Add '{closing}'.")
        return items, options

    def word(self, token: Token) -> sympy.Basic:
        name = token.text
        if name in self.names:
            return self.variable(token)
        if name in self.functions and self.at(*_CLOSING):
            return self.call(token, self.functions[name])
        if name in CONSTANTS:
            return CONSTANTS[name]
        function = self.build(token, find_function, name)
        # gamma, phi and Phi are functions only before a bracket.
        if function and (
            self.at("(", "{") or HERMITE_NAME.match(name) or not is_variable_name(name)
        ):
            return self.call(token, function)
        if is_variable_name(name):
            return self.variable(token)
        if self.is_latex and len(name) == 2 and name.isalpha() and not self.at("("):
            # In LaTeX, letters side by side are a product.
            self.tokens.insert(self.index, Token("name", name[1], token.position + 1))
            return self.word(token._replace(text=name[0]))
        raise self.error(unknown_word(name), token)

    def variable(self, token: Token) -> sympy.Symbol:
        if self.at("(") and (token.text in _USUALLY_FUNCTIONS or not self.bracket_holds_sum()):
            raise self.error(
                f"'{token.text}' is not a known function. For a product write {token.text}*(…).",
                token,
            )
        return symbol(token.text)

    def bracket_holds_sum(self) -> bool:
        depth = 0
        for token in self.tokens[self.index :]:
            depth += (token.text in _CLOSING) - (token.text in _CLOSING.values())
            if depth == 0:
                return False
            if depth == 1 and token.text in ("+", "-"):
                return True
        return False

    def call(self, token: Token, function: Builder) -> sympy.Expr:
        exponent = None
        if self.accept("^"):
            with self.nested():
                exponent = self.number(self.signed() if self.at("-") else self.atom())
            if exponent.is_negative and self.starts_factor():
                raise self.error("f^-1 is ambiguous. Name the inverse, or write 1/f(z).", token)
        if (
            self.at("(")
            and token.text[0].isupper()
            and self.text.endswith("nn.", 0, token.position)
        ):
            value = self.layer(token, function)
        elif self.at(*_CLOSING):
            value = self.apply(token, function, *self.call_arguments())
        elif self.starts_factor() and not HERMITE_NAME.match(token.text):
            value = self.apply(token, function, [self.bare_argument(token)], {})
        else:
            value = self.apply(token, function, [Z], {})
        return value if exponent is None else self.build(token, guards.power, value, exponent)

    def layer(self, token: Token, function: Builder) -> sympy.Expr:
        """torch's nn.LeakyReLU(0.2)(x), whose first bracket holds the options."""
        items, options = self.bracket()
        options.pop("inplace", None)
        if self.at("("):
            items = [*self.bracket()[0], *items]
        elif not (items and items[0].free_symbols):
            items = [Z, *items]
        return self.apply(token, function, items, options)

    def call_arguments(self) -> tuple[list[sympy.Basic], dict[str, sympy.Basic]]:
        in_braces = self.at("{")
        items, options = self.bracket()
        # SymPy prints \max{\left(0, z\right)}, and ReLU() is the function itself.
        if in_braces and len(items) == 1 and isinstance(items[0], sympy.Tuple):
            items = list(items[0])
        return items or [Z], options

    def bare_argument(self, token: Token) -> sympy.Expr:
        """The argument in `sin 2z`, which ends at the next operator or function."""
        with self.nested():
            value = self.number(self.power())
            while self.next.kind == "name" and (
                is_variable_name(self.next.text) or self.next.text == "pi"
            ):
                value *= self.number(self.power())
        if self.at("/"):
            raise self.error(f"the argument is unclear. Use brackets: {token.text}(…).")
        return value

    def apply(
        self, token: Token, function: Any, items: list[sympy.Basic], options: dict[str, sympy.Basic]
    ) -> sympy.Expr:
        signature = inspect.signature(function)
        try:
            signature.bind(*items, **options)
        except TypeError:
            usage = ", ".join(signature.parameters)
            raise self.error(f"{token.text} takes the arguments ({usage}).", token) from None
        # Only where() and indicator() take a condition, and first; elsewhere it counts as 1 or 0.
        kept = "condition" in signature.parameters
        items = [*items[:kept], *(self.number(x) if _is_condition(x) else x for x in items[kept:])]
        self.build(token, guards.check_arguments, token.text, [*items, *options.values()])
        return self.build(token, lambda: guards.bounded(function(*items, **options)))
