"""Which functions have a finite mean whatever their parameters, and so may be taken apart."""

from __future__ import annotations

import math

import sympy
from sympy import Expr

from theorykit.gaussian.node import Expectation
from theorykit.gaussian.rules.space import Space

# Stands above every degree, for growth like exp(c|x|).
_EXPONENTIAL = 1e9
_BOUNDED = (
    sympy.tanh, sympy.sech, sympy.atan, sympy.erf, sympy.erfc, sympy.sin, sympy.cos, sympy.sinc,
    sympy.sign, sympy.Heaviside,
)  # fmt: skip
_NO_FASTER = (sympy.Add, sympy.Abs, sympy.Max, sympy.Min, sympy.floor, sympy.ceiling, sympy.asinh)


def is_tame(expr: Expr, space: Space) -> bool:
    """Whether `expr` plainly has no pole, and grows at most exponentially."""
    return _growth(expr, space) < math.inf


def _growth(expr: Expr, space: Space) -> float:
    """A degree that bounds the growth."""
    if (degree := space.degree(expr)) < math.inf:
        return degree
    if isinstance(expr, sympy.Piecewise):
        return max(_growth(formula, space) for formula, _ in expr.args)
    if isinstance(expr, Expectation):
        return _growth(expr.integrand, Space((*space.variables, *expr.variables), ()))
    if not (expr.is_Function or expr.is_Mul or expr.is_Pow or isinstance(expr, _NO_FASTER)):
        return math.inf
    first, *others = (_growth(x, space) if isinstance(x, Expr) else math.inf for x in expr.args)
    if expr.is_Mul:
        return first + sum(others)
    if isinstance(expr, _NO_FASTER):
        return max([first, *others])
    if first == math.inf:
        return first
    if isinstance(expr, _BOUNDED) or (isinstance(expr, sympy.exp) and expr.exp.is_nonpositive):
        return 0
    if isinstance(expr, sympy.exp | sympy.cosh | sympy.sinh):
        return _EXPONENTIAL if first <= 1 else math.inf
    if isinstance(expr, sympy.log) and _is_far_from_zero(expr.args[0]):
        return min(first, 1)
    return _power_growth(expr, first) if expr.is_Pow else math.inf


def _power_growth(power: Expr, base_growth: float) -> float:
    base, exponent = power.args
    if not exponent.is_Rational:
        return math.inf
    if exponent > 0:
        return (
            base_growth * float(exponent)
            if exponent.is_Integer or base.is_nonnegative
            else math.inf
        )
    return 0 if _is_far_from_zero(base) else math.inf


def _is_far_from_zero(expr: Expr) -> bool:
    constant, rest = expr.as_coeff_Add()
    return isinstance(expr, sympy.cosh) or bool(constant > 0 and rest.is_nonnegative)
