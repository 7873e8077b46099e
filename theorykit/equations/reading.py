"""Equations from text or SymPy, with the syntax E[f, x] for averages."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Mapping

import sympy

from theorykit.equations.averages import distribution, mean_over, weighted
from theorykit.errors import InputError
from theorykit.formulas.reader import read_equations, read_formula
from theorykit.gaussian.means import Expectation


def equations_from(
    source: object,
    unknowns: Collection[str],
    variable: str,
    distributions: Mapping[str, sympy.Tuple],
) -> list[tuple[sympy.Expr, sympy.Expr]]:
    """The two sides of each equation. A formula alone is taken to equal 0."""
    if isinstance(source, sympy.Equality):
        equations = [(read_formula(source.lhs), read_formula(source.rhs))]
    elif isinstance(source, str):
        average = functools.partial(_average, distributions)
        equations = read_equations(source, unknowns, variable, distributions, average)
    elif isinstance(source, bool | sympy.logic.boolalg.BooleanAtom):
        raise InputError(f"An equation is {source}. Write it as text, or as sympy.Eq(left, right).")
    else:
        equations = [(read_formula(source), sympy.S.Zero)]
    sides = itertools.chain(*equations)
    if any(side.has(sympy.I, sympy.oo, -sympy.oo, sympy.zoo, sympy.nan) for side in sides):
        raise InputError(
            f"The numbers in the equation {source} must be finite and real. "
            "For a complex one use a name, and give its value to solve()."
        )
    return equations


def _average(
    distributions: Mapping[str, sympy.Tuple],
    formula: sympy.Expr,
    /,
    *variables: sympy.Expr,
    shares: sympy.Basic | None = None,
    is_standard: bool = False,
    **listed: sympy.Basic,
) -> sympy.Expr:
    if not (variables or listed) or not all(variable.is_Symbol for variable in variables):
        raise InputError(
            "name what is averaged: E[f, g] or E_g[f] for a normal g, or E[f, t=[1, 2]]."
        )
    if shares is not None and [len(_items(shares))] != [len(_items(v)) for v in listed.values()]:
        raise InputError("shares needs one list of values, of the same length.")
    laws = {v.name: distributions[v.name] for v in variables if v.name in distributions}
    if laws and is_standard:
        raise InputError(f"{min(laws)} has a distribution, so it cannot be a normal variable.")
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
