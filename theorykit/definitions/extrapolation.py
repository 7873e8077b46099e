"""Limits and series from values on the way to the point, by Richardson's extrapolation.

Integrals cannot be had at the tiny distances that `puiseux` samples. Here the distance t is halved
from about 1 for as long as floats hold, and the powers of t are eliminated one by one. This also
gives the limit where t log t or exp(−1/t) leaves no series. Floats give about 10 digits. The same
points are then evaluated at a higher precision, which gives more, and shows a term too small for
floats that would grow to matter.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import sympy

from theorykit import limits
from theorykit.caching import cached
from theorykit.definitions.puiseux import DENOMINATORS, Coefficient, T, constant_bits, nearest_power
from theorykit.errors import ConvergenceError, InputError, TheoryError, UnresolvedZeroError
from theorykit.formulas.calculus import switching_gaps
from theorykit.formulas.number_types import Context, Number
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.nodes import Node, outermost_nodes
from theorykit.numerics.precision import Approximation, context

# The first distance. Floats hold it exactly, and its reciprocal is in step with no period.
_FIRST = sympy.Rational(181, 256)
# Halvings: the fewest, how many more are made if floats allow, and the most.
_FEWEST, _SPARE, _MOST = 8, 16, 44
# After this many halvings, a sum of powers and logarithms is taken to have its final sign.
_FAR_AHEAD = 10_000
# The halving also ends when this many values are equal.
_LEVEL_RUN = 8
# Relative errors: the largest of a result, one that ends the halving, and one that hides a trend.
_ACCEPTED, _NOISY, _UNCLEAR = 1e-6, 1e-4, 1e-3
# A sequence converges if each difference is at most this share of the last.
_FALLING = 0.8
# A lower power of t cannot be told from a power of 1/log t.
_LEAST_POWER = 1 / 8
# The precisions of the samples: floats, and then the levels that check and refine their result.
_FLOATS = 53
_CONFIRMING, _HIGHEST = _LEVELS = 112, 176
# Callers add guard bits, so a level may be this many bits short.
_SHORTFALL = 48
# A level samples only the last points, one for this many of its bits.
_BITS_A_SAMPLE = 8
# A coefficient is dropped only if it is this small beside the leading one.
_NO_TRACE = 1e-12

_Samples = Sequence[Approximation]


class TooShallowError(ConvergenceError):
    """Floats do not get close enough to the point."""


class Extrapolated(Coefficient):
    """`sign` times the coefficient of t^power in a series from t^first, in powers of t^(1/q).

    With q = 0 it is the limit, however that is approached.
    """

    def approximate(self, ctx: Context) -> Approximation:
        formula, power, first, q, sign = self.args
        value, error = _coefficient(formula, power, first, int(q), _FLOATS)
        for bits in _LEVELS if _can_refine(formula) else ():
            finer = _coefficient(formula, power, first, int(q), bits)
            if not max(finer.error, abs(finer.value - value) - finer.error) <= 2 * error:
                raise _unsettled()
            value, error = finer
            if bits + _SHORTFALL >= ctx.prec:
                break
        return Approximation(int(sign) * ctx.convert(value), ctx.convert(error))

    def most_digits(self) -> int:
        value, error = self.approximate(context(_CONFIRMING))
        return max(int(math.log10(abs(value) / error)), 1)


def extrapolated_limit(formula: sympy.Expr, offset: sympy.Symbol) -> sympy.Expr:
    """The limit as a positive `offset`, the only name in `formula`, tends to 0."""
    formula, zero = formula.xreplace({offset: T}), sympy.S.Zero
    samples = _samples(formula, _FLOATS)
    if _is_resolved(found := _any_limit(samples), formula):
        return _signed(found, formula, zero, zero, 0)
    levels = (_FLOATS, _CONFIRMING) if _can_refine(formula) else (_FLOATS,)
    growths = (_any_limit(_differences(_samples(formula, bits))) for bits in levels)
    if all(_is_resolved(growth, formula) for growth in growths):  # It grows like log t.
        return sympy.oo if samples[-1].value > samples[-2].value else -sympy.oo
    is_growing = _vanishes(_reciprocals(samples))
    if not (is_growing or _vanishes(samples)):
        raise _unsettled()
    if _can_refine(formula):
        finer = _samples(formula, _CONFIRMING)
        finer = _reciprocals(finer) if is_growing else finer
        value, error = _any_limit(finer)
        if abs(value) * _UNCLEAR > error or not (error < math.inf or _vanishes(finer)):
            raise TooShallowError(
                "The formula levels off or turns only beyond the reach of floats. Evaluate it at "
                "values close by."
            )
    return (sympy.oo if samples[-1].value > 0 else -sympy.oo) if is_growing else zero


def extrapolated_series(formula: sympy.Expr, offset: sympy.Symbol, end: int) -> sympy.Expr:
    """The powers below `end` of a small positive `offset`, the only name in `formula`."""
    formula = formula.xreplace({offset: T})
    first, q = extrapolated_power_law(formula, T)
    leading = abs(_coefficient(formula, first, first, q, _FLOATS).value)
    terms = []
    for power in (first + sympy.Rational(k, q) for k in itertools.count()):
        found = _coefficient(formula, power, first, q, _FLOATS)
        if power >= end:
            # Had a power below `end` been missed, this coefficient would not settle.
            if found.error < math.inf:
                break
            raise _unsettled()
        if not abs(found.value) * _UNCLEAR > found.error and _can_refine(formula):
            found = _coefficient(formula, power, first, q, _CONFIRMING)
        if abs(found.value) * _UNCLEAR > found.error:
            terms.append(_signed(found, formula, power, first, q) * offset**power)
        elif not abs(found.value) <= found.error < _NO_TRACE * leading:
            raise ConvergenceError(
                f"The term of order {power} could not be found by extrapolation. It may hold a "
                "logarithm. Ask for fewer terms."
            )
    return sympy.Add(*terms)


def extrapolated_power_law(formula: sympy.Expr, offset: sympy.Symbol) -> tuple[sympy.Expr, int]:
    """The leading power, and the q for which the series goes on in powers of offset^(1/q)."""
    formula = formula.xreplace({offset: T})
    powers = _local_powers(_samples(formula, _FLOATS))
    if not powers or (first := nearest_power(powers[-1])) is None:
        raise _unsettled()
    fits = {
        q: _coefficient(formula, first, first, q, _FLOATS)
        for q in DENOMINATORS
        if (first * q).is_Integer
    }
    q = min(fits, key=lambda q: fits[q].error * q**2, default=0)
    if not (q and _is_resolved(fits[q], formula)):
        raise _unsettled()
    return first, q


def _signed(found: Approximation, *arguments: sympy.Expr | int) -> sympy.Expr:
    sign = sympy.Integer(1 if found.value > 0 else -1)
    node = Extrapolated(*map(sympy.S, arguments), sign)
    node.approximate(context(_CONFIRMING))  # It raises if more precision contradicts the floats.
    return sign * node


def _unsettled() -> ConvergenceError:
    return ConvergenceError(
        "The values do not settle as far as floats can follow them. There may be no limit, or one "
        "that is approached too slowly, as that of 1/log is. Evaluate the formula at values "
        "close by."
    )


def _with_equations(formula: sympy.Expr) -> sympy.Tuple:
    return sympy.Tuple(formula, *(x for f in formula.atoms(Node) for x in f.defining_formulas()))


def _gaussian_means(formula: sympy.Expr) -> list[Any]:
    return [x for x in _with_equations(formula).atoms(Node) if hasattr(x, "covariance")]


@cached(128)
def _can_refine(formula: sympy.Expr) -> bool:
    """Whether a higher precision is quick enough. It is not for a mean in several variables."""
    is_quick = all(node.most_digits() >= limits.DIGITS for node in outermost_nodes(formula))
    return is_quick and all(mean.dimension() == 1 for mean in _gaussian_means(formula))


def _hidden_constants(formula: sympy.Expr) -> Iterator[sympy.Expr]:
    """Constants that may be far smaller than their digits suggest, such as 1 − erf(6)."""
    every = _with_equations(formula)
    yield from (node for node in every.atoms(Node) if not node.free_symbols)
    for part in every.atoms(sympy.Add, sympy.Mul):
        constant = part.func(*(x for x in part.args if not x.free_symbols))
        if constant.has(sympy.Function, Node):
            yield constant
    # A kink or a jump that lies c deviations out has the weight exp(−c²/2).
    for mean in _gaussian_means(formula):
        centre = dict.fromkeys(mean.variables, sympy.S.Zero)
        for gap in (x.xreplace({T: sympy.S.Zero}) for x in switching_gaps(mean.integrand)):
            variance = sympy.Add(*(gap.diff(x) ** 2 for x in mean.variables))
            squared = gap.xreplace(centre) ** 2 / variance
            if squared.is_number and squared.is_finite:
                yield sympy.exp(-squared / 2)


@cached(128)
def _halvings_needed(formula: sympy.Expr) -> int:
    """Enough to pass the scale of each constant."""
    bits, ctx = constant_bits(formula), context(_CONFIRMING)
    for constant in _hidden_constants(formula):
        value, error = approximate(constant, ctx)
        if 0 < abs(value) + error < math.inf:
            bits = max(bits, min(abs(ctx.mag(abs(value) + error)), _HIGHEST))
    for part in formula.atoms(sympy.Add):  # log(1/t) − 30 turns much later than 1/t − 30.
        own = sympy.Add(*(x for x in part.args if _is_power_or_log(x)))
        while bits <= _MOST and _is_positive(own, bits) != _is_positive(own, _FAR_AHEAD):
            bits += 1
    return max(bits + 4, _FEWEST)


def _is_power_or_log(term: sympy.Expr) -> bool:
    is_plain = term.atoms(sympy.Function) == term.atoms(sympy.log) and not outermost_nodes(term)
    has_fixed_powers = not any(power.exp.free_symbols for power in term.atoms(sympy.Pow))
    return is_plain and has_fixed_powers and term.free_symbols <= {T}


def _is_positive(formula: sympy.Expr, halvings: int) -> bool:
    ctx = context(_CONFIRMING)
    return bool(approximate(formula, ctx, {T: approximate(_FIRST / 2**halvings, ctx)})[0].real > 0)


def _is_resolved(found: Approximation, formula: sympy.Expr) -> bool:
    """Whether it is not 0, and so accurate that the smallest constant would have shown."""
    return bool(found.error < abs(found.value) * min(_ACCEPTED, 0.5 ** _halvings_needed(formula)))


def _sample(formula: sympy.Expr, path: tuple[sympy.Rational, ...], bits: int) -> Approximation:
    """The value at the last distance of `path`."""
    ctx, known = context(bits + 32), {}
    for node in (x for x in outermost_nodes(formula) if T in x.free_symbols):
        found = node.at_end_of(T, path, None if bits == _FLOATS else context(bits))
        known[node] = Approximation(*map(ctx.convert, found))
    value, error = approximate(formula, ctx, known | {T: approximate(path[-1], ctx)})
    if error == math.inf and all(x.error < math.inf for x in known.values()):
        raise UnresolvedZeroError(
            "On the way there, the formula divides by a difference that cancels to rounding, or "
            "takes its logarithm. Write that difference so that it does not cancel."
        )
    if value.imag or not abs(value) + error < math.inf:
        raise ConvergenceError("The formula has no real value in floats close to the point.")
    return Approximation(value.real, error + abs(value) * ctx.eps)


@cached(128)
def _in_floats(formula: sympy.Expr) -> dict[sympy.Rational, Approximation]:
    """The values at the last unbroken run of distances."""
    needed = _halvings_needed(formula)
    found: dict[sympy.Rational, Approximation] = {}
    periodic = formula.atoms(sympy.sin, sympy.cos, sympy.tan, sympy.floor, sympy.ceiling)
    if any(T in x.free_symbols for f in periodic for x in f.atoms(sympy.log)):
        raise _unsettled()  # Halving could meet it at the same phase each time.
    if needed > _MOST:
        raise TooShallowError(
            "A constant in the formula is too long, small or large for the limit to be "
            "extrapolated. Round it, or evaluate the formula at values close by."
        )
    for depth in range(min(needed + max(needed, _SPARE), _MOST) + 1):
        t = _FIRST / 2**depth
        try:
            value, error = found[t] = _sample(formula, (*found, t), _FLOATS)
        except TheoryError as failure:
            # Floats may give out near the point, but an input that is refused there stays so.
            if depth > needed and len(found) > _FEWEST // 2 and not isinstance(failure, InputError):
                break
            if depth >= needed and isinstance(failure, UnresolvedZeroError):
                raise
            if depth >= needed:
                raise TooShallowError(str(failure)) from None
            found = {}
            continue
        latest = pairwise([*found.values()][-_LEVEL_RUN:])
        is_level = all(abs(a.value - b.value) <= a.error + b.error for a, b in latest)
        if depth >= needed and len(found) > _FEWEST and (is_level or error > _NOISY * abs(value)):
            break
    return found


@cached(128)
def _samples(formula: sympy.Expr, bits: int) -> _Samples:
    """All the values in floats, or the last few at a higher precision."""
    path = tuple(rough := _in_floats(formula))
    if bits == _FLOATS:
        return [*rough.values()]
    ends = range(1, len(path) + 1)[-(bits // _BITS_A_SAMPLE) :]
    return [_sample(formula, path[:end], bits) for end in ends]


@cached(256)
def _coefficient(
    formula: sympy.Expr, power: sympy.Expr, first: sympy.Expr, q: int, bits: int
) -> Approximation:
    samples = _samples(formula, bits)
    if not q:
        return _any_limit(samples)
    ctx = context(bits + 32)
    scales = (approximate(t**-power, ctx).value for t in [*_in_floats(formula)][-len(samples) :])
    scaled = [
        Approximation(x * s, error * s) for (x, error), s in zip(samples, scales, strict=True)
    ]
    lowest = int((first - power) * q)
    return _richardson(scaled, (ctx.mpf(k) / q for k in itertools.count(lowest) if k))


def _any_limit(samples: _Samples) -> Approximation:
    """The best of the limits in each t^(1/q). A power eliminated twice takes its logarithm too."""
    if not samples:
        return Approximation(0, math.inf)
    ctx = samples[0].value.context
    fits = (
        _richardson(samples, (ctx.mpf(k // repeats + 1) / q for k in itertools.count()))
        for q, repeats in (*((q, 1) for q in DENOMINATORS), (1, 2), (2, 2))
    )
    return min(fits, key=lambda fit: fit.error)


def _richardson(column: _Samples, powers: Iterator[Number]) -> Approximation:
    """The constant term of a sequence at halving t, whose other terms have these rising powers."""
    best = Approximation(0, math.inf)
    while column:
        if (power := next(powers)) > 0:
            best = min(best, _settled(column), key=lambda fit: fit.error)
        ratio = 2**-power
        column = [
            Approximation(
                (b.value - ratio * a.value) / (1 - ratio),
                (b.error + ratio * a.error) / abs(1 - ratio),
            )
            for a, b in pairwise(column)
        ]
    return best


def _settled(column: _Samples) -> Approximation:
    """Its best entry, of those from which on the differences fall steadily or are only noise."""
    gaps = [abs(b.value - a.value) for a, b in pairwise(column)]
    best = Approximation(0, math.inf)
    for k in reversed(range(1, len(gaps))):
        if not gaps[k] <= max(_FALLING * gaps[k - 1], column[k].error + column[k + 1].error):
            break
        # The differences that follow add up to at most this.
        error = max(gaps[k : k + 2]) / (1 - _FALLING) + column[k + 1].error
        if k + 1 < len(gaps) and error < best.error:
            best = Approximation(column[k + 1].value, error)
    return best


def _differences(samples: _Samples) -> _Samples:
    return [Approximation(b.value - a.value, a.error + b.error) for a, b in pairwise(samples)]


def _is_clear(sample: Approximation) -> bool:
    return bool(sample.error < _UNCLEAR * abs(sample.value))


def _reciprocals(samples: _Samples) -> _Samples:
    """Those of the last run of values that are clear of their errors."""
    clear = [*itertools.takewhile(_is_clear, reversed(samples))][::-1]
    return [Approximation(1 / x, 2 * error / x**2) for x, error in clear]


def _local_powers(samples: _Samples) -> list[float]:
    """The power of t between neighbours that are clear of their errors; NaN if the sign turns."""
    ratios = (a.value / b.value for a, b in pairwise(samples) if _is_clear(a) and _is_clear(b))
    return [float(x.context.log(x, 2)) if x > 0 else math.nan for x in ratios]


def _vanishes(samples: _Samples) -> bool:
    """Whether they fall like a power of t or faster, with no sign of levelling off."""
    # A few values of an oscillation can fall by chance, so the later half of them must.
    powers = _local_powers(samples)
    is_falling = len(powers) >= 3 and all(power > 0 for power in powers[len(powers) // 2 - 1 :])
    if not (is_falling and all(b > 0.99 * a > _LEAST_POWER for a, b in pairwise(powers[-3:]))):
        return False
    (value, error), (last, noise) = _any_limit(samples), samples[-1]
    if _is_clear(samples[-1]):
        return bool(abs(value) <= error)
    largest = max(abs(x.value) for x in samples)
    return bool(abs(value) <= error and abs(last) + noise < _ACCEPTED * largest)
