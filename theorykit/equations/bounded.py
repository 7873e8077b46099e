"""A system's equations and domain in the form that the solvers take."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.definitions.intervals import Interval, read_interval
from theorykit.equations.branches import Branch, FromStart
from theorykit.equations.newton import Equations, shared_equations
from theorykit.equations.problem import Problem, in_context
from theorykit.equations.tape import Tape
from theorykit.errors import InputError
from theorykit.formulas.number_types import Context
from theorykit.formulas.symbols import substitute
from theorykit.numerics.arithmetic import Arithmetic, Array, Floats, Precise
from theorykit.numerics.evaluate import evalf
from theorykit.numerics.precision import FLOAT_DIGITS
from theorykit.reading.numbers import exact

WHOLE_LINE: Interval = (-sympy.oo, sympy.oo)


@dataclass(frozen=True)
class BoundedSystem:
    """residuals = 0, for `unknowns` that each lie in an interval of the `domain`.

    If it `iterates`, residual number i is x_i − f_i(x). A point is an array with a row for each
    unknown and then for each parameter, and a column for each problem.
    """

    unknowns: tuple[sympy.Symbol, ...]
    parameters: tuple[sympy.Symbol, ...]
    residuals: tuple[sympy.Expr, ...]
    domain: tuple[Interval, ...]
    iterates: bool = False

    @property
    def symbols(self) -> tuple[sympy.Symbol, ...]:
        return (*self.unknowns, *self.parameters)

    @property
    def equations(self) -> Equations:
        return shared_equations(self.residuals, self.symbols, (), (), self.margins)

    @functools.cached_property
    def margins(self) -> tuple[sympy.Expr, ...]:
        """The distance of each unknown from each finite end of its interval."""
        return tuple(
            side * (x - end)
            for x, interval in zip(self.unknowns, self.domain, strict=True)
            for side, end in zip((1, -1), interval, strict=True)
            if not end.is_infinite
        )

    def problem(self, branch: Branch) -> Problem:
        return Problem(self.residuals, self.unknowns, self.parameters, branch)

    def near(self, point: Array) -> Problem:
        """The problem whose solution is the one that this column of floats is close to."""
        start = tuple(
            exact(x, "A start", allow_complex=True) for x in point[: len(self.unknowns)].tolist()
        )
        return self.problem(FromStart(start, iterates=False))

    def point(self, values: Mapping[str, sympy.Expr], ctx: Context | None = None) -> Array:
        """One column, with these values and 0 elsewhere, in floats or in the numbers of `ctx`."""
        given = (values.get(x.name, sympy.S.Zero) for x in self.symbols)
        if ctx is not None:
            return np.array([[in_context(x, ctx)] for x in given], dtype=object)
        return np.array(
            [float(x if x.is_Rational else evalf(x, FLOAT_DIGITS)) for x in given]
        ).reshape(-1, 1)

    def precise(self, values: Mapping[str, sympy.Expr], ctx: Context) -> Precise:
        """The arithmetic of `ctx`, which knows the exact values of the parameters."""
        return Precise(ctx, {p: values[p.name] for p in self.parameters})

    def values_of(
        self, formulas: Sequence[sympy.Expr], point: Array, arithmetic: Arithmetic | None = None
    ) -> tuple[Array, Array]:
        """A row of values for each formula, by default in floats, and their errors."""
        tape = _tape(self)
        with np.errstate(all="ignore"):
            return tape.run([tape.record(x) for x in formulas], (), point, arithmetic or Floats())

    def ends(self, point: Array) -> tuple[Array, Array]:
        """The lower and the upper ends of the domain at one column, as flat arrays."""
        listed = list(itertools.chain(*self.domain))
        finite = [end for end in listed if not end.is_infinite]
        values = iter(self.values_of(finite, point.reshape(-1, 1))[0][:, 0])
        ends = np.array([float(end) if end.is_infinite else next(values) for end in listed])
        for x, low, high in zip(self.unknowns, ends[::2], ends[1::2], strict=True):
            if not low < high:
                raise InputError(f"The domain of {x} is empty: it runs from {low:g} to {high:g}.")
        return ends[::2], ends[1::2]

    def derived(self, known: Collection[int]) -> dict[int, tuple[int, sympy.Expr]]:
        """The unknowns that follow from the `known` rows by equations such as y = f(x).

        Each row is mapped to the number of its equation and to its formula, in the order in
        which they can be computed.
        """
        found: dict[int, tuple[int, sympy.Expr]] = {}
        for _ in self.unknowns:
            for row, number, formula in _explicit(self):
                waiting = [x for k, x in enumerate(self.unknowns) if k not in {*known, *found}]
                is_spent = any(number == used for used, _ in found.values())
                if self.unknowns[row] in waiting and not is_spent and not formula.has(*waiting):
                    found[row] = number, formula
        return found

    def completed(
        self, point: Array, known: Collection[int], arithmetic: Arithmetic | None = None
    ) -> Array:
        """`point` with the unknowns that follow from the `known` rows."""
        point = point.copy()
        for row, (_, formula) in self.derived(known).items():
            point[row] = self.values_of([formula], point, arithmetic)[0][0]
        return point

    def fewest_known(self) -> tuple[int, ...]:
        """As few unknowns as give all the others, and of those the ones with finite domains."""
        rows = range(len(self.unknowns))
        ordered = sorted(rows, key=lambda k: sum(bool(end.is_infinite) for end in self.domain[k]))
        for known in itertools.chain(*(itertools.combinations(ordered, n) for n in range(4))):
            if len(known) + len(self.derived(known)) == len(rows):
                return known
        return tuple(rows)

    def with_unknown(
        self, parameter: sympy.Symbol, interval: Interval, *more: sympy.Expr
    ) -> BoundedSystem:
        """The system with this parameter as a last unknown, and with `more` residuals."""
        others = tuple(p for p in self.parameters if p != parameter)
        unknowns, domain = (*self.unknowns, parameter), (*self.domain, interval)
        return BoundedSystem(unknowns, others, (*self.residuals, *more), domain)

    def with_parameter(self, row: int) -> BoundedSystem:
        """The system with the unknown of this row as a first parameter."""
        return BoundedSystem(
            self.unknowns[:row] + self.unknowns[row + 1 :],
            (self.unknowns[row], *self.parameters),
            self.residuals,
            self.domain[:row] + self.domain[row + 1 :],
        )

    def renamed(self, suffix: str) -> tuple[BoundedSystem, dict[str, sympy.Expr]]:
        """A copy for a second solution, and the new symbol of each unknown."""
        new = {x.name: sympy.Symbol(x.name + suffix, real=True) for x in self.unknowns}
        residuals = tuple(substitute(residual, new) for residual in self.residuals)
        return dataclasses.replace(self, unknowns=tuple(new.values()), residuals=residuals), new


@cached(64)
def _tape(system: BoundedSystem) -> Tape:
    return Tape(system.symbols)


@cached(64)
def _explicit(system: BoundedSystem) -> list[tuple[int, int, sympy.Expr]]:
    """The row, the equation and the formula of each unknown that an equation gives directly."""
    found = []
    for (row, x), (number, residual) in itertools.product(
        enumerate(system.unknowns), enumerate(system.residuals)
    ):
        rest, term = residual.as_independent(x, as_Add=True)
        # A factor that could be 0 would hide the solutions at which it is.
        if term != 0 and (factor := term / x).is_Rational:
            found.append((row, number, -rest / factor))
    return found


def read_range(ends: object, name: str) -> Interval:
    """A user's interval, which must not be empty."""
    low, high = read_interval(ends, name)
    if low == high or (high - low).is_extended_negative:
        raise InputError(f"{name} is empty: it runs from {low} to {high}. Put the lower end first.")
    return low, high
