"""A result of the paper's models in the paper's symbols, with the list that defines them."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import sympy

from theorykit.definitions.typesetting import Printed
from theorykit.display.steps import Step
from theorykit.formulas.symbols import symbol
from theorykit.models.one_step import notation
from theorykit.models.one_step.evaluation.node import NamedNode, latex_name
from theorykit.models.one_step.evaluation.partial import PartialNode
from theorykit.models.one_step.parameters import NUMBERS
from theorykit.models.one_step.setting import Setting

_BRANCH = notation.SpelledSymbol.of("0 < m2 < m1", "0 < m_2 < m_1")


def printed(setting: Setting, name: str) -> Printed | None:
    """None if the name of a parameter is one of the paper's letters for something else."""
    point, formulas = setting.point, notation.paper_formulas()
    # The paper's formulas divide by μ1 and by the ridge, so they do not hold in the limits.
    is_general = not point.regime.limits and point.inputs.get("mu1") != 0
    names: dict[sympy.Basic, str] = {}
    if setting.equations(None) and name in formulas and is_general:
        formula, where = formulas[name], list(_parts(formulas[name]))
    else:
        letters = {
            key: letter
            for key, letter in notation.MOMENTS.items()
            if key in point.inputs and not point.inputs[key].is_Rational
        }
        lettered = dataclasses.replace(point, inputs={**point.inputs, **letters})
        formula, where = setting.formula(lettered, name), list(setting.equations(name))
        where += _slopes(sympy.Tuple(*(step.right for step in where)).free_symbols)
        nodes = (x for x in formula.atoms(NamedNode) if where and not isinstance(x, PartialNode))
        names = {node: latex_name(node.name) for node in nodes}
    where += [Step("the branch", None, _BRANCH)] * any(s.reason == "(C.16)" for s in where)
    sides = sympy.Tuple(formula, *(x for s in where for x in (s.left, s.right) if x is not None))
    used = {str(x) for x in sides.free_symbols}
    used |= {"ridge"} if "lambda" in used else set()
    where += _inputs(setting, used)
    defined = {str(step.left) for step in where} | ({"m1", "m2", "mu2", "mu2_star"} & used)
    if set(setting.names) & (defined | ({"lambda"} if "ridge" in defined else set())):
        return None
    names |= {x: NUMBERS[x.name].symbol for x in sides.free_symbols if x.name in NUMBERS}
    names |= {symbol(key): NUMBERS[key].symbol for key in used & NUMBERS.keys()}
    # The equations call the ridge λ, and the formulas call it by its keyword.
    ridge = {} if "lambda" in setting.names else {sympy.Symbol("lambda"): symbol("ridge")}
    numbered = (
        Step("(C.16)" * s.reason.startswith("(C.16)"), s.left, s.right.xreplace(ridge))
        for s in where
        if s.right is not None
    )
    return Printed(formula, tuple(numbered), names, is_from_paper=True)


def _parts(formula: sympy.Expr) -> Iterator[Step]:
    """The definition of each letter in `formula`, and of each letter in those."""
    held = set(formula.free_symbols)
    for key, part in notation.paper_formulas().items():
        if notation.LETTERS.get(key) in held:
            held |= part.free_symbols
            yield Step("a part", notation.LETTERS[key], part)
    yield from _slopes(held)
    if {"m1", "m2"} & set(map(str, held)):
        yield from notation.resolvent_equations()


def _slopes(held: set[sympy.Symbol]) -> Iterator[Step]:
    for k, slope in enumerate(notation.SLOPES, start=1):
        if slope in held:
            yield Step("a derivative", slope, sympy.Derivative(symbol(f"m{k}"), symbol("z")))


def _inputs(setting: Setting, used: set[str]) -> Iterator[Step]:
    """The moments of the activations and the given parameters, as far as they are used."""
    for key, letter in notation.MOMENTS.items():
        if str(letter.as_base_exp()[0]) in used and key in setting.point.inputs:
            yield Step("a Gaussian moment", letter, setting.point.inputs[key])
    for key, value in setting.values.items():
        if key in used and str(value) not in (key, NUMBERS[key].symbol.lstrip("\\")):
            yield Step("a parameter", symbol(key), value)
