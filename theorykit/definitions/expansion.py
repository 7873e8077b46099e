"""Series and limits of formulas that may hold nodes."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import sympy
from sympy.printing.printer import Printer

from theorykit.definitions import extrapolation, puiseux
from theorykit.definitions.approach import Approach, LocalSeries, NoValueError
from theorykit.definitions.slopes import (
    is_clearly_nonzero,
    moving_nodes,
    stay_clear_of_zero,
)
from theorykit.definitions.special_values import NOT_FINITE
from theorykit.errors import (
    ConvergenceError,
    DivergenceError,
    TheoryError,
)
from theorykit.formulas.calculus import choose_branches, pointwise_derivative
from theorykit.formulas.number_types import Array, Context
from theorykit.formulas.symbols import names_in, substitute
from theorykit.numerics.checked_form import CheckedForm, redo
from theorykit.numerics.evaluate import approximate, evalf, has_nodes, is_proved_zero
from theorykit.numerics.nodes import NeedsValuesError, Node, outermost_nodes, with_nodes_hidden
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.quadrature.pieces import all_critical_arguments
from theorykit.reading.numbers import exact

# Two one-sided limits without closed forms count as one if they share this many digits.
_COMPARED_DIGITS = 25
_ARRAY_DIGITS = 12
_T = TypeVar("_T")
_ROOT = sympy.Symbol("#root", positive=True)
_FLOAT_STEPS, _SETTLED, _PLAIN_BITS = (1e-4, 1e-6), 1e-11, 12


def are_equal(first: sympy.Expr, second: sympy.Expr) -> bool:
    if first == second or is_proved_zero(first - second):
        return True
    if (gap := first - second).free_symbols or gap.has(*NOT_FINITE) or not has_nodes(gap):
        return False
    value, error = approximate(gap, context(4 * _COMPARED_DIGITS))
    return bool(abs(value) <= 4 * error < 10.0**-_COMPARED_DIGITS * abs(evalf(first, 2)))


def sides_of(expr: sympy.Expr, name: str, point: sympy.Expr, direction: str) -> list[int]:
    is_positive = any(s.name == name and s.is_positive for s in expr.free_symbols)
    if point.is_infinite or (is_positive and point == 0):
        return [1]
    return [1 if side == "+" else -1 for side in direction]


def on_each_side(expand: Callable[[int], _T], sides: list[int]) -> list[_T]:
    """`expand` on each side, skipping one where the formula has no value, as inside a spectrum."""
    found, failures = [], []
    for side in sides:
        try:
            found.append(expand(side))
        except NoValueError as error:
            failures.append(error)
    if not found:
        raise ConvergenceError(str(failures[0]))
    return found


def smooth_beside(expr: sympy.Expr, name: str, point: sympy.Expr, side: int) -> sympy.Expr:
    """`Node.smooth_beside` for an expression, whose kinks and jumps at the point are decided."""
    nodes = {node: node.smooth_beside(name, point, side) for node in moving_nodes(expr, name)}

    def sign(gap: sympy.Expr) -> sympy.Expr | None:
        if name not in names_in(gap) or is_clearly_nonzero(gap, {name: point}):
            return None
        return limit(sympy.sign(gap), name, point, "+" if side > 0 else "-")

    outer, hidden = with_nodes_hidden(expr.xreplace(nodes))
    branch = choose_branches(outer, lambda gap: sign(gap.xreplace(hidden))).xreplace(hidden)
    if not stay_clear_of_zero(all_critical_arguments, branch, name, point):
        raise ConvergenceError(
            f"{expr} is singular at {name} = {point}, so what depends on it cannot be expanded "
            "there. Evaluate it at values close by."
        )
    return branch


def series(expr: sympy.Expr, name: str, point: sympy.Expr, terms: int) -> LocalSeries:
    """The expansion about `point`, without the powers from `terms` on.

    It is from above, unless the formula is real only below, as a kernel is at ρ = 1.
    """
    try:
        above = _one_sided_series(expr, name, point, terms, 1)
    except NoValueError:
        if point.is_infinite:
            raise
    else:
        if point.is_infinite or expr.has(sympy.I) or not above.expr.has(sympy.I):
            return above
    return _one_sided_series(expr, name, point, terms, -1)


def _one_sided_series(
    expr: sympy.Expr, name: str, point: sympy.Expr, terms: int, side: int
) -> LocalSeries:
    variable = next((s for s in expr.free_symbols if s.name == name), None)
    if variable is None:
        return LocalSeries(expr)
    approach = Approach(expr, name, point, side, sympy.Dummy(positive=True))
    try:
        if (in_root := _in_square_root(approach)) is not None:
            with _naming(name, point):
                found = _one_sided_series(in_root, _ROOT.name, sympy.S.Zero, 2 * terms, 1)
            found = found._replace(expr=found.expr.xreplace({_ROOT: sympy.sqrt(approach.offset)}))
        else:
            found = approach.by_taylor(terms)
    except NeedsValuesError:
        found = approach.by_taylor(terms, is_generic=True)
    except ConvergenceError:
        if not approach.can_be_sampled:
            raise
        methods = puiseux.puiseux_series, extrapolation.extrapolated_series
        found = LocalSeries(
            approach.by_samples(*(functools.partial(f, end=terms) for f in methods))
        )
    distance = sympy.sign(point) / variable if point.is_infinite else side * (variable - point)
    return found._replace(expr=found.expr.xreplace({approach.offset: distance}))


def _in_square_root(approach: Approach) -> sympy.Expr | None:
    """The formula in the square root of the offset, if a mean holds that, as E f(√q z) does."""
    if approach.has_puiseux_series:
        return None
    powers = (p for node in approach.expr.atoms(Node) for p in node.atoms(sympy.Pow))
    radicands = (approach.moved(p.base) for p in powers if (p.exp - sympy.S.Half).is_Integer)
    rates = [x / approach.offset for x in radicands if approach.offset in sympy.Mul.make_args(x)]
    if any(rate.xreplace({approach.offset: sympy.S.Zero}).is_negative for rate in rates):
        raise NoValueError(f"The formula is not real on this side of {approach.point}.")
    return approach.moved(approach.expr).xreplace({approach.offset: _ROOT**2}) if rates else None


@contextlib.contextmanager
def _naming(name: str, point: sympy.Expr) -> Iterator[None]:
    """Let an error speak of the user's parameter, and not of its square root."""
    try:
        yield
    except TheoryError as error:
        text = str(error).replace(f"{_ROOT} = 0", f"{name} = {point}")
        error.args = (
            text.replace(f"{_ROOT} about 0", f"{name} about {point}").replace(_ROOT.name, name),
        )
        raise


