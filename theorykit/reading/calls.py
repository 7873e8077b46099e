"""Names, and how far the argument of a function reaches."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Collection

import sympy

from theorykit.formulas import guards
from theorykit.formulas.symbols import Z, names_in, substitute, symbol
from theorykit.reading import libraries
from theorykit.reading.catalogue import (
    CONSTANTS,
    FUNCTIONS,
    HERMITE_NAME,
    INVERSES,
    Builder,
    find_function,
)
from theorykit.reading.cursor import CLOSING, Cursor, at_top_level
from theorykit.reading.names import is_variable_name, may_be_a_product, unknown_word
from theorykit.reading.tokens import Token

_USUALLY_FUNCTIONS = {"f", "g", "h", "F", "H", "sigma"}
# Before a bracket these are parameters in some papers, and these functions in others.
_SOMETIMES_FUNCTIONS = {
    "theta": r"the step function write step(…) or \Theta(…)",
    "gamma": r"the gamma function write \Gamma(…)",
    "delta": "Dirac's delta differentiate a step with diff()",
    "zeta": "Riemann's function write riemann_zeta(…)",
    "Q": "the normal tail write Phi(-…)",
    "W": "Lambert's function write LambertW(…)",
}
# These names often denote functions, so a warning is given if a bracket with x or z follows.
_FUNCTIONS_OF_THE_VARIABLE = re.compile("(?:[fghFH]|sigma)(?:[0-9_].*)?|eta|psi|rho|[lLVG]")
# Papers call the variable of a function by these letters, and its coefficients by others.
_VARIABLES = {"x", "z"}
_LOGARITHMS = {"log", "ln", "log2", "log_2", "log10", "log_10"}
# log 2 cosh x means log(2 cosh x), as in the free energy of a spin.
_INSIDE_A_LOGARITHM = {"cosh", "sinh", "cos", "sin"}
_COMPARISONS = ("<", "<=", ">", ">=", "!=", "in")
# The arguments of Piecewise, hyper and Clip that are lists.
_LISTS = {"piece", "pieces", "pairs", "upper", "lower", "bounds"}
_BINDERS = ("integral", "average", "cases", "∑", "∏")
_WIDE_SPACE = re.compile(r"\\[,;: ]|\\q?quad|~")


class CallReader(Cursor):
    """The part of the grammar that starts with a name."""

    def __init__(self, text: str, tokens: list[Token], names: Collection[str] = ()) -> None:
        super().__init__(text, tokens, names)
        self.is_mathematica = any(map(self._is_mathematica_call, tokens, tokens[1:]))

    def at_differential(self) -> bool:
        """Whether the dz of an integral comes next."""
        return False

    def _is_mathematica_call(self, name: Token, bracket: Token) -> bool:
        is_plain = name.typed.isalnum() and bracket.typed == "["
        return is_plain and name.text in libraries.MATHEMATICA and bracket.position == name.end

    def word(self, token: Token) -> sympy.Basic:
        name = token.text
        if self.at("primes"):
            raise self.error("only a function from where= takes a prime. Write the derivative out.")
        if token.library:
            return self._member(token)
        if name in self.names:
            return self._variable(token)
        if self._is_mathematica_call(token, self.next):
            return self.apply(token, libraries.MATHEMATICA[name], *self.bracket())
        if self.is_mathematica and name in ("I", "e", "pi"):
            raise self.error(f"Mathematica gives '{name}' another meaning. Rename it.", token)
        if name == "None":
            return libraries.NONE
        if name in CONSTANTS:
            return CONSTANTS[name]
        if function := self._function(token, 0):
            return self._call(token, function)
        if name == "i" and any(part.text in ("e", "exp") for part in self.tokens):
            self.doubt("i was read as a real parameter. For a phase write cos and sin.", token)
        if is_variable_name(name):
            return self._variable(token)
        if self.is_latex and may_be_a_product(token.typed, before_bracket=self.at("(")):
            # In LaTeX, letters side by side are a product.
            rest = Token("name", name[1:], token.position + 1, token.typed[1:])
            self.tokens.insert(self.index, rest)
            return self.word(Token("name", name[0], token.position, name[0]))
        raise self.error(unknown_word(name, token.typed), token)

    def _function(self, token: Token, after: int) -> Builder | None:
        """The function that a name stands for, given the tokens from `after` steps ahead on."""
        name = token.text
        if token.kind != "name" or name in self.names:
            return None
        if not is_variable_name(name) or HERMITE_NAME.fullmatch(name):
            return self.build(token, find_function, name)
        # A letter such as Phi is a function only before a bracket, and else a parameter.
        group = self._bracket_past_power(after)
        if not group:
            return None
        if name in ("I", "chi") and at_top_level(group, *_COMPARISONS):
            return find_function("indicator")
        if name in ("gamma", "Gamma") and at_top_level(group, ","):
            return find_function("lowergamma" if name == "gamma" else "uppergamma")
        if name in ("B", "beta", "Beta") and at_top_level(group, ","):
            return FUNCTIONS["betafunction"]
        if name == "zeta" and self._calls_zeta():
            return FUNCTIONS["riemannzeta"]
        if name == "gamma" and (token.typed != name or group[0] is not self.ahead(after)):
            return None  # The letter γ is an aspect ratio far more often than a function.
        return self.build(token, find_function, name)

    def _calls_zeta(self) -> bool:
        """Whether some ζ(…) can only be a call, as ζ(3) can. Then all of them are."""
        places = (k + 1 - self.index for k, x in enumerate(self.tokens) if x.text == "zeta")
        return any(
            group[0].text == "("
            and not at_top_level(group, "+", "-")
            and not any(part.text in _VARIABLES for part in group)
            for group in map(self.group, places)
        )

    def _bracket_past_power(self, steps: int) -> list[Token]:
        """The bracket that follows, at once or after an exponent as in Φ²(z); else nothing."""
        if self.ahead(steps).text == "^":
            steps += 1 + (self.ahead(steps + 1).text == "-")
            if self.ahead(steps).kind == "name" and not is_variable_name(self.ahead(steps).text):
                return []  # In a^abs(j) the bracket belongs to the exponent.
            steps += len(self.group(steps))
        is_bracket = self.ahead(steps).kind == "operator" and self.ahead(steps).text in CLOSING
        return self.group(steps) if is_bracket else []

    def _variable(self, token: Token) -> sympy.Symbol:
        """A name, which multiplies a bracket after it unless that looks like a call."""
        name, group = token.text, self._bracket_past_power(0)
        if not group or (group[0].text == "{" and group[1:2] and group[1].text != "("):
            return symbol(name)
        is_direct, holds_sum = group[0] is self.next, at_top_level(group, "+", "-")
        is_negated = group[1].text == "-" and not at_top_level([group[0], *group[2:]], "+", "-")
        is_usual = name in _USUALLY_FUNCTIONS or (is_negated and name in self.names)
        is_usual |= "_mathcal" in name and name not in self.names
        holds_variable = any(part.text in _VARIABLES for part in group)
        is_doubtful = name not in self.names and bool(
            is_usual
            or is_negated
            or name in _SOMETIMES_FUNCTIONS
            or (holds_variable and _FUNCTIONS_OF_THE_VARIABLE.fullmatch(name))
        )
        if is_direct and group[0].text != "[":
            is_call = is_usual or not holds_sum
        elif is_direct and self.next.position == token.end and not self.is_latex:
            is_call = self.is_mathematica or name[0].isupper() or not holds_sum
        else:
            is_call = is_doubtful and not holds_sum
        # No product needs the brackets of m²(z).
        is_lone = group[0].text == "(" and len(group) == 3 + is_negated and group[-2].kind == "name"
        is_lone &= self.tokens[self.tokens.index(group[0]) - 1].kind != "name"
        if is_call or (is_lone and name in self.names):
            tail = " For the normal tail write Phi(-…)." * (name in ("H", "Q"))
            tail += f" For {name} itself leave the bracket out." * (name in self.names)
            raise self.error(
                f"'{name}' is not a known function. For a product write {name}*(…).{tail}", token
            )
        if is_lone or (is_doubtful and not (name == "sigma" and not is_direct)):
            other = _SOMETIMES_FUNCTIONS.get(name, "a function write its formula")
            self.doubt(
                f"{name} before a bracket was read as a factor. For that, write {name}*(…); "
                f"for {other}.",
                token,
            )
        return symbol(name)

    def _member(self, token: Token) -> sympy.Basic:
        """A name with a library's prefix, which has that library's meaning."""
        found = self.build(token, libraries.member, token.library, token.text)
        if isinstance(found, sympy.Basic):
            return found
        if self.at("(") and libraries.is_layer(token.library, token.text):
            # In nn.LeakyReLU(0.2)(x), the first bracket holds the options.
            items, options = self.bracket(is_call=True)
            if self.at("("):
                items = [*self.bracket()[0], *items]
            elif not (items and items[0].free_symbols):
                items = [Z, *items]
            return self.apply(token, found, items, options)
        return self._call(token, found)

    def _call(self, token: Token, function: Builder) -> sympy.Expr:
        exponent = None
        if self.accept("^"):
            sign = -1 if self.accept("-") else 1
            if self._is_label():
                raise self.error("a derivative cannot be typed. Write it out.")
            with self.nested():
                exponent = sign * self.number(self.script(self.atom))
            if exponent == -1 and self.starts_factor():
                if token.text not in INVERSES:
                    raise self.error("f^-1 is ambiguous. Name the inverse, or write 1/f(z).", token)
                function, exponent = FUNCTIONS[INVERSES[token.text]], None
        if self.at(*CLOSING):
            value = self.apply(token, function, *self._arguments(token))
        elif HERMITE_NAME.match(token.text):
            value = self.apply(token, function, [Z], {})
        elif self.starts_factor() or self._at_negative_argument(token):
            value = self.apply(token, function, [self._bare_argument(token)], {})
        else:
            value = self.apply(token, function, [Z], {})
        return value if exponent is None else self.build(token, guards.power, value, exponent)

    def script(self, read: Callable[[], sympy.Basic]) -> sympy.Basic:
        """Read a sub- or superscript. A name there is no call, whatever follows it."""
        if self.next.kind != "name":
            return read()
        cut = self.tokens[self.index + 1 :]
        self.tokens[self.index + 1 :] = [Token("end", "", self.next.end)]
        value = read()
        self.tokens[-1:] = cut
        return value

    def _is_label(self) -> bool:
        """Whether an exponent like {(2)} comes next, which numbers a derivative or a layer."""
        return [token.typed for token in self.group()][:2] == ["{", "("] and len(self.group()) == 5

    def _arguments(self, token: Token) -> tuple[list[sympy.Basic], dict[str, sympy.Basic]]:
        group, start = self.group(), self.next.position
        is_set_up = token.text != "indicator"
        items, options = self.bracket(is_call=is_set_up)
        # Braces are invisible in print, so they do not resolve an ambiguous argument.
        is_invisible = group[0].text == "{" and group[1].text not in ("(", "[")
        if is_invisible and not at_top_level(group, "+", "-", ",", *_COMPARISONS):
            inner = self.text[start + 1 : self.last.position]
            if self.at("^") or (self.starts_factor() and not self._at_new_factor()):
                raise self.ambiguous(f"{token.text}({inner} …)", f"{token.text}({inner})*…")
        if token.typed.endswith("_") and self.at("(") and len(self.group()) == 3:
            raise self.error(
                "an indicator takes no argument. Write indicator(z > 0), or * between."
            )
        if self.is_mathematica and group[0].text == "[" and len(items) > 1:
            raise self.error(f"Mathematica has no {token.text} with these arguments.", token)
        # SymPy prints \max{\left(0, z\right)}, and ReLU() is the function itself.
        if group[0].text == "{" and len(items) == 1 and isinstance(items[0], sympy.Tuple):
            items = list(items[0])
        return items or [Z], options

    def _at_negative_argument(self, token: Token) -> bool:
        """`\\exp -z^2` has an argument, while `tanh - z` is a difference of two functions."""
        if not self.at("-") or self._function(self.ahead(1), 2):
            return False
        is_sign = self.next.position > token.end and self.ahead(1).position == self.next.end
        return token.typed.startswith("\\") or (is_sign and token.text == "exp")

    def _at_new_factor(self) -> bool:
        """Whether a function, an exponential or an average comes next."""
        is_exponential = self.next.text == "e" and self.ahead(1).text == "^"
        is_average = self.at(*_BINDERS) or self.at_differential()
        return (
            is_exponential or is_average or bool(self.next.library or self._function(self.next, 1))
        )

    def _bare_argument(self, token: Token) -> sympy.Expr:
        """The argument of a function without brackets: the factors that stand side by side."""
        start = self.next.position

        def unclear(sign: str = "") -> Exception:
            name, own = token.text, self.text[start : self.next.position].strip()
            if sign:
                self.take()
                self.accept("-")
            begin = self.next.position
            self.power()
            more = self.text[begin : self.next.position].strip()
            joined, apart = f"{name}({own}{sign or ' '}{more})", f"{name}({own}){sign or '*'}{more}"
            return self.ambiguous(joined, apart, token)

        with self.nested():
            is_negative = bool(self.accept("-"))
            is_closed = self._at_new_factor()
            value = self.number(self.power())
            while self.starts_factor():
                joins = self._joins(token, value, is_closed)
                if joins is None:
                    raise unclear()
                if not joins:
                    break
                is_closed = self.at("(", "[") or self._at_new_factor()
                value = self.build(token, sympy.Mul, value, self.number(self.power()))
            is_coefficient = value.is_number and token.text not in _LOGARITHMS
            if self.at("/") or (self.at("*") and is_coefficient):
                raise unclear(self.next.text)
            if is_negative and (token.text != "exp" or self.at("+", "-")):
                own = self.text[start : self.next.position].strip()
                raise self.ambiguous(f"{token.text}({own})", f"{token.text}(z) {own}", token)
        return -value if is_negative else value

    def _joins(self, token: Token, so_far: sympy.Expr, is_closed: bool) -> bool | None:
        """Whether the next factor belongs to a bare argument; None if readers would disagree.

        `is_closed` says that the last factor was a bracket or a function.
        """
        is_logarithm = token.text in _LOGARITHMS
        if self.at_differential() or self.at(*_BINDERS):
            return False
        if self._at_new_factor():
            goes_inside = is_logarithm and self.next.text in _INSIDE_A_LOGARITHM
            if so_far.is_number:
                return True if goes_inside and not is_closed else None
            return None if goes_inside and self.next.text.endswith("h") else False
        own, group = set(names_in(so_far)), self.group()
        names = {part.text for part in group if part.kind == "name"}
        has_function = any(
            part.kind == "name" and not is_variable_name(part.text) and find_function(part.text)
            for part in group
        )
        if self.at("(", "[") and has_function:
            return False if own & (names | _VARIABLES) else None
        if is_closed or own & names:
            return None
        if own & _VARIABLES:
            gap = self.text[self.last.end : self.next.position]
            return True if self.next.kind == "name" and not _WIDE_SPACE.search(gap) else None
        return None if self.next.kind == "number" else True

    def apply(
        self,
        token: Token,
        function: Builder,
        items: list[sympy.Basic],
        options: dict[str, sympy.Basic],
    ) -> sympy.Expr:
        signature = inspect.signature(function)
        try:
            bound = signature.bind(*items, **options)
        except TypeError:
            usage = ", ".join(signature.parameters)
            raise self.error(f"{token.text} takes the arguments ({usage}).", token) from None
        for name, value in bound.arguments.items():
            if signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL:
                bound.arguments[name] = [self._as_argument(token, name, x) for x in value]
            else:
                bound.arguments[name] = self._as_argument(token, name, value)
        given = list(map(libraries.plain, [*items, *options.values()]))
        self.build(token, guards.check_arguments, token.text, given)
        if token.text.lower() in ("abs", "absolute", "fabs"):
            self.names_in_abs.update(*map(names_in, items))
        return self.build(token, lambda: guards.bounded(_called(function, bound)))

    def _as_argument(self, token: Token, name: str, value: sympy.Basic) -> sympy.Basic:
        """Turn a condition into 1 or 0, unless the function expects a condition or a flag there."""
        if value == libraries.NONE and name.endswith(("min", "max")):
            return value
        if name in ("condition", "inplace", "approximate", "other"):
            return value
        is_switch = any(part.text in ("True", "False") for part in self.tokens[: self.index])
        if isinstance(value, libraries.Text) or (is_switch and value in (sympy.true, sympy.false)):
            raise self.error(f"the argument {name} of {token.text} must be a number.", token)
        return value if name in _LISTS else self.number(value)


def _called(function: Builder, bound: inspect.BoundArguments) -> sympy.Expr:
    """A number that SymPy cannot compare is put in afterwards, since `substitute` can place it."""
    hard = {
        f"#{k}": x
        for k, x in enumerate(bound.args)
        if isinstance(x, sympy.Expr) and x.is_number and x.is_real and not x.is_comparable
    }
    arguments = (symbol(f"#{k}") if f"#{k}" in hard else x for k, x in enumerate(bound.args))
    value = function(*arguments, **bound.kwargs)
    return substitute(value, hard) if hard else value
