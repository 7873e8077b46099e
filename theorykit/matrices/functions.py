"""The trace of f(H) A, or of f(H) A g(K) B, from the traces with resolvents in their place."""

from __future__ import annotations

import bisect
import contextlib
import decimal
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.definitions import expansion
from theorykit.equations.newton import Linearised, Roots, settle
from theorykit.equations.problem import Orders, Problem, Values
from theorykit.equations.root import SWEEP_DIGITS
from theorykit.equations.spectra.solved import Weighted
from theorykit.equations.spectra.source import T
from theorykit.errors import ConvergenceError, InputError, TheoryError
from theorykit.formulas.calculus import pointwise_derivative
from theorykit.formulas.functions import JUMPS
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.symbols import names_in, substitute
from theorykit.matrices import rational
from theorykit.matrices.curves import traces_in_floats
from theorykit.matrices.on_spectrum import (
    Base,
    NotAnalyticError,
    OnSpectrum,
    analysed,
    transform_of,
)
from theorykit.matrices.pencils.shortening import Measure
from theorykit.matrices.rational import Interpolant, decimals, to_decimal
from theorykit.matrices.terms import VARIABLE, is_complex
from theorykit.numerics.arithmetic import Arithmetic, Array, Floats, Precise
from theorykit.numerics.evaluate import approximate, evalf
from theorykit.numerics.nodes import Held, NeedsValuesError, Node, outermost_nodes
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.quadrature.pieces import all_critical_arguments
from theorykit.reading.numbers import exact

# For one function, and for each of two, whose poles are taken in pairs.
MOST_POLES = (400, 100)
# The digits that resolvents in floats usually give, for one function and for two.
_FLOAT_DIGITS = (10, 8)
# The error of a sum is judged by another, whose functions are fitted this many bits worse.
_COARSER_BITS, _GUARD_BITS = 8, 64
_FLOAT_BITS, _SWEEP_BITS, _FIRST_BITS = 48, 64, 96
# With resolvents in floats, the poles move this close until their terms cancel by few enough bits.
_FLOAT_DISTANCES, _FLOAT_LOSS = (0.1, 0.01, 0.001), 10
_SWEEP_COLUMNS, _CURVE_POINTS = 200, 2_000
# A trace that cannot be told from 0 with this many bits is not tried with more.
_ZERO_BITS = 208


@dataclass(frozen=True)
class Word:
    """The `problem` gives the trace with (H + z)⁻¹ for each function of a matrix H of `bases`."""

    problem: Problem
    bases: tuple[Base, ...]
    is_alone: bool
    text: str
    latex: str

    @property
    def shifts(self) -> list[sympy.Symbol]:
        return [base.shift for base in self.bases]


class _HeldWord(Held):
    __slots__ = ()

    def _hashable_content(self) -> tuple[Any, ...]:
        problem = self.content.problem
        parts = problem.residuals, problem.parameters, self.content.shifts
        return (*(sympy.Tuple(*part) for part in parts), problem.branch.fingerprint())


