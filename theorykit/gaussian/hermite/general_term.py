"""Rules that give the moment E[f He_k] as a formula in k.

Each is read off the generating function E f(z + t) = Σ E[f He_k] t^k/k!, or follows from Stein's
lemma, E[f He_k] = E[f′ He_{k-1}].
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import sympy
from sympy.simplify.fu import TR8

from theorykit.formulas.symbols import Z
from theorykit.gaussian.hermite.polynomials import He, K, is_polynomial, line, split_polynomial
from theorykit.means.rules.derivation_state import DerivationState, NoRuleError, OverBudgetError
from theorykit.means.rules.regions import Slab, Splitter
from theorykit.numerics.budget import within_budget
from theorykit.reading.catalogue import normal_pdf

# A power that is kept from merging with the factors beside it.
_Apart = sympy.Function("apart")


@dataclass(frozen=True)
class Tail:
    """E[f He_k] = `formula`, for every k from `start` on."""

    formula: sympy.Expr
    start: int = 0

    def at(self, k: sympy.Expr | int) -> sympy.Expr:
        return self.formula.xreplace({K: sympy.S(k)})

    def scaled(self, factor: sympy.Expr) -> Tail:
        return Tail(factor * self.formula, self.start)

    def integrated(self, times: int = 1) -> Tail:
        """That of an antiderivative, by Stein's lemma."""
        return Tail(self.at(K - times), self.start + times)

    def times_z(self) -> Tail:
        """That of z f, since z He_k = He_{k+1} + k He_{k-1}."""
        return Tail(self.at(K + 1) + K * self.at(K - 1), self.start + 1)


def tail_of(expr: sympy.Expr) -> Tail | None:
    """The general moment of `expr`, a function of z, or None if the rules give none."""
    work, starts = DerivationState(), []

    def formula() -> sympy.Expr:
        tail = _piecewise(expr, work)
        starts.append(tail.start)
        return tail.formula

    try:
        found = within_budget(lambda: work.by_cases(formula))
    except (NoRuleError, OverBudgetError):
        return None
    return None if found is None else Tail(found, max(starts))


def poles(formula: sympy.Expr) -> list[tuple[sympy.Symbol, sympy.Expr]]:
    """Parameters, each with a value at which a denominator of `formula` is 0."""
    bases = {
        p.base for p in formula.atoms(sympy.Pow) if p.exp.is_negative and not p.base.is_nonzero
    }
    bases = {base.args[0] if isinstance(base, sympy.Abs) else base for base in bases}
    roots = (linear_root(base, besides=K) for base in sympy.ordered(bases))
    return [root for root in roots if root and root[0] in formula.free_symbols]


def linear_root(
    expr: sympy.Expr, *, besides: sympy.Symbol | None = None
) -> tuple[sympy.Symbol, sympy.Expr] | None:
    """A name in which `expr` is linear, with the one value of it that makes `expr` 0."""
    for name in sympy.ordered(expr.free_symbols - {besides}):
        offset, varying = sympy.expand_mul(expr).as_independent(name, as_Add=True)
        slope = sympy.expand_mul(varying / name)
        if name not in slope.free_symbols and not (slope.free_symbols and offset.free_symbols):
            return name, -offset / slope
    return None


def shortened(formula: sympy.Expr) -> sympy.Expr:
    """With one gamma function for those whose arguments differ by whole numbers, and factored."""
    gammas = [part for part in formula.atoms(sympy.gamma) if part.has(K)]
    for part in gammas:
        (x,) = part.args
        # Γ stands in denominators only, where 1/Γ(x) = x/Γ(x + 1) holds at the poles too.
        gap = max(d for other in gammas if (d := other.args[0] - x).is_Integer)
        formula = formula.xreplace({part: sympy.gamma(x + gap) / sympy.rf(x, gap)})
    formula = formula.replace(sympy.exp, lambda x: sympy.exp(sympy.factor(x)))
    waves = formula.atoms(sympy.sin, sympy.cos)
    formula = formula.xreplace({wave: _without_quarter_turns(wave) for wave in waves})
    powers = [part for part in formula.atoms(sympy.Pow) if _is_shifted_power(part)]
    for part in powers:
        # From the lowest power up, since a lower one would divide by a base that may be 0.
        lowest = 0 if part.base == -1 else min(p.exp - K for p in powers if p.base == part.base)
        shared = _Apart(part.base, K + lowest)
        formula = formula.xreplace({part: shared * part.base ** (part.exp - K - lowest)})
    formula = formula.xreplace({p: sympy.expand_power_exp(p) for p in _geometric(formula)})
    opaque = [p for p in formula.atoms(sympy.Function, sympy.Pow) if p.is_Function or p.exp.has(K)]
    hidden = {part: sympy.Dummy() for part in opaque}
    factored = within_budget(lambda: sympy.factor(formula.xreplace(hidden)))
    if factored is not None:
        factored = factored.xreplace({dummy: part for part, dummy in hidden.items()})
        formula = min(formula, factored, key=sympy.count_ops)
    return with_joined_powers(formula.replace(_Apart, sympy.Pow))


