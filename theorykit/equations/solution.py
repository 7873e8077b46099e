"""A solution of a system: a Quantity for each unknown, with its stability and its potential."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import sympy

from theorykit.definitions import showing
from theorykit.definitions.definition import Label, Values, require_real
from theorykit.definitions.slopes import close_nodes
from theorykit.display.console import printable
from theorykit.display.latex import as_in_notebook, latex
from theorykit.display.lines import CELL, COLUMN, aligned, in_notebook, stacked
from theorykit.display.steps import Step
from theorykit.display.text import text_in_math
from theorykit.distributions.shares import Requirement
from theorykit.equations.averages import for_tape, written_out
from theorykit.equations.bounded import BoundedSystem
from theorykit.equations.branches import CloseTo, FromStart, named
from theorykit.equations.problem import Problem
from theorykit.equations.root import Root, Solved
from theorykit.equations.subspaces import holding, subspaces
from theorykit.errors import InputError, SuggestsAttributes, TheoryError, UnresolvedZeroError
from theorykit.formulas.symbols import names_in, spelled, substitute, symbol
from theorykit.montecarlo.simulator import Unreachable
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.evaluate import evalf, has_nodes, missing_values
from theorykit.numerics.means import DiscreteMean
from theorykit.numerics.precision import FLOAT_DIGITS
from theorykit.quantity.core import Quantity, definition_of, with_reading

_NO_OBJECT = Unreachable(
    "equations alone define no object to simulate; use tk.Quantity(solution, trial=...)"
)


@dataclass(frozen=True)
class Origin:
    """What a solution keeps of its system. `parts` are the named formulas from `where`."""

    system: BoundedSystem
    values: Values
    parts: Mapping[str, sympy.Expr]
    potential: sympy.Expr | None
    steps: tuple[Step, ...] = ()
    as_read: tuple[Step, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    in_abs: Mapping[str, frozenset[str]] = field(default_factory=dict)

    def real_names(self, result: str) -> frozenset[str]:
        """What must be real for a result to hold. An unknown is real if all else is."""
        names = frozenset().union(*(self.in_abs.get(key, ()) for key in ("", result)))
        is_all = names & {x.name for x in self.system.unknowns}
        return names.union(x.name for x in self.system.symbols) if is_all else names

    def at(
        self,
        system: BoundedSystem,
        point: Array,
        pinned: Values,
        kind: str = "",
        branch: CloseTo | None = None,
    ) -> Solution:
        """The solution of `system` that a flat point of floats is close to.

        `pinned` gives the unknowns that `system` lacks. `kind` names a transition.
        """
        exact, derived = dict(pinned), system.derived(())
        for row, (_, formula) in derived.items():
            exact[system.unknowns[row].name] = substitute(formula, exact)
        problem = None
        if len(derived) < len(system.unknowns):
            problem = system.problem(branch) if branch else system.near(point)
        count = sum("#" not in x.name for x in system.unknowns)
        place = f" near {named(system.unknowns[:count], point)}" * (problem is not None)
        return Solution(self, problem, exact, f"the {kind or 'solution'}{place}", kind)


class Solution(SuggestsAttributes, Mapping[str, Quantity]):
    """The Quantity of each unknown, by its name. A part that `where` names can be asked for too.

    Examples
    --------
    >>> system = tk.self_consistent("m = tanh(2*m)", where={"chi": "1 - m^2"})
    >>> s = system.solve(start=1)
    >>> s["m"].evalf(10), s["chi"].evalf(10), s.is_stable
    (0.9575040241, 0.08318604388, True)
    """

    def __init__(
        self, origin: Origin, problem: Problem | None, exact: Values, words: str, kind: str = ""
    ) -> None:
        self._origin, self._problem, self._words, self._kind = origin, problem, words, kind
        solved = [x.name for x in problem.unknowns] if problem else []
        self._formulas = {
            name: Root.of(problem, k, problem.parameters)
            for k, name in enumerate(solved)
            if problem
        } | {name: x for name, x in exact.items() if not set(names_in(x)) & set(solved)}
        self._formulas |= {k: substitute(x, self._formulas) for k, x in exact.items()}
        self._exact = exact
        self._extra_bits = (
            problem.branch.extra_bits if problem and isinstance(problem.branch, CloseTo) else 0
        )
        own = [x.name for x in origin.system.unknowns]
        # The names of helper unknowns, such as the entries of a null vector, hold a #.
        others = (name for name in self._formulas if name not in own and "#" not in name)
        self._names = (*own, *others)
        self._quantities: dict[str, Quantity] = {}

    def __getitem__(self, key: object) -> Quantity:
        name = spelled(key)
        if name not in self._quantities:
            is_part = name in self._origin.parts
            if not is_part and name not in self._names:
                raise KeyError(name)
            formula = (
                self._output(name, self._origin.parts[name]) if is_part else self._formulas[name]
            )
            self._quantities[name] = self._quantity(name, formula, latex(symbol(name)))
        return self._quantities[name]

    @property
    def potential(self) -> Quantity:
        """The system's potential at this solution."""
        if self._origin.potential is None:
            raise InputError("The system has no potential. Give self_consistent a potential=.")
        return self._quantity("potential", self._output("potential", self._origin.potential), "")

    def _formula_at(self, name: str, formula: sympy.Expr, values: Values) -> Quantity:
        """Any formula in the unknowns as a Quantity, with `values` for some parameters."""
        real = substitute(formula, {key: symbol(key) for key in names_in(formula)})
        moving = self._problem.branch.moving() if self._problem else ()
        at_the_end = substitute(real, {x.name: sympy.S.Zero for x in moving})
        quantity = self._quantity(name, self._output(name, for_tape(at_the_end)), "")
        return quantity.subs({key: x for key, x in values.items() if key in quantity.parameters})

    @functools.cached_property
    def is_stable(self) -> bool | None:
        """Whether the iteration x ← f(x) leads back to it after a small disturbance.

        It is None if the equations are not all of the form x = f(x), or if the linear terms do not
        decide, as at a fold.
        """
        system, values = self._origin.system, self._origin.values
        if not system.iterates or self._kind in ("fold", "bifurcation"):
            return None
        if missing := tuple(sorted({name for q in self.values() for name in q.parameters})):
            raise missing_values(missing)
        numbers = self._in_floats()
        if any(x.has(sympy.I) for x in (*numbers.values(), *values.values())):
            return None
        values = {
            p.name: numbers.get(p.name, values.get(p.name, sympy.S.One)) for p in system.parameters
        }
        point = system.point(values | numbers)
        space = holding(subspaces(system, values), point)
        return space.stability(point[space.free_rows])[0]

    def _in_floats(self) -> dict[str, sympy.Expr]:
        """The values in floats, which for roots with integrals is far faster than their digits."""
        return {name: self._roughly(name) for name in self._names}

    def _roughly(self, name: str) -> sympy.Expr:
        expr = definition_of(self[name]).expr
        if not isinstance(expr, Root):
            return expr if expr.is_Rational else sympy.Rational(float(evalf(expr, FLOAT_DIGITS)))
        number = complex(expr.problem.roughly(expr.values)[expr.index, 0])
        return sympy.Rational(number.real) + sympy.I * sympy.Rational(number.imag)

    def _output(self, name: str, formula: sympy.Expr) -> sympy.Expr:
        """A formula in the unknowns, at this solution."""
        if set(names_in(formula)) & set(self._exact):
            formula = close_nodes(substitute(formula, self._exact))
        problem = self._problem
        has_means = has_nodes(formula) or formula.has(DiscreteMean)
        if problem is None or not (has_means and formula.has(*problem.unknowns)):
            return substitute(written_out(formula), self._formulas)
        # As one more unknown, a mean is taken at numbers, and not at roots within its integrand.
        extended = problem.with_output(symbol(name), formula)
        return Root.of(extended, len(problem.unknowns), extended.parameters)

    def _quantity(self, name: str, formula: sympy.Expr, shown: str) -> Quantity:
        origin, label = self._origin, Label(name, shown, self._words)
        steps = (*origin.steps, Step(self._words))
        real, branch = origin.real_names(name), self._problem and self._problem.branch
        if isinstance(branch, FromStart):
            require_real(real, dict(zip(self._names, branch.start, strict=False)))
        solved = Solved(formula, _NO_OBJECT, label, steps, (), origin.requirements, in_abs=real)
        return with_reading(Quantity(solved.with_values(origin.values)), *origin.as_read)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    @printable
    def __repr__(self) -> str:
        return "\n".join(map(repr, self.values()))

    def _repr_latex_(self) -> str:
        lines = showing.lines_of([*map(definition_of, self.values())], CELL)
        return in_notebook(stacked(showing.and_as_read(lines, self._origin.as_read), CELL))

    def _latex(self, printer: object) -> str:
        return stacked(showing.lines_of([*map(definition_of, self.values())], COLUMN))


