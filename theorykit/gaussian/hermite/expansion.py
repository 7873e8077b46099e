"""What is known of the orthonormal coefficients c_k of one function, exactly and as digits."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import sympy

from theorykit.caching import cached
from theorykit.display.steps import Step
from theorykit.errors import ConvergenceError, DivergenceError, UnresolvedZeroError
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.symbols import Z
from theorykit.gaussian.hermite.conventions import ORTHONORMAL, Convention
from theorykit.gaussian.hermite.general_term import (
    Tail,
    poles,
    shortened,
    tail_of,
    with_joined_powers,
)
from theorykit.gaussian.hermite.numerical import Moment, SharedPass, has_no_central_difference
from theorykit.gaussian.hermite.parity import polynomial_part
from theorykit.gaussian.hermite.polynomials import (
    He,
    K,
    hidden_nodes,
    polynomial_moments,
    split_polynomial,
)
from theorykit.means import integration
from theorykit.means.definition import GaussianMean
from theorykit.means.mean import Expectation, mean
from theorykit.numerics.evaluate import (
    approximate,
    evalf,
    has_nodes,
    is_proved_zero,
    missing_values,
)
from theorykit.numerics.precision import FLOAT_DIGITS, Approximation
from theorykit.reading.catalogue import monic_hermite

# Past this degree f He_k is too long to hand to the rules for a single mean.
_HIGHEST_SINGLE = 32
_STANDARD = sympy.ImmutableMatrix([[1]])


@cached(256)
def expansion_of(expr: sympy.Expr) -> Expansion:
    """The expansion of a function of z, which keeps what it has worked out."""
    return Expansion(expr)


@dataclass(frozen=True)
class Expansion:
    """f as a polynomial plus a `rest`. A moment is E[f He_k] = √k! c_k."""

    expr: sympy.Expr

    @functools.cached_property
    def _parts(self) -> tuple[dict[int, sympy.Expr], sympy.Expr]:
        polynomial, rest = split_polynomial(self.expr)
        return polynomial_moments(polynomial), rest

    @property
    def _polynomial(self) -> dict[int, sympy.Expr]:
        return self._parts[0]

    @functools.cached_property
    def parameters(self) -> tuple[str, ...]:
        return GaussianMean(self.expr).parameters()

    @property
    def rest(self) -> sympy.Expr:
        return self._parts[1]

    @functools.cached_property
    def _by_parity(self) -> list[dict[int, sympy.Expr] | None]:
        """The even and the odd moments of the rest, where they are those of a polynomial."""
        parts = (polynomial_part(self.rest, parity) for parity in (0, 1))
        return [None if part is None else polynomial_moments(part) for part in parts]

    @functools.cached_property
    def _tail(self) -> Tail | None:
        return tail_of(self.rest)

    def require_square_integrable(self) -> None:
        integration.require_finite(self.rest, (Z,), _STANDARD)
        try:
            integration.require_finite(self.rest**2, (Z,), _STANDARD)
        except DivergenceError as error:
            raise DivergenceError(
                f"{self.expr} has no Hermite series, since its square has no mean. {error} "
                "A single moment may still exist: try tk.expect."
            ) from None

    @property
    def diverges(self) -> bool:
        """Whether the mean is infinite for all parameters. The general term may show it first."""
        formula = self._tail.formula if self._tail else sympy.S.Zero
        is_finite = integration.has_finite_mean(self.rest, (Z,), _STANDARD)
        return is_finite is False or formula.has(sympy.zoo, sympy.nan)

    def _is_by_rule(self, k: int) -> bool:
        """Whether the moment comes without quadrature."""
        return self._by_parity[k % 2] is not None or self._tail is not None

    def _moment_of_rest(self, k: int) -> sympy.Expr:
        if (moments := self._by_parity[k % 2]) is not None:
            return moments.get(k, sympy.S.Zero)
        is_short, tail = k <= _HIGHEST_SINGLE, self._tail
        # With parameters, the rules for one mean write it more briefly than the general term does.
        if tail and k >= tail.start and not self.parameters:
            return tail.at(k)
        if tail and k >= tail.start and not is_short:
            cases = [(e.moment(k), where) for where, e in _at_poles(self.rest, tail)]
            return self._where_finite(sympy.Piecewise(*cases, (tail.at(k), True)))
        if is_short or tail or self.parameters:
            return mean(self.rest * monic_hermite(k, Z))
        return Moment(self.rest, k)

    def moment(self, k: int) -> sympy.Expr:
        total = self._moment_of_rest(k) + self._polynomial.get(k, 0)
        # The two cancel where a function was centred or projected, which digits cannot show.
        may_cancel = k in self._polynomial and has_nodes(total)
        is_zero = may_cancel and sympy.expand(total.xreplace(hidden_nodes(total))) == 0
        return sympy.S.Zero if is_zero else total

    def coefficient(self, k: int) -> sympy.Expr:
        moment = self.moment(k)
        return moment if moment == 0 else moment / sympy.sqrt(math.factorial(k))

    def vanishes(self, k: int) -> bool:
        """Whether c_k is 0 by parity or by the general term."""
        return self._is_by_rule(k) and self.moment(k) == 0

    def is_proved_zero(self, k: int) -> bool:
        """Whether c_k is 0 for all values of the parameters, as far as algebra shows."""
        moment = self.moment(k)
        return moment == 0 or (moment.is_nonzero is None and is_proved_zero(moment))

    def refuse_hidden_zero(self, k: int) -> None:
        """Raise at once if c_k seems to be 0 by an identity that algebra does not find."""
        if self.parameters or k in self._polynomial or self._is_by_rule(k):
            return
        if (
            has_no_central_difference(self.rest, k)
            and not integration.breakpoints(self.rest, Z)
            and self._shared_pass([k]).looks_like_zero(k, FLOAT_DIGITS)
            and has_nodes(self.moment(k))
            and not self.is_proved_zero(k)
        ):
            raise UnresolvedZeroError(
                f"The coefficient of degree {k} cannot be told from 0: the "
                f"{('even', 'odd')[k % 2]} part of {self.expr} seems to be a polynomial, but that "
                "was not proved. Simplify the formula."
            )

    def steps(self, k: int) -> tuple[Step, ...]:
        moment, integrand = self.moment(k), self.expr * sympy.Symbol(f"He{k}")
        if self.rest == 0:
            reason = "a polynomial, written in the He_k"
        elif self._by_parity[k % 2] is not None:
            reason = f"only the {('even', 'odd')[k % 2]} part counts, and it is a polynomial"
        elif self._tail and k >= self._tail.start:
            reason = "the general term, from Stein's lemma and the generating function"
        elif k <= _HIGHEST_SINGLE:
            return GaussianMean(self.expr * monic_hermite(k, Z)).steps()
        else:
            reason = "integrated numerically"
        return (Step(reason, Expectation(integrand, (Z,)), moment),)

    @functools.cached_property
    def stop(self) -> int | None:
        """A degree from which on every coefficient is 0 by rule, if there is one."""
        even, odd = self._by_parity
        if even is not None and odd is not None:
            return 1 + max([0, *self._polynomial, *even, *odd])
        if self._tail and self._tail.formula == 0:
            return 1 + max([self._tail.start, *self._polynomial])
        return None

    @functools.cached_property
    def degree(self) -> int | float:
        if self.stop is not None:
            return next((k for k in reversed(range(self.stop)) if not self.is_proved_zero(k)), 0)
        if self.parameters:
            return math.inf
        # The formula may hide an identity, so a coefficient of high degree has to show itself.
        for k in (_HIGHEST_SINGLE + 1, _HIGHEST_SINGLE + 2):
            with contextlib.suppress(UnresolvedZeroError):
                if expansion_of(self.rest).digits([k], 1)[0]:
                    return math.inf
        raise ConvergenceError(
            f"{self.expr} seems to be a polynomial, but that was not proved. Write it as one."
        )

    def general_term(self, scale: sympy.Expr) -> sympy.Expr | None:
        """The moment over `scale`, as a formula in K."""
        if self._tail is None:
            return None
        tail = Tail(shortened(self._tail.formula), self._tail.start)
        specials = ((e.general_term(scale), where) for where, e in _at_poles(self.expr, tail))
        cases = [(special, where) for special, where in specials if special is not None]
        for k in sorted({*range(tail.start), *self._polynomial}):
            if not _is_plainly_equal(tail, k, self.moment(k)):
                cases.append((self.moment(k) / scale.subs(K, k), sympy.Eq(K, k)))
        return self._where_finite(
            sympy.Piecewise(*cases, (with_joined_powers(tail.formula / scale), True))
        )

    def _where_finite(self, formula: sympy.Expr) -> sympy.Expr:
        """`formula`, and NaN at the values of the parameters for which there is no mean."""
        if integration.has_finite_mean(self.rest, (Z,), _STANDARD):
            return formula
        whole, infinite, earlier = sympy.piecewise_fold(mean(self.rest)), sympy.false, sympy.false
        for piece, condition in whole.args if whole.is_Piecewise else ():
            if piece.has(sympy.oo, -sympy.oo, sympy.nan):
                infinite |= condition & ~earlier
            earlier |= condition
        return sympy.Piecewise((formula, ~infinite), (sympy.nan, True))

    def digits(
        self, degrees: Sequence[int], digits: int, convention: Convention = ORTHONORMAL
    ) -> list[sympy.Float]:
        """The coefficients of these rising degrees, each to `digits` significant digits."""
        if self.parameters:
            raise missing_values(self.parameters)
        shared = self._shared_pass(degrees)

        def rounded(k: int) -> sympy.Float:
            norm = convention.squared_norm(k)
            is_tiny = not self._is_by_rule(k) and shared.looks_like_zero(k, digits)
            if is_tiny:
                self.refuse_hidden_zero(k)
            if self._is_by_rule(k) or (is_tiny and k <= _HIGHEST_SINGLE):
                return _over_root(self.moment(k), norm * math.factorial(k), digits)
            return shared.rounded(k, norm, digits)

        # The last are the smallest as a rule, so the precision that they need serves the others.
        return [rounded(k) for k in reversed(degrees)][::-1]

    def approximations(self, count: int, ctx: Context) -> list[Approximation]:
        shared = self._shared_pass(range(count))
        return [
            approximate(_unevaluated(self.moment(k), math.factorial(k)), ctx)
            if self._is_by_rule(k) or self._is_projected_out(k)
            else shared.approx(k, ctx)
            for k in reversed(range(count))
        ][::-1]

    def _is_projected_out(self, k: int) -> bool:
        return k in self._polynomial and has_nodes(self._polynomial[k]) and self.moment(k) == 0

    def _shared_pass(self, degrees: Sequence[int]) -> SharedPass:
        return SharedPass(
            self.rest, self._polynomial, [k for k in degrees if not self._is_by_rule(k)]
        )


def _at_poles(expr: sympy.Expr, tail: Tail) -> Iterator[tuple[sympy.Basic, Expansion]]:
    """The special cases in which `tail` divides by 0, as at a slope of 0, where no kink is left."""
    for name, value in poles(tail.formula):
        special = expr.xreplace({name: value})
        is_defined = not special.has(sympy.nan, sympy.zoo)
        if is_defined and not expansion_of(special).diverges:
            yield sympy.Eq(name, value), expansion_of(special)


def _is_plainly_equal(tail: Tail, k: int, moment: sympy.Expr) -> bool:
    value = tail.at(k)
    is_safe = k >= tail.start or not (value.free_symbols or value.has(He))
    return is_safe and sympy.expand(value - moment) == 0


def _unevaluated(moment: sympy.Expr, square: int) -> sympy.Expr:
    """moment/√square. SymPy would try to factor the square, which is slow."""
    return sympy.Mul(moment, sympy.Pow(square, -sympy.S.Half, evaluate=False), evaluate=False)


def _over_root(moment: sympy.Expr, square: int, digits: int) -> sympy.Float:
    value = moment if moment == 0 else evalf(_unevaluated(moment, square), digits)
    return sympy.S.Zero if value.is_zero else value


def coefficient_approximations(expr: sympy.Expr, count: int, ctx: Context) -> list[Approximation]:
    """c_0 … c_{count−1} of a function of z, to about the precision of `ctx` in absolute terms."""
    return [
        Approximation(*map(ctx.convert, approx))
        for approx in expansion_of(expr).approximations(count, ctx)
    ]
