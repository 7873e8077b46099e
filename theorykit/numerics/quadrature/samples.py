"""Values of an expression at many points, each with its rounding error."""

from __future__ import annotations

import functools
import math
import operator
import threading
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.errors import ConvergenceError
from theorykit.formulas import structure
from theorykit.formulas.functions import RECORDS, WAVES, record_of
from theorykit.formulas.mpmath_form import operation
from theorykit.formulas.number_types import Array, Context, Number
from theorykit.formulas.scaled_erf import erfcx
from theorykit.formulas.structure import X, Y
from theorykit.numerics.budget import Budget
from theorykit.numerics.precision import context
from theorykit.numerics.quadrature.ranges import Range, Ranges, constant
from theorykit.numerics.quadrature.vectors import LINEAR_BITS, Vector, log_size

# In units of about one microsecond.
_MOST_WORK = 25_000_000
_MOST_BITS = 60_000
_SPARE_BITS = 20
_RECURRENCE_BITS = 48
# Above this, mpmath's own algorithms beat the tables of `Vector`.
_VECTOR_FUNCTION_BITS = 3_000
_totals = threading.local()


def work_done() -> float:
    """All that this thread's integrals have spent, so that a caller can limit many together."""
    return getattr(_totals, "work", 0.0)


class Work(Budget):
    """A count of evaluations, weighted by their cost, so that no integral runs for minutes."""

    def __init__(self, allowed: float = _MOST_WORK) -> None:
        super().__init__(allowed)

    def spend(self, formula: sympy.Expr, count: int, bits: int, *, pairs: int = 0) -> None:
        """For `count` points, and for the parts in both variables at so many `pairs`."""
        cost = (count + 40) * _cost(formula, 1) + pairs * _cost(formula, 2)
        units = cost * (0.7 + (bits / 450) ** 2)
        _totals.work = work_done() + units
        if not self.allows(units):
            raise ConvergenceError(
                f"Integrating {structure.shown(formula)} with {bits * 3 // 10} working digits "
                "takes more work than is allowed. Ask for fewer digits, or simulate it."
            )


@cached(1024)
def _cost(formula: sympy.Expr, least_variables: int) -> float:
    def of_head(part: sympy.Basic) -> float:
        if not part.is_Function:
            return len(part.args) / 2 if not part.is_Pow or part.exp.is_Integer else 12
        if isinstance(part, sympy.erf | sympy.erfc | erfcx):
            return 60
        is_elementary = type(part).__module__.startswith("sympy.functions.elementary")
        return (15 if isinstance(part, WAVES) else 6) if is_elementary else 600

    parts = structure.varying_parts(formula)
    return 1 + sum(of_head(part) for part in parts if len(part.free_symbols) >= least_variables)


def _log_sizes(values: Sequence[Number]) -> Array:
    """`log_size` of each value."""
    return np.fromiter(map(log_size, values), float, len(values))


def constant_vector(expr: sympy.Expr, bits: int) -> Vector:
    """A real constant, as a vector that broadcasts."""
    value, error = constant(expr, context(bits))
    return Vector.of([value], bits, log_size(error))


def sample(expr: sympy.Expr, points: Mapping[sympy.Symbol, Vector]) -> Vector:
    """The analytic `expr` where its variables have these values, which are of one length."""
    return Sampler(points).values(expr)


def refined_sample(
    formula: sympy.Expr,
    origin: sympy.Expr | None,
    offsets: Vector,
    allowed: Array | float,
    work: Work,
    *,
    evenly_spaced: bool = False,
) -> Vector:
    """`formula` at X = origin + offset, redone with more bits where its error exceeds `allowed`.

    The extra bits let nodes lie closer to a singular point than the working precision could
    resolve.
    """

    def at(index: Array | slice, bits: int) -> Vector:
        points = offsets[index].exact(bits)
        work.spend(formula, len(points), bits)
        return sample(formula, {X: points + constant_vector(origin, bits) if origin else points})

    if evenly_spaced and not origin and len(offsets) > 2 and offsets.errors.max() == -math.inf:
        work.spend(formula, len(offsets), offsets.bits)
        return _refined(_EvenSampler({X: offsets}).values(formula), at, allowed)
    return _refined(at(slice(None), offsets.bits), at, allowed)


def grid_sample(
    formula: sympy.Expr, x: Vector, y: Vector, allowed: Array | float, work: Work
) -> Vector:
    """As `refined_sample`, at every pair of an X in `x` and a Y in `y`, with Y running fastest."""
    sampler = _PairSampler(x.exact(x.bits), y.exact(y.bits))

    def at(index: Array, bits: int) -> Vector:
        work.spend(formula, len(index), bits)
        rows, columns = sampler.rows[index], sampler.columns[index]
        return sample(formula, {X: x[rows].exact(bits), Y: y[columns].exact(bits)})

    work.spend(formula, len(x) + len(y), x.bits, pairs=sampler.count)
    return _refined(sampler.values(formula), at, allowed)


