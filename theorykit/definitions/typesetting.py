"""A Quantity as a paper prints it: its formula, and a list that defines each symbol once."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import sympy

from theorykit.definitions import composition, naming
from theorykit.definitions.definition import Definition
from theorykit.display.latex import latex
from theorykit.display.steps import Step
from theorykit.display.widths import atoms
from theorykit.errors import TheoryError
from theorykit.formulas.symbols import names_in, symbol
from theorykit.numerics.nodes import Node

# The reasons of the steps that state a system as it was typed.
_TYPED = ("given", "where")


class Printed(NamedTuple):
    """A formula for display, the equations that define its symbols, and the LaTeX of some parts.

    A Definition that knows how its paper writes it returns one from a method `as_printed`.
    """

    formula: sympy.Expr
    where: tuple[Step, ...] = ()
    names: Mapping[sympy.Basic, str] = {}
    # The equations of a paper are shown as they stand, with no further part named.
    is_from_paper: bool = False


def printed(definition: Definition) -> Printed:
    """The formula of `definition`, with all that a reader needs to understand it."""
    own = getattr(definition, "as_printed", lambda: None)() or _with_equations(definition)
    sides = [own.formula, *(x for s in own.where for x in (s.left, s.right) if x is not None)]
    letters = parameter_symbols(definition)
    symbols = (x for side in sides for x in side.free_symbols if x.is_Symbol)
    names = {x: _as_one_letter(letters[x.name]) for x in symbols if x.name in letters}
    return own._replace(names={**names, **own.names})


def _as_one_letter(look: str) -> str:
    """A model may declare a symbol such as n/d, which needs brackets in a formula."""
    return look if len(list(atoms(look))) == 1 else f"({look})"


def family(definition: Definition) -> Iterator[Definition]:
    """It and all that it is made from, each once."""
    waiting, seen = [definition], {id(definition): definition}
    while waiting:
        yield (current := waiting.pop())
        for source in current.sources():
            waiting += [source] * (id(source) not in seen)
            seen[id(source)] = source


def parameter_symbols(definition: Definition) -> dict[str, str]:
    """The LaTeX that models have declared for their parameters, by the parameter's name."""
    letters: dict[str, str] = {}
    for source in family(definition):
        declared = getattr(getattr(source, "model", source), "_parameters", None)
        if isinstance(declared, Mapping):
            letters |= {name: parameter.symbol for name, parameter in declared.items()}
    # Two parameters must not look alike.
    looks = [letters.get(x) or latex(symbol(x)) for x in definition.parameters()]
    return {name: look for name, look in letters.items() if looks.count(look) <= 1}


def _with_equations(definition: Definition) -> Printed:
    expr, sources = definition.expr, list(family(definition))
    roots = naming.roots_in(expr)
    where = list(definition.where() if expr.has(Node) else ())
    if not where and expr.has(Node):
        where = [step for source in sources for step in source.where()]
    problems = list(dict.fromkeys(root.problem for root in roots))
    covered = {getattr(step, "problem", None) for step in where}
    typed = {
        steps
        for source in sources
        if (steps := tuple(s for s in getattr(source, "derivation", ()) if s.reason in _TYPED))
    }
    if len(problems) == len(typed) == 1 and not where and _states(*typed, *problems):
        where += typed.pop()
    else:
        where += [step for p in problems if p not in covered for step in _equations(p)]
    with contextlib.suppress(TheoryError):
        if definition.parameters():
            where += [Step("a part", *sides) for sides in composition.definitions(expr)]
    shown = getattr(definition, "ascending", lambda: expr)()
    *rows, last = naming.told_apart([*dict.fromkeys(where), Step("", None, shown)])
    names, values = _without_arguments(roots, expr) if last.right == shown else ({}, [])
    return Printed(last.right, (*rows, *values), names)


def _states(steps: Sequence[Step], problem: Any) -> bool:
    """Whether the typed equations hold all the unknowns. A transition has further ones."""
    sides = sympy.Tuple(*(x for step in steps for x in (step.left, step.right)))
    return {x.name for x in problem.unknowns if "#" not in x.name} <= set(names_in(sides))


def _equations(problem: Any) -> Iterator[Step]:
    """The equations that the solver got, as x = … where one unknown stands alone."""
    at_the_end = dict.fromkeys(set(problem.branch.moving()) - set(problem.parameters), sympy.S.Zero)
    if any("#" in x.name for x in problem.unknowns):
        return
    for residual in (x.xreplace(at_the_end) for x in problem.residuals):
        alone = (x for x in problem.unknowns if x in sympy.Add.make_args(residual))
        left = next(alone, None)
        sides = (residual, sympy.S.Zero) if left is None else (left, left - residual)
        yield naming.OwnedStep("its equation", *sides, problem)


def _without_arguments(
    roots: Sequence[Any], expr: sympy.Expr
) -> tuple[dict[sympy.Basic, str], list[Step]]:
    """If all roots are at one point: m for m(β = 2), and the line β = 2."""
    if len({(root.problem, root.values) for root in roots}) != 1:
        return {}, []
    problem, free = roots[0].problem, set(names_in(expr))
    fixed = [
        (p, x) for p, x in zip(problem.parameters, roots[0].values, strict=True) if str(p) != str(x)
    ]
    own = {x.name for x in (*problem.unknowns, *(p for p, _ in fixed))}
    if own & free or any(x.has(Node) and naming.problems_in(x) for _, x in fixed):
        return {}, []
    if not {x.name for root in roots for x in root.free_symbols} <= free:
        return {}, []  # A root under a mean depends on the mean's variable.
    if any(root.orders for root in roots):
        return {}, []
    names = {root: latex(problem.unknowns[root.index]) for root in roots}
    return names, [Step("a parameter", *pair) for pair in fixed if "#" not in pair[0].name]