def with_joined_powers(formula: sympy.Expr) -> sympy.Expr:
    """With one power for the geometric factors of each product."""
    return sympy.powsimp(formula.replace(lambda part: part.is_Mul, _one_ratio), combine="exp")


def _without_quarter_turns(wave: sympy.Expr) -> sympy.Expr:
    """−sin(πk/2) for sin(πk/2 + π), which SymPy leaves as it is."""
    shift, varying = sympy.expand_mul(*wave.args).as_independent(K, as_Add=True)
    angle = sympy.Dummy()
    return wave.func(angle + shift).xreplace({angle: varying})


def _is_shifted_power(part: sympy.Expr) -> bool:
    """Like a^(k − 2), with a base whose powers SymPy will not take apart."""
    return bool((part.exp - K).is_Integer) and not (part.base.is_number and part.base.is_positive)


def _geometric(expr: sympy.Expr) -> set[sympy.Expr]:
    """The powers of positive numbers whose exponent holds k."""
    return {
        p for p in expr.atoms(sympy.Pow) if p.exp.has(K) and p.base.is_number and p.base.is_positive
    }


def _one_ratio(product: sympy.Expr) -> sympy.Expr:
    """The product, with its factors like 2^(k/2) and (1/3)^k joined."""
    powers = _geometric(product).intersection(product.args)
    if len(powers) < 2:
        return product
    first, second = (sympy.Mul(*powers).xreplace({K: k}) for k in (0, 2))
    return first * (second / first) ** (K / 2) * sympy.Mul(*(set(product.args) - powers))


def _total(tails: Iterable[Tail]) -> Tail:
    tails = list(tails)
    start = max((tail.start for tail in tails), default=0)
    return Tail(sympy.Add(*(tail.formula for tail in tails)), start)


def _piecewise(expr: sympy.Expr, work: DerivationState) -> Tail:
    """A smooth function plus a piecewise polynomial, or powers of z on the two half-lines."""
    pieces = Splitter(line(), work).pieces(expr)
    if len(pieces) == 1:
        return _smooth(pieces[0][1])
    slabs = [(slab, formula) for (slab,), formula in pieces]
    shared = split_polynomial(_as_sum(pieces[0][1]))[1]
    polynomials = [_as_sum(formula) - shared for _, formula in slabs]
    if not all(map(is_polynomial, polynomials)):
        return _total(_half_line(slab, formula, work) for slab, formula in slabs)
    jumps: dict[sympy.Expr, sympy.Expr] = {}
    for ((slope,), low, high), polynomial in zip(dict(slabs), polynomials, strict=True):
        # A negative slope turns the interval round, which changes it by a polynomial and a sign.
        for end, side in ((low, 1), (high, -1)):
            if not end.is_infinite:
                jumps[end / slope] = (
                    jumps.get(end / slope, 0) + side * sympy.sign(slope) * polynomial
                )
    start = 1 + max(sympy.Poly(polynomial, Z).degree() for polynomial in polynomials)
    beyond = itertools.starmap(_beyond, jumps.items())
    return _total([Tail(sympy.S.Zero, int(max(start, 0))), _smooth(shared), *beyond])


def _beyond(point: sympy.Expr, polynomial: sympy.Expr) -> Tail:
    """p(z) 1{z > c}: its derivatives end in point masses, and δ(z − c) has φ(c) He_k(c)."""
    mass = Tail(normal_pdf(point) * He(K, point))
    tails = []
    for (order,), size in sympy.Poly(polynomial.xreplace({Z: Z + point}), Z).terms():
        jump = sympy.factor(size) * sympy.factorial(order)
        for sign in jump.atoms(sympy.sign):
            if (ratio := jump / (sign * sign.args[0])).is_polynomial():
                jump = ratio * abs(sign.args[0])
        tails.append(mass.integrated(order + 1).scaled(jump))
    return _total(tails)


def _half_line(slab: Slab, expr: sympy.Expr, work: DerivationState) -> Tail:
    """Σ a |z|^p on one side of 0. Each integral is a Mellin transform."""
    if (slab.low, slab.high) not in ((0, sympy.oo), (-sympy.oo, 0)):
        raise NoRuleError
    side = sympy.S(work.sign(slab.slopes[0]) * (1 if slab.low == 0 else -1))
    positive = sympy.Dummy(positive=True)
    tails = []
    for term in sympy.Add.make_args(sympy.expand(expr.xreplace({Z: side * positive}))):
        size, p = sympy.powsimp(term).as_coeff_exponent(positive)
        if size.has(positive):
            raise NoRuleError
        moment = sympy.gamma(p + 1) * 2 ** ((K - p) / 2 - 1) / sympy.gamma(1 + (p - K) / 2)
        tails.append(Tail(size * side**K * moment))
    return _total(tails)