def _refined(values: Vector, at: Callable[[Array, int], Vector], allowed: Array | float) -> Vector:
    bits = values.bits
    while 2 * bits <= _MOST_BITS:
        noise = values.sizes - values.bits + _SPARE_BITS
        bad = np.flatnonzero(values.errors > np.maximum(allowed, noise))
        if not len(bad):
            break
        bits *= 2
        values = values.updated(bad, at(bad, bits))
    return values


class Sampler:
    """Called on an analytic expression, gives its values at these points."""

    def __init__(self, points: Mapping[sympy.Symbol, Vector]) -> None:
        self.known: dict[sympy.Expr, Vector] = dict(points)
        self.variables, first = list(points), next(iter(points.values()))
        self.bits, self.count, self.ctx = first.bits, len(first), context(first.bits)

    def __call__(self, expr: sympy.Expr) -> Vector:
        if expr not in self.known:
            self.known[expr] = self._compute(expr)
        return self.known[expr]

    def values(self, expr: sympy.Expr) -> Vector:
        with np.errstate(invalid="ignore"):
            values = self(expr)
        if not structure.varies(expr):
            return values[np.zeros(self.count, dtype=int)]
        lost = np.flatnonzero(values.errors == math.inf)
        if len(lost):
            return values.updated(lost, self.by_ranges(expr, self.variables, lost))
        return values

    def _compute(self, expr: sympy.Expr) -> Vector:
        if not structure.varies(expr):
            return constant_vector(expr, self.bits)
        if expr.is_Add or expr.is_Mul:
            parts = map(self, sorted(expr.args, key=structure.varies))
            return functools.reduce(operator.add if expr.is_Add else operator.mul, parts)
        return self._function(expr)

    def _function(self, expr: sympy.Expr) -> Vector:
        if expr.is_Pow and expr.exp.is_Integer:
            return self(expr.base) ** expr.exp.p
        if expr.is_Pow:
            return self._exp(self._log(self(expr.base)) * self(expr.exp))
        if isinstance(expr, sympy.exp):
            return self._exponential(expr.args[0])
        if isinstance(expr, sympy.tanh):
            return -((self._exponential(expr.args[0], doublings=1) + 1) ** -1).doubled() + 1
        if isinstance(expr, sympy.cosh | sympy.sinh):
            rising = self._exponential(expr.args[0])
            falling = rising**-1
            return (rising + (falling if isinstance(expr, sympy.cosh) else -falling)).doubled(-1)
        function, arguments = operation(expr, self.ctx)
        if isinstance(expr, sympy.log):
            return self._log(self(arguments[0]))
        if record_of(expr).slope_bits:
            return self._one_by_one(type(expr), function, self(arguments[0]))
        return self.by_ranges(expr, arguments, np.arange(self.count))

    def _exponential(self, exponent: sympy.Expr, doublings: int = 0) -> Vector:
        return self._exp(self(exponent).doubled(doublings))

    def _exp(self, x: Vector) -> Vector:
        if self.bits <= _VECTOR_FUNCTION_BITS:
            return x.exp()
        return self._one_by_one(sympy.exp, self.ctx.exp, x)

    def _log(self, x: Vector) -> Vector:
        if self.bits <= _VECTOR_FUNCTION_BITS:
            return x.log()
        usable = (x.errors < x.sizes - LINEAR_BITS) & (x.mantissas > 0)
        return self._mapped(self.ctx.ln, x, usable, lambda sizes: 1.1 - x.sizes)

    def _one_by_one(self, kind: type, function: Callable[..., Number], x: Vector) -> Vector:
        usable = (x.errors < -LINEAR_BITS) & (x.sizes < min(self.bits, 400))
        slope_bits = RECORDS[kind.__name__].slope_bits
        assert slope_bits is not None
        return self._mapped(function, x, usable, lambda sizes: slope_bits(x.sizes, sizes))

    def _mapped(
        self,
        function: Callable[..., Number],
        x: Vector,
        usable: Array,
        slope: Callable[[Array], Array | float],
    ) -> Vector:
        pairs = zip(x.numbers(self.ctx), usable.ravel(), strict=True)
        values = [function(number) if ok else self.ctx.zero for number, ok in pairs]
        sizes = _log_sizes(values).reshape(usable.shape)
        errors = np.logaddexp2(x.errors + slope(sizes), sizes + 1 - self.bits)
        errors = np.where(usable, errors, math.inf).ravel()
        return Vector.of(values, self.bits, errors).reshaped(usable.shape)

    def by_ranges(self, expr: sympy.Expr, inner: list[sympy.Expr], indices: Array) -> Vector:
        """By interval arithmetic from the values of `inner`: slow, but it always applies."""
        ctx = self.ctx
        varying = [part for part in inner if structure.varies(part)]
        values, errors = [], []
        for row in zip(*(_as_ranges(self(part)[indices], ctx) for part in varying), strict=True):
            ranges = Ranges(row[0], ctx, depth=0)
            ranges.known.update(zip(varying, row, strict=True))
            low, high = ranges(expr)
            is_finite = ctx.isfinite(high - low)
            values.append((low + high) / 2 if is_finite else ctx.zero)
            errors.append(log_size(high - low) if is_finite else math.inf)
        return Vector.of(values, self.bits, np.array(errors, dtype=float))


