"""An expression as a function on the numbers of a private mpmath context."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import sympy

from theorykit.errors import InputError
from theorykit.formulas.functions import record_of
from theorykit.formulas.normal_tails import with_tails
from theorykit.formulas.number_types import Context, Number

_Form = Callable[[Sequence[Number]], Any]

# In bits before the point.
_LONGEST_ARGUMENT = 100_000

CONSTANTS = {
    sympy.pi: "pi", sympy.E: "e", sympy.EulerGamma: "euler", sympy.GoldenRatio: "phi",
    sympy.Catalan: "catalan", sympy.I: "j", sympy.oo: "inf", -sympy.oo: "ninf",
}  # fmt: skip
COMPARISONS: dict[type, Callable[[Any], bool]] = {
    sympy.Lt: lambda gap: gap < 0,
    sympy.Le: lambda gap: gap <= 0,
    sympy.Gt: lambda gap: gap > 0,
    sympy.Ge: lambda gap: gap >= 0,
    sympy.Eq: lambda gap: gap == 0,
    sympy.Ne: lambda gap: gap != 0,
}


def operation(expr: sympy.Expr, ctx: Context) -> tuple[Callable[..., Number], list[sympy.Expr]]:
    """The mpmath function at the head of `expr`, and the expressions that it is applied to.

    theorykit's own functions supply their values through a method `compute(ctx, *arguments)`.
    """
    name, arguments = type(expr).__name__, list(expr.args)
    if hasattr(expr, "compute"):
        return functools.partial(expr.compute, ctx), arguments
    if expr.is_Pow:
        if expr.exp.is_Integer:
            degree = int(expr.exp)
            return (lambda x: x**degree), [expr.base]
        return (ctx.sqrt, [expr.base]) if expr.exp is sympy.S.Half else (ctx.power, arguments)
    if isinstance(expr, sympy.hyper):
        p = len(expr.ap)
        return (lambda *a: ctx.hyper(a[:p], a[p:-1], a[-1])), [*expr.ap, *expr.bq, expr.argument]
    if values := record_of(expr).values:
        function = (
            getattr(ctx, values) if isinstance(values, str) else functools.partial(values, ctx)
        )
        if record_of(expr).guard in ("growing", "periodic"):
            return functools.partial(_unless_astronomical, function, ctx), arguments
        return function, arguments
    if hasattr(expr, "approximate"):
        raise InputError(
            f"{expr} has no closed form, so it cannot depend on the variable of another mean."
        )
    raise InputError(f"{name} cannot be evaluated. Write it with the functions of the catalogue.")


def _unless_astronomical(function: Callable[..., Number], ctx: Context, *point: Number) -> Number:
    """mpmath would first compute log 2 or π to as many bits as the argument is long."""
    if _LONGEST_ARGUMENT < ctx.mag(point[-1]) < math.inf:
        raise OverflowError
    return function(*point)


def to_mpmath(
    expr: sympy.Expr, variables: Sequence[sympy.Symbol], ctx: Context
) -> Callable[..., Number]:
    """`expr` as a function of `variables`, at the precision of `ctx`, with no error estimate."""
    form = _form(expr, [variable.name for variable in variables], ctx)
    return lambda *point: form(point)


def _form(expr: sympy.Basic, names: list[str], ctx: Context) -> _Form:
    if expr.is_Symbol:
        index = names.index(expr.name)
        return lambda point: point[index]
    form = _compound_form(expr, names, ctx)
    if expr.free_symbols:
        return form
    constant = form(())
    return lambda point: constant


def _compound_form(expr: sympy.Basic, names: list[str], ctx: Context) -> _Form:
    if expr.is_Rational:
        return lambda point: ctx.mpf(expr.p) / expr.q
    if expr in (sympy.nan, sympy.zoo):
        return lambda point: ctx.nan
    if expr.is_Add and (stable := with_tails(expr)) != expr:
        return _form(stable, names, ctx)
    if expr in CONSTANTS:
        return lambda point: +getattr(ctx, CONSTANTS[expr])
    if expr in (sympy.true, sympy.false):
        return lambda point: bool(expr)
    if hasattr(expr, "approximate") and not expr.free_symbols:
        return lambda point: expr.approximate(ctx).value
    if isinstance(expr, sympy.Piecewise):
        pieces = [(_form(e, names, ctx), _form(c, names, ctx)) for e, c in expr.args]
        return lambda point: next((e(point) for e, c in pieces if c(point)), ctx.nan)
    function, arguments = _head(expr, ctx)
    parts = [_form(argument, names, ctx) for argument in arguments]
    if len(parts) == 1:
        (inner,) = parts
        return lambda point: function(inner(point))
    if len(parts) == 2:
        left, right = parts
        return lambda point: function(left(point), right(point))
    return lambda point: function(*[part(point) for part in parts])


def _head(expr: sympy.Basic, ctx: Context) -> tuple[Callable[..., Any], Sequence[sympy.Basic]]:
    if expr.is_Add:
        return (lambda first, *rest: sum(rest, first)), expr.args
    if expr.is_Mul:
        return (lambda first, *rest: math.prod(rest, start=first)), expr.args
    if type(expr) in COMPARISONS:
        return COMPARISONS[type(expr)], [expr.lhs - expr.rhs]
    if isinstance(expr, sympy.And | sympy.Or):
        return (lambda *truths: (all if isinstance(expr, sympy.And) else any)(truths)), expr.args
    if isinstance(expr, sympy.Not):
        return (lambda truth: not truth), expr.args
    if isinstance(expr, sympy.ITE):
        return (lambda test, yes, no: yes if test else no), expr.args
    return operation(expr, ctx)