def limit(expr: sympy.Expr, name: str, point: sympy.Expr, direction: str) -> sympy.Expr:
    """The limit at `point`; `direction` is "+", "-" or "+-"."""
    return conditional_limit(expr, name, point, direction).expr


def conditional_limit(
    expr: sympy.Expr, name: str, point: sympy.Expr, direction: str
) -> LocalSeries:
    """As `limit`, with what it assumes of the other parameters."""
    for node in moving_nodes(expr, name):  # A flow follows the whole formula to infinite time.
        if hasattr(node, "limit_of") and (own := node.limit_of(expr, name, point)) is not None:
            return LocalSeries(own)
    sides = sides_of(expr, name, point, direction)
    try:
        found = on_each_side(lambda side: one_sided_limit(expr, name, point, side), sides)
    except NeedsValuesError:
        return LocalSeries(Limit.of(expr, name, point, sides), is_generic=True)
    above, below = found[0].expr, found[-1].expr
    if above.has(sympy.AccumBounds, sympy.nan, sympy.zoo) and not above.is_Piecewise:
        raise DivergenceError(f"There is no limit as {name} tends to {point}.")
    nonzero = tuple(dict.fromkeys(found[0].nonzero + found[-1].nonzero))
    if are_equal(above, below):
        return LocalSeries(above, nonzero, found[0].undefined)
    if nonzero and (common := _where_sides_agree(above, below)) is not None:
        return LocalSeries(common, nonzero)
    raise DivergenceError(
        f"As {name} tends to {point} the limit is {above} from above and {below} from "
        "below. Choose a side with dir='+' or dir='-'."
    )


