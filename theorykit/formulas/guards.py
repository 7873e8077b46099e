"""Checks made before SymPy builds something, since it evaluates eagerly and cannot be stopped."""

from __future__ import annotations

import math
from collections.abc import Mapping
from fractions import Fraction

import sympy

from theorykit import limits
from theorykit.errors import InputError
from theorykit.formulas.symbols import substitute

_LARGEST_GROWTH_ARGUMENT = 10**9
_LARGEST_EXACT_RESULT = 1_000_000
_LARGEST_TREE = 20_000
_GROWING = {"exp", "expm1", "sinh", "cosh", "sech", "csch", "erfi"}
_FACTORIAL_LIKE = {
    "gamma", "loggamma", "lgamma", "gammaln", "digamma", "factorial", "factorial2",
    "uppergamma", "lowergamma", "hyper",
}  # fmt: skip
_LARGEST_FACTORIAL = 1_000


def decimal_number(text: str) -> sympy.Rational:
    """The exact value of a decimal literal."""
    mantissa, _, exponent = text.lower().partition("e")
    if len(text) > limits.NUMBER_DIGITS or abs(int(exponent or 0)) > limits.NUMBER_DIGITS:
        raise _too_many_digits()
    value = Fraction(mantissa) * Fraction(10) ** int(exponent or 0)
    return bounded(sympy.Rational(value.numerator, value.denominator))


def power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    """base**exponent, unless that is past the limits."""
    if base is sympy.E:
        check_arguments("exp", [exponent])
        return sympy.exp(exponent)
    size = _constant_size(exponent)
    if size > limits.EXPONENT:
        raise InputError(f"an exponent is past the limit of {limits.EXPONENT:,}.")
    if size * _digits(base) > limits.NUMBER_DIGITS:
        raise _too_many_digits()
    return bounded(base**exponent)


def check_arguments(function: str, arguments: list[sympy.Basic]) -> None:
    """Refuse constant arguments at which the function has an astronomical value."""
    name = function.lower()
    for argument in arguments:
        if isinstance(argument, sympy.Tuple):
            check_arguments(function, list(argument))
        if not isinstance(argument, sympy.Expr):
            continue
        size = _constant_size(argument)
        if name in _FACTORIAL_LIKE and size > _LARGEST_FACTORIAL:
            raise InputError(f"the argument of {name} is past the limit of {_LARGEST_FACTORIAL:,}.")
        if name in _GROWING and size > _LARGEST_GROWTH_ARGUMENT:
            raise InputError(f"the argument of {name} is past the limit of 1e9.")
        # SymPy turns exp(n*log(x)) into x**n, and several catalogue entries hold an exp.
        for term in sympy.Add.make_args(argument):
            factor, rest = term.as_coeff_Mul()
            if isinstance(rest, sympy.log) and factor.is_Rational:
                power(rest.args[0], factor)


def check_substitution(expr: sympy.Basic, values: Mapping[str, sympy.Expr]) -> None:
    """Refuse values that would make SymPy write out an astronomical power or factorial."""
    for part in sympy.postorder_traversal(expr):
        is_power = part.is_Pow and not part.exp.is_number
        if is_power or type(part).__name__ in _FACTORIAL_LIKE - {"hyper"}:
            *base, last = (substitute(argument, values) for argument in part.args)
            digits = _digits(base[0]) if is_power else 10
            if last.is_Rational and abs(last) * digits > _LARGEST_EXACT_RESULT:
                raise InputError(
                    f"With these values {part} is past the limit of "
                    f"{_LARGEST_EXACT_RESULT:,} digits for an exact number."
                )


def bounded(expr: sympy.Basic) -> sympy.Basic:
    """Return `expr`, unless its numbers, exponents or tree have grown past the limits."""
    for count, part in enumerate(sympy.preorder_traversal(expr)):
        if count > _LARGEST_TREE:
            raise InputError(f"written out, it is past the limit of {_LARGEST_TREE:,} operations.")
        if part.is_Rational and _digits(part) > limits.NUMBER_DIGITS:
            raise _too_many_digits()
        if part.is_Pow and part.exp.is_Rational and abs(part.exp) > limits.EXPONENT:
            raise InputError(f"an exponent is past the limit of {limits.EXPONENT:,}.")
    return expr


def _too_many_digits() -> InputError:
    return InputError(f"a number is past the limit of {limits.NUMBER_DIGITS:,} digits.")


def _digits(expr: sympy.Expr) -> float:
    """Decimal digits of the numbers that a power of `expr` would multiply out."""
    if expr.is_Rational:
        return math.log10(max(abs(expr.p), expr.q))
    if expr.is_Mul:
        return sum(_digits(factor) for factor in expr.args)
    if expr.is_Pow and expr.exp.is_Rational:
        return _digits(expr.base) * abs(float(expr.exp))
    return 0.0


def _constant_size(expr: sympy.Expr) -> float:
    """The size of the finite constant term of `expr`."""
    constant = sympy.Add(*(term for term in sympy.Add.make_args(expr) if term.is_number))
    if constant.has(sympy.oo, -sympy.oo, sympy.zoo, sympy.nan):
        return 0.0
    return abs(complex(constant))