class FunctionTrace(Node):
    """The trace of a Word with these `functions`, at these `values`, differentiated in `orders`."""

    @staticmethod
    def of(word: Word, formulas: Sequence[sympy.Expr], values: Values) -> sympy.Expr:
        functions = sympy.Tuple(*(sympy.Lambda(VARIABLE, formula) for formula in formulas))
        known = (sympy.S.Zero if x in word.shifts else x for x in values)
        return FunctionTrace(_HeldWord(word), sympy.Tuple(), functions, *known)

    @property
    def word(self) -> Word:
        return self.args[0].content

    @property
    def orders(self) -> Orders:
        return tuple(map(int, self.args[1]))

    @property
    def formulas(self) -> tuple[sympy.Expr, ...]:
        return tuple(function(VARIABLE) for function in self.args[2])

    @property
    def values(self) -> Values:
        return self.args[3:]

    def require_defined(self) -> None:
        """Raise now if a function is not defined on its spectrum."""
        for base, formula in zip(self.word.bases, self.formulas, strict=True):
            try:
                _on_spectrum(self.word, base, formula, self.values)
            except NotAnalyticError:
                if len(self.word.bases) > 1:
                    raise

    def doit(self, **hints: object) -> sympy.Expr:
        return sympy.S.Zero if 0 in self.formulas else self

    def most_digits(self) -> int:
        in_floats = _FLOAT_DIGITS[len(self.word.bases) - 1]
        return in_floats if self.word.problem.has_integrals else super().most_digits()

    def approximate(self, ctx: Context) -> Approximation:
        if ctx.prec <= _FIRST_BITS and self.word.problem.has_integrals:
            # Precise integrals are slow. If floats give too few digits, the caller asks again.
            with contextlib.suppress(ConvergenceError):
                return _traces([self], _FLOAT_BITS, are_floats=True)[0]
        if ctx.prec > _ZERO_BITS:
            value, error = _single(self, _ZERO_BITS)
            if error >= abs(value):
                return Approximation(value, error)
        return _single(self, ctx.prec)

    def array_form(self, names: tuple[str, ...]) -> Callable[..., Any]:
        return functools.partial(_at_arrays, self, names)

    def defining_formulas(self) -> tuple[sympy.Expr, ...]:
        return tuple(self.word.problem.constants())

    def smooth_beside(self, name: str, point: sympy.Expr, side: int) -> sympy.Expr:
        """It is smooth if its functions are analytic on spectra that move smoothly."""
        if names_in(sympy.Tuple(self, point)) != (name,):
            raise NeedsValuesError(f"Whether {self} is smooth depends on its other parameters.")
        values = [expansion.smooth_beside(x, name, point, side) for x in self.values]
        there = substitute(self, {name: point})
        for base, formula in zip(self.word.bases, self.formulas, strict=True):
            is_moved = name in names_in(sympy.Tuple(*base.values_from(self.word.problem, values)))
            arguments = [x for x in all_critical_arguments(formula) if x != VARIABLE or is_moved]
            if not _on_spectrum(self.word, base, VARIABLE, there.values).avoids_zeros_of(
                [substitute(x, {name: point}) for x in arguments]
            ):
                return super().smooth_beside(name, point, side)
        there.approximate(context(_SWEEP_BITS))
        return FunctionTrace(*self.args[:3], *values)

    def _eval_derivative(self, symbol: sympy.Symbol) -> sympy.Expr:
        held, orders, functions, *values = self.args
        slopes = [
            FunctionTrace(held, sympy.Tuple(*sorted((*orders, k))), functions, *values) * rate
            for k, value in enumerate(values)
            if (rate := value.diff(symbol)) != 0
        ]
        for k, formula in enumerate(self.formulas):
            if formula.has(symbol):
                if any(
                    x.has(symbol) and x.has(VARIABLE)
                    for x in formula.atoms(*JUMPS, sympy.Piecewise)
                ):
                    raise InputError(f"{self} has no derivative rule: a jump moves with {symbol}.")
                slope = sympy.Lambda(VARIABLE, pointwise_derivative(formula, symbol))
                changed = sympy.Tuple(*functions[:k], slope, *functions[k + 1 :])
                slopes.append(FunctionTrace(held, orders, changed, *values))
        return sympy.Add(*slopes)

    def _written(self, printer: Any, template: str, partial: str) -> str:
        x, parameters = sympy.Symbol("x", real=True), self.word.problem.parameters
        for k, formula in enumerate(self.formulas):
            template = template.replace(f"#{k}", printer._print(formula.xreplace({VARIABLE: x})))
        moved = [
            f"{printer._print(p)}={printer._print(value)}"
            for p, value in zip(parameters, self.values, strict=True)
            if p != value and p not in self.word.shifts and p.is_real
        ]
        partials = "".join(partial.format(printer._print(parameters[k])) for k in self.orders)
        return partials + template + f"({', '.join(moved)})" * bool(moved)

    def _sympystr(self, printer: Any) -> str:
        return self._written(printer, self.word.text, "d/d{} ")

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        shown = self._written(printer, self.word.latex, r"\partial_{{{}}} ")
        return rf"\left({shown}\right)^{{{exp}}}" if exp else shown


