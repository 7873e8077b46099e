"""The values of parameters at which an exponent is not the generic one."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator

import sympy

from theorykit.display.latex import latex
from theorykit.errors import DivergenceError, TheoryError
from theorykit.formulas.functions import record_of
from theorykit.formulas.structure import normal_form
from theorykit.formulas.symbols import Z
from theorykit.gaussian.hermite.general_term import linear_root, poles
from theorykit.gaussian.hermite.leading import LeadingDegree
from theorykit.means.weak_derivative import weak_derivative
from theorykit.numerics.budget import within_budget
from theorykit.numerics.evaluate import has_nodes

Jumps = dict[sympy.Basic, int | float | None]
Search = Callable[[sympy.Expr], LeadingDegree | None]

# It runs over the integers, in the solutions of a periodic condition.
_WHOLE = sympy.Symbol("ℓ", integer=True)
# By how much an inequality holds.
_EXCESS = sympy.Symbol("#excess", positive=True)


def jumps_of(link: sympy.Expr, generic: LeadingDegree, search: Search) -> Jumps:
    """Solve witness = 0, and search again at each solution. Narrower conditions come later."""
    jumps: Jumps = {}
    for condition in dict.fromkeys(_conditions(_plainest_witness(generic))):
        if condition is not sympy.false:
            jumps |= _under(condition, link, generic, search)
    return dict(sorted(jumps.items(), key=lambda jump: len(sympy.And.make_args(jump[0]))))


def _under(
    condition: sympy.Basic, link: sympy.Expr, generic: LeadingDegree, search: Search
) -> Jumps:
    """The jumps where one condition holds."""
    values = _parametrized(condition)
    if values is None:
        return {condition: None}
    special = link.xreplace(values)
    if special.has(sympy.nan, sympy.zoo):
        return {}
    try:
        leading = search(special)
    except TheoryError as error:
        return {} if isinstance(error, DivergenceError) else {condition: None}
    if leading is None:
        return {condition: math.inf}
    further = jumps_of(special, leading, search)
    if leading.unproved or any(where.has(_EXCESS) for where in further):
        return {condition: None}
    jumps: Jumps = {condition: leading.degree} if leading.degree != generic.degree else {}
    return jumps | {condition & where: value for where, value in further.items()}


def _parametrized(condition: sympy.Basic) -> dict[sympy.Symbol, sympy.Expr] | None:
    """One name in terms of the others, such that the condition holds."""
    if isinstance(condition, sympy.Eq) and condition.lhs.is_Symbol:
        return {condition.lhs: condition.rhs}
    if isinstance(condition, sympy.Lt | sympy.Gt) and not condition.has(_EXCESS):
        solution = linear_root(condition.gts - condition.lts - _EXCESS, besides=_EXCESS)
        return dict([solution]) if solution else None
    return None


def condition_text(condition: sympy.Basic) -> str:
    """A condition as it would be typed."""
    if isinstance(condition, sympy.And):
        return " and ".join(map(condition_text, condition.args))
    if not isinstance(condition, sympy.Eq):
        return str(condition)
    return f"{condition.lhs} = {condition.rhs}" + " for a whole ℓ" * condition.has(_WHOLE)


def condition_latex(condition: sympy.Basic) -> str:
    """A condition as it would be printed."""
    written = latex(condition, symbol_names={_WHOLE: r"\ell"})
    return written + r",\ \ell \in \mathbb{Z}" * condition.has(_WHOLE)


def _plainest_witness(leading: LeadingDegree) -> sympy.Expr:
    """By Stein's lemma the moment is the mean of a derivative, which may never change sign."""
    if has_nodes(leading.witness) and leading.witness.free_symbols:
        derivative = leading.function
        for _ in range(leading.degree):
            derivative = weak_derivative(derivative, Z)
        size, shape = sympy.factor_terms(normal_form(derivative)).as_independent(Z, as_Add=False)
        if shape.is_positive:
            return size
    return leading.witness


def _conditions(witness: sympy.Expr) -> Iterator[sympy.Basic]:
    """Conditions that cover the zeros of `witness`, as Eq(name, value) where they can be solved."""
    if not witness.free_symbols:
        return
    if witness.has(sympy.Piecewise) and (folded := sympy.piecewise_fold(witness)).is_Piecewise:
        earlier = sympy.false
        for piece, condition in folded.args:
            yield from _conditions(piece) if piece != 0 else [condition & ~earlier]
            earlier |= condition
        return
    yield from (sympy.Eq(name, value) for name, value in poles(witness))
    witness = witness.replace(sympy.gamma, lambda x: sympy.expand_func(sympy.gamma(x)))
    numerator = sympy.together(witness).as_numer_denom()[0]
    for factor in sympy.Mul.make_args(within_budget(lambda: sympy.factor(numerator)) or numerator):
        base = factor.base if factor.is_Pow else factor
        if record_of(base).zeros == "at 0":
            yield from _conditions(base.args[0])
        elif base.free_symbols and not _is_never_zero(base):
            yield from _solved(base)


def _is_never_zero(expr: sympy.Expr) -> bool:
    positive = normal_form(expr).replace(sympy.erfc, lambda x: sympy.Dummy(positive=True))
    return isinstance(expr, sympy.gamma) or bool(expr.is_nonzero or positive.is_nonzero)


def _solved(expr: sympy.Expr) -> list[sympy.Basic]:
    if isinstance(expr, sympy.sin | sympy.cos):
        root = sympy.pi * (_WHOLE + sympy.Rational(int(isinstance(expr, sympy.cos)), 2))
        if not expr.has(_WHOLE) and (solution := linear_root(expr.args[0] - root, besides=_WHOLE)):
            return [sympy.Eq(*solution)]
    if solution := linear_root(expr):
        return [sympy.Eq(*solution)]
    if len(expr.free_symbols) == 1 and not has_nodes(expr):
        (name,) = expr.free_symbols
        roots = within_budget(lambda: sympy.solveset(expr, name, sympy.S.Reals))
        is_listed = roots is sympy.S.EmptySet or isinstance(roots, sympy.FiniteSet)
        if roots is not None and is_listed and not roots.has(sympy.CRootOf, sympy.I):
            return [sympy.Eq(name, root) for root in roots]
    # A symmetry often puts one solution at 0, though the others stay unknown.
    at_zero = [
        sympy.Eq(x, 0) for x in sympy.ordered(expr.free_symbols) if _vanishes_at_zero(expr, x)
    ]
    return [sympy.Eq(expr, 0, evaluate=False), *at_zero]


def _vanishes_at_zero(expr: sympy.Expr, name: sympy.Symbol) -> bool:
    with contextlib.suppress(TheoryError):
        return name != _WHOLE and expr.xreplace({name: sympy.S.Zero}).doit() == 0
    return False
