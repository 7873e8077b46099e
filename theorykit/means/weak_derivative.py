"""The derivative of an integrand, with a point mass at every jump.

Steps and piecewise formulas have explicit jumps. This module finds the others, which occur at the
zero of a denominator, as in atan(1/z).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import sympy
from sympy import Expr
from sympy.printing.printer import Printer

from theorykit.definitions import expansion
from theorykit.definitions.special_values import zeros_of
from theorykit.errors import ConvergenceError, TheoryError
from theorykit.formulas.calculus import (
    distributional_derivative,
    pointwise_derivative,
    switching_gaps,
)
from theorykit.formulas.functions import record_of
from theorykit.formulas.number_types import Context
from theorykit.formulas.scaled_erf import scaled_erf_window
from theorykit.formulas.structure import normal_form, singular_arguments
from theorykit.numerics.growth import envelope_of
from theorykit.numerics.nodes import Node
from theorykit.numerics.precision import Approximation

_DISTANCE = sympy.Dummy("distance", real=True)


class UnknownJump(Node):
    """The size of a jump that could not be found. Evaluating it raises an error."""

    is_real = True

    def approximate(self, ctx: Context) -> Approximation:
        raise ConvergenceError(
            "The integrand may jump where one of its denominators is 0, and the size of that jump "
            "was not found, so it cannot be differentiated. Write the jump with step() or sign()."
        )

    def _eval_evalf(self, prec: int) -> None:
        return None

    def _sympystr(self, printer: Printer) -> str:
        return "jump"

    def _latex(self, printer: Printer) -> str:
        return r"\mathrm{jump}"


def weak_derivative(
    expr: Expr, variable: sympy.Symbol, random: Sequence[sympy.Symbol] = ()
) -> Expr:
    """The derivative in the sense of distributions, which may be taken under an integral.

    That integral is over the `random` variables, or else over `variable`.
    """
    expr = expr.replace(sympy.acot, lambda x: sympy.atan(1 / x)).replace(
        sympy.atan2, lambda y, x: sympy.sign(y) * sympy.acos(x / sympy.sqrt(x**2 + y**2))
    )
    terms = [distributional_derivative(expr, variable)]
    masses = {mass.args[0] for mass in terms[0].atoms(sympy.DiracDelta)}
    for edge in dict.fromkeys(_hidden_edges(expr, random or [variable])):
        if not edge.has(variable):
            continue
        jump = _jump_across(expr, edge)
        if jump != 0 and any(sympy.cancel(mass / edge).is_number for mass in masses):
            jump = UnknownJump()  # A step at the same place has already counted a part of it.
        terms.append(jump * sympy.DiracDelta(edge) * pointwise_derivative(edge, variable))
    return sympy.Add(*terms)


def may_be_zero(expr: Expr) -> bool:
    """Whether `expr` may have a real zero, as far as its form shows."""
    expr = normal_form(expr)
    if expr.is_Mul or isinstance(expr, scaled_erf_window):
        return any(map(may_be_zero, expr.args if expr.is_Mul else expr.args[1:]))
    if record_of(expr).zeros == "nowhere":
        return False
    shape = envelope_of(expr, tuple(s for s in expr.free_symbols if not s.is_positive))
    return not expr.is_nonzero and (shape is None or shape.inverse is None)


def _hidden_edges(expr: Expr, random: Sequence[sympy.Symbol]) -> Iterator[Expr]:
    """Factors of denominators at whose zeros `expr` may stay bounded and yet jump.

    A ratio of analytic functions cannot: it is continuous or has a pole. So the denominator must
    stand inside a function, or vanish together with a kink or a root.
    """
    form = normal_form(expr)
    if not (denominators := [g for g in _denominators(form) if g.has(*random)]):
        return
    roots = [p for p in form.atoms(sympy.Pow) if not p.exp.is_Integer]
    calls = [f for f in form.atoms(sympy.Function) if not f.is_Piecewise]
    inside = {g for f in (*calls, *roots) for argument in f.args for g in _denominators(argument)}
    kinks = [gap**2 for gap in switching_gaps(form)]
    kinks += [g for f in (*calls, *roots) for g in singular_arguments(f) if may_be_zero(g)]
    kinks = [kink for kink in kinks if kink.has(*random)]
    for denominator in sympy.ordered(denominators):
        for factor in (g for g in _factors(denominator) if g.has(*random) and may_be_zero(g)):
            if denominator in inside or any(_may_share_a_zero(factor, kink) for kink in kinks):
                yield factor


def _denominators(expr: sympy.Basic) -> set[Expr]:
    powers = (p for p in expr.atoms(sympy.Pow) if not p.exp.is_nonnegative)
    return {p.base for p in powers if p.base.free_symbols and may_be_zero(p.base)}


def _factors(expr: Expr) -> list[Expr]:
    """The expressions, as simple as can be found, whose zeros make up those of `expr`."""
    if record_of(expr).zeros == "at 0":
        return _factors(expr.args[0])
    if isinstance(expr, scaled_erf_window):
        return _factors(expr.args[1])
    factors = [f.as_base_exp()[0] for f in sympy.Mul.make_args(sympy.factor(expr))]
    factors = [f for f in factors if f.free_symbols]
    if len(factors) == 1 and factors[0].is_Add:
        return factors
    return factors if factors == [expr] else [g for f in factors for g in _factors(f)]


def _may_share_a_zero(factor: Expr, kink: Expr) -> bool:
    """For polynomials, whether `kink` has a double zero wherever `factor` has one."""
    roots = (x for x in factor.atoms(sympy.Pow) if x.exp.is_positive and not x.exp.is_Integer)
    own = {x: sympy.S.Zero for x in roots if sympy.cancel(x.base / kink).is_number}
    if own and kink.is_polynomial() and (rest := factor.xreplace(own)).is_polynomial():
        # a + √kink is 0 together with the kink only where a is.
        return not sympy.gcd(rest, kink).is_number
    if not (factor.is_polynomial() and kink.is_polynomial()):
        zeros = [zeros_of(g) if g.is_polynomial() else None for g in _factors(kink)]
        return None in zeros or not all(
            factor.xreplace({name: value}).is_nonzero
            for found in zeros
            for name, value in found or ()
        )
    return not sympy.cancel(kink / factor**2).as_numer_denom()[1].free_symbols


def _jump_across(expr: Expr, edge: Expr) -> Expr:
    """`expr` just above edge = 0, less `expr` just below. At a pole this is left as 0.

    The derivative then has no finite mean, and is refused for that reason.
    """
    for free in sorted(sympy.ordered(edge.free_symbols), key=lambda s: not s.is_Dummy):
        slope = edge.diff(free)
        if slope.is_number and slope.is_nonzero:
            near = expr.xreplace({free: sympy.expand(free + (_DISTANCE - edge) / slope)})
            near = near.replace(lambda x: x.is_Add and x.has(_DISTANCE), sympy.expand_mul)
            try:
                above, below = (expansion.limit(near, "distance", sympy.S.Zero, x) for x in "+-")
            except TheoryError:
                break
            is_pole = sympy.Tuple(above, below).has(sympy.oo, -sympy.oo)
            return sympy.S.Zero if is_pole else above - below
    return UnknownJump()
