"""Checks made before SymPy builds something, since it evaluates eagerly and cannot be stopped."""

from __future__ import annotations

import math
from collections.abc import Mapping
from fractions import Fraction

import sympy
from sympy import Function

from theorykit import limits
from theorykit.errors import DivergenceError, InputError, TheoryError
from theorykit.formulas.functions import RECORDS
from theorykit.formulas.symbols import substitute

_LARGEST_GROWTH_ARGUMENT = 10**9
_LARGEST_EXACT_RESULT = 1_000_000
_SMALL_EXPONENT = 100
_LARGEST_EXPANDED_POWER = 300
_LARGEST_TREE = 20_000
_GUARDS = {name: record.guard for name, record in RECORDS.items()}
_GUARDS |= {"expm1": "growing", "ceil": "periodic", "lgamma": "factorial", "gammaln": "factorial"}
_GROWING, _PERIODIC, _FACTORIAL_LIKE = (
    {name for name in _GUARDS if _GUARDS[name] == guard}
    for guard in ("growing", "periodic", "factorial")
)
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
        if name in _PERIODIC and math.isinf(size) and _is_too_long(argument):
            raise _too_many_digits()
        if name in ("floor", "ceil", "ceiling") and _may_round_wrongly(argument):
            raise InputError(f"the argument of {name} is too near a whole number to be rounded.")
        if name in _GROWING and size > _LARGEST_GROWTH_ARGUMENT:
            raise InputError(f"the argument of {name} is past the limit of 1e9.")
        # SymPy turns exp(n*log(x)) into x**n, and several catalogue entries hold an exp.
        for term in sympy.Add.make_args(argument):
            factor, rest = term.as_coeff_Mul()
            if isinstance(rest, sympy.log) and factor.is_Rational:
                power(rest.args[0], factor)


def substituted(expr: sympy.Basic, values: Mapping[str, sympy.Expr]) -> sympy.Basic:
    """`substitute` for a user's values, which may be huge or outside a function's domain."""
    try:
        for part in sympy.postorder_traversal(expr):
            if type(part).__name__ in _PERIODIC:
                check_arguments(type(part).__name__, [substitute(part.args[0], values)])
            if _becomes_astronomical(part, values):
                raise InputError(
                    "With these values a power, exponential or factorial is past the limit of "
                    f"{_LARGEST_EXACT_RESULT:,} digits for an exact number."
                )
        return substitute(expr, values)
    except TheoryError:
        raise
    except (TypeError, ValueError) as error:
        raise DivergenceError(
            "The formula has no value here: an argument is infinite, not real, or outside the "
            "domain of its function. Choose other values."
        ) from error


def _is_too_long(number: sympy.Expr) -> bool:
    """Whether it has more digits before the point than a number in a formula may have."""
    return bool(number.is_number and abs(number.evalf(3)) > 10**limits.NUMBER_DIGITS)


def _may_round_wrongly(number: sympy.Expr) -> bool:
    """SymPy's floor treats a number very near an integer, such as erf(40), as that integer."""
    if number.is_Rational or not (number.is_number and number.is_real):
        return False
    value = number.evalf(60)
    return bool(abs(value - value.round()) < 1e-40) and not sympy.expand_log(number).is_Rational


def _becomes_astronomical(part: sympy.Basic, values: Mapping[str, sympy.Expr]) -> bool:
    name = type(part).__name__
    if name in _GROWING and any(type(f).__name__ in _GROWING for f in part.args[0].atoms(Function)):
        return math.isinf(_constant_size(substitute(part.args[0], values)))
    is_power = part.is_Pow and not (part.exp.is_Rational and abs(part.exp.p) < _SMALL_EXPONENT)
    if not is_power and (name not in _FACTORIAL_LIKE or name == "hyper"):
        return False
    *base, last = (substitute(argument, values) for argument in part.args)
    digits = _digits(base[0]) if is_power else 10
    return bool(last.is_Rational and abs(last) * digits > _LARGEST_EXACT_RESULT)


def has_huge_power(expr: sympy.Basic) -> bool:
    """Whether it holds a power like (a + 1)^9000, which SymPy would multiply out to find a sign."""
    powers = (p for p in expr.atoms(sympy.Pow) if p.base.is_Add and p.exp.is_Rational)
    return any(abs(p.exp) > _LARGEST_EXPANDED_POWER for p in powers)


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
