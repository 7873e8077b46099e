"""The equations for the trace of a matrix expression, ready to be shown and solved."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, cast

import sympy

from theorykit.caching import cached
from theorykit.display.steps import Step
from theorykit.distributions.law import Distribution
from theorykit.equations.problem import Problem
from theorykit.equations.tape import Sealed
from theorykit.formulas.symbols import names_in, symbol
from theorykit.matrices import writing
from theorykit.matrices.pencils.closure import Closure, Spectra, unknown
from theorykit.matrices.pencils.linearisation import Inverse, Pencil
from theorykit.matrices.pencils.pruning import Pattern, Trace
from theorykit.matrices.pencils.shortening import (
    PAGE,
    Formulas,
    Measure,
    eliminated,
    rescaled,
    shortened,
)
from theorykit.matrices.ridges import FromRidges, Inverted, RidgedInverse
from theorykit.matrices.terms import Term, law_of
from theorykit.numerics.evaluate import has_nodes

_SHOWN_POINTS, _LONG = 4, 6


@dataclass(frozen=True)
class Derivation:
    """The trace is the first unknown of `formulas` and of `problem`.

    `values` are those of the problem's parameters: names, and scalars that hold integrals.
    """

    blocks: int
    formulas: Formulas
    problem: Problem
    values: tuple[sympy.Expr, ...]
    notes: tuple[Step, ...]

    @property
    def branch(self) -> FromRidges:
        return cast(FromRidges, self.problem.branch)

    def equations(self) -> tuple[Step, ...]:
        measure = Measure()
        if sum(map(measure.length, self.formulas.values())) > PAGE:
            return (Step(f"{len(self.formulas)} equations, too long to show"),)
        reasons = itertools.chain(["the trace"], itertools.repeat("a block trace"))
        symbols = set().union(*map(measure.symbols, self.formulas.values()))
        shown = rescaled(self.formulas, symbols - set(self.problem.parameters))
        pairs = zip(reasons, shown.items(), strict=False)
        return (*(Step(reason, *equation) for reason, equation in pairs), *self.notes)


@cached(64)
def derived(term: Term, name: str | None = None) -> Derivation:
    """Linearise, prune and close. The trace is called `name`, or else m."""
    taken, names = set(names_in(term.numbers())), writing.names_of(term)
    reserved, describe = {*taken, name or ""}, functools.partial(writing.text, names=names)
    diagonals = term.leaves("diagonal")
    variables = dict(zip(diagonals, _free_names("t", len(diagonals), reserved), strict=True))
    spectra = _spectra(variables)
    pencil = Pencil(term, variables)
    constants = _name_integrals(pencil, reserved)
    pattern = Pattern(pencil)

    ridges = {x.term: sympy.Symbol(f"#ridge{k}") for k, x in enumerate(pencil.inverses)}
    ridged = Closure(pattern, spectra, ridges, describe)
    plain = Closure(pattern, spectra, {}, describe) if ridges else ridged
    target = plain.symbols.get(pencil.target, unknown(-1))
    probes = {plain.symbols.get(inverse.probe) for inverse in pencil.inverses}
    formulas = plain.formulas_for([pencil.target]) or {target: sympy.S.Zero}
    formulas = shortened(shortened(formulas, {target, *probes}), {target})

    first = sympy.Symbol(name) if name else _free_names("m", 1, reserved)[0]
    letters = [first, *_free_names("g", len(formulas) - 1, reserved)]
    shown = dict(zip(formulas, letters, strict=True))
    rename = _Renaming(shown)
    formulas = {shown[x]: rename(formula) for x, formula in formulas.items()}
    stages = []
    for inverse in pencil.inverses:
        own = ridged.formulas_for([inverse.probe, *_inner_traces(pattern, inverse)])
        own = eliminated(own, {*shown, ridged.symbols[inverse.probe]})
        inside = {x for at, x in pencil.ridges.items() if at[0] in inverse.blocks}
        residuals = tuple(rename(x - formula) for x, formula in own.items())
        used = tuple(ridge for x, ridge in ridges.items() if x in inside)
        unknowns, shift = tuple(map(rename, own)), pencil.shifts[inverse.term]
        inverted = Inverted(describe(inverse.term), shift, inverse.term.has("haar"))
        stages.append(RidgedInverse(residuals, unknowns, used, inverted))

    parameters = tuple(map(symbol, sorted(taken)))
    problem = Problem(
        tuple(x - formula for x, formula in eliminated(formulas, formulas).items()),
        tuple(formulas),
        (*parameters, *constants.values()),
        FromRidges(tuple(stages)),
    )
    notes = [Step("a scalar", name, value) for value, name in constants.items()]
    notes += [_spectrum_note(x, names[leaf], leaf) for leaf, x in variables.items()]
    return Derivation(pencil.size, formulas, problem, (*parameters, *constants), tuple(notes))


class _Renaming:
    """`xreplace` that walks each distinct part once."""

    def __init__(self, names: Formulas) -> None:
        self._known = dict(names)

    def __call__(self, expr: sympy.Basic) -> sympy.Basic:
        if expr not in self._known and isinstance(expr, Sealed):
            self._known[expr] = Sealed(self(expr.content))
        elif expr not in self._known:
            is_fixed = expr.is_Atom or isinstance(expr, sympy.Tuple)
            self._known[expr] = expr if is_fixed else expr.func(*map(self, expr.args))
        return self._known[expr]


def _inner_traces(pattern: Pattern, inverse: Inverse) -> Iterator[Trace]:
    for position, trace, _ in pattern.couplings:
        if all(block in inverse.blocks for block in position):
            yield trace


def _free_names(letter: str, count: int, taken: Collection[str]) -> list[sympy.Symbol]:
    numbered = (f"{letter}{number}" for number in itertools.count(1))
    names = itertools.chain([letter] if count == 1 else [], numbered)
    return list(map(sympy.Symbol, itertools.islice((x for x in names if x not in taken), count)))


def _spectra(variables: dict[Term, sympy.Symbol]) -> Spectra:
    sizes = {leaf.shape[0] for leaf in variables}
    groups = {size: [leaf for leaf in variables if leaf.shape[0] == size] for size in sizes}
    return {
        size: law_of(*leaves).whole_mean(sympy.S.One, [variables[leaf] for leaf in leaves])
        for size, leaves in groups.items()
    }


def _name_integrals(pencil: Pencil, taken: Collection[str]) -> dict[sympy.Expr, sympy.Symbol]:
    """Put names in the place of complex scalars and of those without a closed form, such as μ1."""

    def integrals(expr: sympy.Basic) -> list[sympy.Expr]:
        if not (has_nodes(expr) or expr.has(sympy.I)):
            return []
        if expr.is_number and expr.has(sympy.I):
            return [expr]
        is_rational = expr.is_Add or expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer)
        return [x for part in expr.args for x in integrals(part)] if is_rational else [expr]

    tables: list[dict[Any, sympy.Expr]] = [
        pencil.fixed,
        *pencil.random.values(),
        pencil.covariances,
        pencil.shifts,
        pencil.longer_sides,
    ]
    weights = (sympy.S(weight) for table in tables for weight in table.values())
    # The variances of a deep network's noises grow long, even in closed form.
    long = [x for x in pencil.covariances.values() if x.is_number and x.count_ops() > _LONG]
    # Derivatives see the kink of a maximum only if it stands outside the equations.
    long += [x for x in pencil.longer_sides.values() if isinstance(x, sympy.Max)]
    found = dict.fromkeys([*long, *(x for w in weights if w not in long for x in integrals(w))])
    names = dict(zip(found, _free_names("c", len(found), taken), strict=True))
    for table in tables if names else ():
        table.update({at: sympy.S(weight).xreplace(names) for at, weight in table.items()})
    return names


def _spectrum_note(variable: sympy.Symbol, name: str, leaf: Term) -> Step:
    if (pairs := (law := Distribution(leaf.detail)).pairs) is None:
        described = repr(law).removeprefix("Distribution: ")
        return Step(f"{variable} runs over the diagonal of {name}: {described}")
    points = [f"{value} with share {share}" for (value,), share in pairs[:_SHOWN_POINTS]]
    more = ", …" if len(pairs) > _SHOWN_POINTS else ""
    return Step(f"{variable} runs over the diagonal of {name}: {', '.join(points)}{more}")
