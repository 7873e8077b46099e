"""Values of the other parameters at which a series or a limit is not the general one.

As t → 0, b/(b + t) tends to 1, except for b = 0. This can happen only where the leading
coefficient of some critical part of the formula vanishes: a denominator, the argument of a step,
or an argument that runs off to infinity.
"""

from __future__ import annotations

from collections.abc import Iterator

import sympy

from theorykit.formulas.power_series import power_series
from theorykit.numerics.quadrature.pieces import all_critical_arguments

NOT_FINITE = (sympy.nan, sympy.zoo, sympy.oo, -sympy.oo, sympy.AccumBounds)
_MOST_TERMS = 4
_FACTORED_LENGTH = 80


def leading_coefficients(formula: sympy.Expr, offset: sympy.Symbol) -> list[sympy.Expr]:
    """The expressions that the general expansion in a small `offset` takes not to be 0."""
    parts = [*all_critical_arguments(formula), *_unbounded_parts(formula, offset)]
    found = [_leading_coefficient(p, offset) for p in dict.fromkeys(parts) if p.has(offset)]
    found += [p.base for p in formula.atoms(sympy.Pow) if p.exp.is_negative and not p.has(offset)]
    # Whether t^b vanishes depends on b.
    found += [
        power.exp.xreplace({offset: 0})
        for power in formula.atoms(sympy.Pow)
        if power.exp.free_symbols - {offset} and power.base.has(offset)
        if power.base.xreplace({offset: 0}) in (0, *NOT_FINITE)
    ]
    factors = (
        factor for coefficient in sympy.ordered(found) for factor in _vanishing_factors(coefficient)
    )
    return list(dict.fromkeys(factors))


def _unbounded_parts(formula: sympy.Expr, offset: sympy.Symbol) -> Iterator[sympy.Expr]:
    calls = [f for f in formula.atoms(sympy.Function) if not f.is_Piecewise]
    for argument in (x for call in calls for x in call.args if isinstance(x, sympy.Expr)):
        if argument.free_symbols > {offset} and _at_zero(argument, offset) is None:
            yield argument


def _at_zero(part: sympy.Expr, offset: sympy.Symbol) -> sympy.Expr | None:
    try:
        value = part.xreplace({offset: sympy.S.Zero})
    except (TypeError, ValueError):  # SymPy cannot compare an infinity in a Max.
        return None
    return None if value.has(*NOT_FINITE) else value


def _leading_coefficient(part: sympy.Expr, offset: sympy.Symbol) -> sympy.Expr:
    """The coefficient of the lowest power of `offset`, or 1 if it has no other parameter."""
    if part.free_symbols <= {offset}:
        return sympy.S.One
    if not part.has(offset):
        return part
    if part.is_Mul:
        return sympy.Mul(*(_leading_coefficient(factor, offset) for factor in part.args))
    if value := _at_zero(part, offset):
        return value
    for terms in range(1, _MOST_TERMS):
        if series := power_series(part, offset, terms):
            part = series
            break
    coefficient = part.leadterm(offset)[0]
    return coefficient.xreplace({sympy.log(offset): sympy.S.One})


def _vanishing_factors(coefficient: sympy.Expr) -> Iterator[sympy.Expr]:
    """The factors that hold a name and may be 0."""
    if coefficient.is_Add and sympy.count_ops(coefficient) < _FACTORED_LENGTH:
        coefficient = sympy.factor(coefficient)
    for factor in sympy.Mul.make_args(coefficient):
        base, exponent = factor.as_base_exp()
        if isinstance(base, sympy.Abs | sympy.sign):
            yield from _vanishing_factors(base.args[0])
        elif base.free_symbols and not exponent.is_negative and not factor.is_nonzero:
            yield from _vanishing_factors(base) if base.is_Mul else [base]


def zeros_of(factor: sympy.Expr) -> list[tuple[sympy.Symbol, sympy.Expr]] | None:
    """Each way to make `factor` 0, as a name with its value. None if they were not found."""
    for name in sympy.ordered(factor.free_symbols):
        slope = factor.diff(name)
        if not slope.has(name) and slope.is_nonzero:
            return [(name, sympy.expand(name - factor / slope))]
    if len(factor.free_symbols) == 1:
        (name,) = factor.free_symbols
        found = sympy.solveset(factor, name, sympy.S.Reals)
        if found.is_FiniteSet:
            return [(name, x) for x in found if not (name.is_positive and x.is_nonpositive)]
    return None


def divides_by(result: sympy.Expr, factor: sympy.Expr) -> bool:
    """Whether `result` divides by `factor`, and so has no value where that is 0."""
    powers = (power.base for power in result.atoms(sympy.Pow) if power.exp.is_negative)
    return any({factor, -factor} & {base, *_vanishing_factors(base)} for base in powers)
