"""From a formula with parameters to the `Batch` that averages it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import sympy
from sympy import Expr, S

from theorykit.formulas import structure
from theorykit.formulas.functions import SWITCHES, record_of
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.scaled_erf import erfcx
from theorykit.formulas.structure import X, Y
from theorykit.gaussian.integration.reduction import Reduced
from theorykit.numerics.quadrature.batch import Array, Batch
from theorykit.numerics.quadrature.curves import single_direction
from theorykit.numerics.quadrature.pieces import critical_arguments
from theorykit.numerics.quadrature.resolution import HIGH_POWER, LARGEST_RATIO

# No formula can spell these names, so no parameter has them.
_OUTER, _INNER = sympy.Symbol("#x", real=True), sympy.Symbol("#y", real=True)
_MOST_BRANCHES = 32
# Averaging over Y blurs a kink; it then bends where its line crosses these values of Y.
_BLUR = (0, -3, 3, -9, 9)
_STEP_FUNCTIONS = (sympy.floor, sympy.ceiling, sympy.DiracDelta)
_PIECEWISE_LINEAR = (sympy.Add, sympy.Mul, sympy.Abs, sympy.Max, sympy.Min)


class _Limit(NamedTuple):
    """On a panel, `argument` may move by `move`, plus `share` times its least size."""

    argument: Expr
    move: float
    share: float


def batch_for(function: Reduced, names: tuple[str, ...]) -> Batch | None:
    """None if the formula has parts whose narrow places cannot be found in float64."""
    expr, rho = function
    if any(map(_is_unsupported, structure.varying_parts(expr))):
        return None
    lines, limits, has_curved_kinks = _features(expr)
    if rho is None:
        values = _compiled(expr, (_OUTER,), names)
        return _batch(
            lambda *a: (values(*a), np.zeros(())), _zeros(lines, X), limits, (_OUTER,), names
        )
    if has_curved_kinks or any(single_direction(limit.argument) is None for limit in limits):
        return None
    independent = {Y: rho * X + sympy.sqrt(1 - rho) * sympy.sqrt(1 + rho) * Y}
    lines = [line.xreplace(independent) for line in lines]
    limits = [limit._replace(argument=limit.argument.xreplace(independent)) for limit in limits]
    both = (_INNER, _OUTER)
    values = _compiled(expr.xreplace(independent), both, names)
    heights = _zeros(lines, Y)
    inner_limits = [limit for limit in limits if limit.argument.has(Y)]
    inner = _batch(lambda *a: (values(*a), np.zeros(())), heights, inner_limits, both, names)
    bends = [line.xreplace({Y: y}) for line in lines for y in _BLUR]
    bends += [one - other for one, other in itertools.combinations(heights, 2)]
    limits = [limit._replace(argument=limit.argument.xreplace({Y: S.Zero})) for limit in limits]
    return _batch(lambda *a: inner(*a)[:2], _zeros(bends, X), limits, (_OUTER,), names)


def _is_unsupported(part: sympy.Basic) -> bool:
    if part.is_Pow:
        return not (part.exp.is_Rational and abs(part.exp) <= HIGH_POWER)
    return isinstance(part, _STEP_FUNCTIONS) or hasattr(part, "approximate")


def _features(expr: Expr) -> tuple[list[Expr], list[_Limit], bool]:
    """The linear forms at whose zeros it switches, the limits, and whether it has other kinks."""
    lines: list[Expr] = []
    limits, has_curved_kinks = [], False
    for part in structure.varying_parts(expr):
        if isinstance(part, SWITCHES):
            for argument in filter(structure.varies, critical_arguments(part)):
                if (branches := _linear_branches(argument)) is None:
                    limits.append(_clear_of_zero(argument))
                    has_curved_kinks = True
                lines += branches or []
        elif singular := structure.singular_arguments(part):
            limits += [_clear_of_zero(g) for g in singular if not _follows_its_functions(g)]
        elif isinstance(part, Expr) and part.is_Function and not part.is_Piecewise:
            limits += [
                _Limit(x, *record_of(part).panel_move) for x in filter(structure.varies, part.args)
            ]
    return lines, list(dict.fromkeys(limits)), has_curved_kinks


def _clear_of_zero(argument: Expr) -> _Limit:
    return _Limit(argument, 0, LARGEST_RATIO - 1)


def _follows_its_functions(expr: Expr) -> bool:
    """Whether `expr` is like 1 + exp(·), which is resolved wherever the exponential is."""
    heads = (term.as_independent(X, Y)[1] for term in sympy.Add.make_args(expr))
    return all(
        head == 1 or isinstance(head, sympy.exp | sympy.cosh | sympy.erfc | erfcx) for head in heads
    )


def _linear_branches(expr: Expr) -> list[Expr] | None:
    """Linear forms, one of which `expr` equals at each point."""
    if structure.linear_form(expr, (X, Y)):
        return [expr]
    if isinstance(expr, sympy.sign | sympy.Heaviside):
        return [S.Zero, S.One, S.NegativeOne]
    is_piecewise = isinstance(expr, sympy.Piecewise)
    parts = [value for value, _ in expr.args] if is_piecewise else expr.args
    if not (is_piecewise or isinstance(expr, _PIECEWISE_LINEAR)):
        return None
    found = [branches for part in parts if (branches := _linear_branches(part))]
    if len(found) < len(parts) or np.prod([len(x) for x in found], dtype=float) > _MOST_BRANCHES:
        return None
    if expr.is_Add or expr.is_Mul:
        joined = [expr.func(*choice) for choice in itertools.product(*found)]
        return joined if all(structure.linear_form(x, (X, Y)) for x in joined) else None
    signs = (1, -1) if isinstance(expr, sympy.Abs) else (1,)
    return [sign * branch for branches in found for branch in branches for sign in signs]


def _zeros(lines: list[Expr], variable: sympy.Symbol) -> list[Expr]:
    slopes = ((line, line.diff(variable)) for line in lines)
    found = (-line.xreplace({variable: S.Zero}) / slope for line, slope in slopes if slope != 0)
    return list(dict.fromkeys(found))


def _compiled(expr: Expr, variables: structure.Variables, names: tuple[str, ...]) -> NumpyForm:
    return NumpyForm(expr.xreplace({X: _OUTER, Y: _INNER}), [*(v.name for v in variables), *names])


def _batch(
    integrand: Callable[..., tuple[Array, ...]],
    cuts: list[Expr],
    limits: list[_Limit],
    variables: structure.Variables,
    names: tuple[str, ...],
) -> Batch:
    """The mean over the first of `variables`."""
    checks = [(_compiled(argument, variables, names), *allowed) for argument, *allowed in limits]
    places = [_compiled(cut, variables[1:], names) for cut in cuts]
    return Batch(integrand, places, functools.partial(_are_kept, checks))


def _are_kept(checks: list[tuple], *points: Array) -> Array:
    are_kept = np.array(True)
    for argument, move, share in checks:
        values = argument(*points)
        low, high = values.min(axis=1), values.max(axis=1)
        least = np.maximum(np.maximum(low, -high), 0)
        are_kept = are_kept & ~(high - low > move + share * least)
    return are_kept