def _smooth(expr: sympy.Expr) -> Tail:
    """A sum of terms z^m g(z), with g in one of the families of `_elementary`."""
    tails = []
    for term in filter(None, sympy.Add.make_args(_as_sum(expr))):
        size, factors = term.as_independent(Z, as_Add=False)
        power, others = sympy.S.Zero, []
        for factor in sympy.Mul.make_args(factors):
            base, exponent = factor.as_base_exp()
            if base == Z and exponent.is_Integer and exponent > 0:
                power += exponent
            elif factor != 1:
                others.append(factor)
        tail = _elementary(others)
        for _ in range(power):
            tail = tail.times_z()
            tail = Tail(sympy.expand_mul(tail.formula), tail.start)
        tails.append(tail.scaled(size))
    return _total(tails)


def _as_sum(expr: sympy.Expr) -> sympy.Expr:
    """Multiplied out, with at most one sine or cosine in a term, and no hyperbolic function."""
    expr = expr.rewrite([sympy.sinh, sympy.cosh], sympy.exp)
    expr = expr.replace(sympy.erfc, lambda x: 1 - sympy.erf(x))
    while True:
        heads = {part: sympy.Dummy() for part in expr.atoms(sympy.Function) if part.has(Z)}
        expanded = sympy.expand(expr.xreplace(heads), power_exp=False, log=False)
        expanded = expanded.xreplace({dummy: part for part, dummy in heads.items()})
        expr = TR8(expanded) if expanded.has(sympy.sin, sympy.cos) else expanded
        if expr == expanded:
            return expr


def _elementary(factors: list[sympy.Expr]) -> Tail:
    """The product of `factors`: 1, one erf, or exponentials with at most one wave."""
    if not factors:
        return Tail(sympy.S.Zero, 1)
    exponent, others = sympy.S.Zero, []
    for factor in factors:
        base, power = factor.as_base_exp()
        if base.is_positive and not base.has(Z):
            exponent += power * sympy.log(base)
        else:
            others.append(factor)
    match others:
        case []:
            return _exponential(*_coefficients(exponent, 2))
        case [sympy.sin() | sympy.cos() as wave]:
            return _wave(wave, *_coefficients(exponent, 2))
        case [sympy.erf() as erf] if exponent == 0:
            return _erf(*_coefficients(erf.args[0], 1))
    raise NoRuleError


def _coefficients(expr: sympy.Expr, degree: int) -> list[sympy.Expr]:
    """Those of a polynomial in z of at most this degree, from the constant on."""
    polynomial = expr.as_poly(Z)
    if polynomial is None or polynomial.degree() > degree:
        raise NoRuleError
    return [polynomial.nth(power) for power in range(degree + 1)]


def _exponential(constant: sympy.Expr, slope: sympy.Expr, curvature: sympy.Expr) -> Tail:
    """exp(c + βz + γz²), whose generating function is again a Gaussian."""
    if curvature == 0:
        return Tail(sympy.exp(constant + slope**2 / 2) * slope**K)
    precision = 1 - 2 * curvature
    mean = sympy.exp(sympy.factor(constant + slope**2 / (2 * precision))) / sympy.sqrt(precision)
    # Either root serves, since He_k has the parity of k; this one spares |s| and sign(s).
    root = sympy.sqrt(sympy.factor(-2 * curvature)).replace(sympy.Abs, lambda x: x)
    shift = slope / (root * sympy.sqrt(precision))
    return Tail(mean * (root / sympy.sqrt(precision)) ** K * He(K, shift))


def _wave(wave: sympy.Expr, constant: sympy.Expr, slope: sympy.Expr, curvature: sympy.Expr) -> Tail:
    """exp(c + βz + γz²) times the sine or cosine of b + sz: a complex exponential."""
    phase, frequency = _coefficients(wave.args[0], 1)
    if curvature != 0:
        whole = _exponential(constant + sympy.I * phase, slope + sympy.I * frequency, curvature)
        part = sympy.im if isinstance(wave, sympy.sin) else sympy.re
        return Tail(part(whole.formula, evaluate=False))
    if slope == 0:
        radius, angle = frequency, sympy.pi / 2
    else:
        radius, angle = sympy.sqrt(slope**2 + frequency**2), sympy.atan2(frequency, slope)
    size = sympy.exp(constant + (slope**2 - frequency**2) / 2)
    return Tail(size * radius**K * wave.func(phase + slope * frequency + K * angle))


def _erf(shift: sympy.Expr, scale: sympy.Expr) -> Tail:
    """erf(b + sz), whose derivative is a Gaussian."""
    bump = _exponential(-(shift**2), -2 * shift * scale, -(scale**2))
    return bump.scaled(2 * scale / sympy.sqrt(sympy.pi)).integrated()
