"""From a formula to its Enclosure: raising the precision, and putting the proof into words."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

import sympy
from sympy import Expr

from theorykit import limits
from theorykit.display.steps import Step, Steps
from theorykit.errors import ConvergenceError, InputError, UnprovableError
from theorykit.formulas.structure import shown
from theorykit.formulas.symbols import substitute
from theorykit.numerics.precision import bits_for
from theorykit.proofs import balls
from theorykit.proofs.enclosure import Enclosure, printed_bounds, rounded
from theorykit.proofs.forms import NormalMean, SystemRoot, provable, slope
from theorykit.proofs.prover import GUARD_BITS, Prover
from theorykit.proofs.ranges import RangeSearch

# The bounds have this many digits more than were asked for, so that rounding them costs little.
_EXTRA_DIGITS = 2
_SPARE_BITS, _MOST_EXTRA_BITS, _TRIES_WITHOUT_A_BOUND = 10, 3_000, 3
# Each corner of the box is examined, and their number doubles with each range.
_MOST_RANGES = 10


def enclose(
    expr: Expr,
    digits: int,
    over: Mapping[str, tuple[Expr, Expr]],
    derivatives: Sequence[tuple[Expr, str, Mapping[str, Expr]]] = (),
) -> Enclosure:
    """Bounds on `expr`, for all values in `over`, which has a range for each of its names.

    `derivatives` lists what was differentiated to get it: a formula, a name, and the values put in
    afterwards. Such a formula must not jump in the range, since `expr` would not show that.
    """
    formula, prover = provable(expr), Prover()
    guards = [
        substitute(slope(provable(base), x), values)
        for base, name, values in (derivatives if over else ())
        for x in base.free_symbols
        if x.name == name
    ]
    where = ""
    if names := sympy.Tuple(formula, *guards).free_symbols:
        if missing := sorted({x.name for x in names} - set(over)):
            raise InputError(
                f"Give {missing[0]} a range or a value, to see if there is a derivative."
            )
        if len(names) > _MOST_RANGES:
            raise InputError(
                f"A proof on ranges of {len(names)} parameters is past the limit of "
                f"{_MOST_RANGES}. Give some of them values."
            )
        ranges = {x: _range(x.name, *over[x.name]) for x in sympy.ordered(names)}
        search = RangeSearch(prover, formula, ranges, digits, guards)
        low, is_low_tight = search.least(1, limits.PROOF_WORK // 2)
        negated, is_high_tight = search.least(-1, 0) if low > -math.inf else (low, False)
        high, is_tight = -negated, is_low_tight and is_high_tight
        places = (
            f"{x} = {float(a + b) / 2:.6g}"
            for x, (a, b) in zip(ranges, search.hardest, strict=True)
        )
        where = f" near {', '.join(places)}"
        method = f"subdivision into {search.boxes} boxes, with the mean value theorem on each"
    else:
        low, high, is_tight, bits = _at_a_point(prover, formula, digits)
        method = f"ball arithmetic with {bits + GUARD_BITS} bits"
    if low == -math.inf or high == math.inf:
        is_spent = prover.budget.left <= (limits.PROOF_WORK // 2 if over else 0)
        if prover.obstacle and not is_spent:
            raise prover.obstacle
        if not is_spent:
            raise ConvergenceError(
                f"No finite bounds were proved{where}. The formula may have a pole there, divide 0 "
                "by 0, or be the derivative of something that jumps."
            )
        last = f" The last obstacle was that {prover.obstacle.args[0]}." if prover.obstacle else ""
        raise ConvergenceError(
            f"The limit of work was reached before any finite bounds were proved{where}.{last}"
            + " Narrow the range." * bool(over)
        )
    if low > high:
        raise UnprovableError("the solution that is found is not the same on the whole range")
    bounds = _bounds(low, high, digits + _EXTRA_DIGITS, expr, over, prover, method)
    if is_tight:
        return bounds
    error = ConvergenceError(
        f"{digits} digits could not be proved{where}. The best bounds, which "
        f"this error holds as `bounds`, are {bounds}."
    )
    error.bounds = bounds
    raise error


def _range(name: str, low: Expr, high: Expr) -> tuple[Fraction, Fraction]:
    """With ends that are not fractions moved outwards."""
    with balls.precision(256):
        first, last = (
            Fraction(x.p, x.q)
            if x.is_Rational
            else balls.ends(Prover().value(provable(x), {}, 200))[k]
            for k, x in enumerate((low, high))
        )
    if not -math.inf < first <= last < math.inf:
        raise InputError(f"The range of {name} is empty. Give it as (low, high).")
    return first, last


def _at_a_point(prover: Prover, formula: Expr, digits: int) -> tuple[Any, Any, bool, int]:
    if formula.is_Rational:
        return Fraction(formula.p, formula.q), Fraction(formula.p, formula.q), True, 0
    needed = bits_for(digits) + 2
    bits, low, high, failures = needed + _SPARE_BITS, -math.inf, math.inf, 0
    while True:
        value = prover.value(formula, {}, bits)
        with balls.precision(bits + GUARD_BITS):
            low, high = max(low, balls.ends(value)[0]), min(high, balls.ends(value)[1])
        right = value.rel_accuracy_bits() if value.is_finite() else -1
        failures += not value.is_finite() and bool(prover.obstacle)
        is_spent = prover.budget.left <= 0 or bits > 2 * needed + _MOST_EXTRA_BITS
        if right >= needed or is_spent or failures == _TRIES_WITHOUT_A_BOUND:
            return low, high, right >= needed, bits
        bits += needed - right + _SPARE_BITS if right > 0 else bits


def _bounds(
    low: Fraction,
    high: Fraction,
    digits: int,
    expr: Expr,
    over: Mapping[str, tuple[Expr, Expr]],
    prover: Prover,
    method: str,
) -> Enclosure:
    lower, upper = sympy.Rational(low), sympy.Rational(high)
    if lower != upper:
        lower, upper = (
            sympy.Rational(*rounded(x, digits, side).as_integer_ratio())
            for x, side in ((lower, -1), (upper, 1))
        )
    steps = [Step("the formula that is enclosed, as algebra gave it", sympy.Symbol("Q"), expr)]
    steps += _methods(provable(expr), prover, digits if not over else None)
    texts = printed_bounds(Enclosure(lower, upper, Steps(), digits))
    where = " and ".join(f"{name} from {shown(a)} to {shown(b)}" for name, (a, b) in over.items())
    claim = f"so Q lies between {texts[0]} and {texts[1]}" + (where and f" for all {where}")
    how = "exactly" if expr.is_Rational else f"by {method}; every rounding is outwards (Arb)"
    return Enclosure(lower, upper, Steps([*steps, Step(f"{claim}, {how}")]), digits)


def _methods(formula: Expr, prover: Prover, digits: int | None) -> Iterator[Step]:
    """How each root and mean was enclosed. Without `digits`, a root's box is not given."""
    means = formula.atoms(NormalMean)
    for system, box in prover.boxes.items():
        if system.derived and not any(root.system == system for root in formula.atoms(SystemRoot)):
            continue
        means |= sympy.Tuple(*system.residuals).atoms(NormalMean)
        plain = {x: sympy.Symbol(x.name, real=True) for x in system.unknowns + system.parameters}
        for residual in system.residuals:
            yield Step("an equation that is solved", residual.xreplace(plain), sympy.S.Zero)
        roots = (root for root in formula.atoms(SystemRoot) if root.system == system)
        for values in sympy.ordered({sympy.Tuple(*root.args[2:]) for root in roots}):
            pairs = zip(system.parameters, values, strict=True)
            yield from (Step("its parameter", plain[x], value) for x, value in pairs if x != value)
        meant = "the positive one" if system.positive else "the one that was found numerically"
        if digits is None:
            where = "that is continuous on the range"
        else:
            with balls.precision(bits_for(digits) + GUARD_BITS):
                ends = [map(sympy.Rational, balls.ends(x)) for x in box]
            shown_ends = (Enclosure(low, high, Steps(), digits) for low, high in ends)
            sides = zip(system.unknowns, shown_ends, strict=True)
            where = "with " + ", ".join(f"{x.name} in {bounds}" for x, bounds in sides)
        yield Step(
            f"by Krawczyk's test there is a solution {where}; it is locally unique, and is {meant}"
        )
    for mean in sympy.ordered(means & prover.methods.keys()):
        yield Step(prover.methods[mean][1], None, mean)
    if others := len(prover.methods.keys() - means):
        yield Step(f"the derivatives needed {others} further means, which were enclosed likewise")
