"""Even and odd parts that are polynomials, as the odd part z/2 of softplus is."""

from __future__ import annotations

import contextlib

import sympy

from theorykit.errors import TheoryError
from theorykit.formulas.symbols import Z
from theorykit.gaussian.hermite.polynomials import is_polynomial, line
from theorykit.means import integration
from theorykit.means.rules.derivation_state import DerivationState, NoRuleError, OverBudgetError
from theorykit.means.rules.mirror import elementary_mirror_sum
from theorykit.means.rules.regions import KINKS, Slab, Splitter
from theorykit.numerics.evaluate import approximate, is_proved_zero
from theorykit.numerics.precision import context

_STAIRCASES = (sympy.floor, sympy.ceiling)
_PROBE = sympy.Rational(71, 97)


def plain_parity(expr: sympy.Expr) -> int | None:
    """0 if `expr` is written as an even function of z, and 1 if as an odd one."""
    sign = line().parity(expr)
    if not sign:
        here, there = (_with_plain_signs(expr.xreplace({Z: side})) for side in (Z, -Z))
        sign = (there == here) - (there == -here)
    return {1: 0, -1: 1}.get(sign)


def polynomial_part(expr: sympy.Expr, parity: int) -> sympy.Expr | None:
    """The even (0) or odd (1) part of `expr`, if algebra shows it to be a polynomial."""
    own = plain_parity(expr)
    if expr == 0 or own == 1 - parity:
        return sympy.S.Zero
    # A function of this parity is its own part, and only an identity can make it a polynomial.
    if own is not None and expr.is_Function and not expr.has(*KINKS):
        return None
    rules = (_through_odd_argument, _by_derivative) if own is None else ()
    for rule in (_by_mirroring, *rules):
        with contextlib.suppress(NoRuleError, OverBudgetError):
            part = rule(expr, parity)
            return part if is_polynomial(part) else None
    return None


def _with_plain_signs(expr: sympy.Expr) -> sympy.Expr:
    """With (z + 1)² for (−z − 1)²."""
    return expr.replace(
        lambda part: part.is_Pow and part.exp.is_Integer and part.base.could_extract_minus_sign(),
        lambda part: (-1) ** part.exp * (-part.base) ** part.exp,
    )


def _by_mirroring(expr: sympy.Expr, parity: int) -> sympy.Expr:
    """(f(z) ± f(−z))/2, if that is one elementary formula on the whole line."""
    space, work = line(), DerivationState()

    def part() -> sympy.Expr:
        splitter = Splitter(space, work)
        pieces = splitter.pieces(expr.replace(_is_staircase, _by_sawtooth))
        mirrored = [(frozenset(Slab(s.slopes, -s.high, -s.low) for s in r), f) for r, f in pieces]
        formula, *others = {
            sympy.expand(elementary_mirror_sum(here, (-1) ** parity * there, space, work) / 2)
            for _, (here, there) in splitter.joint([pieces, mirrored])
        }
        if others:
            raise NoRuleError
        return formula

    return work.by_cases(part)


def _is_staircase(part: sympy.Basic) -> bool:
    """Of a linear function only: another may rest on a whole number, where there is no sawtooth."""
    return isinstance(part, _STAIRCASES) and line().degree(*part.args) == 1


def _by_sawtooth(staircase: sympy.Expr) -> sympy.Expr:
    """⌊x⌋ = x − 1/2 + atan(cot πx)/π almost everywhere, which shows its symmetry."""
    (x,) = staircase.args
    if x.free_symbols != {Z}:
        raise NoRuleError
    angle = sympy.expand_mul(sympy.pi * x)
    half = sympy.S.Half if isinstance(staircase, sympy.ceiling) else -sympy.S.Half
    return x + half + sympy.atan(sympy.cos(angle) / sympy.sin(angle)) / sympy.pi


def _through_odd_argument(expr: sympy.Expr, parity: int) -> sympy.Expr:
    """The parts of g(w(z)) are those of g, if w is odd, and analytic so that it rests nowhere."""
    argument = sympy.Dummy(real=True)
    for inner in sympy.ordered(expr.atoms(sympy.Function, sympy.Add, sympy.Pow)):
        is_analytic = inner.free_symbols == {Z} and not inner.has(*KINKS, *_STAIRCASES)
        outer = expr.xreplace({inner: argument})
        if is_analytic and not outer.has(Z) and line().parity(inner) == -1:
            part = polynomial_part(outer.xreplace({argument: Z}), parity)
            if part is not None:
                return part.xreplace({Z: inner})
    raise NoRuleError


def _by_derivative(expr: sympy.Expr, parity: int) -> sympy.Expr:
    """A smooth part whose derivative is 0, as the even part of atan(exp(z)) is, is a constant."""
    if expr.free_symbols != {Z} or expr.has(*KINKS, *_STAIRCASES):
        raise NoRuleError
    part = (expr + (-1) ** parity * expr.xreplace({Z: -Z})) / 2
    constant, ctx = part.xreplace({Z: sympy.S.Zero}), context(64)
    with contextlib.suppress(TheoryError):
        # One number rules out nearly every function, before any algebra is spent.
        gap, error = approximate(part.xreplace({Z: _PROBE}) - constant, ctx)
        is_likely = abs(gap) <= 4 * error < 1
        is_smooth = is_likely and not integration.breakpoints(expr, Z)
        if is_smooth and is_proved_zero(part.diff(Z).as_numer_denom()[0]):
            return constant
    raise NoRuleError