def _where_sides_agree(above: sympy.Expr, below: sympy.Expr) -> sympy.Expr | None:
    """The limit in general, and none at the special values at which the two sides differ."""
    cases = [x.args if x.is_Piecewise else ((x, True),) for x in (above, below)]
    if not are_equal(cases[0][-1][0], cases[1][-1][0]):
        return None
    special = [
        (value if (value, holds) in other else sympy.nan, holds)
        for own, other in (cases, cases[::-1])
        for value, holds in own[:-1]
    ]
    return sympy.Piecewise(*dict.fromkeys(special), cases[0][-1])


def one_sided_limit(expr: sympy.Expr, name: str, point: sympy.Expr, side: int) -> LocalSeries:
    approach = Approach(expr, name, point, side, sympy.Dummy(positive=True))
    if (in_root := _in_square_root(approach)) is not None:
        with _naming(name, point):
            return one_sided_limit(in_root, _ROOT.name, sympy.S.Zero, 1)
    try:
        return approach.by_taylor(None)
    except ConvergenceError:
        if not approach.can_be_sampled:
            raise
    return LocalSeries(approach.by_samples(puiseux.puiseux_limit, extrapolation.extrapolated_limit))


def _by_six_points(form: Callable[..., Array], columns: list[Array], step: float) -> Array:
    """At offset 0, from the polynomial through six offsets; NaN unless five give the same."""
    samples = form(*(column[:, None] for column in columns), step * np.arange(1, 7))
    fine = samples @ [(-1) ** k * math.comb(6, k + 1) for k in range(6)]
    return np.where(abs(np.diff(samples, 5)[:, 0]) < _SETTLED * abs(fine), fine, np.nan)


