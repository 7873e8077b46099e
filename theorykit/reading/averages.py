"""Averages as papers write them: E[…], 𝔼_z, ⟨…⟩ and ∫ Dz."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence

import sympy
from sympy.printing.printer import Printer

from theorykit.errors import InputError
from theorykit.formulas.special import normal_pdf
from theorykit.formulas.symbols import Opaque, symbol
from theorykit.reading.calls import CallReader
from theorykit.reading.cursor import CLOSING, Given
from theorykit.reading.names import is_variable_name
from theorykit.reading.tokens import Token

_VECTOR = (
    "a subscript cannot give the law of a vector. In equations, give distributions={('x', 'y'): "
    "'N([a, b], [[p, c], [c, q]])'} and write E[f, x, y]. In tk.expect, give covariance=."
)


class Average(Opaque):
    """A typed mean over Gaussian variables, which the caller of the reader must still compute.

    If `variables` is empty, the caller decides what is random. If `is_standard`, the text has said
    that the variables are independent and standard normal.
    """

    is_commutative = is_real = True

    def __new__(
        cls, integrand: sympy.Expr, variables: Sequence[sympy.Symbol], is_standard: object = False
    ) -> Average:
        return super().__new__(cls, integrand, sympy.Tuple(*variables), sympy.S(bool(is_standard)))

    @property
    def integrand(self) -> sympy.Expr:
        return self.args[0]

    @property
    def variables(self) -> tuple[sympy.Symbol, ...]:
        return tuple(self.args[1])

    @property
    def is_standard(self) -> bool:
        return bool(self.args[2])

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        return self.integrand.free_symbols - set(self.variables)

    def _eval_evalf(self, prec: int) -> None:
        return None

    def _sympystr(self, printer: Printer) -> str:
        return f"E[{', '.join(map(printer._print, (self.integrand, *self.variables)))}]"


def outermost_averages(expr: sympy.Basic) -> set[Average]:
    if isinstance(expr, Average):
        return {expr}
    return set().union(*map(outermost_averages, expr.args))


def plain_average(
    formula: sympy.Expr, /, *variables: sympy.Expr, is_standard: bool = False
) -> sympy.Expr:
    """Build an `Average`. A caller that supports other distributions passes its own builder."""
    if not all(variable.is_Symbol for variable in variables):
        raise InputError("name what is averaged: E[f, g] for a normal g.")
    return Average(formula, list(dict.fromkeys(variables)), is_standard)


def _with_laws(formula: sympy.Expr, laws: dict[sympy.Symbol, sympy.Expr]) -> sympy.Expr:
    """Put in m + √v x for each x, except under an inner average that binds the same name."""
    inner = {}
    for average in outermost_averages(formula):
        own = {x: law for x, law in laws.items() if x in average.free_symbols}
        if any(law.has(*average.variables) for law in own.values()):
            raise InputError("a law holds the variable of an inner average. Rename that one.")
        inner[average] = average.func(_with_laws(average.integrand, own), *average.args[1:])
    return formula.xreplace(laws | inner)


def _between(
    formula: sympy.Expr, x: sympy.Symbol, lower: sympy.Expr, upper: sympy.Expr
) -> sympy.Expr:
    """The integrand on the whole line: 0 outside the limits, and negated if they are reversed."""
    curved = (f for f in formula.atoms(sympy.Function, sympy.Pow) if f.has(x))
    if not all(f.is_extended_real or (f.is_Pow and f.exp.is_integer) for f in curved):
        # Outside the limits a root or a logarithm need not be real, so a factor 0 is not enough.
        inside = (lower < x) & (x < upper) | (upper < x) & (x < lower)
        formula = sympy.Piecewise((formula, inside), (0, True))
    return formula * (sympy.Heaviside(x - lower) - sympy.Heaviside(x - upper))


class AverageReader(CallReader):
    """`make_average(formula, *variables, **options)` builds each average."""

    def __init__(
        self,
        text: str,
        tokens: list[Token],
        names: Collection[str] = (),
        make_average: Callable[..., sympy.Expr] = plain_average,
    ) -> None:
        super().__init__(text, tokens, names)
        self.make_average = make_average
        # For each open integral, its differentials so far: a marker, the letter D or d, a variable.
        self.differentials: list[list[tuple[sympy.Dummy, str, sympy.Symbol]]] = []
        # The variables of sums and averages without brackets, whose extent could be misread.
        self.loosely_bound: dict[sympy.Symbol, Token] = {}

    def word(self, token: Token) -> sympy.Basic:
        self.index -= 1
        if self.at_differential():
            return self._differential()
        self.index += 1
        if token.text not in self.names and not token.library:
            is_euler = self.is_mathematica and not self.at("[")
            if token.text == "E" and self.at(*CLOSING) and not is_euler:
                return self._averaged(token, [], {})
            if token.text == "Var" and self.at(*CLOSING):
                return self._averaged(token, [], {})
            if re.fullmatch("(E|Var)_[A-Za-z]+[0-9]*", token.text) and self.at("["):
                return self._averaged(token, [symbol(token.text.partition("_")[2])], {})
        return super().word(token)

    def average(self, token: Token) -> sympy.Expr:
        """Read the average that follows 𝔼 or ℙ, which may have a subscript."""
        return self._averaged(token, *self._subscript())

    def angled(self, token: Token) -> sympy.Expr:
        """Read the average that follows ⟨."""
        with self.nested(inside_bars=False):
            formula = self.number(self.conditional())
        self.require("⟩", "⟨ is never closed. It stands for an average, not a scalar product.")
        return self._built(token, formula, *self._subscript())

    def _averaged(
        self, token: Token, variables: list[sympy.Symbol], laws: dict[sympy.Symbol, sympy.Expr]
    ) -> sympy.Expr:
        is_probability = "P" in token.typed and not token.typed.startswith("E")
        options: dict[str, sympy.Basic] = {}
        if not self.at(*CLOSING):
            with self.nested():
                formula = self.number(self.product())
            self.loosely_bound |= dict.fromkeys(variables or [symbol("z")], token)
            items = [formula]
        else:
            is_round, start = self.next.typed == "(", self.next.position
            items, options = self.bracket(is_call=not is_probability)
            goes_on = self.at("^", "plus", "(") or (self.starts_factor() and not self._at_average())
            if is_round and goes_on and len(items) == 1 and not (options or is_probability):
                inner = self.text[start : self.last.end]
                raise self.ambiguous(f"E[{inner}…]", f"E[{inner}]…", token)
            names = {part.text for part in self.tokens if start < part.position < self.last.end}
            is_plain = token.typed == "E" and is_round and len(items) == 1
            if is_plain and not names & {"z", "Z", "x", "X"}:
                raise self.ambiguous("E[…] for an average", "E*(…) for Euler's number", token)
        if not items:
            raise self.error("the average holds no formula.", token)

        def mean(formula: sympy.Expr) -> sympy.Expr:
            if not isinstance(items[0], Given):
                return self._built(token, formula, [*variables, *items[1:]], laws, **options)
            event = self.number(items[0].args[1])
            names = [*variables, *items[1:]]
            if not names and symbol("z") not in event.free_symbols:
                raise self.error("name what is averaged, as in E_x[…].", token)
            top, bottom = (self._built(token, f, names, laws) for f in (formula * event, event))
            return top / bottom

        first = items[0].args[0] if isinstance(items[0], Given) else items[0]
        formula = self.number(self.condition(first) if is_probability else first)
        return mean(formula**2) - mean(formula) ** 2 if "Var" in token.typed else mean(formula)

    def _at_average(self) -> bool:
        return self.at("average") or self.next.text == "E"

    def _built(
        self,
        token: Token,
        formula: sympy.Expr,
        variables: list[sympy.Basic],
        laws: dict[sympy.Symbol, sympy.Expr],
        **options: object,
    ) -> sympy.Expr:
        if options and self.make_average is plain_average:
            raise self.error("an average over listed values can stand only in an equation.", token)
        options |= {"is_standard": True} if laws else {}
        formula = self.build(token, _with_laws, formula, laws) if laws else formula
        return self.build(token, self.make_average, formula, *variables, **options)

    def _subscript(self) -> tuple[list[sympy.Symbol], dict[sympy.Symbol, sympy.Expr]]:
        """Read the variables in a subscript. For x ~ N(m, v), also return the map x → m + √v x."""
        if not self.accept("_"):
            return [], {}
        if not self.accept("{"):
            return [self._bound_name()], {}
        if self.at("("):
            raise self.error(_VECTOR)
        variables: list[sympy.Symbol] = []
        laws: dict[sympy.Symbol, sympy.Expr] = {}
        while not variables or self.accept(","):
            variables.append(self._bound_name())
            if self.accept("sim"):
                is_normal = self.next.text == "N" and self.ahead(1).text == "("
                items = self.bracket()[0] if is_normal and self.take() else []
                if any(isinstance(item, sympy.Tuple) for item in items):
                    raise self.error(_VECTOR)
                if len(items) != 2 or self.number(items[1]).is_negative:
                    raise self.error("the law must be normal, as in z ~ N(mean, variance).")
                if re.fullmatch("I(_.*)?", str(items[1])):
                    raise self.error("this is the law of a vector. For a number write N(0, 1).")
                mean, spread = self.number(items[0]), sympy.sqrt(self.number(items[1]))
                new = [x for x in variables if x not in laws]
                if sympy.Tuple(mean, spread, *laws.values()).free_symbols.intersection(new):
                    raise self.error("a law may hold only variables that are listed before it.")
                laws |= {x: mean.xreplace(laws) + spread.xreplace(laws) * x for x in new}
        self.require("}", "a subscript of E lists names, as in E_{z} or E_{z ~ N(0, 1)}.")
        return variables, laws

    def _bound_name(self) -> sympy.Symbol:
        if self.next.kind != "name" or not is_variable_name(self.next.text):
            raise self.error("the name of a variable should stand here.")
        return symbol(self.take().text)

    def at_differential(self) -> bool:
        if not self.differentials or self.next.kind != "name":
            return False
        letter, rest = self.next.text[0], self.next.text[1:]
        if not rest and self.ahead(1).kind == "name":
            # Once the integral has a differential, a plain d is read as a parameter.
            is_upright = self.next.typed != letter
            is_open = letter == "D" or is_upright or not self.differentials[-1]
            rest = self.ahead(1).text if is_open else ""
        return letter in "Dd" and is_variable_name(rest)

    def _differential(self) -> sympy.Dummy:
        text = self.take().text
        marker = sympy.Dummy(positive=True)
        self.differentials[-1].append((marker, text[0], symbol(text[1:] or self.take().text)))
        return marker

    def integral(self, token: Token) -> sympy.Expr:
        """Read what follows ∫, up to the next + or −. The Dz or dz may stand anywhere in it."""
        ends = {"_": -sympy.oo, "^": sympy.oo}
        written: set[str] = set()
        is_on_line = bool(self.accept("line"))
        while not is_on_line and self.at(*(set(ends) - written)):
            written.add(script := self.take().text)
            ends[script] = self.script(self.latex_argument)
        if len(written) == 1:
            raise self.error("an integral needs both its limits, or neither.", token)
        self.differentials.append([])
        with self.nested():
            term = self.number(self.product())
        found = self.differentials.pop()
        markers = [marker for marker, _, _ in found]
        formula, measure = term.as_independent(*markers, as_Add=False) if found else (term, None)
        if measure != sympy.Mul(*markers) or (written and len(found) > 1):
            raise self.error(
                "an integral needs one Dz or dz as a factor. It ends at the next + or −, so put "
                "a sum in brackets.",
                token,
            )
        for _, letter, variable in found:
            if letter == "d" and not (written or is_on_line or formula.has(sympy.exp)):
                raise self.error("an integral over dz needs limits. The Gaussian one is Dz.", token)
            self.loosely_bound[variable] = token
        measures = {variable: letter for _, letter, variable in found}
        return self.integrated(token, formula, measures, tuple(ends.values()) if written else ())

    def integrated(
        self,
        token: Token,
        formula: sympy.Expr,
        measures: dict[sympy.Symbol, str],
        ends: Sequence[sympy.Expr],
    ) -> sympy.Expr:
        """Each variable has the measure d or D. Without `ends` it runs over the whole line."""
        for variable, letter in measures.items():
            if sympy.Tuple(*ends).has(variable):
                raise self.error(f"{variable} cannot stand in a limit of its own integral.", token)
            if letter == "d":
                formula = sympy.powsimp(formula / normal_pdf(variable), combine="exp")
            if ends:
                formula = _between(formula, variable, *ends)
        return self.build(token, self.make_average, formula, *measures, is_standard=True)

    def require_bound(self, formula: sympy.Expr) -> None:
        """Refuse a formula that uses the variable of an unbracketed sum or average outside it."""
        for variable, token in self.loosely_bound.items():
            outside = formula.xreplace({a: sympy.Dummy() for a in outermost_averages(formula)})
            if variable in outside.free_symbols:
                raise self.error(
                    f"this ends at the next + or −, but {variable} stands outside it too. "
                    "Put all that it applies to in square brackets.",
                    token,
                )
