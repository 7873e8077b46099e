"""Distinct names for the unknowns of several systems that meet in one display."""

from __future__ import annotations

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import sympy

from theorykit.display.steps import Step
from theorykit.numerics.nodes import Node

Names = dict[sympy.Symbol, sympy.Symbol]


@dataclass(frozen=True)
class OwnedStep(Step):
    """A step that belongs to the equations of one `problem`.

    Its left side is the problem's own symbol, and may be renamed unless `is_named` by the user.
    """

    problem: Any = None
    is_named: bool = False


def roots_in(expr: sympy.Basic) -> list[Any]:
    """The solutions of systems that stand in `expr`."""
    nodes = sympy.ordered(expr.atoms(Node))
    return [x for x in nodes if hasattr(getattr(x, "problem", None), "residuals")]


def problems_in(expr: sympy.Basic) -> set[Any]:
    """The systems whose solutions stand in `expr`."""
    return {root.problem for root in roots_in(expr)}


def told_apart(steps: Sequence[Step]) -> tuple[Step, ...]:
    """The steps, with a number on each symbol that several problems define."""
    names = _new_names(steps)

    def renamed(step: Step) -> Step:
        own = names.get(getattr(step, "problem", None), {})
        left, right = (
            None if side is None else _with_names(side.xreplace(own), names)
            for side in (step.left, step.right)
        )
        return dataclasses.replace(step, left=left, right=right)

    return tuple(map(renamed, steps)) if names else tuple(steps)


def _new_names(steps: Iterable[Step]) -> dict[Any, Names]:
    owned = [s for s in steps if isinstance(s, OwnedStep) and isinstance(s.left, sympy.Symbol)]
    defined: dict[tuple[Any, Any], bool] = {
        (s.problem, s.left): s.is_named for s in reversed(owned)
    }
    uses = collections.Counter(left for _, left in defined)
    clashing = {_letter(left) for left, count in uses.items() if count > 1}
    sides = (side for s in steps for side in (s.left, s.right) if side is not None)
    taken = {x.name for side in sides for x in side.free_symbols if x not in uses}
    taken |= {left.name for (_, left), is_named in defined.items() if is_named}
    names: dict[Any, Names] = {}
    for problem, left in dict.fromkeys((s.problem, s.left) for s in owned):
        if _letter(left) in clashing and (uses[left] > 1 or not defined[problem, left]):
            numbered = (f"{_letter(left)}{number}" for number in itertools.count(1))
            taken.add(name := next(x for x in numbered if x not in taken))
            names.setdefault(problem, {})[left] = sympy.Symbol(name)
    return names


def _letter(name: sympy.Symbol) -> str:
    return name.name.rstrip("0123456789")


def _with_names(expr: sympy.Basic, names: dict[Any, Names]) -> sympy.Basic:
    roots = (node for node in expr.atoms(Node) if getattr(node, "problem", None) in names)
    renamed = {x: _Renamed(x, sympy.Tuple(*names[x.problem].items())) for x in roots}
    # A constant, such as a coefficient of a series, may be printed by computing it.
    return expr.xreplace({x: x for x in expr.atoms(Node) if not x.free_symbols} | renamed)


class _Renamed(sympy.Expr):
    """A solution that is printed with other names, given as pairs. It is for display only."""

    is_commutative, is_number = True, False

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        return self.args[0].free_symbols

    def _root(self) -> Any:
        (root, pairs), problem = self.args, self.args[0].problem
        unknowns, parameters = (
            tuple(dict(pairs).get(x, x) for x in own)
            for own in (problem.unknowns, problem.parameters)
        )
        held = type(root.args[0])(
            dataclasses.replace(problem, unknowns=unknowns, parameters=parameters)
        )
        return root.func(held, *root.args[1:])

    def _sympystr(self, printer: Any) -> str:
        return self._root()._sympystr(printer).removesuffix("()")

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return self._root()._latex(printer, exp=exp).replace(r"\left(\right)", "")
