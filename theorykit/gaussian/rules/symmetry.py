"""The symmetry x → −x of a centred law: only the even part of a function counts.

That part can be elementary when the function is not. Sigmoid has even part 1/2, and SoftPlus
has odd part z/2.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict

import sympy
from sympy import Expr, S

from theorykit.gaussian.rules.regions import Splitter, indicator
from theorykit.gaussian.rules.scalars import Scalars
from theorykit.gaussian.rules.space import Space
from theorykit.gaussian.rules.terms import hard_parts
from theorykit.gaussian.rules.work import NoRuleError, Work

_ODD = (
    sympy.sin, sympy.tan, sympy.sinh, sympy.tanh, sympy.asinh, sympy.atan, sympy.erf, sympy.erfi,
    sympy.sign,
)  # fmt: skip
_EVEN = (sympy.cos, sympy.cosh, sympy.sech, sympy.Abs, sympy.sinc)
_HYPERBOLIC = (sympy.cosh, sympy.sinh, sympy.tanh, sympy.sech)
_MOST_RATES = 64
_NO_VARIABLES = Space((), ())


def parity(expr: sympy.Basic, space: Space) -> int:
    """1 if `expr` is plainly even, −1 if it is plainly odd, and 0 otherwise."""
    if not space.degree(expr):
        return 1
    if expr.is_Symbol:
        return -1
    parities = [parity(argument, space) for argument in expr.args]
    if expr.is_Mul:
        return math.prod(parities)
    if expr.is_Add or min(parities) == 1:
        return parities[0] if len(set(parities)) == 1 else 0
    if expr.is_Pow and expr.exp.is_Integer:
        return parities[0] if expr.exp.p % 2 else abs(parities[0])
    if isinstance(expr, _ODD + _EVEN):
        return parities[0] if isinstance(expr, _ODD) else abs(parities[0])
    return 0


def elementary_even_part(expr: Expr, space: Space, work: Work) -> Expr:
    """(f(x) + f(−x))/2, if all that is not elementary cancels in it."""
    mirrored = expr.xreplace({x: -x for x in space.variables})
    pieces = Splitter(space, work).pieces(expr + mirrored)
    return sympy.Add(*(indicator(r, space) * _cancelled(f, space, work) for r, f in pieces)) / 2


def recentred(expr: Expr, space: Space) -> Expr:
    """A function with the same mean, moved so that the arguments of its hard parts vanish at 0."""
    (z,), ((variance,),) = space.variables, space.covariance
    forms = (form for part in hard_parts(expr, space) for form in space.forms(part))
    centres = {sympy.expand(-form.offset / form.lead) for form in forms if form.lead != 0}
    if len(centres) != 1 or (centre := centres.pop()) == 0:
        raise NoRuleError
    if centre.as_numer_denom()[1].free_symbols:
        raise NoRuleError  # The move would have no meaning where a scale is 0.
    moved = space.with_forms(
        expr, lambda form: sympy.expand(space.written(form) + form.lead * centre)
    )
    return moved * sympy.exp(-centre * z / variance) * sympy.exp(-(centre**2) / (2 * variance))


def _cancelled(expr: Expr, space: Space, work: Work) -> Expr:
    """`expr` as one fraction in exponentials and other functions, none of which may be hard."""
    exponents: dict[Expr, Expr] = {}
    plain = _in_exponentials(expr, space, exponents)
    rates = defaultdict(list)
    for exponent in exponents.values():
        for rate, direction in map(Expr.as_coeff_Mul, sympy.Add.make_args(exponent)):
            rates[direction].append(rate)
    units = {direction: functools.reduce(sympy.Rational.gcd, r) for direction, r in rates.items()}
    if any(abs(r / units[d]) > _MOST_RATES for d in rates for r in rates[d] if r):
        raise NoRuleError
    bases = {direction: sympy.Dummy() for direction in units}

    def as_powers(exponent: Expr) -> Expr:
        parts = map(Expr.as_coeff_Mul, sympy.Add.make_args(exponent))
        return sympy.Mul(*(bases[d] ** (rate / units[d]) for rate, d in parts if rate))

    plain = plain.xreplace({name: as_powers(exponent) for name, exponent in exponents.items()})
    scalars = Scalars([plain], _NO_VARIABLES, work)
    fraction = scalars.domain.to_sympy(scalars.of(plain))
    result = fraction.xreplace({base: sympy.exp(units[d] * d) for d, base in bases.items()})
    if hard_parts(result, space):
        raise NoRuleError
    return result


def _in_exponentials(expr: Expr, space: Space, exponents: dict[Expr, Expr]) -> Expr:
    """`expr` with a new symbol for each exponential, whose exponent is left in `exponents`."""
    if not space.degree(expr) and not isinstance(expr, sympy.exp):
        return expr
    if expr.is_Add or expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer):
        return expr.func(*(_in_exponentials(part, space, exponents) for part in expr.args))
    if isinstance(expr, sympy.log):
        return _balanced_log(expr, space)
    if not isinstance(expr, (sympy.exp, *_HYPERBOLIC)) or space.degree(expr.args[0]) == math.inf:
        return expr
    t = sympy.Dummy()
    # Through exp(2x), so that tanh brings in no half powers.
    exponents[t] = sympy.expand(expr.args[0] * (2 if isinstance(expr, sympy.tanh) else 1))
    cosh, sinh = (t + 1 / t) / 2, (t - 1 / t) / 2
    forms = {
        sympy.tanh: (t - 1) / (t + 1),
        sympy.cosh: cosh,
        sympy.sinh: sinh,
        sympy.sech: 1 / cosh,
    }
    return forms.get(type(expr), t)


def _balanced_log(log: Expr, space: Space) -> Expr:
    """log Σ c exp(p), with the mean of the p taken out: then its mirror image looks the same."""
    parts = [space.separate(term, sympy.Mul) for term in sympy.Add.make_args(log.args[0])]
    if not all(rest == 1 or isinstance(rest, sympy.exp) for _, rest in parts):
        return log
    exponents = [S.Zero if rest == 1 else sympy.expand(rest.exp) for _, rest in parts]
    centre = sympy.Add(*exponents) / len(parts)
    terms = (c * sympy.exp(p - centre) for (c, _), p in zip(parts, exponents, strict=True))
    return centre + sympy.log(sympy.Add(*terms))
