"""Expectations over one standard normal variable."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator

import sympy
from sympy import Expr

from theorykit.errors import ConvergenceError, DivergenceError, InputError
from theorykit.formulas import structure
from theorykit.formulas.functions import WAVES
from theorykit.formulas.special import normal_pdf
from theorykit.formulas.structure import X
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.quadrature.line import integrate_line
from theorykit.numerics.quadrature.pieces import Piece, is_singular_at, pieces
from theorykit.numerics.quadrature.samples import Work

_WEIGHT = sympy.exp(-(X**2) / 2)
# The density is below the range of a float from here on.
_REACH = sympy.Integer(40)
# A wave of frequency ω has a mean near exp(−ω²/2), far below the size of what is summed.
_BITS_FOR_WAVES = 2_400
_CHEAP_BITS = 500
_WORK_FOR_A_ZERO = 3_000_000


def weighted(expr: Expr) -> Expr:
    """`expr` times the density of X, but for its constant factor."""
    if not structure.varies(expr):
        return expr * _WEIGHT
    # Evaluating the product would make SymPy test many assumptions, which is slow.
    return structure.merge_exponentials(
        sympy.Mul(*sympy.Mul.make_args(expr), _WEIGHT, evaluate=False)
    )


def single_mean(expr: Expr, bits: int) -> Approximation:
    """E[expr] for an expression in X, in normal form."""
    expr, spikes = without_spikes(expr)
    value, error = _unnormalised_mean(expr, bits)
    ctx = context(bits + 16)
    value, error = (x / ctx.sqrt(2 * ctx.pi) for x in (ctx.convert(value), ctx.convert(error)))
    added = approximate(spikes, ctx)
    rounding = (abs(value) + abs(added.value)) * 4 * ctx.eps
    return Approximation(value + added.value, error + added.error + rounding)


def _unnormalised_mean(expr: Expr, bits: int) -> Approximation:
    integrand = weighted(expr)
    if bits <= _CHEAP_BITS or not looks_like_zero(approx := _unnormalised_mean(expr, bits // 2)):
        return integrate_line(integrand, bits)
    # The value is probably 0, which no precision can show, so the work is limited.
    has_waves = any(isinstance(part, WAVES) for part in structure.varying_parts(expr))
    with contextlib.suppress(ConvergenceError):
        approx = integrate_line(integrand, bits, Work(_WORK_FOR_A_ZERO))
        if (
            has_waves
            and looks_like_zero(approx)
            and _BITS_FOR_WAVES / 2 < bits + 256 < _BITS_FOR_WAVES
        ):
            approx = integrate_line(integrand, _BITS_FOR_WAVES, Work(4 * _WORK_FOR_A_ZERO))
    return approx


def looks_like_zero(approx: Approximation) -> bool:
    """Whether the value is too small, compared with its error, to be told from 0."""
    return bool(abs(approx.value) < approx.error * 2**16)


def _whole_line(expr: Expr) -> tuple[Piece, ...]:
    """The pieces out to where `expr` behaves as at infinity, or to ±40 if they never end."""
    far = sympy.Integer(2) ** structure.far_bits(expr)
    with contextlib.suppress(ConvergenceError):
        return pieces(expr, -far, far)
    return pieces(expr, -_REACH, _REACH)


def breakpoints(expr: Expr, variable: sympy.Symbol) -> tuple[Expr, ...]:
    """The kinks, jumps and singular points of a numeric expression, in rising order.

    Each is an exact constant for `numerics.evaluate.approximate` or `float`. Of infinitely many,
    as in floor(z), those between −40 and 40 are given.
    """
    expr = structure.normal_form(expr.xreplace({variable: X}))
    marked = expr.replace(sympy.DiracDelta, lambda x, *_: sympy.Abs(x))
    return tuple(
        left.high
        for left, right in itertools.pairwise(_whole_line(marked))
        if left.formula != right.formula or is_singular_at(left.formula, left.high)
    )


def without_spikes(expr: Expr) -> tuple[Expr, Expr]:
    """`expr` without its Dirac deltas, and what they add to its mean."""
    deltas = [part for part in structure.varying_parts(expr) if isinstance(part, sympy.DiracDelta)]
    marks = {delta: sympy.Dummy(real=True) for delta in deltas}
    total = sympy.S.Zero
    for delta, mark in marks.items():
        weight = expr.xreplace(marks).diff(mark)
        if weight.has(*marks.values()):
            raise DivergenceError("it multiplies Dirac deltas, or applies a function to one")
        total += sympy.Add(*_spike_masses(weight * normal_pdf(X), *delta.args))
    return structure.normal_form(expr.xreplace(dict.fromkeys(deltas, sympy.S.Zero))), total


def _spike_masses(weight: Expr, argument: Expr, order: int = 0) -> Iterator[Expr]:
    """∫ weight·δ⁽ᵒʳᵈᵉʳ⁾(argument) at each zero; where the weight jumps, the mean of both sides."""
    far = _whole_line(sympy.Abs(argument))
    if structure.is_periodic(argument) and far[-1].high == _REACH:
        far = pieces(sympy.Abs(argument), -3 * _REACH, 3 * _REACH)
    for left, right in itertools.pairwise(far):
        point = left.high
        if not is_singular_at(1 / left.formula, point):
            continue
        sides = []
        for size, side, sign in (
            (left.formula, pieces(weight, left.low, point)[-1], -1),
            (right.formula, pieces(weight, point, right.high)[0], 1),
        ):
            steepness = sign * structure.derivative(size)
            if is_singular_at(1 / steepness, point):
                raise DivergenceError("it holds a Dirac delta at a multiple zero")
            mass = side.formula / steepness
            for _ in range(order):
                mass = -structure.derivative(mass) / structure.derivative(argument)
            sides.append(mass.xreplace({X: point}))
        if order and not structure.is_smooth(weight) and (sides[0] - sides[1]).expand() != 0:
            raise InputError("it multiplies the derivative of a Dirac delta by a kink or a jump")
        yield sum(sides) / 2
