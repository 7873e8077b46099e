"""A position in the tokens of a formula, which every part of the grammar moves forward."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

import sympy
from sympy.logic.boolalg import BooleanAtom, BooleanFunction

from theorykit import limits
from theorykit.errors import ConvergenceError, InputError
from theorykit.formulas.symbols import names_in
from theorykit.reading.libraries import plain
from theorykit.reading.tokens import Token, error_at, is_latex, marked

CLOSING = {"(": ")", "[": "]", "{": "}"}
KEYWORDS = {"if", "else", "and", "or", "for", "when", "otherwise"}
_FACTOR_OPERATORS = (
    *CLOSING,
    "frac",
    "partial",
    "binom",
    "root",
    "cases",
    "integral",
    "∑",
    "∏",
    "average",
    "⌊",
    "⌈",
    "⟨",
)


def is_condition(value: sympy.Basic) -> bool:
    return isinstance(value, sympy.core.relational.Relational | BooleanFunction | BooleanAtom)


class Cursor(ABC):
    """`names` are read as variables whatever else they mean. `doubts` collects warnings."""

    def __init__(self, text: str, tokens: list[Token], names: Collection[str] = ()) -> None:
        self.text, self.tokens, self.names = text, tokens, names
        self.is_latex = is_latex(text)
        self.doubts: list[str] = []
        # SymPy takes names to be real, so |z|² becomes z², which a complex z would make wrong.
        self.names_in_abs: set[str] = set()
        self.index = 0
        self.depth = 0
        self.inside_bars = False
        # The bracket depths at which a \bmod stands. Unlike Python's %, it may apply to a whole
        # sum.
        self.moduli: set[int] = set()

    @abstractmethod
    def conditional(self) -> sympy.Basic:
        """A whole formula, as it stands in brackets."""

    @abstractmethod
    def sum(self) -> sympy.Basic:
        """Terms, up to the next comparison."""

    @abstractmethod
    def product(self) -> sympy.Basic:
        """Factors, up to the next + or −."""

    @abstractmethod
    def power(self) -> sympy.Basic:
        """One factor."""

    @abstractmethod
    def atom(self) -> sympy.Basic:
        """One factor without its exponent."""

    @property
    def next(self) -> Token:
        return self.tokens[self.index]

    @property
    def last(self) -> Token:
        return self.tokens[self.index - 1]

    def ahead(self, steps: int) -> Token:
        return self.tokens[min(self.index + steps, len(self.tokens) - 1)]

    def at(self, *texts: str) -> bool:
        return self.next.text in texts and (
            self.next.kind == "operator" or self.next.text in KEYWORDS
        )

    def take(self) -> Token:
        self.index += 1
        return self.tokens[self.index - 1]

    def accept(self, *texts: str) -> Token | None:
        return self.take() if self.at(*texts) else None

    def require(self, text: str, problem: str) -> None:
        if not self.accept(text):
            raise self.error(problem)

    def starts_factor(self, left: sympy.Basic | None = None) -> bool:
        if self.at("|"):
            return not self.inside_bars and not (left is not None and is_condition(left))
        if self.next.kind == "operator":
            return self.at(*_FACTOR_OPERATORS)
        return self.next.kind != "end" and self.next.text not in KEYWORDS

    def group(self, steps: int = 0) -> list[Token]:
        """The token that is `steps` ahead, or if it opens a bracket, all up to its closing one."""
        start, depth = min(self.index + steps, len(self.tokens) - 1), 0
        for end, token in enumerate(self.tokens[start:], start=start + 1):
            depth += (token.text in CLOSING) - (token.text in CLOSING.values())
            if depth <= 0:
                return self.tokens[start:end]
        return self.tokens[start:]

    def error(self, problem: str, token: Token | None = None) -> InputError:
        return error_at(self.text, (token or self.next).position, problem)

    def ambiguous(self, first: str, second: str, token: Token | None = None) -> InputError:
        """The error for a place that readers would take in two ways."""
        return self.error(f"this is ambiguous. Write {first} or {second}.", token)

    def doubt(self, note: str, token: Token) -> None:
        self.doubts.append(f"{note}\n{marked(self.text, token.position)}")

    def build(
        self, token: Token, make: Callable[..., Any], *args: object, **options: object
    ) -> Any:
        """Call `make`, and report any error from it at the position of `token`."""
        try:
            value = make(*args, **options)
        except (InputError, ConvergenceError) as error:
            raise self.error(str(error), token) from None
        except Exception as error:  # SymPy signals a bad argument with errors of many types.
            raise self.error(f"'{token.text}' cannot take these values.", token) from error
        if isinstance(value, sympy.Expr):  # A power can make a modulus too: √(z²) is |z|.
            bases = (factor.as_base_exp()[0] for factor in sympy.Mul.make_args(value))
            self.names_in_abs.update(*(names_in(x) for x in bases if isinstance(x, sympy.Abs)))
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
        if is_condition(value):
            return sympy.Piecewise((1, value), (0, True))
        if isinstance(value, Given):
            raise self.error(r"\mid can stand only in a mean, as in E[z \mid z > 0].")
        if not isinstance(value, sympy.Expr):
            raise self.error("a list stands where a number should. For decimals use a point: 0.5.")
        return plain(value)

    def condition(self, value: sympy.Basic) -> sympy.Basic:
        if not is_condition(value):
            raise self.error("a condition such as z > 0 should end here.")
        return value

    def latex_argument(self) -> sympy.Expr:
        token = self.next
        if token.kind == "number" and token.text.isdigit() and len(token.text) > 1:
            # Without braces LaTeX takes one digit: \frac12.
            rest = token.text[1:]
            self.tokens[self.index] = Token("number", rest, token.position + 1, rest)
            return sympy.Integer(int(token.text[0]))
        with self.nested():
            return self.number(self.atom())

    def bracket(self, *, is_call: bool = False) -> tuple[list[sympy.Basic], dict[str, sympy.Basic]]:
        """The items between a pair of brackets, and in a call those given as name=value."""
        opening = self.take()
        closing = CLOSING[opening.text]
        items, options = [], {}
        with self.nested(inside_bars=False):
            while not self.at(closing) and self.next.kind != "end":
                if is_call and self.next.kind == "name" and self.ahead(1).typed == "=":
                    keyword, _ = self.take(), self.take()
                    options[keyword.text] = self.conditional()
                else:
                    items.append(self.conditional())
                if not self.accept(","):
                    break
        if self.next.kind == "operator" and not self.at(*CLOSING.values()):
            raise self.error(f"'{self.next.typed}' is not expected here.")
        self.require(closing, f"'{opening.text}' is never closed. Add '{closing}'.")
        return items, options


def at_top_level(group: list[Token], *texts: str) -> bool:
    """Whether one of these operators stands directly inside the brackets of `group`."""
    while len(group) > 4 and group[0].text == "{" and group[1].text == "(":
        group = group[1:-1]
    depth = 0
    for before, token in zip([group[0], *group], group, strict=False):
        depth += (token.text in CLOSING) - (token.text in CLOSING.values())
        if depth == 1 and token.kind == "operator" and token.text in texts and before.text != "^":
            return True
    return False


class Given(sympy.Basic):
    """A formula and a condition, as they stand inside the brackets of E[f | z > 0]."""
