"""The first Hermite coefficient that is not 0: of a link, or of any transformation of it."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import sympy

from theorykit.errors import ConvergenceError, TheoryError, UnresolvedZeroError
from theorykit.formulas.symbols import Z
from theorykit.gaussian.hermite.expansion import Expansion, expansion_of
from theorykit.gaussian.hermite.parity import polynomial_part
from theorykit.gaussian.hermite.polynomials import line
from theorykit.means.rules.derivation_state import DerivationState, NoRuleError, OverBudgetError
from theorykit.means.rules.regions import Splitter, indicator
from theorykit.numerics.budget import within_budget
from theorykit.numerics.evaluate import approximate, evalf, has_nodes
from theorykit.numerics.precision import context
from theorykit.reading.catalogue import monic_hermite

MOST_UNPROVED = 3
_HIGHEST_SEARCHED = 200
_HIGHEST_GENERATIVE = 8
_SCREENING_BITS = (64, 224)
# Values of parameters at which nothing special is likely to happen.
_PROBES = [sympy.Rational(n, 97) for n in (71, 131, -59, 43, -173, 293, -89, 911, -1013)]


@dataclass(frozen=True)
class LeadingDegree:
    """An exponent, which holds wherever the moment of `function` at `degree` is not 0.

    `unproved` has the lower degrees whose coefficients could not be told from 0.
    """

    degree: int
    function: sympy.Expr
    unproved: tuple[int, ...] = ()

    @property
    def witness(self) -> sympy.Expr:
        return expansion_of(self.function).moment(self.degree)


def information_leading(link: sympy.Expr) -> LeadingDegree | None:
    """The information exponent for generic parameters, or None for a constant."""
    expansion = expansion_of(link)
    expansion.require_square_integrable()
    unproved: list[int] = []
    for k in range(1, expansion.stop or _HIGHEST_SEARCHED):
        is_zero = _is_zero(expansion, k)
        if is_zero is False:
            return LeadingDegree(k, link, tuple(unproved))
        unproved += [k] if is_zero is None else []
        if len(unproved) > MOST_UNPROVED:
            break
    if expansion.stop and not unproved:
        return None
    raise ConvergenceError(
        f"No Hermite coefficient of {link} from degree 1 to {k} can be told from 0. "
        "It may be a constant in disguise: simplify it."
    )


def _is_zero(expansion: Expansion, k: int) -> bool | None:
    """True if c_k is proved to be 0, False if it is seen not to be, and else None."""
    moment = expansion.moment(k)
    if moment == 0:
        return True
    if not expansion.parameters or not moment.free_symbols:
        try:
            expansion.refuse_hidden_zero(k)
            return not evalf(moment, 2)
        except UnresolvedZeroError:
            return None
    for values in probes(moment):
        with contextlib.suppress(TheoryError):
            if evalf(moment.xreplace(values), 2):
                return False
    return expansion.is_proved_zero(k) or None


def probes(expr: sympy.Expr) -> Iterator[dict[sympy.Symbol, sympy.Expr]]:
    names = list(sympy.ordered(expr.free_symbols))
    for shift in range(len(_PROBES)):
        values = itertools.islice(itertools.cycle(_PROBES), shift, None)
        yield {name: _admissible(x, name) for name, x in zip(names, values, strict=False)}


def _admissible(value: sympy.Rational, name: sympy.Symbol) -> sympy.Expr:
    value = abs(value) if name.is_positive else value
    return sympy.ceiling(value) if name.is_integer else value


def generative_leading(link: sympy.Expr) -> LeadingDegree | None:
    """The generative exponent for generic parameters, or None for a constant."""
    if expansion_of(link).stop:
        return _of_polynomial(link)
    if (levels := _level_sets(link)) is not None:
        found = [leading for level in levels if (leading := information_leading(level))]
        return min(found, key=lambda leading: (leading.degree, leading.unproved), default=None)
    for k in range(1, _HIGHEST_GENERATIVE + 1):
        if not _is_out_of_reach(link, k):
            return _reached(link, k)
    return _reached(link, _HIGHEST_GENERATIVE + 1)


def _of_polynomial(link: sympy.Expr) -> LeadingDegree | None:
    """Take the transformation 1{|p| > y} for a large y.

    That set is two tails, z < a and z > b, which a sign tells apart if the degree is odd. Else
    E[z; tails] = φ(b) − φ(a), which is 0 for all large y only if p is even; and then
    E[He_2; tails] = 2 b φ(b) is not.
    """
    expansion = expansion_of(link)
    for exponent in (1, 2):
        degrees = range(exponent, int(expansion.degree) + 1, 2)
        verdicts = {k: _is_zero(expansion, k) for k in degrees}
        if present := [k for k in degrees if verdicts[k] is False]:
            # Its jumps are among the zeros of any one coefficient of this parity.
            return LeadingDegree(exponent, expansion.moment(present[-1]) * Z**exponent)
        if None in verdicts.values():
            raise _undecided(link, exponent)
    return None


def _level_sets(link: sympy.Expr) -> list[sympy.Expr] | None:
    """The indicators of {f = y}, if f takes finitely many values: they span every T(f)."""
    if link.free_symbols != {Z}:
        return None
    try:
        pieces = Splitter(line(), DerivationState()).pieces(link)
    except (NoRuleError, OverBudgetError):
        return None
    if any(formula.has(Z) for _, formula in pieces):
        return None
    levels: list[sympy.Expr] = []
    for _, value in pieces:
        if all(evalf(value - level, 2) for level in levels):
            levels.append(value)
    return [
        sympy.Add(*(indicator(r, line()) for r, value in pieces if not evalf(value - level, 2)))
        for level in levels
    ]


def _is_out_of_reach(link: sympy.Expr, k: int) -> bool:
    """Whether E[T(f) He_k] = 0 for every T.

    It is for odd k if f is even. It is too if f is a function of u = He_{k-1} φ: then the mean
    is −∫ T(f) du, along a path that starts and ends at u = 0. For an even f and an even k the
    half-line z > 0 is such a path.
    """
    is_even = polynomial_part(link, 1) == 0
    if k % 2 and is_even:
        return True
    gaussian = sympy.Dummy(real=True) / monic_hermite(k - 1, Z)

    def in_terms_of_u(exponent: sympy.Expr) -> sympy.Expr:
        power = -2 * sympy.expand(exponent).coeff(Z, 2)
        return gaussian**power * sympy.exp(sympy.expand(exponent + power * Z**2 / 2))

    rewritten = link.replace(sympy.exp, in_terms_of_u)
    if rewritten == link:
        return False
    z = sympy.Dummy(positive=True) if is_even else Z
    simpler = within_budget(lambda: sympy.factor(rewritten.xreplace({Z: z}), deep=True))
    return simpler is not None and not simpler.has(z)


def _reached(link: sympy.Expr, k: int) -> LeadingDegree:
    """Degree k, if one of a few transformations has a coefficient there."""
    bounded = sympy.atan(link + 1)
    for transformed in (link, link**2, link**3, bounded):
        expansion = expansion_of(transformed)
        with contextlib.suppress(TheoryError):
            expansion.require_square_integrable()
            if _shows_itself(expansion, k):
                return LeadingDegree(k, transformed)
    raise _undecided(link, k)


def _shows_itself(expansion: Expansion, k: int) -> bool:
    """Whether c_k is seen not to be 0. Most integrals here are 0, so they get few bits."""
    moment = expansion.moment(k)
    if moment.free_symbols or not has_nodes(moment):
        return _is_zero(expansion, k) is False
    approximations = (approximate(moment, context(bits)) for bits in _SCREENING_BITS)
    return any(abs(value) > 16 * error for value, error in approximations)


def _undecided(link: sympy.Expr, k: int) -> ConvergenceError:
    return ConvergenceError(
        f"The generative exponent of {link} is at least {k}. No transformation that was tried "
        f"reaches {k}, and it was not proved that none does. The information exponent of any "
        "transformation is an upper bound."
    )
