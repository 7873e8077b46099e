"""A formula close to one value of a parameter, with each node as its Taylor polynomial."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import sympy

from theorykit.definitions import puiseux, special_values
from theorykit.definitions.extrapolation import TooShallowError
from theorykit.definitions.slopes import (
    close_nodes,
    derivative,
    is_clearly_nonzero,
    moving_nodes,
    refuse_an_order,
)
from theorykit.definitions.special_values import NOT_FINITE
from theorykit.errors import (
    ConvergenceError,
    InputError,
    UnresolvedZeroError,
)
from theorykit.formulas.calculus import choose_branches
from theorykit.formulas.power_series import power_series
from theorykit.formulas.scaled_erf import erfcx
from theorykit.formulas.symbols import names_in, substitute
from theorykit.formulas.tails import limit_at_zero, series_at_zero
from theorykit.numerics.budget import DEFAULT_CALLS, within_budget
from theorykit.numerics.evaluate import evalf
from theorykit.numerics.nodes import NeedsValuesError, Node, with_nodes_hidden
from theorykit.numerics.quadrature.pieces import jump_arguments

# Extra terms of a node's Taylor polynomial, since dividing by a power of the offset loses some.
_SPARE_TERMS = 3
_REMAINDER = sympy.Symbol("remainder", real=True)
_ALMOST_ONE = sympy.Rational(9, 10)
_ORDINARY_BITS = 10
_WITH_CUTS = sympy.log, sympy.asin, sympy.acos, sympy.atan, sympy.asinh, sympy.acosh, sympy.atanh
_Found = TypeVar("_Found")


class LocalSeries(NamedTuple):
    """A series or a limit, with what it assumes of the other parameters.

    It must be derived again where one of `nonzero` is 0. If `is_generic`, that holds for any
    values, since a part without a closed form was only assumed to be smooth. `undefined` lists
    names with values at which the formula itself is 0/0, although the result is not.
    """

    expr: sympy.Expr
    nonzero: tuple[sympy.Expr, ...] = ()
    undefined: tuple[tuple[sympy.Symbol, sympy.Expr], ...] = ()
    is_generic: bool = False


class NoValueError(ConvergenceError):
    """The formula cannot be evaluated on this side of the point."""


class Approach(NamedTuple):
    """In `expr`, the parameter `name` is a small positive `offset` from `point`, on one `side`."""

    expr: sympy.Expr
    name: str
    point: sympy.Expr
    side: int
    offset: sympy.Symbol

    @property
    def has_puiseux_series(self) -> bool:
        return any(node.has_puiseux_series for node in moving_nodes(self.expr, self.name))

    def moved(self, expr: sympy.Expr) -> sympy.Expr:
        point, step = self.point, self.side * self.offset
        value = sympy.sign(point) / step if point.is_infinite else point + step
        return substitute(expr, {self.name: value})

    @property
    def can_be_sampled(self) -> bool:
        """Whether values near the point may decide what Taylor polynomials could not."""
        nodes = moving_nodes(self.expr, self.name)
        return bool(nodes) and all(node.can_be_extrapolated for node in nodes)

    def by_samples(
        self, closely: Callable[..., _Found], from_afar: Callable[..., _Found]
    ) -> _Found:
        """The result of a method of `puiseux`, or else of its counterpart in `extrapolation`.

        The first gives any digits, but is slow with integrals, and fails at a logarithm.
        """
        if others := sorted(set(names_in(self.expr)) - {self.name}):
            raise NeedsValuesError(
                f"The expansion in {self.name} about {self.point} depends on the value of "
                f"{others[0]}. Give it one first, with subs()."
            )
        formula = self.moved(self.expr)
        if not self.has_puiseux_series:
            try:
                return from_afar(formula, self.offset)
            except TooShallowError:
                self._require_values(formula, _ORDINARY_BITS)
                raise
        if any(node.is_costly() for node in moving_nodes(self.expr, self.name)):
            with contextlib.suppress(TooShallowError):
                return from_afar(formula, self.offset)
        try:
            self._require_values(formula, 16 + 2 * puiseux.constant_bits(formula))
            return closely(formula, self.offset)
        except ConvergenceError:
            with contextlib.suppress(ConvergenceError):
                return from_afar(formula, self.offset)
            raise

    def _require_values(self, formula: sympy.Expr, depth: int) -> None:
        try:
            evalf(formula.xreplace({self.offset: sympy.Rational(1, 2**depth)}), 2)
        except UnresolvedZeroError:
            raise
        except (ConvergenceError, InputError) as error:
            raise NoValueError(str(error)) from None

    def by_taylor(self, terms: int | None, *, is_generic: bool = False) -> LocalSeries:
        """The series, or the limit if `terms` is None, from each node's Taylor polynomial."""
        refuse_an_order(self.expr, self.name)
        if not is_generic and self._may_end_on_a_cut():
            raise NeedsValuesError("The side of a branch cut depends on the other parameters.")
        length = (terms or 1) + _SPARE_TERMS
        polynomials = {
            node: self._polynomial(node, length, is_generic)
            for node in moving_nodes(self.expr, self.name)
        }
        local, nodes = with_nodes_hidden(self.moved(self.expr.xreplace(polynomials)))
        what = f"{'series' if terms else 'limit'} in {self.name}"
        expand = _LocalExpansion(self.offset, terms, nodes)
        try:
            found = within_budget(lambda: expand.with_special_cases(local), calls=8 * DEFAULT_CALLS)
        except (NotImplementedError, ValueError, TypeError, sympy.PoleError):
            found = None
        if found is None or found.expr.has(sympy.Limit, sympy.Subs, sympy.Derivative):
            has_others = names_in(self.expr) != (self.name,)
            remedy = "Give the other parameters values" if has_others else "Simplify the formula"
            raise ConvergenceError(f"The {what} was not found. {remedy} first.")
        nonzero = [factor.xreplace(nodes) for factor in found.nonzero if not factor.has(_REMAINDER)]
        # An infinite result may come from a hidden coefficient that is really 0.
        is_doubtful = nodes and found.expr.has(sympy.oo, -sympy.oo, sympy.zoo)
        if (
            found.expr.has(_REMAINDER)
            or is_doubtful
            or (nodes and found.expr is sympy.nan)
            or not all(is_clearly_nonzero(factor) for factor in nonzero)
        ):
            raise ConvergenceError(
                f"The formula is too singular in {self.name} to be expanded here."
            )
        conditions = tuple(factor for factor in nonzero if factor.free_symbols)
        return LocalSeries(found.expr.xreplace(nodes), conditions, found.undefined, is_generic)

    def _may_end_on_a_cut(self) -> bool:
        """SymPy takes √(x + iyt) to √x, which is wrong if x and y turn out to be negative."""
        roots = (x.base for x in self.expr.atoms(sympy.Pow) if not x.exp.is_integer)
        calls = (x.args[0] for x in self.expr.atoms(*_WITH_CUTS))
        return any(x.has(sympy.I) and {self.name} < {*names_in(x)} for x in (*roots, *calls))

    def _polynomial(self, node: Node, length: int, is_generic: bool) -> sympy.Expr:
        name, point, offset = self.name, self.point, self.side * self.offset
        if point.is_infinite:
            if (polynomial := node.near_infinity(name, point, offset, length)) is None:
                raise ConvergenceError(
                    f"Without a closed form, nothing is known as {name} tends to {point}. "
                    "Evaluate at large values instead."
                )
            return polynomial + _REMAINDER * offset**length
        moved = self.moved(node)
        if (
            isinstance(moved, Node)
            and (quick := moved.taylor_polynomial(self.offset, length)) is not None
        ):
            return quick + _REMAINDER * offset**length
        try:
            term = node.smooth_beside(name, point, self.side)
        except NeedsValuesError:
            if not is_generic:
                raise
            term = node
        polynomial = sympy.S.Zero
        for power in range(length):
            value = close_nodes(substitute(term, {name: point}))
            if value.has(sympy.DiracDelta(0), sympy.nan, sympy.zoo):
                # All that is known of the rest is that it is smaller than the last term.
                return polynomial + _REMAINDER * abs(offset) ** (power - _ALMOST_ONE)
            polynomial += value * offset**power / sympy.factorial(power)
            term = derivative(term, name)
        return polynomial + _REMAINDER * offset**length


