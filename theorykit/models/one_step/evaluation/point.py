"""Formulas at exact inputs: as SymPy expressions, and to any precision."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field

import sympy

from theorykit.formulas.mpmath_form import Context, Number
from theorykit.models.one_step.evaluation.leading import Leading
from theorykit.models.one_step.evaluation.theory import Difference, Pair, Regime, Theory, Undecided
from theorykit.numerics.evaluate import evalf, sign_of
from theorykit.numerics.precision import Ball, context

# Nothing cancels and the root is well conditioned, so rounding costs far fewer bits than these.
_GUARD_BITS = 64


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
            return above if above == below else sympy.Piecewise(*cases, (sympy.nan, True))
        return sympy.oo if isinstance(value, Leading) else value

    def difference(self, pair: Pair) -> Difference:
        """The exact difference of two attributes of the theory."""
        if pair not in self._known:
            given = {"one": sympy.S.One, **self.inputs}
            left, right = (given[name] if name in given else self.expr(name) for name in pair)
            sign = sign_of(gap := left - right)
            self._known[pair] = Difference(sign, gap if sign > 0 else -gap)
        return self._known[pair]

    def approximate(self, name: str, ctx: Context) -> Ball:
        """The value at the precision of `ctx`, which is infinite if the formula diverges."""
        fine = context(ctx.prec + _GUARD_BITS)
        inputs = {key: as_number(x, fine) for key, x in self.inputs.items()}
        differences: dict[Pair, Difference] = {}
        while True:
            try:
                (value,) = self.regime.evaluate([name], inputs, fine.one, differences)
                break
            except Undecided as open_:
                sign, size = self.difference(open_.pair)
                differences[open_.pair] = Difference(sign, as_number(size, fine))
        if isinstance(value, Leading):
            return Ball(ctx.sign(value.coefficient) * ctx.inf, ctx.zero)
        return Ball(+ctx.convert(value), ctx.eps * abs(value))


def as_number(constant: sympy.Expr, ctx: Context) -> Number:
    """An exact constant, rounded to the precision of `ctx`."""
    if constant.is_Rational:
        return ctx.mpf(constant.p) / constant.q
    return ctx.inf if constant is sympy.oo else ctx.make_mpf(_digits(constant, ctx.dps + 2)._mpf_)


_digits = functools.lru_cache(maxsize=1024)(evalf)