class Limit(Node):
    """A limit that is taken once the other parameters have values, since it depends on them."""

    has_puiseux_series = True

    @staticmethod
    def of(expr: sympy.Expr, name: str, point: sympy.Expr, sides: list[int]) -> Limit:
        depth = 1 + max((x.args[1].dummy_index for x in expr.atoms(Limit)), default=0)
        bound = sympy.Dummy(name, dummy_index=depth, real=True)
        return Limit(substitute(expr, {name: bound}), bound, point, sympy.Tuple(*sides))

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        formula, bound, point, _ = self.args
        return formula.free_symbols - {bound} | point.free_symbols

    def doit(self, **hints: object) -> sympy.Expr:
        if self.free_symbols:
            return self
        formula, bound, point, sides = self.args
        return limit(formula, bound.name, point, "".join("+" if s > 0 else "-" for s in sides))

    def approximate(self, ctx: Context) -> Approximation:
        if (value := self.doit()).is_infinite:
            raise DivergenceError(f"{self} is infinite.")
        return approximate(value, ctx)

    def array_form(self, names: tuple[str, ...]) -> Callable[..., Array]:
        """By extrapolation in floats. A point where that does not settle is done precisely."""
        in_floats = self.regular_form(names)
        number = complex if self.has(sympy.I) else float

        def precise(*values: float) -> complex:
            at = {name: exact(x, name) for name, x in zip(names, values, strict=True)}
            with contextlib.suppress(TheoryError):
                return number(evalf(substitute(self, at).doit(), _ARRAY_DIGITS))
            return math.nan

        def at(*arrays: Array) -> Array:
            values = in_floats(*arrays)
            redo(values, np.isnan(values), arrays, precise)
            return values

        return at

    def at_end_of(
        self, symbol: sympy.Symbol, path: tuple[sympy.Rational, ...], ctx: Context | None
    ) -> Approximation:
        return self.approximate_at({symbol: path[-1]}, ctx or context(64))

    def most_digits(self) -> int:
        return _ARRAY_DIGITS if self.is_costly() else super().most_digits()

    def is_costly(self) -> bool:
        return any(node.is_costly() for node in outermost_nodes(self.args[0]))

    def regular_form(self, names: tuple[str, ...]) -> Callable[..., Array]:
        """The limit in floats where the formula has a Taylor series, and NaN elsewhere."""
        formula, bound, point, sides = self.args
        offset = sympy.Symbol("#offset", positive=True)
        form = CheckedForm(
            Approach(formula, bound.name, point, sides[0], offset).moved(formula),
            (*names, offset.name),
        )

        def at(*arrays: Array) -> Array:
            columns = np.broadcast_arrays(*arrays)
            values = np.full(columns[0].shape, np.nan, complex if self.has(sympy.I) else float)
            # A very small or large parameter could change the behaviour at offsets below those
            # sampled.
            is_plain = puiseux.constant_bits(formula) < _PLAIN_BITS and len(sides) == 1
            sizes = np.where(np.array(columns) == 0, 1, np.abs(columns))
            is_open = is_plain & (abs(np.log2(sizes)) < _PLAIN_BITS).all(axis=0)
            for step in _FLOAT_STEPS:
                if (left := is_open & np.isnan(values)).any():
                    with contextlib.suppress(TheoryError):
                        values[left] = _by_six_points(form, [x[left] for x in columns], step)
            return values

        return at

    def smooth_beside(self, name: str, point: sympy.Expr, side: int) -> sympy.Expr:
        """It is smooth where each root keeps its leading power.

        Ridgeless limits change at n = d.
        """
        formula, bound, end, sides = self.args
        if names_in(self) != (name,):
            raise NeedsValuesError(f"Whether {self} is smooth depends on its other parameters.")
        nearby = point + sympy.Rational(side, 2 ** (12 + puiseux.constant_bits(formula + point)))
        for node in moving_nodes(formula, bound.name):
            laws = set()
            for value in (point, nearby):
                at = {name: value}
                where = bound.name, substitute(end, at), sides[0], sympy.Dummy(positive=True)
                approach = Approach(substitute(node, at), *where)
                laws.add(
                    approach.by_samples(puiseux.power_law, extrapolation.extrapolated_power_law)
                )
            if len(laws) > 1:
                raise ConvergenceError(
                    f"{self} changes its nature at {name} = {point}, and may have a kink there. "
                    "Evaluate it at values close by."
                )
        return self

    def _eval_derivative(self, symbol: sympy.Symbol) -> sympy.Expr:
        formula, bound, point, sides = self.args
        slope = pointwise_derivative(formula, symbol)
        if point.has(symbol):
            slope += pointwise_derivative(formula, bound) * point.diff(symbol)
        return Limit(slope, bound, point, sides)

    def _shown(self, printer: Printer) -> tuple[str, str, str, str]:
        formula, bound, point, sides = self.args
        plain = sympy.Symbol(bound.name, real=True)
        side = "" if len(sides) > 1 or point.is_infinite else "+" if sides[0] > 0 else "-"
        formula = formula.xreplace({bound: plain})
        return printer._print(formula), printer._print(plain), printer._print(point), side

    def _sympystr(self, printer: Printer) -> str:
        formula, name, point, side = self._shown(printer)
        return f"limit({formula}, {name} -> {point}{side})"

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        formula, name, point, side = self._shown(printer)
        shown = rf"\lim_{{{name} \to {point}{side and '^' + side}}} \left[{formula}\right]"
        return rf"\left({shown}\right)^{{{exp}}}" if exp else shown