class _LocalExpansion(NamedTuple):
    """The series in `offset` of a formula with hidden `nodes`; without `terms`, its limit."""

    offset: sympy.Symbol
    terms: int | None
    nodes: dict[sympy.Expr, sympy.Expr]

    def with_special_cases(self, local: sympy.Expr) -> LocalSeries:
        """The general result, and another case wherever it would give a wrong value."""
        nonzero = special_values.leading_coefficients(local, self.offset)
        # SymPy cannot take the limit of exp(−b²/t) unless it is told that b is not 0.
        stand_ins = {
            name: sympy.Dummy(name.name, real=True, nonzero=True)
            for name in nonzero
            if name.is_Symbol
        }
        general = self._general(local.xreplace(stand_ins))
        general = general.xreplace({dummy: name for name, dummy in stand_ins.items()})
        cases, undefined = [], []
        for factor in nonzero:
            is_constant = not factor.xreplace(self.nodes).free_symbols
            if is_constant or factor.has(_REMAINDER) or special_values.divides_by(general, factor):
                continue
            zeros = None if factor.has(*self.nodes) else special_values.zeros_of(factor)
            if zeros is None:
                is_fixed_pole = special_values.divides_by(local, factor)
                if not is_fixed_pole and (self.terms or not self._is_continuous(local)):
                    cases.append((sympy.nan, sympy.Eq(factor, 0)))
                continue
            for name, value in zeros:
                claimed, there = (x.xreplace({name: value}) for x in (general, local))
                if claimed.has(sympy.nan, sympy.zoo):
                    continue
                if there.has(sympy.nan, sympy.zoo):
                    undefined.append((name, value))
                    continue
                # A node's Taylor polynomial was derived for general values.
                is_node_moved = any(node.has(name) for node in self.nodes.values())
                special = sympy.nan if is_node_moved else self.with_special_cases(there).expr
                if special.has(sympy.AccumBounds, sympy.zoo, _REMAINDER):
                    special = sympy.nan
                if special != claimed and sympy.expand(special - claimed) != 0:
                    cases.append((special, sympy.Eq(name, value)))
        return LocalSeries(
            sympy.Piecewise(*cases, (general, True)), tuple(nonzero), tuple(undefined)
        )

    def _is_continuous(self, local: sympy.Expr) -> bool:
        """Whether the limit is a plain substitution, for all values at which that has a value."""
        arguments = (x for x in jump_arguments(local) if x.has(self.offset))
        return next(arguments, None) is None

    def _general(self, local: sympy.Expr) -> sympy.Expr:
        """The expansion for general parameters. Branches are chosen first, as SymPy may err."""
        local = local.replace(sympy.sinc, lambda x: sympy.sin(x) / x)  # SymPy fails on its own.
        # SymPy cannot see that acot(x) and atan(1/x) cancel.
        local = local.replace(sympy.acot, lambda x: sympy.atan(1 / x))
        local = local.replace(erfcx, self._without_erfcx)
        local = local.replace(
            lambda f: isinstance(f, sympy.floor | sympy.ceiling), self._on_its_step
        )
        branches = sympy.piecewise_fold(choose_branches(local, self._sign_near_zero))
        if isinstance(branches, sympy.Piecewise):
            return sympy.Piecewise(*((self._expand(x), holds) for x, holds in branches.args))
        return self._expand(branches)

    def _without_erfcx(self, x: sympy.Expr) -> sympy.Expr:
        """In functions that SymPy knows; towards +oo, as enough terms of its asymptotic series."""
        if sympy.limit(x, self.offset, 0) is not sympy.oo:
            return sympy.exp(x**2) * sympy.erfc(x)
        count = (self.terms or 1) + 2 * _SPARE_TERMS
        terms = (sympy.rf(sympy.S.Half, k) * (-1) ** k / x ** (2 * k + 1) for k in range(count))
        return sympy.Add(*terms) / sympy.sqrt(sympy.pi) + _REMAINDER / x ** (2 * count + 1)

    def _on_its_step(self, staircase: sympy.Expr) -> sympy.Expr:
        """A floor or ceiling is constant for a small offset, if its argument has a limit."""
        if not staircase.has(self.offset):
            return staircase
        end = sympy.limit(staircase.args[0], self.offset, 0)
        if end.has(*NOT_FINITE, sympy.Limit):
            return staircase
        if end.is_integer:
            end += sympy.sign(self._sign_near_zero(staircase.args[0] - end) or 0) / 2
        return staircase.func(end)

    def _sign_near_zero(self, gap: sympy.Expr) -> sympy.Expr | None:
        if not gap.has(self.offset):
            return None
        sign = sympy.limit(gap, self.offset, 0)
        sign = gap.leadterm(self.offset)[0] if sign == 0 else sign
        if sign.has(self.offset, sympy.AccumBounds, sympy.nan, sympy.zoo):
            raise NotImplementedError
        return sign

    def _expand(self, branch: sympy.Expr) -> sympy.Expr:
        # SymPy's own series is neater, but far too slow among many unknown constants.
        is_quick = self.nodes or branch.has(_REMAINDER)
        found = power_series(branch, self.offset, self.terms or 1) if is_quick else None
        if self.terms:
            return series_at_zero(branch, self.offset, self.terms) if found is None else found
        if found is None or found.has(self.offset):
            return limit_at_zero(branch, self.offset)
        return found
