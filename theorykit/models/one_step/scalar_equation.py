"""The equation of `resolvent` in numbers, with a root that is as exact as the arithmetic."""

from __future__ import annotations

import contextlib
import math
import sys
from decimal import Decimal, getcontext
from typing import NamedTuple

from theorykit.errors import ConvergenceError
from theorykit.models.one_step.evaluation.leading import Value, root
from theorykit.numerics.roots import solve_ratio


class Balance(NamedTuple):
    """F + min(a, b) = ψ, where ψ = min(ψ1, ψ2) and a b = `penalty` × x.

    On the physical branch, where x, a and b are positive, the left side rises from 0 to infinity
    with x. It is written as a ratio of positive sums whose logarithm has a slope between 1/2 and 2
    in log x. derivations/quartic.ipynb shows this.
    """

    linear: Value
    nonlinear: Value
    penalty: Value
    psi: Value
    half_gap: Value  # |ψ1 − ψ2|/2
    distance: Value  # |ψ − 1|
    is_above_one: bool

    def solve(self) -> tuple[Value, Value]:
        """x and min(a, b)."""
        if isinstance(self.psi, Decimal):
            eps = Decimal(1).scaleb(1 - getcontext().prec)
            x = solve_ratio(self._ratio_and_slope, +Decimal(self._warm_start()), eps)
        else:
            x = self._float_root()
        return x, self._smaller(x)[0]

    def _float_root(self) -> Value:
        return solve_ratio(self._ratio_and_slope, self._cold_start(), sys.float_info.epsilon)

    def _cold_start(self) -> Value:
        rate = self.nonlinear + self.penalty / (self.psi + 2 * self.half_gap)
        return self.psi / (rate if self.is_above_one else rate + self.linear * self.distance)

    def _warm_start(self) -> Value:
        """The root in float64, unless the inputs are beyond its range."""
        with contextlib.suppress(ArithmeticError, ConvergenceError):
            x = Balance._make([*map(float, self[:-1]), self.is_above_one])._float_root()
            if 0 < x < math.inf:
                return x
        return self._cold_start()

    def _smaller(self, x: Value) -> tuple[Value, Value]:
        """min(a, b), and its derivative in log x."""
        product = self.penalty * x
        mean = root(self.half_gap * self.half_gap + product)
        return product / (self.half_gap + mean), product / (mean + mean)

    def _ratio_and_slope(self, x: Value) -> tuple[Value, Value]:
        smaller, growth = self._smaller(x)
        used, odds = self.nonlinear * x, self.linear * x
        rest, rest_growth, inverse_s = used + smaller, used + growth, odds + 1
        if self.is_above_one:
            room = self.distance * inverse_s + 1
            return rest * inverse_s / room, rest_growth / rest + odds / inverse_s / room
        mixed = (rest + self.distance) * odds
        total = rest + mixed
        return total / self.psi, (rest_growth * inverse_s + mixed) / total
