"""A Gaussian mean with proof: Arb's integrator in the middle, and bounds for the ends."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

import sympy
from sympy import Expr

from theorykit.caching import cached
from theorykit.errors import UnprovableError
from theorykit.formulas.structure import normal_form, parity, shown
from theorykit.proofs import balls
from theorykit.proofs.arithmetic import Arithmetic
from theorykit.proofs.balls import NAN, Ball, acb, arb
from theorykit.proofs.forms import shifted, singular_points
from theorykit.proofs.tails import TailBounder

_FURTHEST, _CUT_TRIALS = 5_000, 6
# An interval next to a singular point is bounded instead of integrated. Its length is at least
# 2^-_DEEPEST_CUT.
_DEEPEST_CUT = 4_000


class Integral(NamedTuple):
    """Its ball, how often the integrand was evaluated, and the method in words."""

    value: Ball
    evaluations: int
    method: str


class NoTailBoundError(UnprovableError):
    """No bound is known for an end of the integral. On a narrower box of parameters one may be."""


@cached(256)
def _analysed(integrand: Expr, x: sympy.Symbol) -> tuple[Expr, bool, tuple[Expr, ...]]:
    f = normal_form(integrand)
    weighted = sympy.Mul(f, sympy.exp(-(x**2) / 2, evaluate=False), evaluate=False)
    return weighted, parity(f, (x,)) > 0, tuple(sympy.ordered(singular_points(f, x)))


def normal_mean(
    integrand: Expr, x: sympy.Symbol, known: Mapping[sympy.Symbol, Ball], bits: int, most: int
) -> Integral:
    """E[integrand] to about 2^-bits, with at most about `most` evaluations."""
    weighted, is_even, points = _analysed(integrand, x)
    problem = _Problem(weighted, x, known, bits, most)
    located = [(problem.constant(point), point) for point in points]
    if not all(at.is_finite() for at, _ in located):
        return Integral(NAN, 0, "")
    furthest = max((float(abs(at).upper()) for at, _ in located), default=0)
    is_half = is_even and all(point == 0 for point in points)
    sides = [problem.tail(side, furthest) for side in ((1,) if is_half else (1, -1))]
    right, left = sides[0][0], 0 if is_half else -sides[1][0]
    error = sum((bound for _, bound in sides), arb(0))
    stops = sorted(located, key=lambda pair: pair[0].mid())
    stops = [(arb(left), None)] * (not (is_half and stops)) + stops + [(arb(right), None)]
    total = arb(0, error.upper())
    for (low, first), (high, last) in itertools.pairwise(stops):
        if first is None and last is None:
            total += problem.between(problem.weighted, low, high)
        elif high > low:
            length = (high - low) / (1 if None in (first, last) else 2)
            for point, side in ((first, 1), (last, -1)):
                total += 0 if point is None else problem.beside(point, side, length)
        else:
            total = NAN
    method = f"over N(0, 1), integrated with balls from {-right if is_half else left} to {right}, "
    method += f"with tails below {_rounded_up(error)} by bounds on the integrand's growth"
    if points:
        method += f", and likewise round {', '.join(f'{x.name} = {shown(p)}' for p in points)}"
    return Integral(total * (1 + is_half) / (2 * arb.pi()).sqrt(), problem.evaluations, method)


def _rounded_up(x: Ball) -> str:
    return f"1e{int((x.upper().log() / arb(10).log()).upper().ceil().fmpz())}" if x != 0 else "0"


class _Problem:
    def __init__(
        self,
        weighted: Expr,
        x: sympy.Symbol,
        known: Mapping[sympy.Symbol, Ball],
        bits: int,
        most: int,
    ) -> None:
        self.weighted, self.x, self.known, self.bits, self.most = weighted, x, known, bits, most
        self.tolerance, self.evaluations = balls.power_of_two(-bits), 0

    def constant(self, expr: Expr) -> Ball:
        return Arithmetic(self.known)(expr)(None)

    def tail(self, side: int, furthest: float) -> tuple[int, Ball]:
        """Where to stop on this side, and a bound on what lies beyond."""
        start = math.ceil(max(math.sqrt(2 * math.log(2) * self.bits) + 0.3, furthest + 1, 3))
        while start <= max(_FURTHEST, furthest + 2):
            if (
                bound := TailBounder(self.known, self.x, start, side).integral(self.weighted)
            ) < self.tolerance:
                return start, bound
            start += 1 + start // (8 if bound.is_finite() else 1)
        raise NoTailBoundError(
            f"no bound is known for the tail of {shown(self.weighted)} at {'+-'[side < 0]}infinity"
        )

    def beside(self, point: Expr, side: int, length: Ball) -> Ball:
        """The integral over `length` on one side of a singular point.

        With t = 1/distance, the stretch next to the point becomes a tail.
        """
        x, local = self.x, normal_form(shifted(self.weighted, self.x, point, side))
        inverted, depth = normal_form(local.xreplace({x: 1 / x}) / x**2), self.bits
        for trial in range(_CUT_TRIALS):
            bound = TailBounder(self.known, x, 2**depth).integral(inverted)
            if not bound.is_finite():
                break
            if bound < self.tolerance or depth == _DEEPEST_CUT:
                cut = balls.power_of_two(-depth)
                if not cut < length:
                    return NAN
                # As a function of log(distance) the integrand has no singularity.
                stretched = normal_form(local.xreplace({x: sympy.exp(x)}) * sympy.exp(x))
                return self.between(stretched, cut.log(), length.log()) + arb(0, bound.upper())
            depth = min(depth + depth // 2 if trial < 2 else 3 * depth, _DEEPEST_CUT)
        raise NoTailBoundError(
            f"no bound is known for {shown(self.weighted)} next to {x.name} = {shown(point)}"
        )

    def between(self, expr: Expr, low: Ball, high: Ball) -> Ball:
        on_line = Arithmetic(self.known, self.x)
        real, analytic = on_line(expr), Arithmetic(self.known, self.x, is_complex=True)(expr)

        interrupts: list[BaseException] = []

        def integrand(x: Ball, must_be_analytic: bool) -> Ball:
            try:
                self.evaluations += 1
                if on_line.not_real or interrupts:  # This ends the integration quickly.
                    return acb(0)
                return analytic(x) if must_be_analytic else acb(real(x.real))
            except BaseException as error:  # Arb cannot pass one on, not even Ctrl-C.
                interrupts.append(error)
                return acb(0)

        value = acb.integral(
            integrand,
            low,
            high,
            rel_tol=self.tolerance,
            abs_tol=self.tolerance,
            eval_limit=max(self.most - self.evaluations, 1),
            depth_limit=4 * self.bits + 64,
        )
        if interrupts:
            raise interrupts[0]
        if on_line.not_real:
            raise UnprovableError(f"{shown(on_line.not_real[0])} is not real on part of the line")
        return value.real
