"""From what a user gives (text, a number or SymPy) to an exact SymPy expression."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import re
import traceback
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import sympy

from theorykit import limits
from theorykit.caching import cached
from theorykit.errors import InputError
from theorykit.formulas.floats import rational_from
from theorykit.formulas.symbols import Z, names_in, substitute, symbol
from theorykit.reading.averages import Average
from theorykit.reading.catalogue import find_function
from theorykit.reading.parser import Parser
from theorykit.reading.sums import sum_of
from theorykit.reading.tokens import tokenize

# "f(x) =" or "lambda x:" before a formula.
_HEAD = re.compile(
    r"[\s$]*(?:\\?[^\W\d]\w*(?:\^\*|\^\{\*\}|\^\\star)?\((\w+)\)\s*&?:?=(?!=)|lambda\s+(\w+)\s*:)"
)
# Given as the whole function, LeakyReLU(0.2) means the slope 0.2, not the value at 0.2.
_WITH_OPTIONS = re.compile(
    r"(\s*(?:leaky[-_ ]?relu|elu|softplus|hard[-_ ]?tanh|silu|swish)\()([-0-9][-0-9./, e]*\)\s*)",
    re.IGNORECASE,
)
_readings: ContextVar[dict[str, sympy.Basic] | None] = ContextVar("readings", default=None)


@contextlib.contextmanager
def recording() -> Iterator[dict[str, sympy.Basic]]:
    """Yield a dict that maps each text read inside the `with` block to its expression."""
    found: dict[str, sympy.Basic] = {}
    token = _readings.set(found)
    try:
        yield found
    finally:
        _readings.reset(token)


def note_reading(text: str, value: sympy.Basic, doubts: Sequence[str]) -> None:
    if (readings := _readings.get()) is not None:
        readings[text] = value
    for doubt in doubts:
        warnings.warn(doubt, UserWarning, stacklevel=_depth_of_the_caller())


def _depth_of_the_caller() -> int:
    """How many frames up the user's own code is, so that a warning names its line."""
    frames = traceback.walk_stack(inspect.currentframe())
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    return sum(1 for _ in itertools.takewhile(lambda name: name.startswith("theorykit."), modules))


def require_short(text: str) -> None:
    if len(text) > limits.FORMULA_LENGTH:
        raise InputError(f"The formula is past the limit of {limits.FORMULA_LENGTH:,} characters.")


class _Reading(NamedTuple):
    formula: sympy.Expr
    doubts: tuple[str, ...]
    names_in_abs: frozenset[str]


@cached(512)
def _parsed(text: str, names: tuple[str, ...] = ()) -> _Reading:
    require_short(text)
    head = _HEAD.match(text)
    tokens = tokenize(text, head.end() if head else 0)
    if tokens[0].kind == "end":
        raise InputError("The formula is empty. Give a name such as 'relu', or a formula in z.")
    parser = Parser(text, tokens, names)
    return _Reading(parser.formula(), tuple(parser.doubts), frozenset(parser.names_in_abs))


def read_text(text: str, names: Collection[str] = ()) -> sympy.Expr:
    """Read a typed or LaTeX formula, in which `names` are variables. Averages stay `Average`s."""
    value, doubts, _ = _parsed(text, tuple(names))
    note_reading(text, value, doubts)
    return value


def names_in_abs(*sources: object) -> frozenset[str]:
    """The names under a modulus in what `read_formula` has read. It holds only if they are real."""
    typed = (_parsed(x, ()).names_in_abs for x in sources if isinstance(x, str))
    moduli = (m for x in sources if isinstance(x, sympy.Basic) for m in x.atoms(sympy.Abs))
    return frozenset().union(*typed, *map(names_in, moduli))


def read_formula(source: object, *, averages: bool = False) -> sympy.Expr:
    """An exact expression with real symbols, from text, a number, SymPy or a theorykit object.

    Only a caller that asks for `averages` gets them, since it must then compute them.
    """
    if isinstance(source, str):
        expr = read_text(source)
        if not averages and expr.has(Average):
            raise InputError("An average cannot be typed here. Give tk.expect(…) in its place.")
        return expr
    if not isinstance(source, sympy.Basic) and (number := rational_from(source)) is not None:
        return number
    if not isinstance(source, type) and hasattr(source, "_sympy_"):
        source = source._sympy_()
    if isinstance(source, sympy.Poly):
        source = source.as_expr()
    if isinstance(source, sympy.Lambda) or not isinstance(source, sympy.Expr):
        raise InputError(
            f"A value of type {type(source).__name__} is not a formula. "
            "Give text, a number or a SymPy expression."
        )
    exact_parts = {number: rational_from(number) for number in source.atoms(sympy.Float)}
    real_symbols = {s: symbol(s.name, positive=bool(s.is_positive)) for s in source.free_symbols}
    expr = source.xreplace(exact_parts | real_symbols)
    return (
        expr.replace(lambda x: isinstance(x, sympy.Sum), _from_sympy)
        if expr.has(sympy.Sum)
        else expr
    )


def _from_sympy(total: sympy.Sum) -> sympy.Expr:
    term = total.function
    for index, low, high in total.limits:
        term = sum_of(term, index, low, high)
    return term


def read_function(
    source: Any, *, variable: str | None = None, averages: bool = False
) -> sympy.Expr:
    """A function of one variable, as an expression in z. Other names stay as parameters."""
    if isinstance(source, str):
        if source.strip() in ("Phi", "phi") and (function := find_function(source.strip())):
            return function(Z)
        if variable is None and (call := _WITH_OPTIONS.fullmatch(source)):
            source = f"{call[1]}z, {call[2]}"
        elif variable is None and (head := _HEAD.match(source)):
            variable = _head_variable(head[1] or head[2])
    elif isinstance(source, sympy.Lambda) and len(source.variables) == 1:
        source, variable = source.expr, source.variables[0].name
    elif isinstance(source, sympy.FunctionClass) and 1 in source.nargs:
        source = source(Z)
    expr = read_formula(source, averages=averages)
    name = variable or only_variable(expr)
    if variable and (names := names_in(expr)) and variable not in names:
        raise InputError(f"The formula has {', '.join(names)}, but not its variable {variable}.")
    if name != "z" and "z" in names_in(expr):
        raise InputError(f"z cannot be a parameter of a function of {name}. Rename it.")
    return substitute(expr, {name: Z})


def _head_variable(word: str) -> str:
    named = _parsed(word)[0]
    if not named.is_Symbol:
        raise InputError(f"{word} cannot be the variable of a function. Call it x or z.")
    return named.name


def only_variable(expr: sympy.Expr) -> str:
    """The name that is random unless the user says otherwise: z, Z, or the only name."""
    # A Dummy is bound further out, as the index of a sum is.
    names = names_in(sympy.Tuple(*(x for x in expr.free_symbols if not x.is_Dummy)))
    if "z" in names or not names:
        return "z"
    if "Z" in names:
        return "Z"
    if len(names) > 1:
        raise InputError(
            f"The formula has the names {', '.join(names)} and no z, so its variable is unclear. "
            "Call the variable z, or name it with variable=."
        )
    return names[0]
