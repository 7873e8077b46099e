"""The limit of a mean as a parameter tends to ±∞, by dominated convergence.

Write t for the size of the parameter. Each part of the integrand that is a sum of powers of t,
such as t + √t z, either settles or runs off to ±∞, by the sign of its leading coefficient.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import sympy
from sympy import Expr, S
from sympy.core.relational import Relational

from theorykit.formulas.structure import is_natural_power
from theorykit.formulas.symbols import names_in, substitute
from theorykit.means.node import GaussianIntegral
from theorykit.means.rules.degenerate import argument_of
from theorykit.means.rules.parameters import OTHER_JUMPS
from theorykit.means.rules.regions import JUMPS
from theorykit.means.rules.space import Space
from theorykit.numerics.budget import within_budget
from theorykit.numerics.growth import envelope_of, is_tame

_T = sympy.Symbol("#size", positive=True)
_MOST_RUNNING, _HIGHEST_POWER = 4, 8
_NO_VALUE = (sympy.AccumBounds, sympy.Limit, S.NaN, S.ComplexInfinity, S.Infinity, -S.Infinity)


class _Leading(NamedTuple):
    """A sum of powers of t is about `coefficient` × t^`power`."""

    coefficient: Expr
    power: sympy.Rational


def limit_at_infinity(
    expr: Expr,
    variables: Sequence[sympy.Symbol],
    covariance: sympy.ImmutableMatrix,
    name: str,
    point: Expr,
) -> Expr | None:
    """What `expr` tends to almost surely, if the mean is seen to tend to the mean of that."""
    if name in names_in(covariance) or expr.has(GaussianIntegral, *OTHER_JUMPS):
        return None
    expr = substitute(expr, {name: sympy.sign(point) * _T})
    # A jump is continuous only far from its edge, and a power x^y is not so at 1^∞.
    edges = (x for x in map(argument_of, expr.atoms(*JUMPS)) if x.has(_T))
    if not all(_is_power_sum(x) and _leading(x).power > 0 for x in edges):
        return None
    if expr.has(sympy.I) or any(power.exp.has(_T) for power in expr.atoms(sympy.Pow)):
        return None
    if any(x.lhs.has(_T) and x.rhs.has(_T) for x in expr.atoms(Relational)):
        return None  # Both sides could tend to the same infinity.
    space = Space.of(variables, covariance)
    found = [_limit_of_term(term, tuple(variables), space) for term in sympy.Add.make_args(expr)]
    return None if None in found else sympy.Add(*found)


def _limit_of_term(term: Expr, variables: tuple[sympy.Symbol, ...], space: Space) -> Expr | None:
    """The term is t^−decay, times a factor that settles, times a function of the running parts."""
    scale = sympy.Mul(*(f for f in sympy.Mul.make_args(term) if f.as_base_exp()[0] == _T))
    decay, term = -_leading(scale).power, term / scale
    parts = {part: _leading(part) for part in _power_sums(term)}
    running = {part: sympy.Dummy(real=True) for part in parts if parts[part].power > 0}
    settling = {part: sympy.Dummy(real=True) for part in parts if part not in running}
    if len(running) > _MOST_RUNNING or not all(
        _is_surely_not_zero(parts[part].coefficient, space) for part in running
    ):
        return None
    hidden, ends = term.xreplace(running | settling), tuple(running.values())
    steady, moving = hidden.as_independent(*ends, as_Add=False) if ends else (hidden, S.One)

    # For t ≥ 1, every power of t in a settling part lies between 0 and 1.
    shrunk = {x: _with_bounded_powers(part) for part, x in settling.items()}
    shape = envelope_of(moving, (*variables, *ends, *settling.values()))
    if shape is None or shape.size.order or not is_tame(steady.xreplace(shrunk), (*variables, _T)):
        return None
    if shape.size.degree and not all(is_tame(part, variables) for part in parts):
        return None
    rise = shape.size.degree * float(max((parts[part].power for part in running), default=0))
    if rise != float(decay):
        return S.Zero if rise < decay else None
    last = {x: S.Zero if parts[p].power else parts[p].coefficient for p, x in settling.items()}
    total = S.Zero
    for signs in itertools.product((1, -1), repeat=len(running)):
        slopes = [sign * parts[part].coefficient for part, sign in zip(running, signs, strict=True)]
        if (region := sympy.Mul(*map(sympy.Heaviside, slopes))) == 0:
            continue
        if not decay:
            value = moving.xreplace(
                last | {x: sign * S.Infinity for x, sign in zip(ends, signs, strict=True)}
            )
        elif moving.free_symbols == set(ends[:1]):
            degree = decay / parts[next(iter(running))].power
            far = moving.xreplace({ends[0]: signs[0] * _T}) / _T**degree
            if (factor := within_budget(functools.partial(_limit, far))) is None:
                return None
            value = factor * slopes[0] ** degree
        else:
            return None
        if value.has(*_NO_VALUE):
            return None
        total += value * region
    return steady.xreplace(last) * total


def _limit(expr: Expr) -> Expr | None:
    try:
        return sympy.limit(expr, _T, S.Infinity)
    except (NotImplementedError, ValueError, TypeError, sympy.PoleError):
        return None


def _with_bounded_powers(expr: Expr) -> Expr:
    """Each power becomes a sine, which for `envelope_of` is any number of at most that size."""
    terms = (term.as_coeff_exponent(_T) for term in sympy.Add.make_args(sympy.expand(expr)))
    return sympy.Add(*(c * sympy.sin(power * _T) if power else c for c, power in terms))


def _is_power_sum(expr: sympy.Basic) -> bool:
    if not isinstance(expr, Expr):
        return False
    if expr.is_Add or expr.is_Mul:
        return all(map(_is_power_sum, expr.args))
    if not expr.has(_T) or (expr.as_base_exp()[0] == _T and expr.as_base_exp()[1].is_Rational):
        return True
    return is_natural_power(expr) and expr.exp <= _HIGHEST_POWER and _is_power_sum(expr.base)


def _power_sums(expr: sympy.Basic) -> list[Expr]:
    """The largest parts that are sums of powers of t."""
    if not expr.has(_T):
        return []
    return [expr] if _is_power_sum(expr) else [x for part in expr.args for x in _power_sums(part)]


def _leading(expr: Expr) -> _Leading:
    terms = [term.as_coeff_exponent(_T) for term in sympy.Add.make_args(sympy.expand(expr))]
    top = max(power for _, power in terms)
    return _Leading(sympy.Add(*(c for c, power in terms if power == top)), top)


def _is_surely_not_zero(slope: Expr, space: Space) -> bool:
    """Whether it is 0 with no probability, as a product of linear forms that vary is."""
    factors = sympy.Mul.make_args(sympy.factor(slope))
    bases = [f.base if is_natural_power(f) else f for f in factors]
    return all(
        space.variance(space.linear(f)).is_positive if space.degree(f) == 1 else f.is_nonzero
        for f in bases
    )
