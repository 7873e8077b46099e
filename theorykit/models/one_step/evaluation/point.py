"""Formulas at exact inputs: as SymPy expressions, and to any precision."""

from __future__ import annotations

import decimal
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal

import sympy
from mpmath import libmp

from theorykit.caching import cached
from theorykit.errors import InputError
from theorykit.formulas.mpmath_form import Context, Number
from theorykit.models.one_step.evaluation.leading import LeadingTerm, Value
from theorykit.models.one_step.evaluation.theory import Difference, Pair, Regime, Theory, Undecided
from theorykit.numerics.evaluate import evalf, sign_of
from theorykit.numerics.precision import Approximation

# Nothing cancels and the root is well conditioned, so rounding costs far fewer digits than these.
_GUARD_DIGITS = 6
_DIGIT_STEP = 8


@dataclass(frozen=True)
class Point:
    """The formulas of `theory` at `inputs`, which may hold symbols. An exact 0 must be S.Zero."""

    theory: type[Theory]
    inputs: Mapping[str, sympy.Expr]
    last: tuple[str, ...] = ()
    _known: dict[Pair, Difference] = field(default_factory=dict, init=False, compare=False)

    @functools.cached_property
    def regime(self) -> Regime:
        zeros = tuple(name for name, x in self.inputs.items() if x is sympy.S.Zero)
        infinite = tuple(name for name, x in self.inputs.items() if x is sympy.oo)
        return Regime(self.theory, zeros, infinite, self.last)

    def expr(self, name: str, assumed: Mapping[Pair, Difference] | None = None) -> sympy.Expr:
        """The formula, or oo. Where it depends on the sign of a symbolic difference, by cases."""
        assumed = assumed or {}
        try:
            (value,) = self.regime.evaluate([name], self.inputs, sympy.S.One, assumed)
        except Undecided as open_:
            gap = open_.left - open_.right
            if not gap.free_symbols:
                return self.expr(name, {**assumed, open_.pair: self.difference(open_.pair)})
            above, below = (
                self.expr(name, {**assumed, open_.pair: Difference(sign, sign * gap)})
                for sign in (1, -1)
            )
            # The border is left without a value, since a derivative there would be one-sided.
            cases = (above, open_.left > open_.right), (below, open_.left < open_.right)
            return above if above == below else sympy.Piecewise(*cases)
        return sympy.oo if isinstance(value, LeadingTerm) else value

    def difference(self, pair: Pair) -> Difference:
        """The exact difference of two attributes of the theory."""
        if pair not in self._known:
            given = {"one": sympy.S.One, **self.inputs}
            left, right = (given[name] if name in given else self.expr(name) for name in pair)
            sign = sign_of(gap := left - right)
            self._known[pair] = Difference(sign, gap if sign > 0 else -gap)
        return self._known[pair]

    @property
    def has_met_a_tie(self) -> bool:
        """Whether a difference that was needed so far is exactly 0."""
        return any(sign == 0 for sign, _ in self._known.values())

    def approximate(self, name: str, ctx: Context) -> Approximation:
        """The value at the precision of `ctx`, which is infinite if the formula diverges."""
        # The formulas need only + × ÷ √, which Decimals do many times faster than mpmath.
        arithmetic = _arithmetic(ctx.dps + _GUARD_DIGITS)
        try:
            with decimal.localcontext(arithmetic):
                value = self._in_decimals(name)
        except (decimal.Overflow, decimal.Underflow):
            raise InputError(f"{name} is beyond 10^±{arithmetic.Emax:.0e} here.") from None
        if isinstance(value, LeadingTerm):
            return Approximation(ctx.inf if value.coefficient > 0 else -ctx.inf, ctx.zero)
        number = ctx.mpf(str(value))
        return Approximation(number, 2 * ctx.eps * abs(number))

    def _in_decimals(self, name: str) -> Value:
        inputs = {key: _as_decimal(x) for key, x in self.inputs.items()}
        differences: dict[Pair, Difference] = {}
        while True:
            try:
                return self.regime.evaluate([name], inputs, Decimal(1), differences)[0]
            except Undecided as open_:
                sign, size = self.difference(open_.pair)
                differences[open_.pair] = Difference(sign, _as_decimal(size))


def as_number(constant: sympy.Expr, ctx: Context) -> Number:
    """An exact constant, rounded to the precision of `ctx`."""
    if constant.is_Rational:
        return ctx.mpf(constant.p) / constant.q
    return ctx.inf if constant is sympy.oo else ctx.mpf(_digits(constant, ctx.dps + 2))


def _arithmetic(digits: int) -> decimal.Context:
    """Every field is set, so that nothing depends on the user's decimal context."""
    traps = [decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow, decimal.Underflow]
    return decimal.Context(
        digits, decimal.ROUND_HALF_EVEN, decimal.MIN_EMIN, decimal.MAX_EMAX, 1, 0, [], traps
    )


def _as_decimal(constant: sympy.Expr) -> Decimal:
    if constant.is_Rational:
        return Decimal(constant.p) / constant.q
    digits = decimal.getcontext().prec
    return Decimal("inf" if constant is sympy.oo else _digits(constant, digits))


def _digits(constant: sympy.Expr, digits: int) -> str:
    """At least this many. Nearby requests share one evaluation, which may be an integral."""
    return _evaluated(constant, -(-digits // _DIGIT_STEP) * _DIGIT_STEP)


@cached(1024)
def _evaluated(constant: sympy.Expr, digits: int) -> str:
    return libmp.to_str(evalf(constant, digits)._mpf_, digits)
