"""From what a user gives (text, a number or SymPy) to an exact SymPy expression."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Mapping
from typing import Any

import sympy

from theorykit import limits
from theorykit.errors import InputError
from theorykit.formulas.catalogue import Builder, find_function
from theorykit.formulas.floats import rational_from
from theorykit.formulas.parser import Parser
from theorykit.formulas.symbols import Z, names_in, substitute, symbol
from theorykit.formulas.tokens import tokenize

# "f(x) =" or "lambda x:" before a formula.
_HEAD = re.compile(r"[\s$]*(?:\\?[^\W\d]\w*\((\w+)\)\s*:?=(?!=)|lambda\s+(\w+)\s*:)")
# As a whole function, LeakyReLU(0.2) gives an option and not a point.
_WITH_OPTIONS = re.compile(
    r"(\s*(?:leaky[-_ ]?relu|elu|softplus|hard[-_ ]?tanh|silu|swish)\()([-0-9][-0-9./, e]*\)\s*)",
    re.IGNORECASE,
)


def read_text(
    text: str, *, functions: Mapping[str, Builder] | None = None, names: Collection[str] = ()
) -> sympy.Expr:
    """Read a typed or LaTeX formula, which may also use these `functions` and variable `names`."""
    if len(text) > limits.FORMULA_LENGTH:
        raise InputError(f"The formula is past the limit of {limits.FORMULA_LENGTH:,} characters.")
    head = _HEAD.match(text)
    tokens = tokenize(text, head.end() if head else 0)
    if tokens[0].kind == "end":
        raise InputError("The formula is empty. Give a name such as 'relu', or a formula in z.")
    return Parser(text, tokens, functions or {}, names).formula()


_read_plain_text = functools.lru_cache(maxsize=512)(read_text)


def read_formula(source: object) -> sympy.Expr:
    """An exact expression with real symbols, from text, a number, SymPy or a theorykit object."""
    if isinstance(source, str):
        return _read_plain_text(source)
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
    return source.xreplace(exact_parts | real_symbols)


def read_function(source: Any, *, variable: str | None = None) -> sympy.Expr:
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
    expr = read_formula(source)
    name = variable or only_variable(expr)
    if variable and (names := names_in(expr)) and variable not in names:
        raise InputError(f"The formula has {', '.join(names)}, but not its variable {variable}.")
    if name != "z" and "z" in names_in(expr):
        raise InputError(f"z cannot be a parameter of a function of {name}. Rename it.")
    return substitute(expr, {name: Z})


def _head_variable(word: str) -> str:
    named = read_text(word)
    if not named.is_Symbol:
        raise InputError(f"{word} cannot be the variable of a function. Call it x or z.")
    return named.name


def only_variable(expr: sympy.Expr) -> str:
    """The name that is random unless the user says otherwise: z, or else the only name."""
    names = names_in(expr)
    if "z" in names or not names:
        return "z"
    if len(names) > 1:
        raise InputError(
            f"The formula has the names {', '.join(names)} and no z, so its variable is unclear. "
            "Call the variable z, or name it with variable=."
        )
    return names[0]