class Solutions(list[Solution]):
    """A list of solutions, which shows as one line each."""

    def _rows(self) -> Iterator[tuple[list[tuple[str, str]], str]]:
        for solution in self:
            quantities = dict(solution)
            if solution._origin.potential is not None:
                quantities["potential"] = solution.potential
            stable = solution.is_stable
            remark = solution._kind or (
                "" if stable is None else "stable" if stable else "unstable"
            )
            yield [(name, _digits(q)) for name, q in quantities.items()], remark

    @printable
    def __repr__(self) -> str:
        lines = (
            ", ".join(f"{name} = {value}" for name, value in pairs) + f"  ({remark})" * bool(remark)
            for pairs, remark in self._rows()
        )
        return "\n".join(lines) or "[]"

    def _repr_latex_(self) -> str | None:
        def shown(name: str) -> str:
            return text_in_math(name) if name == "potential" else latex(symbol(name))

        rows = [
            "& "
            + r",\quad ".join(f"{shown(k)} = {text_in_math(x)}" for k, x in pairs)
            + " && "
            + text_in_math(remark)
            for pairs, remark in self._rows()
        ]
        return in_notebook(aligned(rows)) if rows else None

    _latex = as_in_notebook


def _digits(quantity: Quantity) -> str:
    try:
        expr = definition_of(quantity).expr
        return str(expr if expr.is_Integer else quantity.evalf(6))
    except TheoryError as error:
        return "0 within its error" if isinstance(error, UnresolvedZeroError) else "?"
