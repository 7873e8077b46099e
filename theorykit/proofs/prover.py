"""Balls that hold the values of formulas with Gaussian means and roots in them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

import sympy
from sympy import Expr

from theorykit import limits
from theorykit.errors import TheoryError, UnprovableError
from theorykit.formulas.structure import normal_form, shown
from theorykit.numerics.budget import Budget
from theorykit.numerics.nodes import Node
from theorykit.proofs import balls
from theorykit.proofs.arithmetic import Arithmetic
from theorykit.proofs.balls import NAN, Ball, arb
from theorykit.proofs.forms import NormalMean, ProofSystem, slope, without_nodes
from theorykit.proofs.integrals import NoTailBoundError, normal_mean

Known = Mapping[sympy.Symbol, Ball]
GUARD_BITS = 16
# Slopes multiply small differences, so they need few bits.
_SLOPE_BITS, _LEAST_BITS = 48, 6
_INFLATIONS = 5
# On a wide box an integral is given up early, because halving the box is cheaper.
_WIDE, _EVALUATIONS_ON_A_WIDE_BOX = 2.0**-24, 15_000
# In evaluations of an integrand.
_COST_OF_A_FORMULA, _COST_OF_A_GUESS = 40, 2_000


class Prover:
    """Encloses formulas within a work budget, and records how each mean and root was enclosed.

    A ball is NaN if this precision or box gives no bound. `obstacle` may then hold the reason.
    """

    def __init__(self) -> None:
        self.budget = Budget(limits.PROOF_WORK)
        self.methods: dict[Node, tuple[int, str]] = {}
        self.boxes: dict[ProofSystem, list[Ball]] = {}
        self.obstacle: UnprovableError | None = None
        # Whether the balls of the parameters stand for ranges, and not for rounded points.
        self.is_on_a_range = False
        self._found: dict[object, Ball] = {}

    def value(self, expr: Expr, known: Known, bits: int, *, surely_real: bool = False) -> Ball:
        """A ball that holds `expr` for all values in `known`. Its radius aims at 2^-bits."""
        self.budget.left -= _COST_OF_A_FORMULA
        plain, nodes = without_nodes(expr)
        with balls.precision(max(bits + GUARD_BITS, 53)):
            values = {name: self._node(node, known, bits) for name, node in nodes.items()}
            arithmetic = Arithmetic({**known, **values})
            value = arithmetic(normal_form(plain))(None)
        if arithmetic.not_real:
            raise UnprovableError(f"{shown(arithmetic.not_real[0].xreplace(nodes))} is not real")
        return NAN if surely_real and arithmetic.was_clipped else value

    def _node(self, node: Node, known: Known, bits: int) -> Ball:
        is_mean = isinstance(node, NormalMean)
        inputs = [known[name] for name in sympy.ordered(node.free_symbols)]
        exactly = tuple((x.mid().man_exp(), x.rad().man_exp()) for x in inputs if x.is_finite())
        if len(exactly) < len(inputs) or self.budget.left <= 0:
            return NAN
        key = node if is_mean else (node.args[0], node.args[2:]), exactly, bits, self.is_on_a_range
        if key not in self._found:
            self._found[key] = (self._mean if is_mean else self._roots)(node, known, bits)
        return self._found[key] if is_mean else self._found[key][node.args[1]]

    def _mean(self, node: Node, known: Known, bits: int) -> Ball:
        integrand, x = node.args
        plain, inner = without_nodes(integrand)
        if any(x in part.free_symbols for part in inner.values()):
            raise UnprovableError(
                f"{shown(node)} holds a further mean or root that depends on {x.name}"
            )
        known = {**known, **{name: self._node(part, known, bits) for name, part in inner.items()}}
        used = [known[name] for name in plain.free_symbols - {x}]
        if not all(value.is_finite() for value in used):
            return NAN
        # The result cannot be much narrower than the parameters are.
        width = max((float(value.rad() / (1 + abs(value.mid()))) for value in used), default=0)
        most = self.budget.left
        if width > 0:
            bits = max(min(bits, 8 - math.floor(math.log2(width))), _LEAST_BITS)
            most = min(most, _EVALUATIONS_ON_A_WIDE_BOX) if width > _WIDE else most
        try:
            found = normal_mean(plain, x, known, bits, int(most))
        except NoTailBoundError as error:
            self.obstacle = error
            self.budget.left -= _COST_OF_A_GUESS
            return NAN
        self.budget.left -= found.evaluations
        self.methods[node] = max(self.methods.get(node, (0, "")), (bits, found.method))
        return found.value

    def _roots(self, node: Node, known: Known, bits: int) -> list[Ball]:
        system: ProofSystem = node.system
        values = [self.value(value, known, bits) for value in node.args[2:]]
        failure = [NAN] * len(system.unknowns)
        if not all(value.is_finite() for value in values):
            return failure
        parameters = dict(zip(system.parameters, values, strict=True))
        if (centre := self._centre(system, parameters, bits)) is None:
            return failure
        box = self._krawczyk(system, parameters, centre, bits)
        if box is None or not all(x > 0 for x in box[: system.positive]):
            self.obstacle = UnprovableError(
                f"Krawczyk's test fails for {', '.join(x.name for x in system.unknowns)}: the root "
                "may be double, or lie at a jump or at the end of a function's domain"
            )
            return failure
        pairs = zip(values, node.args[2:], strict=True)
        spans = [(x.lower(), x.upper()) if given.free_symbols else (x.mid(),) for x, given in pairs]
        if system.may_jump and self.is_on_a_range and not self._joins(system, spans, box, bits):
            self.obstacle = UnprovableError(
                "the solution that is found from the start jumps to another branch in this range"
            )
            return failure
        self.boxes[system] = box
        return box

    def _joins(
        self, system: ProofSystem, spans: Sequence[tuple[Ball, ...]], box: list[Ball], bits: int
    ) -> bool:
        """Whether the intended solution at each corner of the parameters' box lies in `box`.

        Then neighbouring boxes enclose the same branch.
        """
        slack = balls.power_of_two(-bits // 2)
        for corner in itertools.product(*spans):
            self.budget.left -= _COST_OF_A_GUESS / 4
            try:
                guess = system.guess([sympy.Rational(balls.midpoint(x)) for x in corner], bits)
            except TheoryError:
                return False
            found = (balls.ball(Fraction(x.p, x.q)) * arb(1, slack) for x in guess)
            if not all(map(arb.overlaps, found, box)):
                return False
        return True

    def _centre(self, system: ProofSystem, parameters: Known, bits: int) -> list[Ball] | None:
        """A guess of the root at the parameters' midpoints. The proof does not rely on it."""
        middle = {name: value.mid() for name, value in parameters.items()}
        self.budget.left -= _COST_OF_A_GUESS
        try:
            guess = system.guess([sympy.Rational(balls.midpoint(x)) for x in middle.values()], bits)
        except UnprovableError:
            raise
        except TheoryError as error:
            self.obstacle = UnprovableError(f"no simple root was found. {error}".rstrip("."))
            return None
        centre = [balls.ball(Fraction(x.p, x.q)).mid() for x in guess] + [arb(0)] * system.derived
        # The equation of a derivative is linear, given the derivatives of lower order.
        for _ in range((len(centre) // len(guess)).bit_length() - 1):
            point = {**middle, **dict(zip(system.unknowns, centre, strict=True))}
            if (inverse := _inverse(self._jacobian(system, point, bits))) is None:
                return None
            step = inverse * self._column(system.residuals, point, bits)
            centre = [(x - step[k, 0]).mid() for k, x in enumerate(centre)]
        return centre if all(x.is_finite() for x in centre) else None

    def _column(self, formulas: Sequence[Expr], known: Known, bits: int) -> Ball:
        return balls.matrix([[self.value(formula, known, bits)] for formula in formulas])

    def _jacobian(self, system: ProofSystem, known: Known, bits: int) -> Ball:
        rows = ([slope(f, x) for x in system.unknowns] for f in system.residuals)
        return balls.matrix([[self.value(entry, known, bits) for entry in row] for row in rows])

    def _krawczyk(
        self, system: ProofSystem, parameters: Known, centre: list[Ball], bits: int
    ) -> list[Ball] | None:
        """A box that holds exactly one root for each value of the parameters (Krawczyk 1969).

        That is so if c − Y f(c) + (1 − Y f′(box))(box − c) lies inside the box, for any matrix Y.
        """

        def at(point: list[Ball]) -> Known:
            return {**parameters, **dict(zip(system.unknowns, point, strict=True))}

        count, rough = len(centre), min(bits, max(_SLOPE_BITS, bits // 4))
        residuals = self._column(system.residuals, at(centre), bits)
        identity = balls.matrix(count, count, 1)
        floor = balls.power_of_two(-bits)
        radii, inverse = [(abs(x) * floor + floor * floor).upper() for x in centre], None
        for attempt in range(_INFLATIONS):
            offsets = [arb(0, radius) for radius in radii]
            box = [x + offset for x, offset in zip(centre, offsets, strict=True)]
            jacobian = self._jacobian(system, at(box), rough)
            if inverse is None and (inverse := _inverse(jacobian)) is None:
                return None
            image = (identity - inverse * jacobian) * balls.matrix([[x] for x in offsets])
            moves = (image - inverse * residuals).entries()
            if not all(move.is_finite() for move in moves):
                return None
            if all(abs(move) < radius for move, radius in zip(moves, radii, strict=True)):
                # Check that the residuals are finite on the box, since their derivatives may not
                # show a pole.
                whole = (
                    self.value(f, at(box), 2 * _LEAST_BITS, surely_real=True)
                    for f in system.residuals
                )
                if not all(value.is_finite() for value in whole):
                    return None
                is_exact = all(value.is_zero() for value in residuals.entries())
                return centre if is_exact else [x + m for x, m in zip(centre, moves, strict=True)]
            growth = 1.25 * 2**attempt
            radii = [(abs(m) * growth + r / 16).upper() for m, r in zip(moves, radii, strict=True)]
        return None


def _inverse(jacobian: Ball) -> Ball | None:
    """Any matrix near the inverse of the midpoint; None if there is none."""
    if not all(entry.is_finite() for entry in jacobian.entries()):
        return None
    try:
        return jacobian.mid().inv().mid()
    except ZeroDivisionError:
        return None
