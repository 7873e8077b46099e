"""An expression as a function on the numbers of a private mpmath context."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import sympy

from theorykit.errors import InputError
from theorykit.formulas.normal_tails import with_tails

# mpmath is untyped; these names say which of its objects is meant.
Context = Any
Number = Any
_Form = Callable[[Sequence[Number]], Any]

_SAME_NAME = {
    "exp", "log", "sin", "cos", "tan", "cot", "sec", "csc", "asin", "acos", "atan", "acot",
    "atan2", "sinh", "cosh", "tanh", "coth", "sech", "csch", "asinh", "acosh", "atanh", "acoth",
    "erf", "erfc", "erfi", "erfinv", "gamma", "loggamma", "digamma", "factorial", "floor", "sign",
    "sinc", "re", "im", "arg", "binomial", "besseli", "besselj", "besselk", "expint", "zeta",
}  # fmt: skip
_OTHER_NAME = {
    "Abs": "fabs", "ceiling": "ceil", "factorial2": "fac2", "uppergamma": "gammainc",
    "polygamma": "psi", "conjugate": "conj", "Ei": "ei", "LambertW": "lambertw",
    "RisingFactorial": "rf",
}  # fmt: skip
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
_HUGE_ERFC_BITS = 400


def operation(expr: sympy.Expr, ctx: Context) -> tuple[Callable[..., Number], list[sympy.Expr]]:
    """The mpmath function at the head of `expr`, and the expressions that it is applied to.

    A function of theorykit's own joins in through a method `compute(ctx, *arguments)`.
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
    if isinstance(expr, sympy.Heaviside):
        return (lambda x, at_zero: ctx.mpf(int(x > 0)) if x else at_zero), arguments
    if isinstance(expr, sympy.Max | sympy.Min):
        return (max if name == "Max" else min), arguments
    if isinstance(expr, sympy.erfc):
        return functools.partial(erfc, ctx), arguments
    if isinstance(expr, sympy.lowergamma):
        return (lambda a, x: ctx.gammainc(a, 0, x)), arguments
    is_undefined = isinstance(expr, sympy.core.function.AppliedUndef)
    if not is_undefined and (name in _SAME_NAME or name in _OTHER_NAME):
        return getattr(ctx, _OTHER_NAME.get(name, name)), arguments
    raise InputError(f"{name} cannot be evaluated. Write it with the functions of the catalogue.")


def erfc(ctx: Context, x: Number) -> Number:
    """mpmath's erfc, also for the huge arguments at which that overflows."""
    if x.imag or not ctx.isfinite(x) or ctx.mag(x) < _HUGE_ERFC_BITS:
        return ctx.erfc(x)
    if x < 0:
        return ctx.mpf(2)
    square = ctx.fmul(x, x, exact=True)
    term = total = ctx.one
    for n in range(1, ctx.prec // (2 * ctx.mag(x) - 16) + 2):
        term *= (1 - 2 * n) / (2 * square)
        total += term
    return total * ctx.exp(ctx.fneg(square, exact=True)) / (x * ctx.sqrt(ctx.pi))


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
