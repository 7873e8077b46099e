"""Equations from text or SymPy, with the syntax E[f, x] for averages."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Collection, Mapping

import sympy

from theorykit.errors import InputError
from theorykit.formulas.reader import read_formula, read_text
from theorykit.gaussian.node import Expectation
from theorykit.matrices.equations.averages import distribution, mean_over, weighted

_EQUALS = re.compile(r"(?<![<>=!])==?(?!=)")


def read_equation(
    source: object,
    unknowns: Collection[str],
    variable: str,
    distributions: Mapping[str, sympy.Tuple],
) -> tuple[sympy.Expr, sympy.Expr]:
    """The two sides. A formula alone is taken to equal 0."""
    if isinstance(source, sympy.Equality):
        sides = [read_formula(side) for side in source.args]
    elif isinstance(source, str):
        for name in unknowns:  # Papers write m(z).
            source = re.sub(
                rf"(?<!\w){re.escape(name)}\({re.escape(variable)}\)", f"{name} ", source
            )
        functions = {"E": functools.partial(_average, distributions)}
        names = {*unknowns, *distributions}
        sides = [read_text(side, functions=functions, names=names) for side in _sides(source)]
    elif isinstance(source, bool | sympy.logic.boolalg.BooleanAtom):
        raise InputError(f"An equation is {source}. Write it as text, or as sympy.Eq(left, right).")
    else:
        sides = [read_formula(source)]
    if any(side.has(sympy.I, sympy.oo, -sympy.oo, sympy.zoo, sympy.nan) for side in sides):
        raise InputError(
            f"The numbers in the equation {source} must be finite and real. "
            "For a complex one use a name, and give its value to solve()."
        )
    return sides[0], sides[1] if len(sides) == 2 else sympy.S.Zero


def _sides(text: str) -> list[str]:
    depth = list(itertools.accumulate((c in "([{") - (c in ")]}") for c in text))
    signs = [sign for sign in _EQUALS.finditer(text) if depth[sign.start()] <= 0]
    sides = [text[: signs[0].start()], text[signs[0].end() :]] if signs else [text]
    if len(signs) > 1 or not all(side.strip() for side in sides):
        raise InputError(f"'{text[:80]}' is not one equation. Write left = right.")
    return sides


def _average(
    distributions: Mapping[str, sympy.Tuple],
    formula: sympy.Expr,
    /,
    *variables: sympy.Expr,
    shares: sympy.Basic | None = None,
    **listed: sympy.Basic,
) -> sympy.Expr:
    if not (variables or listed) or not all(variable.is_Symbol for variable in variables):
        raise InputError("name what is averaged: E[f, g] for a normal g, or E[f, t=[1, 2]].")
    if shares is not None and [len(_items(shares))] != [len(_items(v)) for v in listed.values()]:
        raise InputError("shares needs one list of values, of the same length.")
    laws = {v.name: distributions[v.name] for v in variables if v.name in distributions}
    for name, values in listed.items():
        pairs = None if shares is None else zip(_items(values), _items(shares), strict=True)
        laws[name] = distribution(_items(values), name) if pairs is None else weighted(pairs, name)
    present = {symbol.name: symbol for symbol in formula.free_symbols}
    if absent := {*laws, *(variable.name for variable in variables)} - set(present):
        raise InputError(f"the average is over {min(absent)}, which its formula does not hold.")
    if normal := [variable for variable in dict.fromkeys(variables) if variable.name not in laws]:
        formula = Expectation(formula, normal)
    for name, law in laws.items():
        formula = mean_over(formula, present[name], law)
    return formula


def _items(value: sympy.Basic) -> list[sympy.Basic]:
    return list(value) if isinstance(value, sympy.Tuple) else [value]
