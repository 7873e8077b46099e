"""Comparing a formula derived by hand with a Quantity, over ranges of their parameters."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field

import sympy

from theorykit import limits
from theorykit.definitions.derived import given
from theorykit.definitions.trial_points import ParameterRanges, Point
from theorykit.display.console import printable
from theorykit.display.latex import as_in_notebook
from theorykit.display.numbers import counted
from theorykit.display.steps import Step, Steps
from theorykit.display.text import text_in_math
from theorykit.errors import ConvergenceError, DivergenceError, InputError, UnresolvedZeroError
from theorykit.formulas.calculus import switching_gaps
from theorykit.formulas.guards import has_huge_power
from theorykit.montecarlo.verdict import Status
from theorykit.numerics.evaluate import is_proved_zero
from theorykit.quantity.core import Quantity, definition_of

_GUARD_DIGITS = 3
# A difference is described from this many points after the first counterexample.
_POINTS_FOR_HINT = 8
_NO_VALUE = sympy.nan


@dataclass(frozen=True, repr=False)
class Verification:
    """The answer of `tk.verify`. It is true in an ``if`` only when the two agree.

    Attributes
    ----------
    status : str
        "agrees", "disagrees", or "inconclusive" if too few points could be evaluated.
    proved : bool
        Whether algebra showed the two to be equal.
    points, digits : int
        At how many points they were found equal, and to how many digits.
    counterexample : dict or None
        Exact values of the parameters at which they differ.
    hint : str
        How they differ, if there is a pattern.
    reason : str
        The finding, in words.
    """

    status: Status
    reason: str
    points: int
    digits: int
    proved: bool = False
    counterexample: Point | None = None
    hint: str = ""
    _as_read: tuple[Step, ...] = field(default=(), compare=False)

    def __bool__(self) -> bool:
        return self.status == "agrees"

    @printable
    def __repr__(self) -> str:
        return f"{self.status}: {self.reason}" + (self.hint and f"\nHint: {self.hint}")

    _latex = as_in_notebook

    def _repr_latex_(self) -> str:
        lines = r" \\ ".join(map(text_in_math, repr(self).splitlines()))
        lines += rf" \\ {Steps(self._as_read).latex()}" if self._as_read else ""
        return rf"$\displaystyle \begin{{array}}{{l}} {lines} \end{{array}}$"


@dataclass(frozen=True)
class _Values:
    """The two sides at a point. A side with no finite value is NaN."""

    point: Point
    quantity: sympy.Expr
    formula: sympy.Expr


def verify(
    quantity: object,
    formula: object,
    *,
    over: Mapping[object, object] | None = None,
    points: int = 24,
    digits: int = 20,
) -> Verification:
    """Check a formula against a Quantity: prove them equal, compare digits, or find where not.

    Parameters
    ----------
    quantity, formula : Quantity, str, number or SymPy expression
        The two sides.
    over : dict
        For each parameter an open range ``(low, high)``, whose ends may be infinite; or one value;
        or a set or ``range`` of values. Only a proof can do without.
    points : int
        How many points to try: round values, the neighbourhood of the ends, and an even spread.
        One more goes wherever these miss a sign of a parameter, or a branch of a formula.
    digits : int
        The significant digits to which the two must be equal.

    Returns
    -------
    Verification
        With `status`, `proved`, `points`, `digits`, `counterexample`, `hint` and `reason`.

    Examples
    --------
    >>> q = tk.expect("relu(a*z)")
    >>> tk.verify(q, "a/sqrt(2*pi)", over={"a": (0, 5)}).proved
    True
    >>> tk.verify(q, "a/sqrt(pi)", over={"a": (0, 5)})
    disagrees: at a = 1 the quantity is 0.398942, and the formula is 0.564190.
    Hint: the formula is off by a constant factor; multiply it by sqrt(2)/2.
    """
    sides = [side if isinstance(side, Quantity) else Quantity(side) for side in (quantity, formula)]
    as_read = tuple(dict.fromkeys(step for side in sides for step in side.as_read))
    return dataclasses.replace(_compared(sides, over, points, digits), _as_read=as_read)


def _compared(sides: list[Quantity], over: object, points: int, digits: int) -> Verification:
    count = limits.whole_number(points, "points", least=1, most=limits.VERIFIED_POINTS)
    most = min(definition_of(side).most_digits() for side in sides)
    digits = min(limits.checked_digits(digits), most)
    ranges = ParameterRanges.of(over, sorted({name for side in sides for name in side.parameters}))
    if ranges.missing:
        if _is_proved(sides, ranges):
            return Verification("agrees", "proved equal.", 0, digits, proved=True)
        name = ranges.missing[0]
        raise InputError(f"{name} has no range. Give it one, as in over={{'{name}': (0, 5)}}.")

    equal: list[_Values] = []
    unequal: list[_Values] = []
    tried = ranges.points(count, [gap for side in sides for gap in _gaps(side)])
    for point in tried:
        values = _values_at(sides, point, min(digits + _GUARD_DIGITS, most))
        # A formula may be 0/0 at a round value and still be right all around it.
        if values is None or (values.formula is _NO_VALUE and ranges.is_special(point)):
            continue
        (equal if _are_close(values.quantity, values.formula, digits) else unequal).append(values)
        if len(unequal) == _POINTS_FOR_HINT:
            break
    if unequal:
        return _refutation(equal, unequal, digits)
    found = f"equal at {counted(len(equal), 'point')} to {counted(digits, 'digit')}"
    if _is_proved(sides, ranges):
        return Verification("agrees", f"proved equal, and {found}.", len(equal), digits, True)
    if len(equal) < len(tried):
        found += f"; {len(tried) - len(equal)} could not be evaluated"
    if 2 * len(equal) <= len(tried):
        return Verification("inconclusive", f"{found}. Narrow the ranges.", len(equal), digits)
    return Verification("agrees", f"{found}, though not proved.", len(equal), digits)


def _gaps(side: Quantity) -> list[sympy.Expr]:
    """The expressions at whose zeros the formula changes branch."""
    try:
        return switching_gaps(side.expr)
    except (ConvergenceError, DivergenceError, InputError):
        return []


def _is_proved(sides: list[Quantity], ranges: ParameterRanges) -> bool:
    try:
        if any(has_huge_power(side.expr) for side in sides):
            return sides[0].expr == sides[1].expr
        left, right = (given(definition_of(side), ranges.assumptions()).expr for side in sides)
    except (ConvergenceError, DivergenceError, InputError):
        return False
    # SymPy knows that asin is odd, but not that acos(-x) = π - acos(x).
    return is_proved_zero(
        (left - right).replace(sympy.acos, lambda x: sympy.pi / 2 - sympy.asin(x))
    )


def _values_at(sides: list[Quantity], point: Point, digits: int) -> _Values | None:
    """None if the point decides nothing: digits cannot be had, or neither side has a value."""
    values = []
    for side in sides:
        try:
            values.append(given(definition_of(side), point).evalf(digits))
        except DivergenceError:
            values.append(_NO_VALUE)
        except UnresolvedZeroError:
            values.append(None)
        except ConvergenceError:
            return None
    # A value that could not be told from 0 is compared as 0, unless the other side is tiny too.
    if None in values and any(value and value.is_finite and abs(value) < 1e-99 for value in values):
        return None
    left, right = (sympy.S.Zero if value is None else value for value in values)
    return None if left is right is _NO_VALUE else _Values(point, left, right)


def _are_close(first: sympy.Expr, second: sympy.Expr, digits: int) -> bool:
    if not (first.is_finite and second.is_finite):
        return first == second and first is not _NO_VALUE
    return bool(abs(first - second) <= max(abs(first), abs(second)) * 2 / 10**digits)


def _refutation(equal: list[_Values], unequal: list[_Values], digits: int) -> Verification:
    def shared_digits(values: _Values) -> int:
        return sum(_are_close(values.quantity, values.formula, k) for k in range(1, digits))

    first = unequal[0]
    left, right = (
        "infinite or undefined" if x is _NO_VALUE else x.evalf(shared_digits(first) // 3 * 3 + 6)
        for x in (first.quantity, first.formula)
    )
    where = ", ".join(f"{name} = {_plain(value)}" for name, value in sorted(first.point.items()))
    reason = f"{where and f'at {where} '}the quantity is {left}, and the formula is {right}."
    hint = _pattern(equal, unequal, digits)
    if not hint and (shared := min(map(shared_digits, unequal))) >= 3:
        hint = f"they agree to about {shared} digits; is a constant in the formula rounded?"
    return Verification("disagrees", reason, len(equal), digits, False, first.point, hint)


def _plain(value: sympy.Expr) -> str:
    is_decimal = value.is_Rational and value.q > 1 and 10**30 % value.q == 0
    return repr(float(value)) if is_decimal and abs(value.p) < 10**15 else str(value)


def _pattern(equal: list[_Values], unequal: list[_Values], digits: int) -> str:
    """The simple change that would repair the formula, if there is one."""
    pairs = [(values.quantity, values.formula) for values in unequal]
    if not all(left.is_finite and right.is_finite for left, right in pairs):
        return ""
    where = " where they differ" if any(not values.formula.is_zero for values in equal) else ""
    if all(_are_close(left, -right, digits) for left, right in pairs):
        return f"the formula has the wrong sign{where}."
    is_single = len(pairs) == 1
    if all(not (left.is_zero or right.is_zero) for left, right in pairs):
        ratios = [left / right for left, right in pairs]
        factor = _recognized(ratios[0], digits)
        is_telling = not (factor.is_Float and (is_single or abs(factor - 1) < 1e-3))
        if is_telling and all(_are_close(ratio, ratios[0], digits - 1) for ratio in ratios):
            return f"the formula is off by a constant factor{where}; multiply it by {factor}."
    gaps = [left - right for left, right in pairs]
    if not is_single and all(_are_close(gap, gaps[0], digits // 2) for gap in gaps):
        return f"the formula is off by a constant{where}; add {_recognized(gaps[0], digits // 2)}."
    return ""


def _recognized(number: sympy.Expr, digits: int) -> sympy.Expr:
    """`number` as the root of a small fraction times a power of π, or else its leading digits."""
    for power in (0, 1, -1, 2, -2, 4, -4) if number.is_real and 1e-9 < abs(number) < 1e9 else ():
        square = sympy.Rational(float(number**2 / sympy.pi**power)).limit_denominator(10_000)
        guess = sympy.sign(number) * sympy.sqrt(square * sympy.pi**power)
        if digits >= 10 and _are_close(guess.evalf(digits + _GUARD_DIGITS), number, digits - 1):
            return guess
    return number.evalf(10)