def _on_spectrum(
    word: Word, base: Base, formula: sympy.Expr, values: Values, bits: int = _SWEEP_BITS
) -> OnSpectrum:
    if any(map(is_complex, (*values, formula))):
        raise InputError("A trace with a function of a matrix in it needs real scalars.")
    # The analysis works with hundreds of bits, which a root or an integral is slow to give.
    digits = (bits + _GUARD_BITS // 2) * 3 // 10
    formula = formula.xreplace(
        {x: sympy.Rational(evalf(x, digits)) for x in outermost_nodes(formula)}
    )
    return analysed(formula, base.text, base.spectrum(word.problem, values))


@cached(256)
def _single(node: FunctionTrace, bits: int) -> Approximation:
    try:
        return _traces([node], bits)[0]
    except NotAnalyticError:
        if node.orders or len(node.word.bases) > 1:
            raise
    word, (base,), (formula,) = node.word, node.word.bases, node.formulas
    law: Any = base.spectrum(word.problem, node.values)._formulas()
    if not word.is_alone:
        law = Weighted.of(law, transform_of(word.problem, node.values, base.shift))
    return approximate(law.expect(formula.xreplace({VARIABLE: T})), context(bits))


def _at_arrays(node: FunctionTrace, names: tuple[str, ...], *arguments: Any) -> Any:
    """Points that differ only in the functions, as the times of a curve do, share their work."""
    arrays = np.broadcast_arrays(*arguments)
    columns = {name: x.ravel() for name, x in zip(names, arrays, strict=True)}
    traces = np.full(arrays[0].shape if arrays else (), np.nan)
    shared = names_in(sympy.Tuple(*node.values))
    groups: dict[tuple[Any, ...], list[int]] = {}
    for at in range(traces.size):
        groups.setdefault(tuple(columns[name][at] for name in shared), []).append(at)

    def at_point(at: int, given: Iterable[str]) -> FunctionTrace:
        return substitute(node, {name: exact(columns[name][at].item(), name) for name in given})

    for group in map(np.array, groups.values()):
        for part in np.array_split(group, 1 + len(group) // _CURVE_POINTS):
            own = {name: x[part] for name, x in columns.items()}
            traces.flat[part] = _curve(at_point(group[0], shared), own)
        left = group[np.isnan(traces.flat[group])]
        for start in range(0, len(left), _SWEEP_COLUMNS):
            nodes = [at_point(at, names) for at in left[start : start + _SWEEP_COLUMNS]]
            known = _with_shared_poles(list(dict.fromkeys(nodes)))
            traces.flat[left[start : start + _SWEEP_COLUMNS]] = [known[x] for x in nodes]
    return traces[()]


def _curve(node: FunctionTrace, columns: dict[str, Array]) -> Array | float:
    """The traces from floats alone, where these are enough, and elsewhere NaN."""
    word, (base, *others) = node.word, node.word.bases
    # The weights take thousands of solutions, which is too many if each needs integrals.
    is_suited = columns and not (others or node.orders or word.problem.has_integrals)
    if is_suited and not any(map(is_complex, node.values)):
        with contextlib.suppress(TheoryError), np.errstate(all="ignore"):
            law = base.spectrum(word.problem, node.values)
            transform = transform_of(word.problem, node.values, base.shift)
            return traces_in_floats(node.formulas[0], columns, law, transform)
    return math.nan


def _with_shared_poles(nodes: list[FunctionTrace]) -> dict[FunctionTrace, float]:
    """NaN where there is no value."""
    known: dict[FunctionTrace, float] = {}
    left = nodes
    for are_floats, bits in ((True, _FLOAT_BITS), (False, _SWEEP_BITS)):
        with contextlib.suppress(TheoryError):
            pairs = zip(left, _traces(left, bits, are_floats=are_floats), strict=True)
            known |= {
                at: float(x) for at, (x, error) in pairs if error <= abs(x) / 10**SWEEP_DIGITS
            }
        if not (left := [node for node in nodes if node not in known]):
            return known
    if len(left) > 1 and not known:
        half = len(left) // 2
        return _with_shared_poles(left[:half]) | _with_shared_poles(left[half:])
    for node in left:
        try:
            known[node] = float(evalf(node, SWEEP_DIGITS + 2))
        except TheoryError:
            known[node] = math.nan
    return known


def _traces(
    nodes: Sequence[FunctionTrace], bits: int, *, are_floats: bool = False
) -> list[Approximation]:
    """The values of nodes that differ only in their functions. Resolvents may be in floats."""
    word, values = nodes[0].word, nodes[0].values
    fits = []
    for k, base in enumerate(word.bases):
        functions = tuple(
            _on_spectrum(word, base, node.formulas[k], values, bits) for node in nodes
        )
        for farthest in _FLOAT_DISTANCES if are_floats else [math.inf]:
            fit = _fitted(functions, bits, MOST_POLES[len(word.bases) - 1], farthest)
            if fit.lost_bits <= _FLOAT_LOSS // len(word.bases):
                break
        fits.append(fit)
    precision = bits + _GUARD_BITS // 2 + sum(fit.lost_bits for fit in fits)
    ctx = context(precision)
    poles = tuple(tuple(fit.interpolant.poles) for fit in fits)
    with decimal.localcontext(decimals(precision + _GUARD_BITS)):
        own = None if are_floats else ctx
        table, noise = _resolvent_traces(word, values, nodes[0].orders, poles, own)

        def total(array: Array, weights: Sequence[Array]) -> Array:
            rows = array @ weights[-1]
            return rows if len(weights) == 1 else (rows * weights[0]).sum(axis=0)

        fine = total(table, [fit.fine for fit in fits])
        error = abs(fine - total(table, [fit.coarse for fit in fits])) / 2 ** (_COARSER_BITS // 2)
        error += total(noise, [abs(fit.fine) for fit in fits])
        # No sum is trusted beyond the share by which its terms were fitted.
        error += abs(fine) / 2**bits
    return [
        Approximation(ctx.mpf(str(x)), ctx.mpf(str(e))) for x, e in zip(fine, error, strict=True)
    ]


class _ResolventSum(NamedTuple):
    """The weights of Re 1/(x − p) and Im 1/(x − p), for all poles and without the last few."""

    interpolant: Interpolant
    fine: Array
    coarse: Array
    lost_bits: int


@cached(32)
def _fitted(
    functions: tuple[OnSpectrum, ...], bits: int, most_poles: int, farthest: float
) -> _ResolventSum:
    support = functions[0].support
    if any(function.support != support for function in functions):
        raise ConvergenceError("The functions have no poles in common.")
    every = sorted({x for function in functions for x in function.singular})
    below, above = bisect.bisect_left(every, support[0][0]), bisect.bisect(every, support[-1][1])
    singular = every[max(below - 1, 0) : above + 1]  # Outside, only the nearest two matter.
    landmarks = sorted({x for function in functions for x in function.landmarks})
    if len(functions) > 1 and len(singular) + len(landmarks) > 8:
        raise ConvergenceError("The functions have no poles in common.")
    grid = rational.grid_on(support, [*singular, *landmarks], bits)
    with decimal.localcontext(decimals(bits + _GUARD_BITS)):
        columns = [list(map(to_decimal, f.at(grid, bits + _GUARD_BITS // 2))) for f in functions]
        values, most = np.array(columns).T, min(most_poles, len(grid) // 6)
        found = rational.interpolant(
            grid, values, support, singular, landmarks, bits, most, farthest
        )
    if not found.errors[-1] <= -bits:
        raise NotAnalyticError(
            f"{functions[0].text} varies too quickly on the spectrum to be written with "
            f"{most} resolvents at this precision. Ask for fewer digits."
        )
    rough = [k + 1 for k, error in enumerate(found.errors) if error > _COARSER_BITS - bits]
    kept = 2 * (max(rough, default=0) if found.errors[-1] > -math.inf else len(found.poles))
    distances = [min(abs(p - np.clip(p.real, *piece)) for piece in support) for p in found.poles]
    lost = 0
    for _ in range(2):  # The first pass finds how much precision the second needs.
        with decimal.localcontext(decimals(bits + 2 * _GUARD_BITS + lost)):
            residues = found.residues(context(bits + 2 * _GUARD_BITS + lost)).T
            fine = residues @ found.coefficients
            coarse = residues[:, :kept] @ found.coefficients[:kept] + fine * 0
            gains = np.array([1 / Decimal(x) for x in np.repeat(distances, 2)]) @ abs(fine)
            sizes = abs(values).max(axis=0)
            growth = (gains / np.where(sizes == 0, 1, sizes)).max() + 1
            lost = math.ceil(float(growth.log10()) * math.log2(10))
        if lost < _GUARD_BITS:
            break
    return _ResolventSum(found, fine, coarse, lost)


@cached(16)
def _resolvent_traces(
    word: Word,
    values: Values,
    orders: Orders,
    poles: tuple[tuple[complex, ...], ...],
    ctx: Context | None,
) -> tuple[Array, Array]:
    """The traces with Re and Im of each resolvent, an axis for each function, and their errors.

    They come as Decimals, from a solution in `ctx` or else in floats.
    """
    problem, count = word.problem, max(map(len, poles))
    named = dict(zip(problem.parameters, values, strict=True))
    known = {p: x for p, x in named.items() if p not in word.shifts}
    arithmetic = Floats() if ctx is None else Precise(ctx, known)
    shifts = {z: -np.resize(own, count) for z, own in zip(word.shifts, poles, strict=True)}
    with np.errstate(all="ignore"):
        point, error, found = _solutions(problem, named, orders, shifts, arithmetic)
    if not found.all():
        raise ConvergenceError(f"The equations of {word.text} are singular beside the spectrum.")
    real = np.frompyfunc(lambda x: to_decimal(x.real) if ctx else Decimal(x.real), 1, 1)
    if len(poles) == 1:
        trace, noise = (x[problem.row(0, orders)] for x in (point, error))
        return real(np.stack([trace, trace * -1j], axis=1).ravel()), real(noise.repeat(2))
    rows, cols = map(len, poles)
    same, mirrored, noise = _in_pairs(word, orders, point, rows, cols, arithmetic)
    # The errors of the unknowns at single poles pass into the pairs in about the same share.
    is_clear = error < abs(point)
    share = (error[is_clear] / abs(point[is_clear])).max(initial=arithmetic.eps)
    noise = noise + (abs(same) + abs(mirrored)) * share
    plus, minus = (same + mirrored) / 2, (same - mirrored) / 2
    table = np.array([[plus, minus * -1j], [plus * -1j, -minus]]).transpose(2, 0, 3, 1)
    return real(table.reshape(2 * rows, 2 * cols)), real(noise).repeat(2, axis=0).repeat(2, axis=1)


def _solutions(
    problem: Problem,
    named: dict[sympy.Symbol, sympy.Expr],
    orders: Orders,
    shifts: dict[sympy.Symbol, Array],
    arithmetic: Arithmetic,
) -> Roots:
    """The unknowns at each column of `shifts`. Floats find the branch."""
    count, ctx = len(next(iter(shifts.values()))), arithmetic.ctx or context(_SWEEP_BITS)
    numbers = {p: approximate(evalf(x, ctx.dps + 3), ctx).value for p, x in named.items()}
    columns = [shifts[p] if p in shifts else complex(x) for p, x in numbers.items()]
    if arithmetic.ctx is None:
        return problem.in_floats(columns, count, orders)
    rough, _, found = problem.in_floats(columns, count)
    point, unknown = arithmetic.to_complex(rough), slice(len(problem.unknowns))
    for k in np.flatnonzero(~found):
        at = {z: exact(complex(own[k]), z.name, allow_complex=True) for z, own in shifts.items()}
        solved = problem.solution(tuple((named | at).values()), (), ctx.prec).point
        point[unknown, k] = arithmetic.to_complex(solved[unknown, 0])
    for row, p in enumerate(problem.parameters, start=len(problem.unknowns)):
        point[row] = arithmetic.to_complex(shifts[p]) if p in shifts else numbers[p]
    return settle(*problem.extended(point, orders, arithmetic), arithmetic)


def _in_pairs(
    word: Word, orders: Orders, solved: Array, rows: int, cols: int, arithmetic: Arithmetic
) -> tuple[Array, Array, Array]:
    """The trace at each pair of poles, at the pair with the second mirrored, and the error.

    An unknown that depends on one shift only is known from `solved`. The trace is linear in each
    resolvent, so the unknowns that depend on both solve linear equations.
    """
    problem, count = word.problem, len(word.problem.unknowns)
    equations = problem.extended(solved[: len(problem.symbols), :1], orders, arithmetic)[0]
    first, second = (_dependents(problem, shift) for shift in word.shifts)
    symbols = [*problem.symbols, *problem.unknowns * (len(equations.unknown) // count - 1)]
    of_second = [k for k, x in enumerate(symbols) if x in second]
    joint = [k for k, row in enumerate(equations.unknown) if symbols[row] in first & second]
    linear, trace = equations.part(joint, joint), problem.row(0, orders) % len(symbols)
    others = solved[of_second, :cols]
    others = np.concatenate([others, np.conjugate(others)], axis=1)
    table, noise = [], []
    for j in range(rows):
        point = np.repeat(solved[:, j : j + 1], 2 * cols, axis=1)
        point[of_second] = others
        point[linear.unknown] *= 0
        noise.append(abs(point[trace]) * arithmetic.eps)
        if trace in linear.unknown:
            local = Linearised(linear, point, arithmetic)
            point[linear.unknown] -= local.step
            noise[-1] = local.noise[linear.unknown.index(trace)]
        table.append(point[trace])
    same, mirrored = np.hsplit(np.array(table), 2)
    return same, mirrored, np.add(*np.hsplit(np.array(noise), 2))


def _dependents(problem: Problem, shift: sympy.Symbol) -> set[sympy.Symbol]:
    """`shift`, and the unknowns that depend on it."""
    measure, found = Measure(), {shift}
    uses = dict(zip(problem.unknowns, map(measure.symbols, problem.residuals), strict=True))
    while more := {x for x, symbols in uses.items() if symbols & found} - found:
        found |= more
    return found
