"""Equations from text or SymPy, with named parts and the syntax E[f, x] for averages."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import sympy

from theorykit import limits
from theorykit.definitions.special_values import NOT_FINITE
from theorykit.display.steps import Step
from theorykit.distributions.law import Distribution
from theorykit.distributions.reading import as_distribution, listed
from theorykit.distributions.shares import Requirement, merged, share_requirements, weighted
from theorykit.errors import InputError
from theorykit.formulas import guards
from theorykit.formulas.calculus import distributional_derivative, unnested
from theorykit.formulas.proximal import nonnegative
from theorykit.formulas.symbols import names_in, spelled, substitute, symbol
from theorykit.gaussian.activation import Activation
from theorykit.means.law import checked_covariance, eigenvalue_sums, names_from
from theorykit.means.mean import Expectation, mean
from theorykit.means.weak_derivative import weak_derivative
from theorykit.numerics.evaluate import is_proved_zero
from theorykit.numerics.means import DiscreteMean, Mean
from theorykit.numerics.nodes import Node, with_nodes_hidden
from theorykit.reading.cursor import CLOSING
from theorykit.reading.equations import sides_of_equations
from theorykit.reading.parser import Parser
from theorykit.reading.reader import names_in_abs, note_reading, read_formula, require_short
from theorykit.reading.tokens import Token, tokenize, with_signed_names

Sides = tuple[sympy.Expr, sympy.Expr]
# The distribution of each name, or of each few names that are drawn together.
Laws = dict[tuple[str, ...], "Distribution | _Normal"]
_NORMAL = re.compile(r"\s*(?:N|\\mathcal\s*\{?N\}?)\s*(?:\\left)?\(")
_ROUNDING = 1e-12
_KEY = re.compile(r"\s*([^(),]+?)\s*(?:\(([^()]+)\))?\s*")


class _Part(NamedTuple):
    """What a name in `where` stands for.

    A function has `arguments`. The first `variables` of them stand before any semicolon.
    """

    arguments: tuple[str, ...]
    source: object
    variables: int


class _Normal(NamedTuple):
    """A law typed as N(mean, covariance). It may hold unknowns and parts, so it is read late."""

    read: Callable[[], tuple[list[sympy.Expr], sympy.ImmutableMatrix]]

    def mean_of(self, formula: sympy.Expr, variables: list[sympy.Symbol]) -> sympy.Expr:
        centres, covariance = self.read()
        used = [k for k, x in enumerate(variables) if x in formula.free_symbols]
        shifted = substitute(formula, {variables[k].name: centres[k] + variables[k] for k in used})
        own = [variables[k] for k in used]
        return Expectation(shifted, own, covariance.extract(used, used)) if used else formula

    def requirements(self) -> list[Requirement]:
        covariance = self.read()[1]
        what = f"The covariance {covariance.tolist()}"
        return [_Semidefinite(x, what) for x in eigenvalue_sums(covariance) if x.free_symbols]


class _Semidefinite(Requirement):
    """A formula that is negative only if the covariance `what` has a negative eigenvalue."""

    def check(self, value: sympy.Expr) -> None:
        # A singular covariance is allowed, and its determinant may be rounded to below 0.
        if (value + _ROUNDING if value.is_Float else value).is_extended_negative:
            raise InputError(f"{self.what} has a negative eigenvalue at these values.")


class Notation:
    """The named parts and functions, and the distributions, that a set of formulas shares.

    `names` are read as variables, whatever else they could mean. Each formula can be read twice:
    with the parts written out, to compute with, and `as_typed`, to show.
    """

    def __init__(
        self, where: object = None, distributions: object = None, names: Collection[str] = ()
    ) -> None:
        if not isinstance(distributions or {}, Mapping):
            raise InputError("distributions must be a dict such as {'t': {1: '1/2', 2: '1/2'}}.")
        if not isinstance(where or {}, Mapping):
            raise InputError("where must be a dict such as {'u': 'a*g + b', 'H(x)': 'Phi(-x)'}.")
        self.laws: Laws = {}
        for key, law in dict(distributions or {}).items():  # type: ignore[call-overload]
            drawn = names_from(key, "A key of distributions")
            if twice := set(drawn) & self.random_names:
                raise InputError(f"{min(twice)} is given two distributions.")
            if isinstance(law, str) and _NORMAL.match(law):
                self.laws[drawn] = _Normal(functools.partial(self._moments, law, drawn))
            else:
                self.laws[drawn] = as_distribution(law, f"the distribution of {', '.join(drawn)}")
        self.names = {*names, *self.random_names}
        self.parts: dict[str, _Part] = {}
        for key, source in dict(where or {}).items():  # type: ignore[call-overload]
            name, arguments, variables = _read_key(key)
            if name in self.names or name in self.parts:
                raise InputError(f"{name} is defined in where, and has another meaning too.")
            self.parts[name] = _Part(arguments, source, variables)
        self._written: dict[str, sympy.Expr] = {}
        self._open: list[str] = []
        # The names under a modulus in each part, and under "" those in all other formulas.
        self.in_abs: dict[str, set[str]] = collections.defaultdict(set)
        self._held: list[str] = []

    @contextlib.contextmanager
    def holding(self, name: str) -> Iterator[None]:
        """Within it the part `name` is not written out, so that one can differentiate in it."""
        written, self._written = self._written, {x: symbol(x) for x in (*self._held, name)}
        self._held.append(name)
        try:
            yield
        finally:
            self._written = written
            self._held.pop()

    @property
    def random_names(self) -> set[str]:
        """The names that have a distribution."""
        return set(itertools.chain(*self.laws))

    def formula(self, source: object, *, as_typed: bool = False) -> sympy.Expr:
        """One formula, from text, a number, SymPy or a Quantity."""
        return self._read(source, (), as_typed)

    def equations(
        self, source: object, variable: str, unknowns: Collection[str], *, as_typed: bool = False
    ) -> list[Sides]:
        """The two sides of each equation. A formula alone is taken to equal 0."""
        if isinstance(source, bool | sympy.logic.boolalg.BooleanAtom):
            raise InputError(
                f"An equation is {source}. Write it as text, or as sympy.Eq(left, right)."
            )
        if isinstance(source, str):
            require_short(source)
            rows = sides_of_equations(source, unknowns, variable)
            read = [[self._parsed(source, side, (), as_typed) for side in row] for row in rows]
        else:
            sides = source.args if isinstance(source, sympy.Equality) else [source]
            read = [[self.formula(side, as_typed=as_typed) for side in sides]]
        equations = [(row[0], row[1] if len(row) > 1 else sympy.S.Zero) for row in read]
        if not all(map(has_only_real_numbers, itertools.chain(*equations))):
            raise InputError(
                f"The numbers in the equation {source} must be finite and real. "
                "For a complex one use a name, and give its value to solve()."
            )
        if isinstance(source, str) and not as_typed:
            note_reading(
                source, sympy.Tuple(*(sympy.Eq(*x, evaluate=False) for x in equations)), ()
            )
        return equations

    def definitions(self) -> tuple[Step, ...]:
        """A line for each part and function, as it was typed."""
        return tuple(
            Step(
                "where",
                _as_name(name, *map(symbol, part.arguments)),
                self._read(part.source, part.arguments, True),
            )
            for name, part in self.parts.items()
        )

    def written_out(self, name: str, *arguments: sympy.Expr) -> sympy.Expr:
        """The formula of a part, or of a function at these arguments. Primes may end its name."""
        name, order = name.rstrip("'"), name.count("'")
        part = self.parts[name]
        if len(arguments) != len(part.arguments):
            raise InputError(f"{name} takes the arguments ({', '.join(part.arguments)}).")
        values = dict(zip(part.arguments, arguments, strict=True))
        formula = self._defined(name)
        self._note_abs(*(values.get(x, symbol(x)) for x in self.in_abs[name]))
        for _ in range(order):
            formula = _derivative(formula, name, part.arguments[: part.variables])
        nodes = itertools.islice(sympy.preorder_traversal(formula), limits.WRITTEN_OUT, None)
        if next(nodes, None) is not None:
            raise InputError(
                f"Written out, {name} is past the limit of {limits.WRITTEN_OUT:,} terms. "
                "Make some of its parts unknowns, with equations of their own."
            )
        return guards.substituted(formula, values) if values else formula

    def _note_abs(self, *exprs: sympy.Basic) -> None:
        self.in_abs[self._open[-1] if self._open else ""].update(*map(names_in, exprs))

    def _defined(self, name: str) -> sympy.Expr:
        """The formula of a part or a function, which is read once."""
        if name in self._written:
            return self._written[name]
        if name in self._open:
            circle = " → ".join([*self._open[self._open.index(name) :], name])
            raise InputError(f"where defines {name} by itself: {circle}.")
        limits.whole_number(len(self._open), "The depth of where", most=limits.FORMULA_NESTING)
        arguments, source, _ = self.parts[name]
        self._open.append(name)
        try:
            if isinstance(source, str):
                require_short(source)
            # The parts that it uses go first, or their parsers would fill Python's stack.
            for token in tokenize(source) if isinstance(source, str) else ():
                is_part = token.text in self.parts and not token.library
                if is_part and token.text not in (*arguments, *self._open):
                    self._defined(token.text)
            self._written[name] = self._read(source, arguments, False)
        finally:
            self._open.pop()
        return self._written[name]

    def _read(self, source: object, arguments: tuple[str, ...], as_typed: bool) -> sympy.Expr:
        if isinstance(source, str):
            require_short(source)
            return self._parsed(source, tokenize(source), arguments, as_typed)
        expr = read_formula(source)
        if isinstance(source, Activation) and len(arguments) == 1:
            expr = substitute(expr, {"z": symbol(arguments[0])})
        if as_typed:
            return expr
        for name in names_in_abs(source):
            is_part = name in self.parts and name not in arguments
            self._note_abs(self.written_out(name) if is_part else symbol(name))
        calls = expr.atoms(sympy.core.function.AppliedUndef)
        for name in {call.name for call in calls} & set(self.parts):
            expr = expr.replace(
                lambda x, name=name: (
                    isinstance(x, sympy.core.function.AppliedUndef) and x.name == name
                ),
                lambda call: self.written_out(call.name, *call.args),
            )
        named = set(names_in(expr)) & set(self.parts) - set(arguments)
        return substitute(expr, {name: self.written_out(name) for name in named})

    def requirements(self, formulas: sympy.Tuple) -> tuple[Requirement, ...]:
        """What the distributions, and the shares in `formulas`, ask of the names in them."""
        shares = (share_requirements(mean.pairs) for mean in formulas.atoms(DiscreteMean))
        return tuple(itertools.chain(*(law.requirements() for law in self.laws.values()), *shares))

    def _parsed(
        self, text: str, tokens: list[Token], arguments: tuple[str, ...], as_typed: bool
    ) -> sympy.Expr:
        parser = self._parser(text, tokens, arguments, as_typed)
        formula = parser.formula()
        if not as_typed:
            note_reading(text, formula, parser.doubts)
            self._note_abs(*map(symbol, parser.names_in_abs), *formula.atoms(sympy.Abs))
        return formula

    def _moments(
        self, text: str, drawn: tuple[str, ...]
    ) -> tuple[list[sympy.Expr], sympy.ImmutableMatrix]:
        """The means and the covariance in N(…). One mean serves for all the names."""
        require_short(text)
        parser, size = self._parser(text, tokenize(text)[1:], (), False), len(drawn)
        # No average within the law can be over the names that it is the law of.
        laws, self.laws = self.laws, {x: law for x, law in self.laws.items() if x != drawn}
        parser.make_average = functools.partial(_average, self.laws)
        try:
            items = parser.bracket()[0]
        finally:
            self.laws = laws
        if len(items) == 2 and parser.next.kind == "end":
            centres = list(items[0]) if isinstance(items[0], sympy.Tuple) else [items[0]] * size
            rows = [_items(row) for row in _items(items[1])]
            if {len(centres), len(rows), *map(len, rows)} == {size}:
                if own := set(names_in(sympy.Tuple(*items))) & set(drawn):
                    raise InputError(f"the law of {min(own)} cannot hold {min(own)}.")
                matrix = sympy.ImmutableMatrix([list(map(parser.number, row)) for row in rows])
                return list(map(parser.number, centres)), checked_covariance(matrix)
        raise InputError(
            f"the law of {', '.join(drawn)} needs a mean and a row of covariances for each name, "
            "as in N(m, q) or N([a, b], [[p, c], [c, q]])."
        )

    def _parser(
        self, text: str, tokens: list[Token], arguments: tuple[str, ...], as_typed: bool
    ) -> _PartReader:
        parts = {name: part for name, part in self.parts.items() if name not in arguments}
        is_shown = as_typed and bool(self.parts)
        average = TypedAverage.of if is_shown else functools.partial(_average, self.laws)
        names = {*self.names, *arguments, *parts}
        parser = _PartReader(text, with_signed_names(tokens, names), names, average)
        parser.parts, parser.is_shown, parser.holding = parts, is_shown, self.holding
        parser.meaning = _as_name if is_shown else self.written_out
        return parser


def _derivative(formula: sympy.Expr, name: str, arguments: tuple[str, ...]) -> sympy.Expr:
    if len(arguments) != 1:
        raise InputError(
            f"{name} has several arguments, so a prime is ambiguous. In where, put a semicolon "
            f"after its variable, as in '{name}({arguments[0]}; {', '.join(arguments[1:])})'."
        )
    variable = symbol(arguments[0])
    formula, scales = _with_ordered_kinks(substitute(formula, {variable.name: variable}), variable)
    slope = weak_derivative(formula, variable)
    deltas = slope.atoms(sympy.DiracDelta)
    if not all(is_proved_zero(mean(slope.coeff(x) ** 2 * x, (variable,))) for x in deltas):
        raise InputError(f"This derivative of {name} holds a point mass. Write out what you mean.")
    return slope.xreplace(dict.fromkeys(deltas, sympy.S.Zero)).xreplace(scales)


def _with_ordered_kinks(
    formula: sympy.Expr, variable: sympy.Symbol
) -> tuple[sympy.Expr, dict[sympy.Dummy, sympy.Expr]]:
    """`formula` without nested kinks, and what the new symbols in it stand for.

    The order of a prox's kinks follows from the sign of its V, which becomes a positive symbol.
    """
    scales: dict[sympy.Dummy, sympy.Expr] = {}
    if formula.has(Mean, Node):  # There V may hold a variable of the mean.
        return formula, scales
    while marks := [x for x in formula.atoms(nonnegative) if _is_scale(x, variable)]:
        mark, scale = next(sympy.ordered(marks)), sympy.Dummy(positive=True)
        formula = formula.xreplace({mark: scale, mark.args[0]: scale})
        scales[scale] = mark.xreplace(scales)
    return unnested(formula, variable), scales


def _is_scale(mark: nonnegative, variable: sympy.Symbol) -> bool:
    return type(mark) is nonnegative and not mark.has(variable) and not mark.args[0].is_number


def has_only_real_numbers(expr: sympy.Basic) -> bool:
    """Whether its numbers are finite and real. The range of a mean or a minimum may be infinite."""
    outside = expr.replace(lambda x: isinstance(x, Mean), lambda x: sympy.Dummy())
    infinities = sympy.oo, -sympy.oo, sympy.zoo, sympy.nan
    defined = where_defined(with_nodes_hidden(outside)[0])
    return not (outside.has(sympy.I) or defined.has(*infinities))


def where_defined(expr: sympy.Basic) -> sympy.Basic:
    """`expr` with 0 for the cases in which a closed form has no value, as a mean at a pole."""
    pair = sympy.functions.elementary.piecewise.ExprCondPair
    return expr.xreplace({x: pair(0, x.cond) for x in expr.atoms(pair) if x.expr in NOT_FINITE})


def _read_key(key: object) -> tuple[str, tuple[str, ...], int]:
    """A name, its arguments, and how many of them stand before a semicolon."""
    match = _KEY.fullmatch(str(key))
    words = [match[1], *(re.split("[,;]", match[2]) if match[2] else ())] if match else [""]
    name, *arguments = map(spelled, words)
    if not all(x.isidentifier() for x in (name, *arguments)) or len({*arguments}) < len(arguments):
        raise InputError(f"A key of where is a name or a call, as in 'u' or 'H(x)', not {key!r}.")
    return name, tuple(arguments), str(key).partition(";")[0].count(",") + 1


def _as_name(name: str, *arguments: sympy.Expr) -> sympy.Expr:
    return NamedCall(sympy.Symbol(name), *arguments) if arguments else symbol(name)


class NamedCall(sympy.Expr):
    """A function from `where` at its arguments. It is only shown, never computed."""

    is_commutative = is_real = True

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        return sympy.Tuple(*self.args[1:]).free_symbols

    @property
    def is_number(self) -> bool:
        return False

    def _sympystr(self, printer: Any) -> str:
        return f"{self.args[0]}({', '.join(map(printer._print, self.args[1:]))})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        name, *arguments = map(printer._print, self.args)
        if self.args[0].name.startswith("∂_"):
            name = rf"\partial_{{{printer._print(symbol(self.args[0].name[2:]))}}}"
        name = rf"\operatorname{{{name}}}" if name.isalpha() and len(name) > 1 else name
        return rf"{name}\left({', '.join(arguments)}\right)" + (f"^{{{exp}}}" if exp else "")


class TypedAverage(NamedCall):
    """An average whose variables may be hidden in named parts. It too is only shown."""

    @staticmethod
    def of(formula: sympy.Expr, /, *variables: sympy.Expr, **options: Any) -> TypedAverage:
        listed = (symbol(name) for name in options if name not in ("shares", "is_standard"))
        return TypedAverage(sympy.Symbol("E"), formula, *variables, *listed)

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        return self.args[1].free_symbols - set(self.args[2:])

    def _sympystr(self, printer: Any) -> str:
        return f"E[{', '.join(map(printer._print, self.args[1:]))}]"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        formula, *variables = map(printer._print, self.args[1:])
        power = f"^{{{exp}}}" if exp else ""
        return rf"\mathbb{{E}}_{{{', '.join(variables)}}}\left[{formula}\right]{power}"


class _PartReader(Parser):
    """The grammar of formulas, in which `meaning(name, *arguments)` reads the named `parts`."""

    parts: Mapping[str, _Part]
    meaning: Callable[..., sympy.Expr]
    is_shown: bool
    holding: Callable[[str], contextlib.AbstractContextManager[None]]

    def atom(self) -> sympy.Basic:
        """Also reads ∂_h f. If h is a named part, f is differentiated before h is put in."""
        if not (token := self.accept("partial")):
            return super().atom()
        is_braced = self.accept("{")
        variable = self._bound_name()
        if is_braced:
            self.require("}", "the subscript of ∂ is one name.")
        is_part = variable.name in self.parts and not self.is_shown
        with self.nested(), self.holding(variable.name) if is_part else contextlib.nullcontext():
            formula = self.number(self.atom())
        if self.at("^", "*", "/") or (self.starts_factor() and not self.at_differential()):
            raise self.ambiguous("(∂_h f) g", "∂_h (f g)", token)
        if self.is_shown:
            return _as_name(f"∂_{variable}", formula)
        if variable not in formula.free_symbols:
            raise self.error(f"what follows does not hold {variable}.", token)
        formula, scales = self.build(token, _with_ordered_kinks, formula, variable)
        slope = self.build(token, distributional_derivative, formula, variable).xreplace(scales)
        return substitute(slope, {variable.name: self.meaning(variable.name)}) if is_part else slope

    def shown(self, name: str, *arguments: sympy.Expr) -> sympy.Expr:
        return _as_name(name, *arguments)

    def word(self, token: Token) -> sympy.Basic:
        name, part = token.text, self.parts.get(token.text)
        if self.is_shown and name == "prox" and self.at(*CLOSING):
            return _as_name(name, *self.bracket()[0])
        if part is None or token.library:
            return super().word(token)
        if not part.arguments:
            super().word(token)  # It refuses what looks like a call.
            return self.meaning(name)
        if primes := self.accept("primes"):
            name += "'" * len(primes.typed)
        if not self.at(*CLOSING, "^"):
            raise self.error(f"{name} is a function. Write {name}({', '.join(part.arguments)}).")
        return self._call(token, lambda *arguments: self.meaning(name, *arguments))


def _average(
    laws: Laws,
    formula: sympy.Expr,
    /,
    *variables: sympy.Expr,
    shares: sympy.Basic | None = None,
    is_standard: bool = False,
    **lists: sympy.Basic,
) -> sympy.Expr:
    if not (variables or lists) or not all(variable.is_Symbol for variable in variables):
        raise InputError(
            "name what is averaged: E[f, g] or E_g[f] for a normal g, or E[f, t=[1, 2]]."
        )
    if shares is not None and [len(_items(shares))] != [len(_items(v)) for v in lists.values()]:
        raise InputError("shares needs one list of values, of the same length.")
    names, present = [x.name for x in dict.fromkeys(variables)], set(names_in(formula))
    typed = {x: law for x, law in laws.items() if isinstance(law, _Normal) and {*x} & {*names}}
    present |= {
        x for law in typed.values() for x in names_in(sympy.Tuple(*itertools.chain(*law.read())))
    }
    used = {drawn: law for drawn, law in laws.items() if set(drawn) & set(names)}
    with_law = set(itertools.chain(*used))
    if used and is_standard:
        raise InputError(f"{min(with_law)} has a distribution, so it cannot be a normal variable.")
    if partner := with_law & present - set(names):
        raise InputError(f"{min(partner)} is drawn together with another name. Average over both.")
    idle = {*names, *lists} - present - {x for drawn in used if present & set(drawn) for x in drawn}
    if idle:
        raise InputError(f"the average is over {min(idle)}, which its formula does not hold.")
    formula = substitute(formula, {name: symbol(name) for name in {*names, *lists}})
    # These go first, since their means and covariances may hold the other variables.
    for drawn in reversed(typed):
        formula = used.pop(drawn).mean_of(formula, [symbol(name) for name in drawn])
    if early := set(names_in(formula)) & set(itertools.chain(*typed)):
        raise InputError(f"in distributions, list {min(early)} before the laws that hold it.")
    if normal := [symbol(name) for name in names if name not in with_law]:
        formula = Expectation(formula, normal)
    for drawn, law in used.items():
        formula = law.mean_of(formula, [symbol(name) for name in drawn])
    for name, values in lists.items():
        given = _items(values)
        pairs = (
            weighted(zip(given, _items(shares), strict=True), name)
            if shares
            else listed(given, name)
        )
        points = merged(((value,), share) for value, share in pairs)
        formula = DiscreteMean(formula, sympy.Tuple(symbol(name)), points)
    return formula


def _items(value: sympy.Basic) -> list[sympy.Basic]:
    return list(value) if isinstance(value, sympy.Tuple) else [value]
