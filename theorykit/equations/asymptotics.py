"""Which solution of a system decays like 1/z, and its series at large z.

With w = 1/z and each unknown written as y·w**k, the lowest power of w in each equation gives an
equation for the coefficients y. A simple root with no y equal to 0 starts exactly one branch.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import sympy

from theorykit.caching import cached
from theorykit.display.console import printable
from theorykit.equations.laurent import W, laurent, vanishes
from theorykit.errors import ConvergenceError, InputError
from theorykit.formulas.power_series import NoExpansionError
from theorykit.numerics.budget import DEFAULT_CALLS, within_budget

_OTHER_DECAYS = (0, -1, 2)
_MOST_GUESSES = 300
_TERMS_TRIED = (1, 2, 4)
_ADVICE = "Choose a solution with start=."


@dataclass(frozen=True)
class Asymptote:
    """The branch on which unknown i is about coefficients[i]/z**decays[i].

    `residuals` are the equations, combined if need be so that their leading terms are independent.
    """

    residuals: tuple[sympy.Expr, ...]
    unknowns: tuple[sympy.Symbol, ...]
    z: sympy.Symbol
    decays: tuple[int, ...]
    coefficients: tuple[sympy.Expr, ...]

    def leading_terms(self) -> list[sympy.Expr]:
        return [c / self.z**k for c, k in zip(self.coefficients, self.decays, strict=True)]

    @printable
    def __str__(self) -> str:
        terms = zip(self.unknowns, self.leading_terms(), strict=True)
        return ", ".join(f"{unknown} ~ {term}" for unknown, term in terms)

    def in_w(self, expr: sympy.Expr, coefficients: Sequence[sympy.Expr]) -> sympy.Expr:
        scaled = (y * W**k for y, k in zip(coefficients, self.decays, strict=True))
        return expr.xreplace({self.z: 1 / W, **dict(zip(self.unknowns, scaled, strict=True))})

    def series(self, terms: int) -> list[sympy.Expr]:
        """This many terms of each unknown, in W = 1/z."""
        result = within_budget(lambda: self._series(terms), calls=10 * DEFAULT_CALLS)
        if result is None:
            raise ConvergenceError("The series is too long to derive. Ask for fewer terms.")
        return result

    def _series(self, terms: int) -> list[sympy.Expr]:
        y = sympy.symbols(f"y:{len(self.unknowns)}", cls=sympy.Dummy)
        orders, forms = zip(*(_leading(self.in_w(r, y)) for r in self.residuals), strict=True)
        at_start = dict(zip(y, self.coefficients, strict=True))
        inverse = sympy.Matrix(forms).jacobian(y).xreplace(at_start).applyfunc(sympy.cancel).inv()
        sums = sympy.Matrix(self.coefficients)
        for power in range(1, terms):
            misses = [
                _coefficient(self.in_w(residual, sums), order + power, power)
                for residual, order in zip(self.residuals, orders, strict=True)
            ]
            sums -= (inverse * sympy.Matrix(misses)).applyfunc(sympy.cancel) * W**power
        return [total * W**k for total, k in zip(sums, self.decays, strict=True)]


@cached(128)
def decaying_branch(
    residuals: tuple[sympy.Expr, ...], unknowns: tuple[sympy.Symbol, ...], z: sympy.Symbol
) -> Asymptote:
    """The one branch on which the most unknowns decay like 1/z, or an InputError."""
    found = within_budget(lambda: _best_branches(residuals, unknowns, z), calls=5 * DEFAULT_CALLS)
    if not found:
        powers = (x for x in sympy.Tuple(*residuals).atoms(sympy.Pow) if x.base.has(z, *unknowns))
        names = sorted(s.name for x in powers for s in x.exp.free_symbols - {z, *unknowns})
        other = f" Or give solve() a whole value for the exponent {names[0]}." if names else ""
        raise InputError(
            f"No solution was found that decays like 1/{z} at large {z}. {_ADVICE}{other}"
        )
    if len(found) > 1:
        branches = "; ".join(str(branch) for branch in found[:4])
        raise InputError(f"The branch is ambiguous: at large {z} there are {branches}. {_ADVICE}")
    return found[0]


def _best_branches(
    residuals: tuple[sympy.Expr, ...], unknowns: tuple[sympy.Symbol, ...], z: sympy.Symbol
) -> list[Asymptote]:
    y = sympy.symbols(f"y:{len(unknowns)}", cls=sympy.Dummy)
    for others in range(len(unknowns) + 1):
        guesses = list(itertools.islice(_decays(len(unknowns), others), _MOST_GUESSES + 1))
        if len(guesses) > _MOST_GUESSES:
            break
        ansatzes = (Asymptote(residuals, unknowns, z, decays, y) for decays in guesses)
        if found := [branch for ansatz in ansatzes for branch in _branches(ansatz)]:
            return found
    return []


def _decays(count: int, others: int) -> Iterator[tuple[int, ...]]:
    """The ways in which just `others` of the unknowns do not decay like 1/z."""
    for positions in itertools.combinations(range(count), others):
        for powers in itertools.product(_OTHER_DECAYS, repeat=others):
            chosen = dict(zip(positions, powers, strict=True))
            yield tuple(chosen.get(position, 1) for position in range(count))


def _branches(ansatz: Asymptote) -> list[Asymptote]:
    """The branches of the form of `ansatz`, whose coefficients are symbols."""
    y = ansatz.coefficients
    try:
        residuals, forms = _independent(ansatz)
        factors = [_without_monomials(form, y) for form in forms]
        if not all(factor.has(*y) for factor in factors):
            return []
        roots = sympy.solve(factors, y, dict=True, simplify=False, check=False)
    except (NoExpansionError, NotImplementedError, sympy.PolynomialError):
        return []
    branches = []
    for root in roots:
        values = tuple(sympy.cancel(root.get(symbol, symbol)) for symbol in y)
        is_pole = any(form.xreplace(root).has(sympy.nan, sympy.zoo) for form in forms)
        if is_pole or any(value == 0 or value.is_real is False for value in values):
            continue
        branch = Asymptote(residuals, ansatz.unknowns, ansatz.z, ansatz.decays, values)
        jacobian = sympy.Matrix(forms).jacobian(y).xreplace(root)
        if any(value.has(*y) for value in values) or vanishes(jacobian.det(method="berkowitz")):
            shown = str(branch).replace("_y", "c")
            raise InputError(f"The branch is ambiguous: several solutions have {shown}. {_ADVICE}")
        branches.append(branch)
    return branches


def _independent(ansatz: Asymptote) -> tuple[tuple[sympy.Expr, ...], list[sympy.Expr]]:
    """Equations whose leading forms share no factor, and these forms."""
    residuals, y, z = list(ansatz.residuals), ansatz.coefficients, ansatz.z
    back = {c: x * z**k for c, x, k in zip(y, ansatz.unknowns, ansatz.decays, strict=True)}
    for _ in range(2 * len(residuals)):
        orders, forms = zip(*(_leading(ansatz.in_w(r, y)) for r in residuals), strict=True)
        factors = [_without_monomials(form, y) for form in forms]
        pairs = itertools.permutations(range(len(forms)), 2)
        shared = [(i, j) for i, j in pairs if sympy.gcd(factors[i], factors[j]).has(*y)]
        if not shared:
            break
        # Dividing by the simpler form brings in the fewest false poles.
        i, j = min(shared, key=lambda pair: sympy.count_ops(factors[pair[0]]))
        ratio = sympy.cancel(forms[j] / forms[i]).xreplace(back) * z ** (orders[i] - orders[j])
        residuals[j] = sympy.expand(residuals[j] - ratio * residuals[i])
    return tuple(residuals), list(forms)


def _without_monomials(form: sympy.Expr, y: Sequence[sympy.Symbol]) -> sympy.Expr:
    """The numerator of `form`, without the factors that vanish only where some y does."""
    numerator = sympy.factor_terms(sympy.expand(sympy.together(form).as_numer_denom()[0]))
    factors = sympy.Mul.make_args(numerator)
    return sympy.Mul(*(f for f in factors if f.has(*y) and f.as_base_exp()[0] not in y))


def _leading(expr: sympy.Expr) -> tuple[int, sympy.Expr]:
    for terms in _TERMS_TRIED:
        try:
            order, coefficients = laurent(expr, terms).without_leading_zeros(vanishes)
        except NoExpansionError:
            continue
        return order, coefficients[0]
    raise NoExpansionError


def _coefficient(expr: sympy.Expr, power: int, past_leading: int) -> sympy.Expr:
    for spare in _TERMS_TRIED:
        try:
            return laurent(expr, past_leading + spare).coefficient(power)
        except NoExpansionError:
            continue
    raise ConvergenceError("The solution has no series in powers of 1/z to this order.")