class _EvenSampler(Sampler):
    """At evenly spaced points, the exponential of a quadratic takes only two products a point."""

    def _exponential(self, exponent: sympy.Expr, doublings: int = 0) -> Vector:
        if structure.degree(exponent) > 2:
            return super()._exponential(exponent, doublings)
        # The recurrence multiplies the errors of its start by the square of its length.
        growth = 2 * math.log2(self.count) + 2
        ctx = context(self.bits + _RECURRENCE_BITS)
        start = [Ranges.at(x, ctx)(exponent) for x in self.known[X][:3].numbers(ctx)]
        a, b, c = (ctx.ldexp(x.low, doublings) for x in start)
        size = max(0, *map(log_size, (a, b, c)))
        noise = max(*(log_size(x.width) + doublings for x in start), size + 3 - ctx.prec)
        if size + growth > _RECURRENCE_BITS or noise + growth > -self.bits:
            return super()._exponential(exponent, doublings)
        factors = map(ctx.exp, (a, b - a, c - 2 * b + a))
        return Vector.products(Vector.of([*factors], ctx.prec), self.count, self.bits)


class _PairSampler(Sampler):
    """What depends on one variable alone is computed on its axis, not on the whole grid."""

    def __init__(self, x: Vector, y: Vector) -> None:
        self.rows, self.columns = np.divmod(np.arange(len(x) * len(y)), len(y))
        self.axes = {X: (Sampler({X: x}), self.rows), Y: (Sampler({Y: y}), self.columns)}
        super().__init__({X: x[self.rows], Y: y[self.columns]})

    def _compute(self, expr: sympy.Expr) -> Vector:
        if len(expr.free_symbols) == 1:
            axis, index = self.axes[next(iter(expr.free_symbols))]
            return axis(expr)[index]
        if isinstance(expr, sympy.exp) and _is_separable(expr):
            parts = _by_variable(expr.args[0])
            return functools.reduce(operator.mul, (self(sympy.exp(part)) for part in parts))
        if structure.varies(expr) and (expr.is_Add or expr.is_Mul):
            join = operator.add if expr.is_Add else operator.mul
            return functools.reduce(join, map(self, _by_variable(expr)))
        return super()._compute(expr)


@cached(1024)
def _by_variable(expr: sympy.Expr) -> tuple[sympy.Expr, ...]:
    """The operands of a sum or product, with those free of Y joined, and those in Y alone."""
    groups = (
        [part for part in expr.args if Y not in part.free_symbols],
        [part for part in expr.args if part.free_symbols == {Y}],
    )
    joined = (expr.func(*group, evaluate=False) for group in groups if group)
    return (*joined, *(part for part in expr.args if len(part.free_symbols) == 2))


def _is_separable(expr: sympy.Basic) -> bool:
    """Whether `expr` is the exponential of a sum in which no term has both variables."""
    if not isinstance(expr, sympy.exp) or not expr.args[0].is_Add:
        return False
    return all(len(term.free_symbols) < 2 for term in expr.args[0].args)


def _as_ranges(x: Vector, ctx: Context) -> list[Range]:
    radii = [power_of_two(error, ctx) for error in x.errors]
    return [
        Range(ctx.fsub(value, radius, rounding="f"), ctx.fadd(value, radius, rounding="c"))
        for value, radius in zip(x.numbers(ctx), radii, strict=True)
    ]


def power_of_two(exponent: float, ctx: Context) -> Number:
    """The number whose log2 is at least `exponent`."""
    if math.isinf(exponent):
        return ctx.inf if exponent > 0 else ctx.zero
    return ctx.ldexp(1, math.ceil(exponent))
