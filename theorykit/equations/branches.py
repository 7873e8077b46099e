"""The rules that pick one solution of a system: from infinity, or from a start."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import sympy

from theorykit.equations.asymptotics import Asymptote
from theorykit.equations.continuation import Line, Path, follow
from theorykit.equations.newton import (
    NOISE,
    Equations,
    Linearised,
    is_finite,
    iterate,
    search,
    search_in_trust_region,
    settle,
)
from theorykit.equations.tape import Tape
from theorykit.errors import ConvergenceError, TheoryError, UnresolvedZeroError
from theorykit.numerics.arithmetic import Arithmetic, Array
from theorykit.numerics.evaluate import evalf
from theorykit.numerics.precision import FLOAT_DIGITS, context

# Both are relative to the unknowns. A start within the first of a solution selects that solution.
# Two paths whose ends differ by more than the second have found different solutions.
_NEAR_START, _APART = 0.5, 1e-2
_SHOWN_DIGITS = 5


class Located(NamedTuple):
    """Rough solutions of a batch. `failure()` says why the first was not `found`.

    Rounding may have spoilt those that are `blurred`. Digits need `extra_bits` of precision.
    """

    point: Array
    found: Array
    blurred: Array
    failure: Callable[[], TheoryError]
    extra_bits: int = 0


@dataclass(frozen=True)
class Task:
    """Equations over `symbols`, and a batch of points in which only the parameters are set.

    `in_floats()` gives the point that floats have reached, if this is a precise second attempt.
    """

    equations: Equations
    symbols: tuple[sympy.Symbol, ...]
    point: Array
    arithmetic: Arithmetic
    is_real: bool
    in_floats: Callable[[], Array] | None = None

    def values_of(self, exprs: list[sympy.Expr], point: Array) -> Array:
        tape = Tape(self.symbols)
        registers = [tape.record(expr) for expr in exprs]
        return tape.run((), registers, point, self.arithmetic)[0]

    def line(self, symbol: sympy.Symbol, direction: Array) -> Line:
        """The way in to the value of `symbol`, from beyond every scale of the problem."""
        row, arithmetic = self.symbols.index(symbol), self.arithmetic

        def decades(sizes: Array) -> Array:
            return abs(arithmetic.log(np.where(sizes > 0, sizes, 1)).astype(float)).max(axis=0)

        constants = self.equations.tape.constants(arithmetic)
        spread = 2 * np.maximum(decades(abs(self.point)), decades(constants))
        far, near = spread - arithmetic.log_eps, 1.5 * arithmetic.log_eps - spread
        return Line(row, self.point[row], np.broadcast_to(direction, far.shape), far, near)

    def real_part(self, point: Array) -> tuple[Array, Array, Array]:
        """The real part of complex solutions, whether each is simple, and whether it is real."""
        point, error, found = settle(self.equations, point, self.arithmetic)
        real = self.arithmetic.real(point)
        is_real = abs(point - real) <= error * NOISE + self.arithmetic.tiny
        return real, found, is_real[self.equations.unknown].all(axis=0)


class Branch(ABC):
    """Subclasses are frozen dataclasses."""

    # Whether the rule can pick another solution after an arbitrarily small change of a parameter.
    may_jump = True
    # Whether, on the way to a limit, Newton's method from the last solution may stand in for it.
    may_be_continued = True

    @abstractmethod
    def locate(self, task: Task) -> Located: ...

    def moving(self) -> tuple[sympy.Symbol, ...]:
        """The symbols along which the solution is followed."""
        return ()

    def margins(self) -> tuple[sympy.Expr, ...]:
        """Formulas that are not negative inside the domain of the unknowns."""
        return ()

    def fingerprint(self) -> sympy.Basic:
        """What tells it from other branches, in a form that SymPy can order."""
        return sympy.Symbol(repr(self))


@dataclass(frozen=True)
class FromInfinity(Branch):
    """The continuation of `asymptote`. With `from_above`, a real z stands for z + i0."""

    asymptote: Asymptote
    is_rational: bool
    from_above: bool = False

    may_be_continued = False

    def moving(self) -> tuple[sympy.Symbol, ...]:
        return (self.asymptote.z,)

    def locate(self, task: Task) -> Located:
        z = task.point[task.symbols.index(self.asymptote.z)].astype(complex)
        if self.from_above or not task.is_real:
            path = self._follow(task, np.where(z.imag < 0, -1j, 1j))
            # Off the real axis nothing but rounding is likely to stop a path.
            blurred = path.blurred | (~path.arrived & (z.imag != 0))
            return Located(path.point, path.arrived, blurred, lambda: self._blocked(task, path))
        path = self._follow(task, np.where(z.real < 0, -1.0, 1.0))
        if not self.is_rational:
            return Located(*path, lambda: self._blocked(task, path))
        # Only a detour through the complex plane reaches a gap between two parts of a spectrum.
        detour = self._follow(task, np.array(1j))
        real, is_simple, is_real = task.real_part(detour.point)
        gap = abs(detour.point - path.point) > (abs(detour.point) + abs(path.point)) * _APART
        differ = path.arrived & detour.arrived & gap.any(axis=0)
        by_detour = detour.arrived & is_simple & is_real
        blurred = np.where(
            by_detour, detour.blurred, path.blurred | (detour.blurred & ~path.arrived)
        )
        found = (by_detour | path.arrived) & ~differ
        # In floats, rounding alone can stop a path or throw it onto another branch.
        is_doubtful = ~found & (task.arithmetic.ctx is None)
        return Located(
            np.where(by_detour, real, path.point),
            found,
            blurred | is_doubtful,
            lambda: self._ambiguous() if differ[0] else self._blocked(task, path),
        )

    def _follow(self, task: Task, direction: Array) -> Path:
        arithmetic, line = task.arithmetic, task.line(self.asymptote.z, direction)
        point = (
            arithmetic.to_complex(task.point) if np.iscomplexobj(direction) else task.point.copy()
        )
        point[line.row] = line.at(line.far, arithmetic)
        point[task.equations.unknown] = task.values_of(self.asymptote.leading_terms(), point)
        return follow(task.equations, point, line, arithmetic)

    def _blocked(self, task: Task, path: Path) -> TheoryError:
        z, row = self.asymptote.z, task.symbols.index(self.asymptote.z)
        line, reached = task.line(z, np.array(1)), path.point[row, 0]
        if not abs(reached) < line.at(line.far - 1, task.arithmetic)[0].real:
            return ConvergenceError(
                f"For these values no solution has {self.asymptote} at large {z}. "
                "Choose a solution with start=."
            )
        target = task.point[row, 0]
        if abs(reached - target) < task.arithmetic.exp(line.near + 1)[0]:
            reached = target
        return ConvergenceError(
            f"The solution with {self.asymptote} does not reach {z} = {shown(target)}: it meets a "
            f"fold, a pole or a branch point near {z} = {shown(reached)}. Inside a spectrum, give "
            f"{z} an imaginary part; for another branch, give start=."
        )

    def _ambiguous(self) -> TheoryError:
        return ConvergenceError(
            f"The branch is ambiguous: the solution with {self.asymptote} arrives at one value "
            "along the real axis and at another from above it. Choose one with start=."
        )


@dataclass(frozen=True)
class FromStart(Branch):
    """The solution near `start`; or else, if the system `iterates`, the one it tends to.

    The starts of the rows in `derived` are formulas in the others, to be computed in that order.
    """

    start: tuple[sympy.Expr, ...]
    iterates: bool
    derived: tuple[int, ...] = ()
    domain: tuple[sympy.Expr, ...] = ()

    def margins(self) -> tuple[sympy.Expr, ...]:
        return self.domain

    def locate(self, task: Task) -> Located:
        equations, arithmetic, rows = task.equations, task.arithmetic, task.equations.unknown
        point = task.point.copy()
        given = [sympy.S.Zero if k in self.derived else x for k, x in enumerate(self.start)]
        pairs = [x.as_real_imag() if x.has(sympy.I) else (x, sympy.S.Zero) for x in given]
        parts = [task.values_of([pair[k] for pair in pairs], point) for k in (0, 1)]
        if (parts[1] != 0).any():
            point, parts[0] = arithmetic.to_complex(point), parts[0] + parts[1] * 1j
        point[rows] = parts[0]
        for row in self.derived:
            point[row] = task.values_of([self.start[row]], point)[0]
        local = Linearised(equations, point, arithmetic)
        near = (local.relative(local.step, abs(local.x)) < _NEAR_START) | (not self.iterates)
        ended, found = point.copy(), np.zeros_like(near)
        ended[:, near], _, found[near] = search(equations, point[:, near], arithmetic)
        if self.iterates and (rest := ~found).any():
            ended[:, rest], _, found[rest] = iterate(equations, point[:, rest], arithmetic)
        elif found.tolist() == [False] and point.dtype == float and is_finite(local.step)[0]:
            other, _, found = search_in_trust_region(equations, point)
            ended = np.where(found, other, ended)
        found &= equations.is_inside(ended, arithmetic)

        def failure() -> TheoryError:
            start, end = (named(task.symbols[: len(rows)], p[:, 0]) for p in (point, ended))
            if not is_finite(local.residual)[0] and (cause := _failing_constant(equations)):
                return cause
            place = " in the domain" if self.domain else ""
            other = "a complex one, or a domain and no start"
            other = "list them all with fixed_points()" if self.domain else other
            return ConvergenceError(
                f"No solution was found{place} from the start {start}: the search stopped at "
                f"{end}. There may be none. Try another start, or {other}."
            )

        # Floats may have overflowed, or cancelled to noise, where more precision would not.
        is_doubtful = ~found & (arithmetic.ctx is None)
        if is_doubtful.any():
            last = Linearised(equations, ended, arithmetic)
            is_doubtful &= ~(last.rounding <= abs(last.residual) * _APART).all(axis=0)
        return Located(ended, found, is_doubtful, failure)


def _failing_constant(equations: Equations) -> TheoryError | None:
    """Why an integral without names has no value. No start can mend that."""
    for constant in (x for x in equations.tape.functions() if not x.free_symbols):
        try:
            evalf(constant, FLOAT_DIGITS)
        except UnresolvedZeroError:
            continue
        except TheoryError as error:
            return ConvergenceError(
                f"The equations need {FLOAT_DIGITS} digits of {constant}. {error}"
            )
    return None


@dataclass(frozen=True)
class CloseTo(Branch):
    """The solution right beside `start`, which floats may be unable to hold or to tell from 0."""

    start: tuple[sympy.Rational, ...]
    extra_bits: int

    def locate(self, task: Task) -> Located:
        point, ctx = task.point.copy(), task.arithmetic.ctx
        number = float if ctx is None else context(ctx.prec + self.extra_bits).convert
        point[: len(self.start)] = [[number(x)] for x in self.start]
        found = np.ones(point.shape[1], dtype=bool)
        return Located(point, found, found & (ctx is None), ConvergenceError, self.extra_bits)


@dataclass(frozen=True)
class WithOutput(Branch):
    """The solution of `inner`, with one more unknown, the last, which `formula` gives.

    `locate_inner`, a Problem's `locate`, solves the equations without that unknown.
    """

    inner: Branch
    formula: sympy.Expr
    locate_inner: Callable[..., Located] = field(compare=False, repr=False)

    @property
    def may_be_continued(self) -> bool:  # type: ignore[override]
        return self.inner.may_be_continued

    def moving(self) -> tuple[sympy.Symbol, ...]:
        return self.inner.moving()

    def locate(self, task: Task) -> Located:
        row = len(task.equations.unknown) - 1
        rough = task.in_floats
        inner = (lambda: np.delete(rough(), row, 0)) if rough else None
        located = self.locate_inner(
            np.delete(task.point, row, 0), task.arithmetic, task.is_real, inner
        )
        point = np.insert(located.point, row, task.point[row], axis=0)
        point[row] = task.values_of([self.formula], point)[0]
        has_value = is_finite(point)

        def failure() -> TheoryError:
            at = named(task.symbols[:row], point[:, 0])
            lacking = ConvergenceError(f"{task.symbols[row]} has no finite value at {at}.")
            return lacking if located.found[0] else located.failure()

        return located._replace(point=point, found=located.found & has_value, failure=failure)


def shown(number: complex, digits: int = _SHOWN_DIGITS) -> str:
    """A few digits of a number, for a message."""
    value = complex(number)
    return f"{value if value.imag else value.real + 0:.{digits}g}"


def named(symbols: tuple[sympy.Symbol, ...], numbers: Array) -> str:
    """name = value for each symbol, for a message."""
    return ", ".join(f"{s} = {shown(x)}" for s, x in zip(symbols, numbers, strict=False))
